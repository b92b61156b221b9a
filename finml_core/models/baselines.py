"""The naive forecasts that models are compared with."""

import numpy as np

from finml_core.models.dataset import slice_if_contiguous
from finml_core.models.results import ModelFit
from finml_core.models.tasks.task import Task
from finml_core.stats.splits import Fold

_MAX_ENTITY_CORRELATION = 0.95  # below 1, so that no class has a probability of zero
BASELINES = {
    "zero": "Zero",
    "mean": "Training mean",
    "ewma": "EWMA",
    "base_rate": "Base rate",
    "last": "Last value",
    "entity_mean": "Entity mean",
}


def get_baseline_label(task: Task, key: str) -> str:
    return "Last class" if key == "last" and task.classes else BASELINES[key]


def predict_baselines(task: Task) -> list[ModelFit]:
    """Return the task's fixed forecasts, and those from training means or transition rates."""
    rows = slice_if_contiguous(task.test_indices)
    fits = [ModelFit(key, values[rows]) for key, values in task.fixed_baselines.items()]
    if task.last_classes is not None:
        transitions = [_predict_from_last_class(task, fold) for fold in task.folds]
        fits.append(ModelFit("last", np.concatenate(transitions)))
    if task.dates is not None and task.fold_groups is not None:
        by_entity = [_predict_entity_means(task, fold) for fold in task.folds]
        fits.append(ModelFit("entity_mean", np.concatenate(by_entity)))
    means = np.concatenate([_predict_training_mean(task, fold) for fold in task.folds])
    return [*fits, ModelFit("base_rate" if task.classes else "mean", means)]


def _predict_training_mean(task: Task, fold: Fold) -> np.ndarray:
    train = fold.train
    outcomes = task.target.to_numpy()[train]
    if task.classes:
        return np.tile(_compute_base_rates(outcomes, len(task.classes)), (len(fold.test), 1))
    if task.groups is None:
        return np.full(len(fold.test), outcomes.mean())
    # Only volatility has groups. The root of the mean variance is the constant with least QLIKE.
    groups, test_groups = task.groups[train], task.groups[fold.test]
    variance, size = outcomes**2, int(test_groups.max()) + 1
    counts, sums = np.bincount(groups, minlength=size), np.bincount(groups, variance, size)
    return np.sqrt(np.where(counts, sums / counts.clip(min=1), variance.mean()))[test_groups]


def _compute_base_rates(classes: np.ndarray, class_count: int) -> np.ndarray:
    # Count an unseen class as half a row, or its first occurrence would dominate the log loss.
    counts = np.bincount(classes, minlength=class_count).clip(min=0.5)
    return counts / counts.sum()


def _predict_entity_means(task: Task, fold: Fold) -> np.ndarray:
    """Return each test row's entity's training mean, shrunk towards the overall mean.

    Without this baseline, a model could win by recognising entities from irrelevant columns.
    The weights are those of a random-effects model, estimated by the method of moments.
    """
    assert task.fold_groups is not None
    train, size = fold.train, int(task.fold_groups.max()) + 1
    groups, outcomes = task.fold_groups[train], task.target.to_numpy()[train]
    if task.classes:
        overall = _compute_base_rates(outcomes, len(task.classes))
        deviations = np.eye(len(overall))[outcomes] - overall
    else:
        overall = outcomes.mean(keepdims=True)
        deviations = outcomes[:, None] - overall
    counts = np.bincount(groups, minlength=size)
    sums = np.column_stack([np.bincount(groups, column, size) for column in deviations.T])
    total = (deviations**2).sum()
    # The mean product of two rows of one entity estimates the variance between entities.
    between = ((sums**2).sum() - total) / max(counts @ (counts - 1), 1)
    correlation = np.clip(between * len(train) / (total or 1), 1e-9, _MAX_ENTITY_CORRELATION)
    means = overall + (sums / (counts + 1 / correlation - 1)[:, None])[task.fold_groups[fold.test]]
    return means if task.classes else means[:, 0]


def _predict_from_last_class(task: Task, fold: Fold) -> np.ndarray:
    """Return the training rows' transition probabilities from each test row's last class.

    Rows without a last class (-1) share the final row of the transition matrix.
    """
    assert task.classes is not None and task.last_classes is not None
    train, class_count = fold.train, len(task.classes)
    outcomes = task.target.to_numpy()[train]
    # One pseudo-observation at the base rates keeps every probability positive.
    counts = np.tile(_compute_base_rates(outcomes, class_count), (class_count + 1, 1))
    np.add.at(counts, (task.last_classes[train], outcomes), 1)
    return (counts / counts.sum(axis=1, keepdims=True))[task.last_classes[fold.test]]
