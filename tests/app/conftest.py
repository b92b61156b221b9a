import sys

import pytest
from streamlit.runtime.pages_manager import PagesManager
from streamlit.testing.v1 import AppTest

from finml_app.page_registry import PAGES, ROOT
from finml_app.ui.page import Page


@pytest.fixture(autouse=True)
def restore_main_module(monkeypatch):
    """AppTest leaves its script as `__main__`, which a process spawned later would then run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture
def visit(monkeypatch):
    """Open a page with a query. The app's ``script`` is the call log of its last complete run."""
    # AppTest turns the legacy `pages/` mode back on before every run.
    monkeypatch.setattr(PagesManager, "is_pages_directory_enabled", False)
    render_deferred, apps = Page._render_deferred, []  # the last step of a page, and of its tabs

    def store_call_log(page):
        render_deferred(page)
        apps[-1].script = page.call_log

    monkeypatch.setattr(Page, "_render_deferred", store_call_log)

    def open_url(page, **query):
        app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=120)
        app.script = None
        apps.append(app)
        app.switch_page(PAGES[page].script)
        app.query_params.update(query)
        app.run()
        assert not app.exception
        assert not app.error
        return app

    return open_url
