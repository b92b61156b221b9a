"""Lists of items in one cell. They are tokenized, never evaluated."""

import json
import re
from collections import Counter
from contextlib import suppress

ARROW_LIST_MARKER = "\x01"  # precedes each element of a Parquet or JSON list
BRACKETED_LIST = re.compile(
    r"(?s)(?:frozenset|set|array|list|c)?(?:\(\[(.*)\]\)|\(\{(.*)\}\)|\[(.*)\]|\{(.*)\}|\((.*)\))$"
)
# A quoted token ends at a delimiter or white space, as in NumPy's ['a' 'b'].
_TOKEN = re.compile(
    r"""u?'((?:[^'\\]|\\.)*+)'(?=[\s,;]|$)|"((?:[^"\\]|\\.)*+)"(?=[\s,;]|$)|([^,;|\s][^,;|]*)"""
)


def find_list_delimiter(cells: list[str], *, is_expected: bool) -> str | None:
    """Return the delimiter of a column of lists, "[" for bracketed lists, or None.

    Parameters
    ----------
    cells
        A sample of the column.
    is_expected
        Whether other evidence, such as one row per basket ID, already suggests lists.
    """
    list_count = sum(
        cell[0] == ARROW_LIST_MARKER or bool(BRACKETED_LIST.match(cell)) for cell in cells
    )
    if list_count > 0.5 * len(cells):
        return "["
    counts = {mark: sum(mark in cell for cell in cells) for mark in ("\n", "\t", "|", ";", ",")}
    fallbacks = [" + ", " / ", "+", "/", " "] if is_expected else []
    for delimiter in [max(counts, key=counts.__getitem__), *fallbacks]:
        if delimiter not in "".join(cells):
            continue
        lists = [split_list(cell, delimiter) or [""] for cell in cells]
        min_share = 0.1 if delimiter in counts else 0.4
        if sum(len(items) > 1 for items in lists) <= min_share * len(cells):
            continue
        # In "Mug, large" each part keeps its position. Items of a list occur in any position.
        first_items = {items[0] for items in lists}
        later_items = Counter(item for items in lists for item in items[1:])
        shared_count = sum(n for item, n in later_items.items() if item in first_items)
        is_numeric = all(item.isdecimal() for item in later_items)
        if shared_count > 0.25 * later_items.total() or (
            is_expected and (delimiter in counts or (delimiter == " " and is_numeric))
        ):
            return delimiter
    return None


def split_list(cell: str, delimiter: str) -> list[str]:
    """Return the items in ``cell``, given a ``delimiter`` from ``find_list_delimiter``."""
    if cell.startswith(ARROW_LIST_MARKER):
        items = cell.split(ARROW_LIST_MARKER)
    elif delimiter == "[" or (delimiter == "," and cell[:1] in "'\""):
        match = BRACKETED_LIST.match(cell)
        content = match[match.lastindex or 0] if match else cell
        if re.fullmatch(r"[\d\s]+", content):
            return content.split()
        items = [
            bare or _decode_escapes(single or double)
            for single, double, bare in _TOKEN.findall(content)
        ]
    else:
        items = cell.split(delimiter)
    return list(filter(None, map(str.strip, items)))


def _decode_escapes(text: str) -> str:
    if "\\" in text:
        with suppress(ValueError):
            escaped = re.sub(r"\\x(?=[0-9a-f]{2})", r"\\u00", text.replace("\\'", "'"))
            return str(json.loads(f'"{escaped}"')).encode(errors="replace").decode()
        return re.sub(r"\\(.)", r"\1", text)
    return text
