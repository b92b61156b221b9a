"""Wrappers and helpers that the nonlinear estimators share."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.progress import track_progress
from finml_core.stats.metrics import compute_losses
from finml_core.stats.splits import Fold
from finml_core.threads import limit_openmp_threads

FitFunction = Callable[..., FittedEstimator]

_PRIOR_ROWS = 2.0


def compute_base_rates(dataset: Dataset) -> np.ndarray:
    """Return each class's weighted share, after adding half a row so that none is zero."""
    weights = None if dataset.weights is None else dataset.weights / dataset.weights.mean()
    counts = np.bincount(dataset.y, weights, dataset.n_classes) + 0.5
    return counts / counts.sum()


def smooth_probabilities(shares: np.ndarray, count: Any, prior: np.ndarray) -> np.ndarray:
    """Shrink class ``shares`` observed in ``count`` rows by two pseudo-rows at ``prior``."""
    return (count * shares + _PRIOR_ROWS * prior) / (count + _PRIOR_ROWS)


def list_complete_splits(dataset: Dataset) -> list[Fold]:
    """Return the splits whose training rows have every class, or a non-constant target."""
    min_distinct = dataset.n_classes or 2
    return [
        fold
        for fold in dataset.make_inner_splits()
        if len(np.unique(dataset.y[fold.train])) >= min_distinct
    ]


def compute_mean_loss(dataset: Dataset, predicted: np.ndarray) -> float:
    return float(np.average(compute_losses(dataset.y, predicted), weights=dataset.weights))


def fit_constant(dataset: Dataset, note: str) -> FittedEstimator:
    """Fit the weighted mean, or the class shares."""
    from sklearn.dummy import DummyClassifier, DummyRegressor

    model = DummyClassifier() if dataset.n_classes else DummyRegressor()
    return FittedEstimator(model.fit(dataset.x, dataset.y, dataset.weights), notes=(note,))


def handle_degenerate_target(fit_function: FitFunction) -> FitFunction:
    """Call ``fit_function`` on one thread, with a non-constant target and no absent class.

    The wrapped estimator returns a positive probability for every class, absent ones included.
    """

    @wraps(fit_function)
    def fit(dataset: Dataset, **options: Any) -> FittedEstimator:
        recoded, present_classes = dataset, np.empty(0, int)
        if dataset.n_classes:
            present_classes, codes = np.unique(dataset.y, return_inverse=True)
            recoded = replace(dataset, y=codes, n_classes=len(present_classes))
        if dataset.y.min() == dataset.y.max():
            fitted = fit_constant(recoded, "The target never varies in some training rows.")
        else:
            with limit_openmp_threads():
                fitted = fit_function(recoded, **options)
        row_count, prior = len(dataset), compute_base_rates(dataset) if dataset.n_classes else None

        def predict_new(new_data: Dataset) -> np.ndarray:
            new_data = replace(new_data, n_classes=len(present_classes))
            with limit_openmp_threads():
                predicted = fitted.predict(new_data)
            if prior is None:
                return predicted.astype(float)
            shares = np.zeros((len(new_data), len(prior)))
            shares[:, present_classes] = predicted
            return smooth_probabilities(
                shares / shares.sum(axis=1, keepdims=True), row_count, prior
            )

        return replace(fitted, predict_function=predict_new)

    return fit


def predict_held_out_rows(
    dataset: Dataset, fit_predictor: Callable[[Dataset], Callable[[Dataset], np.ndarray]]
) -> tuple[Dataset, np.ndarray] | None:
    """Return the test rows of the inner splits and their predictions, or None if too few."""
    folds = list_complete_splits(dataset)
    validation = dataset.take(np.concatenate([fold.test for fold in folds])) if folds else None
    if validation is None or len(np.unique(validation.y)) < (dataset.n_classes or 2):
        return None
    predictions = [
        fit_predictor(dataset.take(fold.train))(dataset.take(fold.test))
        for fold in track_progress(folds)
    ]
    return validation, np.concatenate(predictions)


def standardize_target(fit_function: FitFunction) -> FitFunction:
    """Call ``fit_function`` on z-scores of a numeric target, so that options are free of units.

    Predictions are converted back, but ``estimator`` stays in z-scores.
    """

    @wraps(fit_function)
    def fit(dataset: Dataset, **options: Any) -> FittedEstimator:
        if dataset.n_classes:
            return fit_function(dataset, **options)
        mean, scale = dataset.y.mean(), dataset.y.std()
        fitted = fit_function(replace(dataset, y=(dataset.y - mean) / scale), **options)
        return replace(
            fitted,
            predict_function=lambda new_data: mean + scale * fitted.predict(new_data).astype(float),
        )

    return fit
