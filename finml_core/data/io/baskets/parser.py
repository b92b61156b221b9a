"""Parse a grid into baskets, and account for every row and column."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.baskets import Baskets
from finml_core.data.io.baskets.header import extract_body
from finml_core.data.io.baskets.items import Diagnostics, extract_items, find_non_positive_rows
from finml_core.data.io.baskets.line_layout import infer_line_roles, infer_list_roles
from finml_core.data.io.baskets.loading import load_table
from finml_core.data.io.baskets.long_layout import (
    compute_day_codes,
    infer_long_roles,
    infer_status_roles,
)
from finml_core.data.io.baskets.matrix_layout import compute_indicator_values, infer_matrix_roles
from finml_core.data.io.baskets.names import (
    BASKET_ROLES,
    CANCELLED_PATTERN,
    ITEM_ROLES,
    MISSING_VALUES,
    TOTAL_PATTERN,
    find_numbered_groups,
)
from finml_core.data.io.baskets.schema import Roles, Schema
from finml_core.data.io.baskets.table import CellTable, combine_codes, count_groups
from finml_core.data.io.cells import match_regex
from finml_core.data.io.grid import Grid
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list, quote_text

_LAYOUT_LABELS = {
    "lines": "one basket a line",
    "long": "a row per basket and item",
    "matrix": "a column per item",
    "list": "a list of items per basket",
    "categories": "a column per categorical variable",
}


@dataclass(frozen=True, eq=False)
class BasketReading:
    """Baskets, with an account of how their file was parsed."""

    baskets: Baskets
    layout: str  # in words
    roles: Mapping[str, str]  # a key of `BASKET_ROLES` by column name
    dropped: tuple[tuple[str, str], ...]  # (what, why)


def parse_baskets(grid: Grid, roles: Mapping[str, str] | None = None) -> BasketReading:
    """Parse ``grid`` as baskets.

    Parameters
    ----------
    grid
        The cells of one file or worksheet.
    roles
        A key of ``BASKET_ROLES`` for any column, by name ("Column 2" without a header).
        The roles of the other columns are inferred.

    Returns
    -------
    BasketReading
        The baskets, the layout, each column's role, and everything that was left out.

    Raises
    ------
    AmbiguousError
        If several assignments of roles fit. Its answers are options of ``read_data``.
    """
    diagnostics = Diagnostics()
    table, margins = extract_body(load_table(grid))
    table = _remove_column_totals(table, margins)
    schema = Schema(table, _resolve_overrides(table, roles or {}))
    layout, inferred = infer_roles(schema)
    for what, reason in margins:
        if layout == "lines" and reason != "Repeats the header":  # It could have been a basket.
            diagnostics.record_loss(what, reason)
        else:
            diagnostics.dropped.append((what, reason))
    column_roles = np.array([inferred.get(i, "ignore") for i in range(table.column_count)])
    if not ITEM_ROLES & set(inferred.values()):
        raise InputError(
            f"{grid.source} has no column of items among {format_list(table.names, max_count=8)}. "
            "Give one the role “item”."
        )
    _record_columns(schema, layout, column_roles, diagnostics)
    baskets = _build_baskets(table, layout, column_roles, diagnostics)
    roles_by_name = dict(zip(table.names, column_roles.tolist(), strict=True))
    return BasketReading(baskets, _LAYOUT_LABELS[layout], roles_by_name, tuple(diagnostics.dropped))


def infer_roles(schema: Schema) -> tuple[str, Roles]:
    """Return a key of ``_LAYOUT_LABELS``, and the roles of the columns that are used."""
    has_long_roles = len(schema.find_assigned("item")) == 1 and schema.find_assigned("basket")
    inferences = [infer_matrix_roles, infer_list_roles, infer_line_roles]
    for infer in inferences[2 * bool(has_long_roles) :]:
        if (roles := infer(schema)) is not None:
            break
    else:
        roles = infer_long_roles(schema)
    roles |= infer_status_roles(schema, roles) | schema.overrides
    assigned = list(roles.values())
    for role, layout in (("indicator", "matrix"), ("list", "list"), ("category", "categories")):
        if role in assigned:
            return layout, roles
    is_long = assigned.count("item") == 1 and ("basket" in assigned or "date" in assigned)
    return "long" if is_long else "lines", roles


def _resolve_overrides(table: CellTable, roles: Mapping[str, str]) -> Roles:
    if not roles:
        return {}
    indices = {name: index for index, name in enumerate(table.names)}
    if unknown := [name for name in roles if name not in indices]:
        raise InputError(
            f"There is no column {format_list(unknown)} among {format_list(indices, max_count=12)}."
        )
    for name, role in roles.items():
        if not isinstance(role, str) or role not in BASKET_ROLES:
            raise InputError(
                f"The role of {name} is {quote_text(role)}. Give one of {', '.join(BASKET_ROLES)}."
            )
    return {indices[name]: role for name, role in roles.items()}


def _remove_column_totals(table: CellTable, dropped: list[tuple[str, str]]) -> CellTable:
    """Remove a last row that sums the columns of a matrix, whatever its label."""
    if table.row_count < 5 or len(table.header) < 3 or table.row_sizes[-1] < 3:
        return table
    values = np.nan_to_num(compute_indicator_values(table))[table.codes]
    is_last = table.rows == table.row_count - 1
    sums = np.bincount(table.columns[~is_last], values[~is_last], table.column_count)
    is_total = values[is_last] == sums[table.columns[is_last]]
    if not is_total[1:].all() or np.count_nonzero(values[is_last] > 1) < 2:
        return table
    dropped.append(("The last row", "A total"))
    return table.filter_rows(np.arange(table.row_count) < table.row_count - 1)


def _record_columns(
    schema: Schema, layout: str, roles: np.ndarray, diagnostics: Diagnostics
) -> None:
    table = schema.table
    doubtful = []
    for index in np.flatnonzero(roles == "ignore").tolist():
        is_assigned = index in schema.overrides
        name = table.names[index]
        label = name if re.fullmatch(r"Column \d+", name) else f"Column {name}"
        diagnostics.dropped.append(
            (
                label,
                "Its role is Ignore" if is_assigned else "Not a basket ID, an item or a quantity",
            )
        )
        if not is_assigned and not schema.kinds[index] and layout not in {"long", "list"}:
            doubtful.append(name)
    if doubtful:
        diagnostics.notes.append(f"Left out {format_list(doubtful)}: the values are not items.")
    if (
        layout == "lines"
        and table.header
        and not any(schema.kinds)
        and not find_numbered_groups(table.names)
    ):
        diagnostics.notes.append(
            f"The row {quote_text(', '.join(table.header))} is read as a header."
        )
    if layout == "lines" and not table.header and roles[0] == "basket":
        diagnostics.notes.append(
            "The first cell of each line names the basket, and is not an item."
        )


def _build_baskets(
    table: CellTable, layout: str, roles: np.ndarray, diagnostics: Diagnostics
) -> Baskets:
    key_indices = np.flatnonzero((roles == "basket") | (roles == "date")).tolist()
    if layout == "long":
        table = _fill_keys(table, key_indices, diagnostics)
    table = table.filter_rows(_select_purchases(table, layout, roles, key_indices, diagnostics))
    if not table.row_count:
        raise InputError(f"{table.source} has no purchases. {' '.join(diagnostics.notes)}")
    rows, items = extract_items(table, roles, diagnostics)
    if not len(rows):
        raise InputError(f"{table.source} has no items.")
    # Outside the long layout a row is a basket even without an ID, so rows are numbered instead.
    if layout == "long" or (
        key_indices and not any(_find_missing_keys(table, i).any() for i in key_indices)
    ):
        basket_of_row, labels = _group_rows(table, key_indices, roles)
    else:
        basket_of_row, labels = np.arange(table.row_count), pd.RangeIndex(table.row_count)
    if layout == "long" and "quantity" not in roles:
        _report_cancellation_codes(labels, diagnostics)
    baskets = Baskets.from_positions(labels, basket_of_row[rows], items)
    if duplicate_count := len(rows) - len(baskets.item_of):
        diagnostics.dropped.append(
            (format_count(duplicate_count, "repeated item"), "Counted once per basket")
        )
    sizes = np.bincount(baskets.basket_of, minlength=len(baskets))
    if layout == "long":
        is_empty = sizes == 0
        diagnostics.record_count(is_empty, "basket", "No items")
        baskets = baskets.take(~is_empty) if is_empty.any() else baskets
    elif empty_count := int(np.count_nonzero(sizes == 0)):
        diagnostics.notes.append(f"Kept {format_count(empty_count, 'basket')} without items.")
    if len(baskets) > 1 and sizes.max() == 1:
        diagnostics.notes.append(
            "No basket has two items. Check the separator and the column roles."
        )
    return replace(baskets, notes=tuple(diagnostics.notes))


def _report_cancellation_codes(labels: pd.Index, diagnostics: Diagnostics) -> None:
    """Note IDs with the prefix C, which marks cancellations in some sales exports."""
    prefixed = labels[labels.str.startswith("C")]
    if len(prefixed) and labels.str.isdecimal().mean() > 0.5:
        diagnostics.notes.append(
            f"Kept {format_count(len(prefixed), 'basket')} with an ID such as "
            f"{quote_text(prefixed[0])}, "
            "which may mark a cancellation. No quantity column confirms it."
        )


def _select_purchases(
    table: CellTable,
    layout: str,
    roles: np.ndarray,
    key_indices: list[int],
    diagnostics: Diagnostics,
) -> np.ndarray:
    """Return a mask without cancellations, returns, subtotals and rows that lack a key or item."""
    is_purchase = np.ones(table.row_count, bool)

    def exclude_rows(mask: np.ndarray, reason: str) -> None:
        diagnostics.record_count(mask & is_purchase, "row", reason)
        is_purchase[mask] = False

    if (
        np.count_nonzero(roles == "quantity") != np.count_nonzero(roles == "item")
        or layout == "long"
    ):
        for index in np.flatnonzero(roles == "quantity").tolist():
            reason = f"Cancellations or returns ({table.names[index]} is zero or negative)"
            exclude_rows(find_non_positive_rows(table, index), reason)
    for index in np.flatnonzero(roles == "status").tolist():
        is_cancelled = np.append(match_regex(table.texts, CANCELLED_PATTERN), False)
        reason = f"Cancelled or returned, according to {table.names[index]}"
        exclude_rows(is_cancelled[table.get_column(index).codes], reason)
    if layout == "long":
        item_codes = table.get_column(int(np.argmax(roles == "item"))).codes
        exclude_rows(item_codes < 0, "No item")
        exclude_rows(_find_subtotals(table, item_codes, key_indices[0]), "Subtotals")
        for index in key_indices:
            exclude_rows(_find_missing_keys(table, index), f"No {table.names[index]}")
    return is_purchase


def _find_missing_keys(table: CellTable, index: int) -> np.ndarray:
    is_missing = np.append(table.match_values([*MISSING_VALUES, "na", "none"]), True)
    return is_missing.take(table.get_column(index).codes)


def _fill_keys(table: CellTable, key_indices: list[int], diagnostics: Diagnostics) -> CellTable:
    """Forward-fill keys that are on each basket's first row only, as in a report."""
    if all(len(table.get_column(index).values) == table.row_count for index in key_indices):
        return table
    # Repeats in consecutive rows show that a key is written on every row that has one.
    keys = [table.get_column(index).codes for index in key_indices]
    combined = combine_codes(keys)[np.max(keys, axis=0) >= 0]
    if not np.diff(combined).all():
        return table
    for index in key_indices:
        column, cells = table.get_column(index), table.get_slice(index)
        is_sparse = len(column.values) < 0.8 * table.row_count and column.codes[0] >= 0
        if not is_sparse:
            continue
        rows = np.arange(table.row_count, dtype=np.int32)
        codes = column.values[np.cumsum(column.codes >= 0) - 1]
        arrays = zip(
            (table.codes, table.rows, table.columns),
            (codes, rows, np.full_like(rows, index)),
            strict=True,
        )
        codes, rows, columns = (
            np.concatenate([old[: cells.start], new, old[cells.stop :]]) for old, new in arrays
        )
        diagnostics.notes.append(f"An empty {table.names[index]} continues the row above.")
        table = replace(table, codes=codes, rows=rows, columns=columns)
    return table


def _find_subtotals(table: CellTable, item_codes: np.ndarray, key_index: int) -> np.ndarray:
    """Return a mask of rows called "Total" if they end nearly every basket, unlike a product."""
    keys = table.get_column(key_index).codes
    is_last = np.append(keys[1:] != keys[:-1], True)
    code = int(np.bincount(item_codes[is_last][:1000] + 1).argmax()) - 1
    is_total = item_codes == code
    if (
        code >= 0
        and re.fullmatch(TOTAL_PATTERN, table.texts[code].as_py())
        and is_total[is_last].mean() > 0.9
    ):
        return is_total
    return np.zeros(table.row_count, bool)


def _group_rows(
    table: CellTable, key_indices: list[int], roles: np.ndarray
) -> tuple[np.ndarray, pd.Index]:
    """Return each row's basket index, and the baskets' labels."""
    key_indices = sorted(key_indices, key=lambda index: roles[index] == "date")
    codes = [table.get_column(index).codes for index in key_indices]
    keys = list(codes)
    # Timestamps that few rows share are item scans, so the visit is the day.
    if roles[key_indices[-1]] == "date" and count_groups(*codes) >= 0.8 * table.row_count:
        days = compute_day_codes(table.get_column(key_indices[-1]))
        keys[-1] = days if (days >= 0).all() else keys[-1]
    basket_of_row = combine_codes(keys)
    first_rows = np.flatnonzero(np.diff(np.maximum.accumulate(basket_of_row), prepend=-1))
    parts = [table.texts.take(column_codes[first_rows]) for column_codes in codes]
    labels: pa.Array = pc.binary_join_element_wise(*parts, " ")
    return basket_of_row, pd.Index(labels.to_pandas(), dtype="str")
