"""Predict one column of any table from the others."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.row_identifiers import make_row_identifiers
from finml_core.data.steps.lineage import get_lineage
from finml_core.data.structure import ColumnOption, TableStructure, infer_structure
from finml_core.data.table_index import find_date_columns, flatten_index
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import ChoiceParameter
from finml_core.models.tasks.dated_table import make_dated_task
from finml_core.models.tasks.labeled_table import MIN_ROWS, LabeledTable
from finml_core.models.tasks.predictors import (
    coerce_column,
)
from finml_core.models.tasks.source import TableSource
from finml_core.models.tasks.table_columns import (
    is_free_text,
    list_outcome_columns,
)
from finml_core.models.tasks.task import MAX_CELLS, Task
from finml_core.stats.splits import (
    make_shuffled_folds,
)

PROBLEM = ChoiceParameter(
    "problem",
    "Treat the column as",
    "auto",
    {"auto": "Automatic", "regression": "Numbers", "classification": "Classes"},
    "Automatic takes text, and numbers with two values, as classes.",
)
_ROW_ORDER = "row order"


def table_task(
    frame: pd.DataFrame,
    target: str = "default",
    *,
    problem: str = "auto",
    columns: Sequence[str] | None = None,
    text_columns: Sequence[str] | None = None,
    split: str | None = None,
    n_folds: int | None = None,
    repeats: int | None = None,
    test_share: float | None = None,
    date: ColumnOption = None,
    entity: ColumnOption = None,
    horizon: int | None = None,
    publication_lag: int | None = None,
    window: str | None = None,
    train_periods: int | None = None,
    refit_every: int | None = None,
    final: Any = None,
    seed: int = 0,
) -> Task:
    """Build a task that predicts one column of a table from the others.

    A table with dates is split forward in time, and any other at random.

    Parameters
    ----------
    frame
        A row per observation.
    target
        The column to predict.
    problem
        "regression" or "classification", to override what the target's values suggest.
    columns
        The predictors. None is all but identifiers and near-copies of the target. A column that
        ``transform_table`` made by a lead is never one.
    text_columns
        The predictors that hold free text, and get TF-IDF features inside each fold. None takes
        the columns of varied sentences.
    split, n_folds, repeats, test_share
        Without dates: "kfold", "repeated" or "holdout", stratified for classes.
    date, entity
        The columns of dates (or years) and of firms or customers. None infers a column, and False
        says that there is none. Without dates, an entity's rows stay in one fold.
    horizon
        The dates that each outcome spans. None detects overlapping sums, reads a class target's
        name (``up_next_12m``), and is otherwise 1. It is never less than the target's lead.
    publication_lag
        The dates by which the predictors are delayed. None delays those of a time series or
        panel, unless the steps or the names say that the outcome is later. 0 asserts that it is.
    window, train_periods, refit_every, final
        As for ``forecast_task``.
    seed
        Seed of the folds and the models.

    Returns
    -------
    Task
        The rows that have an outcome. ``notes`` lists the excluded rows and columns.

    Examples
    --------
    >>> import finml_core as fm
    >>> task = fm.table_task(fm.load_table("credit_default"), "default")
    >>> task.classes, len(task.folds)
    (('No', 'Yes'), 5)
    """
    table, target = flatten_index(frame), str(target)
    lineage = get_lineage(frame)
    requested_columns, requested_texts = (
        _validate_columns(names, table, target) for names in (columns, text_columns)
    )
    _validate_columns([target], table, None)
    if table.size > MAX_CELLS:
        raise InputError(f"The table has more than {MAX_CELLS:,} values. Give fewer rows.")
    date_columns = find_date_columns(table)
    structure = infer_structure(table, entity=entity, date=date)
    if entity is None and structure.entity == target:
        structure = infer_structure(table, entity=False, date=date)
    if target in {*date_columns, structure.date}:
        raise InputError(f"{target} holds dates. Choose a column of numbers or classes.")
    notes: list[str] = []
    identifiers = make_row_identifiers(table, structure, exclude=[target])
    shuffle_options: dict[str, Any] = {
        "split": split,
        "n_folds": n_folds,
        "repeats": repeats,
        "test_share": test_share,
    }
    if structure.date is None:
        is_shuffled = date is False or any(shuffle_options.values())
        if target in lineage.outcomes and not lineage.is_chronological:
            raise InputError(
                f"{target} is a lead, so the rows must be split by date, but they are not in date "
                "order and the table has no date column. Keep the date column."
            )
        if lineage.is_chronological and (target in lineage.outcomes or not is_shuffled):
            structure = _date_by_row_order(table, structure)
            notes.append("The table has lags or leads, so the order of its rows counts as dates.")
    date, entity = structure.date, structure.entity
    date_options: dict[str, Any] = {
        "horizon": horizon, "publication_lag": publication_lag, "final": final,
        "window": window, "train_periods": train_periods, "refit_every": refit_every,
    }  # fmt: skip
    if inapplicable := [
        key for key, value in (shuffle_options if date else date_options).items() if value
    ]:
        description = f"is split by its dates, in {date}" if date else "has no dates"
        raise InputError(
            f"The table {description}, so {format_list(inapplicable)} cannot apply. Leave it out."
        )

    has_outcome = coerce_column(table[target]).notna().to_numpy()
    labeled, rows = _select_labeled_rows(table, target, has_outcome, structure, notes)
    candidates = [name for name in table.columns if name not in {target, date}]
    if requested_columns is not None:
        candidates = list(dict.fromkeys([*requested_columns, *(requested_texts or ())]))
    # Other dates, such as a closing date, tend to leak the outcome.
    excluded = {name: "dates" for name in candidates if name in {*date_columns, date}}
    excluded |= list_outcome_columns(lineage, candidates)
    if entity in candidates and requested_columns is None and not is_free_text(table[entity]):
        excluded[entity] = "the panel's identifier" if date else "the entity's identifier"
    source = LabeledTable(
        target=labeled[target],
        predictors=labeled[[name for name in candidates if name not in excluded]],
        groups=pd.factorize(structure.groups[rows])[0],
        row_labels=identifiers[rows],
        origin=TableSource(table, rows, np.flatnonzero(~has_outcome)),
        structure=structure,
        lineage=lineage,
        problem=PROBLEM.check(problem),
        excluded=excluded,
        requested_columns=requested_columns,
        requested_texts=requested_texts,
        notes=notes,
    )
    if date is None:
        return _make_shuffled_task(source, seed, shuffle_options)
    return make_dated_task(source, seed, **date_options)


def _validate_columns(
    names: Sequence[str] | None, table: pd.DataFrame, target: str | None
) -> list[str] | None:
    """Return the distinct ``names`` other than ``target``. Raise if ``table`` lacks one."""
    if names is None:
        return None
    distinct = dict.fromkeys([names] if isinstance(names, str) else map(str, names))
    if unknown := [name for name in distinct if name not in table]:
        raise InputError(
            f"There is no column {format_list(map(repr, unknown))} among "
            f"{format_list(table.columns, max_count=12)}."
        )
    return [name for name in distinct if name != target]


def _date_by_row_order(table: pd.DataFrame, structure: TableStructure) -> TableStructure:
    """Number each entity's rows as its periods, as a lead does in a table without dates."""
    entities = structure.groups if structure.entity else np.zeros(len(table), int)
    periods = pd.Series(entities).groupby(entities).cumcount().to_numpy()
    dates = pd.DatetimeIndex(periods.astype("datetime64[D]").astype("datetime64[us]"), name="date")
    return replace(structure, date=_ROW_ORDER, dates=dates, periods=periods)


def _make_shuffled_task(source: LabeledTable, seed: int, options: dict[str, Any]) -> Task:
    source = source.drop_target_relatives()
    row_count, group_count, notes = len(source.target), int(source.groups.max()) + 1, source.notes
    features, outcome, classes = source.encode_columns(row_count, row_count, None)
    fold_groups = source.groups if group_count < row_count else None
    strata = outcome.to_numpy() if classes else None
    folds = make_shuffled_folds(row_count, strata, seed=seed, groups=fold_groups, **options)
    if fold_groups is not None:
        if not all(len(fold.test) and fold.train_size for fold in folds):
            raise InputError(
                f"The rows form only {format_count(group_count, 'entity', 'entities')}, "
                "too few for these folds. Use fewer folds, or choose another entity column."
            )
        notes += source.structure.notes
        notes.append("An entity's rows, and duplicates, stay in one fold and count once.")
    return Task(
        name=str(source.target.name),
        features=features,
        target=outcome,
        classes=classes,
        folds=folds,
        notes=tuple(notes),
        seed=seed,
        families={name: name for name in features.columns},
        fold_groups=fold_groups,
        row_labels=source.row_labels,
        source=source.make_source(features),
    )


def _select_labeled_rows(
    table: pd.DataFrame,
    target: str,
    has_outcome: np.ndarray,
    structure: TableStructure,
    notes: list[str],
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the rows that have an outcome, sorted by any date, and their positions."""
    is_labeled, date = has_outcome, structure.date
    if structure.dates is not None:
        table = table.set_axis(structure.dates)
        is_labeled = is_labeled & table.index.notna()
    if not is_labeled.all():
        required = f"{target} or date" if date else target
        notes.append(
            f"Left out {format_count(int((~is_labeled).sum()), 'row')} with no {required}."
        )
    if is_labeled.sum() < MIN_ROWS:
        raise InputError(
            f"Comparing models needs at least {MIN_ROWS} rows. This table has {is_labeled.sum()}."
        )
    rows = np.flatnonzero(is_labeled)
    if date:
        rows = rows[np.argsort(table.index[rows], kind="stable")]
    return table.iloc[rows], rows
