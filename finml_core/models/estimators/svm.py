"""Support vector machines, with probabilities by Platt scaling on the dataset's splits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.text import SparseDesign
from finml_core.models.estimators.wrappers import (
    handle_degenerate_target,
    predict_held_out_rows,
    standardize_target,
)

type MarginFunction = Callable[[Dataset], np.ndarray]

_EPSILON = 0.3  # in standard deviations of the target


def _fit_svc(dataset: Dataset, multiclass: str, options: dict[str, Any]) -> Any:
    from sklearn import config_context
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import SVC

    model = SVC(**options)
    if multiclass == "one_versus_one" or dataset.n_classes == 2:
        return model.fit(dataset.x, dataset.y, dataset.weights)
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True)
        ensemble = OneVsRestClassifier(model)
        return ensemble.fit(dataset.x, dataset.y, sample_weight=dataset.weights)


@handle_degenerate_target
@standardize_target
def _fit_svm(
    dataset: Dataset,
    kernel: str,
    cost: float,
    gamma: float | None,
    degree: int,
    epsilon: float,
    multiclass: str,
) -> FittedEstimator:
    """``estimator`` is the SVC or SVR itself, which has the margins and support vectors."""
    from sklearn.metrics.pairwise import laplacian_kernel
    from sklearn.svm import SVR

    fitted_params = {}
    if gamma is None:
        gamma = 1 / (float(dataset.x.var(axis=0).sum()) or 1.0)
        fitted_params = {} if kernel == "linear" else {"gamma": gamma}
    kernels = {
        "polynomial": "poly",
        "radial": "rbf",
        "laplacian": partial(laplacian_kernel, gamma=gamma),
    }
    options = {"kernel": kernels.get(kernel, kernel), "C": cost, "gamma": gamma, "degree": degree}
    options["coef0"] = float(kernel == "polynomial")  # includes the lower powers
    if not dataset.n_classes:
        model = SVR(epsilon=epsilon, **options).fit(dataset.x, dataset.y, dataset.weights)
        return FittedEstimator(model, fitted_params).limit_batch_size()

    def fit_classifier(rows: Dataset) -> tuple[Any, MarginFunction]:
        model = _fit_svc(rows, multiclass, options)
        return model, lambda new_data: model.decision_function(new_data.x)

    fitted = _fit_calibrated(dataset, fit_classifier)
    return replace(fitted, fitted_params=fitted_params).limit_batch_size()


@handle_degenerate_target
@standardize_target
def _fit_linear_svm(dataset: Dataset, cost: float) -> FittedEstimator:
    """Fit with liblinear, whose time is linear in the rows, and which reads sparse text."""
    from sklearn.svm import LinearSVC, LinearSVR

    def fit_machine(rows: Dataset) -> tuple[Any, MarginFunction]:
        design = SparseDesign.from_dataset(rows)
        model = (
            LinearSVC(C=cost, random_state=rows.seed)
            if rows.n_classes
            else LinearSVR(
                C=cost, epsilon=_EPSILON, loss="squared_epsilon_insensitive", random_state=rows.seed
            )
        ).fit(design(rows), rows.y, rows.weights)
        predict = model.decision_function if rows.n_classes else model.predict
        return design.wrap_model(model), lambda new_data: predict(design(new_data))

    if dataset.n_classes:
        return _fit_calibrated(dataset, fit_machine)
    estimator, predict_new = fit_machine(dataset)
    return FittedEstimator(estimator, predict_function=predict_new)


def _fit_calibrated(
    dataset: Dataset, fit_classifier: Callable[[Dataset], tuple[Any, MarginFunction]]
) -> FittedEstimator:
    """Fit a classifier, and a logistic regression of the classes on its held-out margins."""
    from sklearn.linear_model import LogisticRegression

    model, compute_margins = fit_classifier(dataset)
    held_out = predict_held_out_rows(dataset, lambda rows: fit_classifier(rows)[1])
    validation, margins = held_out or (dataset, compute_margins(dataset))
    platt = LogisticRegression(max_iter=1000)
    platt.fit(margins.reshape(len(validation), -1), validation.y, validation.weights)
    note = "With too few rows to hold out, probabilities were calibrated in sample."

    def predict_new(new_data: Dataset) -> np.ndarray:
        return platt.predict_proba(compute_margins(new_data).reshape(len(new_data), -1))

    return FittedEstimator(model, notes=() if held_out else (note,), predict_function=predict_new)


_KERNELS = {
    kernel: kernel.capitalize()
    for kernel in ("linear", "polynomial", "radial", "laplacian", "sigmoid")
}
_SCHEMES = {"one_versus_one": "One versus one", "one_versus_rest": "One versus the rest"}

SPECS = (
    ModelSpec(
        "svm",
        "Support vector machine",
        _fit_svm,
        "The widest margin between classes, or the flattest tube around values, under a kernel.",
        (
            ChoiceParameter("kernel", "Kernel", "radial", _KERNELS),
            NumberParameter("cost", "Cost of a violation", 1.0, 0.001, 100.0, 0.1),
            NumberParameter(
                "gamma",
                "Gamma",
                None,
                0.0001,
                10.0,
                0.01,
                "Higher is more local. By default, one over the features' total variance.",
            ),
            NumberParameter("degree", "Degree of the polynomial", 2, 2, 5),
            NumberParameter(
                "epsilon",
                "Half-width of the tube",
                _EPSILON,
                0.0,
                2.0,
                0.05,
                "In standard deviations of a numeric target.",
            ),
            ChoiceParameter("multiclass", "Three or more classes", "one_versus_one", _SCHEMES),
        ),
        grid={"cost": (0.1, 1.0, 10.0), "gamma": (0.01, 0.1)},
        max_rows=5000,
        fit_seconds=4.0,
        time_exponent=2.0,
    ),
    ModelSpec(
        "linear_svm",
        "Linear SVM",
        _fit_linear_svm,
        "The widest straight margin, with a squared hinge loss. It suits text and many rows.",
        (NumberParameter("cost", "Cost of a violation", 0.5, 0.001, 100.0, 0.1),),
        text_function=_fit_linear_svm,
        grid={"cost": (0.01, 0.1, 1.0)},
        max_rows=200_000,
        fit_seconds=0.15,
    ),
)
