import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import finml_core as fm
from finml_core.signals import sample


@pytest.fixture(scope="module")
def panel():
    """A market whose next return depends on `driver`, and a `proxy` that correlates with it."""
    rng = np.random.default_rng(0)
    dates, assets = pd.bdate_range("2020-01-01", periods=400), [f"A{i}" for i in range(36)]
    driver, noise, errors = (pd.DataFrame(rng.normal(size=(400, 36)), dates, assets) for _ in "abc")
    returns = (0.005 * driver.shift() + 0.01 * errors).fillna(0)
    market = fm.Market((1 + returns).cumprod(), sectors=dict(zip(assets, "xyz" * 12, strict=True)))
    return market, driver, driver + noise


@pytest.fixture(scope="module")
def result(panel):
    return fm.evaluate_signal(panel[0], panel[1], horizon=1)


def test_quantile_summary_matches_pandas(panel):
    market, driver, _ = panel
    table = fm.summarize_quantiles(fm.evaluate_signal(market, driver, horizon=1, n_quantiles=4))
    returns, ranks = market.frame.pct_change().shift(-1), driver.rank(axis=1)
    low, high = (returns[members].mean(axis=1) for members in (ranks <= 9, ranks > 27))
    expected = [low.mean(), high.mean(), (high - low).mean()]
    assert table.loc[["1", "4", "High less low"], "forward_return"].tolist() == pytest.approx(
        expected
    )
    assert table["standard_error"].iloc[-1] == pytest.approx((high - low).sem(), rel=0.3)


def test_comparison_finds_the_driver_and_counts_every_signal_as_a_trial(panel, result):
    market, driver, _ = panel
    stale = fm.evaluate_signal(market, driver.shift(5), horizon=1)
    factors = market.frame.pct_change().mean(axis=1).dropna().to_frame("market")
    table = fm.compare_signals([result, stale], factors=factors)
    assert table["significant"].tolist() == [True, False]
    assert table["n_trials"].tolist() == [2, 2]
    returns = result.long_short_returns
    fit = sm.OLS(returns, sm.add_constant(factors.loc[returns.index])).fit()
    assert table["annual_alpha"].iloc[0] == pytest.approx(252 * fit.params["const"])
    assert table["gross_return"].iloc[0] == pytest.approx(252 * returns.mean())
    with pytest.raises(fm.InputError, match="a list"):
        fm.compare_signals(result)


def test_decay_matches_pandas(panel, result):
    market, driver, _ = panel
    decay = fm.compute_ic_decay(result)["rank_ic"]
    forward = {
        ("horizon", 5): market.frame.pct_change(5).shift(-5),
        ("delay", 5): market.frame.pct_change().shift(-6),
    }
    for key, returns in forward.items():
        ranks = returns.dropna().rank(axis=1)
        assert decay[key] == pytest.approx(ranks.corrwith(driver.rank(axis=1), axis=1).mean())
    assert decay["delay", 0] == pytest.approx(result.mean_rank_ic)


def test_years_and_sectors_add_up(panel, result):
    years, sectors = fm.split_signal_by_year(result), fm.split_signal_by_sector(result)
    assert years.index.tolist() == [2020, 2021]
    assert (1 + years["net"]).prod() == pytest.approx((1 + result.net_returns).prod())
    assert sectors["contribution"].sum() == pytest.approx(252 * result.long_short_returns.mean())
    members = panel[0].select(assets=panel[0].assets[::3])
    expected = fm.evaluate_signal(members, panel[1], horizon=1).mean_rank_ic
    assert sectors.loc["x", "rank_ic"] == pytest.approx(expected)


def test_costs_match_separate_evaluations(panel, result):
    expected = fm.evaluate_signal(panel[0], panel[1], horizon=1, cost_bps=50).statistics.loc["net"]
    actual = fm.compare_signal_costs(result).loc[50]
    assert actual.tolist() == pytest.approx(expected[actual.index].tolist())


@pytest.mark.parametrize("reverse", [False, True])
def test_latest_ranking_ignores_the_delay(panel, reverse):
    market, driver, _ = panel
    ranking = fm.rank_latest_signal(fm.evaluate_signal(market, driver, delay=5, reverse=reverse))
    expected = driver.iloc[-1].sort_values(ascending=reverse)
    assert ranking["signal"].to_dict() == expected.to_dict()
    assert ranking.index.tolist() == expected.index.tolist()
    assert ranking["quantile"].tolist() == (pd.qcut(range(36), 5, False) + 1).tolist()[::-1]


@pytest.mark.parametrize("method", ["conditional", "independent"])
def test_double_sort_matches_pandas(panel, method):
    market, driver, proxy = panel
    result = fm.evaluate_signal(market, proxy, horizon=1, start=market.dates[-25])
    sort = fm.double_sort_signal(result, driver, n_quantiles=3, method=method)
    forward = market.returns().shift(-1)[-25:-1]
    rows = pd.DataFrame({"y": forward.stack()}).assign(x=proxy.stack(), control=driver.stack())
    rows["date"] = rows.index.get_level_values(0)
    rows = rows.reset_index(drop=True)
    rows["row"] = rows.groupby("date")["control"].transform(pd.qcut, 3, False)
    keys = ["date", "row"] if method == "conditional" else "date"
    rows["column"] = rows.groupby(keys)["x"].transform(pd.qcut, 3, False)
    expected = rows.groupby(["row", "column", "date"])["y"].mean().groupby(["row", "column"]).mean()
    np.testing.assert_allclose(sort.returns.stack(), expected)


def test_a_control_removes_most_of_a_proxy_spread(panel):
    market, driver, proxy = panel
    proxy_spread, driver_spread = (
        fm.double_sort_signal(fm.evaluate_signal(market, signal, horizon=1), control).spreads
        for signal, control in ((proxy, driver), (driver, proxy))
    )
    assert driver_spread.loc["Average", "low"] > 3 * proxy_spread.loc["Average", "spread"]


@pytest.mark.parametrize("scaling", ["none", "z", "rank"])
def test_fama_macbeth_slopes_match_statsmodels(panel, scaling):
    market, driver, proxy = panel
    proxy = proxy.assign(A0=np.nan)
    fit = fm.regress_fama_macbeth(market, {"d": driver, "p": proxy}, horizon=3, scaling=scaling)
    x = pd.DataFrame({"d": driver.iloc[7], "p": proxy.iloc[7]}).dropna()
    x = x.rank() if scaling == "rank" else x
    x = x if scaling == "none" else x / x.std()
    y = (market.frame.iloc[10] / market.frame.iloc[7] - 1)[x.index]
    np.testing.assert_allclose(fit.slopes.iloc[7], sm.OLS(y, sm.add_constant(x)).fit().params[1:])
    np.testing.assert_allclose(fit.table["slope"], fit.slopes.mean())


def test_fama_macbeth_separates_the_driver_from_its_proxy(panel):
    market, driver, proxy = panel
    table = fm.regress_fama_macbeth(market, [driver, proxy], horizon=1, scaling="none").table
    assert table["slope"].tolist() == pytest.approx([0.005, 0], abs=3e-4)
    assert table["univariate_slope"].tolist() == pytest.approx([0.005, 0.0025], abs=3e-4)
    assert (table["adjusted_p_value"] < 0.05).tolist() == [True, False]
    with pytest.raises(fm.InputError, match="follows from the others"):
        fm.regress_fama_macbeth(market, ["return_21", "log_return_21"])


def test_a_large_panel_is_sampled_on_a_subset_of_the_same_dates(panel, monkeypatch):
    market, driver, proxy = panel
    full = fm.regress_fama_macbeth(market, [driver, proxy], horizon=5).slopes
    monkeypatch.setattr(sample, "MAX_SAMPLED_CELLS", market.frame.size // 3)
    fit = fm.regress_fama_macbeth(market, [driver, proxy], horizon=5)
    pd.testing.assert_frame_equal(fit.slopes, full[::3])
    assert "every 3 days" in fit.notes[0]
