"""Select columns of numbers, categories and dates from a market or a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.structure import TableStructure, resolve_structure
from finml_core.data.table_index import normalize_column_names
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.stats.dependence import MIN_ENTITIES

type Data = Market | pd.DataFrame

_NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "timedelta64"}
_DATE_KINDS = {"datetime64", "datetime", "date", "period"}
_MIN_DISTINCT_ROWS = 5
_MIN_ROWS_PER_PERIOD = 5


@dataclass(frozen=True, eq=False)
class ColumnLayout:
    """The roles of the columns, and the units in which numbers can be analysed."""

    roles: pd.Series  # "number", "category" or "date", by column
    dated: bool  # whether the rows are a time series
    units: dict[str, str]  # unit name by value of `of`, the default first

    @property
    def numbers(self) -> list[str]:
        return self.roles.index[self.roles == "number"].tolist()


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """Float, categorical and date columns with unique string names, sorted by date if dated."""

    frame: pd.DataFrame
    dated: bool
    unit: str  # of the numbers: "returns", "changes", "prices" or "values"
    structure: TableStructure | None = None  # of the rows of ``frame``

    def select_test_rows(self) -> ColumnSelection:
        """Keep the complete rows, without duplicates.

        The result has a ``structure`` only if its rows are neither independent nor one series.
        """
        is_complete = self.frame.notna().all(axis=1).to_numpy()
        if self.structure is None:
            return ColumnSelection(self.frame[is_complete], self.dated, self.unit)
        rows = np.flatnonzero(is_complete & ~self.structure.is_duplicate)
        if len(rows) < _MIN_DISTINCT_ROWS:
            rows = np.flatnonzero(is_complete)
        frame, structure = self.frame.iloc[rows], self.structure.take_rows(rows)
        if structure.has_groups or (structure.date and not structure.is_time_series):
            return ColumnSelection(frame, False, self.unit, structure)
        if structure.periods is None:
            return ColumnSelection(frame, False, self.unit)
        return ColumnSelection(frame.iloc[np.argsort(structure.periods)], True, self.unit)

    def require_numeric_rows(self, analysis: str, *, min_rows: int) -> pd.DataFrame:
        """Return the complete rows. Raise unless every column is numeric and non-constant."""
        for name, column in self.frame.items():
            if column.dtype.kind != "f":
                raise InputError(f"{analysis} needs numbers, and {name} holds categories or dates.")
        rows = self.drop_incomplete_rows(analysis, min_rows=min_rows)
        for name, column in rows.items():
            if not has_variation(column.to_numpy()):
                raise InputError(
                    f"{analysis} needs {self.unit} that vary, and those of {name} are all "
                    f"{column.iloc[0]:g}. Choose another column."
                )
        return rows

    def drop_incomplete_rows(self, analysis: str, *, min_rows: int) -> pd.DataFrame:
        """Return the rows without NaN. Raise if there are fewer than ``min_rows``."""
        rows = self.frame.dropna()
        if len(rows) < min_rows:
            raise InputError(
                f"{analysis} needs at least {format_count(min_rows, 'row')} with {self.unit} of "
                f"{format_list(self.frame.columns)}. This data has {len(rows) or 'none'}."
            )
        return rows

    def describe_dropped_rows(self, used_count: int) -> tuple[str, ...]:
        dropped_count, names = len(self.frame) - used_count, " or ".join(self.frame.columns)
        return (
            (f"Left out {format_count(dropped_count, 'row')} without {names}.",)
            if dropped_count
            else ()
        )


def resolve_data_structure(data: Data, structure: TableStructure | None) -> TableStructure | None:
    """Return a table's given or inferred structure, and None for a market."""
    return (
        None if isinstance(data, Market) else resolve_structure(_normalize_table(data), structure)
    )


def infer_layout(data: Data, structure: TableStructure | None = None) -> ColumnLayout:
    """Infer the columns' roles. A table is dated if its index or a column holds unique dates.

    With a ``structure``, its entity column is a category and its date column holds the dates.
    """
    if isinstance(data, Market):
        units = {
            "prices": {"returns": "returns", "values": "prices"},
            "levels": {"returns": "changes", "values": "values"},
            "returns": {"returns": "returns", "values": "returns"},
        }
        return ColumnLayout(pd.Series("number", data.assets), True, units[data.kind])
    table = _apply_structure(_normalize_table(data), structure)
    dated = _find_row_dates(table, structure) is not None
    roles = pd.Series({name: _infer_role(column) for name, column in table.items()})
    return ColumnLayout(roles, dated, _get_table_units(dated))


def select_columns(
    data: Data,
    names: Sequence[str] | None = None,
    *,
    of: str | None = None,
    structure: TableStructure | None = None,
) -> ColumnSelection:
    """Select the columns in ``names``, or all of them if it is None.

    Parameters
    ----------
    of
        "returns" (changes, for levels and dated tables) or "values". None means returns for a
        market and values for a table.
    """
    if isinstance(data, Market):
        units = infer_layout(data).units
        of = _validate_unit_key(of, units)
        frame = data.frame if of == "values" else data.returns()
        if of == "returns" and data.kind != "returns":
            frame = frame.iloc[1:]
        return ColumnSelection(frame[_validate_names(names, frame)], True, units[of])
    table = _apply_structure(_normalize_table(data), structure)
    dates = _find_row_dates(table, structure)
    of = _validate_unit_key(of, _get_table_units(dates is not None))
    frame = pd.DataFrame(
        {name: _convert_column(table[name]) for name in _validate_names(names, table)}, copy=False
    )
    if dates is None:
        return ColumnSelection(frame, False, "values", structure)
    order = dates.argsort()
    frame = frame.set_axis(dates).iloc[order]
    if of == "values":
        return ColumnSelection(frame, True, "values", structure and structure.take_rows(order))
    levels = frame.select_dtypes(float)
    frame[levels.columns] = levels - levels.ffill().shift()
    return ColumnSelection(
        frame.iloc[1:], True, "changes", structure and structure.take_rows(order[1:])
    )


def select_pair(
    data: Data, first: str, second: str, *, of: str | None, structure: TableStructure | None
) -> ColumnSelection:
    if first == second:
        raise InputError(f"Both columns are {first}. Choose two different ones.")
    return select_columns(
        data, [first, second], of=of, structure=resolve_data_structure(data, structure)
    )


def has_variation(values: np.ndarray) -> bool:
    """Return whether ``values``, which have no NaN, differ by more than rounding error."""
    return bool(len(values) and np.ptp(values) > 1e-12 * np.abs(values).max())


def _get_table_units(dated: bool) -> dict[str, str]:
    return {"values": "values", "returns": "changes"} if dated else {"values": "values"}


def _validate_unit_key(of: str | None, units: dict[str, str]) -> str:
    if of is not None and of not in units:
        raise InputError(f"of is {of!r}. This data offers {format_list(map(repr, units))}.")
    return of or next(iter(units))


def _normalize_table(table: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The data is a {type(table).__name__}. Give a Market or a DataFrame.")
    return normalize_column_names(table)


def _apply_structure(table: pd.DataFrame, structure: TableStructure | None) -> pd.DataFrame:
    if structure is None:
        return table
    table = table.copy(deep=False)
    if structure.entity in table and _infer_role(table[structure.entity]) == "number":
        table[structure.entity] = table[structure.entity].astype("category")
    if structure.date in table:
        table[structure.date] = structure.dates
    return table


def _validate_names(names: Sequence[str] | None, frame: pd.DataFrame) -> pd.Index:
    requested = frame.columns if names is None else pd.Index([str(name) for name in names])
    if len(unknown := requested.difference(frame.columns)):
        raise InputError(f"There is no {format_list(unknown)} among {format_list(frame.columns)}.")
    return requested


def _infer_role(values: pd.Series | pd.Index) -> str:
    kind = pd.api.types.infer_dtype(values)
    return "number" if kind in _NUMERIC_KINDS else "date" if kind in _DATE_KINDS else "category"


def _to_dates(values: pd.Series | pd.Index) -> pd.DatetimeIndex:
    if isinstance(values.dtype, pd.PeriodDtype):
        return pd.PeriodIndex(values).to_timestamp()
    # Object columns may mix time zones, so convert them to UTC.
    dates = pd.to_datetime(values, utc=True, errors="coerce") if values.dtype == object else values
    return pd.DatetimeIndex(dates).tz_localize(None)


def _find_row_dates(
    table: pd.DataFrame, structure: TableStructure | None
) -> pd.DatetimeIndex | None:
    if structure is not None:
        dates = structure.dates
        return dates.rename(None) if dates is not None and structure.is_time_series else None
    candidates: list[pd.Series | pd.Index] = [table.index, *(column for _, column in table.items())]
    for values in candidates:
        if _infer_role(values) == "date":
            dates = _to_dates(values)
            if not dates.hasnans and dates.is_unique:
                return dates.rename(None)
    return None


def _convert_column(column: pd.Series) -> pd.Series:
    role = _infer_role(column)
    if role == "date":
        return pd.Series(_to_dates(column), column.index)
    if role == "number":
        numbers = (
            pd.to_timedelta(column) / pd.Timedelta(days=1) if column.dtype.kind == "m" else column
        )
        values = numbers.to_numpy(dtype=float, na_value=np.nan)
        return pd.Series(np.where(np.isfinite(values), values, np.nan), column.index)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        # Cast objects to strings, so that lists and mixed types can be counted. Unlike
        # astype("category"), factorize does not sort the names.
        codes, names = pd.factorize(column.astype(str) if column.dtype == object else column)
        return pd.Series(pd.Categorical.from_codes(codes, names), column.index)
    return column


def get_cluster_codes(
    structure: TableStructure, columns: pd.Index | None = None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the group codes and the period codes, or None for a dimension that does not apply.

    A dimension that is itself among the tested ``columns`` is not clustered. Sparse dates are
    merged into periods of several rows, and rows without a date form one period.
    """
    names = () if columns is None else tuple(columns)
    groups = structure.groups if structure.has_groups and structure.entity not in names else None
    periods = structure.periods
    if periods is None or structure.date in names or periods.max() < 1:
        return groups, None
    periods = pd.factorize(periods, sort=True)[0]
    is_panel = structure.has_groups and structure.group_count < MIN_ENTITIES
    if not is_panel and len(periods) < _MIN_ROWS_PER_PERIOD * (periods.max() + 1):
        merged = np.cumsum(np.bincount(periods)) // (2 * _MIN_ROWS_PER_PERIOD)
        periods = pd.factorize(merged[periods], sort=True)[0]
    return groups, periods
