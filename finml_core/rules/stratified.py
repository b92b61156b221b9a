"""Mantel–Haenszel tests of rules within baskets of equal size.

A large basket holds more of every item, and on a day when most assets rise any two rise together.
Both link items that are otherwise independent.
"""

import numpy as np

from finml_core.data.baskets import Baskets
from finml_core.progress import track_progress
from finml_core.rules.contingency import ContingencyCounter, get_source_codes

_MAX_EXACT_SIZE = 20
_SIZE_BIN_LOG_WIDTH = 0.1  # above _MAX_EXACT_SIZE
# Size without the consequent is sufficient only if all items depend on it equally (the Rasch
# model). This fraction of the association that it explains is added as a margin for unequal slopes.
_UNEQUAL_SLOPE_MARGIN = 0.5
_MIN_LATTICE_STEP = 0.02
_CHUNK_WORDS = 1 << 16


def is_stratifiable(baskets: Baskets) -> bool:
    """Whether basket size can confound a rule.

    A table row has one item per observed column. A next-period rule is a forecast, and stays one
    if it acts through the whole market.
    """
    is_forecast = baskets.event_types is not None and baskets.outcomes is not None
    return not (baskets.is_tabular or is_forecast) and _count_sources(baskets) > 2


def compute_stratified_p_values(
    counter: ContingencyCounter,
    conditions: np.ndarray,
    consequent: np.ndarray,
    forms: list[list[int]],
    inflations: list[np.ndarray],
    alpha: float,
) -> np.ndarray:
    """Test that each rule is more confident than its simpler forms, at equal basket size.

    Parameters
    ----------
    conditions, consequent
        Item indices: rules × conditions, and one per rule.
    forms
        The columns of ``conditions`` that each simpler form keeps.
    inflations
        For each form, the variance inflation of each rule.
    alpha
        A rule whose p-value exceeds it is not tested against the remaining forms.

    Returns
    -------
    numpy.ndarray
        The largest one-sided p-value of each rule. It is 0 if the rule spans every source, because
        the size of a basket is then a function of the rule's own items.
    """
    baskets = counter.baskets
    p_values = np.zeros(len(consequent))
    if conditions.shape[1] + 1 >= _count_sources(baskets):
        return p_values
    event_types = _get_event_types(baskets)[consequent]
    for event_type in np.unique(event_types):
        indices = np.flatnonzero(event_types == event_type)
        items = np.union1d(conditions[indices], consequent[indices])
        strata = _SizeStrata(counter, items, event_type)
        for form, inflation in zip(forms, inflations, strict=True):
            for start in track_progress(range(0, len(indices), strata.chunk_size)):
                chunk = indices[start : start + strata.chunk_size]
                form_p_values = strata.compute_form_p_values(
                    conditions[chunk], consequent[chunk], form, inflation[chunk]
                )
                p_values[chunk] = np.maximum(p_values[chunk], form_p_values)
            indices = indices[p_values[indices] <= alpha]
    return p_values


def compute_cumulants(
    total: np.ndarray, given: np.ndarray, outcome: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first three cumulants of a sum of hypergeometric counts, from rules × strata margins."""
    inverse_total = 1 / np.maximum(total, 1)
    given_rate, outcome_rate = given * inverse_total, outcome * inverse_total
    mean = given * outcome_rate
    variance = mean * (1 - given_rate) * (total - outcome) / np.maximum(total - 1, 1)
    skew = (1 - 2 * given_rate) * (total - 2 * outcome) / np.maximum(total - 2, 1)
    return mean.sum(axis=1), variance.sum(axis=1), np.einsum("ij,ij->i", variance, skew)


def compute_upper_tail(excess: np.ndarray, variance: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Probability that a count exceeds its mean by ``excess`` or more.

    The count is approximated by a shifted and scaled Poisson variable with the same variance and
    ``third`` cumulant. For rare items the normal tail is too light by orders of magnitude.
    """
    from scipy.special import gammainc

    p_values = np.ones(len(excess))
    is_testable = (excess > 0.5) & (variance > 1e-6)
    excess, variance, third = (x[is_testable].astype(float) for x in (excess, variance, third))
    step = (third / variance).clip(_MIN_LATTICE_STEP, 1)
    rate = variance / step**2
    p_values[is_testable] = gammainc(rate + (excess - 0.5) / step + 0.5, rate)
    return p_values


class _SizeStrata:
    """Bit sets of ``items``, reordered so that each 64-bit word holds baskets of one size bin."""

    def __init__(self, counter: ContingencyCounter, items: np.ndarray, event_type: int) -> None:
        baskets = counter.baskets
        is_counted = _get_event_types(baskets)[baskets.item_of] == event_type
        sizes = np.bincount(baskets.basket_of[is_counted], minlength=len(baskets))
        scale: np.ndarray | float = 1.0
        if baskets.series_counts is not None:
            other_series = (baskets.series_counts - 1).clip(min=1)
            scale = other_series.max() / other_series
        bins = np.stack([_bin_sizes(sizes * scale), _bin_sizes((sizes - 1).clip(min=0) * scale)])
        bins = np.searchsorted(np.unique(bins), bins)
        bin_count = int(bins.max()) + 1
        cells, cell_of, cell_sizes = np.unique(
            bins[0] * bin_count + bins[1], return_inverse=True, return_counts=True
        )
        word_counts = -(-cell_sizes // 64)
        padding = 64 * word_counts - cell_sizes
        order = np.argsort(cell_of, kind="stable")
        # Padding bits read index len(baskets), which is zero in every bit set.
        layout = np.full(64 * word_counts.sum(), len(baskets))
        layout[np.arange(len(order)) + np.repeat(padding.cumsum() - padding, cell_sizes)] = order

        self._items = items
        bits, evaluable = counter.get_bit_sets(items)
        self._bits = _reorder_bits(bits, layout, len(baskets))
        is_uniform = (evaluable == evaluable[0]).all()
        self._evaluable = _reorder_bits(
            evaluable[:1] if is_uniform else evaluable, layout, len(baskets)
        )
        # Words × bins: the bin of a word's baskets, and their bin after removing one item.
        self._size_bin, self._reduced_size_bin = np.eye(bin_count, dtype=np.float32)[
            np.repeat(np.divmod(cells, bin_count), word_counts, axis=1)
        ]
        self.chunk_size = max(1, _CHUNK_WORDS // self._bits.shape[1])

    def compute_form_p_values(
        self, conditions: np.ndarray, consequent: np.ndarray, form: list[int], inflation: np.ndarray
    ) -> np.ndarray:
        """The smaller p-value of two conservative tests against one simpler form.

        Equal total size forces items to exclude each other, which hides real rules if there are
        few items. Equal size without the consequent does not, but needs a margin.
        """
        rows = np.searchsorted(self._items, conditions.T)
        outcome_rows = np.searchsorted(self._items, consequent)
        condition_bits = self._bits[rows]
        words = np.empty((4, *condition_bits.shape[1:]), dtype=np.uint64)
        simpler, given, outcome, both = words
        if len(self._evaluable) == 1:
            simpler[:] = self._evaluable
        else:
            simpler[:] = self._evaluable[outcome_rows] & np.bitwise_and.reduce(
                self._evaluable[rows]
            )
        for column in form:
            simpler &= condition_bits[column]
        given[:] = simpler
        for column in set(range(len(condition_bits))) - set(form):
            given &= condition_bits[column]
        np.bitwise_and(simpler, self._bits[outcome_rows], out=outcome)
        np.bitwise_and(given, outcome, out=both)
        counts = np.bitwise_count(words).astype(np.float32)
        by_size = counts @ self._size_bin
        simpler_count, given_count, outcome_count, observed = by_size.sum(axis=2)
        mean, variance, third = compute_cumulants(*by_size[:3])
        p_values = compute_upper_tail(
            (observed - mean) / inflation, variance / inflation, third / inflation
        )

        # Baskets that hold the consequent move to the bin of their other items.
        moved = counts[2:] @ self._reduced_size_bin
        total, given = by_size[:2] - by_size[2:] + moved
        mean, variance, third = compute_cumulants(total, given, moved[0])
        explained = mean - given_count * outcome_count / simpler_count.clip(min=1)
        excess = observed - mean - _UNEQUAL_SLOPE_MARGIN * explained.clip(min=0)
        reduced_p_values = compute_upper_tail(
            excess / inflation, variance / inflation, third / inflation
        )
        return np.asarray(np.minimum(p_values, reduced_p_values))


def _get_event_types(baskets: Baskets) -> np.ndarray:
    if baskets.event_types is None:
        return np.zeros(len(baskets.items), dtype=int)
    return baskets.event_types


def _count_sources(baskets: Baskets) -> int:
    """Number of sources that can add to the size of a basket."""
    return len(np.unique(get_source_codes(baskets)[_get_event_types(baskets) == 0]))


def _bin_sizes(sizes: np.ndarray) -> np.ndarray:
    log_excess = np.log(np.maximum(sizes, _MAX_EXACT_SIZE) / _MAX_EXACT_SIZE)
    bins = np.minimum(sizes, _MAX_EXACT_SIZE) + log_excess / _SIZE_BIN_LOG_WIDTH
    return np.asarray(np.round(bins), dtype=int)


def _reorder_bits(bit_sets: np.ndarray, layout: np.ndarray, basket_count: int) -> np.ndarray:
    reordered = np.empty((len(bit_sets), len(layout) // 8), dtype=np.uint8)
    for source, target in zip(bit_sets.view(np.uint8), reordered, strict=True):
        flags = np.unpackbits(source, count=basket_count + 1, bitorder="little")
        target[:] = np.packbits(flags.take(layout), bitorder="little")
    return reordered.view(np.uint64)
