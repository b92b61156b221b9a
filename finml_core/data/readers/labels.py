"""Files that label assets with sectors and weights."""

from typing import Any

import pandas as pd
import pyarrow as pa

from finml_core.data.asset_names import is_cash_name
from finml_core.data.io.cells import casefold_name, factorize_column
from finml_core.data.io.grid import Grid
from finml_core.data.io.numbers import is_number
from finml_core.data.io.sheet import Sheet
from finml_core.data.io.sources import open_grids
from finml_core.data.io.weight_units import (
    WEIGHT_UNIT,
    convert_weights,
    is_fully_invested,
    is_market_neutral,
)
from finml_core.data.limits import get_limits
from finml_core.data.market import Market
from finml_core.data.readers.label_columns import (
    LABEL_ROLES,
    classify_header,
    find_columns,
    is_known_header,
    parse_label_sheet,
)
from finml_core.data.readers.label_weights import (
    TOTAL_WORD,
    apply_short_signs,
    list_currencies,
    read_weights,
)
from finml_core.data.tickers import describe_exchange_matches, match_tickers
from finml_core.errors import AmbiguousError, InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import ChoiceParameter

_DECIMAL = ChoiceParameter("decimal", "Decimal mark", None, {".": "Point", ",": "Comma"})
_TOTAL = rf"(?i)(?:(?:grand|account|portfolio|positions) )?(?:{TOTAL_WORD}|average|mean):?"
_MAX_MEAN_LOTS = 10
_TRADE_SIDE = r"(?i)(?:you )?(?:buy|sell|bought|sold)\b"
_NO_NAME = r"(?i)[-–—\s`*=_]*|n/a"


def read_labels(
    source: Any,
    *,
    market: Market | None = None,
    weight_unit: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a list of tickers with sectors, weights or market values, such as a broker's export.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``.
    market
        Tickers take its spelling where they differ in case, punctuation or an exchange suffix
        (SAP.DE for SAP). If it holds levels, the numbers are exposures, and stay as written unless
        they are marked as percent.
    weight_unit
        "decimal", "percent", "basis_points" or "market_value". Inferred if None.
    decimal
        "." or ",", where nothing in the file settles a number such as 1,234.

    Returns
    -------
    pd.DataFrame
        "sector", "weight" (as decimals) or both, by asset. ``attrs`` has ``notes`` and, with
        weights, the ``weight_unit`` that was read and the ``written_weights`` in that unit.
    """
    weight_unit, decimal = WEIGHT_UNIT.check(weight_unit), _DECIMAL.check(decimal)
    errors = []
    for grid in open_grids(source):  # a workbook may open with a cover sheet or with prices
        try:
            return _read_grid(grid, market, weight_unit, decimal)
        except AmbiguousError:
            raise
        except InputError as error:
            errors.append(error)
    raise errors[0]


def parse_labels(sheet: Sheet, *, market: Market | None = None) -> pd.DataFrame:
    """Return what ``read_labels`` does, for a sheet that came with price files."""
    return _read_grid(sheet.grid, market, None, sheet.decimal)


def match_assets(labels: pd.DataFrame | pd.Series, assets: pd.Index) -> pd.DataFrame | pd.Series:
    """Respell the index as the market does: "brk.b" as "BRK-B", and "SAP.DE" as "SAP"."""
    return labels.rename(index=match_tickers(labels.index, assets))


def is_label_sheet(sheet: Sheet) -> bool:
    """Whether a sheet is a list of tickers with their sectors or weights, by its header."""
    columns = find_columns(sheet.names)
    has_labels = "asset" in columns and bool(columns.keys() & {"sector", "weight", "value"})
    return has_labels and not _has_several_dates(sheet, columns)


def _has_several_dates(sheet: Sheet, columns: dict[str, int]) -> bool:
    if "date" not in columns:
        # Under an unknown header, a date is a lot's purchase date unless assets have many rows.
        asset_count = len(factorize_column(sheet.columns[columns["asset"]])[1])
        return "date" in sheet.types and sheet.row_count > _MAX_MEAN_LOTS * asset_count
    dates = pd.Series(factorize_column(sheet.columns[columns["date"]])[1].to_pylist(), dtype="str")
    return bool(dates.str.fullmatch(r".{0,20}\d.{0,20}").sum() > 1)


def _read_grid(
    grid: Grid, market: Market | None, unit: str | None, decimal: str | None
) -> pd.DataFrame:
    sheet = parse_label_sheet(grid, decimal)
    names = sheet.names
    columns = _assign_columns(sheet, names, market)
    cells = pd.DataFrame({j: _get_texts(column) for j, column in enumerate(sheet.columns)})
    number_columns = [columns[role] for role in ("weight", "value", "shares") if role in columns]
    if not number_columns and not is_known_header(names) and all(names):
        # With no known name in it, the first row of a sheet of text is already a ticker.
        cells = pd.concat([pd.DataFrame([names]), cells], ignore_index=True)
    assets, notes = _resolve_holding_names(cells, names, columns["asset"], number_columns, market)
    cells, assets = cells.loc[assets.index], assets.rename("asset")
    if _has_several_dates(sheet, columns) and assets.duplicated().any():
        raise InputError(f"{grid.source} has a row per date. Give one per ticker.")

    if "side" in columns and cells[columns["side"]].str.match(_TRADE_SIDE).any():
        raise InputError(f"{grid.source} lists trades. Give the holdings that result from them.")

    labels = pd.DataFrame({"asset": assets})
    if "sector" in columns:
        sectors = cells[columns["sector"]]
        labels["sector"] = sectors.mask(sectors.str.fullmatch(_NO_NAME))
    is_levels = market is not None and market.kind == "levels"
    if weights := read_weights(sheet, cells, columns, assets, unit, is_levels=is_levels):
        values, unit = weights
        labels = labels.loc[values.index].assign(weight=apply_short_signs(values, cells))
        if unit == "market_value" and len(currencies := list_currencies(cells, columns)) > 1:
            notes.append(
                f"Values were added as written, though the file has {format_list(currencies)}."
            )
    elif "sector" not in columns:
        raise InputError(
            f"{grid.source} has share counts, which are not weights. "
            "Add a column of prices, market values or weights."
        )
    elif "shares" in columns:
        notes.append("Share counts are not weights without prices, so only sectors were read.")
    if (is_unnamed := labels["asset"] == "").any() and weights:
        notes.append(f"Left out {format_count(is_unnamed.sum(), 'row')} with a number but no name.")
    if weights and len(missing := labels.loc[labels["weight"].isna(), "asset"].unique()):
        notes.append(f"A row of {format_list(missing)} has no number, and counts as zero.")
    has_lots = unit == "market_value" or bool(columns.keys() & {"value", "shares"})
    labels = _merge_rows(labels[~is_unnamed], grid.source, unit, has_lots=has_lots)
    if weights and unit:
        written = labels["weight"].dropna()
        if unit == "market_value" and is_market_neutral(written):
            notes.append("The net value is small or negative, so the larger side counts as 100%.")
        labels["weight"] = convert_weights(labels["weight"], unit)
        labels.attrs |= {"weight_unit": unit, "written_weights": written.to_dict()}
    labels.attrs["notes"] = tuple(notes)
    return labels


def _assign_columns(sheet: Sheet, names: list[str], market: Market | None) -> dict[str, int]:
    """Return column indices by role. Unknown headers are resolved only in a narrow table."""
    source, columns = sheet.grid.source, find_columns(names)
    if sheet.types[0] == "date" and not columns.keys() & {"asset", "id"}:
        raise InputError(f"{source} has a row per date. Give one per ticker.")
    filled = [j for j, kind in enumerate(sheet.types) if kind != "blank"]
    if not filled:
        raise InputError(f"{source} has no data rows.")
    first_text = next((j for j in filled if sheet.types[j] == "text"), filled[0])
    is_indexed = len(filled) > 2 and not names[filled[0]] and any(names)
    candidates = [columns[role] for role in ("asset", "id") if role in columns]
    candidates = candidates or [first_text if is_indexed else filled[0]]
    candidates += [j for j, name in enumerate(names) if classify_header(name)[0] in {"asset", "id"}]
    known = [] if market is None else list(market.assets)
    columns["asset"] = max(
        candidates,
        key=lambda j: len(match_tickers(_get_texts(sheet.columns[j]), known)),
    )
    if columns["asset"] not in filled or columns["asset"] in map(columns.get, LABEL_ROLES):
        raise InputError(f"{source} has no tickers. Give them in a column named ticker.")
    if "value" not in columns and "amount" in columns:
        is_holdings_export = bool(columns.keys() & {"shares", "weight"})
        columns.setdefault("value" if is_holdings_export else "weight", columns["amount"])
    others = [j for j in filled[is_indexed:] if j != columns["asset"]]
    if not columns.keys() & {"sector", "weight", "value"} and len(others) <= 2:
        unknown = [j for j in others if not classify_header(names[j])[0]]
        for role, kind in (("sector", "text"), ("weight", "number")):
            if len(indices := [j for j in unknown if sheet.types[j] == kind]) == 1:
                columns[role] = indices[0]
    if not columns.keys() & {"sector", "weight", "value", "shares"}:
        described = format_list(filter(None, names), max_count=8)
        raise InputError(
            f"{source} has {f'the columns {described}' if described else 'no header'}. "
            "Give a column of tickers, and one named sector, weight or market value."
        )
    return columns


def _get_texts(column: pa.ChunkedArray) -> pd.Series:
    codes, texts = factorize_column(column)
    return pd.Series(texts.take(codes).to_pylist(), dtype="str").fillna("")


def _resolve_holding_names(
    cells: pd.DataFrame,
    names: list[str],
    asset_column: int,
    number_columns: list[int],
    market: Market | None,
) -> tuple[pd.Series, list[str]]:
    """Return the asset of each row that is a holding ("" if it has only numbers), and notes."""
    assets = cells[asset_column].mask(cells[asset_column].str.fullmatch(_NO_NAME), "")
    has_number = pd.Series(False, cells.index)
    for j in number_columns:
        has_number |= cells[j].str.contains(r"\d")
    # Cash, bonds and totals have a description but no ticker.
    for j in sorted(range(cells.shape[1]), key=lambda j: classify_header(names[j])[0] != "asset"):
        texts = cells.loc[(assets == "") & has_number, j]
        is_text = ~texts.str.fullmatch(_NO_NAME) & ~texts.map(is_number).astype(bool)
        assets.update(texts[is_text])
    known = [] if market is None else list(market.assets)
    matches = match_tickers(assets, known)
    assets = assets.map(lambda name: matches.get(name, name))
    spellings = assets.groupby(assets.map(lambda name: casefold_name(name).rstrip("."))).transform(
        "min"
    )
    assets = assets.where(assets.isin(known), spellings)
    # SUM is a ticker: ``read_weights`` decides by its number.
    is_total = assets.str.fullmatch(_TOTAL) & (assets != "SUM")
    is_lone_cell = (cells != "").sum(axis=1) <= 1
    is_footnote = assets.str.contains(r"\s") & (~has_number if number_columns else is_lone_cell)
    if number_columns:  # a heading such as "Equities"
        is_footnote |= is_lone_cell & assets.str.istitle() & ~assets.str.isupper()
    is_footnote &= ~assets.map(is_cash_name).astype(bool)
    is_holding = assets.isin(known) | ~(is_total | is_footnote | ((assets == "") & ~has_number))
    return assets[is_holding], describe_exchange_matches(matches)


def _merge_rows(
    rows: pd.DataFrame, source: str, unit: str | None, *, has_lots: bool
) -> pd.DataFrame:
    """Return one row per asset. Lots are summed, and a repeat that may be a mistake is an error."""
    if rows.empty:
        raise InputError(f"{source} names no assets. Give a row for each ticker.")
    groups = rows.groupby("asset", sort=False)
    get_limits().check_assets(groups.ngroups, source)
    labels, is_repeated = groups.first(), pd.Series(False, groups.size().index)
    if "sector" in rows:
        is_repeated |= groups["sector"].nunique() > 1
    if "weight" in rows and unit:
        labels["weight"] = groups["weight"].sum(min_count=1)
        if not has_lots and not is_fully_invested(convert_weights(rows["weight"], unit)):
            is_repeated |= groups.size() > 1
    if is_repeated.any():
        repeated = format_list(is_repeated.index[is_repeated])
        raise InputError(f"{source} lists {repeated} twice. Keep one row for each.")
    return labels
