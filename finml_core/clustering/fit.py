"""Fit a clustering method, choose the number of clusters, and hold the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.clustering.consensus import choose_consensus_count
from finml_core.clustering.hierarchical import Linkage, build_agglomerative_tree, cut_tree
from finml_core.clustering.methods import CLUSTERERS, ClustererSpec, list_valid_methods
from finml_core.clustering.metrics import compute_inertia, compute_silhouette, find_elbow
from finml_core.clustering.partitional import refine_partitions
from finml_core.clustering.representation import RepresentationOptions, embed_assets
from finml_core.clustering.space import MetricSpace, compute_principal_scores, is_euclidean
from finml_core.data.market import Market
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.progress import track_progress
from finml_core.stats.inference import sample_row_indices

N_CLUSTERS = NumberParameter("n_clusters", "Clusters", None, 1, 5000)
COUNT_RULE = ChoiceParameter(
    "rule",
    "Choose the number by",
    "auto",
    {
        "auto": "The method's own",
        "silhouette": "Silhouette",
        "elbow": "Elbow",
        "gap": "Largest gap",
    },
)
_MAX_SCORED_ITEMS = 2_000
_MAX_SCORED_CLUSTERS = 30
_MAX_RESTARTED_CLUSTERS = 5


@dataclass(frozen=True)
class ClusteringOptions:
    """A key of ``CLUSTERERS``, its ``parameters``, and how to choose the number of clusters."""

    method: str
    n_clusters: int | None = None
    rule: str = "auto"
    parameters: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Partition:
    labels: np.ndarray  # from 1, the largest cluster first; 0 is noise
    tree: np.ndarray | None  # SciPy linkage over all the items, if the method gives one
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Clusters:
    """A clustering of a market's assets or a table's rows, fitted on the whole period.

    Attributes
    ----------
    labels
        Cluster number by item, from 1 for the largest cluster. Label 0 is noise.
    tree
        SciPy linkage matrix, or None if the method is not hierarchical.
    space
        The clustered points and their distance.
    options
        The method and its parameters.
    notes
        What was dropped, assumed or capped.
    market, representation
        The market and how its assets became points. None for a table.
    table, structure
        The clustered columns in their original units, and the table's entities and dates. None for
        a market.
    identifiers
        The label by which the user knows each row, such as a customer number, or else its number
        from 1. None for a market.
    """

    labels: pd.Series
    tree: np.ndarray | None
    space: MetricSpace
    options: ClusteringOptions
    notes: tuple[str, ...]
    market: Market | None = None
    representation: RepresentationOptions | None = None
    table: pd.DataFrame | None = None
    structure: TableStructure | None = None
    identifiers: pd.Index | None = None

    @property
    def members(self) -> pd.Series:
        """``labels`` by asset, or by the ``identifiers`` of a table's rows."""
        if self.identifiers is None:
            return self.labels.rename_axis("asset")
        return self.labels.set_axis(self.identifiers)

    @property
    def n_clusters(self) -> int:
        return int(self.labels[self.labels > 0].nunique())

    @property
    def sectors(self) -> pd.Series | None:
        sectors = None if self.market is None else self.market.sectors
        return None if sectors is None else sectors[self.labels.index]

    def cut(self, n_clusters: int | None = None, *, rule: str = "auto") -> Clusters:
        """Return the clustering with another number of clusters.

        A hierarchical method reuses ``tree``; other methods are refitted. The parameters are as in
        ``cluster_assets``.
        """
        options = replace(self.options, n_clusters=n_clusters, rule=rule)
        partition = partition_space(self.space, options, self.tree)
        labels = pd.Series(partition.labels, self.labels.index, name="cluster")
        return replace(
            self, labels=labels, options=options, notes=_merge_notes(self.notes, partition.notes)
        )


@dataclass(frozen=True, eq=False)
class ClusterCounts:
    """Scores of each number of clusters.

    Attributes
    ----------
    curves
        By number of clusters, from 1: ``spread`` (within-cluster sum of squares, as a share of the
        total), ``silhouette`` (the mean, from -1 to 1) and ``gap`` (the range of dendrogram heights
        that gives that number).
    picks
        The number that each rule chooses, under "elbow", "silhouette" and "gap".
    notes
        What was sampled or substituted.
    """

    curves: pd.DataFrame
    picks: dict[str, int]
    notes: tuple[str, ...]


def cluster_assets(
    market: Market,
    n_clusters: int | None = None,
    *,
    method: str | None = None,
    rule: str = "auto",
    seed: int = 0,
    **options: Any,
) -> Clusters:
    """Cluster assets over the whole period, by default on their returns net of the market.

    Parameters
    ----------
    market
        Needs 3 assets with at least 10 returns. Sector labels are not used.
    n_clusters
        Number of clusters. None chooses it by ``rule``.
    method
        A key of ``CLUSTERERS``. None is "consensus", or "average" for a non-Euclidean distance.
    rule
        "auto" (the method's own rule, otherwise the silhouette), "silhouette", "elbow" or "gap".
    seed
        Seed of the imputation of missing returns, and of randomised methods.
    **options
        ``representation``, ``normalisation``, ``remove_market``, ``reduction``, ``dimensions``,
        ``distance`` and ``order``, and the parameters of ``method``.

    Returns
    -------
    Clusters
        ``labels`` by asset, and the linkage ``tree`` of a hierarchical method.

    Examples
    --------
    >>> import finml_core as fm
    >>> clusters = fm.cluster_assets(fm.load_sample("us_stocks"), 5)
    >>> bool(clusters.labels["XOM"] == clusters.labels["CVX"])
    True
    >>> clusters.cut(3).n_clusters
    3
    """
    names = [spec.name for spec in fields(RepresentationOptions) if spec.name in options]
    representation = RepresentationOptions(**{name: options.pop(name) for name in names})
    clusterer = CLUSTERERS.get_method(
        method or (None if is_euclidean(representation.distance) else "average")
    )
    clustering_options = ClusteringOptions(
        clusterer.key, n_clusters, rule, clusterer.resolve_options(options), seed
    )
    space = embed_assets(market, representation, seed=seed)
    clusters = fit_clusters(space, clustering_options, market.notes)
    return replace(clusters, market=market, representation=representation)


def count_clusters(clusters: Clusters) -> ClusterCounts:
    """Score each number of clusters up to 30, on at most 2,000 items.

    Parameters
    ----------
    clusters
        Supplies the points and the method. Its own number of clusters is ignored.

    Returns
    -------
    ClusterCounts
        The elbow, silhouette and dendrogram-gap curves, and the number that each chooses.
    """
    return _score_cluster_counts(clusters.space, clusters.options, clusters.tree)


def fit_clusters(
    space: MetricSpace, options: ClusteringOptions, notes: tuple[str, ...] = ()
) -> Clusters:
    partition = partition_space(space, options)
    labels = pd.Series(partition.labels, space.points.index, name="cluster")
    notes = _merge_notes(notes, space.notes, partition.notes)
    return Clusters(labels, partition.tree, space, options, notes)


def partition_space(
    space: MetricSpace, options: ClusteringOptions, tree: np.ndarray | None = None
) -> Partition:
    """Label the points of ``space``. A ``tree`` from an earlier run is cut instead of rebuilt."""
    clusterer = CLUSTERERS.get_method(options.method)
    n_clusters, rule = N_CLUSTERS.check(options.n_clusters), COUNT_RULE.check(options.rule)
    _validate_options(space, clusterer, n_clusters, rule)
    if not clusterer.accepts_n_clusters:
        labels, notes = clusterer(space, options.seed, **options.parameters)
        if not labels.any():
            notes += ("Every item is noise: no group is dense enough at these settings.",)
        return Partition(_sort_labels_by_size(labels), None, notes)

    if clusterer.hierarchical and tree is None:
        tree = clusterer(space, options.seed, **options.parameters)
    notes = ()
    if n_clusters is None:
        if tree is not None and (clusterer.key, rule) == ("consensus", "auto"):
            n_clusters = choose_consensus_count(np.asarray(space.euclidean_points), tree)
        else:
            counts = _score_cluster_counts(space, options, tree)
            n_clusters, notes = counts.picks["silhouette" if rule == "auto" else rule], counts.notes
    if tree is not None:
        return Partition(_sort_labels_by_size(cut_tree(tree, n_clusters)), tree, notes)
    labels, method_notes = clusterer(space, options.seed, n_clusters, **options.parameters)
    return Partition(_sort_labels_by_size(labels), None, notes + method_notes)


def _validate_options(
    space: MetricSpace, clusterer: ClustererSpec, n_clusters: int | None, rule: str
) -> None:
    n = len(space)
    if n < 2:
        raise InputError(f"Clustering needs at least 2 items, and got {n}.")
    if clusterer.key not in (valid := list_valid_methods(space.distance, n)):
        problem = (
            f"takes means, which the {space.distance} distance does not have"
            if clusterer.needs_euclidean and not is_euclidean(space.distance)
            else f"takes at most {clusterer.max_items:,} items, and got {n:,}"
        )
        remedy = (
            f"Methods that fit: {format_list(valid, max_count=20)}."
            if valid
            else "Use kmeans with the Euclidean distance, or fewer items."
        )
        raise InputError(f"The method “{clusterer.label}” {problem}. {remedy}")
    if not clusterer.accepts_n_clusters and (n_clusters or rule != "auto"):
        raise InputError(
            f"{clusterer.label} finds its own number of clusters. Leave out n_clusters and rule, "
            f"and set {clusterer.params[0].key} instead."
        )
    if n_clusters and n_clusters > n:
        raise InputError(
            f"n_clusters is {n_clusters:,} for {format_count(n, 'item')}. Give 1 to {n:,}."
        )


def _sort_labels_by_size(labels: np.ndarray) -> np.ndarray:
    """Number clusters by descending size, breaking ties by first member. Noise stays 0."""
    unique_labels, first_indices, codes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    ranks = np.lexsort((first_indices, -sizes, unique_labels == 0)).argsort() + 1
    return np.where(unique_labels == 0, 0, ranks)[codes]


def _score_cluster_counts(
    space: MetricSpace, options: ClusteringOptions, tree: np.ndarray | None
) -> ClusterCounts:
    if len(space) < 3:
        raise InputError(f"Choosing a number of clusters needs 3 items, and got {len(space)}.")
    clusterer, notes = CLUSTERERS[options.method], []
    rows = np.arange(len(space))
    if space.independent_rows is not None:
        # Without this, the rows of each entity would score as a cluster.
        rows = space.independent_rows
        notes.append("Numbers of clusters are compared on one row per entity.")
    if len(rows) > _MAX_SCORED_ITEMS:
        rows = rows[sample_row_indices(len(rows), _MAX_SCORED_ITEMS, options.seed)]
        notes.append(f"Numbers of clusters are compared on a random {_MAX_SCORED_ITEMS:,} items.")
    if len(rows) < len(space):
        space = space.take_items(rows)
    counts = np.arange(1, min(_MAX_SCORED_CLUSTERS, len(rows) - 1, max(5, len(rows) // 2)) + 1)

    is_refitted = tree is None and clusterer.accepts_n_clusters
    if tree is None:
        linkage: Linkage = "ward" if is_euclidean(space.distance) else "average"
        tree, rows = build_agglomerative_tree(space, method=linkage), np.arange(len(space))
        if not is_refitted:
            fallback = CLUSTERERS[linkage].label
            notes.append(f"{clusterer.label} finds its own number. {fallback} gives the curves.")
    partitions = [cut_tree(tree, int(k))[rows] for k in counts]
    if is_refitted:
        partitions = _refit_partitions(space, options, partitions)

    squared = space.distances**2
    inertias = np.array([compute_inertia(squared, partition) for partition in partitions])
    heights = np.maximum.accumulate(tree[:, 2])[::-1][: len(counts)]
    curves = pd.DataFrame(
        {
            "spread": inertias / (inertias[0] or 1),
            "silhouette": [
                np.nan,
                *(compute_silhouette(space.distances, partition) for partition in partitions[1:]),
            ],
            "gap": np.r_[np.nan, heights[:-1] - heights[1:]],
        },
        pd.Index(counts, name="clusters"),
    )
    picks = {rule: int(counts[curves[rule].argmax()]) for rule in ("silhouette", "gap")}
    return ClusterCounts(curves, {"elbow": max(2, find_elbow(inertias) + 1), **picks}, tuple(notes))


def _refit_partitions(
    space: MetricSpace, options: ClusteringOptions, cuts: list[np.ndarray]
) -> list[np.ndarray]:
    """Run a method without a tree for 1, 2, ... clusters, as many times as there are ``cuts``.

    Past a few clusters, k-means from Ward's cut is as good as the best of several random starts.
    """
    clusterer = CLUSTERERS[options.method]
    if clusterer.needs_euclidean and space.points.shape[1] > len(space):
        # The rotation preserves distances, in at most as many coordinates as items.
        space = MetricSpace(
            pd.DataFrame(compute_principal_scores(np.asarray(space.euclidean_points)))
        )
    refit_count, refined = len(cuts), []
    if clusterer.key in ("kmeans", "minibatch") and len(cuts) > _MAX_RESTARTED_CLUSTERS:
        refit_count = _MAX_RESTARTED_CLUSTERS
        refined = refine_partitions(np.asarray(space.euclidean_points), cuts[refit_count:])
    refitted = [
        clusterer(space, options.seed, count, **options.parameters)[0]
        for count in track_progress(range(1, refit_count + 1))
    ]
    return refitted + refined


def _merge_notes(*notes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(note for group in notes for note in group))
