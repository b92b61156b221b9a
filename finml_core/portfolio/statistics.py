"""Performance statistics of a series of returns. Only the Sharpe ratio's test imports SciPy."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.returns import (
    compute_annual_volatility,
    compute_years_held,
    get_return_frequency,
    mask_long_gaps,
    mask_partial_periods,
)
from finml_core.portfolio.backtest import compute_holding_returns, require_investable
from finml_core.portfolio.risk_free import RiskFree, compute_risk_free_returns, require_risk_free
from finml_core.stats.inference import TTestResult, estimate_mean_har

MIN_DEVIATION = 1e-12  # a smaller standard deviation is rounding error
_MIN_SHARED_RETURNS = 3


def build_return_market(returns: pd.Series | pd.DataFrame, source: Market) -> Market:
    """Build a market of strategies, with the kind, calendar and benchmark of ``source``.

    Parameters
    ----------
    returns
        Simple returns of one or more strategies, on dates of ``source``.
    source
        The market that they trade.

    Returns
    -------
    Market
        The returns, or, if ``source`` has prices, the value of 1 invested on the previous row.
        Its annual figures therefore count time as those of ``source`` do.
    """
    frame = (
        returns.to_frame(returns.name or "Portfolio") if isinstance(returns, pd.Series) else returns
    )
    frame = frame.reindex(source.dates)
    spans = _build_opening_spans(frame, source)
    if source.kind == "prices":
        frame = compute_growth(frame)
    frame = frame.loc[frame.first_valid_index() : frame.last_valid_index()]
    benchmark = None if source.benchmark is None else source.benchmark.loc[frame.index]
    return Market(
        frame,
        source.kind,
        benchmark=benchmark if benchmark is not None and benchmark.count() > 1 else None,
        periods_per_year=source.get_subset_periods(source.frame.loc[frame.index]),
        factors=(),
        source_spans=spans,
    )


def _build_opening_spans(returns: pd.DataFrame, source: Market) -> pd.DataFrame | None:
    """Date the strategies that hold a resampled market's first period from its true start."""
    if source.source_spans is None or returns.iloc[0].isna().all():
        return None
    spans = source.spans[source.frame.iloc[0].notna()]
    span = {
        "start": spans["start"].min(),
        "end": np.nan,
        "first_value": 1.0,
        "missing_days": np.nan,
    }
    opening = pd.DataFrame(span, returns.columns[returns.iloc[0].notna()])
    return pd.concat([opening, source.source_spans.reindex([source.benchmark_label])])


def compute_statistics(market: Market, *, risk_free: RiskFree = 0.0) -> pd.DataFrame:
    """Compute the whole-period performance statistics of each column of a market.

    Parameters
    ----------
    market
        Prices or returns, such as the result of ``build_return_market``.
    risk_free
        As in ``evaluate_portfolio``. Use 0 for a long-short return, which is already in excess.

    Returns
    -------
    pandas.DataFrame
        By column: ``annual_return`` (compound), ``annual_volatility``, ``sharpe_ratio``,
        ``sortino_ratio``, ``calmar_ratio``, ``max_drawdown`` (negative) and ``total_return``. With
        a benchmark, also ``beta``, ``alpha`` (annual), ``tracking_error`` and
        ``information_ratio``. A ratio whose denominator is zero is NaN.
    """
    returns = compute_holding_returns(require_investable(market, "Performance statistics"))
    excess = compute_excess_returns(market, risk_free)
    root_periods = np.sqrt(get_return_frequency(market, is_complete=True))
    growth, years = (1 + returns).prod(min_count=1), compute_years_held(market, is_complete=True)
    with np.errstate(over="ignore"):
        annual_returns = (growth ** (1 / years) - 1).where(years.notna())
    max_drawdown = compute_drawdown((1 + returns).cumprod()).min()
    downside_deviation = (excess.clip(upper=0) ** 2).mean() ** 0.5
    table = pd.DataFrame(
        {
            "annual_return": annual_returns,
            "annual_volatility": compute_annual_volatility(market, is_complete=True),
            "sharpe_ratio": _divide(excess.mean(), excess.std()) * root_periods,
            "sortino_ratio": _divide(excess.mean(), downside_deviation) * root_periods,
            "calmar_ratio": _divide(annual_returns, -max_drawdown),
            "max_drawdown": max_drawdown,
            "total_return": growth - 1,
        }
    )
    if market.benchmark is None:
        return table
    # Columns with the same dates share one alignment, which takes longer than the statistics.
    groups, relative = defaultdict(list), {}
    for name in market.assets:
        groups[market.frame[name].notna().to_numpy().tobytes()].append(name)
    for names in groups.values():
        aligned, periods = align_with_benchmark(market, names, risk_free)
        *columns, benchmark = aligned.to_numpy().T
        for name, column in zip(names, columns, strict=True):
            relative[name] = _compute_relative_statistics(column, benchmark, periods)
    return table.join(pd.DataFrame.from_dict(relative, orient="index"))


def compute_excess_returns(market: Market, risk_free: RiskFree) -> pd.DataFrame:
    """Subtract the risk-free return from each return that covers one whole period."""
    returns = mask_partial_periods(mask_long_gaps(market.returns(), market), market)
    rates = compute_risk_free_returns(market, risk_free)
    require_risk_free(rates[returns.notna().any(axis=1)])
    # A column with fewer returns than the market has rows earns more interest in each.
    row_counts = market.periods_per_year / get_return_frequency(market, is_complete=True)
    return returns - np.outer(rates, row_counts)


def compute_growth(returns: pd.DataFrame) -> pd.DataFrame:
    """Compound each column from 1, which is dated by the row before its first return, if any."""
    is_base = returns.notna().shift(-1, fill_value=False) & ~returns.notna().cummax()
    return (1 + returns.mask(is_base, 0.0)).cumprod()


def compute_drawdown[T: (pd.Series, pd.DataFrame)](growth: T) -> T:
    """Compute the decline of ``growth`` from its running maximum, which is initially 1."""
    return growth / growth.cummax().clip(lower=1) - 1


def estimate_sharpe_ratio(excess_returns: pd.Series, periods_per_year: float) -> TTestResult:
    """Estimate the annual Sharpe ratio, with a standard error by the delta method.

    The standard error allows for skewness, fat tails and autocorrelation (Lo 2002).

    Parameters
    ----------
    excess_returns
        Simple returns less the risk-free return. NaN is skipped.
    periods_per_year
        The annualisation factor.

    Returns
    -------
    TTestResult
        ``mean`` is the Sharpe ratio, ``mean ± margin`` its 95% interval, and ``p_value`` is
        two-sided, against zero.
    """
    ratio, influence = compute_sharpe_influence(excess_returns.dropna().to_numpy(dtype=float))
    scale = float(np.sqrt(periods_per_year))
    return replace(estimate_mean_har(influence * scale), mean=ratio * scale)


def compute_sharpe_influence(excess_returns: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the Sharpe ratio per period, and the value of its influence function on each row."""
    if len(excess_returns) < 2 or not (deviation := excess_returns.std(ddof=1)) > MIN_DEVIATION:
        return np.nan, np.full(len(excess_returns), np.nan)
    ratio = float(excess_returns.mean() / deviation)
    scores = excess_returns / deviation - ratio
    return ratio, scores - ratio / 2 * (scores**2 - 1)


def align_with_benchmark(
    market: Market, names: list[str], risk_free: RiskFree
) -> tuple[pd.DataFrame, float]:
    """Return the excess returns of the columns ``names`` and the benchmark over the same periods.

    Prices are sampled on the dates that all have, so that no return is paired with one of a
    different length. The result has the columns "portfolio 0", ... and "benchmark", and comes with
    its periods per year. It is empty if they share too few dates.
    """
    series = market.frame[names].set_axis([f"portfolio {i}" for i in range(len(names))], axis=1)
    series["benchmark"] = market.benchmark
    rates = compute_risk_free_returns(market, risk_free)
    if market.kind == "returns" and market.benchmark is not None and _is_slower(market):
        series = (1 + series).cumprod()
    elif market.kind == "returns":
        frequency = _get_frequency(market, names[0])
        return series.sub(rates * market.periods_per_year / frequency, axis=0).dropna(), frequency
    series = series.dropna()
    if len(series) <= _MIN_SHARED_RETURNS:
        return series.iloc[:0], np.nan
    shared = Market(
        series, periods_per_year=market.get_subset_periods(market.frame.loc[series.index])
    )
    returns = mask_partial_periods(mask_long_gaps(shared.returns(), shared), shared)
    rates = rates.fillna(0).cumsum().loc[series.index].diff()
    return returns.sub(rates, axis=0).dropna(), _get_frequency(shared, shared.assets[0])


def _is_slower(market: Market) -> bool:
    """Return whether the benchmark has a lower frequency than the market's rows."""
    benchmark = market.get_benchmark_market()
    return benchmark is not None and benchmark.asset_periods_per_year.item() < (
        market.periods_per_year
    )


def _get_frequency(market: Market, name: str) -> float:
    return float(get_return_frequency(market, is_complete=True)[market.assets.get_loc(name)])


def _compute_relative_statistics(
    portfolio: np.ndarray, benchmark: np.ndarray, periods: float
) -> dict[str, float]:
    if len(portfolio) < _MIN_SHARED_RETURNS:
        return dict.fromkeys(["beta", "alpha", "tracking_error", "information_ratio"], np.nan)
    covariance, active = np.cov(portfolio, benchmark), portfolio - benchmark
    beta = covariance[0, 1] / covariance[1, 1] if benchmark.std() > MIN_DEVIATION else np.nan
    return {
        "beta": beta,
        "alpha": (portfolio.mean() - beta * benchmark.mean()) * periods,
        "tracking_error": active.std(ddof=1) * periods**0.5,
        "information_ratio": compute_sharpe_influence(active)[0] * periods**0.5,
    }


def _divide(numerator: pd.Series, denominator: pd.Series) -> pd.Series:
    return numerator / denominator.where(denominator > MIN_DEVIATION)
