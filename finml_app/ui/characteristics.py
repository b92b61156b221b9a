"""The tab that adds characteristics, and shows and edits when their values become known."""

import plotly.graph_objects as go
import streamlit as st

import finml_core as fm
from finml_app.columns import Column
from finml_app.formatting import escape_markdown
from finml_app.plotting import theme
from finml_app.plotting.traces import make_line
from finml_app.state.query_params import get_query_state
from finml_app.state.uploads import Upload
from finml_app.ui.characteristic_files import (
    ALL_CHARACTERISTICS,
    ROLE,
    TIMING_PARAMETERS,
    read_timing,
    store_characteristics,
    write_timing,
)
from finml_app.ui.controls import WIDTH, select_option
from finml_app.ui.page import Page
from finml_app.ui.uploads import render_uploader
from finml_core.methods import NumberParameter

COVERAGE_COLUMNS = {
    "characteristic": Column("Characteristic"),
    "frequency": Column("Frequency"),
    "publication_lag": Column("Publication lag", "integer", unit="days"),
    "carry_forward": Column("Carry forward", "integer", unit="days"),
    "assets": Column("Assets", "integer"),
    "first_known": Column("First known"),
    "coverage": Column("Coverage", "percent", help="The share of prices that have a known value."),
}
_MAX_CHARTED = 12


def render_characteristics_tab(page: Page) -> None:
    market, annotations = page.require_market(), page.dataset.annotations

    def store_upload(upload: Upload) -> None:
        store_characteristics(upload, page.dataset.unrepaired or market, annotations)

    def remove_files() -> None:
        annotations.files.pop(ROLE, None)

    if market.characteristics:
        coverage = page.run_queued("Counting values", "coverage", fm.measure_coverage, market)
        page.render_table(coverage.table, COVERAGE_COLUMNS)
        for note in coverage.notes:
            st.caption(escape_markdown(note))
        _render_timing_controls(page, market)
        page.render_chart(plot_coverage, coverage)
        page.add_report_table("Characteristics", coverage, "table", COVERAGE_COLUMNS)
    else:
        st.markdown(
            "Add your own values per asset and date, such as book-to-market or size. They then "
            "work as features on Features, Signals and Models, and describe Clusters."
        )
    render_uploader(
        "characteristics_file",
        "A date, a ticker and a column per characteristic; or a date and a column per ticker",
        store_upload,
    )
    if upload := annotations.files.get(ROLE):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"From {escape_markdown(upload.label)}.", width="content")
            st.button("Remove", key="remove_characteristics", on_click=remove_files)


def add_characteristics_download(page: Page) -> None:
    """Offer the current market's characteristics as they were known on each date, if it has any."""
    market = page.require_market()
    if names := list(market.characteristics):
        page.add_download(
            "Characteristics, as known on each date",
            lambda: fm.compute_features(market, names=names).matrix(),
            {"date": Column("Date"), "asset": Column("Asset")},
        )


def _render_timing_controls(page: Page, market: fm.Market) -> None:
    reported = market.characteristics.reported
    with page.make_control_row():
        options = {name: name for name in reported}
        if len(reported) > 1:
            options[ALL_CHARACTERISTICS] = "All characteristics"
        name = select_option("characteristic", "Timing of", options)
        chosen = reported.values() if name == ALL_CHARACTERISTICS else [reported[name]]
        for attribute, parameter in TIMING_PARAMETERS.items():
            values = {getattr(characteristic, attribute) for characteristic in chosen}
            _render_days_input(parameter, name, values.pop() if len(values) == 1 else None)
        st.button(
            "Use the defaults",
            disabled=not any(map(read_timing, TIMING_PARAMETERS.values())),
            on_click=_reset_timing,
        )
    st.caption(
        "By default, quarterly values are known after 120 days and yearly ones after 180, as in "
        "Gu, Kelly and Xiu (2020). A shorter lag can use accounts before they were published."
    )


def _render_days_input(parameter: NumberParameter, name: str, days: int | None) -> None:
    key = f"{parameter.key}_input_{get_query_state().data_key}_{name}"

    def store_days() -> None:
        settings = {} if name == ALL_CHARACTERISTICS else read_timing(parameter)
        write_timing(parameter, settings | {name: st.session_state[key]})

    st.session_state[key] = days
    st.number_input(
        parameter.label,
        int(parameter.low),
        int(parameter.high),
        value=None,
        placeholder="Varies",
        help=parameter.help,
        width=WIDTH,
        key=key,
        on_change=store_days,
    )


def _reset_timing() -> None:
    for parameter in TIMING_PARAMETERS.values():
        write_timing(parameter, {})


def plot_coverage(coverage: fm.CharacteristicCoverage) -> go.Figure:
    shown = coverage.by_date.iloc[:, :_MAX_CHARTED]
    title = "Assets with a known value"
    if len(coverage.table) > _MAX_CHARTED:
        title += f", for the first {_MAX_CHARTED} of {len(coverage.table)} characteristics"
    return theme.make_figure(
        [make_line(v, name, theme.get_color(i)) for i, (name, v) in enumerate(shown.items())],
        title,
        x=theme.make_date_axis(),
        y=theme.make_axis("Share of priced assets", ".0%", range=[-0.03, 1.03]),
        height=280,
        hovermode="x unified",
        showlegend=True,
    )
