"""Parse files of quotes, trades or both, whose header names the columns."""

import re

import numpy as np
import pandas as pd

from finml_core.data.io.cells import factorize_column, normalize_header
from finml_core.data.io.dates import Dates, add_clock, parse_dates
from finml_core.data.io.names import get_role
from finml_core.data.io.sheet import Sheet
from finml_core.errors import AmbiguousError, InputError
from finml_core.features.orderbook.book import UNDATED, BookPart, to_timedelta
from finml_core.formatting import format_count, format_list, quote_text

# Normalised header names, by priority. Quote columns are matched without their level number.
_SIZE_ALIASES = "size siz sz qty quantity amount shares volume vol"
_QUOTE_PATTERN = re.compile(
    r"(?:best|l|level)?(?P<side>bid|ask|offer|ofr|[ab](?=[pvq]$))s?"
    rf"(?:price|prc|px|p|(?P<size>{_SIZE_ALIASES.replace(' ', '|')}|v|q))?(?:l|level)?"
)
_COLUMN_ALIASES = {
    "time": "time timem timestamp datetime tsevent ts transactiontime transacttime eventtime "
    "tradetime quotetime siptimestamp gmttime localtime seconds t",
    "symbol": "symbol ticker sym symroot ric instrument pair",
    "price": "price tradeprice px prc last lastprice",
    "size": f"tradesize {_SIZE_ALIASES} lastsize",
    "side": "aggressor aggressorside takerside side tradeside direction sign buysell",
    "maker": "isbuyermaker buyermaker",
}
_SIDES = dict.fromkeys(["buy", "b", "buyer", "1", "+1", "1.0", "1,0"], 1.0)
_SIDES |= dict.fromkeys(["sell", "s", "seller", "-1", "-1.0", "-1,0"], -1.0)
_BUYER_MAKER_SIDES = {"true": -1.0, "1": -1.0, "false": 1.0, "0": 1.0}
_SECONDS_PER_DAY = 86_400
_MIN_UNIX_TIME = 6e8  # 1989. Smaller numbers are more likely a time of day in some other form.


def parse_named_columns(sheet: Sheet, symbol: str | None, day_first: bool | None) -> BookPart:
    source, headers = sheet.grid.source, sheet.names
    names = [normalize_header(re.sub(r"\s*\(.*\)$", "", name)) for name in headers]
    role_columns = {
        role: names.index(matches[0])
        for role, aliases in _COLUMN_ALIASES.items()
        if (matches := [name for name in aliases.split() if name in names])
    }
    quote_columns = _find_quote_columns(names)
    trade_columns: dict[str, int] = {
        role: index for role, index in role_columns.items() if role in ("price", "size")
    }
    # In a file of quotes, "last" and "volume" are the previous trade and the cumulative volume.
    if len(trade_columns) < 2 or (
        quote_columns
        and any(names[index].startswith(("last", "vol")) for index in trade_columns.values())
    ):
        trade_columns = {}
    if not quote_columns and not trade_columns:
        raise InputError(
            f"{source} has the columns {format_list(filter(None, headers), max_count=8)}. Quotes "
            "need time, bid and ask, and may have bid_size and ask_size. Trades need time, price "
            "and size."
        )
    times = pd.DatetimeIndex(_parse_times(sheet, headers, role_columns.get("time"), day_first))
    is_selected, symbol = _select_symbol_rows(sheet, role_columns.get("symbol"), symbol)
    notes = [
        f"{source}: left out {description}. {reason}." for description, reason in sheet.dropped[:3]
    ]
    if untimed_count := (is_selected & times.isna()).sum():
        notes.append(
            f"{source}: left out {format_count(untimed_count, 'row')} without a valid time."
        )

    def build_events(columns: dict[str, int], **extra_columns: np.ndarray) -> pd.DataFrame | None:
        if not columns:
            return None
        values = {name: sheet.parse_numbers(index).values for name, index in columns.items()}
        frame = pd.DataFrame(values | extra_columns, times)
        # In a file of both, a trade's row has no quote and a quote's row no trade.
        other_kind = frame[list(columns)].isna().all(axis=1).to_numpy() & bool(
            quote_columns and trade_columns
        )
        return frame[is_selected & times.notna() & ~other_kind]

    trades = build_events(trade_columns, side=_parse_sides(sheet, role_columns))
    return BookPart(source, symbol, build_events(quote_columns), trades, notes)


def _find_quote_columns(names: list[str]) -> dict[str, int]:
    """Return the column index of bid_1, ask_size_2 and so on. Levels may start at 0 or 1."""
    indices: dict[tuple[str, int], int] = {}
    for index, name in enumerate(names):
        numbers = re.findall(r"[0-9]+", name)
        if len(numbers) < 2 and (match := _QUOTE_PATTERN.fullmatch(re.sub(r"[0-9]", "", name))):
            field = ("bid" if match["side"][0] == "b" else "ask") + "_size" * bool(match["size"])
            indices.setdefault((field, int(numbers[0]) if numbers else 1), index)
    first_level = min((level for _, level in indices), default=1)
    columns = {
        f"{field}_{level - first_level + 1}": index for (field, level), index in indices.items()
    }
    return columns if {"bid_1", "ask_1"} <= set(columns) else {}


def _get_column_text(sheet: Sheet, column_index: int) -> pd.Series:
    codes, texts = factorize_column(sheet.columns[column_index])
    return texts.to_pandas().take(codes)


def _parse_sides(sheet: Sheet, role_columns: dict[str, int]) -> np.ndarray:
    for role, signs in (("side", _SIDES), ("maker", _BUYER_MAKER_SIDES)):
        if role in role_columns:
            return (
                _get_column_text(sheet, role_columns[role])
                .str.lower()
                .map(signs)
                .to_numpy(dtype=float)
            )
    return np.full(sheet.row_count, np.nan)


def _select_symbol_rows(
    sheet: Sheet, column_index: int | None, symbol: str | None
) -> tuple[np.ndarray, str | None]:
    """Return the mask of one asset's rows, and its symbol."""
    if column_index is None:
        return np.ones(sheet.row_count, bool), None
    symbols = _get_column_text(sheet, column_index)
    available = [name for name in symbols.value_counts().index if name]
    if symbol is None and len(available) > 1:
        raise AmbiguousError(
            f"{sheet.grid.source} has {format_list(available)}. Which should be opened?",
            {name: {"symbol": name} for name in available[:12]},
        )
    if symbol is None:
        return np.ones(sheet.row_count, bool), next(iter(available), None)
    if symbol not in available:
        raise InputError(f"{sheet.grid.source} has no {symbol} among {format_list(available)}.")
    return (symbols == symbol).to_numpy(), symbol


def _parse_times(
    sheet: Sheet, names: list[str], time_column: int | None, day_first: bool | None
) -> np.ndarray:
    """Parse timestamps, Unix times, or times of day with an optional date column."""
    kinds = sheet.types
    date_columns = [
        index
        for index, name in enumerate(names)
        if get_role(name)[0] == "date" or kinds[index] == "date"
    ]
    if time_column is None:
        time_column = next(
            iter([index for index, kind in enumerate(kinds) if kind == "clock"] + date_columns),
            None,
        )
    if time_column is None:
        raise InputError(f"{sheet.grid.source} has no column of times. Add one named time.")
    column = sheet.columns[time_column]
    numbers = (
        sheet.parse_numbers(time_column).values if kinds[time_column] == "number" else np.array([])
    )
    finite = numbers[np.isfinite(numbers)]
    # Spreadsheet serial dates have the same range as seconds after midnight.
    is_serial_date = date_columns == [time_column] and "date" in names[time_column].lower()
    if (
        kinds[time_column] == "date"
        or (len(finite) and np.median(finite) >= _MIN_UNIX_TIME)
        or is_serial_date
    ):
        return _to_nanoseconds(parse_dates(column, day_first=day_first).by_row)

    days = Dates(np.zeros(sheet.row_count, int), np.array([UNDATED]))
    if other_dates := [index for index in date_columns if index != time_column]:
        days = parse_dates(sheet.columns[other_dates[0]], day_first=day_first)
    # Read 93000 as 09:30:00 if every number in the column is a valid HHMMSS.
    is_hhmmss = (
        (finite % 1 == 0) & (finite % 100 < 60) & (finite % 10_000 < 6000) & (finite < 240_000)
    )
    if kinds[time_column] == "clock" or (
        len(finite) and is_hhmmss.all() and finite.max() >= 10_000
    ):
        has_time = (
            _get_column_text(sheet, time_column)
            .str.fullmatch(r"\d+|\d\d?:\d\d.*")
            .to_numpy(dtype=bool)
        )
        return _to_nanoseconds(
            np.where(has_time, add_clock(days, column).by_row, np.datetime64("NaT", "s"))
        )
    if len(finite) and 0 <= finite.min() <= finite.max() <= _SECONDS_PER_DAY:
        return _to_nanoseconds(days.by_row.astype("datetime64[D]")) + to_timedelta(numbers)
    raise InputError(
        f"{sheet.grid.source} has times such as {quote_text(column[0])}. Write them as "
        "2024-01-31 09:30:00.250, 09:30:00.250, Unix time or seconds after midnight."
    )


def _to_nanoseconds(timestamps: np.ndarray) -> np.ndarray:
    """Convert to datetime64[ns], with NaT for years before 1899 or after 2199."""
    years = timestamps.astype("datetime64[Y]")
    is_in_range = (years >= np.datetime64("1899")) & (years < np.datetime64("2200"))
    return np.where(is_in_range, timestamps, np.datetime64("NaT", "s")).astype("datetime64[ns]")
