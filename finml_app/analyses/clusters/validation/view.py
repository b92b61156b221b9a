"""The significance check, and the tabs on cluster count, stability, history and distances."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from finml_app.analyses.clusters import columns
from finml_app.analyses.clusters.validation import charts, text
from finml_app.formatting import SignificanceSummary
from finml_app.ui.controls import get_control_value, render_control
from finml_app.ui.page import Page
from finml_core.clustering.distance_comparison import compare_distances
from finml_core.clustering.fit import Clusters, count_clusters
from finml_core.clustering.methods import CLUSTERERS
from finml_core.clustering.representation import REMOVE_MARKET
from finml_core.clustering.rolling import PERIODS, track_clusters
from finml_core.clustering.significance import check_clusters
from finml_core.clustering.space import DISTANCES, is_euclidean
from finml_core.clustering.stability import bootstrap_clusters


def summarize_significance(page: Page, clusters: Clusters) -> SignificanceSummary:
    check = page.run_queued(
        "Comparing with data that has no groups", "check", check_clusters, clusters
    )
    page.add_notes(check.notes)
    return text.summarize_cluster_check(check, clusters.n_clusters)


def render_stability(page: Page, clusters: Clusters) -> None:
    result = page.run_queued("Clustering resamples", "stability", bootstrap_clusters, clusters)
    page.render_text(text.describe_stability(result))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        page.render_chart(charts.plot_stability, result)
    with right:
        st.markdown(f"**{'Rows' if clusters.market is None else 'Assets'}, least stable first**")
        items = result.items.sort_values("loyalty", kind="stable")
        page.render_table(items, columns.STABILITY_COLUMNS, height=370)
    page.add_notes(result.notes)


def add_stability_downloads(page: Page, clusters: Clusters) -> None:
    bootstrap = partial(bootstrap_clusters, clusters)
    page.add_download("Cluster stability", lambda: bootstrap().clusters, columns.STABILITY_COLUMNS)
    page.add_download("Member stability", lambda: bootstrap().items, columns.STABILITY_COLUMNS)


def render_history(page: Page, clusters: Clusters) -> None:
    periods = render_control(PERIODS)
    history = page.run_queued(
        "Clustering each period", "history", track_clusters, clusters, periods=periods
    )
    page.render_text(text.describe_history(history))
    left, right = st.columns([5, 3], gap="medium")
    with left:
        page.render_chart(charts.plot_membership_flow, history)
    with right:
        page.render_chart(charts.plot_transitions, history)
    page.add_notes(history.notes)


def add_history_downloads(page: Page, clusters: Clusters) -> None:
    track = partial(track_clusters, clusters, periods=get_control_value(PERIODS))

    def make_membership_table() -> pd.DataFrame:
        history = track()
        return history.members.set_axis(history.spans["end"], axis=1).rename_axis("asset")

    page.add_download("Clusters by period", make_membership_table, columns.ITEM_COLUMNS)
    page.add_download("Transitions", lambda: track().transitions, columns.TRANSITION_COLUMNS)


def render_cluster_counts(page: Page, clusters: Clusters, *, fitted: Clusters) -> None:
    counts = page.run_queued("Trying each number of clusters", "counts", count_clusters, fitted)
    page.render_text(text.describe_cluster_counts(counts))
    for container, rule in zip(st.columns(len(counts.picks)), counts.picks, strict=True):
        with container:
            page.render_chart(charts.plot_count_curve, counts, rule, clusters.n_clusters)
    st.caption(
        "The elbow is the point farthest from the dashed chord. The silhouette compares each "
        "item's distance to its own cluster and to the next. Each rule picks a number even in "
        "pure noise."
    )
    page.add_notes(counts.notes)


def add_count_downloads(page: Page, clusters: Clusters) -> None:
    page.add_download(
        "Number of clusters", lambda: count_clusters(clusters).curves, columns.COUNT_COLUMNS
    )


def render_distance_comparison(page: Page, clusters: Clusters) -> None:
    summary_container = st.container()
    with page.make_control_row():
        options = _read_comparison_options(render_control)
    comparison = page.run_queued(
        "Comparing distances", "contest", compare_distances, page.require_market(), **options
    )
    summary_container.markdown(text.describe_best_distance(comparison))
    page.render_chart(charts.plot_distance_scores, comparison)
    page.render_text(text.describe_gavrilov_findings(comparison))
    page.add_notes(comparison.notes)


def add_distance_downloads(page: Page, clusters: Clusters) -> None:
    market, options = page.require_market(), _read_comparison_options(get_control_value)
    page.add_download(
        "Distance comparison",
        lambda: compare_distances(market, **options).scores,
        columns.DISTANCE_COLUMNS,
    )


def _read_comparison_options(read_control: Callable[..., Any]) -> dict[str, Any]:
    """Return the options of ``compare_distances``, from controls that are rendered or stored."""
    read_value = partial(read_control, prefix="contest_")
    distance = read_value(DISTANCES.choice)
    options = {param.key: read_value(param) for param in DISTANCES[distance].params}
    methods = {
        key: clusterer.label
        for key, clusterer in CLUSTERERS.items()
        if clusterer.accepts_n_clusters
        and (is_euclidean(distance) or not clusterer.needs_euclidean)
    }
    return {
        "method": read_value(replace(CLUSTERERS.choice, default="complete", options=methods)),
        "distance": distance,
        "remove_market": read_value(REMOVE_MARKET),
        **options,
    }
