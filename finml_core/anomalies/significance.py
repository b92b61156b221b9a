"""Test alarms against the null model of a fat-tailed market.

Under the null, assets share common factors, and their residuals are independent, with time-varying
volatility and a power-law tail. Some detectors flag every large common return, so an alarm counts
only if these residuals, which are the same for all detectors, confirm it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from finml_core.anomalies.detection import Alarms
from finml_core.anomalies.point_in_time import list_refit_blocks
from finml_core.anomalies.turbulence import Turbulence, measure_turbulence
from finml_core.errors import InputError
from finml_core.features.volatility import compute_ewma_volatility
from finml_core.features.windows import compute_moving_sum
from finml_core.stats.inference import ALPHA

RUN_LENGTH = 21
"""Rows in the window within which one asset's alarms count as a run."""
_LARGE_RESIDUAL = 2.5
"""In recent standard deviations: a larger residual counts towards a date cluster or a run."""

_TEST_COUNT = 4
_DECAY = 0.97
_MIN_TAIL_SAMPLES = 20
# Bounds on the fits, because a low-volatility past understates rare events. Residuals stay
# correlated across assets (estimated factors) and through time (volatility clustering).
_MIN_DATE_CORRELATION, _MIN_RUN_CORRELATION = 0.02, 0.05
_MAX_TURBULENCE_TAIL_INDEX = 2.0  # of the square of a return whose tail index is 4


@dataclass(frozen=True, eq=False)
class AlarmEvidence:
    """The significant alarms. Each "p_value" is corrected for all cells or dates, and 4 tests.

    Attributes
    ----------
    extremes
        One row per extreme cell: "date", "asset", "move", "residual" (in σ) and "p_value".
    market_days
        By date: "turbulence", "jump" (its ratio to the recent level) and "p_value".
    date_clusters
        By date: counts of "alarms", "large" residuals and "assets" present, and "p_value".
    runs
        One row per run of alarms in one asset: "asset", "start", "end", "alarms" and "p_value".
    tail
        By residual size: the cells "observed" above it, and those "expected" under the null and
        under a "normal" distribution.
    tail_index
        Of the last fit. NaN if the history is too short.
    n_cells, n_dates
        The numbers examined.
    notes
        Whether a test was skipped.
    """

    extremes: pd.DataFrame
    market_days: pd.DataFrame
    date_clusters: pd.DataFrame
    runs: pd.DataFrame
    tail: pd.DataFrame
    tail_index: float
    n_cells: int
    n_dates: int
    notes: tuple[str, ...]

    @property
    def significant(self) -> bool:
        return any(map(len, (self.extremes, self.market_days, self.date_clusters, self.runs)))

    def get_tables(self) -> dict[str, pd.DataFrame]:
        """Return the findings of each test by its name, with dates as columns."""
        return {
            "Extreme moves": self.extremes,
            "Extreme market dates": self.market_days.rename_axis("date").reset_index(),
            "Same-date clusters": self.date_clusters.rename_axis("date").reset_index(),
            "Runs in one asset": self.runs,
        }

    def table(self) -> pd.DataFrame:
        """One row per finding, with the name of its "test". A run's "date" is its end."""
        tables = {k: v.rename(columns={"end": "date"}) for k, v in self.get_tables().items()}
        findings = pd.concat(tables, names=["test"]).reset_index("test")
        return findings.sort_values("p_value", ignore_index=True)

    def select(self, dates: pd.DatetimeIndex, assets: Iterable[str] | None = None) -> AlarmEvidence:
        """Keep the findings in ``dates`` and ``assets``. The p-values stay corrected for all.

        Findings about the whole market are kept only if ``assets`` is None.
        """
        extremes, runs = self.extremes, self.runs
        extremes = extremes[extremes["date"].isin(dates)]
        runs = runs[(runs["end"] >= dates.min()) & (runs["start"] <= dates.max())]
        if assets is not None:
            names = list(assets)
            extremes, runs = (table[table["asset"].isin(names)] for table in (extremes, runs))
        market_dates = dates if assets is None else dates[:0]
        return replace(
            self,
            extremes=extremes,
            market_days=self.market_days[self.market_days.index.isin(market_dates)],
            date_clusters=self.date_clusters[self.date_clusters.index.isin(market_dates)],
            runs=runs,
        )


@dataclass(frozen=True)
class _ParetoTail:
    """A power law above ``threshold``, fitted by Hill's estimator to the ``n`` values above it."""

    rows: slice  # that it tests
    threshold: float
    share: float
    n: int
    index: float

    def compute_survival(self, values: np.ndarray) -> np.ndarray:
        """Compute P(X ≥ value), allowing for the index's estimation error. 1 below threshold."""
        excess = np.log(np.fmax(values, self.threshold, dtype=float) / self.threshold)
        return np.where(excess > 0, self.share * (1 + self.index * excess / self.n) ** -self.n, 1)


def check_alarms(alarms: Alarms, *, turbulence: Turbulence | None = None) -> AlarmEvidence:
    """Test for extreme cells, extreme dates, same-date clusters and runs in one asset.

    Parameters
    ----------
    alarms
        The result of ``detect_anomalies``.
    turbulence
        ``measure_turbulence(alarms.market)``, if it is already computed.

    Returns
    -------
    AlarmEvidence
        The cells, dates and runs that are significant at a family-wise level of 5%. Each date's
        null model is fitted on earlier dates.
    """
    market = alarms.market
    turbulence = turbulence or measure_turbulence(market)
    if not all(map(pd.Index.equals, turbulence.residuals.axes, market.frame.axes, strict=True)):
        raise InputError("The turbulence is of another market. Measure that of alarms.market.")
    # Dates after a selection's end must not lengthen a run, or enter the last tail.
    end = alarms.scores.index[-1]
    turbulence = turbulence.select(end=end)
    dates = turbulence.table.index
    blocks = [rows for rows in list_refit_blocks(market, 0) if rows.start < len(dates)]
    abs_residuals = _standardize_residuals(turbulence.residuals)
    scores = alarms.scores.reindex_like(turbulence.residuals).to_numpy()
    examined = ~np.isnan(scores) & ~np.isnan(abs_residuals)
    flags, large = examined & (scores > alarms.threshold), abs_residuals > _LARGE_RESIDUAL
    n_cells, n_dates = int(examined.sum()), int(examined.any(1).sum())
    cell_test_count, date_test_count = _TEST_COUNT * max(1, n_cells), _TEST_COUNT * max(1, n_dates)

    probabilities, tails = _compute_tail_probabilities(abs_residuals, blocks)
    row, column = np.nonzero(flags & (probabilities <= ALPHA / cell_test_count))
    extremes = {
        "date": dates[row],
        "asset": market.assets[column],
        "move": market.returns().to_numpy()[row, column],
        "residual": abs_residuals[row, column].astype(float),
        "p_value": probabilities[row, column] * cell_test_count,
    }

    level = turbulence.table["turbulence"]
    recent_level = level.ewm(alpha=1 - _DECAY, min_periods=5, ignore_na=True).mean().shift()
    jump = level / recent_level.clip(lower=0.05)
    date_probabilities = _compute_tail_probabilities(
        jump.to_numpy()[:, None], blocks, _MAX_TURBULENCE_TAIL_INDEX
    )[0][:, 0]
    days = pd.DataFrame(
        {"turbulence": level, "jump": jump, "p_value": date_probabilities * date_test_count}
    )

    panels = flags, large, ~np.isnan(abs_residuals)
    counts = [array.sum(1, keepdims=True) for array in panels]
    row, _, p_value = _find_alarm_clusters(
        counts, alarms.alarm_rate, date_test_count, lag=1, min_correlation=_MIN_DATE_CORRELATION
    )
    by_date = {
        name: array[row, 0]
        for name, array in zip(("alarms", "large", "assets"), counts, strict=True)
    }

    return AlarmEvidence(
        extremes=pd.DataFrame(extremes).sort_values("p_value", ignore_index=True),
        market_days=days[examined.any(1) & (days["p_value"] <= ALPHA)].sort_values("p_value"),
        date_clusters=pd.DataFrame(by_date | {"p_value": p_value}, dates[row]).sort_values(
            "p_value"
        ),
        runs=_find_runs(alarms, [_count_in_windows(array) for array in panels], cell_test_count),
        tail=_tabulate_tail(abs_residuals, examined, tails),
        tail_index=tails[-1].index if tails else np.nan,
        n_cells=n_cells,
        n_dates=n_dates,
        notes=() if tails else ("The history is too short to fit a tail: no extreme was tested.",),
    )


def _standardize_residuals(residuals: pd.DataFrame) -> np.ndarray:
    """Divide the absolute ``residuals`` by their volatility before each date."""
    values = residuals.to_numpy()
    # Clip the residuals, or a shock would inflate the volatility and hide the run it starts.
    volatility = np.ones(values.shape, values.dtype)
    volatility[1:] = compute_ewma_volatility(
        pd.DataFrame(values[:-1].clip(-5, 5), copy=False), _DECAY
    )
    volatility[np.isnan(volatility)] = 1
    return np.abs(values) / volatility.clip(min=0.25, out=volatility)


def _compute_tail_probabilities(
    values: np.ndarray, blocks: list[slice], max_index: float = np.inf
) -> tuple[np.ndarray, list[_ParetoTail]]:
    """Return each value's probability under the tail of earlier blocks, and those tails."""
    probabilities, tails = np.ones_like(values, dtype=float), []
    largest, sample_count, capacity = np.empty(0), 0, int(np.sqrt(values.size)) + 1
    for rows in blocks:
        block = values[rows]
        if sample_count >= _MIN_TAIL_SAMPLES:
            # With √n order statistics, the count grows with n while their share goes to zero.
            n = int(np.sqrt(sample_count))
            threshold = largest[-n - 1]
            if 0 < threshold < largest[-1]:
                index = min(1 / np.log(largest[-n:] / threshold).mean(), max_index)
                tail = _ParetoTail(rows, threshold, (n + 1) / (sample_count + 1), n, float(index))
                is_in_tail = block > threshold
                probabilities[rows][is_in_tail] = tail.compute_survival(block[is_in_tail])
                tails.append(tail)
        sample_count += int(np.count_nonzero(~np.isnan(block)))
        minimum = largest[0] if len(largest) == capacity else -np.inf
        largest = np.sort(np.r_[largest, block[block > minimum]])[-capacity:]
    return probabilities, tails


def _tabulate_tail(
    abs_residuals: np.ndarray, examined: np.ndarray, tails: list[_ParetoTail]
) -> pd.DataFrame:
    """Count residuals above each size, over the rows and sizes that all ``tails`` cover."""
    from scipy.special import ndtr

    table = pd.DataFrame(columns=["observed", "expected", "normal"], dtype=float)
    blocks = {
        tail: abs_residuals[tail.rows][examined[tail.rows]]
        for tail in tails
        if examined[tail.rows].any()
    }
    if not blocks:
        return table
    tested, lowest = np.concatenate(list(blocks.values())), 1.001 * max(t.threshold for t in blocks)
    tail_values = np.sort(tested[tested >= lowest])
    grid = np.geomspace(lowest, tail_values.max(initial=2 * lowest), 60)
    table["observed"] = len(tail_values) - np.searchsorted(tail_values, grid)
    table["expected"] = sum(
        len(block) * tail.compute_survival(grid) for tail, block in blocks.items()
    )
    table["normal"] = 2 * len(tested) * ndtr(-grid)
    return table.set_axis(pd.Index(grid, name="residual"))


def _count_in_windows(flags: np.ndarray) -> np.ndarray:
    padded = np.pad(flags, ((RUN_LENGTH - 1, 0), (0, 0)))
    return compute_moving_sum(padded.view(np.int8), RUN_LENGTH).astype(np.int16)


def _find_alarm_clusters(
    counts: list[np.ndarray], alarm_rate: float, n_tests: int, *, lag: int, min_correlation: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows, columns and p-values of the groups with excess alarms and large residuals.

    ``counts`` holds each group's alarms, large residuals and cells. The alarms must significantly
    exceed ``alarm_rate``. The p-value is that of the large residuals, under a beta-binomial
    distribution fitted ``lag`` rows earlier, with a correlation of at least ``min_correlation``.
    """
    from scipy.special import bdtrc

    alarm_counts, large, cells = counts

    def accumulate_lagged(values: np.ndarray) -> np.ndarray:
        return np.r_[np.zeros(lag), values.sum(1, dtype=float).cumsum()][: len(values)]

    # Pseudocounts keep the rate above zero after a short or low-volatility past.
    rate = (accumulate_lagged(large) + 1) / (accumulate_lagged(cells) + 20)
    pairs = accumulate_lagged(large * (large - 1)) / accumulate_lagged(cells * (cells - 1)).clip(
        min=1
    )
    correlation = ((pairs - rate**2) / (rate * (1 - rate))).clip(min_correlation, 0.9)

    row, column = np.nonzero((alarm_counts > 1) & (large > 2))
    k, n = large[row, column].astype(int), cells[row, column].astype(int)
    budget_p_value = bdtrc(alarm_counts[row, column] - 1, n, alarm_rate)
    # The binomial tail is thinner and cheaper, so it rules out nearly every group.
    is_candidate = (budget_p_value <= ALPHA) & (bdtrc(k - 1, n, rate[row]) <= ALPHA / n_tests)
    row, column, k, n = (array[is_candidate] for array in (row, column, k, n))
    weight = 1 / correlation[row] - 1
    p_value = n_tests * _compute_beta_binomial_tail(
        k, n, rate[row] * weight, (1 - rate[row]) * weight
    )
    passed = p_value <= ALPHA
    return row[passed], column[passed], p_value[passed]


def _compute_beta_binomial_tail(
    k: np.ndarray, n: np.ndarray, a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """Compute P(X ≥ k) as a sum. SciPy's ``sf`` takes 1 − cdf, which loses small tails."""
    from scipy.special import betaln

    total = np.zeros(len(k))
    for offset in range((n - k).max(initial=-1) + 1):
        x = np.maximum(n - offset, k)
        log_mass = betaln(x + a, n - x + b) - betaln(a, b) - betaln(x + 1, n - x + 1)
        total += np.exp(log_mass) / (n + 1) * (n - offset >= k)
    return total


def _find_runs(alarms: Alarms, counts: list[np.ndarray], n_tests: int) -> pd.DataFrame:
    """Return the most significant of each group of overlapping significant windows."""
    row, column, p_value = _find_alarm_clusters(
        counts, alarms.alarm_rate, n_tests, lag=RUN_LENGTH, min_correlation=_MIN_RUN_CORRELATION
    )
    order = np.lexsort((row, column))
    row, column, p_value = row[order], column[order], p_value[order]
    starts_run = (np.diff(column, prepend=-1) != 0) | (np.diff(row, prepend=0) >= RUN_LENGTH)
    dates = alarms.market.dates
    windows: dict[str, Any] = {
        "asset": alarms.market.assets[column],
        "start": dates[(row - RUN_LENGTH + 1).clip(min=0)],
        "end": dates[row],
        "alarms": counts[0][row, column],
        "p_value": p_value,
    }
    best = pd.Series(p_value).groupby(starts_run.cumsum()).idxmin()
    return pd.DataFrame(windows).loc[best].sort_values("p_value", ignore_index=True)
