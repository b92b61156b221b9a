"""The null model of a clustered table: independent rows from a unimodal distribution."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.clustering.derived_columns import compute_normal_scores, find_formulas
from finml_core.clustering.fit import Clusters
from finml_core.data.columns import get_cluster_codes
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.stats.correlation import compute_valid_correlation, standardize_columns
from finml_core.stats.dependence import demean, estimate_autocorrelation, has_date_effects
from finml_core.stats.inference import sample_row_indices

MAX_ROWS = 600
_MAX_DISCRETE_VALUES = 12  # distinct values up to which a column is a code or a count
_CANDIDATE_DEGREES_OF_FREEDOM = (np.inf, 12.0, 6.0, 4.0, 3.0)
_MAX_AUTOCORRELATION = 0.3  # between consecutive rows of a thinned series


@dataclass(frozen=True, eq=False)
class TableSample:
    points: pd.DataFrame  # nearly independent rows, in the coordinates of the clustering
    rows: np.ndarray  # their indices in the table
    notes: tuple[str, ...]


def sample_independent_rows(clusters: Clusters, rng: np.random.Generator) -> TableSample:
    """Select at most ``MAX_ROWS`` rows: one per entity, or well spaced dates of a time series."""
    structure, points = clusters.structure, clusters.space.points
    assert structure is not None
    rows, notes = np.flatnonzero(~structure.is_duplicate), []
    structure = structure.take_rows(rows)
    values = points.to_numpy(float)
    is_continuous = (
        points.iloc[sample_row_indices(len(points), 5000, 0)].nunique() > _MAX_DISCRETE_VALUES
    ).to_numpy()
    if structure.has_groups:
        selected = structure.sample_group_rows(rng)
        notes.append(
            f"The check uses one random row per entity: {format_count(len(selected), 'row')}."
        )
    elif structure.is_time_series and structure.periods is not None:
        selected = np.argsort(structure.periods)
        if (step := _choose_thinning_step(values[rows[selected]][:, is_continuous])) > 1:
            selected = selected[step // 2 :: step]
            notes.append(f"The columns are persistent, so the check uses one date in {step:,}.")
    else:
        selected = np.arange(len(rows))
        if len(rows) < len(points):
            notes.append("The check uses duplicate rows once.")
    if len(selected) > MAX_ROWS:
        notes.append(
            f"The check against noise uses a random {MAX_ROWS:,} of the {len(selected):,} rows."
        )
    selected = selected[sample_row_indices(len(selected), MAX_ROWS, rng)]
    sample = values[rows[selected]]

    groups, periods = get_cluster_codes(structure)
    if periods is not None and not structure.is_time_series and np.any(is_continuous):
        numbers = values[rows][:, is_continuous]
        numbers = numbers - numbers.mean(0)
        if has_date_effects(numbers, groups, periods):
            sample[:, is_continuous] += (demean(numbers, periods) - numbers)[selected]
            notes.append("The check removes each date's mean, which all its rows share.")
    return TableSample(pd.DataFrame(sample, columns=points.columns), rows[selected], tuple(notes))


def make_null_sampler(
    clusters: Clusters, sample: TableSample, rng: np.random.Generator
) -> tuple[Callable[[], np.ndarray], tuple[str, ...]]:
    """Make a sampler of unimodal tables with the margins and correlations of ``sample``.

    The draws come from a Student's t copula, Gaussian unless columns are extreme together.
    A copula would put a row in two categories at once, so the 0/1 columns of a category are drawn
    together from the table, and the rest given those. Nor does a copula keep a ratio or a total on
    its curved surface, so such a column takes its ranks from its formula.

    Returns
    -------
    tuple
        The sampler, and notes on the derived columns.
    """
    points = sample.points.to_numpy(float)
    row_count = len(points)
    ones = points * ((points == 0) | (points == 1)).all(0)
    is_category = ((ones.T @ ones == 0) & np.outer(ones.any(0), ones.any(0))).any(0)
    if is_category.all():
        raise InputError(
            "The check against noise needs a column of numbers. These are all categories."
        )
    is_number = ~is_category
    margins = np.column_stack(
        [make_unimodal(column) for column in np.sort(points[:, is_number], 0).T]
    )
    category_scores = standardize_columns(points[:, is_category])[0] * np.sqrt(row_count)
    inverse = np.linalg.pinv(category_scores.T @ category_scores / row_count, 1e-8, hermitian=True)

    assert clusters.table is not None
    raw = clusters.table.select_dtypes(float).iloc[sample.rows]
    raw = raw.loc[
        :, (raw.nunique() > _MAX_DISCRETE_VALUES) & raw.columns.isin(sample.points.columns)
    ]
    coordinates = sample.points.columns.get_indexer(raw.columns)
    formulas = find_formulas(raw.to_numpy(), rng) if raw.shape[1] > 1 else []
    base = np.delete(coordinates, [formula.column for formula in formulas])
    degrees_of_freedom = _fit_degrees_of_freedom(points[:, base], rng)

    def draw_copula(latent: np.ndarray, length: int) -> np.ndarray:
        cross_correlation = latent[np.ix_(is_category, is_number)]
        slopes, rows = inverse @ cross_correlation, rng.integers(row_count, size=length)
        conditional = latent[np.ix_(is_number, is_number)] - cross_correlation.T @ slopes
        variances, vectors = np.linalg.eigh(conditional)
        noise = rng.standard_normal((length, len(vectors))) * np.sqrt(variances.clip(min=1e-9))
        noise *= _draw_scales(degrees_of_freedom, length, rng)
        ranks = (category_scores[rows] @ slopes + noise @ vectors.T).argsort(0).argsort(0)
        values = np.take_along_axis(
            margins, np.sort(rng.integers(row_count, size=noise.shape), 0), 0
        )
        drawn = points[rows]
        drawn[:, is_number] = np.take_along_axis(values, ranks, 0)
        return drawn

    # Skew and ties attenuate a copula's correlations, so adjust the latent ones iteratively.
    latent = target = compute_valid_correlation(points)
    for _ in range(5):
        achieved = compute_valid_correlation(draw_copula(latent, 10 * MAX_ROWS))
        latent = (latent + target - achieved).clip(-1, 1)

    raw_quantiles = np.sort(raw.fillna(raw.median()).to_numpy(), axis=0)
    scaled_quantiles = np.sort(points[:, coordinates], axis=0)

    def draw_table() -> np.ndarray:
        drawn = draw_copula(latent, row_count)
        if not formulas:
            return drawn
        values = np.column_stack(
            [
                np.interp(drawn[:, coordinate], scaled_quantiles[:, index], raw_quantiles[:, index])
                for index, coordinate in enumerate(coordinates)
            ]
        )
        for formula in formulas:
            values[:, formula.column] = formula.simulate_column(values, rng)
            ranks = values[:, formula.column].argsort().argsort()
            coordinate = coordinates[formula.column]
            drawn[:, coordinate] = np.sort(drawn[:, coordinate])[ranks]
        return drawn

    derived = raw.columns[sorted(formula.column for formula in formulas)]
    note = f"Other columns determine {format_list(derived)}, and do so in the simulated tables too."
    return draw_table, (note,) if formulas else ()


def make_unimodal(ordered: np.ndarray) -> np.ndarray:
    """Return the nearest sorted values whose spacing narrows up to one mode and widens after it."""
    from scipy.optimize import isotonic_regression

    spacing = np.diff(ordered)
    if np.count_nonzero(spacing) < _MAX_DISCRETE_VALUES:
        return ordered
    candidates = []
    for mode in np.linspace(1, len(spacing) - 1, 25).astype(int):
        narrowing = isotonic_regression(spacing[:mode], increasing=False).x
        fitted = np.r_[0, narrowing, isotonic_regression(spacing[mode:]).x]
        candidates.append(ordered[0] + fitted.cumsum())
    return min(candidates, key=lambda values: np.abs(values - ordered).sum())


def _draw_scales(degrees_of_freedom: float, length: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the row factors that turn Gaussian rows into Student's t rows of the same variance."""
    if np.isinf(degrees_of_freedom):
        return np.ones((length, 1))
    return np.sqrt((degrees_of_freedom - 2) / rng.chisquare(degrees_of_freedom, (length, 1)))


def _fit_degrees_of_freedom(points: np.ndarray, rng: np.random.Generator) -> float:
    """Choose the t copula's degrees of freedom by how often columns are extreme together."""
    if points.shape[1] < 2:
        return np.inf
    row_count = len(points)
    variances, vectors = np.linalg.eigh(compute_valid_correlation(compute_normal_scores(points)))
    mixing = (vectors * np.sqrt(variances.clip(min=0))).T

    def measure_joint_tails(values: np.ndarray) -> float:
        return float(np.var(np.sum(compute_normal_scores(values) ** 2, axis=1)))

    def simulate_joint_tails(degrees_of_freedom: float) -> float:
        rows = rng.standard_normal((10 * row_count, len(mixing))) @ mixing
        rows *= _draw_scales(degrees_of_freedom, len(rows), rng)
        return float(np.mean([measure_joint_tails(part) for part in np.split(rows, 10)]))

    observed = measure_joint_tails(points)
    return min(
        _CANDIDATE_DEGREES_OF_FREEDOM,
        key=lambda degrees_of_freedom: abs(simulate_joint_tails(degrees_of_freedom) - observed),
    )


def _choose_thinning_step(series: np.ndarray) -> int:
    """Return the lag at which every column's AR(1) autocorrelation is negligible."""
    centred = series - series.mean(0)
    persistence = max(
        (estimate_autocorrelation(column[1:], column[:-1], len(column)) for column in centred.T),
        default=0.0,
    )
    if persistence <= _MAX_AUTOCORRELATION:
        return 1
    return min(int(np.ceil(np.log(_MAX_AUTOCORRELATION) / np.log(persistence))), len(series))
