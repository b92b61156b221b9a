"""Rank models out of sample, and test whether any beats the baselines."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.models.baselines import get_baseline_label, predict_baselines
from finml_core.models.candidates import collect_fits
from finml_core.models.cross_section import score_cross_section
from finml_core.models.fit import train_model
from finml_core.models.results import ModelFit
from finml_core.models.search import SEARCH
from finml_core.models.significance import ForecastTests
from finml_core.models.tasks.task import Task
from finml_core.stats.inference import ALPHA, adjust_pvalues_holm
from finml_core.stats.metrics import compute_classification_metrics, compute_regression_metrics

_CROSS_SECTION_SHARE = 0.2  # of the significance level of `p_signal`; Clark–West has the rest
_MIN_SLICE_ROWS = 10


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """Models and baselines, scored on the same out-of-sample rows.

    Attributes
    ----------
    task
        The task on which they were compared.
    leaderboard
        A row per key, best first and failures last. ``skill`` is the share of the best baseline's
        loss that a model saves, and ``skill_margin`` is half its 95% interval. ``p_baselines``
        tests that it beats every baseline. On dated rows, ``p_value`` also requires that the
        forecasts covary with the outcomes. Returns, and dated tables without entities, also have
        ``p_clark_west`` and, for several assets, ``p_cross_section``; ``p_signal`` combines the
        two. All p-values have Holm's correction for the number of models. Pooled return forecasts
        have the mean ``rank_ic`` and the ``long_short_sharpe`` ratio of ``evaluate_signal``.
    losses
        A column per key. Rows are dates, or the entities or rows of an undated table.
    best_baseline
        Key of the baseline with the lowest loss.
    winner
        Key of the best model with a significant ``p_value``, or None.
    fits, baselines
        The ``ModelFit`` of each model, including failed ones, and of each baseline.
    notes
        Caveats from the task and the models.
    """

    task: Task
    leaderboard: pd.DataFrame
    losses: pd.DataFrame
    best_baseline: str
    winner: str | None
    fits: dict[str, ModelFit]
    baselines: dict[str, ModelFit]
    notes: tuple[str, ...]

    @property
    def ranked_models(self) -> list[str]:
        """Keys of the models that did not fail, best first."""
        return [key for key in self.leaderboard.index if key in self.fits and key in self.losses]

    @property
    def best_model(self) -> str | None:
        """The winner, or else the model with the lowest loss. None if every model failed."""
        return self.winner or next(iter(self.ranked_models), None)

    @property
    def signal_model(self) -> str | None:
        """The model with the strongest significant ``p_signal``, whether or not it also wins."""
        p_values = self.leaderboard.get("p_signal", pd.Series(dtype=float))
        return str(p_values.idxmin()) if (p_values <= ALPHA).any() else None

    @property
    def actual(self) -> pd.Series:
        """The outcome of each test row. A dated table's rows carry their entity or identifier."""
        task, rows = self.task, np.sort(self.task.test_indices)
        if task.dates is None or task.row_labels is None:
            return task.target.iloc[rows]
        return task.target.iloc[rows].set_axis(task.row_labels[rows])

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A column per model: values, the probability of class 1 of two, or the modal class.

        With repeated folds, a row appears once for each repeat.
        """
        order = np.argsort(self.task.test_indices, kind="stable")
        columns = {
            key: _to_point_predictions(self.get_predictions(key))[order]
            for key in self.losses.columns
        }
        return pd.DataFrame(columns, self.actual.index, copy=False)

    def tabulate_predictions(self) -> pd.DataFrame:
        """Return ``actual`` and ``predictions`` with class labels, by the rows' identifiers."""
        table, task = self.predictions.copy(), self.task
        table.insert(0, "actual", self.actual.to_numpy(), allow_duplicates=True)
        for index in range(table.shape[1] if len(task.classes or ()) > 2 else bool(task.classes)):
            table.isetitem(index, np.array(task.classes)[table.iloc[:, index]])
        if task.row_labels is None:
            return table
        return table.set_axis(task.row_labels[np.sort(task.test_indices)])

    def get_predictions(self, model: str) -> np.ndarray:
        """Return values, or rows × classes of probabilities, for ``task.test_indices``."""
        if model not in self.losses:
            available = format_list(self.losses, max_count=12)
            raise InputError(f"There are no predictions from {model!r}. Choose among {available}.")
        return (self.fits | self.baselines)[model].predictions

    def cumulative_gain(self) -> pd.DataFrame:
        """Return dates × models of cumulative loss saved, as a share of the best baseline's."""
        if self.task.dates is None:
            raise InputError("Gain through time needs dated rows, and this table has no dates.")
        baseline = self.losses[self.best_baseline]
        gain = self.losses.drop(columns=self.best_baseline).rsub(baseline, axis=0)
        return gain.cumsum() / baseline.sum()

    def train_against_test(self) -> pd.DataFrame:
        """Return each model's mean training, out-of-bag and test loss."""
        return self.leaderboard.loc[self.ranked_models, ["train_loss", "out_of_bag", "test_loss"]]


@dataclass(frozen=True, eq=False)
class FinalScore:
    """One model's score on the final hold-out period.

    Attributes
    ----------
    model
        Its key.
    was_winner
        Whether it won the comparison significantly, or only had the lowest loss.
    contest
        That model and the baselines, on the hold-out period alone.
    """

    model: str
    was_winner: bool
    contest: ModelComparison


def compare_models(
    task: Task, models: Iterable[Any] | Mapping[str, Any] | None = None, *, search: str = "none"
) -> ModelComparison:
    """Compare models with the baselines on the same out-of-sample rows.

    Parameters
    ----------
    task
        The result of ``forecast_task`` or ``table_task``.
    models
        A list, or a mapping from names, of catalogue keys, scikit-learn estimators, results of
        ``fit_model`` on this task, and your own forecasts. None is a fast default set. Forecasts
        are a Series or DataFrame labelled like ``ModelComparison.predictions``, or dates × assets.
        If they cover only some test rows, every model is scored on those.
    search
        "none", "grid" or "random": how models given by key are tuned, within each fold.

    Returns
    -------
    ModelComparison
        The leaderboard with its significance tests, and every prediction.

    Examples
    --------
    >>> import finml_core as fm
    >>> task = fm.table_task(fm.load_table("credit_default"), "default")
    >>> comparison = fm.compare_models(task, ["logistic", "naive_bayes"])
    >>> print(comparison.winner, comparison.leaderboard.loc["logistic", "auc"].round(2))
    logistic 0.95
    """
    if not isinstance(task, Task):
        raise InputError("compare_models needs the result of forecast_task or table_task.")
    task, collected_fits = collect_fits(task, models, SEARCH.check(search))
    fits, tester = {fit.key: fit for fit in collected_fits}, ForecastTests.from_task(task)
    baselines = {fit.key: fit for fit in predict_baselines(task)}
    successful = {key: fit for key, fit in (fits | baselines).items() if fit.failure is None}
    successful_models = {key: fit for key, fit in fits.items() if key in successful}
    losses = pd.DataFrame(
        {key: tester.sum_losses(fit.predictions) for key, fit in successful.items()}, tester.labels
    )
    mean_loss = losses.mean()
    best_baseline = str(mean_loss[list(baselines)].idxmin())
    if not mean_loss[best_baseline] > 0:
        raise InputError(
            f"“{get_baseline_label(task, best_baseline)}” predicts every test row exactly, so "
            "there is nothing to learn."
        )

    rows = {}
    for key, fit in (fits | baselines).items():
        rows[key] = {
            "model": get_baseline_label(task, key) if key in baselines else fit.label,
            "baseline": key in baselines,
            "skill": 1 - mean_loss.get(key, np.nan) / mean_loss[best_baseline],
            **(_compute_metrics(tester, fit.predictions) if key in successful else {}),
            **(score_cross_section(task, fit.predictions) if key in successful_models else {}),
            "test_loss": mean_loss.get(key, np.nan),
            "train_loss": fit.train_loss,
            "out_of_bag": fit.oob_loss,
            "failure": fit.failure,
        }
    leaderboard = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="key"))
    if not task.classes:
        mse = leaderboard["mse"]
        leaderboard.insert(3, "r2_oos", 1 - mse / mse[best_baseline])
        if task.kind == "return":
            leaderboard.insert(4, "r2_zero", 1 - mse / mse["zero"])
    if task.volatility_reference:
        leaderboard.insert(list(leaderboard).index("test_loss"), "qlike", leaderboard["test_loss"])
    leaderboard = leaderboard.join(_test_gains(tester, losses, successful_models, best_baseline))
    # Clark–West needs nested baselines, which EWMA and the means of entities are not.
    if task.dates is not None and not task.volatility_reference and task.fold_groups is None:
        leaderboard = leaderboard.join(_test_signals(tester, successful_models, baselines))
    # A model that only ties with a baseline goes below it.
    leaderboard = leaderboard.sort_values(["skill", "baseline"], ascending=False, kind="stable")
    winners = leaderboard.index[leaderboard["p_value"] <= ALPHA]
    notes = [
        note if note.startswith(fit.label) else f"{fit.label}: {note}"
        for fit in fits.values()
        for note in fit.notes
    ]
    if successful_models and leaderboard["skill_margin"].isna().all():
        notes.append("The test period is too short to tell skill from luck at this horizon.")
    winner = winners[0] if len(winners) else None
    return ModelComparison(
        task, leaderboard, losses, best_baseline, winner, fits, baselines, (*task.notes, *notes)
    )


def confidence_set(contest: ModelComparison, *, seed: int = 0) -> pd.DataFrame:
    """Compute the 95% model confidence set: the models not significantly worse than the best.

    Parameters
    ----------
    contest
        The result of ``compare_models``.
    seed
        Seed of the bootstrap.

    Returns
    -------
    DataFrame
        ``model``, ``p_value`` and ``included`` by key, best first, with the baselines.
    """
    p_values = ForecastTests.from_task(contest.task).test_confidence_set(contest.losses, seed=seed)
    leaderboard = contest.leaderboard
    table = leaderboard.loc[leaderboard.index.isin(p_values.index), ["model"]]
    return table.assign(p_value=p_values, included=p_values > ALPHA)


def score_final(contest: ModelComparison) -> FinalScore:
    """Refit the winner, or else the best model, and score it on the final hold-out period.

    Parameters
    ----------
    contest
        The result of ``compare_models`` on a task that was built with ``final``.

    Returns
    -------
    FinalScore
        From one fit to rows whose outcomes were known before that period.
    """
    task, key = contest.task, contest.best_model
    if task.final is None:
        raise InputError("This task has no final hold-out period. Build it with final=0.2, say.")
    if key is None:
        raise InputError("Every model failed, so there is none to score on the last period.")
    best_fit = contest.fits[key]
    if best_fit.model is None:
        raise InputError(
            f"{best_fit.label} leads, but is no model that can be refitted for the final period. "
            "Compare without it, or without a final period."
        )
    trained = train_model(task, best_fit.model, on="final", **best_fit.options)
    fit = ModelFit(key, trained.predict_rows(task.final.test), name=best_fit.label)
    comparison = compare_models(replace(task, folds=(task.final,), final=None), [fit])
    return FinalScore(key, contest.winner is not None, comparison)


def list_fold_slices(task: Task) -> list[slice]:
    """Return each fold's slice of ``task.test_indices``, merging dated folds that are tiny."""
    edges = [0]
    stops = np.cumsum([len(fold.test) for fold in task.folds]).tolist()
    for stop in stops:
        if task.dates is None or stop - edges[-1] >= _MIN_SLICE_ROWS or stop == stops[-1]:
            edges.append(stop)
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _compute_metrics(tester: ForecastTests, predicted: np.ndarray) -> dict[str, float]:
    task = tester.task
    if task.classes:
        return compute_classification_metrics(
            tester.actual, predicted, folds=list_fold_slices(task)
        )
    return compute_regression_metrics(tester.actual, predicted)


def _test_gains(
    tester: ForecastTests, losses: pd.DataFrame, fits: dict[str, ModelFit], best_baseline: str
) -> pd.DataFrame:
    baselines = {key: losses[key].to_numpy() for key in losses if key not in fits}
    rows = []
    for key, fit in fits.items():
        model_losses = losses[key].to_numpy()
        gains = {name: _compute_gain(loss, model_losses) for name, loss in baselines.items()}
        # A model must pass every test, so take the largest p-value.
        p_baselines = p_value = max(map(tester.compute_gain_p_value, gains.values()))
        if tester.task.dates is not None:
            p_value = max(p_baselines, tester.test_covariance(fit.predictions).p_above_zero)
        rows.append(
            (
                tester.test_gain(gains[best_baseline]).margin / baselines[best_baseline].mean(),
                p_baselines,
                p_value,
            )
        )
    tests = pd.DataFrame(rows, list(fits), ["skill_margin", "p_baselines", "p_value"], dtype=float)
    return tests.assign(
        p_baselines=adjust_pvalues_holm(tests["p_baselines"]),
        p_value=adjust_pvalues_holm(tests["p_value"]),
    )


def _test_signals(
    tester: ForecastTests, fits: dict[str, ModelFit], baselines: dict[str, ModelFit]
) -> pd.DataFrame:
    """Test for information in the forecasts, even if estimation error outweighs it in the loss."""
    tests = pd.DataFrame(index=list(fits), dtype=float)
    tests["p_clark_west"] = [
        max(
            tester.test_clark_west(fit.predictions, baseline.predictions).p_above_zero
            if not np.allclose(fit.predictions, baseline.predictions, rtol=1e-9, atol=0)
            else 1.0
            for baseline in baselines.values()
        )
        for fit in fits.values()
    ]
    tests["p_signal"] = tests["p_clark_west"]
    if len(tester.task.classes or ()) <= 2:
        mean = baselines["base_rate" if tester.task.classes else "mean"].predictions
        robust_p_values = [
            tester.test_beyond_mean(fit.predictions, mean).p_above_zero for fit in fits.values()
        ]
        tests["p_signal"] = np.maximum(tests["p_signal"], robust_p_values)
    if tester.task.kind != "table" and len(tester.test_indices) > len(tester.labels):
        tests["p_cross_section"] = [
            tester.test_cross_section(fit.predictions).p_above_zero for fit in fits.values()
        ]
        tests["p_signal"] = np.minimum(
            tests["p_signal"] / (1 - _CROSS_SECTION_SHARE),
            tests["p_cross_section"] / _CROSS_SECTION_SHARE,
        )
    return pd.DataFrame({name: adjust_pvalues_holm(p_values) for name, p_values in tests.items()})


def _compute_gain(baseline: np.ndarray, model_losses: np.ndarray) -> np.ndarray:
    """Return the loss saved, or zeros if it is only rounding error, as for a single leaf."""
    is_identical = np.abs(baseline - model_losses).max() <= 1e-10 * baseline.mean()
    return np.zeros_like(model_losses) if is_identical else baseline - model_losses


def _to_point_predictions(predicted: np.ndarray) -> np.ndarray:
    if predicted.ndim == 1:
        return predicted
    return predicted[:, 1] if predicted.shape[1] == 2 else predicted.argmax(axis=1)
