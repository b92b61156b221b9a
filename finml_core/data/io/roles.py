"""Give each column of a market's sheet its role: first the dates and assets, then the values."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from finml_core.data.io.behavior import is_whole
from finml_core.data.io.cells import (
    factorize_column,
    find_blanks,
    make_unique_labels,
    normalize_header,
)
from finml_core.data.io.characteristic_columns import assign_characteristic_roles
from finml_core.data.io.columns import Column, MarketColumns
from finml_core.data.io.dates import parse_dates
from finml_core.data.io.fields import assign_value_roles, get_label_rows
from finml_core.data.io.names import CALENDAR, FIELDS, UNKNOWN, get_role
from finml_core.data.io.sheet import Sheet
from finml_core.errors import AmbiguousError, InputError

KEY_ROLES = (*CALENDAR, "asset", "id", "sector")
NSE_MAIN_SERIES = frozenset({"EQ", "BE", "BZ", "SM", "ST"})
_SECURITY_ID_NAME_COUNT = 6  # the leading names of the role 'id'
_COUNTER_NAMES = {"", "x", "unnamed0", "idx", "no", "nr", "row", "rownames", "sno", "srno", "obs"}
_JUDGED_ROWS, _MAX_JUDGED_COLUMNS = 20_000, 40


def assign_roles(sheet: Sheet, overrides: Mapping[str, str]) -> MarketColumns:
    """Infer the role of each column, unless ``overrides`` gives one for its label."""
    layout, values = assign_key_roles(sheet, overrides)
    assign_value_roles(layout, values)
    fields = [column for column in layout.columns if column.role in FIELDS]
    closes = [column for column in fields if column.role == "close" and column.asset is None]
    if len(closes) > 1:
        # A futures file has a settlement price on days without a last trade.
        counts = {column: np.isfinite(layout.get_series(column)).sum() for column in closes}
        for column in closes:
            if counts[column] < 0.9 * max(counts.values()) and not column.is_overridden:
                column.rank = UNKNOWN[1]
    _keep_best_named(fields)
    assign_characteristic_roles(layout, values)
    return layout


def assign_key_roles(
    sheet: Sheet, overrides: Mapping[str, str]
) -> tuple[MarketColumns, list[Column]]:
    """Find the dates, assets and sectors. Also return the columns that may hold their values."""
    layout = label_columns(sheet)
    for column in layout.columns:
        if column.label in overrides:
            column.role, column.rank, column.is_overridden = overrides[column.label], -1, True
    _assign_calendar_roles(layout)
    _assign_asset_roles(layout)
    _keep_best_named([column for column in layout.columns if column.role in KEY_ROLES])
    values = []
    for column in layout.columns:
        if column.role in {*KEY_ROLES, "characteristic", "ignore"}:
            continue
        if column.is_overridden or column.type in {"number", "blank"}:
            values.append(column)
        else:
            column.mark_ignored()
    is_narrow = len(values) <= _MAX_JUDGED_COLUMNS
    for column in values if is_narrow else values[:2]:
        if not column.is_overridden and _is_row_label(layout, column):
            column.mark_ignored()
    return layout, [column for column in values if column.role != "ignore"]


def _is_security_id(column: Column) -> bool:
    """Whether the header names a security's identifier, and not a generic one such as "id"."""
    return column.role == "id" and column.rank < _SECURITY_ID_NAME_COUNT


def label_columns(sheet: Sheet) -> MarketColumns:
    """Return the columns with unique labels, and the roles that their names suggest."""
    rows, names = get_label_rows(sheet), list(sheet.names)
    layout = MarketColumns(sheet, [], {sheet.names_index})
    # A row of tickers can have one such as LOW, so the row with most known names gives the roles.
    known_counts = {i: sum(get_role(c) != UNKNOWN for c in row[1:]) for i, row in rows.items()}
    role_index = max(reversed(known_counts), key=known_counts.__getitem__, default=None)
    has_repeats = len(set(names)) < len(names)
    for j, kind in enumerate(sheet.types):
        name = names[j]
        if role_index is not None and get_role(rows[role_index][j]) != UNKNOWN:
            name = rows[role_index][j]
            layout.used_header_rows.add(role_index)
        if not j and sheet.header and get_role(sheet.header[-1][0])[0] == "date":
            name = names[0] = sheet.header[-1][0]
            layout.used_header_rows.add(len(sheet.header) - 1)
        stack = [row[j] for row in rows.values() if row[j]] if j and has_repeats else []
        label = " ".join(stack or dict.fromkeys([names[j], name][: 1 + bool(j)])).strip()
        layout.columns.append(Column(j, label, name, kind, *get_role(name)))
    labels = make_unique_labels([column.label for column in layout.columns])
    for column, label in zip(layout.columns, labels, strict=True):
        column.label = label
    return layout


def _assign_calendar_roles(layout: MarketColumns) -> None:
    """Leave calendar roles on one date column and its time, or on a year and its parts."""
    sheet = layout.sheet
    free = [column for column in layout.columns if not column.is_overridden]
    overridden = {column.role for column in layout.columns if column.is_overridden}
    parts = {
        column.role: column
        for column in reversed(free)
        if column.role in CALENDAR[2:] and column.type in {"number", "text"}
    }
    if "year" in parts and "month" not in parts:
        # The Bureau of Labor Statistics writes M01 under "Period".
        periods = [c for c in free if c.type == "text" and normalize_header(c.name) == "period"]
        if periods and "quarter" not in parts:
            parts["month"] = periods[0]
    if "year" not in {*parts, *overridden} or not {"month", "quarter"} & {*parts, *overridden}:
        parts = {}
    candidates = [
        column
        for column in free
        if column.type == "date"
        or (not parts and (column.index < 3 or column.role) and _has_numeric_dates(sheet, column))
    ]
    if not candidates and not parts:
        others = [
            column for column in free[3:_MAX_JUDGED_COLUMNS] if column.name and not column.role
        ]
        candidates = [column for column in others if _has_numeric_dates(sheet, column)]
    chosen: dict[str, Column] = {}
    if "date" not in overridden:
        chosen = parts
        if candidates:
            chosen = {"date": _select_date_column(sheet, candidates)}
    clocks = [
        column
        for column in free
        if column is not chosen.get("date")
        and (column.type == "clock" or (column.type == "number" and _is_time_name(column)))
    ]
    if clocks and "time" not in overridden:
        time = min(clocks, key=lambda column: column.role != "time")
        date = chosen.get("date") or layout.get("date")
        if date is None or _needs_time(sheet, date, time):
            chosen["time"] = time
    for column in free:
        if column.role in CALENDAR and column not in chosen.values():
            # Beside a date, a column of years is no asset, but a ticker such as DAY is.
            if column.type != "number" or _is_calendar_part(sheet, column):
                column.mark_ignored()
            else:
                column.role = ""
    for role, column in chosen.items():
        column.role = role


def _is_calendar_part(sheet: Sheet, column: Column) -> bool:
    values = sheet.parse_numbers(column.index).values
    largest = {"quarter": 4, "month": 12, "day": 31}.get(column.role)
    is_in_range = np.nanmax(values) <= largest if largest else not column.name.isupper()
    return is_whole(values) and (is_in_range or _has_numeric_dates(sheet, column))


def _is_time_name(column: Column) -> bool:
    return column.role == "time" or normalize_header(column.name) in {"hour", "hhmm", "hhmmss"}


def _needs_time(sheet: Sheet, date: Column, time: Column) -> bool:
    if time.type == "number":
        values = np.nan_to_num(sheet.parse_numbers(time.index).values)
        return bool(values.max() <= 240_000 and (values % 100 < 60).all() and is_whole(values))
    codes, texts = factorize_column(sheet.columns[date.index][:_JUDGED_ROWS])
    return time.role == "time" or not time.name or len(texts) < len(codes)


def _select_date_column(sheet: Sheet, candidates: list[Column]) -> Column:
    """Prefer the best name among the columns that vary most: an expiry date varies less."""
    if len(candidates) == 1:
        return candidates[0]
    counts = {c: len(sheet.columns[c.index][:_JUDGED_ROWS].unique()) for c in candidates}
    return min(
        candidates,
        key=lambda c: (
            2 * counts[c] < max(counts.values()) and (c.rank > 0 or c.type != "date"),
            c.type != "date",
            c.rank if c.role == "date" else UNKNOWN[1],
        ),
    )


def _has_numeric_dates(sheet: Sheet, column: Column) -> bool:
    """Whether a column of digits is dates, such as 20240131, 1871.01 or Unix time."""
    is_named = column.role in CALENDAR
    if column.type != "number" or (column.role and not is_named):
        return False
    head = sheet.columns[column.index][:500]
    if not is_named and not re.fullmatch(r"\d{4,}([.,]\d*)?|None", str(head[0]).strip()):
        return False
    try:
        dates = parse_dates(head, day_first=sheet.day_first, name=column.name)
    except AmbiguousError:
        return is_named
    except InputError:
        return False
    stamps = pd.DatetimeIndex(dates.by_row).dropna()
    if len(stamps) <= 0.8 * len(head) or (is_named and not dates.is_count):
        return len(stamps) > 0.8 * len(head)
    if is_named:
        return stamps.min().year > 1930 and (dates.utc or stamps.max().year < 2060)
    # Without a name as evidence, identifiers and prices must not pass for dates.
    days = stamps.unique()
    steps = np.abs(np.diff(days.to_numpy()) / np.timedelta64(1, "D"))
    is_ordered = days.is_monotonic_increasing or days.is_monotonic_decreasing
    if not is_ordered or not len(steps) or steps.max() > 400:
        return False
    if days.max().year > pd.Timestamp.now().year + 1 or days.min().year < 1790:
        return False
    if not column.name:
        # Seconds after midnight resemble a spreadsheet's days, but not in their fractions.
        minutes = np.diff(days.to_numpy()) / np.timedelta64(1, "m")
        is_bars = dates.utc or np.allclose(minutes, minutes.round(), 0, 0.02)
        return not dates.is_count or (column.index == 0 and is_bars)
    is_regular = len(days) >= 10 and np.quantile(steps, 0.9) <= 5 * np.median(steps)
    is_serial = dates.is_count and not dates.utc
    is_trading_days = (days.day_of_week < 5).all() and np.median(steps) == 1
    return (
        is_regular and (is_trading_days or not is_serial) and "id" not in column.name.lower()[-2:]
    )


def _assign_asset_roles(layout: MarketColumns) -> None:
    """Choose the column that tells apart the rows of one date."""
    sheet, date = layout.sheet, layout.get("date")
    free = [column for column in layout.columns if not column.is_overridden]
    date_codes = _factorize_first_dates(layout)
    has_repeated_dates = date_codes.max() + 1 < 0.75 * len(date_codes)
    for column in free:
        if column.role not in {"asset", "id", "sector"}:
            continue
        cells = sheet.columns[column.index][:_JUDGED_ROWS]
        if column.type == "number":
            # Codes repeat once for each date, while a fund's whole-number prices do not.
            is_code = is_whole(sheet.parse_numbers(column.index).values[:_JUDGED_ROWS]) and (
                len(cells.unique()) == 1
                or date is None
                or has_repeated_dates
                or _is_security_id(column)
            )
            column.role = column.role if is_code else ""
        elif column.type != "text":
            column.role = ""
        elif (
            normalize_header(column.name) == "series"
            and "EQ" in factorize_column(cells)[1].tolist()
        ):
            column.mark_ignored()  # The National Stock Exchange of India's market segment.
    for column in free:
        is_row_id = column.role == "id" and sheet.row_count > 2
        if is_row_id and len(sheet.columns[column.index].unique()) == sheet.row_count:
            is_snapshot = date is not None and has_repeated_dates and not layout.get("asset")
            column.role = "id" if is_snapshot and _is_security_id(column) else "ignore"
    is_overridden = any(c.is_overridden and c.role in {"asset", "id"} for c in layout.columns)
    if is_overridden or not layout.get("date", "year") or not has_repeated_dates:
        return
    named = sorted((c for c in free if c.role == "asset"), key=lambda column: column.rank)
    unnamed = [c for c in free if c.type == "text" and c.role in {"", "sector"}]
    unnamed += [c for c in free[:3] if c.type == "number" and not c.role]
    for column in [*named, *([] if layout.get("id") else unnamed[:_MAX_JUDGED_COLUMNS])]:
        if _is_asset_key(sheet, column, date_codes):
            for other in named:
                other.mark_ignored()
            column.role = "asset"
            return


def _factorize_first_dates(layout: MarketColumns) -> np.ndarray:
    """Return a code for the date of each of the first rows, without parsing it."""
    codes = np.zeros(min(layout.sheet.row_count, _JUDGED_ROWS), np.int64)
    for column in layout.columns:
        if column.role in CALENDAR:
            part_codes, texts = factorize_column(layout.sheet.columns[column.index][:_JUDGED_ROWS])
            codes = pd.factorize(codes * len(texts) + part_codes)[0]
    return codes


def _is_asset_key(sheet: Sheet, column: Column, date_codes: np.ndarray) -> bool:
    cells = sheet.columns[column.index][:_JUDGED_ROWS]
    codes, names = factorize_column(cells)
    pair_count = len(pd.unique(date_codes * len(names) + codes))
    if pair_count <= 0.95 * len(codes) or column.role == "asset":
        # A code that whole assets lack, as aggregates do, yields to a name that all have.
        is_partial = 0.1 < find_blanks(cells).mean() < 0.4
        return pair_count > 0.95 * len(codes) and not is_partial
    if column.type == "number":
        is_code = all(re.fullmatch(r"\d{4,9}", name) for name in names.to_pylist())
        return is_code and pair_count > 0.8 * len(names) * (date_codes.max() + 1)
    return 3 * len(names) <= len(codes)


def _is_row_label(layout: MarketColumns, column: Column) -> bool:
    """Whether a column of numbers counts the rows, or repeats a part of their dates."""
    if column.type != "number" or column.role in FIELDS:
        return False
    values = layout.sheet.parse_numbers(column.index).values
    if not is_whole(values[:_JUDGED_ROWS]):
        return False
    date = layout.get("date")
    is_leading = date is None or column.index < date.index
    is_counting = is_leading and values[0] in {0, 1} and bool((np.diff(values) == 1).all())
    name = normalize_header(column.name)
    if is_counting or (column.index == 0 and name in {*_COUNTER_NAMES, "index"}):
        return is_counting or name != "index" or bool((np.diff(values) > 0).all())
    if layout.dates is None or len(layout.judged_rows) < 10:
        return False
    dates = pd.DatetimeIndex(layout.dates.by_row[layout.judged_rows])
    exact = (dates.day, dates.month, dates.quarter, dates.isocalendar().week, dates.year)
    parts = [(dates.day_of_week, [{0}, {1}, {2}]), *((part, [{0}]) for part in exact)]
    series = layout.get_series(column)
    return bool(np.ptp(series) > 0) and any(
        set(series - part.to_numpy(float)) in offsets for part, offsets in parts
    )


def _keep_best_named(columns: list[Column]) -> None:
    """Of several columns with one role for one asset, ignore all but the best named."""
    best: dict[tuple[str, str | None], Column] = {}
    for column in sorted(columns, key=lambda column: (column.type == "blank", column.rank)):
        chosen = best.setdefault((column.role, column.asset), column)
        if chosen is column:
            continue
        if column.role in FIELDS and column.rank == chosen.rank:
            column.mark_ignored(f"A second column of its kind, beside {chosen.label}")
        else:
            column.mark_ignored()
