"""Find the row at which a grid's data begins, below any titles and header rows."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from finml_core.data.io.cells import is_missing
from finml_core.data.io.date_text import is_clock, is_date
from finml_core.data.io.grid import Row, count_filled
from finml_core.data.io.numbers import is_number

_PLAIN_NUMBER = re.compile(r"-?(\d++\.?\d*+|\.\d++)(e[-+]?\d++)?")
_ISO_DATE = re.compile(r"(19|20)\d\d-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])")
_COMPACT_DATE = re.compile(r"(1[89]|20)\d\d[01]\d(\d\d)?")
_PLACEHOLDER = re.compile(r"(?i)unknown|pending|tbd|not (listed|available|applicable|known)")
_JUDGED_COLUMNS, _JUDGED_ROWS = 16, 30


def classify_cell(text: str) -> str:
    """Return "blank", "number", "date", "clock" or "text"."""
    if _PLAIN_NUMBER.fullmatch(text):
        return "number"
    if _ISO_DATE.fullmatch(text):
        return "date"
    text = text.strip()
    if is_missing(text):
        return "blank"
    if is_number(text):
        return "number"
    return "clock" if is_clock(text) else "date" if is_date(text) else "text"


@dataclass(frozen=True)
class RowPattern:
    """What a row of data looks like in the first few columns."""

    types: dict[int, str]  # by index, for the columns that hold numbers or dates
    date_index: int | None

    def classify_row(self, row: Row) -> dict[int, str]:
        return {j: classify_cell(row[j]) if j < len(row) else "blank" for j in self.types}

    def is_labels(self, row: Row) -> bool:
        """Whether ``row`` is a title or a header instead of data."""
        j = self.date_index
        if j is not None and not re.search(r"\d", "".join(row[j : j + 1])):
            return True
        # A row that has its date is data, whatever its other cells say.
        if j is not None and classify_cell(row[j]) == self.types[j]:
            return len(row) == 1 and len(self.types) > 1
        cell_types = self.classify_row(row)
        agreeing = sum(cell_types[j] == self.types[j] for j in cell_types)
        differing = sum(cell_types[j] not in {"blank", self.types[j]} for j in cell_types)
        return agreeing == 0 or differing > agreeing

    def is_header(self, row: Row) -> bool:
        """Whether ``row`` has words above most columns of numbers and dates."""
        word_count = list(self.classify_row(row).values()).count("text")
        return self.is_labels(row) and 2 * word_count >= len(self.types) - 1 and word_count > 0


def find_body(head: list[Row]) -> tuple[int, RowPattern]:
    """Return the index of the first data row among trimmed, non-empty rows, and their pattern."""
    pattern = _infer_pattern(head)
    if not pattern.types:
        return _find_body_among_words(head), pattern
    start, max_filled = None, 0
    for i, row in enumerate(head):
        if start is not None and i > start + 12:
            break
        if not pattern.is_labels(row):
            start = i if start is None else start
        elif start is not None and count_filled(row) > max_filled and pattern.is_header(row):
            start = None  # What looked like data was a line such as "Rows, 250" above the header.
        # A first row that is data may be shorter than a later one by a cell.
        margin = start is not None and i == 0 and count_filled(row) > 2
        max_filled = max(max_filled, count_filled(row) + margin)
    if start is None:
        return len(head), pattern
    while start + 1 < len(head) and _is_header_of_numbers(head, start, pattern):
        start += 1
    return _include_sparse_rows(head, start, pattern), pattern


def _find_body_among_words(head: list[Row]) -> int:
    usual_count = Counter(map(count_filled, head)).most_common(1)[0][0]
    first = next(i for i, row in enumerate(head) if count_filled(row) >= usual_count)
    others = [row for row in head[first + 1 :] if row != head[first]]
    recurring = [
        any(row[j : j + 1] == [cell] for row in others) for j, cell in enumerate(head[first][:200])
    ]
    return first if len(others) > 3 and 2 * sum(recurring) > len(recurring) else first + 1


def _include_sparse_rows(head: list[Row], start: int, pattern: RowPattern) -> int:
    """Move ``start`` up over data rows whose dates or numbers are blank or placeholders."""
    if start < 2:
        return start
    body_cells = {(j, row[j]) for row in head[start:] for j in pattern.types if j < len(row)}
    date_index = pattern.date_index

    def is_sparse_data(row: Row) -> bool:
        if row in head[start:]:
            return False  # a header that the file repeats
        cell_types = pattern.classify_row(row)
        words = {
            j
            for j in cell_types
            if cell_types[j] == "text"
            and (j, row[j]) not in body_cells
            and not _PLACEHOLDER.fullmatch(row[j])
        }
        has_value = any(cell_types[j] == pattern.types[j] for j in cell_types)
        return not words or (words == {date_index} != {0} and has_value)

    first = start
    while first and is_sparse_data(head[first - 1]):
        first -= 1
    above = head[first - 1] if first else []
    is_date_named = date_index is None or any(above[date_index : date_index + 1])
    is_complete = count_filled(above) >= max(map(count_filled, head[first : start + 1])) - 1
    return first if first and is_date_named and is_complete and pattern.is_header(above) else start


def _is_header_of_numbers(head: list[Row], start: int, pattern: RowPattern) -> bool:
    """Whether a row's numbers are column names, as in "Country, 2019, 2020"."""
    row = head[start]
    is_below_header = any(2 * count_filled(above) > count_filled(row) for above in head[:start])
    if pattern.date_index is not None or is_below_header:
        return False
    cell_types = [classify_cell(cell) for cell in row]
    numbers = [cell for cell, kind in zip(row, cell_types, strict=True) if kind == "number"]
    body_cells = {
        (j, other[j]) for other in head[start + 1 :] for j in pattern.types if j < len(other)
    }
    has_misplaced_word = any(
        cell_types[j] == "text" and (j, row[j]) not in body_cells
        for j in pattern.types
        if j < len(row)
    )
    is_counting = len(numbers) > 2 and numbers == [str(i) for i in range(len(numbers))]
    first_word = next((cell for cell in row if cell), "")
    is_sequence = numbers == [str(i + 1) for i in range(len(numbers))] and len(numbers) > 2
    is_tenors = all(re.fullmatch(r"\d+[MmK]", number) for number in numbers) and not any(
        re.fullmatch(r"\d+[MmK]", cell) for _, cell in body_cells
    )
    is_counting |= bool(numbers) and (is_sequence or is_tenors) and first_word not in numbers
    is_years = all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers)
    return is_counting or has_misplaced_word or (is_years and ("text" in cell_types or not row[0]))


def _infer_pattern(head: list[Row]) -> RowPattern:
    classify = lru_cache(classify_cell)
    sample = head[:: -(-len(head) // _JUDGED_ROWS)]
    rows = [[classify(cell) for cell in row[:_JUDGED_COLUMNS]] for row in sample]
    value_counts = [row.count("number") + row.count("date") for row in rows]
    data_rows = [
        row for row, n in zip(rows, value_counts, strict=True) if 2 * n > max(value_counts)
    ]
    # A header of dates or years above a table of words does not make those columns numbers.
    if len(data_rows) == 1 and len(rows) > 3 and data_rows[0] is not rows[-1]:
        data_rows = [row for row, n in zip(rows, value_counts, strict=True) if n]
        data_rows = data_rows if 2 * len(data_rows) > len(rows) else []
    types = {}
    for j in range(_JUDGED_COLUMNS):
        counts = Counter(row[j] for row in data_rows if j < len(row) and row[j] != "blank")
        if counts and (kind := counts.most_common(1)[0][0]) in {"number", "date"}:
            types[j] = kind
    date_index = next((j for j, kind in types.items() if kind == "date" and j < 3), None)
    compact_count = sum(bool(_COMPACT_DATE.fullmatch(row[0])) for row in head)
    if date_index is None and 0 in types and 2 * compact_count > len(head):
        date_index = 0
    return RowPattern(types, date_index)
