"""The task of a table with dates: publication lags, walk-forward folds and last-value baselines."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.methods import NumberParameter
from finml_core.models.tasks.labeled_table import MIN_ROWS, LabeledTable
from finml_core.models.tasks.table_columns import (
    list_overlapping_lags,
)
from finml_core.models.tasks.table_target import (
    MIN_CLASS_SIZE,
    count_initial_rows,
    predict_last_outcome,
)
from finml_core.models.tasks.task import Task
from finml_core.models.tasks.timing import find_latest_rows, has_repeated_entity_dates, infer_timing
from finml_core.stats.splits import (
    TRAIN_PERIODS,
    make_dated_folds,
    make_refit_schedule,
)

TABLE_HORIZON = NumberParameter(
    "horizon",
    "Horizon, dates",
    None,
    1,
    1000,
    help="12 for a yearly return in a monthly table. Automatic detects overlapping sums. Rows "
    "that overlap a test are purged.",
)
TABLE_LAG = NumberParameter(
    "publication_lag",
    "Publication lag, dates",
    None,
    0,
    1000,
    help="Each outcome is predicted from the other columns as they stood so many dates earlier. "
    "Automatic delays the predictors of a time series or panel, but not those of loans.",
)
_MIN_EVENTS_FOR_LEAK_CHECK = 25


def make_dated_task(
    source: LabeledTable,
    seed: int,
    *,
    horizon: int | None,
    publication_lag: int | None,
    window: str | None,
    train_periods: int | None,
    refit_every: int | None,
    final: Any,
) -> Task:
    """Time the predictors, and split the rows forward. The options are those of ``table_task``."""
    date, entity, notes = source.structure.date, source.structure.entity, source.notes
    period, calendar = pd.DatetimeIndex(source.target.index).factorize()
    is_original = ~pd.MultiIndex.from_arrays([period, source.groups]).duplicated()
    originals = source.target[is_original]
    initial_count = count_initial_rows(originals, period[is_original], MIN_CLASS_SIZE)
    horizon, publication_lag = TABLE_HORIZON.check(horizon), TABLE_LAG.check(publication_lag)
    lineage, target = source.lineage, str(source.target.name)
    lead, target_lag = lineage.outcomes.get(target, 0), lineage.lags.get(target, 0)
    lags = {name: lineage.lags.get(name, 0) - target_lag for name in source.predictors.columns}
    timing = infer_timing(
        originals,
        source.predictors[is_original],
        period[is_original],
        source.groups[is_original] if entity else None,
        initial_count=initial_count,
        has_repeated_keys=has_repeated_entity_dates(source.structure),
        horizon=horizon,
        publication_lag=publication_lag,
        step_lag=np.inf if lead else min(lags.values(), default=0),
    )
    notes += timing.notes
    if lead > timing.horizon:
        timing = replace(timing, horizon=lead)
        notes.append(
            f"{source.target.name} is known {format_count(lead, 'date')} after its row, so rows "
            "are purged for that long before each test."
        )
    lag = timing.publication_lag
    # A column that a step lagged by this much was already known.
    current_names = [name for name in lags if lags[name] >= lag and publication_lag is None]
    delays = {name: 0 if name in current_names else lag for name in lags}
    source = source.drop_predictors(list_overlapping_lags(lineage, target, delays, timing.horizon))
    if lag:
        rows = _find_published_rows(
            period, source.groups if entity else None, lag, is_time_series=timing.is_time_series
        )
        source = source.delay_predictors(rows, current_names)
        period = period[rows >= 0]
        notes.append("Revised data holds hindsight that no lag removes.")
    else:
        source = source.drop_target_relatives()
    groups, entities = source.groups, source.groups if entity else None

    # Decide on the initial rows only, so that later rows cannot change earlier predictions.
    initial_count = count_initial_rows(source.target, period, MIN_CLASS_SIZE)
    features, outcome, classes = source.encode_columns(
        initial_count,
        count_initial_rows(source.target, period, _MIN_EVENTS_FOR_LEAK_CHECK),
        find_latest_rows(period + 1, period, entities),
    )

    first, known_at = int(period[0]), period + timing.horizon - 1
    train_length = TRAIN_PERIODS.check(train_periods) or int(period[initial_count - 1]) + 1 - first
    if window == "rolling" and not train_periods:
        train_length *= 3
    schedule = make_refit_schedule(
        first,
        train_length,
        timing.horizon - 1,
        window=window or "expanding",
        refit_every=refit_every,
        growth=1,
    )
    folds, holdout = make_dated_folds(schedule, pd.DatetimeIndex(calendar), period, known_at, final)
    if not folds:
        raise InputError(
            f"The table has {format_count(len(calendar), 'date')} in {date}, and the first test "
            f"would follow {schedule.first_test:,} of them, with ten rows or more to train on. "
            "Give more dates, or set the number of training dates."
        )
    notes.append(
        f"Split by the dates in {date}" + (f", as a panel of {entity}." if entity else ".")
    )
    # Rows that recur on several dates form an entity, with or without an identifier.
    has_recurring_groups = bool((find_latest_rows(period + 1, period, groups) >= 0).any())
    subjects = groups if has_recurring_groups and (entity or not timing.is_time_series) else None
    last_classes, baselines = None, {}
    # Models read the current value of a lead's source, so the baseline must too, even if
    # overlapping outcomes are purged for longer than the lead.
    observed_at = period + lead - 1 if lead and horizon is None else known_at
    if not classes:
        baselines["last"] = predict_last_outcome(outcome, period, observed_at, subjects)
    elif has_recurring_groups or timing.is_time_series:
        last_rows = find_latest_rows(observed_at + 1, period, subjects)
        last_classes = np.where(last_rows >= 0, outcome.to_numpy()[last_rows], -1)
    return Task(
        name=str(source.target.name),
        features=features,
        target=outcome,
        classes=classes,
        folds=folds,
        dates=pd.DatetimeIndex(source.target.index),
        horizon=timing.horizon,
        fixed_baselines=baselines,
        notes=tuple(notes),
        seed=seed,
        period=period,
        known_at=known_at,
        entities=entities,
        families={name: name for name in features.columns},
        final=holdout,
        schedule=schedule,
        date_column=date,
        fold_groups=subjects,
        last_classes=last_classes,
        publication_lag=lag,
        is_time_series=timing.is_time_series,
        row_labels=source.row_labels,
        source=source.make_source(features),
    )


def _find_published_rows(
    period: np.ndarray, entities: np.ndarray | None, lag: int, *, is_time_series: bool
) -> np.ndarray:
    if entities is None and not is_time_series and (np.diff(period) == 0).any():
        raise InputError(
            "A publication lag needs one row per date, or per date and entity. This table has "
            "several: name the column that identifies the entity."
        )
    source = find_latest_rows(period + lag, period, entities)
    if (source >= 0).sum() < MIN_ROWS:
        raise InputError(f"A lag of {lag:,} dates leaves under {MIN_ROWS} rows. Shorten it.")
    return source
