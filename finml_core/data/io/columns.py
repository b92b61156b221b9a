"""A market's columns with their roles, and the date and asset of each row."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io.cells import casefold_name, factorize_column, find_blanks
from finml_core.data.io.date_order import infer_centuries
from finml_core.data.io.dates import Dates, add_clock, parse_dates
from finml_core.data.io.dropped import NOT_NEEDED
from finml_core.data.io.names import FIELDS, get_role
from finml_core.data.io.sheet import Sheet

_MAX_JUDGED_ROWS = 3000


@dataclass(eq=False)
class Column:
    index: int
    label: str  # as the user sees it, and names it in `roles=`
    name: str  # the header cell that gave the role
    type: str
    role: str = ""
    rank: int = 0  # of its name: the lowest wins among columns with one role
    asset: str | None = None
    reason: str = NOT_NEEDED  # why it is ignored, if it is
    is_overridden: bool = False

    def mark_ignored(self, reason: str = NOT_NEEDED) -> None:
        self.role, self.reason = "ignore", reason


@dataclass(eq=False)
class MarketColumns:
    """The cached properties may be read once the calendar and asset roles are final."""

    sheet: Sheet
    columns: list[Column]
    used_header_rows: set[int | None] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def get(self, *roles: str) -> Column | None:
        """Return a column of the first of ``roles`` that has one."""
        return next((c for role in roles for c in self.columns if c.role == role), None)

    @property
    def values(self) -> list[Column]:
        return [column for column in self.columns if column.role in {"series", *FIELDS}]

    @property
    def is_long(self) -> bool:
        return self.get("asset", "id") is not None

    @property
    def role_in_file_name(self) -> str | None:
        """The field that a file or worksheet such as "Volume" holds for several assets."""
        role, roles = get_role(self.sheet.grid.stem)[0], [column.role for column in self.values]
        is_wide = len(roles) > 1 and set(roles) == {"series"}
        return role if is_wide and role in {"open", "high", "low", "volume"} else None

    @cached_property
    def dates(self) -> Dates | None:
        if date := self.get("date"):
            dates = self.sheet.parse_dates(date.index)
            if self.is_long:
                is_blank = find_blanks(self.sheet.columns[date.index])
                dates = dates._replace(codes=_fill_merged_cells(dates.codes, is_blank))
        elif self.get("year"):
            dates = parse_dates(self._join_date_parts())
        else:
            return None
        time = self.get("time")
        return add_clock(dates, self.sheet.columns[time.index]) if time else dates

    def _join_date_parts(self) -> pa.ChunkedArray:
        def get_texts(role: str) -> list[pa.ChunkedArray]:
            if (column := self.get(role)) is None:
                return []
            texts = pc.utf8_trim_whitespace(self.sheet.columns[column.index].cast(pa.string()))
            prefix = {"quarter": r"^\D+|", "month": r"^M(\d)|"}.get(role, "")
            kept_digit = r"\1" if role == "month" else ""
            return [pc.replace_substring_regex(texts, prefix + r"\.0$", kept_digit)]

        if self.get("month") is None:
            return pc.binary_join_element_wise(*get_texts("year"), *get_texts("quarter"), "Q")
        parts = [*get_texts("year"), *get_texts("month"), *get_texts("day")]
        if pc.all(pc.match_substring_regex(parts[0], r"^\d\d?$")).as_py():
            years = parts[0].cast(pa.int64()).to_pylist()
            parts[0] = pa.array(map(str, map(infer_centuries(years, "").get, years)), pa.string())
        return pc.binary_join_element_wise(*parts, "-")

    @cached_property
    def assets(self) -> tuple[np.ndarray, list[str]] | None:
        """Each row's index into the assets' names (−1 for none), and those names."""
        if (column := self.get("asset", "id")) is None:
            return None
        codes, names = _factorize_names(self.sheet.columns[column.index])
        codes = _fill_merged_cells(codes, codes < 0)
        if column.role == "id" or (id_column := self.get("id")) is None or self.dates is None:
            return codes, names
        ids = _factorize_names(self.sheet.columns[id_column.index])
        return _map_assets_by_id((codes, names), ids, self.dates.codes)

    @cached_property
    def judged_rows(self) -> np.ndarray:
        """The latest rows of the asset that has most, one for each date, in date order."""
        rows = np.arange(self.sheet.row_count)
        if self.assets and self.assets[1]:
            codes = self.assets[0]
            rows = np.flatnonzero(codes == np.bincount(codes + 1)[1:].argmax())
        if self.dates is not None:
            stamps = self.dates.stamps[self.dates.codes[rows]]
            rows, stamps = rows[~np.isnat(stamps)], stamps[~np.isnat(stamps)]
            rows = rows[np.unique(stamps, return_index=True)[1]]
        return rows[-_MAX_JUDGED_ROWS:]

    def get_series(self, column: Column) -> np.ndarray:
        """Return the values by which a column's behavior is judged."""
        values = self.sheet.parse_numbers(column.index).values[self.judged_rows]
        return np.where(np.abs(values) < 1e100, values, np.nan)


def _factorize_names(column: pa.ChunkedArray) -> tuple[np.ndarray, list[str]]:
    codes, texts = factorize_column(column)
    spellings = texts.to_pylist()
    # A stray "AAPL." is AAPL, but London's "BP." has rows of its own beside New York's BP.
    known = set(spellings)
    trimmed = {i: text.rstrip(". \x00") for i, text in enumerate(spellings)}
    if strays := [i for i, text in trimmed.items() if text != spellings[i] and text in known]:
        counts = np.bincount(codes, minlength=len(texts))
        for i in strays:
            spellings[i] = trimmed[i] if counts[i] <= max(0.01 * counts.mean(), 2) else spellings[i]
    # "aapl" and "AAPL" are one asset, named in capitals if any row writes it so.
    keys = list(map(casefold_name, spellings))
    names: dict[str, str] = {}
    for key, spelling in zip(keys, spellings, strict=True):
        if key:
            names[key] = min(names.get(key, spelling), spelling)
    indices = {key: index for index, key in enumerate(names)}
    return np.array([indices.get(key, -1) for key in keys], np.int32)[codes], list(names.values())


def _fill_merged_cells(codes: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """Carry a name or date down the rows, where a spreadsheet wrote it once for them all."""
    # Merged cells make several runs of blanks, and each value is written once.
    if np.count_nonzero(is_blank) < 0.4 * len(codes) or is_blank[0]:
        return codes
    written = codes[~is_blank]
    if len(written) > 1 and (np.diff(written) == 0).mean() > 0.5:
        return codes
    return codes[np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(codes))))]


def _map_assets_by_id(
    tickers: tuple[np.ndarray, list[str]], ids: tuple[np.ndarray, list[str]], date_codes: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Let a lasting code define each asset, under its last ticker, since tickers change."""
    (ticker_codes, ticker_names), (id_codes, id_names) = tickers, ids
    if 2 * len(id_names) > len(id_codes) or not id_names:
        return tickers
    if (id_codes < 0).any():
        # A row without a code takes its ticker's nearest one, or else stands for its ticker.
        by_ticker = pd.Series(np.where(id_codes < 0, np.nan, id_codes)).groupby(ticker_codes)
        filled = by_ticker.ffill().fillna(by_ticker.bfill()).to_numpy()
        own_codes = np.where(np.isnan(filled), len(id_names) + ticker_codes, filled)
        id_codes = np.where(ticker_codes < 0, id_codes, own_codes).astype(np.int32)
        id_names = [*id_names, *ticker_names]
    is_named = (ticker_codes >= 0) & (id_codes >= 0)
    by_id = pd.Series(ticker_codes[is_named]).groupby(id_codes[is_named])
    last_tickers = by_id.last()
    if (renamed := by_id.min() != by_id.max()).any():
        rows = is_named & np.isin(id_codes, renamed.index[renamed])
        keys = pd.DataFrame({"id": id_codes, "date": date_codes, "ticker": ticker_codes})[rows]
        if keys.drop_duplicates().duplicated(["id", "date"]).any():
            return tickers  # The code is a company's, and the tickers are its share classes.
    asset_codes, used_ids = pd.factorize(np.where(id_codes < 0, np.nan, id_codes))
    pairs = [
        (ticker_names[last_tickers[i]] if i in last_tickers else id_names[i], id_names[i])
        for i in used_ids.astype(int)
    ]
    use_counts = Counter(ticker for ticker, _ in pairs)
    names = [ticker if use_counts[ticker] == 1 else f"{ticker} ({code})" for ticker, code in pairs]
    return asset_codes.astype(np.int32), names
