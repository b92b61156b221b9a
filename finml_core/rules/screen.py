"""Keep the rules that improve on each simpler form by more than chance (Webb 2007, 2008)."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finml_core.data.baskets import Baskets
from finml_core.rules.contingency import (
    ContingencyCounter,
    compute_fisher_p_values,
    compute_wilson_interval,
    get_source_codes,
    is_more_confident,
)
from finml_core.rules.counting import ItemsetLevel
from finml_core.rules.stratified import compute_stratified_p_values, is_stratifiable
from finml_core.stats.inference import ALPHA

# Rules of any length are counted up to this one, which no search within the budget reaches.
_MAX_RULE_SIZE = 40
_PRODUCTIVE_STAGE = "Better than every simpler form"
_COMPARABLE_DATES_STAGE = "Still better on comparable days"
_COMPLETE_CASES_STAGE = "Still better on complete cases"
_MULTIPLE_TESTING_STAGE = "Significant allowing for multiple testing"
_AUTOCORRELATION_STAGE = "Significant allowing for autocorrelation"
_CLUSTERED_STAGE = "Significant allowing for clustered rows"
_EQUAL_SIZE_STAGE = "Significant at equal basket size"
_EQUAL_BREADTH_STAGE = "Significant at equal market breadth"


type RuleIndices = dict[int, tuple[np.ndarray, np.ndarray]]
"""Rule size → the itemset's row in its level, and the consequent's column in that row."""


@dataclass(frozen=True, eq=False)
class ScreenResult:
    """The rules that pass. The p-values are in the order of ``selected``."""

    selected: RuleIndices
    p_values: np.ndarray  # the largest of each rule's tests
    corrected: np.ndarray  # for the whole search, so at most 5%
    funnel: dict[str, int]  # rules left after each stage
    confounded_count: int | None  # rules that only the stratified test rejects; None without it
    max_lift_bound: float | None  # see `Rules`
    notes: tuple[str, ...]


def count_possible_rules(baskets: Baskets, max_items: int | None) -> float:
    """Number of rules that the items could form, frequent or not."""
    return float(sum(_count_rules_by_size(baskets, max_items).values()))


def _compute_critical_p_values(baskets: Baskets, max_items: int | None) -> dict[int, float]:
    """The p-value that a rule must reach, by its number of items.

    This is a layered Bonferroni correction over every rule that the items could form, because the
    support filter depends on the data. statsmodels' ``multipletests`` needs all their p-values.
    """
    layers = _count_rules_by_size(baskets, max_items)
    return {
        size: ALPHA * (1 / len(layers) if max_items else 0.5 ** (size - 1)) / n_rules
        for size, n_rules in layers.items()
    }


def screen_rules(
    baskets: Baskets,
    frequent: np.ndarray,
    levels: list[ItemsetLevel],
    candidates: RuleIndices,
    max_items: int | None,
    size_test: str,
) -> ScreenResult:
    """Test each candidate against every form of it that lacks one condition.

    ``size_test`` selects the rules that "passed" or "failed" the stratified stage, or "any".
    """
    critical = _compute_critical_p_values(baskets, max_items)
    counter = ContingencyCounter(baskets, frequent)
    has_opposites = bool((counter.opposites >= 0).any())
    is_stratified = is_stratifiable(baskets)
    comparable_stage = _COMPLETE_CASES_STAGE if baskets.is_tabular else _COMPARABLE_DATES_STAGE
    dependence_stage = _CLUSTERED_STAGE if counter.has_dependent_rows else _AUTOCORRELATION_STAGE
    size_stage = _EQUAL_SIZE_STAGE if baskets.event_types is None else _EQUAL_BREADTH_STAGE
    funnel: Counter[str] = Counter()
    selected, p_values, corrected = {}, np.zeros(0), np.zeros(0)
    for size, row, side in _iter_productive_rules(levels, candidates):
        funnel[_PRODUCTIVE_STAGE] += len(row)
        alpha = critical.get(size, ALPHA)
        conditions, consequent = _get_rule_items(frequent, levels[size], row, side)
        tables = _build_tables(levels, size, row, side)
        is_restricted = counter.is_restricted(conditions, consequent)
        forms = [[i for i in range(size - 1) if i != dropped] for dropped in range(size - 1)]
        if is_restricted.any():
            tables[..., is_restricted] = counter.build_tables(
                conditions[is_restricted], consequent[is_restricted], forms
            )
        remaining = np.flatnonzero(np.all([is_more_confident(table) for table in tables], axis=0))
        funnel[comparable_stage] += len(remaining)

        max_p_values = np.zeros(len(row))
        for table in tables:
            max_p_values[remaining] = np.maximum(
                max_p_values[remaining], compute_fisher_p_values(table[:, remaining], alpha)
            )
            remaining = remaining[max_p_values[remaining] <= alpha]
        funnel[_MULTIPLE_TESTING_STAGE] += len(remaining)

        for table, condition in zip(tables, conditions.T, strict=True):
            inflation = counter.compute_inflation(condition[remaining], consequent[remaining])
            inflated = remaining[inflation > 1]
            effective = table[:, inflated] / inflation[inflation > 1]
            max_p_values[inflated] = np.maximum(
                max_p_values[inflated], compute_fisher_p_values(effective, alpha)
            )
            remaining = remaining[max_p_values[remaining] <= alpha]
        funnel[dependence_stage] += len(remaining)

        is_passed = np.ones(len(remaining), dtype=bool)
        if is_stratified:
            conditions, consequent = conditions[remaining], consequent[remaining]
            inflations = [
                counter.compute_inflation(condition, consequent) for condition in conditions.T
            ]
            stratified_p_values = compute_stratified_p_values(
                counter, conditions, consequent, forms, inflations, alpha
            )
            is_passed = stratified_p_values <= alpha
            if size_test == "passed":
                max_p_values[remaining] = np.maximum(max_p_values[remaining], stratified_p_values)
        funnel[size_stage] += int(is_passed.sum())
        if size_test != "any":
            remaining = remaining[is_passed == (size_test == "passed")]
        selected[size] = row[remaining], side[remaining]
        p_values = np.r_[p_values, max_p_values[remaining]]
        corrected = np.r_[corrected, max_p_values[remaining] * ALPHA / alpha]

    has_missing_values = baskets.is_tabular and len(baskets.item_of) < len(baskets) * len(
        np.unique(get_source_codes(baskets))
    )
    stages = {
        _PRODUCTIVE_STAGE: True,
        comparable_stage: counter.is_dated or has_opposites or has_missing_values,
        _MULTIPLE_TESTING_STAGE: True,
        dependence_stage: counter.is_dated or counter.has_dependent_rows,
        size_stage: is_stratified,
    }
    notes = []
    if has_opposites:
        notes.append(
            "A rule about direction must win against the opposite move. A turbulent day makes "
            "both a rise and a fall more likely, which says nothing about direction."
        )
    if counter.is_dated:
        notes.append(
            "Each rule is tested on the dates when all its series were live, and events that "
            "come in runs count as fewer observations."
        )
    if counter.has_dependent_rows:
        notes.append("Rows that share an entity or a date, and duplicates, count as fewer rows.")
    confounded_count = funnel[dependence_stage] - funnel[size_stage] if is_stratified else None
    max_lift_bound = None
    if not funnel[dependence_stage]:
        max_lift_bound = _compute_max_lift_bound(counter, frequent, levels, candidates)
    stage_counts = {stage: funnel[stage] for stage, applies in stages.items() if applies}
    return ScreenResult(
        selected, p_values, corrected, stage_counts, confounded_count, max_lift_bound, tuple(notes)
    )


def _get_rule_items(
    frequent: np.ndarray, level: ItemsetLevel, row: np.ndarray, side: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Item indices of the conditions (rules × conditions) and of the consequent."""
    columns = np.arange(level.items.shape[1] - 1)
    columns = columns + (columns >= side[:, None])
    return frequent[level.items[row[:, None], columns]], frequent[level.items[row, side]]


def _compute_max_lift_bound(
    counter: ContingencyCounter,
    frequent: np.ndarray,
    levels: list[ItemsetLevel],
    candidates: RuleIndices,
) -> float | None:
    """The largest upper 95% limit of a candidate's lift, or None without candidates.

    A claim about all rules at once is an intersection-union test, so it needs no correction.
    """
    bounds = []
    for size, (row, side) in candidates.items():
        if not len(row):
            continue
        level = levels[size]
        conditions, consequent = _get_rule_items(frequent, level, row, side)
        inflation = np.max(
            [counter.compute_inflation(item, consequent) for item in conditions.T], axis=0
        )
        given = levels[size - 1].counts[level.subset_rows[row, side]]
        _, high = compute_wilson_interval(level.counts[row] / given, given / inflation)
        base_rate = levels[1].counts[level.items[row, side]] / len(counter.baskets)
        bounds.append(float((high / base_rate).max()))
    return max(bounds, default=None)


def _count_rules_by_size(baskets: Baskets, max_items: int | None) -> dict[int, float]:
    """Count the ways to pick a consequent and conditions that all differ in source."""
    source = get_source_codes(baskets)
    all_items = np.ones(len(source), dtype=bool)
    outcomes = all_items if baskets.outcomes is None else baskets.outcomes
    conditions = all_items if baskets.outcomes is None else ~baskets.outcomes
    choices = np.bincount(source[conditions], minlength=len(source))
    sources_with = Counter(choices[choices > 0].tolist())
    longest = max_items or _MAX_RULE_SIZE
    total = np.zeros(longest)
    for source_size, n_consequents in Counter(choices[source[outcomes]].tolist()).items():
        # The coefficient of xᵏ in Π (1 + choices · x), over the other sources.
        coefficients = np.eye(1, longest)[0]
        for n_choices, n_sources in (sources_with - Counter([source_size])).items():
            factor = [float(math.comb(n_sources, k) * n_choices**k) for k in range(longest)]
            coefficients = np.convolve(coefficients, factor)[:longest]
        total += n_consequents * coefficients
    return {k + 1: float(total[k]) for k in range(1, longest) if total[k]}


def _iter_productive_rules(
    levels: list[ItemsetLevel], candidates: RuleIndices
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """By size, the candidates more confident than every simpler form, down to the base rate."""
    # Itemsets × consequents: the highest confidence of that rule or any simpler form of it.
    best = (levels[1].counts / levels[0].counts)[:, None]
    longest = max(candidates, default=0)
    for size in range(2, longest + 1):
        level = levels[size]
        confidence = level.counts[:, None] / levels[size - 1].counts[level.subset_rows]
        simpler_best = np.zeros_like(confidence)
        for dropped in range(size):
            others = np.arange(size) != dropped
            simpler_best[:, others] = np.maximum(
                simpler_best[:, others], best[level.subset_rows[:, dropped]]
            )
        if size in candidates:
            row, side = candidates[size]
            is_productive = (confidence > simpler_best)[row, side]
            yield size, row[is_productive], side[is_productive]
        best = np.maximum(confidence, simpler_best)


def _build_tables(
    levels: list[ItemsetLevel], size: int, row: np.ndarray, side: np.ndarray
) -> np.ndarray:
    """Conditions × 4 × rules: each rule's table against its form without that condition."""
    level, below, two_below = levels[size], levels[size - 1], levels[size - 2]
    antecedent = level.subset_rows[row, side]
    tables = np.empty((size - 1, 4, len(row)), dtype=int)
    tables[:, 0], tables[:, 1] = level.counts[row], below.counts[antecedent]
    for step, table in enumerate(tables):
        # `step` indexes the antecedent, which skips the consequent's column.
        table[2] = below.counts[level.subset_rows[row, step + (step >= side)]]
        table[3] = two_below.counts[below.subset_rows[antecedent, step]]
    return tables
