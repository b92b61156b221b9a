"""Separate the data rows of a basket file from its titles, header, totals and footers."""

import re
from dataclasses import replace

import numpy as np

from finml_core.data.io.baskets.lists import BRACKETED_LIST
from finml_core.data.io.baskets.names import (
    FALSE_VALUES,
    TOTAL_PATTERN,
    TRUE_VALUES,
    classify_name,
    find_numbered_groups,
)
from finml_core.data.io.baskets.table import CellTable, classify_cell
from finml_core.errors import InputError
from finml_core.formatting import format_count, quote_text

_MAX_MARGIN_ROWS = 25
_BOOLEAN_VALUES = frozenset({*TRUE_VALUES, *FALSE_VALUES})
_ANNOTATION = re.compile(
    r"(?i)^(#|%|@|//|\*|©|sep=|[-=_]{3})|:(\s|$)|\b(export(ed)?|report|generated|printed|source"
    r"|copyright|confidential|end of|page \d|rows|records|baskets|transactions|data(set)?)\b"
)


def extract_body(table: CellTable) -> tuple[CellTable, list[tuple[str, str]]]:
    """Return the data rows with their header, and (what, why) for every other row."""
    if table.header:
        return table, []
    head = table.get_row_codes(0, min(table.row_count, 2 * _MAX_MARGIN_ROWS))
    is_data = np.ones(table.row_count, bool)
    dropped: list[tuple[str, str]] = []

    def drop_row(index: int, codes: list[int], reason: str) -> None:
        is_data[index] = False
        text = ", ".join(filter(None, table.decode_row(codes[:8])))
        dropped.append((f"Row {quote_text(text)}", reason))

    header: list[str] = []
    start = 0
    for index, codes in enumerate(head[: min(_MAX_MARGIN_ROWS, table.row_count - 1)]):
        copies = _find_copies(table, index, codes)
        if _is_header(table, codes, head[index + 1 :], int(copies.sum())):
            header, start = table.decode_row(codes), index
            is_data[copies] = False
            if repeat_count := int(copies.sum()) - 1:
                dropped.append((format_count(repeat_count, "row"), "Repeats the header"))
            if _is_second_header(table, head[index + 1], head[index + 2 :]):
                drop_row(index + 1, head[index + 1], "A second header row")
            break
        if _is_annotation(table, index, codes, index + 1):
            start = index + 1
        elif all(table.text_counts[code] > 1 for code in codes if code >= 0) or index > start + 3:
            break
    for index in range(start):
        drop_row(index, head[index], "A title or a comment")

    tail_start = max(table.row_count - _MAX_MARGIN_ROWS, start + bool(header) + 1)
    tail = table.get_row_codes(min(tail_start, table.row_count), table.row_count)
    for index, codes in reversed(list(enumerate(tail, tail_start))):
        first_code = next(code for code in codes if code >= 0)
        if table.text_counts[first_code] <= 2 and re.fullmatch(
            TOTAL_PATTERN, table.texts[first_code].as_py()
        ):
            drop_row(index, codes, "A total")
        elif _is_annotation(table, index, codes, index - 1):
            drop_row(index, codes, "A footer")
        else:
            break
    is_header_only = (
        table.row_count == 1
        and sum(map(bool, map(classify_name, table.decode_row(head[0][:64])))) > 1
    )
    if is_header_only or not is_data.any():
        raise InputError(f"{table.source} has no data rows.")
    body = table.filter_rows(is_data)
    if len(header) == body.column_count - 1 and _has_row_names(body, header):
        header = ["", *header]
    return replace(body, header=tuple(header)), dropped


def _has_row_names(body: CellTable, header: list[str]) -> bool:
    """R's ``write.table`` gives the column of row names no header cell."""
    is_rectangular = (body.row_sizes == body.column_count).all()
    return bool(header and is_rectangular and body.get_column(0).is_unique)


def _find_copies(table: CellTable, index: int, codes: list[int]) -> np.ndarray:
    """Return a mask of the rows that equal row ``index``, which has ``codes``."""
    if table.text_counts[codes[-1]] == 1:
        return np.arange(table.row_count) == index
    expected = np.full(table.column_count, -1, np.int32)
    expected[: len(codes)] = codes
    size = np.count_nonzero(expected >= 0)
    matches = np.bincount(
        table.rows[table.codes == expected[table.columns]], minlength=table.row_count
    )
    return (matches == size) & (table.row_sizes == size)


def _is_header(table: CellTable, codes: list[int], below: list[list[int]], copy_count: int) -> bool:
    names = table.decode_row(codes)
    cells = [(index, code) for index, code in enumerate(codes) if code >= 0]
    if copy_count > 1 + 0.1 * table.row_count or BRACKETED_LIST.match(names[-1]):
        return False
    new_cells = [(index, code) for index, code in cells if table.text_counts[code] == copy_count]
    is_new = len(new_cells) == len(cells)
    width = max(map(len, below))
    is_full_width = len(codes) >= width - 1
    kinds = [classify_name(names[index]) for index, _ in cells[:64]]
    if len(cells) == 1:
        is_followed_by_header = all(table.text_counts[code] == 1 for code in below[0]) and width > 1
        return (
            is_new
            and kinds[0] in {"item", "basket"}
            and not (is_followed_by_header and len(below[0]) > 1)
        )
    if names[cells[0][0]].endswith(":") or (not is_full_width and _ANNOTATION.search(names[0])):
        return False
    for stem, indices in find_numbered_groups(names).items():
        if len(indices) >= max(len(cells) - 4, 2) or classify_name(stem) == "item":
            if stem and all(table.text_counts[codes[index]] == copy_count for index in indices):
                # "I1, I2" above other rows of "I3, I4" is a basket.
                texts = table.decode_row([row[-1] for row in below])
                prefix = names[indices[0]].rstrip("0123456789")
                if not any(text.rstrip("0123456789") == prefix for text in texts):
                    return True
            elif not stem and len(codes) == table.column_count and table.separator != " ":
                return _has_numeric_names(table, indices, below)
    known_count = sum(map(bool, kinds))
    if (
        2 * len(new_cells) > len(cells)
        and known_count >= 2
        and (is_full_width or known_count == len(cells))
    ):
        return True
    if not is_full_width or _is_case_variant(table, names, below):
        return False
    if len(cells) > 2 and copy_count == 1 and _is_name_row(table, codes):
        return True
    first_words = [name.split()[0] for name in names if " " in name]
    if (
        is_new
        and len(first_words) > 1
        and len(set(first_words)) == 1
        and classify_name(first_words[0]) == "item"
    ):
        return True  # "Product A, Product B"
    if is_new and len(cells) > 2 and _is_above_indicators(table, codes, below):
        return True
    # Multiply the probabilities that each cell would be this unlike its column if it were data.
    probability = 1.0
    for index, code in cells[:16]:
        column = [row[index] for row in below if index < len(row) and row[index] >= 0]
        if not column:
            continue
        texts = table.decode_row(column[:12])
        types = set(map(_classify_value, texts))
        if _classify_value(names[index]) == "text" and "text" not in types and types != {"blank"}:
            probability *= 0.005 if is_new or len(cells) > 4 else 1
        elif table.text_counts[code] > copy_count or copy_count > 1 == len(set(column)):
            probability *= 1000
        elif copy_count == 1 and _classify_value(names[index]) == "text":
            probability *= (np.count_nonzero(table.text_counts[column] == 1) + 1) / (
                len(column) + 1
            )
        elif len(cells) > 3 and len(set(column)) < 6:
            probability *= 0.1 if copy_count == 1 else 1
    return probability < 0.01


def _is_case_variant(table: CellTable, names: list[str], below: list[list[int]]) -> bool:
    """Whether "MILK, TEA" is a basket because most of its cells recur below as "milk", "tea"."""
    codes = list({code for row in below for code in row[:64] if code >= 0})
    texts = set(table.decode_row(codes))
    folded_texts = {text.casefold() for text in texts}
    return 2 * sum(name not in texts and name.casefold() in folded_texts for name in names) > sum(
        map(bool, names)
    )


def _is_second_header(table: CellTable, codes: list[int], below: list[list[int]]) -> bool:
    """Whether the row under a header holds units or more names: words above numbers or dates."""
    names = table.decode_row(codes)
    if all(code < 0 or table.text_counts[code] <= len(codes) for code in codes) and not "".join(
        names
    ).strip("-–—=:"):
        return True
    if len(below) < 4 or any(
        classify_cell(name) in {"integer", "decimal", "date"} for name in names
    ):
        return False
    for index, name in enumerate(names[:16]):
        column = table.decode_row([row[index] for row in below[:12] if index < len(row)])
        if (
            _classify_value(name) == "text"
            and column
            and not {"text", "blank"} & set(map(_classify_value, column))
        ):
            return not any(table.text_counts[code] > len(codes) for code in codes if code >= 0)
    return False


def _classify_value(text: str) -> str:
    """Like ``classify_cell``, but only a text without digits can be a column name."""
    data_type = "boolean" if text.lower() in _BOOLEAN_VALUES else classify_cell(text)
    return "code" if data_type == "text" and any(map(str.isdigit, text)) else data_type


def _has_numeric_names(table: CellTable, indices: list[int], below: list[list[int]]) -> bool:
    """Whether "0, 1, 2" is a header: pandas pads every row to it, and it tops words or flags."""
    values = table.numbers[
        [
            row[index]
            for row in below
            for index in indices[:16]
            if index < len(row) and row[index] >= 0
        ]
    ]
    is_unlike_items = np.isnan(values).mean() > 0.5 or (values <= 1).all() if len(values) else False
    return bool(
        (is_unlike_items or values.min(initial=np.inf) > 10 * len(indices))
        and len(indices) > 2 - np.isnan(values).all()
    )


def _is_above_indicators(table: CellTable, codes: list[int], below: list[list[int]]) -> bool:
    """Whether distinct item IDs head columns of small counts, many of them zero."""
    values = table.numbers[[code for row in below for code in row[1:64] if code >= 0]]
    names = table.numbers[codes[1:64]]
    return bool(
        len(values) and (values == 0).mean() > 0.2 and (names > np.nan_to_num(values).max()).all()
    )


def _is_name_row(table: CellTable, codes: list[int]) -> bool:
    """Whether each column holds only its own name or nothing, as in "bread,,milk"."""
    if len(codes) != table.column_count or table.row_count < 5:
        return False
    is_labelled = table.columns >= (table.text_counts[codes[0]] == 1)
    is_labelled &= table.text_counts[table.codes] > 1  # not titles or footers
    if not (table.codes == np.array(codes)[table.columns])[is_labelled].all():
        return False
    last_columns = np.zeros(table.row_count, np.int32)
    np.maximum.at(last_columns, table.rows, table.columns)
    return bool((last_columns >= table.row_sizes).any() and is_labelled.mean() > 0.5)


def _is_annotation(table: CellTable, index: int, codes: list[int], neighbor: int) -> bool:
    """Whether a row at the top or bottom is free text. ``neighbor`` is the next row inward."""
    codes = [code for code in codes if code >= 0]
    texts = table.decode_row(codes[:8])
    if table.row_count < 3 or table.text_counts[codes[0]] > 1 or BRACKETED_LIST.match(texts[-1]):
        return False
    is_new = bool((table.text_counts[codes] == 1).all())
    if texts[0].startswith(("# ", "//", "% ", "@", "```")) or (
        texts[0] == "#" and is_new and table.separator == " "
    ):
        return True
    singleton_share = (np.count_nonzero(table.text_counts == 1) - len(codes)) / len(table.codes)
    words = [text for text in texts if classify_cell(text) in {"text", "code"}]
    if not words or (len(codes) > 2 and not is_new and table.separator != " "):
        return False
    if table.separator == " " and np.isfinite(table.numbers[table.codes]).mean() > 0.8:
        return len(words) > 1 or len(codes) == 1 or texts[0].endswith(":")
    if not is_new and not (len(codes) == 2 and classify_cell(texts[1]) != "text"):
        return False
    if _ANNOTATION.search(" ".join(texts) if is_new and len(codes) != 2 else texts[0]):
        return True
    if not is_new:
        return False
    gaps = np.diff(table.line_numbers) > 1
    if gaps[min(index, neighbor)] and gaps.mean() < 0.3:
        return True
    if len(codes) > 1:
        return False
    if table.row_count > 9 and table.row_sizes[neighbor] > 1 and classify_cell(texts[0]) == "text":
        first = table.get_column(0)
        if first.is_unique and first.data_type in {"code", "integer"}:
            return True  # A word among basket IDs.
    if singleton_share < 0.1 and table.row_count > 9 and not texts[0].islower():
        others = table.texts.filter(table.text_counts > 1)[:200].to_pylist()
        if others and all(text.islower() for text in others):
            return True  # A capitalized line among lower-case items.
    is_outlier = bool(
        np.count_nonzero(table.row_sizes == 1) < min(6, 0.2 * table.row_count)
        and len(texts[0].split()) > 2
    )
    return is_outlier or bool(
        len(table.codes) > 30 and singleton_share < 0.1 and len(texts[0].split()) > 3
    )
