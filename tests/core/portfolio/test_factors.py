import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.regression.rolling import RollingOLS

import finml_core as fm

THREE_FACTORS = ["MktRF", "SMB", "HML"]


@pytest.fixture(scope="module")
def industries():
    return fm.load_sample("industries").returns()


@pytest.fixture(scope="module")
def daily():
    rng = np.random.default_rng(0)
    dates = pd.bdate_range("2010-01-13", "2016-06-15")
    return pd.DataFrame(rng.normal(0, 0.01, (len(dates), 2)), dates, ["A", "B"])


def compound_returns(table, rule):
    return (1 + table).resample(rule).prod() - 1


@pytest.mark.parametrize("form", ["excess", "rf_column", "percent", "market", "periods"])
def test_reference_value_in_each_form_of_the_factors(industries, form):
    returns, factors = industries["S1V5"], industries[[*THREE_FACTORS, "RF"]]
    arguments = {
        "excess": (returns - factors["RF"], factors[THREE_FACTORS]),
        "rf_column": (returns, factors),
        "percent": (returns, (100 * factors).round(2)),
        "market": (returns, fm.Market(factors, "returns")),
        "periods": (returns, factors.to_period("M").to_timestamp()),
    }
    fit = fm.regress_on_factors(*arguments[form])
    assert fit.alpha == pytest.approx(0.00120, abs=5e-6)
    assert fit.annual_alpha == pytest.approx(12 * fit.alpha)
    assert fit.betas.tolist() == pytest.approx([0.96198, 1.085, 0.69507], abs=5e-5)
    first_row = fit.summary.loc["annual_alpha"]
    assert first_row["coefficient"] == pytest.approx(first_row["t"] * first_row["standard_error"])
    assert first_row[["coefficient", "n_periods"]].tolist() == [fit.annual_alpha, len(returns)]


def test_errors_and_rolling_fit_match_statsmodels(industries):
    returns, design = industries["S1V5"], sm.add_constant(industries[THREE_FACTORS])
    fit = fm.regress_on_factors(
        returns, industries[[*THREE_FACTORS, "RF"]], subtract_risk_free=False, window=60
    )
    newey_west = sm.OLS(returns, design).fit(cov_type="HAC", cov_kwds={"maxlags": 24})
    np.testing.assert_allclose(fit.table["coefficient"], newey_west.params)
    np.testing.assert_allclose(fit.table["standard_error"], newey_west.bse, rtol=0.2)
    assert fit.r_squared == pytest.approx(newey_west.rsquared)
    expected = RollingOLS(returns, design, 60).fit(params_only=True).params.dropna()
    np.testing.assert_allclose(fit.rolling, expected, atol=1e-9)
    assert fit.rolling.index.equals(expected.index)


def test_rolling_fit_is_point_in_time(industries):
    full, early = (
        fm.regress_on_factors(table["Enrgy"], table[THREE_FACTORS]).rolling
        for table in (industries, industries.loc[:"1990"])
    )
    pd.testing.assert_frame_equal(full.loc[:"1990"], early)


@pytest.mark.parametrize("rule", ["ME", "MS", "BME", "W-FRI", "W-WED", "QE"])
@pytest.mark.parametrize("coarse_side", ["returns", "factors"])
def test_the_more_frequent_side_is_compounded(daily, rule, coarse_side):
    coarse = compound_returns(daily, rule)
    returns, factors = (coarse, daily) if coarse_side == "returns" else (daily, coarse)
    fit = fm.regress_on_factors(returns["A"], factors)
    assert fit.table["coefficient"].tolist() == pytest.approx([0, 1, 0], abs=1e-10)
    assert len(coarse) - 2 <= len(fit.residuals) <= len(coarse)
    assert fit.residuals.index.isin(coarse.index).all()


def test_partial_and_interrupted_months_are_left_out(daily):
    returns = daily["A"].drop(daily.loc["2012-03-05":"2012-03-23"].index)
    fit = fm.regress_on_factors(returns, compound_returns(daily, "ME"))
    expected = pd.date_range("2010-02", "2016-06", freq="ME").drop("2012-03-31")
    assert fit.residuals.index.tolist() == expected.tolist()


def test_a_return_is_not_paired_with_the_factors_of_a_missing_month(daily):
    monthly = compound_returns(daily, "ME")["A"].drop(["2012-03-31", "2012-04-30"])
    assert fm.regress_on_factors(monthly, daily).r_squared == pytest.approx(1)


def drop_rows(table, share, seed=0):
    """Drop a random ``share`` of the rows but the first two, so that the start is known."""
    is_kept = np.random.default_rng(seed).random(len(table)) > share
    return table[is_kept | (np.arange(len(table)) < 2)]


def compute_spanning_returns(returns, share, seed=0):
    """Return the returns of prices that lack a random ``share`` of the dates."""
    return drop_rows((1 + returns).cumprod(), share, seed).pct_change().iloc[1:]


@pytest.mark.parametrize("share", [0.002, 0.1, 0.4])
@pytest.mark.parametrize("make_gaps", [compute_spanning_returns, drop_rows])
@pytest.mark.parametrize("sides", ["returns", "factors", "both"])
def test_both_sides_cover_the_same_dates_after_a_gap(daily, sides, make_gaps, share):
    returns = daily["A"] if sides == "factors" else make_gaps(daily["A"], share)
    factors = daily if sides == "returns" else make_gaps(daily, share, seed=1)
    fit = fm.regress_on_factors(returns, factors)
    assert fit.table["coefficient"].tolist() == pytest.approx([0, 1, 0], abs=1e-10)
    assert fit.residuals.index.equals(returns.index.intersection(factors.index))


@pytest.mark.parametrize("factor_rule", ["B", "ME"])
def test_a_monthly_return_across_a_missing_price_gets_both_months_of_factors(daily, factor_rule):
    returns = compute_spanning_returns(compound_returns(daily, "ME")["A"], 0.1)
    fit = fm.regress_on_factors(returns, compound_returns(daily, factor_rule))
    assert fit.table["coefficient"].tolist() == pytest.approx([0, 1, 0], abs=1e-10)


@pytest.mark.parametrize("make_gaps", [compute_spanning_returns, drop_rows])
def test_alpha_stays_per_period_with_gaps_and_specific_risk(daily, make_gaps):
    noise = np.random.default_rng(2).normal(0, 0.01, len(daily))
    returns = make_gaps(0.005 + 1.5 * daily["A"] + noise, 0.3)
    fit = fm.regress_on_factors(returns, daily)
    assert fit.alpha == pytest.approx(0.005, abs=0.0007)
    assert fit.betas.tolist() == pytest.approx([1.5, 0], abs=0.08)
    assert fit.periods_per_year == 252


def test_daily_file_in_percent_explains_the_monthly_sample(real_data, industries):
    factors = fm.read_factors(real_data("french_factors_daily.csv"))
    fit = fm.regress_on_factors(industries["MktRF"] + industries["RF"], factors)
    assert fit.betas.to_dict() == pytest.approx({"mktrf": 1, "smb": 0, "hml": 0}, abs=0.01)
    assert abs(fit.annual_alpha) < 0.001


def test_market_factor_is_the_benchmark_less_the_risk_free_rate(stocks):
    factor = fm.compute_market_factor(stocks, risk_free=0.0252)
    expected = stocks.benchmark.pct_change() - 0.0001
    np.testing.assert_allclose(factor["Market"], expected)
    fit = fm.regress_on_factors(stocks.benchmark.pct_change(), factor)
    assert (fit.alpha, fit.betas["Market"], fit.p_value) == pytest.approx((0, 1, 1), abs=1e-12)


def test_invalid_input_names_its_cause(daily, industries):
    cases = {
        "share 0 periods": (daily["A"], industries.loc[:"2000", THREE_FACTORS]),
        "factor C is constant": (daily["A"], daily.assign(C=daily["A"] - daily["B"])),
        "looks like prices": (100 * (1 + daily["A"]).cumprod(), daily),
        "one series": (daily, daily),
        "Index it by date": (daily["A"], daily.reset_index(drop=True)),
        "returns or prices": (daily["A"], fm.load_sample("treasury_yields")),
    }
    for message, arguments in cases.items():
        with pytest.raises(fm.InputError, match=message):
            fm.regress_on_factors(*arguments)
