"""The result of ``score_rows``, and its tables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.structure import TableStructure

_MAX_REASONS = 3


@dataclass(frozen=True, eq=False)
class RowScores:
    """Anomaly scores of a table's rows, in the table's order.

    Attributes
    ----------
    scores
        With the table's index. A score of s means that about 1 row in 10ˢ is as unusual. In a dated
        table it is NaN during the warm-up and for rows without a date.
    contributions
        Flagged rows, by position × columns: shares of the score, which sum to 1.
    values
        The columns as they were scored, with persistent ones differenced.
    dates
        Each row's date, or None.
    alarm_rate, detector
        The arguments of ``score_rows``.
    notes
        What was left out or sampled.
    structure
        The table's entity and date columns.
    identifiers
        Each row's date, entity and identifier, or else its number from 1.
    peer_groups, peer_medians
        Each row's group, and that group's median of each of ``values``. None without a peer group.
    """

    scores: pd.Series
    contributions: pd.DataFrame
    values: pd.DataFrame
    dates: pd.Series | None
    alarm_rate: float
    detector: str
    notes: tuple[str, ...]
    structure: TableStructure
    identifiers: pd.Index
    peer_groups: pd.Series | None = None
    peer_medians: pd.DataFrame | None = None

    @property
    def threshold(self) -> float:
        return -math.log10(self.alarm_rate)

    @property
    def flags(self) -> pd.Series:
        return (self.scores > self.threshold).rename("flag")

    def rank_flagged_rows(self) -> np.ndarray:
        """Return the positions of the flagged rows, the most unusual first."""
        return np.argsort(-self.scores.to_numpy(), kind="stable")[: self.flags.sum()]

    def table(self, most: int | None = None) -> pd.DataFrame:
        """Return ``describe_rows`` of the first ``most`` flagged rows, with the table's index."""
        rows = self.rank_flagged_rows()[:most]
        return self.describe_rows(rows).set_axis(self.scores.index[rows])

    def describe_rows(self, rows: np.ndarray | None = None) -> pd.DataFrame:
        """Return the score, reasons, peer group and values of some rows, by ``identifiers``.

        Parameters
        ----------
        rows
            Positions in the table. None is the flagged rows, the most unusual first.
        """
        rows = self.rank_flagged_rows() if rows is None else rows
        values = self.values.iloc[rows].reset_index(drop=True)
        if self.peer_groups is not None:
            values.insert(0, self.peer_groups.name, self.peer_groups.array[rows])
        scores = self.scores.to_numpy()[rows]
        summary = pd.DataFrame({"score": scores, "reasons": self._list_reasons(rows)})
        values = values.rename(columns={name: f"{name} (column)" for name in summary})
        return pd.concat([summary, values], axis=1).set_axis(self.identifiers[rows])

    def to_frame(self) -> pd.DataFrame:
        """Return every row's ``score`` and ``flag``, and any peer group, by ``identifiers``."""
        columns = [self.scores, self.flags]
        if self.peer_groups is not None and self.peer_groups.name not in self.identifiers.names:
            columns.insert(0, self.peer_groups)
        return pd.concat(columns, axis=1).set_axis(self.identifiers)

    def _list_reasons(self, rows: np.ndarray) -> list[str]:
        names, values = self.values.columns, self.values.iloc[rows].to_numpy(dtype=object)
        medians = None if self.peer_medians is None else self.peer_medians.iloc[rows].to_numpy()

        def format_reason(row: int, column: int) -> str:
            reason = f"{names[column]} = {_format_value(values[row, column])}"
            if medians is None:
                return reason
            return f"{reason}, peer median {_format_value(medians[row, column])}"

        reasons = []
        for row, shares in enumerate(self.contributions.reindex(rows).to_numpy()):
            columns = np.argsort(-shares)[:_MAX_REASONS]
            columns = columns[(shares[columns] >= shares.max() / 3) & (shares[columns] > 0)]
            if medians is not None:
                # Two related columns share the score, so lead with the one that is out of line.
                pairs = np.array([values[row, columns], medians[row, columns]], dtype=float)
                gaps = np.abs(pairs[0] - pairs[1]) / np.abs(pairs).sum(0).clip(min=1e-300)
                columns = columns[np.argsort(-gaps, kind="stable")]
            reasons.append("; ".join(format_reason(row, column) for column in columns))
        return reasons


def _format_value(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return str(value)
