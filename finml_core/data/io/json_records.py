"""Open JSON that holds a list of records or of rows."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

from finml_core.data.io.grid import File, Grid, NotDataError, Row, get_stem
from finml_core.data.limits import get_limits
from finml_core.errors import InputError

_MAX_WRAPPER_DEPTH = 3


def open_json(file: File, text: str) -> Grid:
    """Open a JSON array, JSON Lines, or an object that wraps one array of records."""
    get_limits().check_text_bytes(len(file.data), file.name)
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and all(line[0] + line.rstrip()[-1] in {"{}", "[]"} for line in lines):
        text = f"[{','.join(lines)}]"
    try:
        # Numbers stay text, so that the same rules apply as in a CSV file.
        document = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except ValueError, RecursionError:
        raise InputError(f"{file.name} is damaged JSON, or is cut short. Save it again.") from None
    records = _find_records(document)
    if records is None:
        raise NotDataError(
            f"{file.name} is JSON, but not a list of records such as "
            '[{"date": "2024-01-02", "close": 10.5}]. Save the data in that form, or as CSV.'
        )
    keys = list(dict.fromkeys(chain(*records))) if isinstance(records[0], dict) else None
    get_limits().check_values(len(records) * len(keys or ()), file.name)

    def iter_rows() -> Iterator[Row]:
        if keys is not None:
            yield list(map(_format_cell, keys))
        for record in records:
            yield list(map(_format_cell, record if keys is None else map(record.get, keys)))

    return Grid(file.name, get_stem(file), iter_rows)


def _find_records(document: Any, depth: int = 0) -> list[Any] | None:
    if isinstance(document, list):
        kinds = set(map(type, document))
        # A bare list of rows inside an object has its column names elsewhere.
        return document if kinds == {dict} or (kinds == {list} and not depth) else None
    if not isinstance(document, dict) or depth == _MAX_WRAPPER_DEPTH:
        return None
    candidates = list(filter(None, (_find_records(part, depth + 1) for part in document.values())))
    return candidates[0] if len(candidates) == 1 and len(candidates[0]) > 1 else None


def _format_cell(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # A JSON escape can spell a lone surrogate, which Arrow rejects.
    return "" if value is None else text.encode(errors="replace").decode()
