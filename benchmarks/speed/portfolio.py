"""The long-only walk forward against skfolio's."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.datasets import load_broad_market
from benchmarks.speed import Comparison


def walk_with_finml(market: fm.Market, method: str) -> np.ndarray:
    return fm.compare_allocations(market, [method], estimator="sample").weights[method].to_numpy()


def walk_with_skfolio(returns: pd.DataFrame, method: str) -> np.ndarray:
    from skfolio.model_selection import WalkForward, cross_val_predict
    from skfolio.optimization import HierarchicalRiskParity, MeanRisk

    model = HierarchicalRiskParity() if method == "hrp" else MeanRisk()
    portfolios = cross_val_predict(model, returns, cv=WalkForward(train_size=504, test_size=21))
    return np.array([portfolio.weights for portfolio in portfolios])


def describe_weights(weights: np.ndarray, peer_weights: np.ndarray) -> str:
    return f"Weights within {abs(weights[: len(peer_weights)] - peer_weights).max():.4f}"


def iter_comparisons() -> Iterator[Comparison]:
    market = fm.Market(load_broad_market().frame.loc["2006":].dropna(axis=1).iloc[:, :100])
    for method, label, describe_results in (
        ("minimum_variance", "minimum variance", describe_weights),
        ("hrp", "HRP", None),  # skfolio uses Ward linkage and reorders the leaves
    ):
        yield Comparison(
            f"Walk-forward {label}, long only, 100 stocks",
            "skfolio",
            partial(walk_with_finml, market, method),
            partial(walk_with_skfolio, market.returns().iloc[1:], method),
            describe_results,
            peer_module="skfolio.optimization",
        )
