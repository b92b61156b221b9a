"""The input and the output of every estimator, and the cache of preprocessed folds."""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from finml_core.stats.splits import Fold, make_inner_folds


def slice_if_contiguous(indices: np.ndarray) -> np.ndarray | slice:
    """Return consecutive ``indices`` as a slice, which selects rows without copying them."""
    has_matching_ends = len(indices) and indices[-1] - indices[0] == len(indices) - 1
    if has_matching_ends and (indices[1:] > indices[:-1]).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


@dataclass(frozen=True, eq=False)
class Dataset:
    """Preprocessed rows, in date order if they are dated. Models share them: do not modify.

    Attributes
    ----------
    x
        Design matrix, rows × columns, without missing values.
    y
        Target values, or classes coded 0, 1, ... Empty for rows that are to be predicted.
    names, families
        By column: its name, and its feature family or source column.
    n_classes
        0 for regression.
    seed
        Seed of every random choice made on these rows.
    weights
        Sample weights. None weights all rows equally.
    period, known_at
        Calendar index of each row, and the index at which its outcome is known. None if undated.
    auxiliary
        Unscaled inputs by row that particular models read, such as "ewma".
    fold_groups
        Undated rows with the same code stay in one fold.
    is_market
        Whether the rows are a market's dates and assets.
    """

    x: np.ndarray
    y: np.ndarray
    names: tuple[str, ...]
    families: tuple[str, ...]
    n_classes: int = 0
    seed: int = 0
    weights: np.ndarray | None = None
    period: np.ndarray | None = None
    known_at: np.ndarray | None = None
    auxiliary: Mapping[str, np.ndarray] = field(default_factory=dict)
    fold_groups: np.ndarray | None = None
    is_market: bool = False

    def __len__(self) -> int:
        return len(self.x)

    @property
    def is_dated(self) -> bool:
        return self.period is not None

    @property
    def is_volatility(self) -> bool:
        return "ewma" in self.auxiliary

    @property
    def overlap(self) -> int:
        """The median number of dates from a dated row until its outcome is known."""
        assert self.period is not None and self.known_at is not None
        return int(np.sort(self.known_at - self.period)[len(self) // 2])

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in vars(self).values() if isinstance(value, np.ndarray))

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the rows at ``indices``."""

        def select_rows(values: np.ndarray | None) -> Any:
            return values if values is None or not len(values) else values[indices]

        names = ("x", "y", "weights", "period", "known_at", "fold_groups")
        by_row = {name: select_rows(getattr(self, name)) for name in names}
        auxiliary = {name: select_rows(values) for name, values in self.auxiliary.items()}
        return replace(self, **by_row, auxiliary=auxiliary)

    def make_inner_splits(self, count: int = 3) -> tuple[Fold, ...]:
        """Return up to ``count`` folds for hyperparameter selection, forward and purged if dated.

        There are none if the rows are too few, and the estimator must then use a default.
        """
        classes = self.y if self.n_classes else None
        return make_inner_folds(
            len(self), self.period, self.known_at, classes, count, self.seed, self.fold_groups
        )


@dataclass(frozen=True, eq=False)
class LinearForm:
    """How to refit a least-squares model from moments, with its hyperparameters held fixed."""

    solve: Callable[[Any], Any]  # from `Moments` to a `LinearFit`
    design: Callable[[Dataset], Dataset] = lambda dataset: dataset  # the regression's x and y
    inverse_link: Callable[[Dataset, np.ndarray], np.ndarray] = lambda _, values: values


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """An estimator that was fitted to one ``Dataset``.

    Attributes
    ----------
    estimator
        Has scikit-learn's ``predict``, or ``predict_proba`` and ``classes_``, unless there is a
        ``predict_function``.
    fitted_params
        Values that the estimator selected from the data, such as its penalty.
    oob_loss
        Mean out-of-bag loss. None on dated or grouped rows, where it would leak.
    notes
        Caveats to show to the user.
    predict_function
        Replaces the prediction methods of ``estimator``.
    linear_form
        Allows refits from running sums.
    """

    estimator: Any
    fitted_params: Mapping[str, Any] = field(default_factory=dict)
    oob_loss: float | None = None
    notes: tuple[str, ...] = ()
    predict_function: Callable[[Dataset], np.ndarray] | None = None
    linear_form: LinearForm | None = None

    def predict(self, dataset: Dataset) -> np.ndarray:
        """Return a value per row, or rows × classes of probabilities."""
        if self.predict_function:
            return self.predict_function(dataset)
        if not dataset.n_classes:
            return np.ravel(self.estimator.predict(dataset.x))
        probabilities = np.zeros((len(dataset), dataset.n_classes))
        probabilities[:, self.estimator.classes_] = self.estimator.predict_proba(dataset.x)
        return probabilities

    def limit_batch_size(self) -> FittedEstimator:
        """Return a copy that predicts few rows at a time, since each needs thousands of values."""
        return replace(self, predict_function=partial(self.predict_batches, batch_rows=4096))

    def predict_batches(self, dataset: Dataset, batch_rows: int) -> np.ndarray:
        """Like ``predict``, for at most ``batch_rows`` rows at a time."""
        if len(dataset) <= batch_rows:
            return self.predict(dataset)
        batches = (slice(start, start + batch_rows) for start in range(0, len(dataset), batch_rows))
        return np.concatenate([self.predict(dataset.take(batch)) for batch in batches])


class FoldCache:
    """Up to ``max_bytes`` of one task's preprocessed folds. A pickled copy is empty.

    A full cache rejects new entries. Every model scans the folds in the same order, so LRU
    eviction would drop each entry before its next use.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: dict[Hashable, tuple[Any, int]] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return FoldCache, (self._max_bytes,)

    @property
    def nbytes(self) -> int:
        return sum(size for _, size in self._entries.copy().values())

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], tuple[T, int]]) -> T:
        """``compute`` returns a value and its size in bytes. Concurrent misses call it once."""
        with self._locks.setdefault(key, threading.Lock()):
            if (entry := self._entries.get(key)) is None:
                entry = compute()
                if self.nbytes + entry[1] <= self._max_bytes:
                    self._entries[key] = entry
            return entry[0]

    def clear(self) -> None:
        self._entries, self._locks = {}, {}
