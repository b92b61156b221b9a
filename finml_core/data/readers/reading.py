"""The public readers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from finml_core.data.baskets import Baskets
from finml_core.data.io.baskets import is_basket_file, parse_baskets
from finml_core.data.io.characteristics import (
    collect_characteristics,
)
from finml_core.data.io.dropped import ANOTHER_TABLE, Dropped, count_dropped_rows, summarize_losses
from finml_core.data.io.grid import Grid
from finml_core.data.io.names import ROLES
from finml_core.data.io.options import DECIMAL, SHAPE, ReadOptions
from finml_core.data.io.sheet import Sheet
from finml_core.data.io.sources import open_grids
from finml_core.data.io.tables import TYPES, parse_table
from finml_core.data.limits import get_limits
from finml_core.data.market import KIND, Market
from finml_core.data.readers import selection
from finml_core.data.readers.characteristic_detection import (
    find_characteristic_layouts,
    shares_tickers,
)
from finml_core.data.readers.labels import parse_labels
from finml_core.data.readers.markets import build_market
from finml_core.errors import AmbiguousError, InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import ChoiceParameter

_SEPARATOR_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}


@dataclass(frozen=True, eq=False)
class Reading:
    """Data from files, with a record of how they were read.

    Attributes
    ----------
    data
        A ``Market``, a ``DataFrame`` or ``Baskets``.
    shape
        "market", "table" or "baskets".
    layout
        The arrangement of the file in words, such as "a column per asset".
    roles
        The role of each column, by name. A table's roles are its columns' types.
    dropped
        (what, why) for each row, column and sheet that is not used.
    percent
        Whether returns were written in percent, and have been divided by 100.
    weights
        Portfolio weights as decimals, if a file of them came with the prices.
    sheets
        The names of the worksheets, if a workbook has several.
    notes
        Losses and assumptions that could change a result.
    day_first
        The order of day and month, or None if no date depends on it.
    decimal
        The decimal mark, or None if it is unknown or the data are baskets.
    separator
        The character between cells, or None if the file is not delimited text.
    """

    data: Any
    shape: str
    layout: str
    roles: Mapping[str, str] = field(default_factory=dict)
    dropped: tuple[tuple[str, str], ...] = ()
    percent: bool = False
    weights: pd.Series | None = None
    sheets: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    day_first: bool | None = None
    decimal: str | None = None
    separator: str | None = None

    def describe_format(self) -> str:
        """Return one line on how the file was read.

        Returns
        -------
        str
            Such as "Semicolon-separated, decimal comma, dates day first, 2 rows skipped".

        Examples
        --------
        >>> read_data(b"Datum;SAP\\n30.01.2024;162,50\\n31.01.2024;160,80").describe_format()
        'Semicolon-separated, decimal comma, dates day first, no rows skipped'
        """
        is_dated = self.shape == "market" or "date" in self.roles.values()
        order = {True: "dates day first", False: "dates month first", None: "unambiguous dates"}
        skipped_count = count_dropped_rows(self.dropped)
        parts = [
            self.separator and f"{_SEPARATOR_NAMES[self.separator]}-separated",
            self.decimal and f"decimal {DECIMAL.options[self.decimal].lower()}",
            is_dated and order[self.day_first],
            self.percent and "returns in percent",
            f"{format_count(skipped_count, 'row') if skipped_count else 'no rows'} skipped",
        ]
        line = ", ".join(part for part in parts if part)
        return line[0].upper() + line[1:]


def read_data(
    source: Any,
    *,
    shape: str | None = None,
    kind: str | None = None,
    percent: bool | None = None,
    day_first: bool | None = None,
    decimal: str | None = None,
    roles: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Reading:
    """Read files as a market, a table or baskets. Options left as None are read from the data.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``; or a list of them.
    shape
        "market", "table" or "baskets".
    kind, percent
        "prices", "returns" or "levels"; and whether returns are written in percent.
    day_first, decimal
        Settle 01/02/2024 and 1,234 where nothing in the file does.
    roles
        A role for any column, by its name: a key of ``ROLES``, or of ``TYPES`` for a table.
    sheet
        The one worksheet to read.

    Returns
    -------
    Reading
        The ``data``, each column's role, what was ``dropped`` and why, and ``notes`` on any loss
        or assumption that could change a result.

    Raises
    ------
    AmbiguousError
        If the file can be read in several ways. It names the options that settle it.
    """
    options = ReadOptions(
        SHAPE.check(shape),
        kind and KIND.check(kind),
        percent,
        day_first,
        DECIMAL.check(decimal),
        roles or {},
    )
    skipped: Dropped = []
    grids = open_grids(source, skipped)
    sheet_names = tuple(grid.sheet for grid in grids if grid.sheet)
    if sheet is not None:
        ChoiceParameter("sheet", "Sheet", None, dict.fromkeys(sheet_names, "")).check(sheet)
        grids = [grid for grid in grids if grid.sheet in {None, sheet}]
    return replace(_read_grids(grids, options, skipped), sheets=sheet_names)


def read_market(source: Any, **options: Any) -> Market:
    """Read prices, returns or levels: wide, long, or one asset a file, joined by date.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``; or a list of them.
    **options
        The keyword arguments of ``read_data``.

    Returns
    -------
    Market
        Dates × assets, with returns as decimals. A file of tickers and sectors among the
        sources labels the assets. Extra numeric columns of a long file, and a second file of
        characteristics, become ``characteristics``.

    Examples
    --------
    >>> market = read_market(b"Datum;SAP\\n30.01.2024;162,50\\n31.01.2024;160,80")
    >>> market.frame["SAP"].tolist()
    [162.5, 160.8]
    """
    return read_data(source, shape="market", **options).data


def read_table(source: Any, **options: Any) -> pd.DataFrame:
    """Read any table.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``; or a list of them.
    **options
        The keyword arguments of ``read_data``.

    Returns
    -------
    pd.DataFrame
        One row per record. A column holds numbers or dates only if all of it supports that.
    """
    return read_data(source, shape="table", **options).data


def read_baskets(source: Any, **options: Any) -> Baskets:
    """Read baskets: one a line, as lists, as (basket, item) rows, or as a column per item.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``; or a list of them.
    **options
        The keyword arguments of ``read_data``.

    Returns
    -------
    Baskets
        The items of each basket, without cancellations and returns.
    """
    return read_data(source, shape="baskets", **options).data


def _read_grids(grids: list[Grid], options: ReadOptions, skipped: Dropped) -> Reading:
    is_open = options.shape is None and not options.needs_market
    if options.shape == "baskets" or (is_open and len(grids) == 1 and is_basket_file(grids[0])):
        return _read_baskets(grids, options, skipped)
    sheets = selection.parse_sheets(grids, options, skipped)
    if options.shape != "table":
        if reading := _read_with_characteristics(sheets, options, skipped):
            return reading
        candidates = selection.list_candidates(sheets, options)
        has_types = bool({"number", "text"} & set(options.roles.values()))
        if options.needs_market or (not has_types and selection.has_market(candidates)):
            return _read_market(sheets, candidates, options, skipped)
    return _read_table(sheets, options, skipped)


def _read_with_characteristics(
    sheets: list[Sheet], options: ReadOptions, skipped: Dropped
) -> Reading | None:
    """Read a market beside sheets of its characteristics, or return None if there are none."""
    if len(sheets) == 1:
        return None
    side_sheets = {s: layouts for s in sheets if (layouts := find_characteristic_layouts(s))}
    main_sheets = [sheet for sheet in sheets if sheet not in side_sheets]
    candidates = selection.list_candidates(main_sheets, options) if side_sheets else []
    if not selection.has_market(candidates):
        return None
    reading = _read_market(main_sheets, candidates, options, skipped)
    assets = list(reading.data.assets)
    if not all(shares_tickers(layouts, assets) for layouts in side_sheets.values()):
        return None
    layouts = [layout for blocks in side_sheets.values() for layout in blocks]
    market = reading.data.add_characteristics(collect_characteristics(layouts, []))
    return replace(reading, data=market, notes=tuple(dict.fromkeys(reading.notes + market.notes)))


def _read_market(
    sheets: list[Sheet],
    candidates: list[selection.Candidate],
    options: ReadOptions,
    skipped: Dropped,
) -> Reading:
    options.check_roles(ROLES)
    if not candidates:
        raise InputError("These files only label assets. Add the file that has their prices.")
    data_sheets = [candidate.sheet for candidate in candidates]
    label_sheets = [sheet for sheet in sheets if sheet not in data_sheets]

    def join_parts(parts: list[selection.Candidate]) -> Reading:
        unused = selection.list_skipped(data_sheets, (part.sheet for part in parts))
        return _add_labels(_join_parts(parts, options, [*skipped, *unused]), label_sheets)

    parts = selection.select_market_parts(candidates)
    try:
        return join_parts(parts)
    except InputError as error:
        is_workbook = len(parts) > 1 and all(part.sheet.grid.sheet for part in parts)
        if isinstance(error, AmbiguousError) or not is_workbook:
            raise
    # Worksheets such as "Raw" and "Adjusted" conflict, and then the first serves.
    return join_parts([next((part for part in parts if not part.is_side_sheet), parts[0])])


def _join_parts(
    parts: list[selection.Candidate], options: ReadOptions, skipped: Dropped
) -> Reading:
    layouts = [layout for part in parts for layout in part.layouts]
    options.check_labels({column.label: "" for layout in layouts for column in layout.columns})
    panels = [panel for part in parts for panel in part.build_panels()]
    roles = {column.label: column.role for layout in layouts for column in layout.columns}
    market, is_percent = build_market(panels, options.kind, options.percent, skipped)
    description = "a column per asset"
    if any(layout.is_long for layout in layouts):
        description = "a row per asset and date"
    elif not any(panel.is_named for panel in panels):
        description = "one asset a file" if len(panels) > 1 else "one asset"
    sheet = layouts[0].sheet
    return Reading(
        market,
        "market",
        description,
        roles,
        market.dropped,
        is_percent,
        notes=market.notes,
        day_first=sheet.used_day_first,
        decimal=sheet.decimal_mark,
        separator=sheet.grid.separator or None,
    )


def _add_labels(reading: Reading, sheets: list[Sheet]) -> Reading:
    for sheet in sheets:
        labels = parse_labels(sheet, market=reading.data)
        reading = replace(reading, notes=(*reading.notes, *labels.attrs["notes"]))
        if "sector" in labels:
            reading = replace(reading, data=reading.data.replace(sectors=labels["sector"].dropna()))
        if "weight" in labels:
            reading = replace(reading, weights=labels["weight"].dropna())
    return reading


def _read_table(sheets: list[Sheet], options: ReadOptions, skipped: Dropped) -> Reading:
    options.check_roles(TYPES)
    parts = selection.select_table_parts(sheets)
    get_limits().check_values(sum(map(selection.count_cells, parts)), "The data")
    tables = [parse_table(sheet, options.roles) for sheet in parts]
    options.check_labels(tables[0].types)
    # A column that is text in one file is text in all, and an empty one takes the others' type.
    types = {name: kind for t in tables for name, kind in t.types.items() if kind != "ignore"}
    types |= {name: kind for t in tables for name, kind in t.types.items() if kind == "text"}
    for index, (sheet, table) in enumerate(zip(parts, tables, strict=True)):
        if differing := sorted((set(table.types) ^ set(tables[0].types)) & set(types)):
            raise InputError(
                f"{sheet.grid.source} and {parts[0].grid.source} differ in the columns "
                f"{format_list(differing)}, and have no dates to join by. Open one table at a time."
            )
        if any(table.types[name] != kind for name, kind in types.items() if name in table.types):
            tables[index] = parse_table(sheet, {**types, **options.roles})
    dropped = [*skipped, *selection.list_skipped(sheets, parts)]
    dropped += [entry for table in tables for entry in table.dropped]
    notes = [*(note for table in tables for note in table.notes), *summarize_losses(dropped)]
    return Reading(
        pd.concat([table.frame for table in tables], ignore_index=True),
        "table",
        "a table",
        tables[0].types,
        tuple(dropped),
        notes=tuple(dict.fromkeys(notes)),
        day_first=tables[0].day_first,
        decimal=parts[0].decimal_mark,
        separator=parts[0].grid.separator or None,
    )


def _read_baskets(grids: list[Grid], options: ReadOptions, skipped: Dropped) -> Reading:
    if len(grids) > 1 and not all(grid.sheet for grid in grids):
        raise InputError(f"{len(grids)} files arrived. Baskets are read from one at a time.")
    result = parse_baskets(grids[0], options.roles)
    skipped = [*skipped, *((grid.label, ANOTHER_TABLE) for grid in grids[1:])]
    notes = (*result.baskets.notes, *summarize_losses(skipped))
    dropped = (*result.dropped, *skipped)
    return Reading(result.baskets, "baskets", result.layout, result.roles, dropped, notes=notes)
