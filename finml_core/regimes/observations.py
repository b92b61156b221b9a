"""Reduce a panel to the two series that every method reads: its index and its dispersion.

By default, each value uses only the rows up to its own date.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data.calendar import MIN_DAILY_PERIODS, scale_window
from finml_core.data.market import Market
from finml_core.stats.schedule import list_growing_blocks

MIN_DISPERSION_ASSETS = 3
_BLOCK_ROWS, _BLOCK_GROWTH = 21, 0.002  # between updates of each asset's relative size
_SAMPLED_BLOCK_ROWS = 500
_MIN_ASSET_RETURNS = 15  # before an asset counts towards dispersion
_MIN_LEVEL_CHANGES = 8  # before a level's changes are standardised
_MIN_SESSIONS = 5  # before a time of day has its own scale
_SATURDAY = 5
_ROUNDING_ERROR = 1e-9  # relative


@dataclass(frozen=True, eq=False)
class Observations:
    """The series from which regimes are inferred, on the dates when most assets traded.

    Attributes
    ----------
    dates
        One per value.
    returns
        The index: the assets' mean simple return. For levels, their mean standardised change.
    log_dispersion
        The log of the mean absolute difference between the assets' returns and the index. NaN on
        dates with fewer than three assets.
    periods_per_year
        As in the market. In a daily panel of mixed calendars, that of most assets.
    """

    dates: pd.DatetimeIndex
    returns: np.ndarray
    log_dispersion: np.ndarray
    periods_per_year: float

    def __len__(self) -> int:
        return len(self.returns)

    def select_rows(self, rows: slice | np.ndarray) -> Observations:
        """Return the observations at the positions ``rows``, in that order."""
        return replace(
            self,
            dates=self.dates[rows],
            returns=self.returns[rows],
            log_dispersion=self.log_dispersion[rows],
        )

    def sample_blocks(self, max_rows: int) -> Observations:
        """Return all observations, or ``max_rows`` of them in evenly spaced blocks."""
        if len(self) <= max_rows:
            return self
        last_start, block_count = len(self) - _SAMPLED_BLOCK_ROWS, max_rows // _SAMPLED_BLOCK_ROWS
        starts = np.linspace(0, last_start, block_count, dtype=int)
        return self.select_rows((starts[:, None] + np.arange(_SAMPLED_BLOCK_ROWS)).ravel())

    def get_window(self, trading_days: int, min_periods: int) -> int:
        """Convert ``trading_days`` to a number of rows, at least ``min_periods``."""
        return scale_window(trading_days, self.periods_per_year, min_periods=min_periods)


def compute_observations(market: Market, *, is_point_in_time: bool = True) -> Observations:
    """Compute the index and the dispersion of a market's investable assets.

    ``is_point_in_time`` applies to levels, as in ``standardize_changes``.
    """
    returns = changes = market.returns().loc[:, market.investable_assets].to_numpy()
    is_level = market.kind == "levels"
    if is_level:
        returns = standardize_changes(market, is_point_in_time=is_point_in_time).to_numpy()
    is_present = ~np.isnan(returns)
    counts = is_present.sum(1)
    index = returns.sum(1, where=is_present) / counts.clip(min=1)

    # A weekend of a mixed panel, or a holiday filled with the last price, is not a calm date.
    usual_counts = pd.Series(counts).rolling(_BLOCK_ROWS, min_periods=1).median().to_numpy()
    is_unchanged = ~changes.any(1, where=is_present)
    is_filled = is_unchanged & (counts >= MIN_DISPERSION_ASSETS)
    if market.frequency == "daily" and not is_level:
        # One or two prices are sometimes unchanged by chance, but rarely twice running.
        is_repeat = np.r_[False, (is_unchanged & (counts > 0))[:-1]]
        is_filled |= is_unchanged & (is_repeat | (market.dates.day_of_week >= _SATURDAY))
    rows = np.flatnonzero((counts > 0) & (2 * counts >= usual_counts) & ~is_filled)
    return Observations(
        market.dates[rows],
        index[rows],
        np.log(_compute_dispersion(returns, index, rows)),
        _get_periods_per_year(market),
    )


def _get_periods_per_year(market: Market) -> float:
    """Return the frequency of the observations, which skip a weekend unless most assets trade."""
    if market.frequency != "daily":
        return market.periods_per_year
    periods = market.asset_periods_per_year[market.investable_assets]
    daily_periods = periods[periods >= MIN_DAILY_PERIODS]
    if daily_periods.empty:
        return market.periods_per_year
    return float(daily_periods.quantile(0.5, interpolation="higher"))


def remove_time_of_day(observations: Observations) -> Observations:
    """Divide intraday observations by their usual size at that time of day, on earlier days.

    Otherwise every opening bar, with its overnight return, would start a turbulent regime.
    """
    if observations.periods_per_year <= 366:
        return observations
    times = observations.dates - observations.dates.normalize()

    def compute_factors(sizes: np.ndarray) -> np.ndarray:
        series = pd.Series(sizes).fillna(0)
        is_present = pd.Series(~np.isnan(sizes), dtype=float)
        overall = series.cumsum() / is_present.cumsum()
        totals = series.groupby(times).cumsum() - series
        counts = is_present.groupby(times).cumsum() - is_present
        # The prior of five average sessions keeps the first factors near 1.
        factors = (totals / overall + _MIN_SESSIONS) / (counts + _MIN_SESSIONS)
        return factors.fillna(1.0).to_numpy()

    return replace(
        observations,
        returns=observations.returns / compute_factors(np.abs(observations.returns)),
        log_dispersion=observations.log_dispersion
        - np.log(compute_factors(np.exp(observations.log_dispersion))),
    )


def standardize_changes(market: Market, *, is_point_in_time: bool = True) -> pd.DataFrame:
    """Express each level's changes in units of its own mean absolute deviation to date.

    A series that grows, such as GDP, has ever larger differences. Each date therefore takes
    differences or log differences, whichever has had the higher Box–Cox likelihood so far.
    Without ``is_point_in_time``, the scale and that choice come from the whole period.
    """

    def sum_history(values: pd.DataFrame) -> pd.DataFrame:
        totals = values.astype(float).fillna(0).cumsum()
        return totals if is_point_in_time else 0 * totals + totals.iloc[-1]

    def compute_scores(changes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        counts = sum_history(changes.notna())
        mean, freedom = sum_history(changes) / counts, (counts - 1).where(counts > 1)
        # Bessel's factor gives the early deviations from a running mean their full variance.
        deviations = (changes - mean) * (counts / freedom) ** 0.5
        scale = sum_history(deviations.abs()) / freedom
        is_usable = (counts >= _MIN_LEVEL_CHANGES) & (scale > _ROUNDING_ERROR * mean.abs())
        return deviations / scale.where(is_usable), scale

    levels = market.frame
    is_positive = sum_history(levels <= 0) == 0
    log_levels = levels.where(is_positive).transform(np.log)
    scores, scale = compute_scores(market.returns())
    log_scores, log_scale = compute_scores(log_levels - log_levels.ffill().shift())
    jacobian = (sum_history(log_levels) / sum_history(log_levels.notna())).transform(np.exp)
    return scores.mask(is_positive & (log_scale * jacobian < scale), log_scores)


def _compute_dispersion(returns: np.ndarray, index: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Compute the mean absolute deviation from ``index`` on ``rows``, at constant composition.

    The sum of the deviations is divided by the sum of the assets' past relative sizes. Like the
    divisor of a stock index, that keeps the level unchanged when a volatile asset lists or leaves.
    """
    dispersion = np.full(len(rows), np.nan)
    if returns.shape[1] < MIN_DISPERSION_ASSETS:
        return dispersion
    deviation_totals, dispersion_totals, return_counts = np.zeros((3, returns.shape[1]))
    for positions in list_growing_blocks(0, len(rows), _BLOCK_ROWS, _BLOCK_GROWTH):
        block = rows[positions]
        deviations = np.abs(returns[block] - index[block, None])
        is_present = ~np.isnan(deviations)
        counts = is_present.sum(1)
        # Deviations from a mean of few assets are too small by Bessel's factor.
        deviations = np.where(is_present, deviations, 0.0)
        deviations *= np.sqrt(counts / (counts - 1).clip(min=1))[:, None]

        is_counted = return_counts >= _MIN_ASSET_RETURNS
        sizes = deviation_totals / np.where(is_counted, dispersion_totals, np.inf)
        divisors = is_present @ sizes
        has_divisor = ((is_present & is_counted).sum(1) >= MIN_DISPERSION_ASSETS) & (divisors > 0)
        values = np.where(has_divisor, deviations @ is_counted, deviations.sum(1))
        values /= np.where(has_divisor, divisors, counts)

        is_valid = (counts >= MIN_DISPERSION_ASSETS) & (
            values > _ROUNDING_ERROR * np.abs(index[block])
        )
        dispersion[positions] = np.where(is_valid, values, np.nan)
        deviation_totals += is_valid @ deviations
        dispersion_totals += (values * is_valid) @ is_present
        return_counts += is_present[is_valid].sum(0)
    return dispersion
