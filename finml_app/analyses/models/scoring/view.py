"""The tab that scores a file of new rows, or the table's unlabelled rows."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.models import controls
from finml_app.analyses.models.scoring import charts, columns, text
from finml_app.analyses.models.side_files import render_side_file
from finml_app.analyses.models.trained import (
    defer_training,
    find_rows_to_score,
    get_selected_fit,
    list_trainable_fits,
    read_rows_to_score,
    render_skill_warning,
    select_fit,
    train_on_all_rows,
)
from finml_app.export.tables import to_csv
from finml_app.formatting import escape_markdown, format_label
from finml_app.ui.controls import get_control_value, render_control, render_tabs, select_option
from finml_app.ui.page import Page
from finml_core.formatting import format_count
from finml_core.models.credit.stability import MIN_NEW_ROWS
from finml_core.models.diagnostics import resolve_threshold
from finml_core.models.explain import SCALE, count_explainable_rows
from finml_core.models.predict import CHECK_COLUMNS, get_probability_column, index_by_identifier

_PREFIX = "predict."
_MAX_DISPLAYED_ROWS, _MAX_EXPLAINED_ROWS = 1000, 100


def make_tabs(
    page: Page, comparison: fm.ModelComparison
) -> dict[str, tuple[str, Callable[[], None]]]:
    """Make the tab if the task is a table's, and add its downloads."""
    if comparison.task.kind != "table" or not (fits := list_trainable_fits(comparison)):
        return {}
    if (rows := find_rows_to_score(page, comparison)) is not None:
        _add_downloads(page, comparison, get_selected_fit(fits), rows)
    return {"predict": ("Score new rows", partial(_render_tab, page, comparison))}


def _add_downloads(
    page: Page, comparison: fm.ModelComparison, fit: fm.ModelFit, rows: pd.DataFrame
) -> None:
    task, train = comparison.task, defer_training(comparison, fit)
    costs, scale = controls.get_costs(comparison), get_control_value(SCALE, prefix=_PREFIX)
    page.add_download(
        "Scores",
        lambda: index_by_identifier(task, fm.predict_rows(train(), rows, **costs)),
        columns.get_score_columns(task),
    )
    max_rows = count_explainable_rows(task.features.shape[1])

    def tabulate_reasons() -> pd.DataFrame:
        trained, selection = train(), rows
        if len(rows) > max_rows:
            selection = fm.predict_rows(trained, rows).nlargest(max_rows, _get_score_column(task))
        return fm.explain_predictions(trained, selection, scale=scale).tabulate()

    name = "Reasons" if len(rows) <= max_rows else f"Reasons of the {max_rows:,} highest scores"
    page.add_download(name, tabulate_reasons, columns.get_reason_columns(task, scale))
    if len(rows) >= MIN_NEW_ROWS:
        for name, attribute in (("Population stability", "table"), ("Stability bins", "bins")):
            make_table = partial(_tabulate_stability, train, rows, attribute)
            page.add_download(name, make_table, columns.STABILITY)


def _tabulate_stability(
    train: Callable[[], fm.TrainedModel], rows: pd.DataFrame, attribute: str
) -> pd.DataFrame:
    return getattr(fm.measure_stability(train(), rows), attribute)


def _get_score_column(task: fm.Task) -> str:
    return get_probability_column(task.classes[-1]) if task.classes else "prediction"


def _render_tab(page: Page, comparison: fm.ModelComparison) -> None:
    task = comparison.task
    with page.make_control_row():
        fit = select_fit(list_trainable_fits(comparison))
        costs = controls.select_costs(comparison)
    render_skill_warning(comparison, fit.key)
    with page.make_control_row():
        with st.container(width=480):
            upload = render_side_file(page, "to_score", "Rows to score")
        st.download_button(
            "Template (CSV)",
            lambda: to_csv(fm.make_template(task)),
            "rows_to_score.csv",
            "text/csv",
            help="Example rows with the columns and categories that the model knows.",
            icon=":material/download:",
            on_click="ignore",
        )
    if lag := task.publication_lag:
        st.caption(
            f"Give each predictor as it stood {format_count(lag, 'date')} before the outcome."
        )
    if (rows := read_rows_to_score(page, comparison)) is None:
        return
    if upload is None:
        st.caption(f"These are the table's rows that have no {escape_markdown(task.name)}.")
    trained = train_on_all_rows(page, comparison, fit)
    scores = page.run_queued("Scoring", "scores", fm.predict_rows, trained, rows, **costs)
    page.render_text(
        text.summarize_scores(scores, task, resolve_threshold(**costs) if costs else None)
    )
    if warning := text.format_check_warning(scores):
        st.warning(warning, icon=":material/warning:")
    views = {"scores": "Scores", "reasons": "Reasons", "stability": "Population stability"}
    scored_count = scores["prediction"].count()
    applies = {"scores": True, "reasons": scored_count, "stability": scored_count >= MIN_NEW_ROWS}
    view, container = render_tabs({k: views[k] for k in views if applies[k]}, key=f"{_PREFIX}view")
    with container:
        if view == "scores":
            _render_scores(page, task, scores)
        elif view == "reasons":
            _render_reasons(page, trained, rows, scores)
        else:
            _render_stability(page, trained, rows)


def _select_highest_scores(
    page: Page, task: fm.Task, scores: pd.DataFrame, count: int
) -> pd.DataFrame:
    name = _get_score_column(task)
    st.caption(
        f"The {count:,} of {len(scores):,} rows with the highest {escape_markdown(name)}. "
        "Downloads has more."
    )
    return page.run("highest", scores.nlargest, count, name)


def _render_scores(page: Page, task: fm.Task, scores: pd.DataFrame) -> None:
    if len(scores) > _MAX_DISPLAYED_ROWS:
        scores = _select_highest_scores(page, task, scores, _MAX_DISPLAYED_ROWS)
    unused = [name for name in CHECK_COLUMNS if not scores[name].any()]
    table = index_by_identifier(task, scores).drop(columns=unused)
    declarations = columns.get_score_columns(task)
    # Most of these cells are empty, so the grid would size the columns to their headings.
    widths = {
        name: st.column_config.Column(column.label, help=column.help, width="medium")
        for name, column in declarations.items()
        if name in CHECK_COLUMNS
    }
    page.render_table(table, declarations, column_config=widths)


def _render_reasons(
    page: Page, trained: fm.TrainedModel, rows: pd.DataFrame, scores: pd.DataFrame
) -> None:
    task, control_row = trained.task, page.make_control_row()
    if len(rows) > _MAX_EXPLAINED_ROWS:
        rows = _select_highest_scores(page, task, scores, _MAX_EXPLAINED_ROWS)
    row_slot = control_row.container(width="content")
    with control_row:
        scale = render_control(SCALE, prefix=_PREFIX) if task.classes else SCALE.default
    explanation = page.run_queued(
        "Finding the reasons", "explanation", fm.explain_predictions, trained, rows, scale=scale
    )
    labels = {
        index: format_label(label)
        for index, label in enumerate(explanation.row_labels)
        if pd.notna(explanation.scores.iloc[index])
    }
    with row_slot:
        index = select_option(f"{_PREFIX}row", "Row", labels)
    page.render_text(text.summarize_reasons(explanation, index))
    page.render_chart(charts.plot_contributions, explanation, index)
    page.render_table(explanation.tabulate(), columns.get_reason_columns(task, scale))
    page.add_notes(explanation.notes)


def _render_stability(page: Page, trained: fm.TrainedModel, rows: pd.DataFrame) -> None:
    result = page.run_queued("Comparing the rows", "stability", fm.measure_stability, trained, rows)
    page.render_text(text.summarize_stability(result))
    if significance := text.summarize_shift_test(result):
        page.render_text(significance.to_markdown())
    names = [result.score_name, *result.table.index]
    name = select_option(f"{_PREFIX}feature", "Distribution of", names, width=320)
    page.render_chart(charts.plot_bin_shares, result, name)
    if not result.table.empty:
        page.render_table(result.table.dropna(axis=1, how="all"), columns.STABILITY)
    page.add_notes(result.notes)
