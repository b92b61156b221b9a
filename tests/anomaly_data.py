"""Small markets, and alarms with given scores, for the tests of anomalies."""

import numpy as np
import pandas as pd

import finml_core as fm

DATES = pd.bdate_range("2019-01-01", "2020-12-31")


def make_random_walk(dates=DATES, assets=("AAPL", "BRK-B", "XOM")):
    steps = np.random.default_rng(0).normal(0, 0.01, (len(dates), len(assets)))
    return fm.Market(pd.DataFrame(100 * np.exp(steps.cumsum(0)), dates, list(assets)))


def make_alarms(market, scores, detector="unexplained"):
    scores = pd.DataFrame(scores, market.dates, market.assets)
    return fm.Alarms(market, scores, 0.01, detector, {}, ())
