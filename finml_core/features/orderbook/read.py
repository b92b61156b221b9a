"""Read files of quotes and trades into one book."""

from itertools import pairwise
from typing import Any

import pandas as pd

from finml_core.data.io.body import parse_sheet
from finml_core.data.io.sources import open_grids
from finml_core.data.limits import get_limits
from finml_core.errors import InputError
from finml_core.features.orderbook.book import UNDATED, BookPart, IncompleteBookError, OrderBook
from finml_core.features.orderbook.read_csv import parse_named_columns
from finml_core.features.orderbook.read_lobster import parse_lobster_files
from finml_core.formatting import format_count, format_list


def read_book(
    source: Any,
    *,
    symbol: str | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
) -> OrderBook:
    """Read one asset's quotes and trades: LOBSTER pairs, or files with a header. Days are joined.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``; or a list of them.
    symbol
        The asset to keep, if a column names several.
    day_first, decimal
        How to parse 01/02/2024 and 1,234 if the file is ambiguous. None infers them.

    Returns
    -------
    OrderBook
        The quotes, and the trades within their time range, sorted by time.
    """
    if decimal not in {None, ".", ","}:
        raise InputError(f"decimal is {decimal!r}. Give a point or a comma.")
    sheets = [parse_sheet(grid, decimal) for grid in open_grids(source)]
    get_limits().check_values(
        sum(sheet.row_count * len(sheet.columns) for sheet in sheets), "The book"
    )
    parts = [parse_named_columns(sheet, symbol, day_first) for sheet in sheets if sheet.header]
    parts += parse_lobster_files([sheet for sheet in sheets if not sheet.header])
    symbols = list(dict.fromkeys(part.symbol for part in parts if part.symbol))
    if len(symbols) > 1:
        raise InputError(f"The files are of {format_list(symbols)}. Open one asset at a time.")

    notes = [note for part in parts for note in part.notes]
    quotes, trades = _concatenate_events(parts, "quotes"), _concatenate_events(parts, "trades")
    sources = format_list(part.source for part in parts)
    if quotes is None and trades is None:
        raise InputError(f"No row of {sources} has a valid time. Write 2024-01-31 09:30:00.")
    if quotes is None:
        raise IncompleteBookError(
            f"There are only trades in {sources}. Add a file of quotes: time, bid and ask."
        )
    if trades is not None:
        is_covered = (trades.index >= quotes.index.min()) & (trades.index <= quotes.index.max())
        if not is_covered.any():
            raise InputError(
                f"The quotes run from {_format_time_range(quotes)} and the trades from "
                f"{_format_time_range(trades)}. Give both for the same hours, in the same time "
                "zone."
            )
        if outside_count := (~is_covered).sum():
            notes.append(
                f"Left out {format_count(outside_count, 'trade')} from before or after all quotes."
            )
        trades = trades[is_covered]
    stems = {sheet.grid.source: sheet.grid.stem for sheet in sheets}
    name = next(stems[part.source] for part in parts if part.quotes is not None)
    return OrderBook(quotes, trades, name=symbols[0] if symbols else name, notes=notes)


def _concatenate_events(parts: list[BookPart], kind: str) -> pd.DataFrame | None:
    """Concatenate the parts' "quotes" or "trades" by time. Overlapping files are an error."""
    frames = [(part.source, getattr(part, kind)) for part in parts]
    frames = [(source, frame) for source, frame in frames if frame is not None and len(frame)]
    frames.sort(key=lambda pair: pair[1].index.min())
    for (earlier_source, earlier), (later_source, later) in pairwise(frames):
        if later.index.min() < earlier.index.max():
            raise InputError(
                f"{earlier_source} and {later_source} have {kind} for the same times. Give one "
                "asset's files, each once, and with its date: in a column, or in a LOBSTER "
                "file's name."
            )
    return pd.concat([frame for _, frame in frames]) if frames else None


def _format_time_range(events: pd.DataFrame) -> str:
    ends = events.index.min(), events.index.max()
    return " to ".join(
        f"{end:%H:%M:%S}" if end.normalize() == UNDATED else f"{end:%Y-%m-%d %H:%M:%S}"
        for end in ends
    )
