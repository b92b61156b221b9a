"""Methods that return labels without a tree: k-means, density-based and nearest neighbour."""

import numpy as np

from finml_core.clustering.metrics import (
    LabelsAndNotes,
    cluster_at_radius,
    find_elbow,
    get_default_min_size,
)
from finml_core.clustering.space import MetricSpace
from finml_core.errors import InputError
from finml_core.stats.inference import sample_row_indices

_RESTART_COUNT = 5
_MAX_INITIALIZATION_ROWS = 20_000
_REFINEMENT_ITERATIONS = 15
_MAX_ASSIGNMENTS = 100_000_000


def run_kmeans(
    space: MetricSpace, seed: int, n_clusters: int, *, use_minibatches: bool = False
) -> LabelsAndNotes:
    from sklearn.cluster import KMeans, MiniBatchKMeans

    points = np.asarray(space.euclidean_points, dtype=float)
    if len(points) * n_clusters > _MAX_ASSIGNMENTS:
        raise InputError(
            f"{n_clusters:,} clusters of {len(points):,} items is too many for k-means. "
            f"Ask for at most {_MAX_ASSIGNMENTS // len(points):,}."
        )
    sample = points[sample_row_indices(len(points), _MAX_INITIALIZATION_ROWS, seed)]
    if len(_find_distinct_rows(sample)[0]) <= n_clusters:
        distinct_indices, codes = _find_distinct_rows(points)
        if len(distinct_indices) <= n_clusters:
            note = f"Distinct items limit the number of clusters to {len(distinct_indices):,}."
            return codes + 1, (note,) if len(distinct_indices) < n_clusters else ()
        sample = points[distinct_indices]
    if use_minibatches:
        model = MiniBatchKMeans(n_clusters, n_init=_RESTART_COUNT, random_state=seed)
        return model.fit(points).labels_ + 1, ()
    model = KMeans(n_clusters, n_init=_RESTART_COUNT, random_state=seed).fit(sample)
    if len(sample) < len(points):  # refine only the best initialisation on all rows
        model = KMeans(n_clusters, init=model.cluster_centers_, max_iter=30).fit(points)
    return model.labels_ + 1, ()


def run_batched_kmeans(
    points: np.ndarray, centres: np.ndarray, is_used: np.ndarray, max_iterations: int
) -> np.ndarray:
    """Run Lloyd's algorithm from many starts at once, far faster than a ``KMeans`` call for each.

    Parameters
    ----------
    points
        Items × coordinates.
    centres
        Clusters × runs × coordinates: the initial centres, at most 255 in a run.
    is_used
        Clusters × runs. False pads a run that has fewer clusters.
    max_iterations
        Reached only if some run has not converged.

    Returns
    -------
    ndarray
        Clusters × runs × items: whether the item is a member.
    """
    # A column of ones adds each centre's offset in one product, and counts members in the other.
    extended = np.hstack([points, np.ones_like(points[:, :1])])
    priorities = np.arange(len(centres), 0, -1, dtype=np.uint8)[:, None, None]
    scores = np.full((*is_used.shape, len(points)), -np.inf, points.dtype)
    centres, previous = centres[is_used], np.empty(0)
    for _ in range(max_iterations):
        offsets = np.einsum("ij,ij->i", centres, centres)[:, None] / -2
        scores[is_used] = np.hstack([centres, offsets]) @ extended.T
        # This is several times faster than argmax over a short axis.
        nearest = ((scores == scores.max(0)) * priorities).max(0)
        members = nearest == priorities
        if np.array_equal(nearest, previous):
            break
        sums, previous = members[is_used].astype(points.dtype) @ extended, nearest
        np.divide(sums[:, :-1], sums[:, -1:], out=centres, where=sums[:, -1:] > 0)
    return members


def refine_partitions(points: np.ndarray, partitions: list[np.ndarray]) -> list[np.ndarray]:
    """Run k-means from the cluster means of each of ``partitions``, and return the new labels."""
    centred = points - points.mean(0)
    scaled = (centred / (np.abs(centred).max() or 1)).astype(np.float32)
    codes = np.array([np.unique(labels, return_inverse=True)[1] for labels in partitions])
    members = (codes == np.arange(codes.max() + 1)[:, None, None]).astype(np.float32)
    sizes = members.sum(2)
    centres = members @ scaled / sizes.clip(min=1)[..., None]
    refined = run_batched_kmeans(scaled, centres, sizes > 0, _REFINEMENT_ITERATIONS)
    return list(refined.argmax(0) + 1)


def run_dbscan(
    space: MetricSpace, seed: int, *, radius: float | None, min_size: int | None
) -> LabelsAndNotes:
    min_samples = min_size or get_default_min_size(len(space))
    labels, notes = cluster_at_radius(
        space.distances, radius, lambda candidate: _fit_dbscan(space, candidate, min_samples)
    )
    return labels, (
        *notes,
        f"A cluster grows from items with {min_samples - 1} or more neighbours.",
    )


def run_hdbscan(space: MetricSpace, seed: int, *, min_size: int | None) -> LabelsAndNotes:
    from sklearn.cluster import HDBSCAN

    min_samples = min(min_size or get_default_min_size(len(space)), len(space))
    model = HDBSCAN(min_samples, metric="precomputed", copy=True)
    labels = model.fit(space.distances).labels_.clip(min=-1) + 1
    return labels, (f"A cluster has at least {min_samples} members.",)


def run_kmeans_without_outliers(
    space: MetricSpace, seed: int, n_clusters: int, *, radius: float | None, min_size: int | None
) -> LabelsAndNotes:
    """Run k-means on the items that DBSCAN does not label as noise."""
    min_samples = min(min_size or get_default_min_size(len(space)), len(space))
    if radius is None:
        k_distances = np.sort(
            np.partition(space.distances, min_samples - 1, axis=1)[:, min_samples - 1]
        )
        # An elbow below the median would label most items as noise.
        radius = max(k_distances[max(find_elbow(k_distances), len(k_distances) // 2)], 1e-12)
    core_indices = np.flatnonzero(_fit_dbscan(space, radius, min_samples))
    if not len(core_indices):
        raise InputError(f"With a radius of {radius:g} every item is fringe. Give a larger one.")
    labels = np.zeros(len(space), int)
    labels[core_indices], notes = run_kmeans(space.take_items(core_indices), seed, n_clusters)
    return labels, (
        *notes,
        f"The fringe is DBSCAN's noise at radius {radius:.3g} and size {min_samples}.",
    )


def run_nearest_neighbor(space: MetricSpace, seed: int, *, radius: float | None) -> LabelsAndNotes:
    """Assign each item in order to its nearest earlier item within ``radius``, if there is one."""
    distances = space.distances
    nearest = [distances[item, :item].argmin() for item in range(1, len(space))]

    def assign_labels(radius: float) -> np.ndarray:
        labels = np.arange(1, len(space) + 1)
        for item, neighbor in enumerate(nearest, 1):
            if distances[item, neighbor] <= radius:
                labels[item] = labels[neighbor]
        return labels

    return cluster_at_radius(distances, radius, assign_labels)


def _fit_dbscan(space: MetricSpace, radius: float, min_samples: int) -> np.ndarray:
    from sklearn.cluster import DBSCAN

    model = DBSCAN(radius, min_samples=min_samples, metric="precomputed")
    return model.fit(space.distances).labels_ + 1


def _find_distinct_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each distinct row (to 7 digits), and every row's code."""
    centred = points - points[0]
    grid = np.rint(centred / (np.abs(centred).max() or 1) * 1e7).astype(np.int32, order="C")
    rows = grid.view(f"V{4 * grid.shape[1]}").ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]
