"""Summary statistics of every column: moments, quartiles and a normality test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.columns import (
    ColumnSelection,
    Data,
    get_cluster_codes,
    has_variation,
    resolve_data_structure,
    select_columns,
)
from finml_core.data.structure import TableStructure
from finml_core.methods import NumberParameter
from finml_core.stats.dependence import (
    choose_mean_design,
    compute_autocorrelation,
    estimate_score_variance,
    is_persistent,
    standardize_series,
)

FENCE = NumberParameter(
    "fence",
    "Outlier fence, IQRs",
    1.5,
    1.0,
    5.0,
    0.5,
    "A value is an outlier if it lies this many interquartile ranges beyond a quartile.",
)
MIN_NORMALITY_VALUES = 8
_STATISTICS = [
    "count", "missing", "mean", "std", "min", "q1", "median", "q3", "max",
    "skewness", "kurtosis", "outliers", "p_normal",
]  # fmt: skip


def compute_box_statistics(values: np.ndarray, fence: float) -> dict[str, float]:
    """Compute quartiles, whiskers (the extremes inside the fences) and the outlier count."""
    low, q1, median, q3, high = np.quantile(np.sort(values), [0, 0.25, 0.5, 0.75, 1])
    margin = fence * (q3 - q1)
    inside = values[(values >= q1 - margin) & (values <= q3 + margin)]
    return {
        "min": low,
        "low_whisker": inside.min(initial=q1),
        "q1": q1,
        "median": median,
        "q3": q3,
        "high_whisker": inside.max(initial=q3),
        "max": high,
        "outliers": len(values) - len(inside),
    }


def _compute_moments(values: np.ndarray, *, dated: bool) -> dict[str, float]:
    """Compute mean, standard deviation, skewness, excess kurtosis and the Jarque–Bera test.

    If ``dated``, the test allows for autocorrelation (Lobato and Velasco 2004), which SciPy's
    ``jarque_bera`` does not. A non-stationary series is not tested.
    """
    size = len(values)
    statistics = {"mean": values.mean(), "std": values.std(ddof=1) if size > 1 else np.nan}
    statistics |= dict.fromkeys(["skewness", "kurtosis", "jarque_bera", "p_normal"], np.nan)
    if not has_variation(values):
        return statistics
    scores = standardize_series(values)
    squares = scores * scores
    skewness, kurtosis = squares @ scores / size, squares @ squares / size - 3
    statistics |= {"skewness": skewness, "kurtosis": kurtosis}
    if size < MIN_NORMALITY_VALUES or (dated and is_persistent(values)):
        return statistics
    autocorrelations = compute_autocorrelation(values)[1:] if dated else np.zeros(1)
    cubes = autocorrelations * autocorrelations * autocorrelations
    statistic = size * (
        skewness**2 / (6 * (1 + 2 * cubes.sum()))
        + kurtosis**2 / (24 * (1 + 2 * cubes @ autocorrelations))
    )
    # The tail of chi-square with two degrees of freedom is an exponential.
    return statistics | {"jarque_bera": statistic, "p_normal": np.exp(-statistic / 2)}


def describe_moments(column: ColumnSelection) -> dict[str, float]:
    """Compute one column's moments, with a normality test that allows for its structure.

    Duplicate rows are tested once. Where rows share an entity or a date, each moment's variance is
    multiplied by its design effect: the cluster-robust variance over that of independent rows.
    """
    values = column.frame.iloc[:, 0].dropna().to_numpy()
    tested = column.select_test_rows()
    sample = tested.frame.iloc[:, 0].to_numpy()
    statistics = test = _compute_moments(sample, dated=tested.dated)
    if len(sample) < len(values):
        statistics = _compute_moments(values, dated=False) | {
            key: test[key] for key in ("jarque_bera", "p_normal")
        }
    if tested.structure is None or np.isnan(test["p_normal"]):
        return statistics
    from scipy.special import fdtrc

    scores = standardize_series(sample)[:, None]
    design = choose_mean_design(scores, *get_cluster_codes(tested.structure))
    if design is None:
        return statistics | {"jarque_bera": np.nan, "p_normal": np.nan}
    statistic, degrees_of_freedom, squares = 0.0, np.inf, scores * scores
    for hermite, variance in (((squares - 3) * scores, 6), ((squares - 6) * squares + 3, 24)):
        centred = hermite - hermite.mean()
        clustered = estimate_score_variance(centred, np.ones_like(centred), design)
        design_effect = max(clustered.trace / max(np.sum(centred**2), 1e-300), 1)
        statistic += len(sample) * hermite.mean() ** 2 / (variance * design_effect)
        degrees_of_freedom = min(degrees_of_freedom, clustered.degrees_of_freedom)
    return statistics | {
        "jarque_bera": statistic,
        "p_normal": fdtrc(2, degrees_of_freedom, statistic / 2),
    }


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """Summary statistics, with a row per column in one of three tables.

    Attributes
    ----------
    numbers
        Counts, moments, quartiles, ``outliers`` by the IQR rule, and the Jarque–Bera p-value
        ``p_normal``. ``kurtosis`` is excess kurtosis.
    categories
        ``count``, ``missing``, ``distinct``, the mode ``commonest`` and its ``share``.
    dates
        ``count``, ``missing``, ``distinct``, ``first`` and ``last``.
    rows
        Number of rows.
    missing_share
        Share of all cells that are missing.
    unit
        Unit of ``numbers``: "returns", "changes", "prices" or "values".
    notes
        Caveats for display.
    """

    numbers: pd.DataFrame
    categories: pd.DataFrame
    dates: pd.DataFrame
    rows: int
    missing_share: float
    unit: str
    notes: tuple[str, ...] = ()


def describe_columns(
    data: Data, *, of: str | None = None, structure: TableStructure | None = None
) -> ColumnSummary:
    """Summarise each column over its non-missing values.

    Parameters
    ----------
    data
        A market or a table.
    of
        "returns" (simple returns, or first differences of levels and dated tables) or "values".
        None is "returns" for a market and "values" for a table.
    structure
        From ``infer_structure``. None infers a table's entities, dates and duplicate rows.

    Returns
    -------
    ColumnSummary
        Whole-period statistics per period, not annualised.

    Examples
    --------
    >>> import finml_core as fm
    >>> summary = fm.describe_columns(fm.load_table("german_credit"))
    >>> float(summary.numbers.loc["age_in_years", "median"])
    33.0
    """
    columns = select_columns(data, of=of, structure=resolve_data_structure(data, structure))
    rows = len(columns.frame)
    numbers, categories, dates = {}, {}, {}
    for name, column in columns.frame.items():
        present = int(column.count())
        row: dict[str, Any] = {"count": present, "missing": rows - present}
        if column.dtype.kind == "f":
            values = column.to_numpy()
            values = values[~np.isnan(values)]
            if present:
                row |= compute_box_statistics(values, FENCE.check(None))
                row |= (
                    _compute_moments(values, dated=columns.dated)
                    if columns.structure is None
                    else describe_moments(replace(columns, frame=column.to_frame()))
                )
            numbers[name] = row
        elif column.dtype.kind == "M":
            span = {"distinct": column.nunique(), "first": column.min(), "last": column.max()}
            dates[name] = row | span
        else:
            categories[name] = row | _describe_mode(column)
    missing = sum(row["missing"] for part in (numbers, categories, dates) for row in part.values())
    return ColumnSummary(
        pd.DataFrame.from_dict(numbers, orient="index").reindex(columns=_STATISTICS),
        pd.DataFrame.from_dict(categories, orient="index"),
        pd.DataFrame.from_dict(dates, orient="index"),
        rows,
        missing / max(columns.frame.size, 1),
        columns.unit,
    )


def _describe_mode(column: pd.Series) -> dict[str, Any]:
    counts = column.value_counts(sort=False)
    if not counts.any():
        return {"distinct": 0, "commonest": None, "share": np.nan}
    return {
        "distinct": np.count_nonzero(counts),
        "commonest": str(counts.idxmax()),
        "share": counts.max() / counts.sum(),
    }
