"""Monotone binning against a binary target, with weights of evidence.

OptBinning solves this exactly, but needs OR-Tools. Isotonic regression of fine quantile bins,
followed by greedy merging, needs only SciPy.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from finml_core.models.preprocessing.columns import (
    MISSING_LABEL,
    OTHER_LABEL,
    CategoryEncoder,
    count_levels,
    select_frequent_levels,
)

_FINE_BIN_COUNT = 100
_MIN_BIN_ROWS, _MIN_WOE_ROWS = 10, 5
_EMPTY_CELL_COUNT = 0.5  # replaces a count of zero, whose weight of evidence would be infinite


@dataclass(frozen=True, eq=False)
class Bins:
    """A partition of a column's values. The last two bins are ``(other)`` and ``(missing)``.

    Numbers have ``edges``, the inclusive upper bounds of all intervals but the last. Categories
    have ``levels``, with a bin each, and any other level is in ``(other)``.
    """

    edges: np.ndarray | None = None
    levels: tuple[str, ...] = ()

    def __len__(self) -> int:
        return (len(self.levels) if self.edges is None else len(self.edges) + 1) + 2

    @property
    def labels(self) -> list[str]:
        if self.edges is None:
            return [*self.levels, OTHER_LABEL, MISSING_LABEL]
        edges = [f"{edge:.12g}" for edge in self.edges]
        inner = [f"({low}, {high}]" for low, high in pairwise(edges)]
        intervals = [f"≤ {edges[0]}", *inner, f"> {edges[-1]}"] if edges else ["All values"]
        return [*intervals, OTHER_LABEL, MISSING_LABEL]

    def assign_bins(self, values: pd.Series) -> np.ndarray:
        """Return the index of each value's bin."""
        other, missing = len(self) - 2, len(self) - 1
        if self.edges is not None:
            numbers = values.to_numpy(float, na_value=np.nan)
            return np.where(np.isfinite(numbers), self.edges.searchsorted(numbers), missing)
        indices = CategoryEncoder(self.levels)(values)
        return np.where(pd.isna(values.array), missing, np.where(indices < 0, other, indices))

    def count_rows(self, values: pd.Series, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.assign_bins(values), weights, len(self))


@dataclass(frozen=True, eq=False)
class Binning:
    """``Bins`` with the training rows and events of each."""

    bins: Bins
    row_counts: np.ndarray
    event_counts: np.ndarray

    def _compute_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each bin's share of the non-events and of the events."""
        counts = np.array([self.row_counts - self.event_counts, self.event_counts], float)
        non_events, events = counts.clip(min=_EMPTY_CELL_COUNT) / counts.sum(1, keepdims=True)
        return non_events, events

    @property
    def woe(self) -> np.ndarray:
        """ln(share of non-events / share of events). It is 0 for a bin of under five rows."""
        non_events, events = self._compute_shares()
        return np.where(self.row_counts >= _MIN_WOE_ROWS, np.log(non_events / events), 0.0)

    @property
    def information_values(self) -> np.ndarray:
        """Each bin's term of the column's information value."""
        non_events, events = self._compute_shares()
        return (non_events - events) * self.woe

    def encode_woe(self, values: pd.Series) -> np.ndarray:
        return self.woe[self.bins.assign_bins(values)]


def make_quantile_bins(values: pd.Series, count: int, *, min_rows: float = 1) -> Bins:
    """Cut numbers at ``count`` quantiles, or keep the ``count`` most frequent categories.

    A category needs ``min_rows`` rows, unless it is the only one that has fewer.
    """
    if values.dtype.kind in "fiub":
        numbers = values.to_numpy(float, na_value=np.nan)
        numbers = numbers[np.isfinite(numbers)]
        edges = np.unique(numbers)
        if len(edges) > count:
            quantiles = np.quantile(numbers, np.arange(1, count + 1) / count, method="lower")
            # Without the value below a frequent maximum, all rows could share one bin.
            edges = np.unique(np.r_[quantiles, edges[-2] if quantiles[-2] == edges[-1] else []])
        return Bins(edges[:-1])
    return Bins(
        levels=tuple(select_frequent_levels(count_levels(values.dropna()), count, min_rows))
    )


def fit_binning(values: pd.Series, y: np.ndarray, *, max_bins: int, min_share: float) -> Binning:
    """Bin ``values`` against ``y``, which is 1 for an event and otherwise 0.

    Numbers get at most ``max_bins`` intervals with a monotone weight of evidence, each with at
    least ``min_share`` of the rows. Categories below that share are pooled.
    """
    min_rows = max(min_share * len(values), _MIN_BIN_ROWS)
    bins = make_quantile_bins(values, _FINE_BIN_COUNT, min_rows=min_rows)
    if bins.edges is not None and len(bins.edges):
        rows, events = bins.count_rows(values)[:-2], bins.count_rows(values, y)[:-2]
        candidates = [
            _merge_monotone(rows, events, max_bins, min_rows, is_increasing=is_increasing)
            for is_increasing in (True, False)
        ]
        starts = max(candidates, key=lambda candidate: candidate[1])[0]
        bins = round_edges(Bins(bins.edges[starts[1:] - 1]), values)
    return Binning(bins, bins.count_rows(values), bins.count_rows(values, y).astype(int))


def _compute_log_likelihood(rows: np.ndarray, events: np.ndarray) -> np.ndarray:
    from scipy.special import xlogy

    return xlogy(events, events / rows) + xlogy(rows - events, 1 - events / rows)


def _merge_monotone(
    rows: np.ndarray, events: np.ndarray, max_bins: int, min_rows: float, *, is_increasing: bool
) -> tuple[np.ndarray, float]:
    """Return the first fine bin of each merged bin, and the binomial log likelihood.

    Merging neighbours keeps the event rates monotone. A bin without both classes is merged too,
    because its smoothed weight of evidence could break the order.
    """
    from scipy.optimize import isotonic_regression

    starts = isotonic_regression(events / rows, weights=rows, increasing=is_increasing).blocks[:-1]
    while True:
        sizes, counts = np.add.reduceat(rows, starts), np.add.reduceat(events, starts)
        likelihoods = _compute_log_likelihood(sizes, counts)
        is_invalid = (sizes < min_rows) | (counts == 0) | (counts == sizes)
        # Two pure bins are a perfect split, which merging would discard.
        if len(starts) == 2 and sizes.min() >= min_rows:
            is_invalid[:] = False
        if len(starts) == 1 or (len(starts) <= max_bins and not is_invalid.any()):
            return starts, float(likelihoods.sum())
        merged = _compute_log_likelihood(sizes[1:] + sizes[:-1], counts[1:] + counts[:-1])
        losses = likelihoods[1:] + likelihoods[:-1] - merged
        if is_invalid.any():
            losses[~(is_invalid[1:] | is_invalid[:-1])] = np.inf
        starts = np.delete(starts, losses.argmin() + 1)


def round_edges(bins: Bins, values: pd.Series) -> Bins:
    """Shorten each edge to the fewest digits that leave each of ``values`` in its bin."""
    if (edges := bins.edges) is None:
        return bins
    numbers = np.unique(values.to_numpy(float, na_value=np.nan))
    rounded = edges.copy()
    for index, upper in enumerate(numbers[numbers.searchsorted(edges, "right")]):
        middle = (edges[index] + upper) / 2
        candidates = (
            float(f"{value:.{digits}g}")
            for digits in range(1, 13)
            for value in (edges[index], middle)
        )
        rounded[index] = next((c for c in candidates if edges[index] <= c < upper), edges[index])
    return Bins(rounded)
