"""Frequent itemsets, level by level, within a budget of memory and work."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from finml_core.data.baskets import Baskets
from finml_core.rules.counting import CountingMethod, Incidence, ItemsetLevel, Joins, estimate_costs

MAX_BYTES = 230_000_000  # of itemsets and their rules
# With at most this many items the memory limit is doubled, because dense data has many rules.
_SMALL_ITEM_COUNT = 2000
# Estimated, not timed, so that a request gets the same answer on every machine.
MAX_NANOSECONDS = 1e9  # for each size of itemset
_NANOSECONDS_PER_ENTRY = 300  # added to the limit for each (basket, item) pair
# Fraction of the budgets that applies once min_count has been raised, so the search ends quickly.
_FALLBACK_BUDGET_SHARE = 0.25
_COUNT_GROWTH = 1.1

# Maps the frequent items and the levels so far to a mask of the last level's consequents.
RuleFinder = Callable[[np.ndarray, list[ItemsetLevel]], np.ndarray]


@dataclass(frozen=True, eq=False)
class Itemsets:
    """Every itemset in at least ``min_count`` baskets that the baskets' constraints allow."""

    min_count: int
    frequent: np.ndarray  # indices into `Baskets.items`: rarest first, outcomes last
    levels: list[ItemsetLevel]  # by size, from the empty set up
    consequent_masks: dict[int, np.ndarray]  # by size from 2, shaped like `ItemsetLevel.items`

    def with_min_count(self, min_count: int) -> Itemsets:
        """Return the result that a search at a higher ``min_count`` would give."""
        masks = [level.counts >= min_count for level in self.levels]
        masks[0][:] = True
        rows = [mask.cumsum(dtype=np.int32) - 1 for mask in masks]
        levels = [
            ItemsetLevel(
                rows[1][level.items[mask]], level.counts[mask], below[level.subset_rows[mask]]
            )
            for level, mask, below in zip(self.levels[1:], masks[1:], rows, strict=False)
        ]
        consequent_masks = {
            size: consequents[masks[size]] for size, consequents in self.consequent_masks.items()
        }
        return Itemsets(
            min_count, self.frequent[masks[1]], [self.levels[0], *levels], consequent_masks
        )


def find_frequent_itemsets(
    baskets: Baskets, min_count: int, max_items: int | None, find_rules: RuleFinder, rule_bytes: int
) -> Itemsets:
    """Search at ``min_count``, or at the higher ``Itemsets.min_count`` that the budgets require.

    With outcomes, a set holds at most one, and a set of ``max_items`` exactly one.
    """
    max_bytes = MAX_BYTES * (2 if len(baskets.items) <= _SMALL_ITEM_COUNT else 1)
    search = _find_frequent_items(baskets, min_count)
    incidence = Incidence(baskets, search.frequent)
    while True:
        share = 1.0 if search.min_count == min_count else _FALLBACK_BUDGET_SHARE
        free_bytes = (max_bytes if share == 1 else share * MAX_BYTES) - _estimate_bytes(
            search, rule_bytes
        )
        if free_bytes < 0:
            search = search.with_min_count(_find_count_within_memory(search, rule_bytes))
            continue
        size = len(search.levels)
        if size > (max_items or size) or len(search.levels[-1].counts) < 2:
            return search

        data_allowance = _NANOSECONDS_PER_ENTRY * len(baskets.item_of)
        joins, count_joins, cost = _prepare_joins(baskets, search, max_items, search.min_count)
        if cost > share * (MAX_NANOSECONDS + data_allowance):
            max_cost = _FALLBACK_BUDGET_SHARE * (MAX_NANOSECONDS + data_allowance)
            search = search.with_min_count(
                _find_count_within_cost(baskets, search, max_items, max_cost)
            )
            continue
        if len(incidence.frequent) > len(search.frequent):
            incidence = Incidence(baskets, search.frequent)
        level = _build_next_level(
            incidence,
            joins,
            count_joins,
            search.min_count,
            free_bytes / _estimate_itemset_bytes(size),
        )
        if isinstance(level, int):
            search = search.with_min_count(level)
            continue
        search.levels.append(level)
        search.consequent_masks[size] = find_rules(search.frequent, search.levels)


def _find_frequent_items(baskets: Baskets, min_count: int) -> Itemsets:
    counts = np.bincount(baskets.item_of, minlength=len(baskets.items))
    frequent = np.flatnonzero(counts >= min_count)
    # A rare item has few baskets and few frequent partners, so it makes a cheap prefix.
    frequent = frequent[np.argsort(counts[frequent], kind="stable")]
    if baskets.outcomes is not None:
        frequent = frequent[np.argsort(baskets.outcomes[frequent], kind="stable")]
    empty = np.zeros((1, 0), dtype=np.int32)
    items = np.arange(len(frequent), dtype=np.int32)[:, None]
    levels = [
        ItemsetLevel(empty, np.array([len(baskets)]), empty),
        ItemsetLevel(items, counts[frequent], np.zeros_like(items)),
    ]
    return Itemsets(min_count, frequent, levels, {})


def _prepare_joins(
    baskets: Baskets, search: Itemsets, max_items: int | None, min_count: int
) -> tuple[Joins, CountingMethod, float]:
    """The joins that make the next level, and the cheapest way to count them."""
    below, level = search.levels[-2:]
    if min_count > search.min_count:
        rows = np.flatnonzero(level.counts >= min_count)
        level = ItemsetLevel(
            level.items.take(rows, 0), level.counts[rows], level.subset_rows.take(rows, 0)
        )
    prefix = level.subset_rows[:, -1]
    first, end = np.arange(1, len(prefix) + 1), np.bincount(prefix).cumsum()[prefix]
    if baskets.outcomes is not None:
        is_outcome = baskets.outcomes[search.frequent][level.items[:, -1]]
        if len(search.levels) == max_items:
            first = end - np.bincount(prefix[is_outcome], minlength=len(below.counts))[prefix]
        first = np.where(is_outcome, end, first)
    joins = Joins(below, level, first, end, len(search.frequent))
    estimates = estimate_costs(baskets, joins, search.levels[1].counts, min_count)
    method = min(estimates, key=estimates.__getitem__)
    return joins, method, estimates[method]


def _build_next_level(
    incidence: Incidence,
    joins: Joins,
    count_joins: CountingMethod,
    min_count: int,
    max_itemsets: float,
) -> ItemsetLevel | int:
    """Return the next level or, once it exceeds ``max_itemsets``, a higher count to try."""
    level, sources = joins.level, incidence.baskets.sources
    size, total = level.items.shape[1] + 1, 0
    subset_blocks, counts = [np.zeros((size, 0), dtype=np.int32)], [np.zeros(0, dtype=np.int64)]
    last = level.items[:, -1]
    for left, right, count in count_joins(incidence, joins, min_count):
        item = last[right]
        others = [joins.find_rows(prefix[left], item) for prefix in level.subset_rows.T[:-1]]
        subset_rows = np.array([*others, right, left], dtype=np.int32)
        if sources is not None:
            # Pairs from one source are dropped, and so longer sets lack a subset.
            has_distinct_sources = (
                sources[incidence.frequent[last[left]]] != sources[incidence.frequent[item]]
            )
            is_valid = has_distinct_sources & (subset_rows.min(axis=0) >= 0)
            subset_rows, count = subset_rows[:, is_valid], count[is_valid]
        subset_blocks.append(subset_rows)
        counts.append(count)
        total += len(count)
        if total > max_itemsets:
            return max(_raise_count(min_count), int(np.median(np.concatenate(counts))))
    # Column-major, because later steps read one column of many itemsets.
    subset_rows = np.concatenate(subset_blocks, axis=1)
    subset_blocks.clear()
    items = np.vstack([level.items.T.take(subset_rows[-1], axis=1), last.take(subset_rows[-2])])
    return ItemsetLevel(items.T, np.concatenate(counts), subset_rows.T)


def _estimate_itemset_bytes(size: int) -> int:
    return 9 * size + 8


def _estimate_bytes(search: Itemsets, rule_bytes: int, min_count: int = 0) -> int:
    total = 0
    for size, consequents in search.consequent_masks.items():
        is_frequent = search.levels[size].counts >= min_count
        n_rules = np.count_nonzero(consequents.T & is_frequent)
        # Rules share the tuple of their antecedent.
        n_tuples = min(n_rules, np.count_nonzero(search.levels[size - 1].counts >= min_count))
        total += int(np.count_nonzero(is_frequent) * _estimate_itemset_bytes(size))
        total += int(n_rules * rule_bytes + n_tuples * (48 + 8 * size))
    return total


def _find_count_within_memory(search: Itemsets, rule_bytes: int) -> int:
    return _find_lowest_count(
        search,
        lambda count: (
            _estimate_bytes(search, rule_bytes, count) <= _FALLBACK_BUDGET_SHARE * MAX_BYTES
        ),
    )


def _find_count_within_cost(
    baskets: Baskets, search: Itemsets, max_items: int | None, max_cost: float
) -> int:
    return _find_lowest_count(
        search, lambda count: _prepare_joins(baskets, search, max_items, count)[2] <= max_cost
    )


def _find_lowest_count(search: Itemsets, is_feasible: Callable[[int], bool]) -> int:
    """Bisect a geometric grid for the lowest feasible count. The last exceeds the basket count."""
    counts, n_baskets = [_raise_count(search.min_count)], search.levels[0].counts[0]
    while counts[-1] <= n_baskets:
        counts.append(min(_raise_count(counts[-1]), max(int(n_baskets), counts[-1] + 1)))
    return counts[bisect_left(counts, True, hi=len(counts) - 1, key=is_feasible)]


def _raise_count(count: int) -> int:
    return math.ceil(count * _COUNT_GROWTH)
