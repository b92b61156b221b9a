"""The default detector's recall of injected shocks, and the ranking of frauds by peer group."""

import zlib
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import finml_core as fm
from benchmarks.datasets import find_real_file, load_broad_market, load_daily_bars
from finml_core.anomalies.unexplained import compute_z_scores


def inject_shocks(market: fm.Market, seed: int, start: str | None) -> tuple[fm.Market, np.ndarray]:
    """Add ±3 trailing 63-day standard deviations to 0.1% of the returns from ``start`` on."""
    returns, rng = market.returns(), np.random.default_rng(seed)
    sigma = returns.rolling(63, min_periods=50).std().shift()
    planted = (rng.random(returns.shape) < 0.001) & (sigma + returns).notna().to_numpy()
    planted[: market.dates.searchsorted(start) if start else 504] = False
    shocks = np.where(planted, 3 * sigma * rng.choice([-1, 1], returns.shape), 0)
    return fm.Market((returns + shocks).clip(lower=-0.95), "returns", market.fields), planted


def measure_recall(market: fm.Market, start: str | None = None, runs: int = 5) -> pd.Series:
    """Measure the share of shocks in the top 1% of scores, for the default and the z-score."""
    hits = []
    for seed in range(runs):
        shocked, planted = inject_shocks(market, seed, start)
        scores = {
            "default": fm.detect_anomalies(shocked).scores,
            "z": compute_z_scores(shocked).abs(),
        }
        thresholds = {
            k: np.nanquantile(s.loc[start or s.index[504] :], 0.99) for k, s in scores.items()
        }
        hits.append(
            pd.DataFrame({k: s.to_numpy()[planted] > thresholds[k] for k, s in scores.items()})
        )
    return pd.concat(hits).mean()


def iter_markets() -> Iterator[tuple[str, fm.Market, str | None]]:
    """Yield a name, a market, and the first date that is scored."""
    all_prices = load_broad_market().frame
    prices = all_prices.loc["2003":"2020"]
    for first in range(5):
        role = "used to choose constants" if first in {1, 2} else "held out"
        name = f"Every fifth stock from no. {first + 1}, {role}"
        yield name, fm.Market(prices.iloc[:, first::5]), "2005"
    yield "101 complete stocks", fm.Market(prices.dropna(axis=1).iloc[:, :101]), "2005"
    yield "Every fifth stock, 2001–2004", fm.Market(all_prices.loc[:"2004"].iloc[:, ::5]), None
    is_missing = np.random.default_rng(0).random(prices.shape) < 0.05
    yield "Every fifth stock, 5% missing", fm.Market(prices.mask(is_missing).iloc[:, ::5]), "2005"
    if bars := load_daily_bars():
        fields = {name: bars[name] for name in ("high", "low", "volume")}
        yield "Stocks with bars, prices only", fm.Market(bars["adjusted_close"]), "2005"
        yield "The same, with volume", fm.Market(bars["adjusted_close"], fields=fields), "2005"
    for key in ("us_stocks", "etfs"):
        yield key, fm.load_sample(key), None
    yield "Simulated, 30% listing late", fm.simulate_market(100, late_listings=0.3), None


def report_recall() -> None:
    for name, market, start in iter_markets():
        recall = measure_recall(market, start)
        print(f"{name:58} default {recall['default']:.3f}, z-score {recall['z']:.3f}")


def report_fraud_precision() -> None:
    if not (path := find_real_file("sales_fraud.csv.gz")):
        return
    sales = pd.read_csv(path)
    # The method was designed on half 0 alone.
    for half, rows in sales.groupby(sales["Prod"].map(lambda name: zlib.crc32(name.encode()) % 2)):
        is_inspected = rows["Insp"] != "unkn"
        for peer_group in (None, "Prod"):
            scores = fm.score_rows(rows.drop(columns="Insp"), peer_group=peer_group).scores
            is_fraud = rows["Insp"][is_inspected] == "fraud"
            precision = average_precision_score(is_fraud, scores[is_inspected])
            print(f"Half {half} of the products, {peer_group=}: average precision {precision:.3f}")


REPORTS = (report_recall, report_fraud_precision)
