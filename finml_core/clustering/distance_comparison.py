"""Compare representations of assets by how well their clusters recover the sectors.

After Gavrilov, Anguelov, Indyk and Motwani (2000), "Mining the stock market: which measure is
best?".
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from finml_core.clustering.alignment import build_aligned_paths
from finml_core.clustering.fit import ClusteringOptions, cluster_assets, partition_space
from finml_core.clustering.methods import CLUSTERERS
from finml_core.clustering.representation import (
    NORMALISATION,
    REDUCTION,
    SERIES_REPRESENTATIONS,
    RepresentationOptions,
    get_representation_labels,
    normalize_series,
    reduce_dimensions,
    transform_paths,
)
from finml_core.clustering.space import DISTANCES, MetricSpace, get_max_coordinates
from finml_core.data.market import Market, require_market
from finml_core.data.returns import select_usable_returns
from finml_core.data.validation import NO_SECTOR
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.progress import track_progress
from finml_core.stats.inference import MonteCarloTest, sample_row_indices

MEASURES = ["adjusted_rand", "gavrilov"]
_PERMUTATION_COUNT = 199
_MAX_ASSETS = 1_000
_MAX_VALUES = 6_000_000
_MAX_SECTORS = 200


@dataclass(frozen=True, eq=False)
class DistanceComparison:
    """Agreement with the sectors, by adjusted Rand index and by Gavrilov's similarity.

    Attributes
    ----------
    scores
        By representation, normalisation and reduction, best first: both measures, their means under
        permuted sectors, and a ``p_value`` for the adjusted Rand index that is corrected for the
        whole grid.
    default
        Both measures for the default of ``cluster_assets``, with as many clusters.
    permutation_tests
        By measure, the grid's maximum against its maxima under permuted sectors.
    n_assets, n_sectors
        Size of the scored sample.
    kind
        The market's kind.
    method
        Key of the clustering method.
    notes
        What was dropped, sampled or imputed.
    """

    scores: pd.DataFrame
    default: pd.Series
    permutation_tests: dict[str, MonteCarloTest]
    n_assets: int
    n_sectors: int
    kind: str
    method: str
    notes: tuple[str, ...]


def gavrilov_similarity(truth: Any, found: Any) -> float:
    """Compute the mean, over true groups, of the best Dice coefficient with any cluster.

    Parameters
    ----------
    truth, found
        True and predicted labels, one per item. Two Series are aligned by index.

    Returns
    -------
    float
        From 0 to 1, which means identical partitions. It is not symmetric in its arguments.
    """
    if isinstance(truth, pd.Series) and isinstance(found, pd.Series) and len(truth) == len(found):
        found = found if found.index.equals(truth.index) else found.reindex(truth.index)
    first, second = (pd.factorize(pd.Series(labels))[0] for labels in (truth, found))
    if len(first) != len(second) or not len(first) or min(first.min(), second.min()) < 0:
        raise InputError(
            f"There are {format_count(int(np.sum(first >= 0)), 'true label')} and "
            f"{np.sum(second >= 0):,} found for the same items. Give one of each for every item."
        )
    return float(_score_agreement(first[None], second)[0, 1])


def compare_distances(
    market: Market,
    *,
    method: str = "complete",
    distance: str = "euclidean",
    order: float = 3.0,
    remove_market: bool = False,
    seed: int = 0,
) -> DistanceComparison:
    """Cluster by every representation, normalisation and reduction, and score against sectors.

    Each run uses the whole period, and as many clusters as there are sectors.

    Parameters
    ----------
    market
        Needs sector labels. A large market is sampled to at most 1,000 assets.
    method, distance, order, remove_market
        As in ``cluster_assets``, and the same for every run.
    seed
        Seed of the sample, the permutations and the clustering.

    Returns
    -------
    DistanceComparison
        One row of ``scores`` per combination, with permutation tests.
    """
    clusterer, rng = CLUSTERERS.get_method(method), np.random.default_rng(seed)
    base = RepresentationOptions(
        "returns", remove_market=remove_market, distance=distance, order=order
    )
    market, sectors, notes = _select_labelled_assets(market, rng)
    assets, n_sectors = sectors.index, sectors.nunique()
    representation_keys = [
        key for key in SERIES_REPRESENTATIONS if key in get_representation_labels(market.kind)
    ]
    grid = list(product(representation_keys, NORMALISATION.options))
    # The unreduced run dominates the cost of each grid cell.
    max_dates = get_max_coordinates(base.distance, len(assets)) // len(grid)
    if len(market.dates) > max_dates:
        raise InputError(
            f"The {DISTANCES[base.distance].label} distance would take too long on the whole grid "
            f"with {len(assets):,} assets. Keep to {format_count(max_dates, market.period)}, "
            "choose fewer assets, or use the Euclidean distance."
        )
    truth = pd.factorize(sectors)[0]
    label_draws = np.vstack([truth, rng.permuted(np.tile(truth, (_PERMUTATION_COUNT, 1)), axis=1)])
    clustering_options = ClusteringOptions(
        clusterer.key,
        n_sectors if clusterer.accepts_n_clusters else None,
        parameters=clusterer.resolve_options({}),
        seed=seed,
    )
    paths, imputation_notes = build_aligned_paths(market, assets, seed=seed)

    runs = {}
    for key, normalisation in track_progress(grid):
        options = replace(base, representation=key, normalisation=normalisation)
        series = normalize_series(transform_paths(paths, market.kind, options), options)
        for reduction in REDUCTION.options:
            points = reduce_dimensions(series, replace(options, reduction=reduction))
            space = MetricSpace(pd.DataFrame(points, assets, copy=False), base.distance, base.order)
            runs[key, normalisation, reduction] = _score_agreement(
                label_draws, partition_space(space, clustering_options).labels
            )

    results = np.stack(list(runs.values()))  # runs × (true labels, then permutations) × measures
    best = results.max(0)
    index = pd.MultiIndex.from_tuples(runs, names=["representation", "normalisation", "reduction"])
    scores = pd.DataFrame(results[:, 0], index, MEASURES)
    scores[[f"{measure}_by_chance" for measure in MEASURES]] = results[:, 1:].mean(1)
    scores["p_value"] = [MonteCarloTest(score, best[1:, 0]).p_value for score in results[:, 0, 0]]

    default_labels = cluster_assets(market, n_sectors, seed=seed).labels.to_numpy()
    return DistanceComparison(
        scores.sort_values(MEASURES, ascending=False),
        pd.Series(_score_agreement(truth[None], default_labels)[0], MEASURES),
        {measure: MonteCarloTest(best[0, i], best[1:, i]) for i, measure in enumerate(MEASURES)},
        len(assets),
        n_sectors,
        market.kind,
        clusterer.key,
        (*notes, *imputation_notes),
    )


def _select_labelled_assets(
    market: Market, rng: np.random.Generator
) -> tuple[Market, pd.Series, list[str]]:
    """Return the market of usable assets with a sector, their sectors, and notes."""
    analysis = "Comparing distances"
    sectors = require_market(market, analysis).sectors
    if sectors is None:
        raise InputError(
            f"{analysis} scores clusters against sectors, and this data has none. "
            "Give each asset one, with Market(frame, sectors=...)."
        )
    returns, notes = select_usable_returns(market, analysis, min_assets=3, min_periods=10)
    sectors = sectors[returns.columns]
    if unlabelled_count := int((sectors == NO_SECTOR).sum()):
        notes.append(
            f"The contest leaves out {format_count(unlabelled_count, 'asset')} without a sector."
        )
        sectors = sectors[sectors != NO_SECTOR]
    if len(sectors) > (max_assets := int(np.clip(_MAX_VALUES // len(returns), 50, _MAX_ASSETS))):
        notes.append(
            f"The comparison of distances uses a random {max_assets:,} of {len(sectors):,} assets."
        )
        sectors = sectors.iloc[sample_row_indices(len(sectors), max_assets, rng)]
    if not 2 <= sectors.nunique() <= min(_MAX_SECTORS, len(sectors) - 1):
        raise InputError(
            f"{analysis} needs 2 to {_MAX_SECTORS} sectors, and more assets than sectors. This "
            f"data has {format_count(len(sectors), 'asset')} in "
            f"{format_count(sectors.nunique(), 'sector')}."
        )
    return market.select(assets=sectors.index), sectors, notes


def _score_agreement(true_codes: np.ndarray, cluster_codes: np.ndarray) -> np.ndarray:
    """Return ``MEASURES`` for each row of ``true_codes``. Noise counts as one cluster.

    The rows are scored in one batch, because the grid would need 7,200 calls of scikit-learn's
    ``adjusted_rand_score``.
    """
    draw_count, item_count = true_codes.shape
    shape = draw_count, true_codes.max() + 1, cluster_codes.max() + 1
    cells = np.ravel_multi_index((np.arange(draw_count)[:, None], true_codes, cluster_codes), shape)
    contingency = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
    # Permutations change the contingency table, but not its margins.
    group_sizes, cluster_sizes = contingency[0].sum(1), contingency[0].sum(0)
    gavrilov = (2 * contingency / np.add.outer(group_sizes, cluster_sizes)).max(2).mean(1)
    true_pairs, cluster_pairs = (
        float(sizes @ (sizes - 1)) for sizes in (group_sizes, cluster_sizes)
    )
    expected = true_pairs * cluster_pairs / max(1, item_count * (item_count - 1))
    max_excess = (true_pairs + cluster_pairs) / 2 - expected
    adjusted_rand = ((contingency * (contingency - 1)).sum((1, 2)) - expected) / (max_excess or 1)
    return np.column_stack([adjusted_rand, gavrilov])
