"""Recognise cash, Fama–French factors and bond tenors from the names of columns."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

_MARKET_NAMES = {"mktrf", "rmrf"}
_BILL_RATE_NAMES = {"rf", "rfree", "riskfree"}
_FACTOR_NAMES = {"smb", "hml", "rmw", "cma", "mom", "umd", "wml", "strev", "ltrev"}
_CASH_WORDS = (
    "cash|money ?market|uninvested|liquidity|bargeld|barmittel|barbestand|kasse|liquiditat"
    "|liquide mittel|liquidites?|especes|tresorerie|efectivo|liquidez|liquidita|contanti|caixa"
    "|现金|現金|현금"
)
_QUALIFIERS = (
    "and|or|other|in|at|on|hand|bank|net|free|total|settled|available|core|cash|equivalents?"
    "|equiv|eq|balances?|positions?|accounts?|holdings?|reserves?|sweep|deposits?|investments?"
    "|funds?|money|market|derivatives|usd|eur|gbp|jpy|chf|cad|aud|nzd|cny|hkd|sgd|inr|sek|nok"
    "|dkk|krw|brl|mxn|zar|us|dollars?|euros?"
)
_CASH_NAME = re.compile(
    rf"(?:(?:{_QUALIFIERS}) ?){{0,3}}(?:{_CASH_WORDS})(?: ?(?:{_QUALIFIERS})){{0,5}}"
)
_MAX_NAME_LENGTH = 60
_TENOR_WITH_UNIT = re.compile(
    r"(?:^|[^a-z\d.])(?:[a-z]{2,4})?(\d+(?:[.,]\d+)?)[\s_-]*"
    r"(w|wks?|weeks?|m|mos?|mths?|months?|y|yrs?|years?)(?![a-z])"
)
# A bare number, FRED's DGS10 and GS10, or the Federal Reserve's SVENY10.
_TENOR_IN_YEARS = re.compile(r"(?:y|d?gs|dfii|sven(?:y|py|f))(\d+)|([1-9]?\d(?:\.\d+)?)")
_YEARS_PER_UNIT = {"w": 7 / 365, "m": 1 / 12, "y": 1.0}


def find_factor_columns(columns: Iterable[str]) -> tuple[str, ...]:
    """Return the columns that are factors or the bill rate.

    RF, CMA and SMB are also tickers, so the result is empty unless the market's excess return,
    or both SMB and HML, are among ``columns``.
    """
    keys = {column: _normalize_name(column) for column in columns}
    if not (_MARKET_NAMES & set(keys.values()) or {"smb", "hml"} <= set(keys.values())):
        return ()
    known = _MARKET_NAMES | _BILL_RATE_NAMES | _FACTOR_NAMES
    return tuple(column for column, key in keys.items() if key in known)


def is_bill_rate_name(column: str) -> bool:
    """Return whether a column from ``find_factor_columns`` is the risk-free rate."""
    return _normalize_name(column) in _BILL_RATE_NAMES


def _normalize_name(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.casefold())


def is_cash_name(name: object) -> bool:
    """Return whether ``name`` is a common label for cash.

    Parameters
    ----------
    name
        A holding's label. Letter case, accents and punctuation are ignored.

    Returns
    -------
    bool
        True for "CASH", "$Cash", "Cash & equivalents" and "USD cash". False for a security that
        only contains the word, such as "Bitcoin Cash". A column of prices takes precedence
        over the name: CASH is also a ticker.
    """
    decomposed = unicodedata.normalize("NFKD", str(name)[: _MAX_NAME_LENGTH + 1].casefold())
    unaccented = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))
    words = " ".join(re.findall(r"[^\W_]+", unaccented))
    return len(str(name)) <= _MAX_NAME_LENGTH and _CASH_NAME.fullmatch(words) is not None


def parse_years_to_maturity(name: str) -> float | None:
    """Parse a tenor, such as 0.25 from "3 Mo" or "DGS3MO". Return None for any other name."""
    if match := _TENOR_WITH_UNIT.search(name.lower()):
        return float(match[1].replace(",", ".")) * _YEARS_PER_UNIT[match[2][0]]
    match = _TENOR_IN_YEARS.fullmatch(name.lower())
    years = float(match[1] or match[2]) if match else 0
    return years if 0 < years <= 50 else None


def read_maturities(names: pd.Index) -> pd.Series | None:
    """Return years to maturity by name, ascending, if ``names`` are three or more tenors."""
    years = pd.Series({name: parse_years_to_maturity(name) for name in names}, dtype=float)
    if len(years) < 3 or years.hasnans or not years.is_unique:
        return None
    return years.sort_values()
