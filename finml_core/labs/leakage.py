"""The leakage ladder: one model scored five times, with one leak fewer each time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.market import Market, require_market
from finml_core.data.simulate import simulate_market
from finml_core.errors import InputError
from finml_core.formatting import format_count, quote_text
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.stats.inference import ALPHA, estimate_mean_har
from finml_core.stats.splits import Fold, RefitSchedule, make_shuffled_folds

LEAKS = ("shuffled folds", "overlapping targets", "whole-sample scaling", "whole-sample selection")
RUNG = NumberParameter("rung", "Leaks removed", 0, 0, len(LEAKS))
SOURCE = ChoiceParameter("source", "Series", "walk", {"walk": "Random walk", "market": "Your data"})
# The default is the walk whose ladder lies nearest to the mean of all twenty.
WALK = NumberParameter("walk", "Which random walk", 8, 1, 20)

CANDIDATE_COUNT, SELECTED_COUNT, NEIGHBOR_COUNT = 200, 8, 10
_MIN_VALUES, _MAX_VALUES = 120, 1008
_HORIZONS_PER_SERIES = 48  # the horizon scales with the length, so a short series is testable
_MIN_HORIZON = 3
_PRICE_WEIGHT = 3  # gives the price about the weight of all selected indicators together
_INDICATOR_HALF_LIFE = 14  # in rows


class _Leaks(NamedTuple):
    """Which leaks are present, in the order of ``LEAKS``."""

    shuffling: bool
    overlap: bool
    scaling: bool
    selection: bool


@dataclass(frozen=True, eq=False)
class LeakageLadder:
    """Scores on the same dates at each rung, which is the number of leaks removed.

    ``skill`` is the uncentered correlation of forecast and outcome, each minus the training mean.
    Its numerator is Clark and West's (2007), so a drift does not count as skill.

    Attributes
    ----------
    asset
        The asset's name.
    horizon
        Forecast horizon, in rows.
    period
        The name of one row's period, such as ``"day"``.
    levels
        Whether outcomes are changes of a level instead of log returns.
    outcome
        Indexed by the date of the forecast.
    forecasts
        Dates × rungs.
    scores
        Rungs × ``skill``, ``luck`` (the critical value of skill) and ``p_value`` (one-sided).
    notes
        What was truncated or skipped.
    """

    asset: str
    horizon: int
    period: str
    levels: bool
    outcome: pd.Series
    forecasts: pd.DataFrame
    scores: pd.DataFrame
    notes: tuple[str, ...]

    def is_significant(self, rung: int) -> bool:
        return bool(self.scores["p_value"][RUNG.check(rung)] <= ALPHA)


def random_walk_ladder(*, walk: int | None = None) -> LeakageLadder:
    """Run :func:`leakage_ladder` on four years of independent Gaussian returns.

    Parameters
    ----------
    walk
        Seed of the random walk, from 1 to 20. None selects 8.

    Returns
    -------
    LeakageLadder
        Scores on a series that cannot be forecast, so any skill is leakage or sampling error.

    Examples
    --------
    >>> ladder = random_walk_ladder()
    >>> ladder.is_significant(0), ladder.is_significant(4)
    (True, False)
    """
    seed = WALK.check(walk)
    market = simulate_market(
        1, _MAX_VALUES, volatility_clustering=False, tail_freedom=None, ohlcv=False, seed=seed
    )
    return leakage_ladder(market, market.assets[0], seed=seed)


def leakage_ladder(market: Market, asset: str, *, seed: int = 0) -> LeakageLadder:
    """Forecast an asset by nearest neighbors, from its price and from random indicators.

    Parameters
    ----------
    market
        Prices, returns or levels.
    asset
        An asset with at least 120 values. The last 1,008 are used.
    seed
        Seed of the indicators and of the shuffled folds.

    Returns
    -------
    LeakageLadder
        Forecasts and scores with 0 to 4 leaks removed. Only rung 4 is point in time.
    """
    series, notes = _select_recent_log_prices(market, asset)
    horizon = max(_MIN_HORIZON, len(series) // _HORIZONS_PER_SERIES)
    log_prices, dates = series.to_numpy()[:-horizon], series.index[:-horizon]
    outcome = series.to_numpy()[horizon:] - log_prices
    first_test = len(log_prices) // 4
    if not np.ptp(outcome[first_test:]) > 1e-9 * np.abs(log_prices).max():
        raise InputError(
            f"{quote_text(asset)} stands still or moves at a constant rate, so there is nothing to "
            "forecast. Choose another asset."
        )

    indicators, returns = _simulate_indicators(len(log_prices), seed), np.diff(series)[first_test:]
    forecasts, scores = {}, []
    for rung in range(len(LEAKS) + 1):
        leaks = _Leaks(*(index >= rung for index in range(len(LEAKS))))
        folds = _make_folds(len(log_prices), horizon, first_test, leaks, seed)
        forecast, training_mean = _forecast_by_neighbors(
            log_prices, indicators, outcome, folds, leaks
        )
        forecasts[rung] = forecast[first_test:]
        centered_forecast = (forecast - training_mean)[first_test:]
        centered_outcome = (outcome - training_mean)[first_test:]
        scores.append(_score_forecast(centered_forecast, centered_outcome, returns, horizon))
    return LeakageLadder(
        asset,
        horizon,
        calendar.get_period_name(market.asset_periods_per_year[asset]),
        market.kind == "levels",
        pd.Series(outcome, dates).iloc[first_test:],
        pd.DataFrame(forecasts, dates[first_test:]),
        pd.DataFrame(scores, columns=["skill", "luck", "p_value"]),
        notes,
    )


def _select_recent_log_prices(market: Market, asset: str) -> tuple[pd.Series, tuple[str, ...]]:
    paths = require_market(market, "The leakage ladder").select(assets=[asset]).compute_log_prices()
    history = paths[asset].dropna()
    if len(history) < _MIN_VALUES:
        raise InputError(
            f"The leakage ladder needs {_MIN_VALUES} values, and {quote_text(asset)} has "
            f"{len(history)}. Choose a longer or more frequent series, or the random walk."
        )
    series, notes = history.iloc[-_MAX_VALUES:], []
    if len(history) > len(series):
        notes.append(f"The ladder uses the last {_MAX_VALUES:,} of {len(history):,} values.")
    if gap_count := len(market.frame.loc[series.index[0] : series.index[-1]]) - len(series):
        notes.append(
            f"Skipped {format_count(gap_count, 'date')} without a value; outcomes span the gaps."
        )
    return series, tuple(notes)


def _simulate_indicators(size: int, seed: int) -> np.ndarray:
    """Simulate smoothed noise: as persistent as a technical indicator, but unrelated to prices."""
    warm_up = 5 * _INDICATOR_HALF_LIFE
    # Use a separate stream, or the first indicator would reuse the random walk's steps.
    noise = np.random.default_rng([seed, 1]).standard_normal((warm_up + size, CANDIDATE_COUNT))
    return pd.DataFrame(noise).ewm(halflife=_INDICATOR_HALF_LIFE).mean().to_numpy()[warm_up:]


def _make_folds(
    size: int, horizon: int, first_test: int, leaks: _Leaks, seed: int
) -> tuple[Fold, ...]:
    if leaks.shuffling:
        return make_shuffled_folds(size, None, seed=seed)
    period = np.arange(size)
    known_at = period if leaks.overlap else period + horizon
    return RefitSchedule(first_test, horizon, growth=0).make_folds(period, known_at)


def _forecast_by_neighbors(
    log_prices: np.ndarray,
    indicators: np.ndarray,
    outcome: np.ndarray,
    folds: tuple[Fold, ...],
    leaks: _Leaks,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each test row's forecast, and the mean outcome of its training rows.

    The neighbor search is one array expression, because a ladder has over 100 folds and this lab,
    which opens first, need not wait for scikit-learn to load.
    """
    forecast, training_mean = np.full((2, len(log_prices)), np.nan)
    all_rows = np.arange(len(log_prices))
    whole_sample_selection = _select_indicators(indicators, outcome)
    for fold in folds:
        train_outcome = outcome[fold.train]
        selected = (
            whole_sample_selection
            if leaks.selection
            else _select_indicators(indicators[fold.train], train_outcome)
        )
        features = _scale_features(
            log_prices, indicators[:, selected], all_rows if leaks.scaling else fold.train
        )
        train_features = features[fold.train]
        # Squared distance minus the test row's squared norm, which does not affect the order.
        distance = (train_features**2).sum(1) - 2 * features[fold.test] @ train_features.T
        nearest = np.argpartition(distance, NEIGHBOR_COUNT, axis=1)[:, :NEIGHBOR_COUNT]
        forecast[fold.test] = train_outcome[nearest].mean(1)
        training_mean[fold.test] = train_outcome.mean()
    return forecast, training_mean


def _select_indicators(indicators: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Return the indices of the indicators with the largest absolute correlation to ``outcome``."""
    strength = np.abs((outcome - outcome.mean()) @ indicators) / indicators.std(0)
    return np.argsort(-strength)[:SELECTED_COUNT]


def _scale_features(log_prices: np.ndarray, indicators: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Standardize the detrended price and the indicators on ``rows``; constant columns become 0."""
    time = np.arange(len(log_prices))
    log_prices = log_prices - log_prices[0]  # makes a constant start exactly zero
    trend = np.polyval(np.polyfit(rows, log_prices[rows], 1), time)
    features = np.column_stack([log_prices - trend, indicators])
    scale = features[rows].std(0)
    features = (features - features[rows].mean(0)) / np.where(scale > 0, scale, np.inf)
    features[:, 0] *= _PRICE_WEIGHT
    return features


def _score_forecast(
    centered_forecast: np.ndarray, centered_outcome: np.ndarray, returns: np.ndarray, horizon: int
) -> tuple[float, float, float]:
    """Return the skill, its one-sided critical value and its p-value.

    ``returns`` are the one-period changes that sum to the outcomes.
    """
    from scipy.special import stdtrit

    test = estimate_mean_har(centered_forecast * centered_outcome, overlap=horizon)
    # A mean-reversion forecast has negatively skewed gains, so their sample variance is often too
    # low. Hodrick's (1992) standard error uses each return times the sum of open forecasts.
    gains = np.convolve(centered_forecast, np.ones(horizon)) * (returns - returns.mean())
    hodrick_error = float(np.linalg.norm(gains)) / len(centered_forecast)
    test = replace(test, standard_error=max(test.standard_error, hodrick_error))
    scale = float(np.sqrt(np.mean(centered_forecast**2) * np.mean(centered_outcome**2))) or np.inf
    critical_value = stdtrit(test.degrees_of_freedom, 1 - ALPHA) * test.standard_error
    return test.mean / scale, critical_value / scale, test.p_above_zero
