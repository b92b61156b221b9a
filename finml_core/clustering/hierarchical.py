"""Agglomerative and divisive trees as SciPy linkage matrices, and their cuts."""

import heapq
from collections.abc import Callable
from typing import Literal

import numpy as np

from finml_core.clustering.space import MetricSpace
from finml_core.progress import track_progress

type Linkage = Literal["single", "complete", "average", "centroid", "ward"]


def build_agglomerative_tree(space: MetricSpace, seed: int = 0, *, method: Linkage) -> np.ndarray:
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    pairs = squareform(space.distances, checks=False)
    return linkage(pairs, method)


def cut_tree(tree: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return positive labels from undoing the last ``n_clusters - 1`` merges.

    SciPy's ``fcluster`` cuts by height, so it misses ``n_clusters`` on ties and inversions.
    """
    n = len(tree) + 1
    merge_count = n - n_clusters
    roots = np.arange(n + merge_count)
    roots[tree[:merge_count, :2].astype(int)] = n + np.arange(merge_count)[:, None]
    for _ in range(n.bit_length()):
        roots = roots[roots]
    return roots[:n] + 1


def build_divisive_tree(
    distances: np.ndarray, split: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Repeatedly split the cluster of largest diameter, which becomes the node's height.

    ``split`` takes one cluster's distance matrix and returns a mask of one side.
    """
    n = len(distances)
    tree = np.empty((n - 1, 4))
    # Entries are (negative diameter, parent's row, column in that row, members).
    heap = [(-distances.max(), n - 1, 0, np.arange(n))]
    for row in track_progress(range(n - 2, -1, -1)):
        diameter, parent, slot, members = heapq.heappop(heap)
        if parent < n - 1:
            tree[parent, slot] = n + row
        tree[row, 2:] = abs(diameter), len(members)
        within = distances[np.ix_(members, members)]
        side = split(within) if diameter and len(members) > 2 else np.zeros(len(members), bool)
        if side.all() or not side.any():  # no split is better than another
            side = np.arange(len(members)) < len(members) // 2
        for slot, part in enumerate((side, ~side)):
            if part.sum() == 1:
                tree[row, slot] = members[part][0]
            else:
                diameter = within[np.ix_(part, part)].max()
                heapq.heappush(heap, (-diameter, row, slot, members[part]))
    return tree


def build_diana_tree(space: MetricSpace, seed: int) -> np.ndarray:
    """Build the tree of Kaufman and Rousseeuw's DIANA."""
    return build_divisive_tree(space.distances, _find_splinter_group)


def _find_splinter_group(distances: np.ndarray) -> np.ndarray:
    """Start from the most distant item, and add items nearer to the group than to the rest."""
    n = len(distances)
    total = distances.sum(axis=1)
    is_splinter, splinter_sums = np.zeros(n, bool), np.zeros(n)
    next_item = total.argmax()
    for size in range(1, n):
        is_splinter[next_item] = True
        splinter_sums += distances[next_item]
        gain = np.where(
            is_splinter, 0, (total - splinter_sums) / max(n - size - 1, 1) - splinter_sums / size
        )
        next_item = gain.argmax()
        if gain[next_item] <= 0:
            break
    return is_splinter
