"""Refit allocations on a rolling window, using only the rows up to each rebalance date."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.market import Market
from finml_core.data.returns import select_usable_returns
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import NumberParameter
from finml_core.portfolio.allocators import ALLOCATIONS, Constraints
from finml_core.portfolio.backtest import find_listed_assets, require_investable
from finml_core.portfolio.covariance import forecast_covariances
from finml_core.progress import track_progress
from finml_core.risk.covariance import MAX_LOW_FREQUENCY_SHARE, adjust_low_frequency_covariance
from finml_core.risk.returns import prepare_returns
from finml_core.threads import limit_blas_threads, serialize_library_imports

WINDOW = NumberParameter(
    "window",
    "Estimation window (periods)",
    None,
    10,
    100_000,
    help="The returns behind each set of weights. Automatic is two years, or 60 months.",
)
REBALANCE_EVERY = NumberParameter(
    "rebalance_every",
    "Rebalance every (periods)",
    None,
    1,
    100_000,
    help="Weights drift in between. Automatic is a month, or a day of intraday bars. "
    "Past 250 assets, the dashboard uses a quarter.",
)
MAX_ASSETS = 1000
_WINDOW_DAYS, _REBALANCE_DAYS = 504, 21
_MIN_WINDOW, _MAX_WINDOW_YEARS = 60, 10
_MIN_RETURNS = 5
_MIN_COVERAGE = 0.5  # share of the window in which an eligible asset has returns
_MAX_OPERATIONS = 2e12  # rebalance dates × estimators × assets² × (assets + window)
_MAX_REBALANCES = 20_000
_MIN_PARALLEL_ASSETS = 150  # with fewer, threads mostly wait for the GIL
_MAX_THREADS = 4


class Strategy(NamedTuple):
    """Keys of ``ALLOCATIONS`` and of ``COVARIANCE_FORECASTS``."""

    method: str
    estimator: str


@dataclass(frozen=True, eq=False)
class Walk:
    """Each strategy's weights on the rebalance ``dates``, and then on the last date."""

    weights: Mapping[str, pd.DataFrame]
    dates: pd.DatetimeIndex
    assets: pd.Index
    window: int
    rebalance_every: int
    notes: tuple[str, ...]

    def add_targets(self, key: str, targets: pd.DataFrame) -> Walk:
        """Add a strategy that holds the latest row of ``targets``, and cash before its first."""
        dates = next(iter(self.weights.values())).index
        weights = targets.reindex(dates, method="ffill").fillna(0.0)
        return replace(self, weights={**self.weights, key: weights})


def choose_window(periods_per_year: float) -> int:
    """Return two years in rows, or up to ten years if that is needed for 60 rows."""
    minimum = int(np.clip(_MAX_WINDOW_YEARS * periods_per_year, WINDOW.low, _MIN_WINDOW))
    return calendar.scale_window(_WINDOW_DAYS, periods_per_year, min_periods=minimum)


def _choose_step(periods_per_year: float) -> int:
    """Return a month in rows, or for intraday data a trading day and at least 21 bars."""
    bars_per_day = max(1, round(periods_per_year / calendar.TRADING_DAYS))
    return calendar.scale_window(_REBALANCE_DAYS, periods_per_year, min_periods=bars_per_day)


def walk_forward(
    market: Market,
    strategies: Mapping[str, Strategy],
    constraints: Constraints,
    *,
    window: int | None,
    rebalance_every: int | None,
    start: str | None,
) -> Walk:
    """Compute the weights of ``strategies``. The options are those of ``compare_allocations``."""
    investable = require_investable(market, "An allocation")
    estimators = {estimator for method, estimator in strategies.values() if method != "equal"}
    if estimators and (asset_count := len(market.investable_assets)) > MAX_ASSETS:
        raise InputError(
            f"An allocation takes at most {MAX_ASSETS:,} assets, and this data has "
            f"{asset_count:,}. Select fewer."
        )
    if market.factors:
        investable = market.select(assets=market.investable_assets)
    select_usable_returns(investable, "An allocation", min_assets=2, min_periods=_MIN_RETURNS)
    panel = prepare_returns(investable)
    returns, assets = panel.returns.to_numpy(), panel.returns.columns
    window = WINDOW.check(window) or choose_window(panel.periods_per_year)
    step = REBALANCE_EVERY.check(rebalance_every) or _choose_step(panel.periods_per_year)
    rows = _choose_rows(panel.returns, market, window, step, start)
    _check_size(len(rows), len(assets), window, len(estimators), constraints)

    dates = pd.DatetimeIndex(panel.returns.index[rows], name="date")
    is_listed = find_listed_assets(market)[
        np.ix_(market.dates.get_indexer(dates), market.assets.get_indexer(assets))
    ]
    frequency = (market.asset_periods_per_year[assets] / panel.periods_per_year).to_numpy()
    min_counts = (_MIN_COVERAGE * window * frequency.clip(max=1)).clip(min=_MIN_RETURNS)
    weights = {key: np.zeros((len(rows), len(assets))) for key in strategies}

    def fill_weights(index: int) -> int:
        """Fill the row ``index`` of ``weights``, and return the number of eligible assets."""
        history = returns[rows[index] + 1 - window : rows[index] + 1]
        columns = np.flatnonzero(is_listed[index] & _find_eligible_assets(history, min_counts))
        if len(columns):
            is_slow = frequency[columns] < MAX_LOW_FREQUENCY_SHARE
            covariances = _estimate_covariances(estimators, history[:, columns], is_slow)
            for key, (method, estimator) in strategies.items():
                covariance = covariances[estimator] if estimators else np.empty((len(columns), 0))
                weights[key][index, columns] = ALLOCATIONS[method].function(covariance, constraints)
        return len(columns)

    is_parallel = bool(estimators) and len(assets) >= _MIN_PARALLEL_ASSETS
    asset_counts = np.array(_map_indices(fill_weights, len(rows), is_parallel=is_parallel))
    if not asset_counts[:-1].any():
        raise InputError(
            f"No asset has varying returns for half of a window of {window:,} rows. Choose a "
            "shorter window."
        )

    first = int((asset_counts > 0).argmax())
    frames = {key: pd.DataFrame(values, dates, assets)[first:] for key, values in weights.items()}
    notes = _describe_walk(asset_counts[first:], frames, window, estimators, constraints)
    return Walk(frames, dates[first:-1], assets, window, step, (*panel.notes, *notes))


def _choose_rows(
    returns: pd.DataFrame, market: Market, window: int, step: int, start: str | None
) -> np.ndarray:
    """Return the rows of the rebalance dates, and the last row."""
    first_row = window - 1
    if start is not None:
        first_row = max(
            first_row, int(returns.index.searchsorted(market.select(start=start).dates[0]))
        )
    if first_row + 2 >= len(returns):
        raise InputError(
            f"A walk forward needs a window of {window:,} returns and at least 2 after it. This "
            f"data has {format_count(len(returns), 'return')}. Choose a shorter window "
            "or more dates."
        )
    return np.append(np.arange(first_row, len(returns) - 1, step), len(returns) - 1)


def _check_size(
    row_count: int, asset_count: int, window: int, estimator_count: int, constraints: Constraints
) -> None:
    operations = row_count * estimator_count * asset_count**2 * (asset_count + window)
    if row_count > _MAX_REBALANCES or operations > _MAX_OPERATIONS:
        raise InputError(
            f"{row_count:,} rebalance dates are too many for {format_count(asset_count, 'asset')}. "
            "Rebalance less often, or select fewer dates."
        )
    if constraints.max_weight * asset_count < 1 - 1e-9:
        raise InputError(
            f"max_weight is {constraints.max_weight:g}, so {asset_count:,} assets cannot add up "
            f"to 1. Give at least {np.ceil(1000 / asset_count) / 1000:g}."
        )


def _find_eligible_assets(history: np.ndarray, min_counts: np.ndarray) -> np.ndarray:
    """Mark the columns with enough varying returns, whose current gap has a precedent."""
    is_missing = np.isnan(history)
    is_eligible = len(history) - is_missing.sum(0) >= min_counts
    is_eligible &= np.fmax.reduce(history) - np.fmin.reduce(history) > 1e-12
    # A holiday resembles an earlier gap. A longer gap may be a delisting.
    for column in np.flatnonzero(is_eligible & is_missing[-1]):
        steps = np.diff(np.flatnonzero(~is_missing[:, column]), append=len(history))
        is_eligible[column] = steps[-1] <= steps[:-1].max()
    return is_eligible


def _estimate_covariances(
    estimators: set[str], history: np.ndarray, is_slow: np.ndarray
) -> dict[str, np.ndarray]:
    if history.shape[1] == 1:
        return {key: np.ones((1, 1)) for key in estimators}
    covariances = forecast_covariances(history, estimators)
    if is_slow.all() or not is_slow.any():
        return covariances
    return {
        key: adjust_low_frequency_covariance(covariance, history, is_slow)
        for key, covariance in covariances.items()
    }


def _map_indices[T](function: Callable[[int], T], count: int, *, is_parallel: bool) -> list[T]:
    """Call ``function`` on each index below ``count``, in a thread per core if ``is_parallel``."""
    if not is_parallel:
        return [function(index) for index in track_progress(range(count))]
    serialize_library_imports()
    pool = ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS))
    with limit_blas_threads():
        try:
            futures = [pool.submit(function, index) for index in range(count)]
            return [future.result() for future in track_progress(futures)]
        finally:
            pool.shutdown(cancel_futures=True)


def _describe_walk(
    asset_counts: np.ndarray,
    weights: Mapping[str, pd.DataFrame],
    window: int,
    estimators: set[str],
    constraints: Constraints,
) -> list[str]:
    notes = []
    is_held = np.any([frame.any() for frame in weights.values()], axis=0)
    assets = next(iter(weights.values())).columns
    if asset_counts.min() < len(assets):
        notes.append(
            f"From {asset_counts.min():,} to {asset_counts.max():,} of the {len(assets):,} assets "
            "were eligible on a rebalance date: listed, with returns for half of the window."
        )
    if "equal" in weights and not is_held.all():
        notes.append(f"Never eligible: {format_list(assets[~is_held])}.")
    if asset_counts[asset_counts > 0].min() * constraints.max_weight < 1 - 1e-9:
        notes.append("On dates with too few assets for the maximum weight, weights are equal.")
    if asset_counts.max() >= window and estimators & {"sample", "ewma"}:
        notes.append(
            "With as many assets as rows in the window, the sample and EWMA covariances are "
            "singular, and their minimum variance with short positions is arbitrary."
        )
    return notes
