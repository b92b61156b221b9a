"""Regime detection against statsmodels' Markov switching model."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import finml_core as fm
from benchmarks.datasets import load_broad_market
from benchmarks.speed import Comparison
from tests.regime_data import simulate_regimes

_OPTIONS: dict[str, dict[str, Any]] = {
    "choosing their number": {},
    "the peer's model": {"n_regimes": 2, "method": "markov_switching"},
}


def fit_statsmodels(market: fm.Market) -> Any:
    """Fit a two-state switching mean and variance to the equal-weight index, in percent."""
    returns = 100 * market.returns().mean(axis=1).dropna().to_numpy()
    with warnings.catch_warnings(action="ignore"):
        return MarkovRegression(returns, 2, switching_variance=True).fit()


def iter_comparisons() -> Iterator[Comparison]:
    markets = {"504 × 5,401": load_broad_market(), "20 × 2,500": simulate_regimes(1000)[0]}
    for size, market in markets.items():
        for label, options in _OPTIONS.items():
            yield Comparison(
                f"Regimes, {size}, {label}",
                "statsmodels' `MarkovRegression`",
                partial(fm.detect_regimes, market, **options),
                partial(fit_statsmodels, market),
            )
