"""Ranks from −1 to 1, over time and across assets. A missing value has a rank of NaN."""

import math
from itertools import pairwise

import numpy as np

from finml_core.data.quality.context import compute_row_medians
from finml_core.progress import track_progress
from finml_core.stats.ranks import iter_row_blocks, rank_rows

MIN_ASSETS = 3
_REFERENCE_ROWS = 64
_WINSOR_LIMIT = 6  # in mean absolute deviations from the median


def rank_expanding(values: np.ndarray) -> np.ndarray:
    """Return each row's rank, from −1 to 1, among evenly spaced earlier rows.

    64 reference rows give the rank to within a few percentiles, many times faster than
    ``expanding().rank()``.
    """
    starts = [1]
    while starts[-1] < len(values):
        starts.append(starts[-1] + math.ceil(starts[-1] / _REFERENCE_ROWS))
    series = values.reshape(len(values), -1)
    ranks, is_known = np.full(series.shape, np.nan, np.float32), ~np.isnan(series)
    for start, stop in track_progress(list(pairwise(starts))):
        earlier = slice((stop - start) // 2, start, stop - start)
        counts = _count_true(is_known[earlier])
        divisors = np.where(counts, counts + np.float32(1), np.float32(np.nan))
        np.divide(
            _compare_rows(series[start:stop], series[earlier]), divisors, out=ranks[start:stop]
        )
    ranks[~is_known] = np.nan
    return ranks.reshape(values.shape)


def rank_last_axis(values: np.ndarray) -> np.ndarray:
    """Rank along the last axis from −1 to 1, with ties averaged. NaN with under three values."""
    rows = values.reshape(-1, values.shape[-1])
    ranks = np.empty(rows.shape, np.float32)
    for block in track_progress(list(iter_row_blocks(rows.shape))):
        if rows.shape[1] <= _REFERENCE_ROWS:  # Comparing every pair is then faster than sorting.
            columns = np.ascontiguousarray(rows[block].T)
            is_known = ~np.isnan(columns)
            balance, counts = _compare_rows(columns, columns).T, _count_true(is_known)[:, None]
            is_known = is_known.T
        else:
            ranked = rank_rows(rows[block])
            balance, counts, is_known = 2 * ranked.center(), ranked.counts, ranked.is_valid
        ranks[block] = balance / np.where(counts >= MIN_ASSETS, counts, np.float32(np.nan))
        ranks[block][~is_known] = np.nan
    return ranks.reshape(values.shape)


def _compare_rows(rows: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Count the ``references`` below each cell of ``rows``, less those above, by column."""
    return _count_true(rows > references[:, None]) - _count_true(rows < references[:, None])


def _count_true(flags: np.ndarray) -> np.ndarray:
    """Sum along the first axis, of at most 127 elements, without casting to a wider type."""
    return np.add.reduce(flags.view(np.int8), dtype=np.int8)


def rank_cross_outcomes(future: np.ndarray, target: str) -> np.ndarray:
    """Rank each date's outcomes from −1 to 1. For direction, keep only the signs."""
    ranks = rank_last_axis(future)
    return np.sign(ranks) if target == "direction" else ranks


def rank_pooled_outcomes(future: np.ndarray, target: str) -> np.ndarray:
    """Standardise each asset's outcomes, then rank all assets together like one date's.

    Ranks within one asset, or its median, would compare an outcome with those that it overlaps,
    which contain the returns behind the feature. A mean shifts all of the asset's outcomes equally.
    """
    series = np.ascontiguousarray(future.T)
    is_known = ~np.isnan(series)
    counts = is_known.sum(axis=1, keepdims=True).clip(min=1)

    def compute_means(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, keepdims=True, where=is_known) / counts

    median = compute_row_medians(series)[:, None]
    limit = _WINSOR_LIMIT * compute_means(np.abs(series - median))
    winsorized = series.clip(median - limit, median + limit)
    mean = compute_means(winsorized)
    scale = compute_means(np.abs(winsorized - mean))
    scale[scale <= 1e-12 * compute_means(np.abs(series))] = np.nan
    ranks = rank_cross_outcomes(((series - mean) / scale).reshape(1, -1), target)
    return np.ascontiguousarray(ranks.reshape(series.shape).T)
