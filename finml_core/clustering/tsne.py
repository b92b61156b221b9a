"""t-SNE (van der Maaten and Hinton 2008), with the exact gradient in single precision.

Up to a few thousand items, this is several times faster than scikit-learn's ``TSNE`` at an equal
Kullback–Leibler divergence (``benchmarks/speed/clusters.py``), and it can be cancelled.
"""

from typing import TYPE_CHECKING

import numpy as np

from finml_core.progress import track_progress

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_EXAGGERATIONS = (12,) * 75 + (1,) * 225  # of the attraction, by iteration
_MOMENTUM = 0.8
_MAX_STEP = 5.0
_MIN_GAIN = 0.01
_BISECTION_STEPS = 20
_LOG_PRECISION_LIMIT = 30.0
_CHUNK_ITEMS = 64  # rows of the kernel matrix that fit the processor's cache


def run_tsne(distances: np.ndarray, initial_positions: np.ndarray, perplexity: float) -> np.ndarray:
    """Return positions (items × 2) from ``distances`` (items × items).

    The learning rate is the item count over the exaggeration (Belkina et al. 2019).
    """
    affinities = compute_affinities(distances, perplexity)
    positions = initial_positions.astype(np.float32)
    step, gains = np.zeros_like(positions), np.ones_like(positions)
    for exaggeration in track_progress(_EXAGGERATIONS):
        # A quarter of the gradient of the Kullback–Leibler divergence.
        attraction = _compute_attraction(affinities, positions)
        gradient = exaggeration * attraction - _compute_repulsion(positions)
        gains = np.where(step * gradient < 0, gains + 0.2, 0.8 * gains + _MIN_GAIN)
        step = _MOMENTUM * step - len(positions) / exaggeration * gains * gradient
        positions += np.clip(step, -_MAX_STEP, _MAX_STEP, out=step)
    return positions - positions.mean(0)


def compute_affinities(distances: np.ndarray, perplexity: float) -> csr_array:
    """Return symmetric probabilities that sum to 1, over each item's 3 × ``perplexity`` nearest."""
    from scipy.sparse import csr_array

    item_count = len(distances)
    neighbor_count = min(item_count - 1, int(3 * perplexity + 1))
    scaled = (distances / (distances.max() or 1)).astype(np.float32)
    np.fill_diagonal(scaled, np.inf)
    neighbors = scaled.argpartition(neighbor_count - 1)[:, :neighbor_count]
    squares = np.take_along_axis(scaled, neighbors, 1).astype(float) ** 2
    squares -= squares.min(1, keepdims=True)
    squares /= squares.mean(1, keepdims=True).clip(min=1e-300)
    # Bisect for each item's Gaussian precision, at which the entropy is log(perplexity).
    log_precision = np.zeros((item_count, 1))
    for step in _LOG_PRECISION_LIMIT / 2.0 ** np.arange(1, _BISECTION_STEPS + 1):
        energies = squares * np.exp(log_precision)
        weights = np.exp(-energies)
        totals = weights.sum(1, keepdims=True)
        entropy = np.log(totals) + (weights * energies).sum(1, keepdims=True) / totals
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    # Rounding avoids subnormal numbers, whose products are slow.
    probabilities = (weights / totals).round(12).astype(np.float32).ravel()
    row_starts = neighbor_count * np.arange(item_count + 1)
    affinities = csr_array((probabilities, neighbors.ravel(), row_starts), distances.shape)
    return ((affinities + affinities.T) / (2 * item_count)).astype(np.float32)


def _compute_attraction(affinities: csr_array, positions: np.ndarray) -> np.ndarray:
    coordinates = np.ascontiguousarray(positions.T)
    offsets = coordinates.repeat(np.diff(affinities.indptr), axis=1)
    offsets -= coordinates.take(affinities.indices, axis=1)
    offsets *= affinities.data / (1 + offsets[0] ** 2 + offsets[1] ** 2)
    return np.add.reduceat(offsets, affinities.indptr[:-1], axis=1).T


def _compute_repulsion(positions: np.ndarray) -> np.ndarray:
    squares = np.einsum("ij,ij->i", positions, positions)[:, None]
    # The product of these two is 1 plus the squared distance, which is the inverse of the kernel.
    left = np.hstack([positions, np.ones_like(squares), squares])
    right = np.hstack([-2 * positions, squares + 1, np.ones_like(squares)])
    sums = np.zeros_like(left)
    for start in range(0, len(positions), _CHUNK_ITEMS):
        stop = start + _CHUNK_ITEMS
        # The squared kernel is symmetric, so only its upper triangle is computed.
        weights = left[start:] @ right[start:stop].T
        np.square(np.reciprocal(weights, out=weights), out=weights)
        sums[start:stop] += weights.T @ left[start:]
        sums[stop:] += weights[_CHUNK_ITEMS:] @ left[start:stop]
    # Each item's kernel with itself is 1, and exerts no force.
    kernel_sum = float(np.einsum("ij,ij->", sums, right, dtype=float)) - len(positions)
    return (sums[:, [2]] * positions - sums[:, :2]) / kernel_sum
