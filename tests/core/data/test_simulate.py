import numpy as np
import pandas as pd
import pytest
from scipy import stats

import finml_core as fm


def test_simulation_is_seeded():
    first, repeated, other = (fm.simulate_market(3, 50, seed=seed).frame for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first.equals(other)


def test_simulated_returns_have_their_true_volatility_fat_tails_and_clustering():
    market = fm.simulate_market(30, 5000, ohlcv=False)
    returns = market.compute_log_returns()
    scores = (returns / market.truth.volatility * np.sqrt(252)).to_numpy()[1:]
    assert scores.std() == pytest.approx(1, abs=0.02)
    assert stats.kurtosis(scores, axis=None) > 0.5
    assert returns.abs().apply(pd.Series.autocorr).mean() > 0.04
    assert abs(returns.apply(pd.Series.autocorr).mean()) < 0.02


def test_simulated_range_obeys_parkinsons_law():
    market = fm.simulate_market(20, 3000, volatility_clustering=False, tail_freedom=None)
    opening, high, low = (market.fields[name] for name in ("open", "high", "low"))
    assert ((high >= np.maximum(opening, market.frame)) & (low <= opening)).all(axis=None)
    ratio = (np.log(high / low) ** 2).mean() / (np.log(market.frame / opening) ** 2).mean()
    assert ratio.mean() == pytest.approx(4 * np.log(2), rel=0.03)


def test_predictability_has_the_requested_correlation():
    returns = fm.simulate_market(
        30, 4000, predictability=0.1, signal_window=1
    ).compute_log_returns()
    assert returns.apply(pd.Series.autocorr).mean() == pytest.approx(0.1, abs=0.02)


def test_late_listings_and_shocks_are_injected():
    market = fm.simulate_market(40, 1000, late_listings=0.25, shock_rate=0.002)
    assert market.frame.iloc[0].isna().sum() == 10
    sizes = (market.compute_log_returns().abs() / market.truth.volatility * np.sqrt(252)).to_numpy()
    assert np.median(sizes[market.truth.shocks]) > 4
