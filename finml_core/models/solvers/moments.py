"""Means and covariances of many rows, in double precision, without copying them all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finml_core.errors import InputError
from finml_core.models.dataset import Dataset, slice_if_contiguous

MAX_COEFFICIENTS = 2000
_BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted mean and covariance of the columns of x and, in the last position, of y."""

    weight: float
    mean: np.ndarray
    covariance: np.ndarray  # divided by the weight

    @property
    def scale(self) -> np.ndarray:
        """Standard deviation by column. It is infinite for a constant, so division zeroes it."""
        standard_deviation = np.sqrt(np.diag(self.covariance)[:-1])
        return np.where(
            standard_deviation > 1e-12 * np.abs(self.mean[:-1]), standard_deviation, np.inf
        )

    def compute_squared_error(self, slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """Return the sum of squared errors over these rows, for each column of ``slopes``."""
        contrast = np.vstack([-slopes, np.ones(slopes.shape[1])])
        variance = (contrast * (self.covariance @ contrast)).sum(0)
        return self.weight * (variance + (self.mean @ contrast - intercepts) ** 2)


def iter_row_blocks(size: int) -> Iterator[slice]:
    """Yield slices of rows that are small enough to copy as float64."""
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, max(size, 1), _BLOCK_ROWS))


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Return the moments of two disjoint sets of rows together (Chan, Golub and LeVeque 1979)."""
    weight = first.weight + second.weight
    share, shift = second.weight / weight, second.mean - first.mean
    within = (1 - share) * first.covariance + share * second.covariance
    between = share * (1 - share) * np.outer(shift, shift)
    return Moments(weight, first.mean + share * shift, within + between)


def check_coefficient_count(coefficient_count: int) -> None:
    if coefficient_count > MAX_COEFFICIENTS:
        raise InputError(
            f"This model would need {coefficient_count:,} coefficients, and takes at most "
            f"{MAX_COEFFICIENTS:,}. Select fewer features, or use a tree model."
        )


def compute_moments(dataset: Dataset, indices: np.ndarray | None = None) -> Moments:
    """Compute the weighted moments of the rows at ``indices``, or of all rows."""
    check_coefficient_count(dataset.x.shape[1])
    rows = slice(None) if indices is None else slice_if_contiguous(indices)
    x, y = dataset.x[rows], dataset.y[rows]
    weights = None if dataset.weights is None else dataset.weights[rows].astype(float)
    # Shifting by the first row makes a constant exactly zero, and avoids cancellation.
    origin = np.append(x[0], y[0]).astype(float)
    total, products = np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    for block in iter_row_blocks(len(x)):
        values = np.vstack([x[block].T, y[block]], dtype=float)
        values -= origin[:, None]
        if weights is None:
            total += values.sum(axis=1)
        else:
            total += values @ weights[block]
            values *= np.sqrt(weights[block])
        products += values @ values.T
    weight = len(x) if weights is None else weights.sum()
    shift = total / weight
    covariance = products / weight - np.outer(shift, shift)
    np.fill_diagonal(covariance, np.diag(covariance).clip(min=0))
    return Moments(weight, origin + shift, covariance)
