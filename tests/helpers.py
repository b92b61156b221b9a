"""Small markets with known properties, for tests."""

import numpy as np
import pandas as pd

import finml_core as fm
from finml_core.features import audit


def make_prices(**columns):
    frame = pd.DataFrame(columns, dtype=float)
    return frame.set_axis(pd.bdate_range("2024-01-01", periods=len(frame)))


def make_independent_market(n_assets, n_periods, seed, **options):
    """Simulate independent assets, by default with fat tails and volatility clustering."""
    return fm.simulate_market(
        n_assets, n_periods, market_volatility=0, n_sectors=0, ohlcv=False, seed=seed, **options
    )


def make_ragged_market(n_assets=6, n_periods=700, seed=0):
    """Simulate OHLCV bars with late listings and 2% of values missing at random."""
    market = fm.simulate_market(n_assets, n_periods, n_sectors=2, late_listings=0.3, seed=seed)
    is_observed = np.random.default_rng(seed).random(market.frame.shape) > 0.02
    is_observed[:, 0] = True
    fields = {name: field.where(is_observed) for name, field in market.fields.items()}
    return market.replace(frame=market.frame.where(is_observed), fields=fields)


def make_alternative_futures(market, rows):
    return audit.make_alternative_futures(market, rows, np.random.default_rng(1))
