import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.portfolio.covariance import COVARIANCE_FORECASTS
from finml_core.portfolio.significance import compare_with_baseline
from tests.helpers import make_ragged_market


@pytest.fixture(scope="module")
def market(stocks):
    return stocks.select(start="2019", assets=["AAPL", "AMD", "JPM", "KO", "XOM"])


def test_weights_use_the_window_that_ends_on_their_date_and_are_held_from_the_next(market):
    comparison = fm.compare_allocations(
        market, "minimum_variance", estimator="sample", long_only=False, cost_bps=30
    )
    weights, returns = comparison.weights["minimum_variance"], market.returns()
    assert list(weights.index) == list(market.dates[504:-1:21])
    expected = np.linalg.solve(returns[22:526].cov(), np.ones(5))
    np.testing.assert_allclose(weights.iloc[1], expected / expected.sum(), atol=1e-6)
    drifted = weights.iloc[0] * market.frame.iloc[525] / market.frame.iloc[504]
    turnover = abs(weights.iloc[1] - drifted / drifted.sum()).sum()
    assert comparison.turnover.iloc[1].item() == pytest.approx(turnover)
    assert comparison.returns.loc[market.dates[526]].item() == pytest.approx(
        weights.iloc[1] @ returns.iloc[526] - 0.003 * turnover
    )


@pytest.mark.parametrize("estimator", COVARIANCE_FORECASTS)
def test_weights_and_returns_are_point_in_time(estimator):
    frame = make_ragged_market(n_periods=400).frame.copy()
    frame.iloc[297:, 1] = np.nan
    options = {"estimator": estimator, "window": 100, "rebalance_every": 50, "max_weight": 0.4}
    full = fm.compare_allocations(fm.Market(frame), **options)
    earlier = fm.compare_allocations(fm.Market(frame[:301]), **options)
    pd.testing.assert_frame_equal(earlier.returns, full.returns[:200], check_freq=False)
    for method, weights in full.weights.items():
        expected = pd.concat([earlier.weights[method], earlier.current_weights[[method]].T])
        np.testing.assert_allclose(
            weights[:5], expected.reindex(columns=weights.columns), atol=1e-12
        )
        assert not weights.iloc[4:, 1].any()


def test_own_weights_share_the_dates_and_costs_of_the_methods(market):
    comparison = fm.compare_allocations(market, ["equal"], weights=[0.2] * 5, start="2022")
    np.testing.assert_allclose(comparison.returns["own"], comparison.returns["equal"])
    assert comparison.returns.index[0] == pd.Timestamp("2022-01-04")
    assert not comparison.significant


def test_monthly_defaults_hold_no_factors():
    industries = fm.load_sample("industries").select(start="2010")
    comparison = fm.compare_allocations(industries, ["equal"], risk_free="RF", cost_bps=0)
    expected = industries.frame[industries.investable_assets].mean(axis=1)[60:]
    np.testing.assert_allclose(comparison.returns["equal"], expected)
    excess = expected - industries.frame["RF"][60:]
    sharpe_ratio = excess.mean() / excess.std() * 12**0.5
    assert comparison.statistics.loc["equal", "sharpe_ratio"] == pytest.approx(sharpe_ratio)


def test_estimators_are_compared_by_their_minimum_variance_portfolios(market):
    options = {"rebalance_every": 126, "long_only": False}
    expected = fm.compare_allocations(
        market, ["minimum_variance"], estimator="ewma", cost_bps=0, **options
    )
    comparison = fm.compare_estimators(market, **options)
    np.testing.assert_allclose(comparison.returns["ewma"], expected.returns["minimum_variance"])
    assert list(comparison.tests.index) == ["sample", "ewma", "ledoit_wolf", "denoised"]


def test_planted_differences_pass_and_others_do_not():
    rng = np.random.default_rng(0)
    base = rng.normal(0.0003, 0.01, 2520)
    returns = pd.DataFrame(
        {"base": base, "half": base / 2, "gain": base + rng.normal(0.0004, 0.001, 2520)}
    )
    tests = compare_with_baseline(returns, "base", 252)
    assert tests.loc["half", "volatility_change"] == pytest.approx(-0.5)
    assert tests.loc["gain", "alpha"] == pytest.approx(0.1, abs=0.015)
    ratios = returns.mean() / returns.std() * 252**0.5
    assert tests.loc["gain", "sharpe_difference"] == pytest.approx(ratios["gain"] - ratios["base"])
    passes = tests.filter(like="p_value") <= 0.05
    assert passes.loc["half"].tolist() == [False, True, False]
    assert passes.loc["gain", ["sharpe_p_value", "alpha_p_value"]].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["maximum_sharpe"]}, "The choices are"),
        ({"methods": []}, "empty"),
        ({"max_weight": 0.1}, "at least 0.2"),
        ({"window": 2000}, "window of 2,000"),
    ],
)
def test_invalid_options_are_named(market, options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.compare_allocations(market, **options)


def test_a_walk_in_threads_equals_one_in_turn(stocks, monkeypatch):
    market = stocks.select(start="2020-06")
    expected = fm.compare_allocations(market).returns
    monkeypatch.setattr("finml_core.portfolio.walk._MIN_PARALLEL_ASSETS", 2)
    pd.testing.assert_frame_equal(fm.compare_allocations(market).returns, expected)
