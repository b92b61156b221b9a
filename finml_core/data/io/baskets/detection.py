"""Tell basket files from tables, market data, prose and source code."""

import numpy as np

from finml_core.data.io.baskets.header import extract_body
from finml_core.data.io.baskets.lists import find_list_delimiter
from finml_core.data.io.baskets.loading import load_table
from finml_core.data.io.baskets.matrix_layout import compute_indicator_values
from finml_core.data.io.baskets.names import AMBIGUOUS_MISSING_VALUES, MISSING_VALUES, classify_name
from finml_core.data.io.baskets.parser import infer_roles
from finml_core.data.io.baskets.schema import Roles, Schema
from finml_core.data.io.baskets.table import (
    Column,
    compute_duplicate_share,
    count_groups,
)
from finml_core.data.io.cells import match_regex
from finml_core.data.io.grid import Grid
from finml_core.errors import AmbiguousError, InputError

_SAMPLE_ROWS = 300
# Operators, calls, markup, sentence endings, decimal numbers, or more than seven words.
_NOT_AN_ITEM_PATTERN = r"[={}<>\[\]_]{2}|[={}<>]|\w\(|[.:;!?]$|^[-+]?\d*[.,]\d+$|^-\d|(\S+\s+){7}"


def is_basket_file(grid: Grid) -> bool:
    """Return whether the first rows of ``grid`` are baskets and not an ordinary table.

    A sales table with prices can be either. It counts as a table, which loses no column.
    """
    try:
        table = load_table(grid, max_rows=_SAMPLE_ROWS)
        if match_regex(table.texts, r"^[-+]?\d*\.\d+([eE].*)?$")[table.codes].mean() > 0.4:
            return False
        schema = Schema(extract_body(table)[0], {})
    except InputError:
        return False
    # In a long file that is not sorted, no key need repeat within the sample.
    kinds = sorted("item" if kind in {"description", "code"} else kind for kind in schema.kinds)
    if kinds in (["basket", "item"], ["basket", "date", "item"], ["customer", "date", "item"]):
        return True
    try:
        layout, roles = infer_roles(schema)
    except AmbiguousError:
        return (
            bool(schema.find_named("basket") and schema.find_named("item"))
            and table.column_count <= 4
        )
    unused = [column for column in schema.columns if column.index not in roles]
    other_columns = [c for c in unused if c.data_type not in {"date", "clock", "blank"}]
    checks = {"lines": _is_lines, "matrix": _is_matrix, "list": _is_list, "long": _is_long}
    return (
        layout in checks
        and schema.table.row_count > 2
        and checks[layout](schema, roles, other_columns)
    )


def _select_columns(schema: Schema, roles: Roles, role: str) -> np.ndarray:
    return np.array([roles.get(index) == role for index in range(schema.table.column_count)])


def _is_lines(schema: Schema, roles: Roles, other_columns: list[Column]) -> bool:
    table = schema.table
    is_item = _select_columns(schema, roles, "item")
    is_marker = table.match_values([*MISSING_VALUES, *AMBIGUOUS_MISSING_VALUES])
    cells = table.filter_cells(is_item[table.columns] & ~is_marker[table.codes])
    if is_item.sum() < 2 or not len(cells.codes) or len(other_columns) > 2:
        return False
    if (
        compute_duplicate_share(cells) > 0.1
        or match_regex(table.texts, _NOT_AN_ITEM_PATTERN)[cells.codes].mean() > 0.05
    ):
        return False
    is_ragged = np.bincount(cells.row_sizes).max() < 0.9 * table.row_count
    is_numeric = np.isfinite(table.numbers[cells.codes]).mean() > 0.5
    repeated_share = (cells.text_counts[cells.codes] > 1).mean()
    if len(table.header) > 1:
        names = [table.names[index] for index in np.flatnonzero(is_item)[:3]]
        if all(classify_name(name.rstrip("0123456789")) == "item" for name in names):
            return bool(is_ragged or not is_numeric)
        if is_numeric or other_columns:
            return False
    if is_numeric:
        is_dated = any(column.data_type == "date" for column in schema.columns[:2])
        return bool(is_ragged and not is_dated and repeated_share > 0.2)
    if table.separator == " ":
        return bool(is_ragged and repeated_share > 0.85)
    if is_ragged:
        is_left_aligned = (cells.columns - cells.columns[0] < cells.row_sizes[cells.rows]).all()
        return bool(
            repeated_share > 0.3
            and (
                is_left_aligned
                or not table.header
                or all(c.distinct_count == 1 for c in schema.columns[1:])
            )
        )
    # Rows of equal length are baskets only if their columns share one vocabulary.
    is_shared = count_groups(cells.codes, cells.columns) > 1.5 * count_groups(cells.codes)
    return bool(not table.header and is_item.sum() > 2 and is_shared)


def _is_matrix(schema: Schema, roles: Roles, other_columns: list[Column]) -> bool:
    table = schema.table
    is_item = _select_columns(schema, roles, "indicator")
    unused_count = table.column_count - len(roles)
    if is_item.sum() < 3 or unused_count > 2 or "attribute" in schema.kinds:
        return False
    if any(schema.kinds[c.index] not in {"customer", "size", "amount"} for c in other_columns):
        return False
    values = compute_indicator_values(table)[table.codes[is_item[table.columns]]]
    if np.isin(values, (0, 1)).all():
        return True
    is_sparse = np.count_nonzero(values) < 0.7 * is_item.sum() * table.row_count
    return bool("basket" in schema.kinds and is_sparse and (values == np.round(values)).all())


def _is_list(schema: Schema, roles: Roles, other_columns: list[Column]) -> bool:
    column = schema.table.get_column(next(i for i, role in roles.items() if role == "list"))
    kind = schema.kinds[column.index]
    if kind in {"item", "basket"}:
        return len(other_columns) <= 1 or "basket" in schema.kinds
    if (
        other_columns
        or kind == "description"
        or not find_list_delimiter(column.sample, is_expected=False)
    ):
        return False
    is_plain = not any("=" in cell or ":" in cell or cell.endswith(".") for cell in column.sample)
    return is_plain and (not schema.table.header or "basket" in schema.kinds)


def _is_long(schema: Schema, roles: Roles, other_columns: list[Column]) -> bool:
    table = schema.table
    keys = [table.get_column(i) for i, role in roles.items() if role == "basket"]
    item = table.get_column(next(i for i, role in roles.items() if role == "item"))
    if not keys or keys[0].is_unique or item.data_type == "decimal":
        return False
    key_kind, item_kind = schema.kinds[keys[0].index], schema.kinds[item.index]
    if item_kind in {"item", "description", "code"}:
        if key_kind == "basket":
            is_descriptive = all(
                c.data_type != "decimal" and schema.kinds[c.index] != "amount"
                for c in other_columns
            )
            return table.column_count <= 3 or (is_descriptive and len(other_columns) <= 2)
        if key_kind in {"customer", "identifier"}:
            return not other_columns
    if item.data_type != "text" or any(
        schema.kinds[c.index] or c.data_type != "integer" or c.distinct_count > 8
        for c in other_columns
    ):
        return False
    key_codes = [
        table.get_column(i).codes for i, role in roles.items() if role in {"basket", "date"}
    ]
    sizes = np.bincount(np.unique(np.stack(key_codes), axis=1, return_inverse=True)[1].ravel())
    is_distinct = count_groups(*key_codes, item.codes) > 0.9 * table.row_count
    is_keyed = key_kind == "basket" or (
        keys[0].data_type != "text"
        and key_kind != "attribute"
        and (len(key_codes) > 1 or keys[0].is_grouped)
    )
    return bool(
        is_keyed
        and is_distinct
        and not (other_columns and table.header)
        and len(sizes) > 3
        and sizes.mean() > 1.3
        and np.bincount(sizes).max() < 0.8 * len(sizes)
        and 3 < item.distinct_count < 0.8 * table.row_count
    )
