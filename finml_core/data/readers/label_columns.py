"""Find the table in a file of sectors or holdings, and the role of each of its columns."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice, zip_longest

import pyarrow as pa

from finml_core.data.io.body import parse_sheet
from finml_core.data.io.cells import normalize_header
from finml_core.data.io.grid import Grid, iter_trimmed_rows
from finml_core.data.io.names import get_role
from finml_core.data.io.numbers import is_number
from finml_core.data.io.sheet import Sheet
from finml_core.data.limits import get_limits
from finml_core.errors import InputError
from finml_core.formatting import quote_text

_MAX_TITLE_ROWS, _MAX_HEADER_LENGTH, _MAX_ROWS_PER_ASSET = 60, 80, 20
_PERCENT = "(pct|percent|percentage)"
_PORTFOLIO = "(the|total|my)?(portfolio|account|acct|fund|funds|netassets|assets|nav|holdings?)"
_CURRENCY = "(in)?(usd|eur|gbp|chf|jpy|cad|aud|inr|cny|hkd|base|local)?"
# Full matches of a normalized header. Within a role, an earlier pattern is preferred.
_HEADER_PATTERNS = (
    ("asset", "(holding|security|issuer|local)?(ticker|symbol)s?(cusip)?|tidm|epic"),
    ("asset", "holdings?|(security|holding|investment|asset|fund)(name|description)|wertpapier"),
    ("asset", "description|investment|product|financialinstrument|bezeichnung"),
    ("weight", f"(portfolio|target|current|fund|net|index)?(weight|weighting|wgt|wt)s?{_PERCENT}?"),
    ("weight", f"{_PERCENT}(of)?({_PORTFOLIO}|weight|total|marketvalue)|{_PORTFOLIO}{_PERCENT}"),
    ("weight", f"(target)?allocation{_PERCENT}?|{_PERCENT}|anteil{_PERCENT}?|peso|weightbps?"),
    ("value", f"(market|mkt|current|cur|position|total|fair|holding)(value|val){_CURRENCY}|mv"),
    ("value", f"(marktwert|kurswert|valorisation|valuation|市值|持仓市值|評価額){_CURRENCY}"),
    ("amount", f"(value|amount|exposure|notional|notionalvalue|balance|wert|betrag){_CURRENCY}"),
    (
        "shares",
        "(no|num|number)?(of)?(shares?|units|contracts|lots)(held|owned|count|parvalue)?|qty"
        "|quantity|sharequantity|nominal|stuck|stucke|stuckzahl|anzahl|menge|quantite|数量|股数",
    ),
    ("price", "(last|current|market|share|close|closing|unit)?price|ltp"),
    ("side", "side|direction|longshort|ls|buysell|action|transactiontype"),
    ("currency", "(local|trading)?(currency|ccy)|wahrung|devise"),
    ("cost", ".*(cost|purchase|gain|loss|change|yield|return|dividend|einstand).*"),
)
_TICKER = r"[A-Z^][A-Z0-9.=/-]{0,11}"
_READER_ROLES = {"close": "price", "adjusted": "price", "month": "date", "year": "date"}
LABEL_ROLES = frozenset({"sector", "weight", "value", "amount", "shares"})


def classify_header(name: str) -> tuple[str, int]:
    """Return the role of the column ``name``, and its rank in that role (lower is preferred)."""
    name = name[:_MAX_HEADER_LENGTH]
    role, rank = get_role(name)
    if role in {"asset", "id", "sector", "weight", "date"}:
        return role, rank
    for text in (name, re.sub(r"\s*[(\[].*", "", name)):
        normalized = normalize_header(text.replace("%", "pct"))
        for index, (pattern_role, pattern) in enumerate(_HEADER_PATTERNS):
            if re.fullmatch(pattern, normalized):
                return pattern_role, index and 1000 + index
    return _READER_ROLES.get(role, role), rank


def find_columns(names: Iterable[str]) -> dict[str, int]:
    """Return the index of the preferred column for each role that ``names`` has."""
    ranked = sorted((*classify_header(name), index) for index, name in enumerate(names))
    return {role: index for role, _, index in reversed(ranked) if role}


def parse_label_sheet(grid: Grid, decimal: str | None) -> Sheet:
    """Return the first table of ``grid``, without its title rows, footnotes and repeated headers.

    Exports of holdings are mostly text, so the header is found by its names, not by cell types.
    """
    if grid.table is not None:
        return parse_sheet(grid, decimal)
    max_rows = _MAX_ROWS_PER_ASSET * get_limits().assets
    rows = [
        [unicodedata.normalize("NFKC", cell) for cell in row]
        for _, row in islice(iter_trimmed_rows(grid), max_rows + 1)
    ]
    if len(rows) > max_rows:
        raise InputError(f"{grid.source} has more than {max_rows:,} rows. Give one per holding.")
    start = next((i for i, row in enumerate(rows[:_MAX_TITLE_ROWS]) if _is_header(row)), None)
    if start is not None:
        return _build_sheet(grid, rows[start], rows[start + 1 :], decimal)
    start = next((i for i, row in enumerate(rows) if any(row[1:]) or _is_holding(row)), None)
    if start is None or not _is_holding(rows[start]):
        return parse_sheet(grid, decimal)
    return _build_sheet(grid, [""] * len(rows[start]), rows[start:], decimal)


def is_known_header(names: Iterable[str]) -> bool:
    """Whether one of ``names`` names tickers or labels. LOW and COST are tickers."""
    return bool(find_columns(names).keys() & {"asset", "id", *LABEL_ROLES})


def _is_holding(row: list[str]) -> bool:
    return bool(re.fullmatch(_TICKER, row[0])) and 2 <= len(row) <= 3 and not is_known_header(row)


def _build_sheet(
    grid: Grid, header: list[str], rows: list[list[str]], decimal: str | None
) -> Sheet:
    body = []
    for row in rows:
        if list(filter(None, row)) == list(filter(None, header)):
            continue
        if _is_header(row) and sum(bool(classify_header(cell)[0]) for cell in row) > 2:
            break  # a second table, such as the account's transactions
        if any(row[len(header) :]):
            if any(map(is_number, row)) or len(row) == len(header) + 1:
                raise InputError(
                    f"{grid.source}: the row {quote_text(', '.join(row))} has more cells than the "
                    f"first row's {len(header)}. Put a cell that contains the separator in quotes."
                )
            continue
        body.append(row[: len(header)])
    if not body:
        raise InputError(f"{grid.source} has only a header, and no data rows.")
    get_limits().check_values(len(body) * len(header), grid.source)
    columns = [pa.chunked_array([cells[1:]]) for cells in zip_longest(header, *body, fillvalue="")]
    return Sheet(grid, [header], columns, decimal)


def _is_header(row: list[str]) -> bool:
    if len(row) > get_limits().assets or any(is_number(cell[:_MAX_HEADER_LENGTH]) for cell in row):
        return False
    roles = find_columns(row).keys()
    return bool(roles & {"asset", "id"} and roles & LABEL_ROLES)
