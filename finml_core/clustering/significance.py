"""Monte Carlo tests of a clustering against data without groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.clustering.fit import Clusters
from finml_core.clustering.market_null import simulate_cohesion
from finml_core.clustering.metrics import compute_silhouette
from finml_core.clustering.representation import RepresentationOptions, to_log_returns
from finml_core.clustering.resampling import (
    embed_resample,
    get_refit_options,
    label_space,
    sample_items,
    slice_market,
)
from finml_core.clustering.table_null import make_null_sampler, sample_independent_rows
from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.progress import track_progress
from finml_core.stats.inference import MonteCarloTest

_ANALYSIS_NAME = "The check against noise"
_MAX_ASSETS = 600
_MIN_ASSETS = 4  # one factor fits any three correlations
_MIN_PERIODS = 10  # in each half
_MIN_ROWS = 10
_MAX_VALUES = 600_000  # held-out returns in one draw
_MARKET_DRAWS, _TABLE_DRAWS = 199, 19
_STOPPING_SHARE = 0.1  # stop once this share of the planned draws reaches the statistic
_MIN_DRAWS = 3


@dataclass(frozen=True, eq=False)
class ClusterCheck(MonteCarloTest):
    """A Monte Carlo test of a clustering, with ``p_value`` and ``significant``.

    Attributes
    ----------
    observed, null_distribution
        The statistic on the data, and on each draw without groups.
    measure
        The statistic: "correlation" for a market and "silhouette" for a table.
    n_clusters
        Number of clusters in the subset that the test refitted.
    notes
        What was sampled or removed.
    independent_rows
        Number of a table's rows that the test used. None for a market.
    """

    measure: str
    n_clusters: int
    notes: tuple[str, ...]
    independent_rows: int | None = None


def check_clusters(clusters: Clusters, *, seed: int = 0) -> ClusterCheck:
    """Test a clustering against similar data without groups.

    A market is refitted on half of its dates, with the same number of clusters. The statistic is
    the within-cluster correlation on the other half, net of one market factor. That half is held
    out, so the null draws need no refit: they keep the factor, the betas, the missing values and
    the size of each residual, and randomise the residuals' signs.

    A table's statistic is the mean silhouette of independent rows: one per entity, or widely spaced
    dates. Each null draw comes from a t copula with the table's correlations, unimodal margins and
    recomputed derived columns, and is clustered with the same options.

    Parameters
    ----------
    clusters
        From ``cluster_assets`` or ``cluster_rows``. Fewer than two are never significant.
    seed
        Seed of the sampling and the null draws.

    Returns
    -------
    ClusterCheck
        The statistic, its null distribution and a one-sided p-value.
    """
    rng = np.random.default_rng(seed)
    if clusters.market is None:
        return _check_table(clusters, rng)
    return _check_market(clusters, clusters.market, rng)


def _sample_null_distribution(
    observed: float, draw_statistic: Callable[[], float], max_draws: int
) -> np.ndarray:
    """Draw sequentially, and stop once significance is ruled out (Besag and Clifford 1991)."""
    values, exceedance_count = [], 0
    for _ in track_progress(range(max_draws)):
        values.append(draw_statistic())
        exceedance_count += values[-1] >= observed
        # With 19 draws, one exceedance rules out significance.
        limit = _STOPPING_SHARE * max_draws + 1 if max_draws > _TABLE_DRAWS else 0
        if exceedance_count > limit and len(values) >= _MIN_DRAWS:
            break
    return np.array(values)


def _check_market(clusters: Clusters, market: Market, rng: np.random.Generator) -> ClusterCheck:
    sampled_indices, notes = sample_items(clusters, _MAX_ASSETS, rng, _ANALYSIS_NAME)
    market = slice_market(market, clusters.labels.index[sampled_indices])
    returns = market.returns()
    rows = np.flatnonzero(returns.notna().any(axis=1))
    # Alternating blocks give both halves every regime and every late listing.
    block_length = max(1, round(len(rows) ** (1 / 3)))
    is_training = np.arange(len(rows)) // block_length % 2 == 0
    values = to_log_returns(returns.iloc[rows[~is_training]], market.kind)
    values = np.where(np.isinf(values), np.nan, values)
    is_varying = np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)
    is_usable = is_varying & (np.isfinite(values).sum(0) >= _MIN_PERIODS)
    if is_usable.sum() < _MIN_ASSETS:
        raise InputError(
            f"{_ANALYSIS_NAME} needs {_MIN_ASSETS} assets with about "
            f"{format_count(2 * _MIN_PERIODS + 5, market.period)} each, to tell groups from the "
            f"market. This data has {is_usable.sum() or 'none'}."
        )
    try:
        representation = clusters.representation or RepresentationOptions()
        space = embed_resample(market, representation, rows[is_training])
        training_labels = label_space(space, get_refit_options(clusters))
    except InputError as error:
        raise InputError(
            f"{_ANALYSIS_NAME} clusters half of the dates, and cannot. {error}"
        ) from None
    labels = training_labels.reindex(market.assets[is_usable], fill_value=0).to_numpy()
    values = values[:, is_usable]
    if values.size > _MAX_VALUES:
        step = -(-values.size // _MAX_VALUES)
        values = values[np.arange(len(values)) // block_length % step == 0]

    n_clusters = training_labels[training_labels > 0].nunique()
    max_size = np.bincount(labels)[1:].max(initial=0)
    if clusters.n_clusters < 2 or not 1 < max_size < len(labels):
        return ClusterCheck(0.0, np.zeros(1), "correlation", n_clusters, notes)
    observed, null_statistics = simulate_cohesion(values, labels, block_length, rng)
    null_distribution = _sample_null_distribution(observed, null_statistics.__next__, _MARKET_DRAWS)
    return ClusterCheck(observed, null_distribution, "correlation", n_clusters, notes)


def _check_table(clusters: Clusters, rng: np.random.Generator) -> ClusterCheck:
    if len(clusters.labels) < _MIN_ROWS:
        raise InputError(
            f"{_ANALYSIS_NAME} needs {_MIN_ROWS} rows. This has {len(clusters.labels)}."
        )
    sample = sample_independent_rows(clusters, rng)
    row_count = len(sample.rows)
    if row_count < max(_MIN_ROWS, clusters.n_clusters + 1):
        return ClusterCheck(0.0, np.zeros(1), "silhouette", 0, sample.notes, row_count)
    draw_points, notes = make_null_sampler(clusters, sample, rng)
    space = replace(clusters.space, points=sample.points, independent_rows=None)
    labels = label_space(space, get_refit_options(clusters)).to_numpy()
    observed = compute_silhouette(space.distances, labels)

    def draw_statistic() -> float:
        # If a rule chose the number of clusters, each draw gets the same choice.
        null_space = replace(
            space, points=pd.DataFrame(draw_points(), columns=space.points.columns)
        )
        return compute_silhouette(
            null_space.distances, label_space(null_space, clusters.options).to_numpy()
        )

    n_clusters = len(np.unique(labels[labels > 0]))
    notes = (*sample.notes, *notes)
    if min(n_clusters, clusters.n_clusters) < 2:
        return ClusterCheck(0.0, np.zeros(1), "silhouette", n_clusters, notes, row_count)
    null_distribution = _sample_null_distribution(observed, draw_statistic, _TABLE_DRAWS)
    return ClusterCheck(observed, null_distribution, "silhouette", n_clusters, notes, row_count)
