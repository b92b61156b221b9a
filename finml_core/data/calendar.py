"""Infer the frequency of a series, and convert between trading days, periods and years."""

import math

import numpy as np
import pandas as pd

TRADING_DAYS = 252
DAYS_PER_YEAR = 365.25
MIN_DAILY_PERIODS = 100  # two trading days a week
MAX_HOLIDAY_DAYS = 14  # from one close to the next, as at the Lunar New Year
MAX_STEP_PERIODS = 2.5

_CONVENTIONAL_PERIODS = np.array([52, 36, 26, 24, 12, 6, 4, 3, 2, 1])
_MIN_WEEKS = 8  # to tell a week of under five days from holidays
_SIX_DAY_YEAR = 313  # without holidays, as in daily FX bars with a Sunday session
_PERIOD_NAMES = {52: "week", 26: "fortnight", 12: "month", 4: "quarter", 2: "half-year", 1: "year"}

RESAMPLING = {"daily": "D", "weekly": "W-SUN", "monthly": "M", "quarterly": "Q", "yearly": "Y"}
PERIODS_PER_YEAR = {"weekly": 52, "monthly": 12, "quarterly": 4, "yearly": 1}


def list_coarser_frequencies(periods_per_year: float) -> list[str]:
    """List the frequencies to which data can be resampled."""
    return [name for name in RESAMPLING if PERIODS_PER_YEAR.get(name, 366) < periods_per_year]


def has_gaps(present: np.ndarray) -> np.ndarray:
    """Return, for each column, whether a value is missing between its first and its last."""
    return np.count_nonzero(present[1:] > present[:-1], axis=0) + present[0] > 1


def to_days(dates: pd.DatetimeIndex) -> np.ndarray:
    """Convert dates to fractional days since 1970-01-01, in their own time zone."""
    naive = dates if dates.tz is None else dates.tz_localize(None)
    return (naive.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def get_max_step_days(periods_per_year: float) -> float:
    """Return the longest time between two values that is not a long gap."""
    return max(MAX_HOLIDAY_DAYS, MAX_STEP_PERIODS * DAYS_PER_YEAR / periods_per_year)


def infer_periods_per_year(dates: pd.DatetimeIndex) -> float:
    """Infer the conventional frequency of sorted dates.

    Returns
    -------
    float
        252 for any five-day week, 302 or 313 for six days with or without holidays, 365 for
        seven, that times the mean bars per day for intraday data, and 52, 12, 4, ... otherwise.
    """
    return infer_periods_from_days(to_days(dates))


def infer_periods_from_days(days: np.ndarray) -> float:
    """``infer_periods_per_year`` of the output of ``to_days``."""
    if len(days) < 2:
        return TRADING_DAYS
    steps = np.diff(days)
    spacing = _select_quantile(steps, 0.5)
    if spacing > 4:
        return _round_to_convention(steps, spacing)
    whole_days = np.floor(days).astype(np.int64)
    open_days = whole_days[np.diff(whole_days, prepend=whole_days[0] - 1) != 0]
    days_per_week, week_count = _count_per_interval(open_days, 7)
    trading_weekdays = days_per_week if week_count >= _MIN_WEEKS else max(days_per_week, 5)
    days_per_year = 365 if trading_weekdays == 7 else round(TRADING_DAYS * trading_weekdays / 5)
    if trading_weekdays == 6 and len(open_days) > 0.98 * 6 * (week_count - 1):
        days_per_year = _SIX_DAY_YEAR
    if spacing >= 0.8:
        return days_per_year
    if week_count < 2:
        return _count_per_interval(whole_days, 1)[0] * days_per_year
    # By week, because the Sunday and Friday sessions of FX and futures are short.
    return round(_count_per_interval(whole_days, 7)[0] / days_per_week * days_per_year)


def _count_per_interval(whole_days: np.ndarray, interval_days: int) -> tuple[int, int]:
    """Return the upper quartile of values per non-empty interval, and the number of those."""
    counts = np.bincount(np.abs(whole_days - whole_days[0]) // interval_days)
    counts = counts[counts > 0]
    return -int(_select_quantile(-counts, 0.25)), len(counts)


def _select_quantile(values: np.ndarray, level: float) -> float:
    """Return a quantile without interpolation, several times faster than ``np.quantile``."""
    return float(np.sort(values)[math.ceil(level * len(values)) - 1])


def _round_to_convention(steps: np.ndarray, spacing: float) -> float:
    regular_steps = steps[np.abs(steps / spacing - 1) < 0.3]
    periods = DAYS_PER_YEAR / regular_steps.mean()
    if periods < 0.7:
        return 1 / round(1 / periods)
    return int(_CONVENTIONAL_PERIODS[np.abs(np.log(_CONVENTIONAL_PERIODS / periods)).argmin()])


def get_period_name(periods_per_year: float) -> str:
    """Return the duration of one row as a noun: "day", "month", "bar"."""
    if periods_per_year > 366:
        return "bar"
    if periods_per_year >= MIN_DAILY_PERIODS:
        return "day"
    return _PERIOD_NAMES.get(round(periods_per_year), "period")


def get_frequency_name(periods_per_year: float) -> str:
    """Return the frequency as an adjective: "daily", "monthly", "intraday"."""
    unit = get_period_name(periods_per_year)
    return {"bar": "intraday", "day": "daily", "period": "periodic"}.get(unit, f"{unit}ly")


def scale_window(trading_days: int, periods_per_year: float, *, min_periods: int = 1) -> int:
    """Convert a window in trading days to the same duration in periods, at least ``min_periods``.

    Intraday data uses ``trading_days`` as a count of bars, because few files hold a year of them.
    """
    if periods_per_year > 366 or trading_days == 1:
        return max(trading_days, min_periods)
    return max(round(trading_days * periods_per_year / TRADING_DAYS), min_periods)
