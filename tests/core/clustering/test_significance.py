from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.clustering.resampling import resample_market
from finml_core.clustering.table_null import (
    make_null_sampler,
    make_unimodal,
    sample_independent_rows,
)


def make_market(n_assets, seed, *, has_common_volatility=False, **options):
    """``has_common_volatility`` scales all returns by one persistent volatility."""
    options = {"n_sectors": 0, "ohlcv": False} | options
    simulated = fm.simulate_market(n_assets, 750, seed=seed, **options)
    if not has_common_volatility:
        return simulated
    shocks = pd.Series(np.random.default_rng(seed).standard_normal(750))
    scale = np.exp(5 * shocks.ewm(alpha=0.02, adjust=False).mean().clip(-0.25, 0.25)).to_numpy()
    return fm.Market(simulated.compute_log_returns().mul(scale, axis=0), "returns")


def make_table(shape, seed):
    rng = np.random.default_rng(seed)
    cloud = rng.standard_normal((300, 4)) + rng.standard_normal((300, 1))
    groups = rng.standard_normal((300, 4)) + 4 * np.eye(4)[rng.integers(3, size=300)]
    values = {"correlated": cloud, "skewed": np.exp(cloud / 2), "three groups": groups}[shape]
    return pd.DataFrame(values, columns=list("abcd"))


def make_sector_market(seed=0, **options):
    return make_market(
        18, seed, n_sectors=3, sector_volatility=0.25, specific_volatility=0.1, **options
    )


def make_grouped_returns(*groupings, length=200):
    """Returns whose assets follow each grouping for ``length`` days."""
    rng = np.random.default_rng(0)
    parts = [
        rng.standard_normal((length, 3))[:, groups] + rng.normal(0, 0.5, (length, len(groups)))
        for groups in groupings
    ]
    values = (np.vstack(parts) + rng.standard_normal((length * len(parts), 1))) / 100
    return pd.DataFrame(values, pd.bdate_range("2020-01-01", periods=len(values)))


def test_a_market_factor_is_not_called_groups():
    markets = [
        make_market(8, seed, has_common_volatility=True, late_listings=0.3) for seed in range(20)
    ]
    checks = [fm.check_clusters(fm.cluster_assets(market, 3, method="ward")) for market in markets]
    assert sum(check.significant for check in checks) <= 3
    assert 0.3 < np.mean([check.p_value for check in checks]) < 0.75


def test_cohesion_is_the_planted_correlation_beyond_the_market():
    # Beyond a factor that takes in their mean, three groups keep 2/3 of their unit variance.
    frame = make_grouped_returns(np.arange(30) % 3, length=2000)
    check = fm.check_clusters(fm.cluster_assets(fm.Market(frame, "returns"), 3))
    assert check.significant
    assert check.observed == pytest.approx((2 / 3) / (2 / 3 + 0.25), abs=0.06)


@pytest.mark.parametrize(("shape", "expected"), [("skewed", False), ("three groups", True)])
def test_only_a_multimodal_table_is_significant(shape, expected):
    clusters = fm.cluster_rows(make_table(shape, 0), 3, method="ward")
    assert fm.check_clusters(clusters).significant == expected


def test_margins_lose_a_second_mode_and_keep_their_skew():
    rng = np.random.default_rng(0)
    two = np.sort(rng.standard_normal(2000) + rng.choice([-4, 4], 2000))
    assert np.mean(np.abs(two) < 1) < 0.01 < 0.1 < np.mean(np.abs(make_unimodal(two)) < 1)
    skewed = np.sort(rng.exponential(size=2000))
    np.testing.assert_allclose(make_unimodal(skewed)[:1900], skewed[:1900], rtol=0.05, atol=0.05)


def test_null_tables_keep_correlations_and_one_category_a_row():
    rng = np.random.default_rng(0)
    category = rng.integers(3, size=300)
    amounts = make_table("skewed", 0).add(category == 0, axis=0)
    clusters = fm.cluster_rows(pd.DataFrame({"kind": category.astype(str)}).join(amounts), 2)
    sample = sample_independent_rows(clusters, rng)
    points, (draw, _) = sample.points.to_numpy(), make_null_sampler(clusters, sample, rng)
    drawn = np.vstack([draw() for _ in range(10)])
    assert (drawn[:, :3].sum(1) == 1).all()
    np.testing.assert_allclose(np.corrcoef(drawn.T), np.corrcoef(points.T), atol=0.07)


def test_resampling_reorders_returns_and_gaps_by_row():
    source, rows = make_sector_market(late_listings=0.5), np.r_[100:200, 100:200, 600:700]
    expected = source.compute_log_returns().to_numpy()[rows]
    result = resample_market(source, rows).compute_log_returns().to_numpy()
    is_observed = ~np.isnan(result)
    np.testing.assert_allclose(result[is_observed], expected[is_observed], atol=1e-12)
    assert ((~np.isnan(expected)).sum(0) - is_observed.sum(0) == 1).all()


def test_stability_is_the_jaccard_of_the_best_match():
    clusters = fm.cluster_assets(make_sector_market(), 3, method="ward")
    labels = pd.Series(np.arange(18) // 6 + 1, clusters.labels.index)
    labels.iloc[0] = 2
    result = fm.bootstrap_clusters(replace(clusters, labels=labels))
    np.testing.assert_allclose(result.clusters["jaccard"], [5 / 6, 6 / 7, 1])
    np.testing.assert_allclose(result.items["loyalty"], [0] + [1] * 17)


def test_clusters_of_noise_dissolve_and_rows_are_resampled():
    noise = fm.bootstrap_clusters(fm.cluster_assets(make_market(40, 0), 4, method="ward"))
    assert noise.clusters["jaccard"].mean() < 0.65
    rows = fm.bootstrap_clusters(fm.cluster_rows(make_table("three groups", 0), 3, method="ward"))
    assert rows.clusters["jaccard"].min() > 0.9


def test_history_follows_a_move_and_a_late_listing():
    before = np.arange(18) // 6
    after = np.r_[1, before[1:]]
    frame = make_grouped_returns(before, before, after)
    frame.iloc[:200, 17] = np.nan
    clusters = fm.cluster_assets(fm.Market(frame, "returns"), 3, method="ward")
    result = fm.track_clusters(clusters, periods=3)
    labels = clusters.labels.to_numpy()
    assert result.members.iloc[0].tolist() == [labels[1], labels[1], labels[6]]
    assert result.members.iloc[17].tolist() == [-1, labels[16], labels[16]]
    assert result.retention_test.observed == pytest.approx(34 / 35)
    assert result.retention_test.significant
    assert result.transitions.loc[labels[1], labels[6]] == pytest.approx(1 / 12)


def test_membership_of_noise_does_not_last():
    clusters = fm.cluster_assets(make_market(40, 0, market_volatility=0), 4, method="ward")
    assert not fm.track_clusters(clusters, periods=4).retention_test.significant


def test_unsuitable_data_raises():
    with pytest.raises(fm.InputError, match="needs 4 assets"):
        fm.check_clusters(fm.cluster_assets(make_market(3, 0)))
    with pytest.raises(fm.InputError, match="dated prices"):
        fm.track_clusters(fm.cluster_rows(make_table("correlated", 0), 2))
    with pytest.raises(fm.InputError, match="fewer periods"):
        fm.track_clusters(
            fm.cluster_assets(make_sector_market().select(end="2010-06-01"), 3), periods=12
        )
