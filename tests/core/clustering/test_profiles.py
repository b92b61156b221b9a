from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress
from sklearn.metrics import adjusted_rand_score

import finml_core as fm
from finml_core.clustering.profiles import generate_cluster_names


def make_sector_market(seed=0, strength=1.0, periods=600):
    """Four sectors of eight equally volatile assets."""
    rng = np.random.default_rng(seed)
    sector = np.repeat(np.arange(4), 8)
    returns = 0.5 * rng.normal(size=(periods, 1)) + 0.6 * rng.normal(size=(periods, 32))
    returns += strength * rng.normal(size=(periods, 4))[:, sector]
    assets = [f"A{i}" for i in range(32)]
    frame = pd.DataFrame(returns / 100, pd.bdate_range("2015", periods=periods), assets)
    return fm.Market(frame, "returns", sectors=pd.Series(list("WXYZ"))[sector].set_axis(assets))


@pytest.fixture(scope="module")
def clusters():
    return fm.cluster_assets(make_sector_market(), 4)


def test_profiles_match_direct_arithmetic_with_a_late_listing():
    market = make_sector_market()
    frame = market.frame.copy()
    frame.iloc[:200, 0] = np.nan
    index = market.frame.mean(axis=1).rename("Index")
    result = fm.profile_clusters(fm.cluster_assets(market.replace(frame=frame, benchmark=index), 4))
    row = result.table.set_index("name").loc["W"]
    inside, matrix = frame.columns[:8], frame.corr().to_numpy()
    assert set(row["members"]) == set(inside)
    assert row["inner_correlation"] == pytest.approx(matrix[np.triu_indices(8, 1)].mean())
    assert row["outer_correlation"] == pytest.approx(matrix[:8, 8:].mean())
    slope = linregress(index.iloc[200:], frame["A0"].iloc[200:]).slope
    assert result.assets.loc["A0", "beta"] == pytest.approx(slope)


def test_a_mislabelled_asset_is_the_only_mismatch(clusters):
    sectors = clusters.market.sectors.copy()
    sectors["A0"] = "Z"
    match = fm.match_sectors(replace(clusters, market=clusters.market.replace(sectors=sectors)))
    assert match.mismatches[["sector", "joined"]].T.to_dict("list") == {"A0": ["Z", "W"]}
    assert match.purity == 31 / 32


@pytest.mark.parametrize("seed", range(3))
def test_rand_index_counts_noise_as_singletons(clusters, seed):
    labels = clusters.labels.copy()
    labels.iloc[::2] = np.random.default_rng(seed).integers(0, 5, 16)
    expected = adjusted_rand_score(clusters.sectors, labels.where(labels > 0, -np.arange(1, 33)))
    match = fm.match_sectors(replace(clusters, labels=labels))
    assert match.adjusted_rand == pytest.approx(expected)


def test_clusters_that_share_a_sector_have_different_names(clusters):
    assert generate_cluster_names(clusters.cut(9)).is_unique


def test_nearest_assets_share_a_sector(clusters):
    assert set(fm.most_similar(clusters, "A0", 7).table.index) == {f"A{i}" for i in range(1, 8)}
    with pytest.raises(fm.InputError, match="no B1"):
        fm.most_similar(clusters, "B1")


@pytest.mark.parametrize("pick", ["central", "calm"])
def test_picks_ignore_later_dates_and_are_measured_on_them(clusters, pick):
    frame = clusters.market.frame.copy()
    frame.iloc[300:] = np.random.default_rng(1).normal(0, 0.02, (300, 32))
    before = fm.diversify(clusters, pick=pick)
    after = fm.diversify(fm.cluster_assets(clusters.market.replace(frame=frame), 4), pick=pick)
    picks = after.rounds["picks"].iloc[0]
    assert picks == before.rounds["picks"].iloc[0]
    expected = frame.iloc[300:][picks].mean(axis=1).std() * clusters.market.periods_per_year**0.5
    assert after.volatility == pytest.approx(expected)
    assert before.volatility < before.random["volatility"].quantile(0.2)


def test_low_volatility_picks_do_not_lower_the_volatility_ratio():
    market = make_sector_market(strength=0)
    market = market.replace(frame=market.frame * np.tile([1, 2, 3, 4.0], 8))
    result = fm.diversify(fm.cluster_assets(market, 4, method="ward"), pick="calm")
    assert result.volatility_test.significant
    assert not result.ratio_test.significant


def test_diversify_rejects_one_cluster_and_short_histories(clusters):
    with pytest.raises(fm.InputError, match="1 cluster"):
        fm.diversify(clusters.cut(1))
    with pytest.raises(fm.InputError, match="half to choose"):
        fm.diversify(fm.cluster_assets(make_sector_market(periods=30), 4))


@pytest.mark.parametrize("coin_days", [480, 838], ids=["delisted", "listed"])
def test_held_out_volatility_of_stocks_ignores_a_coins_calendar(coin_days):
    stocks = make_sector_market().frame
    days = pd.date_range(stocks.index[0], periods=coin_days)
    coin = pd.Series(np.random.default_rng(0).normal(0, 0.03, coin_days), days, name="Coin")
    market = fm.Market(pd.concat([stocks, coin], axis=1, sort=True), "returns")
    assert market.periods_per_year == 365
    backtest = fm.diversify(fm.cluster_assets(market, 4), pick="calm")
    ((start, picks),) = backtest.rounds["picks"].items()
    returns = stocks.loc[start:, picks]
    assert backtest.volatility == pytest.approx(returns.mean(axis=1).std() * 252**0.5)
    expected_ratio = returns.mean(axis=1).std() / returns.std().mean()
    assert backtest.volatility_ratio == pytest.approx(expected_ratio)


def test_mean_correlations_of_a_broad_market_use_a_weighted_sample(monkeypatch):
    market = fm.simulate_market(120, 500, n_sectors=3, ohlcv=False)
    clusters = fm.cluster_assets(market.select(assets=market.sectors.sort_values().index[25:]), 3)
    expected = fm.profile_clusters(clusters)
    monkeypatch.setattr("finml_core.clustering.profiles._MAX_CORRELATED_ASSETS", 75)
    sampled = fm.profile_clusters(clusters)
    columns = ["inner_correlation", "outer_correlation"]
    np.testing.assert_allclose(sampled.table[columns], expected.table[columns], atol=0.015)
    assert not expected.notes
    assert "at most 25 " in sampled.notes[0]
