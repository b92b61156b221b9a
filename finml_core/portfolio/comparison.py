"""Walk allocation methods, or covariance estimators, forward through time and compare them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.returns import compute_years_held, get_return_frequency
from finml_core.errors import InputError
from finml_core.methods import BooleanParameter, NumberParameter
from finml_core.portfolio.allocators import ALLOCATIONS, Constraints
from finml_core.portfolio.backtest import COST_BPS, simulate_holdings
from finml_core.portfolio.covariance import COVARIANCE_FORECASTS
from finml_core.portfolio.report import drop_closed_rows
from finml_core.portfolio.risk_free import RiskFree, describe_risk_free, detach_risk_free
from finml_core.portfolio.significance import compare_with_baseline
from finml_core.portfolio.statistics import (
    build_return_market,
    compute_excess_returns,
    compute_growth,
    compute_statistics,
)
from finml_core.portfolio.targets import build_targets
from finml_core.portfolio.walk import Strategy, Walk, walk_forward
from finml_core.risk.weights import Weights
from finml_core.stats.inference import ALPHA

OWN = "own"
LONG_ONLY = BooleanParameter(
    "long_only", "Long only", True, "Only minimum variance would otherwise sell short."
)
MAX_WEIGHT = NumberParameter(
    "max_weight",
    "Maximum weight",
    None,
    0.001,
    1.0,
    0.01,
    help="The largest position in one asset, long or short, as a decimal: 0.1 is 10%. "
    "Automatic is no limit.",
)


@dataclass(frozen=True, eq=False)
class AllocationComparison:
    """The result of ``compare_allocations`` or ``compare_estimators``, all out of sample.

    Attributes
    ----------
    returns
        Dates × methods: simple returns after costs.
    weights
        By method: rebalance dates × assets. The weights dated *t* use rows up to *t*, and are held
        from the next row.
    current_weights
        Assets × methods: the weights that the last date's data gives.
    turnover
        Rebalance dates × methods: purchases plus sales, as a share of capital.
    statistics
        By method: the columns of ``compute_statistics``, and ``annual_turnover``.
    baseline
        The method that ``tests`` compares the others with.
    excess_returns
        Dates × methods and ``baseline``: returns less the risk-free return.
    periods_per_year
        Of the rows of ``returns``.
    window, rebalance_every
        In rows.
    notes
        What was dropped or assumed.
    """

    returns: pd.DataFrame
    weights: Mapping[str, pd.DataFrame]
    current_weights: pd.DataFrame
    turnover: pd.DataFrame
    statistics: pd.DataFrame
    baseline: str
    excess_returns: pd.DataFrame
    periods_per_year: float
    window: int
    rebalance_every: int
    notes: tuple[str, ...]

    @property
    def growth(self) -> pd.DataFrame:
        """Dates × methods: the value of 1 invested on the first rebalance date."""
        return compute_growth(
            self.returns.reindex(self.returns.index.union(self.turnover.index[:1]))
        )

    @cached_property
    def tests(self) -> pd.DataFrame:
        """By method but ``baseline``: the differences from it, as in ``compare_with_baseline``."""
        return compare_with_baseline(self.excess_returns, self.baseline, self.periods_per_year)

    @property
    def significant(self) -> bool:
        """Whether any adjusted p-value of ``tests`` is at most 0.05."""
        return bool((self.tests.filter(like="p_value") <= ALPHA).any(axis=None))


def compare_allocations(
    market: Market,
    methods: Iterable[str] | str | None = None,
    *,
    estimator: str = "dynamic",
    window: int | None = None,
    rebalance_every: int | None = None,
    long_only: bool = True,
    max_weight: float | None = None,
    cost_bps: float = 10,
    weights: Weights = None,
    risk_free: RiskFree = 0.0,
    start: str | None = None,
) -> AllocationComparison:
    """Backtest allocation methods, each refitted on a rolling window of earlier returns.

    An asset is eligible while it is listed and has varying returns for half of the window.

    Parameters
    ----------
    market
        Prices or returns of from 2 to 1,000 assets.
    methods
        Any of "equal", "inverse_volatility", "minimum_variance", "risk_parity" and "hrp". None is
        all of them.
    estimator
        Of the covariance: "dynamic", "sample", "ewma", "ledoit_wolf" or "denoised".
    window, rebalance_every
        In rows. None is 504 and 21 trading days. The window is 60 rows of monthly data, and 504
        intraday bars, which are rebalanced daily.
    long_only
        If false, minimum variance may sell short.
    max_weight
        The largest absolute weight of one asset at a rebalancing, as a decimal.
    cost_bps
        Cost of each purchase and sale, in basis points of its value.
    weights
        A portfolio as in ``evaluate_portfolio``, added as the method "own" with the same dates and
        costs, and without the constraints.
    risk_free
        As in ``evaluate_portfolio``.
    start
        The earliest date of the first rebalancing. Rows before it only fill the window.

    Returns
    -------
    AllocationComparison
        Point-in-time weights and returns, with statistics and tests against equal weights.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(start="2015")
    >>> comparison = fm.compare_allocations(market, ["equal", "minimum_variance"])
    >>> comparison.statistics["annual_volatility"].round(2).tolist()
    [0.2, 0.16]
    """
    requested = (
        ALLOCATIONS if methods is None else [methods] if isinstance(methods, str) else methods
    )
    keys = list(dict.fromkeys(ALLOCATIONS.get_method(key).key for key in requested))
    if not keys:
        raise InputError("methods is empty. Give at least one, or None for all.")
    estimator = COVARIANCE_FORECASTS.get_method(estimator).key
    COST_BPS.check(cost_bps)
    own_targets = None if weights is None else build_targets(market, weights)
    walk = walk_forward(
        market,
        {key: Strategy(key, estimator) for key in [*keys, "equal"]},
        Constraints(LONG_ONLY.check(long_only), MAX_WEIGHT.check(max_weight) or np.inf),
        window=window,
        rebalance_every=rebalance_every,
        start=start,
    )
    if own_targets is not None:
        walk = walk.add_targets(OWN, own_targets.to_frame(market))
        keys.append(OWN)
    return _evaluate_walk(market, walk, keys, "equal", cost_bps, risk_free)


def compare_estimators(
    market: Market,
    *,
    window: int | None = None,
    rebalance_every: int | None = None,
    long_only: bool = False,
    start: str | None = None,
) -> AllocationComparison:
    """Compare the covariance estimators by the realised volatility of minimum variance.

    A better forecast of the covariance gives a portfolio with less volatility out of sample,
    whatever the expected returns are (Engle and Colacito 2006). There are no costs.

    Parameters
    ----------
    market, window, rebalance_every, start
        As in ``compare_allocations``.
    long_only
        Short positions expose estimation error, so by default they are allowed.

    Returns
    -------
    AllocationComparison
        With one method per estimator, and tests against "dynamic".
    """
    walk = walk_forward(
        market,
        {key: Strategy("minimum_variance", key) for key in COVARIANCE_FORECASTS},
        Constraints(LONG_ONLY.check(long_only)),
        window=window,
        rebalance_every=rebalance_every,
        start=start,
    )
    return _evaluate_walk(market, walk, list(COVARIANCE_FORECASTS), "dynamic", 0, 0.0)


def _evaluate_walk(
    market: Market, walk: Walk, keys: list[str], baseline: str, cost_bps: float, risk_free: RiskFree
) -> AllocationComparison:
    returns, turnover, notes = {}, {}, [*market.notes, *walk.notes]
    rows = market.dates.searchsorted(walk.dates, side="right")
    for key, weights in walk.weights.items():
        backtest = simulate_holdings(
            market,
            weights.columns,
            rows,
            weights.loc[walk.dates].to_numpy(),
            cost_bps=cost_bps,
            risk_free=risk_free,
        )
        returns[key] = drop_closed_rows(backtest.returns, market, walk.assets)
        turnover[key] = backtest.turnover.reindex(market.dates[rows]).to_numpy()
        notes += [f"{key}: {note}" for note in backtest.notes]
    frame = pd.DataFrame(returns).rename_axis("date")
    strategies = build_return_market(frame, market)
    notes += describe_risk_free(market, risk_free)
    risk_free = detach_risk_free(market, risk_free)
    statistics = compute_statistics(strategies, risk_free=risk_free).rename_axis("method")
    trades = pd.DataFrame(turnover, walk.dates)
    years = compute_years_held(strategies, is_complete=True)
    statistics["annual_turnover"] = trades.iloc[1:].sum() / years
    return AllocationComparison(
        returns=frame[keys],
        weights={key: walk.weights[key].loc[walk.dates] for key in keys},
        current_weights=pd.DataFrame({key: walk.weights[key].iloc[-1] for key in keys})
        .fillna(0.0)
        .rename_axis("asset"),
        turnover=trades[keys],
        statistics=statistics.loc[keys],
        baseline=baseline,
        excess_returns=compute_excess_returns(strategies, risk_free).dropna(how="all"),
        periods_per_year=float(get_return_frequency(strategies, is_complete=True).max()),
        window=walk.window,
        rebalance_every=walk.rebalance_every,
        notes=tuple(notes),
    )
