"""Preprocess one set of a task's rows and fit one model to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from typing import Any

import numpy as np

from finml_core.errors import InputError
from finml_core.models.dataset import Dataset, FittedEstimator, FoldCache, slice_if_contiguous
from finml_core.models.estimators.spec import ModelSpec
from finml_core.models.preprocessing.preprocessor import Preprocessor, fit_preprocessor
from finml_core.models.preprocessing.rebalance import (
    BlockedDataset,
    compute_class_shares,
    rebalance_dataset,
    shift_odds,
)
from finml_core.models.tasks.task import Task
from finml_core.stats.inference import sample_row_indices

_PREDICTION_BATCH_ROWS = 50_000
# Rows on which the training loss is estimated.
_MAX_TABLE_LOSS_ROWS, _MAX_MARKET_LOSS_ROWS = 10_000, 2500
# Rows on which volatility forecasts are rescaled. Predictions of linear models cost little.
_MAX_LINEAR_SCALING_ROWS, _MAX_SCALING_ROWS = 200_000, 5000
_MAX_VOLATILITY_ROWS = 25_000
_VARIANCE_RATIO_OFFSET = 0.1  # keeps near-zero outcomes from dominating the log
_MIN_RATIO, _MAX_RATIO = 0.25, 20.0  # bounds of a forecast over EWMA, before rescaling
_LONG_HORIZON = 126


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Preprocessed training rows."""

    preprocessor: Preprocessor
    original: Dataset
    balanced: Dataset  # `original` itself, unless the classes were rebalanced
    cache_key: bytes
    is_subsampled: bool = False


@dataclass(frozen=True, eq=False)
class FittedPipeline:
    """A fitted preprocessor and estimator."""

    preprocessor: Preprocessor
    fitted: FittedEstimator
    dataset: Dataset  # the input of the estimator
    loss_sample: Dataset  # training rows before rebalancing, for the training loss


class Trainer:
    """Fits ``model`` to any rows of ``task``. It is pickled to run on a Dask worker."""

    def __init__(self, task: Task, model: ModelSpec, cache: FoldCache | None = None) -> None:
        auxiliary = {name: task.auxiliary[name] for name in list_auxiliary_names(task, model)}
        task = replace(
            task, auxiliary=auxiliary, latest_auxiliary={}, fixed_baselines={}, panel=None
        )
        if model.ignores_features:
            task, cache = replace(task, features=task.features.iloc[:, :0], preprocessing={}), None
        if task.kind != "table" and not task.preprocessing:
            # pandas copies a MultiIndex for each column that is read, which outlasts a small fit.
            task = replace(task, features=task.features.reset_index(drop=True))
        self.task = task
        self.model, self._cache = model, cache

    def preprocess_training_rows(self, indices: np.ndarray) -> TrainingData:
        """Fit a preprocessor to the rows at ``indices``, then transform and rebalance them."""
        task, row_count = self.task, len(indices)
        limit = get_row_limit(task, self.model, row_count)
        if row_count > limit and task.dates is not None and not task.preprocessing:
            # Preprocessing rows that are then discarded would cost more than each yearly fit.
            indices = indices[sample_row_indices(row_count, limit, task.seed)]
        key = self._hash_indices(indices)

        def compute_data() -> tuple[TrainingData, int]:
            preprocessor, original = fit_preprocessor(task, indices)
            method = task.preprocessing.get("balance")
            balanced = rebalance_dataset(original, method) if method else original
            nbytes = sum(dataset.nbytes for dataset in {original, balanced})
            return TrainingData(preprocessor, original, balanced, key), nbytes

        data = replace(self._get_cached(key, compute_data), is_subsampled=len(indices) < row_count)
        if not task.auxiliary:
            return data
        # Only volatility tasks have auxiliary inputs, and they are never rebalanced.
        dataset = replace(data.original, auxiliary=self._select_auxiliary(indices))
        return replace(data, original=dataset, balanced=dataset)

    def preprocess_test_rows(self, data: TrainingData, indices: np.ndarray) -> Dataset:
        """Transform the rows at ``indices`` with the preprocessor of ``data``."""

        def compute_dataset() -> tuple[Dataset, int]:
            features = data.preprocessor.select_features(self.task, indices)
            dataset = data.preprocessor.transform(features, {}, indices)
            return dataset, dataset.nbytes

        dataset = self._get_cached(data.cache_key + self._hash_indices(indices), compute_dataset)
        return replace(dataset, auxiliary=self._select_auxiliary(indices))

    def fit(self, data: TrainingData, options: Mapping[str, Any]) -> FittedPipeline:
        task, model, dataset, notes = self.task, self.model, data.balanced, []
        if not data.is_subsampled:
            dataset = _subsample_rows(dataset, get_row_limit(task, model, len(dataset)))
        if data.is_subsampled or len(dataset) < len(data.balanced):
            size = f"{len(dataset):,} rows" if not model.subsamples_markets else "sample"
            notes.append(
                f"{model.label} learnt from a random {size} wherever there were more to train on."
            )
        is_rebalanced = data.balanced is not data.original
        loss_sample = _subsample_rows(
            data.original if is_rebalanced else dataset,
            _MAX_TABLE_LOSS_ROWS if task.kind == "table" else _MAX_MARKET_LOSS_ROWS,
        )
        if dataset.n_classes and np.ptp(dataset.y) == 0:
            fitted = _fit_base_rates(dataset)
        elif task.volatility_reference:
            fitted, dataset = _fit_volatility_model(model, dataset, options)
        else:
            fitted = model(dataset, **options)
            if is_rebalanced:
                fitted = _restore_base_rates(fitted, data.original, dataset, loss_sample)
        fitted = replace(fitted, notes=(*fitted.notes, *notes))
        return FittedPipeline(data.preprocessor, fitted, dataset, loss_sample)

    def _get_cached[T](self, key: bytes, compute: Callable[[], tuple[T, int]]) -> T:
        return self._cache.get_or_compute(key, compute) if self._cache else compute()[0]

    def _hash_indices(self, indices: np.ndarray) -> bytes:
        return blake2b(indices.tobytes(), digest_size=16).digest() if self._cache else b""

    def _select_auxiliary(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        rows = slice_if_contiguous(indices)
        return {name: values[rows] for name, values in self.task.auxiliary.items()}


def is_subsampled_linear_model(task: Task, model: ModelSpec) -> bool:
    """Return whether ``model`` is a linear one for volatility, on the automatic refit schedule.

    Volatility is so predictable that more than ``_MAX_VOLATILITY_ROWS`` rows hardly change a few
    coefficients. Returns need every row, and so do more frequent refits from running sums.
    """
    is_automatic = task.schedule is not None and task.schedule.refits_yearly
    return model.has_linear_form and is_automatic and task.volatility_reference is not None


def get_row_limit(task: Task, model: ModelSpec, row_count: int) -> int:
    """Return how many of ``row_count`` training rows of ``task`` the model learns from."""
    if is_subsampled_linear_model(task, model):
        return min(row_count, _MAX_VOLATILITY_ROWS)
    return model.get_row_limit(task.kind, row_count)


def list_auxiliary_names(task: Task, model: ModelSpec) -> tuple[str, ...]:
    """Return the keys of ``task.auxiliary`` that predictions of ``model`` read."""
    if not task.volatility_reference:
        return model.required_inputs
    return tuple(dict.fromkeys([*model.required_inputs, task.volatility_reference]))


def predict_in_batches(fitted: FittedEstimator, dataset: Dataset) -> np.ndarray:
    """Predict with bounded memory, and raise ``InputError`` unless every value is finite."""
    predictions = fitted.predict_batches(dataset, _PREDICTION_BATCH_ROWS)
    if not np.isfinite(predictions).all():
        raise InputError(
            "Some of its predictions were infinite or undefined. "
            "Try other settings, or winsorise the features."
        )
    return predictions.astype(float, copy=False)


def _subsample_rows(dataset: Dataset, max_rows: int) -> Dataset:
    if len(dataset) <= max_rows:
        return dataset
    return dataset.take(sample_row_indices(len(dataset), max_rows, dataset.seed))


def _fit_base_rates(dataset: Dataset) -> FittedEstimator:
    counts = np.bincount(dataset.y, minlength=dataset.n_classes) + 0.5  # Jeffreys' prior
    return FittedEstimator(
        None,
        notes=("Where the training rows held one class only, models gave its base rate.",),
        predict_function=lambda new_data: np.tile(counts / counts.sum(), (len(new_data), 1)),
    )


def _restore_base_rates(
    fitted: FittedEstimator, original: Dataset, balanced: Dataset, sample: Dataset
) -> FittedEstimator:
    """Shift the probabilities of a fit on ``balanced`` to the class shares of ``original``."""
    true_shares, trained_shares = compute_class_shares(original), compute_class_shares(balanced)
    factors = np.divide(
        true_shares, trained_shares, out=np.ones_like(true_shares), where=trained_shares > 0
    )
    if balanced.weights is not None or isinstance(balanced, BlockedDataset):
        # Some estimators ignore weights or recognise synthetic rows, so the full correction would
        # overshoot. Use the power of it at which the mean probability matches the base rate.
        probabilities, shares = predict_in_batches(fitted, sample), compute_class_shares(sample)
        factors = min(
            (factors**power for power in np.linspace(0, 1, 21)),
            key=lambda trial: np.abs(shift_odds(probabilities, trial).mean(axis=0) - shares).sum(),
        )
    note = (
        "Classes were evened out for training, and the probabilities then shifted back to the "
        "training rows' true base rates, so that log loss can be compared with the baseline's."
    )
    # An out-of-bag loss would describe the rebalanced rows, and with SMOTE it would leak.
    return replace(
        fitted,
        predict_function=lambda new_data: shift_odds(fitted.predict(new_data), factors),
        oob_loss=None,
        notes=(*fitted.notes, note),
    )


def _fit_volatility_model(
    model: ModelSpec, dataset: Dataset, options: Mapping[str, Any]
) -> tuple[FittedEstimator, Dataset]:
    """Fit on the scale that ``model.volatility_target`` names, and rescale the forecasts.

    Least squares on volatility, or on its log, forecasts too little variance (Jensen's
    inequality). One factor corrects that. The dataset returned has the transformed target.
    """
    if model.volatility_target == "none":
        return model(dataset, **options), dataset
    sample = _subsample_rows(
        dataset, _MAX_LINEAR_SCALING_ROWS if model.has_linear_form else _MAX_SCALING_ROWS
    )
    is_log_ratio = model.volatility_target == "log_ratio"

    def transform_target(data: Dataset) -> Dataset:
        # Trees cannot extrapolate a level, and a penalty should shrink towards EWMA.
        if not is_log_ratio or not len(data.y):
            return data
        variance_ratio = (data.y / data.auxiliary["ewma"]) ** 2
        return replace(data, y=0.5 * np.log(variance_ratio + _VARIANCE_RATIO_OFFSET))

    dataset = transform_target(dataset)
    fitted = model(dataset, **options)
    unscaled = _convert_to_volatility(is_log_ratio, 1.0, sample, fitted.predict(sample))
    convert = partial(_convert_to_volatility, is_log_ratio, _estimate_scale(sample, unscaled))
    if linear_form := fitted.linear_form:
        design = linear_form.design
        linear_form = replace(
            linear_form, design=lambda data: design(transform_target(data)), inverse_link=convert
        )
    rescaled = replace(
        fitted,
        predict_function=lambda new_data: convert(new_data, fitted.predict(new_data)),
        linear_form=linear_form,
    )
    return rescaled, dataset


def _convert_to_volatility(
    is_log_ratio: bool, scale: float, dataset: Dataset, predicted: np.ndarray
) -> np.ndarray:
    ewma = dataset.auxiliary["ewma"]
    if is_log_ratio:
        return scale * ewma * np.exp(predicted.clip(np.log(_MIN_RATIO), np.log(_MAX_RATIO)))
    return scale * np.maximum(predicted, _MIN_RATIO * ewma)


def _estimate_scale(dataset: Dataset, predicted: np.ndarray) -> float:
    """Return the root of a weighted mean of realised over forecast variance.

    Equal weights minimise QLIKE, but at long horizons a few calm dates before a crash dominate
    that mean. The weights therefore approach the forecast variance, which matches the total
    variance, as the horizon approaches ``_LONG_HORIZON``.
    """
    power = min(max(dataset.overlap / _LONG_HORIZON, 0.25), 1)
    weights = predicted ** (2 * power)
    return float(np.sqrt(np.average((dataset.y / predicted) ** 2, weights=weights))) or 1.0
