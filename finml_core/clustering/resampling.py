"""Refit a clustering on a subset or a resample of the dates or rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from finml_core.clustering.fit import ClusteringOptions, Clusters, partition_space
from finml_core.clustering.methods import CLUSTERERS
from finml_core.clustering.representation import (
    MIN_ASSETS,
    MIN_PERIODS,
    RepresentationOptions,
    embed_assets,
    to_log_returns,
)
from finml_core.clustering.residual_embedding import compute_residuals, embed_residuals
from finml_core.clustering.space import MetricSpace
from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.progress import watch
from finml_core.stats.inference import sample_row_indices


def label_space(space: MetricSpace, options: ClusteringOptions) -> pd.Series:
    """Return labels by item, without progress reports, because callers run this in a loop."""
    if options.n_clusters:
        options = replace(options, n_clusters=min(options.n_clusters, len(space)))
    with watch(None):
        return pd.Series(partition_space(space, options).labels, space.points.index)


def embed_resample(
    market: Market,
    options: RepresentationOptions,
    rows: np.ndarray,
    residuals: np.ndarray | None = None,
) -> MetricSpace:
    """Embed the assets of ``market`` on its returns at ``rows``, which may repeat.

    The default representation resamples ``residuals`` (assets × all dates) if they are given. That
    suits a bootstrap, but not a test on the rows that were left out.
    """
    if options.representation != "comovement":
        return embed_assets(resample_market(market, rows), options)
    returns = market.returns()
    is_usable = (~np.isnan(returns.to_numpy().T)).take(rows, axis=1).sum(1) >= MIN_PERIODS
    if is_usable.sum() < MIN_ASSETS:
        raise InputError(f"Clustering needs {MIN_ASSETS} assets with {MIN_PERIODS} returns.")
    if residuals is None:
        residuals = compute_residuals(to_log_returns(returns.iloc[rows, is_usable], market.kind))
    else:
        residuals = residuals.take(rows, axis=1)[is_usable]
    points = pd.DataFrame(embed_residuals(residuals), market.assets[is_usable])
    return MetricSpace(points, options.distance, options.order)


def get_refit_options(clusters: Clusters) -> ClusteringOptions:
    """Return options that request the fitted number of clusters, if the method accepts one."""
    if not CLUSTERERS[clusters.options.method].accepts_n_clusters:
        return clusters.options
    return replace(clusters.options, n_clusters=max(1, clusters.n_clusters))


def sample_items(
    clusters: Clusters, max_items: int, rng: np.random.Generator, analysis: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the indices of at most ``max_items`` items, and a note if they are a sample."""
    size = len(clusters.labels)
    if size <= max_items:
        return np.arange(size), ()
    noun = "rows" if clusters.market is None else "assets"
    note = f"{analysis} uses a random {max_items:,} of the {size:,} {noun}."
    return sample_row_indices(size, max_items, rng), (note,)


def slice_market(market: Market, assets: pd.Index, rows: slice = slice(None)) -> Market:
    """Select ``assets`` and ``rows``. A copy omits the fields that clustering does not read."""
    if rows == slice(None) and assets.equals(market.assets):
        return market
    return market.replace(frame=market.frame.iloc[rows][assets], fields=None, truth=None)


def resample_market(market: Market, rows: np.ndarray) -> Market:
    """Build a market by compounding the returns at ``rows``, in that order."""

    def compound_returns(source: Market) -> pd.DataFrame:
        frame = source.frame
        if source.kind == "returns":
            return frame.iloc[rows].set_axis(frame.index[: len(rows)])
        returns = source.compute_log_returns().to_numpy()[rows]
        levels = source.compute_log_prices().to_numpy()
        start = levels[np.isnan(levels).argmin(0), np.arange(levels.shape[1])]
        values = start + np.nancumsum(returns, axis=0)
        values[np.isnan(returns)] = np.nan
        values = np.exp(values) if source.kind == "prices" else values
        return pd.DataFrame(values, frame.index[: len(rows)], frame.columns)

    benchmark = market.get_benchmark_market()
    return market.replace(
        frame=compound_returns(market),
        fields=None,
        truth=None,
        benchmark=None if benchmark is None else compound_returns(benchmark).iloc[:, 0],
    )


def count_label_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the contingency table of two label arrays. Row and column 0 are noise."""
    rows, columns = first.max(initial=0) + 1, second.max(initial=0) + 1
    return np.bincount(first * columns + second, minlength=rows * columns).reshape(rows, columns)
