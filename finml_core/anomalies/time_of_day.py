"""The intraday pattern of volatility, estimated from earlier days."""

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.market import Market

_SLOTS_PER_DAY = 96  # quarter-hours; one more slot holds the first bar after a closure
_CLOSURE_HOURS, _CLOSURE_BARS = 3, 2.5
_PROFILE_DECAY, _LEVEL_DECAY = 0.98, 0.7  # per day
_POOLED_PRIOR_COUNT, _ASSET_PRIOR_COUNT = 1.0, 15.0
_MAX_RATIO, _MIN_CAPPED_COUNT = 5.0, 5
_MIN_FACTOR = 0.1


def estimate_time_of_day_factors(market: Market, values: np.ndarray) -> np.ndarray:
    """Estimate each cell's expected absolute value relative to the asset's mean over the day.

    Parameters
    ----------
    values
        Dates × assets: returns, volume or ranges. Zeros and NaN are ignored.

    Returns
    -------
    numpy.ndarray
        Dates × assets, from earlier days only. An asset's profile is shrunk towards the pooled
        one (Andersen and Bollerslev 1997). All ones unless the market is intraday.
    """
    if market.frequency != "intraday":
        return np.broadcast_to(np.float32(1), values.shape)
    days, asset_count = calendar.to_days(market.dates), values.shape[1]
    slots, magnitudes = _assign_slots(market, days), np.nan_to_num(np.abs(values))
    totals, counts = np.zeros((2, _SLOTS_PER_DAY + 1, asset_count))
    level_total, level_count = np.zeros((2, asset_count))
    factors, columns = np.ones(values.shape), np.arange(asset_count)
    starts = np.flatnonzero(np.diff(np.floor(days), prepend=-np.inf))
    for rows in map(slice, starts, [*starts[1:], len(days)], strict=True):
        pooled_count = counts.sum(1, keepdims=True)
        pooled = (totals.sum(1, keepdims=True) + _POOLED_PRIOR_COUNT) / (
            pooled_count + _POOLED_PRIOR_COUNT
        )
        profile = (totals + _ASSET_PRIOR_COUNT * pooled) / (counts + _ASSET_PRIOR_COUNT)
        factors[rows] = profile[slots[rows], columns].clip(min=_MIN_FACTOR)

        is_nonzero = magnitudes[rows] > 0
        level_total = _LEVEL_DECAY * level_total + magnitudes[rows].sum(0)
        level_count = _LEVEL_DECAY * level_count + is_nonzero.sum(0)
        ratios = magnitudes[rows] * level_count / np.where(level_total > 0, level_total, 1)
        # The cap keeps one shock from raising its slot's factor for weeks.
        is_capped = pooled_count[slots[rows], 0] >= _MIN_CAPPED_COUNT
        ratios = np.where(is_capped, np.minimum(ratios, _MAX_RATIO * factors[rows]), ratios)
        cells = (slots[rows] * asset_count + columns).ravel()
        for running, weights in ((totals, ratios), (counts, is_nonzero)):
            running *= _PROFILE_DECAY
            running += np.bincount(cells, weights.ravel(), running.size).reshape(running.shape)
    return factors


def remove_time_of_day(market: Market, values: pd.DataFrame) -> pd.DataFrame:
    """Divide an intraday market's ``values`` by their time-of-day factors."""
    if market.frequency != "intraday":
        return values
    return values / estimate_time_of_day_factors(market, values.to_numpy())


def _assign_slots(market: Market, days: np.ndarray) -> np.ndarray:
    """Return dates × assets slot indices. A closure is found from each asset's own values."""
    observed_days = pd.DataFrame(np.where(market.frame.notna(), days[:, None], np.nan))
    hours = 24 * (observed_days - observed_days.ffill().shift())
    bar_hours = hours.cummin()
    follows_closure = (hours > _CLOSURE_HOURS) & (hours > _CLOSURE_BARS * bar_hours)
    clock_slots = (days % 1 * _SLOTS_PER_DAY + 1e-6).astype(int).clip(max=_SLOTS_PER_DAY - 1)
    return np.where(follows_closure, _SLOTS_PER_DAY, clock_slots[:, None])
