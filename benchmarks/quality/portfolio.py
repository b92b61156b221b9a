"""Out-of-sample quality of the dynamic covariance estimator and of the default value at risk."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from sklearn.covariance import ledoit_wolf

import finml_core as fm
from benchmarks.datasets import find_real_file, load_broad_market
from finml_core.portfolio.covariance import estimate_dynamic_covariance
from finml_core.portfolio.value_at_risk import VAR_METHODS

_DESIGN_COUNT = 205  # the stocks on which the estimator's constants were chosen
_SUBSET_COUNT = 8
_WINDOW, _HOLDING_ROWS = 504, 21


def measure_volatility(
    returns: np.ndarray, estimate: Callable[[np.ndarray], np.ndarray], window: int, step: int
) -> float:
    """Return the realised volatility per period of minimum variance with short positions."""
    gains = []
    for row in range(window, len(returns), step):
        weights = np.linalg.solve(estimate(returns[row - window : row]), np.ones(returns.shape[1]))
        gains.append(returns[row : row + step] @ (weights / weights.sum()))
    return float(np.concatenate(gains).std())


def iter_panels(market: fm.Market) -> Iterator[tuple[str, pd.DataFrame, int, int]]:
    """Yield a name, complete returns, the window and the holding period."""
    stocks = market.frame.loc["2006":].dropna(axis=1).pct_change().iloc[1:]
    order = stocks.columns[np.random.default_rng(0).permutation(stocks.shape[1])]
    held_out = order[_DESIGN_COUNT:]
    later = market.frame.drop(columns=order).loc["2015":].dropna(axis=1).pct_change().iloc[1:]
    earlier = market.frame.loc[:"2005"].dropna(axis=1).pct_change().iloc[1:]
    for seed in range(_SUBSET_COUNT):
        subset = np.random.default_rng(seed).permutation(held_out)[:100]
        yield f"Held-out stocks, draw {seed}", stocks[subset], _WINDOW, _HOLDING_ROWS
    for name, returns in {
        "All held-out stocks": stocks[held_out],
        "Design and held-out stocks": stocks,
        "Held-out dates, to 2005": earlier,
        "Later listings, from 2015": later,
        "us_stocks": fm.load_sample("us_stocks").select(start="2005").returns().iloc[1:],
        "etfs": fm.load_sample("etfs").returns().dropna(),
    }.items():
        yield name, returns, _WINDOW, _HOLDING_ROWS
    industries = fm.load_sample("industries")
    yield "industries, monthly", industries.returns()[industries.investable_assets], 60, 1


def report_covariance() -> None:
    print("Volatility of minimum variance, per period: dynamic, scikit-learn's Ledoit-Wolf, saving")
    for name, returns, window, step in iter_panels(load_broad_market()):
        dynamic, peer = (
            measure_volatility(returns.to_numpy(), estimate, window, step)
            for estimate in (estimate_dynamic_covariance, lambda values: ledoit_wolf(values)[0])
        )
        print(
            f"{name:28} {returns.shape[1]:4} {dynamic:.3%} {peer:.3%} {1 - dynamic / peer:6.1%}",
            flush=True,
        )


def iter_portfolio_returns(market: fm.Market) -> Iterator[pd.Series]:
    """Yield random long-only and long-short portfolios, and then other markets."""
    rng = np.random.default_rng(0)
    for index in range(40):
        assets = rng.choice(market.assets, rng.integers(5, 50), replace=False)
        signs = np.resize([1, -1], len(assets)) if index % 2 else 1
        weights = pd.Series(signs * rng.dirichlet(np.ones(len(assets))), assets)
        yield fm.evaluate_portfolio(market.select(assets=assets), weights).returns
    for key in ("etfs", "tech_ohlcv", "nasdaq_ohlcv"):
        yield fm.evaluate_portfolio(fm.load_sample(key)).returns
    if path := find_real_file("french_factors_daily.csv"):
        yield from (column for _, column in fm.read_factors(path).returns().iloc[:, :3].items())


def report_value_at_risk() -> None:
    portfolios = list(iter_portfolio_returns(load_broad_market()))
    print(f"Breach rate of 99% value at risk in {len(portfolios)} portfolios: min, median, max")
    for method in VAR_METHODS:
        rates = [fm.backtest_value_at_risk(r, method=method).breach_rate for r in portfolios]
        summary = ", ".join(f"{rate:.2%}" for rate in np.quantile(rates, [0, 0.5, 1]))
        print(f"{method:12} {summary}")


REPORTS = (report_value_at_risk, report_covariance)
