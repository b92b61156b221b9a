"""Stress tests of today's weights: past crises, and a shock to an asset, sector or component."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.portfolio.backtest import require_investable
from finml_core.portfolio.imputation import ScenarioHistory, complete_returns
from finml_core.portfolio.targets import resolve_current_weights
from finml_core.risk.decomposition import RiskDecomposition
from finml_core.risk.returns import align_calendars
from finml_core.risk.weights import Weights

CRISES = {
    "Great Depression": ("1929-09-16", "1932-06-01"),
    "Oil crisis": ("1973-01-11", "1974-10-03"),
    "Crash of 1987": ("1987-10-05", "1987-10-19"),
    "Russian default and LTCM": ("1998-07-17", "1998-08-31"),
    "Dot-com bust": ("2000-03-24", "2002-10-09"),
    "11 September": ("2001-09-10", "2001-09-21"),
    "Global financial crisis": ("2007-10-09", "2009-03-09"),
    "Lehman's failure": ("2008-09-12", "2008-10-10"),
    "Euro crisis and US downgrade": ("2011-07-22", "2011-10-03"),
    "Taper tantrum": ("2013-05-21", "2013-06-24"),
    "Yuan devaluation": ("2015-08-10", "2015-08-25"),
    "Volatility spike of 2018": ("2018-01-26", "2018-02-08"),
    "Sell-off of late 2018": ("2018-09-20", "2018-12-24"),
    "Covid-19 crash": ("2020-02-19", "2020-03-23"),
    "Rate rises of 2022": ("2022-01-03", "2022-10-12"),
    "Tariff shock": ("2025-04-02", "2025-04-08"),
}
"""Each decline of the US stock market, from the close of one date to that of another."""

SHOCK_BY = ChoiceParameter(
    "by", "Shock to", "asset", {key: key.title() for key in ("asset", "sector", "component")}
)
_SHOCK_RETURN = NumberParameter("size", "Return", -0.1, -1.0, 10.0, 0.01)
_SHOCK_DEVIATIONS = NumberParameter("size", "Standard deviations", -3.0, -50.0, 50.0, 0.5)
_MAX_DATE_ERROR = 0.5  # of a crisis's length, summed over both ends


@dataclass(frozen=True, eq=False)
class CrisisReplay:
    """The result of ``replay_crises``.

    Attributes
    ----------
    table
        By crisis: the ``start`` and ``end`` dates used, the portfolio's ``return``, its
        ``worst_period`` (the lowest return of one row), the ``benchmark`` return if there is one,
        and the ``estimated_share`` of the gross position.
    asset_returns
        Assets × crises: each holding's return from start to end.
    is_estimated
        Assets × crises: whether the holding lacked prices, so that its factor exposures were used.
    weights
        By asset: today's weights, which are bought at each start and held.
    notes
        What was estimated or left out.
    """

    table: pd.DataFrame
    asset_returns: pd.DataFrame
    is_estimated: pd.DataFrame
    weights: pd.Series
    notes: tuple[str, ...]

    @property
    def contributions(self) -> pd.DataFrame:
        """Assets × crises: weight times return. A column adds up to the portfolio's return."""
        return self.asset_returns.mul(self.weights, axis=0)


@dataclass(frozen=True, eq=False)
class ShockResult:
    """The result of ``shock_portfolio``.

    Attributes
    ----------
    table
        By asset: its ``weight``, its expected ``return`` given the shock, and their product, the
        ``contribution``.
    by, target, size
        As given, or their defaults.
    deviations
        The shock in standard deviations of one period.
    direct_return
        The contribution of the shocked assets alone. None for a component.
    """

    table: pd.DataFrame
    by: str
    target: str
    size: float
    deviations: float
    direct_return: float | None

    @property
    def portfolio_return(self) -> float:
        return float(self.table["contribution"].sum())


def replay_crises(market: Market, weights: Weights = None) -> CrisisReplay:
    """Compute what today's weights would have returned in each known crisis within the data.

    A holding that was not listed is estimated from its exposures to the principal components of
    the assets that were, and of the benchmark. It has no specific risk then.

    Parameters
    ----------
    market
        Prices or returns, with as long a history as there is.
    weights
        As in ``evaluate_portfolio``. Cash earns nothing.

    Returns
    -------
    CrisisReplay
        Buy-and-hold returns by crisis and by holding. They use the whole period.

    Examples
    --------
    >>> import finml_core as fm
    >>> replay = fm.replay_crises(fm.load_sample("us_stocks"), {"KO": 1.0})
    >>> round(float(replay.table.loc["Covid-19 crash", "return"]), 2)
    -0.37
    """
    current = resolve_current_weights(require_investable(market, "A crisis replay"), weights)
    market = align_calendars(market)[0]
    source, benchmark = ScenarioHistory.from_market(market), market.get_benchmark_market()
    records, asset_returns, is_estimated, notes = {}, {}, {}, []
    for name, (start, stop) in find_crisis_rows(market).items():
        try:
            returns, estimated = complete_returns(source, current.index, slice(start + 1, stop + 1))
        except InputError as error:
            notes.append(f"{name} is left out. {error}")
            continue
        gains = np.cumprod(1 + returns, axis=0) - 1
        values = np.append(1, 1 + gains @ current.to_numpy())
        solvent = values[:-1] > 0
        records[name] = {
            "start": market.dates[start],
            "end": market.dates[stop],
            "return": values[-1] - 1,
            "worst_period": (values[1:][solvent] / values[:-1][solvent]).min() - 1,
            **({"benchmark": _compound_rows(benchmark, start, stop)} if benchmark else {}),
            "estimated_share": current[estimated].abs().sum() / current.abs().sum(),
        }
        asset_returns[name], is_estimated[name] = gains[-1], estimated
        if estimated.any():
            notes.append(
                f"{name}: estimated from factor exposures for "
                f"{format_list(current.index[estimated])}."
            )
    if not records:
        raise InputError(
            f"No known crisis can be replayed on {market.describe()}. {' '.join(notes)}".strip()
        )
    assets = current.index.rename("asset")
    return CrisisReplay(
        table=pd.DataFrame.from_dict(records, orient="index").rename_axis("crisis"),
        asset_returns=pd.DataFrame(asset_returns, assets),
        is_estimated=pd.DataFrame(is_estimated, assets),
        weights=current,
        notes=tuple(notes),
    )


def find_crisis_rows(market: Market) -> dict[str, tuple[int, int]]:
    """Return the rows nearest to the ends of each crisis that the market's dates resolve."""
    days, closes = calendar.to_days(market.dates), np.arange(len(market.dates))
    if market.frequency == "intraday":
        closes = np.flatnonzero(np.diff(np.floor(days), append=np.inf) > 0)
        days = np.floor(days[closes])
    elif market.periods_per_year <= 12 and (market.dates.day == 1).all():
        # A month, quarter or year that is dated by its first day is valued at its last.
        days = days + calendar.DAYS_PER_YEAR / market.periods_per_year - 1
    tolerance = calendar.DAYS_PER_YEAR / min(market.periods_per_year, 52)
    rows = {}
    for name, dates in CRISES.items():
        ends = np.array(dates, "datetime64[D]").astype(float)
        errors = abs(days[:, None] - ends)
        start, stop = closes[errors.argmin(0)].tolist()
        is_near = errors.min(0).sum() <= min(_MAX_DATE_ERROR * (ends[1] - ends[0]), 2 * tolerance)
        if start < stop and is_near:
            rows[name] = (start, stop)
    return rows


def _compound_rows(benchmark: Market, start: int, stop: int) -> float:
    calendars = benchmark.calendars
    if calendars.first_row[0] > start or calendars.last_row[0] < stop:
        return np.nan
    return float(np.nanprod(1 + benchmark.returns().to_numpy()[start + 1 : stop + 1]) - 1)


def shock_portfolio(
    risk: RiskDecomposition, target: str, size: float | None = None, *, by: str = "asset"
) -> ShockResult:
    """Shock an asset, a sector or a principal component, and let the other assets follow.

    Each asset moves by its regression slope on the target, times the shock (Kupiec 1998).

    Parameters
    ----------
    risk
        The result of ``decompose_risk``, which gives the covariance and the weights.
    target
        The name of the asset, sector or component. A sector is its equal-weighted average.
    size
        The target's simple return, or, for a component, a number of standard deviations. None is
        −0.1, or −3 standard deviations.
    by
        "asset", "sector" or "component".

    Returns
    -------
    ShockResult
        The expected return of each asset, at least −1, and of the portfolio.

    Examples
    --------
    >>> import finml_core as fm
    >>> risk = fm.decompose_risk(fm.load_sample("us_stocks"), {"XOM": 0.5, "CVX": 0.5})
    >>> shock = fm.shock_portfolio(risk, "XOM", -0.2)
    >>> shock.direct_return, round(shock.portfolio_return, 2)
    (-0.1, -0.18)
    """
    by, assets = SHOCK_BY.check(by), risk.weights.index
    require_investable(risk.market, "A shock")
    if target not in (targets := list_shock_targets(risk, by)):
        raise InputError(
            f"target is {target!r}. The {by}s are {format_list(targets) or 'unknown'}."
        )
    size = (_SHOCK_DEVIATIONS if by == "component" else _SHOCK_RETURN).check(size)
    if by == "component":
        exposures = risk.loadings[target] / risk.scale
    else:
        labels = (
            assets if by == "asset" or risk.market.sectors is None else risk.market.sectors[assets]
        )
        exposures = pd.Series(labels == target, assets, dtype=float)
        exposures /= exposures.sum()
    covariances = risk.covariance @ exposures
    deviation = float(np.sqrt(max(exposures @ covariances, 1e-300)))
    deviations = size if by == "component" else size / deviation
    returns = (covariances / deviation * deviations).clip(lower=-1)
    contributions = risk.weights * returns
    table = pd.DataFrame({"weight": risk.weights, "return": returns, "contribution": contributions})
    return ShockResult(
        table=table.rename_axis("asset"),
        by=by,
        target=target,
        size=size,
        deviations=deviations,
        direct_return=None if by == "component" else float(contributions[exposures > 0].sum()),
    )


def list_shock_targets(risk: RiskDecomposition, by: str) -> list[str]:
    """List the assets, sectors or components that ``shock_portfolio`` takes."""
    if by == "sector":
        sectors = risk.market.sectors
        return [] if sectors is None else sorted(set(sectors[risk.weights.index]))
    return list(risk.weights.index if by == "asset" else risk.loadings.columns)
