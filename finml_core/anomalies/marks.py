"""Labels for a market's cells, from a file or from a reviewer's marks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from finml_core.anomalies.validation import find_covering_rows
from finml_core.data.io.body import parse_sheet
from finml_core.data.io.cells import factorize_column, normalize_header
from finml_core.data.io.date_text import is_date
from finml_core.data.io.dates import add_clock, parse_dates
from finml_core.data.io.grid import Grid, iter_trimmed_rows
from finml_core.data.io.names import get_role
from finml_core.data.io.sheet import Sheet
from finml_core.data.io.sources import open_grids
from finml_core.data.market import Market
from finml_core.data.readers.labels import match_assets
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list, quote_text

CONFIRMED, DISMISSED = "confirmed", "dismissed"
Marks = Iterable[Sequence[str]]  # (ISO date, asset, mark)
_LABEL_VALUES = {
    **dict.fromkeys([CONFIRMED, "1", "1.0", "true", "yes", "y", "x", "anomaly", "outlier"], 1.0),
    **dict.fromkeys([DISMISSED, "0", "0.0", "false", "no", "n", "normal", "ordinary"], 0.0),
    "": np.nan,
}
_LABEL_COLUMNS = ("mark", "label", "anomaly", "isanomaly", "outlier", "flag", "target", "y")


@dataclass(frozen=True, eq=False)
class KnownAnomalies:
    """Labels read from a file.

    Attributes
    ----------
    labels
        Dates × assets of the market, True for an anomaly.
    notes
        The rows that were left out, and why.
    """

    labels: pd.DataFrame
    notes: tuple[str, ...]


def locate_marks(market: Market, marks: Marks) -> pd.DataFrame:
    """Return the marks within ``market``: "date", "asset", "mark", "row" and "column"."""
    table = pd.DataFrame(list(marks), columns=["date", "asset", "mark"])
    dates = pd.to_datetime(table["date"], format="ISO8601", errors="coerce")
    if (is_invalid := dates.isna() | ~table["mark"].isin([CONFIRMED, DISMISSED])).any():
        raise InputError(
            f"A mark is {table[is_invalid].iloc[0].tolist()}. Give a date such as 2020-03-16, "
            f"an asset, and {CONFIRMED!r} or {DISMISSED!r}."
        )
    table["row"] = market.dates.get_indexer(pd.Index(dates))
    table["column"] = market.assets.get_indexer(pd.Index(table["asset"]))
    inside = table.assign(date=dates)[(table["row"] >= 0) & (table["column"] >= 0)]
    return inside.drop_duplicates(["row", "column"], keep="last")


def label_marks(market: Market, marks: Marks) -> pd.DataFrame:
    """Convert a reviewer's marks to labels for ``score_against_labels``.

    Parameters
    ----------
    market
        Gives the dates and assets. Marks outside them are ignored.
    marks
        (ISO date, asset, "confirmed" or "dismissed") for each reviewed cell.

    Returns
    -------
    pandas.DataFrame
        Dates × assets: 1 if confirmed, 0 if dismissed, and NaN if not reviewed.
    """
    located_marks = locate_marks(market, marks)
    labels = np.full(market.frame.shape, np.nan, np.float32)
    labels[located_marks["row"], located_marks["column"]] = located_marks["mark"] == CONFIRMED
    return pd.DataFrame(labels, market.dates, market.assets, copy=False)


def read_anomalies(source: Any, *, market: Market, day_first: bool | None = None) -> KnownAnomalies:
    """Read a list of dates and assets, or a dates × assets table of 0 and 1.

    A date without an asset labels the whole day. A column such as "label" or "mark" may say which
    rows are anomalies.

    Parameters
    ----------
    source
        A path, bytes or any other source that ``read_data`` takes.
    market
        Gives the dates and assets to match.
    day_first
        Whether 03/02/2022 is 3 February. None infers it, or raises ``AmbiguousError``.

    Returns
    -------
    KnownAnomalies
        Labels for every cell of ``market``. Cells that the file omits are ordinary.
    """
    notes: list[str] = []
    anomalies = pd.concat(
        _extract_anomalies(_parse_label_sheet(grid), market, day_first, notes)
        for grid in open_grids(source)
    )
    anomalies = pd.DataFrame(match_assets(anomalies, market.assets))
    columns = market.assets.get_indexer(anomalies.index)
    unknown = (columns < 0) & (anomalies.index != "")
    if unknown.any():
        notes.append(
            "Labels left out, as the data lacks them: "
            f"{format_list(anomalies.index[unknown].unique())}."
        )
    starts, stops = find_covering_rows(market, anomalies["date"])
    early = (starts == 0) & (anomalies["date"] < market.dates[0].normalize()).to_numpy()
    outside = early | (starts == stops)
    if outside.any():
        notes.append(f"Left out {format_count(outside.sum(), 'label')} outside the data's dates.")
    is_usable = ~(unknown | outside)
    if not is_usable.any():
        raise InputError(
            " ".join([f"The file labels no anomaly in this data ({market.describe()}).", *notes])
        )
    labels = np.zeros(market.frame.shape, bool)
    for start, stop, column in zip(
        starts[is_usable], stops[is_usable], columns[is_usable], strict=True
    ):
        labels[start:stop, slice(None) if column < 0 else column] = True
    return KnownAnomalies(pd.DataFrame(labels, market.dates, market.assets), tuple(notes))


def _parse_label_sheet(grid: Grid) -> Sheet:
    """Extend ``parse_sheet``, which takes a bare list of dates, or a single row, for a header."""
    head = [row for _, row in islice(iter_trimmed_rows(grid), 30)]
    start = next((i for i, row in enumerate(head) if any(map(is_date, row))), None)
    if start is None or (len(head) > 1 and max(sum(map(bool, row)) for row in head) > 1):
        return parse_sheet(grid)
    width = max(map(len, head))
    body = (row[:width] for _, row in islice(iter_trimmed_rows(grid), start, None))
    columns = [pa.chunked_array([cells]) for cells in zip_longest(*body, fillvalue="")]
    return Sheet(grid, [[""] * len(columns)], columns)


def _extract_anomalies(
    sheet: Sheet, market: Market, day_first: bool | None, notes: list[str]
) -> pd.DataFrame:
    """Return the "date" of each anomaly in ``sheet``, indexed by its asset or by an empty name."""
    names, source = sheet.names, sheet.grid.source
    roles = [get_role(name)[0] for name in names]
    date_columns = [j for j, kind in enumerate(sheet.types) if kind == "date" or roles[j] == "date"]
    date_column = min(date_columns, key=lambda j: roles[j] != "date", default=0)
    parsed = parse_dates(sheet.columns[date_column], day_first=day_first)
    if "clock" in sheet.types:
        parsed = add_clock(parsed, sheet.columns[sheet.types.index("clock")])
    dates = pd.Series(parsed.by_row)
    if dates.isna().all():
        raise InputError(f"{source} has no column of dates. Give rows such as 2020-03-16,AAPL.")
    if dates.hasnans:
        notes.append(
            f"Left out {format_count(dates.isna().sum(), 'row')} of {source} without a date."
        )

    texts = {
        j: _decode_column(column) for j, column in enumerate(sheet.columns) if j != date_column
    }
    asset_names = {normalize_header(asset) for asset in market.assets}
    matches = {
        j: len(asset_names & set(map(normalize_header, text.unique()))) for j, text in texts.items()
    }
    # A column called "name" that matches no asset names the events.
    has_asset_header = {
        j: roles[j] in {"asset", "id"} and normalize_header(names[j]) != "name" for j in texts
    }
    asset_column = max(
        (j for j in texts if matches[j] or has_asset_header[j]),
        key=matches.__getitem__,
        default=None,
    )
    lowercase_texts = {j: text.str.lower() for j, text in texts.items() if j != asset_column}
    asset_columns = [j for j in lowercase_texts if normalize_header(names[j]) in asset_names]
    if asset_columns and not any(has_asset_header.values()):
        asset_columns = [
            j for j in texts if j in asset_columns or texts[j].str.lower().isin(_LABEL_VALUES).all()
        ]
        flagged_dates = [dates[_parse_flags(texts[j], names[j])] for j in asset_columns]
        named = pd.concat(flagged_dates, keys=[names[j] for j in asset_columns]).droplevel(1)
        return named.dropna().to_frame("date")

    if asset_column is None and texts:
        notes.append(f"No column of {source} names an asset, so its dates label whole days.")
    anomalies = dates.set_axis(
        texts[asset_column] if asset_column is not None else [""] * len(dates)
    )
    label_columns = [
        j for name in _LABEL_COLUMNS for j in lowercase_texts if normalize_header(names[j]) == name
    ]
    label_columns += [
        j for j in lowercase_texts if not names[j] and lowercase_texts[j].ne("").any()
    ]
    # A column of descriptions may be called "label" too.
    for j in label_columns:
        if lowercase_texts[j].isin(_LABEL_VALUES).mean() > 0.5:
            anomalies = anomalies[_parse_flags(texts[j], names[j])]
            break
    return anomalies.dropna().to_frame("date")


def _decode_column(column: Any) -> pd.Series:
    codes, words = factorize_column(column)
    return words.take(codes).to_pandas()


def _parse_flags(texts: pd.Series, column: str) -> np.ndarray:
    words = texts.str.lower()
    if len(unrecognized := texts[~words.isin(_LABEL_VALUES)]):
        raise InputError(
            f"The column {quote_text(column)} has {quote_text(unrecognized.iloc[0])}. "
            "Write 1 for an anomaly, and 0 for an ordinary case."
        )
    return words.map(_LABEL_VALUES).to_numpy() == 1
