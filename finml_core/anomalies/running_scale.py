"""A point-in-time scale that one outlier cannot inflate."""

import numpy as np

from finml_core.stats.ranks import iter_row_blocks

NORMAL_MAD = 0.6745  # the median absolute value of a standard normal variable
MIN_OBSERVATIONS = 5
_UNCAPPED_OBSERVATIONS, _MAX_RATIO = 10, 4
_MAX_SOLVED_COLUMNS = 32  # above this, a loop over rows is faster than repeated banded solves


def compute_running_scale(values: np.ndarray, span: int) -> np.ndarray:
    """Compute each column's exponentially weighted mean absolute value before each row.

    A value counts for at most four times the scale. Zeros and NaN are skipped, and the result is
    NaN until a column has ``MIN_OBSERVATIONS`` others.
    """
    scales = np.empty(values.shape, values.dtype)
    scale, count = np.zeros((2, values.shape[1]), values.dtype)
    run_recursion = _solve_recursion if values.shape[1] <= _MAX_SOLVED_COLUMNS else _loop_recursion
    for rows in iter_row_blocks(values.shape):
        magnitudes = np.fmax(np.abs(values[rows]), 0, order="C")
        is_nonzero = magnitudes > 0
        counts = count + is_nonzero.cumsum(0, dtype=values.dtype)
        weights = is_nonzero / counts.clip(1, span)
        path = run_recursion(scale, magnitudes, weights, counts > _UNCAPPED_OBSERVATIONS)
        scales[rows] = np.where(counts - is_nonzero < MIN_OBSERVATIONS, np.nan, path[:-1])
        scale, count = path[-1], counts[-1]
    return scales


def _loop_recursion(
    scale: np.ndarray, magnitudes: np.ndarray, weights: np.ndarray, has_cap: np.ndarray
) -> np.ndarray:
    """Return the initial ``scale``, and then the scale after each row."""
    path, floors = [scale], magnitudes * ~has_cap
    for magnitude, floor, weight in zip(magnitudes, floors, weights, strict=True):
        capped = np.minimum(magnitude, _MAX_RATIO * scale + floor)
        path.append(scale := scale + weight * (capped - scale))
    return np.array(path)


def _solve_recursion(
    scale: np.ndarray, magnitudes: np.ndarray, weights: np.ndarray, has_cap: np.ndarray
) -> np.ndarray:
    """Equals ``_loop_recursion``, by policy iteration.

    Given the set of capped values, the recursion is a bidiagonal linear system. Capping only lowers
    later scales, so the set grows from empty to the solution, usually in a few rounds.
    """
    from scipy.linalg.blas import dtbsv

    magnitudes, weights, has_cap = (x.T.copy() for x in (magnitudes, weights, has_cap))
    inputs = np.column_stack([scale, weights * magnitudes])
    band = np.zeros((*inputs.shape, 2))
    band[:, :-1, 1] = weights - 1
    while True:
        path = dtbsv(1, band.reshape(-1, 2).T, inputs.ravel(), lower=1, diag=1).reshape(
            inputs.shape
        )
        is_new = has_cap & (magnitudes > _MAX_RATIO * path[:, :-1])
        if not is_new.any():
            return path.T
        has_cap &= ~is_new
        band[:, :-1, 1][is_new] = -1 - (_MAX_RATIO - 1) * weights[is_new]
        inputs[:, 1:][is_new] = 0
