"""Drive the app in ``AppTest``."""

from finml_app.page_registry import PAGES
from finml_app.state.query_params import QueryState
from finml_app.state.saved_analysis import SavedAnalysis, read_analysis
from finml_app.state.session import SessionData
from finml_app.ui import controls
from tests.helpers import make_independent_market

FRAME = make_independent_market(4, 300, seed=0).frame.round(3)


def iterate_tabs(app, monkeypatch, pages):
    """Open each tab of each page, and yield its name."""
    keys, render_tabs = [], controls.render_tabs
    monkeypatch.setattr(
        controls, "render_tabs", lambda labels: (keys.extend(labels), render_tabs(labels))[1]
    )
    for page in map(PAGES.get, pages):
        keys.clear()
        app.switch_page(page.script).run()
        yield page.key
        for tab in list(dict.fromkeys(keys))[1:]:
            app.session_state["query_state"].set_value("tab", [tab])
            assert app.run().query_params["tab"] in (tab, [tab])
            yield f"{page.key}: {tab}"


def upload_file(app, name, text, *, uploader=None):
    data = text.encode() if isinstance(text, str) else text
    (uploader or app.sidebar.file_uploader[0]).set_value([(name, data, "text/csv")]).run()
    assert not app.exception
    assert not app.error
    return app


def get_market(app):
    return app.script.variables["market"]


def save_analysis(app, **options):
    state = app.session_state
    return SavedAnalysis.from_session(
        state["query_state"], state["session_data"], **options
    ).to_bytes()


def restore_analysis(data):
    analysis = read_analysis(data)
    query_state, session_data = QueryState(page=analysis.page), SessionData()
    analysis.restore_session(query_state, session_data)
    return query_state, session_data
