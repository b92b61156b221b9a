"""Select a table's predictors, excluding identifiers and columns that leak the target."""

import numpy as np
import pandas as pd

from finml_core.data.columns import select_columns
from finml_core.data.encode import UsableColumns, select_usable_columns
from finml_core.errors import InputError
from finml_core.formatting import format_list

# Of the variance of the target's ranks, or of the errors of predicting its mode.
_MAX_EXPLAINED_SHARE = 0.98
_MIN_ROWS = 15
_COPY_REASON = "nearly a copy of the target"
_MAX_NUMERIC_LEVELS = 20


def coerce_column(column: pd.Series) -> pd.Series:
    """Convert ``column`` to floats or to a categorical."""
    return (
        select_columns(column.reset_index(drop=True).to_frame())
        .frame.iloc[:, 0]
        .set_axis(column.index)
    )


def select_usable_predictors(
    table: pd.DataFrame, initial_count: int, excluded: dict[str, str], *, is_requested: bool
) -> UsableColumns:
    """Select the columns that are usable on the first ``initial_count`` rows."""
    if table.columns.empty:
        return UsableColumns(table, excluded, [])
    usable = select_usable_columns(
        table.iloc[:initial_count], list(table.columns) if is_requested else None
    )
    if initial_count == len(table):
        return UsableColumns(usable.table, excluded | usable.left_out, usable.codes)
    # Keep columns that are constant or empty only in the initial rows.
    dropped = {
        name: reason
        for name, reason in usable.left_out.items()
        if reason not in {"no variation", "mostly empty"}
    }
    columns = {name: coerce_column(table[name]) for name in table.columns if name not in dropped}
    for name in usable.codes:
        columns[name] = pd.Series(
            pd.Categorical(columns[name], columns[name].dropna().unique()), table.index
        )
    if not any(column.nunique() > 1 for column in columns.values()):
        dropped, columns = dropped | dict.fromkeys(columns, "no variation"), {}
    inputs = pd.DataFrame({name: column.array for name, column in columns.items()}, table.index)
    return UsableColumns(inputs, excluded | dropped, usable.codes)


def drop_target_copies(
    inputs: UsableColumns,
    outcome: pd.Series,
    classes: tuple[str, ...] | None,
    row_count: int,
    previous: np.ndarray | None,
    requested_columns: list[str] | None,
    notes: list[str],
) -> UsableColumns:
    """Drop near-copies of ``outcome`` in the first ``row_count`` rows, and extend ``notes``.

    Copies in ``requested_columns`` are kept, with a note.
    """
    copies = []
    for name, column in inputs.table.items():
        # Use all rows if the first are uninformative: a leak is worse than this look-ahead.
        initial_values = column.iloc[:row_count]
        is_informative = initial_values.nunique() > 1 and initial_values.count() >= row_count / 2
        rows = slice(row_count if is_informative else None)
        previous_rows = None if previous is None else previous[rows]
        outcomes = outcome.to_numpy()[rows]
        if _is_near_copy(
            column.iloc[rows], outcomes, is_categorical=bool(classes), previous=previous_rows
        ):
            copies.append(str(name))
    if requested_columns is None:
        excluded = inputs.left_out | dict.fromkeys(copies, _COPY_REASON)
        inputs = UsableColumns(inputs.table.drop(columns=copies), excluded, inputs.codes)
    elif copies:
        notes.append(
            f"Kept {format_list(copies)} as asked, though {_COPY_REASON}: the scores will flatter."
        )
    notes += inputs.notes
    if codes := [name for name in inputs.codes if name in inputs.table]:
        notes.append(f"Read as categories, not amounts: {format_list(codes)}.")
    if inputs.table.columns.empty:
        raise InputError(" ".join([f"No column is left to predict {outcome.name} from.", *notes]))
    return inputs


def _is_near_copy(
    column: pd.Series,
    outcome: np.ndarray,
    *,
    is_categorical: bool,
    previous: np.ndarray | None = None,
) -> bool:
    """Whether a column is the outcome rescaled, logged, recoded or binned, or the reverse.

    ``previous`` is the index of each dated row's predecessor, or -1. Any two trending
    series agree in their levels, so a dated copy must agree in its changes too.
    """
    is_present = column.notna().to_numpy()
    # An amount recovered is filled in only for the loans that defaulted.
    if is_categorical and _explains_target(is_present.astype(int), outcome, is_categorical=True):
        return True
    if is_present.sum() < _MIN_ROWS:
        return False
    target = outcome[is_present]
    codes, levels = pd.factorize(column[is_present])
    is_numeric = column.dtype.kind == "f"
    # With a level for every few rows, any target would appear explained.
    max_levels = min(len(codes) // 4, _MAX_NUMERIC_LEVELS if is_numeric else len(codes))
    if len(levels) <= max_levels and _explains_target(codes, target, is_categorical=is_categorical):
        return True
    if not is_numeric:
        return False
    values = column.to_numpy()
    if is_categorical:
        bins = _bin_by_class_sizes(values[is_present], target)
        return _explains_target(bins, target, is_categorical=True)
    if _compute_rank_r2(values[is_present], target) <= _MAX_EXPLAINED_SHARE:
        return False
    if previous is None:
        return True
    has_previous = (previous >= 0) & is_present & is_present[previous]
    value_changes, outcome_changes = (
        (series - series[previous])[has_previous] for series in (values, outcome)
    )
    if len(value_changes) < _MIN_ROWS or _compute_rank_r2(value_changes, outcome_changes) > 0.9:
        return True
    # A log shrinks large changes but keeps every rank, as do any two series that only rise.
    return (
        outcome_changes.min() < 0 < outcome_changes.max()
        and _compute_rank_r2(values[is_present], target) > 1 - 1e-12
    )


def _compute_centered_ranks(values: np.ndarray) -> np.ndarray:
    ranks = pd.Series(values).rank().to_numpy()
    return ranks - ranks.mean()


def _compute_rank_r2(first: np.ndarray, second: np.ndarray) -> float:
    """Return the squared Spearman correlation, or 0 for a constant."""
    a, b = _compute_centered_ranks(first), _compute_centered_ranks(second)
    return float((a @ b) ** 2 / ((a @ a) * (b @ b) or np.inf))


def _explains_target(codes: np.ndarray, target: np.ndarray, *, is_categorical: bool) -> bool:
    """Whether predicting ``target`` by ``codes`` removes ``_MAX_EXPLAINED_SHARE`` of the error."""
    if not is_categorical:
        ranks = _compute_centered_ranks(target)
        between = (np.bincount(codes, ranks) ** 2 / np.bincount(codes)).sum()
        return bool(between > _MAX_EXPLAINED_SHARE * (ranks @ ranks))
    table = np.zeros((codes.max() + 1, target.max() + 1))
    np.add.at(table, (codes, target), 1)
    mode_count = table.sum(axis=0).max()
    saved_errors = table.max(axis=1).sum() - mode_count
    return bool(saved_errors > _MAX_EXPLAINED_SHARE * (len(target) - mode_count))


def _bin_by_class_sizes(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Bin ``values`` at the boundaries that they would have if each class were one interval."""
    by_class = pd.Series(values).groupby(classes).agg(["median", "size"]).sort_values("median")
    return np.searchsorted(np.sort(values)[by_class["size"].cumsum().to_numpy() - 1], values)
