"""2 × 2 contingency tables of rules, with Fisher's exact test and Wilson intervals."""

from functools import cached_property

import numpy as np
import pandas as pd

from finml_core.data.baskets import Baskets
from finml_core.progress import track_progress
from finml_core.rules.counting import pack_bits
from finml_core.rules.dependence import RowDependence
from finml_core.stats.inference import ALPHA

_CHUNK_RULES = 1 << 13
_CHUNK_WORDS = 1 << 15
_CHUNK_VALUES = 1 << 20
# A source is treated as unobserved before its first or after its last event if at least this many
# events were expected in that span.
_MIN_EXPECTED_EVENTS = 3
# Bartlett's formula gives the variance, but coinciding long runs make the far tail, in which the
# screen tests, heavier than that variance implies.
_TAIL_INFLATION = 2.0


def compute_fisher_p_values(table: np.ndarray, alpha: float = 1.0) -> np.ndarray:
    """One-sided p-values that confidence ``both / given`` exceeds ``simpler_both / simpler``.

    ``table`` has those four counts as its rows. A rule that is no more confident, or whose p-value
    exceeds ``alpha``, gets 1. The tail is summed here because effective counts are fractional,
    which ``scipy.stats.hypergeom`` does not accept.
    """
    if table.shape[1] > _CHUNK_RULES:
        # Chunks that fit the processor's cache are faster, and bound the memory.
        halves = np.array_split(table, 2, axis=1)
        return np.concatenate([compute_fisher_p_values(half, alpha) for half in halves])
    p_values = np.ones(table.shape[1])
    indices = np.flatnonzero(is_more_confident(table))
    both, given, simpler_both, simpler = table[:, indices]
    # Rounding can leave a fractional cell just under zero.
    cells = np.array(
        [both, given - both, simpler_both - both, simpler - given - simpler_both + both]
    ).clip(min=0)
    margins = np.array([given, simpler - given, simpler_both, simpler - simpler_both])
    point_probability = np.exp(
        _compute_log_factorial(margins).sum(axis=0)
        - _compute_log_factorial(cells).sum(axis=0)
        - _compute_log_factorial(simpler)
    )
    is_candidate = point_probability <= alpha
    indices, term = indices[is_candidate], point_probability[is_candidate]
    hits, misses, other_hits, other_misses = cells[:, is_candidate].astype(float)
    total = term.copy()
    while len(indices):
        for _ in range(6):
            hits += 1
            other_misses += 1
            term *= misses * other_hits / (hits * other_misses)
            total += term
            misses, other_hits = np.maximum(misses - 1, 0), np.maximum(other_hits - 1, 0)
        p_values[indices] = np.where(total <= alpha, total, 1.0)
        unconverged = np.flatnonzero((term > 1e-8 * total) & (total <= alpha))
        indices, term, total, hits, misses, other_hits, other_misses = (
            array[unconverged]
            for array in (indices, term, total, hits, misses, other_hits, other_misses)
        )
    return p_values


def is_more_confident(table: np.ndarray) -> np.ndarray:
    """Whether each rule's confidence is above that of its simpler form."""
    both, given, simpler_both, simpler = table
    return np.asarray(both * simpler > simpler_both * given)


def compute_wilson_interval(rate: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the 95% Wilson interval of a proportion observed in ``size`` independent trials."""
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(rate * size, size, ALPHA, method="wilson")
    # Rounding can put a limit on the wrong side of a rate of 0 or 1.
    return np.clip(low, 0, rate), np.clip(high, rate, 1)


def _compute_log_factorial(counts: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    if counts.dtype.kind == "i" and counts.size > counts.max(initial=0):
        return np.asarray(gammaln(np.arange(counts.max() + 1) + 1.0)[counts])
    return np.asarray(gammaln(counts + 1.0))


class ContingencyCounter:
    """Counts the contingency tables of rules among ``items``, indices into ``baskets.items``."""

    def __init__(self, baskets: Baskets, items: np.ndarray) -> None:
        self.baskets = baskets
        self.is_dated = isinstance(baskets.labels, pd.DatetimeIndex)
        self.has_dependent_rows = baskets.groups is not None or baskets.periods is not None
        width = len(baskets.items)
        self.opposites = np.full(width, -1) if baskets.opposites is None else baskets.opposites
        opposite_items = self.opposites[items]
        self._items = np.union1d(items, opposite_items[opposite_items >= 0])
        self._row = np.full(width, -1)
        self._row[self._items] = np.arange(len(self._items))

    def count_itemsets(self, itemsets: np.ndarray) -> np.ndarray:
        """Number of baskets that hold each row of items."""
        counts = np.empty(len(itemsets), dtype=int)
        for chunk in self._split_chunks(len(itemsets)):
            counts[chunk] = _count_bits(
                np.bitwise_and.reduce(self._bits[self._row[itemsets[chunk].T]])
            )
        return counts

    def get_bit_sets(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Items × words: the baskets that hold each item, and those in which it is observed."""
        return self._bits[self._row[items]], self._evaluable[self._row[items]]

    def is_restricted(self, conditions: np.ndarray, consequent: np.ndarray) -> np.ndarray:
        """Return whether each rule can be evaluated on only some of the baskets."""
        is_partial = np.zeros(len(self._row), bool)
        if self.is_dated or self.baskets.is_tabular:
            is_partial = (_count_bits(self._observed) < len(self.baskets))[self._row]
        return np.asarray(
            is_partial[conditions].any(axis=1) | (is_partial | (self.opposites >= 0))[consequent]
        )

    def build_tables(
        self, conditions: np.ndarray, consequent: np.ndarray, forms: list[list[int]]
    ) -> np.ndarray:
        """Return forms × 4 × rules: the table of each rule against each simpler form of it.

        A form lists the conditions that it keeps. A basket counts only if all the rule's sources
        are observed and, if the outcome has an opposite, one of the two occurred.
        """
        tables = np.empty((len(forms), 4, len(consequent)), dtype=int)
        for chunk in self._split_chunks(len(consequent)):
            rows, outcome = self._row[conditions[chunk].T], self._row[consequent[chunk]]
            eligible = self._evaluable[outcome] & np.bitwise_and.reduce(self._observed[rows])
            condition_bits, outcome_bits = self._bits[rows], self._bits[outcome]
            given = eligible & np.bitwise_and.reduce(condition_bits)
            tables[:, 0, chunk], tables[:, 1, chunk] = (
                _count_bits(given & outcome_bits),
                _count_bits(given),
            )
            for table, form in zip(tables, forms, strict=True):
                simpler = eligible
                for column in form:
                    simpler = simpler & condition_bits[column]
                table[2, chunk], table[3, chunk] = (
                    _count_bits(simpler & outcome_bits),
                    _count_bits(simpler),
                )
        return tables

    def compute_inflation(self, condition: np.ndarray, consequent: np.ndarray) -> np.ndarray:
        """Return the variance inflation factor (design effect) of each pair of items.

        Bartlett (1935): the covariance of two unrelated series varies 1 + 2 Σ ρ₁(k) ρ₂(k) times
        as much as without autocorrelation. ``RowDependence`` extends that to entities and panels.
        """
        if not (self.is_dated or self.has_dependent_rows) or not len(condition):
            return np.ones(len(condition))
        width = len(self._items)
        pair_of, pairs = pd.factorize(self._row[condition] * width + self._row[consequent])
        left, right = np.divmod(pairs, width)
        shared = np.zeros(len(pairs))
        loadings, max_inflation = self._loadings
        for band in loadings.T:
            shared += band[left] * band[right]
        return np.asarray((1 + _TAIL_INFLATION * shared).clip(1, max_inflation)[pair_of])

    def _split_chunks(self, length: int) -> list[slice]:
        size = max(1, _CHUNK_WORDS // self._bits.shape[1])
        return [slice(start, start + size) for start in range(0, length, size)]

    @cached_property
    def _bits(self) -> np.ndarray:
        return self._pack_bits(self._row[self.baskets.item_of], len(self._items))

    def _pack_bits(self, rows: np.ndarray, row_count: int) -> np.ndarray:
        """Bit sets from the row of each (basket, item) pair. A negative row is skipped."""
        shape = row_count, len(self.baskets)
        return pack_bits(rows[rows >= 0], self.baskets.basket_of[rows >= 0], shape)

    @cached_property
    def _observed_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """By item: the first basket in which its source is observed, and the one after the last."""
        baskets, size, width = self.baskets, len(self.baskets), len(self.baskets.items)
        if not self.is_dated:
            return np.zeros(width, dtype=int), np.full(width, size)
        source = get_source_codes(baskets)
        source_of = source[baskets.item_of]
        first, stop = np.full(width, size), np.zeros(width, dtype=int)
        np.minimum.at(first, source_of, baskets.basket_of)
        np.maximum.at(stop, source_of, baskets.basket_of + 1)
        rate = np.bincount(source_of, minlength=width) / (stop - first).clip(min=1)
        first[first * rate < _MIN_EXPECTED_EVENTS] = 0
        stop[(size - stop) * rate < _MIN_EXPECTED_EVENTS] = size
        return first[source], stop[source]

    @cached_property
    def _observed(self) -> np.ndarray:
        if self.baskets.is_tabular:
            sources = get_source_codes(self.baskets)
            observed = self._pack_bits(sources[self.baskets.item_of], sources.max() + 1)
            return np.asarray(observed[sources[self._items]])
        starts = np.arange(0, len(self.baskets), 64)
        # Without dates every item has the same range, so one row serves them all.
        items = self._items if self.is_dated else self._items[:1]
        first, stop = (
            (np.uint64(1) << (edge[items, None] - starts).clip(0, 64).astype(np.uint64))
            - np.uint64(1)
            for edge in self._observed_ranges
        )
        return np.broadcast_to(stop & ~first, (len(self._items), len(starts)))

    @cached_property
    def _evaluable(self) -> np.ndarray:
        """The baskets in which each item is observed. With an opposite, one must occur."""
        opposite_items = self.opposites[self._items]
        has_opposite = opposite_items >= 0
        if not has_opposite.any():
            return self._observed
        evaluable = self._observed.copy()
        evaluable[has_opposite] &= (
            self._bits[has_opposite] | self._bits[self._row[opposite_items[has_opposite]]]
        )
        return evaluable

    @cached_property
    def _loadings(self) -> tuple[np.ndarray, float]:
        """Items × classes of basket pairs, and the largest inflation that the design allows."""
        if not self.has_dependent_rows:
            return np.sqrt(2) * self._compute_autocorrelations(), np.inf
        dependence = RowDependence(self.baskets.groups, self.baskets.periods)
        loadings = [
            dependence.compute_loadings(
                self._compute_residuals(slice(row, row + 1))[0].astype(float)
            )
            for row in track_progress(range(len(self._items)))
        ]
        return np.array(loadings), dependence.max_group_inflation

    def _compute_residuals(self, rows: slice) -> np.ndarray:
        """Items × baskets: each indicator less its mean, and 0 where the item is not observed."""
        indicators, is_evaluable = (
            np.unpackbits(bits[rows].view(np.uint8), 1, len(self.baskets), bitorder="little")
            for bits in (self._bits, self._evaluable)
        )
        rate = indicators.sum(axis=1, keepdims=True) / is_evaluable.sum(axis=1, keepdims=True).clip(
            min=1
        )
        return np.asarray((indicators - rate.astype(np.float32)) * is_evaluable)

    def _compute_autocorrelations(self) -> np.ndarray:
        """Items × bands of lags: autocorrelations, scaled so that products sum over all lags.

        The bands widen with the lag, which averages away the noise of distant lags.
        """
        from scipy import fft

        size = len(self.baskets)
        edges = np.unique(np.geomspace(1, max(size, 2), 40).round().astype(int))
        length = fft.next_fast_len(2 * size, real=True)
        autocorrelations = np.zeros((len(self._items), len(edges) - 1))
        chunk = max(1, _CHUNK_VALUES // size)
        for start in range(0, len(autocorrelations), chunk):
            residuals = self._compute_residuals(slice(start, start + chunk))
            power = np.abs(fft.rfft(residuals, length)) ** 2
            covariance = fft.irfft(power, length)[:, : edges[-1]]
            sums = np.add.reduceat(covariance, edges[:-1], axis=1)
            autocorrelations[start : start + chunk] = sums / covariance[:, :1].clip(min=1e-6)
        return np.asarray(autocorrelations / np.sqrt(np.diff(edges)))


def get_source_codes(baskets: Baskets) -> np.ndarray:
    """Return each item's source, numbered from 0. Without sources, each item is one source."""
    if baskets.sources is None:
        return np.arange(len(baskets.items))
    return np.asarray(pd.factorize(baskets.sources)[0])


def _count_bits(bits: np.ndarray) -> np.ndarray:
    return np.asarray(np.bitwise_count(bits).sum(axis=1, dtype=np.uint32))
