"""Tests of out-of-sample forecasts: Diebold–Mariano, Clark–West and the model confidence set."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd

from finml_core.models.dataset import slice_if_contiguous
from finml_core.models.tasks.task import Task
from finml_core.stats.dependence import demean
from finml_core.stats.inference import TTestResult, estimate_mean_har
from finml_core.stats.metrics import compute_losses

_BLOCK_ROWS = 2**15  # keeps the temporaries of a loss in the processor's cache
_MAX_BATCHES = 1000
_MIN_BLOCKS = 5
_BOOTSTRAP_DRAWS = 1000
_MEAN_ERRORS = 1.5  # standard errors by which the true mean may differ from the sample mean
_GAIN_CAP_QUANTILE = 0.99
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class ForecastTests:
    """Tests on a task's predictions, summed by unit of observation: a date, an entity or a row."""

    task: Task
    test_indices: np.ndarray
    unit: np.ndarray  # code by prediction
    labels: pd.Index  # label by unit

    @classmethod
    def from_task(cls, task: Task) -> ForecastTests:
        test_indices = task.test_indices
        if task.dates is None:
            # An entity takes the label of its first row.
            rows = test_indices
            if task.fold_groups is not None:
                _, first_rows, codes = np.unique(
                    task.fold_groups, return_index=True, return_inverse=True
                )
                rows = first_rows[codes[test_indices]]
            unit, rows = pd.factorize(rows, sort=True)
            return cls(task, test_indices, unit, task.target.index[rows])
        unit, dates = pd.factorize(task.dates[slice_if_contiguous(test_indices)], sort=True)
        return cls(task, test_indices, unit, pd.Index(dates, name="date"))

    @cached_property
    def actual(self) -> np.ndarray:
        return self.task.target.to_numpy()[self._rows]

    @property
    def variance_inflation(self) -> float:
        """The factor by which overlapping training sets raise the variance in an undated table.

        This is the correction of Nadeau and Bengio (2003) for one round of folds. Repeated folds
        add no rows, so they do not reduce it.
        """
        folds = self.task.folds
        if self.task.dates is not None or len(folds) == 1:
            return 1.0
        return 1 + len(self.task.target) / float(np.mean([fold.train_size for fold in folds]))

    @cached_property
    def overlap(self) -> int:
        """Test dates that an outcome spans: more than the horizon if other assets add dates."""
        period, known_at = self.task.period, self.task.known_at
        if period is None or known_at is None:
            return self.task.horizon
        spans = known_at[self._rows] - period[self._rows]
        return ceil(max(self.task.horizon, int(np.quantile(spans, 0.75))) / self.task.date_step)

    def sum_by_unit(self, values: np.ndarray) -> np.ndarray:
        """Sum ``values`` by unit, scaled so that the sums have the same mean as ``values``."""
        return np.bincount(self.unit, values) * (len(self.labels) / len(values))

    def sum_losses(self, predicted: np.ndarray) -> np.ndarray:
        """Return the task's loss of the predictions for the test rows, summed by unit."""
        losses, ewma = np.empty(len(predicted)), self._ewma
        for start in range(0, len(losses), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            losses[rows] = compute_losses(
                self.actual[rows], predicted[rows], None if ewma is None else ewma[rows]
            )
        return self.sum_by_unit(losses)

    def test_gain(self, gain: np.ndarray) -> TTestResult:
        """Run Diebold–Mariano on gains by date, or a corrected paired t test by entity or row."""
        if self.task.dates is not None:
            return estimate_mean_har(gain, overlap=self.overlap)
        size = len(gain)
        # Each unit's sum is compared with its own share of the total, as in a clustered error.
        residuals = gain - gain.mean() * self.sum_by_unit(np.ones(len(self.test_indices)))
        variance = (
            (residuals @ residuals) / max(size - 1, 1) * self.variance_inflation / size
            if size > 1
            else np.nan
        )
        return TTestResult(float(gain.mean()), float(np.sqrt(variance)), size - 1)

    def compute_gain_p_value(self, gain: np.ndarray) -> float:
        """Return the one-sided p-value for a positive mean gain.

        One crash can give a huge gain in QLIKE, which raises the standard error more than the
        mean. Capping the largest gains only lowers the mean, so that test is also valid.
        """
        p_value = self.test_gain(gain).p_above_zero
        if not self.task.volatility_reference:
            return p_value
        capped = gain.clip(max=np.quantile(gain, _GAIN_CAP_QUANTILE))
        return min(p_value, self.test_gain(capped).p_above_zero)

    def test_covariance(self, predicted: np.ndarray) -> TTestResult:
        """Test whether forecasts and outcomes covary, through time or across assets.

        A model can estimate a constant drift, base rate or volatility better than a baseline
        does. That lowers the loss where nothing is predictable, but it scores zero here.
        Volatility is centred by asset, because its baselines already know each asset's level.
        """
        return self._test_products(self._center(predicted), self._centered_outcomes)

    def test_clark_west(self, predicted: np.ndarray, baseline: np.ndarray) -> TTestResult:
        """Test a model against a baseline that it nests (Clark and West 2007).

        The gain in squared error is adjusted for the noise of estimating the extra coefficients,
        which leaves 2 (outcome − baseline)(forecast − baseline). Classes use the Brier score.
        """
        return self._test_products(2 * (predicted - baseline), self._outcomes - baseline)

    def test_beyond_mean(self, predicted: np.ndarray, training_mean: np.ndarray) -> TTestResult:
        """Repeat Clark–West against the least favourable plausible value of the true mean.

        A persistent predictor that holds past outcomes, such as a valuation ratio, partly cancels
        the error of the training mean, and Clark–West counts that as signal (Stambaugh bias).
        Forecasts that change sign often are hardly affected by the choice of mean.
        """
        task = self.task
        assert task.period is not None
        outcomes = task.target.to_numpy()[: self.test_indices[-1] + 1]
        if predicted.ndim == 2:
            outcomes = outcomes == predicted.shape[1] - 1
            predicted, training_mean = predicted[:, -1], training_mean[:, -1]
        by_date = pd.Series(outcomes, dtype=float).groupby(task.period[: len(outcomes)]).mean()
        deviations = predicted - training_mean
        error = estimate_mean_har(by_date, overlap=self.overlap).standard_error
        mean = outcomes.mean() + np.sign(deviations.mean()) * _MEAN_ERRORS * error
        return self._test_products(deviations, outcomes[self.test_indices] - mean)

    def test_cross_section(self, predicted: np.ndarray) -> TTestResult:
        """Test whether forecasts and outcomes covary across the assets of each date.

        Each date's forecasts are scaled to a unit norm, so this is the return of a long-short
        portfolio. The market's own return, which dominates the loss, cancels.
        """
        if predicted.ndim == 2:
            predicted = predicted[:, -1]
        weights = _center_by_group(predicted, self.unit)
        norms = np.sqrt(np.bincount(self.unit, weights**2))
        is_constant = norms <= _ROUNDING_TOLERANCE * np.abs(predicted).max()
        weights /= np.where(is_constant, np.inf, norms)[self.unit]
        return self._test_products(weights, self.actual)

    def test_confidence_set(self, losses: pd.DataFrame, *, seed: int = 0) -> pd.Series:
        """Return each column's model confidence set p-value (Hansen, Lunde and Nason 2011)."""
        values, block = losses.to_numpy(), 1
        if self.task.dates is not None:
            block = max(2 * self.overlap, round(len(values) ** (1 / 3)))
        else:
            means = values.mean(axis=0)
            values = (values - means) * np.sqrt(self.variance_inflation)
            if len(values) > _MAX_BATCHES:
                # Rows are independent, so resampling batches is equivalent and faster.
                batch = np.arange(len(values)) % _MAX_BATCHES
                sums = np.column_stack([np.bincount(batch, column) for column in values.T])
                values = sums * _MAX_BATCHES / len(values)
            values = values + means
        values = values / (values.mean(axis=0).min() or 1)
        # MCS divides by the variance of each difference, so drop duplicate columns.
        first_duplicate = np.array(
            [np.abs(values.T - column_losses).max(axis=1) < 1e-9 for column_losses in values.T]
        ).argmax(1)
        distinct = np.unique(first_duplicate)
        if len(distinct) < 2 or len(values) < _MIN_BLOCKS * block:
            return pd.Series(1.0, losses.columns)
        p_values = np.empty(values.shape[1])
        p_values[distinct] = compute_mcs_p_values(values[:, distinct], block, seed)
        return pd.Series(p_values[first_duplicate], losses.columns)

    @cached_property
    def _rows(self) -> np.ndarray | slice:
        return slice_if_contiguous(self.test_indices)

    @cached_property
    def _outcomes(self) -> np.ndarray:
        """Values, or rows × classes of indicators."""
        classes = self.task.classes
        return np.equal.outer(self.actual, range(len(classes))) * 1.0 if classes else self.actual

    @cached_property
    def _ewma(self) -> np.ndarray | None:
        reference = self.task.volatility_reference
        return self.task.auxiliary[reference][self._rows] if reference else None

    @cached_property
    def _centered_outcomes(self) -> np.ndarray:
        return self._center(self._outcomes)

    def _center(self, values: np.ndarray) -> np.ndarray:
        if self._ewma is None or self.task.groups is None:
            return _center_by_group(values, np.zeros(len(values), np.intp))
        # QLIKE depends on ratios, and in levels a few crashes would hold all of the variance.
        logs = np.log(np.maximum(values, 0.05 * self._ewma))
        return _center_by_group(logs, self.task.groups[self._rows])

    def _test_products(self, deviations: np.ndarray, outcomes: np.ndarray) -> TTestResult:
        products = deviations * outcomes
        return self.test_gain(
            self.sum_by_unit(products if products.ndim == 1 else products.sum(axis=1))
        )


def compute_mcs_p_values(losses: np.ndarray, block_length: int, seed: int) -> np.ndarray:
    """Return the model confidence set p-value of each column of ``losses``, by the range statistic.

    This equals ``arch``'s ``MCS`` with the circular block bootstrap, which copies the losses for
    each draw and takes over 15 times as long. Here a draw adds up block sums.
    """
    (size, model_count), means = losses.shape, losses.mean(axis=0)
    block_count = ceil(size / block_length)
    starts = np.random.default_rng(seed).integers(size, size=(_BOOTSTRAP_DRAWS, block_count))
    full_starts, last_starts = starts[:, :-1].copy(), starts[:, -1]
    last_length = size - (block_count - 1) * block_length
    errors = np.empty((_BOOTSTRAP_DRAWS, model_count))
    for model, values in enumerate((losses - means).T):
        totals = np.r_[0, values, values[:block_length]].cumsum()
        block_sums = totals[block_length:] - totals[:-block_length]
        last_sums = totals[last_starts + last_length] - totals[last_starts]
        errors[:, model] = (block_sums.take(full_starts).sum(axis=1) + last_sums) / size
    differences = errors[:, :, None] - errors[:, None]
    scales = np.sqrt((differences**2).mean(axis=0) + np.eye(model_count))
    statistics, null_statistics = (means[:, None] - means) / scales, differences / scales
    p_values, p_value, remaining = np.ones(model_count), 0.0, list(range(model_count))
    while len(remaining) > 1:
        pairs = np.ix_(remaining, remaining)
        null_maxima = null_statistics[:, *pairs].max(axis=(1, 2))
        p_value = max(p_value, (null_maxima > statistics[pairs].max()).mean())
        p_values[remaining.pop(statistics[pairs].max(axis=1).argmax())] = p_value
    return p_values


def _center_by_group(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return demean(values.reshape(len(values), -1), codes).reshape(values.shape)
