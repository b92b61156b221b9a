"""Growth, drawdown, annual return and volatility, and a significance test of growth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from finml_core.data.calendar import get_max_step_days, to_days
from finml_core.data.market import Market, require_market
from finml_core.data.returns import (
    compute_annual_volatility,
    compute_years_held,
    get_return_frequency,
    mask_long_gaps,
)
from finml_core.data.validation import find_total_losses
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.stats.correlation import compute_correlation_matrix
from finml_core.stats.inference import ALPHA, TTestResult, adjust_pvalues_holm, estimate_mean_har

PORTFOLIO = "Equal weights"
_MAX_WEEKEND_DAYS = 4


@dataclass(frozen=True, eq=False)
class Performance:
    """The result of ``summarize_market``, over the whole period.

    If ``kind`` is "levels", returns and drawdowns are differences in the series' units.

    Attributes
    ----------
    market
        The market that is summarised.
    kind, periods_per_year, sectors
        As in the market.
    growth
        Dates × assets: the value of 1 invested at the asset's first date, or the level itself.
    table
        By asset: ``annual_return`` (compound), ``annual_volatility`` and ``max_drawdown`` as
        decimals, ``final_value`` of ``growth``, and ``first_date``.
    returns
        Dates × assets: ``Market.returns()``.
    holdings
        The assets of the equal-weight portfolio.
    notes
        What was dropped or assumed.
    """

    market: Market
    kind: str
    periods_per_year: float
    growth: pd.DataFrame
    table: pd.DataFrame
    returns: pd.DataFrame
    sectors: pd.Series | None
    holdings: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def drawdown(self) -> pd.DataFrame:
        """Dates × assets: the decline from the running maximum, zero or negative."""
        return _compute_drawdown(self.growth, self.kind)

    @cached_property
    def references(self) -> Performance | None:
        """The same summary of the equal-weight portfolio and the benchmark. None for levels."""
        if self.kind == "levels":
            return None
        return _compute_performance(_build_references(self.market), is_reference=True)

    @cached_property  # lazy: with thousands of assets it costs more than the rest of the summary
    def correlation(self) -> pd.DataFrame:
        """Assets × assets correlation of returns, ordered by sector."""
        if self.sectors is None:
            return compute_correlation_matrix(self.returns)
        return compute_correlation_matrix(
            self.returns[self.sectors.sort_values(kind="stable").index]
        )

    @property
    def long_lived_holdings(self) -> pd.Index:
        """The holdings with at least half the longest history: a few months annualise wildly."""
        spans = self.market.spans.loc[list(self.holdings)]
        days = spans["end"] - spans["start"]
        return days.index[days >= days.max() / 2]

    @property
    def mean_correlation(self) -> float:
        """Average correlation over pairs of different assets."""
        pairs = self.correlation.to_numpy()[np.triu_indices(len(self.correlation), 1)]
        return float(pd.Series(pairs).mean())


@dataclass(frozen=True, eq=False)
class GrowthCheck:
    """The result of ``check_growth``.

    Attributes
    ----------
    growth
        A t test of the portfolio's log return per year against zero, with ``mean`` and
        ``p_value``. None for levels.
    p_values
        By asset, Holm-adjusted and two-sided: its mean log return against the average asset's. For
        levels, its mean change against zero.
    total_losses
        The assets with a return of −100%. They have no log return, and are not tested.
    survivors_only
        Whether the holdings are real assets that all last to the final date, so that survivorship
        bias is possible.
    """

    growth: TTestResult | None
    p_values: pd.Series
    total_losses: tuple[str, ...] = ()
    survivors_only: bool = False

    @property
    def significant_assets(self) -> list[str]:
        """The assets whose adjusted p-value is at most 0.05."""
        return self.p_values.index[self.p_values <= ALPHA].tolist()


def summarize_market(market: Market) -> Performance:
    """Summarise the return and risk of each asset and of an equal-weight portfolio.

    Each asset is annualised on its own calendar. The portfolio is rebalanced every period.

    Parameters
    ----------
    market
        Prices, returns or levels, with at least two returns for one asset.

    Returns
    -------
    Performance
        Growth and drawdown by date, and annual figures by asset, for the whole period.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(start="2015", end="2019")
    >>> table = fm.summarize_market(market).table
    >>> table.loc["KO", ["annual_return", "max_drawdown"]].astype(float).round(2).to_dict()
    {'annual_return': 0.09, 'max_drawdown': -0.14}
    """
    require_market(market, "A summary")
    if market.returns().count().max() < 2:
        raise InputError(f"A summary needs at least 3 dates. This data has {market.describe()}.")
    return _compute_performance(market, is_reference=False)


def compute_equal_weight_returns(market: Market) -> pd.Series:
    """Compute the returns of an equal-weight portfolio of the listed assets.

    An asset whose exchange is closed keeps its weight, and its return counts when it reopens.
    Averaging only the open assets would allocate everything to seven-day assets on weekends.
    """
    return _average_holdings(market, use_log_returns=False)


def _average_holdings(market: Market, *, use_log_returns: bool) -> pd.Series:
    holdings = market.investable_assets if market.factors else slice(None)
    returns = market.returns().loc[:, holdings].to_numpy(copy=True)
    values, row_count = market.frame.loc[:, holdings].to_numpy(), len(market.dates)
    if market.kind != "levels":
        for column in np.flatnonzero(np.fmin.reduce(returns) == -1):
            returns[np.argmax(returns[:, column] == -1) + 1 :, column] = np.nan
    has_return = ~np.isnan(returns)
    has_value = values > 0 if market.kind == "prices" else ~np.isnan(values)
    is_held = has_return.any(0)
    entry_rows = (has_value.argmax(0) + (market.kind != "returns"))[is_held]
    exit_rows = (row_count - has_return[::-1].argmax(0))[is_held]
    entries, exits = (
        np.bincount(rows, minlength=row_count + 1) for rows in (entry_rows, exit_rows)
    )
    held_count = np.where(has_return.any(1), (entries - exits).cumsum()[:-1], np.nan)
    if use_log_returns:
        returns = np.log1p(np.where(returns > -1, returns, 0))
    return pd.Series(returns.sum(1, where=has_return) / held_count, market.dates)


def check_growth(market: Market, *, portfolio: Market | None = None) -> GrowthCheck:
    """Test the portfolio's growth against zero, and each asset's against the average asset's.

    The t tests are robust to heteroskedasticity and autocorrelation.

    Parameters
    ----------
    market
        Prices, returns or levels. Levels are tested for a non-zero mean change.
    portfolio
        The ``market`` of an ``evaluate_portfolio`` report. The default is equal weights.

    Returns
    -------
    GrowthCheck
        The portfolio's annual log return with its test, and a p-value by asset, for the whole
        period.

    Examples
    --------
    >>> import finml_core as fm
    >>> check = fm.check_growth(fm.load_sample("us_stocks").select(start="2015", end="2019"))
    >>> round(check.growth.mean, 2), check.growth.p_value < 0.05
    (0.14, True)
    """
    changes = require_market(market, "A check of growth").compute_log_returns()
    if market.kind == "levels":
        return GrowthCheck(None, _test_means(mask_long_gaps(changes, market)))
    references = _build_references(market) if portfolio is None else portfolio
    # The interval is centred on the annual return that the summary shows.
    years = compute_years_held(references, is_complete=True).iloc[0]
    final_value = _compute_growth(references).iloc[:, 0].ffill().iloc[-1]
    regular_returns = mask_long_gaps(references.compute_log_returns(), references).iloc[:, 0]
    growth = estimate_mean_har(
        regular_returns * get_return_frequency(references, is_complete=True)[0]
    )
    if final_value > 0 and years > 0:
        growth = replace(growth, mean=float(np.log(final_value) / years))

    # Test against the mean log return, because rebalancing makes the portfolio outgrow its average
    # asset. Compare over the same span, which is several rows after a gap.
    holdings = market.investable_assets
    path = _average_holdings(market, use_log_returns=True).fillna(0).cumsum().to_numpy()[:, None]
    observed_path = pd.DataFrame(np.where(market.frame.notna(), path, np.nan), changes.index)
    changes = (changes - (observed_path - observed_path.ffill().shift()).to_numpy()).round(12)
    is_lost = market.returns().min()[holdings] == -1
    return GrowthCheck(
        growth,
        _test_means(changes[holdings[~is_lost]]),
        total_losses=tuple(holdings[is_lost]),
        survivors_only=has_only_survivors(market),
    )


def has_only_survivors(market: Market) -> bool:
    """Whether the holdings are real assets that all last to the final date."""
    holdings = market.investable_assets
    days_to_end = to_days(market.dates)[-1] - market.spans["end"]
    has_ended = (days_to_end > market.asset_periods_per_year.map(get_max_step_days))[holdings]
    if market.truth is not None or market.factors or has_ended.any():
        return False
    return not (market.returns().min()[holdings] == -1).any()


def _test_means(changes: pd.DataFrame) -> pd.Series:
    """Return Holm-corrected p-values for each column's mean against zero."""
    p_values = [estimate_mean_har(column).p_value for column in changes.to_numpy().T]
    return adjust_pvalues_holm(pd.Series(p_values, changes.columns, dtype=float))


def _build_references(market: Market) -> Market:
    """Build a market, of the same kind, of the equal-weight portfolio and the benchmark."""
    portfolio, holdings = compute_equal_weight_returns(market), market.investable_assets
    spans = market.spans.loc[holdings]
    span = {
        "start": spans["start"].min(),
        "end": spans["end"].max(),
        "first_value": 1.0,
        "missing_days": spans["missing_days"].min(),
    }
    if market.kind == "prices":
        prices = market.frame[holdings]
        first_row = int((prices > 0).any(axis=1).argmax())
        # Non-zero only after resampling, which dates the first row at the end of its period.
        opening_growth = prices.iloc[first_row] / spans["first_value"]
        portfolio.iloc[first_row] = opening_growth[opening_growth > 0].mean() - 1
        portfolio = (1 + portfolio).cumprod()
    columns, reference_spans = {PORTFOLIO: portfolio}, {PORTFOLIO: pd.Series(span)}
    if (benchmark := market.get_benchmark_market()) and benchmark.returns().count().item() > 1:
        columns[market.benchmark_label] = benchmark.frame.iloc[:, 0]
        reference_spans[market.benchmark_label] = benchmark.spans.iloc[0]
    return Market(
        pd.DataFrame(columns),
        market.kind,
        periods_per_year=market.periods_per_year if market.calendars.is_declared.any() else None,
        source_spans=None if market.source_spans is None else pd.DataFrame(reference_spans).T,
    )


def _compute_growth(market: Market) -> pd.DataFrame:
    """Compute the value of 1 invested at each asset's start."""
    if market.kind == "returns":
        return (1 + market.returns()).cumprod()
    prices = market.frame.to_numpy()
    growth = prices / market.spans["first_value"].to_numpy()
    growth[prices <= 0] = np.nan
    for row, column in zip(*find_total_losses(prices), strict=True):
        growth[row:, column] = prices[row:, column]
    return pd.DataFrame(growth, market.dates, market.assets, copy=False)


def _compute_drawdown(growth: pd.DataFrame, kind: str) -> pd.DataFrame:
    values = growth.to_numpy()
    peaks = np.fmax.accumulate(values)
    drawdown = values - peaks if kind == "levels" else values / peaks.clip(min=1, out=peaks) - 1
    return pd.DataFrame(drawdown, growth.index, growth.columns, copy=False)


def _compute_performance(market: Market, *, is_reference: bool) -> Performance:
    years, spans = compute_years_held(market, is_complete=is_reference), market.spans
    growth = market.frame if market.kind == "levels" else _compute_growth(market)
    values = growth.to_numpy()
    last_rows = len(values) - 1 - np.isnan(values)[::-1].argmin(0)
    final_values = pd.Series(values[last_rows, np.arange(len(last_rows))], market.assets)
    if market.kind == "levels":
        annual_returns = (final_values - spans["first_value"]) / years
    else:
        with np.errstate(over="ignore"):
            annual_returns = (final_values ** (1 / years) - 1).where(years.notna())
    first_dates = pd.Series(market.dates[market.calendars.first_row], market.assets)
    if market.kind != "returns":
        first_dates = pd.to_datetime((spans["start"] * 86_400).round(), unit="s")

    table = pd.DataFrame(
        {
            "annual_return": annual_returns,
            "annual_volatility": compute_annual_volatility(market, is_complete=is_reference),
            "max_drawdown": np.fmin.reduce(_compute_drawdown(growth, market.kind).to_numpy()),
            "final_value": final_values,
            "first_date": first_dates,
        }
    )
    return Performance(
        market=market,
        kind=market.kind,
        periods_per_year=market.periods_per_year,
        growth=growth,
        table=table,
        returns=market.returns(),
        sectors=market.sectors,
        holdings=tuple(market.investable_assets),
        notes=(*market.notes, *_describe_assumptions(market)),
    )


def _describe_assumptions(market: Market) -> Iterator[str]:
    if market.kind == "levels":
        return
    days_late = market.spans["start"] - market.spans["start"].min()
    is_late = (market.calendars.first_row > 1) & (days_late > _MAX_WEEKEND_DAYS)
    if is_late.any():
        late_assets = format_list(market.assets[is_late])
        yield f"{late_assets}: listed late, so growth starts at 1 on a later date."
    if len(excluded_assets := market.assets.difference(market.investable_assets, sort=False)):
        names = format_list(excluded_assets)
        yield f"Factors and the bill rate are not held in the portfolio: {names}."
    if len(with_gaps := market.assets[market.calendars.gap_days > 0]):
        treatment = "time" if market.kind == "returns" else "return"
        figure = "annual return" if market.kind == "returns" else "volatility"
        names = format_list(with_gaps)
        yield f"The {figure} leaves out the {treatment} across a long gap: {names}."
    if market.source_spans is not None:
        yield "Growth and annual returns include the partial first and last periods."
