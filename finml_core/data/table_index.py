"""Column names, index levels and date columns of a table."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from finml_core.data.io.date_text import is_date
from finml_core.data.io.dates import parse_dates
from finml_core.errors import InputError
from finml_core.formatting import format_list

MAX_PERIOD_NUMBER = 2_000_000  # as a count of days from 1970, within four-digit years
_DATE_SAMPLE_SIZE = 20
_FISCAL_YEAR = r"(?i)^\s*FY[ _'-]?((?:19|20)?\d\d)(?:[ _-]?Q([1-4]))?\s*$"


def normalize_column_names(table: pd.DataFrame) -> pd.DataFrame:
    """Return a non-empty table with distinct string column names."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The table is a {type(table).__name__}. Give a DataFrame.")
    if table.empty:
        raise InputError("The table is empty. Give at least one row and one column.")
    names = pd.Index([str(name) for name in table.columns])
    if names.has_duplicates:
        repeated = format_list(names[names.duplicated()].unique())
        raise InputError(f"The table repeats the column {repeated}. Give each its own name.")
    return table.set_axis(names, axis=1)


def flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    """Copy the index levels that can be a date or an entity into leading columns.

    An index with dates is replaced by a RangeIndex. Any other index is kept, and its levels are
    copied if their labels repeat, except unnamed integers, which ``pd.concat`` repeats too.
    Applying the function twice changes nothing more.
    """
    table = normalize_column_names(table)
    if isinstance(table.index, pd.RangeIndex):
        return table
    levels = [pd.Series(table.index.get_level_values(k)) for k in range(table.index.nlevels)]
    is_dated = [_contains_dates(level) for level in levels]
    if any(is_dated):
        table = table.reset_index(drop=True)
    position = 0
    for level, has_dates in zip(levels, is_dated, strict=True):
        is_label = level.name is not None or level.dtype.kind not in "iuf"
        if not any(is_dated) and not (is_label and level.duplicated().any()):
            continue
        name = str(level.name or ("date" if has_dates else "entity"))
        while name in table and not level.equals(table[name].reset_index(drop=True)):
            name += " (index)"
        if name not in table:
            table.insert(position, name, level.array)
            position += 1
    return table


def find_date_columns(table: pd.DataFrame) -> list[str]:
    """List the columns of typed or text dates. One that is named "date" comes first.

    Fiscal years come last, because any other date is more precise.
    """
    priorities = {
        str(name): (str(name).lower() not in {"date", "date (index)"}, is_fiscal_year(column))
        for name, column in table.items()
        if _contains_dates(column)
    }
    return sorted(priorities, key=lambda name: priorities[name])


def read_dates(column: pd.Series) -> pd.DatetimeIndex:
    """Parse a column of dates, years or period numbers. NaT marks a cell that is none of them.

    Period number 1 becomes 1970-01-01, and each later one a day more.
    """
    if column.dtype.kind in "fiu" and column.count():
        numbers = column.to_numpy(float, na_value=np.nan)
        present = numbers[~np.isnan(numbers)]
        if is_decimal_year(present):
            return make_month_ends(np.round(numbers * 12) + 1)  # 2010.25 begins April 2010
        if _is_quarter_code(present):
            return make_month_ends(numbers // 10 * 12 + numbers % 10 * 3)
        if is_period_number(present):
            days = (numbers - 1).astype("datetime64[D]")
            return pd.DatetimeIndex(days.astype("datetime64[us]"), name="date")
    if is_fiscal_year(column):
        parts = column.astype(str).str.extract(_FISCAL_YEAR).astype(float)
        year, quarter = parts[0].to_numpy(), parts[1].fillna(4).to_numpy()
        year = year + np.select([year < 69, year < 100], [2000, 1900])
        return make_month_ends(year * 12 + quarter * 3)
    if column.dtype.kind in "fiu" and column.dropna().between(1700, 2200).all():
        years = pd.to_datetime(
            column.round().astype("Int64").astype(str), format="%Y", errors="coerce"
        )
        return pd.DatetimeIndex(years + pd.offsets.YearEnd(0), name="date")
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.DatetimeIndex(column.dt.end_time.dt.normalize(), name="date")
    if column.dtype.kind == "M":
        return pd.DatetimeIndex(column, name="date").tz_localize(None)
    texts = pa.chunked_array([pa.array(column.astype(str).fillna(""), pa.string())])
    dates = pd.DatetimeIndex(parse_dates(texts).by_row, name="date")
    if dates.isna().all():
        raise InputError(f"{column.name} holds no dates, but {format_list(column.head(3))}.")
    return dates


def is_calendar_code(values: np.ndarray) -> bool:
    """Whether all integers are valid as YYYY, as YYYYQ, as YYYYMM or as YYYYMMDD."""
    if _is_quarter_code(values):
        return True
    for divisor in (1, 100, 10_000):
        years, months = values // divisor, values * 100 // divisor % 100
        if years.min() >= 1700 and years.max() <= 2100:
            is_month = divisor == 1 or bool(((months >= 1) & (months <= 12)).all())
            return is_month and (divisor < 10_000 or bool((values % 100 <= 31).all()))
    return False


def is_decimal_year(values: np.ndarray) -> bool:
    """Whether all numbers are years plus whole months, such as 2010.25, and not all integers."""
    if not (values.min() >= 1700 and values.max() < 2101 and (values % 1).any()):
        return False
    return bool(np.abs(values * 12 - np.round(values * 12)).max() < 0.05)


def is_period_number(values: np.ndarray) -> bool:
    """Whether all numbers are integers that can count periods, and are no calendar code."""
    if not (values.min() >= 0 and values.max() <= MAX_PERIOD_NUMBER) or (values % 1).any():
        return False
    is_year = values.min() >= 1600 and values.max() <= 2200
    # A few invalid cells, such as month 13, do not turn YYYYMM codes into a counter.
    is_month = values.min() >= 160_000 and values.max() < 220_000
    return not (is_year or is_month or _is_quarter_code(values))


def is_fiscal_year(column: pd.Series) -> bool:
    """Whether a column holds labels such as FY2000, FY00 or FY2000 Q1."""
    if column.dtype.kind in "fiubmM":
        return False
    sample = column.head(10 * _DATE_SAMPLE_SIZE).dropna().head(_DATE_SAMPLE_SIZE)
    return sum(bool(re.match(_FISCAL_YEAR, str(cell))) for cell in sample) > 0.8 * len(sample)


def _is_quarter_code(values: np.ndarray) -> bool:
    is_in_range = values.min() >= 17_000 and values.max() < 21_010
    return bool(is_in_range and np.isin(values % 10, (1, 2, 3, 4)).all())


def make_month_ends(months: np.ndarray) -> pd.DatetimeIndex:
    """Convert 12 × year + month, with January as 1, to the month's last day. NaN becomes NaT."""
    next_months = (months - 1970 * 12).astype("datetime64[M]").astype("datetime64[us]")
    return pd.DatetimeIndex(next_months - np.timedelta64(1, "D"), name="date")


def _contains_dates(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind in "fiubm":
        return False
    sample = column.dropna().head(_DATE_SAMPLE_SIZE).astype(object)
    if sample.empty:
        return False
    date_count = sum(is_date(str(cell)) for cell in sample)
    return column.dtype.kind == "M" or date_count > 0.8 * len(sample) or is_fiscal_year(sample)
