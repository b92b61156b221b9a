"""Flag a market's anomalies at a chosen rate, from point-in-time scores."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from finml_core.anomalies.detectors import DETECTORS
from finml_core.anomalies.point_in_time import (
    compute_expanding_tail_score,
    get_warmup_length,
    select_cells,
)
from finml_core.anomalies.turbulence import measure_turbulence
from finml_core.data.market import Market, require_market
from finml_core.data.returns import select_usable_returns
from finml_core.methods import NumberParameter
from finml_core.threads import limit_blas_threads

INVALID_SCORE = 12.0
"""The score of such a cell. It passes the threshold of every alarm rate."""
ALARM_RATE = NumberParameter(
    "alarm_rate",
    "Alarm rate",
    0.01,
    0.0001,
    0.2,
    0.0001,
    "The share of cells that should be flagged. Pure noise is flagged at the same rate.",
)
ALARM_RATE_CONTROL = replace(ALARM_RATE, low=0.001, high=0.1, step=0.001)


def find_invalid_cells(market: Market) -> np.ndarray:
    """Return dates × assets: negative prices, falls to zero, and returns of −100% or less.

    A zero counts only on the date of the fall, so the result does not depend on later rows.
    """
    values = market.frame.to_numpy()
    if market.kind == "returns":
        return values <= -1
    is_invalid = np.zeros(values.shape, dtype=bool)
    if market.kind == "prices":
        columns = np.flatnonzero(np.fmin.reduce(values) <= 0)
        prices = market.frame.iloc[:, columns]
        is_invalid[:, columns] = (prices < 0) | ((prices == 0) & (prices.ffill().shift() > 0))
    return is_invalid


def compute_reported_returns(market: Market) -> pd.DataFrame:
    """Return ``market.returns()``, with each invalid cell's change from the last valid price."""
    if market.kind != "prices":
        return market.frame if market.kind == "returns" else market.returns()
    if not (is_invalid := find_invalid_cells(market)).any():
        return market.returns()
    last_valid = market.frame.where(market.frame > 0).ffill()
    return market.returns().mask(is_invalid, market.frame / last_valid - 1)


@dataclass(frozen=True, eq=False)
class Alarms:
    """Point-in-time anomaly scores, and the alarm rate that turns them into flags.

    Attributes
    ----------
    market
        The input.
    scores
        Dates × assets. A score of s means that about 1 earlier cell in 10ˢ was as unusual. NaN
        during the warm-up and in gaps. After ``select``, only part of the market's cells.
    alarm_rate
        The target share of cells to flag.
    detector, options
        The detector's key, and its parameters with defaults filled in.
    notes
        Those of the market.
    """

    market: Market
    scores: pd.DataFrame
    alarm_rate: float
    detector: str
    options: dict[str, Any]
    notes: tuple[str, ...]

    @property
    def threshold(self) -> float:
        return -math.log10(self.alarm_rate)

    @property
    def flags(self) -> pd.DataFrame:
        return self.scores > self.threshold

    @cached_property
    def market_scores(self) -> pd.Series:
        """Turbulence of the unscaled returns, by date. Computed on first use."""
        return measure_turbulence(self.market).table["turbulence"].loc[self.scores.index]

    @property
    def realised_rate(self) -> float:
        scores = self.scores.to_numpy()
        return float((scores > self.threshold).sum() / max(1, np.isfinite(scores).sum()))

    def at_rate(self, alarm_rate: float) -> Alarms:
        """Return a copy with the same scores and another ``alarm_rate``."""
        return replace(self, alarm_rate=ALARM_RATE.check(alarm_rate))

    def select(
        self, *, assets: Iterable[str] | None = None, start: Any = None, end: Any = None
    ) -> Alarms:
        """Keep the scores of ``assets`` from ``start`` to ``end``, inclusive. No score changes.

        Unlike selecting from the market first, this loses no dates to the warm-up.
        """
        return replace(self, scores=select_cells(self.scores, assets, start, end))

    def get_moves(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the simple returns, or changes of level, at these positions in ``scores``."""
        market_rows = self.market.dates.get_indexer(self.scores.index)[rows]
        market_columns = self.market.assets.get_indexer(self.scores.columns)[columns]
        return compute_reported_returns(self.market).to_numpy()[market_rows, market_columns]

    def table(self) -> pd.DataFrame:
        """One row per alarm, the most unusual first."""
        row, column = np.nonzero(self.flags.to_numpy())
        alarms = pd.DataFrame(
            {
                "date": self.scores.index[row],
                "asset": self.scores.columns[column],
                "move": self.get_moves(row, column),
                "score": self.scores.to_numpy()[row, column],
            }
        )
        return alarms.sort_values("score", ascending=False, ignore_index=True)


def detect_anomalies(
    market: Market,
    alarm_rate: float = 0.01,
    *,
    detector: str = "unexplained",
    seed: int = 0,
    **options: Any,
) -> Alarms:
    """Score every asset and date from the past alone, and flag the rarest ``alarm_rate``.

    Parameters
    ----------
    market
        Prices, returns or levels, with over a year of daily data. Gaps are allowed.
    alarm_rate
        The target share of cells to flag, from 0.0001 to 0.2. A negative price, or a fall to zero,
        is flagged at every rate.
    detector
        "unexplained", "zscore", "robust_zscore", "iqr", "knn", "lof", "dbscan", "one_class_svm",
        "isolation_forest", "pca" or "consensus".
    seed
        For detectors that sample.
    **options
        The detector's parameters, such as ``neighbours``.

    Returns
    -------
    Alarms
        Scores and flags, dates × assets. None depends on a later date.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(start="2018-01-01")
    >>> alarms = fm.detect_anomalies(market, alarm_rate=0.01)
    >>> alarms.threshold
    2.0
    >>> alarms.table().columns.tolist()
    ['date', 'asset', 'move', 'score']
    """
    alarm_rate, method = ALARM_RATE.check(alarm_rate), DETECTORS.get_method(detector)
    warmup_length = get_warmup_length(require_market(market, "Anomaly detection"))
    select_usable_returns(market, "Anomaly detection", min_periods=2 * warmup_length + 5)
    with limit_blas_threads():
        scores = compute_expanding_tail_score(method(market, seed, **options), market)
    scores[find_invalid_cells(market)] = INVALID_SCORE
    return Alarms(
        market=market,
        scores=pd.DataFrame(scores, market.dates, market.assets, copy=False),
        alarm_rate=alarm_rate,
        detector=method.key,
        options=method.resolve_options(options),
        notes=market.notes,
    )
