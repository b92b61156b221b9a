import numpy as np
import pandas as pd
import pytest

import finml_core as fm

DATES = pd.bdate_range("2015-01-01", "2019-12-31")


def make_prices(dates=DATES, seed=0):
    return pd.Series(
        np.exp(np.random.default_rng(seed).normal(0, 0.01, len(dates)).cumsum()), dates
    )


@pytest.mark.parametrize("listing_date", ["2015-01-01", "2017-01-01", "2019-03-01"])
@pytest.mark.parametrize("rebalance", ["period", "never"])
def test_cash_earns_its_annual_rate_beside_a_seven_day_asset(listing_date, rebalance):
    coin = make_prices(pd.date_range(listing_date, DATES[-1]))
    market = fm.Market(pd.DataFrame({"flat": pd.Series(1.0, DATES), "coin": coin}))
    report = fm.evaluate_portfolio(market, {"flat": 1e-6}, 0.05, rebalance=rebalance)
    by_year = np.log1p(report.returns).groupby(report.returns.index.year).sum()
    np.testing.assert_allclose(by_year, 0.05, rtol=0.04)  # DATES has 261 rows a year, not 252


def test_cash_income_does_not_depend_on_a_later_seven_day_listing():
    coin = make_prices(pd.date_range("2017-01-01", DATES[-1]), seed=1)
    prices = pd.DataFrame({"stock": make_prices(), "coin": coin})
    full, early = (
        fm.evaluate_portfolio(fm.Market(frame), {"stock": 0.5}, 0.05).returns
        for frame in (prices, prices.loc[:"2016", ["stock"]])
    )
    np.testing.assert_allclose(full[early.index], early, atol=1e-15)


def test_notes_state_the_unit_and_an_early_end_of_a_series():
    market = fm.Market(make_prices())
    annual = fm.evaluate_portfolio(market, risk_free=pd.Series(0.02, DATES[:30]))
    per_period = fm.evaluate_portfolio(market, risk_free=pd.Series(1e-4, DATES, name="RF"))
    assert annual.notes == (
        "The risk-free series is read as annual rates, and averages 2.00% a year.",
        "Its last value, of 2015-02-11, is used for all later dates.",
    )
    assert per_period.notes == (
        "The risk-free series is read as returns per period, and averages 2.52% a year.",
    )


def test_the_risk_free_return_is_not_subtracted_twice():
    report = fm.evaluate_portfolio(fm.Market(make_prices()), risk_free=0.0252)
    factors = pd.DataFrame({"MktRF": make_prices(seed=1).pct_change(), "RF": 1e-4})
    total, excess = (
        fm.regress_on_factors(returns, factors)
        for returns in (report.returns, report.excess_returns)
    )
    assert excess.alpha == pytest.approx(total.alpha)


@pytest.mark.parametrize("value", [0.0252, 1e-4])
def test_the_unit_of_a_daily_series_named_rf_follows_from_its_size(value):
    market = fm.Market(make_prices())
    report = fm.evaluate_portfolio(market, risk_free=pd.Series(value, DATES, name="rf"))
    np.testing.assert_allclose(report.excess_returns, report.returns - 1e-4, atol=1e-15)


def test_a_factor_file_supplies_its_bill_returns(stocks):
    industries, market = fm.load_sample("industries"), stocks.select(end="2016")
    expected = fm.evaluate_portfolio(market, risk_free=industries.returns()["RF"])
    actual = fm.evaluate_portfolio(market, risk_free=industries)
    pd.testing.assert_series_equal(actual.statistics, expected.statistics)
    assert actual.notes == expected.notes
