"""Standard errors of means and coefficients when rows share dates or entities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.models.dataset import Dataset
from finml_core.stats.inference import TTestResult, estimate_mean_har

_MAX_JACKKNIFE_GROUPS = 60
_BIAS_SUBSAMPLES = 4
# The estimate of the bias is noisy, and too small when outcomes overlap. This weight brings the
# size to about 5% in the worst case: a unit-root feature that is the sum of past outcomes.
_BIAS_WEIGHT = 2.5
_REGULARIZATION = 1e-4


@dataclass(frozen=True, eq=False)
class Influence:
    """How each row affects the coefficients of a regression with one or more equations."""

    design: np.ndarray  # rows × terms
    curvature: np.ndarray  # rows × equations × equations: the weights of the information matrix
    shifts: np.ndarray  # rows × (equations · terms): each row's first-order effect on the estimate

    def compute_information(self, dataset: np.ndarray | slice) -> np.ndarray:
        design, weights = self.design[dataset], self.curvature[dataset]
        equations = range(weights.shape[1])
        return np.block(
            [[design.T * weights[:, i, j] @ design for j in equations] for i in equations]
        )


def estimate_clustered_errors(
    influence: Influence, dataset: Dataset, transform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate standard errors that allow for dependence through time and within entities.

    Through time, the error is the larger of the long-run error of each date's summed scores and a
    jackknife over blocks of dates. The first alone is too small for slow-moving features, which
    absorb part of the slow-moving residual. The square of the estimated small-sample bias is added,
    since a persistent feature that holds past outcomes biases its slope (Stambaugh 1999).
    Entities add their own variance (Thompson 2011).

    Parameters
    ----------
    transform
        The matrix that turns the estimate into the reported coefficients.

    Returns
    -------
    tuple
        Each coefficient's standard error and degrees of freedom. NaN if the dates are too few.
    """
    shifts = influence.shifts @ transform.T
    variance, degrees_of_freedom = np.zeros(len(transform)), np.full(len(transform), np.inf)
    if dataset.period is not None and dataset.known_at is not None:
        tests = [
            estimate_mean_by_date(column * len(dataset), dataset.period, dataset.known_at)
            for column in shifts.T
        ]
        degrees_of_freedom[:] = tests[0].degrees_of_freedom
        if np.isnan(degrees_of_freedom).any():
            return degrees_of_freedom, degrees_of_freedom
        block_count = min(int(degrees_of_freedom[0]) + 1, _MAX_JACKKNIFE_GROUPS)
        dates = pd.factorize(dataset.period)[0]
        blocks = dates * block_count // (dates[-1] + 1)
        long_run = np.array([test.standard_error for test in tests]) ** 2
        variance = np.maximum(long_run, _compute_jackknife_variance(influence, blocks, transform))
        subsamples = dates * _BIAS_SUBSAMPLES // (dates[-1] + 1)
        variance += (_BIAS_WEIGHT * _estimate_bias(influence, subsamples, transform)) ** 2
    if dataset.fold_groups is not None and np.ptp(dataset.fold_groups):
        groups = pd.factorize(dataset.fold_groups)[0]
        group_count = groups.max() + 1
        if group_count <= _MAX_JACKKNIFE_GROUPS:
            by_entity = _compute_jackknife_variance(influence, groups, transform)
        else:
            sums = pd.DataFrame(shifts).groupby(groups).sum().to_numpy()
            by_entity = (sums**2).sum(axis=0) * group_count / max(group_count - len(transform), 1)
        if dataset.is_dated:
            # Subtract each row's own variance, which both parts include.
            by_entity = (by_entity - (shifts**2).sum(axis=0)).clip(min=0)
        # Satterthwaite's approximation for a sum of two variance estimates.
        denominator = variance**2 / degrees_of_freedom + by_entity**2 / (group_count - 1)
        variance = variance + by_entity
        degrees_of_freedom = np.divide(
            variance**2, denominator, out=np.ones_like(denominator), where=denominator > 0
        )
    return np.sqrt(variance), degrees_of_freedom


def _estimate_bias(
    influence: Influence, subsamples: np.ndarray, transform: np.ndarray
) -> np.ndarray:
    """Estimate a bias of order 1/T from consecutive subsamples, in which it is larger."""
    information = influence.compute_information(slice(None))
    changes = []
    for subsample in np.unique(subsamples):
        members = np.flatnonzero(subsamples == subsample)
        score = information @ influence.shifts[members].sum(axis=0)
        # A term that is constant within the subsample would make its information singular.
        subsample_information = (
            influence.compute_information(members) + _REGULARIZATION * information
        )
        changes.append(transform @ np.linalg.solve(subsample_information, score))
    return np.mean(changes, axis=0) / max(len(changes) - 1, 1)


def _compute_jackknife_variance(
    influence: Influence, groups: np.ndarray, transform: np.ndarray
) -> np.ndarray:
    """Return the variance of the estimates that each omit one group, by one Newton step."""
    information = influence.compute_information(slice(None))
    changes = []
    for group in range(groups.max() + 1):
        members = np.flatnonzero(groups == group)
        score = information @ influence.shifts[members].sum(axis=0)
        # Keeping 1% of the group's information keeps a term that only it identifies finite.
        remaining = information - 0.99 * influence.compute_information(members)
        changes.append(transform @ np.linalg.solve(remaining, score))
    return np.var(changes, axis=0) * (len(changes) - 1)


def estimate_clustered_mean(values: np.ndarray, groups: np.ndarray) -> TTestResult:
    """Estimate the mean of ``values``, with a standard error clustered by ``groups``."""
    sums = np.bincount(pd.factorize(groups)[0], values - values.mean())
    if len(sums) < 2:
        return TTestResult(float(values.mean()), np.nan, np.nan)
    error = np.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) / len(values)
    return TTestResult(float(values.mean()), float(error), len(sums) - 1)


def estimate_mean_by_date(
    values: np.ndarray, period: np.ndarray, known_at: np.ndarray
) -> TTestResult:
    """Estimate the mean of rows that share dates, and whose outcomes overlap in time."""
    dates, index = np.unique(period, return_inverse=True)
    spacing = np.median(np.diff(dates)) if len(dates) > 1 else 1
    overlap = max(1, int(np.ceil(np.median(known_at - period) / spacing)))
    # Centre first, so that a date's row count does not affect its sum.
    centered = np.bincount(index, values - values.mean()) * len(dates) / len(values)
    return estimate_mean_har(centered + values.mean(), overlap=overlap)
