import numpy as np
import pytest

from finml_core.errors import InputError
from finml_core.labs.backprop import descend_network


def compute_loss(w):
    return (w[4] * (2 * w[0] + 3 * w[1]) + w[5] * (2 * w[2] + 3 * w[3]) - 1) ** 2 / 2


def test_the_worked_example():
    descent = descend_network()
    assert descent.activations.loc[0].tolist() == pytest.approx([2, 3, 0.85, 0.48, 0.191])
    assert descent.activations.loc[1, "output"] == pytest.approx(0.2557, abs=5e-5)
    assert descent.deltas.loc[0].tolist() == pytest.approx([-0.809 * 0.14, -0.809 * 0.15, -0.809])
    assert descent.tabulate_update(0)["w6"].tolist() == pytest.approx([0.15, -0.38832, 0.169416])


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.35, 0.6])
def test_gradients_match_complex_step_derivatives(rate):
    descent = descend_network(rate=rate)
    for step, weights in enumerate(descent.weights.to_numpy()):
        expected = [
            compute_loss(weights + perturbation).imag / 1e-20 for perturbation in 1e-20j * np.eye(6)
        ]
        assert descent.gradients.loc[step].tolist() == pytest.approx(expected, abs=1e-10)
        assert descent.loss[step] == pytest.approx(compute_loss(weights))


@pytest.mark.parametrize(
    ("rate", "overshot", "converged", "diverged"),
    [
        (0.01, False, False, False),
        (0.05, False, True, False),
        (0.2, True, True, False),
        (0.35, True, False, False),
        (0.6, True, False, True),
    ],
)
def test_convergence_by_learning_rate(rate, overshot, converged, diverged):
    descent = descend_network(rate=rate)
    behavior = descent.overshot, descent.convergence_step is not None, descent.diverged
    assert behavior == (overshot, converged, diverged)


def test_all_rates_stay_finite_and_converge_only_below_the_stability_limit():
    # The curvature at any minimum is at least 2|x|, and descent is stable below 2 / curvature.
    for rate in np.arange(1, 61) / 100:
        descent = descend_network(rate=rate)
        assert np.isfinite(descent.tabulate_update(descent.last)).all(axis=None)
        assert descent.convergence_step is None or rate < 1 / np.hypot(2, 3)


def test_rate_out_of_range_raises():
    with pytest.raises(InputError, match="rate is 0"):
        descend_network(rate=0)
