"""The forward–backward algorithm of a hidden Markov model, as two banded triangular solves.

The forward recursion αₜ = diag(densitiesₜ) · transition′ · αₜ₋₁ is forward substitution in a
block-bidiagonal system, and the backward recursion solves its transpose. BLAS's ``tbsv`` therefore
runs both, without a Python loop over dates.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_SEGMENT_ROWS = 1024  # between rescalings; bounds the work on denormal numbers
_MIN_MESSAGE_TOTAL = 1e-200


@dataclass(frozen=True, eq=False)
class Posterior:
    """The result of the forward pass. The backward pass runs on first use.

    Attributes
    ----------
    transition
        Regimes × regimes.
    densities, log_scales
        Regimes × dates: each date's densities, divided by the exponential of its ``log_scales``.
    band
        Dates × regimes × (2 · regimes): the system's matrix, in BLAS's band storage.
    forward
        Dates × regimes: the messages α for ``densities``. Those of the last date sum to 1.
    """

    transition: np.ndarray
    densities: np.ndarray
    log_scales: np.ndarray
    band: np.ndarray
    forward: np.ndarray

    @cached_property
    def log_likelihood(self) -> float:
        """The log density of all observations."""
        return float(self.log_scales.sum())

    @property
    def log_likelihoods(self) -> np.ndarray:
        """By date: the log density of its observation, given the earlier ones."""
        return self.log_scales + np.diff(np.log(_sum_rows(self.forward)), prepend=0)

    @property
    def filtered(self) -> np.ndarray:
        """Regimes × dates: the probabilities given the observations up to each date."""
        return self.forward.T / _sum_rows(self.forward)

    @property
    def smoothed(self) -> np.ndarray:
        """Regimes × dates: the probabilities given all observations."""
        return np.multiply(self.forward.T, self._backward.T, order="C")

    @property
    def transition_counts(self) -> np.ndarray:
        """Regimes × regimes: the expected number of moves from the row to the column."""
        arrivals = np.multiply(self.densities[:, 1:], self._backward[1:].T, order="C")
        return self.transition * (arrivals @ self.forward[:-1]).T

    @cached_property
    def _backward(self) -> np.ndarray:
        messages = np.zeros(self.forward.shape)
        messages[-1] = 1
        _solve_in_place(self.band, messages, is_transposed=True)
        return messages


def compute_stationary_distribution(transition: np.ndarray) -> np.ndarray:
    """Compute the long-run share of each regime of an irreducible Markov chain."""
    from scipy.linalg.lapack import dgesv  # numpy.linalg.solve has ten times its overhead

    size = len(transition)
    return dgesv(np.eye(size) - transition.T + 1, np.ones((size, 1)))[2][:, 0]


def compute_posterior(log_densities: np.ndarray, transition: np.ndarray) -> Posterior:
    """Run the forward algorithm from the chain's stationary distribution.

    Parameters
    ----------
    log_densities
        Regimes × dates: the log density of each observation in each regime.
    transition
        Regimes × regimes, with rows that sum to 1 and no entry below about 1e-10.
    """
    size, date_count = log_densities.shape
    log_scales = log_densities.max(0)
    densities = np.exp(log_densities - log_scales)
    band, forward = _build_band(densities, transition), np.zeros((date_count, size))
    forward[0] = compute_stationary_distribution(transition) * densities[:, 0]
    # No density exceeds 1, so the messages only shrink. Rescale them before they underflow.
    row = 0
    while True:
        rows = slice(row, row + _SEGMENT_ROWS)
        _solve_in_place(band[rows], segment := forward[rows])
        last = len(segment) - 1
        if segment[last].sum() < _MIN_MESSAGE_TOTAL:
            last = int(np.count_nonzero(_sum_rows(segment) >= _MIN_MESSAGE_TOTAL)) - 1
            segment[last + 1 :] = 0
        row, total = row + last, segment[last].sum()
        for values in (forward[row], densities[:, row], band[row - 1]):
            values /= total
        log_scales[row] += math.log(total)
        if row == date_count - 1:
            return Posterior(transition, densities, log_scales, band, forward)


def _build_band(densities: np.ndarray, transition: np.ndarray) -> np.ndarray:
    """Return the band: [t, i, size + j − i] holds −transition[i, j] · densities[j, t + 1]."""
    size, date_count = densities.shape
    source, target = np.arange(size)[:, None], np.arange(size)
    pattern = np.zeros((size, size, 2 * size))
    pattern[target, source, size + target - source] = -transition
    band = np.empty((date_count, 2 * size * size))
    np.matmul(densities.T[1:], pattern.reshape(size, -1), out=band[:-1])
    band[-1] = 0
    return band.reshape(date_count, size, 2 * size)


def _solve_in_place(band: np.ndarray, messages: np.ndarray, *, is_transposed: bool = False) -> None:
    """Overwrite the contiguous right-hand side ``messages`` with the solution."""
    from scipy.linalg.blas import dtbsv

    width = band.shape[2]
    matrix, vector = band.reshape(-1, width).T, messages.reshape(-1)
    dtbsv(width - 1, matrix, vector, lower=1, trans=is_transposed, diag=1, overwrite_x=1)


def _sum_rows(values: np.ndarray) -> np.ndarray:
    return values @ np.ones(values.shape[1])  # faster than sum on short rows
