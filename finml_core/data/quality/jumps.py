"""Detect jumps: permanent ones (splits, unit changes) and ones that reverse (spikes).

A jump is measured in sigmas: multiples of the standard deviation expected for that return.
"""

import numpy as np

from finml_core.data.baskets import concatenate_ranges
from finml_core.data.quality.context import (
    NEIGHBOR_COUNT,
    DetectedIssues,
    QualityCheckContext,
    compute_row_medians,
)
from finml_core.formatting import format_count

# New shares per old one, or old units per new one.
_COMMON_RATIOS = (2, 3, 4, 5, 10, 20, 50, 100, 1000)
_RARE_RATIOS = (6, 7, 8, 12, 15, 25, 30, 40, 200)
_FORWARD_RATIOS = np.array([*_COMMON_RATIOS, *_RARE_RATIOS])
_RATIOS = np.r_[1.5, _FORWARD_RATIOS, 1 / _FORWARD_RATIOS]
# In squared sigmas: a rare ratio must fit better than a common one to be chosen.
_RATIO_PENALTIES = np.r_[0, np.tile(2 * np.isin(_FORWARD_RATIOS, _RARE_RATIOS), 2)]
_UNIT_RATIOS = (100, 1000, 1 / 100, 1 / 1000)
_SPLIT_VOLUME_FACTOR = 10  # a 100-fold split multiplies volume by far more than this
_MIN_SPLIT_LOG_RETURN = np.log(1.4)
_STRICT_SIGMAS, _MODERATE_SIGMAS, _LENIENT_SIGMAS = 14, 8, 6
_RESIDUAL_SIGMAS, _RESIDUAL_BOUNDS = 3, (0.05, 0.2)  # tolerance around a ratio
_TIGHT_RESIDUAL_SIGMAS, _MAX_FOLLOWING_SIGMAS = 1.5, 2
_NEWS_VOLUME_RATIO = 3
_UNADJUSTED_RATE = 0.01  # splits per asset and year

_SPIKE_SIGMAS, _MIN_SPIKE_LOG_RETURN, _MAX_SPIKE_PERIODS = 10, 0.05, 3
_MAX_UNREVERSED_SHARE = 0.25
_LONG_WEEKEND_ROWS = 4


def find_spikes(context: QualityCheckContext) -> DetectedIssues:
    """Find values that are far from both neighbours, which are close to each other."""
    changes, observations = context.changes, context.observations
    indices = _screen_jumps(
        context, _SPIKE_SIGMAS, 0 if context.market.kind == "levels" else _MIN_SPIKE_LOG_RETURN
    )
    indices, length = _find_reversals(context, indices, _SPIKE_SIGMAS)

    # A spike may have been forward-filled, so it lasts until the change that reverses it.
    first = np.searchsorted(observations.cells, changes.cells[indices])
    periods = np.searchsorted(observations.cells, changes.cells[indices + length]) - first
    size = context.to_simple_returns(changes.returns[indices])
    detail = [
        f"{_describe_spike(jump, context)}, and is back after "
        f"{format_count(period_count, context.market.period)}"
        for jump, period_count in zip(size, periods, strict=True)
    ]
    last, cells = first + periods - 1, observations.cells[concatenate_ranges(first, periods)]
    return DetectedIssues(
        observations.cells[first], observations.cells[last], periods, size, detail, cells
    )


def find_splits(context: QualityCheckContext) -> DetectedIssues:
    """Find permanent jumps by a split ratio, on dates without a surge in volume."""
    return _find_ratio_jumps(context, unit_changes=False)


def find_unit_changes(context: QualityCheckContext) -> DetectedIssues:
    """Find permanent jumps by a factor of 100 or 1,000 without a matching change in volume."""
    return _find_ratio_jumps(context, unit_changes=True)


def _find_ratio_jumps(context: QualityCheckContext, *, unit_changes: bool) -> DetectedIssues:
    market, changes = context.market, context.changes
    indices = _screen_jumps(context, _LENIENT_SIGMAS, _MIN_SPLIT_LOG_RETURN)
    spike, length = _find_reversals(context, indices, _LENIENT_SIGMAS)
    indices = np.setdiff1d(indices, concatenate_ranges(spike, length + 1))
    indices = indices[
        np.abs(changes.returns[indices]) > _LENIENT_SIGMAS * context.estimate_local_sigma(indices)
    ]
    jump, sigma = changes.returns[indices], _estimate_sigma(context, indices)
    ratio, residual = _match_split_ratios(context, indices, sigma)

    volume_ratio, volume_shift = _compare_volume(context, indices)
    is_unit_change = np.isin(ratio, _UNIT_RATIOS) & ~(
        np.log(volume_shift) * np.sign(np.log(ratio)) > np.log(_SPLIT_VOLUME_FACTOR)
    )
    has_normal_volume = volume_ratio <= _NEWS_VOLUME_RATIO
    has_volume_surge = (volume_ratio > _NEWS_VOLUME_RATIO) & ~is_unit_change
    max_residual = np.clip(_RESIDUAL_SIGMAS * sigma, *_RESIDUAL_BOUNDS)
    matches_ratio = (residual < max_residual) & ~has_volume_surge
    # Real declines of a third far outnumber 3-for-2 splits. Without volume, require a tight match
    # to the ratio and small returns afterwards.
    following = changes.take_neighbors(changes.returns, indices, np.arange(1, 3))
    is_volatile_after = np.fmax.reduce(np.abs(following), axis=1) > _MAX_FOLLOWING_SIGMAS * sigma
    is_tight_match = (residual < _TIGHT_RESIDUAL_SIGMAS * sigma) & ~is_volatile_after
    matches_ratio &= (
        (ratio != 1.5) | is_tight_match | (has_normal_volume & (residual < _RESIDUAL_BOUNDS[0]))
    )

    # A halving is more often real in a volatile period. Lower the threshold if volume is normal, if
    # returns are monthly (thinner tails), or if other splits show that the data is unadjusted.
    periods_per_year = market.calendars.periods_per_year
    is_monthly = periods_per_year[changes.get_assets(indices)] <= 12
    min_sigmas = np.where(has_normal_volume | is_monthly, _MODERATE_SIGMAS, _STRICT_SIGMAS)
    is_split = matches_ratio & (np.abs(jump) > min_sigmas * sigma)
    asset_years = (np.diff(context.observations.starts) / periods_per_year).sum()
    if is_split.sum() > max(1, _UNADJUSTED_RATE * asset_years):
        is_split = matches_ratio & (np.abs(jump) > _LENIENT_SIGMAS * sigma)

    is_split &= is_unit_change == unit_changes
    cells, ratio = changes.cells[indices[is_split]], ratio[is_split]
    describe = _describe_unit_change if unit_changes else _describe_split
    detail = [f"Looks like a {describe(split_ratio)}" for split_ratio in ratio]
    return DetectedIssues(
        cells, cells, np.ones_like(cells), np.expm1(jump[is_split]), detail, cells, ratio
    )


def _describe_unit_change(ratio: float) -> str:
    if max(ratio, 1 / ratio) > 100.5:
        return "change of unit by a factor of 1,000, as in a redenomination"
    return f"change of unit, such as {'pence to pounds' if ratio > 1 else 'pounds to pence'}"


def _describe_spike(jump: float, context: QualityCheckContext) -> str:
    is_levels = context.market.kind == "levels"
    if not is_levels and abs(abs(np.log1p(jump)) - np.log(100)) < _RESIDUAL_BOUNDS[1]:
        return f"Changes unit, as from {'pounds to pence' if jump > 0 else 'pence to pounds'}"
    return "Jumps" if jump > 0 else "Drops"


def _describe_split(ratio: float) -> str:
    if ratio < 1:
        return f"1-for-{1 / ratio:,.0f} reverse split"
    return "3-for-2 split" if ratio == 1.5 else f"{ratio:,.0f}-for-1 split"


def _screen_jumps(context: QualityCheckContext, sigmas: float, min_size: float) -> np.ndarray:
    """Return the indices of ``changes`` that can exceed ``sigmas`` and ``min_size``.

    Local volatility is assumed to be at least a third of ``robust_sigma``.
    """
    thresholds = np.fmax(context.robust_sigma * sigmas / 3, min_size)
    return np.flatnonzero(
        np.abs(context.changes.returns) > thresholds.repeat(np.diff(context.changes.starts))
    )


def _match_split_ratios(
    context: QualityCheckContext, indices: np.ndarray, sigma: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best-fitting ratio for each of ``changes[indices]``, and its absolute residual."""
    cells, jump = context.changes.cells[indices], context.changes.returns[indices]
    # A split happens overnight, so the open is usually nearer to the ratio than the close.
    opens = context.get_field("open", cells) if context.market.kind == "prices" else np.nan
    overnight = jump + np.log(np.where(opens > 0, opens, np.nan) / context.values[cells])
    residuals = np.fmin(
        *(np.abs(log_return[:, None] + np.log(_RATIOS)) for log_return in (jump, overnight))
    )
    best = np.argmin((residuals / sigma[:, None]) ** 2 + _RATIO_PENALTIES, axis=1)
    return _RATIOS[best], residuals[np.arange(len(indices)), best]


def _find_reversals(
    context: QualityCheckContext, indices: np.ndarray, sigmas: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``indices`` of large changes that reverse, and after how many changes."""
    changes = context.changes
    returns = changes.take_neighbors(changes.returns, indices, np.arange(_MAX_SPIKE_PERIODS + 1))
    size = np.abs(returns[:, :1])
    is_reversal = np.abs(returns.cumsum(axis=1)) < _MAX_UNREVERSED_SHARE * size
    # A real shock decays over several periods, whereas a data error reverses in one.
    is_reversal &= np.abs(returns) > (1 - _MAX_UNREVERSED_SHARE) * size
    reverses = is_reversal.any(axis=1)
    indices, length = indices[reverses], is_reversal[reverses].argmax(axis=1)

    # Filter on the local sigma first: it is a lower bound, and much cheaper to compute.
    is_large = np.abs(changes.returns[indices]) > sigmas * context.estimate_local_sigma(indices)
    indices, length = indices[is_large], length[is_large]
    sigma = np.fmax(_estimate_sigma(context, indices), _estimate_sigma(context, indices + length))
    is_large = np.abs(changes.returns[indices]) > sigmas * sigma
    indices, length = indices[is_large], length[is_large]

    # Skip overlapping spikes: one spike's reversal and the next one's jump resemble a third.
    is_selected, next_index = np.zeros(len(indices), dtype=bool), 0
    for i, (start, end) in enumerate(zip(indices, indices + length, strict=True)):
        if start >= next_index:
            is_selected[i], next_index = True, end + 1
    return indices[is_selected], length[is_selected]


def _estimate_sigma(context: QualityCheckContext, indices: np.ndarray) -> np.ndarray:
    """Return the larger of the local and market sigma for each of ``changes[indices]``."""
    changes = context.changes
    rows_apart = np.diff(
        changes.take_neighbors(changes.cells, indices, np.arange(-NEIGHBOR_COUNT, 1))
    )
    # A return that ends a gap or a stale run spans several periods.
    elapsed_periods = np.fmax(
        rows_apart[:, -1] / (_LONG_WEEKEND_ROWS * compute_row_medians(rows_apart)), 1
    )
    local_sigma = context.estimate_local_sigma(indices) * np.sqrt(elapsed_periods)
    return np.maximum(local_sigma, np.nan_to_num(context.estimate_market_sigma(indices)))


def _compare_volume(
    context: QualityCheckContext, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return volume over the higher adjacent median, and the median after over the one before."""
    changes = context.changes
    cells = changes.take_neighbors(
        changes.cells, indices, np.arange(-NEIGHBOR_COUNT, NEIGHBOR_COUNT + 1)
    )
    volume = context.get_field("volume", np.nan_to_num(cells).astype(int))
    volume = np.where(~np.isnan(cells) & (volume > 0), volume, np.nan)
    before = compute_row_medians(volume[:, :NEIGHBOR_COUNT])
    after = compute_row_medians(volume[:, NEIGHBOR_COUNT + 1 :])
    median_volume = np.fmax(before, after)
    # Volume that equals the median of its neighbours is a placeholder.
    jump_volume = volume[:, NEIGHBOR_COUNT]
    volume_ratio = np.where(jump_volume != median_volume, jump_volume / median_volume, np.nan)
    return volume_ratio, after / before
