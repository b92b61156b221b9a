from fractions import Fraction
from itertools import combinations

import pytest

import finml_core as fm
from finml_core.labs.apriori import BASKETS, FREQUENT, ITEMS, PRUNED, apriori_by_hand


def count_baskets(items):
    return len([basket for basket in BASKETS if all(item in basket for item in items)])


def test_the_worked_rule_has_lift_below_one():
    rule = apriori_by_hand().worked_rule
    assert (rule.antecedent, rule.consequent) == (("Bread", "Milk"), "Beer")
    assert (rule.support, rule.confidence, rule.lift) == tuple(map(Fraction, ["1/5", "1/3", "5/9"]))


def test_level_three_by_hand():
    table = apriori_by_hand(min_count=2).itemsets.query("size == 3 and fate != 'unbuilt'")
    assert dict(zip(table["itemset"].map(" ".join), table["fate"], strict=True)) == {
        "Bread Milk Diapers": "rare",
        "Bread Milk Beer": "rare",
        "Bread Diapers Beer": "frequent",
        "Milk Diapers Beer": "frequent",
        "Milk Diapers Cola": "pruned",
        "Milk Beer Cola": "pruned",
    }


@pytest.mark.parametrize("min_count", [1, 2, 3, 4])
def test_frequent_itemsets_match_brute_force(min_count):
    table = apriori_by_hand(min_count=min_count).itemsets.set_index("itemset")
    itemsets = [itemset for size in range(1, 6) for itemset in combinations(ITEMS, size)]
    expected = {
        itemset: count_baskets(itemset)
        for itemset in itemsets
        if count_baskets(itemset) >= min_count
    }
    assert table.loc[table["fate"] == FREQUENT, "count"].to_dict() == expected
    pruned = table[table["fate"] == PRUNED]
    assert pruned["count"].isna().all()
    for itemset, subset in pruned["rare_subset"].items():
        assert set(subset) < set(itemset)
        assert count_baskets(subset) < min_count


@pytest.mark.parametrize("min_count", [1, 2, 3, 4])
@pytest.mark.parametrize("confidence", [0, 0.5, 0.75, 1])
def test_rules_match_the_miner(min_count, confidence):
    search = apriori_by_hand(min_count=min_count, min_confidence=confidence)
    mined = fm.mine_rules(BASKETS, min_count / 5, confidence, max_items=None, screen=False).rules

    def describe_rule(rule):
        measures = (
            round(float(measure), 6) for measure in (rule.support, rule.confidence, rule.lift)
        )
        return sorted(rule.antecedent), rule.consequent, *measures

    assert sorted(map(describe_rule, search.rules)) == sorted(
        map(describe_rule, mined.itertuples())
    )
    # The smallest p-value that five baskets allow is 1 / C(5, 2).
    assert search.significant_rule_count == 0


def test_zero_min_count_raises():
    with pytest.raises(fm.InputError, match="from 1 to 4"):
        apriori_by_hand(min_count=0)
