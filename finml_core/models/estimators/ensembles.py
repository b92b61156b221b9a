"""Voting and stacking ensembles.

scikit-learn's ``StackingRegressor`` needs folds that partition the rows, and forward folds do not.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators import (
    boosting,
    linear,
    neighbors,
    neural_network,
    trees,
    volatility,
)
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.wrappers import handle_degenerate_target, predict_held_out_rows

# Each stack is compared with the unweighted average of its members.
COMPANIONS = {"stack": "voting", "volatility_stack": "volatility_average"}

_MEMBER_SPECS = {
    spec.key: spec
    for family in (linear, volatility, neighbors, neural_network, trees, boosting)
    for spec in family.SPECS
}
_MEMBER_KEYS = {
    "ensembles": ("linear", "random_forest", "gradient_boosting"),
    "simple": ("linear", "tree", "knn"),
    "broad": ("linear", "random_forest", "gradient_boosting", "knn", "mlp"),
    "volatility": ("garch", "random_forest", "gradient_boosting"),
}
_MIN_PROBABILITY = 1e-4  # keeps one overconfident member from dominating the log odds


def _fit_members(dataset: Dataset, members: str) -> dict[str, FittedEstimator]:
    linear_key = "logistic" if dataset.n_classes else "ridge"
    keys = [linear_key if key == "linear" else key for key in _MEMBER_KEYS[members]]
    return {key: _MEMBER_SPECS[key](dataset) for key in keys}


def _predict_members(fitted_members: dict[str, FittedEstimator], dataset: Dataset) -> np.ndarray:
    """Return rows × members of values, or rows × members × classes of probabilities."""
    return np.stack([member.predict(dataset) for member in fitted_members.values()], axis=1)


def _average_members(
    fitted_members: dict[str, FittedEstimator], notes: Sequence[str] = ()
) -> FittedEstimator:
    member_notes = dict.fromkeys(
        note for member in fitted_members.values() for note in member.notes
    )
    return FittedEstimator(
        fitted_members,
        notes=(*member_notes, *notes),
        predict_function=lambda new_data: _predict_members(fitted_members, new_data).mean(axis=1),
    )


def _compute_log_odds(predictions: np.ndarray) -> np.ndarray:
    """Return a column per member or, with over two classes, per member and class."""
    logs = np.log(predictions.clip(min=_MIN_PROBABILITY))
    if logs.shape[2] == 2:
        return logs[:, :, 1] - logs[:, :, 0]
    return (logs - logs.mean(axis=2, keepdims=True)).reshape(len(logs), -1)


@handle_degenerate_target
def _fit_voting(dataset: Dataset, members: str) -> FittedEstimator:
    return _average_members(_fit_members(dataset, members))


@handle_degenerate_target
def _fit_stack(dataset: Dataset, members: str, penalty: float) -> FittedEstimator:
    from sklearn.linear_model import LogisticRegression, Ridge

    fitted_members = _fit_members(dataset, members)
    held_out = predict_held_out_rows(
        dataset, lambda rows: partial(_predict_members, _fit_members(rows, members))
    )
    if held_out is None:
        note = "With too few rows to hold out, the stack is a plain average."
        return _average_members(fitted_members, [note])
    validation, predictions = held_out
    if n_classes := dataset.n_classes:
        meta_learner = LogisticRegression(C=1 / penalty, max_iter=1000)
        meta_learner.fit(_compute_log_odds(predictions), validation.y, validation.weights)
        weights = meta_learner.coef_[0]
        if n_classes > 2:  # average each member's weight on its own class's log odds
            by_class = meta_learner.coef_.reshape(n_classes, -1, n_classes)
            weights = np.einsum("kmk->m", by_class) / n_classes
    else:
        # Members are nearly collinear, so unconstrained weights would take large opposite signs.
        scale = validation.y.std()
        meta_learner = Ridge(penalty, positive=True, tol=1e-8)
        meta_learner.fit(predictions / scale, validation.y / scale, validation.weights)
        weights = meta_learner.coef_

    def predict_new(new_data: Dataset) -> np.ndarray:
        predictions = _predict_members(fitted_members, new_data)
        if n_classes:
            return meta_learner.predict_proba(_compute_log_odds(predictions))
        return scale * meta_learner.predict(predictions / scale)

    fitted_params = {
        f"{key}_weight": float(weight) for key, weight in zip(fitted_members, weights, strict=True)
    }
    return replace(
        _average_members(fitted_members), fitted_params=fitted_params, predict_function=predict_new
    )


_MEMBERS = ChoiceParameter(
    "members",
    "Members",
    "ensembles",
    {
        "ensembles": "Linear, forest and boosting",
        "simple": "Linear, tree and neighbours",
        "broad": "Linear, forest, boosting, neighbours and network",
    },
    "The linear member is ridge for values, and logistic regression for classes.",
)
_PENALTY = NumberParameter("penalty", "Penalty on the weights", 1.0, 0.001, 1e4, 0.1)
_make_spec = partial(ModelSpec, max_rows=50_000, market_cost_share=0.35)
_make_volatility_spec = partial(
    _make_spec, supports_classification=False, required_inputs=("garch",), volatility_target="level"
)

SPECS = (
    _make_spec(
        "voting",
        "Plain average",
        _fit_voting,
        "The equally weighted average of several different models.",
        (_MEMBERS,),
        grid={"members": ("ensembles", "simple")},
        fit_seconds=0.8,
    ),
    _make_spec(
        "stack",
        "Stack",
        _fit_stack,
        "Several models, weighted by how well they predicted rows that they had not seen.",
        (_MEMBERS, _PENALTY),
        grid={"penalty": (1.0, 100.0)},
        fit_seconds=2.5,
    ),
    _make_volatility_spec(
        "volatility_average",
        "Volatility average",
        partial(_fit_voting, members="volatility"),
        "The equally weighted average of GARCH, a random forest and gradient boosting.",
        fit_seconds=0.8,
    ),
    _make_volatility_spec(
        "volatility_stack",
        "Volatility stack",
        partial(_fit_stack, members="volatility"),
        "GARCH, a random forest and gradient boosting, weighted by a ridge regression.",
        (_PENALTY,),
        grid={"penalty": (1.0, 100.0)},
        fit_seconds=2.5,
    ),
)
