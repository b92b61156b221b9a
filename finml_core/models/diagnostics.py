"""Diagnostics of out-of-sample predictions: ROC curves, confusion matrices and residuals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.anomalies.labels import score_against_labels
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import NumberParameter
from finml_core.models.compare import ModelComparison, list_fold_slices
from finml_core.stats.inference import sample_row_indices
from finml_core.stats.metrics import (
    compute_calibration_curve,
    compute_class_rates,
    compute_cost_curve,
    count_confusion,
)

THRESHOLD = NumberParameter(
    "threshold", "Threshold", None, 0.0, 1.0, 0.01,
    "A row is flagged when its probability is above this. Left empty, it follows from the costs.",
)  # fmt: skip
MISS_COST = NumberParameter("miss_cost", "Cost of a false negative", 1.0, 0.01, 1e9, 1.0)
ALARM_COST = NumberParameter("alarm_cost", "Cost of a false positive", 1.0, 0.01, 1e9, 1.0)
_CURVE_POINTS = 300
_MAX_SAMPLE_ROWS = 800
_HISTOGRAM_BINS = 60


@dataclass(frozen=True, eq=False)
class ClassCurves:
    """Curves for one class against the rest.

    Attributes
    ----------
    event
        Label of that class.
    base_rate
        Its share of the test rows.
    roc
        By model key: ``false_positive_rate`` and ``recall``, averaged over the folds.
    pr
        By model key: ``recall`` and ``precision``.
    calibration
        By model key: mean ``predicted`` probability, ``observed`` rate and ``rows`` in each bin.
    """

    event: str
    base_rate: float
    roc: dict[str, pd.DataFrame]
    pr: dict[str, pd.DataFrame]
    calibration: dict[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class CostAnalysis:
    """Mean cost per row of acting on a two-class model.

    Attributes
    ----------
    threshold, cost
        The probability threshold in use, and its cost.
    theoretical_threshold, theoretical_cost
        At the threshold that is optimal for calibrated probabilities.
    hindsight_threshold, hindsight_cost
        At the threshold that is optimal on the test rows, so the cost is biased downwards.
    no_model_cost
        Of flagging every row or none, whichever is lower.
    curve
        Cost by threshold.
    """

    threshold: float
    cost: float
    theoretical_threshold: float
    theoretical_cost: float
    hindsight_threshold: float
    hindsight_cost: float
    no_model_cost: float
    curve: pd.Series


@dataclass(frozen=True, eq=False)
class ConfusionMatrix:
    """One model's predicted classes against the outcomes.

    Attributes
    ----------
    counts
        Actual × predicted classes. With repeated folds, the mean over the repeats.
    rates
        ``precision``, ``recall``, ``specificity`` and ``f1`` by class.
    costs
        The costs of the errors for two classes, and otherwise None.
    """

    counts: pd.DataFrame
    rates: pd.DataFrame
    costs: CostAnalysis | None


@dataclass(frozen=True, eq=False)
class Residuals:
    """Outcomes minus out-of-sample predictions, in the target's units.

    Attributes
    ----------
    sample
        ``predicted``, ``actual`` and ``residual`` of at most 800 random rows.
    binned
        The same columns, averaged over all rows by decile of the prediction.
    histogram
        Share of rows by bin centre. The outer bins include the tails.
    n_rows, mean, standard_deviation
        Of all residuals.
    """

    sample: pd.DataFrame
    binned: pd.DataFrame
    histogram: pd.Series
    n_rows: int
    mean: float
    standard_deviation: float


def class_curves(
    contest: ModelComparison, models: list[str] | None = None, *, event: str | None = None
) -> ClassCurves:
    """Compute ROC, precision–recall and calibration curves from out-of-sample probabilities.

    Parameters
    ----------
    contest
        The result of ``compare_models`` on a classification task.
    models
        Keys of the models. None is all that did not fail.
    event
        Label of the positive class. None is the last class.

    Returns
    -------
    ClassCurves
        The three curves of each model.
    """
    event, label = resolve_event(contest, event)
    is_event = get_test_outcomes(contest) == label
    folds = [fold for fold in list_fold_slices(contest.task) if 0 < is_event[fold].mean() < 1]
    if not folds:
        raise InputError(f"Curves need a test fold with rows both in and out of class {event!r}.")
    # The grid is denser near zero, where the curve is steepest.
    false_positive_rates = np.linspace(0, 1, _CURVE_POINTS) ** 2
    sizes = [fold.stop - fold.start for fold in folds]
    truth, roc, pr, calibration = pd.Series(is_event), {}, {}, {}
    for key in contest.ranked_models if models is None else models:
        probability = pd.Series(contest.get_predictions(key)[:, label])
        fold_curves = [
            score_against_labels(probability.iloc[fold], truth.iloc[fold], 0.5).roc
            for fold in folds
        ]
        recalls = [
            np.interp(false_positive_rates, curve["false_positive_rate"], curve["recall"])
            for curve in fold_curves
        ]
        recall = np.average(recalls, axis=0, weights=sizes)
        roc[key] = pd.DataFrame(
            {"false_positive_rate": [0, *false_positive_rates], "recall": [0, *recall]}
        )
        pr[key] = score_against_labels(probability, truth, 0.5).pr
        calibration[key] = compute_calibration_curve(is_event, probability.to_numpy())
    return ClassCurves(event, float(is_event.mean()), roc, pr, calibration)


def confusion_matrix(
    contest: ModelComparison,
    model: str,
    *,
    threshold: float | None = None,
    miss_cost: float = 1.0,
    alarm_cost: float = 1.0,
) -> ConfusionMatrix:
    """Count a model's predicted classes against the outcomes, and the cost of its errors.

    Parameters
    ----------
    contest
        The result of ``compare_models`` on a classification task.
    model
        Key of a model or baseline.
    threshold
        Class 1 of two is predicted above this probability. None is
        ``alarm_cost / (alarm_cost + miss_cost)``. With more classes, the modal one is predicted.
    miss_cost, alarm_cost
        Cost of one false negative and of one false positive, in any common unit.

    Returns
    -------
    ConfusionMatrix
        Counts, rates by class and, for two classes, costs.
    """
    classes, actual = _require_classes(contest), get_test_outcomes(contest)
    probabilities = contest.get_predictions(model)
    threshold = THRESHOLD.check(threshold)
    miss_cost, alarm_cost = MISS_COST.check(miss_cost), ALARM_COST.check(alarm_cost)
    if len(classes) == 2:
        costs = _compute_costs(actual == 1, probabilities[:, 1], threshold, miss_cost, alarm_cost)
        predicted = (probabilities[:, 1] > costs.threshold).astype(int)
    else:
        costs, predicted = None, probabilities.argmax(axis=1)
    counts = count_confusion(actual, predicted, len(classes))
    repeats = np.bincount(contest.task.test_indices).max()
    names = pd.Index(classes)
    return ConfusionMatrix(
        pd.DataFrame(counts / repeats, names.rename("actual"), names.rename("predicted")),
        pd.DataFrame(compute_class_rates(counts), names),
        costs,
    )


def model_residuals(contest: ModelComparison, model: str, *, seed: int = 0) -> Residuals:
    """Summarise one model's out-of-sample residuals.

    Parameters
    ----------
    contest
        The result of ``compare_models`` on a regression task.
    model
        Key of a model or baseline.
    seed
        Seed of the sample of rows.

    Returns
    -------
    Residuals
        A sample, decile means and a histogram.
    """
    if contest.task.classes:
        raise InputError("Residuals need a numeric target. For classes, use confusion_matrix.")
    actual, predicted = get_test_outcomes(contest), contest.get_predictions(model)
    residual = actual - predicted
    rows = pd.DataFrame({"predicted": predicted, "actual": actual, "residual": residual})
    sample_indices = sample_row_indices(len(rows), _MAX_SAMPLE_ROWS, seed)
    decile = np.searchsorted(np.quantile(predicted, np.arange(1, 10) / 10), predicted)
    counts, edges = np.histogram(
        residual.clip(*np.quantile(residual, [0.002, 0.998])), _HISTOGRAM_BINS
    )
    return Residuals(
        sample=rows.iloc[sample_indices].set_axis(
            contest.task.target.index[contest.task.test_indices[sample_indices]]
        ),
        binned=rows.groupby(decile).mean(),
        histogram=pd.Series(counts / len(rows), (edges[1:] + edges[:-1]) / 2),
        n_rows=len(rows),
        mean=float(residual.mean()),
        standard_deviation=float(residual.std()),
    )


def _compute_costs(
    event: np.ndarray,
    probability: np.ndarray,
    threshold: float | None,
    miss_cost: float,
    alarm_cost: float,
) -> CostAnalysis:
    curve = compute_cost_curve(event, probability, miss_cost=miss_cost, alarm_cost=alarm_cost)

    def get_cost(thresholds: float | np.ndarray) -> np.ndarray:
        return curve.to_numpy()[np.searchsorted(curve.index, thresholds, "right") - 1]

    theoretical = resolve_threshold(None, miss_cost, alarm_cost)
    best_threshold = float(curve.index.to_numpy()[curve.argmin()])
    threshold = theoretical if threshold is None else threshold
    grid = np.unique(
        np.r_[np.linspace(0, 1, _CURVE_POINTS), threshold, theoretical, best_threshold]
    )
    return CostAnalysis(
        threshold=threshold,
        cost=float(get_cost(threshold)),
        theoretical_threshold=theoretical,
        theoretical_cost=float(get_cost(theoretical)),
        hindsight_threshold=best_threshold,
        hindsight_cost=float(curve.min()),
        no_model_cost=float(min(miss_cost * event.mean(), alarm_cost * (1 - event.mean()))),
        curve=pd.Series(get_cost(grid), grid),
    )


def resolve_threshold(threshold: float | None, miss_cost: float, alarm_cost: float) -> float:
    """Return ``threshold``, or else the one with the least expected cost."""
    threshold = THRESHOLD.check(threshold)
    return alarm_cost / (alarm_cost + miss_cost) if threshold is None else threshold


def resolve_event(comparison: ModelComparison, event: str | None) -> tuple[str, int]:
    """Return the label and the code of the positive class. None is the last class."""
    classes = _require_classes(comparison)
    event = classes[-1] if event is None else event
    if event not in classes:
        raise InputError(f"There is no class {event!r} among {format_list(classes, max_count=20)}.")
    return event, classes.index(event)


def _require_classes(comparison: ModelComparison) -> tuple[str, ...]:
    if not comparison.task.classes:
        raise InputError(
            f"This needs a target with classes, and {comparison.task.name} is a number."
        )
    return comparison.task.classes


def get_test_outcomes(comparison: ModelComparison) -> np.ndarray:
    return comparison.task.target.to_numpy()[comparison.task.test_indices]
