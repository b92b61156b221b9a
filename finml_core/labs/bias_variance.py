"""The exact bias and variance of eight linear smoothers, fitted to a known function.

A smoother is built from the training points ``x`` (ascending, between 0 and 1) and the prediction
points ``x_new``. Given the degrees of freedom, which are the trace of its matrix at ``x``, it
returns the ``x_new`` × ``x`` matrix that maps outcomes to fitted values. The smoothers are written
out because libraries return fitted values, and the exact errors need the matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from finml_core.methods import ChoiceParameter, MethodRegistry, MethodSpec, NumberParameter

_POINT_COUNT = 64
NOISE_VARIANCE = 0.25
DEGREES_OF_FREEDOM = NumberParameter(
    "freedom", "Degrees of freedom", 4, 2, 32, 1, "Flexibility: the effective number of parameters."
)
TRUTH = ChoiceParameter(
    "truth", "Truth", "curve", {"curve": "Curve", "jump": "Jump", "faint": "Faint line"}
)
_TRUE_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "curve": lambda x: np.sin(3.3 * np.pi * x) * (1.4 - 0.8 * x),
    "jump": lambda x: np.where(x < 0.375, -1.0, 1.0),
    "faint": lambda x: 0.3 * (x - 0.5),
}
_SAMPLE_COUNT = 13
_GRID_STRIDE = 4  # test points for each gap between training points
Smoother = Callable[[int], np.ndarray]
Basis = Callable[[np.ndarray, int], np.ndarray]


def _make_polynomial_basis(x: np.ndarray, size: int) -> np.ndarray:
    # Plain powers span the same curves, but are collinear to rounding error at high degrees.
    return np.polynomial.legendre.legvander(2 * x - 1, size - 1)


def _make_step_basis(x: np.ndarray, size: int) -> np.ndarray:
    return np.eye(size)[(x * size).astype(int)]


def _make_fourier_basis(x: np.ndarray, size: int) -> np.ndarray:
    term = np.arange(size)
    angle = 2 * np.pi * np.outer(x, (term + 1) // 2)
    return np.where(term % 2, np.sin(angle), np.cos(angle))


def _make_haar_basis(x: np.ndarray, size: int) -> np.ndarray:
    """Order terms coarse to fine, then left to right. Thresholding would not be linear."""
    term = np.arange(1, size)
    interval_count = 2 ** np.floor(np.log2(term))
    half = np.floor(2 * (np.outer(x, interval_count) - (term - interval_count)))
    return np.column_stack([np.ones(len(x)), 1.0 * (half == 0) - (half == 1)])


def _make_bspline_basis(x: np.ndarray, size: int) -> np.ndarray:
    from scipy.interpolate import BSpline

    degree = min(3, size - 1)  # a cubic needs four terms
    knots = np.pad(np.linspace(0, 1, size - degree + 1), degree, "edge")
    return BSpline(knots, np.eye(size), degree)(x)


def _make_cardinal_splines(knots: np.ndarray) -> Callable[..., np.ndarray]:
    """For each knot, make the natural cubic spline that is 1 there and 0 at the other knots."""
    from scipy.interpolate import CubicSpline

    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")


def _make_natural_spline_basis(x: np.ndarray, size: int) -> np.ndarray:
    return _make_cardinal_splines(np.linspace(0, 1, size))(x)


def _make_basis_smoother(x: np.ndarray, x_new: np.ndarray, *, basis: Basis) -> Smoother:
    return lambda degrees_of_freedom: (
        basis(x_new, degrees_of_freedom) @ np.linalg.pinv(basis(x, degrees_of_freedom))
    )


def _make_spline_smoother(x: np.ndarray, x_new: np.ndarray) -> Smoother:
    splines = _make_cardinal_splines(x)
    # Second derivatives are linear between knots, so Simpson's rule integrates products exactly.
    points = np.r_[x[:-1], (x[:-1] + x[1:]) / 2, x[1:]]
    weights = np.outer([1, 4, 1], np.diff(x) / 6).ravel()
    second_derivatives = splines(points, 2)
    eigenvalues, eigenvectors = np.linalg.eigh(second_derivatives.T * weights @ second_derivatives)
    eigenvalues[:2] = 0  # linear functions have no curvature; remove the rounding error
    design = splines(x_new) @ eigenvectors

    def compute_shrinkage(log_penalty: float) -> np.ndarray:
        return 1 / (1 + np.exp(log_penalty) * eigenvalues)

    return lambda degrees_of_freedom: (
        design
        * compute_shrinkage(
            _solve_for_trace(lambda v: compute_shrinkage(v).sum(), degrees_of_freedom, -25, 15)
        )
        @ eigenvectors.T
    )


def _compute_local_weights(x: np.ndarray, x_new: np.ndarray, log_width: float) -> np.ndarray:
    offset = x - x_new[:, None]
    distance = np.minimum(np.abs(offset) / np.exp(log_width), 1)
    root = 1 - distance * distance * distance
    tricube = root * root * root
    first_moment, second_moment = (
        (tricube * power).sum(1, keepdims=True) for power in (offset, offset * offset)
    )
    weights = tricube * (second_moment - offset * first_moment)
    return weights / weights.sum(1, keepdims=True)


def _make_local_smoother(x: np.ndarray, x_new: np.ndarray) -> Smoother:
    min_log_width = np.log(1.5 * np.diff(x).max())  # a line needs two points in every window

    def compute_trace(log_width: float) -> float:
        return _compute_local_weights(x, x, log_width).trace()

    return lambda degrees_of_freedom: _compute_local_weights(
        x, x_new, _solve_for_trace(compute_trace, degrees_of_freedom, min_log_width, 8)
    )


def _solve_for_trace(
    compute_trace: Callable[[float], float], degrees_of_freedom: int, low: float, high: float
) -> float:
    """Find the tuning parameter between ``low`` and ``high`` that gives the requested trace."""
    from scipy.optimize import brentq

    target = max(degrees_of_freedom, 2 + 1e-7)  # a straight line's 2 is reached only in the limit
    return brentq(lambda v: compute_trace(v) - target, low, high, xtol=1e-7)


def _make_basis_spec(key: str, label: str, basis: Basis, summary: str) -> MethodSpec:
    return MethodSpec(key, label, partial(_make_basis_smoother, basis=basis), summary)


SMOOTHERS = MethodRegistry(
    "method",
    "Method",
    _make_basis_spec(
        "polynomial", "Polynomial", _make_polynomial_basis, "One polynomial over the whole range."
    ),
    _make_basis_spec(
        "steps", "Step function", _make_step_basis, "A constant in each of equally wide bins."
    ),
    _make_basis_spec(
        "fourier", "Fourier series", _make_fourier_basis, "Sines and cosines, slowest first."
    ),
    _make_basis_spec("haar", "Haar wavelets", _make_haar_basis, "Up-and-down steps, widest first."),
    _make_basis_spec(
        "spline", "Regression spline", _make_bspline_basis, "Cubics joined at even knots."
    ),
    _make_basis_spec(
        "natural",
        "Natural spline",
        _make_natural_spline_basis,
        "A spline with no bend at its ends.",
    ),
    MethodSpec("smoothing", "Smoothing spline", _make_spline_smoother, "A penalty on curvature."),
    MethodSpec(
        "local", "Local regression", _make_local_smoother, "A line through the nearby points."
    ),
)


@dataclass(frozen=True, eq=False)
class BiasVarianceTradeOff:
    """One smoother's fits and expected errors, from 2 to 32 degrees of freedom.

    Attributes
    ----------
    sample
        The first sample's outcomes, indexed by x.
    truth
        The true function at the test points, indexed by x.
    fits
        By degrees of freedom: test points × samples, with ``sample`` first.
    errors
        Degrees of freedom × ``squared_bias``, ``variance``, ``test`` and ``training``.
    """

    sample: pd.Series
    truth: pd.Series
    fits: dict[int, np.ndarray]
    errors: pd.DataFrame

    @property
    def best_degrees_of_freedom(self) -> int:
        """The degrees of freedom with the lowest test error."""
        return int(self.errors.index[int(self.errors["test"].argmin())])


def bias_variance_trade_off(
    method: str | None = None, *, truth: str | None = None, seed: int = 0
) -> BiasVarianceTradeOff:
    """Fit one smoother at each number of degrees of freedom.

    Test points also lie between the training points, where an overfitted curve errs most.

    Parameters
    ----------
    method
        A key of ``SMOOTHERS``. None selects ``"polynomial"``.
    truth
        The true function: ``"curve"`` (the default), ``"jump"`` or ``"faint"``.
    seed
        Seed of the samples. The errors are expectations, so they do not depend on it.

    Returns
    -------
    BiasVarianceTradeOff
        The fits and their expected squared errors.
    """
    true_function = _TRUE_FUNCTIONS[TRUTH.check(truth)]
    x = (np.arange(_POINT_COUNT) + 0.5) / _POINT_COUNT
    grid = np.linspace(x[0], x[-1], _GRID_STRIDE * (_POINT_COUNT - 1) + 1)
    smoother = SMOOTHERS.get_method(method)(x, grid)
    signal, true_values = true_function(x), true_function(grid)
    noise = np.random.default_rng(seed).normal(
        0, np.sqrt(NOISE_VARIANCE), (_SAMPLE_COUNT, _POINT_COUNT)
    )
    outcomes = (signal + noise).T
    fits, errors = {}, {}
    for degrees_of_freedom in range(int(DEGREES_OF_FREEDOM.low), int(DEGREES_OF_FREEDOM.high) + 1):
        weights = smoother(degrees_of_freedom)
        residual_matrix = np.eye(_POINT_COUNT) - weights[::_GRID_STRIDE]
        squared_bias = np.mean((weights @ signal - true_values) ** 2)
        variance = NOISE_VARIANCE * (weights**2).sum(1).mean()
        fits[degrees_of_freedom] = weights @ outcomes
        errors[degrees_of_freedom] = {
            "squared_bias": squared_bias,
            "variance": variance,
            "test": NOISE_VARIANCE + squared_bias + variance,
            "training": np.mean(
                (residual_matrix @ signal) ** 2 + NOISE_VARIANCE * (residual_matrix**2).sum(1)
            ),
        }
    table = pd.DataFrame.from_dict(errors, orient="index").rename_axis("freedom")
    return BiasVarianceTradeOff(
        pd.Series(outcomes[:, 0], x), pd.Series(true_values, grid), fits, table
    )
