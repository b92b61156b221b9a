"""The list of alarms and alerts with its review buttons, and the explanation of one cell."""

from contextlib import suppress
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.anomalies.columns import get_alarm_columns
from finml_app.analyses.anomalies.review import charts, text
from finml_app.analyses.anomalies.selection import Selection
from finml_app.formatting import escape_markdown
from finml_app.state.query_params import get_query_state
from finml_app.ui.controls import render_method_options, select_date, select_method, select_option
from finml_app.ui.navigation import scroll_into_view
from finml_app.ui.page import Page, display_errors
from finml_core.anomalies.alerts import ALERTS, describe_alert
from finml_core.anomalies.detection import Alarms
from finml_core.anomalies.explanation import AlarmExplanation, explain_alarm
from finml_core.anomalies.marks import CONFIRMED, DISMISSED

_MAX_ROWS = 500
_CLICKED_CELL_KEY = "clicked"
_FILTERS = {"all": "Everything", "alert": "Alerts", "mark": "Marked", "open": "Not yet marked"}


def _get_first_scored_date(alarms: Alarms) -> pd.Timestamp:
    first_row = int(alarms.scores.notna().to_numpy().any(axis=1).argmax())
    return pd.DatetimeIndex(alarms.scores.index)[first_row]


def get_clicked_cell(alarms: Alarms) -> list[str] | None:
    """Return the stored ISO date and asset, unless they name no scored cell of ``alarms``."""
    state, cell = get_query_state(), None
    with suppress(LookupError, ValueError, TypeError):
        date, asset = state.values[state.get_scoped_key(_CLICKED_CELL_KEY)]
        if pd.notna(alarms.scores.loc[pd.Timestamp(date), asset]):
            cell = [_format_iso_date(date), asset]
    state.add_to_url(_CLICKED_CELL_KEY, cell)
    return cell


def render_clicked_cell(
    page: Page, alarms: Alarms, cell: list[str] | None, points: list[dict[str, Any]]
) -> None:
    """Explain ``cell``, or store the cell among the heatmap's selected ``points`` and rerun."""
    state = get_query_state()
    for date, asset in [point["customdata"] for point in points if "customdata" in point][:1]:
        # Highlighting changes the figure, which clears Plotly's own selection.
        if (clicked_cell := [_format_iso_date(date), str(asset)]) != cell:
            state.set_value(_CLICKED_CELL_KEY, clicked_cell)
            st.rerun()
    if cell is None:
        return
    with st.container(border=True), display_errors():
        explanation = page.run("explanation", explain_alarm, alarms, *cell)
        with st.container(key="clicked_cell", gap="xsmall"):
            _render_explanation_text(explanation)
            with st.container(horizontal=True):
                render_mark_buttons(page, cell[0], cell[1], "cell")
                st.button(
                    "Close", type="tertiary", on_click=state.set_value, args=(_CLICKED_CELL_KEY, [])
                )
        _render_explanation_charts(page, explanation)
        scroll_into_view("clicked_cell", hash(tuple(cell)))


def render_alarms(page: Page, selection: Selection) -> None:
    if cell := render_alarm_list(page, selection.alarms):
        render_explanation(page, selection.scored, *cell)


def render_any_cell(page: Page, selection: Selection) -> None:
    alarms = selection.alarms
    first = page.compute_cached(_get_first_scored_date, alarms).date()
    last = alarms.scores.index[-1].date()
    with page.make_control_row():
        asset = select_option("cell.asset", "Asset", alarms.scores.columns)
        with st.container(width=200):
            date = select_date("cell.date", "Date", last, first, last)
    scores = alarms.scores[asset].loc[: str(date)].dropna()
    if scores.empty:
        raise fm.InputError(f"{asset} has no score up to {date}. Choose a later date.")
    # Use the last date with a score and, if it has several bars, the highest-scoring one.
    timestamp = str(scores.loc[scores.index[-1].normalize() :].idxmax())
    render_explanation(page, selection.scored, timestamp, asset)
    render_mark_buttons(page, timestamp, asset, "any")


def add_download(page: Page, alarms: Alarms) -> None:
    """Add the list of alarms, alerts and marks to the downloads."""
    annotations = page.dataset.annotations

    def make_table() -> pd.DataFrame:
        alert_tables = []
        for rule in list(annotations.alerts):
            with suppress(fm.InputError):  # the Alarms tab shows it
                alert_tables.append(fm.find_alerts(alarms.market, **rule))
        return fm.review_alarms(alarms, alert_tables, annotations.list_marks())

    page.add_download("Alarms", make_table, get_alarm_columns(alarms.market))


def render_alarm_list(page: Page, alarms: Alarms) -> tuple[str, str] | None:
    """List the alarms, and return the selected one's ISO date and asset."""
    control_row = page.make_control_row()
    with control_row:
        filter_key = select_option("listed", "List", _FILTERS, width=170)
        buttons = st.container(width="content")
        with st.popover("Add an alert", icon=":material/add_alert:"):
            _render_alert_form(page)
    alert_tables, marks = _run_alerts(page, alarms), page.dataset.annotations.list_marks()
    table = page.run("review", fm.review_alarms, alarms, alert_tables, marks)
    visible_rows = table
    if filter_key != "all":
        visible_rows = table[
            table["mark"] == "" if filter_key == "open" else table[filter_key] != ""
        ]
    if visible_rows.empty:
        st.markdown("Nothing to list. Raise the alarm rate, add an alert, or list everything.")
        return None
    date, asset = _select_alarm(page, visible_rows.head(_MAX_ROWS), alarms.market)
    if len(visible_rows) > _MAX_ROWS:
        st.caption(
            f"The {_MAX_ROWS} most unusual of {len(visible_rows):,}. The download has them all."
        )
    with buttons:
        render_mark_buttons(page, date, asset, "review")
    return date, asset


def render_mark_buttons(page: Page, date: Any, asset: str, key: str) -> None:
    """Render the buttons that confirm, dismiss or clear one cell."""
    marks, cell = page.dataset.annotations.marks, (_format_iso_date(date), asset)

    def set_mark(mark: str | None) -> None:
        marks.pop(cell, None)
        if mark:
            marks[cell] = mark

    with st.container(horizontal=True, width="content"):
        for label, mark, icon in (
            ("Confirm", CONFIRMED, "check"),
            ("Dismiss", DISMISSED, "close"),
            ("Clear", None, "undo"),
        ):
            st.button(
                label,
                key=f"{key}_{label.lower()}",
                icon=f":material/{icon}:",
                disabled=marks.get(cell) == mark,
                on_click=set_mark,
                args=(mark,),
            )


def _format_iso_date(date: Any) -> str:
    return pd.Timestamp(date).isoformat().removesuffix("T00:00:00")


def _select_alarm(page: Page, visible_rows: pd.DataFrame, market: fm.Market) -> tuple[str, str]:
    has_alerts = visible_rows["alert"].ne("").any()
    selected = page.render_table(
        # A checkbox would look editable.
        visible_rows.assign(alarm=visible_rows["alarm"].map({True: "✓", False: ""})),
        get_alarm_columns(market),
        # The key resets the selection when the cells change, but not when a mark does.
        key=f"alarms_{hash((*visible_rows['date'], *visible_rows['asset']))}",
        on_select="rerun",
        selection_mode="single-row-required",
        hide_index=True,
        height="auto" if len(visible_rows) <= 7 else 283,
        column_order=[
            "date",
            "asset",
            "move",
            "score",
            "alarm",
            *["alert"] * int(has_alerts),
            "mark",
        ],
    )
    selected_row = visible_rows.iloc[next(iter(selected.selection.rows), 0)]
    return _format_iso_date(selected_row["date"]), selected_row["asset"]


def _render_alert_form(page: Page) -> None:
    market, rules = page.require_market(), page.dataset.annotations.alerts
    is_unsupported = {"volume": "volume" not in market.fields, "drawdown": market.kind == "levels"}
    method = select_method(ALERTS, [key for key in ALERTS if not is_unsupported.get(key)])
    st.caption(method.summary)
    rule = {
        "alert": method.key,
        **method.resolve_options(render_method_options(method, prefix="alert_")),
    }
    if asset := select_option(
        "alert_asset", "Asset", {"": "All assets", **{a: a for a in market.assets}}
    ):
        rule["asset"] = asset

    # The rule is read on the run after the click, which has any value typed just before it.
    if st.button("Add", key="alert_add", type="primary") and rule not in rules:
        rules.append(rule)


def _run_alerts(page: Page, alarms: Alarms) -> list[pd.DataFrame]:
    """Run the user's alerts, and render a button that removes each."""
    market, rules, alert_tables = alarms.market, page.dataset.annotations.alerts, []

    def remove_rule(rule: dict[str, Any]) -> None:
        rules[:] = [other for other in rules if other != rule]

    with st.container(horizontal=True):
        for rule in rules:
            label = describe_alert(market, **rule)
            with display_errors():
                alert_tables.append(page.run("alerts", fm.find_alerts, market, **rule))
                label += f": {_count_selected_cells(alert_tables[-1], alarms):,}"
            st.button(
                escape_markdown(label),
                key=f"alert_remove_{rule}",
                icon=":material/close:",
                help="Remove this alert",
                on_click=remove_rule,
                args=(rule,),
            )
    return alert_tables


def _count_selected_cells(cells: pd.DataFrame, alarms: Alarms) -> int:
    dates, assets = alarms.scores.axes
    return int((cells["date"].isin(dates) & cells["asset"].isin(assets)).sum())


def render_explanation(page: Page, alarms: Alarms, date: str, asset: str) -> None:
    with display_errors():
        explanation = page.run("explanation", explain_alarm, alarms, date, asset)
        _render_explanation_text(explanation)
        _render_explanation_charts(page, explanation)


def _render_explanation_text(explanation: AlarmExplanation) -> None:
    st.markdown(text.describe_explanation(explanation))
    if explanation.data_issues.empty:
        st.caption(text.describe_data_issues(explanation))
    else:
        st.warning(text.describe_data_issues(explanation), icon=":material/report:")


def _render_explanation_charts(page: Page, explanation: AlarmExplanation) -> None:
    if explanation.history.empty:
        return
    plots = [charts.plot_expected_returns]
    if not explanation.drivers.empty:
        plots.append(charts.plot_contributions)
    for container, plot in zip(st.columns(len(plots), gap="medium"), plots, strict=True):
        with container:
            page.render_chart(plot, explanation)
