"""Lagged features and date parts."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.models.tasks.task import Task
from finml_core.models.tasks.timing import find_latest_rows


def can_lag(task: Task) -> bool:
    """Return whether each row has at most one predecessor per earlier date."""
    return task.dates is not None and (task.entities is not None or task.dates.is_unique)


@dataclass(frozen=True, eq=False)
class LagBuilder:
    """Adds lags and date parts, looking up earlier values in a task's rows.

    Lag k is the entity's latest row at least k horizons earlier. A task's rows stop one horizon
    short of the last date, so a shorter lag would be unavailable for the forecast from that date.
    """

    numeric_features: pd.DataFrame  # the features to lag
    dates: pd.DatetimeIndex
    period: np.ndarray
    entities: np.ndarray  # coded 0, 1, ...
    horizon: int
    lags: int
    date_parts: bool
    labels: pd.Index | None  # entity labels, by code
    entity_column: Hashable  # the index level or column that has those labels

    @classmethod
    def from_task(cls, task: Task, lags: int, *, date_parts: bool) -> LagBuilder:
        assert task.dates is not None and task.period is not None
        entities, labels, entity_column = np.zeros(len(task.dates), int), None, None
        if task.entities is not None and lags:
            entities = pd.factorize(task.entities, use_na_sentinel=False)[0]
            first = np.unique(entities, return_index=True)[1]
            features = task.features
            if task.row_labels is not None:
                features = features.set_axis(task.row_labels)
            for name in [*features.index.names[1:], *features.columns]:
                values = _get_level_or_column(features, name)
                if np.array_equal(pd.factorize(values, use_na_sentinel=False)[0], entities):
                    labels, entity_column = values[first], name
                    break
        numbers = task.features.select_dtypes("number")
        return cls(
            numbers,
            task.dates,
            task.period,
            entities,
            task.horizon,
            lags,
            date_parts,
            labels,
            entity_column,
        )

    @property
    def sources(self) -> dict[str, str]:
        """The source feature of each lagged column, by column name."""
        lags = range(1, self.lags + 1)
        return {
            f"{name} (lag {lag})": name for lag in lags for name in self.numeric_features.columns
        }

    def add_columns(self, features: pd.DataFrame, indices: np.ndarray | None) -> pd.DataFrame:
        """Add the columns to the task's rows at ``indices``, or to new rows indexed by date."""
        dates = features.index.get_level_values(0) if indices is None else self.dates[indices]
        if not isinstance(dates, pd.DatetimeIndex) or dates.hasnans:
            raise InputError("Lags and date parts need each row's date. Index the rows by date.")
        added: dict[str, np.ndarray] = {}
        if self.lags:
            added |= zip(self.sources, self._compute_lags(features, dates, indices), strict=True)
        if self.date_parts:
            added |= {
                "month of year": dates.month_name().to_numpy(),
                "day of week": dates.day_name().to_numpy(),
            }
        added_columns = pd.DataFrame(added, features.index).drop(
            columns=features.columns, errors="ignore"
        )
        return pd.concat([features, added_columns], axis=1)

    def _compute_lags(
        self, features: pd.DataFrame, dates: pd.DatetimeIndex, indices: np.ndarray | None
    ) -> list[np.ndarray]:
        past, period, entities = self.numeric_features, self.period, self.entities
        available = period
        if indices is None:
            new_period, new_entities = self._locate_rows(features, dates)
            indices = len(period) + np.arange(len(features))
            # Only new rows dated after the task's last row may supply lags.
            unavailable = max(period[-1], new_period.max(initial=0)) + 1
            available = np.r_[period, np.where(new_period > period[-1], new_period, unavailable)]
            period, entities = np.r_[period, new_period], np.r_[entities, new_entities]
            past = pd.concat([past, features[past.columns]], ignore_index=True)
        columns = []
        for lag in range(1, self.lags + 1):
            row = find_latest_rows(available + lag * self.horizon, period, entities)[indices]
            has_lag = (row >= 0) & (entities[indices] >= 0)
            columns += [
                values.iloc[row].where(has_lag).to_numpy(float, na_value=np.nan)
                for _, values in past.items()
            ]
        return columns

    def _locate_rows(
        self, features: pd.DataFrame, dates: pd.DatetimeIndex
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the period and the entity code of new rows, from their dates and labels."""
        period = self.period[self.dates.searchsorted(dates).clip(max=len(self.dates) - 1)]
        is_later = dates > self.dates[-1]
        period[is_later] += self.horizon * (1 + pd.factorize(dates[is_later], sort=True)[0])
        if not self.entities.any():
            return period, np.zeros(len(dates), int)
        available_names = [*features.index.names, *features.columns]
        if self.labels is None or self.entity_column not in available_names:
            raise InputError(
                f"Lags need each row's {self.entity_column or 'entity'}. Give it, or use no lags."
            )
        return period, self.labels.get_indexer(_get_level_or_column(features, self.entity_column))


def _get_level_or_column(frame: pd.DataFrame, name: Any) -> pd.Index:
    return pd.Index(frame[name]) if name in frame.columns else frame.index.get_level_values(name)
