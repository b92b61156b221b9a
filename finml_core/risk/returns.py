"""The panel that is decomposed: returns on a common calendar, or changes of levels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.asset_names import read_maturities
from finml_core.data.market import Market, require_market
from finml_core.data.returns import (
    find_cash_holdings,
    mask_long_gaps,
    mask_partial_periods,
    select_usable_returns,
)
from finml_core.errors import InputError
from finml_core.formatting import format_list

_MIN_WEEKDAY_SHARE = 0.05
_MIN_PERIODS = 5
_MAX_SCALE_RATIO = 10  # of standard deviations, for series to count as having one unit
_MAX_INTEREST_RATE = 25  # in percent


def align_calendars(market: Market) -> tuple[Market, float]:
    """Merge the rows of a mixed daily panel onto those of its shortest full week.

    A coin's Monday return then runs from Friday, like a stock's, and the stocks' returns are
    what they would be without the coin. No value moves to an earlier date.

    Returns
    -------
    tuple
        The aligned market, and the periods per year of its base calendar.
    """
    periods = market.calendars.periods_per_year
    full_weeks = periods[periods >= calendar.TRADING_DAYS]
    if periods.min() == periods.max() or not len(full_weeks) or periods.max() > 366:
        return market, float(periods.max())
    base_periods, dates = float(full_weeks.min()), market.dates
    is_daily = (periods >= calendar.MIN_DAILY_PERIODS) & (periods <= base_periods)
    is_kept = market.frame.notna().to_numpy()[:, is_daily].any(1)
    # Outside the base assets' history, keep the weekdays on which they trade.
    weekdays = dates.day_of_week.to_numpy()
    is_open = np.bincount(weekdays[is_kept], minlength=7) > _MIN_WEEKDAY_SHARE * is_kept.sum()
    is_inside = np.maximum.accumulate(is_kept) & np.maximum.accumulate(is_kept[::-1])[::-1]
    is_kept |= ~is_inside & is_open[weekdays]
    if is_kept.all():
        return market, base_periods
    kept_dates = dates[is_kept]
    complete = market.replace(frame=market.frame.loc[: kept_dates[-1]], fields={})
    labels = pd.Index(kept_dates.searchsorted(complete.dates))
    return complete.merge_rows(
        labels, kept_dates, complete.get_subset_periods(complete.frame)
    ), base_periods


@dataclass(frozen=True, eq=False)
class ReturnPanel:
    returns: pd.DataFrame  # dates × assets, with gaps
    maturities: pd.Series | None  # in years and in order, if the series are a yield curve
    has_mixed_units: bool
    notes: tuple[str, ...]
    market: Market  # on the rows of ``returns``
    periods_per_year: float  # of those rows


def prepare_returns(market: Market) -> ReturnPanel:
    """Compute simple returns, or differences of levels (of logs, for positive growing series).

    The returns of a less frequent series are scaled to the variance of one row.
    """
    aligned, periods_per_year = align_calendars(require_market(market, "PCA"))
    try:
        returns, notes = select_usable_returns(
            aligned, "PCA", min_assets=2, min_periods=_MIN_PERIODS
        )
    except InputError:
        if not find_cash_holdings(aligned, aligned.assets):
            raise
        returns, notes = select_usable_returns(aligned, "PCA", min_periods=_MIN_PERIODS)
    if aligned is not market:
        notes.append("Moves on dates when only some assets trade count on the next common date.")
    raw = aligned.returns()
    if (regular := mask_partial_periods(mask_long_gaps(raw, aligned), aligned)) is not raw:
        regular = regular.reindex_like(returns)
        if len(masked := returns.columns[regular.count() < returns.count()]):
            notes.append(
                "The change across a long gap or a partial period is left out: "
                f"{format_list(masked)}."
            )
            returns = regular.dropna(how="all")
    panel = ReturnPanel(returns, None, False, tuple(notes), aligned, periods_per_year)
    if market.kind == "levels":
        panel = _prepare_levels(panel)
    share = (market.asset_periods_per_year / periods_per_year)[panel.returns.columns]
    if (share < 1).any():
        panel = replace(panel, returns=panel.returns * np.sqrt(share.clip(upper=1)))
    return panel


def _prepare_levels(panel: ReturnPanel) -> ReturnPanel:
    market, returns, notes = panel.market, panel.returns.copy(deep=False), list(panel.notes)
    if (maturities := read_maturities(returns.columns)) is not None:
        notes.append("The series are read as a yield curve, and their changes are decomposed.")
        return replace(
            panel, returns=returns[maturities.index], maturities=maturities, notes=tuple(notes)
        )

    levels = market.frame[returns.columns]
    has_mixed_scales = _has_mixed_scales(returns)
    # A series within the range of interest rates is not logged, even if it trends up.
    logged = levels.columns[
        _is_growing(levels) & (has_mixed_scales | (levels.max() > _MAX_INTEREST_RATE))
    ]
    notes.append("Levels are differenced.")
    if len(logged):
        returns[logged] = (
            Market(levels[logged]).compute_log_returns().where(returns[logged].notna())
        )
        notes.append(f"Positive series that grow are differenced in logs: {format_list(logged)}.")
        returns = returns.loc[:, returns.std() > 1e-12]
    has_mixed_units = _has_mixed_scales(returns) or 0 < len(logged) < len(levels.columns)
    return replace(panel, returns=returns, has_mixed_units=has_mixed_units, notes=tuple(notes))


def _has_mixed_scales(changes: pd.DataFrame) -> bool:
    return bool(changes.std().max() > _MAX_SCALE_RATIO * changes.std().min())


def _is_growing(levels: pd.DataFrame) -> pd.Series:
    logs = levels.where(levels > 0).apply(np.log)
    time = pd.Series(np.arange(len(levels), dtype=float), levels.index)
    with np.errstate(divide="ignore", invalid="ignore"):
        return (levels.min() > 0) & (logs.corrwith(time) > 0.8)
