"""Models that are linear in the design matrix.

Penalties apply to standardised columns and a standardised target, per row, so they depend on
neither the units nor the sample size.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator, LinearForm
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.estimators.text import fit_text_logistic, fit_text_ridge
from finml_core.models.solvers import shrinkage
from finml_core.models.solvers.least_squares import (
    Solver,
    fit_least_squares,
    select_level,
    solve_path,
    standardize_moments,
)
from finml_core.models.solvers.logistic import (
    fit_logistic,
    fit_logistic_path,
    select_logistic_penalty,
)
from finml_core.models.solvers.moments import Moments, compute_moments

PENALTY = NumberParameter(
    "penalty",
    "Penalty",
    None,
    1e-6,
    1e3,
    0.001,
    "On standardised columns. Left empty, it is chosen on held-out training rows.",
)
_MIX = NumberParameter(
    "mix", "LASSO share", 0.5, 0.01, 1.0, 0.01, "The rest of the penalty is ridge."
)
_COMPONENTS = (
    NumberParameter(
        "components", "Components", None, 1, 200, 1, "Left empty, it is chosen from the data."
    ),
    ChoiceParameter(
        "criterion", "Chosen by", "validation", {"validation": "Cross-validation", "bic": "BIC"}
    ),
)
_COMPONENT_SOLVERS = {"pcr": shrinkage.solve_pcr, "pls": shrinkage.solve_pls}
_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic_net": 0.5}  # these models also classify
PATH_MODELS = (*_L1_RATIOS, "adaptive_lasso", "post_lasso", "group_lasso", *_COMPONENT_SOLVERS)

_MAX_COMPONENTS = 50
_MAX_VARIANCE_RATIO = 10.0
_UNTUNED_NOTE = "There were too few rows to hold any out, so a default stands in for the choice."


def compute_regularization_path(
    dataset: Dataset, key: str, l1_ratio: float | None = None
) -> pd.DataFrame:
    """Return the coefficients of the design matrix, from the most to the least regularised.

    For classes they are log odds: of the second of two, or else of the last against the average.
    """
    keys = _L1_RATIOS if dataset.n_classes else PATH_MODELS
    if key not in keys:
        raise InputError(
            f"{key!r} has no regularisation path here. Try {format_list(keys, max_count=8)}."
        )
    moments = compute_moments(dataset)
    l1_ratio = _L1_RATIOS.get(key, 1.0) if l1_ratio is None else l1_ratio
    if key in _COMPONENT_SOLVERS:
        index = pd.Index(_list_component_counts(dataset), name="components")
        slopes = solve_path(moments, _COMPONENT_SOLVERS[key], index.to_numpy())[0].T
        return pd.DataFrame(slopes, index, list(dataset.names))
    penalties = _make_penalty_grid(dataset, moments, l1_ratio)
    if dataset.n_classes:
        tables = [model.coef_ for model in fit_logistic_path(dataset, penalties, l1_ratio)]
        slopes = np.array(
            [table[-1] - (table.mean(0) if len(table) > 1 else 0) for table in tables]
        )
    else:
        slopes = solve_path(moments, _get_solver(dataset, key, l1_ratio), penalties)[0].T
    return pd.DataFrame(slopes, pd.Index(penalties, name="penalty"), list(dataset.names))


def _get_solver(dataset: Dataset, key: str, l1_ratio: float) -> Solver:
    solvers: dict[str, Solver] = {
        "ridge": shrinkage.solve_ridge,
        "adaptive_lasso": shrinkage.solve_adaptive_lasso,
        "post_lasso": shrinkage.solve_post_lasso,
        "group_lasso": partial(shrinkage.solve_group_lasso, families=dataset.families),
    }
    return solvers.get(key, partial(shrinkage.solve_elastic_net, l1_ratio=l1_ratio))


def _make_penalty_grid(dataset: Dataset, moments: Moments, l1_ratio: float) -> np.ndarray:
    """Return descending penalties, from nearly zero coefficients to nearly unpenalised ones."""
    if not l1_ratio:
        return np.geomspace(1e3, 1e-5, 17 if dataset.n_classes else 33)
    if dataset.n_classes:
        max_penalty = 0.5  # no covariance of a standardised column with a class can be larger
    else:
        # Twice the largest correlation, because a fold may have a larger one.
        max_penalty = 2 * np.abs(standardize_moments(moments, moments.scale)[1]).max(initial=1e-3)
    min_ratio = 1e-2 if len(dataset) <= len(dataset.names) else 5e-4
    return max_penalty / l1_ratio * np.geomspace(1, min_ratio, 16 if dataset.n_classes else 32)


def fit_penalized(
    dataset: Dataset,
    penalty: float | None,
    mix: float | None = None,
    *,
    key: str = "ridge",
    penalty_scale: np.ndarray | float = 1.0,
) -> FittedEstimator:
    """Fit least squares, or logistic regression, with the type of penalty that ``key`` names."""
    mix = _L1_RATIOS.get(key, 1.0) if mix is None else mix
    moments, solver = compute_moments(dataset), _get_solver(dataset, key, mix)
    fitted_params, notes = {}, []
    if penalty is None:
        penalties = _make_penalty_grid(dataset, moments, mix)
        if dataset.n_classes:
            penalty = select_logistic_penalty(dataset, penalties, mix, penalty_scale)
        else:
            penalty = select_level(dataset, solver, penalties, penalty_scale)
        if penalty is None:
            penalty = float(penalties[len(penalties) // 3])
            notes.append(_UNTUNED_NOTE)
        fitted_params["penalty"] = penalty
    if dataset.n_classes:
        fitted = FittedEstimator(fit_logistic(dataset, penalty, mix, penalty_scale))
    else:
        fitted = _fit_from_moments(moments, solver, penalty, penalty_scale)
    return replace(fitted, fitted_params=fitted_params, notes=tuple(notes))


def _fit_from_moments(
    moments: Moments,
    solver: Solver = shrinkage.solve_ridge,
    level: float = 0.0,
    penalty_scale: np.ndarray | float = 1.0,
) -> FittedEstimator:
    solve = partial(fit_least_squares, solver=solver, level=level, penalty_scale=penalty_scale)
    return FittedEstimator(solve(moments), linear_form=LinearForm(solve))


def _list_component_counts(dataset: Dataset) -> np.ndarray:
    return np.arange(1, max(1, min(len(dataset.names), len(dataset) // 2, _MAX_COMPONENTS)) + 1)


def _fit_components(
    dataset: Dataset, components: int | None, criterion: str, *, key: str
) -> FittedEstimator:
    moments, solver = compute_moments(dataset), _COMPONENT_SOLVERS[key]
    counts = _list_component_counts(dataset)
    if components is not None:
        return _fit_from_moments(moments, solver, components)
    notes = []
    if criterion == "bic":
        errors = moments.compute_squared_error(*solve_path(moments, solver, counts))
        criteria = len(dataset) * np.log(errors.clip(min=1e-300)) + counts * np.log(len(dataset))
        best: float | None = counts[criteria.argmin()]
        if dataset.is_dated:
            notes.append(
                "BIC counts every row as independent, so it keeps too many components "
                "when outcomes overlap or share dates."
            )
    elif (best := select_level(dataset, solver, counts)) is None:
        notes.append(_UNTUNED_NOTE)
    count = int(best or 1)
    fitted = _fit_from_moments(moments, solver, count)
    return replace(fitted, fitted_params={"components": count}, notes=tuple(notes))


def _fit_ols(dataset: Dataset) -> FittedEstimator:
    note = "With as many columns as rows, least squares fits the noise exactly. Try ridge."
    is_saturated = len(dataset) <= len(dataset.names) + 1
    return replace(
        _fit_from_moments(compute_moments(dataset)), notes=(note,) if is_saturated else ()
    )


def compute_wls_weights(dataset: Dataset, weighting: str, half_life: float) -> np.ndarray:
    """Return the row weights of weighted least squares."""
    if weighting == "variance":
        return _estimate_precisions(dataset)
    if dataset.period is None:
        raise InputError("These rows have no dates to weight by. Weight them by variance.")
    age = (dataset.period[-1] - dataset.period) / max(np.ptp(dataset.period), 1)
    return 0.5 ** (age / half_life)


def _fit_wls(dataset: Dataset, weighting: str, half_life: float) -> FittedEstimator:
    weights = compute_wls_weights(dataset, weighting, half_life)
    return _fit_ols(
        replace(dataset, weights=weights if dataset.weights is None else weights * dataset.weights)
    )


def _estimate_precisions(dataset: Dataset) -> np.ndarray:
    """Estimate inverse variances from a ridge regression of the log squared residuals."""
    moments = compute_moments(dataset)
    squares = (dataset.y - fit_least_squares(moments).predict(dataset.x)) ** 2
    if not squares.any():
        return np.ones(len(dataset))
    # Variance often depends on absolute deviations. The 0.01 bounds the log near zero.
    x = np.hstack([dataset.x, np.abs(dataset.x - moments.mean[:-1].astype(dataset.x.dtype))])
    variance_data = replace(dataset, x=x, y=np.log(squares / squares.mean() + 0.01))
    log_variance = fit_penalized(variance_data, None).predict(variance_data)
    bound = np.log(_MAX_VARIANCE_RATIO)
    return np.exp((np.median(log_variance) - log_variance).clip(-bound, bound))


def _fit_logistic(dataset: Dataset, shrinkage: float) -> FittedEstimator:
    return FittedEstimator(fit_logistic(dataset, shrinkage / len(dataset)))


def _make_sparse_spec(key: str, label: str, summary: str) -> ModelSpec:
    return ModelSpec(
        key,
        label,
        partial(fit_penalized, key=key),
        summary,
        (PENALTY,),
        supports_classification=key in _L1_RATIOS,
        grid={"penalty": (0.001, 0.01, 0.03, 0.1)},
        has_linear_form=True,
        fit_seconds=0.1 if key in _L1_RATIOS else 0.015,
    )


def _make_component_spec(key: str, label: str, summary: str) -> ModelSpec:
    return ModelSpec(
        key,
        label,
        partial(_fit_components, key=key),
        summary,
        _COMPONENTS,
        supports_classification=False,
        grid={"components": (1, 2, 3, 5, 10)},
        has_linear_form=True,
        fit_seconds=0.005,
    )


SPECS = (
    ModelSpec(
        "ols",
        "Least squares (OLS)",
        _fit_ols,
        "The line with the least squared error, and no penalty.",
        supports_classification=False,
        has_linear_form=True,
        fit_seconds=0.003,
    ),
    ModelSpec(
        "wls",
        "Weighted least squares",
        _fit_wls,
        "Least squares that gives less weight to noisy rows, or to old ones.",
        (
            ChoiceParameter(
                "weighting",
                "Weight by",
                "variance",
                {"variance": "Modelled variance", "recency": "Recency"},
            ),
            NumberParameter(
                "half_life",
                "Half-life",
                0.25,
                0.01,
                2.0,
                0.01,
                "For recency: a share of the training period.",
            ),
        ),
        supports_classification=False,
        max_rows=500_000,
        fit_seconds=0.03,
    ),
    ModelSpec(
        "logistic",
        "Logistic regression",
        _fit_logistic,
        "Log odds that are linear in the features.",
        (
            NumberParameter(
                "shrinkage",
                "Shrinkage",
                0.1,
                0.001,
                1e4,
                0.1,
                "A ridge penalty (1/C) that fades as rows are added.",
            ),
        ),
        supports_regression=False,
        text_function=fit_text_logistic,
        grid={"shrinkage": (0.1, 1.0, 10.0, 100.0)},
        fit_seconds=0.02,
    ),
    ModelSpec(
        "ridge",
        "Ridge",
        fit_penalized,
        "A linear model with every coefficient shrunk towards zero.",
        (PENALTY,),
        text_function=fit_text_ridge,
        grid={"penalty": (0.001, 0.01, 0.1, 1.0, 10.0)},
        has_linear_form=True,
        fit_seconds=0.03,
    ),
    _make_sparse_spec(
        "lasso", "LASSO", "A linear model that sets weak coefficients to exactly zero."
    ),
    _make_sparse_spec(
        "adaptive_lasso",
        "Adaptive LASSO",
        "A LASSO that shrinks strong coefficients less, and weak ones more.",
    ),
    _make_sparse_spec(
        "post_lasso", "Post-LASSO", "Least squares on the features that the LASSO keeps."
    ),
    ModelSpec(
        "elastic_net",
        "Elastic net",
        partial(fit_penalized, key="elastic_net"),
        "A blend of LASSO and ridge, which keeps or drops correlated features together.",
        (PENALTY, _MIX),
        grid={"mix": (0.1, 0.5, 0.9)},
        has_linear_form=True,
        fit_seconds=0.1,
    ),
    _make_sparse_spec(
        "group_lasso", "Group LASSO", "A LASSO that keeps or drops whole families of features."
    ),
    _make_component_spec(
        "pcr",
        "Principal components (PCR)",
        "Least squares on the directions in which the features vary most.",
    ),
    _make_component_spec(
        "pls",
        "Partial least squares (PLS)",
        "Least squares on the directions that covary most with the target.",
    ),
)
