import dataclasses
import gc
import inspect
import pickle
import re
import weakref
from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import finml_core as fm
from finml_app.page_registry import PAGES, ROOT
from finml_app.ui.page import Page
from finml_core.stats.splits import Fold
from tests.app.helpers import iterate_tabs
from tests.fake_yahoo import Listing, patch_yahoo

MARKETS = {key for key, sample in fm.SAMPLES.items() if sample.shape == "market"}
PANELS = MARKETS - {"nasdaq_ohlcv"}
LEVELS = {"treasury_yields", "us_macro"}
TABLES = {key for key, sample in fm.SAMPLES.items() if sample.shape == "table"}
SUPPORTED_SAMPLES = {
    "overview": MARKETS,
    "data": set(fm.SAMPLES),
    "features": MARKETS,
    "risk": PANELS | TABLES,
    "clusters": PANELS | TABLES,
    "rules": set(fm.SAMPLES),
    "anomalies": MARKETS | TABLES,
    "models": MARKETS | TABLES,
    "signals": PANELS - LEVELS,
    "portfolio": MARKETS - LEVELS,
    "regimes": MARKETS,
}
QUICK_SAMPLES = {"etfs", "german_credit"}  # a market and a table
ANALYSES = list(SUPPORTED_SAMPLES)


def assert_same(first, second):
    if isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second)
    elif isinstance(first, pd.Series):
        pd.testing.assert_series_equal(first, second)
    elif dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, Fold):
        assert_same((first.train, first.test), (second.train, second.test))
    elif inspect.isfunction(first):
        assert first.__code__ is second.__code__
        assert_same(*(inspect.getclosurevars(function).nonlocals for function in (first, second)))
    elif isinstance(first, partial):
        assert_same(first.args, second.args)
    elif isinstance(first, BaseEstimator):
        assert pickle.dumps(first) == pickle.dumps(second)
    elif isinstance(first, Mapping):
        assert_same(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(np.asarray(first), np.asarray(second))


@pytest.mark.parametrize("page", ANALYSES)
@pytest.mark.parametrize(
    "sample",
    [
        key if key in QUICK_SAMPLES else pytest.param(key, marks=pytest.mark.slow)
        for key in fm.SAMPLES
    ],
)
def test_every_page_answers_or_offers_a_sample_that_it_can_serve(visit, page, sample):
    # t-SNE takes seconds on a table, and has tests of its own.
    query = {"projection": "pca"} if page == "clusters" and sample != "us_stocks" else {}
    if sample == "simulated":
        query["assets"] = list(fm.load_sample(sample).assets[::5])
    app = visit(page, data=sample, **query)
    if sample in SUPPORTED_SAMPLES[page]:
        assert app.get("plotly_chart")
        assert not app.info
    else:
        assert "needs" in app.info[0].value
        assert app.button[-1].click().run().get("plotly_chart")


@pytest.mark.slow
@pytest.mark.parametrize("page", ANALYSES)
def test_every_tab_renders_and_its_python_code_gives_the_pages_numbers(visit, monkeypatch, page):
    app = visit(page, start="2020-01-01", assets=["AAPL", "AMD", "BAC", "JPM", "KO", "PEP", "XOM"])
    for location in iterate_tabs(app, monkeypatch, [page]):
        assert not app.exception, location
        assert not app.error, location
        variables = {}
        exec(app.script.to_source(), variables)
        assert len(app.script.variables) >= 3
        for name, value in app.script.variables.items():
            assert_same(value, variables[name])


@pytest.mark.slow
@pytest.mark.parametrize("page", ANALYSES)
def test_every_tab_serves_yahoo_data_from_one_download(visit, monkeypatch, page):
    tickers = "AAPL,MSFT,KO,PEP,XOM,CVX,JPM,BAC,JNJ,PFE,WMT,GE"
    with patch_yahoo() as yahoo:
        yahoo.listings |= dict.fromkeys(tickers.split(","), Listing(days=2000))
        app = visit(page, data="yahoo", tickers=tickers)
        request_count = len(yahoo.urls)
        for location in iterate_tabs(app, monkeypatch, [page]):
            assert not app.exception, location
            assert not app.error, location
            assert app.get("plotly_chart"), location
        assert len(yahoo.urls) == request_count
    assert set(app.script.variables["market"].assets) == set(tickers.split(","))


@pytest.mark.slow
@pytest.mark.parametrize("sample", ["etfs", "german_credit", "grocery_baskets"])
@pytest.mark.parametrize("page", ANALYSES)
def test_downloads_do_not_depend_on_the_open_tab(visit, monkeypatch, page, sample):
    downloads = []
    monkeypatch.setattr("finml_app.ui.downloads.render_downloads", downloads.append)
    app = visit(page, data=sample, projection="pca")
    if sample not in SUPPORTED_SAMPLES[page]:
        assert not downloads
        return
    for location in iterate_tabs(app, monkeypatch, [page]):
        assert list(downloads[-1]) == list(downloads[0]), location
    for name, download in downloads[0].items():
        assert not download.make_table().columns.empty, name


@pytest.mark.parametrize("page", ANALYSES)
def test_how_it_works_is_the_manuals_chapter(page):
    assert "When it misleads" in PAGES[page].read_method_text()


def test_the_selection_applies_to_every_page_and_is_in_the_url(visit):
    app = visit("overview", data="etfs")
    app.sidebar.multiselect[0].set_value(["SPY", "TLT", "XLE"]).run()
    app.switch_page("pages/risk.py").run()
    assert list(app.script.variables["risk"].weights.index) == ["SPY", "TLT", "XLE"]
    assert app.query_params["assets"] == ["SPY", "TLT", "XLE"]


def test_another_data_set_starts_with_all_its_own_dates(visit):
    app = visit("overview", start="2015-01-01")
    app.sidebar.selectbox[0].select("etfs").run()
    assert len(app.script.variables["market"].dates) == 2141


@pytest.mark.parametrize("rate", ["0.9", "-1", "nan", "1e999", "many"])
def test_url_cannot_exceed_a_controls_range(visit, rate):
    app = visit("anomalies", alarm_rate=rate, data="nothing", start="soon", detector="<b>")
    assert app.script.variables["alarms"].alarm_rate == 0.01
    assert not app.query_params


def test_dates_in_the_wrong_order_get_a_message(visit):
    assert "no values" in visit("risk", start="2020-01-01", end="2010-01-01").info[0].value


@pytest.mark.parametrize(
    ("data", "page"), [("credit_default", "data"), ("grocery_baskets", "rules")]
)
def test_a_page_that_needs_a_market_links_to_one_that_suits_the_data(visit, data, page):
    app = visit("overview", data=data)
    next(button for button in app.button if button.label.startswith("Open in")).click().run()
    assert app.session_state["query_state"].page == page
    assert app.session_state["query_state"].data_key == data


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_the_next_run_frees_a_page_without_the_garbage_collector(visit, monkeypatch, page):
    references, close = [], Page.close
    monkeypatch.setattr(
        Page, "close", lambda run: references.append(weakref.ref(run)) or close(run)
    )
    app = visit(page)
    gc.disable()
    try:
        app.run().run()
        assert references[-2]() is None
    finally:
        gc.enable()


def test_how_it_works_keeps_the_text_of_a_link_to_the_manual():
    chapter = (ROOT / "docs" / "methods" / "overview.md").read_text(encoding="utf-8")
    label = re.search(r"\[([^]]+)\]\(\.\./", chapter.split("## Reference")[0])[1]
    assert label in PAGES["overview"].read_method_text()
    assert not any(".md" in page.read_method_text() for page in PAGES.values() if page.question)
