import numpy as np
import pytest

from finml_core.anomalies.running_scale import compute_running_scale


def compute_reference_scale(values, span):
    scales, scale, count = [], 0.0, 0
    for value in np.abs(values):
        scales.append(scale if count >= 5 else np.nan)
        if value > 0:
            count += 1
            scale += ((min(value, 4 * scale) if count > 10 else value) - scale) / min(count, span)
    return scales


@pytest.mark.parametrize("shape", [(2300, 30), (1700, 40)])
def test_both_solvers_equal_the_recursion_across_blocks(shape):
    rng = np.random.default_rng(0)
    values = rng.standard_t(2, shape) * rng.choice([1, 0, np.nan], shape, p=[0.8, 0.1, 0.1])
    values[:900, 0], values[1000:, 1] = np.nan, 1e4 * values[1000:, 1]
    expected = [compute_reference_scale(column, 45) for column in values.T[:3]]
    np.testing.assert_allclose(compute_running_scale(values, 45).T[:3], expected)
