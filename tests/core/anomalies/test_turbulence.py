import numpy as np
import pandas as pd
import pytest
from scipy import stats

import finml_core as fm
from finml_core.anomalies.point_in_time import list_refit_periods
from finml_core.anomalies.significance import _compute_beta_binomial_tail


def simulate_returns(n_assets, n_periods=1000, **options):
    market = fm.simulate_market(n_assets, n_periods, ohlcv=False, **options)
    return market.returns().iloc[1:].copy()


def as_market(returns):
    return fm.Market(returns, "returns")


def measure_table(returns):
    return fm.measure_turbulence(as_market(returns)).table


def check_returns(returns, detector="zscore"):
    return fm.check_alarms(fm.detect_anomalies(as_market(returns), detector=detector))


def test_a_small_panel_matches_the_mahalanobis_distance_with_missing_assets():
    returns = simulate_returns(8, tail_freedom=None)
    returns.iloc[-3, :2] = np.nan
    past = returns.iloc[list(list_refit_periods(as_market(returns)))[-1][0]]
    table = measure_table(returns)
    for date in returns.index[-5:]:
        move = (returns.loc[date] - past.mean()).dropna()
        known = past[move.index]
        z = move / known.std()
        distance = move @ np.linalg.solve(known.cov(), move) / len(move)
        leading = pd.DataFrame(np.linalg.eigh(past.corr())[1][:, -3:], past.columns).loc[z.index]
        error = np.linalg.lstsq(leading, z, rcond=None)[1][0] / len(z)
        expected = [distance, (z**2).mean(), distance / (z**2).mean(), error]
        assert table.loc[date].iloc[:4].tolist() == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(("n_assets", "n_periods"), [(1, 2000), (30, 900), (300, 400)])
def test_normal_returns_average_one(n_assets, n_periods):
    gaussian_options = {"tail_freedom": None, "volatility_clustering": False, "late_listings": 0.3}
    table = measure_table(simulate_returns(n_assets, n_periods, **gaussian_options))
    assert table["turbulence"].mean() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("n_assets", [10, 60])
def test_turbulence_is_point_in_time(n_assets):
    returns = simulate_returns(n_assets, late_listings=0.5)
    early = returns.iloc[:400].dropna(axis=1, how="all")
    pd.testing.assert_frame_equal(
        measure_table(returns).iloc[:400], measure_table(early), rtol=1e-4
    )


def test_the_factor_model_ignores_the_order_of_assets():
    returns = simulate_returns(80, 400)
    reordered = returns.iloc[:, ::-1] * 0.1
    pd.testing.assert_frame_equal(measure_table(returns), measure_table(reordered), atol=1e-3)


@pytest.mark.parametrize("n_assets", [20, 100])
def test_a_bad_price_ranks_below_a_crash_and_is_named(n_assets):
    returns = simulate_returns(n_assets)
    returns.iloc[600, 3] = 9.0
    returns.iloc[800] = returns.std().median() * np.random.default_rng(0).normal(-6, 3, n_assets)
    scores = measure_table(returns)["turbulence"]
    assert scores.idxmax() == returns.index[800]
    drivers = fm.explain_day(as_market(returns), returns.index[600])
    assert drivers.capped == (drivers.table.index[0],) == (returns.columns[3],)
    assert drivers.table["contribution"].sum() == pytest.approx(scores.iloc[600], rel=1e-4)


def test_crises_have_the_highest_turbulence_in_real_stocks(real_data):
    broad = fm.Market(pd.read_parquet(real_data("sp500_prices.parquet")))
    for market in (fm.load_sample("us_stocks"), broad):
        result = fm.measure_turbulence(market)
        for column in ("turbulence", "score"):
            months = set(result.table[column].nlargest(12).index.strftime("%Y-%m"))
            assert {"2008-10", "2020-03"} <= months
        assert pd.Timestamp("2007-02-23") not in result.select_top_dates(200).index
    assert fm.check_alarms(fm.detect_anomalies(fm.load_sample("us_stocks"))).significant


def test_invalid_inputs_raise_errors():
    returns = simulate_returns(3, 400)
    with pytest.raises(fm.InputError, match="history"):
        measure_table(returns.iloc[:100])
    with pytest.raises(fm.InputError, match="moving"):
        measure_table(returns * 0 + 0.01)
    with pytest.raises(fm.InputError, match="history"):
        fm.explain_day(as_market(returns), returns.index[5])
    with pytest.raises(fm.InputError, match="not a date"):
        fm.explain_day(as_market(returns), "1999-01-01")
    other = fm.measure_turbulence(as_market(returns.iloc[:300]))
    with pytest.raises(fm.InputError, match="another market"):
        fm.check_alarms(fm.detect_anomalies(as_market(returns)), turbulence=other)


def test_the_beta_binomial_tail_matches_scipy():
    k, n, a, b = np.array([3, 20, 40]), np.array([20, 20, 500]), np.ones(3), np.array([9, 2, 60])
    assert _compute_beta_binomial_tail(k, n, a, b) == pytest.approx(
        stats.betabinom.sf(k - 1, n, a, b)
    )


@pytest.mark.parametrize(("n_assets", "runs"), [(1, 10), (20, 10), (200, 2)])
def test_fat_tails_alone_are_not_significant(n_assets, runs):
    false_positives = sum(
        check_returns(simulate_returns(n_assets, seed=seed)).significant for seed in range(runs)
    )
    assert false_positives <= runs // 10


@pytest.mark.parametrize("detector", ["unexplained", "zscore"])
def test_injected_shocks_clusters_and_runs_are_significant(detector):
    returns = simulate_returns(50, 1500)
    dates, assets, signs = returns.index, returns.columns, np.resize([1, -1], 20)
    returns.iloc[900, 7] = 2.0
    returns.iloc[1100, 5:45:2] = 0.15 * signs
    returns.iloc[1300:1320, 30] = 0.25 * signs
    evidence = check_returns(returns, detector)
    assert evidence.extremes.loc[0, ["date", "asset"]].tolist() == [dates[900], assets[7]]
    assert evidence.date_clusters.index.tolist() == [dates[1100]]
    assert evidence.runs["asset"].tolist() == [assets[30]]


def test_an_injected_market_shock_is_significant():
    returns = simulate_returns(50, 1500)
    returns.iloc[1200] = np.random.default_rng(0).normal(0, 0.25, 50)
    assert check_returns(returns).market_days.index.tolist() == [returns.index[1200]]
