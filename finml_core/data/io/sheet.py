"""A grid's header rows and columns, with each column parsed at most once."""

import re
from collections import Counter
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io.cells import (
    factorize_column,
    is_missing_marker,
    is_numeric,
    is_text,
    may_contain,
)
from finml_core.data.io.dates import Dates, parse_dates
from finml_core.data.io.dropped import TITLE, Dropped
from finml_core.data.io.grid import Grid, Row, count_filled
from finml_core.data.io.header import classify_cell
from finml_core.data.io.names import get_role
from finml_core.data.io.numbers import Numbers, infer_decimal_mark, parse_numbers
from finml_core.errors import AmbiguousError, InputError
from finml_core.formatting import quote_text

MAX_HEADER_ROWS = 6
_SAMPLED_CELLS = 25


@dataclass(frozen=True, eq=False)
class Sheet:
    grid: Grid
    header: list[Row]  # every row above the data, padded to its width
    columns: list[pa.ChunkedArray]
    decimal: str | None = None  # the mark that the user gave, or that the first rows show
    day_first: bool | None = None  # as the user gave it
    dropped: Dropped = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _numbers: dict[int, Numbers] = field(default_factory=dict, init=False)
    _dates: dict[int, Dates] = field(default_factory=dict, init=False)

    @property
    def row_count(self) -> int:
        return len(self.columns[0])

    @cached_property
    def types(self) -> list[str]:
        """What each column holds: "number", "date", "clock", "text" or "blank"."""
        return [_infer_column_type(column) for column in self.columns]

    @cached_property
    def names_index(self) -> int | None:
        """The header row that best tells the columns apart: the last of equally good ones."""

        def score_row(index: int) -> tuple[bool, int, bool]:
            row = self.header[index]
            is_metadata = re.match(r"(?i)transform|factors?$|units?:?$", row[0]) and index
            names = set(filter(None, row[1:]))
            return not is_metadata, len(names), get_role(row[0])[0] == "date"

        indices = range(len(self.header))[-MAX_HEADER_ROWS:]
        return max(reversed(indices), key=score_row, default=None)

    @property
    def names(self) -> Row:
        index = self.names_index
        return [""] * len(self.columns) if index is None else self.header[index]

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark for numbers such as 1,234, or None if the file leaves it open."""
        if self.decimal:
            return self.decimal
        texts = [
            factorize_column(column)[1]
            for column, kind in zip(self.columns, self.types, strict=True)
            if kind == "number" and is_text(column) and may_contain(column, b".,")
        ]
        mark = next(filter(None, map(infer_decimal_mark, texts)), None)
        # Semicolons suggest a decimal comma, and so leave 1.234 open. Nothing else does.
        if mark or self.grid.separator == ";":
            return mark
        return None if any(pc.any(pc.match_substring(t, ",")).as_py() for t in texts) else "."

    @property
    def used_day_first(self) -> bool | None:
        """The order of the dates that were parsed, or None if none depends on it."""
        orders = (dates.day_first for dates in self._dates.values())
        return next((order for order in orders if order is not None), None)

    def parse_numbers(self, index: int) -> Numbers:
        if index not in self._numbers:
            self._numbers[index] = parse_numbers(self.columns[index], lambda: self.decimal_mark)
        return self._numbers[index]

    def parse_dates(self, index: int) -> Dates:
        """Parse a column, taking the order of day and month from another if it shows none."""
        if index not in self._dates:
            try:
                self._dates[index] = self._parse_dates(index, self.day_first)
            except AmbiguousError:
                if (day_first := self._day_first_of_any_column) is None:
                    raise
                self._dates[index] = self._parse_dates(index, day_first)
        return self._dates[index]

    def _parse_dates(self, index: int, day_first: bool | None) -> Dates:
        return parse_dates(self.columns[index], day_first=day_first, name=self.names[index])

    @cached_property
    def _day_first_of_any_column(self) -> bool | None:
        for index, kind in enumerate(self.types):
            with suppress(InputError):
                if (
                    kind == "date"
                    and (order := self._parse_dates(index, None).day_first) is not None
                ):
                    return order
        return None

    def describe_row(self, index: int | np.integer) -> str:
        cells = (column[int(index)].cast(pa.string()).as_py() for column in self.columns[:8])
        return describe_row([cell or "" for cell in cells])

    def list_unused_header_rows(self, used_indices: Container[int | None]) -> Dropped:
        """Account for the header rows that gave no name to any column."""
        return [
            (describe_row(row), TITLE if self._is_title(i) else "A second header row")
            for i, row in enumerate(self.header)
            if i not in used_indices and count_filled(row)
        ]

    def _is_title(self, index: int) -> bool:
        is_above_names = self.names_index is None or index < self.names_index
        return is_above_names or count_filled(self.header[index]) == 1

    def select_columns(self, indices: list[int]) -> Sheet:
        header = [[row[j] for j in indices] for row in self.header]
        return replace(self, header=header, columns=[self.columns[j] for j in indices])

    def drop_rows(self, mask: np.ndarray, entries: Dropped) -> Sheet:
        """Return the sheet without the rows in ``mask``, which ``entries`` account for."""
        columns = [column.filter(pa.array(~mask)) for column in self.columns]
        return replace(self, columns=columns, dropped=[*self.dropped, *entries])


def describe_row(row: Row) -> str:
    return (
        f"Row {quote_text(', '.join(filter(None, row[:8]))[:200] or next(filter(None, row), ''))}"
    )


def _infer_column_type(column: pa.ChunkedArray) -> str:
    if column.null_count == len(column):
        return "blank"
    if is_numeric(column):
        return "number"
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return "date"
    if pa.types.is_time(column.type):
        return "clock"
    # ``take`` would first concatenate all of the column's chunks.
    rows = np.linspace(0, len(column) - 1, _SAMPLED_CELLS).astype(int).tolist()
    cells = (column[row].as_py() for row in rows)
    sample = {"" if cell is None else str(cell) for cell in cells}
    counts = Counter(map(classify_cell, sample))
    # A placeholder such as "not listed" may fill most rows, so it counts once among the values.
    if (counts["text"] or counts["blank"] == len(sample)) and len(sample) < _SAMPLED_CELLS / 2:
        texts = factorize_column(column)[1]
        sample = set(texts[:: -(-len(texts) // (2 * _SAMPLED_CELLS))].to_pylist())
        counts = Counter(map(classify_cell, sample))
    del counts["blank"]
    if counts.total():
        return max(
            counts, key=lambda kind: (counts[kind], (kind == "text") == (counts["text"] > 1))
        )
    return "blank" if all(map(is_missing_marker, sample)) else "text"
