"""Decision trees, bagging and random forests."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from finml_core.methods import NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.wrappers import (
    compute_base_rates,
    handle_degenerate_target,
    smooth_probabilities,
)
from finml_core.stats.metrics import compute_losses

# Cost-complexity parameters, as shares of the root's impurity.
_PRUNING_ALPHAS = np.geomspace(1.0, 1e-4, 25)
_SINGLE_SPLIT_MIN_ROWS = 3000  # a larger dataset validates the pruning on one split


def choose_leaf_size(dataset: Dataset, min_leaf: int | None, sqrt_factor: float) -> int:
    """Return ``min_leaf``, or else ``sqrt_factor`` times the root of the row count."""
    return min_leaf or max(2, round(sqrt_factor * len(dataset) ** 0.5))


def _compute_node_values(tree: Any, dataset: Dataset) -> np.ndarray:
    """Return each node's prediction as a leaf, for a tree that was fitted to ``dataset``."""
    nodes = tree.tree_
    if not dataset.n_classes:
        return nodes.value[:, 0, 0]
    shares = np.zeros((nodes.node_count, dataset.n_classes))
    shares[:, tree.classes_] = nodes.value[:, 0]
    return smooth_probabilities(shares, nodes.n_node_samples[:, None], compute_base_rates(dataset))


def _compute_pruned_losses(tree: Any, train: Dataset, validation: Dataset) -> np.ndarray:
    """Return the validation loss at each of ``_PRUNING_ALPHAS``, from one fit and one pass."""
    nodes = tree.fit(train.x, train.y, train.weights).tree_
    row, node = tree.decision_path(validation.x).nonzero()
    row_losses = compute_losses(validation.y[row], _compute_node_values(tree, train)[node])
    if validation.weights is not None:
        row_losses = row_losses * validation.weights[row]
    loss = np.tile(np.bincount(node, row_losses, nodes.node_count)[:, None], len(_PRUNING_ALPHAS))
    risk = nodes.impurity * nodes.weighted_n_node_samples
    cost = risk[:, None] + _PRUNING_ALPHAS * risk[0]
    for parent in np.flatnonzero(nodes.children_left >= 0)[::-1]:
        left, right = nodes.children_left[parent], nodes.children_right[parent]
        keeps_split = cost[left] + cost[right] < cost[parent]
        for table in (cost, loss):
            table[parent, keeps_split] = (table[left] + table[right])[keeps_split]
    return loss[0]


def _compute_root_impurity(dataset: Dataset) -> float:
    if dataset.n_classes:
        counts = np.bincount(dataset.y, dataset.weights)
        return float(1 - ((counts / counts.sum()) ** 2).sum())
    mean = np.average(dataset.y, weights=dataset.weights)
    return float(np.average((dataset.y - mean) ** 2, weights=dataset.weights))


def _fit_tree(
    dataset: Dataset, max_depth: int, min_leaf: int | None, pruning: float | None
) -> FittedEstimator:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    leaf_size = choose_leaf_size(dataset, min_leaf, 0.5)
    tree_class = DecisionTreeClassifier if dataset.n_classes else DecisionTreeRegressor
    make_tree = partial(
        tree_class, max_depth=max_depth, min_samples_leaf=leaf_size, random_state=dataset.seed
    )
    fitted_params: dict[str, Any] = {} if min_leaf else {"min_leaf": leaf_size}
    if pruning is None:
        folds = (
            dataset.make_inner_splits()[-1:]
            if len(dataset) >= _SINGLE_SPLIT_MIN_ROWS
            else dataset.make_inner_splits()
        )
        scores = [
            _compute_pruned_losses(make_tree(), dataset.take(fold.train), dataset.take(fold.test))
            for fold in folds
        ]
        pruning = 0.01
        if scores:
            # Several alphas give the same subtree. The middle one generalises best.
            total = np.sum(scores, axis=0)
            best = np.flatnonzero(total == total.min())
            pruning = float(_PRUNING_ALPHAS[best[len(best) // 2]])
        fitted_params["pruning"] = pruning
    tree = make_tree(ccp_alpha=pruning * _compute_root_impurity(dataset)).fit(
        dataset.x, dataset.y, dataset.weights
    )
    by_node = _compute_node_values(tree, dataset)
    fitted_params["leaves"] = int(tree.get_n_leaves())
    return FittedEstimator(
        tree, fitted_params, predict_function=lambda new_data: by_node[tree.apply(new_data.x)]
    )


def _compute_oob_loss(forest: Any, dataset: Dataset) -> float | None:
    """Return the mean out-of-bag loss. Unlike ``oob_score``, it skips rows that every tree drew."""
    x = np.ascontiguousarray(dataset.x, np.float32)
    total, votes = np.zeros((len(dataset), dataset.n_classes or 1)), np.zeros(len(dataset))
    for tree, bootstrap_rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        oob_rows = np.flatnonzero(np.bincount(bootstrap_rows, minlength=len(dataset)) == 0)
        predict = tree.predict_proba if dataset.n_classes else tree.predict
        total[oob_rows] += predict(x[oob_rows], check_input=False).reshape(-1, total.shape[1])
        votes[oob_rows] += 1
    if not (has_votes := votes > 0).any():
        return None
    mean = total[has_votes] / votes[has_votes, None]
    predicted = (
        smooth_probabilities(mean, len(dataset), compute_base_rates(dataset))
        if dataset.n_classes
        else mean[:, 0]
    )
    return float(compute_losses(dataset.y[has_votes], predicted).mean())


def _choose_forest_defaults(dataset: Dataset, *, is_bagging: bool) -> dict[str, Any]:
    """Return the options that the user left empty. Small samples give less correlated trees."""
    row_count, width = dataset.x.shape
    defaults = {
        "trees": 160 if row_count <= 2000 and not dataset.is_dated else 60,
        "min_leaf": choose_leaf_size(dataset, None, 0.1 if dataset.n_classes else 0.25),
        "row_share": min(1.0, 25 / row_count**0.5),
        "feature_share": width**-0.5 if dataset.n_classes else 1 / 3,
    }
    if is_bagging:
        defaults |= {"trees": 40, "row_share": 1.0}
    if dataset.is_market:  # each year needs a refit, and small leaves would fit only noise
        leaf_size = choose_leaf_size(dataset, None, 0.15 if dataset.is_volatility else 0.5)
        defaults |= {"trees": 30, "min_leaf": leaf_size, "row_share": min(1.0, 15 / row_count**0.5)}
    return defaults


@handle_degenerate_target
def _fit_forest(dataset: Dataset, *, is_bagging: bool, **options: Any) -> FittedEstimator:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    defaults = _choose_forest_defaults(dataset, is_bagging=is_bagging)
    fitted_params = {key: defaults[key] for key, value in options.items() if value is None}
    options |= fitted_params
    forest = (RandomForestClassifier if dataset.n_classes else RandomForestRegressor)(
        options["trees"],
        min_samples_leaf=options["min_leaf"],
        max_features=max(1, round(options.get("feature_share", 1) * dataset.x.shape[1])),
        max_samples=max(2, round(options["row_share"] * len(dataset))),
        random_state=dataset.seed,
    ).fit(dataset.x, dataset.y, dataset.weights)
    is_independent = not dataset.is_dated and dataset.fold_groups is None
    return FittedEstimator(
        forest, fitted_params, _compute_oob_loss(forest, dataset) if is_independent else None
    )


DEPTH = NumberParameter("max_depth", "Maximum depth", 3, 1, 16)
_LEAF = NumberParameter(
    "min_leaf",
    "Minimum leaf size",
    None,
    1,
    10_000,
    help="By default it grows with the square root of the number of rows.",
)
_PRUNING = NumberParameter(
    "pruning",
    "Pruning",
    None,
    0.0,
    1.0,
    0.001,
    "The share of the impurity that each further leaf must remove. By default it is validated.",
)
_TREES = NumberParameter(
    "trees", "Trees", None, 1, 1000, help="By default 30 on a market, and 40 to 160 on a table."
)
_ROW_SHARE = NumberParameter(
    "row_share",
    "Row subsample",
    None,
    0.01,
    1.0,
    0.05,
    "The share of the n rows that each tree draws. By default 15√n rows on a market. On a table, "
    "25√n for a forest and n for bagging.",
)
FEATURE_SHARE = NumberParameter(
    "feature_share",
    "Feature subsample",
    None,
    0.01,
    1.0,
    0.05,
    "The share of features tried at each split. By default the square root of their number for "
    "classes, and a third for values.",
)

SPECS = (
    ModelSpec(
        "tree",
        "Decision tree",
        _fit_tree,
        "A short sequence of yes-or-no questions about the features, pruned to those that pay.",
        (replace(DEPTH, default=4), _LEAF, _PRUNING),
        grid={"max_depth": (2, 4, 6), "min_leaf": (5, 50)},
        subsamples_markets=True,
        fit_seconds=0.15,
        time_exponent=1.1,
    ),
    ModelSpec(
        "bagging",
        "Bagged trees",
        partial(_fit_forest, is_bagging=True),
        "The average of deep trees, each grown on a bootstrap sample of the rows.",
        (_TREES, _LEAF, _ROW_SHARE),
        grid={"min_leaf": (5, 25, 100)},
        fit_seconds=3.0,
        market_cost_share=0.15,
        time_exponent=1.1,
        max_rows=50_000,
    ),
    ModelSpec(
        "random_forest",
        "Random forest",
        partial(_fit_forest, is_bagging=False),
        "Bagged trees that may use only a random few of the features at each split.",
        (_TREES, _LEAF, _ROW_SHARE, FEATURE_SHARE),
        grid={"min_leaf": (5, 25, 100), "feature_share": (0.2, 0.6)},
        fit_seconds=0.6,
        market_cost_share=0.3,
        max_rows=200_000,
    ),
)
