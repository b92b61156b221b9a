"""Split a grid into header rows and columns, and account for every other row."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from finml_core.data.io.cells import (
    MISSING_SPELLINGS,
    factorize_column,
    find_blanks,
    is_missing_marker,
    is_text,
    match_regex,
    may_contain,
)
from finml_core.data.io.date_text import is_date
from finml_core.data.io.dropped import REPEATED_HEADER, TITLE, Dropped
from finml_core.data.io.grid import Grid, NotDataError, Row, count_filled, iter_trimmed_rows
from finml_core.data.io.header import RowPattern, classify_cell, find_body
from finml_core.data.io.names import get_role, split_label
from finml_core.data.io.numbers import infer_decimal_mark
from finml_core.data.io.sheet import Sheet, describe_row
from finml_core.data.limits import get_limits
from finml_core.errors import InputError
from finml_core.formatting import format_count, quote_text

_DICTIONARY = pa.dictionary(pa.int32(), pa.string())
_HEAD_ROWS, _HEAD_CELLS, _BATCH_CELLS = 300, 20_000, 500_000
_MAX_COLUMNS_PER_ASSET, _MAX_ENCODED_WORDS = 6, 10_000
_WORD = re.compile(r"(?i)(?!inf|nan)[^\W\d_]")


def parse_sheet(grid: Grid, decimal: str | None = None, day_first: bool | None = None) -> Sheet:
    """Return the first table of ``grid``. The options apply where its cells are ambiguous."""
    if grid.table is not None:
        return _parse_typed_table(grid, grid.table, day_first)
    row_indices, head, cell_count, limits = [], [], 0, get_limits()
    for index, row in islice(iter_trimmed_rows(grid), _HEAD_ROWS):
        limits.check_assets(count_filled(row) // _MAX_COLUMNS_PER_ASSET, grid.source)
        row_indices.append(index)
        head.append(row)
        cell_count += len(row)
        if cell_count > _HEAD_CELLS and len(head) > 30:
            break
    start, pattern = find_body(head) if head else (0, RowPattern({}, None))
    if start == len(head):
        contents = "only a header, and no data rows" if head else "no data rows"
        raise NotDataError(f"{grid.source} has {contents}.")
    header, sample = head[:start], head[start:]
    _check_width(header, sample[0], grid)
    if grid.separator:
        cells = [*(row[:12] for row in sample[3:20]), *(row[:60] for row in sample[:3])]
        decimal = decimal or infer_decimal_mark(chain(*cells))

    dropped: Dropped = []
    notes: list[str] = []
    columns = _read_with_arrow(grid, row_indices[start], sample, decimal)
    if columns is None or not _has_only_data_rows(columns, header):
        rows = (row for _, row in islice(iter_trimmed_rows(grid), start, None))
        data_rows = _iter_first_table(rows, header, pattern, dropped)
        columns = _collect_columns(_check_row_lengths(data_rows, sample, grid, notes), grid)
    header = _align_header(header, columns, grid)
    return Sheet(grid, header, columns, decimal, day_first, dropped, notes)


def _check_width(header: list[Row], first_row: Row, grid: Grid) -> None:
    """Refuse too many columns before any is parsed, unless they are dates or assets' fields."""
    if count_filled(first_row) <= get_limits().assets + 10:
        return
    names = [name for row in header[-3:] for name in row[1:50]]
    roles = {get_role((split_label(name) or [name])[0])[0] for name in names}
    if len(roles - {""}) < 2 and not any(map(is_date, names)) and "close" not in roles:
        get_limits().check_assets(count_filled(first_row) - 1, grid.source)


def _parse_typed_table(grid: Grid, table: pa.Table, day_first: bool | None) -> Sheet:
    names, columns, dropped = [], [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(_convert_to_simple_type(column))
            names.append("" if name.startswith("__index_level") else name)
        except pa.ArrowException, ValueError:
            dropped.append((f"Column {name}", "Holds lists, records or binary data"))
    if not table.num_rows or not columns:
        raise NotDataError(f"{grid.source} has no data rows.")
    return Sheet(grid, [names], columns, ".", day_first, dropped)


def _convert_to_simple_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column of numbers, dates, booleans or text, or raise if it holds none of these."""
    if getattr(column.type, "extension_name", "") == "pandas.period":
        return pa.chunked_array([column.to_pandas().dt.end_time.dt.normalize()])
    if pa.types.is_dictionary(column.type) and not is_text(column):
        column = column.cast(column.type.value_type)
    if pa.types.is_duration(column.type):
        return pa.chunked_array([column.to_pandas().dt.total_seconds()])
    if pa.types.is_timestamp(column.type):
        pc.local_timestamp(column[:1])  # raises for an unknown time zone
    is_simple = pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type)
    return column if is_simple or is_text(column) else column.cast(pa.string())


def _read_with_arrow(
    grid: Grid, skipped_count: int, sample: list[Row], decimal: str | None
) -> list[pa.ChunkedArray] | None:
    """Parse a rectangular text file on all cores. Return None for any other."""
    if grid.text is None or grid.separator == " " or len(sample) < 30:
        return None
    if any("\n" in cell for row in islice(grid.rows(), skipped_count + 3) for cell in row):
        return None
    data, encoding = grid.text
    sampled_columns = zip(*sample[:: len(sample) // 4], strict=False)
    guessed_types = [_guess_arrow_type(cells, decimal) for cells in sampled_columns]
    names = [str(j) for j in range(len(guessed_types))]
    # A block should fit the processor's cache, unless that leaves each column few cells of it.
    block_size = min(max(len(data) // 4 + 1, 2**18), max(2**14 * len(names), 2**20), 2**24)
    text_types = [pa.string() if kind == pa.float64() else kind for kind in guessed_types]
    for types in dict.fromkeys([tuple(guessed_types), tuple(text_types)]):
        with suppress(pa.ArrowInvalid, UnicodeError):
            columns = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(
                    skip_rows=skipped_count,
                    column_names=names,
                    encoding=encoding,
                    block_size=block_size,
                ),
                csv.ParseOptions(delimiter=grid.separator),
                csv.ConvertOptions(
                    column_types={n: kind for n, kind in zip(names, types, strict=True) if kind},
                    null_values=list(MISSING_SPELLINGS),
                    true_values=[],
                    false_values=[],
                    auto_dict_encode=True,
                    auto_dict_max_cardinality=_MAX_ENCODED_WORDS,
                ),
            ).columns
            # Arrow takes a column of words for binary data if it is not valid in ``encoding``.
            is_valid = all(kind or is_text(c) for kind, c in zip(types, columns, strict=True))
            return columns if is_valid else None
    return None


def _guess_arrow_type(cells: tuple[str, ...], decimal: str | None) -> pa.DataType | None:
    """Whole numbers stay text, since they may be codes such as 000001.

    None is a column of words, which Arrow dictionary-encodes unless too many are distinct.
    """
    values = [cell for cell in cells if cell not in MISSING_SPELLINGS]
    joined = "".join(values)
    if values and all(cell.removeprefix("-").isdigit() for cell in values):
        return pa.string()
    is_plain = not joined or (
        "." in joined and not joined.strip("0123456789.eE+-") and cells[0].count(".") < 2
    )
    is_plain = is_plain and not any("-" in cell[1:].lower().replace("e-", "") for cell in cells)
    if is_plain:
        return pa.float64() if decimal == "." else _DICTIONARY
    return None if any(map(_WORD.match, values)) else _DICTIONARY


def _has_only_data_rows(columns: list[pa.ChunkedArray], header: list[Row]) -> bool:
    """Whether Arrow's result has no title, repeated header, or cell that spans lines."""
    names = pa.array([cell for row in header for cell in row if cell], pa.string())
    all_named = True
    for column in columns:
        if not is_text(column):
            all_named = False
            continue
        is_encoded = pa.types.is_dictionary(column.type)
        texts = pa.chunked_array(c.dictionary for c in column.chunks) if is_encoded else column
        # Arrow keeps the quotation marks of a cell that has a space before them.
        if may_contain(column, b'\r\n"') and match_regex(texts, r'[\r\n]|^ +"').any():
            return False
        if all_named and column is not columns[0]:
            all_named = pc.any(pc.is_in(pc.utf8_trim_whitespace(texts), names)).as_py()
    if all_named or len(columns) < 2:
        return False
    lone_rows = np.flatnonzero(find_blanks(columns[1]))
    for column in columns[2:]:
        if not len(lone_rows):
            return True
        lone_rows = lone_rows[find_blanks(column)[lone_rows]]
    first_cells = pc.unique(columns[0].take(lone_rows).cast(pa.string()).fill_null(""))
    return all(cell[:1].isdigit() for cell in first_cells.to_pylist())


def _iter_first_table(
    rows: Iterator[Row], header: list[Row], pattern: RowPattern, dropped: Dropped
) -> Iterator[Row]:
    """Yield the data rows up to any second table, without repeated headers and footnotes."""
    header_cells = {tuple(filter(None, row)) for row in header}
    j = next(iter(pattern.types), 0) if pattern.date_index is None else pattern.date_index
    pending: list[Row] = []  # rows of one text cell, whose meaning depends on the next row
    for row in rows:
        if not pending and j < len(row) and row[j][:1].isdigit():
            yield row
        elif pattern.types and count_filled(row) == 1 and classify_cell(row[0]) == "text":
            pending.append(row)
        elif (
            pending
            and pattern.is_header(row)
            and any((title[0],) not in header_cells for title in pending)
        ):
            dropped += [(describe_row(title), TITLE) for title in pending]
            row_count = format_count(1 + sum(1 for _ in rows), "row")
            remainder = f"{row_count} below {quote_text(pending[-1][0])}"
            dropped.append((remainder, "Only the first table is read"))
            return
        elif tuple(filter(None, row)) in header_cells:
            dropped += [(describe_row(title), TITLE) for title in pending]
            dropped.append((describe_row(row), REPEATED_HEADER))
            pending = []
        else:
            if 0 in pattern.types:
                dropped += [(describe_row(title), TITLE) for title in pending]
            else:
                yield from pending
            pending = []
            yield row
    # A padded last row of one word, in a column of words, is a record without values.
    is_record = 0 not in pattern.types and len(pending) == 1 and len(pending[0]) > 1
    if is_record and re.fullmatch(r"[\w-]+", pending[0][0]):
        yield pending.pop()
    dropped += [(describe_row(title), TITLE) for title in pending]


def _check_row_lengths(
    rows: Iterator[Row], sample: list[Row], grid: Grid, notes: list[str]
) -> Iterator[Row]:
    """Note the rows that have fewer cells than most, since any of their cells may be the gap."""
    usual_length, usual_count = Counter(map(len, sample)).most_common(1)[0]
    short_count, example = 0, ""
    for row in rows:
        if len(row) < usual_length and len(row) > 1:
            short_count, example = short_count + 1, example or describe_row(row)
        yield row
    if short_count and grid.separator and 2 * usual_count > len(sample):
        notes.append(
            f"{grid.source}: {format_count(short_count, 'row')} with fewer than "
            f"{usual_length} cells, "
            f"such as {example.removeprefix('Row ')}. The last columns count as missing there."
        )


def _collect_columns(rows: Iterator[Row], grid: Grid) -> list[pa.ChunkedArray]:
    """Transpose rows in batches, so that few cells are Python objects at once."""
    batches: list[list[pa.Array]] = []
    batch_size, width, row_count = 64, 1, 0
    while batch := list(islice(rows, batch_size)):
        width, row_count = max(width, *map(len, batch)), row_count + len(batch)
        get_limits().check_assets(width // _MAX_COLUMNS_PER_ASSET, grid.source)
        get_limits().check_values(width * row_count // 3, grid.source)
        batches.append(
            [pa.array(cells, pa.string()) for cells in zip_longest(*batch, fillvalue="")]
        )
        batch_size = max(_BATCH_CELLS // width, 1)
    if not batches:
        raise NotDataError(f"{grid.source} has no data rows.")
    return [
        pa.chunked_array([b[j] if j < len(b) else pa.repeat("", len(b[0])) for b in batches])
        for j in range(width)
    ]


def _align_header(header: list[Row], columns: list[pa.ChunkedArray], grid: Grid) -> list[Row]:
    """Pad the header to the width of the data, and refuse rows that extend beyond it."""
    if grid.separator == " ":
        header = [*([" ".join(title)] for title in header[:-1]), *header[-1:]]
    width, name_count = len(columns), max(map(len, header[-3:]), default=0)
    if grid.separator and 1 < name_count < width and max(map(count_filled, header[-3:])) > 1:
        is_too_long = np.zeros(len(columns[0]), bool)
        for column in columns[name_count:]:
            is_too_long |= ~find_blanks(column)
        if (
            is_too_long.mean() > 0.5
            and width == name_count + 1
            and not re.search(r"(?i)dat|time|name|id$|^no", header[-1][0])
            and len(factorize_column(columns[0])[1]) == len(columns[0])
        ):
            header = [*header[:-1], ["", *header[-1]]]  # R leaves its row names unnamed.
        elif is_too_long.any():
            row = [str(column[int(is_too_long.argmax())]) for column in columns[:8]]
            raise InputError(
                f"{grid.source}: {describe_row(row).replace('Row', 'the row', 1)} has more cells "
                f"than the header's {name_count}. A number or a name may contain the separator "
                f"{grid.separator!r}: put such cells in quotation marks."
            )
    # A named column that no row reaches is empty, and is listed as such.
    names = header[-1] if header and count_filled(header[-1]) > 1 else []
    named_width = max(
        (j + 1 for j, name in enumerate(names) if not is_missing_marker(name)), default=0
    )
    if grid.separator != " ":
        columns += [pa.chunked_array([pa.nulls(len(columns[0]), pa.string())])] * (
            named_width - width
        )
    return [(row + [""] * len(columns))[: len(columns)] for row in header]
