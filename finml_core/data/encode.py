"""Encode a table as a numeric matrix, for distances between rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.data.columns import has_variation, infer_layout, select_columns
from finml_core.errors import InputError
from finml_core.formatting import describe_exclusions, format_count, format_list
from finml_core.methods import ChoiceParameter
from finml_core.stats.scaling import compute_center_and_scale

SCALING = ChoiceParameter(
    "scaling",
    "Scaling",
    "auto",
    {
        "auto": "Automatic",
        "zscore": "Z-scores",
        "robust": "Median and quartiles",
        "range": "Range, 0 to 1",
        "none": "None",
    },
    "Unscaled, the column with the largest numbers decides everything. Automatic takes logs of "
    "skewed amounts, and then z-scores.",
)
MAX_CELLS = 60_000_000
_MAX_LEVELS = 12
_MIN_SKEW_FOR_LOG = 1.0
# The last word of a column's name distinguishes integer labels from amounts.
_IDENTIFIER_WORDS = {"id", "key", "uuid", "zip", "zipcode", "postcode", "phone", "permno", "gvkey"}
_CATEGORY_WORDS = {
    "branch", "category", "channel", "city", "class", "code", "country", "gender", "group",
    "industry", "marriage", "occupation", "purpose", "region", "sector", "segment", "sex", "state",
    "store", "type",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """The result of ``encode_table``. Rows keep the table's order and index.

    Attributes
    ----------
    points
        Rows × coordinates, without missing values.
    source
        By coordinate: the name of its source column.
    level
        By coordinate: the category that it indicates, or NaN for a numeric column.
    table
        The source columns, as floats and categoricals, with their missing values.
    notes
        What was excluded, transformed or imputed.
    """

    points: pd.DataFrame
    source: pd.Series
    level: pd.Series
    table: pd.DataFrame
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class UsableColumns:
    table: pd.DataFrame  # floats and categoricals
    left_out: dict[str, str]  # the reason for each excluded column
    codes: list[str]  # numeric columns that were converted to categories

    @property
    def notes(self) -> list[str]:
        return describe_exclusions(self.left_out.items())


def select_usable_columns(
    table: pd.DataFrame, columns: Sequence[str] | None = None
) -> UsableColumns:
    """Select the feature columns: exclude dates, identifiers, free text and constants.

    A column named in ``columns`` is kept even if it resembles an identifier or is mostly empty.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The data is a {type(table).__name__}. Give a table, as a DataFrame.")
    flat_table = table.reset_index(drop=True).rename(columns=str)
    roles = infer_layout(flat_table).roles
    requested = [columns] if isinstance(columns, str) else columns
    names = list(roles.index if requested is None else dict.fromkeys(map(str, requested)))
    if unknown := [name for name in names if name not in roles]:
        raise InputError(f"There is no {format_list(unknown)} among {format_list(roles.index)}.")
    usable_columns, left_out, codes = {}, {}, []
    for name in names:
        if roles[name] == "date":
            left_out[name] = "dates"
            continue
        # One column at a time, because select_columns sorts a table by its date column.
        column = select_columns(flat_table[[name]]).frame[name]
        if reason := _find_exclusion_reason(name, column, is_requested=columns is not None):
            left_out[name] = reason
        elif column.dtype.kind == "f" and _is_code(name, column):
            usable_columns[name] = column.astype("Int64").astype("category")
            codes.append(name)
        else:
            usable_columns[name] = column
    return UsableColumns(
        pd.DataFrame(usable_columns, flat_table.index, copy=False).set_axis(table.index),
        left_out,
        codes,
    )


def encode_table(
    table: pd.DataFrame, *, columns: Sequence[str] | None = None, scaling: str = "auto"
) -> EncodedTable:
    """Impute numeric columns with the median, scale them, and one-hot encode categories.

    Two different categories are √2 apart, the root-mean-square distance between two z-scores.
    Scales and medians are estimated on the whole table.
    """
    scaling = SCALING.check(scaling)
    usable = select_usable_columns(table, columns)
    notes = usable.notes
    selected = usable.table
    if selected.columns.empty:
        problem = "No column tells the rows apart. Give numbers or categories that vary."
        raise InputError(" ".join([problem, *notes]))
    levels = {
        name: _encode_levels(column)
        for name, column in selected.items()
        if column.dtype.kind != "f"
    }
    coordinates = [
        (name, level)
        for name in selected
        for level in (levels[name][1] if name in levels else [None])
    ]
    if len(selected) * len(coordinates) > MAX_CELLS:
        raise InputError(
            f"{format_count(len(selected), 'row')} with {len(coordinates):,} numbers and "
            f"categories each are more than {MAX_CELLS:,} values. Choose fewer columns or rows."
        )

    points, offset, log_columns = np.empty((len(selected), len(coordinates)), order="F"), 0, []
    for name, column in selected.items():
        if name in levels:
            codes, labels = levels[name]
            points[:, offset : offset + len(labels)] = codes[:, None] == np.arange(len(labels))
            offset += len(labels)
            continue
        values = column.to_numpy()
        if scaling == "auto" and _is_skewed_amount(column):
            # The offset allows zeros. It scales with the column, so the result does not depend on
            # the unit.
            values = np.log(values + np.median(values[values > 0]) / 10)
            log_columns.append(name)
        points[:, offset] = _impute_and_scale(values, scaling)
        offset += 1

    columns_by_step: dict[str, Sequence[object]] = {
        "Read as categories, not amounts": usable.codes,
        "Skewed, so compared in logs": log_columns,
        "Gaps filled with the median": [
            n for n in selected if n not in levels and selected[n].hasnans
        ],
        "Rare categories pooled": [n for n in levels if selected[n].nunique() > _MAX_LEVELS],
    }
    notes += [
        f"{step}: {format_list(step_columns)}."
        for step, step_columns in columns_by_step.items()
        if step_columns
    ]
    index = make_names_unique(
        [str(name) if level is None else f"{name}: {level}" for name, level in coordinates]
    )
    origin = pd.DataFrame(coordinates, index, ["source", "level"])
    frame = pd.DataFrame(points, selected.index, index, copy=False)
    return EncodedTable(frame, origin["source"], origin["level"], selected, tuple(notes))


def _get_last_word(name: str) -> str:
    return "".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)[-1:]).lower()


def _find_exclusion_reason(name: str, column: pd.Series, *, is_requested: bool) -> str | None:
    present = column.dropna()
    is_numeric = column.dtype.kind == "f"
    values = present.to_numpy() if is_numeric else present.cat.codes.to_numpy()
    if not has_variation(values.astype(float, copy=False)):
        return "no variation"
    if is_requested:
        return None
    if len(present) < len(column) / 2:
        return "mostly empty"
    if not is_numeric:
        counts = np.sort(np.bincount(values))[::-1]
        is_high_cardinality = counts[:_MAX_LEVELS].sum() < len(values) / 4
        return "names or free text" if is_high_cardinality or counts[0] == 1 else None
    if (values != values.round()).any():
        return None
    has_identifier_name = (
        _get_last_word(name) in _IDENTIFIER_WORDS and present.nunique() > _MAX_LEVELS
    )
    # Row numbers are unique and dense, even after shuffling and some deletions.
    is_row_number = len(values) >= 10 and np.ptp(values) < 1.5 * len(values) and present.is_unique
    return "identifiers" if has_identifier_name or is_row_number else None


def _is_code(name: str, column: pd.Series) -> bool:
    if _get_last_word(name) not in _CATEGORY_WORDS | _IDENTIFIER_WORDS:
        return False
    values = column.dropna().unique()
    return len(values) <= 100 and bool(((values == values.round()) & (abs(values) < 1e15)).all())


def _is_skewed_amount(column: pd.Series) -> bool:
    return bool(column.min() >= 0 and (column / column.max()).skew() > _MIN_SKEW_FOR_LOG)


def _encode_levels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's label index, and the labels: by frequency, then "(other)", "(missing)"."""
    codes = column.cat.codes.to_numpy()
    counts = np.bincount(codes[codes >= 0], minlength=len(column.cat.categories))
    frequent_codes = np.argsort(-counts, kind="stable")[
        : min(_MAX_LEVELS, np.count_nonzero(counts))
    ]
    labels = [str(label) for label in column.cat.categories[frequent_codes]]
    label_indices = np.full(len(counts) + 1, len(frequent_codes))
    label_indices[frequent_codes] = np.arange(len(frequent_codes))
    if np.count_nonzero(counts) > len(frequent_codes):
        labels.append("(other)")
    label_indices[-1] = len(labels)
    return label_indices[codes], [*labels, "(missing)"] if column.hasnans else labels


def _impute_and_scale(values: np.ndarray, scaling: str) -> np.ndarray:
    is_missing = np.isnan(values)
    observed = values[~is_missing]
    if is_missing.any():
        values = np.where(is_missing, np.median(observed), values)
    method = "standard" if scaling in {"auto", "zscore"} else scaling
    center, scale = compute_center_and_scale(observed, method)
    return (values - center) / scale


def make_names_unique(names: list[str]) -> pd.Index:
    """Append " #2", " #3", ... to repeated names. An indicator can repeat a column's name."""
    labels = pd.Series(names)
    copies = labels.groupby(labels).cumcount()
    return pd.Index(labels.where(copies == 0, labels + " #" + (copies + 1).astype(str)))
