"""Least squares from moments: penalty paths, their validation, and refits from running sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from finml_core.models.dataset import Dataset, LinearForm
from finml_core.models.solvers.moments import (
    Moments,
    compute_moments,
    iter_row_blocks,
    merge_moments,
)
from finml_core.models.solvers.shrinkage import solve_ridge
from finml_core.stats.splits import Fold

Solver = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class LinearFit:
    coef_: np.ndarray
    intercept_: float

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (
            np.concatenate([x[block] @ self.coef_ for block in iter_row_blocks(len(x))])
            + self.intercept_
        )


def standardize_moments(
    moments: Moments, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return X′X / n and X′y / n for x / ``scale`` and a standardised y, and the scale of y."""
    target_scale = float(np.sqrt(moments.covariance[-1, -1])) or 1.0
    gram = moments.covariance[:-1, :-1] / np.outer(scale, scale)
    return gram, moments.covariance[:-1, -1] / scale / target_scale, target_scale


def solve_path(
    moments: Moments, solver: Solver, levels: np.ndarray, penalty_scale: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes (columns × ``levels``) and the intercepts, in the data's units.

    Columns are scaled to a standard deviation of ``penalty_scale``: larger means less penalised.
    """
    scale = moments.scale / penalty_scale
    gram, xty, target_scale = standardize_moments(moments, scale)
    slopes = solver(gram, xty, levels) * (target_scale / scale)[:, None]
    return slopes, moments.mean[-1] - moments.mean[:-1] @ slopes


def fit_least_squares(
    moments: Moments,
    solver: Solver = solve_ridge,
    level: float = 0.0,
    penalty_scale: np.ndarray | float = 1.0,
) -> LinearFit:
    """The defaults give ordinary least squares."""
    slopes, intercepts = solve_path(moments, solver, np.array([level]), penalty_scale)
    return LinearFit(slopes[:, 0], float(intercepts[0]))


def select_level(
    dataset: Dataset, solver: Solver, levels: np.ndarray, penalty_scale: np.ndarray | float = 1.0
) -> float | None:
    """Return the first level with the lowest validation error, or None if there are no splits."""
    errors = [
        compute_moments(dataset, fold.test).compute_squared_error(
            *solve_path(compute_moments(dataset, fold.train), solver, levels, penalty_scale)
        )
        for fold in dataset.make_inner_splits()
    ]
    return levels[np.sum(errors, axis=0).argmin()].item() if errors else None


def predict_with_running_sums(
    form: LinearForm,
    first_rows: Dataset,
    folds: Sequence[Fold],
    preprocess_rows: Callable[[np.ndarray], Dataset],
    check_cancelled: Callable[[], None],
) -> np.ndarray:
    """Predict the test rows of each fold from coefficients fitted to its own training rows.

    Parameters
    ----------
    form
        How the model that was fitted on the first fold solves for its coefficients.
    first_rows
        The preprocessed training rows of the first fold, with their outcomes.
    preprocess_rows
        Preprocesses the task's rows at some indices as the first fold did, with their outcomes.
    check_cancelled
        Called once per fold. It raises to cancel the job.
    """
    first_train = folds[0].train
    is_shared = np.isin(first_train, folds[-1].train, assume_unique=True)
    shared_rows = form.design(first_rows)
    shared = compute_moments(shared_rows, np.flatnonzero(is_shared)) if is_shared.any() else None
    # Only these rows enter or leave the training window between the first fold and the last.
    changing = np.setxor1d(first_train, folds[-1].train, assume_unique=True)
    changing_rows = form.design(preprocess_rows(changing)) if len(changing) else shared_rows
    test_rows = preprocess_rows(np.concatenate([fold.test for fold in folds]))
    test_design = form.design(test_rows).x

    total, included = shared, np.zeros(len(changing), bool)
    predictions, offset = np.empty(len(test_rows)), 0
    for fold in folds:
        check_cancelled()
        train = fold.train
        is_member = train[train.searchsorted(changing).clip(max=len(train) - 1)] == changing
        if (included & ~is_member).any():
            # Subtraction would leave rounding error as the variance of a constant column.
            total, included = shared, np.zeros(len(changing), bool)
        if len(added := np.flatnonzero(is_member & ~included)):
            update = compute_moments(changing_rows, added)
            total = update if total is None else merge_moments(total, update)
        assert total is not None
        included, test = is_member, slice(offset, offset + len(fold.test))
        predictions[test], offset = form.solve(total).predict(test_design[test]), test.stop
    return form.inverse_link(test_rows, predictions)
