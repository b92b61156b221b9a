"""Convert a risk-free rate to a return for each row of a market."""

from numbers import Real

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.asset_names import is_bill_rate_name
from finml_core.data.market import Market
from finml_core.data.validation import validate_panel
from finml_core.errors import InputError

type RiskFree = float | pd.Series | str | Market
BILL_RETURN = "RF"
_MIN_RATE, _MAX_RATE = -0.1, 1.0
_SATURDAY, _CALENDAR_DAYS = 5, 365
_MAX_BILL_RATE = 0.1  # annual; at a higher limit, the near-zero yields of 2021 would pass as daily
_MAX_BILL_VOLATILITY = 0.06  # annual; yearly US bill returns have about 0.03
_EXCESS_ATTRIBUTE = "is_excess"
_MAX_STALE_DAYS = 92  # or one period of the series, if that is longer


def compute_risk_free_returns(market: Market, risk_free: RiskFree) -> pd.Series:
    """Compute the risk-free return of each row.

    Parameters
    ----------
    market
        Gives the dates and ``periods_per_year``.
    risk_free
        An annual rate as a decimal; a dated series of annual rates, each of which applies from
        the row after its date; the name of a column of ``market``; or factors with an RF
        column. A series named "RF", as in the Fama–French files, holds a return per period
        instead. So does a daily one named "rf" whose values are too small for annual rates.

    Returns
    -------
    pandas.Series
        By date: the annual rate divided by ``periods_per_year``. NaN before a series starts.
    """
    risk_free = _resolve_bill_returns(market, risk_free)
    if isinstance(risk_free, pd.Series):
        rates = _align_rates(risk_free, market)
    elif isinstance(risk_free, Real) and np.isfinite(float(risk_free)):
        rates = pd.Series(float(risk_free), market.dates)
    else:
        raise InputError(
            f"risk_free is {risk_free!r:.60}. Give an annual rate such as 0.02, a dated series of "
            "annual rates, or the name of a column."
        )
    # One period's return on a bill fund is noisy, so only its mean is validated.
    checked = pd.Series(rates.mean()) if getattr(risk_free, "name", "") == BILL_RETURN else rates
    if len(invalid := checked[(checked < _MIN_RATE) | (checked >= _MAX_RATE)]):
        raise InputError(
            f"risk_free has an annual rate of {invalid.iloc[0]:g}. Give a decimal from "
            f"{_MIN_RATE:g} to under {_MAX_RATE:g}: 0.02 is 2%."
        )
    return rates / market.periods_per_year


def find_bill_column(market: Market) -> str | None:
    """Return the column that holds the risk-free asset, judged by its name and its volatility.

    The name alone is not enough: RF is also the ticker of Regions Financial.
    """
    for name in filter(is_bill_rate_name, market.assets if market.kind != "levels" else ()):
        volatility = market.returns()[name].std() * np.sqrt(market.periods_per_year)
        if volatility < _MAX_BILL_VOLATILITY:
            return str(name)
    return None


def compute_cash_returns(market: Market, risk_free: RiskFree) -> pd.Series:
    """Compute what cash earns in each row, also where a seven-day asset joins five-day ones.

    Interest accrues by trading day until the first Saturday row, and by calendar day from then on.
    In any other market this is ``compute_risk_free_returns``.
    """
    returns = compute_risk_free_returns(market, risk_free)
    has_weekends = np.maximum.accumulate(market.dates.day_of_week.to_numpy() == _SATURDAY)
    is_daily = market.periods_per_year in {calendar.TRADING_DAYS, _CALENDAR_DAYS}
    if not (is_daily and has_weekends[-1]) or _is_row_aligned(risk_free, market):
        return returns
    days = calendar.to_days(market.dates)
    has_weekends |= days[has_weekends.argmax()] - days[0] < 7
    steps = np.diff(days, prepend=days[0] - 1)
    years = np.where(has_weekends, steps / _CALENDAR_DAYS, 1 / calendar.TRADING_DAYS)
    return returns * market.periods_per_year * years


def describe_risk_free(market: Market, risk_free: RiskFree) -> list[str]:
    """Return notes on the unit in which a series ``risk_free`` is read, and on an early end."""
    if isinstance(risk_free, Market):
        risk_free = _resolve_bill_returns(market, risk_free)
    if not isinstance(risk_free, pd.Series):
        return []
    mean_rate = compute_risk_free_returns(market, risk_free).mean() * market.periods_per_year
    is_per_period = risk_free.name == BILL_RETURN or _is_daily_bill_return(risk_free)
    unit = "returns per period" if is_per_period else "annual rates"
    notes = [f"The risk-free series is read as {unit}, and averages {mean_rate:.2%} a year."]
    dates = pd.DatetimeIndex(_validate_rates(risk_free).index)
    max_days = max(_MAX_STALE_DAYS, 366 / calendar.infer_periods_per_year(dates))
    if (market.dates[-1] - dates[-1]).days > max_days:
        notes.append(f"Its last value, of {dates[-1]:%Y-%m-%d}, is used for all later dates.")
    return notes


def mark_excess[T: (pd.Series, pd.DataFrame)](returns: T) -> T:
    """Record in the attrs of ``returns`` that no risk-free return is to be subtracted."""
    returns.attrs[_EXCESS_ATTRIBUTE] = True
    return returns


def is_marked_excess(returns: object) -> bool:
    """Return whether ``returns`` comes from ``mark_excess``."""
    return bool(getattr(returns, "attrs", {}).get(_EXCESS_ATTRIBUTE))


def detach_risk_free(market: Market, risk_free: RiskFree) -> RiskFree:
    """Replace the name of a column of ``market`` by its returns, for use with another market."""
    if isinstance(risk_free, str):
        return compute_risk_free_returns(market, risk_free).rename(BILL_RETURN)
    return risk_free


def require_risk_free(returns: pd.Series) -> pd.Series:
    """Return ``returns``, a slice of ``compute_risk_free_returns``, unless it has a NaN."""
    if len(missing := returns.index[returns.isna()]):
        raise InputError(
            f"risk_free has no rate from {missing[0]:%Y-%m-%d} to {missing[-1]:%Y-%m-%d}. "
            "Select later dates, or give a constant rate."
        )
    return returns


def _validate_rates(series: pd.Series) -> pd.Series:
    rates = validate_panel(series, "risk_free").iloc[:, 0].dropna()
    if rates.empty:
        raise InputError("risk_free has only missing values. Give a rate by date.")
    return rates


def _is_row_aligned(risk_free: RiskFree, market: Market) -> bool:
    """Return whether ``risk_free`` has a return for each row of ``market``, from its first on."""
    series = _resolve_bill_returns(market, risk_free)
    if not isinstance(series, pd.Series) or series.name != BILL_RETURN:
        return False
    dates = _validate_rates(series).index
    return dates.equals(market.dates[-len(dates) :])


def _resolve_bill_returns(market: Market, risk_free: RiskFree) -> RiskFree:
    if isinstance(risk_free, Market) and (name := find_bill_column(risk_free)):
        return risk_free.returns()[name].rename(BILL_RETURN)
    if isinstance(risk_free, str) and risk_free in market.assets and market.kind != "levels":
        return market.returns()[risk_free].rename(BILL_RETURN)
    if isinstance(risk_free, pd.Series) and _is_daily_bill_return(risk_free):
        return risk_free.rename(BILL_RETURN)
    return risk_free


def _is_daily_bill_return(series: pd.Series) -> bool:
    """Return whether a series with a name such as "rf" is daily, and too small for annual rates."""
    if series.name == BILL_RETURN or not is_bill_rate_name(str(series.name)):
        return False
    rates = _validate_rates(series)
    periods = calendar.infer_periods_per_year(pd.DatetimeIndex(rates.index))
    return bool(periods >= calendar.MIN_DAILY_PERIODS and rates.max() * periods <= _MAX_BILL_RATE)


def _align_rates(series: pd.Series, market: Market) -> pd.Series:
    rates = _validate_rates(series)
    if series.name == BILL_RETURN:
        periods = calendar.infer_periods_per_year(pd.DatetimeIndex(rates.index))
        rates = rates * (market.periods_per_year if _is_row_aligned(series, market) else periods)
        return rates.reindex(market.dates, method="ffill")
    known = rates.reindex(market.dates, method="ffill")
    return known.shift().fillna(known)
