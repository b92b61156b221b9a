"""Penalised logistic regression, binary or multinomial, by proximal Newton steps.

On 20,000 × 20 values, scikit-learn's ``LogisticRegression`` is as fast for one ridge fit, but
takes 2 times as long for a validated penalty and 7 times as long for an L1 penalty.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from finml_core.models.dataset import Dataset, FittedEstimator
from finml_core.models.solvers.moments import (
    check_coefficient_count,
    compute_moments,
    iter_row_blocks,
)
from finml_core.models.solvers.shrinkage import solve_fista
from finml_core.stats.metrics import compute_losses

_MAX_NEWTON_STEPS = 100
_N_ITER_NO_CHANGE = 3


def compute_softmax(scores: np.ndarray) -> np.ndarray:
    """Convert classes × rows of scores to probabilities. NumPy reduces that layout fastest."""
    odds = np.exp(scores - scores.max(0))
    return odds / odds.sum(0)


@dataclass(frozen=True, eq=False)
class LogisticFit:
    """Coefficients in scikit-learn's layout: two classes have one row, for the second."""

    coef_: np.ndarray
    intercept_: np.ndarray
    classes_: np.ndarray

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        scores = np.hstack([self.coef_ @ x[block].T for block in iter_row_blocks(len(x))])
        return _compute_probabilities(scores + self.intercept_[:, None], len(self.classes_)).T


def _compute_probabilities(scores: np.ndarray, class_count: int) -> np.ndarray:
    return compute_softmax(
        np.vstack([np.zeros_like(scores), scores]) if class_count == 2 else scores
    )


class _LogLoss:
    """The mean log loss of coefficients (equations × columns, the intercept first)."""

    def __init__(self, dataset: Dataset, penalty_scale: np.ndarray | float) -> None:
        moments = compute_moments(dataset)
        self.x, self.center = dataset.x, moments.mean[:-1]
        self.scale = moments.scale / penalty_scale
        self.classes, self.codes = np.unique(dataset.y, return_inverse=True)
        weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
        self.weights = weights / moments.weight
        self.first_class = int(len(self.classes) == 2)  # the first class to have an equation
        self.shape = (len(self.classes) - self.first_class, len(self.scale) + 1)
        check_coefficient_count(self.shape[0] * len(self.scale))

    def fit_intercepts(self) -> np.ndarray:
        log_odds = np.log(np.bincount(self.codes, self.weights).clip(min=1e-12))
        start = np.zeros(self.shape)
        log_odds -= log_odds[0] if self.first_class else log_odds.mean()
        start[:, 0] = log_odds[self.first_class :]
        return start.ravel()

    def __call__(self, coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the loss, its gradient and its Hessian."""
        equations, width = self.shape
        loss, gradient, hessian = 0.0, np.zeros(self.shape), np.zeros((len(coefficients),) * 2)
        for block in iter_row_blocks(len(self.x)):
            codes, weights = self.codes[block], self.weights[block]
            design = np.ones((width, len(codes)))
            np.subtract(self.x[block].T, self.center[:, None], out=design[1:])
            design[1:] *= 1 / self.scale[:, None]
            probabilities = _compute_probabilities(
                coefficients.reshape(self.shape) @ design, len(self.classes)
            )
            loss -= weights @ np.log(probabilities[codes, np.arange(len(codes))] + 1e-300)
            is_observed = codes == np.arange(len(probabilities))[:, None]
            gradient += ((probabilities - is_observed) * weights)[self.first_class :] @ design.T
            if self.first_class:
                design *= np.sqrt(weights * probabilities[0] * probabilities[1])
                hessian += design @ design.T
                continue
            weighted_design = (probabilities * np.sqrt(weights))[:, None] * design
            flat = weighted_design.reshape(len(coefficients), -1)
            hessian -= flat @ flat.T
            for k in range(equations):
                diagonal_block = slice(k * width, (k + 1) * width)
                hessian[diagonal_block, diagonal_block] += (
                    weighted_design[k] * np.sqrt(weights)
                ) @ design.T
        return loss, gradient.ravel(), hessian

    def to_fit(self, coefficients: np.ndarray) -> LogisticFit:
        table = coefficients.reshape(self.shape)
        slopes = table[:, 1:] / self.scale
        return LogisticFit(slopes, table[:, 0] - slopes @ self.center, self.classes)


def fit_logistic_path(
    dataset: Dataset,
    penalties: np.ndarray,
    l1_ratio: float = 0.0,
    penalty_scale: np.ndarray | float = 1.0,
    tolerance: float = 1e-10,
) -> Iterator[LogisticFit]:
    """Minimise mean log loss + penalty × (r Σ|b| + (1 − r) Σb² / 2), where r is ``l1_ratio``.

    Columns are scaled to a standard deviation of ``penalty_scale``. Each fit is warm-started from
    the previous one, so list the largest penalty first.
    """
    log_loss = _LogLoss(dataset, penalty_scale)
    coefficients = log_loss.fit_intercepts()
    is_slope = np.arange(len(coefficients)) % log_loss.shape[1] > 0
    loss, gradient, hessian = log_loss(coefficients)
    for penalty in penalties:
        l1_penalty, l2_penalty = penalty * l1_ratio * is_slope, penalty * (1 - l1_ratio) * is_slope
        compute_penalty = partial(_compute_elastic_penalty, l1_penalty, l2_penalty)
        for _ in range(_MAX_NEWTON_STEPS):
            # Adding a constant to every class's intercept changes nothing, hence the small ridge.
            curvature = hessian + np.diag(l2_penalty + 1e-10)
            penalized_gradient = gradient + l2_penalty * coefficients
            if l1_ratio:
                linear_term = curvature @ coefficients - penalized_gradient
                thresholds, start = l1_penalty[:, None], coefficients[:, None]
                solution = solve_fista(curvature, linear_term, thresholds, np.zeros(1), start=start)
                step = solution[:, 0] - coefficients
            else:
                step = -np.linalg.solve(curvature, penalized_gradient)
            if step @ curvature @ step < tolerance:
                coefficients = coefficients + step
                gradient = gradient + hessian @ step
                loss += gradient @ step - step @ hessian @ step / 2
                break
            # A full step can overshoot when the classes are nearly separated.
            for step_size in 0.5 ** np.arange(20):
                trial = coefficients + step_size * step
                evaluation = log_loss(trial)
                if evaluation[0] + compute_penalty(trial) <= loss + compute_penalty(coefficients):
                    break
            else:
                break
            coefficients, (loss, gradient, hessian) = trial, evaluation
        yield log_loss.to_fit(coefficients)


def _compute_elastic_penalty(l1: np.ndarray, l2: np.ndarray, coefficients: np.ndarray) -> float:
    return l1 @ np.abs(coefficients) + l2 @ coefficients**2 / 2


def fit_logistic(
    dataset: Dataset, penalty: float, l1_ratio: float = 0.0, penalty_scale: np.ndarray | float = 1.0
) -> LogisticFit:
    return next(fit_logistic_path(dataset, np.array([penalty]), l1_ratio, penalty_scale))


def select_logistic_penalty(
    dataset: Dataset,
    penalties: np.ndarray,
    l1_ratio: float,
    penalty_scale: np.ndarray | float = 1.0,
) -> float | None:
    """Return the penalty with the lowest validation loss, or None if there are no splits.

    The weakest penalties are the slowest to fit, so the search stops once the loss keeps rising.
    """
    folds = dataset.make_inner_splits()
    if not folds:
        return None
    paths = [
        fit_logistic_path(dataset.take(fold.train), penalties, l1_ratio, penalty_scale, 1e-5)
        for fold in folds
    ]
    validation_sets = [dataset.take(fold.test) for fold in folds]
    totals = []
    for models in zip(*paths, strict=True):
        totals.append(
            sum(map(compute_total_loss, map(FittedEstimator, models), validation_sets, strict=True))
        )
        recent = np.diff(totals[-_N_ITER_NO_CHANGE - 1 :])
        if len(recent) == _N_ITER_NO_CHANGE and (recent > 1e-4 * totals[-1]).all():
            break
    return float(penalties[np.argmin(totals)])


def compute_total_loss(fitted: FittedEstimator, dataset: Dataset) -> float:
    losses = compute_losses(dataset.y, fitted.predict(dataset))
    return float(losses.sum() if dataset.weights is None else losses @ dataset.weights)
