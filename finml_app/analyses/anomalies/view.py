"""The Anomalies page for a market."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.anomalies import charts, columns, text
from finml_app.analyses.anomalies.heatmap import plot_score_heatmap
from finml_app.analyses.anomalies.review import view as review
from finml_app.analyses.anomalies.selection import Selection, select_result
from finml_app.analyses.anomalies.validation import view as validation
from finml_app.formatting import SignificanceSummary, format_label
from finml_app.ui.controls import (
    render_control,
    render_method_options,
    select_date_range,
    select_method,
    select_option,
)
from finml_app.ui.page import Page, display_errors
from finml_core.anomalies.detection import ALARM_RATE_CONTROL
from finml_core.anomalies.detectors import DETECTORS
from finml_core.anomalies.point_in_time import choose_history_length, get_warmup_length
from finml_core.methods import ChoiceParameter

_MAX_TURBULENT_DATES = 50
_CALENDAR = ChoiceParameter(
    "calendar", "Colour by", "market", {"market": "Turbulence", "alarms": "Alarms"}
)
_MIN_CLUSTERED_ASSETS = 6
_MAX_SMALL_CELLS = 500_000


def render_market_anomalies(page: Page, market: fm.Market) -> None:
    selection, groups = _render_controls(page, market)
    alarms, turbulence = selection.alarms, selection.select_turbulence(page)
    page.render_answer(
        page.compute_cached(text.format_anomaly_summary, alarms, turbulence, selection.group)
    )
    _render_heatmap(page, selection, groups)
    page.render_significance(lambda: _assess_alarms(page, selection))

    tabs: dict[str, tuple[str, Callable[[Page, Selection], None]]] = {
        "alarms": ("Alarms", review.render_alarms),
        "cell": ("Any cell", review.render_any_cell),
        "market": ("Market", _render_turbulence),
        "calendar": ("Calendar", _render_calendar),
        "noise": ("Significance", _render_evidence),
        "events": ("Known events", validation.render_events),
        "agreement": ("Agreement", validation.render_agreement),
        "labels": ("Validation", validation.render_labels),
    }
    if not validation.has_events(page, selection):
        del tabs["events"]
    page.render_tabs(
        {key: (name, partial(render, page, selection)) for key, (name, render) in tabs.items()}
    )

    alarm_columns = columns.get_alarm_columns(market)
    page.add_report_table("Alarms", alarms, "table", alarm_columns)
    review.add_download(page, alarms)
    page.add_download("Scores", lambda: alarms.scores, columns.SCORE_COLUMNS)
    page.add_download("Turbulence", lambda: turbulence.table, columns.TURBULENCE_COLUMNS)
    page.add_download("Significant alarms", partial(_tabulate_evidence, selection), alarm_columns)
    validation.add_downloads(page, selection)
    page.add_notes(["Each block of the heatmap shows its highest score.", *market.notes])


def _render_controls(page: Page, market: fm.Market) -> tuple[Selection, pd.Series | None]:
    """Render the controls; return the selection, and the groups by which to order the assets."""
    with page.make_control_row():
        detector, rate = select_method(DETECTORS), render_control(ALARM_RATE_CONTROL, width=150)
        zoom_container = page.make_control_row(width="content")
        with page.make_options_popover():
            options = render_method_options(detector)
            groups, group = _choose_asset_groups(page, market)
    history, dates = _select_history(page, market)
    if "start" in dates:
        page.add_notes([text.describe_warmup(history, market)])
    if history.frame.size > _MAX_SMALL_CELLS:  # on small arrays, two threads contend for the GIL
        page.prefetch(fm.measure_turbulence, history)
    scored = page.run_queued(
        "Scoring", "scored", fm.detect_anomalies, history, detector=detector.key, **options
    )
    scored = page.run("alarms", scored.at_rate, rate)
    period_alarms = select_result(page, "alarms", scored, **dates)

    first = max(market.dates[0], history.dates[get_warmup_length(history)]).date()
    last = market.dates[-1].date()
    with zoom_container:
        span = select_date_range("zoom", "Zoom", first, last, width=300)
    zoom = {} if span == [str(first), str(last)] else {"start": span[0], "end": span[1]}
    assets = None
    if groups is not None and group is not None:
        assets = [str(asset) for asset in groups.index[groups.astype(str) == group]]
        history = page.run("members", history.select, assets=assets)
        group = f"cluster {group}" if groups.name == "cluster" else group
    alarms = select_result(
        page, "alarms", period_alarms, **zoom, **({"assets": assets} if assets else {})
    )
    turbulence = _measure_turbulence(page, history)
    selection = Selection(scored, period_alarms, dates | zoom, group, assets, alarms, turbulence)
    return selection, groups


def _select_history(page: Page, market: fm.Market) -> tuple[fm.Market, dict[str, str]]:
    """Return the market to score, and the ``start`` and ``end`` that select ``market`` from it.

    No score depends on a later date, so a small data set is scored once for all date ranges.
    """
    full_market, options = page.dataset.repaired, page.dataset.selection
    # Resampling stops at the selection's end, which can change its last period.
    if (
        full_market is not None
        and "frequency" not in options
        and len(full_market.dates) * len(market.assets) <= _MAX_SMALL_CELLS
    ):
        history = full_market
    else:
        history = page.get_history(choose_history_length(market))[0]
    if not history.assets.equals(market.assets):
        history = page.run("history", history.select, assets=market.assets.tolist())
    rows = {"start": 0, "end": -1}
    return history, {
        key: format_label(market.dates[row])
        for key, row in rows.items()
        if market.dates[row] != history.dates[row]
    }


def _choose_asset_groups(page: Page, market: fm.Market) -> tuple[pd.Series | None, str | None]:
    orderings = {} if market.sectors is None else {"sector": "Sector"}
    orderings["listed"] = "As listed"
    if len(market.assets) >= _MIN_CLUSTERED_ASSETS:
        orderings["cluster"] = "Cluster"
    ordering = select_option("order", "Order the assets by", orderings)
    if ordering == "listed":
        return None, None
    if ordering == "sector":
        groups = page.call_log.get_attribute(market, "sectors")
    else:
        clusters = page.run_queued("Clustering", "clusters", fm.cluster_assets, market)
        groups = page.call_log.get_attribute(clusters, "labels")
    names = {str(name): str(name) for name in groups.sort_values().unique()}
    return groups, select_option("only", f"Show one {ordering}", {"": "All"} | names) or None


def _render_heatmap(page: Page, selection: Selection, groups: pd.Series | None) -> None:
    with st.container(gap=None):
        chart_container, detail_container = st.empty(), st.container()
    shows_events = (page.dataset.unrepaired or page.require_market()).truth is None
    cell = review.get_clicked_cell(selection.alarms)
    args = selection.alarms, selection.select_turbulence(page), groups, shows_events, cell

    def render_final_heatmap() -> None:
        evidence = None
        with display_errors():
            evidence = _check_alarms(page, selection)
        with chart_container:
            points = page.render_selectable_chart(
                "cells", plot_score_heatmap, *args, evidence, selection.assets is not None
            )
        review.render_clicked_cell(page, selection.scored, cell, points)

    # Testing a small market takes less time than drawing a preview.
    is_small = selection.scored.scores.size <= _MAX_SMALL_CELLS
    if is_small or (
        selection.assets is None
        and page.is_cached(
            fm.check_alarms, selection.period_alarms, turbulence=selection.turbulence
        )
    ):
        with detail_container, st.container(), display_errors():
            render_final_heatmap()
    else:  # the markers of significant cells are added once the test has run
        with chart_container:
            page.render_preview_chart(plot_score_heatmap, *args)
        with detail_container:
            page.defer_render(render_final_heatmap)


def _measure_turbulence(page: Page, market: fm.Market) -> fm.Turbulence:
    return page.run_queued("Measuring turbulence", "turbulence", fm.measure_turbulence, market)


def _check_alarms(page: Page, selection: Selection) -> fm.AlarmEvidence:
    """Test the sidebar's whole period, so that zooming in cannot make an alarm significant."""
    turbulence = _measure_turbulence(page, selection.scored.market)
    return page.run_queued(
        "Testing", "evidence", fm.check_alarms, selection.period_alarms, turbulence=turbulence
    )


def _select_evidence(evidence: fm.AlarmEvidence, selection: Selection) -> fm.AlarmEvidence:
    return evidence.select(pd.DatetimeIndex(selection.alarms.scores.index), selection.assets)


def _tabulate_evidence(selection: Selection) -> pd.DataFrame:
    return _select_evidence(fm.check_alarms(selection.period_alarms), selection).table()


def _assess_alarms(page: Page, selection: Selection) -> SignificanceSummary:
    evidence = _check_alarms(page, selection)
    page.add_notes(evidence.notes)
    return page.compute_cached(
        text.summarize_alarm_check, evidence, selection.alarms, selection.assets
    )


def _render_turbulence(page: Page, selection: Selection) -> None:
    turbulence = selection.select_turbulence(page)
    market = selection.turbulence.market
    page.render_text(text.describe_turbulence(turbulence, selection.group))
    page.render_chart(charts.plot_turbulence, turbulence)
    top = turbulence.select_top_dates(_MAX_TURBULENT_DATES)
    labels = {str(date): text.format_timestamp(date, market) for date in top.index}
    left, right = st.columns(2, gap="medium")
    with left:
        st.markdown(f"**The {len(top)} most turbulent of {len(turbulence.table):,} dates**")
        table = top.drop(columns=["score", "pca_error"]).dropna(axis=1, how="all")
        table["alarms"] = selection.alarms.flags.reindex(top.index, fill_value=False).sum(axis=1)
        table.index = pd.Index(labels.values(), name="date")
        page.render_table(table, columns.TURBULENCE_COLUMNS, height=490)
    with right:
        date = select_option("turbulent_date", "Attribution on", labels)
        attribution = page.run("drivers", fm.explain_day, market, date)
        page.render_text(text.describe_attribution(attribution))
        page.render_chart(charts.plot_attribution, attribution)
    page.add_notes(turbulence.notes)


def _render_calendar(page: Page, selection: Selection) -> None:
    turbulence = selection.select_turbulence(page)
    page.render_chart(charts.plot_calendar, selection.alarms, turbulence, render_control(_CALENDAR))


def _render_evidence(page: Page, selection: Selection) -> None:
    evidence, market = _check_alarms(page, selection), selection.alarms.market
    page.render_text(text.describe_null_model(evidence, selection.alarms))
    left, right = st.columns(2, gap="medium")
    if len(evidence.tail):
        with left:
            page.render_chart(charts.plot_residual_tail, evidence)
    with right:
        for title, table in _select_evidence(evidence, selection).get_tables().items():
            st.markdown(f"**{title}:** {len(table) or 'none'} significant")
            if len(table):
                dates = table.select_dtypes("datetime").map(text.format_timestamp, market=market)
                page.render_table(
                    table.assign(**dates), columns.get_alarm_columns(market), hide_index=True
                )
