"""Size and power of ``check_alarms``, ``check_events`` and the turbulence score."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.calibration._real_returns import (
    flip_signs,
    load_log_returns,
    make_prices,
    sample_unrelated,
    sample_window,
)
from benchmarks.calibration.scenario import Scenario
from finml_core.stats.inference import ALPHA

type Generator = Callable[[np.random.Generator], fm.Market]
_ROW_COUNT, _ASSET_COUNT = 1000, 10


def sample_flipped(rng: np.random.Generator) -> np.ndarray:
    return flip_signs(rng, sample_unrelated(rng, _ROW_COUNT, _ASSET_COUNT), by_date=False)


def make_flipped(rng: np.random.Generator) -> fm.Market:
    return make_prices(sample_flipped(rng))


def make_shuffled(rng: np.random.Generator) -> fm.Market:
    values = rng.permuted(sample_window(rng, _ROW_COUNT, _ASSET_COUNT), axis=0)
    return make_prices(values + 0.01 * rng.standard_t(5, (_ROW_COUNT, 1)))


def make_flipped_dates(rng: np.random.Generator) -> fm.Market:
    return make_prices(flip_signs(rng, sample_window(rng, _ROW_COUNT, _ASSET_COUNT), by_date=True))


def make_intraday(rng: np.random.Generator) -> fm.Market:
    days, profile = pd.bdate_range("2024-01-02", periods=40), np.r_[5, 2, np.ones(23), 2]
    times = days.repeat(26) + pd.to_timedelta(np.tile(570 + 15 * np.arange(26), 40), "min")
    shocks = rng.standard_t(5, (len(times), _ASSET_COUNT)) + rng.standard_t(5, (len(times), 1))
    return make_prices(0.001 * shocks * np.tile(profile, 40)[:, None], times)


def make_price_error(rng: np.random.Generator) -> fm.Market:
    values = sample_flipped(rng)
    values[rng.integers(600, _ROW_COUNT), 0] -= np.log(10)
    return make_prices(values)


def make_crash(rng: np.random.Generator) -> fm.Market:
    values = sample_flipped(rng)
    row = rng.integers(600, _ROW_COUNT)
    values[row] = 8 * values[row - 63 : row].std(0) * rng.choice([-1, 1], _ASSET_COUNT)
    return make_prices(values)


def run_alarms(make_market: Generator, rng: np.random.Generator) -> bool:
    return fm.check_alarms(fm.detect_anomalies(make_market(rng))).significant


def run_turbulence(make_market: Generator, rng: np.random.Generator) -> bool:
    """Return whether a random date's score puts it among the top 5% of earlier dates."""
    scores = fm.measure_turbulence(make_market(rng)).table["score"].dropna()
    return bool(rng.choice(scores) > -np.log10(ALPHA))


def run_turbulent_date(rng: np.random.Generator) -> bool:
    values = flip_signs(rng, sample_window(rng, _ROW_COUNT, _ASSET_COUNT), by_date=True)
    row = rng.integers(600, _ROW_COUNT)
    values[row] = 2 * values[:row].std(0) * rng.choice([-1, 1], _ASSET_COUNT)
    scores = fm.measure_turbulence(make_prices(values)).table["score"]
    return bool(scores.iloc[row] > -np.log10(ALPHA))


def run_events(arrangement: str, rng: np.random.Generator) -> bool:
    returns = load_log_returns().loc["2007":]
    values = returns.to_numpy()[:, rng.permutation(20)[:_ASSET_COUNT]]
    if arrangement == "rotated":
        values = np.roll(values, rng.integers(250, len(values) - 250), axis=0)
    elif arrangement == "shuffled":
        values = rng.permutation(values)
    market = make_prices(flip_signs(rng, values, by_date=True), pd.DatetimeIndex(returns.index))
    alarms = fm.detect_anomalies(market, detector="zscore")
    check = fm.check_events([alarms], fm.measure_turbulence(market))
    return bool(check.summary["p_value"].min() <= ALPHA)


_ALARMS = "Alarms beyond fat tails"
_TURBULENCE = "Turbulence in the top 5%"
_EVENTS = "Known events"
_FLIPPED = "10 real stocks from different periods, signs flipped"
_INTRADAY = "15-minute bars with overnight gaps"
SCENARIOS = (
    Scenario(_ALARMS, _FLIPPED, partial(run_alarms, make_flipped)),
    Scenario(_ALARMS, "Shuffled real returns plus a factor", partial(run_alarms, make_shuffled)),
    Scenario(_ALARMS, _INTRADAY, partial(run_alarms, make_intraday)),
    Scenario(_ALARMS, "One price falls by 90%", partial(run_alarms, make_price_error), True),
    Scenario(_ALARMS, "All 10 move by 8σ on one date", partial(run_alarms, make_crash), True),
    Scenario(
        _TURBULENCE,
        "10 real stocks, signs flipped by date",
        partial(run_turbulence, make_flipped_dates),
    ),
    Scenario(_TURBULENCE, _INTRADAY, partial(run_turbulence, make_intraday)),
    Scenario(_TURBULENCE, "All 10 move by 2σ, with random signs", run_turbulent_date, True),
    Scenario(_EVENTS, "Flipped real returns, rotated in time", partial(run_events, "rotated")),
    Scenario(_EVENTS, "Flipped real returns, dates shuffled", partial(run_events, "shuffled")),
    Scenario(
        _EVENTS, "Flipped real returns on their own dates", partial(run_events, "dated"), True
    ),
)
