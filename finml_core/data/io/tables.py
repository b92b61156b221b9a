"""Convert a sheet to a table. A cell changes type only if its whole column supports that."""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io.behavior import drop_missing, is_whole
from finml_core.data.io.cells import (
    casefold_name,
    factorize_column,
    find_blanks,
    is_missing,
    is_missing_marker,
    is_numeric,
    make_unique_labels,
    map_to_commonest_spelling,
    match_regex,
    may_contain,
)
from finml_core.data.io.dropped import NOT_NEEDED, Dropped, list_unreadable_cells
from finml_core.data.io.names import get_role
from finml_core.data.io.sheet import Sheet
from finml_core.data.limits import get_limits
from finml_core.errors import AmbiguousError, InputError
from finml_core.formatting import format_count, quote_text

TYPES = {"number": "Number", "text": "Text", "date": "Date", "ignore": "Not used"}
TOTAL_LABEL = r"(?i)(grand )?(totals?|sum|summe|gesamt|average|mean|合计)\b:?"
_REGION = r"(?i)region|continent|countr|market|territor|geo|zone|ticker|symbol"
_DATE_NAME = r"(?i:(?<!to)[ _]date$|^date[ _]of[ _])|[a-z](?<!To)Date$"
# Leading zeros, letters joined to a whole number, or an exponent that no program writes.
_CODE = r"^0\d+$|^[A-Z]{3}\d+$|^\d+E\d\d?$"
_CODE_LETTERS = string.ascii_uppercase.encode()
_FISCAL_YEAR = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_REGIONS = {"europe", "asia", "emea", "apac", "latam", "africa", "oceania"}
_CATEGORY_CODE = re.compile(r"(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}")
_MAX_EXACT_INTEGER = 10**15
_MAX_CATEGORIES, _JUDGED_WORDS = 1000, 2000
_MAX_MARKER_LENGTH, _MARKER_START = 12, r"(?i)^(\W*$|[#<]|[nk]\W?[adu])"
_BOOLEANS = {"true": True, "false": False}


@dataclass(eq=False)
class ParsedTable:
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    types: dict[str, str] = field(default_factory=dict)  # by column, a key of TYPES
    dropped: Dropped = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    day_first: bool | None = None


def parse_table(sheet: Sheet, overrides: Mapping[str, str]) -> ParsedTable:
    """Infer the type of each column, unless ``overrides`` gives one for its name."""
    get_limits().check_assets(len(sheet.columns), sheet.grid.source)
    get_limits().check_values(len(sheet.columns) * sheet.row_count, sheet.grid.source)
    sheet = _drop_totals(sheet)
    dropped = [*sheet.list_unused_header_rows({sheet.names_index}), *sheet.dropped]
    table, columns = ParsedTable(dropped=dropped, notes=list(sheet.notes)), {}
    converters = {"date": _convert_dates, "number": _convert_numbers, "text": _convert_text}
    for j, name in enumerate(make_unique_labels([" ".join(n.split()) for n in sheet.names])):
        kind = table.types[name] = overrides.get(name) or _infer_type(sheet, j)
        if kind != "ignore":
            columns[name] = converters[kind](sheet, j, name, table)
        elif sheet.names[j] or sheet.types[j] != "blank":
            dropped.append((f"Column {name}", "Empty" if sheet.types[j] == "blank" else NOT_NEEDED))
    frame = pd.DataFrame(columns, copy=False)
    if all(np.any(pd.isna(values)) for values in columns.values()):
        frame = frame.dropna(how="all").reset_index(drop=True).infer_objects()
        if empty_count := sheet.row_count - len(frame):
            dropped.append((format_count(empty_count, "row"), "No values"))
    if frame.empty:
        raise InputError(f"{sheet.grid.source} has no data rows.")
    table.frame = pd.DataFrame({name: _downcast_column(frame[name]) for name in frame}, copy=False)
    table.day_first = sheet.used_day_first
    return table


def _drop_totals(sheet: Sheet) -> Sheet:
    """Drop closing rows such as "Total", unless the word is a category or a company."""
    if sheet.row_count < 3 or is_numeric(sheet.columns[0]):
        return sheet
    last_rows = range(max(sheet.row_count - 3, 2), sheet.row_count)
    rows = [i for i in last_rows if re.fullmatch(TOTAL_LABEL, str(sheet.columns[0][i]).strip())]
    rows = [row for row in rows if _is_aggregate(sheet, row, rows[0])]
    if not rows:
        return sheet
    entries = [(sheet.describe_row(row), "A total") for row in rows]
    return sheet.drop_rows(np.isin(np.arange(sheet.row_count), rows), entries)


def _is_aggregate(sheet: Sheet, row: int, data_count: int) -> bool:
    codes = factorize_column(sheet.columns[0])[0]
    if (codes[:data_count] == codes[row]).any():
        return False
    if sheet.types[0] != "text":
        return True
    matches = []
    for j, kind in enumerate(sheet.types[1:50], 1):
        is_blank = find_blanks(sheet.columns[j])
        if kind != "number" and is_blank[row] and not is_blank[:data_count].any():
            return True
        if kind == "number":
            values = sheet.parse_numbers(j).values
            above = drop_missing(values[:data_count])
            if len(above) and np.isfinite(values[row]):
                matches.append(np.isclose(values[row], [above.sum(), above.mean()], 5e-3).any())
    return bool(2 * sum(matches) > len(matches) or (any(matches) and data_count > 5))


def _infer_type(sheet: Sheet, j: int) -> str:
    kind, name = sheet.types[j], sheet.names[j]
    if kind == "blank":
        return "ignore"
    is_named_date = get_role(name)[0] == "date" or bool(re.search(_DATE_NAME, name))
    if kind == "date" and (re.search("(?i)version|release$", name) or _is_fiscal_year(sheet, j)):
        return "text"
    could_be_dates = kind == "date" or (kind == "number" and is_named_date)
    if could_be_dates and _is_date_column(sheet, j):
        return "date"
    if kind != "number":
        return "text"
    if j == 0 and any(sheet.names) and name in {"", "Unnamed: 0"} and _is_row_number(sheet):
        return "ignore"
    return "number" if _is_number_column(sheet, j) else "text"


def _is_fiscal_year(sheet: Sheet, j: int) -> bool:
    """Whether a column is 2001-02, 2002-03, ..., which would also read as months."""
    texts = factorize_column(sheet.columns[j][:1000])[1].to_pylist()
    matches = [_FISCAL_YEAR.fullmatch(text) for text in texts if text]
    return len(matches) > 1 and all(m and int(m[1]) + 1 == int(m[2]) for m in matches)


def _is_row_number(sheet: Sheet) -> bool:
    """Whether the first column is the index that pandas and R write."""
    values = sheet.parse_numbers(0).values
    # A sample or a filter leaves gaps in it.
    is_dense = np.fmin.reduce(values) <= max(1, 20 * np.fmax.reduce(values) / len(values))
    is_counting = len(values) >= 10 or np.fmin.reduce(values) <= 1
    return is_whole(values) and is_dense and is_counting and pd.Index(values).is_unique


def _is_tolerable(unreadable: list[str], cell_count: int, row_count: int, value_count: int) -> bool:
    """Whether the odd cells of a column are a few typing errors, or a word for no value."""
    is_placeholder = len(unreadable) <= 2 and not any(re.search(r"\d", t) for t in unreadable)
    return cell_count <= max(0.05 * row_count, 1) or (is_placeholder and value_count >= 10)


def _is_number_column(sheet: Sheet, j: int) -> bool:
    column, numbers = sheet.columns[j], sheet.parse_numbers(j)
    values = numbers.values
    # A float keeps 15 digits, and an account number needs all of its own.
    is_long = np.fmax.reduce(np.abs(values)) >= _MAX_EXACT_INTEGER
    if is_numeric(column):
        return not (is_long and pa.types.is_integer(column.type) and column.null_count)
    if numbers.has_code_suffix:
        return False
    if _has_codes(column, is_long=bool(is_long)):
        return False
    if not numbers.unreadable:
        return True
    # Beside whole numbers, C70012 and "4 or more" are values.
    if is_whole(values) and any(re.search(r"\d", text) for text in numbers.unreadable):
        return False
    value_count = len(pd.unique(drop_missing(values)))
    return _is_tolerable(
        list(numbers.unreadable), numbers.unreadable_count, len(values), value_count
    )


def _has_codes(column: pa.ChunkedArray, *, is_long: bool) -> bool:
    """Whether a text column of numbers has a cell such as 007, USD1, 1E5, or of 16 digits."""
    texts = column if column.type == pa.string() else factorize_column(column)[1]
    if not is_long and not may_contain(column, _CODE_LETTERS):
        texts = pc.unique(texts.filter(pc.starts_with(texts, "0")))
    return bool(match_regex(texts, _CODE + r"|^\d{16,}$" * is_long).any())


def _is_date_column(sheet: Sheet, j: int) -> bool:
    try:
        unreadable, cell_count = _find_invalid_dates(sheet, j)
    except AmbiguousError:
        raise
    except InputError:
        if get_role(sheet.names[j])[0] == "date" or re.search("(?i)dat", sheet.names[j]):
            raise
        return False  # codes such as 12-08-34, which read as dates in no one order
    dates = sheet.parse_dates(j)
    years = pd.DatetimeIndex(dates.stamps).year
    if dates.is_count and not 1950 <= years.min() <= years.max() < 2080:
        return False
    value_count = len(years.dropna())
    return value_count > 0 and _is_tolerable(unreadable, cell_count, sheet.row_count, value_count)


def _find_invalid_dates(sheet: Sheet, j: int) -> tuple[list[str], int]:
    """Return the distinct texts that are neither dates nor missing, and their cell count."""
    rows = np.flatnonzero(np.isnat(sheet.parse_dates(j).by_row))
    texts = sheet.columns[j].take(rows).cast(pa.string()).fill_null("")
    counts = {entry["values"]: entry["counts"] for entry in texts.value_counts().to_pylist()}
    invalid = [text for text in counts if not is_missing(text)]
    return invalid, sum(counts[text] for text in invalid)


def _convert_dates(sheet: Sheet, j: int, name: str, table: ParsedTable) -> np.ndarray:
    dates = sheet.parse_dates(j)
    table.dropped += list_unreadable_cells(name, *_find_invalid_dates(sheet, j), "No valid date")
    years = pd.DatetimeIndex(dates.stamps).year
    if dates.has_short_years and (years.min() < 1970 or years.max() > pd.Timestamp.now().year):
        span = f"{years.min():.0f} to {years.max():.0f}"
        table.notes.append(f"The two-digit years of {name} are read as {span}.")
    return dates.by_row


def _convert_numbers(sheet: Sheet, j: int, name: str, table: ParsedTable) -> np.ndarray:
    column = sheet.columns[j]
    if pa.types.is_integer(column.type) and not column.null_count:
        return column.to_numpy().astype(np.uint64 if column.type == pa.uint64() else np.int64)
    numbers = sheet.parse_numbers(j)
    table.dropped += numbers.list_unreadable(name)
    table.notes += [f"{name} {numbers.note}."] if numbers.note else []
    values = numbers.values / 100 if numbers.percent else numbers.values
    is_infinite = np.isinf(values)
    if infinite_count := int(np.count_nonzero(is_infinite)):
        table.dropped += list_unreadable_cells(name, ["inf"], infinite_count, "Not a number")
    return np.where(is_infinite, np.nan, values)


def _convert_text(sheet: Sheet, j: int, name: str, table: ParsedTable) -> pd.Series:
    column = sheet.columns[j]
    if pa.types.is_boolean(column.type):
        return column.to_pandas()
    if column.type == pa.string() and len(column[:_JUDGED_WORDS].unique()) > _MAX_CATEGORIES:
        codes, texts = None, pc.utf8_trim_whitespace(column.fill_null("")).combine_chunks()
    else:
        codes, texts = factorize_column(column)
    if missing := _find_missing_words(texts, name):
        texts = pc.if_else(pc.is_in(texts, pa.array(missing)), None, texts)
    if codes is None:
        return pd.Series(texts, dtype="str")
    if len(texts) < _MAX_CATEGORIES:
        words = texts.to_pylist()
        if len(words) < 20 and all(word is None or word.lower() in _BOOLEANS for word in words):
            flags = pd.Series([np.nan if w is None else _BOOLEANS[w.lower()] for w in words])
            return flags.take(codes).reset_index(drop=True)
        if len(words) < len(codes):
            texts = pa.array(_merge_spellings(words, codes, name, table), pa.string())
    return pd.Series(texts.cast(pa.large_string()).take(codes), dtype="str")


def _merge_spellings(
    words: list[str | None], codes: np.ndarray, name: str, table: ParsedTable
) -> list[str | None]:
    """Replace each word by the commonest of those that differ from it only in case."""
    distinct = set(filter(None, words))
    if len(set(map(casefold_name, distinct))) == len(distinct) or max(map(len, distinct)) < 2:
        return words
    use_counts = pd.Series(np.bincount(codes, minlength=len(words)), words)
    spellings = map_to_commonest_spelling(use_counts)
    merged = next(pair for pair in spellings.items() if pair[0] != pair[1])
    example = " as ".join(map(quote_text, merged))
    table.notes.append(f"{name}: spellings that differ only in case are one, {example}.")
    return [word and spellings[word] for word in words]


def _find_missing_words(texts: pa.Array, name: str) -> list[str]:
    """Return the ``texts`` that mean no value in this column."""
    candidates = texts
    if len(texts) > 100:
        short = texts.filter(pc.less(pc.utf8_length(texts), _MAX_MARKER_LENGTH))
        candidates = short.filter(match_regex(short, _MARKER_START)).unique()
    markers = {
        w for w in candidates.to_pylist() if len(w) < _MAX_MARKER_LENGTH and is_missing_marker(w)
    }
    if not markers & {"NA", "-"}:
        return list(markers)
    others = [word for word in texts[:1000].to_pylist() if word not in markers]
    code_count = sum(bool(_CATEGORY_CODE.fullmatch(word)) for word in others)
    is_region = re.search(_REGION, name) or any(word.lower() in _REGIONS for word in others)
    # NA is also North America, Namibia and National Bank.
    values = {"NA"} if is_region or 2 * code_count >= len(others) > 0 else set()
    values |= {"-"} if "+" in others else set()
    return list(markers - values)


def _downcast_column(values: pd.Series) -> pd.Series:
    if values.dtype != float:
        return values.infer_objects()
    array = values.to_numpy()
    is_integer = all((part == np.trunc(part)).all() for part in (array[:100], array))
    is_integer = is_integer and np.abs(array).max() < 2**53
    return values.astype(int) if is_integer else values
