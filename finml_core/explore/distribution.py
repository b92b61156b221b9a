"""Histogram, box plot and normal Q-Q plot of one column, and box plots by group."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data.columns import (
    ColumnSelection,
    Data,
    resolve_data_structure,
    select_columns,
    select_pair,
)
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.explore.binning import bin_column
from finml_core.explore.counts import CrossTab, cross_tabulate
from finml_core.explore.summary import (
    FENCE,
    MIN_NORMALITY_VALUES,
    compute_box_statistics,
    describe_moments,
)
from finml_core.formatting import format_count
from finml_core.methods import BooleanParameter
from finml_core.stats.dependence import is_persistent

LOG = BooleanParameter("log", "Logarithm", False, "Base 10. It draws in a long right tail.")
_MAX_BINS = 80
_MAX_POINTS = 300


@dataclass(frozen=True, eq=False)
class BoxPlots:
    """Box-plot statistics of one column.

    Attributes
    ----------
    column, unit
        The column's name and unit.
    log
        Whether the values are base-10 logarithms.
    fence
        Distance of the fences from the quartiles, in interquartile ranges.
    table
        By box: ``count``, quartiles, whiskers, extremes and the number of ``outliers``.
    outliers
        By box, the outliers with their row labels, thinned to at most 300.
    """

    column: str
    unit: str
    log: bool
    fence: float
    table: pd.DataFrame
    outliers: dict[str, pd.Series]


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distribution of one column, beside a normal one with its mean and variance.

    Attributes
    ----------
    boxes
        One box plot.
    statistics
        ``mean``, ``std``, ``skewness``, excess ``kurtosis``, ``jarque_bera`` and ``p_normal``.
    histogram
        By bin: ``left``, ``right``, ``count``, and the expected count ``normal``.
    out_of_range_count
        Number of values outside the histogram's range.
    quantiles
        Points of the Q-Q plot: the standard normal ``score``, ``observed`` and ``normal``.
    normal_outlier_share
        Share of a normal distribution that lies outside the fences.
    is_persistent
        Whether the series trends or drifts, so that normality was not tested.
    notes
        Counts the values that the logarithm drops.
    """

    boxes: BoxPlots
    statistics: pd.Series
    histogram: pd.DataFrame
    out_of_range_count: int
    quantiles: pd.DataFrame
    normal_outlier_share: float
    is_persistent: bool
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class GroupComparison:
    """The distribution of one column by group.

    Attributes
    ----------
    boxes
        One box plot per group.
    by
        Name of the grouping column.
    test
        Contingency table of the groups against the column's quartiles.
    notes
        What was pooled or dropped.
    """

    boxes: BoxPlots
    by: str
    test: CrossTab
    notes: tuple[str, ...] = ()


def describe_distribution(
    data: Data,
    column: str,
    *,
    of: str | None = None,
    fence: float = 1.5,
    log: bool = False,
    structure: TableStructure | None = None,
) -> Distribution:
    """Compare a column with the normal distribution of the same mean and variance.

    Parameters
    ----------
    data, column
        A market and an asset, or a table and a numeric column.
    of, structure
        As in ``describe_columns``.
    fence
        Values more than this many interquartile ranges beyond a quartile are outliers.
    log
        Use base-10 logarithms, and drop values that are not positive.

    Returns
    -------
    Distribution
        Whole-period moments, histogram, box plot and Q-Q plot, in the column's units.

    Examples
    --------
    >>> import finml_core as fm
    >>> distribution = fm.describe_distribution(fm.load_sample("us_stocks"), "JPM")
    >>> bool(distribution.statistics["kurtosis"] > 3)
    True
    """
    from scipy.special import ndtr, ndtri

    fence = FENCE.check(fence)
    columns = select_columns(
        data, [column], of=of, structure=resolve_data_structure(data, structure)
    )
    series, notes = _select_values(columns, log)
    values = series.to_numpy()
    frame = columns.frame.where(columns.frame > 0).transform(np.log10) if log else columns.frame
    statistics = pd.Series(describe_moments(replace(columns, frame=frame)))
    boxes = _summarize_boxes({str(series.name): series}, columns, fence, log)

    ordered = np.sort(values)
    edges = _choose_bin_edges(ordered, boxes.table.iloc[0])
    counts = np.histogram(ordered, edges)[0]
    normal = np.diff(ndtr((edges - statistics["mean"]) / statistics["std"])) * len(values)
    histogram = {"left": edges[:-1], "right": edges[1:], "count": counts, "normal": normal}

    ranks = np.arange(len(values))
    if len(values) > _MAX_POINTS:
        # Even steps in normal scores retain every point of the tails.
        min_score = ndtri(0.5 / len(values))
        shares = ndtr(np.linspace(min_score, -min_score, _MAX_POINTS))
        ranks = np.unique((shares * len(values)).astype(int))
    scores = ndtri((ranks + 0.5) / len(values))
    fitted = statistics["mean"] + statistics["std"] * scores
    return Distribution(
        boxes,
        statistics,
        pd.DataFrame(histogram),
        len(values) - int(counts.sum()),
        pd.DataFrame({"score": scores, "observed": ordered[ranks], "normal": fitted}),
        float(2 * ndtr(ndtri(0.25) * (1 + 2 * fence))),
        is_persistent(values) if columns.dated else _is_untestable(statistics, len(values)),
        notes,
    )


def compare_groups(
    data: Data,
    column: str,
    by: str,
    *,
    of: str | None = None,
    fence: float = 1.5,
    log: bool = False,
    structure: TableStructure | None = None,
    seed: int = 0,
) -> GroupComparison:
    """Compute a box plot of one column per group, and test whether the groups differ.

    Parameters
    ----------
    data, column
        A market and an asset, or a table and a numeric column.
    by
        The grouping column. Numbers are binned into quartiles.
    of, structure
        As in ``describe_columns``.
    fence, log
        As in ``describe_distribution``.
    seed
        As in ``cross_tabulate``.

    Returns
    -------
    GroupComparison
        Box plots in the column's units, and a chi-square test on its quartiles.
    """
    structure = resolve_data_structure(data, structure)
    pair = select_pair(data, column, by, of=of, structure=structure)
    rows = pair.drop_incomplete_rows("A comparison of groups", min_rows=3)
    groups = bin_column(rows.iloc[:, 1], "quarters")
    columns = ColumnSelection(rows.iloc[:, :1], pair.dated, pair.unit)
    series, notes = _select_values(columns, log)
    is_included = rows.iloc[:, 0].to_numpy() > 0 if log else slice(None)
    grouped = series.groupby(pd.CategoricalIndex(groups.labels[is_included]), observed=True)
    parts = {str(name): part for name, part in grouped}
    test = cross_tabulate(data, by, column, of=of, bins="quarters", structure=structure, seed=seed)
    boxes = _summarize_boxes(parts, columns, FENCE.check(fence), log)
    return GroupComparison(boxes, str(by), test, (*notes, *groups.notes))


def _is_untestable(statistics: pd.Series, size: int) -> bool:
    """Return whether a panel's common trend prevented the normality test."""
    return bool(np.isnan(statistics["p_normal"]) and size >= 2 * MIN_NORMALITY_VALUES)


def _select_values(columns: ColumnSelection, log: bool) -> tuple[pd.Series, tuple[str, ...]]:
    series = columns.require_numeric_rows("A distribution", min_rows=3).iloc[:, 0]
    if not log:
        return series, ()
    positive = series[series > 0]
    if len(positive) < 3 or positive.min() == positive.max():
        raise InputError(
            f"A logarithm needs at least 3 positive values, not all alike. {series.name} has "
            f"{format_count(len(positive), 'positive value')}. Turn the logarithm off."
        )
    dropped_count = len(series) - len(positive)
    note = (
        f"The logarithm of {series.name} leaves out "
        f"{format_count(dropped_count, 'value')} of zero or less."
    )
    return np.log10(positive), (note,) if dropped_count else ()


def _summarize_boxes(
    parts: dict[str, pd.Series], columns: ColumnSelection, fence: float, log: bool
) -> BoxPlots:
    rows, outliers = {}, {}
    for name, part in parts.items():
        row = rows[name] = {"count": len(part), **compute_box_statistics(part.to_numpy(), fence)}
        outside = part[(part < row["low_whisker"]) | (part > row["high_whisker"])].sort_values()
        if len(outside) > _MAX_POINTS:
            # Thin by value rather than by rank, which retains isolated outliers.
            steps = np.linspace(outside.iloc[0], outside.iloc[-1], _MAX_POINTS)
            outside = outside.iloc[np.unique(outside.searchsorted(steps))]
        outliers[name] = outside
    table = pd.DataFrame.from_dict(rows, orient="index")
    return BoxPlots(columns.frame.columns[0], columns.unit, log, fence, table, outliers)


def _choose_bin_edges(ordered: np.ndarray, quartiles: pd.Series) -> np.ndarray:
    """Return Freedman–Diaconis bin edges, over a range that excludes extreme outliers."""
    size, iqr = len(ordered), quartiles["q3"] - quartiles["q1"]
    tail = -(-size // 100)
    low = max(ordered[0], min(ordered[tail], quartiles["q1"] - 4 * iqr))
    high = min(ordered[-1], max(ordered[-1 - tail], quartiles["q3"] + 4 * iqr))
    if low == high:
        low, high = ordered[0], ordered[-1]
    bin_estimate = (high - low) * size ** (1 / 3) / (2 * iqr) if iqr else np.sqrt(size)
    bins = int(np.clip(bin_estimate, 5, _MAX_BINS))
    if high - low > 1e6 or np.any(ordered != ordered.round()):
        return np.linspace(low, high, bins + 1)
    # For integer data, use an integer width so that every bin covers equally many values.
    width = max(1, round((high - low) / bins))
    return np.arange(np.floor(low) - 0.5, high + width, width)
