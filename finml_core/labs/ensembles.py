"""Error curves of a tree, bagging, a random forest and boosting, on a known boundary."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from finml_core.labs.plane import GRID_SIZE, PlaneData, compute_mcnemar_p_value, split_plane
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.models.dataset import Dataset
from finml_core.models.estimators import MODELS
from finml_core.progress import track_progress
from finml_core.threads import limit_openmp_threads

ROUND_COUNT = 100
_TRAIN_SIZE, _TEST_SIZE = 300, 3000

METHOD = ChoiceParameter(
    "method",
    "Method",
    "forest",
    {"tree": "One tree", "bagging": "Bagging", "forest": "Forest", "boosting": "Boosting"},
)
ROUND = NumberParameter(
    "round",
    "Round",
    50,
    1,
    ROUND_COUNT,
    help="One more split for the tree, one more tree for the rest.",
)
NOISE = ChoiceParameter("noise", "Labels flipped at random", 10, {0: "None", 10: "10%", 25: "25%"})


@dataclass(frozen=True, eq=False)
class EnsembleCurves:
    """Each method's errors and scores after every round.

    Attributes
    ----------
    plane
        The data.
    truth
        The true boundary's second feature, indexed by the first.
    bayes_error
        The true boundary's expected error rate.
    training_error, test_error
        Error rates, rounds × methods.
    misclassified
        By method: a mask of rounds × test rows.
    score
        By method: rounds × grid y × grid x, from −1 to 1.
    """

    plane: PlaneData
    truth: pd.Series
    bayes_error: float
    training_error: pd.DataFrame
    test_error: pd.DataFrame
    misclassified: dict[str, np.ndarray]
    score: dict[str, np.ndarray]

    def standing(self, method: str, after: int) -> EnsembleComparison:
        """Compare ``method`` with the tree (or the tree with the forest) at round ``after``."""
        method, after = METHOD.check(method), ROUND.check(after)
        baseline = "forest" if method == "tree" else "tree"
        test = self.test_error.loc[after]
        return EnsembleComparison(
            method,
            after,
            baseline,
            float(self.training_error[method].loc[after]),
            float(test[method]),
            float(test[baseline]),
            compute_mcnemar_p_value(
                self.misclassified[method][after - 1], self.misclassified[baseline][after - 1]
            ),
        )


@dataclass(frozen=True, eq=False)
class EnsembleComparison:
    """Error rates at one round. ``p_value`` is McNemar's, for the two test errors."""

    method: str
    round_number: int
    baseline: str
    training_error: float
    test_error: float
    baseline_error: float
    p_value: float


def _compute_true_boundary(x: np.ndarray) -> np.ndarray:
    return 0.5 * np.sin(np.pi * x) + 0.3 * x


def _predict_tree_stages(train: Dataset, x: np.ndarray) -> np.ndarray:
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(max_leaf_nodes=ROUND_COUNT + 1, random_state=train.seed)
    nodes = tree.fit(train.x, train.y).tree_
    # The best split is made first, and split r adds nodes 2r - 1 and 2r. So a row's leaf after
    # r splits is the last node on its path that is numbered 2r or less.
    row, node = tree.decision_path(x).nonzero()
    node_by_split = np.zeros((ROUND_COUNT + 1, len(x)), int)
    node_by_split[(node + 1) // 2, row] = node
    return nodes.value[:, 0, 1][np.maximum.accumulate(node_by_split)[1:]]


def _predict_forest_stages(model: str, train: Dataset, x: np.ndarray) -> np.ndarray:
    forest = MODELS[model](train, trees=ROUND_COUNT, min_leaf=1, row_share=1.0).estimator
    probabilities = [tree.predict_proba(x)[:, 1] for tree in forest.estimators_]
    return np.cumsum(probabilities, axis=0) / np.arange(1, ROUND_COUNT + 1)[:, None]


def _predict_boosting_stages(train: Dataset, x: np.ndarray) -> np.ndarray:
    fitted = MODELS["gradient_boosting"](
        train, rounds=ROUND_COUNT, learning_rate=0.3, max_depth=3, feature_share=1.0
    )
    with limit_openmp_threads():
        return np.array([stage[:, 1] for stage in fitted.estimator.staged_predict_proba(x)])


# Each returns the probability of class 1, as rounds × rows of x.
_STAGED_PREDICTORS: dict[str, Callable[[Dataset, np.ndarray], np.ndarray]] = {
    "tree": _predict_tree_stages,
    "bagging": partial(_predict_forest_stages, "bagging"),
    "forest": partial(_predict_forest_stages, "random_forest"),
    "boosting": _predict_boosting_stages,
}


def race_ensembles(noise: int = 10, *, seed: int = 0) -> EnsembleCurves:
    """Fit each method for 100 rounds on two classes that a sine wave separates.

    Parameters
    ----------
    noise
        Percentage of labels flipped at random: 0, 10 or 25.
    seed
        Seed of the random draws.

    Returns
    -------
    EnsembleCurves
        Errors on 300 training and 3,000 test rows, and scores on the grid.
    """
    flip_probability, rng = NOISE.check(noise) / 100, np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (_TRAIN_SIZE + _TEST_SIZE, 2))
    codes = (
        (x[:, 1] > _compute_true_boundary(x[:, 0])) ^ (rng.random(len(x)) < flip_probability)
    ).astype(int)
    features = pd.DataFrame(x, columns=["Feature 1", "Feature 2"])
    plane = split_plane(features, codes, _TRAIN_SIZE, seed=seed)
    all_points = np.vstack([plane.train.x, plane.test.x, plane.grid.x])
    training_error, misclassified, score = {}, {}, {}
    for method in track_progress(_STAGED_PREDICTORS):
        scores = 2 * _STAGED_PREDICTORS[method](plane.train, all_points) - 1
        is_error = (scores[:, : len(x)] > 0) != codes
        training_error[method] = is_error[:, :_TRAIN_SIZE].mean(axis=1)
        misclassified[method] = is_error[:, _TRAIN_SIZE:]
        score[method] = (
            scores[:, len(x) :].reshape(ROUND_COUNT, GRID_SIZE, GRID_SIZE).astype(np.float32)
        )
    rounds = pd.RangeIndex(1, ROUND_COUNT + 1, name="Round")
    return EnsembleCurves(
        plane,
        pd.Series(_compute_true_boundary(plane.grid_x.to_numpy()), plane.grid_x),
        flip_probability,
        pd.DataFrame(training_error, rounds),
        pd.DataFrame(
            {method: errors.mean(axis=1) for method, errors in misclassified.items()}, rounds
        ),
        misclassified,
        score,
    )
