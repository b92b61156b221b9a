"""``Baskets``: transactions stored as sparse (basket, item) pairs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.formatting import format_count


@dataclass(frozen=True, eq=False, repr=False)
class Baskets(Sequence[list[Any]]):
    """A sequence of baskets, each of which reads as a list of its items.

    Attributes
    ----------
    labels
        One per basket: a number, an identifier or a date.
    items
        The distinct items.
    basket_of, item_of
        For each (basket, item) pair, its indices in ``labels`` (ascending) and in ``items``.
    notes
        Messages on what was dropped or assumed.
    sources
        By item: its source column. Items of one source, such as its bins, never share a rule.
    outcomes
        By item: whether it is an outcome. If given, outcomes are the only consequents, and are
        never antecedents.
    opposites
        By item: the index of the opposite outcome ("up" for "down"), or −1.
    event_types
        By item, for market days: 0, 1, ... for "up", "down", ... Basket size is counted per type.
    series_counts
        By basket, for market days: the number of series that could have had an event.
    is_tabular
        Whether every observed source gives one item, so that a source without an item is missing.
    groups, periods
        By basket: an integer shared by the rows of one entity, and the rank of the row's date.
    """

    labels: pd.Index
    items: pd.Index
    basket_of: np.ndarray
    item_of: np.ndarray
    notes: tuple[str, ...] = ()
    sources: np.ndarray | None = None
    outcomes: np.ndarray | None = None
    opposites: np.ndarray | None = None
    event_types: np.ndarray | None = None
    series_counts: np.ndarray | None = None
    is_tabular: bool = False
    groups: np.ndarray | None = None
    periods: np.ndarray | None = None

    @classmethod
    def from_pairs(cls, baskets: pd.Series, items: pd.Series) -> Baskets:
        """Build from one row per (basket, item)."""
        basket_of, labels = pd.factorize(baskets)
        return cls.from_positions(pd.Index(labels), basket_of, items)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Baskets:
        """Build from a baskets × items frame of booleans, or of 0 and 1. A gap is an absence."""
        if frame.columns.has_duplicates:
            raise InputError("Two columns have the same name. Give each item one column.")
        if all(isinstance(dtype, np.dtype) and dtype.kind == "b" for dtype in frame.dtypes):
            basket_of, item_of = np.nonzero(frame.to_numpy())
            return cls(frame.index, frame.columns, basket_of, item_of)
        # Column by column, so that a sparse frame is never made dense.
        rows = [_find_flagged_rows(column) for _, column in frame.items()]
        item_of = np.repeat(np.arange(len(rows)), [len(item_rows) for item_rows in rows])
        basket_of = np.concatenate(rows).astype(np.int64)
        order = np.argsort(basket_of, kind="stable")
        return cls(frame.index, frame.columns, basket_of[order], item_of[order])

    @classmethod
    def from_lists(cls, lists: Iterable[Iterable[Any]]) -> Baskets:
        """Build from the items of each basket. A Series or a dict also labels the baskets.

        Missing items are left out, and a missing basket is an empty one.
        """
        if isinstance(lists, Mapping):
            lists = pd.Series(lists, dtype=object)
        rows: list[Any] = list(lists) if isinstance(lists, Iterable) else [lists]
        if not set(map(type, rows)) <= {list, tuple, set, frozenset}:
            rows = [_list_items(row) for row in rows]
        sizes = np.fromiter(map(len, rows), dtype=int, count=len(rows))
        items = np.fromiter(chain.from_iterable(rows), dtype=object, count=sizes.sum())
        labels = lists.index if isinstance(lists, pd.Series) else pd.RangeIndex(len(rows))
        baskets = cls.from_positions(labels, np.repeat(np.arange(len(rows)), sizes), items)
        if baskets.items.inferred_type == "boolean":
            raise InputError(
                "The baskets hold only true and false. Give a list of items for each basket, "
                "or a frame with one column per item."
            )
        return baskets

    @classmethod
    def from_positions(cls, labels: pd.Index, basket_of: np.ndarray, items: Any) -> Baskets:
        """Build from parallel arrays: each pair's index in ``labels``, and its item."""
        try:
            item_of, names = pd.factorize(items)
        except TypeError as error:
            raise InputError(
                f"An item cannot serve as a name ({error}). Give text, numbers or tuples of them."
            ) from None
        is_present = (item_of >= 0) & (basket_of >= 0)
        width = max(len(names), 1)
        pairs = np.sort(basket_of[is_present] * width + item_of[is_present])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        names = pd.Index(np.asarray(names), tupleize_cols=False)
        return cls(labels, names, *np.divmod(pairs, width))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[basket_index] for basket_index in range(len(self))[index]]
        index = range(len(self))[index]
        first, last = np.searchsorted(self.basket_of, [index, index + 1])
        return self.items[self.item_of[first:last]].tolist()

    def __iter__(self) -> Iterator[list[Any]]:
        names = self.items.to_numpy()[self.item_of].tolist()
        edges = np.searchsorted(self.basket_of, np.arange(len(self) + 1))
        return (names[edges[i] : edges[i + 1]] for i in range(len(self)))

    def __repr__(self) -> str:
        return f"<Baskets: {self.describe()}>"

    def describe(self) -> str:
        return f"{format_count(len(self), 'basket')} of {format_count(len(self.items), 'item')}"

    def take(self, rows: Any) -> Baskets:
        """Select baskets by indices, a mask or a slice. ``items`` is unchanged."""
        rows = np.arange(len(self))[rows]
        edges = np.searchsorted(self.basket_of, np.arange(len(self) + 1))
        sizes = np.diff(edges)[rows]
        return replace(
            self,
            labels=self.labels[rows],
            basket_of=np.repeat(np.arange(len(rows)), sizes),
            item_of=self.item_of[concatenate_ranges(edges[rows], sizes)],
            series_counts=None if self.series_counts is None else self.series_counts[rows],
            groups=None if self.groups is None else self.groups[rows],
            periods=None if self.periods is None else self.periods[rows],
        )

    @cached_property
    def crowding(self) -> float:
        """The mean basket size over (basket, item) pairs, which weights each basket by its size."""
        sizes = np.bincount(self.basket_of)
        return float(sizes @ sizes) / max(len(self.basket_of), 1)

    def count_items(self) -> pd.Series:
        """Count the baskets that contain each item."""
        return pd.Series(np.bincount(self.item_of, minlength=len(self.items)), self.items)


def as_baskets(baskets: Any) -> Baskets:
    """Convert lists of items, or a dense or sparse indicator matrix, to ``Baskets``."""
    if hasattr(baskets, "tocsc"):
        baskets = pd.DataFrame.sparse.from_spmatrix(baskets)  # type: ignore[attr-defined]
    elif isinstance(baskets, np.ndarray) and baskets.ndim == 2 and baskets.dtype.kind in "biuf":
        is_indicator_matrix = baskets.dtype == bool or ((baskets == 0) | (baskets == 1)).all()
        baskets = pd.DataFrame(baskets) if is_indicator_matrix else baskets.tolist()
    if isinstance(baskets, pd.DataFrame):
        baskets = Baskets.from_frame(baskets)
    elif not isinstance(baskets, Baskets):
        baskets = Baskets.from_lists(baskets)
    if isinstance(baskets.labels, pd.DatetimeIndex) and not baskets.labels.is_monotonic_increasing:
        return baskets.take(baskets.labels.argsort(kind="stable"))
    return baskets


def _list_items(basket: Any) -> list[Any]:
    if isinstance(basket, Iterable) and not isinstance(basket, str | bytes | Mapping):
        return list(basket)
    if pd.isna(basket):
        return []
    raise InputError(
        f"A basket is a {type(basket).__name__}. Give a list of items for each basket, "
        "such as [['bread', 'milk'], ['beer']]."
    )


def _find_flagged_rows(column: pd.Series) -> np.ndarray:
    """Return the row indices at which an indicator column is true."""
    flags: Any = column.array
    if isinstance(column.dtype, pd.SparseDtype) and (
        pd.isna(flags.fill_value) or not flags.fill_value
    ):
        rows, values = flags.sp_index.indices, flags.sp_values
    else:
        rows, values = np.arange(len(column)), column.to_numpy()
    is_present = ~pd.isna(values)
    rows, values = rows[is_present], values[is_present]
    if values.dtype.kind not in "biufO" or not ((values == 0) | (values == 1)).all():
        raise InputError(
            f"The column {column.name} holds values other than true/false or 1/0. "
            "Give one column per item, or a list of items per basket."
        )
    return rows[values == 1]


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate ``range(start, start + size)`` over ``starts`` and ``sizes``."""
    return np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
