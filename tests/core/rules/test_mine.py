import re
import tracemalloc
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import finml_core as fm
from finml_core.rules import counting, itemsets

SUPERMARKET = [
    ["Bread", "Milk"],
    ["Bread", "Diapers", "Beer", "Eggs"],
    ["Milk", "Diapers", "Beer", "Cola"],
    ["Bread", "Milk", "Diapers", "Beer"],
    ["Bread", "Milk", "Diapers", "Cola"],
]
FLAGS = pd.DataFrame([dict.fromkeys(basket, True) for basket in SUPERMARKET]).notna()
COUNTERS = [
    counting.count_by_bit_sets,
    counting.count_by_dense_products,
    counting.count_by_enumeration,
]


def index_rules(result):
    return {(frozenset(r.antecedent), r.consequent): r for r in result.rules.itertuples()}


def get_rule_counts(result):
    return {key: (rule.count, rule.antecedent_count) for key, rule in index_rules(result).items()}


def test_the_textbook_rules():
    result = fm.mine_rules(SUPERMARKET, 0.2, 0.3, screen=False)
    rule = index_rules(result)[frozenset({"Bread", "Milk"}), "Beer"]
    metrics = rule.support, rule.confidence, rule.lift, rule.leverage, rule.conviction
    assert metrics == pytest.approx((1 / 5, 1 / 3, 5 / 9, 1 / 5 - 9 / 25, 3 / 5))
    assert index_rules(result)[frozenset({"Beer"}), "Diapers"].conviction == np.inf
    assert result.rules["lift"].is_monotonic_decreasing
    assert result.funnel.iloc[0] == 2 * 15 + 3 * 20


def make_item_strategy(values):
    return st.none() | st.lists(values, min_size=7, max_size=7).map(np.array)


@pytest.mark.parametrize("counter", COUNTERS)
@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    min_count=st.integers(1, 4),
    tenths=st.integers(0, 10),
    max_items=st.sampled_from([2, 3, 4, None]),
    sources=make_item_strategy(st.integers(0, 9)),
    outcomes=make_item_strategy(st.sampled_from([False, False, True])),
    sides=st.tuples(*[st.none() | st.sets(st.integers(0, 6), min_size=1)] * 2),
    batch=st.sampled_from([2, 40, 1 << 19]),
)
def test_every_counter_equals_brute_force(
    counter, seed, min_count, tenths, max_items, sources, outcomes, sides, batch
):
    rng = np.random.default_rng(seed)
    flags = rng.random((rng.choice([5, 64, 70, 600]), 7)) < rng.uniform(0.1, 1, 7)
    flags[0, 0] = True
    baskets = replace(
        fm.Baskets.from_frame(pd.DataFrame(flags)), sources=sources, outcomes=outcomes
    )

    def is_allowed(items):
        has_distinct_sources = sources is None or len(set(sources[items])) == len(items)
        return has_distinct_sources and (
            outcomes is None or (len(items) == max_items) <= sum(outcomes[items]) <= 1
        )

    sets = {
        frozenset(items): count
        for size in range(1, (max_items or 7) + 1)
        for items in map(list, combinations(range(7), size))
        if is_allowed(items) and (count := flags[:, items].all(axis=1).sum()) >= min_count
    }
    first, second = (side or set(range(7)) for side in sides)
    rules = {
        (items - {item}, item): (count, sets[items - {item}])
        for items, count in sets.items()
        for item in items & second
        if (items - {item}) & first and (outcomes is None or outcomes[item])
        if 10 * count >= tenths * sets[items - {item}]
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(itemsets, "estimate_costs", lambda *_: {counter: 0})
        patch.setattr(counting, "_BATCH_SIZE", batch)
        filters = {"antecedent": sides[0], "consequent": sides[1]}
        result = fm.mine_rules(
            baskets, min_count / len(flags), tenths / 10, max_items, False, **filters
        )
    assert (get_rule_counts(result), len(result.rules), result.funnel.iloc[-1]) == (
        rules,
        *[len(rules)] * 2,
    )
    table = result.itemsets
    assert dict(zip(map(frozenset, table["itemset"]), table["count"], strict=True)) == sets


@pytest.mark.parametrize(
    ("support", "confidence", "n_itemsets", "n_rules"),
    [(0.001, 0.5, 13492, 5668), (0.006, 0.25, 747, 463)],
)
def test_groceries_counts_match_mlxtend(real_data, support, confidence, n_itemsets, n_rules):
    lines = real_data("groceries.basket").read_text().splitlines()
    baskets = [[item.strip() for item in line.split(",")] for line in lines]
    result = fm.mine_rules(baskets, support, confidence, None, screen=False)
    assert (result.n_itemsets, len(result.rules)) == (n_itemsets, n_rules)


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 200_000), ("MAX_NANOSECONDS", 1e4)])
@pytest.mark.parametrize("seed", range(5))
def test_budget_error_names_a_feasible_support_and_the_default_is_complete(
    monkeypatch, limit, value, seed
):
    rng = np.random.default_rng(seed)
    dense = pd.DataFrame(rng.random((200, 30)) < rng.uniform(0.1, 0.6, 30))
    with monkeypatch.context() as patch:
        patch.setattr(itemsets, limit, value)
        patch.setattr(itemsets, "_NANOSECONDS_PER_ENTRY", 0)
        with pytest.raises(fm.InputError, match="fits") as error:
            fm.mine_rules(dense, 0.01, 0.3, None, False)
        suggested_support = float(re.search(r"support of ([\d.]+) fits", str(error.value))[1])
        assert fm.mine_rules(dense, suggested_support, 0.3, None, False).n_itemsets
        default = fm.mine_rules(dense, None, 0.3, None, False)
    assert "too many" in default.notes[-1]
    unlimited = fm.mine_rules(dense, default.min_support, 0.3, None, False)
    pd.testing.assert_frame_equal(default.rules, unlimited.rules)
    pd.testing.assert_frame_equal(default.itemsets, unlimited.itemsets)


def test_identical_long_baskets_raise():
    with pytest.raises(fm.InputError, match="nearly every basket"):
        fm.mine_rules([range(200)] * 5, max_items=None)


def test_many_rare_items_need_little_memory_and_get_a_low_default():
    rows = np.random.default_rng(0).integers(20_000, size=(100_000, 6)).tolist()
    for row in rows[:40]:
        row += [-1, -2]
    baskets = fm.Baskets.from_lists(rows)
    tracemalloc.start()
    result = fm.mine_rules(baskets, screen=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(index_rules(result)) == {(frozenset({-1}), -2), (frozenset({-2}), -1)}
    assert peak < 100e6


@pytest.mark.parametrize(
    "form",
    [
        lambda: map(set, SUPERMARKET),
        lambda: (iter(basket) for basket in SUPERMARKET),
        lambda: pd.Series(map(np.array, SUPERMARKET)),
        lambda: dict(zip("abcde", SUPERMARKET, strict=True)),
        lambda: [[*basket, None, np.nan, pd.NA, basket[0]] for basket in SUPERMARKET],
        lambda: [*SUPERMARKET, [], None, np.nan],
        lambda: FLAGS,
        lambda: FLAGS.astype(float).where(FLAGS),
        lambda: FLAGS.astype("boolean").where(FLAGS),
        lambda: FLAGS.astype("bool[pyarrow]").where(FLAGS),
        lambda: FLAGS.astype(pd.SparseDtype(bool, False)),
        lambda: FLAGS.astype(pd.SparseDtype(bool, True)),
    ],
)
def test_every_form_of_baskets_gives_the_same_rules(form):
    expected = get_rule_counts(fm.mine_rules(SUPERMARKET, 0.01, screen=False))
    assert get_rule_counts(fm.mine_rules(form(), 0.01, screen=False)) == expected


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, lambda flags: flags.astype(float)])
def test_a_matrix_of_flags_has_numbered_items(form):
    result = fm.mine_rules(form(FLAGS.to_numpy()), 0.6, 1, screen=False)
    assert get_rule_counts(result) == {(frozenset({3}), 2): (3, 3)}


def test_items_of_mixed_types_stay_distinct():
    result = fm.mine_rules([[1, "1", ("a", 2)]] * 3, 1, 1, 2, False, consequent=("a", 2))
    assert Counter(result.rules["antecedent"]) == {(1,): 1, ("1",): 1}
    assert (result.rules["conviction"] == 1).all()


@pytest.mark.parametrize(
    ("baskets", "options", "message"),
    [
        ([], {}, "empty"),
        ([[], [None]], {}, "empty"),
        (pd.DataFrame(), {}, "empty"),
        (["bread", "milk"], {}, "basket is a str"),
        ([{"milk": False}], {}, "basket is a dict"),
        ([[["bread"], "milk"]], {}, "unhashable"),
        ([[True, False]], {}, "only true and false"),
        (pd.DataFrame({"price": [1.5, 2]}), {}, "column price"),
        (pd.DataFrame({"item": ["milk", None]}), {}, "column item"),
        (SUPERMARKET, {"min_support": np.nan}, "min_support"),
        (SUPERMARKET, {"consequent": ["beer"]}, "such as “Beer”"),
    ],
)
def test_invalid_input_raises(baskets, options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.mine_rules(baskets, **options)


def test_dated_baskets_are_put_in_order_and_can_be_taken():
    dated = pd.Series(SUPERMARKET, pd.date_range("2020", periods=5)[::-1])
    baskets = fm.mine_rules(dated).baskets
    assert list(map(set, baskets)) == list(map(set, SUPERMARKET[::-1]))
    assert list(baskets.take([4, 0, 4])) == [baskets[4], baskets[0], baskets[4]]
