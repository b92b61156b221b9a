"""Parse LOBSTER's headerless file pairs: one message row and one book row per event."""

import re

import numpy as np
import pandas as pd

from finml_core.data.io.sheet import Sheet
from finml_core.errors import InputError
from finml_core.features.orderbook.book import UNDATED, BookPart, IncompleteBookError, to_timedelta
from finml_core.formatting import format_count

_VISIBLE, _HIDDEN, _AUCTION, _HALT = 4, 5, 6, 7
_TRADING_RESUMES = 1  # in a halt message's price; -1 is the halt, and 0 allows only quoting
_EMPTY_LEVEL_PRICE = 9_999_999_999
_PRICE_SCALE = 10_000
_LEVEL_COLUMNS = ("ask_{}", "ask_size_{}", "bid_{}", "bid_size_{}")


def parse_lobster_files(sheets: list[Sheet]) -> list[BookPart]:
    """Pair each message file with the order-book file of its name, or else of its length."""
    messages = [sheet for sheet in sheets if _is_message_file(sheet)]
    books = [sheet for sheet in sheets if sheet not in messages]
    for sheet in books:
        if not _is_book_file(sheet):
            raise InputError(
                f"{sheet.grid.source} has no header, and is not a LOBSTER file. Name its columns: "
                "time, bid, ask, bid_size and ask_size for quotes; time, price and size for trades."
            )
    parts = []
    for sheet in messages:
        expected_stem = sheet.grid.stem.lower().replace("message", "orderbook")
        candidates = [book for book in books if book.grid.stem.lower() == expected_stem]
        candidates += [
            book for book in books if book.row_count == sheet.row_count or len(sheets) == 2
        ]
        if not candidates:
            raise IncompleteBookError(
                f"{sheet.grid.source} has LOBSTER messages. Add its order-book file."
            )
        books.remove(candidates[0])
        parts.append(_parse_pair(sheet, candidates[0]))
    if books:
        raise IncompleteBookError(
            f"{books[0].grid.source} is a LOBSTER order book, which has no times. "
            "Add its message file."
        )
    return parts


def _is_message_file(sheet: Sheet) -> bool:
    # A seventh column names the market maker.
    if len(sheet.columns) not in {6, 7} or set(sheet.types[:6]) != {"number"}:
        return False
    seconds, event = (sheet.parse_numbers(j).values[:-1] for j in range(2))
    return bool(np.isin(event, range(1, _HALT + 1)).all() and (seconds < 86_400).all())


def _is_book_file(sheet: Sheet) -> bool:
    if len(sheet.columns) % len(_LEVEL_COLUMNS) or set(sheet.types) != {"number"}:
        return False
    ask, bid = (sheet.parse_numbers(j).values for j in (0, 2))
    return bool(np.mean((ask % 1 == 0) & (bid % 1 == 0) & (ask >= bid)) > 0.5)


def _parse_pair(messages: Sheet, book: Sheet) -> BookPart:
    source = messages.grid.source
    if messages.row_count != book.row_count:
        raise InputError(
            f"{source} has {format_count(messages.row_count, 'row')} and {book.grid.source} has "
            f"{book.row_count:,}. A LOBSTER pair has one row in each for every event."
        )
    fields, levels = _parse_matrix(messages, 6), _parse_matrix(book, len(book.columns))
    seconds, event, _, size, price, direction = fields.T
    date_match = re.search(r"(19|20)\d\d-\d\d-\d\d", source)
    day = pd.to_datetime(date_match[0], errors="coerce") if date_match else pd.NaT
    times = pd.DatetimeIndex((UNDATED if pd.isna(day) else day.asm8) + to_timedelta(seconds))

    prices = levels[:, ::2]
    levels[:, ::2] = np.where(np.abs(prices) >= _EMPTY_LEVEL_PRICE, np.nan, prices / _PRICE_SCALE)
    halts = pd.Series(np.where(event == _HALT, price != _TRADING_RESUMES, np.nan))
    halted = halts.ffill().to_numpy() == 1
    levels[halted] = np.nan
    names = [name.format(k + 1) for k in range(levels.shape[1] // 4) for name in _LEVEL_COLUMNS]

    # The direction is that of the resting order: a buyer starts the trade that fills a sell order.
    side, hidden, notes = -direction, event == _HIDDEN, []
    if hidden.sum() >= 20 and np.ptp(side[hidden]) == 0:
        side[hidden] = np.nan
        notes.append("Every hidden execution has the same direction, so that is not believed.")
    if auction_count := (event == _AUCTION).sum():
        notes.append(
            f"Left out {format_count(auction_count, 'auction trade')}, which neither side starts."
        )
    trades = pd.DataFrame({"price": price / _PRICE_SCALE, "size": size, "side": side}, times)
    trades = trades[((event == _VISIBLE) | hidden) & ~halted]
    symbol = re.search(r"(?:^|_)([A-Z][A-Z.]{0,5})_", messages.grid.stem)
    quotes = pd.DataFrame(levels, times, names)
    return BookPart(source, symbol[1] if symbol else None, quotes, trades, notes)


def _parse_matrix(sheet: Sheet, width: int) -> np.ndarray:
    values = np.column_stack([sheet.parse_numbers(j).values for j in range(width)])
    if (is_invalid := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(
            f"{sheet.grid.source} lacks a number in row {is_invalid.argmax() + 1:,}. "
            "It may have been cut short: download it again."
        )
    return values
