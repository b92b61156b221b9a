"""The notices at the top of a page: how an upload was used, and what a saved analysis lacks."""

from functools import partial

import streamlit as st

from finml_app.formatting import escape_markdown
from finml_app.state.query_params import get_query_state
from finml_app.state.session import UploadNotice, get_session_data
from finml_app.state.uploads import FILE_ROLES
from finml_app.ui.table_steps import SHAPE_KEY

_MAX_NOTES_SHOWN = 3


def render_notices() -> None:
    session, query_state = get_session_data(), get_query_state()
    _render_analysis_notice()
    if (notice := session.upload_notice) and notice.data_key == query_state.data_key:
        notice.page = notice.page or query_state.page
        if notice.page == query_state.page:
            _render_upload_notice(notice)


def _render_analysis_notice() -> None:
    """Show the files that a restored analysis lacks, and what has changed since it was saved."""
    session, data_key = get_session_data(), get_query_state().data_key
    missing_files, files = (
        session.get_annotations(data_key).missing_files,
        session.get_files(data_key),
    )
    lines = [escape_markdown(notice) for notice in session.notices]
    for role, missing in missing_files.items():
        description = f"**{escape_markdown(missing.label)}** ({FILE_ROLES[role]})"
        if substitute := files.get(role):
            lines.append(
                f"**{escape_markdown(substitute.label)}** differs from {description} as it was "
                "when the analysis was saved, so results may differ. The saved settings and "
                "labels apply where they fit."
            )
        else:
            lines.append(f"This analysis was saved without {description}. Drop it on the sidebar.")
    # The analysis cannot run without its data, so that notice stays.
    dismissible_roles = [role for role in missing_files if role != "data" or role in files]

    def dismiss_notices() -> None:
        session.notices = []
        for role in dismissible_roles:
            missing_files.pop(role, None)

    if lines:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.warning("\n\n".join(lines), icon=":material/history:")
            if session.notices or dismissible_roles:
                st.button("Dismiss", key="dismiss_notices", on_click=dismiss_notices)


def _render_upload_notice(notice: UploadNotice) -> None:
    session, query_state = get_session_data(), get_query_state()
    text, actions = notice.summary, dict(notice.actions)
    # The Data page shows the reading's options and notes itself.
    if notice.upload is session.get_files(notice.data_key).get("data") and notice.page != "data":
        actions["Change"] = partial(query_state.open_page, "data", {"tab": ["reading"]})
        # With "Use as", the files are read again in another shape, with other notes.
        if SHAPE_KEY not in query_state.values:
            text = " ".join([text, *_shorten_notes(notice.notes)])

    def dismiss_notice() -> None:
        session.upload_notice = None

    with st.container(horizontal=True, vertical_alignment="center", key="upload_notice"):
        st.info(f"**{escape_markdown(notice.upload.label)}:** {text}", icon=":material/info:")
        for label, action in actions.items():
            st.button(label, on_click=action)
        st.button("Dismiss", key="dismiss_upload_notice", on_click=dismiss_notice)


def _shorten_notes(notes: tuple[str, ...]) -> list[str]:
    sentences = [escape_markdown(note) for note in notes[:_MAX_NOTES_SHOWN]]
    if omitted_count := len(notes) - len(sentences):
        sentences.append(f"The Data page lists {omitted_count:,} more.")
    return sentences
