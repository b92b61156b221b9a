"""Describe clusters of assets: names, profiles, sector agreement, neighbours and leaf order."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pandas as pd

from finml_core.clustering.fit import Clusters
from finml_core.clustering.representation import compute_betas
from finml_core.clustering.space import MetricSpace
from finml_core.data.market import Market
from finml_core.data.validation import NO_SECTOR
from finml_core.errors import InputError
from finml_core.explore.performance import compute_equal_weight_returns, summarize_market
from finml_core.formatting import format_count, format_list
from finml_core.methods import NumberParameter
from finml_core.stats.correlation import compute_correlation_matrix, compute_pairwise_correlation

_NOISE_NAME = "No cluster"
NEIGHBOURS = NumberParameter("n", "Neighbours", 10, 1, 50)
_MAX_PROFILE_DATES = 250  # evenly spaced, on which characteristics are summarised
_MAX_CORRELATED_ASSETS = 2_000
_MIN_DOMINANT_SHARE = 0.6  # of a cluster's members, for a sector to name it


@dataclass(frozen=True, eq=False)
class ClusterProfiles:
    """Whole-period statistics of each cluster of assets.

    Attributes
    ----------
    table
        By cluster: ``name``, ``size``, the medians of ``annual_return``, ``annual_volatility`` and
        ``beta``, the mean ``inner_correlation`` and ``outer_correlation``, and ``members``.
    assets
        Cluster, sector, return, volatility and beta by asset, each cluster's most central first.
    reference
        Name of the benchmark for beta.
    kind
        The market's kind.
    characteristics
        Clusters × the market's characteristics: the median over members of each one's median.
    characteristic_ranks
        The same shape: the members' mean percentile among the clustered assets of each date, from
        0 to 1. An average cluster has 0.5.
    notes
        Says if the correlations are of a sample of the members.
    """

    table: pd.DataFrame
    assets: pd.DataFrame
    reference: str
    kind: str
    characteristics: pd.DataFrame
    characteristic_ranks: pd.DataFrame
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SectorMatch:
    """Agreement between clusters and sector labels.

    Attributes
    ----------
    counts
        Sectors × clusters, ordered so that matches lie on the diagonal.
    adjusted_rand
        1 for identical partitions and 0 at random. Noise counts as singleton clusters.
    purity
        Share of assets that belong to their cluster's largest sector.
    mismatches
        By asset: ``sector``, ``cluster`` and ``joined`` (that cluster's majority sector). It lists
        the assets in a cluster that another sector dominates, if another cluster holds more of
        their sector.
    notes
        Assets without a sector.
    """

    counts: pd.DataFrame
    adjusted_rand: float
    purity: float
    mismatches: pd.DataFrame
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class NearestAssets:
    """The nearest neighbours of one asset.

    Attributes
    ----------
    asset, cluster
        The asset and its cluster.
    table
        By neighbour, nearest first: ``distance``, ``correlation``, ``cluster`` and ``sector``.
    median_distance
        Median distance from ``asset`` to all the others.
    """

    asset: str
    cluster: int
    table: pd.DataFrame
    median_distance: float


def get_clustered_market(clusters: Clusters, analysis: str) -> Market:
    if clusters.market is None:
        raise InputError(f"{analysis} needs clusters of assets, and these are of a table's rows.")
    return clusters.market


def sort_by_centrality(space: MetricSpace, labels: np.ndarray) -> pd.Series:
    """Return labels by item, sorted by cluster and then by mean squared distance within it."""
    points, squared_distances = space.euclidean_points, np.zeros(len(labels))
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        if points is None:
            squared_distances[rows] = (space.distances[np.ix_(rows, rows)] ** 2).mean(1)
        else:
            squared_distances[rows] = ((points[rows] - points[rows].mean(0)) ** 2).sum(1)
    # Members of a pair tie. Single precision keeps rounding error from ordering them.
    order = np.lexsort((squared_distances.astype(np.float32), labels, labels == 0))
    return pd.Series(labels, space.points.index, name="cluster").iloc[order]


def generate_cluster_names(clusters: Clusters) -> pd.Series:
    """Name each cluster after its one or two dominant sectors, or else its central members."""
    get_clustered_market(clusters, "Naming")
    ranked_labels = sort_by_centrality(clusters.space, clusters.labels.to_numpy())
    sectors = {} if clusters.sectors is None else clusters.sectors.to_dict()
    names, central_members = {}, {}
    for number, entries in groupby(ranked_labels.items(), key=lambda entry: entry[1]):
        members = [str(asset) for asset, _ in entries]
        central_members[number] = members[0]
        member_name = "/".join(members[:2]) + (" group" if len(members) > 2 else "")
        sector_name = _format_dominant_sectors([sectors.get(name, NO_SECTOR) for name in members])
        names[number] = _NOISE_NAME if number == 0 else sector_name or member_name
    name_series = pd.Series(names, name="name").rename_axis("cluster")
    return name_series.mask(
        name_series.duplicated(keep=False), name_series + " like " + pd.Series(central_members)
    )


def profile_clusters(clusters: Clusters) -> ClusterProfiles:
    """Compute each cluster's whole-period return, risk, correlations and characteristics.

    Parameters
    ----------
    clusters
        From ``cluster_assets``.

    Returns
    -------
    ClusterProfiles
        A row per cluster and per asset. Returns and volatilities are annual fractions, or annual
        changes for levels.
    """
    market = get_clustered_market(clusters, "A profile")
    ranked_labels = sort_by_centrality(clusters.space, clusters.labels.to_numpy())
    if len(ranked_labels) < len(market.assets):
        market = market.select(assets=ranked_labels.index)
    summary = summarize_market(market)
    benchmark = market.get_benchmark_market()
    if benchmark and benchmark.returns().std().item() > 0:
        reference, benchmark_returns = benchmark.assets[0], benchmark.returns().iloc[:, 0]
    else:
        reference, benchmark_returns = "the average asset", compute_equal_weight_returns(market)
    measures = summary.table[["annual_return", "annual_volatility"]].assign(
        beta=compute_betas(market.returns(), benchmark_returns)
    )

    # A systematic sample in the order of market correlation has far less error than a random one.
    order = (measures["beta"] / measures["annual_volatility"]).sort_values().index
    correlations, notes = _average_correlations(market.returns(), ranked_labels[order])
    grouped = ranked_labels.index.to_series().groupby(ranked_labels)
    names = generate_cluster_names(clusters)
    table = pd.DataFrame(
        {
            "name": names,
            "size": grouped.size(),
            **measures.groupby(ranked_labels).median(),
            **correlations,
            "members": grouped.agg(list),
        }
    )
    assets = pd.concat([ranked_labels, clusters.sectors, measures], axis=1).rename_axis("asset")
    medians, ranks = _summarize_characteristics(market)
    return ClusterProfiles(
        table.loc[names.index],
        assets,
        reference,
        market.kind,
        medians.groupby(ranked_labels).median().loc[names.index],
        ranks.groupby(ranked_labels).mean().loc[names.index],
        notes,
    )


def _average_correlations(
    returns: pd.DataFrame, labels: pd.Series
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return by cluster the mean correlation within it and with all other assets, and notes."""
    sampled, notes = labels, []
    if len(labels) > _MAX_CORRELATED_ASSETS:
        max_members = max(2, _MAX_CORRELATED_ASSETS // labels.nunique())
        grouped = labels.groupby(labels)
        sizes = grouped.transform("size")
        phases = ((grouped.cumcount() + 1) * max_members + sizes // 2) % sizes
        sampled = labels[phases < max_members]
    if len(sampled) < len(labels):
        notes.append(
            f"Mean correlations use at most {max_members:,} representative members of a cluster."
        )
    correlation = compute_pairwise_correlation(returns[sampled.index].to_numpy())
    np.fill_diagonal(correlation, np.nan)
    # Assets × clusters: the number of members that each sampled asset represents.
    weights = (
        pd.get_dummies(sampled) * (labels.value_counts() / sampled.value_counts()).sort_index()
    )
    sums, pair_counts = (
        weights.T @ (matrix @ weights.to_numpy(float))
        for matrix in (np.nan_to_num(correlation), ~np.isnan(correlation))
    )
    inner_sums, inner_counts = (pd.Series(np.diag(x), x.index) for x in (sums, pair_counts))
    outer = (sums.sum(axis=1) - inner_sums) / (pair_counts.sum(axis=1) - inner_counts)
    means = {"inner_correlation": inner_sums / inner_counts, "outer_correlation": outer}
    return pd.DataFrame(means).rename_axis("cluster"), tuple(notes)


def _summarize_characteristics(market: Market) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return assets × characteristics: the median value, and the mean cross-sectional rank."""
    prices = market.frame.iloc[:: -(-len(market.dates) // _MAX_PROFILE_DATES)]
    medians, ranks = {}, {}
    for name, reported in market.characteristics.reported.items():
        values = reported.align(pd.DatetimeIndex(prices.index), market.assets).where(prices.notna())
        medians[name] = values.median()
        ranks[name] = (values.rank(axis=1) - 0.5).div(values.count(axis=1), axis=0).mean()
    return pd.DataFrame(medians, market.assets), pd.DataFrame(ranks, market.assets)


def match_sectors(clusters: Clusters) -> SectorMatch:
    """Compare the clusters with the sector labels, which the clustering does not use.

    Parameters
    ----------
    clusters
        From ``cluster_assets``, on a market with at least two sectors.

    Returns
    -------
    SectorMatch
        The contingency table, adjusted Rand index, purity and mismatched assets.
    """
    from sklearn.metrics import adjusted_rand_score

    get_clustered_market(clusters, "A comparison with sectors")
    if not has_sectors(clusters):
        raise InputError(
            "A comparison with sectors needs labels for at least two sectors. Add a file of "
            "sectors on the Data page, or pass Market(frame, sectors=...)."
        )
    assignments = pd.concat([clusters.sectors, clusters.labels.rename("cluster")], axis=1)
    assignments = assignments.astype({"sector": str})
    unlabelled = assignments.index[assignments["sector"] == NO_SECTOR]
    assignments = assignments.drop(unlabelled)
    counts = assignments.value_counts().unstack(fill_value=0).sort_index().sort_index(axis=1)
    cluster_counts = counts.drop(columns=0, errors="ignore")
    if cluster_counts.columns.empty:
        raise InputError("No labelled asset is in a cluster. Loosen the method's settings.")

    majority_sectors = cluster_counts.idxmax().where(
        cluster_counts.max() > cluster_counts.sum() / 2
    )
    clustered = assignments[assignments["cluster"] > 0].assign(
        joined=lambda rows: rows["cluster"].map(majority_sectors)
    )
    peer_counts = clustered.groupby(["sector", "cluster"])["cluster"].transform("size")
    is_mismatched = clustered["joined"].notna() & (clustered["joined"] != clustered["sector"])
    mismatches = clustered[
        is_mismatched & (peer_counts < clustered["sector"].map(cluster_counts.max(axis=1)))
    ]

    singleton_labels = -np.arange(len(assignments))
    labels = np.where(assignments["cluster"] > 0, assignments["cluster"], singleton_labels)
    rows = cluster_counts.idxmax(axis=1).sort_values(kind="stable").index
    columns = cluster_counts.idxmax().map(rows.get_loc).sort_values(kind="stable").index
    return SectorMatch(
        counts.loc[rows, [*columns, *counts.columns.difference(columns)]],
        float(adjusted_rand_score(assignments["sector"], labels)),
        float(cluster_counts.max().sum() / len(assignments)),
        mismatches.sort_values(["sector", "cluster"]).rename_axis("asset"),
        (f"Not compared, for lack of a sector: {format_list(unlabelled)}.",)
        * (len(unlabelled) > 0),
    )


def has_sectors(clusters: Clusters) -> bool:
    return clusters.sectors is not None and len(set(clusters.sectors) - {NO_SECTOR}) > 1


def most_similar(clusters: Clusters, asset: str, n: int = 10) -> NearestAssets:
    """Find the assets nearest to one asset, by the distance of the clustering.

    Parameters
    ----------
    clusters
        From ``cluster_assets``.
    asset
        One of the clustered assets.
    n
        Number of neighbours, from 1 to 50.

    Returns
    -------
    NearestAssets
        Their distances, and the whole-period correlations of their returns with ``asset``.
    """
    market, labels = get_clustered_market(clusters, "A search for similar assets"), clusters.labels
    if asset not in labels.index:
        raise InputError(
            f"There is no {asset} among the {format_count(len(labels), 'clustered asset')} "
            f"({format_list(labels.index)})."
        )
    distances = pd.Series(clusters.space.distances[labels.index.get_loc(asset)], labels.index)
    distances = distances.drop(asset).rename("distance")
    nearest, returns = distances.nsmallest(NEIGHBOURS.check(n)), market.returns()
    correlation = returns[[asset, *nearest.index]].corr(min_periods=3)[asset].rename("correlation")
    table = pd.concat([nearest, correlation, labels, clusters.sectors], axis=1, join="inner")
    return NearestAssets(
        asset, int(labels[asset]), table.rename_axis("asset"), float(distances.median())
    )


def _format_dominant_sectors(sectors: list[str]) -> str:
    ranked = [entry for entry in Counter(sectors).most_common(3) if entry[0] != NO_SECTOR]
    for top in (dict(ranked[:1]), dict(ranked[:2])):
        if sum(top.values()) / len(sectors) >= _MIN_DOMINANT_SHARE and min(top.values()) > 1:
            return " + ".join(top)
    return ""


def get_leaf_order(clusters: Clusters) -> np.ndarray:
    """Return item indices in dendrogram order, or without a tree by cluster with noise last."""
    from scipy.cluster.hierarchy import leaves_list

    labels = clusters.labels.to_numpy()
    if clusters.tree is None:
        return np.lexsort([labels, labels == 0])
    return leaves_list(clusters.tree)


def ordered_correlation(clusters: Clusters, *, beyond_market: bool = False) -> pd.DataFrame:
    """Compute the whole-period correlation of log returns, in the order of the dendrogram.

    Parameters
    ----------
    clusters
        From ``cluster_assets``. Without a tree, assets are ordered by cluster.
    beyond_market
        Correlate the residuals from a regression on the mean standardised return instead.

    Returns
    -------
    DataFrame
        Assets × assets, each pair over the dates that both have.
    """
    if clusters.market is None:
        raise InputError("Only the assets of a market have returns to correlate.")
    returns = clusters.market.compute_log_returns()[clusters.labels.index[get_leaf_order(clusters)]]
    if beyond_market:
        scores = (returns - returns.mean()) / returns.std()
        common = scores.mean(axis=1)
        returns = scores - np.outer(common, compute_betas(scores, common))
    return compute_correlation_matrix(returns)
