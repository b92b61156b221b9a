"""Choose the sheets and files that make up one market or one table."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from finml_core.data.io.body import parse_sheet
from finml_core.data.io.columns import MarketColumns
from finml_core.data.io.dropped import ANOTHER_TABLE, DOCUMENTATION, Dropped
from finml_core.data.io.grid import Grid, NotDataError
from finml_core.data.io.layouts import split_into_blocks
from finml_core.data.io.options import ReadOptions
from finml_core.data.io.roles import assign_roles
from finml_core.data.io.sheet import Sheet
from finml_core.data.readers.labels import is_label_sheet
from finml_core.data.readers.markets import infer_panel_frequency, infer_panel_kind
from finml_core.data.readers.panel import Panel, build_panel
from finml_core.data.readers.shape import is_market
from finml_core.errors import InputError

_SIDE_SHEET_SHARE = 0.2  # of the largest sheet's cells


@dataclass(eq=False)
class Candidate:
    """A sheet that may be part of a market."""

    sheet: Sheet
    options: ReadOptions
    is_only_sheet: bool
    is_side_sheet: bool  # a small worksheet unlike the largest, whose errors do not count

    @cached_property
    def layouts(self) -> list[MarketColumns]:
        roles = self.options.market_roles
        blocks = split_into_blocks(self.sheet, roles, transpose_years=self.options.needs_market)
        return [assign_roles(block, roles) for block in blocks]

    @cached_property
    def is_market(self) -> bool:
        try:
            return is_market(self.layouts[0], is_only_sheet=self.is_only_sheet)
        except InputError:
            if self.is_side_sheet:
                return False
            raise

    def build_panels(self) -> list[Panel]:
        return [build_panel(layout, is_only_sheet=self.is_only_sheet) for layout in self.layouts]


def parse_sheets(grids: list[Grid], options: ReadOptions, dropped: Dropped) -> list[Sheet]:
    """Parse each grid. A cover sheet or an empty archive member is appended to ``dropped``."""
    sheets = []
    for grid in grids:
        try:
            sheets.append(parse_sheet(grid, options.decimal, options.day_first))
        except NotDataError:
            if not grid.is_optional or (grid is grids[-1] and not sheets):
                raise
            dropped.append((grid.label, DOCUMENTATION if grid.sheet else "No data rows"))
    return sheets


def count_cells(sheet: Sheet) -> int:
    return sheet.row_count * len(sheet.columns)


def list_candidates(sheets: list[Sheet], options: ReadOptions) -> list[Candidate]:
    """Return the sheets, except those that only give the other sheets' sectors or weights."""
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if not is_label_sheet(sheet)]
    largest = max(sheets, key=count_cells, default=None)

    def is_side_sheet(sheet: Sheet) -> bool:
        assert largest is not None
        is_small = count_cells(sheet) < _SIDE_SHEET_SHARE * count_cells(largest)
        return sheet.grid.sheet is not None and is_small and sheet.names != largest.names

    return [Candidate(sheet, options, len(sheets) == 1, is_side_sheet(sheet)) for sheet in sheets]


def has_market(candidates: Iterable[Candidate]) -> bool:
    return any(candidate.is_market for candidate in candidates if not candidate.is_side_sheet)


def select_market_parts(candidates: list[Candidate]) -> list[Candidate]:
    """Return every file, and the worksheets and archive members that fit together."""
    if len(candidates) == 1:
        return candidates
    parts = [c for c in candidates if not c.sheet.grid.is_optional or c.is_market]
    if not parts:
        return [max(candidates, key=lambda candidate: count_cells(candidate.sheet))]
    worksheets = [part for part in parts if part.sheet.grid.sheet]
    unfit = set(worksheets) - set(_select_worksheets(worksheets) if len(worksheets) > 1 else parts)
    return [part for part in parts if part not in unfit]


def _select_worksheets(worksheets: list[Candidate]) -> list[Candidate]:
    """Keep the frequency of the longest worksheet, and of it the first worksheet's kind."""
    panels = {}
    for worksheet in worksheets:
        with suppress(InputError):
            panels[worksheet] = build_panel(worksheet.layouts[0], is_only_sheet=False)
    largest = max(worksheets, key=lambda worksheet: count_cells(worksheet.sheet))
    if largest not in panels:
        return [largest]  # Reading it raises the error again.
    frequencies = {worksheet: infer_panel_frequency(panel) for worksheet, panel in panels.items()}
    main_sheets = [worksheet for worksheet in panels if not worksheet.is_side_sheet]
    main_frequency = frequencies[max(main_sheets, key=lambda w: w.sheet.row_count)]
    selected = [w for w in panels if frequencies[w] == main_frequency]
    kinds: dict[Candidate, str | None] = dict.fromkeys(selected, "ambiguous")
    for worksheet in selected:
        with suppress(InputError):
            kinds[worksheet] = infer_panel_kind(panels[worksheet])
    main = next((w for w in selected if kinds[w] and not w.is_side_sheet), selected[0])
    # A worksheet whose kind is open stays if it is like the first, so that the user is asked.
    return [
        worksheet
        for worksheet in selected
        if kinds[worksheet] in {kinds[main], None}
        or (not worksheet.is_side_sheet and main.options.kind)
        or (kinds[worksheet] == "ambiguous" and worksheet.sheet.names == main.sheet.names)
    ]


def select_table_parts(sheets: list[Sheet]) -> list[Sheet]:
    """Return every file, and of worksheets or archive members only the largest table."""
    optional = [sheet for sheet in sheets if sheet.grid.is_optional]
    largest = max(optional, key=count_cells, default=None)
    return [
        sheet
        for sheet in sheets
        if largest is None
        or sheet is largest
        or not sheet.grid.is_optional
        or (not sheet.grid.sheet and set(sheet.names) == set(largest.names))
    ]


def list_skipped(sheets: list[Sheet], used: Iterable[Sheet]) -> Dropped:
    used = set(used)
    return [(sheet.grid.label, ANOTHER_TABLE) for sheet in sheets if sheet not in used]
