"""Cross-validation splits: shuffled and stratified, or walk-forward and purged.

Dated rows are described by two integer arrays of calendar indices: ``period``, the date of each
row in ascending order, and ``known_at``, the date on which its outcome is known. scikit-learn's
``TimeSeriesSplit`` counts rows, so it can neither keep a panel's date together nor purge.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.methods import ChoiceParameter, NumberParameter

WINDOW = ChoiceParameter(
    "window",
    "Training window",
    "expanding",
    {"expanding": "Expanding", "rolling": "Rolling"},
    "An expanding window keeps all of the past. A rolling one forgets the oldest dates.",
)
TRAIN_PERIODS = NumberParameter(
    "train_periods",
    "Training dates",
    None,
    1,
    1_000_000,
    help="How many come before the first test. A rolling window keeps this length.",
)
REFIT_EVERY = NumberParameter(
    "refit_every",
    "Dates between refits",
    None,
    1,
    1_000_000,
    help="Automatic refits at least once a year. Least-squares models can refit on every date.",
)
FINAL = NumberParameter(
    "final",
    "Final hold-out share",
    0.0,
    0,
    0.5,
    0.05,
    "The last dates take no part in the comparison, and then score its winner once.",
)
SPLIT = ChoiceParameter(
    "split", "Split", "kfold", {"kfold": "K-fold", "repeated": "Repeated", "holdout": "Hold-out"}
)
N_FOLDS = NumberParameter("n_folds", "Folds", 5, 2, 20)
REPEATS = NumberParameter("repeats", "Repeats", 3, 2, 10)
TEST_SHARE = NumberParameter("test_share", "Share held out", 0.25, 0.1, 0.5, 0.05)
MIN_TRAINING_ROWS = 10
_YEAR = pd.Timedelta(days=360)  # twelve month-end dates are at least this far apart
_MAX_BATCH_GROWTH = 0.25


class Fold:
    """Ascending indices of the training rows and of the test rows.

    ``train`` may be a function that returns ``train_size`` indices, so that thousands of folds
    do not each store the whole history.
    """

    def __init__(
        self,
        train: np.ndarray | Callable[[], np.ndarray],
        test: np.ndarray,
        train_size: int = 0,
    ) -> None:
        self._train, self.test = train, test
        self.train_size = train_size if callable(train) else len(train)

    @property
    def train(self) -> np.ndarray:
        return self._train() if callable(self._train) else self._train

    def replace_test(self, test: np.ndarray) -> Fold:
        """Return a fold with the same training rows and other test rows."""
        return Fold(self._train, test, self.train_size)


@dataclass(frozen=True)
class RefitSchedule:
    """When a model is refitted and on how much history, in calendar indices."""

    first_test: int
    min_test_length: int
    growth: float = 0.5  # a test period is at least this share of the history before it
    window_length: int | None = None  # of a rolling window; None expands
    stride: int = 1  # train on every n-th date
    refits_yearly: bool = False  # whether a test period ends after a year at the latest

    def make_folds(
        self,
        period: np.ndarray,
        known_at: np.ndarray,
        end: float = np.inf,
        calendar: pd.DatetimeIndex | None = None,
    ) -> tuple[Fold, ...]:
        """Return walk-forward folds that test only the rows with ``known_at < end``."""
        edges, is_testable = [self.first_test], known_at < end
        last_period = period[is_testable].max(initial=-1)
        while (start := edges[-1]) <= last_period:
            stop = start + max(self.min_test_length, int(start * self.growth))
            if self.refits_yearly and calendar is not None:
                stop = min(stop, int(calendar.searchsorted(calendar[start] + _YEAR)))
            edges.append(stop)
        windows = _TrainingWindows(self, period, known_at)
        return _select_usable_folds(
            windows.make_fold(start, low + np.flatnonzero(is_testable[low:high]))
            for start, (low, high) in zip(edges, pairwise(period.searchsorted(edges)), strict=False)
        )


class _TrainingWindows:
    """The rows that a schedule trains on before any date."""

    def __init__(self, schedule: RefitSchedule, period: np.ndarray, known_at: np.ndarray) -> None:
        self._window_length = schedule.window_length
        self._rows = np.flatnonzero(period % schedule.stride == 0)
        # ``searchsorted`` would convert a narrower array on each call.
        self._period = period[self._rows].astype(np.intp)
        self._known_at = known_at[self._rows].astype(np.intp)
        self._all_known_at = np.maximum.accumulate(self._known_at)

    def make_fold(self, start: int, test: np.ndarray) -> Fold:
        known, recent = self._split_rows(start)
        return Fold(partial(self._select_rows, start), test, len(known) + len(recent))

    def _select_rows(self, start: int) -> np.ndarray:
        return np.concatenate(self._split_rows(start))

    def _split_rows(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows before the first unknown outcome, and the known rows after it."""
        length = self._window_length
        first = 0 if length is None else int(self._period.searchsorted(start - length))
        middle = max(first, int(self._all_known_at.searchsorted(start)))
        recent = slice(middle, self._period.searchsorted(start))
        return self._rows[first:middle], self._rows[recent][self._known_at[recent] < start]


def group_folds(folds: Sequence[Fold], period: np.ndarray, dates: pd.DatetimeIndex) -> list[range]:
    """Group consecutive folds that can share one preprocessor and one set of hyperparameters.

    A batch ends after a year, or after a quarter of the span of its first training window.
    """
    starts: list[int] = []
    last_period, last_date = -np.inf, dates[0]
    for index, fold in enumerate(folds):
        row = int(fold.test[0])
        if period[row] >= last_period or dates[row] >= last_date:
            starts.append(index)
            span = period[row] - period[fold.train[0]]
            last_period, last_date = period[row] + _MAX_BATCH_GROWTH * span, dates[row] + _YEAR
    return [range(start, stop) for start, stop in pairwise([*starts, len(folds)])]


def make_refit_schedule(
    first_period: int,
    train_periods: int,
    purged_periods: int,
    *,
    window: str,
    refit_every: int | None,
    growth: float = 0.5,
    stride: int = 1,
) -> RefitSchedule:
    """Start testing ``train_periods + purged_periods`` dates after ``first_period``."""
    is_rolling, interval = WINDOW.check(window) == "rolling", REFIT_EVERY.check(refit_every)
    span = train_periods + purged_periods
    return RefitSchedule(
        first_test=first_period + span,
        min_test_length=interval or span,
        growth=0 if interval or is_rolling else growth,
        window_length=span if is_rolling else None,
        stride=stride,
        refits_yearly=not interval,
    )


def make_dated_folds(
    schedule: RefitSchedule,
    calendar: pd.DatetimeIndex,
    period: np.ndarray,
    known_at: np.ndarray,
    final: Any,
) -> tuple[tuple[Fold, ...], Fold | None]:
    """Return the walk-forward folds and the final hold-out fold, if there is one.

    ``final`` is the first date of the hold-out period, or its share of the dates.
    """
    if not final or not len(period):
        return schedule.make_folds(period, known_at, calendar=calendar), None
    if isinstance(final, Real):
        start = int(period[-1] + 1 - np.ceil(FINAL.check(final) * (period[-1] + 1 - period[0])))
    else:
        try:
            start = int(calendar.searchsorted(pd.Timestamp(final).tz_localize(None)))
        except TypeError, ValueError:
            raise InputError(
                f"final is {final!r}. Give a date such as 2020-01-31, or a share such as 0.2."
            ) from None
    folds = schedule.make_folds(period, known_at, start, calendar)
    windows = _TrainingWindows(schedule, period, known_at)
    holdout = windows.make_fold(start, np.flatnonzero(period >= start))
    if schedule.first_test <= period[-1] and not (folds and _select_usable_folds([holdout])):
        raise InputError(
            f"A hold-out period of final={final!r} leaves no dates to test on one side of it. "
            f"Start it between {calendar[schedule.first_test]:%Y-%m-%d} and "
            f"{calendar[period[-1]]:%Y-%m-%d}, with room for the horizon."
        )
    return folds, holdout


def make_forward_folds(
    period: np.ndarray, known_at: np.ndarray, first_test: int
) -> tuple[Fold, ...]:
    """Walk forward on an expanding window, refitting each time the history grows by half."""
    return RefitSchedule(first_test, first_test).make_folds(period, known_at)


def make_shuffled_folds(
    row_count: int,
    classes: np.ndarray | None,
    *,
    split: str = "kfold",
    n_folds: int | None = None,
    repeats: int | None = None,
    test_share: float | None = None,
    seed: int = 0,
    groups: np.ndarray | None = None,
) -> tuple[Fold, ...]:
    """Return random folds of undated rows, stratified by ``classes``.

    Rows with the same code in ``groups`` stay in one fold. Unlike ``StratifiedGroupKFold``, this
    accepts classes with fewer rows than there are folds.
    """
    split, n_folds = SPLIT.check(split), N_FOLDS.check(n_folds)
    repeats, share = REPEATS.check(repeats), TEST_SHARE.check(test_share)
    rng = np.random.default_rng(seed)
    test_masks = []
    for _ in range(repeats if split == "repeated" else 1):
        ranks = rank_for_stratification(row_count, classes, groups, rng)
        if split == "holdout":
            test_masks.append(np.floor((ranks + 1) * share) > np.floor(ranks * share))
        else:
            test_masks += [ranks % n_folds == index for index in range(n_folds)]
    return tuple(Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in test_masks)


def rank_for_stratification(
    row_count: int, classes: np.ndarray | None, groups: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Rank rows, or whole groups, in a random order that a round-robin split stratifies.

    Sorting by class stratifies however small a class is. A group takes its rarest class, and
    groups of similar size are adjacent so that the folds have similar sizes.
    """
    if groups is None:
        order = rng.permutation(row_count)
        if classes is not None:
            order = order[np.argsort(classes[order], kind="stable")]
        return np.argsort(order)
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    strata = np.zeros(len(sizes), int)
    if classes is not None:
        rarity = np.argsort(np.argsort(-np.bincount(classes), kind="stable"))
        np.maximum.at(strata, codes, rarity[classes])
    order = np.lexsort((rng.random(len(sizes)), np.log2(sizes).round(), strata))
    return np.argsort(order)[codes]


def make_inner_folds(
    row_count: int,
    period: np.ndarray | None,
    known_at: np.ndarray | None,
    classes: np.ndarray | None,
    max_folds: int,
    seed: int,
    groups: np.ndarray | None = None,
) -> tuple[Fold, ...]:
    """Split training rows for hyperparameter selection. Too few rows give no folds.

    Dated rows are split forward and purged. Every fold trains on at least two classes.
    """
    if not row_count:
        return ()
    if period is None or known_at is None:
        n_folds = min(max_folds, int(N_FOLDS.high)) if max_folds > 1 else 4
        folds = make_shuffled_folds(row_count, classes, n_folds=n_folds, seed=seed, groups=groups)
    else:
        # Train on at least 40% of the rows, because the best penalty depends on the sample size.
        first_row = row_count * (0.4 if max_folds > 1 else 0.75)
        starts = period[np.linspace(first_row, row_count, max_folds + 1)[:-1].astype(int)]
        folds = tuple(
            Fold(
                np.flatnonzero(known_at < start),
                np.flatnonzero((period >= start) & (period < stop)),
            )
            for start, stop in pairwise([*starts, period[-1] + 1])
        )
    return tuple(
        fold
        for fold in _select_usable_folds(folds[:max_folds])
        if classes is None or np.ptp(classes[fold.train]) > 0
    )


def _select_usable_folds(folds: Iterable[Fold]) -> tuple[Fold, ...]:
    return tuple(fold for fold in folds if fold.train_size >= MIN_TRAINING_ROWS and len(fold.test))
