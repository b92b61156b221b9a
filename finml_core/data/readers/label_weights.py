"""The numbers of a file of holdings: which column gives the weights, and in what unit."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from finml_core.data.asset_names import is_cash_name
from finml_core.data.io.grid import Grid
from finml_core.data.io.sheet import Sheet
from finml_core.data.io.weight_units import infer_weight_unit, is_fully_invested
from finml_core.data.readers.label_columns import classify_header
from finml_core.errors import AmbiguousError, InputError
from finml_core.formatting import quote_text

TOTAL_WORD = r"(?:(?:sub-? ?)?totals?|(?:zwischen|gesamt)?summe|gesamt|sum|合计)"
_POSSIBLE_TOTAL = rf"(?i){TOTAL_WORD}\b.*|.*\b{TOTAL_WORD}:?|portfolio|net assets"
_CURRENCY_SIGN = r"[$€£¥₹₩]|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD)\b"


def read_weights(
    sheet: Sheet,
    cells: pd.DataFrame,
    columns: dict[str, int],
    assets: pd.Series,
    unit: str | None,
    *,
    is_levels: bool,
) -> tuple[pd.Series, str] | None:
    """Return the number of each row that is not a total, and the unit. None if there is none."""

    def parse_column(role: str) -> pd.Series:
        return _parse_numbers(sheet, cells[columns[role]], columns[role], role)

    def drop_totals(values: pd.Series) -> pd.Series:
        return values[~_find_totals(assets, values)]

    amounts = None
    if "weight" in columns and not (unit == "market_value" and "value" in columns):
        header = sheet.names[columns["weight"]]
        values = drop_totals(parse_column("weight"))
        texts = cells.loc[values.index, columns["weight"]]
        values, inferred_unit = _infer_unit(values, texts, header, sheet.grid, is_levels=is_levels)
        is_unknown = bool(header) and not classify_header(header)[0]
        has_currency = texts.str.contains(_CURRENCY_SIGN).any() or re.search(_CURRENCY_SIGN, header)
        if not unit and is_unknown and not has_currency and inferred_unit == "market_value":
            raise AmbiguousError(
                f"Is the column {quote_text(header)} of {sheet.grid.source} an amount of money? "
                "Share counts are not weights.",
                {"It holds market values": {"weight_unit": "market_value"}},
            )
        # Percentages of several accounts do not add up to one portfolio.
        spans_accounts = re.search("(?i)account|acct", header) and values.sum() > 105
        if unit or "value" not in columns:
            return values, unit or inferred_unit
        is_incomplete = cells.loc[values.index[values.isna()], columns["value"]].str.contains(
            "[1-9]"
        )
        if not spans_accounts and not is_incomplete.any():
            return values, inferred_unit
    if "value" in columns:
        amounts = drop_totals(parse_column("value"))
    elif columns.keys() >= {"shares", "price"}:
        prices = parse_column("price")
        prices = prices.mask(prices.isna() & assets.map(is_cash_name).astype(bool), 1.0)
        amounts = drop_totals(parse_column("shares") * prices)
    return (
        None if amounts is None else (amounts, unit or ("decimal" if is_levels else "market_value"))
    )


def _parse_numbers(sheet: Sheet, texts: pd.Series, column_index: int, role: str) -> pd.Series:
    """Parse ``texts`` as written: 4% is 4. The sheet's other columns may show the decimal mark."""
    digits = texts.str.replace(r"(?i)\s*(?:[%％]|bps?$)", "", regex=True)
    columns = list(sheet.columns)
    columns[column_index] = pa.chunked_array([digits.tolist()], pa.string())
    try:
        numbers = replace(sheet, columns=columns).parse_numbers(column_index)
    except AmbiguousError:
        if role == "weight" and not texts.str.contains(_CURRENCY_SIGN).any():
            raise
        # An amount of money does not have three decimals.
        decimal = "." if digits.str.contains(",").any() else ","
        numbers = replace(sheet, columns=columns, decimal=decimal).parse_numbers(column_index)
    if numbers.unreadable or np.isinf(numbers.values).any():
        example = quote_text(next(iter(numbers.unreadable), "inf"))
        raise InputError(f"{sheet.grid.source} has the {role} {example}. Give numbers.")
    return pd.Series(numbers.values, texts.index)


def apply_short_signs(values: pd.Series, cells: pd.DataFrame) -> pd.Series:
    """Make a value negative where a column says "Short"."""
    for _, texts in cells.loc[values.index].items():
        sides = texts.str.lower()
        words = set(sides) - {""}
        if words and words <= {"long", "short"} and not (values < 0).any():
            return values.mask(sides == "short", -values)
    return values


def list_currencies(cells: pd.DataFrame, columns: dict[str, int]) -> list[str]:
    """Return the currencies of the market values: their own signs, or else a currency column."""
    amounts = cells[columns.get("value", columns.get("price", columns.get("weight")))]
    currencies = amounts.str.extract(f"({_CURRENCY_SIGN})", expand=False).dropna()
    if currencies.empty and "currency" in columns:
        currencies = cells[columns["currency"]]
    return sorted(set(currencies) - {"", "-"})


def _find_totals(assets: pd.Series, values: pd.Series) -> pd.Series:
    """Flag rows such as "Total equities", or with no name, whose value sums other rows."""
    is_candidate = (assets.str.fullmatch(_POSSIBLE_TOTAL) | (assets == "")).to_numpy()
    if (~is_candidate).sum() < 2:
        return pd.Series(False, values.index)
    cumulative = values.mask(is_candidate).fillna(0).cumsum().to_numpy()
    is_total, section_start = np.zeros(len(values), bool), 0.0
    for index in np.flatnonzero(is_candidate):
        sums = [cumulative[index] - section_start, cumulative[index], cumulative[-1]]
        if np.isclose(values.iloc[index], sums, rtol=0.005, atol=0).any():
            is_total[index], section_start = True, cumulative[index]
    return pd.Series(is_total, values.index)


def _infer_unit(
    values: pd.Series, texts: pd.Series, header: str, grid: Grid, *, is_levels: bool
) -> tuple[pd.Series, str]:
    """Return ``values`` in one unit, and that unit: from signs, the header, or the magnitudes."""
    if (is_marked := texts.str.contains("[%％]")).any():
        # 0.05 beside 4% is a decimal, unless the column sums to 100 as written.
        is_decimal = not (values[~is_marked].abs() > 1).any()
        if is_decimal and not np.isclose(values.sum(), 100, atol=0.011):
            values = values.where(is_marked, 100 * values)
        return values, "percent"
    if re.search(r"(?i)\bbps?\b|basis p", header) or texts.str.contains("(?i)bps?$").any():
        return values, "basis_points"
    unit = infer_weight_unit(values)
    if re.search("(?i)%|pct|percent|prozent", header):
        # A spreadsheet stores a cell that shows 60% as 0.6.
        is_stored_as_decimal = grid.text is None and unit == "decimal" and values.abs().max() <= 1
        return values, "decimal" if is_stored_as_decimal or is_fully_invested(values) else "percent"
    if is_levels:
        return values, "decimal"
    if re.search(_CURRENCY_SIGN, header) or texts.str.contains(_CURRENCY_SIGN).any():
        return values, "market_value"
    return values, unit
