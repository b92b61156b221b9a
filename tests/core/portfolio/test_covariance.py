import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import ledoit_wolf

from finml_core.portfolio.covariance import (
    COVARIANCE_FORECASTS,
    estimate_dynamic_covariance,
    forecast_covariances,
)


def simulate_returns(row_count, asset_count, seed=0):
    """Return one-factor returns, and their true covariance."""
    rng = np.random.default_rng(seed)
    betas, specific = rng.uniform(0.005, 0.015, (2, asset_count))
    noise = rng.normal(size=(row_count, asset_count)) * specific
    returns = np.outer(rng.normal(size=row_count), betas) + noise
    return returns, np.outer(betas, betas) + np.diag(specific**2)


def solve_minimum_variance(covariance):
    weights = np.linalg.solve(covariance, np.ones(len(covariance)))
    return weights / weights.sum()


@pytest.mark.parametrize("row_count", [50, 99, 100, 101, 400])
def test_minimum_variance_is_near_the_optimum_at_any_ratio_of_assets_to_rows(row_count):
    returns, truth = simulate_returns(row_count, 100)
    weights, best = map(solve_minimum_variance, (estimate_dynamic_covariance(returns), truth))
    assert (weights @ truth @ weights / (best @ truth @ best)) ** 0.5 < 1.6


def test_variances_are_on_the_scale_of_the_returns_and_follow_their_units():
    returns, truth = simulate_returns(504, 30)
    covariance, units = estimate_dynamic_covariance(returns), np.logspace(-3, 3, 30)
    assert np.median(np.diag(covariance) / np.diag(truth)) == pytest.approx(1, abs=0.25)
    np.testing.assert_allclose(
        estimate_dynamic_covariance(returns * units), covariance * np.outer(units, units), rtol=1e-6
    )


def test_a_recent_rise_in_volatility_counts_for_more_than_in_the_sample():
    returns, truth = simulate_returns(504, 10)
    returns[-90:, 0] *= 3
    ratio = estimate_dynamic_covariance(returns)[0, 0] / truth[0, 0]
    assert 2 * returns[:, 0].var() / truth[0, 0] < ratio < 12


def test_gaps_and_a_duplicate_leave_it_positive_definite():
    returns, _ = simulate_returns(200, 12)
    returns[:100, 0] = returns[::7, 1] = returns[50] = np.nan
    returns[:, 3] = returns[:, 2]
    assert np.linalg.eigvalsh(estimate_dynamic_covariance(returns))[0] > 1e-8


@pytest.mark.parametrize("key", COVARIANCE_FORECASTS)
def test_shared_and_single_precision_estimates_match_the_plain_ones(monkeypatch, key):
    returns, _ = simulate_returns(60, 58)
    returns[:20, :5] = np.nan
    expected = COVARIANCE_FORECASTS[key](returns)
    for package in ("portfolio", "risk"):
        monkeypatch.setattr(f"finml_core.{package}.covariance.MAX_DOUBLE_ASSETS", 10)
    actual = forecast_covariances(returns, COVARIANCE_FORECASTS)[key]
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())


@pytest.mark.slow
def test_it_beats_ledoit_wolf_on_stocks_that_it_was_not_designed_on(real_data):
    prices = pd.read_parquet(real_data("sp500_prices.parquet"))["2006":].dropna(axis=1)
    held_out = np.random.default_rng(0).permutation(prices.shape[1])[205:]
    returns = prices.pct_change().to_numpy()[1:, held_out]

    def measure_volatility(estimate):
        return np.concatenate(
            [
                returns[row : row + 21] @ solve_minimum_variance(estimate(returns[row - 504 : row]))
                for row in range(504, len(returns), 21)
            ]
        ).std()

    peer = measure_volatility(lambda values: ledoit_wolf(values)[0])
    assert measure_volatility(estimate_dynamic_covariance) < 0.9 * peer
