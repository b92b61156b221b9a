"""Grow and prune a decision tree on the 14 weather days of Quinlan (1986).

ID3, C4.5, CART and CHAID are written out in order to teach them: the lab shows every candidate
split.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter
from finml_core.stats.inference import ALPHA

TREE_SPLIT = NumberParameter(
    "split", "Split", 1, 1, 6, help="A finished tree stays at its last split."
)
LEAF_COST = NumberParameter(
    "prune",
    "Pruning: cost of a leaf",
    0.0,
    0.0,
    2.0,
    0.25,
    "A branch stays only if it saves more than this many errors for each leaf that it adds.",
)

Day = Mapping[str, str]
_FEATURES = ("Outlook", "Temperature", "Humidity", "Wind")
_DAYS: tuple[Day, ...] = tuple(
    dict(zip((*_FEATURES, "Play"), day.split(), strict=True))
    for day in (
        "sunny hot high weak no",
        "sunny hot high strong no",
        "overcast hot high weak yes",
        "rain mild high weak yes",
        "rain cool normal weak yes",
        "rain cool normal strong no",
        "overcast cool normal strong yes",
        "sunny mild high weak no",
        "sunny cool normal weak yes",
        "rain mild normal weak yes",
        "sunny mild normal strong yes",
        "overcast mild high strong yes",
        "overcast hot normal weak yes",
        "rain mild high strong no",
    )
)
Group = tuple[str, ...]  # the categories that go down one branch
ClassCounts = Mapping[str, tuple[int, int]]  # each category's numbers of yes and of no


@dataclass(frozen=True)
class Split:
    """A feature's branches and their score (higher is better). Only CHAID has a test."""

    groups: tuple[Group, ...]
    score: float
    chi_square: float | None = None
    p_value: float | None = None


def _split_by_gain(class_counts: ClassCounts) -> Split:
    groups = tuple((category,) for category in class_counts)
    return Split(
        groups, _compute_impurity_decrease(_compute_entropy, _pool_counts(class_counts, groups))
    )


def _split_by_gain_ratio(class_counts: ClassCounts) -> Split:
    split = _split_by_gain(class_counts)
    return Split(
        split.groups,
        split.score / _compute_entropy([sum(counts) for counts in class_counts.values()]),
    )


def _split_by_gini(class_counts: ClassCounts) -> Split:
    partitions = [
        (left, tuple(category for category in class_counts if category not in left))
        for size in range(1, len(class_counts) // 2 + 1)
        for left in combinations(class_counts, size)
    ]
    splits = [
        Split(groups, _compute_impurity_decrease(_compute_gini, _pool_counts(class_counts, groups)))
        for groups in partitions
    ]
    return max(splits, key=_round_score)


def _split_by_chi_square(class_counts: ClassCounts) -> Split:
    """Merge the most similar pair of categories until all differ or two remain (Kass's method).

    The score is −log10 of the p-value, which is first multiplied by the number of ways in which
    unordered categories could have been merged into that many groups.
    """
    from scipy.special import stirling2

    groups: list[Group] = [(category,) for category in class_counts]
    while len(groups) > 2:
        p_values = {
            pair: _compute_chi_square(_pool_counts(class_counts, pair))[1]
            for pair in combinations(groups, 2)
        }
        first, second = max(p_values, key=p_values.__getitem__)
        if p_values[first, second] <= ALPHA:
            break
        groups = [
            first + second if group == first else group for group in groups if group != second
        ]
    statistic, p = _compute_chi_square(_pool_counts(class_counts, groups))
    partition_count = stirling2(len(class_counts), len(groups), exact=True)
    p = min(1.0, p * int(partition_count))
    return Split(tuple(groups), abs(math.log10(p)), statistic, p)


SPLITTERS: MethodRegistry[MethodSpec] = MethodRegistry(
    "method",
    "Method",
    MethodSpec("id3", "ID3: information gain", _split_by_gain, "information gain"),
    MethodSpec("c45", "C4.5 and C5.0: gain ratio", _split_by_gain_ratio, "gain ratio"),
    MethodSpec("cart", "CART: Gini, two branches", _split_by_gini, "fall in Gini"),
    MethodSpec("chaid", "CHAID: chi-square", _split_by_chi_square, "adjusted p-value"),
)


def _round_score(split: Split) -> float:
    """Round the score, so that floating-point error does not break a tie."""
    return round(split.score, 12)


def _pool_counts(class_counts: ClassCounts, groups: Iterable[Group]) -> list[tuple[int, int]]:
    return [
        (
            sum(class_counts[category][0] for category in group),
            sum(class_counts[category][1] for category in group),
        )
        for group in groups
    ]


def _compute_entropy(counts: Sequence[int]) -> float:
    total = sum(counts)
    return sum(count / total * math.log2(total / count) for count in counts if count)


def _compute_gini(counts: Sequence[int]) -> float:
    return 1 - sum(count**2 for count in counts) / sum(counts) ** 2


def _compute_impurity_decrease(
    impurity: Callable[[Sequence[int]], float], branches: list[tuple[int, int]]
) -> float:
    parent = [sum(column) for column in zip(*branches, strict=True)]
    child_impurity = sum(sum(branch) * impurity(branch) for branch in branches) / sum(parent)
    return max(0.0, impurity(parent) - child_impurity)


def _compute_chi_square(branches: list[tuple[int, int]]) -> tuple[float, float]:
    """Return Pearson's statistic and p-value: for two classes, rows × relative Gini decrease."""
    from scipy.special import chdtrc

    parent = [sum(column) for column in zip(*branches, strict=True)]
    statistic = (
        sum(parent) * _compute_impurity_decrease(_compute_gini, branches) / _compute_gini(parent)
        if all(parent)
        else 0.0
    )
    return statistic, float(chdtrc(len(branches) - 1, statistic))


@dataclass(frozen=True, eq=False)
class TreeNode:
    """``candidates`` holds each feature's split of this node, best first. A leaf has none."""

    parent: int  # an index into the tree's nodes, or −1
    branch: Group
    yes: int
    no: int
    candidates: Mapping[str, Split]

    @property
    def feature(self) -> str:
        return next(iter(self.candidates), "")

    @property
    def tied_features(self) -> list[str]:
        """The features that share the best score. The earliest column is the one used."""
        best = _round_score(self.candidates[self.feature])
        return [name for name, split in self.candidates.items() if _round_score(split) == best]

    @property
    def prediction(self) -> str:
        return "yes" if self.yes >= self.no else "no"


@dataclass(frozen=True, eq=False)
class WeatherTree:
    """A fully grown tree, and the scores of its pruned subtree.

    Attributes
    ----------
    method
        A key of ``SPLITTERS``.
    nodes
        All nodes, depth first.
    cut
        Indices of the nodes that pruning removes.
    leaf_count
        Number of leaves after pruning.
    training_correct
        Number of days classified correctly.
    leave_one_out_correct
        The same, by trees grown and pruned without the day in question.
    majority_correct
        The same, by the majority class.
    days
        Number of days.
    """

    method: str
    nodes: tuple[TreeNode, ...]
    cut: frozenset[int]
    leaf_count: int
    training_correct: int
    leave_one_out_correct: int
    majority_correct: int
    days: int

    @property
    def splits(self) -> list[int]:
        """The indices of the internal nodes, in the order in which they are split."""
        return [index for index, node in enumerate(self.nodes) if node.candidates]

    def get_split_node(self, split: int) -> int:
        """Return the node of split number ``split`` (from 1), or of the last if there are fewer."""
        return self.splits[: TREE_SPLIT.check(split)][-1]


def weather_days() -> pd.DataFrame:
    """Return Quinlan's weather data.

    Returns
    -------
    DataFrame
        14 days × four categorical features and the target, ``Play``.
    """
    return pd.DataFrame(list(_DAYS), index=pd.RangeIndex(1, len(_DAYS) + 1, name="Day"))


def grow_weather_tree(*, method: str = "id3", leaf_cost: float = 0.0) -> WeatherTree:
    """Grow a tree until every leaf is pure, then minimize errors + ``leaf_cost`` × leaves.

    Parameters
    ----------
    method
        ``"id3"``, ``"c45"``, ``"cart"`` or ``"chaid"``.
    leaf_cost
        Cost of a leaf, in errors, from 0 to 2.

    Returns
    -------
    WeatherTree
        The nodes with their candidate splits, and the pruned tree's scores.

    Examples
    --------
    >>> grow_weather_tree().nodes[0].feature
    'Outlook'
    """
    splitter, leaf_cost = SPLITTERS.get_method(method), LEAF_COST.check(leaf_cost)
    nodes = _grow_tree(_DAYS, splitter)
    cut = _prune_tree(nodes, leaf_cost)
    leave_one_out_correct = 0
    for index, day in enumerate(_DAYS):
        held_out_tree = _grow_tree(_DAYS[:index] + _DAYS[index + 1 :], splitter)
        leave_one_out_correct += _is_correct(
            held_out_tree, _prune_tree(held_out_tree, leaf_cost), day
        )
    remaining = set(range(len(nodes))) - cut
    return WeatherTree(
        method=splitter.key,
        nodes=tuple(nodes),
        cut=cut,
        leaf_count=len(remaining - {nodes[index].parent for index in remaining}),
        training_correct=sum(_is_correct(nodes, cut, day) for day in _DAYS),
        leave_one_out_correct=leave_one_out_correct,
        majority_correct=max(nodes[0].yes, nodes[0].no),
        days=len(_DAYS),
    )


def _grow_tree(days: Sequence[Day], splitter: MethodSpec) -> list[TreeNode]:
    nodes: list[TreeNode] = []

    def add_node(node_days: Sequence[Day], parent: int, branch: Group) -> None:
        yes, no = _count_classes(node_days)
        splits: dict[str, Split] = {}
        for feature in _FEATURES if yes and no else ():
            categories = dict.fromkeys(day[feature] for day in node_days)
            if len(categories) > 1:
                splits[feature] = splitter(
                    {
                        c: _count_classes([day for day in node_days if day[feature] == c])
                        for c in categories
                    }
                )
        ranked = dict(sorted(splits.items(), key=lambda item: -_round_score(item[1])))
        index, node = len(nodes), TreeNode(parent, branch, yes, no, ranked)
        nodes.append(node)
        for group in ranked[node.feature].groups if ranked else ():
            add_node([day for day in node_days if day[node.feature] in group], index, group)

    add_node(days, -1, ())
    return nodes


def _count_classes(days: Sequence[Day]) -> tuple[int, int]:
    yes = sum(day["Play"] == "yes" for day in days)
    return yes, len(days) - yes


def _prune_tree(nodes: Sequence[TreeNode], leaf_cost: float) -> frozenset[int]:
    """Return the nodes that cost-complexity pruning removes. Ties favor the smaller tree."""
    subtree_costs = [0.0] * len(nodes)
    leaves = set()
    for index, node in reversed(list(enumerate(nodes))):
        cost = min(node.yes, node.no) + leaf_cost
        if node.candidates and subtree_costs[index] < cost:
            cost = subtree_costs[index]
        else:
            leaves.add(index)
        if index:
            subtree_costs[node.parent] += cost
    cut: set[int] = set()
    for index, node in enumerate(nodes):
        if node.parent in leaves or node.parent in cut:
            cut.add(index)
    return frozenset(cut)


def _is_correct(nodes: Sequence[TreeNode], cut: frozenset[int], day: Day) -> bool:
    """Classify ``day``. If its category has no branch, use the prediction of that node."""
    current = 0
    for index, node in enumerate(nodes):
        if (
            node.parent == current
            and index not in cut
            and day[nodes[current].feature] in node.branch
        ):
            current = index
    return nodes[current].prediction == day["Play"]
