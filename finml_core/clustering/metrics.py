"""Internal validity scores of a partition, and the parameters chosen by them. Label 0 is noise."""

from collections.abc import Callable

import numpy as np

from finml_core.progress import track_progress

type LabelsAndNotes = tuple[np.ndarray, tuple[str, ...]]  # labels are not yet sorted by size
_RADIUS_COUNT = 12


def compute_silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """Compute the mean silhouette. Noise and singleton clusters score 0.

    One sparse product is several times faster than scikit-learn's ``silhouette_score``, and a
    significance test computes hundreds of silhouettes.
    """
    sums, member_cells, sizes = _sum_by_cluster(distances, labels)
    if len(sizes) < 2:
        return 0.0
    within = sums[member_cells] / np.maximum(sizes[member_cells[0]] - 1, 1)
    sums[member_cells] = np.inf
    nearest_other = (sums / sizes[:, None]).min(axis=0)[member_cells[1]]
    larger = np.maximum(within, nearest_other)
    is_scored = (sizes[member_cells[0]] > 1) & (larger > 0)
    return float(((nearest_other - within)[is_scored] / larger[is_scored]).sum() / len(labels))


def compute_inertia(squared_distances: np.ndarray, labels: np.ndarray) -> float:
    """Compute the within-cluster sum of squares from pairwise distances, for any metric."""
    sums, member_cells, sizes = _sum_by_cluster(squared_distances, labels)
    return float((sums[member_cells] / sizes[member_cells[0]]).sum() / 2)


def find_elbow(curve: np.ndarray) -> int:
    """Return the index of the point farthest below the chord of a convex ``curve``."""
    # The vertical distance is a fixed multiple of the perpendicular one.
    return int((np.linspace(curve[0], curve[-1], len(curve)) - curve).argmax())


def get_default_min_size(n_items: int) -> int:
    """Return the default minimum cluster size, about ln ``n_items``."""
    return max(2, round(np.log(n_items)))


def cluster_at_radius(
    distances: np.ndarray,
    radius: float | None,
    assign_labels: Callable[[float], np.ndarray],
    *,
    max_pairs: float = np.inf,
) -> LabelsAndNotes:
    """Run ``assign_labels`` at ``radius``, or if None at the radius with the best silhouette."""
    if radius is not None:
        return assign_labels(radius), ()
    radii, scores = list_candidate_radii(distances, max_pairs), []
    for candidate in track_progress(radii):
        labels = assign_labels(candidate)
        scores.append(compute_silhouette(distances, labels))
        if labels.min() == labels.max() > 0:
            break
    best_radius = float(radii[np.argmax(scores) if max(scores) > 0 else len(scores) - 1])
    note = f"Items within {best_radius:.3g} are neighbours: the radius with the best silhouette."
    return assign_labels(best_radius), (note,)


def list_candidate_radii(distances: np.ndarray, max_pairs: float) -> np.ndarray:
    """Combine quantiles, which resolve compact groups, with even steps, which find wide gaps."""
    from scipy.spatial.distance import squareform

    pairs = squareform(distances, checks=False)
    shares = np.geomspace(0.5 / len(distances), min(0.6, max_pairs / len(pairs)), _RADIUS_COUNT)
    ranked = np.quantile(pairs, shares)
    return np.unique(
        np.r_[ranked, np.linspace(ranked[0], ranked[-1], _RADIUS_COUNT)].clip(min=1e-12)
    )


def _sum_by_cluster(
    values: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Return sums (clusters × items), each item's cell in its own cluster, and cluster sizes."""
    from scipy.sparse import csr_array

    items = np.flatnonzero(labels)
    _, codes, sizes = np.unique(labels[items], return_inverse=True, return_counts=True)
    entries = np.ones(len(items)), items[codes.argsort(kind="stable")], np.r_[0, sizes.cumsum()]
    members = csr_array(entries, shape=(len(sizes), len(labels)))
    return members @ values, (codes, items), sizes
