"""A click in the tabs reruns only the tabs, unless it changes what the rest of the page reads."""

import time

import pytest

from finml_app.analyses.portfolio import view
from finml_app.runtime import runner
from finml_app.ui import page as page_module

QUERY = {"start": "2021-01-04", "assets": ["AAPL", "KO", "JPM"]}


@pytest.fixture
def page_runs(monkeypatch):
    """One item for each run of a whole page."""
    runs, render_sidebar = [], page_module.render_sidebar
    monkeypatch.setattr(
        page_module, "render_sidebar", lambda *args: runs.append(1) or render_sidebar(*args)
    )
    return runs


def set_window(app, window):
    return app.number_input(key="portfolio.rolling.window").set_value(window).run()


def test_a_tabs_control_reruns_only_the_tab_and_updates_the_url(visit, page_runs):
    app = visit("portfolio", tab="rolling", **QUERY)
    statement_count = len(app.script.statements)
    for window in (40, 50):
        set_window(app, window)
        assert app.query_params["rolling.window"] in (str(window), [str(window)])
        assert f"{window})" in app.script.statements[-1]
    assert len(page_runs) == 1
    assert len(app.script.statements) == statement_count  # it holds no result of an earlier click


@pytest.mark.parametrize(
    "change_state",
    [
        lambda state: state["query_state"].set_value("risk_free", ["3"]),
        lambda state: state["query_state"].set_value("a_control_above_the_tabs", ["1"]),
        lambda state: (
            state["session_data"]
            .get_annotations("us_stocks")
            .edit_weights({"KO": 0.5}, {"JPM": 0.5}, None)
        ),
    ],
)
def test_another_change_in_the_same_click_reruns_the_page(visit, page_runs, change_state):
    app = visit("portfolio", tab="rolling", **QUERY)
    change_state(app.session_state)
    set_window(app, 40)
    assert len(page_runs) == 2


def test_the_open_code_panel_follows_a_tabs_control(visit):
    app = visit("portfolio", tab="rolling", **QUERY)
    app.session_state["portfolio_Python code"] = True
    app.run().session_state["portfolio_Python code"] = True
    assert "40)" in set_window(app, 40).code[0].value


def test_a_long_wait_moves_the_tabs_out_of_the_fragment_once(visit, page_runs, monkeypatch):
    def compute_slowly():
        time.sleep(0.7)
        return "finished"

    def render_slow_tab(page, *_):
        page.add_notes([page.run_queued("Waiting", "slow", compute_slowly)])

    monkeypatch.setattr(runner, "_LONG_WAIT_SECONDS", 0.3)
    monkeypatch.setattr(view, "render_rolling", render_slow_tab)
    app = visit("portfolio", tab="rolling", **QUERY)
    assert len(page_runs) == 2
    assert [caption.value for caption in app.caption].count(":material/info: finished") == 1
