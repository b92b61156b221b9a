"""``evaluate_portfolio``: the backtest and performance statistics of one set of weights."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from finml_core.data.market import Market
from finml_core.data.returns import compute_years_held, get_return_frequency
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.portfolio import history
from finml_core.portfolio.backtest import Backtest, compute_holding_returns, simulate_holdings
from finml_core.portfolio.risk_free import (
    RiskFree,
    describe_risk_free,
    detach_risk_free,
    mark_excess,
)
from finml_core.portfolio.significance import estimate_alpha
from finml_core.portfolio.statistics import (
    align_with_benchmark,
    build_return_market,
    compute_drawdown,
    compute_excess_returns,
    compute_growth,
    compute_statistics,
    estimate_sharpe_ratio,
)
from finml_core.portfolio.targets import REBALANCE, build_targets
from finml_core.portfolio.value_at_risk import measure_tail_losses
from finml_core.risk.weights import Weights
from finml_core.stats.inference import TTestResult

PORTFOLIO = "Portfolio"


@dataclass(frozen=True, eq=False)
class PortfolioReport:
    """The result of ``evaluate_portfolio``.

    Attributes
    ----------
    returns
        By date: simple returns after costs.
    statistics
        For the whole period, by name: those of ``compute_statistics``; ``annual_turnover``
        (purchases plus sales after the first, as a share of capital); and the historical
        ``value_at_risk_99`` and ``expected_shortfall_975`` of one period, as positive losses.
    weights
        By asset: today's shares of capital. They are the targets, or, for buy and hold, what those
        have drifted to. The remainder is cash.
    backtest
        Gross returns, turnover, drifted weights and contributions by date.
    market
        The portfolio as a one-asset market, with the benchmark, for any other analysis.
    source
        The market of the holdings.
    risk_free
        As given, with a column's name replaced by its returns.
    notes
        What was assumed.
    """

    returns: pd.Series
    statistics: pd.Series
    weights: pd.Series
    backtest: Backtest
    market: Market
    source: Market
    risk_free: RiskFree
    notes: tuple[str, ...]

    @property
    def periods_per_year(self) -> float:
        """The number of ``returns`` in a year."""
        return float(get_return_frequency(self.market, is_complete=True)[0])

    @cached_property
    def excess_returns(self) -> pd.Series:
        """By date: ``returns`` less the risk-free return, for whole periods only."""
        return mark_excess(compute_excess_returns(self.market, self.risk_free)[PORTFOLIO].dropna())

    @cached_property
    def growth(self) -> pd.DataFrame:
        """By date: the value of 1 invested in the portfolio, and in any benchmark."""
        returns = compute_holding_returns(self.market)
        if (benchmark := self.market.get_benchmark_market()) is not None:
            returns[self.market.benchmark_label] = compute_holding_returns(benchmark).iloc[:, 0]
        return compute_growth(returns)

    @property
    def drawdown(self) -> pd.DataFrame:
        """By date: the decline of each column of ``growth`` from its running maximum."""
        return compute_drawdown(self.growth)

    @property
    def table(self) -> pd.DataFrame:
        """By date: the return after and before costs, turnover, growth and drawdown."""
        columns = {
            "return": self.returns,
            "gross_return": self.backtest.gross_returns,
            "turnover": self.backtest.turnover,
        }
        for prefix, name in zip(("", "benchmark_"), self.growth, strict=False):
            columns[f"{prefix}growth"] = self.growth[name]
            columns[f"{prefix}drawdown"] = self.drawdown[name]
        return pd.DataFrame(columns).rename_axis("date")

    @cached_property
    def sharpe_test(self) -> TTestResult:
        """The Sharpe ratio (``mean``), its 95% ``margin`` and its ``p_value``. Imports SciPy."""
        return estimate_sharpe_ratio(self.excess_returns, self.periods_per_year)

    @cached_property
    def alpha_test(self) -> TTestResult | None:
        """Jensen's annual alpha (``mean``) and its test. None without a benchmark."""
        if self.market.benchmark is None:
            return None
        pair, periods_per_year = align_with_benchmark(self.market, [PORTFOLIO], self.risk_free)
        portfolio, benchmark = pair.to_numpy().T
        return estimate_alpha(portfolio, benchmark, periods_per_year)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """``statistics`` as a row, above the benchmark's over the same dates if there is one."""
        table = self.statistics.to_frame().T
        benchmark = self.market.get_benchmark_market()
        if benchmark is None or benchmark.returns().count().item() < 2:
            return table
        row = compute_statistics(benchmark, risk_free=self.risk_free)
        return pd.concat([table, row.set_axis([self.market.benchmark_label])])

    @cached_property
    def worst_drawdowns(self) -> pd.DataFrame:
        """Deepest first: ``depth``, ``peak``, ``trough``, ``recovery`` and ``length`` in rows."""
        return history.list_drawdowns(self.growth[PORTFOLIO])

    @cached_property
    def monthly_returns(self) -> pd.DataFrame:
        """Years × months, and the column "Year". A first or last period may be partial."""
        return history.compute_calendar_returns(self.returns)

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """By holding: its ``mean_weight``, and its ``contribution`` to the total return."""
        return history.attribute_returns(self.backtest)

    def compute_rolling_statistics(self, window: int | None = None) -> pd.DataFrame:
        """Compute the annual return, volatility, Sharpe ratio and beta over a trailing window.

        Parameters
        ----------
        window
            In rows. None is a year, and at least 36 rows.

        Returns
        -------
        pandas.DataFrame
            By the window's last date. ``beta`` needs a benchmark of the same frequency.
        """
        window = history.ROLLING_WINDOW.check(window) or history.choose_window(self.market)
        excess_returns, pair = self.excess_returns, None
        if window > len(excess_returns):
            raise InputError(
                f"window is {window:,}, and the portfolio has "
                f"{format_count(len(excess_returns), 'return')}. Choose a shorter window."
            )
        if self.market.benchmark is not None:
            pair, frequency = align_with_benchmark(self.market, [PORTFOLIO], self.risk_free)
            pair = pair if frequency > self.periods_per_year / 2 else None
        return history.compute_rolling_statistics(
            self.returns, excess_returns, pair, window, self.periods_per_year
        )


def evaluate_portfolio(
    market: Market,
    weights: Weights = None,
    risk_free: RiskFree = 0.0,
    *,
    rebalance: str = "period",
    cost_bps: float = 0,
) -> PortfolioReport:
    """Backtest a portfolio, and measure its return and risk.

    Parameters
    ----------
    market
        Prices or returns. One column, such as a fund's returns, is a portfolio too.
    weights
        Shares of capital by asset, long or short and not rescaled; the remainder is cash. Or
        "equal" (None), or "inverse_volatility", which uses each date's earlier returns. While an
        asset is not listed, the other holdings on its side share its weight.
    risk_free
        An annual rate as a decimal, a dated series of such rates, the name of the column that
        holds the risk-free asset, or the result of ``read_factors`` with such a column. A series
        named "RF" holds returns per period. Cash earns it.
    rebalance
        "period" (every row), "monthly", "quarterly", "yearly" or "never" (buy and hold).
    cost_bps
        Cost of each purchase and sale, in basis points of its value.

    Returns
    -------
    PortfolioReport
        Returns by date, none of which depends on a later row, and whole-period statistics.

    Examples
    --------
    >>> import finml_core as fm
    >>> report = fm.evaluate_portfolio(fm.load_sample("us_stocks").select(start="2010"))
    >>> report.statistics[["sharpe_ratio", "max_drawdown"]].round(3).tolist()
    [0.923, -0.317]
    """
    rebalance = REBALANCE.check(rebalance)
    targets = build_targets(market, weights, rebalance, risk_free)
    assets = targets.current.index
    backtest = simulate_holdings(
        market, assets, targets.rows, targets.weights, cost_bps=cost_bps, risk_free=risk_free
    )
    returns = drop_closed_rows(backtest.returns, market, assets).rename(PORTFOLIO)
    if len(returns) < 2:
        raise InputError(
            f"A portfolio needs at least 2 returns, and this one has "
            f"{format_count(len(returns), 'return')}. {' '.join(backtest.notes)}".strip()
        )
    notes = (*market.notes, *targets.notes, *backtest.notes, *describe_risk_free(market, risk_free))
    risk_free = detach_risk_free(market, risk_free)
    portfolio = build_return_market(returns, market)
    statistics = compute_statistics(portfolio, risk_free=risk_free).iloc[0]
    years = compute_years_held(portfolio, is_complete=True).item()
    statistics["annual_turnover"] = backtest.turnover.iloc[1:].sum() / years
    statistics["value_at_risk_99"] = measure_tail_losses(returns.to_numpy(), 0.99)[0]
    statistics["expected_shortfall_975"] = measure_tail_losses(returns.to_numpy(), 0.975)[1]
    current = targets.current
    if rebalance == "never":
        closing = backtest.weights.iloc[-1] + backtest.contributions.iloc[-1]
        capital = 1 + backtest.gross_returns.iloc[-1]
        current = (closing / capital).where((current != 0) & (capital > 0), 0.0)
    return PortfolioReport(
        returns=returns,
        statistics=statistics,
        weights=current.rename("weight"),
        backtest=backtest,
        market=portfolio,
        source=market,
        risk_free=risk_free,
        notes=notes,
    )


def drop_closed_rows(returns: pd.Series, market: Market, assets: pd.Index) -> pd.Series:
    """Compound the net return of each row on which no holding trades into the next row's."""
    is_open = compute_holding_returns(market).loc[returns.index, assets].notna().any(axis=1)
    if is_open.all():
        return returns
    groups = is_open.shift(fill_value=False).cumsum()
    compounded = (1 + returns).groupby(groups).cumprod() - 1
    return compounded[is_open]
