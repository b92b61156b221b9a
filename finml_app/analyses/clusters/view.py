"""The Clusters page's main charts and its list of tabs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.clusters import charts, columns, text
from finml_app.analyses.clusters.controls import COLOR, DisplayOptions
from finml_app.analyses.clusters.profiles import view as profiles
from finml_app.analyses.clusters.profiles.charts import plot_segment_profiles
from finml_app.analyses.clusters.validation import view as validation
from finml_app.ui.controls import (
    get_control_value,
    render_control,
)
from finml_app.ui.page import Page
from finml_core.clustering.diversification import MIN_RETURNS
from finml_core.clustering.profiles import has_sectors
from finml_core.clustering.projection import PROJECTIONS
from finml_core.clustering.rolling import MIN_PERIOD_ROWS
from finml_core.methods import BooleanParameter

_BEYOND_MARKET = BooleanParameter(
    "beyond_market", "Remove the market", False, "Groups then stand out more."
)
_UMAP_PROGRESS = "Loading UMAP (up to two minutes the first time)", 120  # label, seconds


def render_summary(page: Page, clusters: fm.Clusters, display: DisplayOptions) -> None:
    """Render the page's answer and its first chart."""
    if clusters.market is None:
        segments = page.run("segments", fm.profile_segments, clusters)
        page.add_report_table("Size of each segment", segments, "sizes", columns.SEGMENT_COLUMNS)
        page.render_answer(text.format_segments_summary(segments))
        page.render_chart(plot_segment_profiles, segments)
        return
    page.render_answer(page.compute_cached(text.format_clusters_summary, clusters))
    if (asset := display.highlighted_asset) is not None:
        page.render_text(page.compute_cached(text.describe_membership, clusters, asset))
    if clusters.tree is None:
        _render_heatmap(page, clusters, height=charts.HEIGHT + 60)
    else:
        page.render_chart(
            charts.plot_dendrogram, clusters, display.color_by, display.highlighted_asset
        )


def render_map(
    page: Page, fitted: fm.Clusters, clusters: fm.Clusters, display: DisplayOptions
) -> None:
    """Project ``fitted`` and colour by ``clusters``, so that a new cut reuses the projection."""
    key = display.projection
    progress_label, seconds = _UMAP_PROGRESS if key == "umap" else ("Drawing the map", 0)
    projection = page.run_fit(
        progress_label, seconds, "plane", fm.map_clusters, fitted, key, **display.projection_options
    )
    points = page.render_selectable_chart(
        "map",
        charts.plot_cluster_map,
        clusters,
        projection,
        display.color_by,
        display.highlighted_asset,
    )
    st.caption(
        f"Trustworthiness {projection.trustworthiness:.2f}. Drag to list points.",
        help=f"Trustworthiness is 1 if neighbours on the map are true neighbours, and 0.5 at "
        f"random. Hover over a point for its name. {PROJECTIONS[key].summary}",
    )
    selected = [point["customdata"] for point in points if "customdata" in point]
    if rows := [projection.rows[row] for row in selected if row in range(len(projection.rows))]:
        page.render_table(_tabulate_members(clusters, rows), columns.ITEM_COLUMNS, height="auto")
    page.add_download(
        "Map",
        lambda: projection.positions.assign(cluster=clusters.labels.to_numpy()[projection.rows]),
        columns.MAP_COLUMNS,
    )
    page.add_notes(projection.notes)


def _tabulate_members(clusters: fm.Clusters, rows: list[int] | slice) -> pd.DataFrame:
    """Return the cluster of each of ``rows`` by identifier, with its sector or its columns."""
    details = clusters.table if clusters.market is None else clusters.sectors
    parts = [part.iloc[rows] for part in (clusters.labels, details) if part is not None]
    table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    index = clusters.members.index[rows]
    return table.loc[:, ~table.columns.duplicated() & ~table.columns.isin(index.names)].set_axis(
        index
    )


class _Tab(NamedTuple):
    label: str
    render: Callable[[Page, fm.Clusters], None]
    add_downloads: Callable[[Page, fm.Clusters], None]
    is_applicable: bool = True


def render_tabs(page: Page, fitted: fm.Clusters, clusters: fm.Clusters) -> None:
    """Render the tabs that the data can serve, and offer the downloads of all of them.

    Results that the cut does not affect are cached on ``fitted``.
    """
    market = clusters.market
    is_market, date_count = market is not None, 0 if market is None else len(market.dates)
    is_investable = market is not None and market.kind != "levels"
    tabs = {
        "profiles": _Tab(
            "Profiles",
            profiles.render_segment_profiles,
            profiles.add_segment_downloads,
            not is_market,
        ),
        "members": _Tab(
            "Members", profiles.render_members, profiles.add_member_downloads, is_market
        ),
        "sectors": _Tab(
            "Sectors", profiles.render_sectors, profiles.add_sector_downloads, has_sectors(clusters)
        ),
        "heatmap": _Tab(
            "Heatmap",
            _render_heatmap,
            _add_heatmap_download,
            is_market and clusters.tree is not None,
        ),
        "tree": _Tab(
            "Spanning tree",
            partial(_render_spanning_tree, fitted=fitted),
            _add_spanning_tree_download,
            is_market,
        ),
        "count": _Tab(
            "Number of clusters",
            partial(validation.render_cluster_counts, fitted=fitted),
            validation.add_count_downloads,
        ),
        "stability": _Tab(
            "Stability", validation.render_stability, validation.add_stability_downloads
        ),
        "history": _Tab(
            "Through time",
            validation.render_history,
            validation.add_history_downloads,
            date_count > 2 * MIN_PERIOD_ROWS,
        ),
        "similar": _Tab(
            "Neighbours", profiles.render_similar_assets, profiles.add_similar_downloads, is_market
        ),
        "diversify": _Tab(
            "Diversification",
            profiles.render_diversification,
            profiles.add_diversification_downloads,
            is_investable and date_count // 2 > MIN_RETURNS,
        ),
        "contest": _Tab(
            "Distances",
            validation.render_distance_comparison,
            validation.add_distance_downloads,
            has_sectors(clusters),
        ),
    }
    tabs = {key: tab for key, tab in tabs.items() if tab.is_applicable}
    page.render_tabs(
        {key: (tab.label, partial(tab.render, page, clusters)) for key, tab in tabs.items()}
    )
    page.add_download(
        "Clusters", partial(_tabulate_members, clusters, slice(None)), columns.ITEM_COLUMNS
    )
    for tab in tabs.values():
        tab.add_downloads(page, clusters)
    if is_market and clusters.tree is None:  # The heatmap is then the page's first chart.
        _add_heatmap_download(page, clusters)


def _render_heatmap(page: Page, clusters: fm.Clusters, height: int = 680) -> None:
    container, beyond_market = st.container(), render_control(_BEYOND_MARKET)
    correlation = page.run(
        "correlation", fm.ordered_correlation, clusters, beyond_market=beyond_market
    )
    with container:
        page.render_chart(
            charts.plot_correlation_heatmap, clusters, correlation, beyond_market, height
        )


def _add_heatmap_download(page: Page, clusters: fm.Clusters) -> None:
    beyond_market = get_control_value(_BEYOND_MARKET)
    page.add_download(
        "Correlations",
        lambda: fm.ordered_correlation(clusters, beyond_market=beyond_market).rename_axis("asset"),
        columns.CORRELATION_COLUMNS,
    )


def _render_spanning_tree(page: Page, clusters: fm.Clusters, *, fitted: fm.Clusters) -> None:
    tree = page.run_queued("Growing the spanning tree", "spanning", fm.spanning_tree, fitted)
    color_control = replace(COLOR, key="tree_colour")
    by_sector = clusters.sectors is not None and render_control(color_control) == "sector"
    page.render_text(text.describe_spanning_tree(tree, clusters, by_sector))
    page.render_chart(charts.plot_spanning_tree, tree, clusters, by_sector)
    st.caption("Larger dots have more links. Only the links matter, not their drawn lengths.")
    page.add_notes(tree.notes)


def _add_spanning_tree_download(page: Page, clusters: fm.Clusters) -> None:
    page.add_download(
        "Spanning tree",
        lambda: fm.spanning_tree(clusters).links.set_index("source"),
        columns.EDGE_COLUMNS,
    )
