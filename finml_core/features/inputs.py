"""The frames that features are computed from, each on the market's dates and assets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.features.cross_section import compute_sector_means


class FeatureInput(NamedTuple):
    requirement: str  # the data that it needs, for error messages
    is_available: Callable[[Market], bool]
    get_frame: Callable[[Market], pd.DataFrame]


def _make_field_input(name: str) -> FeatureInput:
    def get_frame(market: Market) -> pd.DataFrame:
        values = market.fields[name]
        if name == "volume":
            return values.where(values >= 0)
        return values.where(values > 0).transform(np.log)

    def is_available(market: Market) -> bool:
        return name in market.fields and (name == "volume" or market.kind == "prices")

    return FeatureInput(
        "volume" if name == "volume" else "open, high and low prices", is_available, get_frame
    )


def broadcast_to_assets(series: pd.Series, market: Market) -> pd.DataFrame:
    values = np.broadcast_to(series.to_numpy()[:, None], market.frame.shape)
    return pd.DataFrame(values, market.dates, market.assets, copy=False)


def _accumulate_returns(returns: pd.DataFrame, market: Market) -> pd.DataFrame:
    if market.kind != "levels":
        returns = returns.where(returns > -1).transform(np.log1p)
    return returns.fillna(0).cumsum()


def _compute_benchmark_path(market: Market) -> pd.DataFrame:
    """Return the log price of the benchmark, or else of the equally weighted assets."""
    if benchmark := market.get_benchmark_market():
        # Forward filling bridges the benchmark's holidays; the limit stops it after its last date.
        return broadcast_to_assets(benchmark.compute_log_prices().iloc[:, 0].ffill(limit=5), market)
    mean_return = market.returns()[market.investable_assets].mean(axis=1)
    return broadcast_to_assets(
        _accumulate_returns(mean_return.to_frame(), market).iloc[:, 0], market
    )


def _compute_sector_paths(market: Market) -> pd.DataFrame:
    assert market.sectors is not None  # Features that need sectors are offered only with them.
    return _accumulate_returns(compute_sector_means(market.returns(), market.sectors), market)


def _compute_cash_path(market: Market) -> pd.DataFrame:
    """Return the log value of cash, which earns the rate known at the start of each period."""
    is_observed = market.frame.notna()
    known_rates = market.fields["risk_free"].ffill().where(is_observed)
    rates = known_rates.ffill().shift().where(is_observed)
    log_value = (np.log1p(rates) / market.asset_periods_per_year).cumsum()
    return log_value.mask(rates.isna() & known_rates.notna(), 0.0)


INPUTS = {
    "log_prices": FeatureInput("", lambda market: True, Market.compute_log_prices),
    "log_returns": FeatureInput("", lambda market: True, Market.compute_log_returns),
    **{name: _make_field_input(name) for name in ("open", "high", "low", "volume")},
    "benchmark": FeatureInput(
        "a benchmark, or more than one asset",
        lambda market: market.benchmark is not None or len(market.assets) > 1,
        _compute_benchmark_path,
    ),
    "sector": FeatureInput(
        "sector labels", lambda market: market.sectors is not None, _compute_sector_paths
    ),
    "cash": FeatureInput(
        "a risk-free rate", lambda market: "risk_free" in market.fields, _compute_cash_path
    ),
    "realized_variance": FeatureInput(
        "intraday data",
        lambda market: market.frequency == "intraday" or "realized_variance" in market.fields,
        Market.compute_realized_variance,
    ),
}
