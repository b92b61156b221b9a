"""Group a task's folds into jobs, run them in parallel, and estimate how long that takes."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from finml_core.models.dataset import Dataset, FoldCache
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.parallel import map_parallel
from finml_core.models.preprocessing.text import MAX_INDICATORS
from finml_core.models.request import (
    FitRequest,
    describe_failure,
    describe_missing_package,
    tune_and_fit,
)
from finml_core.models.results import ModelFit
from finml_core.models.search import INNER_FOLD_COUNT
from finml_core.models.solvers.least_squares import predict_with_running_sums
from finml_core.models.tasks.task import Task
from finml_core.models.training import (
    Trainer,
    get_row_limit,
    is_subsampled_linear_model,
    predict_in_batches,
)
from finml_core.stats.metrics import compute_losses
from finml_core.stats.splits import group_folds
from finml_core.threads import (
    limit_blas_threads,
    limit_openmp_threads,
    serialize_library_imports,
    suppress_warnings,
)

_MAX_PARALLEL_CELLS = 5_000_000  # larger folds are fitted one at a time, to save memory
_MAX_CACHED_CELLS = 10_000_000  # the folds of a larger task are not cached
_MAX_FULL_REFITS = 250
_GARCH_SECONDS = 6e-6  # per row, to fit each asset's GARCH once a year
_PREPROCESSING_SECONDS = 2e-8  # per cell
_AUXILIARY_SECONDS = 4e-8  # per row and auxiliary input
_TEXT_SECONDS = 7e-7  # per character of free text, to vectorise and fit it
_UPDATE_SECONDS = 4e-4  # per fold, to refit from running sums


def run_requests(requests: list[FitRequest]) -> list[ModelFit]:
    """Predict every fold of every request, in one pool of parallel jobs."""
    trainers = {
        request: Trainer(request.task, request.spec, _get_fold_cache(request.task))
        for request in requests
        if request.spec.is_installed
    }
    batches = {request: _list_fold_batches(request.task, request.spec) for request in trainers}

    def estimate_cost(job: tuple[FitRequest, range]) -> float:
        request, batch = job
        fit_count = 1 + len(request.candidates)
        return request.spec.fit_seconds * fit_count * request.task.folds[batch[0]].train_size

    # Longest jobs first, to balance the load.
    jobs = [(request, batch) for request in trainers for batch in batches[request]]
    jobs.sort(key=estimate_cost, reverse=True)
    is_serial = any(needs_serial_fits(request.task, request.spec) for request in trainers)
    run_job = partial(_run_job, trainers, jobs, is_serial)
    # Entered once around all jobs too, because setting a thread limit takes milliseconds.
    with open_fit_context(is_serial=is_serial):
        fits = map_parallel(run_job, len(jobs), is_serial=is_serial)
    results = dict(zip(jobs, fits, strict=True))
    return [
        _merge_fits(request, [results[request, batch] for batch in batches[request]])
        if request in trainers
        else request.make_result(np.empty(0), failure=describe_missing_package(request.spec))
        for request in requests
    ]


def estimate_request_seconds(request: FitRequest) -> float:
    """Estimate the wall-clock seconds of ``run_requests([request])`` on the local cores."""
    from joblib import cpu_count

    task, model, column_count = request.task, request.spec, _count_columns(request.task)
    fit_seconds = model.fit_seconds * (1 if task.kind == "table" else model.market_cost_share)

    def estimate_fit(row_count: float) -> float:
        size = (get_row_limit(task, model, int(row_count)) / 10_000) ** model.time_exponent
        # A tenth of the declared time is fixed overhead.
        return fit_seconds * max(size * max(column_count / 20, 0.5), 0.1)

    sizes = [task.folds[batch[0]].train_size for batch in _list_fold_batches(task, model)]
    trial_count = len(request.candidates) * INNER_FOLD_COUNT
    job_seconds = [estimate_fit(size) + trial_count * estimate_fit(0.6 * size) for size in sizes]
    core_count = 1 if needs_serial_fits(task, model) else cpu_count()
    row_count = sum(get_row_limit(task, model, size) for size in sizes) + len(task.test_indices)
    overhead = _PREPROCESSING_SECONDS * column_count * row_count
    overhead += _AUXILIARY_SECONDS * len(model.required_inputs) * len(task.target)
    if _uses_running_sums(task, model):
        overhead += _UPDATE_SECONDS * (len(task.folds) - len(sizes))
    for name in task.text_columns:
        character_count = task.features[name].str.len().mean() * row_count
        overhead += _TEXT_SECONDS * character_count * (1 + trial_count / 4)
    if "garch" in model.required_inputs:
        overhead += _GARCH_SECONDS * len(task.target)
    return float(max(sum(job_seconds) / core_count, *job_seconds) + overhead)


def _get_fold_cache(task: Task) -> FoldCache | None:
    # A market's models sample different rows, so they would share little but its memory.
    is_shared = task.kind == "table" or bool(task.preprocessing)
    return task.fold_cache if is_shared and task.features.size <= _MAX_CACHED_CELLS else None


def _uses_running_sums(task: Task, model: ModelSpec) -> bool:
    if is_subsampled_linear_model(task, model):
        return False
    return (
        model.has_linear_form
        and not task.classes
        and not (model.text_function and task.text_columns)
    )


def _list_fold_batches(task: Task, model: ModelSpec) -> list[range]:
    """Return the indices of the folds in each job. Only a job's first fold gets a full fit."""
    is_batched = _uses_running_sums(task, model) or len(task.folds) > _MAX_FULL_REFITS
    if is_batched and task.period is not None and task.dates is not None:
        return group_folds(task.folds, task.period, task.dates)
    return [range(index, index + 1) for index in range(len(task.folds))]


def _count_columns(task: Task) -> int:
    indicator_count = MAX_INDICATORS if task.text_columns else 0
    return task.features.shape[1] * (1 + task.preprocessing.get("lags", 0)) + indicator_count


def needs_serial_fits(task: Task, model: ModelSpec) -> bool:
    """Return whether the folds are so large that only one at a time should be in memory."""
    train_size = max(fold.train_size for fold in task.folds)
    if task.dates is not None and not task.preprocessing:  # sampled before they are preprocessed
        train_size = get_row_limit(task, model, train_size)
    row_count = train_size + max(len(fold.test) for fold in task.folds)
    return row_count * _count_columns(task) > _MAX_PARALLEL_CELLS


def open_fit_context(*, is_serial: bool) -> ExitStack:
    """Suppress warnings, and limit native thread pools if fits run in parallel."""
    serialize_library_imports()  # fits run in threads, and import their estimators on first use
    stack = ExitStack()
    if not is_serial:
        stack.enter_context(limit_openmp_threads())
        stack.enter_context(limit_blas_threads())
    stack.enter_context(suppress_warnings())
    return stack


def _run_job(
    trainers: dict[FitRequest, Trainer],
    jobs: list[tuple[FitRequest, range]],
    is_serial: bool,
    job_index: int,
    check_cancelled: Callable[[], None],
) -> ModelFit:
    request, batch = jobs[job_index]
    try:
        with open_fit_context(is_serial=is_serial):
            check_cancelled()
            return _fit_batch(trainers[request], request, batch, check_cancelled)
    except Exception as error:  # an error in one model must not abort the others
        return request.make_result(np.empty(0), failure=describe_failure(error))


def _fit_batch(
    trainer: Trainer, request: FitRequest, batch: range, check_cancelled: Callable[[], None]
) -> ModelFit:
    folds = trainer.task.folds[batch.start : batch.stop]
    train = folds[0].train
    data = trainer.preprocess_training_rows(train)
    pipeline, _, trials = tune_and_fit(trainer, request, train, data, check_cancelled)
    fitted, sample, notes = pipeline.fitted, pipeline.loss_sample, pipeline.fitted.notes

    def preprocess_rows(indices: np.ndarray) -> Dataset:
        outcomes = trainer.task.target.to_numpy()[indices]
        return replace(trainer.preprocess_test_rows(data, indices), y=outcomes)

    if len(folds) > 1 and _uses_running_sums(trainer.task, request.spec):
        assert fitted.linear_form is not None
        predictions = predict_with_running_sums(
            fitted.linear_form, data.balanced, folds, preprocess_rows, check_cancelled
        )
    else:
        test = np.concatenate([fold.test for fold in folds])
        predictions = predict_in_batches(fitted, trainer.preprocess_test_rows(data, test))
        if len(folds) > 1:
            notes += (
                f"With over {_MAX_FULL_REFITS} folds, only least-squares models are "
                "refitted in each. This one was refitted at least once a year.",
            )
    in_sample = predict_in_batches(fitted, sample)
    return request.make_result(
        predictions,
        train_loss=compute_losses(sample.y, in_sample, sample.auxiliary.get("ewma")).mean(),
        oob_loss=np.nan if fitted.oob_loss is None else fitted.oob_loss,
        fitted_params=(fitted.fitted_params,) * len(folds),
        trials=trials,
        notes=notes,
    )


def _merge_fits(request: FitRequest, fits: list[ModelFit]) -> ModelFit:
    """Concatenate the results of consecutive batches of folds."""
    if failed_fit := next((fit for fit in fits if fit.failure), None):
        return failed_fit
    # Weight the batches by test rows, as the test loss does.
    sizes = [len(fit.predictions) for fit in fits]
    first_folds = np.cumsum([1, *(len(fit.fitted_params) for fit in fits[:-1])]).tolist()
    trials_by_fold = {
        number: fit.trials
        for number, fit in zip(first_folds, fits, strict=True)
        if fit.trials is not None
    }
    trials = None
    if trials_by_fold:
        trials = pd.concat(trials_by_fold, names=["fold"]).reset_index(0).reset_index(drop=True)
    return request.make_result(
        np.concatenate([fit.predictions for fit in fits]),
        train_loss=float(np.average([fit.train_loss for fit in fits], weights=sizes)),
        oob_loss=float(np.average([fit.oob_loss for fit in fits], weights=sizes)),
        fitted_params=tuple(params for fit in fits for params in fit.fitted_params),
        trials=trials,
        notes=tuple(dict.fromkeys(note for fit in fits for note in fit.notes)),
    )
