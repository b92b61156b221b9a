"""Baskets without rules and with planted ones, for the tests and the calibration benchmark."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import finml_core as fm


def to_dated_frame(flags: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(flags, pd.date_range("2000", periods=len(flags)))


def make_independent_items(
    seed: int, size: int = 1000, width: int = 30, rate: float = 0.2
) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(seed).random((size, width)) < rate)


def make_persistent_items(
    seed: int, persistence: float = 0.97, top_share: float = 0.33
) -> pd.DataFrame:
    """The highest values of independent AR(1) series; a persistence of 1 is a random walk."""
    paths = lfilter(
        [1], [1, -persistence], np.random.default_rng(seed).normal(size=(700, 15)), axis=0
    )
    return to_dated_frame(paths > np.quantile(paths, 1 - top_share, axis=0))


def make_late_listings(seed: int) -> pd.DataFrame:
    flags = make_independent_items(seed, 1500, 12, 0.5).to_numpy(copy=True)
    flags[:900, :6] = False
    return to_dated_frame(flags)


def make_high_volatility_days(seed: int) -> pd.DataFrame:
    """Days of high trailing volatility in independent GARCH assets."""
    market = fm.simulate_market(15, market_volatility=0, n_sectors=0, ohlcv=False, seed=seed)
    volatility = market.compute_log_prices().diff().rolling(21).std()
    return volatility > volatility.quantile(0.9)


def make_market_baskets(seed: int, market: dict | None = None, **options: Any) -> fm.Baskets:
    settings = {"drift": 0.08, "late_listings": 0.3, "ohlcv": False, **(market or {})}
    return fm.market_baskets(fm.simulate_market(10, seed=seed, **settings), **options)


def make_next_day_threshold_baskets(seed: int) -> fm.Baskets:
    """Moves beyond a fixed threshold, so that turbulence today predicts both up and down."""
    returns = fm.simulate_market(8, 5000, ohlcv=False, seed=seed).compute_log_prices().diff()
    events = pd.concat(
        [(returns > 0.025).add_suffix("+"), (returns < -0.025).add_suffix("-")], axis=1
    )
    frame = events.join(events.shift(-1, fill_value=False).add_suffix(" next"))
    item = np.arange(32)
    return replace(
        fm.Baskets.from_frame(frame),
        sources=item % 8 + 8 * (item >= 16),
        outcomes=item >= 16,
        opposites=np.where(item >= 16, item ^ 8, -1),
    )


def make_volatility_forecast_baskets(seed: int) -> pd.DataFrame:
    """A turbulent month so far, beside a large move tomorrow."""
    market = fm.simulate_market(5, 5000, ohlcv=False, seed=seed)
    size = market.compute_log_prices().diff().abs().iloc[:, 0]
    series = pd.DataFrame({"turbulent": size.rolling(21).mean(), "large move next": size.shift(-1)})
    return series > series.quantile(0.9)


def make_size_only_baskets(seed: int, size: int = 3000, width: int = 40) -> pd.DataFrame:
    """Items that are independent given each basket's lognormal purchase rate."""
    rng = np.random.default_rng(seed)
    probability = rng.lognormal(-0.4, 0.9, (size, 1)) * rng.uniform(0.8, 6, width) / width
    return pd.DataFrame(rng.random(probability.shape) < probability.clip(max=0.95))


def plant_rule(frame: pd.DataFrame, seed: int, probability: float = 0.3) -> pd.DataFrame:
    """Add item 1 to a fraction of the baskets that hold item 0."""
    is_added = np.random.default_rng([seed, 1]).random(len(frame)) < probability
    frame[1] |= frame[0] & is_added
    return frame


def make_one_factor_market(
    seed: int, asset_count: int = 15, pair_correlation: float = 0.0, late_count: int = 0
) -> fm.Market:
    """Unequal betas, t(5) shocks and shared volatility. S0 and S1 may share a second factor."""
    rng, date_count = np.random.default_rng(seed), 2500
    specific = rng.standard_t(5, (date_count, asset_count))
    specific[:, 1] *= np.sqrt(1 - pair_correlation**2)
    specific[:, 1] += pair_correlation * specific[:, 0]
    returns = rng.standard_t(5, (date_count, 1)) * rng.uniform(0.5, 1.5, asset_count)
    returns += specific * rng.uniform(0.8, 2, asset_count)
    returns *= 0.007 * np.exp(lfilter([0.08], [1, -0.98], rng.normal(size=(date_count, 1)), axis=0))
    prices = np.exp(returns.cumsum(0))
    for column in range(asset_count - late_count, asset_count):
        prices[: rng.integers(500, 2000), column] = np.nan
    return fm.Market(to_dated_frame(prices).add_prefix("S"))


def make_panel(
    seed: int,
    firm_count: int = 50,
    date_count: int = 40,
    persistence: float = 0.98,
    common: float = 0.0,
) -> pd.DataFrame:
    """Independent AR(1) columns. ``common`` weights a component that all firms share."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("1960-03-31", periods=date_count, freq="QE")
    firms = [f"F{index}" for index in range(firm_count)]
    panel = pd.DataFrame({"date": dates.repeat(firm_count), "firm": firms * date_count})
    for column in "abcde":
        shocks = rng.normal(size=(date_count + 200, firm_count))
        shocks += common * rng.normal(size=(date_count + 200, 1))
        panel[column] = lfilter([1], [1, -persistence], shocks, axis=0)[200:].ravel()
    return panel


def make_repeated_customers(seed: int, size_dispersion: float = 1.0) -> pd.DataFrame:
    """Independent customer attributes, repeated over a lognormal number of rows."""
    rng = np.random.default_rng(seed)
    customers = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
    customers["plan"] = rng.choice(list("vwxyz"), 200, p=[0.5, 0.3, 0.1, 0.05, 0.05])
    customers["customer_id"] = [f"C{index:04d}" for index in range(200)]
    row_counts = np.ceil(rng.lognormal(1.2, size_dispersion, 200)).astype(int)
    rows = customers.loc[customers.index.repeat(row_counts)].reset_index(drop=True)
    return rows.assign(e=rng.normal(size=len(rows)))


def make_duplicated_rows(seed: int) -> pd.DataFrame:
    rows = pd.DataFrame(np.random.default_rng(seed).normal(size=(300, 6)), columns=list("abcdef"))
    return pd.concat([rows] * 4, ignore_index=True)


def make_jointly_missing_columns(seed: int) -> pd.DataFrame:
    values = np.random.default_rng(seed).normal(size=(1000, 5))
    values[:600, :3] = np.nan
    return pd.DataFrame(values, columns=list("abcde"))


def correlate_columns(table: pd.DataFrame, correlation: float = 0.7) -> pd.DataFrame:
    """Correlate column b with column a, which must have equal variance."""
    return table.assign(b=correlation * table["a"] + np.sqrt(1 - correlation**2) * table["b"])


UNRELATED = {"market_volatility": 0, "n_sectors": 0}
NOISE: dict[str, Callable[[int], Any]] = {
    "independent items": make_independent_items,
    "sparse items": partial(make_independent_items, size=10_000, width=60, rate=0.03),
    "dense items, few baskets": partial(make_independent_items, size=60, width=15, rate=0.6),
    "basket size alone": make_size_only_baskets,
    "basket size alone, 10 items": partial(make_size_only_baskets, size=20_000, width=10),
    "late listings, plain frame": make_late_listings,
    "top third of AR(1) series": make_persistent_items,
    "top tenth of AR(1) series": partial(make_persistent_items, persistence=0.9, top_share=0.1),
    "top third of random walks": partial(make_persistent_items, persistence=1.0),
    "high volatility, unrelated assets": make_high_volatility_days,
    "volatility spikes, unrelated assets": partial(
        make_market_baskets, market=UNRELATED, events=["volatility_spike"]
    ),
    "one-factor market days": lambda seed: fm.market_baskets(make_one_factor_market(seed)),
    "one-factor market days, late listings": lambda seed: fm.market_baskets(
        make_one_factor_market(seed, late_count=8), events=["up", "down", "large_move"]
    ),
    "next-day direction": partial(make_market_baskets, timing="next"),
    "next-day moves beyond a threshold": make_next_day_threshold_baskets,
    "firm × quarter panel": lambda seed: fm.table_baskets(make_panel(seed)),
    "long panel of 6 firms": lambda seed: fm.table_baskets(make_panel(seed, 6, 240, 0.9)),
    "panel with date effects": lambda seed: fm.table_baskets(make_panel(seed, 50, 40, 0.8, 1.5)),
    "repeated customers": lambda seed: fm.table_baskets(make_repeated_customers(seed)),
    "duplicated rows": lambda seed: fm.table_baskets(make_duplicated_rows(seed)),
    "jointly missing columns": lambda seed: fm.table_baskets(make_jointly_missing_columns(seed)),
}
SIGNAL: dict[str, Callable[[int], Any]] = {
    "planted rule, unequal sizes": lambda seed: plant_rule(make_size_only_baskets(seed), seed, 0.4),
    "planted rule, 6 items": lambda seed: plant_rule(make_independent_items(seed, 3000, 6), seed),
    "two assets with residual correlation 0.5": lambda seed: fm.market_baskets(
        make_one_factor_market(seed, pair_correlation=0.5)
    ),
    "volatility predicts volatility": make_volatility_forecast_baskets,
    "planted momentum": partial(
        make_market_baskets, market={"predictability": 0.2, "signal_window": 1}, timing="next"
    ),
    "panel with correlation 0.7": lambda seed: fm.table_baskets(
        correlate_columns(make_panel(seed, 100))
    ),
    "repeated customers with correlation 0.7": lambda seed: fm.table_baskets(
        correlate_columns(make_repeated_customers(seed, 0.3))
    ),
}


def has_significant_rule(baskets: Any) -> bool:
    return len(fm.mine_rules(baskets, min_confidence=0).rules) > 0
