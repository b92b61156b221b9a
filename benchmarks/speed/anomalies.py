"""The default detector against scikit-learn's Isolation Forest."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import IsolationForest

import finml_core as fm
from benchmarks.datasets import load_broad_market
from benchmarks.speed import Comparison
from finml_core.anomalies.point_in_time import list_refit_periods
from finml_core.anomalies.unexplained import compute_z_scores


def run_sklearn_forest(market: fm.Market) -> None:
    """Run the default forest on each cell's z-score and return, on the same schedule."""
    cells = np.dstack([compute_z_scores(market), market.compute_log_returns()])
    for train_rows, test_rows in list_refit_periods(market):
        train, test = (
            part[np.isfinite(part).all(-1)] for part in (cells[train_rows], cells[test_rows])
        )
        IsolationForest(random_state=0).fit(train).score_samples(test)


def iter_comparisons() -> Iterator[Comparison]:
    market = load_broad_market()
    yield Comparison(
        "Anomaly scores, 504 × 5,401 with gaps",
        "scikit-learn's Isolation Forest on the same schedule",
        lambda: fm.detect_anomalies(market.replace()),
        lambda: run_sklearn_forest(market.replace()),
    )
