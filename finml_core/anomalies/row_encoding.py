"""Choose the columns of a table to score, and encode its rows against earlier or all rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from finml_core.anomalies.peers import MIN_PEERS, fit_peer_model
from finml_core.data.encode import EncodedTable, encode_table, select_usable_columns
from finml_core.data.steps.lineage import get_lineage
from finml_core.data.structure import TableStructure, drop_key_columns
from finml_core.data.table_index import flatten_index
from finml_core.errors import InputError
from finml_core.formatting import describe_exclusions, format_count, format_list
from finml_core.progress import track_progress
from finml_core.stats.schedule import list_growing_blocks

MIN_ROWS = 40  # also the warm-up of a dated table
_MAX_REFERENCE_ROWS = 10_000  # earlier rows that set the score scale of a dated table
_MAX_AUTOCORRELATION = 0.7
_MAX_DERIVED_RESIDUAL = 1e-4  # in median absolute deviations of the column

type Block = tuple[EncodedTable, np.ndarray, np.ndarray]
"""The reference rows, and the positions and coordinates of the rows to score against them."""


def select_features(
    table: pd.DataFrame, columns: Sequence[str] | None, label: str | None, structure: TableStructure
) -> tuple[pd.DataFrame, list[str]]:
    features, notes = drop_key_columns(table, structure) if columns is None else (table, [])
    usable = select_usable_columns(features, columns)
    values, notes = usable.table, notes + usable.notes
    if label is not None:
        if str(label) not in map(str, table.columns):
            raise InputError(f"There is no {label} among {format_list(table.columns)}.")
        values = values.drop(columns=str(label), errors="ignore")
        notes.append(f"Left out {label}: it is the label.")
    lineage = get_lineage(table)
    labels = {str(label), *lineage.unlabelled} if columns is None else {str(label)}
    exclusions = {
        name: "not known on the row's date" if name in lineage.outcomes else "labels"
        for name in values.columns
        if name in lineage.outcomes or labels & {name, *lineage.sources.get(name, ())}
    }
    values = values.drop(columns=list(exclusions))
    notes += describe_exclusions(exclusions.items())
    if values.columns.empty:
        raise InputError(" ".join(["No column is left to score. Give some that vary.", *notes]))
    return values, notes


def select_peer_columns(
    table: pd.DataFrame, values: pd.DataFrame, peer_group: str, label: str | None, notes: list[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Return the numeric columns of ``values`` and each row's group, and update ``notes``."""
    flat = flatten_index(table)
    if peer_group not in flat:
        raise InputError(f"There is no peer_group {peer_group} among {format_list(flat.columns)}.")
    if peer_group == str(label):
        raise InputError(f"peer_group and label are both {label}. Choose two different columns.")
    groups = flat[peer_group].set_axis(table.index)
    codes = pd.factorize(groups)[0]
    has_peers = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] >= MIN_PEERS)
    if not has_peers.any():
        raise InputError(
            f"No value of {peer_group} has {MIN_PEERS} rows, so no row has peers. Give peer_group "
            "a column of categories, such as the product or the industry."
        )
    values = values.drop(columns=peer_group, errors="ignore")
    numbers = values.select_dtypes(float)
    if numbers.columns.empty:
        raise InputError(f"Comparing rows within {peer_group} needs a numeric column that varies.")
    notes[:] = [note for note in notes if not note.startswith(f"Left out {peer_group}:")]
    categories = values.columns.difference(numbers.columns, sort=False)
    notes += describe_exclusions((name, "categories have no peer median") for name in categories)
    derived = _find_derived_columns(numbers)
    notes += describe_exclusions((name, "follows exactly from other columns") for name in derived)
    if not has_peers.all():
        notes.append(
            f"{format_count(int((~has_peers).sum()), 'row')} with no {peer_group}, or in a group "
            f"of under {MIN_PEERS} rows, had to be compared with the whole table."
        )
    return numbers.drop(columns=derived), groups


def _find_derived_columns(numbers: pd.DataFrame) -> pd.Index:
    """Find the columns that are linear in earlier ones, in levels or in logs, such as a ratio.

    With such a column, residuals given the other columns would be rounding errors.
    """
    positive = numbers.loc[:, (numbers > 0).sum() >= 0.99 * numbers.count()]
    derived = numbers.columns[:0]
    for frame in (numbers, positive.where(positive > 0).apply(np.log)):
        values = frame.dropna().to_numpy()
        if len(values) < frame.shape[1] + MIN_ROWS // 2:
            continue
        # A sample rules out most tables. One row that breaks an identity keeps the column.
        if _flag_dependent_columns(values[:_MAX_REFERENCE_ROWS]).any():
            derived = derived.union(frame.columns[_flag_dependent_columns(values)], sort=False)
    return derived


def _flag_dependent_columns(values: np.ndarray) -> np.ndarray:
    basis, triangle = np.linalg.qr(values - values.mean(0))
    max_residuals = np.abs(basis * triangle.diagonal()).max(0)
    # One extreme row would inflate a standard deviation until all other residuals look negligible.
    spreads = np.median(np.abs(values - np.median(values, axis=0)), axis=0)
    return max_residuals < _MAX_DERIVED_RESIDUAL * spreads


def encode_peer_deviations(
    values: pd.DataFrame, peer_groups: pd.Series, order: np.ndarray | None, scaling: str, seed: int
) -> tuple[list[Block], pd.DataFrame]:
    """Return the blocks and each row's peer medians. ``order`` sorts a dated table's rows."""
    numbers, (groups, levels) = values.to_numpy(), pd.factorize(peer_groups)
    all_rows, blocks, medians = np.arange(len(values)), [], np.full(values.shape, np.nan)
    windows = [(all_rows, all_rows)] if order is None else _list_windows(order)
    for past, rows in track_progress(windows):
        model = fit_peer_model(numbers[past], groups[past], len(levels), use_logs=scaling == "auto")
        medians[rows] = model.get_medians(groups[rows])
        has_history = np.isfinite(numbers[past]).sum(axis=0) >= MIN_ROWS // 2
        if order is not None:
            past = past[sample_indices(len(past), _MAX_REFERENCE_ROWS, seed)]
        past_deviations, points = (
            model.compute_deviations(np.where(has_history, numbers[part], np.nan), groups[part])
            for part in (past, rows)
        )
        reference = pd.DataFrame(np.nan_to_num(past_deviations), columns=values.columns)
        if reference.any(axis=None):
            names = values.columns.to_series()
            encoded = EncodedTable(reference, names, pd.Series(np.nan, names), reference, ())
            blocks.append((encoded, rows, np.nan_to_num(points)))
    if order is None and not blocks:
        raise InputError(
            f"No column varies within a {peer_groups.name}. Choose another peer_group."
        )
    return blocks, pd.DataFrame(medians, values.index, values.columns)


def _list_windows(order: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """List the (past rows, next rows) of ``order``, growing the past by a third each time."""
    blocks = list_growing_blocks(MIN_ROWS, len(order), 1, 1 / 3)
    return [(order[: block.start], order[block]) for block in blocks]


def difference_persistent_columns(
    values: pd.DataFrame, order: np.ndarray, structure: TableStructure
) -> pd.DataFrame:
    """Difference the columns that are persistent in the warm-up, which would keep trending."""
    values, changed = values.copy(deep=False), {}
    # Entities with only a few rows each would lose most of their values to differencing.
    is_panel = structure.entity is not None and 5 * structure.group_count <= len(order)
    entities = structure.groups[order] if is_panel else np.zeros(len(order), int)
    for name in values.select_dtypes(float):
        series = pd.Series(values[name].to_numpy()[order], order)
        warmup = series.iloc[:MIN_ROWS].dropna()
        if warmup.diff().var() < 2 * (1 - _MAX_AUTOCORRELATION) * warmup.var():
            previous = series.groupby(entities).ffill().groupby(entities).shift()
            # Use percentage changes for a growing series, whose differences grow with it.
            is_growing = warmup.min() > 0 and (warmup.diff() > 0).mean() > 0.6
            change = (series - previous) / (previous.where(previous > 0) / 100 if is_growing else 1)
            values[name] = change.reindex(range(len(values))).to_numpy()
            changed[name] = f"{name} ({'% ' if is_growing else ''}change)"
    return values.rename(columns=changed)


def iter_expanding_windows(
    values: pd.DataFrame, order: np.ndarray, scaling: str, seed: int
) -> Iterator[Block]:
    """Yield the encoded past, the next rows and their coordinates."""
    for past_rows, rows in _list_windows(order):
        past = values.iloc[past_rows[sample_indices(len(past_rows), _MAX_REFERENCE_ROWS, seed)]]
        if (past.nunique() > 1).any():
            encoded = encode_table(past, columns=list(past.columns), scaling=scaling)
            yield encoded, rows, _encode_new_rows(encoded, values.iloc[rows])


def _encode_new_rows(past: EncodedTable, new: pd.DataFrame) -> np.ndarray:
    """Encode ``new`` like ``past``, extrapolating each column's scaling linearly."""
    coordinates = []
    for name, levels in past.level.groupby(past.source, sort=False):
        column = new[name]
        if levels.notna().all():
            kind = past.table[name].dtype if column.dtype.kind == "f" else column.dtype
            text = column.astype(kind).cat.rename_categories(str).astype(object).fillna("(missing)")
            text = text.where(text.isin(levels), "(other)").to_numpy()
            coordinates += [text == level for level in levels]
            continue
        reference = past.table[name].dropna()
        knots, first = np.unique(reference, return_index=True)
        scaled = past.points[levels.index[0]].to_numpy()[past.table[name].notna()][first]
        raw, inner = column.fillna(reference.median()).to_numpy(), min(3, len(knots) - 1)
        excess = raw - raw.clip(knots[0], knots[-1])
        slopes = (scaled[inner:] - scaled[:-inner]) / (knots[inner:] - knots[:-inner])
        coordinates.append(np.interp(raw, knots, scaled) + excess * slopes[(excess > 0) * -1])
    return np.column_stack(coordinates).astype(float)


def sample_indices(size: int, max_count: int, seed: int) -> np.ndarray:
    return np.random.default_rng([seed, size]).choice(size, min(size, max_count), replace=False)
