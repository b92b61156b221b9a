"""Correlations of columns, with tests that allow for dependent rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data.columns import (
    ColumnSelection,
    Data,
    get_cluster_codes,
    has_variation,
    infer_layout,
    resolve_data_structure,
    select_columns,
    select_pair,
)
from finml_core.data.market import Market
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import ChoiceParameter
from finml_core.stats.correlation import compute_correlation_matrix
from finml_core.stats.dependence import (
    Basis,
    choose_design,
    compute_p_value,
    estimate_score_variance,
    estimate_series_decay,
    estimate_variance,
    is_persistent,
    standardize_series,
)
from finml_core.stats.inference import ALPHA, TTestResult, estimate_mean_har

MEASURE = ChoiceParameter(
    "measure",
    "Correlation",
    "pearson",
    {"pearson": "Pearson", "spearman": "Spearman"},
    "Spearman's correlates the ranks, so outliers and curvature count for little.",
)
MAX_SCATTER_POINTS = 1000
_EXTREME_POINT_COUNT = 200
_MIN_ROWS = 5
_MAX_TESTED_PAIRS = 10
_MAX_TESTED_ROWS = 1_000_000  # over all candidate pairs


@dataclass(frozen=True)
class CorrelationEstimate:
    """A correlation with its 95% confidence interval.

    Attributes
    ----------
    x, y
        Names of the two columns.
    value
        The correlation over all complete rows.
    low, high, p_value
        The interval and the two-sided p-value. NaN if both series are persistent.
    rows
        Number of complete rows.
    of_changes
        Correlation of the first differences if both series are persistent, otherwise None.
    basis
        What the interval and p-value use: "rows", "within dates", "within entities" or "changes".
    basis_value
        The correlation on that basis. None for "rows".
    """

    x: str
    y: str
    value: float
    low: float
    high: float
    p_value: float
    rows: int
    of_changes: float | None
    basis: Basis = "rows"
    basis_value: float | None = None


@dataclass(frozen=True, eq=False)
class ColumnRelation:
    """Correlation, regression line and scatter points of two columns.

    Attributes
    ----------
    correlation
        The estimate and its test.
    unit, measure
        The columns' unit, and "pearson" or "spearman".
    points
        ``x``, ``y`` and ``extreme`` by row. Above 1,000 rows, the extremes and a random sample.
    slope, intercept
        Least-squares fit of ``y`` on ``x``, over all complete rows.
    notes
        Counts the incomplete rows.
    """

    correlation: CorrelationEstimate
    unit: str
    measure: str
    points: pd.DataFrame
    slope: float
    intercept: float
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CorrelationMatrix:
    """Pairwise correlations of the numeric columns.

    Attributes
    ----------
    matrix
        Columns × columns. A market's assets are ordered by sector.
    unit, measure
        The columns' unit, and "pearson" or "spearman".
    pairs, mean
        Number of pairs with a correlation, and their mean correlation.
    strongest
        The pair with the largest |r| × √rows, or in a panel the lowest p-value.
    p_value
        That pair's p-value, with Bonferroni's correction for ``pairs``.
    notes
        Columns without any correlation.
    """

    matrix: pd.DataFrame
    unit: str
    measure: str
    pairs: int
    mean: float
    strongest: CorrelationEstimate
    p_value: float
    notes: tuple[str, ...] = ()


def relate_columns(
    data: Data,
    x: str,
    y: str,
    *,
    of: str | None = None,
    measure: str = "pearson",
    structure: TableStructure | None = None,
    seed: int = 0,
) -> ColumnRelation:
    """Correlate two columns over the rows that have both, and fit a line.

    The interval allows for heteroskedasticity, serial dependence, and rows that share an entity or
    a date.

    Parameters
    ----------
    data
        A market or a table.
    x, y
        Names of two assets or numeric columns.
    of, structure
        As in ``describe_columns``.
    measure
        "pearson" or "spearman".
    seed
        Seed of the sample of scatter points.

    Returns
    -------
    ColumnRelation
        The whole-period correlation with its test, and at most 1,000 scatter points.

    Examples
    --------
    >>> import finml_core as fm
    >>> relation = fm.relate_columns(fm.load_sample("us_stocks"), "XOM", "CVX")
    >>> round(relation.correlation.value, 1)
    0.8
    """
    measure = MEASURE.check(measure)
    pair = select_pair(data, x, y, of=of, structure=structure)
    rows = pair.require_numeric_rows("A correlation", min_rows=_MIN_ROWS)
    x_values, y_values = rows.to_numpy().T
    first, second = standardize_series(x_values), standardize_series(y_values)
    slope = float(np.mean(first * second) * y_values.std() / x_values.std())

    shown_indices, is_extreme = np.arange(len(rows)), np.zeros(len(rows), dtype=bool)
    if len(rows) > MAX_SCATTER_POINTS:
        # The sum and the difference are the principal axes, so this is Mahalanobis distance.
        axes = first + second, first - second
        distance = sum(axis**2 / max(axis.var(), 1e-12) for axis in axes)
        is_extreme[np.argpartition(distance, -_EXTREME_POINT_COUNT)[-_EXTREME_POINT_COUNT:]] = True
        is_extreme[[x_values.argmin(), x_values.argmax(), y_values.argmin(), y_values.argmax()]] = (
            True
        )
        rng = np.random.default_rng(seed)
        sampled_indices = rng.choice(
            shown_indices[~is_extreme], MAX_SCATTER_POINTS - is_extreme.sum(), replace=False
        )
        shown_indices = np.sort(np.r_[shown_indices[is_extreme], sampled_indices])
    return ColumnRelation(
        _test_correlation(pair, measure),
        pair.unit,
        measure,
        rows.iloc[shown_indices]
        .set_axis(["x", "y"], axis=1)
        .assign(extreme=is_extreme[shown_indices]),
        slope,
        float(y_values.mean() - slope * x_values.mean()),
        pair.describe_dropped_rows(len(rows)),
    )


def correlate_columns(
    data: Data,
    *,
    of: str | None = None,
    measure: str = "pearson",
    structure: TableStructure | None = None,
) -> CorrelationMatrix:
    """Correlate every pair of numeric columns, each over the rows that both have.

    Parameters
    ----------
    data
        A market or a table.
    of, structure
        As in ``describe_columns``.
    measure
        "pearson" or "spearman".

    Returns
    -------
    CorrelationMatrix
        The whole-period matrix, and a corrected test of its most significant pair.
    """
    measure = MEASURE.check(measure)
    structure = resolve_data_structure(data, structure)
    columns = select_columns(
        data, infer_layout(data, structure).numbers, of=of, structure=structure
    )
    frame = columns.frame
    matrix = compute_correlation_matrix(
        frame.rank() if measure == "spearman" else frame, min_overlap=_MIN_ROWS
    )
    upper = np.triu(matrix.notna(), 1)
    if not upper.any():
        raise InputError(
            f"Correlations need two columns of numbers that vary over {_MIN_ROWS} shared rows. "
            f"The columns of numbers here: {format_list(frame.columns) or 'none'}."
        )
    # Weight by the overlap, or pairs with few shared rows would rank first.
    present = frame.notna().to_numpy(dtype=np.float32)
    z_scores = np.where(upper, matrix.abs() * np.sqrt(present.T @ present), -1)
    pairs = int(upper.sum())
    # In a panel, the largest correlation may be that of two persistent, unrelated columns.
    is_clustered = structure is not None and (
        structure.has_groups or (structure.date is not None and not columns.dated)
    )
    limit = np.clip(_MAX_TESTED_ROWS // len(frame), 1, _MAX_TESTED_PAIRS) if is_clustered else 1
    ranked = np.argsort(-z_scores, axis=None, kind="stable") if limit > 1 else [z_scores.argmax()]
    candidates = [
        _test_correlation(replace(columns, frame=frame.iloc[:, list(indices)]), measure)
        for indices in zip(
            *np.unravel_index(ranked[: min(pairs, limit)], z_scores.shape), strict=True
        )
    ]
    strongest = min(candidates, key=lambda pair: np.nan_to_num(pair.p_value, nan=2))

    is_usable = upper.any(0) | upper.any(1)
    omission_note = (
        f"No correlations for {format_list(frame.columns[~is_usable])}: constant, or too few rows."
    )
    order = frame.columns[is_usable]
    if isinstance(data, Market) and data.sectors is not None:
        order = data.sectors[order].sort_values(kind="stable").index
    return CorrelationMatrix(
        matrix.loc[order, order],
        columns.unit,
        measure,
        pairs,
        float(matrix.to_numpy()[upper].mean()),
        strongest,
        float(np.minimum(strongest.p_value * pairs, 1)),
        () if is_usable.all() else (omission_note,),
    )


def _test_correlation(pair: ColumnSelection, measure: str) -> CorrelationEstimate:
    rows = pair.require_numeric_rows("A correlation", min_rows=_MIN_ROWS)
    x, y = rows.columns
    first, second = _standardize_pair(rows, measure)
    value = float(np.clip(np.mean(first * second), -1, 1))
    result = CorrelationEstimate(x, y, value, np.nan, np.nan, np.nan, len(rows), None)
    tested = pair.select_test_rows()
    if not all(map(has_variation, tested.frame.to_numpy().T)):
        return result
    if tested.dated or len(tested.frame) < len(rows):
        first, second = _standardize_pair(tested.frame, measure)
    if tested.dated and is_persistent(first) and is_persistent(second):
        changes = tested.frame.diff().iloc[1:]
        changes = changes.rank() if measure == "spearman" else changes
        return replace(
            result, of_changes=float(compute_correlation_matrix(changes).to_numpy()[0, 1])
        )
    if 1 - abs(value) < 1e-12:
        return replace(result, low=value, high=value, p_value=0.0)

    size = len(first)
    z, influence = _compute_influence(first, second)
    # The robust error is often too small on skewed or sparse data, so the classical test must
    # reject too.
    classical = TTestResult(z, 1 / np.sqrt(size - 3), np.inf)
    score_p_value = 0.0
    if tested.structure is not None:
        design = choose_design(
            first[:, None], second[:, None], *get_cluster_codes(tested.structure)
        )
        if design is None:
            return result
        if design.basis != "rows":
            z, influence = _compute_influence(
                *(standardize_series(v[:, 0]) for v in design.features)
            )
            result = replace(result, basis=design.basis, basis_value=float(np.tanh(z)))
            classical = replace(classical, mean=z)
        variance = estimate_score_variance(influence[:, None], np.ones((len(influence), 1)), design)
        robust = TTestResult(
            z, np.sqrt(variance.trace) / len(influence), variance.degrees_of_freedom
        )
        # With few clusters, the error evaluated at the estimate is too small under the null.
        total = design.features[0].T @ design.features[1]
        score_p_value = compute_p_value(total, estimate_variance(design))
    else:
        # High-leverage rows shrink their own residuals, so inflate them as HC3 does.
        leverage = np.maximum(first**2, second**2) / size + 1 / size
        influence /= np.maximum(1 - leverage, 1 / size)
        if tested.dated:
            robust = replace(estimate_mean_har(influence), mean=z)
            # Bartlett's variance for two unrelated AR(1) series.
            decay = estimate_series_decay(first) * estimate_series_decay(second)
            classical = replace(
                classical,
                standard_error=classical.standard_error * np.sqrt((1 + decay) / (1 - decay)),
            )
        else:
            robust = TTestResult(z, influence.std() / np.sqrt(size), size - 2)
    p_value = max(robust.p_value, classical.p_value, score_p_value)
    margin = max(robust.margin, classical.margin, abs(z) if p_value > ALPHA else 0)
    low, high = np.tanh([z - margin, z + margin]).tolist()
    return replace(result, low=low, high=high, p_value=p_value)


def _standardize_pair(rows: pd.DataFrame, measure: str) -> tuple[np.ndarray, np.ndarray]:
    first, second = (rows.rank() if measure == "spearman" else rows).to_numpy().T
    return standardize_series(first), standardize_series(second)


def _compute_influence(first: np.ndarray, second: np.ndarray) -> tuple[float, np.ndarray]:
    """Return Fisher's z of two standardised columns, and each row's influence on it."""
    value = np.clip(np.mean(first * second), -1 + 1e-12, 1 - 1e-12)
    influence = (first * second - value * (first**2 + second**2) / 2) / (1 - value**2)
    return float(np.arctanh(value)), influence
