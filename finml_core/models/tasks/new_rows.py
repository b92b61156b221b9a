"""Read and convert rows that are to be scored, with the types of a task's training table."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.io.cells import casefold_name, is_missing, is_missing_marker, normalize_header
from finml_core.data.readers.reading import read_data
from finml_core.data.steps.keys import infer_keys
from finml_core.data.steps.lineage import TableLineage, attach_lineage, get_lineage
from finml_core.data.steps.refit import derive_new_rows, list_step_levels
from finml_core.data.steps.registry import STEPS
from finml_core.data.steps.transform import apply_step
from finml_core.data.table_index import flatten_index, read_dates
from finml_core.errors import InputError
from finml_core.formatting import format_list, quote_text
from finml_core.models.tasks.source import TableSource

_DATED_STEPS = ("lag", "change", "peer", "quantiles")
_ASCII_PUNCTUATION = str.maketrans(
    "‘’“”–—−", "''\"\"---"
)  # reverses a spreadsheet's autocorrection


@dataclass(frozen=True, eq=False)
class ConvertedRows:
    """New rows as ``features``, and a mask of the cells that held something other than a number."""

    features: pd.DataFrame
    is_unreadable: np.ndarray


def read_new_rows(source: Any, *, types: Mapping[str, str], **options: Any) -> pd.DataFrame:
    """Read rows to score with the column types of the training table.

    A few rows cannot show a column's type: it may be empty, or its codes may look like numbers.

    Parameters
    ----------
    source
        A path, an open file, bytes or a ``File``; or a list of them.
    types
        "number" or "text" by column name, usually ``task.column_types``. Names match whatever
        their case and punctuation.
    **options
        The keyword arguments of ``read_data``.

    Returns
    -------
    DataFrame
        Every column of the file, under the training table's name where it has one.

    Examples
    --------
    >>> read_new_rows(b"Branch,Age\\n12,\\n14,", types={"branch": "text", "age": "number"})
      branch  age
    0     12  NaN
    1     14  NaN
    """
    options = {**options, "shape": "table"}
    inferred_types = read_data(source, **options).roles
    names = match_names(inferred_types, types)
    roles = {
        label: types[name]
        for label, name in names.items()
        # A word among numbers stays as written, so that the scores can name it.
        if (inferred_types[label], types[name]) != ("text", "number")
    }
    options["roles"] = roles | dict(options.get("roles") or {})
    return read_data(source, **options).data.rename(columns=names)


def match_names(labels: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Map each label to the name that it equals, or else that it alone equals when normalised."""
    labels, names = list(labels), list(names)
    matches = {label: label for label in labels if label in names}
    for normalize in (casefold_name, normalize_header):
        label_groups, name_groups = (
            pd.Series(unmatched, dtype=object).groupby(list(map(normalize, unmatched))).agg(list)
            for unmatched in (
                [label for label in labels if label not in matches],
                [name for name in names if name not in matches.values()],
            )
        )
        for key in label_groups.index.intersection(name_groups.index):
            if key and len(label_groups[key]) == len(name_groups[key]) == 1:
                matches[label_groups[key][0]] = name_groups[key][0]
    return matches


def convert_rows(
    table: pd.DataFrame,
    reference: pd.DataFrame,
    source: TableSource | None,
    date_column: str | None,
) -> ConvertedRows:
    """Convert ``table`` to the columns and dtypes of ``reference``, indexed by date if dated."""
    flat = flatten_index(table)
    step_levels = {} if source is None else list_step_levels(source.table)
    known_names = [*reference, *(() if source is None else source.table), *step_levels]
    flat = flat.rename(columns=match_names(flat.columns, dict.fromkeys(known_names)))
    for input_name, levels in step_levels.items():
        if levels and input_name in flat and flat[input_name].dtype.kind == "O":
            flat[input_name] = _match_levels(flat[input_name], levels)
    if source is not None:
        flat = derive_new_rows(flat, source.table, add_columns=not set(reference) <= set(flat))
        if not set(reference) <= set(flat):
            flat = _derive_from_history(flat, source.table)
    if missing := [name for name in reference if name not in flat]:
        raise InputError(
            f"The new rows lack {format_list(missing, max_count=12)}. "
            f"They have {format_list(flat.columns, max_count=12)}."
        )
    columns: dict[Any, Any] = {}
    is_unreadable = np.zeros((len(flat), reference.shape[1]), bool)
    for index, (name, values) in enumerate(reference.items()):
        column = flat[name]
        if isinstance(values.dtype, pd.CategoricalDtype):
            columns[name] = _convert_categories(column, values.dtype)
        elif isinstance(values.dtype, pd.StringDtype):
            columns[name] = column.astype(object).astype("str").array
        else:
            numbers, is_unreadable[:, index] = _convert_numbers(column)
            columns[name] = numbers.astype(values.to_numpy().dtype)
    labels = read_dates(flat[date_column]) if date_column in flat else table.index
    return ConvertedRows(pd.DataFrame(columns, labels), is_unreadable)


def _derive_from_history(rows: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Add the lags, changes and dated comparisons of ``table``, with its rows as the history.

    A step is skipped if ``rows`` has its result already, or lacks its inputs, date or entity.
    """
    lineage, given_rows = get_lineage(table), rows.reset_index(drop=True)
    names = [name for name in table if name in rows]
    for name in table[names].select_dtypes("datetime"):
        given_rows[name] = read_dates(given_rows[name])
    combined = pd.concat([table[names], given_rows[names]], ignore_index=True)
    combined = attach_lineage(combined, TableLineage())
    for step in lineage.steps:
        with suppress(InputError):
            if step["step"] in _DATED_STEPS:
                keys = infer_keys(table, lineage, entity=step.get("entity"), date=step["date"])
                entity = {"entity": keys.entity or False} if "entity" in step else {}
                if keys.date:
                    combined = apply_step(combined, step | entity | {"date": keys.date})
            elif STEPS[step["step"]].is_row_wise or step["step"] == "rename":
                combined = apply_step(combined, step)
    added = combined.iloc[len(table) :].drop(columns=rows.columns, errors="ignore")
    return pd.concat([rows, added.set_axis(rows.index)], axis=1)


def _convert_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return floats, and a mask of the cells that are neither numbers nor missing."""
    if column.dtype.kind == "m":
        column = pd.Series(column.to_numpy() / np.timedelta64(1, "D"), name=column.name)
    numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float).to_numpy()
    is_unreadable = np.isnan(numbers) & column.notna().to_numpy()
    is_unreadable[is_unreadable] = [not is_missing(str(cell)) for cell in column[is_unreadable]]
    if is_unreadable.all():
        example = quote_text(column.iloc[0])
        raise InputError(f"{column.name} holds {example} in the new rows. Give numbers.")
    return np.where(np.isfinite(numbers), numbers, np.nan), is_unreadable


def _convert_categories(column: pd.Series, dtype: pd.CategoricalDtype) -> pd.Categorical:
    """Match levels exactly or else when normalised, and append those that do not match."""
    levels = list(dtype.categories)
    exact_codes = {str(level): code for code, level in enumerate(levels)}
    codes_by_key = {_normalize_level(level): code for code, level in list(enumerate(levels))[::-1]}

    def find_code(level: object) -> int:
        key = _normalize_level(level)
        if str(level) in exact_codes:
            return exact_codes[str(level)]
        if key not in codes_by_key:
            if is_missing_marker(str(level)):
                return -1
            codes_by_key[key] = len(levels)
            levels.append(level)
        return codes_by_key[key]

    codes, new_levels = pd.factorize(column)
    new_codes = np.array([*map(find_code, new_levels), -1])
    if len(levels) > len(dtype.categories):
        dtype = pd.CategoricalDtype(levels, dtype.ordered)
    return pd.Categorical.from_codes(new_codes[codes], dtype=dtype)


def _match_levels(column: pd.Series, levels: list[str]) -> pd.Series:
    """Replace each cell that equals one of ``levels`` when normalised with that level."""
    levels_by_key, exact_levels = {_normalize_level(level): level for level in levels}, set(levels)
    replacements = {
        cell: cell if cell in exact_levels else levels_by_key.get(_normalize_level(cell), cell)
        for cell in column.dropna().unique()
    }
    return column.astype(object).map(replacements)


def _normalize_level(level: object) -> str:
    """Ignore case and spacing, and map 3, 3.0 and "003" to one key: files differ in their codes."""
    key = casefold_name(str(level)).translate(_ASCII_PUNCTUATION).removesuffix(".0")
    return (key.lstrip("0") or "0") if key.isdigit() else key
