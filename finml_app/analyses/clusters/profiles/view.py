"""The Members, Sectors, Similar, Diversify and Profiles tabs."""

from functools import partial

import pandas as pd
import streamlit as st
from streamlit import column_config

import finml_core as fm
from finml_app.analyses.clusters import columns
from finml_app.analyses.clusters.profiles import charts, text
from finml_app.formatting import escape_markdown, format_names
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page
from finml_core.clustering.diversification import PICK
from finml_core.clustering.fit import Clusters
from finml_core.clustering.profiles import NEIGHBOURS
from finml_core.clustering.segments import Segments, profile_segments
from finml_core.methods import ChoiceParameter

_AVERAGE = ChoiceParameter("average", "Show", "means", {"means": "Means", "medians": "Medians"})
_MAX_TABLE_SEGMENTS = 50
_CHARACTER_PIXELS = 6.4


def render_members(page: Page, clusters: Clusters) -> None:
    profiles = page.run("profiles", fm.profile_clusters, clusters)
    page.render_text(text.describe_members(profiles))
    declared = columns.make_profile_columns(profiles.kind)
    name_width = 24 + int(_CHARACTER_PIXELS * profiles.table["name"].str.len().max())
    page.render_table(
        profiles.table,
        declared,
        column_config={
            "name": column_config.TextColumn(declared["name"].label, width=name_width),
            "members": column_config.ListColumn(declared["members"].label, width="large"),
        },
    )
    page.render_chart(charts.plot_risk_and_return, profiles)
    if not profiles.characteristics.empty:
        page.render_text(text.describe_characteristics(profiles))
        page.render_chart(charts.plot_characteristic_ranks, profiles)
    page.add_notes(profiles.notes)


def add_member_downloads(page: Page, clusters: Clusters) -> None:
    market, profile = page.require_market(), partial(fm.profile_clusters, clusters)
    declared = columns.make_profile_columns(market.kind)
    page.add_download("Cluster profiles", lambda: profile().table, declared)
    page.add_download("Members", lambda: profile().assets, declared)
    if market.characteristics:
        page.add_download(
            "Characteristics by cluster",
            lambda: profile().characteristics,
            columns.make_characteristic_columns(market.characteristics),
        )


def render_sectors(page: Page, clusters: Clusters) -> None:
    match = page.run("match", fm.match_sectors, clusters)
    page.render_text(text.describe_sector_match(match))
    page.render_chart(charts.plot_sector_counts, match)
    page.render_text(text.describe_mismatches(match))
    if len(match.mismatches):
        page.render_table(match.mismatches, columns.MISMATCH_COLUMNS)
    page.add_notes(match.notes)


def add_sector_downloads(page: Page, clusters: Clusters) -> None:
    match = partial(fm.match_sectors, clusters)
    page.add_download("Sectors by cluster", lambda: match().counts, columns.ITEM_COLUMNS)
    page.add_download("Sector mismatches", lambda: match().mismatches, columns.MISMATCH_COLUMNS)


def _declare_similar_asset(clusters: Clusters) -> ChoiceParameter:
    """Declare the asset whose neighbours are listed. It follows "Find an asset" by default."""
    names = {name: name for name in clusters.labels.index}
    default = get_control_value(ChoiceParameter("find", "", clusters.labels.index[0], names))
    return ChoiceParameter("similar.asset", "Most similar to", default, names)


def render_similar_assets(page: Page, clusters: Clusters) -> None:
    with page.make_control_row():
        choice = _declare_similar_asset(clusters)
        asset = select_option(choice.key, choice.label, choice.options, choice.default)
        n = render_control(NEIGHBOURS, prefix="similar.")
    nearest = page.run("similar", fm.most_similar, clusters, asset, n)
    page.render_text(text.describe_nearest_assets(nearest))
    left, right = st.columns([2, 3], gap="medium")
    with left:
        page.render_chart(charts.plot_nearest_assets, nearest)
    with right:
        page.render_table(nearest.table, columns.NEIGHBOR_COLUMNS)


def add_similar_downloads(page: Page, clusters: Clusters) -> None:
    asset = get_control_value(_declare_similar_asset(clusters))
    n = get_control_value(NEIGHBOURS, prefix="similar.")
    page.add_download(
        f"Nearest to {asset}",
        lambda: fm.most_similar(clusters, asset, n).table,
        columns.NEIGHBOR_COLUMNS,
    )


def render_diversification(page: Page, clusters: Clusters) -> None:
    rule = render_control(PICK, prefix="diversify.")
    backtest = page.run_queued(
        "Clustering earlier dates", "picks", fm.diversify, clusters, pick=rule
    )
    page.render_text(text.summarize_diversification(backtest).to_markdown())
    for container, measure in zip(st.columns(2, gap="medium"), ("volatility", "kept"), strict=True):
        with container:
            page.render_chart(charts.plot_random_portfolios, backtest, measure)
    declared = columns.HOLDING_COLUMNS
    page.render_table(
        backtest.rounds.rename_axis("held_from"),
        declared,
        column_config={
            "picks": column_config.ListColumn(declared["picks"].label, width="large"),
        },
    )
    if len(backtest.picks):
        st.markdown(
            "On the whole period, the same rule picks "
            f"{format_names(backtest.picks, max_count=20)}."
        )
    page.add_notes(backtest.notes)


def add_diversification_downloads(page: Page, clusters: Clusters) -> None:
    backtest = partial(fm.diversify, clusters, pick=get_control_value(PICK, prefix="diversify."))
    page.add_download("Picks", lambda: backtest().picks.to_frame(), columns.ITEM_COLUMNS)
    page.add_download(
        "Holding periods",
        lambda: backtest().rounds.rename_axis("held_from"),
        columns.HOLDING_COLUMNS,
    )


def render_segment_profiles(page: Page, clusters: Clusters) -> None:
    segments = page.run("segments", profile_segments, clusters)
    page.render_text(text.describe_explained_variance(segments))
    # A static table, because a grid would cut off the descriptions instead of wrapping them.
    summary = _summarize_segments(segments, _MAX_TABLE_SEGMENTS).reset_index()
    cells = {
        column.label: list(map(escape_markdown, column.format_cells(summary[key])))
        for key, column in columns.SEGMENT_COLUMNS.items()
    }
    st.table(cells, border="horizontal", hide_index=True)
    if len(summary) < len(segments.sizes):
        st.caption(f"The first {len(summary)} of {len(segments.sizes):,} segments.")

    average = "means" if segments.medians.empty else render_control(_AVERAGE, prefix="segments.")
    table = _tabulate_traits(segments, average)
    page.render_table(table.iloc[:, : _MAX_TABLE_SEGMENTS + 1], columns.TRAIT_COLUMNS)
    if average == "means" and segments.traits["level"].notna().any():
        st.caption("A category's mean is the share of rows that have it.")


def add_segment_downloads(page: Page, clusters: Clusters) -> None:
    segments = page.run("segments", profile_segments, clusters)
    average = "means" if segments.medians.empty else get_control_value(_AVERAGE, prefix="segments.")
    page.add_download("Segments", lambda: _summarize_segments(segments), columns.SEGMENT_COLUMNS)
    page.add_download(
        "Segment profiles", lambda: _tabulate_traits(segments, average), columns.TRAIT_COLUMNS
    )


def _summarize_segments(segments: Segments, max_count: int | None = None) -> pd.DataFrame:
    sizes = segments.sizes.iloc[:max_count]
    return sizes.to_frame().assign(
        share=sizes / segments.sizes.sum(),
        traits=[
            ("" if number else "in no segment: ") + text.describe_segment(segments, number)
            for number in sizes.index
        ],
    )


def _tabulate_traits(segments: Segments, average: str) -> pd.DataFrame:
    values = getattr(segments, average).rename(columns=lambda n: f"Segment {n}" if n else "None")
    return segments.traits[["explained"]].join(values, how="inner").rename_axis("trait")
