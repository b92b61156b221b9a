"""A sparse, dictionary-encoded table of text cells, so that ragged rows need no padding."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io import header
from finml_core.data.io.baskets.names import MISSING_VALUES
from finml_core.data.io.cells import make_unique_labels, match_regex

_GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}([,.'\s]\d{3})+")
_MISSING_MARKERS = frozenset({"", "na", "none", *MISSING_VALUES})


def _factorize_runs(codes: np.ndarray) -> np.ndarray:
    """Factorize ``codes``, hashing each run of equal values once."""
    is_start = np.ones(len(codes), bool)
    is_start[1:] = codes[1:] != codes[:-1]
    starts = np.flatnonzero(is_start)
    return np.repeat(pd.factorize(codes[starts])[0], np.diff(starts, append=len(codes)))


def combine_codes(columns: list[np.ndarray]) -> np.ndarray:
    """Number the distinct rows of code ``columns`` in order of first appearance."""
    combined = _factorize_runs(columns[0])
    for codes in columns[1:]:
        combined = pd.factorize(combined * (int(codes.max(initial=0)) + 2) + codes + 1)[0]
    return combined


def count_groups(*columns: np.ndarray) -> int:
    """Count the distinct rows of code ``columns``."""
    return int(combine_codes(list(columns)).max(initial=-1)) + 1


@dataclass(frozen=True, eq=False)
class Column:
    """One column's codes by row (-1 where empty), with lazily computed statistics."""

    table: CellTable
    index: int

    @cached_property
    def values(self) -> np.ndarray:
        """Codes of the non-empty cells."""
        return self.table.codes[self.table.get_slice(self.index)]

    @cached_property
    def codes(self) -> np.ndarray:
        if len(self.values) == self.table.row_count:
            return self.values
        codes = np.full(self.table.row_count, -1, np.int32)
        codes[self.table.rows[self.table.get_slice(self.index)]] = self.values
        return codes

    @cached_property
    def distinct_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.values)))

    @cached_property
    def run_count(self) -> int:
        return int(np.count_nonzero(np.diff(self.values))) + 1

    @property
    def is_unique(self) -> bool:
        return self.distinct_count == self.table.row_count

    @property
    def is_grouped(self) -> bool:
        """Whether values repeat, and equal values are in consecutive rows."""
        return self.run_count <= min(1.05 * self.distinct_count, 0.95 * len(self.values))

    @cached_property
    def sample(self) -> list[str]:
        """Up to 200 evenly spaced non-empty cells."""
        return self.table.texts.take(self.values[:: len(self.values) // 200 + 1]).to_pylist()

    @cached_property
    def data_type(self) -> str:
        """The commonest of "date", "clock", "integer", "decimal", "code" and "text", or "blank"."""
        texts = self.sample[:: len(self.sample) // 20 + 1]
        types = Counter(map(classify_cell, texts))
        del types["blank"]
        if types["decimal"] and types["integer"] + types["decimal"] > types.total() / 2:
            return "decimal"
        if types["integer"] and all(map(_is_compact_date, texts)):
            return "date"
        return types.most_common(1)[0][0] if types else "blank"

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.append(self.table.numbers, np.nan)[self.codes]


def classify_cell(text: str) -> str:
    """Refine the cell's type: numbers are "integer" or "decimal"; a word with digits is "code"."""
    if text.removeprefix("-").isdecimal() or _GROUPED_INTEGER.fullmatch(text):
        return "integer"
    if len(text) >= 60 or not any(map(str.isdigit, text)):
        return "blank" if text.lower() in _MISSING_MARKERS else "text"
    data_type = header.classify_cell(text)
    if data_type in {"text", "number"}:
        if data_type == "number" and not any(map(str.isalpha, text)):
            return "decimal"
        return "code" if len(text.split()) <= 1 + text[-1].isdigit() else "text"
    return data_type


def _is_compact_date(text: str) -> bool:
    return (
        len(text) == 8
        and "1990" < text < "2100"
        and "01" <= text[4:6] <= "12"
        and "01" <= text[6:] <= "31"
    )


@dataclass(frozen=True, eq=False)
class CellTable:
    """The non-empty cells of the non-empty rows, sorted by column and then by row."""

    source: str
    texts: pa.Array  # distinct trimmed cell texts
    codes: np.ndarray  # index into `texts` of each cell
    rows: np.ndarray
    columns: np.ndarray
    line_numbers: np.ndarray  # zero-based record index in the file, by row
    separator: str = ""
    header: tuple[str, ...] = ()

    @property
    def row_count(self) -> int:
        return len(self.line_numbers)

    @property
    def column_count(self) -> int:
        return max(int(self.columns[-1]) + 1 if len(self.columns) else 0, len(self.header))

    @cached_property
    def names(self) -> list[str]:
        """Unique column names: "Column 3" where the header has none, "a (2)" for a second "a"."""
        return make_unique_labels([*self.header, *[""] * (self.column_count - len(self.header))])

    @cached_property
    def row_sizes(self) -> np.ndarray:
        if len(self.codes) == self.row_count * self.column_count:
            return np.full(self.row_count, self.column_count)
        return np.bincount(self.rows, minlength=self.row_count)

    @cached_property
    def text_counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.texts))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The value of each of ``texts`` that is a plain number, otherwise NaN."""
        texts = pc.replace_substring(pc.replace_substring(self.texts, ",", "."), "−", "-")
        is_number = match_regex(texts, r"^[-+]?\d{1,18}(\.\d+)?([eE][-+]?\d\d?)?$")
        return pc.if_else(is_number, texts, "nan").cast(pa.float64()).to_numpy()

    @cached_property
    def leading_columns(self) -> list[Column]:
        """The first 64 columns. Only these can be inferred to hold something other than items."""
        return [Column(self, index) for index in range(min(self.column_count, 64))]

    @cached_property
    def _column_offsets(self) -> np.ndarray:
        return np.searchsorted(self.columns, np.arange(self.column_count + 1, dtype=np.int32))

    @cached_property
    def _lower_texts(self) -> pa.Array:
        return pc.utf8_lower(self.texts)

    def get_column(self, index: int) -> Column:
        columns = self.leading_columns
        return columns[index] if index < len(columns) else Column(self, index)

    def select_cells(self, is_selected: np.ndarray) -> np.ndarray:
        """Expand a mask of columns to a mask of cells."""
        return np.repeat(is_selected[: self.column_count], np.diff(self._column_offsets))

    def get_slice(self, index: int) -> slice:
        return slice(*self._column_offsets[index : index + 2])

    def match_values(self, values: list[str]) -> np.ndarray:
        """Return a mask of the ``texts`` that equal one of the lower-case ``values``."""
        return pc.is_in(self._lower_texts, pa.array(values)).to_numpy(zero_copy_only=False)

    def get_row_codes(self, start: int, stop: int) -> list[list[int]]:
        """Return the codes of rows ``start`` to ``stop``, with -1 for an empty cell."""
        rows: list[list[int]] = [[] for _ in range(start, stop)]
        cells = np.flatnonzero((self.rows >= start) & (self.rows < stop))
        for row, column, code in zip(
            *(array[cells].tolist() for array in (self.rows, self.columns, self.codes)), strict=True
        ):
            rows[row - start] += [-1] * (column - len(rows[row - start])) + [code]
        return rows

    def decode_row(self, codes: list[int]) -> list[str]:
        return [self.texts[code].as_py() if code >= 0 else "" for code in codes]

    def filter_cells(self, mask: np.ndarray) -> CellTable:
        return replace(
            self, codes=self.codes[mask], rows=self.rows[mask], columns=self.columns[mask]
        )

    def filter_rows(self, mask: np.ndarray) -> CellTable:
        if mask.all():
            return self
        # Arrow takes 32-bit indices as they are, where NumPy would first copy them to 64 bits.
        new_indices = np.where(mask, mask.cumsum(dtype=np.int32) - 1, -1)
        rows = pa.array(new_indices).take(self.rows).to_numpy()
        return replace(self, rows=rows, line_numbers=self.line_numbers[mask]).filter_cells(
            rows >= 0
        )


def compute_duplicate_share(table: CellTable) -> float:
    """Return the share of cells that repeat another cell of their row."""
    pairs = np.sort(table.rows.astype(np.int64) * len(table.texts) + table.codes)
    return np.count_nonzero(np.diff(pairs) == 0) / max(len(pairs), 1)
