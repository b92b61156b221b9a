"""Pivot a sheet whose columns have roles into dates × assets frames."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from finml_core.data.io.cells import factorize_column, normalize_header
from finml_core.data.io.characteristic_columns import factorize_dates, read_characteristic_numbers
from finml_core.data.io.columns import Column, MarketColumns
from finml_core.data.io.dropped import TITLE, Dropped
from finml_core.data.io.hints import Hints
from finml_core.data.io.names import PRICES
from finml_core.data.io.numbers import MISSING_CODES
from finml_core.data.io.sheet import Sheet
from finml_core.data.limits import get_limits
from finml_core.data.observations import build_observations
from finml_core.errors import AmbiguousError, InputError, NotAMarketError
from finml_core.formatting import format_count, format_list

MAIN_ROLES = ("adjusted", "close", "series", "return")
_SIGNED_PRICES = {"prc", "dlyprc", "mthprc", "askhi", "bidlo"}  # CRSP: a minus marks a quote
_MAX_LISTED_ROWS = 2000


@dataclass(eq=False)
class Panel:
    """The values of one sheet."""

    hints: Hints
    fields: dict[str, pd.DataFrame] = field(default_factory=dict)  # by role, each dates × assets
    is_named: bool = True  # False for one asset that only the file's name identifies
    sectors: dict[str, str] = field(default_factory=dict)
    characteristics: dict[str, pd.Series] = field(default_factory=dict)  # by (date, asset)
    dropped: Dropped = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def source(self) -> str:
        return self.hints.source

    @property
    def main_role(self) -> str | None:
        return next((role for role in MAIN_ROLES if role in self.fields), None)

    @property
    def any_frame(self) -> pd.DataFrame:
        return next(iter(self.fields.values()))

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.any_frame.index)


def build_panel(layout: MarketColumns, *, is_only_sheet: bool) -> Panel:
    sheet, source, dates = layout.sheet, layout.sheet.grid.source, layout.dates
    if dates is None:
        labels = format_list([column.label for column in layout.columns], max_count=8)
        raise NotAMarketError(
            f"{source} has no date column: its columns are {labels}. Add a column of dates."
        )
    if layout.get("series", *PRICES) is None:
        raise NotAMarketError(f"{source} has dates but no column of prices, returns or levels.")
    groups = defaultdict(list)
    for column in layout.values:
        groups[column.role].append(column)
    asset_codes, assets = layout.assets or (None, [])
    if len(assets) > 1 and len(groups.get("series", ())) > 1:
        raise AmbiguousError(
            f"{source} has a row per asset and date, but no column is named as a price. "
            "Which one has the values?",
            {c.label: {"roles": {c.label: "close"}} for c in groups["series"][:12]},
        )
    date_codes, stamps = factorize_dates(layout)
    index = stamps.to_numpy()
    width = max(len(assets), *map(len, groups.values()))
    get_limits().check_assets(width, source)
    get_limits().check_values(len(index) * width * len(groups), source)

    panel = Panel(_collect_hints(layout), dropped=_list_unused(layout))
    panel.notes += [*sheet.notes, *layout.notes]
    numbers = {role: _read_numbers(layout, group, panel) for role, group in groups.items()}
    _record_dropped_rows(sheet, date_codes, asset_codes, list(numbers.values()), panel)
    for role, group in groups.items():
        if asset_codes is not None and len(group) == 1:
            names = assets
            cells = _pivot_long(date_codes, asset_codes, numbers[role][0], index, assets, panel)
        else:
            names = [column.asset or sheet.grid.stem for column in group]
            cells = _pivot_wide(date_codes, numbers[role], index, names, panel)
        frame = pd.DataFrame(cells.T, stamps, names, copy=False)
        panel.fields[role] = _drop_repeated_columns(frame, panel)
    panel.is_named = layout.is_long or any(column.asset for column in layout.values)
    if asset_codes is not None and (sector := layout.get("sector")):
        panel.sectors = _read_last_labels(sheet.columns[sector.index], asset_codes, assets)
    elif not is_only_sheet and layout.role_in_file_name:
        panel.fields = {layout.role_in_file_name: panel.fields["series"]}
    if dates.has_short_years and len(index) and pd.Timestamp(index[0]).year < 1970:
        first, last = (pd.Timestamp(index[i]).year for i in (0, -1))
        panel.notes.append(f"{source}: two-digit years are read as {first} to {last}.")
    row_dates = _drop_clock_if_daily(panel, dates.utc)
    _read_characteristics(layout, date_codes, row_dates, panel)
    return panel


def _read_characteristics(
    layout: MarketColumns, date_codes: np.ndarray, dates: pd.DatetimeIndex, panel: Panel
) -> None:
    """Read the columns of characteristics. A fault in one drops it, and keeps the prices."""
    columns = [column for column in layout.columns if column.role == "characteristic"]
    if not columns:
        return
    day_codes, days = pd.factorize(dates, sort=True)
    by_date = (np.append(day_codes, -1)[date_codes], days)
    asset_codes, assets = layout.assets or (np.zeros_like(date_codes), panel.any_frame.columns)
    if layout.assets is None and len(assets) > 1:
        raise InputError(
            f"{columns[0].label} cannot be a characteristic, as {panel.source} has a column per "
            "asset. Add characteristics as a second file."
        )
    for column in columns:
        try:
            values = read_characteristic_numbers(layout, column, panel.dropped)
            series = build_observations(
                column.label, values, by_date, (asset_codes, pd.Index(assets))
            )
        except InputError as error:
            if column.is_overridden:
                raise
            panel.notes.append(f"Left out column {column.label}. {error}")
            column.mark_ignored()
            continue
        if column.is_overridden or series.max() > series.min():
            panel.characteristics[column.label] = series
        else:
            column.mark_ignored()
            panel.dropped.append((f"Column {column.label}", column.reason))


def _collect_hints(layout: MarketColumns) -> Hints:
    sheet, main = layout.sheet, layout.get(*MAIN_ROLES)
    assert main is not None
    titles = [
        cell for i, row in enumerate(sheet.header) if i != sheet.names_index for cell in row[:50]
    ]
    titles += [column.name for column in layout.columns if column.role in {"date", "asset"}]
    # Long exports repeat the unit or the indicator in a column of their own.
    for column in layout.columns[:50]:
        if column.type == "text" and column.role == "ignore":
            texts = sheet.columns[column.index][:1000].unique()
            titles += [str(texts[0])] if len(texts) == 1 else []
    volume = layout.get("volume")
    return Hints(
        sheet.grid.source,
        main.role,
        False,
        " | ".join([c.label for c in layout.values if c.role == main.role][:50]),
        " | ".join(filter(None, titles)),
        sheet.grid.stem,
        volume is not None and bool((sheet.parse_numbers(volume.index).values[:10_000] > 0).any()),
    )


def _list_unused(layout: MarketColumns) -> Dropped:
    columns = [
        (f"Column {column.label}", "Empty" if column.type == "blank" else column.reason)
        for column in layout.columns
        if column.role == "ignore" and (column.name or column.type != "blank")
    ]
    sheet = layout.sheet
    return [*sheet.list_unused_header_rows(layout.used_header_rows), *sheet.dropped, *columns]


def _read_numbers(layout: MarketColumns, group: list[Column], panel: Panel) -> np.ndarray:
    """Return columns × rows, with vendors' codes for a missing value replaced by NaN."""
    columns = [layout.sheet.columns[column.index] for column in group]
    if {column.type for column in columns} == {pa.float64()}:
        # One threaded copy into one block. Column by column takes as long as the parsing did.
        table = pa.Table.from_arrays(columns, [str(j) for j in range(len(columns))])
        values = table.to_pandas().to_numpy().T
    else:
        values = _parse_columns(layout, group, panel)
    if normalize_header(group[0].name) in _SIGNED_PRICES:
        values = np.abs(values)
    if np.fmin.reduce(values, axis=None) < -99 or np.fmax.reduce(values, axis=None) == np.inf:
        is_code = np.isin(values, MISSING_CODES)
        if is_code.any():
            cells = f"{format_count(int(is_code.sum()), 'cell')} such as {values[is_code][0]:g}"
            panel.dropped.append((cells, "A code for a missing value"))
        return np.where(is_code, np.nan, values)
    return values


def _parse_columns(layout: MarketColumns, group: list[Column], panel: Panel) -> np.ndarray:
    parsed = [layout.sheet.parse_numbers(column.index) for column in group]
    values = np.stack([numbers.values for numbers in parsed])
    role = group[0].role
    if role == "return" and layout.get("adjusted", "close"):
        return values  # Beside prices, returns serve only to detect splits.
    for column, numbers in zip(group, parsed, strict=True):
        panel.dropped += numbers.list_unreadable(column.label)
        panel.notes += [f"{column.label} {numbers.note}."] if numbers.note else []
    is_percent = np.array([numbers.percent for numbers in parsed])
    if role == panel.hints.role and is_percent.any():
        if (is_percent | np.isnan(values).all(axis=1)).all():
            panel.hints = replace(panel.hints, has_percent_sign=True)
        else:
            values[is_percent] /= 100
            labels = format_list(column.label for column in np.array(group)[is_percent])
            panel.notes.append(f"Only {labels} had a % sign, and were divided by 100.")
    return values


def _read_last_labels(
    column: pa.ChunkedArray, asset_codes: np.ndarray, assets: list[str]
) -> dict[str, str]:
    codes, texts = factorize_column(column)
    labels = pd.Series(texts.to_numpy(zero_copy_only=False)[codes]).replace("", None)
    last_labels = labels.groupby(asset_codes).last().dropna()
    return {
        assets[i]: label for i, label in zip(last_labels.index, last_labels, strict=True) if i >= 0
    }


def _record_dropped_rows(
    sheet: Sheet,
    date_codes: np.ndarray,
    asset_codes: np.ndarray | None,
    arrays: list[np.ndarray],
    panel: Panel,
) -> None:
    """List the rows that have no date or no asset, and refuse if many of them have values."""
    masks = {"No valid date": date_codes < 0}
    if asset_codes is not None:
        masks["No asset"] = (asset_codes < 0) & (date_codes >= 0)
    for reason, mask in masks.items():
        if not len(rows := np.flatnonzero(mask)):
            continue
        has_values = ~np.isnan(np.vstack([array[:, rows] for array in arrays])).all(axis=0)
        valued_count = has_values.sum()
        if valued_count > max(0.2 * sheet.row_count, 6) or len(rows) == sheet.row_count:
            example = sheet.describe_row(rows[has_values.argmax()]).removeprefix("Row ")
            raise InputError(
                f"{panel.source}: {len(rows):,} of {sheet.row_count:,} rows have "
                f"{reason.lower()}. The first is {example}."
            )
        for row, has_value in zip(rows[:_MAX_LISTED_ROWS], has_values, strict=False):
            if (description := sheet.describe_row(row)) != "Row “”":
                panel.dropped.append((description, reason if has_value else TITLE))
        if len(rows) > _MAX_LISTED_ROWS:
            panel.dropped.append((format_count(len(rows) - _MAX_LISTED_ROWS, "more row"), reason))


def _pivot_long(
    date_codes: np.ndarray,
    asset_codes: np.ndarray,
    values: np.ndarray,
    index: np.ndarray,
    assets: list[str],
    panel: Panel,
) -> np.ndarray:
    """Return assets × dates from one value per row."""
    is_valid = ~np.isnan(values) & (date_codes >= 0) & (asset_codes >= 0)
    if not is_valid.all():
        date_codes, asset_codes, values = (
            date_codes[is_valid],
            asset_codes[is_valid],
            values[is_valid],
        )
    cells = np.full((len(assets), len(index)), np.nan)
    flat_indices = asset_codes * np.int32(len(index)) + date_codes
    cells.ravel()[flat_indices] = values
    if repeat_count := len(values) - int(np.count_nonzero(~np.isnan(cells))):
        stored = cells.ravel()[flat_indices]
        if (is_conflict := ~np.isclose(stored, values, 1e-9, 0)).any():
            i = is_conflict.argmax()
            asset, date = assets[asset_codes[i]], index[date_codes[i]]
            raise make_conflict_error(panel.source, asset, date, values[i], stored[i])
        entry = (format_count(repeat_count, "row"), "Exact repeats of other rows")
        panel.dropped += [] if entry in panel.dropped[-20:] else [entry]
    return cells


def _pivot_wide(
    date_codes: np.ndarray, arrays: np.ndarray, index: np.ndarray, names: list[str], panel: Panel
) -> np.ndarray:
    """Return assets × dates from assets × rows."""
    rows = np.flatnonzero(date_codes >= 0)
    if len(rows) > len(index):
        zeros = np.zeros(len(date_codes), np.int32)
        pairs = zip(arrays, names, strict=True)
        return np.vstack([_pivot_long(date_codes, zeros, a, index, [n], panel) for a, n in pairs])
    order = rows[np.argsort(date_codes[rows])]
    is_sorted = len(order) == len(date_codes) and (np.diff(order) > 0).all()
    return arrays if is_sorted else arrays.take(order, axis=1)


def make_conflict_error(
    source: str, asset: str, date: np.datetime64 | pd.Timestamp, value: float, other_value: float
) -> InputError:
    stamp = str(pd.Timestamp(date)).removesuffix(" 00:00:00")
    return NotAMarketError(
        f"{source} has a duplicate date for {asset}, with conflicting values: {value:.10g} and "
        f"{other_value:.10g} on {stamp}. Keep one of them."
    )


def _drop_repeated_columns(frame: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    is_repeat = frame.columns.duplicated()
    if not is_repeat.any():
        return frame
    unique = frame.loc[:, ~is_repeat]
    for j in np.flatnonzero(is_repeat).tolist():
        name = frame.columns[j]
        if not frame.iloc[:, j].equals(unique[name]):
            raise InputError(f"{panel.source} has two different columns named {name}. Rename one.")
        panel.dropped.append((f"Column {name}", "An exact repeat of another"))
    return unique


def _drop_clock_if_daily(panel: Panel, is_utc: bool) -> pd.DatetimeIndex:
    """Date daily bars that are stamped at the open or the close, so that exchanges line up.

    Returns the date that each of the panel's earlier rows now has.
    """
    frame = panel.any_frame
    stamps = panel.dates
    days = stamps.normalize()
    if stamps.equals(days):
        return stamps
    is_present = frame.iloc[:, :20].notna()
    if is_present.groupby(days).any().sum(axis=None) < 0.75 * is_present.sum(axis=None):
        return stamps
    # Midnight in Sydney or Frankfurt is the day before in UTC, which shows as Sundays.
    next_days = (stamps + pd.Timedelta(hours=12)).normalize()
    if is_utc and (next_days.day_of_week > 4).sum() < 0.5 * (days.day_of_week > 4).sum():
        days = next_days
        panel.notes.append(f"{panel.source}: UTC times on the eve of a trading day date that day.")
    panel.fields = {role: values.groupby(days).last() for role, values in panel.fields.items()}
    if lost_count := frame.count().sum() - panel.any_frame.count().sum():
        panel.dropped.append(
            (format_count(lost_count, "value"), "Earlier than another of the same day")
        )
    return days
