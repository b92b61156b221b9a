"""Load and unpack what a user passes, within the size limits, and open it by its format."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from finml_core.data.io.dropped import DOCUMENTATION, Dropped
from finml_core.data.io.grid import FORMATS, File, Grid, NotDataError
from finml_core.data.io.names import is_ticker_like
from finml_core.data.io.text import open_text
from finml_core.data.io.typed_formats import open_feather, open_parquet, open_stata
from finml_core.data.io.workbook import open_workbook
from finml_core.data.limits import get_limits
from finml_core.errors import InputError

_MAX_ARCHIVE_DEPTH = 3
_MAX_ARCHIVE_MEMBERS = 20_000
_DOCUMENT_NAME = re.compile(
    r"(?i)^(read[ _-]?me|licen[cs]e|notice|copying|citation|changelog)(\.|$|[ _-])"
    r"|\.(md|rst|pdf|docx?|pptx?|rtf|html?|png|jpe?g|gif|svg|ipynb|py|r|do|ya?ml)$"
)
_STATA_SIGNATURE = re.compile(rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\x00")


def open_grids(source: Any, dropped: Dropped | None = None) -> list[Grid]:
    """Open a path, bytes, a binary or text stream, a ``File``, or a list of these.

    Hidden sheets, and archive members that hold no data, are appended to ``dropped``.
    """
    dropped = [] if dropped is None else dropped
    is_list = isinstance(source, list | tuple) and not isinstance(source, File)
    unpacker = _Unpacker()
    uploads = [
        list(unpacker.unpack_file(_load_file(item))) for item in (source if is_list else [source])
    ]
    grids = [grid for members in uploads for grid in _open_members(members, dropped)]
    if not grids:
        raise InputError(f"No data file arrived. Give one or more in {FORMATS}.")
    return grids


def _load_file(source: Any) -> File:
    if isinstance(source, File):
        return source
    if isinstance(source, bytes):
        return File("Data", source)
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        try:
            get_limits().check_bytes(path.stat().st_size, path.name)
            return File(path.name, path.read_bytes())
        except OSError as error:
            raise InputError(f"{str(path)[:200]} cannot be opened: {error.strerror}.") from None
    if not hasattr(source, "read"):
        raise InputError(f"A {type(source).__name__} arrived. Give a path or an open file.")
    data = source.getvalue() if hasattr(source, "getvalue") else source.read(get_limits().bytes + 1)
    name = Path(str(getattr(source, "name", "Data"))).name
    return File(name, data.encode() if isinstance(data, str) else data)


class _Unpacker:
    """Unpacks nested archives, counting their bytes and members before it allocates any."""

    def __init__(self) -> None:
        self._byte_count = self._member_count = 0

    def unpack_file(self, file: File, depth: int = 0) -> Iterator[File]:
        if depth > _MAX_ARCHIVE_DEPTH:
            raise InputError(f"{file.name} is inside more than {_MAX_ARCHIVE_DEPTH} archives.")
        if not depth:
            self._add_bytes(len(file.data), "The data")
        members = None
        try:
            if file.data.startswith(b"\x1f\x8b"):
                members = [self._read_gzip(file)]
            elif file.data.startswith(b"PK\x03\x04"):
                members = self._read_zip(file)
        except InputError:
            raise
        except OSError, EOFError, RuntimeError, ValueError, zlib.error, zipfile.BadZipFile:
            raise InputError(
                f"{file.name} is damaged, cut short or locked. Save it again."
            ) from None
        if members is None:
            yield file
        for member in members or ():
            yield from self.unpack_file(member, depth + 1)

    def _add_bytes(self, byte_count: int, what: str) -> None:
        self._byte_count += byte_count
        get_limits().check_bytes(self._byte_count, what)

    def _read_gzip(self, file: File) -> File:
        # Seek instead of reading the size in the trailer, which wraps at 4 GB.
        with gzip.open(io.BytesIO(file.data)) as stream:
            self._add_bytes(max(stream.seek(get_limits().bytes + 1) - len(file.data), 0), file.name)
        return File(re.sub(r"(?i)\.gz$", "", file.name), gzip.decompress(file.data))

    def _read_zip(self, file: File) -> list[File] | None:
        """Return the members, or None for an Office document, which is only measured."""
        # ZipFile builds an object for each directory entry, so count the signatures first.
        self._member_count += file.data.count(b"PK\x01\x02")
        if self._member_count > _MAX_ARCHIVE_MEMBERS:
            raise InputError(
                f"{file.name} holds more than {_MAX_ARCHIVE_MEMBERS:,} files, which is the limit."
            )
        archive = zipfile.ZipFile(io.BytesIO(file.data))
        entries = archive.infolist()
        # zipfile bounds the output of no other method.
        if {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise InputError(f"{file.name} is not packed with Deflate. Unpack it, or zip it again.")
        unpacked_size = sum(entry.file_size for entry in entries)
        self._add_bytes(max(unpacked_size - len(file.data), 0), file.name)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            return None
        paths = {entry: PurePosixPath(entry.filename) for entry in entries if not entry.is_dir()}
        paths = {entry: path for entry, path in paths.items() if not path.name.startswith(".")}
        name_counts = Counter(path.name for path in paths.values())
        members = []
        for entry, path in paths.items():
            # AAPL/prices.csv and MSFT/prices.csv are named after their directories.
            is_own = name_counts[path.name] == 1 or not re.search(r"[^\W\d_]{2}", path.parent.name)
            is_own = is_own or is_ticker_like(path.stem) > is_ticker_like(path.parent.name)
            name = path.name if is_own else path.parent.name + path.suffix
            with archive.open(entry) as stream:
                data = stream.read(entry.file_size + 1)
            members.append(File(path.name if _DOCUMENT_NAME.search(path.name) else name, data))
        return members


def _open_members(members: list[File], dropped: Dropped) -> list[Grid]:
    if len(members) == 1:
        return _open_file(members[0], dropped)
    grids = []
    for member in members:
        if _DOCUMENT_NAME.search(member.name):
            dropped.append((member.name, DOCUMENTATION))
            continue
        try:
            grids += [replace(grid, is_archived=True) for grid in _open_file(member, dropped)]
        except NotDataError:
            dropped.append((member.name, "Not a data file"))
    return grids


def _open_file(file: File, dropped: Dropped) -> list[Grid]:
    if file.data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return open_workbook(file, dropped)
    if file.data.startswith(b"PAR1"):
        return [open_parquet(file)]
    if file.data.startswith(b"ARROW1"):
        return [open_feather(file)]
    return [open_stata(file) if _STATA_SIGNATURE.match(file.data) else open_text(file)]
