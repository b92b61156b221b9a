"""Moving-window sums that depend only on the values inside each window.

pandas and Bottleneck keep a running total, which retains the rounding error of every outlier that
has left the window. Here each window is the sum of two of half its length, so values outside it
have no effect, and a constant window has a variance of exactly zero.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

_CHUNK_VALUES = 2**17  # sized for the processor's cache
_POOL = ThreadPoolExecutor(2)


def apply_in_chunks(
    kernel: Callable[..., np.ndarray], span: int, *frames: pd.DataFrame
) -> pd.DataFrame:
    """Apply ``kernel`` to a few assets at a time, with their columns concatenated.

    ``kernel`` returns one value for each window of ``span`` consecutive elements.
    """
    arrays = [frame.to_numpy(dtype=float).T for frame in frames]
    n_assets, n_dates = arrays[0].shape
    result = np.empty((n_assets, n_dates))
    step = max(_CHUNK_VALUES // n_dates, 1)

    def process_chunk(start: int) -> None:
        chunk = slice(start, start + step)
        with np.errstate(divide="ignore", invalid="ignore"):
            result[chunk].ravel()[span - 1 :] = kernel(*(array[chunk].ravel() for array in arrays))

    starts = range(0, n_assets if span <= n_dates else 0, step)
    # For a small panel, the thread pool's overhead exceeds its gain.
    list((_POOL.map if len(starts) > 2 else map)(process_chunk, starts))
    result[:, : span - 1] = np.nan  # These windows start in the previous column.
    return pd.DataFrame(result.T, frames[0].index, frames[0].columns, copy=False)


def apply_in_halves(
    function: Callable[[pd.DataFrame], pd.DataFrame], frame: pd.DataFrame
) -> pd.DataFrame:
    """Apply ``function`` to each half of the columns, in two threads if ``frame`` is large."""
    if frame.size < 2 * _CHUNK_VALUES:
        return function(frame)
    result, middle = np.empty(frame.shape, order="F"), frame.shape[1] // 2

    def process_half(half: slice) -> None:
        result[:, half] = function(frame.iloc[:, half])

    list(_POOL.map(process_half, (slice(middle), slice(middle, None))))
    return pd.DataFrame(result, frame.index, frame.columns, copy=False)


def _reduce_by_doubling[State](
    single: State, window: int, merge: Callable[[State, int, State, int], State]
) -> State:
    """Build windows of any length from those of length one, in about log₂(window) merges."""
    total, length = single, 1
    for bit in f"{window:b}"[1:]:
        total, length = merge(total, length, total, length), 2 * length
        if bit == "1":
            total, length = merge(total, length, single, 1), length + 1
    return total


def compute_moving_sum(values: np.ndarray, window: int) -> np.ndarray:
    return _reduce_by_doubling(values, window, lambda early, n, late, m: early[:-m] + late[n:])


def compute_moving_moments(values: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the sum of squared deviations of values near zero, such as returns."""
    total, squares = compute_moving_sum(values, window), compute_moving_sum(values * values, window)
    mean = total * (1 / window)
    # The factor makes the rounding error of a constant window negative, so it is clipped to zero.
    sum_squares = squares * (1 - 1e-14) - total * mean
    return mean, np.maximum(sum_squares, 0, out=sum_squares)


def compute_stable_moving_moments(values: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """As ``compute_moving_moments``, for values far from zero, by Chan's pairwise update."""
    Pair = tuple[np.ndarray, np.ndarray]

    def merge_moments(early: Pair, n: int, late: Pair, m: int) -> Pair:
        delta = late[0][n:] - early[0][:-m]
        shift = delta * (m / (n + m))
        return early[0][:-m] + shift, early[1][:-m] + late[1][n:] + n * delta * shift

    return _reduce_by_doubling((values, values * 0), window, merge_moments)


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with NaN where ``denominator`` is zero."""
    ratio = numerator / denominator
    ratio[denominator == 0] = np.nan
    return ratio


def compute_rolling_mean(frame: pd.DataFrame, window: int) -> pd.DataFrame:
    return apply_in_chunks(
        lambda values: compute_moving_sum(values, window) / window, window, frame
    )
