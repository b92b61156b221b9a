"""Load a grid into a ``CellTable``, undoing quotation marks or brackets around whole lines."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io.baskets.lists import ARROW_LIST_MARKER, BRACKETED_LIST
from finml_core.data.io.baskets.names import classify_name
from finml_core.data.io.baskets.table import CellTable
from finml_core.data.io.cells import factorize_column
from finml_core.data.io.grid import Grid
from finml_core.data.limits import get_limits
from finml_core.errors import InputError

_BATCH_CELLS, _MAX_SAMPLE_CELLS = 500_000, 20_000
_LABEL_PREFIX = re.compile(r"[^\W\d]{0,12} ?\d+ ?:(?!\d)\s*\w")  # "T1: bread"


def load_table(grid: Grid, *, max_rows: int | None = None) -> CellTable:
    """Load the cells of ``grid``, or a sample of at most ``max_rows`` leading rows."""
    if grid.table is not None:
        source = grid.table.slice(
            0, max_rows and min(max_rows, 5 + _MAX_SAMPLE_CELLS // max(grid.table.num_columns, 1))
        )
        names = ["" if name.startswith("__index_level") else name for name in source.column_names]
        columns = [_join_lists(column, grid.source) for column in source.columns]
        return _from_columns(grid, columns, tuple(names))
    head = [row for row in _limit_rows(grid.rows(), 60) if any(row)]
    rows, separator = grid.rows(), grid.separator
    if grid.text and _has_unquoted_lists(grid):
        rows = (_split_around_list(line, grid.source) for line in _iterate_lines(grid))
    elif sum(bool(_LABEL_PREFIX.match(row[0])) for row in head) > 0.8 * len(head) > 2:
        rows = ([*row[0].split(":", 1), *row[1:]] if row else row for row in rows)
    elif inner_separator := _find_inner_separator(head):
        rows, separator = _split_again(rows, inner_separator, grid.source), inner_separator
    elif max_rows is None and (csv_columns := _read_regular_csv(grid, head)):
        return _from_columns(grid, csv_columns, ())
    return _from_rows(grid, _limit_rows(rows, max_rows) if max_rows else rows, separator)


def _limit_rows(rows: Iterable[list[str]], max_rows: int) -> Iterator[list[str]]:
    cell_count = 0
    for index, row in enumerate(islice(rows, max_rows)):
        yield row
        cell_count += len(row)
        if cell_count > _MAX_SAMPLE_CELLS and index > 8:
            return


def _iterate_lines(grid: Grid) -> Iterator[str]:
    data, encoding = grid.text or (b"", "utf-8")
    return (
        line.lstrip("\ufeff").strip()
        for line in io.TextIOWrapper(io.BytesIO(data), encoding, "replace")
    )


def _has_unquoted_lists(grid: Grid) -> bool:
    lines = [line for line in islice(_iterate_lines(grid), 60) if line]
    unquoted_count = sum(_find_list_span(line) is not None for line in lines)
    quoted_count = sum(bool(re.search(r'"(frozenset\()?[\[{]', line)) for line in lines)
    return unquoted_count > 0 and unquoted_count + quoted_count > 0.6 * len(lines)


def _find_list_span(line: str) -> tuple[int, int] | None:
    """Return the span of a bracketed list that fills whole cells and is not in quotation marks."""
    opening = re.search(r'"|(?:frozenset|array)?[\[{(]', line)
    if opening is None or opening[0] == '"':
        return None
    start, stop = opening.start(), line.rfind({"[": "]", "{": "}", "(": ")"}[opening[0][-1]]) + 1
    before, after = line[:start].rstrip(" ")[-1:], line[stop:].lstrip(" ")[:1]
    return (start, stop) if stop > start and before in ",;|\t:" and after in ",;|\t" else None


def _split_around_list(line: str, source: str) -> list[str]:
    if (span := _find_list_span(line)) is None:
        separator = re.search(r"[,;|\t]", re.sub(r'"[^"]*"', "", line))
        return next(_split_again([[line]], separator[0] if separator else ",", source))
    before, after = line[: span[0]].rstrip(" "), line[span[1] :].strip(" ")
    leading = before.split(before[-1])[:-1] if before else []
    return [*leading, line[slice(*span)], *(after.split(after[0])[1:] if after else [])]


def _find_inner_separator(head: list[list[str]]) -> str | None:
    """Return the separator inside lines that were read as a single cell, if there is one."""
    cells = [row[0].strip() for row in head if not any(row[1:])]
    if len(cells) < 0.9 * len(head) or 2 * sum(
        bool(BRACKETED_LIST.match(cell)) for cell in cells
    ) > len(cells):
        return None
    counts = {mark: sum(mark in cell for cell in cells) for mark in "\t;|,"}
    separator = max(counts, key=counts.__getitem__)
    if counts[separator] > 0.2 * len(cells):
        return separator
    # Spaces separate items only if words occur both first and later, unlike those of "whole milk".
    words = [cell.split() for cell in cells]
    first_words = {row[0] for row in words if row}
    later_words = {word for row in words for word in row[1:]}
    is_shared = len(first_words & later_words) > 0.3 * min(len(first_words), len(later_words))
    has_identifiers = len(first_words) == len(cells) > 3 and 2 * len(later_words) < sum(
        map(len, words)
    ) - len(cells)
    return " " if is_shared or has_identifiers else None


def _split_again(rows: Iterable[list[str]], separator: str, source: str) -> Iterator[list[str]]:
    try:
        for row in rows:
            line = separator.join(filter(None, row)).strip()
            if '"' in line:
                yield next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            else:
                yield line.split(None if separator == " " else separator)
    except csv.Error:
        raise InputError(f"{source} has a quoted line that is not valid CSV.") from None


def _read_regular_csv(grid: Grid, head: list[list[str]]) -> list[pa.ChunkedArray] | None:
    """Read a rectangular text file with Arrow. Return None for any other file."""
    if not grid.text or grid.separator == " " or len(head) < 50 or len(set(map(len, head))) > 1:
        return None
    data, encoding = grid.text
    has_quotes = b'"' in data
    if has_quotes and f'{grid.separator} "'.encode() in data:  # Arrow has no `skipinitialspace`.
        return None
    import pyarrow.csv

    names = [str(index) for index in range(len(head[0]))]
    if len(data) > get_limits().values:  # Every cell takes at least one byte.
        get_limits().check_values(data.count(b"\n") * len(names), grid.source)
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, encoding=encoding),
            pyarrow.csv.ParseOptions(
                delimiter=grid.separator, newlines_in_values=has_quotes, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
    except pa.ArrowInvalid, UnicodeError:
        return None


def _join_lists(column: pa.ChunkedArray, source: str) -> pa.ChunkedArray:
    """Convert a list column to delimited text. Records in a list give their item field."""
    if not pa.types.is_nested(column.type):
        return column
    try:
        lists = column.combine_chunks()
        values = lists.values
        if pa.types.is_struct(values.type):
            fields = {classify_name(field.name): field.name for field in values.type}
            kinds = [kind for kind in ("item", "description", "group", "code") if kind in fields]
            values = values.field(fields[kinds[0]])
        texts = type(lists).from_arrays(lists.offsets, values.cast(pa.string()).fill_null(""))
        joined = pc.binary_join(texts, ARROW_LIST_MARKER)
    except pa.ArrowException, AttributeError, IndexError:
        raise InputError(
            f"{source} has a column of type {str(column.type)[:60]}. "
            "Give a list of item names for each basket."
        ) from None
    return pa.chunked_array([pc.binary_join_element_wise("", joined, ARROW_LIST_MARKER)])


def _encode_column(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Return codes into trimmed texts. Run-length encoding saves hashing a sorted key twice."""
    head = column.slice(0, 1000)
    if (
        column.type != pa.string()
        or column.null_count
        or 2 * len(pc.run_end_encode(head.combine_chunks()).values) > len(head)
    ):
        return factorize_column(column)
    runs = pc.run_end_encode(column.combine_chunks())
    lengths = np.diff(runs.run_ends.to_numpy(), prepend=0)
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths), pc.utf8_trim_whitespace(
        runs.values
    )


def _from_columns(grid: Grid, columns: list[pa.ChunkedArray], header: tuple[str, ...]) -> CellTable:
    if not columns or not len(columns[0]):
        raise InputError(f"{grid.source} has no data rows.")
    row_count, offset, codes, texts = len(columns[0]), 0, [], []
    for column in columns:
        try:
            column_codes, column_texts = _encode_column(column)
        except pa.ArrowException:
            raise InputError(
                f"{grid.source} has a {column.type} column that is not text."
            ) from None
        codes.append(column_codes + offset)
        texts.append(column_texts)
        offset += len(column_texts)
    rows = np.tile(np.arange(row_count, dtype=np.int32), len(columns))
    indices = np.repeat(np.arange(len(columns), dtype=np.int32), row_count)
    cells = (np.concatenate(codes), rows, indices)
    return _build_table(grid.source, pa.concat_arrays(texts), cells, grid.separator, header)


def _from_rows(grid: Grid, rows: Iterable[list[str]], separator: str) -> CellTable:
    sizes: list[int] = []
    cell_count, chunks = 0, []

    def record_size(row: list[str]) -> list[str]:
        sizes.append(len(row))
        return row

    cells = chain.from_iterable(map(record_size, rows))
    while batch := list(islice(cells, _BATCH_CELLS)):
        cell_count += len(batch)
        get_limits().check_values(cell_count, grid.source)
        chunks.append(pa.array(batch, pa.string()))
    if not chunks:
        raise InputError(f"{grid.source} has no data rows.")
    codes, texts = factorize_column(pa.chunked_array(chunks))
    row_indices = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    columns = (np.arange(cell_count) - (np.cumsum(sizes) - sizes)[row_indices]).astype(np.int32)
    # NumPy uses radix sort for 16-bit keys.
    order = np.argsort(columns.astype(np.min_scalar_type(max(sizes))), kind="stable")
    return _build_table(
        grid.source, texts, (codes[order], row_indices[order], columns[order]), separator, ()
    )


def _build_table(
    source: str,
    texts: pa.Array,
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    separator: str,
    header: tuple[str, ...],
) -> CellTable:
    """Merge equal ``texts``, and remove empty cells and rows."""
    if pc.any(pc.ends_with(texts, ".0")).as_py():  # pandas writes integers with gaps as floats
        texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1")
    if not pc.all(pc.string_is_ascii(texts)).as_py():  # full-width digits
        texts = pc.if_else(pc.utf8_is_decimal(texts), pc.utf8_normalize(texts, "NFKC"), texts)
    encoded = texts.dictionary_encode()
    codes, rows, columns = encoded.indices.take(cells[0]).to_numpy(), cells[1], cells[2]
    line_numbers = np.arange(rows.max() + 1)
    table = CellTable(
        source, encoded.dictionary, codes, rows, columns, line_numbers, separator, header
    )
    if (empty_code := encoded.dictionary.index("").as_py()) >= 0:
        table = table.filter_cells(codes != empty_code)
    if not len(table.codes):
        raise InputError(f"{source} has no data rows.")
    if len(table.codes) == table.row_count * table.column_count:
        return table
    return table.filter_rows(table.row_sizes > 0)
