"""Three exact methods of counting the next level of itemsets, and a cost model to choose one.

Two itemsets that differ only in their last item join into a longer one. Each method yields ``(left,
right, counts)``: the joined rows, in order, for the joins that are frequent. They replace mlxtend's
Apriori and FP-growth, which ``benchmarks/speed/rules.py`` shows to be much slower.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.baskets import Baskets, concatenate_ranges
from finml_core.progress import track_progress

JoinCounts = Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]

_BIT_SET_BYTES = 64_000_000
_CACHED_WORDS = 1 << 15
_BATCH_SIZE = 1 << 19  # values in a temporary array


def pack_bits(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return rows × 64-bit words, with a bit set for each of the distinct (row, column) pairs."""
    bits = np.zeros((shape[0], -(-shape[1] // 64)), dtype=np.uint64)
    word_indices = rows * np.int64(bits.shape[1]) + (columns >> 6)
    np.add.at(bits.ravel(), word_indices, np.uint64(1) << (columns & 63).astype(np.uint64))
    return bits


@dataclass(frozen=True, eq=False)
class ItemsetLevel:
    """The frequent itemsets of one size, in lexicographic order."""

    items: np.ndarray  # itemsets × size: indices of frequent items
    counts: np.ndarray
    subset_rows: np.ndarray  # itemsets × size: previous level's row of the set without that item


@dataclass(frozen=True, eq=False)
class Occurrences:
    """One entry for each basket that holds an itemset, as in a projected database.

    The entries of one basket and one prefix are consecutive and form a group, with ascending rows.
    """

    rows: np.ndarray  # by entry: the itemset's row in its level
    groups: np.ndarray  # by entry, ascending

    @cached_property
    def later_counts(self) -> np.ndarray:
        """By entry: the number of entries after it in its group."""
        return np.bincount(self.groups).cumsum()[self.groups] - np.arange(1, len(self.rows) + 1)

    @cached_property
    def by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """The entries sorted by row, and the index among them at which each row starts."""
        # Sorting packed keys is several times faster than a stable argsort.
        keys = np.sort(self.rows.astype(np.int64) << 32 | np.arange(len(self.rows)))
        return keys & 0xFFFFFFFF, np.r_[0, np.bincount(self.rows).cumsum()]

    def iter_batches(self) -> Iterator[np.ndarray]:
        """Yield the entries of consecutive rows, with a bounded sum of ``later_counts``."""
        if self.later_counts.sum() <= 2 * _BATCH_SIZE:
            yield np.flatnonzero(self.later_counts)
            return
        entries, starts = self.by_row
        for rows in _iter_batches(np.bincount(self.rows, self.later_counts)):
            yield entries[starts[rows.start] : starts[rows.stop]]

    def list_later_rows(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows after each of ``entries`` in its group, and their number for each."""
        sizes = self.later_counts.take(entries)
        return self.rows.take(concatenate_ranges(entries + 1, sizes)), sizes


@dataclass(frozen=True, eq=False)
class Incidence:
    """The baskets × frequent items incidence matrix, as bit sets and as a list of entries."""

    baskets: Baskets
    frequent: np.ndarray

    @cached_property
    def keys(self) -> np.ndarray:
        """By entry, ascending: the basket in the upper 32 bits, and the item in the lower."""
        frequent_index = np.full(len(self.baskets.items), -1)
        frequent_index[self.frequent] = np.arange(len(self.frequent))
        # An infrequent item gives a key of −1.
        keys = np.sort(
            self.baskets.basket_of.astype(np.int64) << 32 | frequent_index[self.baskets.item_of]
        )
        return keys[keys.searchsorted(0) :]

    @cached_property
    def occurrences(self) -> Occurrences:
        return Occurrences(self.keys.astype(np.int32), self.keys >> 32)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.baskets.basket_of, minlength=len(self.baskets))

    @cached_property
    def bits(self) -> np.ndarray:
        """One row of 64-bit words per item, a bit per basket, the largest baskets first."""
        rank = np.empty(len(self.baskets), dtype=np.int64)
        rank[np.argsort(-self.sizes)] = np.arange(len(rank))
        shape = len(self.frequent), len(rank)
        return pack_bits(self.occurrences.rows, rank[self.occurrences.groups], shape)

    def count_joins(self, itemsets: np.ndarray, row: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Baskets that hold ``itemsets[row]`` and ``item``; ``row`` ascends without gaps."""
        # Baskets with fewer items than these sets cannot hold one.
        n_words = np.count_nonzero(self.sizes > itemsets.shape[1]) // 64 + 1
        bits = np.ascontiguousarray(self.bits[:, :n_words])
        chunk = max(1, _CACHED_WORDS // bits.shape[1])
        counts = np.empty(len(row), dtype=np.min_scalar_type(len(self.baskets)))
        edges = np.searchsorted(row, np.arange(0, len(itemsets) + chunk, chunk)).tolist()
        for offset, (start, end) in zip(
            range(0, len(itemsets), chunk), pairwise(edges), strict=True
        ):
            # Each itemset is intersected once, however many items it is joined with.
            intersections = np.bitwise_and.reduce(
                bits.take(itemsets[offset : offset + chunk].T, axis=0)
            )
            for first in range(start, end, chunk):
                part = slice(first, min(first + chunk, end))
                joined = intersections.take(row[part] - offset, axis=0)
                joined &= bits.take(item[part], axis=0)
                np.einsum("ij->i", np.bitwise_count(joined), dtype=counts.dtype, out=counts[part])
        return counts.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Joins:
    """The joins to try: each row of ``level`` with the rows from ``first`` up to ``end``."""

    below: ItemsetLevel
    level: ItemsetLevel
    first: np.ndarray
    end: np.ndarray
    width: int  # number of frequent items

    @cached_property
    def groups(self) -> tuple[np.ndarray, np.ndarray]:
        """First row and end of each run of itemsets with one prefix and something to join."""
        starts = np.flatnonzero(np.diff(self.end, prepend=-1))
        starts = starts[self.first[starts] < self.end[starts]]
        return starts, self.end[starts]

    @cached_property
    def _key_offset(self) -> int:
        """The item below every last item. Rare items end no itemset, so they share one key."""
        return int(self.level.items[:, -1].min()) - 1

    def _make_keys(self, prefix: np.ndarray, item: np.ndarray) -> np.ndarray:
        offset = self._key_offset
        return prefix * np.int64(self.width - offset) + np.maximum(item - offset, 0)

    @cached_property
    def _lookup_rows(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from keys to rows: an array if it is small enough, or else a hash table."""
        keys = self._make_keys(self.level.subset_rows[:, -1], self.level.items[:, -1])
        key_count = len(self.below.counts) * (self.width - self._key_offset)
        if key_count > 16 * _BATCH_SIZE:
            index = pd.Index(keys)
            return lambda requested: index.get_indexer(pd.Index(requested, copy=False))
        rows = np.full(key_count, -1, dtype=np.int32)
        rows[keys] = np.arange(len(keys))
        return rows.take

    def find_rows(self, prefix: np.ndarray, item: np.ndarray) -> np.ndarray:
        """The row of each prefix followed by an item, or −1 if that set is not frequent."""
        return self._lookup_rows(self._make_keys(prefix, item))


CountingMethod = Callable[[Incidence, Joins, int], JoinCounts]


def estimate_costs(
    baskets: Baskets, joins: Joins, item_counts: np.ndarray, min_count: int
) -> dict[CountingMethod, float]:
    """Estimate the nanoseconds of each counting method that fits in memory.

    No cost rises with the support, so every support above one that fits also fits.
    """
    level, (starts, ends) = joins.level, joins.groups
    size, words = level.items.shape[1], len(baskets) / 64 + 1
    partner_counts = (joins.end - joins.first).astype(float)
    n_joins = partner_counts.sum()
    prefix_counts = joins.below.counts[level.subset_rows[:, -1]]
    group_sizes = (ends - starts).astype(float)

    length = baskets.crowding
    output_cost = level.counts @ np.minimum(partner_counts, length * size / 2)
    filter_cost = item_counts[level.items[starts, 0]].sum() * 40 * max(size - 2, 0)
    read_cost = prefix_counts[starts].sum() * length * 12 * (size > 1)
    # At a min_count of 1 or 2, most of the joins that occur are frequent, and must be stored.
    output_cost *= 10 + 400 / float(min_count) ** 5
    estimates: dict[CountingMethod, float] = {
        count_by_enumeration: output_cost + read_cost + filter_cost
    }
    width = np.count_nonzero(item_counts >= min_count)
    if 8 * words * width <= max(_BIT_SET_BYTES, 16 * len(baskets.item_of)):
        estimates[count_by_bit_sets] = n_joins * (15 * size + 0.25 * (size + 2) * words)
        if group_sizes.max(initial=0) ** 2 <= 32 * _BATCH_SIZE:
            unpack_cost = group_sizes @ (4 * words + prefix_counts[starts])
            multiply_cost = partner_counts @ (4 + 0.025 * prefix_counts)
            estimates[count_by_dense_products] = 40_000 * len(starts) + unpack_cost + multiply_cost
    return estimates


def count_by_bit_sets(incidence: Incidence, joins: Joins, min_count: int) -> JoinCounts:
    """Intersect bit sets, for the joins whose other subsets are all frequent (Apriori)."""
    level, partner_counts = joins.level, joins.end - joins.first
    for rows in _iter_batches(partner_counts):
        left = np.repeat(np.arange(rows.start, rows.stop), partner_counts[rows])
        right = concatenate_ranges(joins.first[rows], partner_counts[rows])
        for prefix in level.subset_rows.T[:-1]:
            mask = joins.find_rows(prefix[left], level.items[right, -1]) >= 0
            left, right = left[mask], right[mask]
        is_new_row = np.diff(left, prepend=-1) > 0
        counts = incidence.count_joins(
            level.items[left[is_new_row]], is_new_row.cumsum() - 1, level.items[right, -1]
        )
        mask = counts >= min_count
        yield left[mask], right[mask], counts[mask]


def count_by_dense_products(incidence: Incidence, joins: Joins, min_count: int) -> JoinCounts:
    """Count all the joins of a prefix in one matrix product, over the baskets that hold it."""
    items, bits = joins.level.items, incidence.bits.view(np.uint8)
    # Single precision counts exactly up to 2²⁴.
    dtype: Any = np.float32 if len(incidence.baskets) <= 1 << 24 else np.float64
    for start, end in track_progress(list(zip(*joins.groups, strict=True))):
        prefix, last, first = items[start, :-1], items[start:end, -1], joins.first[start:end]
        n_left = int(np.count_nonzero(first < end))
        # A symmetric product takes half the time, unless only a few rows are needed.
        n_left, skip = (len(last), 0) if first[0] == start + 1 else (n_left, first[0] - start)
        counts = np.zeros((n_left, len(last) - skip), dtype=dtype)
        chunk = max(64, _BATCH_SIZE // len(last))
        for byte in range(0, bits.shape[1], chunk):
            block = np.unpackbits(bits[last, byte : byte + chunk], axis=1)
            if len(prefix):
                prefix_bits = np.bitwise_and.reduce(bits[prefix, byte : byte + chunk])
                block = block.take(np.flatnonzero(np.unpackbits(prefix_bits).view(bool)), axis=1)
            values = block.astype(dtype)
            counts += values[:n_left] @ values[skip:].T
        columns = np.arange(start + skip, end)
        height = max(1, _BATCH_SIZE // len(columns))
        for offset in range(0, n_left, height):
            part = counts[offset : offset + height]
            is_frequent = (part >= min_count) & (
                columns >= first[offset : offset + len(part), None]
            )
            left, right = np.nonzero(is_frequent)
            yield left + (start + offset), columns[right], part[is_frequent].astype(np.int64)


def count_by_enumeration(incidence: Incidence, joins: Joins, min_count: int) -> JoinCounts:
    """List the joins that each basket holds and sort them, so that absent joins cost nothing."""
    # A join's key is its index among all pairs of rows that share a prefix.
    next_rows = np.arange(1, len(joins.end) + 1)
    last_keys = (joins.end - next_rows).cumsum()
    key_offsets = (last_keys - joins.end).astype(np.int32 if last_keys[-1] < 2**31 else np.int64)
    for occurrences in _iter_projections(incidence, joins):
        for entries in occurrences.iter_batches():
            later_rows, sizes = occurrences.list_later_rows(entries)
            keys = key_offsets.take(occurrences.rows.take(entries)).repeat(sizes)
            keys += later_rows
            keys, counts = _count_frequent_keys(keys, min_count)
            left = last_keys.searchsorted(keys, "right")
            right = keys - key_offsets[left]
            is_requested = right >= joins.first[left]
            yield left[is_requested], right[is_requested], counts[is_requested]


def _count_frequent_keys(keys: np.ndarray, min_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort ``keys`` in place, and return the frequent ones with their counts."""
    keys.sort()
    later_keys = keys[min_count - 1 :]
    repeated = later_keys[later_keys == keys[: len(later_keys)]]
    edges = np.flatnonzero(np.r_[True, repeated[1:] != repeated[:-1], len(repeated) > 0])
    return repeated[edges[:-1]], np.diff(edges) + (min_count - 1)


def _iter_projections(incidence: Incidence, joins: Joins) -> Iterator[Occurrences]:
    """Yield the occurrences of the itemsets to join, for runs of prefixes."""
    level, singles = joins.level, incidence.occurrences
    if level.items.shape[1] == 1:
        yield singles
        return
    starts, (item_entries, item_starts) = joins.groups[0], singles.by_row
    volumes = np.bincount(singles.rows, singles.later_counts + 1)
    for batch in _iter_batches(volumes[level.items[starts, 0]]):
        # The first item is the rarest, so it has the fewest baskets to scan.
        first_items = level.items[starts[batch], 0]
        basket_counts = np.diff(item_starts)[first_items]
        entries = item_entries[concatenate_ranges(item_starts[first_items], basket_counts)]
        heads = starts[batch].repeat(basket_counts)
        for item in level.items.T[1:-1]:
            keys = singles.groups[entries] << 32 | item[heads]
            entries = incidence.keys[:-1].searchsorted(keys)
            has_item = incidence.keys[entries] == keys
            heads, entries = heads[has_item], entries[has_item]
        items, sizes = singles.list_later_rows(entries)
        groups = np.arange(len(sizes)).repeat(sizes)
        rows = joins.find_rows(level.subset_rows[heads, -1].take(groups), items)
        frequent = np.flatnonzero(rows >= 0)
        yield Occurrences(rows.take(frequent).astype(np.int32, copy=False), groups.take(frequent))


def _iter_batches(sizes: np.ndarray) -> Iterator[slice]:
    """Yield consecutive slices whose ``sizes`` sum to about ``_BATCH_SIZE``."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BATCH_SIZE, prepend=-1))
    return track_progress([slice(*edges) for edges in pairwise([*cuts, len(sizes)])])
