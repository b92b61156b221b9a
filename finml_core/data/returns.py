"""Select an analysis's returns from a market, and annualise them on each asset's calendar."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.asset_names import is_cash_name
from finml_core.data.market import Market, require_market
from finml_core.errors import InputError
from finml_core.formatting import describe_exclusions, format_count

_MIN_PERIOD_SHARE = 0.5  # a shorter first or last period is partial
_MIN_RETURNS = 5
_MIN_CONSTANT_RETURNS = 2
_ROUNDING_ERROR = 1e-14


def compute_years_held(market: Market, *, is_complete: bool = False) -> pd.Series:
    """Compute the time in years over which each asset's returns compound.

    Prices and levels span their gaps. Missing returns are unknown, so their time is left out.

    Parameters
    ----------
    is_complete
        Whether irregular dates in a returns file are closures rather than missing returns.
    """
    calendars, spans = market.calendars, market.spans
    days = spans["end"] - spans["start"] - spans["missing_days"]
    counts_rows = ~calendars.uses_dates
    if market.kind == "returns":
        counts_rows |= calendars.periods_per_year < calendar.MIN_DAILY_PERIODS
        if not is_complete:
            counts_rows |= calendars.observed_periods_per_year < calendars.periods_per_year
    if market.source_spans is not None:
        counts_rows[:] = False
    years = (days / calendar.DAYS_PER_YEAR).mask(
        counts_rows, market.returns().count() / calendars.periods_per_year
    )
    return years.where(years > 0)


def compute_annual_volatility(market: Market, *, is_complete: bool = False) -> pd.Series:
    """Compute each asset's volatility from its returns of one whole period.

    A return across a long gap is left out, and so is one over a partial first or last period.
    ``is_complete`` is as in ``compute_years_held``.
    """
    periods = get_return_frequency(market, is_complete=is_complete)
    return (
        mask_partial_periods(mask_long_gaps(market.returns(), market), market).std() * periods**0.5
    )


def get_return_frequency(market: Market, *, is_complete: bool = False) -> np.ndarray:
    """Return the number of each asset's returns that make up a year."""
    calendars = market.calendars
    if market.kind == "returns" and not is_complete:
        return np.maximum(calendars.periods_per_year, calendars.observed_periods_per_year)
    return calendars.observed_periods_per_year


def mask_long_gaps(returns: pd.DataFrame, market: Market) -> pd.DataFrame:
    """Mask the cells of ``market.returns()`` that span a long gap in prices or levels."""
    calendars = market.calendars
    columns = np.flatnonzero((calendars.gap_days > 0) & calendars.uses_dates)
    if market.kind == "returns" or not len(columns):
        return returns
    values = returns.to_numpy(copy=True)
    for column in columns:
        rows = calendars.gap_rows[column]
        if np.isfinite(values[:, column]).sum() - len(rows) >= _MIN_RETURNS:
            values[rows, column] = np.nan
    return pd.DataFrame(values, returns.index, returns.columns, copy=False)


def scale_long_gaps(returns: pd.DataFrame, market: Market) -> pd.DataFrame:
    """Scale each log return that spans a long gap to the variance of one period.

    ``returns`` has the market's dates and some of its assets. Rolling windows need this rather
    than ``mask_long_gaps``, because a NaN would empty every window that contains it.
    """
    calendars, columns = market.calendars, market.assets.get_indexer(returns.columns)
    has_gaps = ((calendars.gap_days > 0) & calendars.uses_dates)[columns]
    if market.kind == "returns" or not has_gaps.any():
        return returns
    values, days = returns.to_numpy(copy=True), calendar.to_days(market.dates)
    for index in np.flatnonzero(has_gaps):
        column = columns[index]
        observed_rows = np.flatnonzero(market.frame.iloc[:, column].notna())
        rows = calendars.gap_rows[column]
        years = (
            days[rows] - days[observed_rows[observed_rows.searchsorted(rows) - 1]]
        ) / calendar.DAYS_PER_YEAR
        values[rows, index] /= np.sqrt(years * calendars.periods_per_year[column])
    return pd.DataFrame(values, returns.index, returns.columns, copy=False)


def mask_partial_periods(returns: pd.DataFrame, market: Market) -> pd.DataFrame:
    """Mask a first or last return of ``market.returns()`` that covers under half a period."""
    calendars, days = market.calendars, calendar.to_days(market.dates)
    is_coarse = calendars.periods_per_year < calendar.MIN_DAILY_PERIODS
    columns = np.flatnonzero(is_coarse & calendars.uses_dates & (returns.count() > 2))
    if not len(columns):
        return returns
    values, present = returns.to_numpy(copy=True), market.frame.notna().to_numpy()
    starts, ends = market.spans["start"].to_numpy(), market.spans["end"].to_numpy()
    for column in columns:
        rows = np.flatnonzero(present[:, column])
        min_days = _MIN_PERIOD_SHARE * calendar.DAYS_PER_YEAR / calendars.periods_per_year[column]
        if 0 < ends[column] - days[rows[-2]] < min_days:
            values[rows[-1], column] = np.nan
        if days[rows[0]] - starts[column] < min_days:
            values[rows[0], column] = np.nan
    return pd.DataFrame(values, returns.index, returns.columns, copy=False)


def select_usable_returns(
    market: Market, analysis: str, *, min_assets: int = 1, min_periods: int = 2
) -> tuple[pd.DataFrame, list[str]]:
    """Return the returns of non-constant assets with enough history, and notes on the others.

    ``analysis`` names the caller in error messages.

    Raises
    ------
    InputError
        If fewer than ``min_assets`` assets have ``min_periods`` returns each.
    """
    returns = require_market(market, analysis).returns()
    is_short = returns.count() < min_periods
    is_constant = ~is_short & ~(returns.max() - returns.min() > _ROUNDING_ERROR)
    is_usable = ~(is_short | is_constant)
    if is_usable.sum() < min_assets:
        raise InputError(
            f"{analysis} needs at least {format_count(min_assets, 'moving asset')} with "
            f"{format_count(min_periods + (market.kind != 'returns'), market.period)} of history. "
            f"This data has {is_usable.sum() or 'none'} ({market.describe()})."
        )
    reasons = {f"fewer than {min_periods} returns": is_short, "never moves": is_constant}
    notes = describe_exclusions(
        (asset, reason) for reason, mask in reasons.items() for asset in market.assets[mask]
    )
    return returns.loc[:, is_usable].dropna(how="all"), notes


def find_cash_holdings(market: Market, names: Iterable[str]) -> list[str]:
    """Return those of ``names`` that are holdings without risk.

    They are the columns of ``market`` whose return is constant, whatever they are called, and
    the labels for cash that have no column, or a constant one.
    """
    returns = market.returns()
    is_varying = returns.max() - returns.min() > _ROUNDING_ERROR
    is_constant = ~is_varying & (returns.count() >= _MIN_CONSTANT_RETURNS)
    varying, constant = set(market.assets[is_varying]), set(market.assets[is_constant])
    return [
        name for name in names if name in constant or (name not in varying and is_cash_name(name))
    ]
