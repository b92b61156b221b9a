"""Generators of two unrelated columns, for the tests of exploration."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def draw_normal(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.normal(size=(size, 2))


def draw_ar1(rng: np.random.Generator, size: int) -> np.ndarray:
    return _filter_ar1(draw_normal(rng, size + 100), 0.8)[100:]


def draw_stochastic_volatility(rng: np.random.Generator, size: int) -> np.ndarray:
    """Uncorrelated fat-tailed returns that share one slowly moving volatility."""
    log_volatility = _filter_ar1(rng.normal(0, 0.1, (size + 200, 1)), 0.98)[200:]
    return np.exp(log_volatility) * rng.standard_t(6, (size, 2))


def draw_random_walks(rng: np.random.Generator, size: int) -> np.ndarray:
    return draw_normal(rng, size).cumsum(0)


def draw_rare_classes(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.geometric(0.6, (size, 2)).clip(max=8)


def _filter_ar1(shocks: np.ndarray, weight: float) -> np.ndarray:
    return lfilter([1], [1, -weight], shocks, axis=0)


def to_table(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).rename(columns={0: "x", 1: "y"})


def to_dated_table(values: np.ndarray) -> pd.DataFrame:
    return to_table(values).set_axis(pd.date_range("2000-01-01", periods=len(values)))
