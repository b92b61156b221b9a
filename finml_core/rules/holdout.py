"""Out-of-sample validation of rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.baskets import Baskets
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.methods import NumberParameter
from finml_core.rules.contingency import (
    ContingencyCounter,
    compute_fisher_p_values,
    compute_wilson_interval,
)
from finml_core.rules.mine import Rules, mine_rules
from finml_core.rules.stratified import compute_stratified_p_values, is_stratifiable
from finml_core.stats.inference import ALPHA

SHARE = NumberParameter(
    "share", "Share held out", 0.3, 0.1, 0.9, 0.05, "The later dates, if dated."
)
_MIN_BASKETS = 5
_COLUMNS = [
    *("train_confidence", "held_confidence", "held_low", "held_high"),
    *("held_base_rate", "held_count", "held_up"),
]


@dataclass(frozen=True, eq=False)
class HeldOutRules:
    """The confidence of rules in the training and held-out baskets.

    Attributes
    ----------
    table
        Aligned with the rules given, which were selected on all baskets, so it is optimistic. Its
        columns are ``train_confidence``, ``held_confidence`` with its 95% Wilson interval
        (``held_low``, ``held_high``), ``held_base_rate``, ``held_count`` (baskets that meet the
        conditions), ``held_up`` and ``found_earlier`` (also mined from the training baskets).
    rediscovered
        The same for the rules mined from the training baskets alone: the unbiased test.
    n_held_up
        Number of ``rediscovered`` rules that beat the held-out base rate at the 5% level.
    split
        The first held-out date. None for a random split.
    is_stratified
        Whether ``held_up`` includes the test at equal basket size.
    notes
        How the baskets were split.
    """

    table: pd.DataFrame
    rediscovered: pd.DataFrame
    n_held_up: int
    split: pd.Timestamp | None
    is_stratified: bool
    notes: tuple[str, ...]


def can_hold_out(baskets: Baskets, share: float = 0.3) -> bool:
    """Return whether there are enough baskets for ``hold_out_rules`` to split."""
    return min(share, 1 - share) * len(baskets) >= _MIN_BASKETS


def hold_out_rules(found: Rules, share: float = 0.3, seed: int = 0) -> HeldOutRules:
    """Mine part of the baskets again, with the same settings, and test on the rest.

    A rule has ``held_up`` if it beats the held-out base rate in a test like the screen's, which
    includes the test at equal basket size unless ``found.size_test`` is "any". Tests and intervals
    allow for autocorrelation and clustered rows.

    Parameters
    ----------
    found
        The result of ``mine_rules``.
    share
        Fraction held out: the latest baskets if they are dated, and otherwise a random sample in
        which the rows of one entity, or else of one date, stay together.
    seed
        Seed of the random split.

    Returns
    -------
    HeldOutRules
        Each rule's confidence in both parts.
    """
    if not isinstance(found, Rules):
        raise InputError(f"found is a {type(found).__name__}. Pass the result of mine_rules.")
    baskets = found.baskets
    is_test, split = _split_baskets(baskets, SHARE.check(share), seed)
    train, test = baskets.take(~is_test), baskets.take(is_test)
    if min(len(train), len(test)) < _MIN_BASKETS or not len(train.item_of):
        raise InputError(
            f"Holding out {share:.0%} leaves {format_count(len(train), 'basket')} to mine and "
            f"{len(test):,} to test. Each part needs {_MIN_BASKETS} or more, with items in them."
        )
    train_rules = mine_rules(
        train,
        found.min_support,
        found.min_confidence,
        found.max_items,
        found.screened,
        size_test=found.size_test,
        **found.filters,
    ).rules

    input_keys, train_keys = _list_rule_keys(found.rules), _list_rule_keys(train_rules)
    rules = list(dict.fromkeys(input_keys + train_keys))
    row_of = {rule: row for row, rule in enumerate(rules)}
    is_stratified = found.size_test != "any" and is_stratifiable(baskets)
    metrics = _evaluate_rules(rules, train, test, is_stratified=is_stratified)
    metrics["found_earlier"] = False
    metrics.loc[[row_of[rule] for rule in train_keys], "found_earlier"] = True
    table = metrics.iloc[[row_of[rule] for rule in input_keys]].set_axis(found.rules.index)
    rediscovered = train_rules[["antecedent", "consequent"]].join(
        metrics.iloc[[row_of[rule] for rule in train_keys]].set_axis(train_rules.index)
    )
    units = "baskets"
    if baskets.groups is not None:
        units = "entities or distinct rows"
    elif baskets.periods is not None:
        units = "dates"
    description = (
        f"A random {share:.0%} of the {units}" if split is None else f"Data from {split:%Y-%m-%d}"
    )
    notes = (
        f"{description} was held out, and the rest was mined again with the same settings.",
        "Rules chosen on all the baskets look better on the held-out part than they would on new "
        "data. Only those found without it are a fair test.",
    )
    held_up_count = int(rediscovered["held_up"].sum())
    return HeldOutRules(table, rediscovered, held_up_count, split, is_stratified, notes)


def _split_baskets(
    baskets: Baskets, share: float, seed: int
) -> tuple[np.ndarray, pd.Timestamp | None]:
    test_count = max(1, round(share * len(baskets)))
    if isinstance(baskets.labels, pd.DatetimeIndex):
        split = baskets.labels.sort_values()[-test_count]
        return np.asarray(baskets.labels >= split), split
    clusters = baskets.periods if baskets.groups is None else baskets.groups
    cluster_of = np.arange(len(baskets)) if clusters is None else pd.factorize(clusters)[0]
    cluster_count = int(cluster_of.max()) + 1
    ranks = np.random.default_rng(seed).permutation(cluster_count)
    return ranks[cluster_of] < max(1, round(share * cluster_count)), None


def _list_rule_keys(rules: pd.DataFrame) -> list[tuple[object, ...]]:
    """Each rule as its conditions, then its consequent."""
    pairs = zip(rules["antecedent"].tolist(), rules["consequent"].tolist(), strict=True)
    return [(*conditions, consequent) for conditions, consequent in pairs]


def _evaluate_rules(
    rules: list[tuple[object, ...]], train: Baskets, test: Baskets, *, is_stratified: bool
) -> pd.DataFrame:
    item_index = {item: index for index, item in enumerate(train.items)}
    flat = np.array([item_index[item] for rule in rules for item in rule], dtype=int)
    sizes = np.array([len(rule) for rule in rules], dtype=int)
    starts, used_items = sizes.cumsum() - sizes, np.unique(flat)
    train_counter = ContingencyCounter(train, used_items)
    test_counter = ContingencyCounter(test, used_items)
    values = np.empty((len(rules), len(_COLUMNS)))
    for size in np.unique(sizes):
        items = flat[starts[sizes == size, None] + np.arange(size)]
        conditions, consequent = items[:, :-1], items[:, -1]
        given = test_counter.count_itemsets(conditions)
        confidence = _compute_confidence(test_counter.count_itemsets(items), given)
        inflation = np.max(
            [test_counter.compute_inflation(condition, consequent) for condition in conditions.T],
            axis=0,
        )
        base_table = test_counter.build_tables(conditions, consequent, [[]])[0] / inflation
        p_values = compute_fisher_p_values(base_table, ALPHA)
        if is_stratified:
            indices = np.flatnonzero(p_values <= ALPHA)
            p_values[indices] = compute_stratified_p_values(
                test_counter,
                conditions[indices],
                consequent[indices],
                [[]],
                [inflation[indices]],
                ALPHA,
            )
        values[sizes == size] = np.column_stack(
            [
                _compute_confidence(
                    train_counter.count_itemsets(items), train_counter.count_itemsets(conditions)
                ),
                confidence,
                *compute_wilson_interval(confidence, given.clip(min=1) / inflation),
                test_counter.count_itemsets(items[:, -1:]) / len(test),
                given,
                p_values <= ALPHA,
            ]
        )
    return pd.DataFrame(values, columns=_COLUMNS).astype({"held_count": int, "held_up": bool})


def _compute_confidence(both: np.ndarray, given: np.ndarray) -> np.ndarray:
    return np.asarray(both / np.where(given > 0, given, np.nan))
