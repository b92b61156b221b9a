"""Rearrange a sheet so that its dates run down the rows."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io.cells import factorize_column, match_regex, normalize_header
from finml_core.data.io.date_text import MONTHS
from finml_core.data.io.dropped import NOT_NEEDED, Dropped
from finml_core.data.io.grid import Row
from finml_core.data.io.header import classify_cell
from finml_core.data.io.names import UNKNOWN, get_role
from finml_core.data.io.roles import NSE_MAIN_SERIES, label_columns
from finml_core.data.io.sheet import Sheet
from finml_core.data.limits import get_limits
from finml_core.formatting import format_count

_YEAR = r"(1[6-9]|2[01])\d\d"
_QUOTE_SIDE = re.compile(r"(?i)^(bid|ask|offer)[ _.]*|[ _.(]*(bid|ask|offer)\)?$")


def split_into_blocks(
    sheet: Sheet, overridden_labels: Collection[str] = (), *, transpose_years: bool = False
) -> list[Sheet]:
    """Return the sheet as one or more blocks, each with one column of dates.

    A sheet keeps its columns if ``overridden_labels`` names one that would be replaced.
    """
    own_labels = {c.label for c in label_columns(sheet).columns} if overridden_labels else set()
    for rearrange in (_stack_calendar_grid, _average_bid_and_ask):
        if (result := rearrange(sheet)) is not None:
            new_labels = {column.label for column in label_columns(result).columns}
            if not (own_labels - new_labels) & set(overridden_labels):
                return [result]
    if (result := _transpose_sheet(sheet, transpose_years)) is not None:
        return [result]
    return _split_at_date_columns(sheet) or [_drop_other_segments(sheet)]


def _replace_columns(
    sheet: Sheet, names: Row, columns: list[pa.ChunkedArray], used: Collection[int], note: str = ""
) -> Sheet:
    """Replace the columns, keeping the titles, and list those that are not ``used``."""
    unused: Dropped = [
        (f"Column {name or j + 1}", NOT_NEEDED)
        for j, name in enumerate(sheet.names)
        if j not in used and (name or sheet.types[j] != "blank")
    ]
    padding = [""] * (len(names) - 1)
    titles = [
        [" ".join(filter(None, row)), *padding]
        for index, row in enumerate(sheet.header)
        if index != sheet.names_index
    ]
    return replace(
        sheet,
        header=[*titles, names],
        columns=columns,
        decimal=sheet.decimal_mark,
        dropped=[*sheet.dropped, *unused],
        notes=[*sheet.notes, *filter(None, [note])],
    )


def _stack_columns(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.string()) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks])


def _parse_period(label: str) -> str | None:
    """Return "-3" for March and "Q3" for the third quarter: what follows a year in a date."""
    text = normalize_header(label)
    if match := re.fullmatch(r"(?:q|qtr|quarter)([1-4])", text):
        return f"Q{match[1]}"
    match = re.fullmatch(r"m?0?([1-9]|1[0-2])[月]?", text)
    month = int(match[1]) if match else MONTHS.get(text)
    return f"-{month}" if month else None


def _select_periods(labels: Row) -> dict[int, str]:
    """Return the labels that make up a year of months or quarters, by index."""
    periods = {j: period for j, label in enumerate(labels) if (period := _parse_period(label))}
    for expected in ([f"-{month}" for month in range(1, 13)], ["Q1", "Q2", "Q3", "Q4"]):
        selected = {j: period for j, period in periods.items() if period in expected}
        if list(selected.values()) == expected:
            return selected
    return {}


def _stack_calendar_grid(sheet: Sheet) -> Sheet | None:
    """Stack a grid of years by months, or of months by years, into one series."""
    if "date" in sheet.types:
        return None
    names = sheet.names
    if across := _select_periods(names[:40]):
        year_index = next((j for j in range(min(across)) if _is_year_column(sheet, j)), None)
        if year_index is None:
            return None
        years = pc.utf8_trim_whitespace(sheet.columns[year_index].cast(pa.string()))
        dates = [pc.binary_join_element_wise(years, period, "") for period in across.values()]
        keys = [j for j in range(min(across)) if sheet.types[j] == "text" and j != year_index][:1]
    else:
        across = {j: name for j, name in enumerate(names) if re.fullmatch(_YEAR, name)}
        if len(across) < 2 or 0 in across or sheet.row_count > 20:
            return None
        labels = sheet.columns[0].cast(pa.string()).fill_null("").to_pylist()
        if not (periods := _select_periods(labels)):
            return None
        is_other = ~np.isin(np.arange(len(labels)), list(periods))
        entries = [(sheet.describe_row(i), NOT_NEEDED) for i in np.flatnonzero(is_other)]
        sheet = sheet.drop_rows(is_other, entries)
        dates = [
            pa.chunked_array([[year + p for p in periods.values()]]) for year in across.values()
        ]
        year_index, keys = 0, []
    columns = [
        _stack_columns(dates),
        *(_stack_columns([sheet.columns[j]] * len(across)) for j in keys),
        _stack_columns([sheet.columns[j] for j in across]),
    ]
    new_names = ["Date", *["Asset"] * len(keys), "Value"]
    return _replace_columns(sheet, new_names, columns, {year_index, *keys, *across})


def _is_year_column(sheet: Sheet, index: int) -> bool:
    return match_regex(factorize_column(sheet.columns[index])[1], f"^{_YEAR}$").mean() > 0.7


def _average_bid_and_ask(sheet: Sheet) -> Sheet | None:
    """Replace each pair of bid and ask prices with its midpoint, unless there are trade prices."""
    sides: dict[str, dict[bool, int]] = {}
    for j, name in enumerate(sheet.names[:200]):
        if sheet.types[j] == "number" and (side := _QUOTE_SIDE.search(name[:100])):
            remainder = _QUOTE_SIDE.sub("", name) or "close"
            role = get_role(remainder)[0]
            if role in {"open", "high", "low", "close"}:
                sides.setdefault(f"{role.title()} (mid)", {})["bid" in side[0].lower()] = j
            elif not role and re.fullmatch(r"[A-Z/.]{2,8}", remainder):
                sides.setdefault(remainder, {})["bid" in side[0].lower()] = j
    pairs = {name: list(pair.values()) for name, pair in sides.items() if len(pair) == 2}
    paired = {j for pair in pairs.values() for j in pair}
    others = [j for j in range(len(sheet.columns)) if j not in paired]
    if not pairs or {"close", "adjusted"} & {get_role(sheet.names[j])[0] for j in others}:
        return None
    midpoints = [
        (sheet.parse_numbers(one).values + sheet.parse_numbers(other).values) / 2
        for one, other in pairs.values()
    ]
    columns = [pa.chunked_array([pa.array(values, from_pandas=True)]) for values in midpoints]
    return _replace_columns(
        sheet,
        [*(sheet.names[j] for j in others), *pairs],
        [*(sheet.columns[j] for j in others), *columns],
        range(len(sheet.columns)),
        "Prices are the midpoints of bid and ask.",
    )


def _transpose_sheet(sheet: Sheet, accept_years: bool) -> Sheet | None:
    """Transpose a sheet that has a column for each date."""
    names = sheet.names
    if "date" in sheet.types or not (accept_years or "date" in map(classify_cell, names[-3:])):
        return None
    across = [
        j
        for j, name in enumerate(names)
        if classify_cell(name) == "date"
        or (accept_years and re.fullmatch(rf"{_YEAR}(\d\d){{0,2}}", name))
    ]
    if len(across) <= max(2, len(names) / 2) or not across[0]:
        return None
    get_limits().check_assets(sheet.row_count, sheet.grid.source)
    get_limits().check_values(sheet.row_count * len(across), sheet.grid.source)

    def score_label_column(j: int) -> tuple[int, bool, int]:
        role, rank = get_role(names[j])
        return (
            -len(sheet.columns[j].unique()),
            sheet.types[j] != "text",
            rank if role == "asset" else UNKNOWN[1],
        )

    label_index = min(range(across[0]), key=score_label_column)
    parsed = [sheet.parse_numbers(j) for j in across]
    cells = np.column_stack([numbers.values for numbers in parsed])
    columns = [
        pa.chunked_array([[names[j] for j in across]]),
        *(pa.chunked_array([pa.array(row, from_pandas=True)]) for row in cells),
    ]
    labels = sheet.columns[label_index].cast(pa.string()).fill_null("").to_pylist()
    result = _replace_columns(
        sheet, ["Date", *map(str.strip, labels)], columns, {label_index, *across}
    )
    for j, numbers in zip(across, parsed, strict=True):
        result.dropped.extend(numbers.list_unreadable(names[j]))
    if any(numbers.percent for numbers in parsed):
        result.header.insert(0, ["In percent", *[""] * len(labels)])
    return result


def _split_at_date_columns(sheet: Sheet) -> list[Sheet]:
    """Split a sheet in which each asset has its own column of dates."""
    starts = [j for j, kind in enumerate(sheet.types) if kind == "date"]
    width = len(sheet.columns)
    if len(starts) < 2 or any(sheet.types[j + 1 : j + 2] != ["number"] for j in starts):
        return []
    names = sheet.header[-1] if sheet.header else sheet.names
    is_same_name = len({re.sub(r"[\W\d_]{1,9}$", "", names[j].lower()) for j in starts}) == 1
    is_under_titles = (
        starts[0] == 0
        and len(sheet.header) > 1
        and all(get_role(names[j])[0] != "date" for j in starts)
    )
    is_suffixed = all(re.search("(?i)dat", names[j]) for j in starts)
    is_evenly_spaced = len(set(np.diff([*starts, width]))) == 1
    if not (is_same_name or is_under_titles or (is_suffixed and is_evenly_spaced)):
        return []
    get_limits().check_assets(len(starts), sheet.grid.source)
    blocks = []
    for number, (start, stop) in enumerate(
        zip([0, *starts[1:]], [*starts[1:], width], strict=True), 1
    ):
        block = sheet.select_columns(list(range(start, stop)))
        titles = [cells[0] for row in block.header[:-1] if len(cells := [*filter(None, row)]) == 1]
        is_first = number == 1
        blocks.append(
            replace(
                block,
                grid=replace(
                    sheet.grid, stem=titles[-1] if titles else f"{sheet.grid.stem} #{number}"
                ),
                header=block.header[-1:],
                day_first=sheet.parse_dates(starts[number - 1]).day_first,
                dropped=sheet.dropped if is_first else [],
                notes=sheet.notes if is_first else [],
            )
        )
    return blocks


def _drop_other_segments(sheet: Sheet) -> Sheet:
    """Keep the equity rows of a file from India's NSE, which also lists bonds and block deals."""
    index = next((j for j, name in enumerate(sheet.names[:5]) if name.lower() == "series"), None)
    if index is None:
        return sheet
    codes, texts = factorize_column(sheet.columns[index])
    is_other = np.array([text not in NSE_MAIN_SERIES for text in texts.to_pylist()])[codes]
    if "EQ" not in texts.to_pylist() or not is_other.any():
        return sheet
    return sheet.drop_rows(
        is_other, [(format_count(is_other.sum(), "row"), "Not in the equity series")]
    )
