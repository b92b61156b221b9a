"""Size and power of ``check_components``, and coverage of ``bootstrap_risk``."""

from functools import partial

import numpy as np

import finml_core as fm
from benchmarks.calibration._real_returns import (
    flip_signs,
    make_prices,
    sample_unrelated,
    sample_window,
)
from benchmarks.calibration.scenario import Scenario
from tests.factor_markets import make_betas, make_market, simulate_factor_market


def count_components(market: fm.Market, rng: np.random.Generator) -> int:
    return fm.check_components(market, seed=int(rng.integers(2**31))).n_signal


def run_flipped(rng: np.random.Generator, shape: tuple[int, int] = (500, 20)) -> bool:
    """Repeating the stocks widens the panel, and keeps the volatility that they share."""
    window = sample_window(rng, shape[0], 20)
    values = flip_signs(rng, np.tile(window, shape[1] // 20), by_date=False)
    return count_components(make_prices(values), rng) > 0


def run_unrelated(rng: np.random.Generator) -> bool:
    return count_components(make_prices(sample_unrelated(rng, 250, 20)), rng) > 0


def run_one_factor(rng: np.random.Generator) -> bool:
    factor = sample_window(rng, 500, 20).mean(1, keepdims=True)
    specific = flip_signs(rng, sample_unrelated(rng, 500, 20), by_date=False)
    return count_components(make_prices(factor * rng.uniform(0.5, 1.5, 20) + specific), rng) > 1


def run_simulated(noise: str, shape: tuple[int, int], rank: int, rng: np.random.Generator) -> bool:
    """Return whether a null panel has a factor, or a planted ``rank`` is counted exactly."""
    market = simulate_factor_market(noise, shape[0], make_betas(shape[1], rank, rng), rng)
    component_count = count_components(market, rng)
    return component_count == rank if rank else component_count > 0


def run_band(rng: np.random.Generator) -> bool:
    """Return whether the 95% band misses the first component's known share of variance."""
    betas = rng.standard_normal((12, 3)) * [2, 1.2, 0.7]
    eigenvalues = np.linalg.eigvalsh(betas @ betas.T + np.eye(12))
    shocks = rng.standard_t(5, (500, 15))
    risk = fm.decompose_risk(make_market(shocks[:, :3] @ betas.T + shocks[:, 3:]))
    band = fm.bootstrap_risk(risk, seed=int(rng.integers(2**31))).shares.iloc[0]
    return not band["low"] <= eigenvalues[-1] / eigenvalues.sum() <= band["high"]


_COUNT = "Number of components"
SCENARIOS = (
    Scenario(_COUNT, "20 real stocks, each sign flipped", run_flipped),
    Scenario(_COUNT, "20 real stocks from different periods", run_unrelated),
    Scenario(_COUNT, "One real factor plus flipped stocks: a second is counted", run_one_factor),
    Scenario(
        _COUNT, "t(3) noise, 100 assets, 50 dates", partial(run_simulated, "t3", (50, 100), 0)
    ),
    Scenario(_COUNT, "Late listings", partial(run_simulated, "late_listings", (250, 20), 0)),
    Scenario(
        _COUNT, "Autocorrelated series", partial(run_simulated, "autocorrelated", (250, 20), 0)
    ),
    Scenario(
        _COUNT,
        "A market and 4 weak factors in 50 assets: exactly 5",
        partial(run_simulated, "t3", (1000, 50), 5),
        has_effect=True,
    ),
    Scenario(
        _COUNT,
        "160 copies of real stocks over 3,200 days, each sign flipped",
        partial(run_flipped, shape=(3200, 160)),
    ),
    Scenario(
        _COUNT,
        "A market and 4 weak factors in 250 assets, with late listings: exactly 5",
        partial(run_simulated, "late_listings", (2000, 250), 5),
        has_effect=True,
    ),
    Scenario("Band on PC1's share", "3 factors, t(5) shocks: the band misses", run_band),
)
