"""Rolling statistics. Those that divide by a variance are NaN where it is zero."""

import numpy as np
import pandas as pd

from finml_core.features.windows import (
    apply_in_chunks,
    compute_moving_moments,
    compute_moving_sum,
    compute_stable_moving_moments,
    divide_or_nan,
)


def compute_rolling_skew(returns: pd.DataFrame, window: int) -> pd.DataFrame:
    """Sample skewness, corrected for the window's length as in pandas and Excel."""
    n = window

    def compute_chunk(values: np.ndarray) -> np.ndarray:
        mean, sum_squares = compute_moving_moments(values, n)
        third = compute_moving_sum(values * values * values, n) - mean * (
            3 * sum_squares + n * mean * mean
        )
        return divide_or_nan(
            third * (n * np.sqrt(n - 1) / (n - 2)), sum_squares * np.sqrt(sum_squares)
        )

    return apply_in_chunks(compute_chunk, n, returns)


def compute_rolling_kurtosis(returns: pd.DataFrame, window: int) -> pd.DataFrame:
    """Sample excess kurtosis, corrected for the window's length as in pandas and Excel."""
    n = window

    def compute_chunk(values: np.ndarray) -> np.ndarray:
        mean, sum_squares = compute_moving_moments(values, n)
        squares, mean_square = values * values, mean * mean
        fourth = compute_moving_sum(squares * squares, n) - 4 * mean * compute_moving_sum(
            squares * values, n
        )
        fourth += mean_square * (6 * sum_squares + 3 * n * mean_square)
        scale = (n - 1) / ((n - 2) * (n - 3))
        return divide_or_nan(
            fourth * (scale * n * (n + 1)), sum_squares * sum_squares
        ) - 3 * scale * (n - 1)

    return apply_in_chunks(compute_chunk, n, returns)


def compute_rolling_autocorrelation(returns: pd.DataFrame, window: int) -> pd.DataFrame:
    """Correlation of the last ``window`` returns with the return before each."""

    def compute_chunk(values: np.ndarray) -> np.ndarray:
        mean, sum_squares = compute_moving_moments(values, window)
        cross_products = (
            compute_moving_sum(values[1:] * values[:-1], window) - window * mean[1:] * mean[:-1]
        )
        return divide_or_nan(cross_products, np.sqrt(sum_squares[1:] * sum_squares[:-1]))

    return apply_in_chunks(compute_chunk, window + 1, returns)


def compute_rolling_zscore(values: pd.DataFrame, window: int) -> pd.DataFrame:
    """Standard deviations between the latest value and the mean of the last ``window``."""

    def compute_chunk(series: np.ndarray) -> np.ndarray:
        mean, sum_squares = compute_stable_moving_moments(series, window)
        return divide_or_nan(series[window - 1 :] - mean, np.sqrt(sum_squares / (window - 1)))

    return apply_in_chunks(compute_chunk, window, values)
