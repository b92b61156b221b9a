"""Forecasts of the covariance matrix: the dynamic estimator, beside the four that Risk offers."""

from collections.abc import Collection

import numpy as np

from finml_core.methods import MethodRegistry, MethodSpec
from finml_core.risk.covariance import ESTIMATORS, MAX_DOUBLE_ASSETS
from finml_core.stats.correlation import compute_valid_correlation, standardize_columns
from finml_core.stats.linalg import reduce_precision

# Chosen on half of the S&P 500 stocks; benchmarks/quality/portfolio.py reports on the other half.
_MARKET_HALF_LIFE = 10
_SPECIFIC_HALF_LIFE = 30
_BETA_HALF_LIFE = 40
_LONG_RUN_SHARE = 0.25  # of each volatility forecast
_RECENT_BETA_SHARE = 0.8
_DOWNSIDE_TILT = 0.6  # a market decline raises its volatility by 1 + this, and a rise by 1 − this
_ROW_EXPONENT = 0.4  # a row's weight is its mean square to the power of minus this
_MAX_RESIDUAL_RATIO = 3.5  # to the mean absolute scaled residual of the same date
_EXTRA_SHRINKAGE = 0.5  # of the median eigenvalue
_FULL_SHRINKAGE_RATIO = 0.2  # of assets to rows, below which the extra shrinkage declines to 0
_TINY = 1e-30
_SAMPLE_BASED = ("ledoit_wolf", "denoised")


def estimate_dynamic_covariance(returns: np.ndarray) -> np.ndarray:
    """Forecast the covariance of the next rows from returns restated at today's risk.

    Each return is split into a market part and a residual. Both are rescaled from the volatility
    of their date to the latest, and the market part takes the latest beta. The correlation of
    the restated returns is then shrunk nonlinearly.

    Parameters
    ----------
    returns
        Dates × assets, oldest first, NaN in gaps. Every column must vary.

    Returns
    -------
    numpy.ndarray
        Assets × assets, per period, positive definite.
    """
    is_present = ~np.isnan(returns)
    scores, volatility = standardize_columns(returns)
    values = reduce_precision(scores * np.sqrt(is_present.sum(0)), MAX_DOUBLE_ASSETS)
    present = is_present.astype(values.dtype)
    row_counts = present.sum(1).clip(min=1)
    market = values.sum(1) / row_counts

    row_weights = _compute_row_weights(values, row_counts)
    betas = _regress_on_market(values, present, market, row_weights)
    # The transposes keep every array in the column-major order of ``returns``.
    residuals = (values - np.outer(betas, market).T) * present
    row_weights *= np.exp2(-np.arange(len(values))[::-1] / _BETA_HALF_LIFE)
    betas += _RECENT_BETA_SHARE * _regress_on_market(residuals, present, market, row_weights)

    tilted = market * (1 - _DOWNSIDE_TILT * np.sign(market))
    has_market = is_present.any(1, keepdims=True)
    market_scale, next_market_scale = _forecast_scale(
        tilted[:, None], has_market, _MARKET_HALF_LIFE
    )
    specific_scale, next_specific_scale = _forecast_scale(
        residuals, is_present, _SPECIFIC_HALF_LIFE
    )
    shocks = residuals / specific_scale
    limits = _MAX_RESIDUAL_RATIO * (abs(shocks).sum(1) / row_counts)[:, None]
    exposures = betas * next_market_scale
    scale = np.hypot(exposures, next_specific_scale)
    restated = np.minimum(np.maximum(shocks, -limits), limits) * (next_specific_scale / scale)
    restated += np.outer(exposures / scale, market / market_scale[:, 0]).T
    restated *= present

    restated *= np.sqrt(_compute_row_weights(restated, row_counts))[:, None]
    # The smallest eigenvalues need double precision.
    correlation = compute_valid_correlation(np.where(is_present, restated, np.nan).astype(float))
    correlation = shrink_eigenvalues(correlation, len(values) - 1)
    # Convert mean absolute deviations to standard deviations, by the whole window's ratio.
    forecast = scale * volatility / (abs(values).sum(0).sum(dtype=float) / is_present.sum())
    return correlation * np.outer(forecast, forecast)


def shrink_eigenvalues(correlation: np.ndarray, sample_size: int) -> np.ndarray:
    """Apply quadratic-inverse shrinkage (Ledoit and Wolf 2022) and a ridge, keeping the trace."""
    eigenvalues, vectors = np.linalg.eigh(correlation)
    size = len(eigenvalues)
    rank = min(sample_size, int((eigenvalues > 1e-10).sum()))
    ratio, inverse = size / sample_size, 1 / eigenvalues[-rank:]
    bandwidth = (min(ratio, 1 / ratio) ** 2 / size) ** 0.35
    gaps, widths = inverse[:, None] - inverse, bandwidth * inverse
    kernel = inverse[:, None] / (gaps**2 + widths[:, None] ** 2)
    real, imaginary = np.einsum("ij,ij->j", kernel, gaps) / rank, widths @ kernel / rank
    capped = min(ratio, 1)
    shrunk = 1 / (inverse * ((1 - capped + capped * real) ** 2 + (capped * imaginary) ** 2))
    median = np.median(shrunk)
    null_value = min(1 / ((ratio - 1) * inverse.mean()), median) if ratio > 1 else 0.0
    shrunk = np.append(np.full(size - rank, null_value), shrunk)
    # The formula assumes a constant correlation, and is unstable where ``ratio`` is near 1.
    shrunk += _EXTRA_SHRINKAGE * min(ratio / _FULL_SHRINKAGE_RATIO, 1) * median
    root = reduce_precision(vectors * np.sqrt(shrunk * size / shrunk.sum()), MAX_DOUBLE_ASSETS)
    return root @ root.T


def _compute_row_weights(values: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
    """Give turbulent rows less weight, as Tyler's (1987) estimator does with an exponent of 1."""
    mean_squares = np.einsum("tj,tj->t", values, values) / row_counts
    return (mean_squares + 0.05 * mean_squares.mean()) ** -_ROW_EXPONENT


def _regress_on_market(
    values: np.ndarray, present: np.ndarray, market: np.ndarray, row_weights: np.ndarray
) -> np.ndarray:
    return (row_weights * market) @ values / ((row_weights * market**2) @ present + _TINY)


def _forecast_scale(
    values: np.ndarray, is_present: np.ndarray, half_life: float
) -> tuple[np.ndarray, np.ndarray]:
    """Forecast the mean absolute value of each row, and of the next, by an EWMA and the mean."""
    from scipy.signal import lfilter

    sizes, decay = abs(values.T), 0.5 ** (1 / half_life)
    long_run = sizes.sum(1, keepdims=True)
    long_run /= is_present.sum(0).clip(min=1)[:, None]
    long_run += 1e-8
    sizes = np.where(is_present.T, sizes, long_run)
    initial = sizes[:, : int(half_life)].mean(1, keepdims=True)
    numerator, denominator = np.array([[0, 1 - decay], [1, -decay]], sizes.dtype)
    recent, latest = lfilter(numerator, denominator, sizes, zi=initial)
    forecasts = (1 - _LONG_RUN_SHARE) * np.hstack([recent, latest]) + _LONG_RUN_SHARE * long_run
    return forecasts[:, :-1].T, forecasts[:, -1]


def forecast_covariances(returns: np.ndarray, keys: Collection[str]) -> dict[str, np.ndarray]:
    """Apply each of the estimators ``keys``, and compute the sample covariance only once."""
    covariances: dict[str, np.ndarray] = {}
    for key, estimator in COVARIANCE_FORECASTS.items():
        if key in keys:
            shared = {"sample": covariances.get("sample")} if key in _SAMPLE_BASED else {}
            covariances[key] = estimator.function(returns, **shared)
    return covariances


COVARIANCE_FORECASTS = MethodRegistry(
    "estimator",
    "Covariance estimator",
    MethodSpec(
        "dynamic",
        "Dynamic shrinkage",
        estimate_dynamic_covariance,
        "Restates past returns at today's betas and volatilities, and shrinks the eigenvalues.",
    ),
    *ESTIMATORS.values(),
)
