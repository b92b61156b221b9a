"""The "Prepare" tab: draft a step, see its effect, and add, remove or undo steps."""

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.data.columns import ROW_COLUMNS
from finml_app.analyses.data.prepare import text
from finml_app.analyses.data.prepare.controls import StepForm
from finml_app.formatting import escape_markdown, format_names
from finml_app.state.query_params import get_query_state
from finml_app.ui.page import Page
from finml_app.ui.table_steps import SHAPE_KEY, get_step_errors, load_steps, store_steps
from finml_core.data.steps.lineage import Step
from finml_core.data.steps.preview import StepPreview, preview_step, sample_rows
from finml_core.data.steps.registry import STEPS
from finml_core.data.steps.transform import MAX_STEPS
from finml_core.formatting import format_count

_VERSION_KEY, _HISTORY_KEY = "step_form_version", "step_history"
_GRID_HEIGHT = 283  # a heading and seven rows


def render_prepare_tab(page: Page) -> None:
    table, structure = page.dataset.data, page.structure
    if not isinstance(table, pd.DataFrame) or structure is None:
        _render_table_button()
        return
    editor_column, list_column = st.columns([3, 2], gap="medium")
    with editor_column:
        preview = _render_editor(page, table, structure)
    lineage = fm.get_lineage(table)
    with list_column, st.container(border=True, gap="xsmall", key="steps"):
        _render_step_list(lineage)
    if preview is None:
        derived = [name for name in reversed(lineage.sources) if name in table.columns]
        rows = page.compute_cached(sample_rows, table, derived)
    else:
        rows = preview.rows
    st.markdown("**The table with this step**" if preview else "**The table now**")
    page.render_table(rows, ROW_COLUMNS, height=_GRID_HEIGHT)
    row_count, column_count = preview.shape_after if preview else table.shape
    if rows.shape != (row_count, column_count):
        st.caption(
            f"{len(rows):,} of {format_count(row_count, 'row')}, and {rows.shape[1]:,} of "
            f"{format_count(column_count, 'column')}. Downloads has the whole table."
        )


def _render_table_button() -> None:
    steps = load_steps()
    status = f"This market is made from a table by {format_count(len(steps), 'step')}. "
    st.markdown(
        f"{status * bool(steps)}To filter rows, or add ratios, logs, lags and leads, use the data "
        "as a table. **Use as** in the sidebar switches back."
    )
    st.button(
        "Use as a table",
        icon=":material/table:",
        on_click=get_query_state().set_value,
        args=(SHAPE_KEY, ["table"]),
    )


def _render_editor(
    page: Page, table: pd.DataFrame, structure: fm.TableStructure
) -> StepPreview | None:
    """Render the draft's controls and its effect or error. Return the effect, if it is valid."""
    form_key = f"step_{get_query_state().data_key}_{st.session_state.get(_VERSION_KEY, 0)}"
    with page.make_control_row():
        key = st.selectbox(
            "Step",
            list(STEPS),
            format_func=lambda key: STEPS[key].label,
            key="step_kind",
            width=240,
        )
        step = StepForm(page, table, structure, form_key).render_step(STEPS[key])
    st.caption(STEPS[key].summary)
    steps, preview = load_steps(), None
    with st.container(horizontal=True, wrap=False):
        # A callback would get the previous run's draft, without a name that was typed just now.
        is_clicked = st.button("Add step", type="primary", icon=":material/add:", key="add_step")
        try:
            if len(steps) >= MAX_STEPS:
                raise fm.InputError(f"A table can have {MAX_STEPS} steps. Remove one first.")
            if step is None and is_clicked:
                raise fm.InputError("Fill in the empty controls above first.")
            preview = None if step is None else page.compute_cached(preview_step, table, step)
        except fm.InputError as error:
            st.error(escape_markdown(error), icon=":material/error:")
        if preview is not None:
            sentences = [text.describe_effect(preview), *map(escape_markdown, preview.notes)]
            st.markdown(" ".join(sentences), width="stretch")
    if is_clicked and step is not None and preview is not None:
        _replace_steps([*steps, step])
        st.rerun()
    return preview


def _render_step_list(lineage: fm.TableLineage) -> None:
    steps, errors = load_steps(), get_step_errors()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("**Steps**", width="stretch")
        st.button(
            "Undo",
            icon=":material/undo:",
            type="tertiary",
            key="undo_step",
            disabled=not _get_history(),
            on_click=_undo_edit,
        )
    if not steps:
        st.caption("None yet. Every page, link, script and saved analysis follows these steps.")
    applied_steps = iter(lineage.steps[len(lineage.steps) - len(steps) + len(errors) :])
    for index, step in enumerate(steps):
        description = (
            text.describe_skipped_step(step, errors[index])
            if index in errors
            else text.describe_applied_step(next(applied_steps))
        )
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.markdown(f"**{index + 1}** &nbsp; {description}", width="stretch")
            st.button(
                "Remove",
                type="tertiary",
                key=f"remove_step_{index}",
                on_click=_replace_steps,
                args=([*steps[:index], *steps[index + 1 :]],),
            )
    if lineage.outcomes:
        st.caption(f"Outcomes, never used as predictors: {format_names(lineage.outcomes)}.")


def _get_history() -> list[list[Step]]:
    """Return the earlier step lists of the data set in use, the latest last."""
    return st.session_state.setdefault(_HISTORY_KEY, {}).setdefault(get_query_state().data_key, [])


def _replace_steps(steps: list[Step]) -> None:
    _get_history().append(load_steps())
    store_steps(steps)
    st.session_state[_VERSION_KEY] = st.session_state.get(_VERSION_KEY, 0) + 1


def _undo_edit() -> None:
    if history := _get_history():
        store_steps(history.pop())
