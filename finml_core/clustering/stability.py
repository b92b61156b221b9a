"""Bootstrap stability of each cluster."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.clustering.fit import Clusters
from finml_core.clustering.representation import RepresentationOptions, to_log_returns
from finml_core.clustering.resampling import (
    count_label_pairs,
    embed_resample,
    get_refit_options,
    label_space,
    sample_items,
    slice_market,
)
from finml_core.clustering.residual_embedding import compute_residuals
from finml_core.clustering.space import MetricSpace
from finml_core.data.market import Market
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.progress import track_progress
from finml_core.stats.inference import sample_block_indices

STABLE_JACCARD, DISSOLVED_JACCARD = 0.75, 0.5
"""Conventional thresholds of the mean Jaccard similarity."""

_MAX_ITEMS = 1000
_DRAW_COUNT_RANGE = (20, 50)
_MIN_PERIODS = 20
_MAX_TOTAL_ITEMS = 10_000  # summed over the draws

type Resampler = Callable[[], tuple[np.ndarray, MetricSpace]]  # item indices, and their points


@dataclass(frozen=True, eq=False)
class ClusterStability:
    """Bootstrap stability of each cluster and each item.

    Attributes
    ----------
    clusters
        By cluster: ``size``, the mean ``jaccard`` similarity with its best match, and
        ``dissolved``, the share of draws in which that is at most 0.5.
    items
        By item: ``cluster``, and ``loyalty``, the share of draws in its cluster's best match.
    draws
        Number of resamples that could be clustered.
    block
        Block length in periods. None for a table.
    notes
        Says if the items were sampled.
    unit
        What is resampled from a table: "rows", "entities" or "blocks of dates".
    """

    clusters: pd.DataFrame
    items: pd.DataFrame
    draws: int
    block: int | None
    notes: tuple[str, ...]
    unit: str = "rows"


def bootstrap_clusters(clusters: Clusters, *, seed: int = 0) -> ClusterStability:
    """Refit on resampled data, and match each cluster by Jaccard similarity (Hennig 2007).

    A market is resampled in blocks of dates, a panel by entity, and a time series in blocks of
    rows. Noise is not a cluster.

    Parameters
    ----------
    clusters
        From ``cluster_assets`` or ``cluster_rows``. At most 1,000 items are used.
    seed
        Seed of the resampling.

    Returns
    -------
    ClusterStability
        Similarities from 0 to 1, averaged over 20 to 50 draws.
    """
    if not clusters.n_clusters:
        raise InputError("Every item is noise, so there is no cluster to test. Loosen the method.")
    rng, options = np.random.default_rng(seed), get_refit_options(clusters)
    sampled_indices, notes = sample_items(clusters, _MAX_ITEMS, rng, "Stability")
    labels = clusters.labels.iloc[sampled_indices]
    original_labels = labels.to_numpy(dtype=int)
    if clusters.market is None or clusters.representation is None:
        block = None
        draw_resample, unit_name = _make_row_resampler(clusters, sampled_indices, rng)
    else:
        market = slice_market(clusters.market, labels.index)
        block, unit_name = round(len(market.dates) ** (1 / 3)), "assets"
        draw_resample = _make_date_resampler(market, clusters.representation, block, rng)

    draw_count = int(np.clip(_MAX_TOTAL_ITEMS // len(original_labels), *_DRAW_COUNT_RANGE))
    jaccard = np.full((draw_count, clusters.labels.max() + 1), np.nan)
    is_retained = np.full((draw_count, len(original_labels)), np.nan)
    errors = []
    for draw in track_progress(range(draw_count)):
        try:
            indices, space = draw_resample()
            new_labels = label_space(space, options).to_numpy(dtype=int)
        except InputError as error:
            errors.append(error)
            continue
        contingency = count_label_pairs(original_labels[indices], new_labels)
        sizes = contingency.sum(1)
        similarity = contingency / (sizes[:, None] + contingency.sum(0) - contingency).clip(min=1)
        similarity[:, 0] = 0
        jaccard[draw, : len(sizes)] = np.where(sizes > 0, similarity.max(1), np.nan)
        is_retained[draw, indices] = (
            new_labels == similarity.argmax(1)[original_labels[indices]]
        ) & (new_labels > 0)
    if len(errors) > draw_count / 2:
        raise InputError(f"Most resamples are too small to cluster. {errors[0]}")

    scores = pd.DataFrame(jaccard).iloc[:, 1:].dropna(axis=1, how="all")
    table = pd.DataFrame(
        {
            "size": clusters.labels.value_counts()[scores.columns],
            "jaccard": scores.mean(),
            "dissolved": (scores <= DISSOLVED_JACCARD).sum() / scores.count(),
        }
    ).rename_axis("cluster")
    members = clusters.members.iloc[sampled_indices]
    items = members.to_frame("cluster").assign(loyalty=pd.DataFrame(is_retained).mean().to_numpy())
    return ClusterStability(
        table, items[original_labels > 0], draw_count - len(errors), block, notes, unit_name
    )


def _make_date_resampler(
    market: Market, representation: RepresentationOptions, block: int, rng: np.random.Generator
) -> Resampler:
    residuals = None
    if representation.representation == "comovement":
        residuals = compute_residuals(to_log_returns(market.returns(), market.kind))

    def draw_resample() -> tuple[np.ndarray, MetricSpace]:
        rows = sample_block_indices(len(market.dates), block, rng)
        # Sort blocks by date, so that a late listing's missing values stay at the start.
        rows = rows[np.argsort(rows[::block].repeat(block)[: len(rows)], kind="stable")]
        space = embed_resample(market, representation, rows, residuals)
        return market.assets.get_indexer(space.points.index), space

    return draw_resample


def _make_row_resampler(
    clusters: Clusters, rows: np.ndarray, rng: np.random.Generator
) -> tuple[Resampler, str]:
    """Return a resampler of a table's ``rows``, and the name of the units that it draws."""
    assert clusters.structure is not None
    units, unit_name = _choose_resampling_units(clusters.structure.take_rows(rows))
    unit_count = units.max() + 1

    def draw_resample() -> tuple[np.ndarray, MetricSpace]:
        # Deduplicate the rows, because repeated rows would form a dense cluster.
        indices = np.flatnonzero(np.isin(units, rng.integers(unit_count, size=unit_count)))
        return indices, clusters.space.take_items(rows[indices])

    return draw_resample, unit_name


def _choose_resampling_units(structure: TableStructure) -> tuple[np.ndarray, str]:
    """Return a code per row that rows resampled together share, and the name of those units."""
    if structure.entity or structure.shared_columns:
        return structure.groups, "entities"
    if structure.periods is None or structure.periods.max() < _MIN_PERIODS:
        return structure.groups, "rows"
    block_length = round((structure.periods.max() + 1) ** (1 / 3))
    return pd.factorize(structure.periods // block_length)[0], "blocks of dates"
