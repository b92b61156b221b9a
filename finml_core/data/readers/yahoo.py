"""Prices from Yahoo Finance, as a market."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.limits import get_limits
from finml_core.data.market import Market
from finml_core.data.readers.ticker_lists import SECTORS, TICKER_LISTS, is_symbol, parse_tickers
from finml_core.data.readers.yahoo_client import FIELDS, Failure, TickerHistory, fetch_histories
from finml_core.errors import InputError
from finml_core.formatting import describe_exclusions, format_count, format_list
from finml_core.methods import ChoiceParameter

MAX_TICKERS = 1_000
# Yahoo's weekly and monthly bars are dated at their start, before their close was known.
INTERVAL = ChoiceParameter(
    "interval",
    "Interval",
    "1d",
    {
        "1d": "Daily, 10 years",
        "1h": "Hourly, 2 years",
        "30m": "30 minutes, 60 days",
        "15m": "15 minutes, 60 days",
        "5m": "5 minutes, 60 days",
        "2m": "2 minutes, 60 days",
        "1m": "1 minute, 8 days",
    },
)
_RETENTION_DAYS = {"1h": 730, "30m": 60, "15m": 60, "5m": 60, "2m": 60, "1m": 8}
_DEFAULT_YEARS = 10
_MAX_UTC_OFFSET = pd.Timedelta(hours=14)
_MINOR_CURRENCY_UNITS = {
    "GBp": "pence (GBp)",
    "ZAc": "South African cents (ZAc)",
    "ILA": "agorot (ILA)",
}
_SURVIVORSHIP_CAVEAT = (
    "Yahoo drops delisted tickers, so these are survivors and past growth flatters."
)
_REQUEST_LABEL = "This request to Yahoo"


def fetch_yahoo(
    tickers: str | Iterable[str], *, start: Any = None, end: Any = None, interval: str = "1d"
) -> Market:
    """Fetch adjusted prices, with the fields "open", "high", "low" and "volume".

    Tickers that fail are left out, and listed with their reasons in ``dropped`` and ``notes``.

    Parameters
    ----------
    tickers
        A list, text such as "aapl, BRK.B VOD.L", or a key of ``TICKER_LISTS``.
    start, end
        Dates at each ticker's exchange, both included. By default, the ten years up to ``end``
        or today; for intraday bars, all that Yahoo keeps.
    interval
        "1d", "1h", "30m", "15m", "5m", "2m" or "1m".

    Returns
    -------
    Market
        Closing prices, dates × tickers, each in its quoted currency. Daily bars are dated at the
        exchange and adjusted for splits and dividends. Intraday bars are dated at their start and
        adjusted for splits. A bar that is still trading is excluded.

    Raises
    ------
    InputError
        If no ticker has prices, or the request exceeds the size limits.
    """
    interval = INTERVAL.check(interval)
    symbols = parse_tickers(tickers)
    if len(symbols) > MAX_TICKERS:
        raise InputError(
            f"The request has {len(symbols):,} tickers, and the limit is {MAX_TICKERS:,}. "
            "Keep fewer."
        )
    get_limits().check_assets(len(symbols), _REQUEST_LABEL)
    first, last = _parse_date(start, "start"), _parse_date(end, "end")
    first, since, range_notes = _resolve_date_range(first, last, interval)

    histories, failures = _collect_histories(symbols, interval, since, first, last)
    if not histories:
        raise InputError(" ".join(["No prices arrived.", *describe_exclusions(failures)]))
    zone = None if interval == "1d" else _choose_time_zone(histories)
    frames = _build_panels(histories, zone)
    caveats = [
        ticker_list.caveat
        for ticker_list in TICKER_LISTS.values()
        if set(ticker_list.symbols) == set(symbols)
    ]
    return Market(
        frames.pop("close"),
        "prices",
        {name: frame for name, frame in frames.items() if frame.notna().any(axis=None)},
        {symbol: SECTORS[symbol] for symbol in histories if symbol in SECTORS} or None,
        notes=[
            *describe_exclusions(failures),
            *range_notes,
            *_describe_currencies(histories),
            *_describe_timing(histories, interval, zone),
            *(caveats or [_SURVIVORSHIP_CAVEAT]),
        ],
        dropped=failures,
    )


def _group_symbols(labelled: Iterable[tuple[str, Any]]) -> dict[Any, list[str]]:
    groups = defaultdict(list)
    for symbol, label in labelled:
        groups[label].append(symbol)
    return groups


def _parse_date(value: Any, name: str) -> pd.Timestamp | None:
    if value is None:
        return None
    # A number would be read as nanoseconds, and 03/04/2020 as one of two days.
    has_date_type = isinstance(value, str | date | np.datetime64)
    day = pd.to_datetime(value, format="ISO8601", errors="coerce") if has_date_type else pd.NaT
    if not isinstance(day, pd.Timestamp) or not 1800 <= day.year <= 2200:
        raise InputError(f"{name} is {value!r}. Give a date, written as 2020-01-31.")
    if isinstance(value, str) and name == "end" and len(value) <= len("2020-01"):
        day = pd.Period(value).end_time  # a whole year or month, as in `Market.select`
    return day.tz_localize(None).normalize()


def _resolve_date_range(
    first: pd.Timestamp | None, last: pd.Timestamp | None, interval: str
) -> tuple[pd.Timestamp, pd.Timestamp, list[str]]:
    """Return the first local date, the UTC start of the request, and a note if it was clipped."""
    now = pd.Timestamp.now("UTC").tz_localize(None)
    if first is not None and first > now + _MAX_UTC_OFFSET:
        raise InputError(f"start is {first:%Y-%m-%d}, which is in the future. Give a past date.")
    if first is not None and last is not None and first > last:
        raise InputError(f"start ({first:%Y-%m-%d}) is after end ({last:%Y-%m-%d}). Swap them.")
    if interval == "1d":
        if first is None:
            first = min(last or now, now).normalize() - pd.DateOffset(years=_DEFAULT_YEARS)
        return first, first - _MAX_UTC_OFFSET, []

    # Yahoo rejects a start outside its retention period, so leave an hour for a long batch.
    # Rounding to a day also keeps the cache key constant all day.
    earliest = (now - pd.Timedelta(days=_RETENTION_DAYS[interval], hours=-1)).ceil("D")
    retention_text = f"Yahoo keeps {interval} bars for {_RETENTION_DAYS[interval]} days"
    if last is not None and last < earliest:
        raise InputError(
            f"{retention_text}, and end is {last:%Y-%m-%d}. Choose dates from {earliest:%Y-%m-%d}, "
            "or daily prices."
        )
    if first is None or first < earliest:
        notes = (
            [] if first is None else [f"{retention_text}, so they start on {earliest:%Y-%m-%d}."]
        )
        return earliest, earliest, notes
    return first, max(first - _MAX_UTC_OFFSET, earliest), []


def _collect_histories(
    symbols: list[str],
    interval: str,
    since: pd.Timestamp,
    first: pd.Timestamp,
    last: pd.Timestamp | None,
) -> tuple[dict[str, TickerHistory], list[tuple[str, str]]]:
    """Return the histories with bars in the range, and (ticker, reason) for the others."""
    valid_symbols = list(filter(is_symbol, symbols))
    failures = [
        (symbol[:30], Failure.MALFORMED.value) for symbol in symbols if not is_symbol(symbol)
    ]
    histories, value_count = {}, 0
    with closing(fetch_histories(valid_symbols, interval, since)) as results:
        for symbol, result in zip(valid_symbols, results, strict=True):
            if isinstance(result, TickerHistory):
                result = _slice_history(result, first, last)
            if isinstance(result, Failure):
                failures.append((symbol, result.value))
                continue
            histories[symbol] = result
            value_count += result.bars.size
            get_limits().check_values(
                value_count, f"{_REQUEST_LABEL}, after {format_count(len(histories), 'ticker')},"
            )
    return histories, failures


def _slice_history(
    history: TickerHistory, first: pd.Timestamp, last: pd.Timestamp | None
) -> TickerHistory | Failure:
    days = history.times.tz_localize(None).normalize()
    bars = history.bars[(days >= first) & (days <= (last or pd.Timestamp.max))]
    incomplete_bar_start = history.incomplete_bar_start
    if (
        last is not None
        and incomplete_bar_start is not None
        and incomplete_bar_start.date() > last.date()
    ):
        incomplete_bar_start = None
    return (
        Failure.NO_PRICES
        if bars.empty
        else replace(history, bars=bars, incomplete_bar_start=incomplete_bar_start)
    )


def _choose_time_zone(histories: Mapping[str, TickerHistory]) -> str:
    """Return the exchanges' common time zone, or UTC.

    UTC is also used if local times repeat, as in overnight trading when daylight saving time ends.
    """
    indexes = [history.times for history in histories.values()]
    if len({str(index.tz) for index in indexes}) > 1:
        return "UTC"
    return "UTC" if _merge_indexes(indexes).tz_localize(None).has_duplicates else str(indexes[0].tz)


def _merge_indexes(indexes: list[pd.DatetimeIndex]) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(indexes[0].append(indexes[1:]).unique().sort_values())


def _build_panels(
    histories: Mapping[str, TickerHistory], zone: str | None
) -> dict[str, pd.DataFrame]:
    """Build a dates × tickers frame per field, indexed by local date or by time in ``zone``."""
    timestamps = [
        index.tz_convert(zone).tz_localize(None) if zone else index.tz_localize(None).normalize()
        for index in (history.times for history in histories.values())
    ]
    dates = _merge_indexes(timestamps)
    get_limits().check_values(len(dates) * len(histories) * len(FIELDS), _REQUEST_LABEL)
    values = np.full((len(FIELDS), len(dates), len(histories)), np.nan)
    for column, (ticker_dates, history) in enumerate(
        zip(timestamps, histories.values(), strict=True)
    ):
        values[:, dates.get_indexer(ticker_dates), column] = history.bars.to_numpy().T
    return {
        name: pd.DataFrame(panel, dates, list(histories), copy=False)
        for name, panel in zip(FIELDS, values, strict=True)
    }


def _describe_currencies(histories: Mapping[str, TickerHistory]) -> list[str]:
    groups = _group_symbols(
        (symbol, history.currency) for symbol, history in histories.items() if history.currency
    )
    quoted = "; ".join(
        f"{format_list(symbols)} in {_MINOR_CURRENCY_UNITS.get(code, code)}"
        for code, symbols in groups.items()
    )
    if len(groups) > 1:
        return [f"Mixed currencies: {quoted}. Nothing is converted: returns are in each one's own."]
    return [f"Quoted in hundredths: {quoted}."] if groups.keys() & _MINOR_CURRENCY_UNITS else []


def _describe_timing(
    histories: Mapping[str, TickerHistory], interval: str, zone: str | None
) -> Iterator[str]:
    latest = {symbol: history.times[-1] for symbol, history in histories.items()}
    if zone:
        yield f"Times are the start of each bar, in {zone}. Adjusted for splits, not dividends."
        seconds = pd.Timedelta(interval).total_seconds()
        grids = _group_symbols(
            (symbol, time.timestamp() % seconds) for symbol, time in latest.items()
        )
        if len(grids) > 1:
            one, other, *_ = map(format_list, grids.values())
            yield (
                f"The bars of {one} never start with those of {other}, so they cannot be "
                "compared. Bars of 15 or 5 minutes line up."
            )
    else:
        yield "Adjusted for splits and dividends."
        if len({pd.Timestamp.now(time.tz).utcoffset() for time in latest.values()}) > 1:
            yield (
                "Dates are local to exchanges in different time zones. Where their closes are "
                "hours apart, daily correlations come out too low; weekly ones less so."
            )
    if trading_symbols := [
        symbol for symbol, history in histories.items() if history.incomplete_bar_start is not None
    ]:
        names = format_list(trading_symbols)
        yield f"The latest bar of {names} was still trading, so it is left out."
