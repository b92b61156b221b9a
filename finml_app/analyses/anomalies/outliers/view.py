"""The Anomalies page for a table."""

from contextlib import suppress
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.anomalies.columns import METRIC_COLUMNS
from finml_app.analyses.anomalies.outliers import charts, text
from finml_app.analyses.anomalies.outliers.columns import AGREEMENT_COLUMNS, ROW_COLUMNS
from finml_app.analyses.anomalies.validation.view import (
    render_label_metrics,
    tabulate_label_metrics,
)
from finml_app.formatting import SignificanceSummary, escape_markdown
from finml_app.state.query_params import get_query_state
from finml_app.ui.controls import (
    get_control_value,
    render_control,
    render_method_options,
    select_columns_and_scaling,
    select_method,
    select_option,
)
from finml_app.ui.page import Page
from finml_core.anomalies.detection import ALARM_RATE_CONTROL
from finml_core.anomalies.estimators import ESTIMATORS
from finml_core.anomalies.label_columns import find_partial_label_column, list_binary_columns
from finml_core.anomalies.labels import LabelMetrics, score_against_labels
from finml_core.methods import BooleanParameter

_MAX_ROWS = 500
_PEER_GROUP_KEY = "peer_group"
_MIN_SUGGESTED_SHARE = 0.3
_NAME_WIDTH = 140
_REASONS_WIDTH = 470
_RESULT_KEYS = ("score", "flag", "reasons")
_UNLABELLED_ONLY = BooleanParameter(
    "unlabelled", "Only rows without a label", False, "Those that are still to be inspected."
)


def render_row_outliers(page: Page, table: pd.DataFrame) -> None:
    control_row = page.make_control_row()
    with control_row:
        detector, rate = select_method(ESTIMATORS), render_control(ALARM_RATE_CONTROL, width=130)
        label = _select_label(page, table)
    peer_group = _select_peer_group(page, table, label, control_row)
    with control_row, page.make_options_popover():
        detector_options = render_method_options(detector)
        table_options = select_columns_and_scaling(table)
    named_columns = {"label": label, "peer_group": peer_group}
    table_options |= {key: name for key, name in named_columns.items() if name}
    table_options["structure"] = page.structure
    scored = page.run_queued(
        "Scoring",
        "scored",
        fm.score_rows,
        table,
        rate,
        detector=detector.key,
        **table_options,
        **detector_options,
    )
    page.add_report_table("Flagged rows", scored, "describe_rows", ROW_COLUMNS)
    page.render_answer(page.compute_cached(text.format_outlier_summary, scored))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        page.render_chart(charts.plot_scores, scored)
    if len(scored.contributions):
        with right:
            page.render_chart(charts.plot_column_contributions, scored)
    page.render_significance(partial(_assess_scores, page, table, scored, label))
    tabs = {
        "rows": ("Unusual rows", partial(_render_rows, page, scored, table, label)),
        "agreement": ("Agreement", partial(_render_agreement, page, table, rate, table_options)),
    }
    if label:
        tabs["labels"] = ("Validation", partial(_render_labels, page, table, scored, label))
        page.add_download(
            "Validation", partial(_tabulate_metrics, table, scored, label), METRIC_COLUMNS
        )
    page.render_tabs(tabs)
    page.add_notes(scored.notes)
    can_filter = page.compute_cached(_has_unlabelled_rows, table, label)
    is_unlabelled_only = can_filter and get_control_value(_UNLABELLED_ONLY)
    describe_rows = partial(_describe_flagged_rows, scored, table, label, is_unlabelled_only)
    page.add_download("Unusual rows", describe_rows, ROW_COLUMNS)
    page.add_download("All scores", lambda: _join_columns(scored.to_frame(), table), ROW_COLUMNS)
    page.add_download(
        "Agreement",
        lambda: fm.compare_row_detectors(table, rate, **table_options).rename_axis("detector"),
        AGREEMENT_COLUMNS,
    )


def _select_label(page: Page, table: pd.DataFrame) -> str:
    if not (candidates := page.compute_cached(list_binary_columns, table)):
        return ""
    return select_option(
        "label_column",
        "Label column",
        {"": "None"} | {name: name for name in candidates},
        page.dataset.target or page.compute_cached(find_partial_label_column, table),
        width=_NAME_WIDTH,
        help="A known outcome, such as fraud. It is left out, and the scores are tested on it.",
    )


def _select_peer_group(page: Page, table: pd.DataFrame, label: str, control_row: Any) -> str:
    """Render the control in ``control_row`` and, while it is empty, any suggestion here."""
    shares = page.compute_cached(
        fm.rank_peer_groups, table, exclude=[label] if label else [], structure=page.structure
    )
    # Integer codes, such as an industry's, cannot be told from amounts, so they are not ranked.
    codes = table.select_dtypes(int).columns.drop(label, errors="ignore")
    if not (names := [*shares.index, *codes]):
        return ""
    with control_row:
        peer_group = select_option(
            _PEER_GROUP_KEY,
            "Peer group",
            {"": "None"} | {name: name for name in names},
            width=_NAME_WIDTH,
            help="Compares each row with those of its own product or industry.",
        )
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        if not peer_group and len(suggested := shares[shares >= _MIN_SUGGESTED_SHARE]):
            st.markdown(text.describe_peer_groups(suggested), width="content")
            for name in suggested.index[: text.MAX_SUGGESTIONS]:
                st.button(
                    f"Compare within {escape_markdown(name)}",
                    type="tertiary",
                    icon=":material/arrow_forward:",
                    on_click=get_query_state().set_value,
                    args=(_PEER_GROUP_KEY, [name]),
                )
    return peer_group


def _assess_scores(
    page: Page, table: pd.DataFrame, scored: fm.RowScores, label: str
) -> SignificanceSummary:
    check, metrics = _check_rows(page, scored), None
    if label:
        with suppress(fm.InputError):  # the Validation tab shows this error
            metrics = _validate_scores(page, table, scored, label)[1]
    return text.summarize_row_check(check, metrics)


def _validate_scores(
    page: Page, table: pd.DataFrame, scored: fm.RowScores, label: str
) -> tuple[pd.Series, LabelMetrics]:
    labels = page.run("labels", fm.row_labels, table, label)
    scores = page.call_log.get_attribute(scored, "scores")
    return labels, page.run("validation", score_against_labels, scores, labels, scored.threshold)


def _check_rows(page: Page, scored: fm.RowScores) -> fm.RowCheck:
    check = page.run_queued("Fitting the tails", "check", fm.check_rows, scored)
    page.add_notes(check.notes)
    return check


def _join_columns(results: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Append the columns of ``rows``, the table's rows in the same order, that are not shown."""
    rows = rows.rename(columns=lambda name: f"{name} (column)" if name in _RESULT_KEYS else name)
    shown = {*results.columns, *results.index.names}
    others = rows.loc[:, [name not in shown for name in rows.columns]]
    joined = pd.concat([part.reset_index(drop=True) for part in (results, others)], axis=1)
    return joined.set_axis(results.index)


def _describe_flagged_rows(
    scored: fm.RowScores, table: pd.DataFrame, label: str, is_unlabelled_only: bool
) -> pd.DataFrame:
    """Return the flagged rows with all their columns, and any known outcome after the score."""
    indices = scored.rank_flagged_rows()
    if is_unlabelled_only:
        indices = indices[fm.row_labels(table, label).isna().to_numpy()[indices]]
    rows = scored.describe_rows(indices)
    if label:
        name = f"{label} (column)" if label in rows or label in _RESULT_KEYS else label
        rows.insert(1, name, table[label].array[indices])
    return _join_columns(rows, table.iloc[indices])


def _has_unlabelled_rows(table: pd.DataFrame, label: str) -> bool:
    return bool(label) and bool(fm.row_labels(table, label).isna().any())


def _render_rows(page: Page, scored: fm.RowScores, table: pd.DataFrame, label: str) -> None:
    can_filter = page.compute_cached(_has_unlabelled_rows, table, label)
    is_unlabelled_only = can_filter and render_control(_UNLABELLED_ONLY)
    rows = page.compute_cached(_describe_flagged_rows, scored, table, label, is_unlabelled_only)
    reasons = st.column_config.TextColumn(ROW_COLUMNS["reasons"].label, width=_REASONS_WIDTH)
    page.render_table(rows, ROW_COLUMNS, max_rows=_MAX_ROWS, column_config={"reasons": reasons})
    try:
        check = _check_rows(page, scored)
    except fm.InputError:
        return  # the significance panel shows this error
    if len(check.outliers):
        st.markdown("**Significant outliers**")
        page.render_table(_describe_outliers(scored, check), ROW_COLUMNS, max_rows=_MAX_ROWS)


def _describe_outliers(scored: fm.RowScores, check: fm.RowCheck) -> pd.DataFrame:
    rows = scored.describe_rows(check.outliers.index.to_numpy()).drop(columns="reasons")
    rows.insert(0, "extreme_in", check.outliers["column"].to_numpy(), allow_duplicates=True)
    rows.insert(1, "corrected_p_value", check.outliers["p_value"].to_numpy(), allow_duplicates=True)
    return rows


def _render_agreement(
    page: Page, table: pd.DataFrame, rate: float, options: dict[str, Any]
) -> None:
    overlap = page.run_queued(
        "Running every detector", "overlap", fm.compare_row_detectors, table, rate, **options
    )
    st.markdown("Detectors mean different things by unusual. Look first at rows that several flag.")
    page.render_chart(charts.plot_overlap, overlap)


def _tabulate_metrics(table: pd.DataFrame, scored: fm.RowScores, label: str) -> pd.DataFrame:
    metrics = score_against_labels(scored.scores, fm.row_labels(table, label), scored.threshold)
    return tabulate_label_metrics({ESTIMATORS[scored.detector].label: metrics})


def _render_labels(page: Page, table: pd.DataFrame, scored: fm.RowScores, label: str) -> None:
    labels, result = _validate_scores(page, table, scored, label)
    page.render_text(text.describe_labels(labels))
    render_label_metrics(page, {ESTIMATORS[scored.detector].label: result})
