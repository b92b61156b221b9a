"""Errors of the real-time labels on planted regimes, against statsmodels' filtered ones."""

from typing import Any

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.speed.regimes import fit_statsmodels
from tests.regime_data import compute_balanced_error, simulate_regimes

_SEEDS = range(1000, 1020)  # no constant of the model was chosen on these
_DESIGNS: dict[str, dict[str, Any]] = {
    "index and dispersion change, t(5)": {},
    "only the index changes, t(5)": {"specific_volatility": (0.012, 0.012)},
    "only the index changes, normal": {
        "specific_volatility": (0.012, 0.012),
        "degrees_of_freedom": 1000,
    },
}


def report_errors() -> None:
    print("Balanced error on the dates with a real-time label; statsmodels fits the whole period")
    for name, options in _DESIGNS.items():
        errors = []
        for seed in _SEEDS:
            market, states = simulate_regimes(seed, **options)
            labels, peer = fm.detect_regimes(market).online_labels, fit_statsmodels(market)
            turbulent = peer.filtered_marginal_probabilities[:, np.argmax(peer.params[-2:])]
            peer_labels = pd.Series(turbulent > 0.5, market.dates, dtype=int)[labels.index]
            errors.append([compute_balanced_error(x, states) for x in (labels, peer_labels)])
        error, peer_error = np.mean(errors, axis=0)
        print(f"{name:40} {error:.3f}, filtered {peer_error:.3f}: ratio {error / peer_error:.2f}")


REPORTS = (report_errors,)
