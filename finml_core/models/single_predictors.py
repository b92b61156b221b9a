"""Predictive regressions on one predictor at a time, as in Goyal and Welch (2008)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import BooleanParameter
from finml_core.models.significance import ForecastTests
from finml_core.models.tasks.task import Task
from finml_core.progress import track_progress
from finml_core.stats.inference import ALPHA, TTestResult, adjust_pvalues_holm

AVERAGE = "Average forecast"
NONNEGATIVE = BooleanParameter(
    "nonnegative",
    "Truncate forecasts at zero",
    False,
    "Campbell and Thompson's restriction: an expected risk premium is never negative.",
)
MAX_PREDICTORS = 200
_MIN_TRAINING_DATES = 20


@dataclass(frozen=True, eq=False)
class PredictorComparison:
    """Each predictor's out-of-sample forecasts against the running mean.

    Attributes
    ----------
    table
        A row per predictor, and a last one for "Average forecast". ``r2_oos`` is the share of the
        running mean's squared error that is saved. ``clark_west`` is the t statistic (HAC if
        outcomes overlap), and ``p_clark_west`` its one-sided p-value. ``p_value`` also allows for
        autocorrelation, persistent predictors and, by Holm's method, the number of rows.
        ``slope`` is the latest estimate. The test covers ``date_count`` dates from ``test_from``
        to ``test_to``. ``r2_in_sample`` is of one regression on all rows up to the test's end.
    cumulative_gain
        Dates × the same names: the running mean's cumulative squared error less the forecast's.
    forecasts
        Test rows × ``actual``, ``running_mean`` and each forecast, dated like the task's rows.
    notes
        What was left out.
    """

    table: pd.DataFrame
    cumulative_gain: pd.DataFrame
    forecasts: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def significant_predictors(self) -> list[str]:
        """The rows of ``table`` whose corrected p-value is at most 5%."""
        return list(self.table.index[self.table["p_value"] <= ALPHA])


def can_compare_predictors(task: Task) -> bool:
    """Return whether ``task`` forecasts a number, other than volatility, on dated rows."""
    return task.dates is not None and not task.classes and not task.volatility_reference


def compare_predictors(task: Task, *, nonnegative: bool = False) -> PredictorComparison:
    """Regress the outcome on each numeric feature alone, refitting on every date.

    Each forecast uses the outcomes known before its date, in the task's expanding or rolling
    window. A predictor is fitted and tested, and its running mean taken, only on the rows where it
    is known. The task's preprocessing and refit schedule do not apply.

    Parameters
    ----------
    task
        The result of ``table_task`` on a dated table, or of ``forecast_task`` for returns.
    nonnegative
        Whether forecasts and running means below zero become zero (Campbell and Thompson 2008).

    Returns
    -------
    PredictorComparison
        Out-of-sample R² and Clark–West tests of each predictor and of their average forecast.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(assets=["KO"], start="2015")
    >>> task = fm.forecast_task(market, "return", features=["return_21", "volatility_21"])
    >>> list(fm.compare_predictors(task).table.index)
    ['return_21', 'volatility_21', 'Average forecast']
    """
    if not isinstance(task, Task) or not can_compare_predictors(task):
        raise InputError(
            "compare_predictors needs a task that forecasts a number on dated rows: a return, or "
            "a column of a dated table."
        )
    predictors = task.features.select_dtypes("number")
    if not 1 <= predictors.shape[1] <= MAX_PREDICTORS:
        raise InputError(
            f"The task has {predictors.shape[1]:,} numeric features. Give from 1 to "
            f"{MAX_PREDICTORS}."
        )
    floor, test_rows = 0.0 if NONNEGATIVE.check(nonnegative) else -np.inf, task.test_indices
    forecasts, benchmarks, slopes = {}, {}, {}
    for name in track_progress(list(predictors.columns)):
        forecast, mean, slope = _run_regressions(task, predictors[name].to_numpy(float))
        if np.isfinite(forecast).any():
            forecasts[name], benchmarks[name] = forecast.clip(min=floor), mean.clip(min=floor)
            slopes[name] = slope[np.isfinite(forecast)][-1]
    if not forecasts:
        raise InputError(
            f"No predictor is known on a test date and on {_MIN_TRAINING_DATES} dates before it."
        )
    notes = []
    if omitted := [name for name in task.features if name not in forecasts]:
        notes.append(
            f"Left out of the single regressions: {format_list(omitted)} (not numbers, or known "
            "on too few dates)."
        )
    running_mean = _run_regressions(task, np.zeros(len(task.target)))[1].clip(min=floor)
    if len(forecasts) > 1:
        forecasts[AVERAGE] = pd.DataFrame(forecasts).mean(axis=1).to_numpy()
        benchmarks[AVERAGE] = running_mean

    records, gains = {}, {}
    for name, forecast in forecasts.items():
        records[name], gains[name] = _score_forecast(task, forecast, benchmarks[name])
    table = pd.DataFrame.from_dict(records, orient="index").rename_axis("predictor")
    table["p_value"] = adjust_pvalues_holm(table["p_value"])
    table.insert(4, "slope", pd.Series(slopes))
    table.insert(0, "r2_in_sample", _compute_in_sample_r2(task, predictors[list(slopes)]))
    labels = task.target.index if task.row_labels is None else task.row_labels
    outcomes = {"actual": task.target.to_numpy()[test_rows], "running_mean": running_mean}
    return PredictorComparison(
        table,
        pd.DataFrame(gains).cumsum(),
        pd.DataFrame(outcomes | forecasts, labels[test_rows]),
        tuple(notes),
    )


def _compute_in_sample_r2(task: Task, predictors: pd.DataFrame) -> pd.Series:
    assert task.period is not None
    is_included = task.period <= task.period[task.test_indices].max()
    target = pd.Series(task.target.to_numpy(float)[is_included])
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant predictor gives NaN
        return predictors[is_included].reset_index(drop=True).corrwith(target) ** 2


def _run_regressions(task: Task, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each test row's forecast from ``x``, its training mean, and its slope.

    Cumulative sums by date give every refit at once. A row enters them on the date after its
    outcome is known, and leaves when a rolling window has passed it.
    """
    assert task.period is not None and task.known_at is not None
    is_known, test_rows = np.isfinite(x), task.test_indices
    # Shifting by the first value makes a constant exactly zero, and avoids cancellation.
    x, y = x - x[is_known.argmax()], task.target.to_numpy(float)
    entry, size = task.known_at[is_known] + 1, int(task.known_at.max()) + 2
    exit_period = np.full(len(entry), size)
    if task.schedule and (window_length := task.schedule.window_length):
        exit_period = (task.period[is_known] + window_length + 1).clip(entry, size)

    def sum_by_date(values: np.ndarray) -> np.ndarray:
        changes = np.bincount(entry, values[is_known], size + 1)
        changes -= np.bincount(exit_period, values[is_known], size + 1)
        return changes.cumsum()

    dates = task.period[test_rows]
    earlier_date_count = np.unique(entry).searchsorted(dates, side="right")
    count = sum_by_date(np.ones(len(x)))[dates]
    count = np.where((earlier_date_count >= _MIN_TRAINING_DATES) & (count > 0), count, np.nan)
    mean_x, mean_y, mean_xx, mean_xy = (
        sum_by_date(values)[dates] / count for values in (x, y, x * x, x * y)
    )
    variance = mean_xx - mean_x**2
    slope = (mean_xy - mean_x * mean_y) / np.where(variance > 1e-10 * mean_xx, variance, np.inf)
    return mean_y + slope * (x[test_rows] - mean_x), mean_y, slope


def _score_forecast(
    task: Task, forecast: np.ndarray, benchmark: np.ndarray
) -> tuple[dict[str, object], pd.Series]:
    """Return the forecast's row of the table, and its gain in squared error by date."""
    has_forecast = np.isfinite(forecast)
    is_tested = np.zeros(len(task.target), bool)
    is_tested[task.test_indices[has_forecast]] = True
    tester = ForecastTests.from_task(task.select_test_rows(is_tested))
    forecast, benchmark = forecast[has_forecast], benchmark[has_forecast]
    benchmark_loss = (tester.actual - benchmark) ** 2
    gain = np.bincount(tester.unit, benchmark_loss - (tester.actual - forecast) ** 2)
    test = robust_test = tester.test_clark_west(forecast, benchmark)
    if tester.overlap == 1 and len(gain) > 1:
        # One-step errors are uncorrelated under the null, so the paper refers a plain t ratio to
        # the normal distribution.
        adjusted = tester.sum_by_unit(2 * (forecast - benchmark) * (tester.actual - benchmark))
        test = TTestResult(adjusted.mean(), adjusted.std(ddof=1) / len(gain) ** 0.5, np.inf)
    persistence_test = tester.test_beyond_mean(forecast, benchmark)
    record = {
        "r2_oos": gain.sum() / (benchmark_loss.sum() or np.nan),
        "clark_west": test.t,
        "p_clark_west": test.p_above_zero,
        "p_value": max(t.p_above_zero for t in (test, robust_test, persistence_test)),
        "date_count": len(tester.labels),
        "test_from": tester.labels[0],
        "test_to": tester.labels[-1],
    }
    return record, pd.Series(gain, tester.labels)
