"""Association rules from baskets."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.baskets import Baskets, as_baskets
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list, quote_text
from finml_core.methods import BooleanParameter, ChoiceParameter, NumberParameter
from finml_core.rules.counting import ItemsetLevel
from finml_core.rules.itemsets import Itemsets, find_frequent_itemsets
from finml_core.rules.screen import RuleIndices, count_possible_rules, screen_rules

MIN_SUPPORT = NumberParameter(
    "min_support",
    "Minimum support",
    None,
    1e-6,
    1,
    0.001,
    "Share of baskets that hold the whole rule.",
)
MIN_CONFIDENCE = NumberParameter(
    "min_confidence", "Minimum confidence", 0.5, 0, 1, 0.05, "How often the rule must come true."
)
MAX_ITEMS = NumberParameter(
    "max_items", "Maximum items in a rule", 3, 2, 20, help="Counts both sides."
)
SCREEN = BooleanParameter(
    "screen", "Only significant rules", True, "Each must improve on all its simpler forms."
)
SIZE_TEST = ChoiceParameter(
    "size_test",
    "Basket-size test",
    "passed",
    {"passed": "Passed", "failed": "Failed", "any": "Either"},
)
# Below this many baskets hardly any rule could pass the screen.
_MIN_DEFAULT_COUNT = 10
_DEFAULT_SUPPORT = 0.005
# Memory for a rule in the table, and for one that only goes into the screen.
_LISTED_BYTES, _SCREENED_BYTES = 100, 45


@dataclass(frozen=True, eq=False)
class Rules:
    """Association rules by descending lift, and the search that found them.

    Attributes
    ----------
    baskets
        The data that was mined.
    rules
        ``antecedent`` (a tuple of items), ``consequent``, ``support``, ``confidence``, ``lift``,
        ``leverage``, ``conviction``, ``base_rate``, ``count`` and ``antecedent_count``. With the
        screen, also ``p_value`` and ``corrected``, its value adjusted for the whole search.
    funnel
        Number of rules that remain after each stage.
    min_support, min_confidence, max_items, size_test
        The settings used. ``min_support`` is the chosen value if None was passed.
    screened
        Whether only significant rules are included.
    confounded_count
        Number of rules that fail only the test at equal basket size. None if it was not run.
    max_lift_bound
        If no rule is significant even before that test, the largest upper 95% limit of a lift.
    filters
        The ``antecedent`` and ``consequent`` arguments, as lists of items or None.
    notes
        How the baskets were made, and the assumptions of the search.
    """

    baskets: Baskets
    rules: pd.DataFrame
    funnel: pd.Series
    min_support: float
    min_confidence: float
    max_items: int | None
    screened: bool
    size_test: str
    confounded_count: int | None
    max_lift_bound: float | None
    filters: dict[str, Any]
    notes: tuple[str, ...]
    _search: Itemsets = field(repr=False)

    @property
    def n_baskets(self) -> int:
        return len(self.baskets)

    @property
    def n_itemsets(self) -> int:
        return sum(len(level.counts) for level in self._search.levels[1:])

    @cached_property
    def itemsets(self) -> pd.DataFrame:
        """The frequent itemsets (itemset, size, support, count), most frequent first."""
        levels = self._search.levels[1:]
        counts = np.concatenate([level.counts for level in levels])
        sets = [
            _to_name_tuples(self.baskets, self._search.frequent[level.items]) for level in levels
        ]
        table = {
            "itemset": np.concatenate(sets),
            "size": np.repeat(np.arange(len(sets)) + 1, [len(names) for names in sets]),
            "support": counts / self.n_baskets,
            "count": counts,
        }
        return pd.DataFrame(table).take(_sort_descending(counts)).reset_index(drop=True)

    def screen(self, *, size_test: str = "passed") -> Rules:
        """Return what ``mine_rules`` does with ``screen=True``, without repeating the search.

        ``size_test`` is as in ``mine_rules``. These rules must be from ``screen=False``.
        """
        if self.screened:
            raise InputError("These rules are screened already. Mine them with screen=False.")
        search, size_test = self._search, SIZE_TEST.check(size_test)
        result = screen_rules(
            self.baskets,
            search.frequent,
            search.levels,
            _index_rules(search),
            self.max_items,
            size_test,
        )
        test_columns = {"p_value": result.p_values, "corrected": result.corrected}
        return replace(
            self,
            rules=_build_rule_table(self.baskets, search, result.selected, test_columns),
            funnel=pd.Series({**self.funnel, **result.funnel}, dtype=float, name="rules"),
            screened=True,
            size_test=size_test,
            confounded_count=result.confounded_count,
            max_lift_bound=result.max_lift_bound,
            notes=(*self.notes, *result.notes),
        )


def mine_rules(
    baskets: Any,
    min_support: float | None = None,
    min_confidence: float = 0.5,
    max_items: int | None = 3,
    screen: bool = True,
    *,
    antecedent: Any = None,
    consequent: Any = None,
    size_test: str = "passed",
) -> Rules:
    """Find rules of the form "baskets that hold these items also hold that one".

    The result is never truncated. If the search exceeds its memory or time budget, the
    ``InputError`` names a ``min_support`` that fits.

    Parameters
    ----------
    baskets
        Baskets, lists of items, or a boolean baskets × items frame.
    min_support, min_confidence
        Inclusive. ``min_support=None`` chooses from the data.
    max_items
        Counts both sides; None is any length.
    screen
        Keep only rules that beat each of their simpler forms by more than chance.
    antecedent, consequent
        Lists of items: keep the rules with any of them on that side.
    size_test
        The screen's last stage tests each rule within baskets of equal size or, for same-period
        market events, within dates on which equally many series had the consequent's event.
        Return the rules that "passed" it, those that "failed" only this stage, or "any".

    Returns
    -------
    Rules
        The rules by descending lift. Support and confidence are fractions.

    Examples
    --------
    >>> import finml_core as fm
    >>> baskets = [["bread", "milk"], ["bread", "milk", "eggs"], ["bread"], ["eggs"]]
    >>> rule = fm.mine_rules(baskets, 0.5, 0.9, screen=False).rules.iloc[0]
    >>> rule["antecedent"], rule["consequent"], round(float(rule["lift"]), 2)
    (('milk',), 'bread', 1.33)
    """
    data = as_baskets(baskets)
    if not len(data.item_of):
        raise InputError("The baskets are empty. Give at least one basket with an item in it.")
    min_support = MIN_SUPPORT.check(min_support)
    min_confidence = MIN_CONFIDENCE.check(min_confidence)
    max_items = None if max_items is None else MAX_ITEMS.check(max_items)
    screen, size_test = SCREEN.check(screen), SIZE_TEST.check(size_test)
    antecedent_mask = _build_item_mask(data, antecedent, "antecedent")
    consequent_mask = _build_item_mask(data, consequent, "consequent")

    find_rules = partial(_find_consequents, data, min_confidence, antecedent_mask, consequent_mask)
    if min_support is None:
        requested_count, rule_bytes = _choose_min_count(data), _LISTED_BYTES
    else:
        requested_count = max(1, math.ceil(min_support * len(data) - 1e-9))
        rule_bytes = _SCREENED_BYTES if screen else _LISTED_BYTES
    search = find_frequent_itemsets(data, requested_count, max_items, find_rules, rule_bytes)
    min_support, notes = _resolve_support(data, min_support, requested_count, search.min_count)

    is_filtered = antecedent_mask is not None or consequent_mask is not None
    funnel = _count_funnel_stages(data, search, max_items, min_confidence, is_filtered)
    unlisted = Rules(
        baskets=data,
        rules=pd.DataFrame(),  # the screen needs no table, which can be most of the memory
        funnel=pd.Series(funnel, dtype=float, name="rules"),
        min_support=min_support,
        min_confidence=min_confidence,
        max_items=max_items,
        screened=False,
        size_test=size_test,
        confounded_count=None,
        max_lift_bound=None,
        filters={
            side: None if mask is None else data.items[mask].tolist()
            for side, mask in (("antecedent", antecedent_mask), ("consequent", consequent_mask))
        },
        notes=(*data.notes, *notes),
        _search=search,
    )
    if screen:
        return unlisted.screen(size_test=size_test)
    return replace(unlisted, rules=_build_rule_table(data, search, _index_rules(search), {}))


def _index_rules(search: Itemsets) -> RuleIndices:
    masks = search.consequent_masks
    return {size: np.divmod(np.flatnonzero(mask), size) for size, mask in masks.items()}


def _build_item_mask(baskets: Baskets, items: Any, side: str) -> np.ndarray | None:
    """Convert a filter to a mask over the items, or to None if it is empty."""
    if items is None:
        return None
    names = baskets.items.tolist()
    is_collection = isinstance(items, Iterable) and not isinstance(items, str | bytes)
    if isinstance(items, tuple) and items in names:
        is_collection = False
    mask = np.zeros(len(names), dtype=bool)
    for item in items if is_collection else [items]:
        try:
            mask[names.index(item)] = True
        except ValueError, TypeError:
            labels = [str(name) for name in names]
            suggestions = get_close_matches(str(item), labels, n=3) or labels[:3]
            raise InputError(
                f"{side} names {quote_text(item)}, which is not an item. "
                f"Give a list of items, such as {format_list(map(quote_text, suggestions))}."
            ) from None
    return mask if mask.any() else None


def _choose_min_count(baskets: Baskets) -> int:
    """Return the count at ``_DEFAULT_SUPPORT``, capped at a tenth of the median item's."""
    counts = np.sort(np.bincount(baskets.item_of))
    median_count = counts[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    lower_bound = min(_MIN_DEFAULT_COUNT, len(baskets) / 5)
    return math.ceil(max(lower_bound, min(_DEFAULT_SUPPORT * len(baskets), median_count / 10)))


def _resolve_support(
    baskets: Baskets, min_support: float | None, requested_count: int, feasible_count: int
) -> tuple[float, list[str]]:
    """Return the support used and its notes, or raise if ``min_support`` exceeded the budget."""
    if feasible_count > len(baskets):
        raise InputError(
            "Too many items are in nearly every basket for any support to fit. "
            "Drop those items, or allow fewer items in a rule."
        )
    support = feasible_count / len(baskets)
    if min_support is None:
        note = (
            f"Support was set to {100 * support:.3g}%, which is "
            f"{format_count(feasible_count, 'basket')}."
        )
        if feasible_count > requested_count:
            note += " Much lower supports give too many itemsets and rules to search."
        return support, [note]
    if feasible_count > requested_count:
        scale = 10 ** (1 - math.floor(math.log10(support)))
        suggestion = np.format_float_positional(
            -(-feasible_count * scale // len(baskets)) / scale, trim="-"
        )
        raise InputError(
            f"A support of {min_support:g} gives too many itemsets and rules to search. A support "
            f"of {suggestion} fits; so may fewer items in a rule, or a higher confidence."
        )
    return min_support, []


def _find_consequents(
    baskets: Baskets,
    min_confidence: float,
    antecedent_mask: np.ndarray | None,
    consequent_mask: np.ndarray | None,
    frequent: np.ndarray,
    levels: list[ItemsetLevel],
) -> np.ndarray:
    """Mask the items of the last level's itemsets that are the consequent of a requested rule."""
    below, level = levels[-2:]
    min_counts = np.ceil(below.counts * min_confidence - 1e-9).astype(np.int32)
    is_consequent = level.counts[:, None] >= min_counts[level.subset_rows]
    for allowed in (baskets.outcomes, consequent_mask):
        if allowed is not None:
            is_consequent &= allowed[frequent][level.items]
    if antecedent_mask is not None:
        is_consequent &= antecedent_mask[frequent][below.items].any(axis=1)[level.subset_rows]
    return is_consequent


def _count_funnel_stages(
    baskets: Baskets,
    search: Itemsets,
    max_items: int | None,
    min_confidence: float,
    is_filtered: bool,
) -> dict[str, float]:
    def count_rules(confidence: float) -> float:
        find_rules = partial(_find_consequents, baskets, confidence, None, None, search.frequent)
        masks = (find_rules(search.levels[: size + 1]) for size in search.consequent_masks)
        return float(sum(map(np.count_nonzero, masks)))

    selected_count = sum(float(np.count_nonzero(mask)) for mask in search.consequent_masks.values())
    return {
        "Could be formed": count_possible_rules(baskets, max_items),
        "Enough support": count_rules(0),
        "Enough confidence": count_rules(min_confidence) if is_filtered else selected_count,
    } | ({"With the chosen items": selected_count} if is_filtered else {})


def _build_rule_table(
    baskets: Baskets, search: Itemsets, selected: RuleIndices, test_columns: dict[str, np.ndarray]
) -> pd.DataFrame:
    empty = np.zeros(0, dtype=np.int64)
    parts = [(empty.astype(object), empty, empty, empty, empty)]
    for size, (row, side) in selected.items():
        level, below = search.levels[size], search.levels[size - 1]
        antecedent_rows = level.subset_rows[row, side]
        is_used = np.zeros(len(below.counts), dtype=bool)
        is_used[antecedent_rows] = True
        antecedents = _to_name_tuples(baskets, search.frequent[below.items[is_used]])
        first_index = sum(len(part[0]) for part in parts)
        tuple_index = first_index + is_used.cumsum()[antecedent_rows] - 1
        counts = level.counts[row], below.counts[antecedent_rows]
        parts.append((antecedents, tuple_index, level.items[row, side], *counts))
    tuples, tuple_index, item, both, given = map(np.concatenate, zip(*parts, strict=True))
    del parts

    total, item_counts = len(baskets), search.levels[1].counts
    # One division of whole numbers, so that equal lifts are equal to the last bit.
    lift = both * total / (given * item_counts[item])
    order = _sort_descending(lift)
    for column in (lift, tuple_index, item, both, given):
        column[:] = column[order]
    names = baskets.items.to_numpy(dtype=object)[search.frequent]
    antecedent = pd.Series(tuples[tuple_index], dtype=object, copy=False)
    consequent = pd.Series(names[item], dtype=object, copy=False)
    base_rate = (item_counts / total)[item]
    test_columns = {name: values[order] for name, values in test_columns.items()}
    del tuple_index, item, order

    support, confidence = both / total, both / given
    # Conviction is infinite at a confidence of 1, and is defined as 1 if the base rate is also 1.
    with np.errstate(divide="ignore", invalid="ignore"):
        conviction = (1 - base_rate) / (1 - confidence)
    conviction[base_rate == 1] = 1.0
    columns = {
        "antecedent": antecedent,
        "consequent": consequent,
        "support": support,
        "confidence": confidence,
        "lift": lift,
        "leverage": (confidence - base_rate) * given / total,
        "conviction": conviction,
        "base_rate": base_rate,
        "count": both,
        "antecedent_count": given,
    }
    return pd.DataFrame(columns | test_columns, copy=False)


def _to_name_tuples(baskets: Baskets, itemsets: np.ndarray) -> np.ndarray:
    """Rows of item positions as tuples of names, in the order of ``baskets.items``."""
    names = baskets.items.to_numpy(dtype=object)[np.sort(itemsets, axis=1).T]
    return np.fromiter(zip(*names, strict=True), dtype=object, count=len(itemsets))


def _sort_descending(values: np.ndarray) -> np.ndarray:
    """Return a stable descending argsort, from two unstable sorts: several times faster."""
    order = np.argsort(-values)
    keys = (np.diff(values[order], prepend=0) != 0).cumsum() << 32
    keys |= order
    keys.sort()
    return keys & 0xFFFFFFFF
