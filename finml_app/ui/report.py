"""The controls that start a report, show its progress and download it."""

from functools import partial

import streamlit as st

from finml_app.export.report import BUILDER_STATE_KEY, REPORT_PAGES, ReportBuilder, ReportSection
from finml_app.page_registry import PAGES
from finml_app.state.annotation_json import serialize_annotations
from finml_app.state.query_params import SHARED_KEYS, get_query_state
from finml_app.state.session import get_session_data

_FILES = (
    ("Report", "report.html", "text/html"),
    ("Script", "analysis.py", "text/x-python"),
    ("Notebook", "analysis.ipynb", "application/x-ipynb+json"),
)


def render_report_form() -> None:
    current_page = get_query_state().page
    key = f"report_pages_{current_page}"

    def start_report() -> None:
        if pages := [page for page in REPORT_PAGES if page in st.session_state[key]]:
            opened_tabs, data_key = get_session_data().opened_tabs, get_query_state().data_key
            tabs = {(page, tab) for data, page, tab in opened_tabs if data == data_key}
            st.session_state[BUILDER_STATE_KEY] = ReportBuilder(pages, tabs, origin=current_page)
            st.session_state["share"] = False  # the menu would cover the finished report

    selected_pages = st.pills(
        "Pages for a report, with a script and a notebook",
        REPORT_PAGES,
        selection_mode="multi",
        default=[current_page if current_page in REPORT_PAGES else REPORT_PAGES[0]],
        format_func=lambda page: PAGES[page].name,
        key=key,
    )
    st.caption("It includes each tab of these pages that you have opened.")
    st.button(
        "Build report",
        icon=":material/description:",
        on_click=start_report,
        disabled=not selected_pages,
    )


def render_report_progress(builder: ReportBuilder) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        progress = len(builder.sections) / len(builder.pages)
        st.progress(progress, f"Building the report: {builder.format_progress()}")
        st.button("Cancel", key="report_cancel", on_click=builder.cancel)


def render_report_downloads(builder: ReportBuilder) -> None:
    """Offer the finished report, or discard it if its data or settings have changed since."""
    input_state = _get_input_state(builder.pages)
    builder.input_state = builder.input_state or input_state
    if builder.input_state != input_state:
        builder.cancel()
        return
    sections = builder.sections
    included_names = [section.info.name for section in sections if section.answer]
    text = f"**Your report is ready:** {', '.join(included_names)}."
    if incomplete_names := [section.info.name for section in sections if section.errors]:
        text += f" It says what could not be done in {', '.join(incomplete_names)}."
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(
            text if included_names else "**No report:** none of its pages can serve this data."
        )
        for label, name, mime in _FILES if included_names else ():
            st.download_button(
                label,
                partial(_serialize_report, label, sections),
                name,
                mime,
                type="primary" if label == "Report" else "secondary",
                icon=":material/download:",
                on_click="ignore",
            )
        st.button(
            "Dismiss",
            key="report_dismiss",
            on_click=st.session_state.pop,
            args=(BUILDER_STATE_KEY, None),
        )


def _get_input_state(pages: list[str]) -> object:
    """Return a comparable copy of all that the results of ``pages`` depend on."""
    query_state, session = get_query_state(), get_session_data()
    data_key = query_state.data_key
    settings = {
        key: tuple(texts)
        for key, texts in query_state.values.items()
        if (key in SHARED_KEYS - {"data"} or key.partition(".")[0] in pages)
        and not key.endswith(".tab")
    }
    annotations = repr(serialize_annotations(session.get_annotations(data_key)))
    return data_key, settings, annotations, session.get_files(data_key), session.yahoo.result


def _serialize_report(label: str, sections: list[ReportSection]) -> bytes:
    from finml_app.export.notebook import to_notebook
    from finml_app.export.report import to_html
    from finml_app.export.script import to_script

    write = {"Report": to_html, "Script": to_script, "Notebook": to_notebook}
    return write[label](sections).encode(errors="replace")
