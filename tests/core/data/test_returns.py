"""An asset's annual figures depend only on its dates and values."""

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.data.calendar import infer_periods_per_year
from finml_core.explore.performance import PORTFOLIO

FIGURES = ["annual_return", "annual_volatility", "max_drawdown", "final_value"]
HOURS = pd.date_range("2022-01-03", "2023-12-29", freq="h")
FX_HOURS = HOURS[
    (HOURS.day_of_week < 4)
    | ((HOURS.day_of_week == 4) & (HOURS.hour < 22))
    | ((HOURS.day_of_week == 6) & (HOURS.hour >= 22))
]


def make_week(weekmask, start="2016-01-01", end="2021-12-31"):
    return pd.bdate_range(start, end, freq="C", weekmask=weekmask)


def make_walk(dates, name="NEW", seed=0):
    steps = np.random.default_rng(seed).normal(
        0.3 / len(dates), 0.3 / len(dates) ** 0.5, len(dates)
    )
    return pd.Series(np.exp(steps.cumsum()), dates, name=name)


def summarize_frame(frame, kind="prices", **options):
    return fm.summarize_market(fm.Market(frame, kind, **options)).table


def join_columns(*parts):
    return pd.concat(parts, axis=1, sort=True)


NEIGHBOURS = {
    "late coin": pd.date_range("2020-04-10", "2022-12-28"),
    "very late coin": pd.date_range("2022-11-01", "2022-12-28"),
    "delisted coin": pd.date_range("2013-01-01", "2015-06-01"),
    "longer coin": pd.date_range("2011-01-01", "2023-06-01"),
    "monthly": pd.date_range("2013-01-31", "2022-11-30", freq="ME"),
    "Sunday to Thursday": make_week("1111001", "2013-01-02", "2022-12-28"),
    "six days": make_week("1111110", "2013-01-02", "2022-12-28"),
}


@pytest.fixture(scope="module")
def pair(stocks):
    return stocks.frame.loc["2013":, ["AAPL", "KO"]]


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (make_week("1111100"), 252),
        (make_week("1111001"), 252),
        (make_week("1111001", end="2018-12-31").append(make_week("1111100", "2019-01-01")), 252),
        (make_week("1111110"), 313),
        (make_week("1111110").delete(slice(None, None, 28)), 302),
        (make_week("1111100")[:3], 252),
        (FX_HOURS, 6260),
        (HOURS[(HOURS.day_of_week < 5) & (HOURS.hour > 9) & (HOURS.hour < 17)], 7 * 252),
        (pd.date_range("2010", periods=50, freq="SMS"), 24),
        (pd.date_range("2010", periods=50, freq="2W"), 26),
        (pd.date_range("2010", periods=50, freq="2ME"), 6),
        (pd.date_range("1900", periods=12, freq="10YE"), 0.1),
    ],
)
def test_conventional_frequency(dates, expected):
    assert infer_periods_per_year(dates) == expected


@pytest.mark.parametrize(
    "dates",
    [
        FX_HOURS,
        make_week("1111110"),
        make_week("1111001"),
        make_week("1010100"),
        make_week("1111100")[np.random.default_rng(0).random(1566) < 0.8],
        pd.date_range("2010", "2015", freq="W").append(make_week("1111100", "2015-01-05")),
    ],
)
def test_annual_figures_follow_elapsed_time(dates):
    prices = make_walk(dates)
    row, years = (
        summarize_frame(prices).loc["NEW"],
        (dates[-1] - dates[0]) / pd.Timedelta(days=365.25),
    )
    assert row.annual_return == pytest.approx((prices.iloc[-1] / prices.iloc[0]) ** (1 / years) - 1)
    expected_volatility = prices.pct_change().std() * np.sqrt(len(dates) / years)
    assert row.annual_volatility == pytest.approx(expected_volatility, rel=0.02)


@pytest.mark.parametrize("kind", ["prices", "returns"])
@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_figures_do_not_depend_on_neighbours(pair, neighbour, kind):
    other = make_walk(NEIGHBOURS[neighbour])
    if kind == "returns":
        pair, other = pair.pct_change().iloc[1:], other.pct_change().iloc[1:]
    alone, market = fm.Market(pair, kind), fm.Market(join_columns(pair, other), kind)
    expected = (
        join_columns(summarize_frame(pair, kind).T, summarize_frame(other, kind).T)
        .T[FIGURES]
        .astype(float)
    )
    np.testing.assert_allclose(fm.summarize_market(market).table[FIGURES], expected)
    assert market.select(assets=["AAPL"]).periods_per_year == 252
    assert market.select(start="2014", end="2019").asset_periods_per_year["AAPL"] == 252

    risk = fm.decompose_risk(market)
    for asset, volatility in expected["annual_volatility"].items():
        assert risk.with_weights({asset: 1}).annual_volatility == pytest.approx(volatility)
    weights = {"AAPL": 0.5, "KO": 0.5}
    assert risk.with_weights(weights).annual_volatility == pytest.approx(
        fm.decompose_risk(alone, weights).annual_volatility, rel=0.005
    )
    names = ["volatility_21", "cash_excess_return_21"]
    mixed, single = (fm.compute_features(m, names=names, risk_free=0.03) for m in (market, alone))
    for name in names:
        np.testing.assert_allclose(mixed[name]["AAPL"].dropna(), single[name]["AAPL"].dropna())
    assert "AAPL" not in set(fm.check_health(market).findings["asset"])


def test_portfolio_of_mixed_calendars_is_annualized_by_elapsed_time(pair):
    market = fm.Market(join_columns(pair, make_walk(NEIGHBOURS["late coin"])))
    references = fm.summarize_market(market).references
    row, years = references.table.loc[PORTFOLIO], (pair.index[-1] - pair.index[0]).days / 365.25
    assert row.annual_return == pytest.approx(row.final_value ** (1 / years) - 1)
    realized_variance = (references.returns[PORTFOLIO] ** 2).sum() / years
    assert row.annual_volatility == pytest.approx(realized_variance**0.5, rel=0.01)
    assert np.expm1(fm.check_growth(market).growth.mean) == pytest.approx(row.annual_return)


def test_monthly_series_keeps_its_correlation_with_daily_ones(pair):
    monthly = pair["AAPL"].resample("ME").last().iloc[:-1].rename("MONTHLY")
    risk = fm.decompose_risk(fm.Market(join_columns(pair, monthly)))
    correlation = risk.covariance / np.outer(risk.volatility, risk.volatility)
    assert correlation.loc["AAPL", "MONTHLY"] > 0.9
    assert np.linalg.eigvalsh(correlation)[0] > -1e-12


def test_long_gap_changes_neither_return_nor_volatility(pair):
    with_gap = pair.drop(pair.loc["2017":"2018"].index)
    row = summarize_frame(with_gap).loc["AAPL"]
    returns = with_gap["AAPL"].pct_change().drop(pd.Timestamp("2019-01-02"))
    assert row.annual_return == pytest.approx(summarize_frame(pair).annual_return["AAPL"])
    assert row.annual_volatility == pytest.approx(returns.std() * 252**0.5)
    risk = fm.decompose_risk(fm.Market(with_gap), {"AAPL": 1})
    assert risk.annual_volatility == pytest.approx(row.annual_volatility)
    feature = fm.compute_features(fm.Market(with_gap), names=["volatility_21"])["volatility_21"]
    assert feature.loc["2019-01-02", "AAPL"] < 1.1 * feature.loc["2016-12-30", "AAPL"]


@pytest.mark.parametrize(("frequency", "periods"), [("ME", 12), ("B", 261)])
def test_missing_returns_do_not_count_as_time_held(frequency, periods):
    dates = pd.date_range("2010", "2020", freq=frequency)
    returns = pd.Series(1.1 ** (1 / periods) - 1, dates[dates.year != 2014], name="A")
    assert summarize_frame(returns, "returns").annual_return["A"] == pytest.approx(0.1, abs=2e-4)
    yearly = fm.summarize_market(fm.Market(returns, "returns").resample("yearly"))
    assert yearly.table.annual_return["A"] == pytest.approx(0.1, abs=2e-4)


@pytest.mark.parametrize("kind", ["prices", "returns"])
@pytest.mark.parametrize("frequency", ["weekly", "monthly", "yearly"])
def test_resampling_keeps_the_annual_return(pair, frequency, kind):
    frame = pair.loc["2013-05-14":"2021-02-02"].copy()
    frame.loc["2019-03-06":, "KO"] = np.nan
    frame = frame if kind == "prices" else frame.pct_change().iloc[1:]
    market = fm.Market(frame, kind, benchmark="KO")
    daily, resampled = map(fm.summarize_market, (market, market.resample(frequency).select()))
    columns = ["annual_return", "final_value"]
    np.testing.assert_allclose(resampled.table[columns], daily.table[columns])
    np.testing.assert_allclose(resampled.references.table[columns][1:], daily.table[columns][1:])
    single = fm.summarize_market(market.resample(frequency).select(assets=["AAPL"]))
    np.testing.assert_allclose(single.references.table[columns][:1], daily.table[columns][:1])


def test_selecting_dates_after_resampling_resets_the_holding_period(pair):
    monthly = fm.Market(pair).resample("monthly").select(start="2015", end="2019")
    np.testing.assert_allclose(
        fm.summarize_market(monthly).table[FIGURES], summarize_frame(monthly.frame)[FIGURES]
    )


def test_declared_frequency_applies_to_the_nearest_calendar(pair):
    market = fm.Market(
        join_columns(pair, make_walk(NEIGHBOURS["longer coin"])), periods_per_year=250
    )
    assert market.asset_periods_per_year.tolist() == [250, 250, 365]
    assert market.select(assets=["KO"], start="2015").asset_periods_per_year["KO"] == 250
    assert market.select(assets=["NEW"]).periods_per_year == 365


def test_final_zero_is_a_total_loss(pair):
    frame = pair.copy()
    frame.loc["2021-01-06":, "AAPL"] = 0
    market = fm.Market(frame)
    for variant in (market, market.resample("monthly")):
        row = fm.summarize_market(variant).table.loc["AAPL"]
        assert (row.final_value, row.annual_return, row.max_drawdown) == (0, -1, -1)
    portfolio, returns = (
        fm.summarize_market(market).references.returns[PORTFOLIO],
        pair.pct_change(),
    )
    assert portfolio["2021-01-06"] == pytest.approx((returns.KO["2021-01-06"] - 1) / 2)
    np.testing.assert_allclose(portfolio["2021-01-07":], returns.KO["2021-01-07":])
    check = fm.check_growth(market)
    assert (check.total_losses, check.survivors_only) == (("AAPL",), False)
    assert fm.check_growth(fm.Market(pair)).survivors_only
    mixed = fm.Market(join_columns(frame, make_walk(NEIGHBOURS["late coin"])))
    (detail,) = fm.check_health(mixed).findings["detail"]
    assert "total loss" in detail
    assert fm.map_coverage(mixed).missing == 0


def test_factors_and_the_bill_rate_are_not_held():
    market = fm.load_sample("industries")
    assert market.factors == ("MktRF", "SMB", "HML", "Mom", "RF")
    final_value = fm.summarize_market(market).references.table.final_value[PORTFOLIO]
    assert final_value == pytest.approx(2867, abs=0.5)
    subset = market.select(assets=["RF", "Money", "Utils"])
    weights = fm.decompose_risk(subset, "inverse_volatility").weights
    assert (weights["RF"], weights.sum()) == (0, pytest.approx(1))
    assert "RF" not in fm.check_growth(subset).p_values
    tickers = market.frame[["RF", "Mom", "Money"]].set_axis(["RF", "CMA", "JPM"], axis=1)
    assert fm.Market(tickers, "returns").factors == ()
