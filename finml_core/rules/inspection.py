"""The lift of every pair of items, and the baskets that match one rule."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.baskets import Baskets, as_baskets
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import NumberParameter

PAIR_ITEM_COUNT = NumberParameter("most", "Items shown", 30, 2, 200)
_MIN_EXPECTED_COUNT = 5


def has_item_pairs(baskets: Baskets) -> bool:
    """Return whether the two most frequent items are common enough for their lift to be shown."""
    counts = baskets.count_items().nlargest(2).to_numpy()
    return len(counts) == 2 and bool(counts.prod() >= _MIN_EXPECTED_COUNT * len(baskets))


def pair_lifts(baskets: Any, most: int = 30) -> pd.DataFrame:
    """Compute the lift between the most frequent items, ordered so that similar ones are adjacent.

    Parameters
    ----------
    baskets
        Baskets, lists of items, or a boolean baskets × items frame.
    most
        Maximum number of items on each axis.

    Returns
    -------
    pandas.DataFrame
        Conditions × consequents: the joint count divided by its expectation under independence. NaN
        if the pair cannot form a rule, or if that expectation is below five baskets.
    """
    from scipy.sparse import csc_array

    data, item_count = as_baskets(baskets), PAIR_ITEM_COUNT.check(most)
    counts = data.count_items().to_numpy()
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if data.outcomes is None:
        rows = columns = ranked[:item_count]
    else:
        rows = ranked[~data.outcomes[ranked]][:item_count]
        columns = ranked[data.outcomes[ranked]][:item_count]
    if not len(rows) or not len(columns):
        raise InputError("The baskets hold no pair of items that a rule could link.")
    incidence = csc_array(
        (np.ones(len(data.item_of)), (data.basket_of, data.item_of)), (len(data), len(data.items))
    )
    joint_counts = (incidence[:, rows].T @ incidence[:, columns]).toarray()
    expected = np.outer(counts[rows], counts[columns]) / len(data)
    sources = np.arange(len(counts)) if data.sources is None else data.sources
    is_estimable = (expected >= _MIN_EXPECTED_COUNT) & (sources[rows, None] != sources[columns])
    lifts = pd.DataFrame(
        np.where(is_estimable, joint_counts / expected, np.nan),
        data.items[rows],
        data.items[columns],
    )
    row_vectors, _, column_vectors = np.linalg.svd(np.log(lifts.clip(lower=0.1).fillna(1)))
    order = np.argsort(row_vectors[:, 0])
    return lifts.iloc[order, order if data.outcomes is None else np.argsort(column_vectors[0])]


def baskets_behind(baskets: Any, antecedent: Sequence[Any], consequent: Any) -> pd.Series:
    """Find the baskets that contain a rule's conditions.

    Parameters
    ----------
    baskets
        Baskets, lists of items, or a boolean baskets × items frame.
    antecedent
        The items of the rule's conditions.
    consequent
        The item that the rule predicts.

    Returns
    -------
    pandas.Series
        Indexed by the position of each matching basket: whether it also contains ``consequent``.
    """
    data = as_baskets(baskets)
    conditions = list(dict.fromkeys([antecedent] if isinstance(antecedent, str) else antecedent))
    if unknown := [item for item in [*conditions, consequent] if item not in data.items]:
        raise InputError(f"No basket holds {format_list(unknown)}.")
    rows = np.flatnonzero(_contains_items(data, conditions))
    return pd.Series(_contains_items(data, [consequent])[rows], rows, name="came_true")


def tabulate_baskets(
    baskets: Baskets, came_true: pd.Series, *, max_items: int | None = None
) -> pd.DataFrame:
    """List the baskets that ``baskets_behind`` found.

    Parameters
    ----------
    baskets
        The baskets that were searched.
    came_true
        The result of ``baskets_behind``, or part of it.
    max_items
        A longer basket lists this many items, and then the number of the others.

    Returns
    -------
    pandas.DataFrame
        ``came_true`` and ``items``, by the baskets' labels. Unlabelled baskets count from 1.
    """
    labels = baskets.labels
    if isinstance(labels, pd.RangeIndex) and labels.name is None and labels.start == 0:
        labels = labels + 1
    if labels.names == [None]:
        labels = labels.rename("date" if isinstance(labels, pd.DatetimeIndex) else "basket")

    def list_items(row: int) -> tuple[str, ...]:
        items = [str(item) for item in baskets[row]]
        hidden_count = len(items) - len(items[:max_items])
        return (*items[:max_items], *[f"and {hidden_count:,} more"] * bool(hidden_count))

    table = {"came_true": came_true.to_numpy(), "items": list(map(list_items, came_true.index))}
    return pd.DataFrame(table, labels[came_true.index])


def _contains_items(baskets: Baskets, items: list[Any]) -> np.ndarray:
    is_match = np.isin(baskets.item_of, np.array([baskets.items.get_loc(item) for item in items]))
    return np.bincount(baskets.basket_of[is_match], minlength=len(baskets)) == len(items)
