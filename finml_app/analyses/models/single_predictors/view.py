"""The table and the chart of forecasts from one predictor at a time."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.models.columns import ROW_KEYS, SINGLE_PREDICTORS
from finml_app.analyses.models.single_predictors import charts, text
from finml_app.ui.controls import get_control_value, render_control
from finml_app.ui.page import Page
from finml_core.models.single_predictors import NONNEGATIVE, can_compare_predictors

_DOWNLOADS = {
    "Single predictors": ("table", SINGLE_PREDICTORS),
    "Single-predictor forecasts": ("forecasts", SINGLE_PREDICTORS),
    "Single-predictor cumulative gain": ("cumulative_gain", ROW_KEYS),
}


def make_tabs(page: Page, task: fm.Task) -> dict[str, tuple[str, Callable[[], None]]]:
    """Make the tab if it applies to ``task``, and add its downloads."""
    if not can_compare_predictors(task):
        return {}
    nonnegative = get_control_value(NONNEGATIVE)

    def make_table(attribute: str) -> pd.DataFrame:
        return getattr(fm.compare_predictors(task, nonnegative=nonnegative), attribute)

    for name, (attribute, columns) in _DOWNLOADS.items():
        page.add_download(name, partial(make_table, attribute), columns)
    return {"predictors": ("Single predictors", partial(_render_predictors, page, task))}


def _render_predictors(page: Page, task: fm.Task) -> None:
    summary_slot = st.empty()
    options = {"nonnegative": True} if render_control(NONNEGATIVE) else {}
    result = page.run_queued(
        "Refitting on every date", "predictors", fm.compare_predictors, task, **options
    )
    with summary_slot:
        page.render_text(text.summarize_predictors(result))
    page.render_table(result.table.drop(columns="date_count"), SINGLE_PREDICTORS, height="content")
    page.render_chart(charts.plot_cumulative_gain, result)
    page.add_report_table("One predictor at a time", result, "table", SINGLE_PREDICTORS)
    page.add_notes(result.notes)
