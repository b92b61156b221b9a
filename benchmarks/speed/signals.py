"""Rank IC, deciles and turnover against alphalens, which does not backtest the two legs."""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.datasets import load_broad_market
from benchmarks.speed import Comparison

_HORIZON = 21


def evaluate_with_finml(prices: pd.DataFrame, signal: pd.DataFrame) -> np.ndarray:
    """Return the mean rank IC, and then each decile's mean return."""
    result = fm.evaluate_signal(fm.Market(prices), signal, horizon=_HORIZON, n_quantiles=10)
    return np.array([result.mean_rank_ic, *result.quantile_returns])


def evaluate_with_alphalens(prices: pd.DataFrame, factor: pd.Series) -> np.ndarray:
    """Return the same values, after computing the turnover of the two outer deciles."""
    from alphalens import performance, utils

    with redirect_stdout(io.StringIO()):
        data = utils.get_clean_factor_and_forward_returns(
            factor, prices, quantiles=10, periods=(_HORIZON,), filter_zscore=None
        )
    rank_ic = performance.factor_information_coefficient(data).iloc[:, 0]
    decile_returns = performance.mean_return_by_quantile(data, demeaned=False)[0].iloc[:, 0]
    for decile in (1, 10):
        performance.quantile_turnover(data["factor_quantile"], decile, _HORIZON)
    return np.array([rank_ic.mean(), *decile_returns])


def iter_comparisons() -> Iterator[Comparison]:
    market = load_broad_market().select(start="2011")
    signal = fm.compute_features(market)["momentum_252_21"]
    yield Comparison(
        "Rank IC, deciles and turnover, 504 stocks from 2011",
        "alphalens",
        partial(evaluate_with_finml, market.frame, signal),
        partial(evaluate_with_alphalens, market.frame, pd.Series(signal.stack()).dropna()),
        lambda values, peer_values: f"Values within {abs(values - peer_values).max():.0e}",
        peer_module="alphalens",
    )
