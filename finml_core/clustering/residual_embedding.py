"""The default representation: loadings on the principal components of market residuals.

Sector recovery is insensitive to moderate changes of the constants; see
``benchmarks/quality/clusters.py``.
"""

import numpy as np
import pandas as pd

from finml_core.stats.linalg import compute_top_eigenpairs, sum_column_squares
from finml_core.stats.ranks import rank_rows

_VOLATILITY_WINDOW = 63  # rows over which volatility is assumed constant; whole months
_MIN_STALE_RUN = 4  # consecutive zero returns that count as a trading halt
_CLIP_LIMIT = 6.0  # in mean absolute returns; limits splits and bad ticks
_SOFT_CLIP_SCALE = 2.2  # in mean absolute returns; the scale of the tanh
_PRIOR_COUNT = 3.0  # pseudo-observations that shrink a local scale towards 1
_VOLATILITY_DAMPING = 0.6
_BETA_DAMPING = 0.3
_MOMENTUM_DAMPING = 0.6
_ROWS_PER_MONTH = 21
_MOMENTUM_HALF_LIFE = 3  # months
_HALF_DAMPING_ASSETS = 40  # asset count at which the damping is halved
_MAX_COMPONENTS = 35
_MAX_EXACT_ASSETS = 1_000  # above this, the components come from subspace iteration
_SUBSPACE_ITERATIONS = 7
_EIGENVALUE_POWER = 0.25  # components are weighted by eigenvalue to this power
_EPSILON = 1e-12


def embed_residuals(residuals: np.ndarray) -> np.ndarray:
    """Embed assets (assets × coordinates) from the result of ``compute_residuals``.

    Each row holds an asset's loadings on the leading principal components of the residuals, scaled
    to unit length (zero if there are none). The direction, not the strength, of the loadings
    therefore determines the cluster of a weakly correlated or short history.
    """
    asset_count = len(residuals)
    component_count = min(_MAX_COMPONENTS, max(2, asset_count // 2), asset_count - 1)
    if asset_count <= _MAX_EXACT_ASSETS:
        gram = (residuals @ residuals.T).astype(float)
        eigenvalues, eigenvectors = compute_top_eigenpairs(
            gram, component_count + 1, solver="subset"
        )
    else:
        from sklearn.utils.extmath import randomized_svd

        # Without a transpose the random start is over dates, so the asset order has no effect.
        eigenvectors, singular_values, _ = randomized_svd(
            residuals,
            component_count + 1,
            n_iter=_SUBSPACE_ITERATIONS,
            transpose=False,
            random_state=0,
        )
        eigenvalues = singular_values.astype(float) ** 2
    # A low power keeps one strong factor from dominating the smaller sectors. Subtracting the
    # first omitted eigenvalue tapers the weights to zero instead of truncating them.
    weights = (eigenvalues[:-1] - eigenvalues[-1]).clip(min=0) ** _EIGENVALUE_POWER
    points = eigenvectors[:, :-1] * weights
    return points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=_EPSILON)


def compute_residuals(log_returns: np.ndarray) -> np.ndarray:
    """Return clipped market residuals (assets × dates), with equal scale on every date.

    ``log_returns`` is dates × assets. Its missing and infinite values become zero and are not
    compensated for, so a short history loads on the components of the long ones and cannot form its
    own.
    """
    date_count, asset_count = log_returns.shape
    # Gaps fill the last window, so that windows and months are reshaped views.
    returns = np.full(
        (asset_count, date_count + -date_count % _VOLATILITY_WINDOW), np.nan, np.float32
    )
    returns[:, :date_count] = log_returns.T
    present = np.isfinite(returns) & ~_find_stale_runs(returns)
    returns[~present] = 0
    mask = present.astype(np.float32)
    date_counts, asset_counts = mask.sum(1, keepdims=True).clip(min=1), mask.sum(0).clip(min=1)

    def rescale_returns() -> np.ndarray:
        scale = (np.abs(returns).sum(1, keepdims=True) / date_counts).clip(min=_EPSILON)
        np.divide(returns, scale, out=returns)
        return scale

    # Two passes, because an extreme return inflates the first scale.
    volatility = np.ones((asset_count, 1))
    for _ in range(2):
        volatility *= rescale_returns()
        returns.clip(-_CLIP_LIMIT, _CLIP_LIMIT, out=returns)
    monthly = pd.DataFrame((_sum_windows(returns, _ROWS_PER_MONTH) * volatility).T)
    momentum = monthly.ewm(halflife=_MOMENTUM_HALF_LIFE).mean().shift(fill_value=0).to_numpy()
    returns -= mask * (returns.sum(1, keepdims=True) / date_counts)
    window_counts = _sum_windows(mask, _VOLATILITY_WINDOW) + _PRIOR_COUNT
    window_sizes = _sum_windows(np.abs(returns), _VOLATILITY_WINDOW) + _PRIOR_COUNT
    returns *= (window_counts / window_sizes).repeat(_VOLATILITY_WINDOW, axis=1)

    market = returns.sum(0) / asset_counts
    betas = (returns @ market / (mask @ market**2).clip(min=_EPSILON))[:, None]
    returns -= betas * market * mask
    # The residuals of an asset that equals the market are rounding error.
    is_market = np.abs(returns).max(1) < 1e-4
    mask[is_market] = returns[is_market] = 0
    rescale_returns()
    returns *= (
        (asset_counts + _PRIOR_COUNT) / (np.abs(returns).sum(0) + _PRIOR_COUNT) / _SOFT_CLIP_SCALE
    )
    np.tanh(returns, out=returns)
    rescale_returns()
    _shrink_style_factor(returns, mask, volatility.T, _VOLATILITY_DAMPING)
    _shrink_style_factor(returns, mask, (betas * volatility).T, _BETA_DAMPING)
    _shrink_style_factor(returns, mask, momentum, _MOMENTUM_DAMPING)
    return returns[:, :date_count]


def _sum_windows(values: np.ndarray, length: int) -> np.ndarray:
    return np.einsum("jwt->jw", values.reshape(len(values), -1, length))


def _shrink_style_factor(
    returns: np.ndarray, mask: np.ndarray, style: np.ndarray, share: float
) -> None:
    """Subtract in place a ``share`` of each date's cross-sectional regression on ``style``.

    ``style`` is windows × assets, for equal windows that span the dates. Volatile assets correlate
    across industries, as do recent winners. Only a share is removed, because industries differ in
    style too. It is smaller with few assets, where a style factor is indistinguishable from a
    cluster.
    """
    ranks = rank_rows(style).starts.astype(np.float32)
    exposure = (ranks - ranks.mean(1, keepdims=True)).T
    exposure = exposure.repeat(returns.shape[1] // len(style), axis=1)
    exposure *= mask
    sum_of_squares = sum_column_squares(exposure).clip(min=_EPSILON)
    factor_returns = np.einsum("jt,jt->t", exposure, returns) / sum_of_squares
    exposure *= factor_returns * (share / (1 + (_HALF_DAMPING_ASSETS / len(returns)) ** 2))
    returns -= exposure


def _find_stale_runs(returns: np.ndarray) -> np.ndarray:
    """Mask runs of zero returns, whose market residuals would correlate across halted assets."""
    is_zero = returns == 0
    spans = [
        slice(lag, max(lag, is_zero.shape[1] - _MIN_STALE_RUN + 1 + lag))
        for lag in range(_MIN_STALE_RUN)
    ]
    is_run_start = np.logical_and.reduce([is_zero[:, span] for span in spans])
    is_in_run = np.zeros_like(is_zero)
    for span in spans:
        is_in_run[:, span] |= is_run_start
    return is_in_run
