"""Return features. Each takes dates × assets frames; the value at t uses rows up to t."""

import numpy as np
import pandas as pd

from finml_core.features.windows import (
    apply_in_chunks,
    apply_in_halves,
    compute_moving_moments,
    compute_moving_sum,
    divide_or_nan,
)


def compute_log_return(log_prices: pd.DataFrame, window: int) -> pd.DataFrame:
    """Log return over the last ``window`` periods."""
    return apply_in_chunks(lambda path: path[window:] - path[:-window], window + 1, log_prices)


def compute_simple_return(log_prices: pd.DataFrame, window: int) -> pd.DataFrame:
    """Simple return over the last ``window`` periods."""
    return apply_in_chunks(
        lambda path: np.expm1(path[window:] - path[:-window]), window + 1, log_prices
    )


def compute_momentum(log_prices: pd.DataFrame, window: int, skip: int) -> pd.DataFrame:
    """Log return over the last ``window`` periods, without the latest ``skip``."""
    return apply_in_chunks(
        lambda path: path[window - skip : len(path) - skip] - path[:-window], window + 1, log_prices
    )


def compute_reversal(log_prices: pd.DataFrame, window: int) -> pd.DataFrame:
    return apply_in_chunks(lambda path: path[:-window] - path[window:], window + 1, log_prices)


def compute_excess_return(
    log_prices: pd.DataFrame, reference: pd.DataFrame, window: int
) -> pd.DataFrame:
    """Log return minus that of ``reference``, a log price of the same shape."""
    return compute_log_return(log_prices - reference, window)


def compute_beta(returns: pd.DataFrame, benchmark: pd.DataFrame, window: int) -> pd.DataFrame:
    """Slope of the last ``window`` returns on those of a benchmark, given as a log price."""

    def compute_chunk(asset: np.ndarray, market: np.ndarray) -> np.ndarray:
        market_mean, market_sum_squares = compute_moving_moments(market, window)
        cross_products = (
            compute_moving_sum(asset * market, window)
            - compute_moving_sum(asset, window) * market_mean
        )
        return divide_or_nan(cross_products, market_sum_squares)

    return apply_in_chunks(compute_chunk, window, returns, compute_log_return(benchmark, 1))


def compute_drawdown(log_prices: pd.DataFrame) -> pd.DataFrame:
    """The decline from the running maximum price, as a negative fraction."""
    return apply_in_halves(
        lambda path: (path - np.fmax.accumulate(path.to_numpy())).transform(np.expm1), log_prices
    )
