"""The top menu, the browser's history, and scrolling."""

import streamlit as st

from finml_app.page_registry import LOGO, MENU, PAGES
from finml_app.runtime.startup import configure_process

_RENDERED_KEY = "navigation_rendered"
# Streamlit adds one history entry for a page switch, without the query, and another for the query.
# Back would then stop at the first. It has no way to replace an entry, so this does that for
# every entry that no user input precedes.
_HISTORY_SCRIPT = """
if (!Object.hasOwn(history, "pushState")) {
  let hasInput = false;
  for (const type of ["click", "pointerup", "keydown", "input", "drop"]) {
    addEventListener(type, () => { hasInput = true; }, true);
  }
  history.pushState = (...entry) => {
    History.prototype[hasInput ? "pushState" : "replaceState"].apply(history, entry);
    hasInput = false;
  };
}
"""


def render_navigation() -> st.Page:
    """Render the menu, and return the requested page."""
    configure_process()
    st.session_state[_RENDERED_KEY] = True
    _run_script(_HISTORY_SCRIPT)
    st.logo(str(LOGO), size="large")
    pages = {
        key: st.Page(page.script, title=page.name, icon=page.icon, default=key == "overview")
        for key, page in PAGES.items()
    }
    sections = {section: [pages[key] for key in keys] for section, keys in MENU.items()}
    return st.navigation(sections, position="top")


def ensure_navigation() -> None:
    """Render the menu and rerun, if ``app.py`` did not render it.

    Until something calls ``st.navigation``, a new server answers a deep link by running the
    script in ``pages/`` directly. Widgets of that run would get other IDs in the next one, and
    the user's first input would be lost.
    """
    if _RENDERED_KEY not in st.session_state:
        render_navigation()
        st.rerun()
    del st.session_state[_RENDERED_KEY]


def scroll_to_top(event_id: int) -> None:
    """Scroll the page to its top, once for each ``event_id``."""
    _run_script(f'document.querySelector("[data-testid=stMain]").scrollTo(0, 0); // {event_id:d}')


def scroll_into_view(container_key: str, event_id: int) -> None:
    """Scroll to the container whose key is the constant ``container_key``, once per event."""
    element = f'document.querySelector(".st-key-{container_key}")'
    # The delay lets the browser lay out the container's content.
    _run_script(
        f'setTimeout(() => {element}?.scrollIntoView({{block: "nearest"}}), 150); // {event_id:d}'
    )


def _run_script(source: str) -> None:
    """Run constant JavaScript when this element appears or changes. The page's style hides it."""
    st.html(f"<script>{source}</script>", unsafe_allow_javascript=True)
