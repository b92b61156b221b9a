"""Panels of returns with a known number of common factors."""

import numpy as np
import pandas as pd

import finml_core as fm
from finml_core.risk.significance import check_components

NOISES = ("gaussian", "t3", "garch", "common_volatility", "late_listings", "autocorrelated")


def make_market(values: np.ndarray) -> fm.Market:
    dates = pd.date_range("2000-01-03", periods=len(values))
    return fm.Market(pd.DataFrame(values / 1000, dates), "returns", periods_per_year=252)


def simulate_factor_market(
    kind: str, length: int, betas: np.ndarray, rng: np.random.Generator
) -> fm.Market:
    """Simulate factors with these assets × factors ``betas``, plus noise of unequal variances."""
    width, rank = betas.shape
    shape = (length, width + rank)
    shocks = rng.standard_t(3, shape) / 3**0.5 if kind == "t3" else rng.standard_normal(shape)
    if kind == "garch":
        variance = np.ones(shape[1])
        for row in shocks:
            row *= np.sqrt(variance)
            variance = 0.02 + 0.1 * row**2 + 0.88 * variance
    elif kind == "common_volatility":
        level = np.convolve(rng.standard_normal(length + 49), np.ones(50) / 50**0.5, "valid")
        shocks *= np.exp(0.6 * level)[:, None]
    elif kind == "autocorrelated":
        persistence = rng.uniform(0, 0.8, shape[1])
        for t in range(1, length):
            shocks[t] = persistence * shocks[t - 1] + np.sqrt(1 - persistence**2) * shocks[t]
    values = shocks[:, :rank] @ betas.T + shocks[:, rank:] * rng.uniform(0.5, 1.5, width)
    if kind == "late_listings":
        starts = rng.integers(9 * length // 10, size=width) * (np.arange(width) % 2)
        values[np.arange(length)[:, None] < starts] = np.nan
    return make_market(values)


def make_betas(width: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Make betas for a strong market and ``rank`` − 1 weak factors, one per group of assets."""
    betas = 0.6 * (np.arange(width)[:, None] % max(rank, 1) == np.arange(rank))
    # Alternate signs within groups, or their sum would nearly duplicate the market factor.
    betas *= (-1) ** (np.arange(width)[:, None] // max(rank, 1))
    betas[:, :1] = rng.uniform(1, 2, (width, 1))
    return betas


def count_factors(kind: str, width: int, length: int, rank: int, run_count: int) -> np.ndarray:
    counts = []
    for seed in range(run_count):
        rng = np.random.default_rng([seed, width, rank, NOISES.index(kind)])
        market = simulate_factor_market(kind, length, make_betas(width, rank, rng), rng)
        counts.append(check_components(market, seed=seed).n_signal)
    return np.array(counts)
