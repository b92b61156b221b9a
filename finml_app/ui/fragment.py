"""Run a page's tabs as a Streamlit fragment, so that a click in them reruns only the tabs.

The whole page reruns instead if the click changed anything that the rest of the page may read.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import streamlit as st

from finml_app.state.query_params import SHARED_KEYS, get_query_state
from finml_app.state.session import get_session_data

_IS_DISABLED_KEY = "is_fragment_disabled"


def render_fragment(render: Callable[[bool], None], *, is_enabled: bool) -> None:
    """Call ``render(is_fragment)`` now and, if it runs as a fragment, after each click in it."""
    if st.session_state.pop(_IS_DISABLED_KEY, False) or not is_enabled:
        with st.container():  # as a fragment does, so that the browser keeps the elements
            render(False)
        return
    state, session, page_inputs = get_query_state(), get_session_data(), _get_page_inputs()
    tab_keys: set[str | None] = set()  # of the tabs' own controls that the user has changed

    def rerun_page_if_outdated() -> None:
        if any(key not in tab_keys for key, _ in page_inputs ^ _get_page_inputs()):
            st.rerun()

    def rerun_tabs() -> None:
        tab_keys.update({state.changed_widget_key} - SHARED_KEYS)
        rerun_page_if_outdated()
        render(True)
        rerun_page_if_outdated()
        state.write_url()

    # The session holds the callback, and so the page's results: Streamlit would keep them longer.
    session.fragment_callback = lambda: render(True)
    _run_callback()
    session.fragment_callback = rerun_tabs


def rerun_without_fragment() -> NoReturn:
    """Rerun the page with plain tabs. A click in a fragment cannot interrupt a long wait."""
    st.session_state[_IS_DISABLED_KEY] = True
    st.rerun()


@st.fragment
def _run_callback() -> None:
    session = get_session_data()
    callback, session.fragment_callback = session.fragment_callback, None
    if callback is None:  # the last run was interrupted
        st.rerun()
    callback()
    session.fragment_callback = callback


def _get_page_inputs() -> set[tuple[str, str]]:
    """Return a snapshot of the session's state as (key, text) pairs, one for each control."""
    state, session = get_query_state(), get_session_data()
    annotations = session.get_annotations(state.data_key)
    files = {role: (upload.digests, upload.options) for role, upload in annotations.files.items()}
    inputs = state.values | {
        "next_page": state.next_page,
        "widget_version": session.widget_version,
        "annotations": (replace(annotations, files={}, missing_files={}), files),
    }
    return {(key, repr(value)) for key, value in inputs.items()}
