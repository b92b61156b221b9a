"""Find an integer column that counts periods (1, 2, 3, ...) in a table without dates."""

import re

import numpy as np

from finml_core.data.duplicates import EncodedColumn, combine_codes
from finml_core.data.entities import find_panel_entity, has_identifier_name
from finml_core.data.table_index import MAX_PERIOD_NUMBER

_PERIOD_NAME = re.compile(
    r"(t|time|period[eo]?|período|période|wave|round|step|timestep|date|day|week|month|quarter|qtr"
    r"|year|zeit|temps|tiempo)([\W_]?(id|idx|index|no|nr|num|number|step|period))?",
    re.IGNORECASE,
)
_MIN_PANEL_PERIODS, _MIN_SERIES_PERIODS = 5, 40
_MAX_ROWS, _MAX_COLUMNS = 5000, 40  # on which autocorrelation is measured
_LONG_LAG = 8


def find_panel_counter(columns: list[EncodedColumn], entity: str | None) -> str | None:
    """Name a counter that forms a unique, crossed key with ``entity``, or with any column if None.

    Entities can be numbered too, so a name or a type must tell the two columns apart.
    """
    counters = sorted(filter(_is_counter, columns), key=lambda column: not _has_period_name(column))
    for counter in counters[:_MAX_COLUMNS]:
        period_count, row_count = len(counter.counts), len(counter.codes)
        is_named = _has_period_name(counter)
        if counter.name == entity or (has_identifier_name(counter) and not is_named):
            continue
        min_coverage = 0.3 if is_named else 0.9  # of all pairs of entity and period
        candidates = [
            column
            for column in columns
            if column is not counter
            and (column.name == entity if entity else not _has_period_name(column))
            and (is_named or entity or column.levels is None or has_identifier_name(column))
            and min_coverage <= row_count / max(period_count * len(column.counts), 1) <= 1.05
        ]
        if candidates and find_panel_entity(candidates, counter.codes):
            return counter.name
    return None


def find_series_counter(columns: list[EncodedColumn], *, is_named: bool) -> str | None:
    """Name a counter with one row per value, in whose order other columns are autocorrelated.

    ``is_named`` selects the counters with, or without, the name of a period. A name lowers the
    number of autocorrelated columns that is required from two to one.
    """
    for counter in columns:
        if (
            _has_period_name(counter) != is_named
            or len(counter.codes) < _MIN_SERIES_PERIODS
            or counter.counts.max(initial=0) != 1
            or not _is_counter(counter)
        ):
            continue
        rows = np.argsort(counter.codes)[:_MAX_ROWS]
        others = [column.take_rows(rows) for column in columns if column is not counter]
        sort_groups = _find_sort_groups(others)
        numeric = [c for c in others if c.levels is not None and len(c.levels) > 2][:_MAX_COLUMNS]
        max_trend = 1.0 if is_named else 0.98
        count = sum(_is_autocorrelated(c.codes, sort_groups, max_trend) for c in numeric)
        if count >= (1 if is_named else max(2, len(numeric) / 4)):
            return counter.name
    return None


def _has_period_name(column: EncodedColumn) -> bool:
    return bool(_PERIOD_NAME.fullmatch(column.name.strip()))


def _is_counter(column: EncodedColumn) -> bool:
    """Whether the values are non-negative integers, mostly consecutive, and none is missing."""
    levels = column.levels
    return bool(
        levels is not None
        and len(levels) >= _MIN_PANEL_PERIODS
        and 0 <= levels[0] <= levels[-1] <= min(MAX_PERIOD_NUMBER, levels[0] + 2 * len(levels))
        and column.is_integer
        and column.codes.min() >= 0
    )


def _find_sort_groups(columns: list[EncodedColumn]) -> np.ndarray:
    """Combine the categories whose rows are contiguous, as in a table sorted by its class."""
    keys = [np.zeros(len(columns[0].codes), int)] if columns else [np.zeros(0, int)]
    for column in columns:
        run_count = np.count_nonzero(np.diff(column.codes)) + 1
        is_category = run_count <= len(column.codes) / _LONG_LAG
        if is_category and run_count == len(np.unique(column.codes)):
            keys.append(column.codes)
    return combine_codes(*keys)


def _is_autocorrelated(codes: np.ndarray, sort_groups: np.ndarray, max_trend: float) -> bool:
    """Whether ranks have an autocorrelation above 0.5 that sorting the table does not explain.

    A column that is correlated with the sort key is a trend plus independent noise, so its
    differences are as large at lag 1 as at ``_LONG_LAG``. Those of a time series grow with the lag.
    ``max_trend`` is the largest accepted correlation with the row order.
    """
    values, sort_groups = codes[codes >= 0].astype(float), sort_groups[codes >= 0]
    steps = np.diff(values)
    directions = np.sign(steps[steps != 0])
    # A sort key, or a function of one, seldom changes direction.
    if len(directions) < 20 or np.mean(np.diff(directions) != 0) < 0.1:
        return False
    if abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) > max_trend:
        return False
    short, long = (
        (values[lag:] - values[:-lag])[sort_groups[lag:] == sort_groups[:-lag]] ** 2
        for lag in (1, _LONG_LAG)
    )
    if len(long) < 20 or short.mean() >= min(values.var(), 0.55 * long.mean()):
        return False
    # The medians ignore the few jumps between classes that no column names.
    return bool(np.median(short) <= 0.45 * np.median(long))
