"""Adapt any scikit-learn estimator to the interface of the catalogue's models."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.wrappers import list_complete_splits


def is_estimator(value: object) -> bool:
    """Return whether ``value`` has scikit-learn's ``fit`` and ``get_params``."""
    return hasattr(value, "fit") and hasattr(value, "get_params")


def make_estimator_spec(estimator: Any) -> ModelSpec:
    """Declare ``estimator`` as a model whose key is the name of its class."""
    from sklearn.base import is_classifier, is_regressor
    from sklearn.pipeline import Pipeline

    if isinstance(estimator, type):
        raise InputError(f"Give an instance, {estimator.__name__}(), and not the class.")
    final_step = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    name = type(final_step).__name__
    if not hasattr(estimator, "__sklearn_tags__") or not (
        is_classifier(estimator) or is_regressor(estimator)
    ):
        raise InputError(f"{name} is neither a scikit-learn classifier nor a regressor.")
    return ModelSpec(
        name,
        name,
        partial(_fit_estimator, estimator=estimator),
        "A scikit-learn estimator.",
        supports_regression=is_regressor(estimator),
        supports_classification=is_classifier(estimator),
    )


def _fit_estimator(dataset: Dataset, *, estimator: Any) -> FittedEstimator:
    """Fit a clone of ``estimator``, with the task's seed wherever it has none."""
    from sklearn.base import clone
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    def get_features(data: Dataset) -> Any:
        # A pipeline may select columns by name. Any estimator may overwrite its input.
        if isinstance(estimator, Pipeline):
            return pd.DataFrame(data.x, columns=list(data.names), copy=True)
        return data.x.copy()

    model, notes = clone(estimator), []
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, dataset.seed))
    weights = {}
    if dataset.weights is not None:
        if has_fit_parameter(model, "sample_weight"):
            weights["sample_weight"] = dataset.weights
        else:
            notes.append("It takes no sample_weight, so the class weights were not used.")
    if dataset.n_classes and not hasattr(model, "predict_proba"):
        splits = [(fold.train, fold.test) for fold in list_complete_splits(dataset)]
        if not splits:
            raise InputError("It has no predict_proba, and the rows are too few to calibrate it.")
        model = CalibratedClassifierCV(model, cv=splits, ensemble=True)
        notes.append("It has no predict_proba, so its scores were calibrated on held-out rows.")
    model.fit(get_features(dataset), dataset.y.copy(), **weights)

    def predict_new(new_data: Dataset) -> np.ndarray:
        return FittedEstimator(model).predict(replace(new_data, x=get_features(new_data)))

    return FittedEstimator(model, notes=tuple(notes), predict_function=predict_new)
