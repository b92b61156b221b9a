"""The Risk page for a table: its principal components, and the rows' composite index."""

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.risk import charts, columns, view
from finml_app.analyses.risk.table import text
from finml_app.ui.controls import render_control, select_options
from finml_app.ui.page import Page
from finml_core.methods import ChoiceParameter
from finml_core.risk.table import TABLE_SCALING

_MAX_ROWS = 500
_ORDER = ChoiceParameter("scores_order", "Show", "high", {"high": "Highest", "low": "Lowest"})


def render_table_components(page: Page, table: pd.DataFrame) -> None:
    page.set_title("What do these columns have in common?", page.info.read_method_text())
    names = [str(name) for name in table.select_dtypes("number", exclude="timedelta")]
    with page.make_control_row():
        scaling = render_control(TABLE_SCALING)
        selected = select_options("columns", "Columns", names, placeholder="All numeric columns")
    result = page.run_queued(
        "Decomposing",
        "components",
        fm.decompose_table,
        table,
        columns=selected or None,
        scaling=scaling,
        structure=page.structure,
    )
    page.render_answer(text.format_table_summary(result))
    left, right = st.columns(2, gap="medium")
    with left:
        page.render_chart(charts.plot_scree, result)
    with right:
        page.render_chart(charts.plot_top_loadings, result)
    page.render_significance(lambda: text.summarize_table_check(result))
    scores = page.call_log.get_attribute(result, "scores")
    check = page.call_log.get_attribute(result, "significance")
    page.render_tabs(
        {
            "scores": ("Composite index", lambda: _render_scores(page, result)),
            "loadings": ("Loadings", lambda: view.render_loadings(page, result)),
            "biplot": ("Biplot", lambda: view.render_biplot(page, result, scores)),
            "noise": ("Significance", lambda: view.render_component_tests(page, check)),
        }
    )
    page.add_report_table("Explained variance", result, "variance_table", columns.VARIANCE_COLUMNS)
    page.add_download("Scores", result.table, columns.get_score_columns(result))
    view.add_component_downloads(page, result, "column")
    page.add_notes(result.notes)


def _render_scores(page: Page, result: fm.TableDecomposition) -> None:
    page.render_text(text.describe_composite_index(result))
    order = render_control(_ORDER)
    rows = page.compute_cached(_select_extreme_rows, result, order == "low")
    page.render_table(rows, columns.get_score_columns(result))
    if len(rows) < len(result.scores):
        st.caption(
            f"The {len(rows):,} {_ORDER.options[order].lower()} of {len(result.scores):,} rows. "
            "Downloads has them all, in the table's order."
        )


def _select_extreme_rows(result: fm.TableDecomposition, ascending: bool) -> pd.DataFrame:
    return result.table().sort_values("composite_index", ascending=ascending).head(_MAX_ROWS)
