"""Tell a file of characteristics for a market's assets from a file of other prices."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.calendar import infer_periods_per_year
from finml_core.data.io import behavior
from finml_core.data.io.body import parse_sheet
from finml_core.data.io.characteristics import (
    assign_characteristic_layouts,
    is_generic_column,
)
from finml_core.data.io.columns import Column, MarketColumns
from finml_core.data.io.hints import split_words
from finml_core.data.io.names import PRICES, get_role, is_ticker_like
from finml_core.data.io.sheet import Sheet
from finml_core.data.io.sources import open_grids
from finml_core.data.readers.labels import is_label_sheet
from finml_core.data.tickers import match_tickers
from finml_core.errors import AmbiguousError, InputError

_CHARACTERISTIC_WORD = re.compile(
    r"(?i)\b(char(acteristic)?s?|fundamentals?|signals?|scores?|ratios?|book|b ?/? ?m|btm|size"
    r"|(market|mkt|m) ?caps?|capitali[sz]ations?|earnings|eps|p ?/? ?[eb]|ro[ae]|leverage|sales"
    r"|revenues?|accruals?|profitability|momentum|beta|quality|esg|sentiment|short interest"
    r"|dividend yields?|shares outstanding)\b"
)
_PRICE_TITLE = re.compile(
    r"\b(prices?|closes?|returns?|rets?|nav|stocks|etfs|funds)\b(?! (to|on)\b)"
)
_MIN_SHARED_TICKERS = 0.5  # of the file's tickers or the market's, whichever are fewer


def is_characteristics_file(source: Any, *, assets: Iterable[str]) -> bool:
    """Return whether every file in ``source`` gives characteristics of ``assets``.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``; or a list of them.
    assets
        The names of the current market's assets.

    Returns
    -------
    bool
        True for dated numbers of mostly these tickers that are not prices or returns, judged by
        the column names of a long file, and by the name, frequency and values of a wide one.
    """
    assets = list(assets)
    try:
        grids = open_grids(source)
    except InputError:
        return False
    verdicts = []
    for grid in grids:
        try:
            verdicts.append(_is_characteristics_grid(parse_sheet(grid), assets))
        except InputError:
            verdicts += [] if grid.is_optional else [False]
    return bool(verdicts) and all(verdicts)


def _is_characteristics_grid(sheet: Sheet, assets: list[str]) -> bool:
    try:
        return _is_characteristics_sheet(sheet, assets)
    except AmbiguousError:
        # Reading the file asks the user. Any answer serves to tell what it holds.
        return _is_characteristics_sheet(parse_sheet(sheet.grid, ".", True), assets)


def _is_characteristics_sheet(sheet: Sheet, assets: list[str]) -> bool:
    layouts = _assign_unpriced_layouts(sheet)
    if not layouts or not shares_tickers(layouts, assets):
        return False
    layout, names = layouts[0], _list_names(layouts[0])
    if len(names) > 1 or _is_characteristic_title(names[0]):
        return True
    if _PRICE_TITLE.search(split_words(names[0])):
        return False
    series = [behavior.drop_missing(layout.get_series(c)) for c in _list_columns(layouts[:1])[:12]]
    if layout.is_long and not behavior.is_price_like(series[0]):
        return names[0] != sheet.grid.stem
    assert layout.dates is not None
    dates = pd.DatetimeIndex(layout.dates.by_row[layout.judged_rows])
    is_infrequent = len(dates) > 1 and infer_periods_per_year(dates) <= 4
    return is_infrequent or 2 * sum(map(_is_unlike_prices, series)) > len(series)


def find_characteristic_layouts(sheet: Sheet) -> list[MarketColumns]:
    """Return the blocks of a sheet that came with prices, if its names suggest characteristics."""
    is_possible = _is_characteristic_title(sheet.grid.stem) or any(
        get_role(name)[0] in {"asset", "id"} for name in sheet.names[:50]
    )
    try:
        layouts = _assign_unpriced_layouts(sheet) if is_possible else []
    except InputError:
        return []  # Reading it as prices reports the cause.
    names = _list_names(layouts[0]) if layouts else []
    is_named = any(name != sheet.grid.stem or _is_characteristic_title(name) for name in names)
    return layouts if is_named else []


def shares_tickers(layouts: list[MarketColumns], assets: list[str]) -> bool:
    """Whether the blocks of one sheet and a market are mostly about the same assets."""
    by_row = layouts[0].assets
    tickers = by_row[1] if by_row else [column.name for column in _list_columns(layouts)]
    shared_count = len(match_tickers(tickers, assets))
    return shared_count >= max(_MIN_SHARED_TICKERS * min(len(tickers), len(assets)), 1)


def _assign_unpriced_layouts(sheet: Sheet) -> list[MarketColumns]:
    """Return no blocks for a sheet of sectors or weights, or with a column named as a price."""
    roles = {get_role(name)[0] for name in sheet.names[:200] if not is_ticker_like(name)}
    if roles & set(PRICES) or is_label_sheet(sheet):
        return []
    layouts = assign_characteristic_layouts(sheet)
    long_roles = {get_role(c.name)[0] for c in layouts[0].columns if layouts[0].is_long}
    return [] if long_roles & set(PRICES) else layouts


def _list_columns(layouts: list[MarketColumns]) -> list[Column]:
    return [c for layout in layouts for c in layout.columns if c.role == "characteristic"]


def _list_names(layout: MarketColumns) -> list[str]:
    if not layout.is_long:
        return [layout.sheet.grid.stem]
    stem, columns = layout.sheet.grid.stem, _list_columns([layout])
    return [stem if is_generic_column(layout, column) else column.label for column in columns]


def _is_characteristic_title(title: str) -> bool:
    words = split_words(title)
    return bool(_CHARACTERISTIC_WORD.search(words)) and not _PRICE_TITLE.search(words)


def _is_unlike_prices(values: np.ndarray) -> bool:
    """Whether the values persist, and yet change sign or rarely move."""
    if len(values) < behavior.MIN_JUDGED_COUNT or behavior.is_return_like(values):
        return False
    return behavior.is_signed_series(values) or bool(np.mean(np.diff(values) == 0) > 0.8)
