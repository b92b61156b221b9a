import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_app.analyses.portfolio import charts, text
from finml_app.analyses.portfolio.tail_risk.text import summarize_backtest
from finml_app.export.report import build_report_table
from finml_app.page_registry import PAGES
from finml_app.ui import downloads
from finml_core.portfolio.factors import list_factor_names
from finml_core.portfolio.risk_free import find_bill_column
from tests.app.helpers import upload_file

QUERY = {"start": "2021-01-01", "assets": ["AAPL", "KO", "XOM"]}


def get_text(app):
    return " ".join(element.value for element in app.markdown)


def click_button(app, label):
    next(button for button in app.button if button.label == label).click().run()
    assert not app.exception
    assert not app.error


def test_the_answer_and_verdict_state_the_reference_values(stocks):
    report = fm.evaluate_portfolio(stocks)
    tail = fm.forecast_tail_risk(stocks, method="historical", window=3269)
    answer = text.format_portfolio_summary(report, tail)
    assert "**15.7%** a year, against 9.7% for" in answer
    assert "drawdown of **32%**" in answer
    assert "1 day in 100 loses more than **3.1%**" in answer
    assert (
        "ratio is 0.92 (95% interval 0.39 to 1.46"
        in text.summarize_performance_tests(report).detail
    )
    verdict = summarize_backtest(
        fm.backtest_value_at_risk(report.returns, method="historical"), "day"
    )
    assert "understated" in verdict.headline
    assert "46 breaches in 3,019 days (1.52%), against 30.2 expected" in verdict.detail


@pytest.mark.parametrize(
    ("mean", "row_count", "phrase"),
    [(0, 100, "too little evidence"), (0, 30_000, "evidence is against"), (-0.004, 500, "trailed")],
)
def test_the_verdict_tells_evidence_against_from_too_little(mean, row_count, phrase):
    noise = np.random.default_rng(0).normal(0, 0.01, row_count)
    returns = pd.Series(noise - noise.mean() + mean, pd.bdate_range("1900", periods=row_count))
    report = fm.evaluate_portfolio(fm.Market(returns, "returns"))
    assert phrase in text.summarize_performance_tests(report).headline


@pytest.mark.slow
def test_an_adopted_allocation_reaches_risk_and_can_be_undone(visit):
    app = visit("portfolio", tab="allocations", **QUERY)
    expected = app.script.variables["allocations"].current_weights["minimum_variance"]
    click_button(app, "Use these weights")
    np.testing.assert_allclose(app.script.variables["report"].weights, expected[expected != 0])
    assert "own" in app.script.variables["allocations"].returns
    app.switch_page(PAGES["risk"].script).run()
    np.testing.assert_allclose(app.script.variables["held"].weights, expected)
    app.switch_page(PAGES["portfolio"].script).run()
    click_button(app, "Undo")
    np.testing.assert_allclose(app.script.variables["report"].weights, [1 / 3] * 3)


def test_a_significant_sharpe_ratio_is_qualified_only_among_survivors(stocks):
    report = fm.evaluate_portfolio(stocks.replace(benchmark=None))
    verdict = text.summarize_performance_tests(report, has_only_survivors=True)
    assert verdict.detail.count("survivorship") == 1
    assert "survivorship" not in text.summarize_performance_tests(report).detail


def test_bars_of_losses_start_with_the_largest():
    losses = pd.Series({"A": -0.01, "B": -0.10, "C": 0.02})
    assert list(charts.plot_signed_bars(losses, "", "").data[0].y) == ["B", "A", "C"]


@pytest.mark.slow
def test_the_report_has_the_chosen_factors_while_their_tab_is_closed(visit, monkeypatch):
    tables = {}

    def record_table(title, *args):
        tables[title] = build_report_table(title, *args)
        return tables[title]

    monkeypatch.setattr("finml_app.ui.page.build_report_table", record_table)
    app = visit("portfolio", factors="industries", start="2010-01-01", assets=["AAPL", "KO"])
    app.session_state["share"] = True
    click_button(app.run(), "Build report")
    factor_count = len(list_factor_names(fm.load_sample("industries")))
    assert tables["Alpha and factor exposures"].row_count == 1 + factor_count


def test_earlier_rows_warm_up_the_backtest_and_supply_the_crises(visit):
    app = visit("portfolio", tab="var", **QUERY)
    variables = app.script.variables
    assert variables["filtered"].returns.index[0] == pd.Timestamp("2021-01-04")
    assert f"value at risk is **{variables['tail'].value_at_risk:.2%}**" in get_text(app)
    app = visit("portfolio", tab="stress", **QUERY)
    loss = app.script.variables["crises"].table.loc["Covid-19 crash", "return"]
    assert f"**Covid-19 crash**, with a return of **−{-loss:.1%}**" in get_text(app)


@pytest.mark.slow
def test_the_link_to_models_forecasts_the_portfolios_volatility(visit):
    app = visit("portfolio", tab="var", **QUERY)
    expected = app.script.variables["report"].returns
    click_button(app, "Forecast its volatility on Models")
    assert "volatility" in app.script.to_source()
    reports = [v for v in app.script.variables.values() if isinstance(v, fm.PortfolioReport)]
    np.testing.assert_allclose(reports[0].returns[expected.index], expected)


@pytest.mark.slow
def test_a_short_file_of_one_funds_monthly_returns_is_a_portfolio(visit):
    returns = pd.Series(np.random.default_rng(0).normal(0.01, 0.03, 60), name="Fund return")
    returns.index = pd.date_range("2013-01-31", periods=60, freq="ME", name="Date")
    app = upload_file(visit("portfolio", **QUERY), "fund.csv", returns.to_csv())
    assert f"**{(1 + returns).prod() ** 0.2 - 1:.1%}** a year" in get_text(app)
    assert "1 month in 20" in get_text(app)
    assert "Allocations" not in [tab.label for tab in app.tabs]


@pytest.mark.slow
def test_every_download_is_written_while_its_tab_is_closed(visit, monkeypatch):
    registered = {}
    monkeypatch.setattr(downloads, "render_downloads", registered.update)
    visit("portfolio", **QUERY)
    write = downloads.TABLE_FORMATS["CSV"][0]
    files = {name: write(item.make_table(), item.columns) for name, item in registered.items()}
    assert b"expected_shortfall" in files["Value at risk by date"]
    assert len(registered["Value at risk backtest"].make_table()["kupiec"].dropna()) == 3
    assert b"Hierarchical risk parity" in files["Allocations by date"]
    assert b"Dynamic shrinkage" in files["Estimators"]
    assert b"XOM" in files["Shock"]
    assert all(len(data.splitlines()) > 1 for data in files.values())


@pytest.mark.parametrize("kind", ["prices", "returns"])
def test_the_ticker_rf_is_not_taken_for_the_risk_free_asset(stocks, kind):
    frame = (stocks.frame if kind == "prices" else stocks.returns()).rename(columns={"BAC": "RF"})
    assert find_bill_column(fm.Market(frame, kind)) is None
    assert "RF" in list_factor_names(fm.Market(frame, kind))
    assert find_bill_column(fm.load_sample("industries")) == "RF"


@pytest.mark.slow
def test_a_factor_file_supplies_the_automatic_risk_free_rate(visit):
    factors = fm.load_sample("industries").returns()[["MktRF", "SMB", "HML", "RF"]]
    app = visit("portfolio", tab="factors", factors="file", end="2007-12-31", assets=["KO", "XOM"])
    upload_file(app, "factors.csv", factors.to_csv(), uploader=app.main.file_uploader[0])
    report = app.script.variables["report"]
    annual_rate = 252 * (report.returns - report.excess_returns).mean()
    assert annual_rate == pytest.approx(12 * factors["RF"]["2005":"2007"].mean(), abs=0.002)


@pytest.mark.parametrize(("max_assets", "period_count"), [(3, 21), (2, 63)])
def test_a_broad_market_is_rebalanced_quarterly(visit, monkeypatch, max_assets, period_count):
    monkeypatch.setattr(
        "finml_app.analyses.portfolio.allocations.view._MAX_MONTHLY_ASSETS", max_assets
    )
    app = visit("portfolio", tab="allocations", **QUERY)
    assert app.script.variables["allocations"].rebalance_every == period_count
