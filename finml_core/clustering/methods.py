"""The registry of clustering methods."""

from dataclasses import dataclass, replace
from functools import partial

from finml_core.clustering import graph, hierarchical, partitional
from finml_core.clustering.consensus import build_consensus_tree
from finml_core.clustering.space import is_euclidean
from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter


@dataclass(frozen=True, kw_only=True)
class ClustererSpec(MethodSpec):
    """A method whose ``function(space, seed, **options)`` returns a tree, or labels and notes.

    A non-hierarchical method that ``accepts_n_clusters`` takes it as its third argument.
    """

    hierarchical: bool = False
    accepts_n_clusters: bool = True
    needs_euclidean: bool = False
    max_items: int = 5_000


_RADIUS = NumberParameter(
    "radius", "Radius", None, 0.0001, 1e9, 0.01, "Items this near are neighbours."
)
_MIN_SIZE = NumberParameter(
    "min_size", "Smallest group", None, 2, 1000, help="By default, ln of the items."
)
_DEGREE = NumberParameter("degree", "Fewest neighbours", None, 1, 1000, help="The k of the k-core.")
_BUDGET = NumberParameter(
    "budget", "Budget", 500, 1, 20_000, help="Cliques examined for each cluster."
)
_NEIGHBOURS = NumberParameter("neighbours", "Neighbours", 8, 1, 30, help="Links from each item.")
_MAX_KMEANS_ITEMS = 30_000_000


def _make_linkage_clusterer(
    key: hierarchical.Linkage, summary: str, *, needs_euclidean: bool = False
) -> ClustererSpec:
    function = partial(hierarchical.build_agglomerative_tree, method=key)
    label = f"{key.title()} linkage"
    return ClustererSpec(
        key, label, function, summary, hierarchical=True, needs_euclidean=needs_euclidean
    )


CLUSTERERS = MethodRegistry(
    "method",
    "Method",
    ClustererSpec(
        "consensus",
        "Consensus",
        build_consensus_tree,
        "Average linkage on distance, and on how often many k-means runs agree.",
        hierarchical=True,
        needs_euclidean=True,
    ),
    ClustererSpec(
        "kmeans",
        "k-means",
        partitional.run_kmeans,
        "Gives each item to the nearest of k centres. Finds round clusters of similar width.",
        needs_euclidean=True,
        max_items=_MAX_KMEANS_ITEMS,
    ),
    ClustererSpec(
        "minibatch",
        "Mini-batch k-means",
        partial(partitional.run_kmeans, use_minibatches=True),
        "Moves the centres with small random batches: rougher, and made for long tables.",
        needs_euclidean=True,
        max_items=_MAX_KMEANS_ITEMS,
    ),
    _make_linkage_clusterer(
        "single", "Merges the clusters with the nearest two members. Tends to form chains."
    ),
    _make_linkage_clusterer(
        "complete", "Merges the clusters whose farthest two members are nearest."
    ),
    _make_linkage_clusterer("average", "Merges the clusters whose members are nearest on average."),
    _make_linkage_clusterer(
        "centroid", "Merges the clusters whose means are nearest.", needs_euclidean=True
    ),
    _make_linkage_clusterer(
        "ward", "Merges the pair that adds least to the spread within.", needs_euclidean=True
    ),
    ClustererSpec(
        "divisive",
        "Divisive",
        hierarchical.build_diana_tree,
        "From the top down: a splinter group leaves the widest cluster (DIANA).",
        hierarchical=True,
        max_items=2_000,
    ),
    ClustererSpec(
        "dbscan",
        "DBSCAN",
        partitional.run_dbscan,
        "Dense regions of any shape are clusters, and the rest is noise.",
        (_RADIUS, _MIN_SIZE),
        accepts_n_clusters=False,
    ),
    ClustererSpec(
        "hdbscan",
        "HDBSCAN",
        partitional.run_hdbscan,
        "DBSCAN at every radius, keeping the clusters that last longest.",
        (_MIN_SIZE,),
        accepts_n_clusters=False,
    ),
    ClustererSpec(
        "fringe",
        "k-means with a fringe",
        partitional.run_kmeans_without_outliers,
        "DBSCAN sets isolated items aside as noise, and k-means groups the rest.",
        (_RADIUS, _MIN_SIZE),
        needs_euclidean=True,
    ),
    ClustererSpec(
        "nearest",
        "Nearest neighbour",
        partitional.run_nearest_neighbor,
        "Each item in turn joins the nearest earlier one within the radius, or starts a cluster.",
        (_RADIUS,),
        accepts_n_clusters=False,
    ),
    ClustererSpec(
        "spanning_tree",
        "Graph: spanning tree",
        graph.prune_spanning_tree,
        "Cuts the minimum spanning tree's longest links. A smallest group of 1 is single linkage.",
        (replace(_MIN_SIZE, low=1),),
    ),
    ClustererSpec(
        "components",
        "Graph: components",
        graph.find_components,
        "Items joined by a chain of neighbours are a cluster. One with no neighbour is noise.",
        (_RADIUS,),
        accepts_n_clusters=False,
    ),
    ClustererSpec(
        "cliques",
        "Graph: cliques",
        graph.find_cliques,
        "Groups in which every pair are neighbours, searched for under a budget.",
        (_RADIUS, _BUDGET),
        accepts_n_clusters=False,
        max_items=2_000,
    ),
    ClustererSpec(
        "k_core",
        "Graph: k-core",
        graph.find_k_cores,
        "Deletes items with fewer than k neighbours until none is left, then takes components.",
        (_RADIUS, _DEGREE),
        accepts_n_clusters=False,
    ),
    ClustererSpec(
        "min_cut",
        "Graph: minimum cut",
        graph.build_min_cut_tree,
        "Splits each cluster where the fewest links join its two ends.",
        (_NEIGHBOURS,),
        hierarchical=True,
        max_items=2_000,
    ),
    ClustererSpec(
        "max_cut",
        "Graph: maximum cut",
        graph.build_max_cut_tree,
        "Splits each cluster to part unlike pairs, by coin tosses and local improvement.",
        hierarchical=True,
        max_items=2_000,
    ),
)


def list_valid_methods(distance: str, n_items: int) -> list[str]:
    """List the keys of the methods that support ``distance`` and ``n_items``."""
    return [
        key
        for key, clusterer in CLUSTERERS.items()
        if n_items <= clusterer.max_items
        and (is_euclidean(distance) or not clusterer.needs_euclidean)
    ]
