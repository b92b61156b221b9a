from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import finml_core as fm
from finml_core.rules.contingency import compute_fisher_p_values
from finml_core.rules.dependence import RowDependence
from finml_core.rules.screen import count_possible_rules
from finml_core.rules.stratified import compute_cumulants, compute_upper_tail
from tests import rule_data


def count_runs_with_rules(make_baskets, run_count):
    return sum(rule_data.has_significant_rule(make_baskets(seed)) for seed in range(run_count))


def get_rule_set(result):
    return set(zip(result.rules.antecedent, result.rules.consequent, strict=True))


def test_p_values_match_the_hypergeometric_tail():
    a, b, c, d = np.random.default_rng(0).integers(0, 200, (4, 500))
    expected = stats.hypergeom.sf(a - 1, a + b + c + d, a + c, a + b)
    result = compute_fisher_p_values(np.array([a, a + b, a + c, a + b + c + d]))
    np.testing.assert_allclose(result, np.where(a * d > b * c, expected, 1), rtol=1e-6)


@pytest.mark.parametrize("outcomes", [None, np.arange(8) >= 5])
def test_the_search_space_matches_enumeration(outcomes):
    sources = np.array([0, 0, 1, 2, 2, 2, 3, 3])
    baskets = replace(fm.Baskets.from_lists([range(8)]), sources=sources, outcomes=outcomes)
    sets = [list(s) for k in (2, 3, 4) for s in combinations(range(8), k)]
    allowed = [s for s in sets if len(set(sources[s])) == len(s)]
    expected = sum(len(s) if outcomes is None else outcomes[s].sum() == 1 for s in allowed)
    assert count_possible_rules(baskets, 4) == expected


@pytest.mark.parametrize("case", rule_data.NOISE)
def test_false_positive_rate_on_noise(case):
    assert count_runs_with_rules(rule_data.NOISE[case], 5) <= 1


@pytest.mark.parametrize("case", rule_data.SIGNAL)
def test_signal_is_found(case):
    assert count_runs_with_rules(rule_data.SIGNAL[case], 2) == 2


@pytest.mark.parametrize("conditions", [(0,), (0, 1)])
def test_a_planted_rule_is_found_without_padding(conditions):
    frame = rule_data.make_independent_items(0, 3000)
    frame[2] |= frame[list(conditions)].all(axis=1)
    rules = fm.mine_rules(frame, max_items=4).rules
    result = set(zip(rules.antecedent, rules.consequent, strict=True))
    assert (conditions, 2) in result
    assert all({*left, right} <= {*conditions, 2} for left, right in result)


def test_a_link_that_ends_does_not_hold_up():
    frame = rule_data.to_dated_frame(rule_data.make_independent_items(0, 2000, 6).to_numpy())
    frame[1] |= frame[0]
    frame[3] |= frame[2] & (np.arange(2000) < 1400)
    result = fm.mine_rules(frame, min_confidence=0.7)
    holdout = fm.hold_out_rules(result)
    assert holdout.split == frame.index[1400]
    assert holdout.table.index.equals(result.rules.index)
    assert (len(holdout.rediscovered), holdout.n_held_up) == (2, 1)
    faded = holdout.rediscovered.set_index("consequent").loc[3]
    later = frame[1400:].loc[lambda rows: rows[2], 3]
    interval = stats.binomtest(later.sum(), len(later)).proportion_ci(method="wilson")
    assert (faded.held_confidence, faded.held_count) == (later.mean(), len(later))
    assert (faded.held_low, faded.held_high) == pytest.approx(tuple(interval), abs=0.01)


def test_holding_out_without_rules_or_baskets():
    assert fm.hold_out_rules(
        fm.mine_rules(rule_data.make_independent_items(0), min_confidence=1)
    ).table.empty
    with pytest.raises(fm.InputError, match="Each part needs"):
        fm.hold_out_rules(fm.mine_rules([["a", "b"]] * 4))


@pytest.mark.parametrize("rates", [(0.02, 0.03), (0.1, 0.3), (0.5, 0.5), (0.8, 0.7)])
def test_stratified_tail_is_close_to_the_exact_convolution(rates):
    total = np.array([400, 300, 120, 60, 20])
    given, outcome = (np.ceil(total * rate * np.linspace(0.8, 1.2, 5)) for rate in rates)
    exact = np.ones(1)
    for margins in zip(total, given.astype(int), outcome.astype(int), strict=True):
        exact = np.convolve(exact, stats.hypergeom.pmf(np.arange(margins[0] + 1), *margins))
    counts = np.arange(len(exact))
    mean, variance, third = compute_cumulants(total[None], given[None], outcome[None])
    assert [mean[0], variance[0], third[0]] == pytest.approx(
        [counts @ exact, (counts - mean) ** 2 @ exact, (counts - mean) ** 3 @ exact], abs=1e-6
    )
    tail = exact[::-1].cumsum()[::-1]
    indices = np.flatnonzero((tail < 0.05) & (tail > 1e-9))
    ones = np.ones(len(indices))
    ratios = compute_upper_tail(indices - mean, variance * ones, third * ones) / tail[indices]
    assert ratios.min() > 0.9
    assert ratios.max() < 10


def test_size_test_partitions_the_rules_and_the_funnel_has_both_counts():
    frame = rule_data.plant_rule(rule_data.make_size_only_baskets(0), 0, 0.5)
    passed, failed, either = (
        fm.mine_rules(frame, min_confidence=0.3, size_test=option)
        for option in ("passed", "failed", "any")
    )
    assert ((0,), 1) in get_rule_set(passed) <= {((0,), 1), ((1,), 0)}
    assert get_rule_set(failed) == get_rule_set(either) - get_rule_set(passed)
    assert passed.confounded_count == len(failed.rules) > 20
    for result in (passed, failed, either):
        assert result.funnel.iloc[-2:].tolist() == [len(either.rules), len(passed.rules)]


def test_hold_out_also_tests_at_equal_basket_size():
    frame = rule_data.make_size_only_baskets(0, 6000)
    stratified, marginal = (
        fm.hold_out_rules(fm.mine_rules(frame, None, 0.2, 2, size_test=option))
        for option in ("failed", "any")
    )
    assert stratified.rediscovered.held_up.mean() < 0.06
    assert marginal.rediscovered.held_up.mean() > 0.8


def test_market_days_keep_only_the_pair_with_a_link_of_its_own():
    market = rule_data.make_one_factor_market(0, pair_correlation=0.7)
    result = fm.mine_rules(fm.market_baskets(market), min_confidence=0.3, max_items=2)
    assert ((("S0 up",), "S1 up")) in get_rule_set(result)
    assert {item.split()[0] for (item,) in result.rules.antecedent} == {"S0", "S1"}
    assert result.confounded_count > 50


def test_duplicating_rows_changes_no_rule():
    rows = rule_data.correlate_columns(rule_data.make_duplicated_rows(0), 0.5)
    repeated, distinct = (
        fm.mine_rules(fm.table_baskets(table), 0.05, 0.4) for table in (rows, rows.iloc[:300])
    )
    assert len(repeated.rules) == len(distinct.rules) > 0
    np.testing.assert_allclose(np.log(repeated.rules.p_value), np.log(distinct.rules.p_value), 0.1)


def test_design_effect_is_moultons_factor():
    rng, group_size, correlation = np.random.default_rng(0), 10, 0.5
    groups = np.repeat(np.arange(4000), group_size)
    dependence = RowDependence(groups, None)
    first, second = (
        dependence.compute_loadings(rng.normal(size=4000)[groups] + rng.normal(size=len(groups)))
        for _ in range(2)
    )
    assert first @ second == pytest.approx((group_size - 1) * correlation**2, rel=0.08)


def test_table_structure_can_be_overruled():
    panel = rule_data.make_panel(0)
    assert not rule_data.has_significant_rule(fm.table_baskets(panel))
    assert rule_data.has_significant_rule(
        fm.table_baskets(panel, columns=list("abcde"), entity=False, date=False)
    )


def test_hold_out_keeps_each_entity_in_one_part():
    table = pd.DataFrame({"customer_id": np.repeat([f"C{index}" for index in range(100)], 7)})
    table[["a", "b"]] = np.random.default_rng(0).normal(size=(100, 2)).repeat(7, axis=0)
    rules = fm.mine_rules(fm.table_baskets(table), min_confidence=0, screen=False)
    assert set(fm.hold_out_rules(rules).table.held_count % 7) == {0}


def test_lift_bound_is_the_largest_upper_wilson_limit():
    frame = rule_data.make_independent_items(0, 400, 4, 0.5)
    candidates = fm.mine_rules(frame, min_confidence=0, screen=False).rules
    expected = max(
        stats.binomtest(rule["count"], rule.antecedent_count).proportion_ci(method="wilson").high
        / rule.base_rate
        for _, rule in candidates.iterrows()
    )
    assert fm.mine_rules(frame, min_confidence=0).max_lift_bound == pytest.approx(expected)


def test_screening_mined_rules_equals_mining_with_the_screen():
    candidates = fm.mine_rules(fm.load_baskets(), screen=False)
    screened = candidates.screen(size_test="any")
    expected = fm.mine_rules(candidates.baskets, size_test="any")
    assert 0 < len(screened.rules) < len(candidates.rules)
    pd.testing.assert_frame_equal(screened.rules, expected.rules)
    pd.testing.assert_series_equal(screened.funnel, expected.funnel)
    with pytest.raises(fm.InputError, match="screened already"):
        screened.screen()
