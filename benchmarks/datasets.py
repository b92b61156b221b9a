"""Real and simulated data that several benchmarks use."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import finml_core as fm

type ItemLists = list[list[str]]

SIZES = {
    "sample": "the samples",
    "large": "500 × 5,000",
    "tenfold": "5,000 × 5,000",
    "minutes": "6 × 400,000 minute bars",
}
_DATA_DIRECTORY = Path(
    os.environ.get("FINML_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
)
_MINUTE_COUNT, _MINUTES_PER_DAY, _PART_COUNT = 400_000, 390, 10


def find_real_file(name: str) -> Path | None:
    """Return the path of a file in ``FINML_TEST_DATA``, or print a warning and return None."""
    if (path := _DATA_DIRECTORY / name).exists():
        return path
    print(f"{name} is not in FINML_TEST_DATA: it is replaced or skipped.", file=sys.stderr)
    return None


def load_broad_market() -> fm.Market:
    """Load 504 stocks over 21 years, or simulate a market of that size if the file is missing."""
    if not (path := find_real_file("sp500_prices.parquet")):
        market = fm.simulate_market(504, 5401, n_sectors=11, late_listings=0.3, ohlcv=False)
        dates = pd.bdate_range("2000", periods=len(market.dates))  # callers select years
        return fm.Market(market.frame.set_axis(dates), sectors=market.sectors)
    sectors = pd.read_csv(path.with_name("sp500_sectors.csv"), index_col="Symbol")["Sector"]
    return fm.Market(pd.read_parquet(path), sectors=sectors)


def load_daily_bars() -> dict[str, pd.DataFrame]:
    """Load 51 stocks' raw bars as dates × assets frames by field, or none without the file."""
    if not (path := find_real_file("sp500_ohlcv_long.parquet")):
        return {}
    rows = pd.read_parquet(path).astype({"date": "datetime64[us]"}).set_index(["date", "ticker"])
    return {str(field): values.unstack() for field, values in rows.items()}


def make_minute_market(*, ohlcv: bool = False) -> fm.Market:
    """Simulate six assets from 09:30 to 16:00 on weekdays, with a stock's annual volatility."""
    days, minutes = np.divmod(np.arange(_MINUTE_COUNT), _MINUTES_PER_DAY)
    dates = pd.bdate_range("2015-01-05", periods=days[-1] + 1)[days]
    dates += pd.Timedelta("09:31:00") + pd.to_timedelta(minutes, "min")
    # `simulate_market` makes at most 60,000 daily rows, so several are joined and scaled down.
    parts = [
        fm.simulate_market(6, _MINUTE_COUNT // _PART_COUNT, n_sectors=2, ohlcv=ohlcv, seed=seed)
        for seed in range(_PART_COUNT)
    ]
    exponent = _MINUTES_PER_DAY**-0.5
    gross_returns = pd.concat(1 + part.returns() for part in parts).fillna(1).set_axis(dates)
    close = 100 * (gross_returns**exponent).cumprod()
    fields = {}
    for name in parts[0].fields:
        if name == "volume":
            fields[name] = pd.concat(part.fields[name] for part in parts).set_axis(dates)
        else:
            ratios = pd.concat(part.fields[name] / part.frame for part in parts).set_axis(dates)
            fields[name] = close * ratios**exponent
    return fm.Market(close, fields=fields, sectors=parts[0].sectors)


def make_market(size: str) -> fm.Market:
    """Return the market for a key of ``SIZES``."""
    if size == "sample":
        return fm.load_sample()
    if size == "minutes":
        return make_minute_market()
    asset_count = {"large": 500, "tenfold": 5000}[size]
    return fm.simulate_market(asset_count, 5000, n_sectors=11, late_listings=0.3, ohlcv=False)


def load_groceries() -> ItemLists:
    """Load the Groceries baskets, or the sample baskets if the file is missing."""
    if not (path := find_real_file("groceries.basket")):
        return list(fm.load_baskets())
    return [[item.strip() for item in line.split(",")] for line in path.read_text().splitlines()]


def make_down_day_baskets(stock_count: int) -> ItemLists:
    """Return, for each of the last 2,516 days, the stocks that fell by over 1%."""
    returns = load_broad_market().returns().tail(2516).dropna(axis=1).iloc[:, :stock_count]
    return list(fm.Baskets.from_frame(returns < -0.01))


def make_zipf_baskets(basket_count: int, skew: float = 1.0) -> ItemLists:
    """Draw ten of 20,000 items per basket: uniformly if ``skew`` is 0, by Zipf's law if 1."""
    weights = np.arange(1, 20_001) ** -skew
    names = np.array([f"item {rank}" for rank in range(len(weights))], dtype=object)
    rng = np.random.default_rng(0)
    return rng.choice(names, (basket_count, 10), p=weights / weights.sum()).tolist()
