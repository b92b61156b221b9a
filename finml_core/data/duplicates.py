"""Find rows that repeat another row, wholly or in several continuous columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

_MIN_CONTINUOUS_LEVELS = 20
_MAX_ANCHOR_COLUMNS = 30
_MAX_SAMPLED_PAIRS = 5000


@dataclass(frozen=True, eq=False)
class EncodedColumn:
    """A column as integer codes, -1 where missing. Numbers are coded in ascending order."""

    name: str
    codes: np.ndarray
    levels: np.ndarray | None  # the sorted distinct numbers; None for other types

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1)[1:]

    @cached_property
    def collision_probability(self) -> float:
        """Probability that two rows share a code, counting missing as a code."""
        size = len(self.codes)
        return count_tied_pairs(self.codes) / max(size * (size - 1) / 2, 1)

    @cached_property
    def is_integer(self) -> bool:
        return self.levels is not None and bool(len(self.levels) and not (self.levels % 1).any())

    @property
    def is_label(self) -> bool:
        """Whether the type can be that of an identifier."""
        return self.levels is None or self.is_integer

    def take_rows(self, rows: np.ndarray) -> EncodedColumn:
        return EncodedColumn(self.name, self.codes[rows], self.levels)


def encode_column(column: pd.Series) -> EncodedColumn:
    if column.dtype.kind in "fiu":
        numbers = column.where(np.isfinite(column)) if column.dtype.kind == "f" else column
        is_present = numbers.notna().to_numpy()
        codes = np.full(len(column), -1)
        levels, codes[is_present] = np.unique(numbers[is_present].to_numpy(), return_inverse=True)
        return EncodedColumn(str(column.name), codes, levels.astype(float))
    # Cells of an object column, such as lists, need not be hashable.
    labels = column.astype(str).where(column.notna()) if column.dtype == object else column
    return EncodedColumn(str(column.name), pd.factorize(labels)[0], None)


def count_tied_pairs(keys: np.ndarray) -> float:
    """Count the pairs of rows with equal integer keys."""
    counts = np.bincount(pd.factorize(keys)[0]).astype(float)
    return float(counts @ (counts - 1) / 2)


def combine_codes(*codes: np.ndarray) -> np.ndarray:
    """Number the distinct combinations of several code arrays, in order of appearance."""
    combined = np.zeros(len(codes[0]), np.int64)
    for column in codes:
        combined = pd.factorize(combined * (column.max(initial=0) + 2) + column + 1)[0]
    return combined


def find_duplicate_rows(columns: list[EncodedColumn], row_count: int) -> np.ndarray:
    """Return a code per row that copies of one row share.

    Row identifiers are ignored. Identical rows that chance explains keep distinct codes: chance
    yields more pairs that differ in exactly one column than pairs that differ in none, and
    copying does not.
    """
    distinct = np.arange(row_count)
    compared = [
        column
        for column in columns
        if column.collision_probability < 1
        and not (column.is_label and column.collision_probability == 0)
    ]
    probabilities = [column.collision_probability for column in compared]
    if len(compared) < 2 or not min(probabilities) > 0 or row_count * np.prod(probabilities) > 4:
        return distinct
    # An additive hash gives the key without any one column by subtraction.
    row_hashes = sum(_hash_codes(column, index) for index, column in enumerate(compared))
    patterns = pd.factorize(np.asarray(row_hashes))[0]
    counts = np.bincount(patterns)
    # One very frequent row, such as all zeros, is a point mass of the distribution.
    is_tested = counts[patterns] <= max(10, 10 * np.median(counts))
    hashes = np.asarray(row_hashes)[is_tested]
    exact_pairs = count_tied_pairs(hashes)
    if exact_pairs <= 3 * np.prod(probabilities) * row_count**2 / 2:
        return distinct
    near_pairs = sum(
        count_tied_pairs(hashes - _hash_codes(column, index)[is_tested]) - exact_pairs
        for index, column in enumerate(compared)
    )
    # Nor does chance repeat whole rows far more often than distinct rows tie in one column.
    originals = np.unique(patterns, return_index=True)[1]
    if near_pairs > exact_pairs and all(
        5 * count_tied_pairs(column.codes[originals]) >= exact_pairs for column in compared
    ):
        return distinct
    return pd.factorize(np.where(is_tested, patterns, row_count + distinct))[0]


def find_shared_values(columns: list[EncodedColumn]) -> tuple[np.ndarray, list[str]] | None:
    """Group rows that agree in two or more continuous columns far more often than by chance.

    Returns
    -------
    tuple or None
        A group code per row and the names of the columns, or None without such columns.
    """
    continuous = [
        mask_point_masses(column)
        for column in columns
        if column.levels is not None
        and len(column.levels) >= _MIN_CONTINUOUS_LEVELS
        and column.collision_probability > 0
    ]
    best: tuple[np.ndarray, list[str]] | None = None
    best_score = 0.0
    continuous.sort(key=lambda column: column.collision_probability)
    for anchor in continuous[:_MAX_ANCHOR_COLUMNS]:
        if best and anchor.name in best[1]:
            continue
        key = [anchor, *_find_partner_columns(anchor, continuous)]
        if len(key) < 2:
            continue
        row_count = len(anchor.codes)
        is_known = sum(column.codes >= 0 for column in key) >= np.int64(2)
        groups = combine_codes(*(column.codes for column in key))
        groups = pd.factorize(np.where(is_known, groups, row_count + np.arange(row_count)))[0]
        collision_probability = np.prod([_compute_present_collision(column) for column in key])
        repeated_rows = row_count - int(groups.max()) - 1
        if (
            collision_probability * row_count <= 0.5
            and count_tied_pairs(groups) >= 20 * collision_probability * row_count**2 / 2
            and repeated_rows >= max(5, 0.02 * row_count)
            and repeated_rows > best_score
        ):
            names = {column.name for column in key}
            best_score = repeated_rows
            best = groups, [column.name for column in columns if column.name in names]
    return best


def _hash_codes(column: EncodedColumn, index: int) -> np.ndarray:
    return pd.util.hash_array(column.codes.astype(np.int64) + (index << 40))


def mask_point_masses(column: EncodedColumn) -> EncodedColumn:
    """Mark as missing the values, such as zero or a cap, that are far more frequent than most."""
    if not column.counts.any():
        return column
    is_mass = np.r_[column.counts > 10 * np.median(column.counts[column.counts > 0]), False]
    if column.levels is not None:
        is_mass[:-1] |= column.levels[: len(column.counts)] == 0
    codes = np.where(is_mass[column.codes], -1, column.codes)
    return EncodedColumn(column.name, codes, column.levels)


def _compute_present_collision(column: EncodedColumn) -> float:
    counts = column.counts.astype(float)
    return float(counts @ (counts - 1) / max(counts.sum() ** 2, 1))


def _find_partner_columns(
    anchor: EncodedColumn, columns: list[EncodedColumn]
) -> list[EncodedColumn]:
    """List the columns that tie where ``anchor`` ties and are no smooth function of it."""
    order = np.argsort(anchor.codes, kind="stable")
    sorted_codes = anchor.codes[order]
    ties = np.flatnonzero((np.diff(sorted_codes) == 0) & (sorted_codes[1:] >= 0))
    ties = ties[:: len(ties) // _MAX_SAMPLED_PAIRS + 1]
    first, second = order[ties], order[ties + 1]
    rates = {}
    for column in columns:
        is_present = column.codes[first] >= 0
        matches = int((is_present & (column.codes[first] == column.codes[second])).sum())
        if column is anchor or matches < 5:
            continue
        rate = matches / is_present.sum()
        if rate < 5 * _compute_present_collision(column):
            continue
        pair = anchor.codes[first[is_present]], column.codes[first[is_present]]
        if not (_is_smooth_function(*pair) or _is_smooth_function(*pair[::-1])):
            rates[column] = rate
    return [column for column, rate in rates.items() if rate >= 0.8 * max(rates.values())]


def _is_smooth_function(arguments: np.ndarray, values: np.ndarray) -> bool:
    """Whether ``values`` change little between adjacent distinct ``arguments``."""
    steps = np.diff(values[np.unique(arguments, return_index=True)[1]].astype(float))
    return not len(steps) or bool(np.mean(steps**2) <= 0.2 * values.var())
