"""Size and power of ``check_growth``."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import finml_core as fm
from benchmarks.calibration._real_returns import flip_signs, make_prices, sample_window
from benchmarks.calibration.scenario import Scenario
from finml_core.stats.inference import ALPHA

type Generator = Callable[[np.random.Generator], fm.Market]
_ROW_COUNT = 1260


def make_flipped_market(
    rng: np.random.Generator, asset_count: int = 10, drift: float = 0
) -> fm.Market:
    """Make a market whose equal-weight portfolio has an expected annual log return of ``drift``."""
    values = sample_window(rng, _ROW_COUNT, asset_count)
    rebalancing_gain = np.log(np.exp([values, -values]).mean(2)).mean()
    return make_prices(flip_signs(rng, values, by_date=True) - rebalancing_gain + drift / 252)


def make_monthly_market(rng: np.random.Generator) -> fm.Market:
    return make_flipped_market(rng).resample("monthly")


def make_market_with_gaps(rng: np.random.Generator) -> fm.Market:
    frame = make_flipped_market(rng, 1).frame
    frame = frame.drop(frame.index[400:800])
    return fm.Market(frame[rng.random(len(frame)) < 0.8])


def make_outperformer(rng: np.random.Generator) -> fm.Market:
    frame = make_flipped_market(rng).frame
    return fm.Market(frame.assign(**{"0": frame["0"] * np.exp(0.5 * np.arange(len(frame)) / 252)}))


def make_levels(rng: np.random.Generator) -> fm.Market:
    changes = fm.load_sample("treasury_yields").returns().iloc[-_ROW_COUNT:].fillna(0)
    flipped = flip_signs(rng, changes.to_numpy(), by_date=True)
    return fm.Market(pd.DataFrame(flipped.cumsum(0), changes.index), "levels")


def detect_growth(make_market: Generator, rng: np.random.Generator) -> bool:
    growth = fm.check_growth(make_market(rng)).growth
    return growth is not None and growth.p_value <= ALPHA


def detect_asset_growth(make_market: Generator, rng: np.random.Generator) -> bool:
    return bool(fm.check_growth(make_market(rng)).significant_assets)


_GROWTH, _ASSET_GROWTH = "Portfolio growth", "Asset growth (Holm)"
_FLIPPED = "10 real stocks, 5 years, signs flipped by date"
SCENARIOS = (
    Scenario(_GROWTH, _FLIPPED, partial(detect_growth, make_flipped_market)),
    Scenario(_GROWTH, "The same, resampled to months", partial(detect_growth, make_monthly_market)),
    Scenario(
        _GROWTH,
        "One flipped stock, with long and short gaps",
        partial(detect_growth, make_market_with_gaps),
    ),
    Scenario(
        _GROWTH,
        "10 flipped stocks with a drift of 25% a year",
        partial(detect_growth, partial(make_flipped_market, drift=0.25)),
        has_effect=True,
    ),
    Scenario(_ASSET_GROWTH, _FLIPPED, partial(detect_asset_growth, make_flipped_market)),
    Scenario(
        _ASSET_GROWTH,
        "Treasury yield changes, signs flipped",
        partial(detect_asset_growth, make_levels),
    ),
    Scenario(
        _ASSET_GROWTH,
        "One of 10 gains 50% a year more",
        partial(detect_asset_growth, make_outperformer),
        has_effect=True,
    ),
)
