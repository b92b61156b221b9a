"""Frequency tables, contingency tables and basket statistics, with their tests."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.baskets import as_baskets
from finml_core.data.columns import (
    ColumnSelection,
    Data,
    get_cluster_codes,
    resolve_data_structure,
    select_columns,
    select_pair,
)
from finml_core.data.structure import TableStructure
from finml_core.errors import InputError
from finml_core.explore.binning import BINS, bin_column, get_default_bins
from finml_core.stats.dependence import (
    Basis,
    choose_design,
    choose_mean_design,
    compute_p_value,
    estimate_series_decay,
    estimate_variance,
    is_persistent,
)
from finml_core.stats.inference import MonteCarloTest, estimate_mean_har

_MAX_FREQUENCY_CLASSES = 25
_DRAW_COUNT = 1999
_MAX_ROTATED_CELLS = 20_000_000  # rows × rotations; bounds the running time
_MIN_ROTATION_ROWS = 20
_MIN_DISPERSION_BASKETS = 100


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The frequency table of one column.

    Attributes
    ----------
    column, unit
        The column's name, and its unit: "returns", "changes", "prices" or "values".
    table
        ``count`` and ``share`` by class.
    missing
        Number of missing values.
    leaders
        The two most frequent classes. Empty for quantile bins.
    p_value
        Two-sided, that both are equally frequent. NaN if that cannot be tested.
    notes
        Says if rare categories were pooled.
    """

    column: str
    unit: str
    table: pd.DataFrame
    missing: int
    leaders: tuple[str, ...]
    p_value: float
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CrossTab:
    """A contingency table with a test of independence.

    Attributes
    ----------
    counts, expected
        Observed counts, and those expected under independence. The axes are named after the two
        columns.
    chi_square, cramers_v
        Pearson's statistic, and the effect size from 0 to 1.
    p_value
        NaN if both columns are persistent, or the series is too short.
    method
        Source of ``p_value``: "chi-square", "simulation", "rotation" or "clustered".
    excess
        Labels of the cell with the largest Pearson residual.
    is_persistent
        Whether persistence prevented the test.
    notes
        What was pooled or dropped.
    basis
        What a clustered test uses: "rows", "within dates", "within entities" or "changes".
    """

    counts: pd.DataFrame
    expected: pd.DataFrame
    chi_square: float
    cramers_v: float
    p_value: float
    method: str
    excess: tuple[str, str]
    is_persistent: bool
    notes: tuple[str, ...] = ()
    basis: Basis = "rows"

    @property
    def shares(self) -> pd.DataFrame:
        """Each row as shares of its total."""
        return self.counts.div(self.counts.sum(axis=1), axis=0)


@dataclass(frozen=True, eq=False)
class BasketCounts:
    """Item frequencies and basket sizes.

    Attributes
    ----------
    items
        By item, most frequent first: ``count`` and ``share`` of the baskets that contain it.
    lead_p_value
        McNemar's test that the two most frequent items are equally frequent.
    sizes
        Number of baskets by size.
    mean_size, size_std
        Mean and standard deviation of the number of items per basket.
    independent_std
        The standard deviation if items were independent.
    dispersion_p_value
        That the two standard deviations are equal. NaN for under 100 baskets.
    notes
        The notes of the baskets.
    """

    items: pd.DataFrame
    lead_p_value: float
    sizes: pd.Series
    mean_size: float
    size_std: float
    independent_std: float
    dispersion_p_value: float
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _IndependenceTest:
    p_value: float
    method: str
    is_persistent: bool = False
    basis: Basis = "rows"


def count_values(
    data: Data,
    column: str,
    *,
    of: str | None = None,
    bins: str | None = None,
    structure: TableStructure | None = None,
) -> Frequencies:
    """Count each class of a column, and test the difference between the two most frequent.

    Parameters
    ----------
    data, column
        A market and an asset, or a table and a column.
    of, structure
        As in ``describe_columns``.
    bins
        How numbers are binned: "sign", or "halves" to "tenths". None is "sign" for returns and
        changes, and "quarters" otherwise.

    Returns
    -------
    Frequencies
        Counts and shares over the whole period.
    """
    columns = select_columns(
        data, [column], of=of, structure=resolve_data_structure(data, structure)
    )
    values = columns.drop_incomplete_rows("A count", min_rows=1).iloc[:, 0]
    classes = bin_column(
        values,
        BINS.check(bins or get_default_bins(columns.unit)),
        max_classes=_MAX_FREQUENCY_CLASSES,
    )
    codes, names = classes.labels.codes, classes.labels.categories
    counts = np.bincount(codes)
    candidate_count = 0 if classes.is_quantile_binned else len(names) - classes.has_other_class
    top = np.argsort(-counts[:candidate_count], kind="stable")[:2]
    p_value = np.nan
    if len(top) == 2:
        difference = (codes == top[0]).astype(float) - (codes == top[1])
        p_value = _test_count_difference(_select_test_codes(columns, difference[:, None]))
    return Frequencies(
        str(values.name),
        columns.unit if values.dtype.kind == "f" else "values",
        pd.DataFrame({"count": counts, "share": counts / len(codes)}, names.rename(values.name)),
        len(columns.frame) - len(values),
        tuple(names[top]),
        p_value,
        classes.notes,
    )


def cross_tabulate(
    data: Data,
    rows: str,
    columns: str,
    *,
    of: str | None = None,
    bins: str | None = None,
    structure: TableStructure | None = None,
    seed: int = 0,
) -> CrossTab:
    """Build the contingency table of two columns, and test their independence.

    The chi-square distribution requires independent rows and no sparse cell. So a time series is
    tested against circular shifts of one column, a sparse table against random tables with the same
    margins, and a panel with Rao and Scott's correction.

    Parameters
    ----------
    data
        A market or a table.
    rows, columns
        Names of the two assets or columns.
    of, structure
        As in ``describe_columns``.
    bins
        As in ``count_values``.
    seed
        Seed of the shifts and the random tables.

    Returns
    -------
    CrossTab
        Counts over the rows that have both values.
    """
    pair = select_pair(data, rows, columns, of=of, structure=structure)
    complete = pair.drop_incomplete_rows("A cross-tab", min_rows=3)
    bins = BINS.check(bins or get_default_bins(pair.unit))
    classes = {name: bin_column(column, bins) for name, column in complete.items()}
    for name, binned in classes.items():
        if len(binned.labels.categories) < 2:
            raise InputError(
                f"A cross-tab needs two classes or more of each column, and {name} is always "
                f"{binned.labels[0]}. Choose another column, or other bins."
            )
    axes = [binned.labels.categories.rename(name) for name, binned in classes.items()]
    codes = np.column_stack([binned.labels.codes.astype(np.int16) for binned in classes.values()])
    counts, expected = _count_cells(*codes.T)
    statistic, size = float(_compute_chi_square(counts, expected)), len(complete)
    test = _test_independence(_select_test_codes(pair, codes), np.random.default_rng(seed))
    excess = np.argmax((counts - expected) / np.sqrt(expected))
    row, column = divmod(int(excess), counts.shape[1])
    notes = [note for binned in classes.values() for note in binned.notes]
    return CrossTab(
        pd.DataFrame(counts, axes[0], axes[1]),
        pd.DataFrame(expected, axes[0], axes[1]),
        statistic,
        math.sqrt(statistic / size / (min(counts.shape) - 1)),
        test.p_value,
        test.method,
        (axes[0][row], axes[1][column]),
        test.is_persistent,
        (*notes, *pair.describe_dropped_rows(size)),
        test.basis,
    )


def describe_baskets(baskets: Any) -> BasketCounts:
    """Count how often each item occurs, and how many items the baskets contain.

    Parameters
    ----------
    baskets
        ``Baskets``, a list of item lists, or a boolean frame of baskets × items.

    Returns
    -------
    BasketCounts
        Item frequencies and the distribution of basket sizes, each with a test.
    """
    baskets = as_baskets(baskets)
    if not len(baskets.item_of):
        raise InputError("The baskets hold no items. Give at least one basket with an item.")
    counts = baskets.count_items()
    order = np.argsort(-counts.to_numpy(), kind="stable")
    shares = counts / len(baskets)
    lead_p_value = np.nan
    if len(order) > 1:
        # McNemar's test uses only the baskets that contain exactly one of the two items.
        first, second = (baskets.basket_of[baskets.item_of == item] for item in order[:2])
        joint_count = len(np.intersect1d(first, second, assume_unique=True))
        lead_p_value = _compute_sign_test(len(first) - joint_count, len(second) - joint_count)

    sizes = np.bincount(baskets.basket_of, minlength=len(baskets))
    # A basket's squared deviation, less those of its items, is the sum of their cross-products.
    weights = (1 - 2 * shares.to_numpy())[baskets.item_of]
    item_squares = np.bincount(baskets.basket_of, weights, len(baskets)) + shares @ shares
    cross_products = (sizes - sizes.mean()) ** 2 - item_squares
    dispersion_p_value = np.nan
    if len(sizes) >= _MIN_DISPERSION_BASKETS and cross_products.std() > 0:
        dispersion_p_value = math.erfc(
            abs(cross_products.mean()) / cross_products.std() * math.sqrt(len(sizes) / 2)
        )
    return BasketCounts(
        pd.DataFrame({"count": counts, "share": shares}).iloc[order].rename_axis("item"),
        lead_p_value,
        pd.Series(sizes, name="size").value_counts().sort_index(),
        float(sizes.mean()),
        float(sizes.std()),
        math.sqrt(shares @ (1 - shares)),
        dispersion_p_value,
        baskets.notes,
    )


def _select_test_codes(columns: ColumnSelection, codes: np.ndarray) -> ColumnSelection:
    """Replace the values of the complete rows with ``codes``, and select the test rows."""
    values = np.full(columns.frame.shape, np.nan)
    values[columns.frame.notna().all(axis=1).to_numpy()] = codes
    frame = pd.DataFrame(values, columns=columns.frame.columns)
    return replace(columns, frame=frame).select_test_rows()


def _test_count_difference(tested: ColumnSelection) -> float:
    """Test that a column of +1, -1 and 0 has mean zero. NaN if it is too persistent."""
    difference, structure = tested.frame.to_numpy()[:, 0], tested.structure
    if tested.dated:
        if is_persistent(difference):
            return np.nan
        decay = estimate_series_decay(difference - difference.mean())
        return estimate_mean_har(difference, overlap=max(1, round(3 * decay / (1 - decay)))).p_value
    smaller_count, larger_count = sorted(int(np.sum(difference == sign)) for sign in (1, -1))
    if structure is None:
        return _compute_sign_test(larger_count, smaller_count)
    if tested.frame.columns[0] in {structure.entity, structure.date}:
        return np.nan
    design = choose_mean_design(
        (difference - difference.mean())[:, None], *get_cluster_codes(structure)
    )
    if design is None:
        return np.nan
    return max(
        compute_p_value(difference.sum(), estimate_variance(design)),
        _compute_sign_test(larger_count, smaller_count),
    )


def _test_independence(tested: ColumnSelection, rng: np.random.Generator) -> _IndependenceTest:
    row_codes, column_codes = (
        pd.factorize(codes, sort=True)[0] for codes in tested.frame.to_numpy().T
    )
    counts, expected = _count_cells(row_codes, column_codes)
    statistic, size = float(_compute_chi_square(counts, expected)), len(row_codes)
    if min(counts.shape) < 2:
        return _IndependenceTest(np.nan, "chi-square")
    if tested.dated:
        are_persistent = is_persistent(row_codes) and is_persistent(column_codes)
        if are_persistent or size < _MIN_ROTATION_ROWS:
            return _IndependenceTest(np.nan, "rotation", are_persistent)
        draws = min(size - 1, _DRAW_COUNT, max(99, _MAX_ROTATED_CELLS // size))
        cells, column_codes = (
            (row_codes * counts.shape[1]).astype(np.int16),
            column_codes.astype(np.int16),
        )
        tables = [
            np.bincount(cells + np.roll(column_codes, shift), minlength=counts.size).reshape(
                counts.shape
            )
            for shift in 1 + rng.choice(size - 1, draws, replace=False)
        ]
        null_distribution = _compute_chi_square(np.array(tables), expected)
        return _IndependenceTest(MonteCarloTest(statistic, null_distribution).p_value, "rotation")
    if expected.min() < 5:
        from scipy.stats import random_table

        random_tables = random_table(counts.sum(1), counts.sum(0), seed=rng).rvs(_DRAW_COUNT)
        null_distribution = _compute_chi_square(np.asarray(random_tables), expected)
        independent_test = _IndependenceTest(
            MonteCarloTest(statistic, null_distribution).p_value, "simulation"
        )
    else:
        from scipy.special import chdtrc

        degrees_of_freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        independent_test = _IndependenceTest(
            float(chdtrc(degrees_of_freedom, statistic)), "chi-square"
        )
    if tested.structure is None:
        return independent_test
    clusters = get_cluster_codes(tested.structure, tested.frame.columns)
    design = choose_design(_encode_contrasts(row_codes), _encode_contrasts(column_codes), *clusters)
    if design is None:
        return _IndependenceTest(np.nan, "clustered", is_persistent=True)
    if design.groups is None and design.blocks is None and design.basis == "rows":
        return independent_test
    first, second = design.features
    p_value = compute_p_value(first.T @ second, estimate_variance(design))
    return _IndependenceTest(
        max(p_value, independent_test.p_value), "clustered", basis=design.basis
    )


def _count_cells(row_codes: np.ndarray, column_codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the contingency table of two code arrays, and its expectation under independence."""
    shape = int(row_codes.max()) + 1, int(column_codes.max()) + 1
    counts = np.bincount(row_codes * shape[1] + column_codes, minlength=math.prod(shape)).reshape(
        shape
    )
    return counts, np.outer(counts.sum(1), counts.sum(0)) / len(row_codes)


def _compute_chi_square(tables: np.ndarray, expected: np.ndarray) -> np.ndarray:
    # Round so that summation order does not break ties between tables.
    return np.sum((tables - expected) ** 2 / expected, axis=(-2, -1)).round(9)


def _encode_contrasts(codes: np.ndarray) -> np.ndarray:
    """Encode classes as orthonormal contrasts, whose squared cross-products sum to chi-square."""
    roots = np.sqrt(np.bincount(codes) / len(codes))
    complement = np.linalg.svd(roots[None])[2][1:]
    return (complement / roots).T[codes]


def _compute_sign_test(larger_count: int, smaller_count: int) -> float:
    """Return the two-sided p-value of equal rates, with a continuity correction."""
    return math.erfc(
        max(larger_count - smaller_count - 1, 0)
        / math.sqrt(2 * max(larger_count + smaller_count, 1))
    )
