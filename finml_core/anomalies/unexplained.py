"""The default detector: the standardized residual of each return, given the other assets.

The constants were chosen on two fifths of the S&P 500, and are tested on other names and markets
by ``benchmarks/quality/anomalies.py``.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from finml_core.anomalies.expectation import (
    SIGMA_PER_MEAN_ABSOLUTE,
    compute_period_returns,
    compute_volatility,
    iter_peer_regressions,
    partition_assets,
)
from finml_core.anomalies.running_scale import compute_running_scale
from finml_core.anomalies.time_of_day import remove_time_of_day
from finml_core.data.market import Market
from finml_core.features.windows import compute_moving_sum
from finml_core.progress import track_progress
from finml_core.stats.ranks import iter_row_blocks

_THREAD_COUNT = 2
_MAX_SIGMAS = 10  # cap on one return in the trailing volatility
_PRIOR_RESIDUAL, _PRIOR_ASSET_COUNT = 0.95, 3  # prior mean of a capped residual, and its weight
_PRIOR_SCALE = 0.8 / SIGMA_PER_MEAN_ABSOLUTE  # of a new asset's residuals, in its volatility
_DISPERSION_POWER = 1.4
_QUARTERLY_JUMP_WEIGHT, _PREVIOUS_RESIDUAL_WEIGHT, _VOLATILITY_FLOOR_WEIGHT = 0.19, 0.11, 0.88
_MAX_QUARTER_LAG = 20
_MIN_ACTIVITY_RATIO, _ACTIVITY_WEIGHT = 3.0, 1.25


def compute_z_scores(market: Market) -> pd.DataFrame:
    """Divide each log return by the standard deviation of the preceding quarter."""
    returns = remove_time_of_day(market, market.compute_log_returns())
    window = market.window(63, least=12)
    past_scale = returns.rolling(window, min_periods=max(window // 3, 5)).std().shift()
    return returns / past_scale.where(past_scale > 1e-12)


def score_unexplained_returns(market: Market, seed: int = 0) -> np.ndarray:
    """Score each return by its absolute residual over the residual's expected scale.

    The scale does not depend on the return itself, so a larger residual always scores higher.
    """
    returns = compute_period_returns(market)[0]
    volatility, scores = compute_volatility(market, returns), np.empty_like(returns)
    lags, groups = _build_quarterly_lag_matrix(market), partition_assets(returns)

    def score_group(columns: np.ndarray, anchor_count: int) -> None:
        panels = returns.take(columns, 1), volatility.take(columns, 1)
        group_scores = _score_group(market, *panels, lags, can_reuse=anchor_count > 0)
        scores[:, columns[anchor_count:]] = group_scores[:, anchor_count:]

    if len(groups) == 1:
        score_group(*groups[0])
    else:
        pool = ThreadPoolExecutor(_THREAD_COUNT)
        try:
            for future in track_progress([pool.submit(score_group, *group) for group in groups]):
                future.result()
        finally:
            pool.shutdown(cancel_futures=True)
    for ratio in compute_activity_ratios(market).values():
        # Activity counts only above _MIN_ACTIVITY_RATIO, relative to the market's on that date.
        log_excess = np.log(np.fmax(ratio, 1))
        log_excess -= log_excess.sum(1, keepdims=True) / (
            (~np.isnan(ratio)).sum(1, keepdims=True) + 3
        )
        scores = np.sqrt(
            scores**2 + (_ACTIVITY_WEIGHT * (log_excess - np.log(_MIN_ACTIVITY_RATIO)).clip(0)) ** 2
        )
    return scores


def compute_activity_ratios(market: Market) -> dict[str, np.ndarray]:
    """Divide volume and the high-low range by their past means, where the data has them."""
    fields, measures = market.fields, {}
    if "volume" in fields:
        measures["volume"] = fields["volume"].where(fields["volume"] >= 0)
    if {"high", "low"} <= set(fields):
        width = fields["high"] - fields["low"]
        if market.kind != "levels":
            width /= fields["low"].where(fields["low"] > 0)
        measures["range"] = width.where(width >= 0)
    span = market.window(21, least=12)
    measures = {name: remove_time_of_day(market, values) for name, values in measures.items()}
    return {
        k: v.to_numpy() / compute_running_scale(v.to_numpy(), span) for k, v in measures.items()
    }


def _score_group(
    market: Market, returns: np.ndarray, volatility: np.ndarray, lags: Any, *, can_reuse: bool
) -> np.ndarray:
    window = market.window(63, least=18)
    residuals, scaled = np.full_like(returns, np.nan), returns / volatility
    for rows, fit in iter_peer_regressions(market, scaled, can_reuse=can_reuse):
        residuals[rows] = np.abs(scaled[rows] - fit.predict(scaled[rows])) * volatility[rows]
    past_scales = compute_running_scale(residuals * (returns != 0), window)

    jumps, last = np.zeros(returns.shape, np.float32), np.zeros_like(returns[:1])
    for rows in iter_row_blocks(returns.shape):
        residual, scale = residuals[rows], past_scales[rows]
        np.multiply(volatility[rows], _PRIOR_SCALE, out=scale, where=np.isnan(scale))
        relative_residual = residual / scale
        dispersion = _compute_peer_dispersion(relative_residual, returns[rows] != 0)
        standardized = np.fmax(relative_residual / dispersion, 0)
        jumps[rows] = (standardized - 2).clip(0, 4)
        previous, last = np.r_[last, standardized[:-1]].clip(max=5), standardized[-1:]
        scale *= dispersion**_DISPERSION_POWER * (1 + _PREVIOUS_RESIDUAL_WEIGHT * previous)
        scale *= 1 + _QUARTERLY_JUMP_WEIGHT * (lags[rows] @ jumps)
        # A smooth maximum with the total volatility, for assets whose residuals are tiny.
        floor = _VOLATILITY_FLOOR_WEIGHT * _compute_trailing_volatility(
            returns, volatility, rows, window
        )
        residual /= floor * np.sqrt(np.sqrt(1 + ((scale / floor) ** 2) ** 2))
    return residuals


def _compute_peer_dispersion(relative_residual: np.ndarray, has_moved: np.ndarray) -> np.ndarray:
    """Compute the leave-one-out mean of each date's capped residuals, shrunk to the prior."""
    present = (has_moved & ~np.isnan(relative_residual)).astype(relative_residual.dtype)
    excess = (np.fmin(relative_residual, 3.5) - _PRIOR_RESIDUAL) * present
    peer_count = present.sum(1, keepdims=True) + _PRIOR_ASSET_COUNT - present
    return np.asarray(_PRIOR_RESIDUAL + (excess.sum(1, keepdims=True) - excess) / peer_count)


def _compute_trailing_volatility(
    returns: np.ndarray, volatility: np.ndarray, rows: slice, window: int
) -> np.ndarray:
    """Compute the root mean square of the nonzero returns in the ``window`` before ``rows``."""
    span = slice(max(rows.start - window, 0), rows.stop)
    capped = np.fmax(np.minimum(np.abs(returns[span]), _MAX_SIGMAS * volatility[span]), 0)
    squares = np.pad(capped[:-1] ** 2, ((max(window - rows.start, 0), 0), (0, 0)))
    counts = compute_moving_sum((squares > 0).astype(np.int16), window)
    # One pseudo-observation keeps the estimate positive through constant prices and gaps.
    return np.sqrt((compute_moving_sum(squares, window) + volatility[rows] ** 2) / (counts + 1))


def _build_quarterly_lag_matrix(market: Market) -> Any:
    """Build sparse dates × dates weights on earlier quarters: earnings recur every 13 weeks."""
    from scipy.sparse import csr_array

    days = (market.dates.normalize() - market.dates[0].normalize()).days.to_numpy()
    quarter = np.arange(1, _MAX_QUARTER_LAG + 1 if market.period == "day" else 1)[:, None]
    day_offsets, offset_weights = np.array([0, -1, 1, -7, 7]), np.array([1, 0.15, 0.15, 0.12, 0.12])
    weights = (np.where(quarter % 4, 0.9, 0.96) ** quarter * offset_weights).ravel()
    lagged_days = days[:, None] - (91 * quarter + day_offsets).ravel()
    earlier = np.searchsorted(days, lagged_days)
    row, lag = np.nonzero(days[earlier] == lagged_days)
    return csr_array(
        (weights[lag].astype(np.float32), (row, earlier[row, lag])), shape=(len(days),) * 2
    )
