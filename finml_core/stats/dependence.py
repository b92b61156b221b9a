"""Autocorrelation, and cluster-robust inference for rows that share an entity or a date.

Errors are clustered by entity and by block of consecutive dates (Cameron, Gelbach and Miller
2011). A dimension with too few independent clusters to estimate a variance is removed from the
data instead, by demeaning or differencing, and ``Design.basis`` says so.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from finml_core.stats.linalg import compute_top_eigenpairs

type Basis = Literal["rows", "within dates", "within entities", "changes"]

MIN_ENTITIES = 8  # with fewer, a panel is treated as several time series
_MIN_BLOCKS = 5
_VON_NEUMANN_BLOCKS = 100
_SIGN_FLIPS = 59
_PRETEST_LEVEL = 0.1
_MAX_FLIPPED_VALUES = 400_000


@dataclass(frozen=True, eq=False)
class Design:
    """Centred features of the tested columns, and the clusters of their rows."""

    features: tuple[np.ndarray, ...]  # rows × features, one array per column
    groups: np.ndarray | None
    blocks: np.ndarray | None
    basis: Basis = "rows"


@dataclass(frozen=True)
class ClusteredVariance:
    """Covariance matrix of a sum of score vectors, in the terms that a test needs."""

    trace: float
    degrees_of_freedom: float  # of the estimate
    dimension: float  # Satterthwaite's effective number of independent components


def choose_design(
    first: np.ndarray, second: np.ndarray, groups: np.ndarray | None, periods: np.ndarray | None
) -> Design | None:
    """Choose how to test the association of two columns.

    Parameters
    ----------
    first, second
        Centred features, rows × features.
    groups, periods
        Codes per row, as ``get_cluster_codes`` returns them.

    Returns
    -------
    Design or None
        None if both columns are persistent and one varies only over time.
    """
    features = (first, second)
    if groups is not None and groups.max() + 1 < MIN_ENTITIES:
        residuals = tuple(demean(values, groups) for values in features)
        if all(map(_has_residual_variance, residuals, features, strict=True)):
            if all(has_group_effects(values, groups) for values in features):
                return _build_time_series_design(residuals, groups, periods, "within entities")
            return _build_time_series_design(features, groups, periods, "rows")
        if not all(has_group_effects(values, groups) for values in features):
            groups = None
    if periods is None or not all(has_date_effects(values, groups, periods) for values in features):
        return Design(features, groups, None)
    if (blocks := _choose_blocks(features, periods)) is not None:
        return Design(features, groups, blocks)
    residuals = tuple(demean(values, periods) for values in features)
    if not all(map(_has_residual_variance, residuals, features, strict=True)):
        return None
    blocks = periods if periods.max() + 1 >= 4 * _MIN_BLOCKS else None
    return Design(residuals, groups, blocks, "within dates")


def choose_mean_design(
    values: np.ndarray, groups: np.ndarray | None, periods: np.ndarray | None
) -> Design | None:
    """Choose the clusters for the means of centred ``values``. None if they trend over time."""
    has_few_entities = groups is not None and groups.max() + 1 < MIN_ENTITIES
    if groups is not None and has_few_entities and not has_group_effects(values, groups):
        groups = None
    if periods is None or not (has_few_entities or has_date_effects(values, groups, periods)):
        return Design((values,), groups, None)
    blocks = _choose_blocks((values,), periods)
    return None if blocks is None else Design((values,), groups, blocks)


def estimate_variance(design: Design) -> ClusteredVariance:
    """Estimate the variance of the summed features, or summed outer products of two sets."""
    first, *others = design.features
    second = others[0] if others else np.ones((len(first), 1))
    return estimate_score_variance(first, second, design)


def estimate_score_variance(
    first: np.ndarray, second: np.ndarray, design: Design
) -> ClusteredVariance:
    """Estimate the variance of the sum over rows of the outer product of two score arrays.

    Each cluster's sum is inflated for its leverage, as in the jackknife estimator CR3.
    """
    mean = (first.T @ second).ravel() / len(first)
    squares = [np.einsum("ij,ij->i", values, values) for values in design.features]
    row_leverage = np.mean([values / max(values.sum(), 1e-300) for values in squares], axis=0)

    def estimate_one_way(codes: np.ndarray) -> ClusteredVariance:
        sums = np.hstack([sum_by(second * column[:, None], codes) for column in first.T])
        leverage = np.bincount(codes, row_leverage)
        sums -= np.outer(np.bincount(codes), mean)
        sums /= np.maximum(1 - leverage, 1 / len(first))[:, None]
        norms = np.einsum("ij,ij->i", sums, sums)
        # Products of distinct clusters estimate tr(V)² and tr(V²) without the bias of the squares.
        squared_trace = norms.sum() ** 2 - norms @ norms
        trace_of_square = np.sum((sums.T @ sums) ** 2) - norms @ norms
        dimension = np.clip(squared_trace / max(trace_of_square, 1e-300), 1, len(mean))
        cluster_count = 1 / float(leverage @ leverage)
        return ClusteredVariance(float(norms.sum()), max(cluster_count - 1, 1.0), float(dimension))

    clusterings = [codes for codes in (design.groups, design.blocks) if codes is not None]
    estimates = [estimate_one_way(codes) for codes in clusterings or [np.arange(len(first))]]
    if len(estimates) == 1:
        return estimates[0]
    groups, blocks = clusterings
    cells = pd.factorize(groups.astype(np.int64) * (blocks.max() + 1) + blocks)[0]
    overlap = min(
        estimate_one_way(cells).trace,
        *(estimate.trace for estimate in estimates),
    )
    trace = sum(estimate.trace for estimate in estimates) - overlap
    uncertainty = sum(estimate.trace**2 / estimate.degrees_of_freedom for estimate in estimates)
    degrees_of_freedom = max(
        trace**2 / max(uncertainty, 1e-300),
        min(estimate.degrees_of_freedom for estimate in estimates),
    )
    return ClusteredVariance(
        trace, degrees_of_freedom, min(estimate.dimension for estimate in estimates)
    )


def compute_p_value(total: np.ndarray, variance: ClusteredVariance) -> float:
    """Test that a sum of scores has mean zero, by Rao and Scott's (1984) second-order F test."""
    from scipy.special import fdtrc

    ratio = np.sum(total**2) / max(variance.trace, 1e-300)
    return float(fdtrc(variance.dimension, variance.dimension * variance.degrees_of_freedom, ratio))


def sum_by(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Sum the rows of a two-dimensional array by code."""
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def demean(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Subtract from each row the mean of the rows with its code."""
    return values - (sum_by(values, codes) / np.bincount(codes).clip(min=1)[:, None])[codes]


def has_group_effects(values: np.ndarray, groups: np.ndarray) -> bool:
    """Test by one-way analysis of variance whether centred ``values`` differ by group."""
    from scipy.special import fdtrc

    within, group_count = np.sum(demean(values, groups) ** 2), groups.max() + 1
    between_df, within_df = group_count - 1, len(values) - group_count
    if not between_df or not within_df:
        return False
    ratio = (np.sum(values**2) - within) / between_df / max(within / within_df, 1e-300)
    return bool(fdtrc(between_df, within_df, max(ratio, 0)) <= _PRETEST_LEVEL)


def has_date_effects(values: np.ndarray, groups: np.ndarray | None, periods: np.ndarray) -> bool:
    """Test whether entities share effects by period, or by eighth of the whole span.

    The null distribution flips the sign of whole entities, which preserves their autocorrelation
    and removes their cross-correlation.
    """
    from scipy.sparse import csr_array

    if groups is None:
        eighths = periods * min(8, periods.max() + 1) // (periods.max() + 1)
        return has_group_effects(values, periods) or has_group_effects(values, eighths)
    if groups.max() + 1 < MIN_ENTITIES:
        return True
    rows = groups % -(-values.size // _MAX_FLIPPED_VALUES) == 0
    rows = rows if len(np.unique(groups[rows])) >= MIN_ENTITIES else groups < MIN_ENTITIES
    groups, periods, values = pd.factorize(groups[rows])[0], periods[rows], values[rows]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (groups.max() + 1, _SIGN_FLIPS + 1))
    signs[:, 0] = 1
    for codes in (periods, periods * 8 // (periods.max() + 1)):
        statistics = np.zeros(_SIGN_FLIPS + 1)
        for column in (values - values.mean(0)).T:
            sums = csr_array((column, (codes, groups))) @ signs
            sums -= np.outer(np.bincount(codes) / len(codes), sums.sum(0))
            statistics += np.sum(sums**2, axis=0)
        if np.mean(statistics >= statistics[0] - 1e-9 * len(values)) <= _PRETEST_LEVEL:
            return True
    return False


def find_previous_rows(groups: np.ndarray, periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the rows with a predecessor in their group, and the predecessors'."""
    order = np.lexsort((periods, groups))
    is_continued = np.diff(groups[order]) == 0
    return order[1:][is_continued], order[:-1][is_continued]


def estimate_autocorrelation(current: np.ndarray, previous: np.ndarray, length: float) -> float:
    """Estimate a lag-1 autocorrelation, with Kendall's correction for a series of ``length``."""
    total = np.sum(current**2) + np.sum(previous**2)
    estimate = 2 * np.sum(current * previous) / total if total > 0 else 0.0
    return float(np.clip(estimate + (1 + 3 * estimate) / length, 0, 0.9999))


def estimate_decay(
    values: np.ndarray, current: np.ndarray, previous: np.ndarray, length: int
) -> float:
    """Estimate the rate at which the most persistent combination of centred features decays.

    Noise and binning lower the autocorrelation at lag 1, but not the ratio of lag 2 to lag 1.
    """
    lagged = values[current].T @ values[previous]
    series = values @ compute_top_eigenpairs(lagged + lagged.T, 1)[1][:, 0]
    first_lag = estimate_autocorrelation(series[current], series[previous], length)
    if first_lag < 0.3:
        return first_lag
    previous_rows = np.full(len(series), -1)
    previous_rows[current] = previous
    has_second_lag = previous_rows[previous] >= 0
    second_lag = estimate_autocorrelation(
        series[current[has_second_lag]], series[previous_rows[previous[has_second_lag]]], length
    )
    return min(max(first_lag, second_lag / first_lag), 0.9999)


def estimate_series_decay(values: np.ndarray) -> float:
    """Apply ``estimate_decay`` to one centred series, or to dates × features."""
    rows = np.arange(len(values))
    return estimate_decay(values.reshape(len(rows), -1), rows[1:], rows[:-1], len(rows))


def _has_residual_variance(residuals: np.ndarray, values: np.ndarray) -> bool:
    return bool(np.sum(residuals**2) > 1e-9 * np.sum(values**2))


def _build_time_series_design(
    features: tuple[np.ndarray, ...], groups: np.ndarray, periods: np.ndarray | None, basis: Basis
) -> Design | None:
    """Treat a few entities as parallel time series, which are differenced if too persistent."""
    if periods is None:
        return Design(features, None, None, basis)
    current, previous = find_previous_rows(groups, periods)
    persistence = np.prod(
        [estimate_decay(v, current, previous, periods.max() + 1) for v in features]
    )
    if (blocks := _choose_blocks(features, periods, float(persistence))) is not None:
        return Design(features, None, blocks, basis)
    changes = tuple(values[current] - values[previous] for values in features)
    changes = tuple(values - values.mean(0) for values in changes)
    periods = pd.factorize(periods[current], sort=True)[0]
    # Differencing noise makes adjacent changes correlate, so a block spans several periods.
    blocks = periods // max(1, min(4, (periods.max() + 1) // _MIN_BLOCKS))
    if blocks.max() + 1 < _MIN_BLOCKS or not all(
        map(_has_residual_variance, changes, features, strict=True)
    ):
        return None
    return Design(changes, None, blocks, "changes")


def _choose_blocks(
    features: tuple[np.ndarray, ...], periods: np.ndarray, min_persistence: float = 0.0
) -> np.ndarray | None:
    """Split the periods into blocks long enough to be nearly independent, or return None."""
    period_count = int(periods.max()) + 1
    if period_count < 2 * _MIN_BLOCKS:
        return None
    means = [
        sum_by(values, periods) / np.sqrt(np.bincount(periods))[:, None] for values in features
    ]
    if all(any(map(is_persistent, series.T)) for series in means):
        return None
    persistence = max(
        np.prod([estimate_series_decay(series) for series in means]),
        min_persistence,
    )
    # For an AR(1), blocks of this length understate the long-run variance by about a tenth.
    length = max(1.0, 20 * persistence / (1 - persistence**2))
    if period_count < 3 * length:
        return None
    return periods * max(_MIN_BLOCKS, int(period_count / length)) // period_count


def is_persistent(values: np.ndarray) -> bool:
    """Return whether a series without NaN is too persistent for its correlations to be tested.

    The statistic is von Neumann's ratio: about 2 for white noise, and 0 for a trend or a random
    walk. Computing it on block means detects a trend under noise.
    """
    block_count = min(len(values), _VON_NEUMANN_BLOCKS)
    means = values[: len(values) // block_count * block_count].reshape(block_count, -1).mean(axis=1)
    sum_of_squares = np.sum((means - means.mean()) ** 2)
    return bool(np.sum(np.diff(means) ** 2) < min(1.0, 50 / block_count) * sum_of_squares)


def standardize_series(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def compute_autocorrelation(values: np.ndarray) -> np.ndarray:
    """Compute the autocorrelation at every lag from 0, by FFT.

    It equals statsmodels' ``acf``, whose import would delay the Data page's first view.
    """
    step = 1 << max(len(values).bit_length() - 2, 1)
    padded = -(-2 * len(values) // step) * step  # FFT is fastest at lengths with small factors
    spectrum = np.fft.rfft(standardize_series(values), padded)
    power = spectrum.real**2 + spectrum.imag**2
    return np.fft.irfft(power)[: len(values)] / len(values)
