"""Put a series of returns and a table of factor returns on common periods."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.formatting import format_count

_PERIOD_RULES = {52: "W-SUN", 12: "M", 4: "Q", 1: "Y"}
_MIN_LABEL_SHARE = 0.9
_MAX_CLOSED_DAYS = 4  # a long weekend
_MIN_FREQUENCY_RATIO = 1.15
_MIN_DEVIANCE_GAIN = 4  # to overrule the default that a return spans the missing dates before it


@dataclass(frozen=True, eq=False)
class AlignedPeriods:
    """Returns and factor returns over the same periods, without NaN.

    ``lengths`` is the number of periods that each row spans: 1, except after missing dates.
    """

    returns: pd.Series
    factors: pd.DataFrame
    lengths: np.ndarray
    periods_per_year: float
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Pairing:
    """One interpretation of the rows after missing dates. NaN where a period is incomplete."""

    returns: pd.DataFrame
    factors: pd.DataFrame
    return_counts: np.ndarray  # the periods over which each side was compounded
    factor_counts: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.maximum(self.return_counts, self.factor_counts)

    @property
    def is_complete(self) -> np.ndarray:
        return ~np.isnan(np.column_stack([self.returns, self.factors])).any(1)

    def compute_deviance(self, rows: np.ndarray) -> float:
        """Compute −2 log-likelihood of the regression, with variance proportional to length."""
        design = np.column_stack([self.lengths, self.factors])[rows]
        target, scale = self.returns.to_numpy()[rows], np.sqrt(self.lengths[rows, None])
        residuals = (target - design @ np.linalg.lstsq(design / scale, target / scale)[0]) / scale
        log_variances = np.log(self.lengths / self.return_counts)[rows]
        return float(len(target) * np.log(np.sum(residuals**2) + 1e-20) + log_variances.sum())


def align_periods(returns: pd.DataFrame, factors: pd.DataFrame) -> AlignedPeriods:
    """Compound the more frequent of two tables over the periods of the other.

    A return after missing dates spans them if a price was missing, and does not if a return was.
    The dates cannot tell which, so the other table is compounded over them unless the regression
    is clearly more likely without.

    Parameters
    ----------
    returns, factors
        Simple returns by sorted date, without empty rows. ``returns`` has one column.
    """
    tables = {"returns": returns, "factors": factors}
    periods = {
        name: calendar.infer_periods_per_year(pd.DatetimeIndex(table.index))
        for name, table in tables.items()
    }
    coarse, fine = sorted(tables, key=periods.__getitem__)
    notes, labelled = [], {}
    for name, table in tables.items():
        dates = pd.DatetimeIndex(table.index)
        ends = _find_period_ends(dates, periods[name], periods[fine] < calendar.MIN_DAILY_PERIODS)
        labelled[name] = table.set_axis(ends)
        if (ends - dates).days.to_series().median() > 5:
            period = calendar.get_period_name(periods[name])
            notes.append(f"The {name}' dates are taken as the start of each {period}.")

    is_thinly_traded = (
        periods[coarse] >= calendar.MIN_DAILY_PERIODS and periods[fine] <= calendar.TRADING_DAYS
    )
    if is_thinly_traded or periods[fine] <= _MIN_FREQUENCY_RATIO * periods[coarse]:
        periods_per_year, pairings = periods[fine], _pair_common_dates(**labelled)
    else:
        periods_per_year, pairings = periods[coarse], _pair_coarse_periods(labelled, periods)
        frequency = calendar.get_frequency_name(periods[fine])
        notes.append(f"The {frequency} {fine} are compounded to the dates of the {coarse}.")
    pairing = _select_pairing(pairings)
    rows = pairing.is_complete
    if spanning_count := int((pairing.lengths[rows] > 1).sum()):
        notes.append(
            f"Where a return spans missing dates ({format_count(spanning_count, 'time')}), both "
            "sides are compounded over the same dates."
        )
    row_dates = tables[coarse].index[labelled[coarse].index.get_indexer(pairing.returns.index)]
    return AlignedPeriods(
        returns=pairing.returns.iloc[:, 0].set_axis(row_dates)[rows],
        factors=pairing.factors.set_axis(row_dates)[rows],
        lengths=pairing.lengths[rows],
        periods_per_year=periods_per_year,
        notes=tuple(notes),
    )


def _select_pairing(pairings: list[_Pairing]) -> _Pairing:
    """Return the first of ``pairings``, which spans every gap, or a clearly more likely one."""
    rows = np.all([pairing.is_complete for pairing in pairings], axis=0)
    if not (pairings[0].lengths[rows] > 1).any():
        return pairings[0]
    deviances = np.array([pairing.compute_deviance(rows) for pairing in pairings])
    deviances[0] -= _MIN_DEVIANCE_GAIN
    return pairings[deviances.argmin()]


def _pair_common_dates(returns: pd.DataFrame, factors: pd.DataFrame) -> list[_Pairing]:
    """Pair tables of one frequency, each with and without the rows that the other lacks."""
    ends = returns.index.intersection(factors.dropna().index)

    def list_versions(table: pd.DataFrame) -> list[tuple[pd.DataFrame, np.ndarray]]:
        single = (table.loc[ends], np.ones(len(ends)))
        if ends.empty:
            return [single]
        growth = 1 + table.loc[ends[0] : ends[-1]]
        groups = growth.groupby(ends.searchsorted(growth.index))
        return [(groups.prod().set_axis(ends) - 1, groups.size().to_numpy()), single]

    return [
        _Pairing(paired_returns, paired_factors, return_counts, factor_counts)
        for (paired_returns, return_counts), (paired_factors, factor_counts) in product(
            list_versions(returns), list_versions(factors)
        )
    ]


def _pair_coarse_periods(
    tables: dict[str, pd.DataFrame], periods: dict[str, float]
) -> list[_Pairing]:
    """Compound the finer table from each previous date of the other, and over one period only."""
    coarse, fine = sorted(tables, key=periods.__getitem__)
    ends = pd.DatetimeIndex(tables[coarse].index)
    end_days = _to_period_days(ends, periods[coarse])
    days = _to_period_days(pd.DatetimeIndex(tables[fine].index), periods[coarse])
    length = calendar.DAYS_PER_YEAR / periods[coarse]
    nominal_starts = _subtract_period(ends, periods[coarse])
    previous_ends = np.append(nominal_starts[0], end_days[:-1])
    follows_gap = end_days - previous_ends > max(1.5 * length, _MAX_CLOSED_DAYS + 1)
    ones, pairings = np.ones(len(ends)), []
    for start_days, counts in (
        (previous_ends, np.where(follows_gap, np.round((end_days - previous_ends) / length), 1)),
        (np.where(follows_gap, nominal_starts, previous_ends), ones),
    ):
        values = _compound(tables[fine].to_numpy(), days, start_days, end_days, periods[fine])
        compounded = pd.DataFrame(values, ends, tables[fine].columns)
        pairings.append(
            _Pairing(compounded, tables[coarse], counts, ones)
            if fine == "returns"
            else _Pairing(tables[coarse], compounded, ones, counts)
        )
    return pairings


def _to_period_days(dates: pd.DatetimeIndex, periods_per_year: float) -> np.ndarray:
    """Convert ``dates`` to days since 1970, without the time unless the periods are intraday."""
    days = calendar.to_days(dates)
    return days if periods_per_year > 366 else np.floor(days)


def _find_period_ends(
    dates: pd.DatetimeIndex, periods_per_year: float, moves_closing_dates: bool
) -> pd.DatetimeIndex:
    """Move dates that label a calendar period, such as 1 March for March, to its last day.

    With ``moves_closing_dates``, a period's last trading day moves too, so that two sources match.
    """
    if periods_per_year not in _PERIOD_RULES:
        return dates if periods_per_year > 366 else _replace_if_unique(dates, dates.normalize())
    spans = dates.to_period(_PERIOD_RULES[round(periods_per_year)])
    ends = spans.end_time.normalize()
    is_weekly = periods_per_year == 52
    is_label = (dates - spans.start_time).days == 0
    if not is_weekly:  # 1 March also labels the first quarter
        is_label |= dates.day == 1
    if is_label.mean() < _MIN_LABEL_SHARE:
        is_label = ((ends - dates).days <= (3 if is_weekly else 7)) & moves_closing_dates
    if is_label.mean() < _MIN_LABEL_SHARE:
        return dates
    return _replace_if_unique(dates, ends.where(is_label, dates))


def _replace_if_unique(dates: pd.DatetimeIndex, moved: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return moved if moved.is_unique and moved.is_monotonic_increasing else dates


def _compound(
    values: np.ndarray,
    days: np.ndarray,
    start_days: np.ndarray,
    end_days: np.ndarray,
    periods_per_year: float,
) -> np.ndarray:
    """Compound the rows dated after each start and up to each end; NaN where some are missing."""
    first, stop = days.searchsorted(start_days, "right"), days.searchsorted(end_days, "right")

    # Each period needs the table's rows on both of its sides, or at least close to them.
    step = calendar.DAYS_PER_YEAR / periods_per_year
    padded = np.concatenate([[days[0] - step - 2], days, [days[-1] + step + 2]])
    max_step = max(1.5 * step, _MAX_CLOSED_DAYS + 4)
    gap_counts = np.concatenate([[0], np.cumsum(np.diff(padded) > max_step)])
    is_covered = (stop > first) & (padded[first] <= start_days) & (padded[stop + 1] > end_days)
    is_covered &= gap_counts[stop] == gap_counts[first]
    is_covered &= end_days - padded[stop] <= max_step

    growth = np.vstack([1 + values, np.ones(values.shape[1])])
    products = np.multiply.reduceat(growth, np.column_stack([first, stop]).ravel())[::2]
    return np.where(is_covered[:, None], products - 1, np.nan)


def _subtract_period(ends: pd.DatetimeIndex, periods_per_year: float) -> np.ndarray:
    """Return the day on which the period up to each of ``ends`` starts, exclusive."""
    if periods_per_year > 12:
        length = calendar.DAYS_PER_YEAR / periods_per_year
        return calendar.to_days(ends) - (round(length) if length >= 1 else length)
    starts = ends - pd.DateOffset(months=round(12 / periods_per_year))
    is_closing = ends.days_in_month - ends.day <= 3
    return calendar.to_days(starts.where(~is_closing, starts + pd.offsets.MonthEnd(0)))
