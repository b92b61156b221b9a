"""The batched null model, against panels that are formed and fitted one at a time."""

from itertools import islice

import numpy as np
import pytest
from sklearn.decomposition import FactorAnalysis

from finml_core.clustering.market_null import simulate_cohesion

LABELS = np.array([2, 1, 0, 2, 1, 3, 1, 2, 1, 2, 0, 1])
BLOCK_LENGTH = 8


def make_returns(date_count):
    rng = np.random.default_rng(0)
    groups = 0.3 * rng.standard_normal((date_count, 4))[:, LABELS]
    return groups + rng.standard_normal((date_count, 1)) + rng.standard_normal(groups.shape)


def compute_expected_cohesion(returns):
    model = FactorAnalysis(1, tol=1e-6, svd_method="lapack").fit(returns)
    betas = model.components_[0]
    factor_variance = 1 / (1 + np.sum(betas**2 / model.noise_variance_))
    residuals = returns - model.transform(returns) * betas
    covariance = np.cov(residuals.T, bias=True) + factor_variance * np.outer(betas, betas)
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    is_peer = (LABELS[:, None] == LABELS) & (LABELS > 0) & ~np.eye(len(LABELS), dtype=bool)
    rows = is_peer.any(1)
    return np.mean((correlation * is_peer).sum(1)[rows] / is_peer.sum(1)[rows])


@pytest.mark.parametrize("date_count", [60, 403])
def test_cohesion_equals_that_of_factor_analysis(date_count):
    returns = make_returns(date_count)
    observed, _ = simulate_cohesion(returns, LABELS, BLOCK_LENGTH, np.random.default_rng(0))
    assert observed == pytest.approx(compute_expected_cohesion(returns), abs=0.002)


def test_null_draws_are_distributed_like_those_of_explicit_panels():
    returns, rng = make_returns(400), np.random.default_rng(1)
    model = FactorAnalysis(1, svd_method="lapack").fit(returns)
    betas = model.components_[0]
    factor_deviation = (1 + np.sum(betas**2 / model.noise_variance_)) ** -0.5
    expected = []
    for _ in range(100):
        common = (model.transform(returns) + rng.normal(0, factor_deviation, (400, 1))) * betas
        signs = rng.choice([-1, 1], (50, len(LABELS))).repeat(BLOCK_LENGTH, axis=0)
        expected.append(compute_expected_cohesion(common + signs * (returns - common)))
    draws = list(islice(simulate_cohesion(returns, LABELS, BLOCK_LENGTH, rng)[1], 500))
    assert np.mean(draws) == pytest.approx(np.mean(expected), abs=0.4 * np.std(expected))
    assert np.std(draws) == pytest.approx(np.std(expected), rel=0.25)
