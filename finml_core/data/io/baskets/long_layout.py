"""Infer the column roles of a table with a row per basket and item."""

import numpy as np
import pyarrow.compute as pc

from finml_core.data.io.baskets.names import CANCELLED_PATTERN
from finml_core.data.io.baskets.schema import ITEM_KINDS, Roles, Schema, infer_row_identifier
from finml_core.data.io.baskets.table import Column, count_groups
from finml_core.data.io.cells import match_regex


def infer_long_roles(schema: Schema) -> Roles:
    """Return the roles of a long table, or of categorical variables if no column groups rows."""
    keys = schema.find_assigned("basket") or _find_key(schema)
    dates = [c for c in schema.columns if c.data_type == "date" or schema.kinds[c.index] == "date"]
    dates = [c for c in dates if c not in keys]
    if not keys and not schema.find_assigned("date") and not (dates and not dates[0].is_unique):
        return _infer_categorical_roles(schema)
    grouping = keys or schema.find_assigned("date") or dates[:1]
    items = schema.find_assigned("item") or _find_item(schema, grouping, dates)
    roles = {c.index: "basket" for c in keys} | {c.index: "item" for c in items}
    if not items:
        return roles
    if not keys:
        roles[grouping[0].index] = "date"
    elif not schema.find_assigned("date"):
        roles |= _infer_key_scope(schema, keys, dates)
    return roles | _infer_quantity(schema, roles)


def infer_status_roles(schema: Schema, roles: Roles) -> Roles:
    """Return the unused columns that mark some rows as cancelled or returned."""
    columns = [
        c
        for c in schema.columns
        if c.index not in roles and c.data_type == "text" and c.distinct_count < 12
    ]
    if not columns:
        return {}
    is_cancelled = match_regex(schema.table.texts, CANCELLED_PATTERN)
    return {c.index: "status" for c in columns if is_cancelled[c.values].any()}


def compute_day_codes(column: Column) -> np.ndarray:
    """Return codes by row that ignore the time of day."""
    days = pc.replace_substring_regex(column.table.texts, r"[ T_,]+\d{1,2}:\d\d.*$", "")
    return np.append(days.dictionary_encode().indices.to_numpy(), -1)[column.codes]


def _infer_categorical_roles(schema: Schema) -> Roles:
    table = schema.table
    role = "category" if table.header else "item"
    roles = {
        c.index: role
        for c in schema.columns
        if c.data_type not in {"date", "clock", "decimal"}
        and not (c.is_unique and table.row_count > 4 and (table.header or not c.index))
        and not (table.header and c.data_type == "integer" and c.distinct_count > 12)
    }
    if len(roles) == 1:
        roles = dict.fromkeys(roles, "item")
    return roles | infer_row_identifier(schema, roles)


def _is_small_count(column: Column) -> bool:
    """Whether a column looks like quantities or line numbers rather than identifiers."""
    return bool(
        column.data_type == "integer"
        and (column.numbers < 8).sum() > (column.numbers >= 8).sum()
        and not column.is_grouped
    )


def _find_key(schema: Schema) -> list[Column]:
    row_count = schema.table.row_count
    if named := [c for c in schema.find_named("basket") if c.data_type != "date"]:
        repeating = [c for c in named if not c.is_unique]  # A line ID may be called "Transaction".
        customers = [c for c in schema.find_named("customer") if not c.is_unique]
        if repeating or not customers:
            return [max(repeating or named, key=lambda c: c.distinct_count)]
        raise schema.make_error(
            f"Every {schema.get_name(named[0])} has one row. Which column identifies the basket?",
            {schema.get_name(c): {c.index: "basket"} for c in (customers[0], named[0])},
        )
    if named := [c for c in schema.find_named("customer", "identifier") if not c.is_unique]:
        finer = [
            c
            for c in schema.columns
            if not schema.kinds[c.index]
            and c.data_type in {"integer", "code"}
            and c.is_grouped
            and c.distinct_count > named[0].distinct_count
        ]
        return finer[:1] or named[:1]

    columns = [
        c
        for c in schema.columns
        if c.data_type in {"integer", "code", "text"}
        and schema.kinds[c.index] in {"", "group"}
        and not c.is_unique
        and (c.distinct_count > 1 or row_count < 10)
    ]
    has_item = bool(schema.find_named(*ITEM_KINDS[:3]) or schema.find_assigned("item"))
    if len(columns) < 2 - has_item:
        return []
    identifiers = [
        c for c in columns if c.data_type != "text" and (c is columns[0] or not _is_small_count(c))
    ]
    if grouped := [c for c in identifiers if c.is_grouped]:
        key = max(grouped, key=lambda c: c.distinct_count)
        for column in identifiers:  # A customer beside a date that is written as a number.
            if 1.1 * key.distinct_count < count_groups(key.codes, column.codes) < 0.7 * row_count:
                names = schema.get_name(key), schema.get_name(column)
                raise schema.make_error(
                    f"{names[1]} divides the rows of each {names[0]}. What is one basket?",
                    {
                        f"One {names[0]} and {names[1]}": {
                            key.index: "basket",
                            column.index: "basket",
                        },
                        f"One {names[0]}": {key.index: "basket"},
                    },
                )
        if key is identifiers[0] or has_item or any(c.data_type == "text" for c in columns):
            return [key]
        identifiers = [identifiers[0], key]
    elif len(identifiers) == len(columns) == 2 and not has_item:
        return identifiers[:1]
    if len(identifiers) > 1:
        raise schema.make_error(
            "Which column identifies the basket?",
            {schema.get_name(c): {c.index: "basket"} for c in identifiers},
        )
    if identifiers and (len(columns) <= 3 or identifiers[0].distinct_count > 12):
        return identifiers
    if len(columns) + has_item == 2:
        is_distinct = count_groups(*(c.codes for c in schema.columns)) > 0.6 * row_count
        return columns[:1] if is_distinct or has_item else []
    return [
        c
        for c in columns[:1]
        if c.is_grouped and c.distinct_count > row_count / 20 and c.distinct_count > 4
    ]


def _find_item(schema: Schema, keys: list[Column], dates: list[Column]) -> list[Column]:
    columns = [
        c
        for c in schema.columns
        if c not in keys and c not in dates and c.data_type not in {"clock", "blank"}
    ]
    if len(columns) < 2:
        return columns
    key_codes = [c.codes for c in keys]
    basket_count = count_groups(*key_codes)
    named = [c for c in schema.find_named(*ITEM_KINDS) if c in columns]
    # "Item" may be a line number beside "Description", and "Name" may be the customer's.
    named.sort(key=lambda c: (schema.kinds[c.index] == "group", c.data_type != "text"))
    for column in named:
        if (
            basket_count == schema.table.row_count
            or count_groups(*key_codes, column.codes) > basket_count
        ):
            return [column]
    columns = [c for c in columns if not schema.kinds[c.index] and c.data_type != "decimal"]
    varying = [
        c for c in columns if count_groups(*key_codes, c.codes) > basket_count and not c.is_unique
    ]
    columns = named or varying or columns
    candidates = (
        [c for c in columns if c.data_type == "text"]
        or [c for c in columns if c.data_type == "code"]
        or [c for c in columns if not _is_small_count(c)]
        or columns[:1]
    )
    if len(candidates) < 2:
        return candidates
    finest = max(candidates, key=lambda c: c.distinct_count)
    # A column that the item determines, such as its category, is no alternative to it.
    rivals = [
        c
        for c in candidates
        if count_groups(finest.codes, c.codes) > 1.1 * finest.distinct_count
        and c.distinct_count > 2
    ]
    if rivals:
        raise schema.make_error(
            "Which column holds the items?",
            {schema.get_name(c): {c.index: "item"} for c in [finest, *rivals]},
        )
    return [finest]


def _infer_key_scope(schema: Schema, keys: list[Column], dates: list[Column]) -> Roles:
    """Return the date or store columns without which ``keys`` would merge separate baskets."""
    stores = schema.find_named("store")
    if not dates and not stores:
        return {}
    key_codes = [c.codes for c in keys]
    basket_count = count_groups(*key_codes)
    is_basket_id = schema.kinds[keys[0].index] == "basket" or keys[0].index in schema.overrides
    clocks = [c for c in dates + schema.columns if c.data_type == "clock"][:1]
    dates = [c for c in dates if c.data_type != "clock"]
    counts = {c: count_groups(*key_codes, compute_day_codes(c)) for c in dates}
    date = min(counts, key=counts.__getitem__, default=None)
    if not is_basket_id:
        if date is None:
            return {}
        roles = {date.index: "date"}
        for clock in clocks:  # Times that several rows share are checkouts; others are item scans.
            if count_groups(*key_codes, date.codes, clock.codes) < 0.8 * schema.table.row_count:
                roles[clock.index] = "date"
        return roles
    scopes = [(date, "date", counts[date])] if date else []
    scopes += [(c, "basket", count_groups(*key_codes, c.codes)) for c in stores]
    for column, role, group_count in scopes:
        if group_count > 1.02 * basket_count:
            key, name = schema.get_name(keys[0]), schema.get_name(column)
            base = {c.index: "basket" for c in keys}
            raise schema.make_error(
                f"The same {key} occurs with several values of {name}. What is one basket?",
                {
                    f"One {key} and {name}": base | {column.index: role},
                    f"One {key}": base | {column.index: "ignore"},
                },
            )
    return {}


def _infer_quantity(schema: Schema, roles: Roles) -> Roles:
    if schema.find_assigned("quantity"):
        return {}
    if named := [c for c in schema.find_named("quantity") if c.index not in roles]:
        return {named[0].index: "quantity"}
    columns = [
        c
        for c in schema.columns
        if c.index not in roles
        and c.data_type in {"integer", "decimal"}
        and schema.kinds[c.index] in {"", "amount"}
    ]
    is_header_known = any(schema.kinds[index] for index in roles)
    for column in sorted(columns, key=lambda c: c.data_type != "integer"):
        numbers, name = column.numbers, schema.get_name(column)
        if (numbers > 0).mean() < 0.6:
            continue
        is_count = _is_small_count(column) and not is_header_known
        if (numbers < 0).any() and (is_count or schema.kinds[column.index] == "amount"):
            return {column.index: "quantity"}
        if (numbers < 0).any() or (is_count and (numbers == 0).any() and np.nanmax(numbers) > 1):
            raise schema.make_error(
                f"Is {name} a quantity? If so, its rows with zero or less are not purchases.",
                {
                    "A quantity": {column.index: "quantity"},
                    "Not a quantity": {column.index: "ignore"},
                },
            )
    return {}
