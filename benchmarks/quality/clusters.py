"""Recovery of sectors, Gavrilov's comparison of distances, and one asset per cluster."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import finml_core as fm
from benchmarks.datasets import load_broad_market

SECTORS = 11
WINDOWS = (2006, 2009, 2012, 2015, 2018)
HELD_OUT = (2009, 2015, 2018)  # the constants were chosen on 2001–2008 and 2012–2014

Perturbation = Callable[[pd.DataFrame, np.random.Generator], pd.DataFrame]


def add_splits(prices: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """About one name in three has an unadjusted two-for-one split."""
    return prices / 2.0 ** (rng.random(prices.shape) < 0.4 / len(prices)).cumsum(0)


def add_halts(prices: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Daily moves are limited to 5%, and names are frozen for 20 days about once a year."""
    limited = prices.transform(np.log).diff().fillna(0).clip(-0.05, 0.05).cumsum().transform(np.exp)
    starts = pd.DataFrame(rng.random(prices.shape) < 1 / 252, prices.index, prices.columns)
    return limited.mask(starts.rolling(20, min_periods=1).max() > 0).ffill()


def add_gaps(prices: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """3% of prices are missing, and three names in ten list late."""
    rows, names = prices.shape
    listed = rng.integers(0, 2 * rows // 3, names) * (rng.random(names) < 0.3)
    return prices.mask((rng.random(prices.shape) < 0.03) | (np.arange(rows)[:, None] < listed))


PERTURBATIONS: dict[str, Perturbation] = {
    "unchanged": lambda prices, rng: prices,
    "unadjusted splits": add_splits,
    "halts and limits": add_halts,
    "gaps, late listings": add_gaps,
    "120 names": lambda prices, rng: prices.sample(120, axis=1, random_state=rng),
    "one year": lambda prices, rng: prices.iloc[-252:],
}


def score_methods(prices: pd.DataFrame, sectors: pd.Series, seed: int = 0) -> tuple[float, float]:
    """Return the adjusted Rand index of the default method, and of Ward linkage on correlation."""
    market = fm.Market(prices)
    default_labels = fm.cluster_assets(market, n_clusters=SECTORS, seed=seed).labels
    correlation = market.returns()[default_labels.index].corr().fillna(0).to_numpy()
    distances = squareform(np.sqrt((1 - correlation).clip(min=0) / 2), checks=False)
    ward_labels = fcluster(linkage(distances, "ward"), SECTORS, "maxclust")
    truth = sectors[default_labels.index]
    return adjusted_rand_score(truth, default_labels), adjusted_rand_score(truth, ward_labels)


def score_windows(market: fm.Market, perturb: Perturbation, seed: int = 0) -> pd.DataFrame:
    """Return both methods' adjusted Rand index for each three-year window."""
    assert market.sectors is not None
    scores = []
    for year in WINDOWS:
        prices = market.frame.loc[str(year) : str(year + 2)].dropna(axis=1)
        perturbed_prices = perturb(prices, np.random.default_rng(year))
        scores.append(score_methods(perturbed_prices, market.sectors, seed))
    return pd.DataFrame(scores, list(WINDOWS), ["default", "ward"])


def report_sector_recovery() -> None:
    market = load_broad_market()
    for name, perturb in PERTURBATIONS.items():
        scores = score_windows(market, perturb)
        print(
            f"{name:20} default {scores['default'].mean():.3f}, "
            f"held out {scores.loc[list(HELD_OUT), 'default'].mean():.3f}, "
            f"Ward {scores['ward'].mean():.3f}"
        )


def report_seed_range() -> None:
    market, perturb = load_broad_market(), PERTURBATIONS["unchanged"]
    scores = [score_windows(market, perturb, seed)["default"].mean() for seed in range(10)]
    print(f"Mean adjusted Rand index over ten seeds: {min(scores):.3f} to {max(scores):.3f}")


def report_distances() -> None:
    market = load_broad_market()
    comparison = fm.compare_distances(market)
    print(comparison.scores.round(2).to_string())
    print("The default:", comparison.default.round(2).to_dict())
    for level in comparison.scores.index.names:
        print(comparison.scores["adjusted_rand"].groupby(level=level).mean().round(2).to_dict())


def report_short_histories() -> None:
    market = load_broad_market()
    labels = fm.cluster_assets(market, 11, method="ward", representation="returns").labels
    is_short = market.frame[labels.index].count() < len(market.dates) / 2
    print("Assets with under half the dates, by cluster:")
    print(is_short.groupby(labels).agg(["sum", "size"]).T.to_string())


def report_default_clusters() -> None:
    markets = {
        "S&P 500": load_broad_market(),
        "us_stocks": fm.load_sample("us_stocks").select(start="2005"),
        "etfs": fm.load_sample("etfs"),
    }
    for name, market in markets.items():
        clusters = fm.cluster_assets(market)
        p_value = fm.diversify(clusters).ratio_test.p_value
        print(f"{name}: {clusters.labels.nunique()} clusters; diversification p = {p_value:.2f}")


def report_diversification_power() -> None:
    for name, sector_volatility in (("no sectors", 0.0), ("5 strong sectors", 0.25)):
        decisions = []
        for seed in range(60):
            market = fm.simulate_market(
                40, 1008, sector_volatility=sector_volatility, ohlcv=False, seed=seed
            )
            backtest = fm.diversify(fm.cluster_assets(market, 5), seed=seed)
            decisions.append(
                (backtest.volatility_test.significant, backtest.ratio_test.significant)
            )
        volatility_count, ratio_count = np.sum(decisions, axis=0)
        print(f"{name}, of 60: lower volatility {volatility_count}, better ratio {ratio_count}")


REPORTS = (
    report_sector_recovery,
    report_seed_range,
    report_distances,
    report_short_histories,
    report_default_clusters,
    report_diversification_power,
)
