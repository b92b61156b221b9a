"""Express a table's numbers as deviations from what each row's peer group leads one to expect.

A value is compared with its expectation given its group and the row's other columns. A large sale
is then ordinary if its quantity and value are both large, and unusual if only one is.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.anomalies.running_scale import NORMAL_MAD
from finml_core.data.encode import select_usable_columns
from finml_core.data.structure import TableStructure, drop_key_columns, resolve_structure
from finml_core.data.table_index import flatten_index

MIN_PEERS = 5
_LOG_MAD_ERROR = 1.17  # the standard error of a log MAD of n normal values, times √n
_MAX_SPREAD_RATIO = 2.0  # a group whose spread is within this factor uses the pooled spread
_MIN_POSITIVE_SHARE = 0.99
_MIN_SKEW_FOR_LOG = 1.0
_MAX_RESIDUAL_RATIO_FOR_LOG = 0.8
_MIN_SHRINKAGE = 0.01
_DEGREES_OF_FREEDOM = 3
_SCATTER_ITERATIONS = 15
_MAX_DEVIATION = 1e12
_MAX_CORRELATION_ROWS = 50_000
_MAX_SUGGESTION_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class _GroupScaler:
    """Centres and scales, groups × columns. The last row serves rows with too few peers."""

    centres: np.ndarray
    scales: np.ndarray

    def standardize_values(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return (values - self.centres[groups]) / self.scales[groups]


@dataclass(frozen=True, eq=False)
class PeerModel:
    """The result of ``fit_peer_model``. Arrays are by column, or columns × columns."""

    floors: np.ndarray  # the smallest argument of the logarithm, or NaN if none is taken
    offsets: np.ndarray
    scaler: _GroupScaler
    precision: np.ndarray
    units: np.ndarray  # the pooled spread of each column
    residual_scaler: _GroupScaler

    def compute_deviations(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return rows × columns of robust z-scores, with NaN where ``values`` has it."""
        amounts = _take_logs(values, self.floors, self.offsets)
        residuals = _compute_residuals(amounts, groups, self.scaler, self.precision, self.units)
        deviations = self.residual_scaler.standardize_values(residuals, groups)
        return deviations.clip(-_MAX_DEVIATION, _MAX_DEVIATION)

    def get_medians(self, groups: np.ndarray) -> np.ndarray:
        """Return the median of each row's peers, in the columns' own units."""
        medians, is_logged = self.scaler.centres[groups], ~np.isnan(self.floors)
        medians[:, is_logged] = np.exp(medians[:, is_logged]) - self.offsets[is_logged]
        return medians


def fit_peer_model(
    values: np.ndarray, groups: np.ndarray, group_count: int, *, use_logs: bool = True
) -> PeerModel:
    """Estimate each group's medians, and the correlation of the columns within groups.

    Parameters
    ----------
    values
        Rows × columns, with NaN for a missing value.
    groups
        By row, a code below ``group_count``, or -1 if the group is missing.
    use_logs
        Whether to compare skewed amounts in logs.
    """
    transforms = [
        _choose_logarithm(column, groups) if use_logs else (np.nan, 0.0) for column in values.T
    ]
    floors, offsets = np.array(transforms).T
    step = -(-len(values) // _MAX_CORRELATION_ROWS)
    floors = _extend_logarithms(values[::step], groups[::step], floors, offsets)
    amounts, is_logged = _take_logs(values, floors, offsets), ~np.isnan(floors)
    # A slope in logs is an elasticity, which must not vary with the group's spread.
    scaler, units = _fit_scaler(amounts, groups, group_count, ~is_logged, ~is_logged)
    precision = _estimate_precision(scaler.standardize_values(amounts[::step], groups[::step]))
    residuals = _compute_residuals(amounts, groups, scaler, precision, units)
    # The median of a combination of columns is not that combination of their medians.
    # Logs are never scaled up, since near a list price a deviation of 1% is immaterial.
    residual_scaler = _fit_scaler(residuals, groups, group_count, True, ~is_logged)[0]
    return PeerModel(floors, offsets, scaler, precision, units, residual_scaler)


def studentize_within_groups(values: pd.DataFrame, groups: np.ndarray) -> pd.DataFrame:
    """Return whole-table deviations for a significance test, with NaN for rows without peers.

    Every group that is wider than the pooled spread is scaled by its own, so that its ordinary
    rows do not form a separate population in the tail.
    """
    numbers = values.to_numpy()
    model = fit_peer_model(numbers, groups, int(groups.max()) + 1)
    deviations = pd.DataFrame(model.compute_deviations(numbers, groups), columns=values.columns)
    distances = deviations.abs().groupby(groups)
    spreads = (distances.transform("median") / NORMAL_MAD).clip(lower=1)
    has_peers = (distances.transform("count") >= MIN_PEERS).to_numpy() & (groups >= 0)[:, None]
    return (deviations / spreads).where(has_peers)


def rank_peer_groups(
    table: pd.DataFrame, *, exclude: Iterable[str] = (), structure: TableStructure | None = None
) -> pd.Series:
    """Measure how much of the numeric columns' variation each candidate peer group explains.

    Parameters
    ----------
    table
        A candidate is a column of text or integer codes, in which most rows have four peers.
    exclude
        Columns that are neither candidates nor measured, such as a label.
    structure
        The result of ``infer_structure``. None infers the entity and date columns.

    Returns
    -------
    pandas.Series
        By column, the largest first: 1 − Λ^(1/p), where Λ is Wilks' ratio of the generalised
        variance within groups to the total, over p winsorised columns. It is adjusted for
        degrees of freedom, so an unrelated column gives about 0.
    """
    structure = resolve_structure(table, structure)
    table = flatten_index(table).drop(columns=list(exclude), errors="ignore")
    numbers = select_usable_columns(drop_key_columns(table, structure)[0]).table
    numbers = numbers.select_dtypes(float).iloc[:, :_MAX_SUGGESTION_COLUMNS]
    scores, shares = _winsorize_amounts(numbers), {}
    for name, column in table.items():
        if name in numbers or name == structure.date or column.dtype.kind in "mM" or numbers.empty:
            continue
        groups = pd.factorize(column)[0]
        sizes = np.bincount(groups + 1)[groups + 1]
        has_peers = (groups >= 0) & (sizes >= MIN_PEERS)
        if groups.max() > 0 and has_peers.mean() > 0.5:
            shares[name] = _compute_explained_share(scores[has_peers], groups[has_peers])
    return pd.Series(shares, dtype=float, name="explained_share").sort_values(ascending=False)


def _winsorize_amounts(numbers: pd.DataFrame) -> pd.DataFrame:
    """Take logs of skewed amounts, clip the outer 0.5% of each tail, and standardise."""
    amounts = numbers.reset_index(drop=True)
    for name, column in amounts.items():
        floor, offset = _choose_logarithm(column.to_numpy(), np.zeros(len(column), int))
        amounts[name] = _take_logs(column.to_numpy(), np.array(floor), np.array(offset))
    amounts = amounts.clip(amounts.quantile(0.005), amounts.quantile(0.995), axis=1)
    return (amounts - amounts.mean()) / amounts.std()


def _compute_explained_share(scores: pd.DataFrame, groups: np.ndarray) -> float:
    def compute_log_variance(deviations: pd.DataFrame, mean_count: int) -> float:
        filled = deviations.fillna(0).to_numpy()
        covariance = filled.T @ filled / (len(filled) - mean_count)
        # The ridge bounds the effect of one column that is constant within groups.
        return float(np.linalg.slogdet(covariance + 0.05 * np.eye(len(covariance)))[1])

    within = scores - scores.groupby(groups).transform("mean")
    log_ratio = compute_log_variance(within, len(np.unique(groups)))
    log_ratio -= compute_log_variance(scores - scores.mean(), 1)
    return max(0.0, -float(np.expm1(log_ratio / scores.shape[1])))


def _choose_logarithm(column: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Return the floor and offset of a column's logarithm. The floor is NaN for no logarithm."""
    is_positive = column > 0
    present, positive = column[~np.isnan(column)], column[is_positive]
    if len(positive) < MIN_PEERS:
        return np.nan, 0.0
    centred = positive / positive.max() - np.mean(positive / positive.max())
    is_skewed = np.mean(centred**3) > _MIN_SKEW_FOR_LOG * centred.std() ** 3
    if len(positive) >= _MIN_POSITIVE_SHARE * len(present):
        is_amount = is_skewed or _is_spread_proportional(positive, groups[is_positive])
        return (positive.min() / 10 if is_amount else np.nan), 0.0
    offset = float(np.median(positive)) / 10
    return (offset / 10, offset) if is_skewed and present.min() >= 0 else (np.nan, 0.0)


def _extend_logarithms(
    values: np.ndarray, groups: np.ndarray, floors: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Add to ``floors`` each positive column whose log is more linear in a logged column.

    A quantity that is not skewed is still proportional to the value of its sale.
    """
    is_logged, is_positive = ~np.isnan(floors), values > 0
    min_counts = np.maximum(_MIN_POSITIVE_SHARE * (~np.isnan(values)).sum(axis=0), MIN_PEERS)
    candidates = np.flatnonzero(~is_logged & (is_positive.sum(axis=0) >= min_counts))
    if not (is_logged.any() and len(candidates)):
        return floors
    candidate_floors = np.where(is_positive, values, np.inf)[:, candidates].min(axis=0) / 10

    def normalize_within_groups(columns: np.ndarray) -> np.ndarray:
        frame = pd.DataFrame(columns)
        deviations = (frame - frame.groupby(groups).transform("mean")).fillna(0).to_numpy()
        norms = np.linalg.norm(deviations, axis=0)
        return np.asarray(deviations / np.where(norms > 0, norms, np.inf))

    logged = normalize_within_groups(_take_logs(values, floors, offsets)[:, is_logged])
    levels = values[:, candidates]
    level_residuals, log_residuals = (
        1 - ((logged.T @ normalize_within_groups(columns)) ** 2).max(axis=0)
        for columns in (levels, _take_logs(levels, candidate_floors, offsets[candidates]))
    )
    is_more_linear = log_residuals < _MAX_RESIDUAL_RATIO_FOR_LOG * level_residuals
    floors = floors.copy()
    floors[candidates] = np.where(is_more_linear, candidate_floors, np.nan)
    return floors


def _is_spread_proportional(values: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the groups' spreads are clearly more alike relative to their medians."""
    medians = pd.Series(values).groupby(groups).transform("median")
    spreads = (values - medians).abs().groupby(groups).transform("median")
    spreads = spreads.where(spreads > 0)
    return bool((spreads / medians).apply(np.log).var() < 0.5 * spreads.apply(np.log).var())


def _take_logs(values: np.ndarray, floors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(floors), values, np.log(np.maximum(values + offsets, floors)))


def _fit_scaler(
    values: np.ndarray,
    groups: np.ndarray,
    group_count: int,
    allow_wider: np.ndarray | bool,
    allow_narrower: np.ndarray,
) -> tuple[_GroupScaler, np.ndarray]:
    """Return the scaler, and each column's pooled spread within groups.

    ``allow_wider`` and ``allow_narrower`` say, by column, whether a group may have its own spread.
    """
    frame, codes = pd.DataFrame(values), pd.RangeIndex(group_count + 1)
    counts = frame.groupby(groups).count().reindex(codes, fill_value=0).to_numpy()
    has_peers, overall_medians = counts >= MIN_PEERS, frame.median().fillna(0).to_numpy()
    centres = np.where(has_peers, frame.groupby(groups).median().reindex(codes), overall_medians)
    distances = (frame - centres[groups]).abs().where(has_peers[groups])
    overall = _estimate_spread((frame - overall_medians).abs(), np.ones(frame.shape[1]))
    pooled = _estimate_spread(distances, overall)
    # A small group's own spread is noisy, and one inflated by its outliers would hide them. So it
    # is used only if it is clearly unlike the pooled spread.
    own = distances.groupby(groups).median().reindex(codes).to_numpy() / NORMAL_MAD
    log_ratios = np.log(np.where(own > 1e-6 * pooled, own / pooled, 1))
    margin = np.log(_MAX_SPREAD_RATIO) + 3 * _LOG_MAD_ERROR / np.sqrt(counts.clip(min=1))
    is_distinct = (allow_wider & (log_ratios > margin)) | (allow_narrower & (log_ratios < -margin))
    scales = np.where(has_peers, np.where(is_distinct, own, pooled), overall)
    return _GroupScaler(centres, scales), pooled


def _estimate_spread(distances: pd.DataFrame, default: np.ndarray) -> np.ndarray:
    """Return the scaled MAD of each column, or its root mean square if most values are tied."""
    spreads, means = distances.median().to_numpy() / NORMAL_MAD, distances.mean().to_numpy()
    fallback = np.where(means > 0, np.sqrt((distances**2).mean().to_numpy()), default)
    return np.where(spreads > 1e-9 * means, spreads, fallback)


def _compute_residuals(
    amounts: np.ndarray,
    groups: np.ndarray,
    scaler: _GroupScaler,
    precision: np.ndarray,
    units: np.ndarray,
) -> np.ndarray:
    """Return each value less what the row's other columns add to its expectation, in ``units``."""
    scores = scaler.standardize_values(amounts, groups)
    is_missing = np.isnan(scores)
    scores[is_missing] = 0
    incomplete = np.flatnonzero(is_missing.any(axis=1))
    # Gauss–Seidel sweeps converge to the gaps' expectations given the row's other columns.
    rows, gaps = scores[incomplete], is_missing[incomplete]
    for column in np.tile(np.flatnonzero(gaps.any(axis=0)), 5):
        has_gap = gaps[:, column]
        rows[has_gap, column] -= rows[has_gap] @ precision[column] / precision[column, column]
    scores[incomplete] = rows
    # Subtracting from the amounts, not from their scores, keeps the groups' levels and spreads.
    expected = scores - scores @ precision / np.diag(precision)
    return (amounts - expected * scaler.scales[groups]) / units


def _estimate_precision(scores: np.ndarray) -> np.ndarray:
    """Invert the scatter matrix of a multivariate Student's t, which downweights outliers."""
    is_complete = ~np.isnan(scores).any(axis=1)
    scores = scores[is_complete] if is_complete.mean() > 0.5 else np.nan_to_num(scores)
    scores = scores.clip(-_MAX_DEVIATION, _MAX_DEVIATION)
    row_count, column_count = scores.shape
    shrinkage = max(_MIN_SHRINKAGE, column_count / (row_count + column_count))
    precision = identity = np.eye(column_count)
    for _ in range(_SCATTER_ITERATIONS):
        distances = ((scores @ precision) * scores).sum(axis=1)
        weights = (_DEGREES_OF_FREEDOM + column_count) / (_DEGREES_OF_FREEDOM + distances)
        scatter = (scores.T * weights) @ scores / row_count
        precision = np.linalg.inv((1 - shrinkage) * scatter + shrinkage * identity)
    return precision
