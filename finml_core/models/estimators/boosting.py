"""AdaBoost and gradient boosting."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from finml_core.methods import BooleanParameter, NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.trees import DEPTH, FEATURE_SHARE, choose_leaf_size
from finml_core.models.estimators.wrappers import (
    handle_degenerate_target,
    list_complete_splits,
)
from finml_core.models.solvers.logistic import compute_softmax
from finml_core.stats.metrics import compute_losses

N_ITER_NO_CHANGE = 10  # rounds without improvement before boosting stops
_BINS = 64


@dataclass(frozen=True, eq=False)
class BoostedStumps:
    """Each stump adds its weight to one class at or below its threshold, and to one above."""

    columns: np.ndarray
    thresholds: np.ndarray
    below: np.ndarray  # stumps × classes
    above: np.ndarray

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.below.shape[1])

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return the softmax of the votes, which minimises the exponential loss.

        scikit-learn divides the votes by their total first, which leaves every probability
        near a half, however rare the class.
        """
        is_above = x[:, self.columns] > self.thresholds
        votes = self.below.sum(axis=0) + is_above @ (self.above - self.below)
        return compute_softmax(votes.T).T


def fit_boosted_stumps(dataset: Dataset, rounds: int, learning_rate: float) -> BoostedStumps:
    """Fit SAMME with Gini splits on features that are binned once.

    scikit-learn's ``AdaBoostClassifier`` sorts in every round, and takes 25 times as long on
    20,000 × 20 values.
    """
    from scipy.sparse import csc_array

    (row_count, column_count), n_classes = dataset.x.shape, dataset.n_classes
    quantile_rows = np.arange(1, _BINS + 1) * row_count // _BINS - 1
    edges = np.sort(dataset.x, axis=0)[quantile_rows.clip(min=0)].T
    bins = np.array(
        [
            np.searchsorted(column_edges, column)
            for column_edges, column in zip(edges, dataset.x.T, strict=True)
        ]
    )
    cells = (dataset.y * column_count + np.arange(column_count)[:, None]) * _BINS + bins
    bin_matrix = csc_array(
        (np.ones(cells.size), cells.T.ravel(), np.arange(row_count + 1) * column_count),
        shape=(n_classes * column_count * _BINS, row_count),
    )
    weights = np.ones(row_count) if dataset.weights is None else dataset.weights.astype(float)
    columns, thresholds = np.zeros(rounds, int), np.zeros(rounds)
    below, above = np.zeros((2, rounds, n_classes))
    for stump in range(rounds):
        weights /= weights.sum()
        left = (bin_matrix @ weights).reshape(n_classes, column_count, _BINS).cumsum(axis=2)
        right = left[:, :, -1:] - left
        purity = sum(
            (counts**2).sum(axis=0) / counts.sum(axis=0).clip(min=1e-12) for counts in (left, right)
        )
        column, split_bin = divmod(int(np.argmax(purity)), _BINS)
        low, high = left[:, column, split_bin].argmax(), right[:, column, split_bin].argmax()
        is_wrong = np.where(bins[column] > split_bin, high, low) != dataset.y
        error = weights[is_wrong].sum() or 0.5 / row_count  # keeps a perfect stump's weight finite
        estimator_weight = learning_rate * np.log((n_classes - 1) * (1 - error) / error)
        columns[stump], thresholds[stump] = column, edges[column, split_bin]
        below[stump, low] = above[stump, high] = estimator_weight
        if not is_wrong.any():
            break
        weights[is_wrong] *= np.exp(estimator_weight)
    return BoostedStumps(columns, thresholds, below, above)


@handle_degenerate_target
def _fit_adaboost(
    dataset: Dataset, rounds: int | None, learning_rate: float | None
) -> FittedEstimator:
    from sklearn.ensemble import AdaBoostRegressor
    from sklearn.tree import DecisionTreeRegressor

    # At a learning rate of 1, AdaBoost.R2 puts all weight on a fat-tailed target's outliers.
    rate = learning_rate or (0.5 if dataset.n_classes else 0.02)
    fitted_params = {} if learning_rate else {"learning_rate": rate}
    if rounds is None:
        rounds = fitted_params["rounds"] = 150 if dataset.n_classes else 40
    if dataset.n_classes:
        return FittedEstimator(fit_boosted_stumps(dataset, rounds, rate), fitted_params)
    tree = DecisionTreeRegressor(
        max_depth=3, max_features=0.5, min_samples_leaf=choose_leaf_size(dataset, None, 0.5)
    )
    model = AdaBoostRegressor(
        tree, n_estimators=rounds, learning_rate=rate, random_state=dataset.seed
    )
    return FittedEstimator(model.fit(dataset.x, dataset.y, dataset.weights), fitted_params)


@handle_degenerate_target
def _fit_gradient_boosting(
    dataset: Dataset,
    rounds: int | None,
    learning_rate: float | None,
    max_depth: int,
    feature_share: float | None,
    row_share: float,
    early_stopping: bool,
) -> FittedEstimator:
    fitted_params: dict[str, float] = {}
    if rounds is None and learning_rate is None and dataset.is_volatility:
        # Volatility has so strong a signal that a few long steps do as well as many short ones.
        rounds, learning_rate, feature_share = 12, 0.35, feature_share or 1.0
        fitted_params = {"rounds": rounds, "learning_rate": learning_rate}
    if rounds is None:  # log loss converges more slowly than squared error
        rounds = fitted_params["rounds"] = 80 if dataset.n_classes else 50
    fit_booster = partial(
        _fit_histogram_booster
        if row_share == 1
        else partial(_fit_stochastic_booster, subsample=row_share),
        learning_rate=LEARNING_RATE.check(learning_rate),
        max_depth=max_depth,
        min_samples_leaf=min(200, choose_leaf_size(dataset, None, 0.75)),
        max_features=feature_share or 0.3,
        random_state=dataset.seed,
    )
    if early_stopping and (folds := list_complete_splits(dataset)):
        train, validation = dataset.take(folds[-1].train), dataset.take(folds[-1].test)
        rounds = fitted_params["rounds"] = max(1, fit_booster(train, validation, rounds)[1])
    return FittedEstimator(fit_booster(dataset, None, rounds)[0], fitted_params)


def _fit_histogram_booster(
    train: Dataset, validation: Dataset | None, rounds: int, **options: Any
) -> tuple[Any, int]:
    """Return the model, and the number of rounds with the lowest loss on any ``validation``."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    model = (HistGradientBoostingClassifier if train.n_classes else HistGradientBoostingRegressor)(
        max_iter=rounds, l2_regularization=1.0, max_bins=63, early_stopping=False, **options
    )
    if validation is None:
        return model.fit(train.x, train.y, train.weights), rounds
    model.set_params(early_stopping=True, n_iter_no_change=N_ITER_NO_CHANGE, tol=0).fit(
        train.x,
        train.y,
        train.weights,
        X_val=validation.x,
        y_val=validation.y,
        sample_weight_val=validation.weights,
    )
    return model, int(model.validation_score_.argmax())


def _fit_stochastic_booster(
    train: Dataset, validation: Dataset | None, rounds: int, **options: Any
) -> tuple[Any, int]:
    """As ``_fit_histogram_booster``, with exact splits: histogram boosting cannot sample rows."""
    from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

    model = (GradientBoostingClassifier if train.n_classes else GradientBoostingRegressor)(
        n_estimators=rounds, **options
    ).fit(train.x, train.y, train.weights)
    if validation is None:
        return model, rounds
    predict_stages = model.staged_predict_proba if train.n_classes else model.staged_predict
    losses = [
        np.average(compute_losses(validation.y, predicted), weights=validation.weights)
        for predicted in predict_stages(validation.x)
    ]
    return model, int(np.argmin(losses)) + 1


ROUNDS = NumberParameter("rounds", "Rounds", 80, 1, 2000, help="How many trees are added, at most.")
LEARNING_RATE = NumberParameter("learning_rate", "Learning rate", 0.1, 0.001, 1.0, 0.01)
BOOSTING_ROW_SHARE = NumberParameter(
    "row_share",
    "Row subsample",
    1.0,
    0.1,
    1.0,
    0.05,
    "The share of rows drawn for each tree. Below 1 this is stochastic gradient boosting.",
)
_EARLY_STOPPING = BooleanParameter(
    "early_stopping", "Early stopping", False, "Choose the number of rounds on validation rows."
)

SPECS = (
    ModelSpec(
        "adaboost",
        "AdaBoost",
        _fit_adaboost,
        "Tiny trees added one by one, each giving more weight to the rows missed so far.",
        (
            replace(ROUNDS, default=None, help="By default 150 for classes, 40 for values."),
            replace(
                LEARNING_RATE, default=None, help="By default 0.5 for classes, 0.02 for values."
            ),
        ),
        grid={"rounds": (25, 100), "learning_rate": (0.02, 0.2, 1.0)},
        fit_seconds=1.5,
        max_rows=100_000,
    ),
    ModelSpec(
        "gradient_boosting",
        "Gradient boosting",
        _fit_gradient_boosting,
        "Small trees added one by one, each mending the errors so far.",
        (
            replace(ROUNDS, default=None, help="By default 50: 80 for classes, 12 for volatility."),
            replace(LEARNING_RATE, default=None, help="By default 0.1, or 0.35 for volatility."),
            DEPTH,
            replace(FEATURE_SHARE, help="By default 0.3, or 1 for volatility."),
            BOOSTING_ROW_SHARE,
            _EARLY_STOPPING,
        ),
        grid={"max_depth": (2, 3, 5), "learning_rate": (0.03, 0.1)},
        subsamples_markets=True,
        fit_seconds=0.12,
        time_exponent=0.9,
    ),
)
