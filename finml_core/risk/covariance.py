"""Estimators of the covariance matrix of a panel with gaps.

Each takes returns (dates × assets, NaN in gaps) and gives a positive semi-definite matrix whose
diagonal is every asset's variance over its own dates.
"""

import numpy as np

from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter
from finml_core.stats.correlation import (
    compute_valid_correlation,
    correlate_scores,
    standardize_columns,
)
from finml_core.stats.linalg import (
    compute_eigenpairs_above,
    compute_top_eigenpairs,
    reduce_precision,
)

MAX_DOUBLE_ASSETS = 200
"""With more assets, estimates that are shrunk afterwards are computed in single precision."""

# Weights never reach zero, so an asset that was delisted long ago keeps a variance.
_MIN_WEIGHT = 1e-12
_MIN_DEFAULT_HALF_LIFE = 12
HALF_LIFE = NumberParameter(
    "half_life",
    "Half-life (periods)",
    None,
    2,
    100_000,
    help="A date this many periods old counts half. Automatic is a tenth of the history.",
)
MAX_LOW_FREQUENCY_SHARE = 0.4  # of the rows' frequency
_MAX_FACTORS = 16
_MIN_LANCZOS_ASSETS = 300
_PERIODS_PER_FACTOR = 5


def estimate_sample_covariance(
    returns: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Estimate the unbiased sample covariance, with optional ``weights`` by row."""
    scores, volatility = standardize_columns(returns, weights)
    return _scale_to_covariance(correlate_scores(scores, ~np.isnan(returns), weights), volatility)


def estimate_ewma_covariance(returns: np.ndarray, *, half_life: float | None = None) -> np.ndarray:
    """Weight rows so that they halve every ``half_life``. None is a tenth of the row count."""
    half_life = half_life or max(len(returns) / 10, _MIN_DEFAULT_HALF_LIFE)
    ages = np.arange(len(returns))[::-1]
    return estimate_sample_covariance(returns, np.exp2(-ages / half_life).clip(min=_MIN_WEIGHT))


def estimate_ledoit_wolf_covariance(
    returns: np.ndarray, *, sample: np.ndarray | None = None
) -> np.ndarray:
    """Shrink the correlation matrix towards the identity (Ledoit and Wolf 2004).

    scikit-learn's ``LedoitWolf`` accepts no gaps. It also shrinks the covariance itself, which
    gives a series in small units the variance of those in large ones. ``sample`` is the sample
    covariance, if the caller has it.
    """
    counts = (~np.isnan(returns)).sum(0)
    # Estimate the shrinkage intensity from the long histories only.
    is_long = counts >= counts.max() / 2
    row_squares = standardize_columns(returns)[0] ** 2 @ is_long
    sample = estimate_sample_covariance(returns) if sample is None else sample
    correlation, volatility = split_covariance(sample)
    squared_norm = is_long @ correlation**2 @ is_long
    error = row_squares @ row_squares - squared_norm / len(returns)
    distance = squared_norm - is_long.sum()
    correlation *= 1 - np.clip(error / max(distance, 1e-12), 0, 1)
    np.fill_diagonal(correlation, 1.0)
    return _scale_to_covariance(correlation, volatility)


def estimate_denoised_covariance(
    returns: np.ndarray, *, sample: np.ndarray | None = None
) -> np.ndarray:
    """Replace the correlation's eigenvalues under the Marchenko–Pastur edge by their mean.

    ``sample`` is the sample covariance, if the caller has it.
    """
    sample = estimate_sample_covariance(returns) if sample is None else sample
    correlation, volatility = split_covariance(sample)
    width, period_count = len(correlation), np.median((~np.isnan(returns)).sum(0))
    edge = (1 + np.sqrt(width / period_count)) ** 2
    # The Frobenius norm bounds the first eigenvalue, and so the edge below.
    min_edge = edge * (1 - np.linalg.norm(correlation) / width)
    eigenvalues, vectors = compute_eigenpairs_above(
        reduce_precision(correlation, MAX_DOUBLE_ASSETS), min_edge
    )
    if eigenvalues.max(initial=0) > edge:
        # The first component's variance is not available to the noise.
        edge *= 1 - eigenvalues[0] / width
    signal = eigenvalues[eigenvalues > edge][: width - 1].astype(float)
    noise = max(width - signal.sum(), 0) / (width - len(signal))
    loadings = vectors[:, : len(signal)] * np.sqrt((signal - noise).clip(min=0))
    cleaned = loadings @ loadings.T
    cleaned[np.diag_indices(width)] += noise
    return _scale_to_covariance(cleaned, volatility / np.sqrt(np.diag(cleaned)))


def split_covariance(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlation matrix and the volatilities, which must be positive."""
    volatility = np.sqrt(np.diag(covariance))
    scales = np.outer(volatility, volatility)
    return np.divide(covariance, scales, out=scales), volatility


def _scale_to_covariance(correlation: np.ndarray, volatility: np.ndarray) -> np.ndarray:
    correlation *= np.outer(volatility, volatility)
    return correlation


ESTIMATORS = MethodRegistry(
    "estimator",
    "Estimator",
    MethodSpec("sample", "Sample", estimate_sample_covariance, "Every date counts the same."),
    MethodSpec(
        "ewma", "EWMA", estimate_ewma_covariance, "Recent dates count for more.", (HALF_LIFE,)
    ),
    MethodSpec(
        "ledoit_wolf",
        "Ledoit–Wolf",
        estimate_ledoit_wolf_covariance,
        "Pulls correlations towards zero, the more so the shorter the history.",
    ),
    MethodSpec(
        "denoised",
        "Denoised",
        estimate_denoised_covariance,
        "Keeps the components that stand above noise, and levels the rest.",
    ),
)


def adjust_low_frequency_covariance(
    covariance: np.ndarray, returns: np.ndarray, is_low_frequency: np.ndarray
) -> np.ndarray:
    """Re-estimate the correlations of the low-frequency columns over their own periods.

    A monthly return shares only a twenty-first of its variance with the daily return on the same
    row. Each slow column is therefore regressed on the other columns' leading principal
    components, summed over its own periods (Stambaugh 1997). Variances, and covariances among
    the other columns, are unchanged. The result is positive semi-definite.
    """
    fast, slow = np.flatnonzero(~is_low_frequency), np.flatnonzero(is_low_frequency)
    correlation, volatility = split_covariance(covariance)
    eigenvalues, vectors = compute_top_eigenpairs(
        correlation[np.ix_(fast, fast)],
        _MAX_FACTORS,
        solver="lanczos" if len(fast) > _MIN_LANCZOS_ASSETS else "full",
    )
    rank = int((eigenvalues > 1e-8).sum())
    scale, vectors = np.sqrt(eigenvalues[:rank]), vectors[:, :rank]
    factor_paths = (np.nan_to_num(returns[:, fast] / volatility[fast]) @ vectors).cumsum(0)

    betas, residuals = np.zeros((len(slow), rank)), np.full((len(returns), len(slow)), np.nan)
    for index, column in enumerate(slow):
        rows = np.flatnonzero(~np.isnan(returns[:, column]))
        factor_count = min(rank, len(rows) // _PERIODS_PER_FACTOR)
        factors = _standardize_samples(np.diff(factor_paths[rows, :factor_count], axis=0))
        target = _standardize_samples(returns[rows[1:], column])
        slopes = np.linalg.lstsq(factors, target)[0]
        fitted = factors @ slopes
        # The factors are uncorrelated in ``covariance``, so the slopes carry R² as their length.
        betas[index, :factor_count] = slopes * fitted.std() / max(np.linalg.norm(slopes), 1e-12)
        residuals[rows[1:], index] = target - fitted

    specific = np.sqrt((1 - (betas**2).sum(1)).clip(min=0))
    residuals = residuals[~np.isnan(residuals).all(1)]
    cross = betas @ (vectors * scale).T
    correlation[np.ix_(slow, fast)], correlation[np.ix_(fast, slow)] = cross, cross.T
    correlation[np.ix_(slow, slow)] = betas @ betas.T + compute_valid_correlation(
        residuals
    ) * np.outer(specific, specific)
    return _scale_to_covariance(correlation, volatility)


def _standardize_samples(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / np.maximum(values.std(0), 1e-300)
