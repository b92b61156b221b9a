"""The sizes and dates of a task's folds."""

import streamlit as st

import finml_core as fm
from finml_app.analyses.models.columns import FOLDS
from finml_app.analyses.models.folds import charts
from finml_app.ui.page import Page


def render_folds(page: Page, comparison: fm.ModelComparison) -> None:
    task = page.call_log.get_attribute(comparison, "task")
    table = page.run("folds", fm.fold_table, task)
    page.render_chart(charts.plot_folds, table)
    if task.dates is None:
        st.caption(
            "The rows have no dates, so they are split at random"
            + (", with each class in about the same share in every fold." if task.classes else ".")
            + ("" if task.fold_groups is None else " Rows of one entity stay in one fold.")
        )
    else:
        st.caption(
            "A row is purged if its outcome was still unknown when the test began. Refit dates "
            "count from the first date, so more data never moves an earlier fold."
        )
    page.render_table(table, FOLDS)
