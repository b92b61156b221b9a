"""Refits, volatility forecasts, and the tests for a signal in returns."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import finml_core as fm
from finml_core.models.results import ModelFit
from finml_core.models.significance import ForecastTests
from finml_core.models.tasks import feature_panels
from finml_core.stats.inference import estimate_mean_har
from tests.helpers import make_independent_market, make_ragged_market


def make_market(log_returns, frequency="B"):
    dates = pd.date_range("1990-01-01", periods=len(log_returns), freq=frequency)
    return fm.Market(pd.DataFrame(np.exp(log_returns.cumsum(axis=0)), dates).add_prefix("S"))


@pytest.mark.parametrize("window", ["expanding", "rolling"])
def test_models_are_refitted_at_least_yearly(stocks, window):
    folds = fm.fold_table(fm.forecast_task(stocks, window=window))
    assert folds["test_from"].diff().max() <= pd.Timedelta(days=366)


@pytest.mark.parametrize("window", ["expanding", "rolling"])
def test_running_sums_equal_a_fresh_fit_on_every_date(window):
    options = {"window": window, "train_periods": 100, "features": ["log_return_1", "log_return_5"]}
    task = fm.forecast_task(make_ragged_market(3, 420), "return", 3, refit_every=1, **options)
    assert len(task.folds) > 250
    design, target = np.c_[np.ones(len(task.target)), task.features], task.target.to_numpy()
    expected = []
    for fold in task.folds:
        start = task.period[fold.test[0]]
        is_recent = task.period >= (start - 103 if window == "rolling" else 0)
        train = (task.known_at < start) & is_recent
        expected += list(design[fold.test] @ np.linalg.lstsq(design[train], target[train])[0])
    np.testing.assert_allclose(fm.fit_model(task, "ols").predictions, expected, atol=1e-10)


def test_every_date_can_be_a_fold_for_any_model():
    market = make_independent_market(2, 750, 0)
    task = fm.forecast_task(market, "volatility", 5, refit_every=1)
    daily = fm.compare_models(task, ["log_har", "har", "ridge", "tree"])
    yearly = fm.compare_models(fm.forecast_task(market, "volatility", 5), ["log_har", "har"])
    assert len(daily.ranked_models) == 4
    assert [key for key, fit in daily.fits.items() if fit.notes] == ["tree"]
    for key in yearly.fits:
        ratio = daily.predictions[key] / yearly.predictions[key]
        assert ratio.iloc[0] == pytest.approx(1)
        assert 1e-4 < np.log(ratio).abs().mean() < 0.15


@pytest.mark.parametrize(
    ("predictor", "expected_r2"), [("dp", 0.0007), ("b/m", -0.0222), ("lty", -0.0096)]
)
def test_goyal_and_welch_monthly_refits(real_data, predictor, expected_r2):
    table = pd.read_csv(real_data("goyal_welch_monthly.csv"), thousands=",")
    table = table[table["yyyymm"].between(192612, 200512)]
    table = table.assign(
        date=pd.to_datetime(table["yyyymm"].astype(str), format="%Y%m"),
        premium=np.log1p(table["CRSP_SPvw"]) - np.log1p(table["Rfree"]),
        dp=np.log(table["D12"] / table["Index"]),
    )[["date", predictor, "premium"]]
    task = fm.table_task(table, "premium", train_periods=456, refit_every=1)
    row = fm.compare_models(task, ["ols"]).leaderboard.loc["ols"]
    assert task.dates[task.test_indices[0]] == pd.Timestamp("1965-01-01")
    assert row["r2_oos"] == pytest.approx(expected_r2, abs=1e-4)
    if predictor == "dp":
        assert row["p_clark_west"] == pytest.approx(0.115, abs=0.05)  # from a plain t test


@pytest.mark.parametrize("horizon", [1, 21, 63])
def test_volatility_is_ranked_on_qlike_and_unbiased_for_variance(stocks, horizon):
    task = fm.forecast_task(stocks.select(assets=stocks.assets[:8]), "volatility", horizon)
    comparison = fm.compare_models(task, ["ridge", "har", "log_har"])
    ratios = (comparison.predictions**2).mean() / (comparison.actual**2).mean()
    assert ratios[list(comparison.fits)].between(0.8, 1.2).all()
    if horizon > 1:
        ratio = comparison.predictions.rdiv(comparison.actual, axis=0) ** 2
        qlike = (ratio - np.log(ratio) - 1).mean().sort_values()
        assert list(comparison.leaderboard.index) == list(qlike.index)
        np.testing.assert_allclose(comparison.leaderboard["qlike"], qlike)


def test_log_har_beats_ewma_and_har_on_real_stocks():
    market = fm.load_sample("us_stocks").select(start="2005-01-01")
    comparison = fm.compare_models(fm.forecast_task(market, "volatility"), ["har", "log_har"])
    qlike = comparison.leaderboard["qlike"]
    assert comparison.winner == "log_har"
    assert qlike["log_har"] < min(0.82 * qlike["ewma"], 0.9 * qlike["har"])


def test_stale_prices_do_not_dominate_qlike():
    returns = np.random.default_rng(0).normal(0, 0.01, (1200, 3))
    returns[600:1000, 0], returns[:200, 1] = 0, 0
    task = fm.forecast_task(make_market(returns), "volatility", 5)
    qlike = fm.compare_models(task, ["log_har", "har", "ridge"]).leaderboard["qlike"]
    assert (qlike < 5).all()


def test_a_coin_changes_no_target_or_input_of_a_stock():
    rng = np.random.default_rng(0)
    stock = make_market(rng.normal(0, 0.01, (700, 1))).frame
    coin = make_market(rng.normal(0, 0.03, (980, 1)), "D").frame["S0"].rename("coin")
    alone, mixed = (
        fm.forecast_task(fm.Market(frame), "volatility")
        for frame in (stock, stock.join(coin, how="outer"))
    )
    is_stock = mixed.target.index.get_level_values("asset") == "S0"
    assert mixed.horizon == alone.horizon == 21
    np.testing.assert_allclose(mixed.target[is_stock], alone.target)
    np.testing.assert_allclose(mixed.features[is_stock], alone.features, rtol=1e-4, atol=1e-6)
    for name in ("ewma", "har_long", "ratio_126_days"):
        np.testing.assert_allclose(
            mixed.auxiliary[name][is_stock], alone.auxiliary[name], atol=1e-5
        )


def test_clark_west_and_r2_against_zero_follow_their_formulas():
    returns = lfilter([1], [1, 0.1], np.random.default_rng(0).normal(0, 0.01, 1500))
    task = fm.forecast_task(make_market(returns), "return", 1, features=["log_return_1"])
    # Too large a slope: informative, but with a higher loss than the baselines.
    forecast = -0.35 * task.features["log_return_1"].to_numpy(float)[task.test_indices]
    comparison = fm.compare_models(task, [ModelFit("ols", forecast)])
    actual, row = comparison.actual.to_numpy(), comparison.leaderboard.loc["ols"]
    p_values = [
        estimate_mean_har(
            (actual - baseline) ** 2 - (actual - forecast) ** 2 + (baseline - forecast) ** 2
        ).p_above_zero
        for baseline in (0, comparison.predictions["mean"].to_numpy())
    ]
    assert row["p_clark_west"] == pytest.approx(max(p_values))
    assert row["r2_zero"] == pytest.approx(1 - ((actual - forecast) ** 2).sum() / (actual**2).sum())
    assert (comparison.winner, comparison.signal_model) == (None, "ols")


@pytest.mark.parametrize(("slope", "expected"), [(-0.25, "ridge"), (0, None)])
def test_a_lasting_cross_sectional_premium_is_a_signal(slope, expected):
    rng, volatility = np.random.default_rng(0), np.linspace(0.04, 0.12, 100)
    returns = slope * volatility + volatility * rng.standard_normal((360, 100))
    market = make_market(returns + rng.normal(0.02, 0.04, (360, 1)), "ME")
    assert fm.compare_models(fm.forecast_task(market), ["ridge"]).signal_model == expected


def test_dates_before_the_start_only_train():
    market = make_independent_market(3, 900, 0)
    start = market.dates[700]
    task = fm.forecast_task(market, "return", 5, start=start, final=0.2)
    assert task.dates[task.test_indices[0]] == start
    assert task.period[task.folds[0].train[-1]] == 694
    assert len(np.unique(task.period[task.final.test])) == 39  # of the 195 dates with an outcome
    with pytest.raises(fm.InputError, match="Start earlier"):
        fm.forecast_task(market, "return", 5, start=market.dates[-3])


def test_regime_feature_is_the_real_time_probability():
    market = make_independent_market(3, 700, 0)
    options = {"features": ["return_5"], "regimes": True, "train_periods": 50}
    feature = fm.forecast_task(market, "volatility", 5, **options).features.iloc[:, 1].unstack()
    early = fm.track_regimes(market.select(end=market.dates[640])).probability
    np.testing.assert_allclose(feature.iloc[: len(early), 0], early, atol=1e-6)
    with pytest.raises(fm.InputError, match="starts after 504 days"):
        fm.forecast_task(market.select(end=market.dates[400]), "volatility", 5, **options)


@pytest.mark.parametrize("target", ["volatility", "relative_return"])
def test_a_market_over_the_limit_keeps_the_forecasts_of_its_training_dates(monkeypatch, target):
    market = make_ragged_market(8, 900)
    full = fm.forecast_task(market, target)
    monkeypatch.setattr(feature_panels, "MAX_CELLS", 20_000)
    thinned = fm.forecast_task(market, target)
    models = ["ridge", "log_har"] if target == "volatility" else ["ridge"]
    actual, expected = (fm.compare_models(task, models) for task in (thinned, full))
    assert (thinned.period % 5 == 0).all() and "only those dates" in thinned.notes[-1]
    np.testing.assert_allclose(
        actual.predictions, expected.predictions.loc[actual.predictions.index], atol=1e-12
    )
    pd.testing.assert_frame_equal(thinned.latest_features, full.latest_features)
    assert ForecastTests.from_task(thinned).overlap == 5
    if target != "volatility":
        signal, full_signal = (fm.predict_signal(task, "ridge") for task in (thinned, full))
        np.testing.assert_allclose(signal[::5], full_signal.loc[signal.index[::5]], atol=1e-12)
        assert signal.notna().any(axis=1).all()
    with pytest.raises(fm.InputError, match="more than 20,000 values"):
        fm.forecast_task(market, target, 1)
