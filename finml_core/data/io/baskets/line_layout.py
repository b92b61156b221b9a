"""Infer the column roles of a table with one basket per row."""

import numpy as np

from finml_core.data.io.baskets.lists import find_list_delimiter
from finml_core.data.io.baskets.names import (
    AMBIGUOUS_MISSING_VALUES,
    MISSING_VALUES,
    classify_name,
    find_numbered_groups,
)
from finml_core.data.io.baskets.schema import ITEM_KINDS, Roles, Schema, infer_row_identifier
from finml_core.data.io.baskets.table import Column, compute_duplicate_share
from finml_core.formatting import quote_text


def infer_list_roles(schema: Schema) -> Roles | None:
    """Return the roles of a table with a list of items in one cell, or None."""
    if schema.find_assigned("list"):
        return infer_row_identifier(schema, {})
    if schema.find_assigned("item"):
        return None
    named = schema.find_named(*ITEM_KINDS[:3])
    identifiers = (
        schema.find_assigned("basket") or schema.find_named("basket") or schema.columns[:1]
    )
    has_row_per_basket = any(column.is_unique for column in identifiers)
    candidates = [
        column
        for column in named or schema.columns
        if (named or len(column.values) > 0.8 * schema.table.row_count)
        and column.data_type not in {"date", "clock", "blank"}
        and not (column.data_type == "decimal" and not named and schema.table.column_count > 2)
        and find_list_delimiter(
            column.sample,
            is_expected=has_row_per_basket
            and (bool(named) or (schema.table.column_count == 2 and column.index == 1)),
        )
    ]
    if not candidates:
        return None
    if len(candidates) > 1 and not named:
        raise schema.make_error(
            "Which column lists the items?",
            {schema.get_name(c): {c.index: "list"} for c in candidates},
        )
    roles = {candidates[0].index: "list"}
    return roles | infer_row_identifier(schema, roles)


def infer_line_roles(schema: Schema) -> Roles | None:
    """Return the roles of a table with one basket per row and one item per cell, or None."""
    table = schema.table
    if len(schema.find_assigned("item")) == table.column_count:
        return {}
    groups = find_numbered_groups(list(table.header))
    stems = sorted(
        groups, key=lambda stem: (classify_name(stem) not in ITEM_KINDS, -len(groups[stem]))
    )
    if stems and classify_name(stems[0]) in ITEM_KINDS:
        roles = dict.fromkeys(
            [*groups[stems[0]], *range(len(table.header), table.column_count)], "item"
        )
        for stem in stems:
            if classify_name(stem) == "quantity":
                roles |= dict.fromkeys(groups[stem], "quantity")
        return roles | infer_row_identifier(schema, roles)
    has_item_column = schema.find_named(*ITEM_KINDS[:3]) or len(schema.find_assigned("item")) == 1
    has_key = schema.find_named("basket", "customer") or schema.find_assigned("basket")
    if has_item_column and has_key and table.column_count <= max(len(table.header), 2):
        return None
    if alternating := _infer_alternating_roles(schema):
        return alternating | infer_row_identifier(schema, alternating)

    is_padding = table.match_values([*MISSING_VALUES, *AMBIGUOUS_MISSING_VALUES, "0"])
    is_value = ~is_padding[table.codes]
    sizes = np.bincount(table.rows[is_value], minlength=table.row_count)
    size_counts = np.bincount(sizes)
    is_ragged = size_counts.max() < 0.95 * table.row_count

    if (
        table.column_count == 2
        and not is_ragged
        and table.get_column(0).data_type == "integer"
        and table.get_column(0).is_grouped
    ):
        return None
    overlaps = {c.index: _compute_overlap(c, is_padding) for c in table.leading_columns}
    word_columns = [c for c in schema.columns if c.data_type in {"text", "code"}]
    is_shared = sum(overlaps[c.index] > 0.3 for c in word_columns) > 1
    if is_shared and not is_ragged:
        if table.header and compute_duplicate_share(table) > 0.2:
            return None  # Variables with the same levels, such as survey answers.
        if table.column_count == 2 and table.get_column(0).is_grouped and not schema.overrides:
            raise schema.make_error(
                f"Is {table.names[0]} a basket ID or an item? "
                f"Its values also occur in {table.names[1]}.",
                {"A basket ID": {0: "basket", 1: "item"}, "An item": {0: "item", 1: "item"}},
            )
    if table.header and all(
        c.distinct_count == 1 and c.sample[0] == schema.get_name(c) for c in schema.columns[1:]
    ):
        is_shared = True  # Each column holds its own name or nothing.
    if not is_shared and table.column_count > 1:
        is_numeric = all(c.data_type != "text" for c in schema.columns[1:])
        is_overflowing = table.column_count > len(table.header)
        if is_ragged and (is_overflowing or stems or is_numeric):
            if np.count_nonzero(size_counts) < 3 and table.get_column(0).is_grouped:
                return None
        elif not (
            is_numeric
            and table.column_count > 2
            and (table.separator == " " or min(overlaps.values()) > 0.3)
            and not (table.column_count == 3 and table.get_column(0).is_grouped)
        ):
            return None

    roles = dict.fromkeys(range(table.column_count), "item")
    for column in schema.columns if table.column_count > 1 else ():
        is_leading = not any(
            roles.get(i) == "item" for i in range(column.index) if i not in schema.overrides
        )
        if _is_metadata(schema, column, overlaps[column.index], sizes, is_leading):
            del roles[column.index]
    return roles | infer_row_identifier(schema, roles)


def _infer_alternating_roles(schema: Schema) -> Roles:
    """Return the roles for lines such as "tea, 2, jam, 1", or none for any other lines."""
    table = schema.table
    start = table.column_count % 2
    if (
        table.column_count < 4
        or (table.row_sizes % 2 != start).any()
        or np.ptp(table.row_sizes) == 0
    ):
        return {}
    is_quantity = (table.columns - start) % 2 == 1
    is_number = np.isfinite(table.numbers)[table.codes]
    if (is_quantity != is_number)[table.columns >= start].any():
        return {}
    return {i: "quantity" if (i - start) % 2 else "item" for i in range(start, table.column_count)}


def _compute_overlap(column: Column, is_padding: np.ndarray) -> float:
    """Return the share of a column's cells whose text also occurs in another column."""
    counts = np.bincount(column.values, minlength=len(is_padding))
    counts[is_padding] = 0
    return float(counts[column.table.text_counts > counts].sum() / max(int(counts.sum()), 1))


def _is_metadata(
    schema: Schema, column: Column, overlap: float, sizes: np.ndarray, is_leading: bool
) -> bool:
    """Whether a column among the items describes the basket: its ID, date, size or store."""
    table, index = schema.table, column.index
    if len(column.values) < 0.9 * table.row_count or index == table.column_count - 1 <= 1:
        return schema.kinds[index] not in {"", *ITEM_KINDS, "basket"} and overlap == 0
    if column.data_type in {"date", "clock"} and (is_leading or overlap == 0):
        return True
    later_columns = [c for c in schema.columns[index + 1 :] if len(c.values)]
    has_word_items = any(c.data_type == "text" for c in (later_columns[-1:] or schema.columns))
    if column.data_type in {"integer", "decimal"}:
        if has_word_items and overlap < 0.5 + is_leading:
            return True
        if not is_leading or table.row_count < 4:
            return False
        is_size = len(np.unique(sizes - column.numbers)) == 1 and column.distinct_count > 1
        is_counter = (np.diff(column.numbers) > 0).all() and (
            table.row_count > 7 or (np.diff(column.numbers) == 1).all()
        )
        is_quest_id = (
            index < 2
            and len(later_columns) > 1
            and np.array_equal(column.codes, later_columns[0].codes)
        )
        return bool(
            is_size
            or is_counter
            or is_quest_id
            or (column.is_unique and overlap == 0 and table.row_count > 7)
            or (index < len(table.header) and schema.kinds[index] not in {"", *ITEM_KINDS})
        )
    if overlap > 0:
        return False
    if schema.kinds[index] not in {"", *ITEM_KINDS} and len(table.header) > 1:
        return True
    if not is_leading:
        if column.is_unique and column.data_type == "code" and table.row_count > 4:
            return True
        return len(column.values) > len(table.get_column(index - 1).values)
    if column.data_type == "code" and (has_word_items or column.is_unique) and table.row_count > 1:
        return True
    later_codes = table.codes[table.get_slice(index).stop :]
    is_repeating = 2 * np.count_nonzero(table.text_counts[later_codes] > 1) > len(later_codes)
    if (
        not is_repeating
        or table.row_count < 5
        or (sizes.min() == sizes.max() and not column.is_unique)
    ):
        return False
    if column.is_unique or (table.header and column.distinct_count > 1):
        return True
    if column.distinct_count > 1 and table.row_count >= 10 and sizes.min() > 1:
        name = schema.get_name(column)
        raise schema.make_error(
            f"Does {name} hold items? Its values, such as {quote_text(column.sample[0])}, "
            "occur in no other column.",
            {"Items": {index: "item"}, "Not items": {index: "ignore"}},
        )
    return False
