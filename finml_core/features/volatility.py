"""Volatility estimators, per period. The value at t uses rows up to t. Prices are in logs."""

import numpy as np
import pandas as pd

from finml_core.features.windows import (
    apply_in_chunks,
    apply_in_halves,
    compute_moving_moments,
    compute_rolling_mean,
    divide_or_nan,
)

EWMA_WARM_UP = 10


def compute_rolling_volatility(returns: pd.DataFrame, window: int) -> pd.DataFrame:
    """Sample standard deviation of the last ``window`` returns."""
    return apply_in_chunks(
        lambda values: np.sqrt(compute_moving_moments(values, window)[1] / (window - 1)),
        window,
        returns,
    )


def compute_realized_volatility(realized_variance: pd.DataFrame, window: int) -> pd.DataFrame:
    """Root mean of each period's sum of squared intraday returns."""
    return compute_rolling_mean(realized_variance, window).transform(np.sqrt)


def compute_ewma_volatility(returns: pd.DataFrame, decay: float = 0.94) -> pd.DataFrame:
    """RiskMetrics volatility: the root of an exponentially weighted mean of squared returns.

    The weights are normalised over the returns seen so far. Starting the recursion from the
    whole sample's variance, as is often taught, would be look-ahead.
    """

    def smooth_squares(columns: pd.DataFrame) -> pd.DataFrame:
        window = (columns * columns).ewm(alpha=1 - decay, min_periods=EWMA_WARM_UP, ignore_na=True)
        return window.mean().transform(np.sqrt)

    return apply_in_halves(smooth_squares, returns)


def compute_volatility_ratio(returns: pd.DataFrame, short: int, long: int) -> pd.DataFrame:
    span = max(short, long)

    def compute_chunk(values: np.ndarray) -> np.ndarray:
        short_variance, long_variance = (
            compute_moving_moments(values, n)[1][span - n :] / (n - 1) for n in (short, long)
        )
        return np.sqrt(divide_or_nan(short_variance, long_variance))

    return apply_in_chunks(compute_chunk, span, returns)


def compute_parkinson(high: pd.DataFrame, low: pd.DataFrame, window: int) -> pd.DataFrame:
    return np.sqrt(compute_rolling_mean((high - low) ** 2, window) / (4 * np.log(2)))


def compute_garman_klass(
    opening: pd.DataFrame, high: pd.DataFrame, low: pd.DataFrame, close: pd.DataFrame, window: int
) -> pd.DataFrame:
    daily = 0.5 * (high - low) ** 2 - (2 * np.log(2) - 1) * (close - opening) ** 2
    return _to_volatility(compute_rolling_mean(daily, window))


def compute_rogers_satchell(
    opening: pd.DataFrame, high: pd.DataFrame, low: pd.DataFrame, close: pd.DataFrame, window: int
) -> pd.DataFrame:
    daily = (high - close) * (high - opening) + (low - close) * (low - opening)
    return _to_volatility(compute_rolling_mean(daily, window))


def compute_yang_zhang(
    opening: pd.DataFrame, high: pd.DataFrame, low: pd.DataFrame, close: pd.DataFrame, window: int
) -> pd.DataFrame:
    """Overnight variance, plus the minimum-variance mix of open-to-close and Rogers–Satchell."""
    weight = 0.34 / (1.34 + (window + 1) / (window - 1))
    return (
        compute_rolling_volatility(opening - close.shift(), window) ** 2
        + weight * compute_rolling_volatility(close - opening, window) ** 2
        + (1 - weight) * compute_rogers_satchell(opening, high, low, close, window) ** 2
    ).transform(np.sqrt)


def _to_volatility(variance: pd.DataFrame) -> pd.DataFrame:
    """Take the square root. A negative variance, from a close outside its bar's range, is NaN."""
    return variance.where(variance > -1e-18).abs().transform(np.sqrt)
