"""Hyperparameter search on inner folds of one fold's training rows.

scikit-learn's ``GridSearchCV`` would refit the preprocessor for every candidate, and cannot be
cancelled between fits.
"""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from finml_core.methods import ChoiceParameter
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.training import Trainer, predict_in_batches
from finml_core.stats.splits import make_inner_folds

INNER_FOLD_COUNT = 3
_RANDOM_TRIALS = 6
SEARCH = ChoiceParameter(
    "search",
    "Tuning",
    "none",
    {"none": "None", "grid": "Grid", "random": "Random"},
    f"Try every point of each model's grid, or {_RANDOM_TRIALS} at random, in each fold.",
)


def list_candidates(
    model: ModelSpec, search: str, fixed_options: Mapping[str, Any], seed: int
) -> list[dict[str, Any]]:
    """Return the parameter combinations to try in every fold. Empty if there is no search."""
    searched_grid = {
        key: values for key, values in model.grid.items() if fixed_options.get(key) is None
    }
    if search == "none" or not searched_grid:
        return []
    candidates = [
        dict(zip(searched_grid, values, strict=True)) for values in product(*searched_grid.values())
    ]
    if search == "random":
        sampled_indices = np.random.default_rng(seed).permutation(len(candidates))[:_RANDOM_TRIALS]
        return [candidates[index] for index in sorted(sampled_indices)]
    return candidates


def evaluate_candidates(
    trainer: Trainer,
    train: np.ndarray,
    fixed_options: Mapping[str, Any],
    candidates: list[dict[str, Any]],
    check_cancelled: Callable[[], object],
) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """Return the best candidate and each one's validation loss, or ``({}, None)`` if none fits.

    ``check_cancelled`` is called before each fit, and raises to stop the search.
    """
    task, y = trainer.task, trainer.task.target.to_numpy()
    period, known_at, groups = (
        None if values is None else values[train]
        for values in (task.period, task.known_at, task.fold_groups)
    )
    classes = y[train] if task.classes else None
    folds = make_inner_folds(
        len(train), period, known_at, classes, INNER_FOLD_COUNT, task.seed, groups
    )
    if not folds:
        return {}, None
    totals = np.zeros(len(candidates))
    for fold in folds:
        training_rows, validation_rows = train[fold.train], train[fold.test]
        data = trainer.preprocess_training_rows(training_rows)
        validation = trainer.preprocess_test_rows(data, validation_rows)
        for index, candidate in enumerate(candidates):
            check_cancelled()
            try:
                fitted = trainer.fit(data, {**fixed_options, **candidate}).fitted
                totals[index] += task.compute_losses(
                    validation_rows, predict_in_batches(fitted, validation)
                ).sum()
            except ValueError, ArithmeticError:  # a failed candidate must not end the search
                totals[index] = np.nan
    if np.isnan(totals).all():
        return {}, None
    trials = pd.DataFrame(candidates).assign(loss=totals / sum(len(fold.test) for fold in folds))
    return candidates[int(np.nanargmin(totals))], trials
