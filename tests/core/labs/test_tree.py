import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.tree import DecisionTreeClassifier

from finml_core.errors import InputError
from finml_core.labs.tree import SPLITTERS, TREE_SPLIT, grow_weather_tree, weather_days


def get_root_candidates(method):
    return grow_weather_tree(method=method).nodes[0].candidates


def test_the_four_gains_are_quinlans():
    published = {"Outlook": 246, "Humidity": 151, "Wind": 48, "Temperature": 29}
    assert {
        name: math.floor(1000 * s.score) for name, s in get_root_candidates("id3").items()
    } == published


@pytest.mark.parametrize("method", ["id3", "c45"])
def test_the_tree_is_quinlans(method):
    nodes = grow_weather_tree(method=method).nodes
    assert [(*node.branch, node.feature or node.prediction) for node in nodes] == [
        ("Outlook",),
        ("sunny", "Humidity"),
        ("high", "no"),
        ("normal", "yes"),
        ("overcast", "yes"),
        ("rain", "Wind"),
        ("weak", "yes"),
        ("strong", "no"),
    ]


def test_gain_ratios_divide_by_the_entropy_of_the_branch_sizes():
    ratios = get_root_candidates("c45")
    assert ratios["Outlook"].score == pytest.approx(0.24675 / 1.5774, abs=1e-4)
    assert ratios["Wind"].score == pytest.approx(0.04813 / 0.9852, abs=1e-4)


def test_cart_agrees_with_scikit_learn():
    # With at most three categories, every division into two is one dummy against the rest.
    days = weather_days()
    dummies, play = pd.get_dummies(days.drop(columns="Play")), days["Play"]
    model = DecisionTreeClassifier(random_state=0).fit(dummies, play)
    fitted, tree = model.tree_, grow_weather_tree(method="cart")
    children = [fitted.children_left[0], fitted.children_right[0]]
    decrease = fitted.impurity[0] - fitted.impurity[children] @ fitted.n_node_samples[children] / 14
    assert get_root_candidates("cart")["Outlook"].score == pytest.approx(decrease)
    sizes = sorted(node.yes + node.no for node in tree.nodes)
    assert sizes == sorted(fitted.n_node_samples)
    model = DecisionTreeClassifier(random_state=0, max_depth=2).fit(dummies, play)
    pruned = grow_weather_tree(method="cart", leaf_cost=1)
    assert (pruned.leaf_count, pruned.training_correct) == (
        3,
        round(14 * model.score(dummies, play)),
    )


def test_chaid_merges_outlook_and_adjusts_its_p_value():
    splits = get_root_candidates("chaid")
    assert next(iter(splits)) == "Humidity"
    assert splits["Outlook"].groups == (("sunny", "rain"), ("overcast",))
    merged = chi2_contingency([[5, 5], [4, 0]], correction=False)
    assert splits["Outlook"].p_value == pytest.approx(3 * merged.pvalue)
    assert merged.pvalue < splits["Humidity"].p_value < splits["Outlook"].p_value


@pytest.mark.parametrize("seed", range(5))
def test_chaid_keeps_categories_that_differ(seed):
    yes = np.random.default_rng(seed).binomial(100, [0.1, 0.5, 0.9]).tolist()
    class_counts = {name: (count, 100 - count) for name, count in zip("abc", yes, strict=True)}
    split = SPLITTERS["chaid"](class_counts)
    expected = chi2_contingency(list(class_counts.values()))
    assert len(split.groups) == 3
    assert split.chi_square == pytest.approx(expected.statistic)
    assert math.log(split.p_value) == pytest.approx(math.log(expected.pvalue))


@pytest.mark.parametrize("method", SPLITTERS)
@pytest.mark.parametrize("cost", [0, 0.5, 1.25, 1.5])
def test_pruning_finds_the_cheapest_of_all_subtrees(method, cost):
    tree = grow_weather_tree(method=method, leaf_cost=cost)

    def list_subtree_costs(index):
        node = tree.nodes[index]
        costs = [(0, 0)] if node.candidates else []
        for child in (i for i, other in enumerate(tree.nodes) if other.parent == index):
            costs = [(a + c, b + d) for a, b in costs for c, d in list_subtree_costs(child)]
        return [(min(node.yes, node.no), 1), *costs]

    best = min(list_subtree_costs(0), key=lambda costs: (costs[0] + cost * costs[1], costs[1]))
    assert (14 - tree.training_correct, tree.leaf_count) == best
    assert len(tree.splits) <= TREE_SPLIT.high


@pytest.mark.parametrize("method", SPLITTERS)
def test_leave_one_out_accuracy_is_below_training_accuracy(method):
    full = grow_weather_tree(method=method)
    assert full.leave_one_out_correct < full.training_correct == 14
    # A single leaf predicts yes whichever day is left out, and nine days are yes.
    assert grow_weather_tree(method=method, leaf_cost=2).leave_one_out_correct == 9


def test_a_finished_tree_stays_at_its_last_split():
    tree = grow_weather_tree()
    assert [tree.get_split_node(split) for split in range(1, 7)] == [0, 1, 5, 5, 5, 5]


@pytest.mark.parametrize("options", [{"method": "oak"}, {"leaf_cost": -1}])
def test_invalid_options_raise(options):
    with pytest.raises(InputError):
        grow_weather_tree(**options)
