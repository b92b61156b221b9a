"""The minimum spanning tree of the clustered items, with a planar layout."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.clustering.fit import Clusters
from finml_core.clustering.graph import build_minimum_spanning_tree, root_tree
from finml_core.stats.inference import sample_row_indices

_MAX_ASSETS = 5_000
_MAX_ROWS = 1_000
_LAYOUT_PASSES = 4


@dataclass(frozen=True, eq=False)
class SpanningTree:
    """A minimum spanning tree (Mantegna's map of a market), laid out without crossing edges.

    Attributes
    ----------
    nodes
        By item: ``x``, ``y``, its degree ``links``, and its index ``position`` in the labels.
        Distances in the layout have no meaning.
    links
        By edge: ``source``, ``target`` and ``distance``.
    ends
        Edges × 2: the same edges as row indices of ``nodes``.
    notes
        Says if the items were sampled.
    """

    nodes: pd.DataFrame
    links: pd.DataFrame
    ends: np.ndarray
    notes: tuple[str, ...]

    def get_hubs(self) -> pd.Series:
        """Return the maximum degree, indexed by the items that have it."""
        return self.nodes["links"].nlargest(1, keep="all")

    def measure_agreement(self, groups: pd.Series) -> tuple[float, float]:
        """Return the shares of edges and of all pairs within a group. Label 0 is no group."""
        node_groups = groups.iloc[self.nodes["position"]]
        codes = pd.factorize(node_groups.where(node_groups != 0))[0]
        source_codes, target_codes = codes[self.ends].T
        sizes, n = np.bincount(codes[codes >= 0]), len(codes)
        is_within = (source_codes == target_codes) & (source_codes >= 0)
        return float(is_within.mean()), float(sizes @ (sizes - 1) / (n * n - n))


def spanning_tree(clusters: Clusters) -> SpanningTree:
    """Build the minimum spanning tree under the distance of the clustering.

    Parameters
    ----------
    clusters
        Supplies the points and the distance. A table is sampled to 1,000 rows.

    Returns
    -------
    SpanningTree
        The edges, and a layout of the nodes.
    """
    space = clusters.space
    max_items = _MAX_ROWS if clusters.market is None else _MAX_ASSETS
    rows, notes = sample_row_indices(len(space), max_items, clusters.options.seed), []
    if len(rows) < len(space):
        notes.append(f"The spanning tree joins a random {max_items:,} of {len(space):,} items.")
        space = space.take_items(rows)
    tree = build_minimum_spanning_tree(space.distances)
    # Root the tree at its centroid, so that no subtree has more than half of the nodes.
    items, _, subtree_sizes = root_tree(tree, 0)
    items, parent_indices, subtree_sizes = root_tree(
        tree, int(items[2 * subtree_sizes > len(items)][-1])
    )
    positions = _compute_layout(parent_indices, subtree_sizes)[items.argsort()]
    ends, names = np.c_[items[parent_indices], items][1:], space.points.index
    nodes = {"x": positions.real, "y": positions.imag, "links": np.bincount(ends.ravel())}
    links = {"source": names[ends[:, 0]], "target": names[ends[:, 1]]}
    return SpanningTree(
        pd.DataFrame({**nodes, "position": rows}, names),
        pd.DataFrame({**links, "distance": space.distances[ends[:, 0], ends[:, 1]]}),
        ends,
        tuple(notes),
    )


def _compute_layout(parent_indices: np.ndarray, subtree_sizes: np.ndarray) -> np.ndarray:
    """Return complex positions by Felsenstein's equal-angle and equal-daylight algorithms.

    NetworkX's force-directed layouts let edges cross.
    """
    n = len(parent_indices)
    positions, next_angles = np.zeros(n, complex), np.zeros(n)
    children: list[list[int]] = [[] for _ in range(n)]
    for node in range(1, n):
        parent, wedge = parent_indices[node], 2 * np.pi * subtree_sizes[node] / n
        start = next_angles[parent]
        next_angles[parent], next_angles[node] = start + wedge, start + np.pi / n
        positions[node] = positions[parent] + subtree_sizes[node] ** 0.15 * np.exp(
            1j * (start + wedge / 2)
        )
        children[parent].append(node)
    for _ in range(_LAYOUT_PASSES if n <= _MAX_ROWS else 1):
        for node in range(n):
            if children[node]:
                _equalize_angular_gaps(
                    positions, parent_indices, subtree_sizes, node, children[node]
                )
    positions -= positions.mean()
    # Make the principal axis horizontal.
    return positions * np.exp(-0.5j * np.angle((positions**2).sum()))


def _equalize_angular_gaps(
    positions: np.ndarray,
    parent_indices: np.ndarray,
    subtree_sizes: np.ndarray,
    node: int,
    children: list[int],
) -> None:
    """Rotate the subtrees around ``node`` until the angular gaps between them are equal.

    Each subtree is rotated rigidly within its own sector, so no edges can cross.
    """
    branches = [np.arange(child, child + subtree_sizes[child]) for child in children]
    neighbors = list(children)
    if node:
        branches.insert(0, np.r_[:node, node + subtree_sizes[node] : len(positions)])
        neighbors.insert(0, parent_indices[node])
    offsets = positions - positions[node]
    angles = np.zeros(len(positions))
    for branch, neighbor in zip(branches, neighbors, strict=True):
        angles[branch] = np.angle(offsets[branch] * offsets[neighbor].conjugate())
    spans = [(angles[branch].min(), angles[branch].max()) for branch in branches]
    gap = (2 * np.pi - sum(high - low for low, high in spans)) / len(branches)
    wraps_around = np.abs(angles - angles[parent_indices]).max() > np.pi
    if gap < 1e-3 or wraps_around:
        return
    boundary = np.angle(offsets[neighbors[0]]) + spans[0][0]
    for branch, neighbor, (low, high) in zip(branches, neighbors, spans, strict=True):
        rotation = boundary - low - np.angle(offsets[neighbor])
        positions[branch] = positions[node] + offsets[branch] * np.exp(1j * rotation)
        boundary += high - low + gap
