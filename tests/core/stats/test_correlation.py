import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import finml_core as fm
from finml_core.stats.correlation import (
    compute_correlation_matrix,
    compute_pairwise_correlation,
    compute_valid_correlation,
)

ROW, COLUMN = np.arange(1500)[:, None], np.arange(60)
UNIFORM = np.random.default_rng(0).random((1500, 60))


@pytest.fixture(scope="module")
def panel():
    return fm.simulate_market(60, 1501, ohlcv=False).returns().to_numpy()[-1500:]


@pytest.mark.parametrize(
    ("missing", "error"),
    [
        (UNIFORM < 0.01, 0.005),
        (UNIFORM < 0.2, 0.025),
        ((ROW % 7 > 4) & (COLUMN > 2), 0.025),
        (ROW < 15 * COLUMN, 0.04),
        (ROW > 1499 - 15 * COLUMN, 0.04),
    ],
)
def test_correlation_is_near_that_of_the_unmasked_panel(panel, missing, error):
    correlation = compute_valid_correlation(np.where(missing, np.nan, panel))
    assert np.sqrt(np.mean((correlation - np.corrcoef(panel.T)) ** 2)) < error


def test_assets_without_common_dates_correlate_only_through_other_assets():
    values = np.random.default_rng(0).multivariate_normal([0] * 3, 0.8 + 0.2 * np.eye(3), 4000)
    values[:2000, 0] = values[2000:, 1] = np.nan
    correlation = compute_valid_correlation(values)
    np.testing.assert_allclose(correlation[2, :2], 0.8, atol=0.05)
    assert 0.8 * 0.8 - 0.03 < correlation[0, 1] < 0.8 + 0.03
    assert compute_valid_correlation(values[:, :2])[0, 1] == pytest.approx(0, abs=1e-9)


def test_constant_and_empty_columns_have_zero_correlation(panel):
    values = panel[:, :4].copy()
    values[:, 0], values[:, 1], values[:9, 2] = 0.1, np.nan, np.nan
    np.testing.assert_array_equal(compute_valid_correlation(values)[:2], np.eye(4)[:2])


@given(st.integers(0, 10**6), st.floats(0, 0.6))
def test_correlation_with_gaps_equals_pandas(seed, gaps):
    rng = np.random.default_rng(seed)
    values = rng.normal(5, 1, (30, 6))
    values[:, 2:][rng.random((30, 4)) < gaps] = np.nan
    expected = pd.DataFrame(values).corr(min_periods=3)
    np.testing.assert_allclose(compute_pairwise_correlation(values), expected, atol=1e-9)


@pytest.mark.parametrize("correlate", [compute_pairwise_correlation, compute_valid_correlation])
def test_single_precision_agrees_with_double(panel, monkeypatch, correlate):
    values = np.where((ROW < 15 * COLUMN) | (UNIFORM < 0.01), np.nan, panel * 10.0 ** (COLUMN - 30))
    values[:, 0], values[:1000, 1], values[1000:, 2] = 0.1, 0.0, np.nan
    expected = correlate(values)
    monkeypatch.setattr("finml_core.stats.correlation._MAX_DOUBLE_COLUMNS", 10)
    np.testing.assert_allclose(correlate(values), expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("tick", [100.0, 1e4])
def test_an_extreme_value_outside_the_overlap_keeps_a_wide_panels_correlations(monkeypatch, tick):
    monkeypatch.setattr("finml_core.stats.correlation._MAX_DOUBLE_COLUMNS", 2)
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (600, 4)))
    returns.iloc[:300, 1], returns.iloc[5, 0] = np.nan, tick
    np.testing.assert_allclose(compute_correlation_matrix(returns), returns.corr(), atol=1e-4)
