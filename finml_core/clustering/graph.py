"""Clustering methods on the similarity graph, whose edges join neighbouring items."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from finml_core.clustering.hierarchical import build_divisive_tree
from finml_core.clustering.metrics import (
    LabelsAndNotes,
    cluster_at_radius,
    get_default_min_size,
    list_candidate_radii,
)
from finml_core.clustering.space import MetricSpace
from finml_core.errors import InputError
from finml_core.progress import track_progress

_MAX_EDGES = 500_000
_MAX_SEARCH_EDGES = 100_000
_RESTART_COUNT = 4


def _build_radius_graph(distances: np.ndarray, radius: float) -> Any:
    """Build a NetworkX graph on item indices, with an edge wherever ``distances <= radius``."""
    adjacency = np.triu(distances <= radius, 1)
    if (edge_count := adjacency.sum()) > _MAX_EDGES:
        raise InputError(
            f"A radius of {radius:g} links {edge_count:,} pairs, and the limit is {_MAX_EDGES:,}. "
            "Give a smaller radius, or use DBSCAN."
        )
    return _build_graph(adjacency)


def build_minimum_spanning_tree(distances: np.ndarray) -> Any:
    """Run Prim's algorithm on the dense matrix. NetworkX would need an edge for every pair."""
    from networkx import empty_graph

    n = len(distances)
    tree = empty_graph(n)
    is_outside, nearest, min_distances = np.ones(n, bool), np.zeros(n, int), np.full(n, np.inf)
    item = 0
    for _ in range(n - 1):
        is_outside[item], min_distances[item] = False, np.inf
        is_closer = is_outside & (distances[item] < min_distances)
        nearest[is_closer], min_distances[is_closer] = item, distances[item, is_closer]
        item = int(min_distances.argmin())
        tree.add_edge(int(nearest[item]), item)
    return tree


def root_tree(tree: Any, root: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the nodes in depth-first order, with their parent indices and subtree sizes.

    Parent indices refer to that order, in which subtree ``i`` is ``i : i + subtree_sizes[i]``.
    """
    from networkx import dfs_edges

    parents, nodes = np.array([(root, root), *dfs_edges(tree, root)]).T
    parent_indices, subtree_sizes = nodes.argsort()[parents], np.ones(len(nodes), int)
    for index in range(len(nodes) - 1, 0, -1):
        subtree_sizes[parent_indices[index]] += subtree_sizes[index]
    return nodes, parent_indices, subtree_sizes


def prune_spanning_tree(
    space: MetricSpace, seed: int, n_clusters: int, *, min_size: int | None
) -> LabelsAndNotes:
    """Remove the spanning tree's longest edges that leave ``min_size`` items on each side."""
    min_cluster_size = min_size or get_default_min_size(len(space))
    items, parent_indices, subtree_sizes = root_tree(
        build_minimum_spanning_tree(space.distances), 0
    )
    lengths = space.distances[items, items[parent_indices]]
    indices, labels = np.arange(len(items)), np.ones(len(items), int)
    remaining_sizes = subtree_sizes.copy()
    for label in range(2, n_clusters + 1):
        smaller_sizes = np.minimum(
            remaining_sizes, np.bincount(labels)[labels] - remaining_sizes
        ).clip(max=min_cluster_size)
        cut = np.where(smaller_sizes == smaller_sizes.max(), lengths, -1).argmax()
        is_same_cluster = labels == labels[cut]
        remaining_sizes[is_same_cluster & (indices < cut) & (cut < indices + subtree_sizes)] -= (
            remaining_sizes[cut]
        )
        labels[is_same_cluster & (indices >= cut) & (indices < cut + subtree_sizes[cut])] = label
    note = (
        f"Where possible, a link is cut only if it leaves "
        f"{min_cluster_size} or more items on each side."
    )
    return labels[items.argsort()], (note,)


def find_components(space: MetricSpace, seed: int, *, radius: float | None) -> LabelsAndNotes:
    return _label_cores(space, radius, 1)


def find_k_cores(
    space: MetricSpace, seed: int, *, radius: float | None, degree: int | None
) -> LabelsAndNotes:
    degree = degree or get_default_min_size(len(space)) - 1
    labels, notes = _label_cores(space, radius, degree)
    return labels, (*notes, f"Every member has {degree} or more neighbours in its cluster.")


def find_cliques(
    space: MetricSpace, seed: int, *, radius: float | None, budget: int
) -> LabelsAndNotes:
    """Repeatedly remove the largest of the first ``budget`` cliques, until no edge is left."""
    import networkx as nx

    notes = []
    if radius is None:
        radii = list_candidate_radii(space.distances, _MAX_SEARCH_EDGES)
        radius = max(
            track_progress(radii),
            key=lambda candidate: _compute_excess_clustering(space.distances <= candidate),
        )
        notes.append(
            f"Items within {radius:.3g} are neighbours: the radius at which the graph is most "
            "like separate cliques."
        )
    graph = _build_radius_graph(space.distances, radius)
    largest_cliques, truncated_count = [], 0
    for _ in track_progress(range(len(space) // 2)):
        graph.remove_nodes_from(list(nx.isolates(graph)))
        if not graph:
            break
        search = nx.find_cliques(graph)
        largest_cliques.append(max(islice(search, budget), key=len))
        truncated_count += next(search, None) is not None
        graph.remove_nodes_from(largest_cliques[-1])
    if truncated_count:
        notes.append(
            f"The budget of {budget:,} ran out in {truncated_count} of {len(largest_cliques)} "
            "searches. Each cluster is a clique, but larger ones may exist."
        )
    return _to_labels(largest_cliques, len(space)), tuple(notes)


def build_min_cut_tree(space: MetricSpace, seed: int, *, neighbours: int) -> np.ndarray:
    return build_divisive_tree(space.distances, lambda within: find_min_cut(within, neighbours))


def build_max_cut_tree(space: MetricSpace, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return build_divisive_tree(space.distances, lambda within: approximate_max_cut(within, rng))


def find_min_cut(distances: np.ndarray, neighbours: int) -> np.ndarray:
    """Return a mask of one side of the minimum cut between the two most distant regions.

    The source and the sink are each a tenth of the items, because a cut between two single items,
    like the global minimum cut, tends to isolate one item.
    """
    import networkx as nx

    n = len(distances)
    nearest = distances.argsort(axis=1, kind="stable")
    adjacency = np.zeros((n, n), bool)
    np.put_along_axis(adjacency, nearest[:, : 1 + min(neighbours, max(1, n // 3))], True, axis=1)
    graph = _build_graph(np.triu(adjacency | adjacency.T, 1), capacity=1)
    first_end, second_end = divmod(int(distances.argmax()), n)
    side = nx.node_connected_component(graph, first_end)
    if len(side) == n:
        source = nearest[first_end, : max(1, n // 10)]
        sink = nearest[second_end][~np.isin(nearest[second_end], source)][: len(source)]
        # NetworkX treats an edge without a capacity as having infinite capacity.
        graph.add_edges_from([(n, item) for item in source.tolist()])
        graph.add_edges_from([(n + 1, item) for item in sink.tolist()])
        flow = nx.flow.boykov_kolmogorov
        side = nx.minimum_cut(graph, n, n + 1, flow_func=flow)[1][0]
    return np.isin(np.arange(n), list(side))


def approximate_max_cut(distances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of one side of a large cut, by local search from random partitions.

    An edge's weight is its distance relative to the mean. Negative weights for close pairs penalise
    splitting a third group between the two sides.
    """
    n = len(distances)
    weights = distances / distances.sum() * n * (n - 1) - 1
    np.fill_diagonal(weights, 0)
    partitions = rng.choice([-1.0, 1.0], (_RESTART_COUNT, n))
    for side in partitions:
        weighted_sums = weights @ side
        while (gain := side * weighted_sums).max() > 1e-9:
            best_item = gain.argmax()
            side[best_item] *= -1
            weighted_sums += 2 * side[best_item] * weights[best_item]
    return min(partitions, key=lambda side: side @ weights @ side) > 0


def _compute_excess_clustering(is_neighbor: np.ndarray) -> float:
    """Return the mean clustering coefficient, less that of a random graph of equal density."""
    from scipy.sparse import csr_array

    adjacency = csr_array(is_neighbor & ~np.eye(len(is_neighbor), dtype=bool), dtype=float)
    degree, triangles = adjacency.sum(axis=1), (adjacency @ adjacency * adjacency).sum(axis=1)
    return float(
        np.mean(triangles / (degree * (degree - 1)).clip(min=1) - degree / len(is_neighbor))
    )


def _label_cores(space: MetricSpace, radius: float | None, degree: int) -> LabelsAndNotes:
    """Label the connected components of the k-core, where k is ``degree``."""
    import networkx as nx

    def label_components(radius: float) -> np.ndarray:
        graph = _build_radius_graph(space.distances, radius)
        # This is networkx.k_core without its copy of the graph, which takes most of its time.
        while low_degree_nodes := [
            item for item, node_degree in graph.degree if node_degree < degree
        ]:
            graph.remove_nodes_from(low_degree_nodes)
        return _to_labels(nx.connected_components(graph), len(space))

    return cluster_at_radius(space.distances, radius, label_components, max_pairs=_MAX_SEARCH_EDGES)


def _build_graph(adjacency: np.ndarray, **attributes: int) -> Any:
    from networkx import empty_graph

    graph = empty_graph(len(adjacency))
    graph.add_edges_from(np.argwhere(adjacency).tolist(), **attributes)
    return graph


def _to_labels(groups: Iterable[Iterable[int]], n_items: int) -> np.ndarray:
    labels = np.zeros(n_items, int)
    for label, members in enumerate(groups, 1):
        labels[list(members)] = label
    return labels
