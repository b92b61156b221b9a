"""A supervised learning problem: features, target and folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.models.dataset import FoldCache
from finml_core.models.tasks.new_rows import convert_rows
from finml_core.models.tasks.preprocessing_options import validate_preprocessing_options
from finml_core.models.tasks.source import TableSource
from finml_core.stats.metrics import compute_losses
from finml_core.stats.splits import Fold, RefitSchedule

MAX_CELLS = 100_000_000


@dataclass(frozen=True, eq=False)
class ReturnPanel:
    """The assets of a pooled return forecast, and the rows that the task leaves out.

    Attributes
    ----------
    market
        The assets that are forecast.
    pending_features
        (date, asset) × features where the outcome is unknown: on the last dates, and before a
        delisting. A signal must cover these too, or holding an asset would imply a later price.
    test_dates
        The first and last date of the test period. None is no limit.
    """

    market: Market
    pending_features: pd.DataFrame
    test_dates: tuple[pd.Timestamp | None, pd.Timestamp | None] = (None, None)


@dataclass(frozen=True, eq=False)
class Task:
    """What to predict, from which features, and on which folds. Dated rows are in date order.

    Attributes
    ----------
    name
        Description of the target.
    features
        Rows × features, before preprocessing. For a market, the index is (date, asset).
    target
        Outcome by row. Classes are coded 0, 1, ...; of two, 1 is the event.
    classes
        Class labels by code. None for regression.
    folds
        Training and test row indices of each fold.
    dates
        Date of each row. None for an undated table.
    horizon
        Number of dates that each outcome spans.
    fixed_baselines
        By key, the forecasts of each row that need no training.
    groups
        Codes of rows that share a training-mean baseline. None if all rows do.
    notes
        What was dropped or assumed.
    seed
        Seed of the folds and of every model.
    kind
        "table", "return", "direction" or "volatility".
    period, known_at
        Calendar index of each row, and the index at which its outcome is known.
    stride
        Models train on every n-th date.
    date_step
        The task has rows on every n-th date: 1, or ``stride`` for a market over ``MAX_CELLS``.
    entities
        Code of each row's asset, or of its entity in a panel.
    date_column
        Name of the source table's date column.
    families
        Family of each feature, for the group LASSO.
    auxiliary
        Inputs by row that particular models read, such as "ewma" and "garch".
    volatility_reference
        The key of ``auxiliary`` relative to which volatility is forecast. None for other targets.
    final
        The final hold-out fold, whose test rows are in no other fold.
    latest_features, latest_auxiliary
        The inputs on the market's last date, for ``forecast_latest``.
    preprocessing
        The options of ``prepared`` that differ from their defaults.
    fold_groups
        In a table, a code shared by the rows of an entity or by duplicates.
    last_classes
        Each dated row's last known class, or -1.
    publication_lag
        Number of dates by which a table's predictors were delayed.
    is_time_series
        Whether a table's rows follow the same subjects through time.
    row_labels
        In a table, each row's date, entity and identifier, or else its number from 1.
    source
        The table that was given to ``table_task``.
    schedule
        The refit schedule from which dated folds were made.
    panel
        For a forecast of several assets' returns, what turns a model into a trading signal.
    """

    name: str
    features: pd.DataFrame
    target: pd.Series
    classes: tuple[str, ...] | None
    folds: tuple[Fold, ...]
    dates: pd.DatetimeIndex | None = None
    horizon: int = 1
    fixed_baselines: Mapping[str, np.ndarray] = field(default_factory=dict)
    groups: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    seed: int = 0
    kind: str = "table"
    period: np.ndarray | None = None
    known_at: np.ndarray | None = None
    stride: int = 1
    date_step: int = 1
    entities: np.ndarray | None = None
    date_column: str | None = None
    families: Mapping[str, str] = field(default_factory=dict)
    auxiliary: Mapping[str, np.ndarray] = field(default_factory=dict)
    volatility_reference: str | None = None
    final: Fold | None = None
    latest_features: pd.DataFrame | None = None
    latest_auxiliary: Mapping[str, np.ndarray] = field(default_factory=dict)
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    fold_groups: np.ndarray | None = None
    last_classes: np.ndarray | None = None
    publication_lag: int = 0
    is_time_series: bool = False
    row_labels: pd.Index | None = None
    source: TableSource | None = None
    schedule: RefitSchedule | None = None
    panel: ReturnPanel | None = None

    @property
    def loss_name(self) -> str:
        if self.classes:
            return "log loss"
        return "QLIKE" if self.volatility_reference else "squared error"

    def compute_losses(self, indices: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Compute the loss (see ``loss_name``) of predictions for the rows at ``indices``."""
        reference = self.volatility_reference
        ewma = self.auxiliary[reference][indices] if reference else None
        return compute_losses(self.target.to_numpy()[indices], predicted, ewma)

    def prepared(self, **options: Any) -> Task:
        """Return a copy with other preprocessing, such as ``scale="robust"`` or ``lags=2``.

        Preprocessing is fitted within each fold. docs/methods/models.md lists the options.
        """
        options = validate_preprocessing_options({**self.preprocessing, **options})
        return replace(self, preprocessing=options)

    def select_columns(self, columns: Sequence[str]) -> Task:
        """Return a copy with only the features in ``columns``, and the same rows and folds."""
        names = list(dict.fromkeys([columns] if isinstance(columns, str) else map(str, columns)))
        if not names or (unknown := [name for name in names if name not in self.features]):
            given = f"has {format_list(map(repr, unknown))}" if names else "is empty"
            available = format_list(self.features.columns, max_count=12)
            raise InputError(f"columns {given}. The task's features are {available}.")
        latest = None if self.latest_features is None else self.latest_features[names]
        return replace(self, features=self.features[names], latest_features=latest)

    def select_test_period(self, start: Any = None, end: Any = None) -> Task:
        """Return a copy that is tested only from the date ``start`` to ``end``, inclusive.

        Earlier rows still train the models, and the refit dates do not move.
        """
        if self.dates is None:
            raise InputError("A test period needs dated rows, and this table has no dates.")
        first, last = parse_date_limit("start", start), parse_date_limit("end", end)
        is_tested = np.zeros(len(self.dates), bool)
        is_tested[self.dates.slice_indexer(first, last)] = True
        if not is_tested[self.test_indices].any():
            earliest, latest = self.dates[self.test_indices[[0, -1]]]
            raise InputError(
                f"No row can be tested from {start or 'the start'} to {end or 'the end'}. "
                f"Forecasts run from {earliest:%Y-%m-%d} to {latest:%Y-%m-%d}."
            )
        panel = self.panel and replace(self.panel, test_dates=(first, last))
        return replace(self.select_test_rows(is_tested), panel=panel)

    def select_test_rows(self, is_tested: np.ndarray) -> Task:
        """Return a copy whose folds test only the rows where ``is_tested`` is true."""
        folds = (fold.replace_test(fold.test[is_tested[fold.test]]) for fold in self.folds)
        return replace(self, folds=tuple(fold for fold in folds if len(fold.test)))

    @cached_property
    def fold_cache(self) -> FoldCache:
        """The preprocessed folds that ``fit_model`` reuses. ``clear()`` frees their memory."""
        # Ten copies of the features as float32, within 20 to 200 MB.
        return FoldCache(min(max(40 * self.features.size, 20_000_000), 200_000_000))

    @property
    def training_indices(self) -> np.ndarray:
        """Indices of the training rows when none is held out."""
        if self.period is None:
            return np.arange(len(self.target))
        return np.flatnonzero(self.period % self.stride == 0)

    @property
    def test_indices(self) -> np.ndarray:
        """Indices of the rows that get an out-of-sample prediction, in fold order."""
        return np.concatenate([fold.test for fold in self.folds])

    @property
    def text_columns(self) -> list[str]:
        """The features that hold free text."""
        names = () if self.source is None else self.source.text_columns
        return [name for name in names if name in self.features]

    @property
    def column_types(self) -> dict[str, str]:
        """By feature, "number" or "text": the ``types`` of ``read_new_rows``."""
        dtypes = self.features.dtypes
        return {str(n): "number" if dtype.kind in "fiu" else "text" for n, dtype in dtypes.items()}

    @cached_property
    def unlabeled_rows(self) -> pd.DataFrame:
        """The table's rows that have no outcome, for ``predict_rows``. They are in no fold."""
        return self.features.iloc[:0] if self.source is None else self.source.get_unlabeled_rows()

    def extract_features(self, table: pd.DataFrame) -> pd.DataFrame:
        """Convert new rows to the columns and types of ``features``, indexed by date if dated.

        Names and categories match whatever their case, and unseen categories are appended to the
        task's. Derived columns that the rows lack are computed. No publication lag is applied.
        """
        return convert_rows(table, self.features, self.source, self.date_column).features


def parse_date_limit(name: str, value: Any) -> pd.Timestamp | None:
    """Return the first instant of a ``start`` such as "1965", or the last of an ``end``."""
    if value is None:
        return None
    try:
        period = pd.Period(str(value))
        return period.start_time if name == "start" else period.end_time.floor("us")
    except ValueError, AttributeError:
        raise InputError(f"{name} is {value!r}. Give a date such as 2020-01-31.") from None


def fold_table(task: Task) -> pd.DataFrame:
    """Tabulate the sizes and date ranges of a task's folds.

    Parameters
    ----------
    task
        The result of ``forecast_task`` or ``table_task``.

    Returns
    -------
    DataFrame
        A row per fold ("1", "2", ..., "final") with ``train_rows`` and ``test_rows``. Dated tasks
        add ``purged_rows``, which precede the test period but whose outcomes were unknown at its
        start, and each part's first and last date (``train_from``, ``train_to`` and so on).
    """
    if not isinstance(task, Task):
        raise InputError("fold_table needs the result of forecast_task or table_task.")
    folds = {str(number): fold for number, fold in enumerate(task.folds, 1)}
    records = {}
    all_known_at = None if task.known_at is None else np.maximum.accumulate(task.known_at)
    for name, fold in (folds | {"final": task.final} if task.final else folds).items():
        parts = {"train": fold.train, "test": fold.test}
        if task.period is not None and task.known_at is not None and all_known_at is not None:
            start = task.period[fold.test[0]]
            low, high = all_known_at.searchsorted(start), task.period.searchsorted(start)
            purged = low + np.flatnonzero(task.known_at[low:high] >= start)
            parts = {"train": parts["train"], "purged": purged, "test": fold.test}
        record: dict[str, Any] = {}
        for part, rows in parts.items():
            record[f"{part}_rows"] = len(rows)
            if task.dates is not None:
                ends = task.dates[rows[[0, -1]]] if len(rows) else (pd.NaT, pd.NaT)
                record[f"{part}_from"], record[f"{part}_to"] = ends
        records[name] = record
    return pd.DataFrame(list(records.values()), pd.Index(records, name="fold"))
