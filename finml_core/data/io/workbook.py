"""Open the worksheets of an Excel workbook."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from finml_core.data.io.dropped import Dropped
from finml_core.data.io.grid import File, Grid, Row, get_stem
from finml_core.data.limits import get_limits
from finml_core.errors import InputError

_FILLED_CELL = re.compile(rb"c (?:[^<>]{0,80}? )?r=.([A-Z]{1,3})(\d{1,9}).[^<>]*+(?<!/)>")
_STRING_REFERENCE = re.compile(rb"""t=["']s["'][^<>]{0,80}>\s*+<(?:\w+:)?v>(\d{1,9})<""")
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si[ />]")
_MAX_EMPTY_CELLS = 5_000_000
_DEFAULT_SHEET_NAME = r"(?i)(sheet|tabelle|feuil|hoja|foglio|planilha|blad|лист|工作表) ?\d+"


def open_workbook(file: File, dropped: Dropped) -> list[Grid]:
    """Return a grid for each visible worksheet that has cells, and list the hidden ones."""
    import python_calamine as calamine

    try:
        if file.data.startswith(b"PK"):
            _check_decoded_size(file)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        sheets: dict[str, Any] = {}
        for metadata in book.sheets_metadata:
            if metadata.visible != calamine.SheetVisibleEnum.Visible:
                dropped.append((f"Sheet {metadata.name}", "Hidden"))
            elif metadata.typ == calamine.SheetTypeEnum.WorkSheet:
                sheet = book.get_sheet_by_name(metadata.name, load_merged_cells=False)
                sheets |= {metadata.name: sheet} if sheet.height else {}
    except InputError:
        raise
    except (
        calamine.CalamineError,
        KeyError,
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
        zlib.error,
        zipfile.BadZipFile,
    ):
        raise InputError(
            f"{file.name} is damaged, locked, or not an Excel workbook. Save it as .xlsx or CSV."
        ) from None
    if not sheets:
        raise InputError(f"{file.name} is empty.")
    stem = get_stem(file)
    if len(sheets) == 1:
        return [Grid(file.name, stem, partial(_iter_rows, *sheets.values()))]
    return [
        Grid(
            f"{file.name}, sheet {name}",
            stem if re.fullmatch(_DEFAULT_SHEET_NAME, name) else name,
            partial(_iter_rows, sheet),
            sheet=name,
        )
        for name, sheet in sheets.items()
    ]


def _check_decoded_size(file: File) -> None:
    """Refuse a workbook that is small on disk and too large in memory.

    A worksheet loads as a full rectangle, and each reference to a shared string loads as a copy.
    """
    archive = zipfile.ZipFile(io.BytesIO(file.data))
    archive.getinfo("xl/workbook.xml")
    cell_count, xml_size, string_sizes = 0, 0, []
    references: Counter[bytes] = Counter()
    for entry in archive.infolist():
        if not re.fullmatch(r"(?i)xl/.*\.xml", entry.filename):
            continue
        with archive.open(entry) as stream:
            xml = stream.read(entry.file_size + 1)
        if entry.filename.lower().endswith("sharedstrings.xml"):
            string_sizes = list(map(len, _SHARED_STRING.split(xml)[1:]))
        else:
            cell_count += _count_cells_in_extent(xml)
            xml_size += len(xml)
            references.update(_STRING_REFERENCE.findall(xml))
    get_limits().check_values(cell_count, f"{file.name}, counted to its farthest cell,")
    if cell_count > max(xml_size, _MAX_EMPTY_CELLS):
        raise InputError(
            f"{file.name}, counted to its farthest cell, has {cell_count:,} cells, nearly all "
            "empty. Delete the stray cells below and to the right of the data."
        )
    uses = ((int(index), use_count) for index, use_count in references.items())
    text_size = sum(string_sizes[i] * use_count for i, use_count in uses if i < len(string_sizes))
    get_limits().check_text_bytes(text_size, file.name)


def _count_cells_in_extent(xml: bytes) -> int:
    columns, last_row = set(), 0
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        last_row = max(last_row, int(cell[2]))
    letters = max(columns, key=lambda column: (len(column), column), default=b"")
    return last_row * sum((letter - 64) * 26**i for i, letter in enumerate(letters[::-1]))


def _iter_rows(sheet: Any) -> Iterator[Row]:
    for row in sheet.iter_rows():
        yield [str(cell).removesuffix(".0") if type(cell) is float else str(cell) for cell in row]
