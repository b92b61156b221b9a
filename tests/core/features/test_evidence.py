import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import Lasso
from sklearn.metrics import mutual_info_score

import finml_core as fm
from finml_core.features.evidence.correlation import check_features
from finml_core.features.evidence.information import measure_information
from finml_core.features.evidence.lasso import compute_lasso_path, select_features
from finml_core.features.evidence.profile import profile_feature
from finml_core.features.evidence.ranks import rank_expanding, rank_last_axis
from finml_core.features.evidence.redundancy import relate_features
from finml_core.features.targets import find_outcome_rows, future_values

FEATURE_NAMES = ["return_1", "return_21", "return_252", "drawdown", "zscore_63", "volatility_21"]
INDEPENDENT_ASSETS = {"market_volatility": 0, "sector_volatility": 0}


def make_market(returns):
    dates = pd.bdate_range("2000-01-03", periods=len(returns))
    return fm.Market(100 * np.exp(pd.DataFrame(returns, dates).cumsum()))


def run_tests(market, target="return", horizon=None, names=FEATURE_NAMES):
    return check_features(fm.compute_features(market, names=names), target, horizon)


def simulate_prices(*size, **options):
    return fm.simulate_market(*size, ohlcv=False, **options)


def simulate_autoregression(step, size, seed=0):
    """Returns that are noise plus a function of the return before."""
    values = np.random.default_rng(seed).normal(size=size)
    for day in range(1, len(values)):
        values[day] += step(values[day - 1])
    return values / 100


@pytest.fixture(scope="module")
def autoregression():
    market = make_market(simulate_autoregression(lambda last: 0.3 * last, (4000, 5)))
    return run_tests(
        market, horizon=1, names=["return_1", "log_return_1", "reversal_1", *FEATURE_NAMES[1:]]
    )


def test_target_horizon_counts_observed_dates():
    dates = pd.bdate_range("2020-01-06", periods=5)
    market = fm.Market(pd.Series([100, 110, np.nan, 99, 120], dates, name="A"))
    up, down, back = np.log([1.1, 0.9, 120 / 99])
    gap = [np.nan] * 3
    expected = {
        "return": [up + down, down + back],
        "direction": [0, 1],
        "volatility": np.sqrt(126 * np.array([up**2 + down**2, down**2 + back**2])),
    }
    for target, values in expected.items():
        np.testing.assert_allclose(future_values(market, target, 2)["A"], [*values, *gap])
    np.testing.assert_array_equal(find_outcome_rows(market, 2)["A"], [3, 4, *gap])


def test_ranks_follow_pandas_and_ignore_later_rows():
    values = np.random.default_rng(0).normal(size=(900, 3)).round(1).astype(np.float32)
    values[:200, 1] = np.nan
    ranks = rank_expanding(values.copy())
    growing = pd.DataFrame(values).expanding()
    exact = ((2 * growing.rank() - 1) / growing.count() - 1).to_numpy()
    np.testing.assert_allclose(ranks[1:64], exact[1:64], atol=1e-6)
    assert np.nanmean(np.abs(ranks - exact)) < 0.1
    np.testing.assert_array_equal(rank_expanding(values[:501].copy()), ranks[:501])


def test_correlation_and_its_decay_are_those_of_an_autoregression(autoregression):
    def compute_spearman(horizon):
        lags = np.abs(np.subtract.outer(range(horizon), range(horizon)))
        pearson = (0.3 ** np.arange(1, horizon + 1)).sum() / np.sqrt((0.3**lags).sum())
        return 6 / np.pi * np.arcsin(pearson / 2)

    row = autoregression.tests.loc["return_1", "time"]
    assert row["correlation"] == pytest.approx(compute_spearman(1), abs=0.025)
    assert row["high"] - row["correlation"] == pytest.approx(1.96 / np.sqrt(20_000), rel=0.25)
    decay = profile_feature(autoregression, "return_1", comparison="time").decay["correlation"]
    assert decay[1] == pytest.approx(row["correlation"])
    assert list(decay[[5, 21]]) == pytest.approx(
        [compute_spearman(5), compute_spearman(21)], abs=0.02
    )


def test_quintile_means_are_those_of_a_normal_law(autoregression):
    result = profile_feature(autoregression, "return_1", comparison="time")
    slices = -5 * np.diff(stats.norm.pdf(stats.norm.ppf(np.linspace(0, 1, 6))))
    expected = 0.3 * slices / np.sqrt(1 - 0.3**2) / 100
    np.testing.assert_allclose(result.quintiles["mean"], expected, atol=5e-4)
    margin = (result.quintiles["high"] - result.quintiles["mean"]).mean()
    assert margin == pytest.approx(1.96 * 0.01 / np.sqrt(4000), rel=0.2)


def test_duplicates_share_a_result_and_do_not_affect_the_correction(autoregression):
    assert autoregression.duplicates == {"log_return_1": "return_1", "reversal_1": "return_1"}
    table = autoregression.table
    assert table.loc["reversal_1", "correlation"] == pytest.approx(
        -table.loc["return_1", "correlation"], abs=1e-4
    )
    assert autoregression.predictive[:3] == ("return_1", "log_return_1", "reversal_1")
    without_duplicates = run_tests(autoregression.features.market, horizon=1)
    pd.testing.assert_frame_equal(without_duplicates.tests, autoregression.tests)


def test_the_adaptive_lasso_keeps_only_the_true_feature(autoregression):
    result = select_features(autoregression, comparison="time")
    assert result.selected["adaptive"] == ("return_1",)
    assert result.selected["lasso"][0] == "return_1"
    assert result.validation["lasso"].max() == pytest.approx(0.288**2, abs=0.015)


def test_lasso_path_matches_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 6)) + rng.normal(size=(200, 1))
    y = x @ [1, -0.5, 0.2, 0, 0, 0] + rng.normal(size=200)
    path = compute_lasso_path(x.T @ x, x.T @ y)
    for column, share in enumerate(np.geomspace(1, 0.003, 30)):
        alpha = share * np.abs(x.T @ y).max() / 200
        expected = Lasso(alpha, fit_intercept=False, tol=1e-12).fit(x, y).coef_
        np.testing.assert_allclose(path[:, column], expected, atol=1e-6)


def test_information_finds_a_curve_that_correlation_misses():
    returns = simulate_autoregression(lambda last: 0.5 * np.abs(last) - 0.4, (6000, 1))[:, 0]
    evidence = run_tests(make_market(returns), horizon=1, names=["return_1", "return_252"])
    result = measure_information(evidence)
    assert result.informative == ("return_1",)
    assert "return_1" not in evidence.predictive
    bins = pd.qcut(returns[:-1], 5, labels=False), pd.qcut(returns[1:], 4, labels=False)
    row = result.table.loc["return_1"]
    bits = mutual_info_score(*bins) / np.log(2)
    assert row["information"] + row["about_size"] == pytest.approx(bits, rel=0.2)


@pytest.mark.slow
def test_false_positive_rate_on_random_walks():
    rejection_count = 0
    for seed in range(40):
        evidence = run_tests(simulate_prices(1 + 3 * (seed % 2), 1000, drift=0.2, seed=seed))
        rejection_count += bool(
            evidence.predictive
            or measure_information(evidence).informative
            or any(select_features(evidence).selected.values())
        )
    assert rejection_count <= 4


@pytest.mark.parametrize("target", ["return", "direction"])
def test_persistent_features_and_drift_cause_no_false_positive(target):
    market = simulate_prices(200, 900, drift=0.5, **INDEPENDENT_ASSETS)
    evidence = run_tests(market, target)
    assert not evidence.predictive
    assert not measure_information(evidence).informative
    assert not select_features(evidence).weights.any(axis=None)
    # Whole-sample ranks do show a spurious reversal.
    naive = evidence.features["return_252"].corrwith(future_values(market), method="spearman")
    assert stats.ttest_1samp(naive, 0).statistic < -10


def test_clustering_informs_about_size_and_not_about_returns():
    result = measure_information(
        run_tests(simulate_prices(20, 2500, **INDEPENDENT_ASSETS), horizon=5), comparison="time"
    )
    row = result.table.loc["volatility_21"]
    assert row["about_size"] > 5 * row["threshold"]
    assert not result.informative


def test_lasting_differences_in_volatility_count_only_across_assets():
    returns = np.random.default_rng(0).normal(size=(1500, 20)) * np.geomspace(0.002, 0.05, 20)
    tests = run_tests(make_market(returns), "volatility").tests
    assert set(tests[tests["significant"]].index.get_level_values("comparison")) == {"assets"}
    assert tests.loc[("volatility_21", "assets"), "correlation"] > 0.9


@pytest.mark.parametrize("asset_count", [8, 64, 100])
def test_ranks_across_assets_follow_pandas(asset_count):
    rng = np.random.default_rng(0)
    shape = (200, asset_count)
    values = pd.DataFrame(rng.normal(size=shape).round(1)).mask(rng.random(shape) < 0.4)
    counts = values.count(axis=1)
    expected = (2 * values.rank(axis=1) - 1).div(counts.where(counts >= 3), axis=0) - 1
    np.testing.assert_allclose(rank_last_axis(values.to_numpy()), expected, atol=1e-6)


def check_cross_section(premium, max_volatility):
    """Mean simple return is `premium` times volatility."""
    volatility = np.linspace(0.02, max_volatility, 100)
    shocks = np.random.default_rng(0).normal(size=(400, 100))
    market = make_market(premium * volatility - volatility**2 / 2 + volatility * shocks)
    return run_tests(market, horizon=1, names=["volatility_21", "return_1"])


def test_lasting_premium_is_found_by_every_test_across_assets_only():
    evidence = check_cross_section(-0.25, 0.08)
    assert evidence.tests["significant"]["volatility_21"].to_dict() == {
        "assets": True,
        "time": False,
        "within": False,
    }
    assert measure_information(evidence).informative[0] == "volatility_21"
    assert select_features(evidence).selected["adaptive"] == ("volatility_21",)
    assert not measure_information(evidence, comparison="within").informative


def test_across_assets_is_the_mean_rank_ic_with_ordinary_quintiles():
    evidence = check_cross_section(-0.25, 0.08)
    returns = evidence.features.market.frame.pct_change().shift(-1)
    feature = evidence.features["volatility_21"].where(returns.notna()).dropna()
    returns = returns.loc[feature.index]
    rank_ic = feature.corrwith(returns, axis=1, method="spearman").mean()
    assert evidence.table.loc["volatility_21", "correlation"] == pytest.approx(rank_ic, abs=1e-4)
    quintile = feature.apply(pd.qcut, axis=1, q=5, labels=False)
    expected = [returns.where(quintile == index).mean(axis=1).mean() for index in range(5)]
    profile = profile_feature(evidence, "volatility_21")
    np.testing.assert_allclose(profile.quintiles["mean"], expected, rtol=1e-6)
    assert profile.spread.mean == pytest.approx(expected[-1] - expected[0])
    assert profile.decay.loc[1, "correlation"] == pytest.approx(rank_ic, abs=1e-4)


def test_lasso_keeps_one_of_two_features_that_rank_alike_across_assets():
    market = make_market(simulate_autoregression(lambda last: 0.3 * last, (1000, 6)))
    market = fm.Market(market.frame, benchmark=market.assets[0])
    evidence = run_tests(market, horizon=1, names=["return_1", "excess_return_1"])
    assert len(evidence.distinct) == 2
    assert select_features(evidence, comparison="assets").selected["lasso"] == ("return_1",)


def test_volatility_drag_is_no_premium():
    evidence = check_cross_section(0, 0.3)
    assert evidence.tests.loc[("volatility_21", "assets"), "rank_only"]
    assert not evidence.predictive
    assert not measure_information(evidence, comparison="assets").informative
    assert not select_features(evidence, comparison="assets").weights.any(axis=None)


def test_a_characteristic_shared_by_all_assets_is_tested_only_over_time():
    market = simulate_prices(7, 800)
    common = np.random.default_rng(0).normal(size=(800, 1)) + np.zeros(7)
    market = market.add_characteristics({"rate": pd.DataFrame(common, market.dates, market.assets)})
    assert list(run_tests(market, names=["rate"]).tests.index) == [("rate", "time")]


def test_planted_momentum_is_found_across_assets():
    evidence = run_tests(simulate_prices(50, 2520, predictability=0.04, late_listings=0.3))
    row = evidence.tests.loc["return_21", "assets"]
    assert row["significant"]
    assert row["correlation"] > 0


def test_market_timing_is_found_over_time_alone():
    common = simulate_autoregression(lambda last: 0.15 * last, (2500, 1))
    specific = np.random.default_rng(1).normal(0, 0.01, (2500, 10))
    significant = run_tests(make_market(common + specific), horizon=1).tests["significant"]
    assert significant["return_1", "time"]
    assert not significant["return_1", "assets"]


def test_on_real_stocks_volatility_predicts_volatility():
    evidence = run_tests(fm.load_sample("us_stocks").select(start="2005"), "volatility")
    assert evidence.predictive[0] == "volatility_21"
    assert evidence.table.loc["volatility_21", "low"] > 0.25
    assert measure_information(evidence).informative[0] == "volatility_21"
    assert select_features(evidence).selected["lasso"][0] == "volatility_21"


def test_feature_correlation_matches_spearman_and_pca():
    names = ["return_5", "log_return_5", "return_21", "volatility_21", "volatility_5"]
    features = fm.compute_features(simulate_prices(1, 3000), names=names)
    result = relate_features(features)
    assert result.duplicates == {"log_return_5": "return_5"}
    table = features.compute_for_asset("SIM001")[result.correlation.index].dropna()
    np.testing.assert_allclose(result.correlation, table.corr("spearman"), atol=0.01)
    expected = PCA().fit(table.rank()).explained_variance_ratio_
    np.testing.assert_allclose(result.variance_share, expected, atol=0.005)
    np.testing.assert_allclose(result.loadings @ result.loadings.T, result.correlation, atol=1e-9)


def test_asset_subset_matches_a_market_of_those_assets():
    market = simulate_prices(6, 600)
    assets = list(market.assets[[4, 1, 2]])
    subset = check_features(fm.compute_features(market, names=FEATURE_NAMES, assets=assets))
    pd.testing.assert_frame_equal(subset.tests, run_tests(market.select(assets=assets)).tests)


@pytest.mark.parametrize("shape", ["monthly", "gaps", "levels"])
def test_irregular_markets_pass_every_analysis(shape):
    market = simulate_prices(5, 2600, late_listings=0.4)
    frame = market.frame.mask(np.random.default_rng(0).random((2600, 5)) < 0.1).assign(flat=5.0)
    market = {
        "monthly": market.resample("monthly"),
        "gaps": fm.Market(frame),
        "levels": fm.Market(np.log(frame) * [1, 10, 1e3, 1e6, 1e-3, 1], "levels"),
    }[shape]
    evidence = run_tests(market, names=None)
    assert any("flat: never moves" in note for note in evidence.notes) == (shape != "monthly")
    assert evidence.table["correlation"].abs().max() < 0.3
    for comparison in ("time", "assets", "within"):
        result = profile_feature(evidence, evidence.distinct[0], comparison=comparison)
        assert list(result.quintiles.dropna().index) == [1, 2, 3, 4, 5]
        assert measure_information(evidence, comparison=comparison).table.notna().all(axis=None)
        assert select_features(evidence, comparison=comparison).validation.max(axis=None) < 0.05
    assert relate_features(evidence.features).variance_share.sum() == pytest.approx(1)


def test_errors_state_the_remedy():
    short = run_tests(simulate_prices(2, 300))
    assert "Too short" in short.notes[-1]
    for call, message in (
        (lambda: run_tests(simulate_prices(3, 10)), "232 days of history"),
        (lambda: run_tests(simulate_prices(3, 200)), "shorter horizon"),
        (lambda: run_tests(simulate_prices(3, 250), names=["return_252"]), "No feature varies"),
        (lambda: run_tests(simulate_prices(3, 300), "price"), "The choices are"),
        (lambda: check_features(simulate_prices(3, 300)), "result of compute_features"),
        (lambda: select_features(short.features), "result of check_features"),
        (lambda: select_features(short, comparison="assets"), "needs three"),
        (lambda: measure_information(short), "40 horizons"),
        (lambda: profile_feature(short, "return_252"), "was not tested"),
        (lambda: relate_features(fm.compute_features(simulate_prices(1, 5))), "two that differ"),
    ):
        with pytest.raises(fm.InputError, match=message):
            call()
