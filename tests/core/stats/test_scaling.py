import numpy as np
import pytest
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from finml_core.stats.scaling import compute_center_and_scale


@pytest.mark.parametrize(
    ("method", "scaler"),
    [("standard", StandardScaler), ("robust", RobustScaler), ("range", MinMaxScaler)],
)
def test_scaling_matches_scikit_learn(method, scaler):
    values = np.random.default_rng(0).lognormal(size=101)
    center, scale = compute_center_and_scale(values, method)
    expected = scaler().fit_transform(values[:, None]).ravel()
    np.testing.assert_allclose((values - center) / scale, expected, atol=1e-12)


def test_robust_scale_is_the_standard_deviation_if_the_quartiles_are_equal():
    values = np.r_[np.zeros(9), 10.0]
    assert compute_center_and_scale(values, "robust") == (0, 3)


@pytest.mark.parametrize("method", ["standard", "robust", "range"])
def test_a_constant_with_rounding_error_is_only_centered(method):
    assert compute_center_and_scale(np.array([0.3, 0.1 + 0.2]), method) == (0.3, 1)
