"""Every step of k-means and of five linkages, on sixty points with known groups."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd

from finml_core.clustering.distance_comparison import gavrilov_similarity
from finml_core.methods import ChoiceParameter

POINT_COUNT = 60
SHAPE = ChoiceParameter(
    "shape",
    "True groups",
    "blobs",
    {
        "blobs": "Three round groups",
        "bands": "Two long bands",
        "bridge": "Two groups and a bridge",
        "unequal": "One large, one small",
    },
)
_INITIALIZATIONS = {"kmeans": "k-means, spread start", "crowded": "k-means, crowded start"}
_Linkage = Literal["single", "complete", "average", "centroid", "ward"]
_LINKAGES = get_args(_Linkage)
METHOD = ChoiceParameter(
    "method",
    "Method",
    "kmeans",
    _INITIALIZATIONS | {key: f"{key.title()} linkage" for key in _LINKAGES},
)
WORKED_TRUTH = (1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3)
WORKED_CLUSTERS = (2, 1, 2, 3, 3, 2, 2, 1, 3, 3, 3, 3)
_RESTART_COUNT = 20
_CROWDED_GAP = 0.7  # the crowded centres start in a row, from the leftmost point


@dataclass(frozen=True, eq=False)
class KMeansSteps:
    """Step 0 initializes, odd steps assign and even steps update. The last changes nothing.

    Attributes
    ----------
    labels
        Steps × points; −1 before the first assignment.
    centers
        Steps × clusters × 2.
    sum_of_squares
        Within-cluster sum of squares by step; NaN at step 0.
    """

    labels: np.ndarray
    centers: np.ndarray
    sum_of_squares: np.ndarray

    def find_reassigned(self, step: int) -> np.ndarray:
        """Return a mask of the points that changed cluster at ``step``."""
        before = self.labels[max(step - 1, 0)]
        return (self.labels[step] != before) & (before >= 0)


@dataclass(frozen=True, eq=False)
class MergeSteps:
    """Step m follows m merges. The last leaves as many clusters as there are true groups.

    Attributes
    ----------
    labels
        Steps × points. A merged cluster keeps the label of its larger child.
    tree
        The complete SciPy linkage matrix.
    segments
        By step: the line segments (n × 2 × 2) whose length is the linkage distance.
    """

    labels: np.ndarray
    tree: np.ndarray
    segments: tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class ClusteringSteps:
    """The result of :func:`cluster_by_hand`.

    Attributes
    ----------
    points
        Points × 2.
    truth
        Each point's true group.
    runs
        The steps of each method, by key of ``METHOD``.
    min_sum_of_squares
        The lowest final value among both initializations and 20 random ones.
    """

    points: np.ndarray
    truth: np.ndarray
    runs: dict[str, KMeansSteps | MergeSteps]
    min_sum_of_squares: float

    def compute_similarity(self, method: str, step: int = -1) -> float:
        """Compute Gavrilov's similarity of the true groups to the clusters at ``step``."""
        return gavrilov_similarity(self.truth, self.runs[METHOD.check(method)].labels[step])

    def final_similarities(self) -> pd.Series:
        """Compute the similarity after the last step, indexed by method label."""
        return pd.Series(
            {name: self.compute_similarity(key) for key, name in METHOD.options.items()}
        )


def cluster_by_hand(*, shape: str = "blobs", seed: int = 0) -> ClusteringSteps:
    """Run every method on one data set, with the true number of groups.

    Parameters
    ----------
    shape
        ``"blobs"``, ``"bands"``, ``"bridge"`` or ``"unequal"``.
    seed
        Seed of the random draws.

    Returns
    -------
    ClusteringSteps
        The points, and the labels after each step of each method.
    """
    rng = np.random.default_rng(seed)
    groups = _simulate_groups(SHAPE.check(shape), rng)
    points, k = np.concatenate(groups), len(groups)
    truth = np.repeat(np.arange(k), [len(group) for group in groups])
    farthest_points = _choose_farthest_points(points, k)
    starts = [farthest_points, farthest_points[0] + np.outer(np.arange(k), [_CROWDED_GAP, 0])]
    starts += [rng.choice(points, k, replace=False) for _ in range(_RESTART_COUNT)]
    kmeans_runs = [trace_kmeans(points, start) for start in starts]
    runs: dict[str, KMeansSteps | MergeSteps] = dict(
        zip(_INITIALIZATIONS, kmeans_runs, strict=False)
    )
    runs |= {linkage: _trace_merges(points, linkage, k) for linkage in _LINKAGES}
    return ClusteringSteps(points, truth, runs, min(run.sum_of_squares[-1] for run in kmeans_runs))


def worked_similarities() -> tuple[float, float]:
    """Compute Gavrilov's similarity, which is asymmetric, on the twelve-item worked example.

    Returns
    -------
    tuple of float
        The similarity of the true groups to the clusters, and the reverse, from 0 to 1.

    Examples
    --------
    >>> [round(similarity, 4) for similarity in worked_similarities()]
    [0.6, 0.5444]
    """
    pair = WORKED_TRUTH, WORKED_CLUSTERS
    return gavrilov_similarity(*pair), gavrilov_similarity(*pair[::-1])


def trace_kmeans(points: np.ndarray, initial_centers: np.ndarray) -> KMeansSteps:
    """Run Lloyd's algorithm, written out to record each step. An empty cluster keeps its center."""
    labels, centers = [np.full(len(points), -1)], [initial_centers]
    while True:
        nearest = _compute_distances(points, centers[-1]).argmin(axis=1)
        labels.append(nearest)
        centers.append(centers[-1])
        if np.array_equal(nearest, labels[-2]):
            break
        new_centers = centers[-1].astype(float)
        for cluster in np.unique(nearest):
            new_centers[cluster] = points[nearest == cluster].mean(axis=0)
        labels.append(nearest)
        centers.append(new_centers)
    pairs = zip(labels[1:], centers[1:], strict=True)
    squares = [
        ((points - step_centers[step_labels]) ** 2).sum() for step_labels, step_centers in pairs
    ]
    return KMeansSteps(np.array(labels), np.array(centers), np.array([np.nan, *squares]))


def _trace_merges(points: np.ndarray, linkage: _Linkage, n_clusters: int) -> MergeSteps:
    from scipy.cluster import hierarchy

    tree, n = hierarchy.linkage(points, linkage), len(points)
    members, children = [[item] for item in range(n)], []
    for left, right in tree[:, :2].astype(int):
        members.append(members[left] + members[right])
        children.append(sorted((members[left], members[right]), key=len))
    # Label from the root down, so that the final clusters are 0, 1, 2.
    labels = np.zeros((n, n), int)
    for step in range(n - 2, -1, -1):
        labels[step] = labels[step + 1]
        labels[step, children[step][0]] = n - 1 - step
    last = n - n_clusters
    segments = [
        _find_linkage_segments(points[first], points[second], linkage)
        for first, second in children[:last]
    ]
    return MergeSteps(labels[: last + 1], tree, (np.empty((0, 2, 2)), *segments))


def _find_linkage_segments(first: np.ndarray, second: np.ndarray, linkage: _Linkage) -> np.ndarray:
    """Return the segments whose length ``linkage`` uses as the distance between two clusters."""
    if linkage in {"centroid", "ward"}:
        return np.array([[first.mean(axis=0), second.mean(axis=0)]])
    pairs = np.stack(np.broadcast_arrays(first[:, None], second[None]), axis=2).reshape(-1, 2, 2)
    if linkage == "average":
        return pairs
    lengths = _compute_distances(first, second)
    return pairs[[lengths.argmin() if linkage == "single" else lengths.argmax()]]


def _compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first[:, None] - second[None], axis=2)


def _choose_farthest_points(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Choose the leftmost point, then repeatedly the point farthest from those chosen."""
    indices = [points[:, 0].argmin()]
    while len(indices) < n_clusters:
        indices.append(_compute_distances(points, points[indices]).min(axis=1).argmax())
    return points[indices]


def _simulate_groups(shape: str, rng: np.random.Generator) -> list[np.ndarray]:
    """Space points evenly in a 10 × 7 box and jitter them, so that no seed leaves gaps."""

    def make_disc(x: float, y: float, radius: float, size: int) -> np.ndarray:
        angle = np.arange(size) * np.pi * (3 - np.sqrt(5)) + rng.uniform(0, 2 * np.pi)
        distance = radius * np.sqrt((np.arange(size) + 0.5) / size)
        return np.column_stack([x + distance * np.cos(angle), y + distance * np.sin(angle)])

    def make_band(left: float, right: float, y: float, size: int) -> np.ndarray:
        return np.column_stack([np.linspace(left, right, size), np.full(size, y)])

    if shape == "blobs":
        groups = [
            make_disc(1.8, 3.5, 1.4, 24),
            make_disc(7.8, 5.4, 1.1, 18),
            make_disc(8.2, 1.6, 1.1, 18),
        ]
    elif shape == "bands":
        groups = [make_band(0.5, 9.5, 4.4, 30), make_band(0.5, 9.5, 2.6, 30)]
    elif shape == "bridge":
        left = np.vstack([make_disc(2, 3, 1.5, 24), make_band(3.6, 4.8, 3, 5), [[1, 6.4]]])
        groups = [left, np.vstack([make_disc(8, 3, 1.5, 25), make_band(5.2, 6.4, 3, 5)])]
    else:
        groups = [make_disc(3.6, 3.5, 3.1, 56), make_disc(8.5, 3.5, 0.45, 4)]
    return [group + rng.normal(0, 0.1, group.shape) for group in groups]
