"""Infer which rows of a table are not independent: entities, dates and duplicate rows."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from finml_core.data.counters import find_panel_counter, find_series_counter
from finml_core.data.duplicates import (
    EncodedColumn,
    combine_codes,
    encode_column,
    find_duplicate_rows,
    find_shared_values,
)
from finml_core.data.entities import find_panel_entity, find_repeated_entity, find_shared_attribute
from finml_core.data.near_duplicates import find_near_duplicates
from finml_core.data.table_index import (
    find_date_columns,
    flatten_index,
    is_calendar_code,
    is_decimal_year,
    is_fiscal_year,
    is_period_number,
    make_month_ends,
    read_dates,
)
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list

type ColumnOption = str | Literal[False] | None
"""A column name, None to infer the column, or False if the table has no such column."""
_MONTHS_PER_UNIT = {
    r"f?(month|mo|mth)|monat|mois|mes|mese|maand|月": 1,
    r"f?(quarter|qtr)|q|quartal|trimestre|kwartaal|季度": 3,
}


@dataclass(frozen=True, eq=False)
class TableStructure:
    """Dependence between a table's rows. Arrays have one value per row, in the table's order.

    Attributes
    ----------
    entity, date
        The names of the entity and date columns, or None.
    groups
        Codes 0, 1, ..., shared by the rows of one entity and by duplicate rows.
    periods
        The rank of the row's date among the distinct dates, or -1 if it is missing. None without a
        date column.
    dates
        The parsed dates, or None. Period numbers 1, 2, ... become days from 1970-01-01.
    is_duplicate
        True for each copy of an earlier row.
    shared_columns
        The columns whose equal or nearly equal values define ``groups``, without an entity column.
    notes
        What was inferred, as sentences.
    """

    entity: str | None
    date: str | None
    groups: np.ndarray
    periods: np.ndarray | None
    dates: pd.DatetimeIndex | None
    is_duplicate: np.ndarray
    shared_columns: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def duplicate_count(self) -> int:
        return int(self.is_duplicate.sum())

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def has_groups(self) -> bool:
        """Whether any two rows share a group."""
        return self.group_count < len(self.groups)

    @property
    def is_time_series(self) -> bool:
        """Whether each row has a distinct date."""
        periods = self.periods
        return periods is not None and periods.min() == 0 and periods.max() == len(periods) - 1

    def sample_group_rows(self, rng: np.random.Generator) -> np.ndarray:
        """Return the sorted positions of one random row from each group."""
        order = rng.permutation(len(self.groups))
        return np.sort(order[np.unique(self.groups[order], return_index=True)[1]])

    def take_rows(self, rows: np.ndarray) -> TableStructure:
        """Return the structure of the rows at the given positions, renumbering the codes."""
        dates = None if self.dates is None else self.dates[rows]
        return replace(
            self,
            groups=pd.factorize(self.groups[rows])[0],
            periods=None if dates is None else pd.factorize(dates, sort=True)[0],
            dates=dates,
            is_duplicate=self.is_duplicate[rows],
        )


def infer_structure(
    table: pd.DataFrame, *, entity: ColumnOption = None, date: ColumnOption = None
) -> TableStructure:
    """Infer a table's entity column, date column and duplicate rows.

    Parameters
    ----------
    table
        Rows × columns, with distinct column names.
    entity, date
        The name of a column or an index level. None infers it, and False says that there is none.
        Exact duplicates share a group in either case.
        Near duplicates do so only if ``entity`` is None.

    Returns
    -------
    TableStructure
        ``groups`` and ``periods`` label the rows that tests and folds must keep together.

    Examples
    --------
    >>> import finml_core as fm
    >>> prices = fm.load_sample("tech_ohlcv").select(start="2020", end="2020").frame
    >>> structure = fm.infer_structure(prices.melt(var_name="ticker", ignore_index=False))
    >>> structure.entity, structure.date, structure.group_count
    ('ticker', 'date', 6)
    """
    table = flatten_index(table)
    entity, date = _validate_option("entity", entity, table), _validate_option("date", date, table)
    if entity and entity == date:
        raise InputError(f"entity and date are both {entity!r}. Choose two different columns.")
    date_columns = find_date_columns(table)
    columns = [encode_column(column) for _, column in table.items()]
    copies = find_duplicate_rows(columns, len(table))
    is_duplicate = pd.Series(copies).duplicated().to_numpy()
    originals = np.flatnonzero(~is_duplicate)
    if is_duplicate.any():
        columns = [column.take_rows(originals) for column in columns]
    columns = [column for column in columns if column.name not in date_columns]

    subperiod = _find_subperiod_column(columns, entity)
    infers_date = date is None
    if infers_date:
        date = next((name for name in date_columns if name != entity), None)
        date = date or _find_calendar_code_column(columns, entity, subperiod)
        date = date or find_panel_counter(columns, entity or None)
        date = date or find_series_counter([c for c in columns if c.name != entity], is_named=True)
    dates = read_dates(table[date]) if date else None
    date_label = date
    date_levels = next((c.levels for c in columns if c.name == date), None)
    if (
        date
        and dates is not None
        and subperiod
        and (
            any(c.name == date and _is_year(c) for c in columns)
            or (is_fiscal_year(table[date]) and (dates.month == 12).all())
        )
    ):
        part, months = subperiod
        dates = make_month_ends(
            np.asarray(dates.year * 12 + table[part.name].to_numpy(int) * months)
        )
        columns, date_label = [c for c in columns if c is not part], f"{date} with {part.name}"
    periods = None if dates is None else pd.factorize(dates, sort=True)[0]
    columns = [column for column in columns if column.name != date]

    shared, infers_entity, similarity = None, entity is None, "equal"
    if entity is None and periods is not None:
        entity = find_panel_entity(columns, periods[originals])
    if entity is None:
        if periods is not None:
            columns = [c for c in columns if not _is_time_varying_only(c, periods[originals])]
        shared = find_shared_values(columns)
        entity = find_repeated_entity(columns, shared[0] if shared else None)
        if not entity and not shared:
            shared = find_shared_attribute(columns)
    if not (date or entity or shared):
        if infers_entity:
            shared, similarity = find_near_duplicates(columns), "nearly equal"
        # An entity's adjacent rows are autocorrelated too, so a row identifier is tried last.
        if infers_date and not shared and (counter := find_series_counter(columns, is_named=False)):
            return infer_structure(table, entity=False, date=counter)

    groups, shared_columns = copies, []
    if entity:
        codes = encode_column(table[entity]).codes
        groups = pd.factorize(np.where(codes >= 0, codes, len(table) + copies))[0]
    elif shared:
        groups, shared_columns = shared[0][copies], shared[1]
    notes = []
    if entity:
        entities = format_count(int(groups.max()) + 1, "entity", "entities")
        notes.append(f"{entity} identifies {entities} in {format_count(len(table), 'row')}.")
    elif shared_columns:
        notes.append(
            f"Rows with {similarity} {format_list(shared_columns)} count as one entity: "
            f"{groups.max() + 1:,} in {format_count(len(table), 'row')}."
        )
    if periods is not None:
        notes.append(f"{date_label} holds {format_count(int(periods.max()) + 1, 'date')}.")
    if date_levels is not None and len(date_levels) and is_period_number(date_levels):
        notes.append(f"{date} counts periods, shown as days: period 1 is 1970-01-01.")
    if duplicate_count := int(is_duplicate.sum()):
        notes.append(f"Found {format_count(duplicate_count, 'duplicate row')}.")
    return TableStructure(
        entity=entity or None,
        date=date or None,
        groups=groups,
        periods=periods,
        dates=dates,
        is_duplicate=is_duplicate,
        shared_columns=tuple(shared_columns),
        notes=tuple(notes),
    )


def resolve_structure(table: pd.DataFrame, structure: TableStructure | None) -> TableStructure:
    """Validate a ``structure`` argument against ``table``, or infer it if it is None."""
    if structure is None:
        try:
            return infer_structure(table)
        except InputError:
            # Text dates of ambiguous order cannot be sorted, so they remain a category.
            return infer_structure(table, date=False)
    if not isinstance(structure, TableStructure) or len(structure.groups) != len(table):
        raise InputError("structure does not describe this table. Give infer_structure(table).")
    return structure


def drop_key_columns(
    table: pd.DataFrame, structure: TableStructure
) -> tuple[pd.DataFrame, list[str]]:
    """Drop the entity and date columns, which label a row and do not describe it.

    Returns
    -------
    tuple
        The other columns, or all of them if there are no others, and a note per dropped column.
    """
    reasons = {structure.entity: "identifiers", structure.date: "dates"}
    keys = [name for name in table.columns if str(name) in reasons]
    if len(keys) == table.shape[1]:
        return table, []
    return table.drop(columns=keys), [f"Left out {name}: {reasons[str(name)]}." for name in keys]


def _validate_option(parameter: str, value: ColumnOption, table: pd.DataFrame) -> ColumnOption:
    if value is False:
        return False
    if value is None or value == "":
        return None
    if str(value) not in table:
        raise InputError(
            f"There is no column {str(value)!r} among {format_list(table.columns, max_count=12)}. "
            f"Give {parameter} a column name, None to infer it, or False for none."
        )
    return str(value)


def _is_year(column: EncodedColumn) -> bool:
    levels = column.levels
    if levels is None or not column.is_integer or column.codes.min() < 0:
        return False
    return bool(levels[-1] < 10_000 and is_calendar_code(levels))


def _is_regular_decimal_year(levels: np.ndarray) -> bool:
    """Whether decimal years have mostly equal steps, unlike prices near 2,000 in quarter points."""
    steps = np.round(np.diff(levels) * 12)
    return is_decimal_year(levels) and bool(np.mean(steps == steps.min()) >= 0.9)


def _find_subperiod_column(
    columns: list[EncodedColumn], entity: ColumnOption
) -> tuple[EncodedColumn, int] | None:
    """Return a column of months or quarters within the year, and the months in its unit."""
    for column in columns:
        if column.levels is None or not column.is_integer or column.name == entity:
            continue
        for pattern, months in _MONTHS_PER_UNIT.items():
            is_in_range = column.levels[0] >= 1 and column.levels[-1] * months <= 12
            if (
                is_in_range
                and column.codes.min() >= 0
                and re.fullmatch(pattern, column.name.lower())
            ):
                return column, months
    return None


def _find_calendar_code_column(
    columns: list[EncodedColumn], entity: ColumnOption, subperiod: tuple[EncodedColumn, int] | None
) -> str | None:
    """Name a numeric column, such as years, that indexes a time series or a panel."""
    for column in columns:
        levels = column.levels
        if column.name == entity or levels is None or len(levels) < 2 or column.codes.min() < 0:
            continue
        if not (
            is_calendar_code(levels) if column.is_integer else _is_regular_decimal_year(levels)
        ):
            continue
        periods, keys = column.codes, [column]
        if subperiod and _is_year(column):
            periods = pd.factorize(periods * 12 + subperiod[0].codes, sort=True)[0]
            keys.append(subperiod[0])
        is_sorted = periods.max() + 1 == len(periods) and np.abs(np.diff(periods)).max() == 1
        if is_sorted and np.median(np.diff(levels)) <= 1:
            return column.name
        others = [c for c in columns if c not in keys and (not entity or c.name == entity)]
        if find_panel_entity(others, periods):
            return column.name
    return None


def _is_time_varying_only(column: EncodedColumn, periods: np.ndarray) -> bool:
    """Whether ties in the column come from time, as those of an interest rate or a year do."""
    order = np.argsort(periods, kind="stable")
    run_count = np.count_nonzero(np.diff(column.codes[order])) + 1
    period_count = len(np.unique(periods))
    if period_count < len(periods) / 2 or period_count == 1:
        return bool(combine_codes(periods, column.codes).max() + 1 == period_count)
    if column.levels is None or column.collision_probability == 0:
        return bool(run_count < 0.5 * len(periods))
    values = column.codes[order].astype(float)
    return bool(np.mean(np.diff(values) ** 2) < values.var())  # autocorrelation above 0.5
