import pandas as pd

import finml_core as fm
from finml_app.analyses.overview.text import format_portfolio_summary, summarize_growth_check
from finml_core.stats.inference import TTestResult
from tests.helpers import make_prices


def test_summary_states_the_annual_figures():
    # Returns of 0.2, −0.5 and 1.0167 have mean 0.23889 and standard deviation 0.75908.
    market = fm.Market(make_prices(A=[100, 120, 60, 121]), periods_per_year=1.5)
    summary = format_portfolio_summary(
        fm.summarize_market(market), fm.evaluate_portfolio(market), "Equal weights"
    )
    assert summary == (
        "A returned **10.0% a year**, with volatility **93.0%**, Sharpe ratio **0.39** "
        "and max drawdown **50.0%**."
    )


def test_summary_names_the_best_and_worst_assets():
    prices = make_prices(A=[100, 90, 121], B=[100, 101, 100], C=[100, 95, 64])
    market = fm.Market(prices, periods_per_year=1)
    summary = format_portfolio_summary(
        fm.summarize_market(market), fm.evaluate_portfolio(market), "Equal weights"
    )
    assert summary.endswith("**A** (10.0% a year), and the worst **C** (−20.0%).")


def test_a_short_history_is_not_the_best_asset():
    prices = make_prices(
        A=[100, 90, 95, 99, 146.41], B=[100, 99, 98, 97, 100], C=[None, None, None, 10, 30]
    )
    market = fm.Market(prices, periods_per_year=1)
    summary = format_portfolio_summary(
        fm.summarize_market(market), fm.evaluate_portfolio(market), "Equal weights"
    )
    assert "Short histories aside, the best asset was **A** (10.0% a year)" in summary


def test_growth_check_states_the_interval_of_the_annual_return():
    # The 97.5% quantile of t with 10 degrees of freedom is 2.228: exp(0.1 ± 0.04456) − 1.
    growth = fm.GrowthCheck(TTestResult(0.1, 0.02, 10), pd.Series({"A": 0.01, "B": 0.5}))
    summary = summarize_growth_check(growth)
    assert summary.is_significant
    assert "5.7% to 15.6% a year. The growth of A differs" in summary.detail


def test_growth_check_mentions_survivorship_only_if_no_asset_ended(stocks):
    assert "among survivors" in summarize_growth_check(fm.check_growth(stocks)).headline
    frame = stocks.frame.copy()
    frame.loc["2018":, "GE"] = None
    assert "surviv" not in summarize_growth_check(fm.check_growth(fm.Market(frame))).to_markdown()
