import pytest
from streamlit.testing.v1 import AppTest

from finml_core.data.readers import yahoo_client
from tests.fake_yahoo import Listing, patch_yahoo


@pytest.fixture(autouse=True)
def yahoo():
    with patch_yahoo() as fake:
        yield fake


def render_form_page():
    import streamlit as st

    from finml_app.runtime.runner import Runner
    from finml_app.state.query_params import get_query_state
    from finml_app.ui.yahoo import render_yahoo_form

    get_query_state().read_url("overview")
    runner = Runner(st.empty())
    market = render_yahoo_form(runner)
    st.session_state["market"] = market and runner.run("market", market.select)
    st.session_state["source"] = runner.call_log.to_source()
    get_query_state().write_url()


def open_form(**query):
    app = AppTest.from_function(render_form_page, default_timeout=60)
    app.query_params.update(query)
    assert not app.run().exception
    return app


def click_fetch(app, text=None):
    if text is not None:
        app.text_area[0].set_value(text)
    assert not app.button[0].click().run().exception


def get_assets(app):
    return list(app.session_state["market"].assets)


def get_url_params(app):
    return {key: "".join(value) for key, value in app.query_params.items()}


def test_nothing_is_fetched_until_asked_and_reruns_never_refetch(yahoo):
    app = open_form()
    assert app.session_state["market"] is None
    assert not yahoo.urls
    click_fetch(app, "aapl brk.b")
    assert get_url_params(app) == {"tickers": "AAPL,BRK-B"}
    assert "fetch_yahoo('AAPL,BRK-B')" in app.session_state["source"]
    yahoo_client._CACHE.clear()
    assert get_assets(app.run()) == ["AAPL", "BRK-B"]
    assert yahoo.request_counts == {"AAPL": 1, "BRK-B": 1}


def test_a_ready_list_fills_the_form_and_is_in_the_url_by_its_key(yahoo):
    app = open_form()
    app.selectbox("yahoo_list").select("sector_funds").run()
    assert app.text_area[0].value.startswith("XLC, XLY")
    assert not yahoo.urls
    click_fetch(app)
    assert len(get_assets(app)) == 11
    assert get_url_params(app) == {"tickers": "sector_funds"}
    click_fetch(app, "XLC, XLY")
    assert app.selectbox("yahoo_list").value is None


def test_a_link_fetches_once_on_arrival_and_another_link_again(yahoo):
    app = open_form(tickers="ko,PEP", interval="1h")
    assert app.session_state["market"].frequency == "intraday"
    assert (app.text_area[0].value, app.selectbox("yahoo_interval").value) == ("ko, PEP", "1h")
    assert get_url_params(app.run()) == {"tickers": "ko,PEP", "interval": "1h"}
    assert yahoo.request_counts == {"KO": 1, "PEP": 1}
    app.query_params.update(tickers="AAPL", interval="nonsense")
    assert get_assets(app.run()) == ["AAPL"]
    assert get_url_params(app) == {"tickers": "AAPL"}


def test_a_failed_link_is_not_retried_by_reruns_but_is_by_the_button(yahoo):
    yahoo.simulate_outage()
    app = open_form(tickers="AAPL")
    yahoo.always = None
    assert "no network" in app.run().warning[0].value
    assert app.session_state["market"] is None
    click_fetch(app)
    assert get_assets(app) == ["AAPL"]
    assert not app.warning


def test_failures_are_warnings_and_the_earlier_data_stays(yahoo):
    app = open_form(tickers="AAPL,NOPE,*bold*")
    assert [warning.value.split(":")[0] for warning in app.warning] == [
        r"Left out \*BOLD\*",
        "Left out NOPE",
    ]
    yahoo.allowance = 0
    for text, expected in (("MSFT", "rate limit"), ("", "No tickers")):
        click_fetch(app, text)
        assert expected in app.warning[0].value
        assert "still loaded" in app.warning[0].value
        assert get_assets(app) == ["AAPL"]
        assert get_url_params(app) == {"tickers": "AAPL,NOPE,*bold*"}


def test_results_follow_the_prices_and_not_the_request(yahoo):
    app = open_form(tickers="AAPL")
    before = app.session_state["market"]
    assert open_form(tickers="AAPL").session_state["market"] is before
    yahoo_client._CACHE.clear()
    yahoo.listings["AAPL"] = Listing(days=100)
    click_fetch(app)
    assert len(app.session_state["market"].dates) < 100 < len(before.dates)


def test_new_tickers_clear_the_choice_among_the_old_ones():
    app = open_form(tickers="AAPL,KO", assets="KO")
    assert app.session_state["query_state"].values["assets"] == ["KO"]
    click_fetch(app, "KO PEP")
    assert "assets" not in app.session_state["query_state"].values
