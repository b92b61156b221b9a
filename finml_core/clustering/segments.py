"""Cluster the rows of a table, and profile the resulting segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.clustering.fit import ClusteringOptions, Clusters, fit_clusters
from finml_core.clustering.methods import CLUSTERERS
from finml_core.clustering.space import MetricSpace, is_euclidean
from finml_core.data.encode import encode_table
from finml_core.data.row_identifiers import make_row_identifiers
from finml_core.data.structure import TableStructure, drop_key_columns, resolve_structure
from finml_core.errors import InputError
from finml_core.formatting import format_count

_MIN_ENTITIES = 10
MIN_DISTINCTIVE_SCORE = 0.3  # standard deviations from the average row


@dataclass(frozen=True, eq=False)
class Segments:
    """Profiles of a table's segments. A trait is a numeric column, or one category of a column.

    Attributes
    ----------
    sizes
        Number of rows by segment. Segment 0 is noise.
    traits
        By trait: ``column``, ``level``, the ``overall`` mean, and ``explained``, the share of its
        variance between segments, by which it is sorted in descending order.
    means
        Traits × segments, in the column's units, or as a share of rows for a category.
    medians
        Numeric traits × segments.
    standing
        Traits × segments: the segment's mean, in standard deviations from the overall mean.
    """

    sizes: pd.Series
    traits: pd.DataFrame
    means: pd.DataFrame
    medians: pd.DataFrame
    standing: pd.DataFrame

    def get_distinctive_traits(self, segment: int, max_count: int = 3) -> pd.Series:
        """Return the ``standing`` of a segment's most extreme traits, at most one per column."""
        standing = self.standing[segment]
        # Report a category only if it is over-represented.
        strength = standing.abs().where(self.traits["level"].isna(), standing)
        distinctive = (
            strength[strength >= MIN_DISTINCTIVE_SCORE]
            .sort_values(ascending=False, kind="stable")
            .index
        )
        return standing[self.traits.loc[distinctive, "column"].drop_duplicates().index[:max_count]]


def cluster_rows(
    table: pd.DataFrame,
    n_clusters: int | None = None,
    *,
    columns: Sequence[str] | None = None,
    scaling: str = "auto",
    method: str | None = None,
    distance: str = "euclidean",
    order: float = 3.0,
    rule: str = "auto",
    structure: TableStructure | None = None,
    seed: int = 0,
    **options: Any,
) -> Clusters:
    """Cluster the rows of a table, such as customers or loans.

    Parameters
    ----------
    table
        At least 3 rows. Categories are one-hot encoded, and missing numbers take the median.
    n_clusters
        Number of clusters. None chooses it by ``rule``.
    columns
        None takes all but identifiers, free text, dates, and constant or mostly empty columns.
    scaling
        "auto" (logs of skewed amounts, then z-scores), "zscore", "robust", "range" or "none".
    method
        A key of ``CLUSTERERS``. None is "kmeans", or "average" for a non-Euclidean distance.
    distance
        A key of ``DISTANCES``.
    order
        The exponent of the "minkowski" distance.
    rule
        "auto", "silhouette", "elbow" or "gap".
    structure
        From ``infer_structure``; None infers it. The significance and stability checks use it.
    seed
        Seed of the sampling, and of randomised methods.
    **options
        The parameters of ``method``.

    Returns
    -------
    Clusters
        ``labels`` with the table's index, and ``members`` with its identifiers.

    Examples
    --------
    >>> import finml_core as fm
    >>> table = fm.load_table("german_credit")
    >>> clusters = fm.cluster_rows(table, 3, columns=["credit_amount", "age_in_years"])
    >>> fm.profile_segments(clusters).means.shape
    (2, 3)
    """
    clusterer = CLUSTERERS.get_method(method or ("kmeans" if is_euclidean(distance) else "average"))
    clustering_options = ClusteringOptions(
        clusterer.key, n_clusters, rule, clusterer.resolve_options(options), seed
    )
    if isinstance(table, pd.DataFrame) and len(table) < 3:
        raise InputError(
            f"Clustering needs at least 3 rows. This has {format_count(len(table), 'row')}."
        )
    structure, notes = resolve_structure(table, structure), list[str]()
    identifiers = make_row_identifiers(table, structure)
    if columns is None:
        table, notes = drop_key_columns(table, structure)
    encoded = encode_table(table, columns=columns, scaling=scaling)
    independent_rows = None
    if structure.has_groups and structure.group_count >= _MIN_ENTITIES:
        independent_rows = structure.sample_group_rows(np.random.default_rng(seed))
    space = MetricSpace(encoded.points, distance, order, independent_rows=independent_rows)
    clusters = fit_clusters(space, clustering_options, (*notes, *encoded.notes))
    return replace(clusters, table=encoded.table, structure=structure, identifiers=identifiers)


def profile_segments(clusters: Clusters) -> Segments:
    """Compute each segment's averages, and their distance from those of the whole table.

    Parameters
    ----------
    clusters
        From ``cluster_rows``.

    Returns
    -------
    Segments
        Traits × segments. ``standing`` always uses the "auto" scaling, so that columns are
        comparable whatever the clustering used.
    """
    if clusters.table is None:
        raise InputError("These are clusters of assets. Describe them with profile_clusters.")
    encoded = encode_table(clusters.table, columns=list(clusters.table.columns))
    points, labels = encoded.points, pd.Index(clusters.labels.to_numpy(), name="segment")
    numbers = encoded.table.select_dtypes(float)
    numbers = numbers.set_axis(encoded.level.index[encoded.level.isna()], axis=1)

    grouped = points.groupby(labels)
    sizes = grouped.size().rename("rows")
    segment_means, overall_means = grouped.mean(), points.mean()
    standard_deviations = pd.Series(
        {name: np.std(values.to_numpy()) for name, values in points.items()}
    )
    standing = ((segment_means - overall_means) / standard_deviations).T
    means = segment_means.T
    means.loc[numbers.columns] = numbers.groupby(labels).mean().T
    overall_means[numbers.columns] = numbers.mean()
    traits = pd.DataFrame(
        {
            "column": encoded.source,
            "level": encoded.level,
            "overall": overall_means,
            "explained": standing**2 @ sizes / len(labels),
        }
    )
    traits = traits.sort_values("explained", ascending=False, kind="stable").rename_axis("trait")
    medians = numbers.groupby(labels).median().T
    return Segments(sizes, traits, means.loc[traits.index], medians, standing.loc[traits.index])
