"""The error of correlations estimated from a panel with gaps, against the complete panel's."""

from collections.abc import Iterator

import numpy as np

from benchmarks.datasets import load_broad_market
from finml_core.stats.correlation import compute_pairwise_correlation, compute_valid_correlation


def iter_gap_masks(dates: int, assets: int) -> Iterator[tuple[str, np.ndarray]]:
    rng, row, column = np.random.default_rng(0), np.arange(dates)[:, None], np.arange(assets)
    uniform, start = rng.random((dates, assets)), rng.integers(0, dates * 2 // 3, assets)
    yield "1% at random", uniform < 0.01
    yield "20% at random", uniform < 0.2
    yield "a third list late", (row < start) & (column % 3 == 0)
    yield "all list late or delist", np.where(column % 2, row < start, row >= dates - start)
    yield "stocks beside five coins", (row % 7 > 4) & (column >= 5)
    yield "100 with 20 dates", (row < dates - 20) & (column < 100)


def report_correlation_errors() -> None:
    complete = load_broad_market().returns().iloc[1:].dropna(axis=1).to_numpy()
    expected = np.corrcoef(complete.T)
    for name, is_missing in iter_gap_masks(*complete.shape):
        panel = np.where(is_missing, np.nan, complete)
        valid = compute_valid_correlation(panel)
        pairwise = np.nan_to_num(compute_pairwise_correlation(panel))
        errors = [np.sqrt(np.mean((matrix - expected) ** 2)) for matrix in (valid, pairwise)]
        print(f"{name:26} RMS error {errors[0]:.4f}, pairwise {errors[1]:.4f}")


REPORTS = (report_correlation_errors,)
