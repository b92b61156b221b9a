"""A file in memory, and its cells before any of them is interpreted."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from finml_core.errors import InputError

type Row = list[str]
FORMATS = "CSV, TSV, text, gzip, zip, Excel, Parquet, Feather, Stata or JSON records"
_EXTENSION = r"(?i)\.(csv|tsv|txt|tab|dat|prn|xls[xm]?|parquet|pq|feather|arrow|dta|jsonl?|basket)$"


class File(NamedTuple):
    """A file held in memory, such as an upload."""

    name: str
    data: bytes


class NotDataError(InputError):
    """A file is empty, or holds a document, an image or a program instead of data."""


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of one text file, worksheet or typed table."""

    source: str  # the name in messages
    stem: str  # the name of its asset, if the header gives none
    rows: Callable[[], Iterator[Row]] = field(default=lambda: iter(()))
    separator: str = ""
    text: tuple[bytes, str] | None = None  # the bytes and their encoding, if Arrow can parse them
    table: pa.Table | None = None  # if the file stores column names and types
    sheet: str | None = None  # if the workbook has several
    is_archived: bool = False  # one of several files in a zip archive

    @property
    def is_optional(self) -> bool:
        """Whether the grid is part of a container, and may be skipped if it holds other data."""
        return self.is_archived or self.sheet is not None

    @property
    def label(self) -> str:
        """The name in ``dropped``."""
        return f"Sheet {self.sheet}" if self.sheet else self.source


def get_stem(file: File) -> str:
    return re.sub(_EXTENSION, "", file.name)


def iter_trimmed_rows(grid: Grid) -> Iterator[tuple[int, Row]]:
    """Yield the index and the trimmed cells of each row that is not empty."""
    for index, row in enumerate(grid.rows()):
        row = list(map(str.strip, row))
        if any(row):
            yield index, row


def count_filled(row: Row) -> int:
    return len(row) - row.count("")
