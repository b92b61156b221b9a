import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.optimize import minimize, nnls

from finml_core.portfolio.allocators import ALLOCATIONS, Constraints


def make_covariance(seed, size=9, row_count=60):
    rng = np.random.default_rng(seed)
    returns = rng.normal(size=(row_count, 2)) @ rng.normal(1, 1, (2, size))
    return np.cov((returns + rng.normal(size=returns.shape)).T)


@pytest.mark.parametrize(
    ("method", "expected_weights", "expected_volatility"),
    [
        ("minimum_variance", {"JNJ": 0.224, "WMT": 0.205}, 0.1374),
        ("risk_parity", {"WMT": 0.0753, "PG": 0.0701}, 0.1605),
    ],
)
def test_weights_match_skfolio(stocks, method, expected_weights, expected_volatility):
    covariance = stocks.returns().cov().to_numpy()
    weights = ALLOCATIONS[method](covariance, Constraints())
    actual = weights[stocks.assets.get_indexer(list(expected_weights))]
    assert actual == pytest.approx(list(expected_weights.values()), rel=3e-3)
    assert (252 * weights @ covariance @ weights) ** 0.5 == pytest.approx(
        expected_volatility, abs=5e-5
    )


@given(st.integers(0, 1000), st.booleans(), st.sampled_from([0.15, 0.4, np.inf]))
def test_minimum_variance_matches_slsqp(seed, long_only, cap):
    covariance = make_covariance(seed)
    expected = minimize(
        lambda w: (w @ covariance @ w, 2 * covariance @ w),
        np.full(9, 1 / 9),
        jac=True,
        bounds=[(0 if long_only else -cap, cap)] * 9,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).x
    actual = ALLOCATIONS["minimum_variance"](covariance, Constraints(long_only, cap))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_wide_long_only_minimum_variance_matches_nonnegative_least_squares():
    covariance = make_covariance(0, 200, 400)
    factor = np.linalg.cholesky(covariance)
    expected = nnls(factor.T, np.linalg.solve(factor, np.ones(200)))[0]
    actual = ALLOCATIONS["minimum_variance"](covariance, Constraints())
    np.testing.assert_allclose(actual, expected / expected.sum(), atol=1e-6)


@given(st.integers(0, 1000), st.sampled_from([9, 120]))
def test_risk_parity_equalises_the_contributions(seed, size):
    covariance = make_covariance(seed, size, 150)
    weights = ALLOCATIONS["risk_parity"](covariance, Constraints())
    contributions = weights * (covariance @ weights)
    np.testing.assert_allclose(contributions / contributions.sum(), 1 / size, rtol=1e-5)


@given(st.integers(0, 1000), st.integers(2, 13))
def test_hrp_matches_recursive_bisection(seed, size):
    covariance = make_covariance(seed, size)
    volatility = np.diag(covariance) ** 0.5
    correlation = (covariance / np.outer(volatility, volatility))[np.triu_indices(size, 1)]
    expected = np.ones(size)

    def compute_variance(items):
        weights = volatility[items] ** -2 / (volatility[items] ** -2).sum()
        return weights @ covariance[np.ix_(items, items)] @ weights

    def bisect_cluster(items):
        if len(items) > 1:
            left, right = np.split(items, [len(items) // 2])
            share = compute_variance(right) / (compute_variance(left) + compute_variance(right))
            expected[left] *= share
            expected[right] *= 1 - share
            bisect_cluster(left)
            bisect_cluster(right)

    bisect_cluster(leaves_list(linkage(np.sqrt((1 - correlation) / 2), "single")))
    np.testing.assert_allclose(ALLOCATIONS["hrp"](covariance, Constraints()), expected, rtol=1e-6)


@pytest.mark.parametrize("method", ALLOCATIONS)
def test_a_singular_covariance_gives_weights_within_the_bounds(method):
    weights = ALLOCATIONS[method](make_covariance(0, 30, 12), Constraints(True, 0.05))
    assert weights.sum() == pytest.approx(1)
    assert 0 <= weights.min() <= weights.max() <= 0.05 + 1e-9
