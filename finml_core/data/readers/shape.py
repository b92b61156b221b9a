"""Tell a market from a table that merely has dates and numbers."""

import re

import numpy as np
import pandas as pd

from finml_core.data.io import behavior
from finml_core.data.io.cells import factorize_column, find_blanks
from finml_core.data.io.columns import Column, MarketColumns
from finml_core.data.io.names import CALENDAR, PRICES, get_role, is_ticker_like

_TRADE_NAME = re.compile(
    r"(?i)(action|side|direction|buy[ _/]?sell|quantity|qty|commissions?|fees?|order[ _]?(id|type)"
    r"|trade[ _]?id|p[&n]l|anzahl|menge|cantidad|quantit[eé]|数量|买卖\w*)"
)
_REMARK_NAME = re.compile(
    r"(?i)remark|comment|note|bemerk|kommentar|event|source|status|flag|备注|備考|observa"
)
_WEEKDAY_NAME = re.compile(r"(?i)week ?day|day.?of.?week|wochentag|曜日|星期")
_JUDGED_ROWS, _JUDGED_COLUMNS = 200_000, 25


def is_market(layout: MarketColumns, *, is_only_sheet: bool) -> bool:
    """Whether a sheet has one value of each series per date, or is bars that lost their dates."""
    roles = {column.role for column in layout.columns}
    has_bars = len(roles & {"open", "high", "low"}) > 1 and bool(roles & set(PRICES))
    words = [c for c in layout.columns if c.type == "text" and c.role == "ignore"]
    if layout.dates is None:
        is_screener = layout.is_long or any(_count_distinct(layout, c) > 1 for c in words)
        return has_bars and not is_screener
    if not roles & {"series", *PRICES}:
        return False
    if layout.role_in_file_name and not is_only_sheet:
        return True
    keys = _get_row_keys(layout)
    if keys.empty:
        return has_bars
    if is_only_sheet and keys["asset"].nunique() > max(0.5 * len(keys), 2):
        return False  # a screener: about one row for each asset
    main = layout.get(*PRICES, "series")
    assert main is not None
    values = layout.sheet.parse_numbers(main.index).values[keys.index]
    distinct_rows = keys.assign(value=values).drop_duplicates()
    repeated_share = distinct_rows.duplicated(["asset", "date"]).mean()
    if has_bars or "adjusted" in roles:
        return repeated_share < 0.3 or not any(_count_distinct(layout, c) > 1 for c in words)
    if repeated_share > 0.15 or any(_is_trade_column(layout, c) for c in layout.columns[:50]):
        return False
    series = [column for column in layout.values if column.role == "series"]
    if keys["asset"].nunique() > 1 and (len(series) > 1 or _is_sparse(layout, keys)):
        return False
    judged = [
        layout.get_series(c) for c in (series or [main])[:: len(series) // _JUDGED_COLUMNS + 1]
    ]
    judged = [values for values in judged if np.isfinite(values).any()]
    is_named = main.role == "return" or "clos" in main.name.lower()
    if 2 * sum(map(_is_time_series, judged)) <= len(judged) and not is_named:
        return not judged
    is_priced = main.role != "series" or all(is_ticker_like(c.asset or "") for c in series)
    is_priced = is_priced and (main.role == "return" or all(map(behavior.is_price_like, judged)))
    categories = [
        column for column in words[:_JUDGED_COLUMNS] if _is_category(layout, column, keys)
    ]
    return len(categories) <= 0.1 * len(series) + is_priced or bool({"return", "volume"} & roles)


def _is_trade_column(layout: MarketColumns, column: Column) -> bool:
    if column.type == "text":
        texts = factorize_column(layout.sheet.columns[column.index][:1000])[1].to_pylist()
        has_sides = {"buy", "sell"} <= {text.lower() for text in texts}
        if has_sides and not re.search("(?i)signal|rating|recommend", column.name):
            return True
    has_close = any(re.search("(?i)clos", other.name) for other in layout.columns[:50])
    return bool(_TRADE_NAME.fullmatch(column.name[:40])) and not has_close


def _count_distinct(layout: MarketColumns, column: Column) -> int:
    return len(layout.sheet.columns[column.index][:_JUDGED_ROWS].unique())


def _get_row_keys(layout: MarketColumns) -> pd.DataFrame:
    """Return the date and asset of each of the first rows that has a date."""
    assert layout.dates is not None
    dates = layout.dates.stamps[layout.dates.codes[:_JUDGED_ROWS]]
    assets = layout.assets[0][:_JUDGED_ROWS] if layout.assets else 0
    return pd.DataFrame({"date": dates, "asset": assets}).dropna()


def _is_sparse(layout: MarketColumns, keys: pd.DataFrame) -> bool:
    """Whether assets miss many of the days between their first and last rows, as trades do."""
    if layout.sheet.row_count > _JUDGED_ROWS:
        return False
    days = keys.assign(day=pd.factorize(keys["date"].dt.normalize(), sort=True)[0])
    spans = days.groupby("asset")["day"].agg(["nunique", "min", "max", "size"])
    coverage = spans["nunique"] / (spans["max"] - spans["min"] + 1)
    return bool(coverage[spans["size"] > 2].max() < 0.65)


def _is_time_series(values: np.ndarray) -> bool:
    """Whether a column can be prices, levels or returns, as amounts and flags cannot."""
    known = behavior.drop_missing(values)
    if len(known) >= behavior.MIN_JUDGED_COUNT and set(np.unique(known)) == {0, 1}:
        return False
    tests = (behavior.is_persistent, behavior.is_price_like, behavior.is_return_like)
    return any(test(values) for test in tests) or np.abs(known).max() < 1


def _is_category(layout: MarketColumns, column: Column, keys: pd.DataFrame) -> bool:
    """Whether a text column says something of its own about each row, as a class label does."""
    cells = layout.sheet.columns[column.index][:_JUDGED_ROWS]
    if (
        get_role(column.name)[0] in CALENDAR
        or _WEEKDAY_NAME.search(column.name)
        or _REMARK_NAME.search(column.name)
    ):
        return False
    if find_blanks(cells).mean() > 0.5:
        return False
    codes = pd.Series(factorize_column(cells)[0][keys.index], keys.index)
    for key in (keys["asset"], keys["date"].dt.day_of_week, keys["date"].dt.month):
        pair_count = len(pd.DataFrame({"key": key, "code": codes}).drop_duplicates())
        if pair_count <= 1.2 * key.nunique() < len(keys):
            return False  # a currency, a company's name, a weekday
    return True
