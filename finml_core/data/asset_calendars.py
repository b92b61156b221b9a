"""Each asset's frequency and holding period, from its own dates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data import calendar

_MIN_DATES = 3
_MAX_CONVENTION_RATIO = 1.1  # 250 or 260 for 252 is a convention; beyond it the dates are labels
_OBSERVED_TOLERANCE = 0.07  # exchanges open on 235 to 270 days a year
_HOLIDAY_ALLOWANCE = 8  # rows that one holiday can remove from a short series


@dataclass(frozen=True, eq=False)
class AssetCalendars:
    """Arrays with one element per asset. Durations are in days.

    Attributes
    ----------
    first_row, last_row
        Row indices of the first and last value.
    periods_per_year
        The conventional frequency, such as 252. It is discrete, so appending rows does not
        rescale earlier features.
    observed_periods_per_year
        Values per year outside long gaps, if that is far from ``periods_per_year``; otherwise
        equal to it. For whole-period statistics only.
    is_declared
        Whether the caller's ``periods_per_year`` replaced the inferred one.
    uses_dates
        False if the declared frequency contradicts the dates, so that time is counted in rows.
    gap_days
        Time inside long gaps, less one period for each.
    gap_rows
        Row indices of the values that end a long gap.
    """

    first_row: np.ndarray
    last_row: np.ndarray
    periods_per_year: np.ndarray
    observed_periods_per_year: np.ndarray
    is_declared: np.ndarray
    uses_dates: np.ndarray
    gap_days: np.ndarray
    gap_rows: tuple[np.ndarray, ...]


def infer_asset_calendars(
    dates: pd.DatetimeIndex, present: np.ndarray, periods_per_year: float
) -> AssetCalendars:
    """Infer one calendar per column of ``present`` (dates × assets, boolean).

    A ``periods_per_year`` that neither the panel's dates nor any asset's imply is the caller's
    own. It applies to the assets whose inferred frequency is nearest to it, and, if none is
    near, to those with the panel's frequency too.
    """
    days, present = calendar.to_days(dates), np.ascontiguousarray(present.T)
    panel_periods = calendar.infer_periods_from_days(days)
    by_pattern: dict[bytes, tuple[float, float, float, np.ndarray]] = {}
    records = []
    for mask, packed in zip(present, np.packbits(present, axis=1), strict=True):
        if (key := packed.tobytes()) not in by_pattern:
            by_pattern[key] = _describe_rows(days, np.flatnonzero(mask), panel_periods)
        records.append(by_pattern[key])
    inferred, observed, gap_days = np.array([record[:3] for record in records]).T

    is_declared = np.zeros(len(present), dtype=bool)
    distance = np.abs(np.log(inferred / periods_per_year))
    if periods_per_year != panel_periods and distance.all():
        is_declared = distance == distance.min()
        if distance.min() > np.log(_MAX_CONVENTION_RATIO):
            is_declared |= inferred == panel_periods
    return AssetCalendars(
        first_row=present.argmax(1),
        last_row=len(days) - 1 - present[:, ::-1].argmax(1),
        periods_per_year=np.where(is_declared, periods_per_year, inferred),
        observed_periods_per_year=np.where(is_declared, periods_per_year, observed),
        is_declared=is_declared,
        uses_dates=~is_declared | (distance < np.log(_MAX_CONVENTION_RATIO)),
        gap_days=gap_days,
        gap_rows=tuple(record[3] for record in records),
    )


def find_open_rows(present: np.ndarray, periods_per_year: np.ndarray) -> np.ndarray:
    """Return dates × assets: False on the rows that only a more frequent calendar has."""
    is_daily = periods_per_year >= calendar.MIN_DAILY_PERIODS
    periods = np.where(is_daily, periods_per_year.clip(min=calendar.TRADING_DAYS), periods_per_year)
    is_open, is_empty = np.ones_like(present), ~present.any(1)
    for limit in np.unique(periods)[:-1]:
        is_open[:, periods == limit] = (present[:, periods == limit].any(1) | is_empty)[:, None]
    return is_open


def _describe_rows(
    days: np.ndarray, rows: np.ndarray, default_periods: float
) -> tuple[float, float, float, np.ndarray]:
    """Return the inferred and observed periods per year, ``gap_days`` and ``gap_rows``."""
    if len(rows) < _MIN_DATES:
        return default_periods, default_periods, 0.0, rows[:0]
    observed_days = days[rows]
    periods, steps = calendar.infer_periods_from_days(observed_days), np.diff(observed_days)
    is_gap = steps > calendar.get_max_step_days(periods)
    gap_days = steps[is_gap].sum() - is_gap.sum() * calendar.DAYS_PER_YEAR / periods
    years = (observed_days[-1] - observed_days[0] - gap_days) / calendar.DAYS_PER_YEAR
    observed = len(steps) / years
    # Nights, weekends and holidays dominate the ratio in a short series.
    step_count = min(len(steps), years * calendar.TRADING_DAYS)
    tolerance = _OBSERVED_TOLERANCE + _HOLIDAY_ALLOWANCE / step_count
    is_irregular = (
        step_count > 2 * _HOLIDAY_ALLOWANCE and abs(np.log(observed / periods)) > tolerance
    )
    return periods, observed if is_irregular else periods, gap_days, rows[1:][is_gap]
