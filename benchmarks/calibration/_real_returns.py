"""Null markets built from the bundled stocks' returns."""

from functools import cache

import numpy as np
import pandas as pd

import finml_core as fm


@cache
def load_log_returns() -> pd.DataFrame:
    return fm.load_sample("us_stocks").select(start="2001-01-01").compute_log_returns().dropna()


def sample_window(rng: np.random.Generator, row_count: int, asset_count: int) -> np.ndarray:
    """Draw consecutive real log returns of random stocks."""
    values = load_log_returns().to_numpy()
    start = rng.integers(len(values) - row_count + 1)
    return values[start : start + row_count, rng.permutation(values.shape[1])[:asset_count]]


def sample_unrelated(rng: np.random.Generator, row_count: int, asset_count: int) -> np.ndarray:
    """Draw each column from its own period, which keeps tails and volatility clustering."""
    return np.hstack([sample_window(rng, row_count, 1) for _ in range(asset_count)])


def flip_signs(rng: np.random.Generator, values: np.ndarray, *, by_date: bool) -> np.ndarray:
    """Flip whole rows, which keeps correlations, or single cells, which removes them."""
    return values * rng.choice([-1, 1], (len(values), 1) if by_date else values.shape)


def make_prices(log_returns: np.ndarray, dates: pd.DatetimeIndex | None = None) -> fm.Market:
    dates = pd.bdate_range("2001-01-02", periods=len(log_returns)) if dates is None else dates
    return fm.Market(pd.DataFrame(np.exp(log_returns.cumsum(0)), dates))
