"""The whole page follows the sidebar's dates, Zoom and the chosen sector."""

import pandas as pd
import pytest

import finml_core as fm
from finml_app.formatting import format_date


@pytest.fixture
def downloads(monkeypatch):
    tables = {}
    monkeypatch.setattr("finml_app.ui.downloads.render_downloads", tables.update)
    return tables


@pytest.mark.slow
def test_one_year_in_the_sidebar_has_the_scores_of_the_full_history(visit, downloads):
    app = visit("anomalies", start="2020-01-01", end="2020-12-31")
    assert not app.info
    expected = fm.detect_anomalies(fm.load_sample("us_stocks")).scores.loc["2020"]
    pd.testing.assert_frame_equal(downloads["Scores"].make_table(), expected)


def test_known_events_ignore_the_dates_after_the_sidebar(visit, downloads):
    visit("anomalies", data="etfs", end="2012-06-29")
    market = fm.load_sample("etfs").select(end="2012-06-29")
    expected = fm.check_events([fm.detect_anomalies(market)]).table
    events = downloads["Events"].make_table().head(len(expected))
    pd.testing.assert_frame_equal(events, expected, check_dtype=False)


def test_list_headline_and_market_tab_follow_zoom_and_sector(visit, downloads):
    app = visit("anomalies", only="Energy", zoom=["2014-01-01", "2016-12-31"])
    assets, listed = ["CVX", "RRC", "XOM"], app.dataframe[0].value
    assert set(listed["asset"]) == set(assets)
    assert set(listed["date"].dt.year) == {2014, 2015, 2016}
    assert len(downloads["Alarms"].make_table()) == len(listed)

    sector = app.script.variables["market"].select(assets=assets)
    peak = fm.measure_turbulence(sector).table["turbulence"].loc["2014":"2016"].idxmax()
    top_cell = f"**{listed['asset'][0]}** on **{format_date(listed['date'][0])}**"
    assert f"Energy was most turbulent on **{format_date(peak)}**" in app.main.markdown[0].value
    assert top_cell in app.main.markdown[0].value
    app.query_params["tab"] = "market"
    assert app.run().dataframe[0].value.index[0] == format_date(peak)


@pytest.mark.slow
def test_known_events_tab_is_hidden_without_an_event(visit):
    app = visit("anomalies", zoom=["2013-01-01", "2013-12-31"])
    assert "Known events" not in [tab.label for tab in app.tabs]


@pytest.mark.parametrize("cell", [["2020-03-09"], ["soon", "XOM"], ["2020-03-09", "ENRON"]])
def test_an_invalid_clicked_cell_is_ignored(visit, cell):
    assert "clicked" not in visit("anomalies", only="Energy", clicked=cell).query_params


@pytest.mark.slow
@pytest.mark.parametrize("zoom", [["2008-08-01", "2008-10-31"], ["2012-01-07", "2012-01-09"]])
def test_a_zoom_with_few_or_no_scores_has_no_internal_error(visit, zoom):
    app = visit("anomalies", data="etfs", zoom=zoom)
    for tab in ("cell", "market", "calendar", "noise", "agreement", "labels"):
        app.query_params["tab"] = tab
        assert not app.run().error, tab
