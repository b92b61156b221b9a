"""The default clustering method: a tree from many k-means runs, and its number of clusters."""

from collections import Counter

import numpy as np

from finml_core.clustering.partitional import run_batched_kmeans
from finml_core.clustering.space import (
    MetricSpace,
    compute_euclidean_pairs,
    compute_principal_scores,
)

_PROJECTION_WIDTHS = (12, 18, 25, 35)  # leading principal axes in each projection
_ENSEMBLE_CLUSTER_COUNTS = (6, 7, 8, 9, 10, 11, 12, 14) * 6  # one k-means run each, per projection
_KMEANS_ITERATIONS = 10
_ITEMS_PER_NEIGHBOUR = 30
_MAX_NEIGHBOURS = 40
_CHUNK_ITEMS = 128  # rows of a distance matrix that fit the processor's cache
_ENSEMBLE_WEIGHT = 0.5  # weight of the k-means ensemble against distance
_FULL_WEIGHT_DISTANCE = 0.5  # in root-mean-square radii of the points
_RESOLUTION = 0.065  # mean excess similarity above which two clusters merge
_INERTIA_JUMP_RATIO = 4.0  # relative to the largest inertia added by an earlier merge
_MAX_JUMP_CLUSTERS = 20
_EPSILON = 1e-12


def build_consensus_tree(space: MetricSpace, seed: int = 0) -> np.ndarray:
    """Build a monotonic SciPy linkage matrix for a ``space`` with Euclidean points.

    This is average linkage on a blend of squared distance and the share of k-means runs that
    separate two items (evidence accumulation). The runs keep outliers from forming singleton
    clusters, and the distance orders the merges on which all runs agree.
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    centred = _standardize_points(np.asarray(space.euclidean_points))
    # Initial centres are drawn by index, so sort to make the result independent of the input order.
    order = np.argsort(_compute_row_norms(centred)[:, 0], kind="stable")
    memberships = _run_kmeans_ensemble(centred[order], np.random.default_rng(seed))
    memberships = memberships[np.argsort(order)]
    disagreement = 1 - squareform(memberships @ memberships.T, checks=False) / memberships[0].sum()
    distances = compute_euclidean_pairs(centred)
    # Downweight close pairs: k-means splits even a compact group to reach its k.
    disagreement *= distances.astype(np.float32).clip(max=_FULL_WEIGHT_DISTANCE)
    dissimilarity = np.square(distances, out=distances)
    dissimilarity *= (1 - _ENSEMBLE_WEIGHT) / 2
    dissimilarity += _ENSEMBLE_WEIGHT / _FULL_WEIGHT_DISTANCE * disagreement
    return linkage(dissimilarity, "average")


def _run_kmeans_ensemble(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a 0/1 membership matrix: items × the clusters of all runs."""
    item_count = len(centred)
    scores = compute_principal_scores(centred, max(_PROJECTION_WIDTHS)).astype(np.float32)
    norms = _compute_row_norms(centred).astype(np.float32)
    scaled_counts = np.array(_ENSEMBLE_CLUSTER_COUNTS) * min(1, (item_count / 80) ** 0.5)
    cluster_counts = scaled_counts.round().clip(1, item_count).astype(int)
    memberships = []
    # With few coordinates some projections coincide, and their runs share a batch.
    widths = Counter(min(width, scores.shape[1]) for width in _PROJECTION_WIDTHS)
    for width, repeat_count in widths.items():
        projection = scores[:, :width]
        points = _smooth_by_neighbors(
            projection * (norms / _compute_row_norms(projection).clip(min=_EPSILON))
        )
        is_used = np.arange(cluster_counts.max())[:, None] < np.tile(cluster_counts, repeat_count)
        initial_rows = rng.random((is_used.shape[1], item_count)).argsort(1)[:, : len(is_used)]
        members = run_batched_kmeans(points, points[initial_rows.T], is_used, _KMEANS_ITERATIONS)
        memberships.append(members[is_used])
    return np.vstack(memberships, dtype=np.float32).T


def _smooth_by_neighbors(points: np.ndarray) -> np.ndarray:
    """Replace each point by the mean of its neighbours, rescaled to their mean norm.

    A point counts its own neighbours and the points whose neighbour it is.
    """
    neighbor_count = min(len(points) // _ITEMS_PER_NEIGHBOUR, _MAX_NEIGHBOURS)
    norms = _compute_row_norms(points)
    values = np.hstack([points, norms, np.ones_like(norms)])
    totals = np.zeros_like(values)
    for start in range(0, len(points), _CHUNK_ITEMS):
        rows = slice(start, start + _CHUNK_ITEMS)
        dissimilarity = norms.T**2 / 2 - points[rows] @ points.T
        limits = np.partition(dissimilarity, neighbor_count, axis=1)[:, [neighbor_count]]
        adjacency = (dissimilarity <= limits).astype(np.float32)
        totals[rows] += adjacency @ values
        totals += adjacency.T @ values[rows]
    sums, radius = totals[:, :-2], totals[:, [-2]] / totals[:, [-1]]
    return sums * radius / _compute_row_norms(sums).clip(min=_EPSILON)


def choose_consensus_count(points: np.ndarray, tree: np.ndarray) -> int:
    """Choose the number of clusters of a consensus ``tree``, from 2 to the item count less one.

    The cut maximises modularity: the sum, over pairs within a cluster, of their centred inner
    product less ``_RESOLUTION``. In few dimensions that merges distinct groups on the same side of
    the centre, so a finer cut is preferred if the next merge would add far more inertia than any
    earlier one.
    """
    item_count = len(points)
    if item_count <= 3:
        return min(2, item_count)
    sums = np.vstack([_standardize_points(points), np.empty((item_count - 1, points.shape[1]))])
    sizes = np.concatenate([np.ones(item_count), tree[:, 3]])
    left, right = tree[:, :2].T.astype(int)
    for node, (left_child, right_child) in enumerate(zip(left, right, strict=True), item_count):
        sums[node] = sums[left_child] + sums[right_child]
    means, pair_counts = sums / sizes[:, None], sizes[left] * sizes[right]
    # Centring alone gives unrelated items a similarity of about -1 / size.
    gains = pair_counts * ((means[left] * means[right]).sum(1) + 1 / item_count - _RESOLUTION)
    modularity_count = item_count - 1 - gains[:-1].cumsum().argmax()

    added_inertia = pair_counts / tree[:, 3] * ((means[left] - means[right]) ** 2).sum(1)
    is_jump = (
        added_inertia[1:]
        > _INERTIA_JUMP_RATIO * np.maximum.accumulate(added_inertia[:-1]) + _EPSILON
    )
    jump_counts = item_count - 1 - np.flatnonzero(is_jump)
    return int(
        jump_counts[jump_counts <= min(_MAX_JUMP_CLUSTERS, item_count // 5)].max(
            initial=modularity_count
        )
    )


def _standardize_points(points: np.ndarray) -> np.ndarray:
    """Centre ``points`` and scale them to a mean squared norm of 1."""
    centred = points - points.mean(0)
    return centred / (np.sqrt((centred**2).sum(1).mean()) or 1)


def _compute_row_norms(rows: np.ndarray) -> np.ndarray:
    return np.linalg.norm(rows, axis=1, keepdims=True)
