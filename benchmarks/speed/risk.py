"""Covariance with gaps against pandas, and rolling PCA against a loop of scikit-learn's."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.decomposition import PCA

import finml_core as fm
from benchmarks.datasets import load_broad_market
from benchmarks.speed import Comparison
from finml_core.risk.covariance import estimate_sample_covariance

_WINDOW = 252


def run_sklearn_loop(returns: np.ndarray, step: int, solver: str) -> list[tuple[float, np.ndarray]]:
    """Compute the absorption ratio and three components of each window."""
    absorbing_count = round(min(returns.shape[1], _WINDOW - 1) / 5)
    results = []
    for end in range(_WINDOW, len(returns) + 1, step):
        pca = PCA(absorbing_count, svd_solver=solver).fit(returns[end - _WINDOW : end])
        results.append((pca.explained_variance_ratio_.sum(), pca.components_[:3]))
    return results


def iter_comparisons() -> Iterator[Comparison]:
    returns = load_broad_market().returns().iloc[1:]
    yield Comparison(
        "Covariance, 504 × 5,400 with gaps",
        "`DataFrame.cov`",
        partial(estimate_sample_covariance, returns.to_numpy()),
        returns.cov,
    )
    for asset_count, window_count, step, solver in (
        (100, 1000, 1, "auto"),
        (100, 1000, 1, "covariance_eigh"),
        (500, 114, 42, "auto"),
    ):
        date_count = _WINDOW + (window_count - 1) * step + 1
        risk = fm.decompose_risk(fm.simulate_market(asset_count, date_count, ohlcv=False))
        yield Comparison(
            f"Rolling PCA, {asset_count} assets, {window_count:,} windows",
            f"A loop of scikit-learn's `PCA`, solver `{solver}`",
            partial(fm.roll_risk, risk, _WINDOW, step),
            partial(run_sklearn_loop, risk.returns.to_numpy(), step, solver),
        )
