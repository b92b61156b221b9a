"""The default features against the same formulas on pandas frames, and GARCH against arch."""

from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from arch import arch_model

import finml_core as fm
from benchmarks.datasets import load_broad_market, make_market
from benchmarks.speed import Comparison


def iter_pandas_features(prices: pd.DataFrame) -> Iterator[pd.DataFrame]:
    path = prices.transform(np.log)
    returns = path.diff()
    market = prices.pct_change().mean(axis=1).transform(np.log1p)
    for days in (1, 5, 21, 63, 252):
        yield prices.pct_change(days)
        yield path.diff(days)
    yield from (path.diff(days - 21).shift(21) for days in (252, 126))
    yield -path.diff(5)
    yield path.diff(21).sub(market.rolling(21).sum(), axis=0)
    yield returns.rolling(252).cov(market).div(market.rolling(252).var(), axis=0)
    yield prices / prices.cummax() - 1
    volatilities = {days: returns.rolling(days).std() for days in (5, 21, 63, 252)}
    yield from (volatility * np.sqrt(252) for volatility in volatilities.values())
    yield ((returns**2).ewm(alpha=0.06, min_periods=10).mean() * 252).transform(np.sqrt)
    yield volatilities[5] / volatilities[63]
    window = returns.rolling(63)
    yield from (window.mean(), window.skew(), window.kurt(), window.corr(returns.shift()))
    yield (path - path.rolling(63).mean()) / path.rolling(63).std()


def run_finml(prices: pd.DataFrame) -> None:
    deque(fm.compute_features(fm.Market(prices)).values(), 0)


def run_pandas(prices: pd.DataFrame) -> None:
    deque(iter_pandas_features(prices), 0)


def refit_with_arch(returns: pd.Series) -> None:
    for end in range(252, len(returns) + 1, 252):
        window = returns.iloc[max(end - 2520, 0) : end]
        arch_model(window / window.std(), mean="zero").fit(disp="off", show_warning=False)


def iter_comparisons() -> Iterator[Comparison]:
    stock = fm.load_sample("us_stocks").select(assets=["JPM"])
    yield Comparison(
        f"GARCH volatility of {len(stock.dates):,} days, refitted yearly",
        "A loop of arch's fits",
        fm.compute_features(stock, names=["garch_volatility"]).frames,
        partial(refit_with_arch, stock.compute_log_returns()["JPM"].dropna()),
    )
    for market in (make_market("sample"), load_broad_market(), make_market("tenfold")):
        yield Comparison(
            f"Default features, {len(market.assets):,} × {len(market.dates):,}",
            "The same formulas on wide pandas frames",
            partial(run_finml, market.frame),
            partial(run_pandas, market.frame),
        )
