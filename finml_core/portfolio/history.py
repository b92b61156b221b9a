"""Drawdowns, calendar returns, rolling statistics and return attribution of a portfolio."""

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.methods import NumberParameter
from finml_core.portfolio.backtest import Backtest
from finml_core.portfolio.statistics import MIN_DEVIATION, compute_drawdown

ROLLING_WINDOW = NumberParameter(
    "window", "Window (periods)", None, 3, 100_000, help="Automatic is a year, or 36 months."
)
CASH, COSTS = "Cash (remainder)", "Trading costs"


def list_drawdowns(growth: pd.Series) -> pd.DataFrame:
    """List each decline of ``growth`` from a peak, deepest first.

    Returns
    -------
    pandas.DataFrame
        By rank from 1: the ``depth`` (negative), the dates of the ``peak``, ``trough`` and
        ``recovery`` (NaT if there is none yet), and the ``length`` in rows from the peak to the
        recovery or the last date. A decline that starts with the first return peaks on its date.
    """
    growth = growth.dropna()
    depths = compute_drawdown(growth).to_numpy()
    edges = np.flatnonzero(np.diff(depths < -MIN_DEVIATION, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    troughs = np.array(
        [start + depths[start:stop].argmin() for start, stop in zip(starts, stops, strict=True)],
        dtype=int,
    )
    dates, ends = growth.index, stops.clip(max=len(growth) - 1)
    table = pd.DataFrame(
        {
            "depth": depths[troughs],
            "peak": dates[(starts - 1).clip(min=0)],
            "trough": dates[troughs],
            "recovery": dates[ends].where(stops < len(growth)),
            "length": ends - starts + 1,
        }
    ).sort_values("depth", kind="stable")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank"))


def compute_calendar_returns(returns: pd.Series) -> pd.DataFrame:
    """Compound ``returns`` to years × ("Jan" to "Dec", "Year"), NaN in months without one."""
    dates = pd.DatetimeIndex(returns.index)
    growth = (1 + returns).groupby([dates.year.rename("year"), dates.month]).prod().unstack()
    growth = growth.reindex(columns=range(1, 13))
    growth.columns = pd.date_range("2001", periods=12, freq="MS").month_name().str[:3]
    return growth.assign(Year=growth.prod(axis=1)) - 1


def choose_window(market: Market) -> int:
    """Return the default rolling window: a year, and at least 36 rows."""
    return market.window(252, least=36)


def compute_rolling_statistics(
    returns: pd.Series,
    excess_returns: pd.Series,
    benchmark_pair: pd.DataFrame | None,
    window: int,
    periods_per_year: float,
) -> pd.DataFrame:
    """Compute annual figures, and beta if there is a benchmark, over the trailing ``window``."""
    excess, root_periods = excess_returns.rolling(window), np.sqrt(periods_per_year)
    deviation = excess.std()
    with np.errstate(divide="ignore", over="ignore"):
        log_returns = pd.Series(np.log1p(returns.to_numpy()), returns.index)
        annual_returns = np.expm1(log_returns.rolling(window).mean() * periods_per_year)
    table = pd.DataFrame(
        {
            "annual_return": annual_returns,
            "annual_volatility": returns[excess_returns.index].rolling(window).std() * root_periods,
            "sharpe_ratio": excess.mean() / deviation.where(deviation > 1e-9) * root_periods,
        }
    )
    if benchmark_pair is not None and len(benchmark_pair) >= window:
        benchmark = benchmark_pair["benchmark"].rolling(window)
        variance = benchmark.var()
        table["beta"] = benchmark.cov(benchmark_pair.iloc[:, 0]) / variance.where(variance > 0)
    return table.dropna(how="all").rename_axis("date")


def attribute_returns(backtest: Backtest) -> pd.DataFrame:
    """Split the total return among the holdings, cash and costs, largest first.

    Returns
    -------
    pandas.DataFrame
        By holding: its ``mean_weight``, and its ``contribution``, the profit per unit of initial
        capital. The contributions add up to the total return.
    """
    capital = (1 + backtest.returns).cumprod().shift(fill_value=1.0)
    table = pd.DataFrame(
        {"mean_weight": backtest.weights.mean(), "contribution": capital @ backtest.contributions}
    ).sort_values("contribution", ascending=False)
    cash = (
        1 - table["mean_weight"].sum(),
        capital @ backtest.gross_returns - table["contribution"].sum(),
    )
    if max(map(abs, cash)) > 1e-6:
        table.loc[CASH] = cash
    if costs := capital @ (backtest.returns - backtest.gross_returns):
        table.loc[COSTS] = (np.nan, costs)
    return table.rename_axis("asset")
