"""The Data page's exploration tabs, and their downloads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.data import columns
from finml_app.analyses.data.explore import charts, text
from finml_app.analyses.data.explore.controls import ExploreControls
from finml_app.formatting import SignificanceSummary
from finml_app.ui.controls import render_control
from finml_app.ui.page import Page, display_errors
from finml_core.data.columns import ColumnLayout, infer_layout
from finml_core.explore.correlation import MEASURE, correlate_columns, relate_columns
from finml_core.explore.counts import count_values, cross_tabulate, describe_baskets
from finml_core.explore.distribution import LOG, compare_groups, describe_distribution
from finml_core.explore.summary import FENCE, describe_columns
from finml_core.explore.time_series import LAGS, TREND, check_unit_roots, measure_memory

_SUMMARY_TABLES = {"numbers": "number", "categories": "category", "dates": "date"}  # with the role


def build_tabs(page: Page) -> dict[str, tuple[str, Callable[[], None]]]:
    """Return the tabs that apply to the current data, for ``Page.render_tabs``."""
    data = page.dataset.data
    if isinstance(data, fm.Baskets):
        return {
            "items": ("Items", partial(_render_item_counts, page)),
            "sizes": ("Basket sizes", partial(_render_basket_sizes, page)),
        }
    layout = _get_layout(page)
    views = {
        "summary": ("Summary", _render_summary, True),
        "distribution": ("Distribution", _render_distribution, layout.numbers),
        "memory": ("Autocorrelation", _render_autocorrelation, layout.numbers and layout.dated),
        "relations": ("Correlations", _render_correlations, len(layout.numbers) > 1),
        "counts": ("Frequencies", _render_frequencies, True),
    }
    return {
        key: (label, partial(render, page, data, ExploreControls(page, layout)))
        for key, (label, render, is_applicable) in views.items()
        if is_applicable
    }


def add_downloads(page: Page) -> None:
    """Add every exploration tab's tables, with the options that its controls now have."""
    data: Any = page.dataset.data
    if isinstance(data, fm.Baskets):
        page.add_download(
            "Item frequencies", lambda: describe_baskets(data).items, columns.ITEM_COLUMNS
        )
        page.add_download(
            "Basket sizes",
            lambda: describe_baskets(data).sizes.rename_axis("size").to_frame("baskets"),
            columns.BASKET_SIZE_COLUMNS,
        )
        return
    layout = _get_layout(page)
    controls = ExploreControls(page, layout, is_rendered=False)
    options = controls.select_data_options()
    unit = layout.units[options.get("of", next(iter(layout.units)))]
    for name, role in _SUMMARY_TABLES.items():
        if role in layout.roles.to_numpy():
            make_table = partial(_make_summary_table, data, name, options)
            page.add_download(f"Summary of {name}", make_table, columns.make_summary_columns(unit))
    if layout.numbers and layout.dated:
        lag_options = options | {"lags": controls.get_value(LAGS)}
        page.add_download(
            "Autocorrelation",
            partial(_make_autocorrelation_table, data, controls.select_column(), lag_options),
            columns.AUTOCORRELATION_COLUMNS,
        )
    if len(layout.numbers) > 1:
        correlate = partial(correlate_columns, data, measure=controls.get_value(MEASURE), **options)
        page.add_download(
            "Correlations",
            lambda: correlate().matrix.rename_axis("column"),
            columns.CORRELATION_COLUMNS,
        )
    column, by, count_options = controls.select_frequency_options()
    page.add_download(
        "Frequencies",
        lambda: count_values(data, column, **count_options).table,
        columns.FREQUENCY_COLUMNS,
    )
    if by:
        page.add_download(
            "Cross-tab",
            lambda: cross_tabulate(data, column, by, **count_options).counts,
            columns.COUNT_COLUMNS,
        )


def _get_layout(page: Page) -> ColumnLayout:
    data: Any = page.dataset.data
    return page.compute_cached(infer_layout, data, page.structure)


def _make_summary_table(data: Any, name: str, options: dict[str, Any]) -> pd.DataFrame:
    return getattr(describe_columns(data, **options), name).rename_axis("column")


def _make_autocorrelation_table(data: Any, column: str, options: dict[str, Any]) -> pd.DataFrame:
    result = measure_memory(data, column, **options)
    return result.values.table.join(result.squares.table.add_prefix("squares_"))


def _render_summary(page: Page, data: Any, controls: ExploreControls) -> None:
    summary_container = st.container()
    summary = page.run("summary", describe_columns, data, **controls.select_data_options())
    _render_significance(text.summarize_normality(summary), summary_container)
    for name in _SUMMARY_TABLES:
        if len(table := getattr(summary, name)):
            page.render_table(
                table.rename_axis("column"), columns.make_summary_columns(summary.unit)
            )


def _render_distribution(page: Page, data: Any, controls: ExploreControls) -> None:
    summary_container, roles = st.container(), controls.layout.roles
    with page.make_control_row():
        column, options, by = controls.select_column(), controls.select_data_options(), ""
        if len(group_columns := roles.index[roles != "number"]):
            by = controls.select_name("by", "Group by", ["", *group_columns])
        with page.make_options_popover():
            options |= {"fence": render_control(FENCE), "log": render_control(LOG)}
    if by:
        groups = page.run("groups", compare_groups, data, column, by, **options)
        _render_significance(text.summarize_groups(groups), summary_container)
        page.render_chart(charts.plot_boxes, groups)
        page.add_notes(groups.notes)
        return
    distribution = page.run("distribution", describe_distribution, data, column, **options)
    _render_significance(text.summarize_distribution(distribution), summary_container)
    for container, plot in zip(
        st.columns(2), (charts.plot_histogram, charts.plot_normal_quantiles), strict=True
    ):
        with container:
            page.render_chart(plot, distribution)
    page.render_chart(charts.plot_boxes, distribution)
    page.render_text(text.describe_outliers(distribution))
    page.add_notes(distribution.notes)


def _render_autocorrelation(page: Page, data: Any, controls: ExploreControls) -> None:
    summary_container = st.container()
    with page.make_control_row():
        column = controls.select_column()
        options = controls.select_data_options() | {"lags": render_control(LAGS)}
    autocorrelation = page.run("memory", measure_memory, data, column, **options)
    _render_significance(text.summarize_autocorrelation(autocorrelation), summary_container)
    for container, squares in zip(st.columns(2), (False, True), strict=True):
        with container:
            page.render_chart(charts.plot_correlogram, autocorrelation, squares)

    def render_unit_roots() -> None:
        summary_container = st.container()
        roots = page.run(
            "roots",
            check_unit_roots,
            data,
            column,
            trend=render_control(TREND),
            **controls.get_structure_option(),
        )
        _render_significance(text.summarize_unit_roots(roots), summary_container)
        tests = roots.tests.drop(columns="step").reset_index()
        page.render_table(tests, columns.UNIT_ROOT_COLUMNS, hide_index=True)
        st.caption("ADF assumes a unit root and KPSS stationarity. KPSS's p is cut to 0.01–0.10.")
        page.add_notes(roots.notes)

    page.defer_render(render_unit_roots)


def _render_correlations(page: Page, data: Any, controls: ExploreControls) -> None:
    summary_container = st.container()
    with page.make_control_row():
        x = controls.select_column()
        y = controls.select_name(
            "against", "Correlate with", [name for name in controls.layout.numbers if name != x]
        )
        options = controls.select_data_options() | {"measure": render_control(MEASURE)}
    left, right = st.columns(2)
    with left, display_errors():
        relation = page.run("relation", relate_columns, data, x, y, **options)
        _render_significance(text.summarize_relation(relation), summary_container)
        page.render_chart(charts.plot_scatter, relation)
        page.add_notes(relation.notes)
    with right:
        correlations = page.run("correlations", correlate_columns, data, **options)
        page.render_chart(charts.plot_correlation_matrix, correlations)
    if correlations.pairs > 1:
        _render_significance(text.summarize_correlations(correlations))
    page.add_notes(correlations.notes)


def _render_frequencies(page: Page, data: Any, controls: ExploreControls) -> None:
    summary_container = st.container()
    with page.make_control_row():
        column, by, options = controls.select_frequency_options()
    if by:
        with display_errors():
            table = page.run("cross_tab", cross_tabulate, data, column, by, **options)
            _render_significance(text.summarize_cross_tab(table), summary_container)
            page.render_chart(charts.plot_cross_tab, table)
            page.render_table(table.counts, columns.COUNT_COLUMNS, width="content")
            page.add_notes(table.notes)
    frequencies = page.run("frequencies", count_values, data, column, **options)
    _render_significance(text.summarize_frequencies(frequencies), st if by else summary_container)
    page.render_chart(charts.plot_frequencies, frequencies)
    page.add_notes(frequencies.notes)


def _render_item_counts(page: Page) -> None:
    counts = page.run("counts", describe_baskets, page.dataset.data)
    _render_significance(text.summarize_item_counts(counts))
    page.render_chart(charts.plot_item_counts, counts)


def _render_basket_sizes(page: Page) -> None:
    counts = page.run("counts", describe_baskets, page.dataset.data)
    _render_significance(text.summarize_basket_sizes(counts))
    page.render_chart(charts.plot_basket_sizes, counts)


def _render_significance(summary: SignificanceSummary, container: Any = st) -> None:
    container.markdown(summary.to_markdown())
