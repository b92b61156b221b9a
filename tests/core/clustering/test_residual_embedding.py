"""The default clustering, against planted groups and real sectors."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, is_monotonic, is_valid_linkage
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import finml_core as fm
from finml_core.clustering.consensus import build_consensus_tree, choose_consensus_count
from finml_core.clustering.residual_embedding import compute_residuals, embed_residuals
from finml_core.clustering.space import MetricSpace

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulate_sectors(assets=60, periods=1000, sectors=5, **options):
    return fm.simulate_market(assets, periods, n_sectors=sectors, ohlcv=False, **options)


def score_recovery(prices, sectors, n_clusters=None):
    labels = fm.cluster_assets(fm.Market(prices), n_clusters).labels
    return adjusted_rand_score(sectors[labels.index], labels)


@pytest.mark.parametrize(
    ("assets", "sectors"), [(6, 2), (12, 3), (40, 4), (200, 2), (100, 10), (300, 25), (1100, 11)]
)
def test_planted_sectors_and_their_number_are_recovered(assets, sectors):
    market = simulate_sectors(assets, 1500, sectors)
    clusters = fm.cluster_assets(market)
    assert clusters.n_clusters == sectors
    assert adjusted_rand_score(market.sectors, clusters.labels) > 0.97


def test_splits_on_one_date_do_not_make_a_cluster():
    market = simulate_sectors()
    prices = market.frame.copy()
    prices.iloc[500:, ::7] /= 10
    assert score_recovery(prices, market.sectors) == 1


def test_assets_halted_together_do_not_make_a_cluster():
    market = simulate_sectors(periods=2000, market_volatility=0.4)
    prices = market.frame.copy()
    prices.iloc[400:1400, ::3] = np.nan
    assert score_recovery(prices.ffill(), market.sectors) == 1


def test_short_histories_land_in_their_sectors():
    market = simulate_sectors(100, 2500, sector_volatility=0.18)
    prices = market.frame.copy()
    prices.iloc[:-150, ::3] = np.nan
    assert score_recovery(prices, market.sectors) > 0.95


def test_neither_the_order_nor_the_units_of_assets_matter(stocks):
    shuffled = fm.Market(stocks.frame.sample(frac=1, axis=1, random_state=0) * 100)
    first, second = fm.cluster_assets(stocks), fm.cluster_assets(shuffled)
    assert adjusted_rand_score(first.labels, second.labels[first.labels.index]) == 1
    assert np.array_equal(first.tree, fm.cluster_assets(stocks).tree)


def test_twenty_stocks_fall_into_industries(stocks):
    clusters = fm.cluster_assets(stocks)
    pairs = clusters.labels[["XOM", "JPM", "KO", "MRK"]].to_numpy()
    assert 4 <= clusters.n_clusters <= 7
    assert len(set(pairs)) == 4
    assert list(clusters.labels[["CVX", "BAC", "PEP", "PFE"]]) == list(pairs)


def test_bond_funds_are_apart_from_equity_funds():
    labels = fm.cluster_assets(fm.load_sample("etfs")).labels
    assert labels[["IEF", "TLT", "BND"]].nunique() == 1
    assert labels["TLT"] not in set(labels[["SPY", "XLU", "XLF", "XLE", "EFA", "EEM"]])


def test_a_yield_curve_is_cut_into_neighbouring_tenors():
    clusters = fm.cluster_assets(fm.load_sample("treasury_yields"))
    assert (np.diff(clusters.labels) != 0).sum() == clusters.n_clusters - 1 >= 1


NOISE = np.random.default_rng(0).normal(0, 0.01, (200, 6))


@pytest.mark.parametrize(
    "returns",
    [
        NOISE[:, :3],
        NOISE[:2],
        np.tile(NOISE[:, :1], 5),
        np.tile(NOISE[:, :1], 1010),
        np.tile(NOISE[:10], 170),
        np.c_[NOISE, np.zeros(200), np.full(200, 0.01), np.full(200, np.nan)],
        np.where(np.arange(200)[:, None] // 34 == np.arange(6), NOISE, np.nan),
    ],
    ids=["three", "two dates", "copies", "many copies", "wide", "flat", "no shared dates"],
)
def test_degenerate_panels_give_a_valid_tree(returns):
    points = embed_residuals(compute_residuals(returns))
    tree = build_consensus_tree(MetricSpace(pd.DataFrame(points)))
    assert is_valid_linkage(tree)
    assert is_monotonic(tree)
    assert 2 <= choose_consensus_count(points, tree) < returns.shape[1]


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_other_points_are_grouped_in_any_units(unit):
    centres = [[0, 0], [20, 0], [100, 0], [100, 20]]
    points, truth = make_blobs([200, 100, 30, 70], centers=centres, random_state=0)
    points = (points + 1000) * unit
    tree = build_consensus_tree(MetricSpace(pd.DataFrame(points)))
    assert (
        adjusted_rand_score(truth, fcluster(tree, choose_consensus_count(points, tree), "maxclust"))
        == 1
    )


def test_real_sectors_are_recovered(real_data):
    prices = pd.read_parquet(real_data("sp500_prices.parquet"))
    sectors = pd.read_csv(real_data("sp500_sectors.csv"), index_col="Symbol")["Sector"]
    windows = [prices.loc[str(y) : str(y + 2)].dropna(axis=1) for y in range(2006, 2019, 3)]
    assert np.mean([score_recovery(window, sectors, 11) for window in windows]) >= 0.65
    assert 8 <= fm.cluster_assets(fm.Market(prices)).n_clusters <= 15
