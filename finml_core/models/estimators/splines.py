"""Linear models on polynomial and spline expansions of each column.

Inputs are clipped to the training range, where a polynomial would diverge, and binary columns stay
linear. scikit-learn's ``SplineTransformer`` cannot give a column with tied quantiles fewer knots.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from finml_core.methods import BooleanParameter, NumberParameter
from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.estimators.linear import PENALTY, fit_penalized
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.solvers.moments import check_coefficient_count, iter_row_blocks

BasisFunction = Callable[[np.ndarray], np.ndarray]  # one column to rows × terms

# In a GAM, linear terms get 1/100 of the penalty on the lowest-frequency term.
_LINEAR_TERM_SCALE = 10.0


@dataclass(frozen=True, eq=False)
class _Basis:
    """Expands x to its columns, their nonlinear terms, and the products of ``pairs``."""

    low: np.ndarray
    high: np.ndarray
    functions: dict[int, BasisFunction]
    pairs: np.ndarray  # 2 × products

    def __call__(self, x: np.ndarray) -> np.ndarray:
        x = x.clip(self.low, self.high)
        nonlinear_terms = [function(x[:, column]) for column, function in self.functions.items()]
        left, right = x[:, self.pairs].transpose(1, 0, 2)
        return np.hstack([x, *nonlinear_terms, left * right])


def _expand_features(
    dataset: Dataset,
    make_basis: Callable[[np.ndarray], BasisFunction],
    *,
    interactions: bool = False,
) -> tuple[_Basis, Dataset]:
    low, high = dataset.x.min(0).astype(float), dataset.x.max(0).astype(float)
    continuous_columns = np.flatnonzero(((dataset.x > low) & (dataset.x < high)).any(0))
    functions = {
        int(column): make_basis(dataset.x[:, column].astype(float)) for column in continuous_columns
    }
    pairs = continuous_columns[
        np.array(np.triu_indices(len(continuous_columns) if interactions else 0, 1))
    ]
    basis = _Basis(low, high, functions, pairs)
    width = basis(dataset.x[:1]).shape[1]
    check_coefficient_count(width)
    x = np.empty((len(dataset), width), dataset.x.dtype)
    for block in iter_row_blocks(len(dataset)):
        x[block] = basis(dataset.x[block])
    return basis, replace(dataset, x=x)


def _wrap_with_basis(basis: _Basis, fitted: FittedEstimator) -> FittedEstimator:
    def predict_new(new_data: Dataset) -> np.ndarray:
        return fitted.predict(replace(new_data, x=basis(new_data.x)))

    return replace(fitted, predict_function=predict_new).limit_batch_size()


def _make_power_basis(values: np.ndarray, degree: int) -> BasisFunction:
    center, scale = values.mean(), values.std()
    return lambda x: np.vander((x - center) / scale, degree + 1, increasing=True)[:, 2:]


def _make_spline_basis(
    values: np.ndarray, knots: int, degree: int, *, smooth: bool = False
) -> BasisFunction:
    """Return B-splines with knots at quantiles, without the constant.

    If ``smooth``, they are combined into cosines whose amplitude falls with frequency, so that a
    ridge penalty on the coefficients penalises roughness.
    """
    from scipy.interpolate import BSpline

    edges = np.unique(np.quantile(values, np.linspace(0, 1, knots + 2)))
    size = len(edges) + degree - 1
    if smooth:
        frequency = np.arange(1, size)
        terms = np.cos(np.pi * np.outer(np.arange(size) + 0.5, frequency) / size) / frequency**1.5
    else:
        terms = np.eye(size)[:, 1:]
    return BSpline(np.pad(edges, degree, "edge"), terms, degree)


def _fit_polynomial(
    dataset: Dataset, degree: int, interactions: bool, penalty: float | None
) -> FittedEstimator:
    basis, expanded = _expand_features(
        dataset, partial(_make_power_basis, degree=degree), interactions=interactions
    )
    return _wrap_with_basis(basis, fit_penalized(expanded, penalty))


def _fit_splines(
    dataset: Dataset, knots: int, degree: int, penalty: float | None
) -> FittedEstimator:
    basis, expanded = _expand_features(
        dataset, partial(_make_spline_basis, knots=knots, degree=degree)
    )
    return _wrap_with_basis(basis, fit_penalized(expanded, penalty))


def _fit_gam(dataset: Dataset, knots: int, penalty: float | None) -> FittedEstimator:
    basis, expanded = _expand_features(
        dataset, partial(_make_spline_basis, knots=knots, degree=3, smooth=True)
    )
    # Undo the solver's standardisation, which would equalise the amplitudes.
    penalty_scale = expanded.x.std(0).astype(float).clip(min=1e-6)
    penalty_scale[: dataset.x.shape[1]] = _LINEAR_TERM_SCALE
    return _wrap_with_basis(basis, fit_penalized(expanded, penalty, penalty_scale=penalty_scale))


_KNOTS = NumberParameter("knots", "Knots", 3, 1, 20, 1, "For each feature, at its quantiles.")
_GAM = ModelSpec(
    "gam",
    "Additive model (GAM)",
    _fit_gam,
    "A sum of smooth curves, one for each feature, with a penalty on roughness.",
    (replace(_KNOTS, default=6), PENALTY),
    supports_classification=False,
    grid={"knots": (3, 6, 12)},
    max_rows=100_000,
    fit_seconds=0.15,
)
SPECS = (
    ModelSpec(
        "polynomial",
        "Polynomial",
        _fit_polynomial,
        "A ridge regression on powers of each feature.",
        (
            NumberParameter("degree", "Degree", 2, 2, 6),
            BooleanParameter("interactions", "Products of pairs", False),
            PENALTY,
        ),
        supports_classification=False,
        grid={"degree": (2, 3, 4)},
        max_rows=200_000,
        fit_seconds=0.03,
    ),
    ModelSpec(
        "splines",
        "Regression splines",
        _fit_splines,
        "Pieces of polynomial in each feature, joined smoothly at knots.",
        (_KNOTS, NumberParameter("degree", "Degree", 3, 1, 3), PENALTY),
        supports_classification=False,
        grid={"knots": (1, 3, 6), "degree": (1, 3)},
        max_rows=100_000,
        fit_seconds=0.1,
    ),
    _GAM,
    replace(
        _GAM,
        key="logistic_gam",
        label="Logistic GAM",
        summary="Log odds that are a sum of smooth curves, one for each feature.",
        supports_regression=False,
        supports_classification=True,
        max_rows=50_000,
        fit_seconds=1.0,
    ),
)
