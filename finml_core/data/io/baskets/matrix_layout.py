"""Infer the column roles of a table with a column per item."""

import numpy as np

from finml_core.data.io.baskets.names import FALSE_VALUES, MISSING_VALUES, TRUE_VALUES
from finml_core.data.io.baskets.schema import ITEM_KINDS, Roles, Schema, infer_row_identifier
from finml_core.data.io.baskets.table import CellTable, compute_duplicate_share


def compute_indicator_values(table: CellTable) -> np.ndarray:
    """Return each text's value as an indicator or a quantity: 0 if missing, NaN if neither."""
    values = table.numbers.copy()
    values[table.match_values(TRUE_VALUES)] = 1
    values[table.match_values([*FALSE_VALUES, *MISSING_VALUES, "na", "none"])] = 0
    return values


def infer_matrix_roles(schema: Schema) -> Roles | None:
    """Return the roles of a table with a column per item, or None for any other layout."""
    table, kinds = schema.table, schema.kinds
    if (
        sum(c.data_type == "text" and c.distinct_count > 12 for c in table.leading_columns[1:4])
        == 3
        and not table.header
    ):
        return None
    if table.column_count < 2 or (table.column_count == 2 and schema.find_named(*ITEM_KINDS)):
        return None
    if (
        table.column_count < 4
        and not (table.row_sizes < table.column_count).any()
        and min((c.distinct_count for c in schema.columns[1:]), default=0) > 12
    ):
        return None
    values = compute_indicator_values(table)[table.codes]

    def count_by_column(mask: np.ndarray) -> np.ndarray:
        return np.bincount(table.columns[mask], minlength=table.column_count)

    is_present = np.nan_to_num(values) != 0
    present_counts, invalid_counts = count_by_column(is_present), count_by_column(np.isnan(values))
    is_readable = invalid_counts <= 0.1 * present_counts
    is_binary = is_readable & (count_by_column(is_present & (values != 1)) == 0)
    is_item = is_binary | (is_readable & (present_counts < 0.95 * table.row_count))
    if table.header:
        is_unreserved = np.array([kind in {"", "attribute"} for kind in kinds])
        is_item &= is_unreserved | (is_binary & (present_counts < table.row_count))
    first = table.get_column(0)
    is_counter = first.is_unique and (table.row_count > 8 or (np.diff(first.numbers) > 0).all())
    if not is_binary[0] and (is_counter or table.header[:1] == ("",)):
        is_item[0] = False
    other_count = sum(not kind and not item for kind, item in zip(kinds, is_item, strict=True))
    if is_item.sum() < max(2, other_count) or not present_counts[is_item].any():
        return None
    named_items = [c for c in schema.find_named(*ITEM_KINDS[:3]) if not is_item[c.index]]
    if named_items and (
        named_items[0].data_type == "text" or schema.find_named("basket", "customer")
    ):
        return None
    if not is_binary[is_item].all():
        cells = table.filter_cells(is_item[table.columns] & is_present)
        # Integer item IDs are left-aligned and distinct within a row. Quantities are neither.
        if compute_duplicate_share(cells) < 0.1 and _is_left_aligned(cells):
            return None
        if not table.header and (values[is_item[table.columns]] == 0).mean() < 0.2:
            return None
        maximum = np.nanmax(values[is_item[table.columns]])
        for column in schema.columns[1:]:  # An item that is in every basket has no zero.
            if is_readable[column.index] and not kinds[column.index] and not column.is_unique:
                is_item[column.index] |= np.nanmax(values[table.get_slice(column.index)]) <= maximum
    _exclude_row_totals(table, values, is_item, is_binary)
    roles = dict.fromkeys(np.flatnonzero(is_item).tolist(), "indicator")
    counted = [i for i in roles if not is_binary[i] and i not in schema.overrides]
    for index in counted:
        if kinds[index] == "attribute":
            del roles[index]
        elif (
            len(counted) == 1
            and len(roles) > 3
            and (values[table.get_slice(index)] > 1).sum() > 0.5 * present_counts[index]
        ):
            raise schema.make_error(
                f"Is {table.names[index]} an item? It is the only column with values above 1.",
                {"An item's quantity": {index: "indicator"}, "Not an item": {index: "ignore"}},
            )
    return roles | infer_row_identifier(schema, roles)


def _exclude_row_totals(
    table: CellTable, values: np.ndarray, is_item: np.ndarray, is_binary: np.ndarray
) -> None:
    """Clear ``is_item`` for a first or last column that sums or counts the other items."""
    for index in np.flatnonzero(is_item)[[0, -1]]:
        others = is_item[table.columns] & (table.columns != index)
        for weights in (np.nan_to_num(values[others]), values[others] > 0):
            totals = np.bincount(table.rows[others], weights, table.row_count)
            if (
                not is_binary[index]
                and (totals == np.nan_to_num(table.get_column(index).numbers)).all()
            ):
                is_item[index] = False


def _is_left_aligned(table: CellTable) -> bool:
    if not len(table.codes):
        return False
    return bool((table.columns - table.columns[0] < table.row_sizes[table.rows]).mean() > 0.98)
