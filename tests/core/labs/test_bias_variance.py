import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import brentq

from finml_core.errors import InputError
from finml_core.labs.bias_variance import SMOOTHERS, bias_variance_trade_off

X = (np.arange(64) + 0.5) / 64
Y = np.random.default_rng(1).normal(size=64)
X_NEW = np.linspace(X[0], X[-1], 41)


@pytest.mark.parametrize("method", SMOOTHERS)
def test_trace_equals_degrees_of_freedom_and_rows_sum_to_one(method):
    smoother = SMOOTHERS[method](X, X)
    for degrees_of_freedom in range(2, 33):
        weights = smoother(degrees_of_freedom)
        assert weights.trace() == pytest.approx(degrees_of_freedom, abs=1e-4)
        np.testing.assert_allclose(weights.sum(1), 1, atol=1e-6)


def test_polynomial_matches_numpy():
    expected = np.polyval(np.polyfit(X, Y, 5), X_NEW)
    np.testing.assert_allclose(SMOOTHERS["polynomial"](X, X_NEW)(6) @ Y, expected, atol=1e-9)


def test_fourier_is_a_low_pass_filter():
    expected = np.fft.irfft(np.fft.rfft(Y)[:4], 64)
    np.testing.assert_allclose(SMOOTHERS["fourier"](X, X)(7) @ Y, expected, atol=1e-9)


@pytest.mark.parametrize("method", ["steps", "haar"])
def test_eight_steps_or_wavelets_are_bin_means(method):
    expected = Y.reshape(8, 8).mean(1).repeat(8)
    np.testing.assert_allclose(SMOOTHERS[method](X, X)(8) @ Y, expected, atol=1e-9)


def test_splines_match_truncated_powers():
    def make_cubic_basis(x):
        return np.column_stack([np.vander(x, 4), (x[:, None] - [1 / 3, 2 / 3]).clip(0) ** 3])

    def make_natural_basis(x):  # Hastie, Tibshirani and Friedman, equations 5.4 and 5.5
        knots = np.linspace(0, 1, 6)[:-1]
        d = (x[:, None] - knots).clip(0) ** 3 / (1 - knots)
        return np.column_stack([np.vander(x, 2), d[:, :-1] - d[:, -1:]])

    for method, basis in {"spline": make_cubic_basis, "natural": make_natural_basis}.items():
        expected = basis(X_NEW) @ np.linalg.lstsq(basis(X), Y, rcond=None)[0]
        np.testing.assert_allclose(SMOOTHERS[method](X, X_NEW)(6) @ Y, expected, atol=1e-8)


def test_smoothing_spline_matches_scipy():
    def compute_trace_excess(log_penalty):
        return make_smoothing_spline(X, np.eye(64), lam=np.exp(log_penalty))(X).trace() - 9

    expected = make_smoothing_spline(
        X, Y, lam=np.exp(brentq(compute_trace_excess, -12, -4, xtol=1e-7))
    )(X_NEW)
    np.testing.assert_allclose(SMOOTHERS["smoothing"](X, X_NEW)(9) @ Y, expected, atol=1e-5)


def test_local_regression_keeps_lines_and_ignores_distant_points():
    weights = SMOOTHERS["local"](X, X_NEW)(10)
    np.testing.assert_allclose(weights @ X, X_NEW, atol=1e-9)
    assert not weights[np.abs(X_NEW[:, None] - X) > 0.15].any()


def test_exact_errors_match_a_simulation():
    result = bias_variance_trade_off("local")
    grid, truth = result.truth.index.to_numpy(), result.truth.to_numpy()[:, None]
    rng = np.random.default_rng(0)
    y = truth[::4] + rng.normal(0, 0.5, (64, 4000))
    fits = SMOOTHERS["local"](X, grid)(6) @ y
    simulated = {
        "squared_bias": np.mean((fits.mean(1, keepdims=True) - truth) ** 2),
        "variance": fits.var(1).mean(),
        "test": np.mean((truth + rng.normal(0, 0.5, fits.shape) - fits) ** 2),
        "training": np.mean((y - fits[::4]) ** 2),
    }
    assert result.errors.loc[6].to_dict() == pytest.approx(simulated, rel=0.03)


def test_results_quoted_in_the_prompts():
    assert bias_variance_trade_off("polynomial").errors["variance"][32] > 3
    assert bias_variance_trade_off("natural").errors["variance"][32] < 0.13
    assert bias_variance_trade_off("haar", truth="jump").best_degrees_of_freedom == 6
    assert {
        bias_variance_trade_off(key, truth="faint").best_degrees_of_freedom for key in SMOOTHERS
    } == {2}


def test_unknown_choices_raise():
    with pytest.raises(InputError, match="'polynomial'"):
        bias_variance_trade_off("kriging")
    with pytest.raises(InputError, match="'jump'"):
        bias_variance_trade_off(truth="wave")
