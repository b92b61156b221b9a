"""Extract (row, item) pairs from the columns that hold items, and normalize item names."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from finml_core.data.io.baskets.lists import find_list_delimiter, split_list
from finml_core.data.io.baskets.matrix_layout import compute_indicator_values
from finml_core.data.io.baskets.names import AMBIGUOUS_MISSING_VALUES, MISSING_VALUES
from finml_core.data.io.baskets.table import CellTable
from finml_core.data.io.cells import map_to_commonest_spelling, match_regex
from finml_core.data.limits import get_limits
from finml_core.formatting import format_count, format_list, quote_text

_NON_POSITIVE_PATTERN = r"^\D*[-−–(]\D*\d|\d-$|^\D*0+([.,]0*)?\D*$"
_QUANTITY_SUFFIX = re.compile(r"[^:]+: ?-?[0-9]{1,9}(\.[0-9]+)?")
_MARKERS = frozenset({*MISSING_VALUES, *AMBIGUOUS_MISSING_VALUES})


@dataclass
class Diagnostics:
    """What was left out of a file, and the notes on anything that could change a result."""

    dropped: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def record_loss(self, what: str, reason: str) -> None:
        self.dropped.append((what, reason))
        self.notes.append(f"Left out {what[0].lower()}{what[1:]}: {reason[0].lower()}{reason[1:]}.")

    def record_count(self, mask: np.ndarray, noun: str, reason: str) -> None:
        if total := int(np.count_nonzero(mask)):
            self.record_loss(format_count(total, noun), reason)


def find_non_positive_rows(table: CellTable, index: int) -> np.ndarray:
    """Return a mask of the rows whose quantity in column ``index`` is zero or negative."""
    is_non_positive = np.append(match_regex(table.texts, _NON_POSITIVE_PATTERN), False)
    return is_non_positive[table.get_column(index).codes]


def extract_items(
    table: CellTable, roles: np.ndarray, diagnostics: Diagnostics
) -> tuple[np.ndarray, pd.Categorical]:
    """Return the row index and the name of every item, given each column's role."""
    parts = []
    if (roles == "item").any():
        parts.append(_extract_cells(table, roles, diagnostics))
    if (roles == "indicator").any():
        parts.append(_extract_indicators(table, roles == "indicator", diagnostics))
    parts += [_extract_lists(table, int(i), diagnostics) for i in np.flatnonzero(roles == "list")]
    for index in np.flatnonzero(roles == "category").tolist():
        cells = table.get_slice(index)
        codes, values = pd.factorize(table.codes[cells])
        texts = table.texts.take(values).to_pylist()
        rows, codes, texts = _remove_missing(table.rows[cells], codes, texts, diagnostics)
        parts.append((rows, codes, [f"{table.names[index]}={text}" for text in texts]))
    offsets = np.cumsum([0, *(len(part[2]) for part in parts)])
    codes = np.concatenate([part[1] + offset for part, offset in zip(parts, offsets, strict=False)])
    names = [unicodedata.normalize("NFC", name) for part in parts for name in part[2]]
    rows = np.concatenate([part[0] for part in parts])
    if all(map(_QUANTITY_SUFFIX.fullmatch, names)):
        rows, codes, names = _remove_quantity_suffixes(rows, codes, names, diagnostics)
    counts = (
        pd.Series(np.bincount(codes, minlength=len(names)), names)
        .groupby(level=0, sort=False)
        .sum()
    )
    spelling = map_to_commonest_spelling(counts)
    for name in spelling:  # A period that ends a line is not part of the last item.
        if name.endswith(".") and name[:-1] in spelling:
            spelling[name] = spelling[name[:-1]]
    if merged_count := len(spelling) - len(set(spelling.values())):
        diagnostics.notes.append(
            f"Merged {format_count(merged_count, 'item name')} that differ only in case, spacing "
            "or a final period."
        )
    name_codes, categories = pd.factorize(np.array([spelling[name] for name in names], object))
    items = pd.Categorical.from_codes(name_codes[codes], pd.Index(categories))
    return rows, items


type _Items = tuple[np.ndarray, np.ndarray, list[str]]  # row indices, codes, names by code


def _remove_quantity_suffixes(
    rows: np.ndarray, codes: np.ndarray, names: list[str], diagnostics: Diagnostics
) -> _Items:
    """Split names such as "tea:2", and the entries of ``{"tea": 2}``, into item and quantity."""
    parts = [name.rpartition(":") for name in names]
    is_positive = np.array([float(part[2]) > 0 for part in parts], bool)[codes]
    diagnostics.notes.append("The number after each item's colon is read as its quantity.")
    diagnostics.record_count(~is_positive, "item", "Zero or negative quantity")
    return rows[is_positive], codes[is_positive], [part[0].strip(" '\"") for part in parts]


def _extract_cells(table: CellTable, roles: np.ndarray, diagnostics: Diagnostics) -> _Items:
    item_indices, quantity_indices = (
        np.flatnonzero(roles == "item"),
        np.flatnonzero(roles == "quantity"),
    )
    is_item = table.select_cells(roles == "item")
    if len(quantity_indices) == len(item_indices) > 1:  # Item 1, Quantity 1, Item 2, Quantity 2
        is_non_positive = match_regex(table.texts, _NON_POSITIVE_PATTERN)
        is_returned = np.zeros(len(is_item), bool)
        for item, quantity in zip(item_indices.tolist(), quantity_indices.tolist(), strict=True):
            cells, quantities = table.get_slice(item), table.get_slice(quantity)
            returned_rows = table.rows[quantities][is_non_positive[table.codes[quantities]]]
            is_returned[cells] = np.isin(table.rows[cells], returned_rows)
        diagnostics.record_count(is_returned, "item", "Zero or negative quantity")
        is_item &= ~is_returned
    rows, codes = table.rows[is_item], table.codes[is_item]
    if len(item_indices) > 1:
        order = np.argsort(rows, kind="stable")
        rows, codes = rows[order], codes[order]
        rows, codes = _remove_trailing_values(table, rows, codes, len(item_indices), diagnostics)
    codes, values = pd.factorize(codes)
    return _remove_missing(rows, codes, table.texts.take(values).to_pylist(), diagnostics)


def _remove_trailing_values(
    table: CellTable, rows: np.ndarray, codes: np.ndarray, width: int, diagnostics: Diagnostics
) -> tuple[np.ndarray, np.ndarray]:
    """Remove padding such as "NA" or 0, and an amount or a date that ends every line of words."""
    is_last = np.diff(rows, append=-1) != 0
    is_removed = np.zeros(len(codes), bool)
    if len(codes) == width * table.row_count:
        is_marker = table.match_values([*_MARKERS, "0"])[codes]
        is_trailing = is_last | np.roll(is_marker, -1)
        if is_trailing[is_marker].all():
            is_removed = is_marker
            if total := int(is_marker.sum()):
                example = quote_text(table.texts[codes[is_marker.argmax()]].as_py())
                diagnostics.dropped.append(
                    (f"{format_count(total, 'cell')} such as {example}", "Padding")
                )
    if not is_removed.any() and is_last.sum() > 4:
        is_numeric = match_regex(table.texts, r"^[-$€£]?\d[-\d.,/: ]*[$€£]?$")[codes]
        if np.array_equal(is_numeric, is_last) and not is_last.all():
            is_removed = is_last
            diagnostics.record_loss("The last cell of each line", "A number or a date, not an item")
    return rows[~is_removed], codes[~is_removed]


def _extract_indicators(
    table: CellTable, is_indicator: np.ndarray, diagnostics: Diagnostics
) -> _Items:
    cells = table.filter_cells(is_indicator[table.columns])
    values = compute_indicator_values(table)[cells.codes]
    diagnostics.record_count(values < 0, "cell", "Negative quantity")
    if (is_invalid := np.isnan(values)).any():
        example = quote_text(table.texts[cells.codes[is_invalid.argmax()]].as_py())
        diagnostics.record_count(
            is_invalid, "cell", f"Neither a quantity nor true or false, such as {example}"
        )
    header = dict(enumerate(table.header))
    names = [header.get(i) or table.names[i] for i in np.flatnonzero(is_indicator).tolist()]
    codes = (is_indicator.cumsum() - 1)[cells.columns[values > 0]]
    for index in np.flatnonzero(np.bincount(codes, minlength=len(names)) == 0):
        diagnostics.dropped.append((f"Column {names[index]}", "In no basket"))
    return cells.rows[values > 0], codes, names


def _extract_lists(table: CellTable, index: int, diagnostics: Diagnostics) -> _Items:
    cells = table.get_slice(index)
    sample = table.get_column(index).sample
    delimiter = (
        find_list_delimiter(sample, is_expected=False)
        or find_list_delimiter(sample, is_expected=True)
        or ","
    )
    cell_codes, values = pd.factorize(table.codes[cells])
    lists = [split_list(text, delimiter) for text in table.texts.take(values).to_pylist()]
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    sizes = lengths[cell_codes]
    get_limits().check_values(int(sizes.sum()), table.source)
    codes, names = pd.factorize(np.fromiter(chain.from_iterable(lists), object, lengths.sum()))
    shifts = (lengths.cumsum() - lengths)[cell_codes] - (sizes.cumsum() - sizes)
    codes = codes[np.arange(sizes.sum()) + np.repeat(shifts, sizes)]
    return _remove_missing(np.repeat(table.rows[cells], sizes), codes, names.tolist(), diagnostics)


def _classify_case(text: str) -> str:
    if text.isupper():
        return "code" if len(text) <= 5 else "upper"
    return "lower" if text.islower() else "title"


def _remove_missing(
    rows: np.ndarray, codes: np.ndarray, names: list[str], diagnostics: Diagnostics
) -> _Items:
    """Remove missing-value markers, except "NA" among codes and "none" among words in its case."""
    markers = [code for code, name in enumerate(names) if name.lower() in _MARKERS]
    if not markers:
        return rows, codes, names
    styles = Counter(_classify_case(name) for name in names if name.lower() not in _MARKERS)
    missing = []
    for code in markers:
        name = names[code]
        style = _classify_case(name)
        match_count = styles[style] + (styles["upper"] if style == "code" and len(name) > 2 else 0)
        is_item = name.lower() in AMBIGUOUS_MISSING_VALUES and 2 * match_count > styles.total()
        if is_item and (len(name) > 2 or style == "code"):
            diagnostics.notes.append(
                f"{quote_text(name)} is read as an item, since it is spelled like the others."
            )
        else:
            missing.append(code)
    is_missing = np.isin(codes, missing)
    diagnostics.record_count(
        is_missing,
        "cell",
        f"Missing value ({format_list(quote_text(names[code]) for code in missing)})",
    )
    new_codes, kept = pd.factorize(codes[~is_missing])
    return rows[~is_missing], new_codes, [names[code] for code in kept]
