"""The Risk page's tabs and downloads that a market and a table share."""

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.risk import charts, columns, text
from finml_app.analyses.risk.biplot import plot_biplot
from finml_app.analyses.risk.charts import Decomposition
from finml_app.ui.controls import select_option
from finml_app.ui.page import Page


def render_loadings(page: Page, result: Decomposition) -> None:
    key = _select_component(result, "component", "Component", 2)
    page.render_chart(charts.plot_loading_bars, result, key)
    page.render_chart(charts.plot_loading_heatmap, result)


def render_biplot(page: Page, result: Decomposition, scores: pd.DataFrame) -> None:
    with page.make_control_row():
        x_component = _select_component(result, "across", "Horizontal axis", 1)
        y_component = _select_component(result, "up", "Vertical axis", 2)
    page.render_chart(plot_biplot, result, scores, x_component, y_component)


def render_component_tests(page: Page, check: fm.ComponentCheck) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        page.render_chart(charts.plot_spectrum, check)
        page.render_text(text.describe_spectrum(check))
    with right:
        page.render_chart(charts.plot_component_tests, check)
        page.render_text(text.describe_component_tests(check))


def add_component_downloads(page: Page, result: Decomposition, index_name: str) -> None:
    page.add_download("Explained variance", lambda: result.variance_table, columns.VARIANCE_COLUMNS)
    page.add_download(
        "Loadings", lambda: result.loadings.rename_axis(index_name), columns.LOADING_COLUMNS
    )


def _select_component(result: Decomposition, key: str, label: str, default: int) -> str:
    labels = {name: result.label(name) for name in result.descriptions.index}
    return str(select_option(key, label, labels, f"PC{default}", width=380))
