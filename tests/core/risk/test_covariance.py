import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import ledoit_wolf

import finml_core as fm
from finml_core.risk.covariance import ESTIMATORS, estimate_sample_covariance

UNIFORM = np.random.default_rng(0).random((1500, 60))


@pytest.fixture(scope="module")
def panel():
    return fm.simulate_market(60, 1501, ohlcv=False).returns().to_numpy()[-1500:]


def test_complete_data_matches_numpy_pandas_and_scikit_learn(panel):
    values = panel[:80, :6] * np.logspace(-4, 6, 6)
    np.testing.assert_allclose(estimate_sample_covariance(values), np.cov(values.T), rtol=1e-13)
    ewma = pd.DataFrame(values).ewm(halflife=20).cov().loc[79]
    np.testing.assert_allclose(ESTIMATORS["ewma"](values, half_life=20), ewma)
    scale = values.std(0, ddof=1)
    shrunk = ledoit_wolf(values / values.std(0))[0] * np.outer(scale, scale)
    np.testing.assert_allclose(ESTIMATORS["ledoit_wolf"](values), shrunk)


def test_denoising_reduces_the_error_of_the_precision_matrix():
    truth = 0.3 + 0.7 * np.eye(100)
    values = np.random.default_rng(0).multivariate_normal(np.zeros(100), truth, 150)
    cleaned, raw = (np.linalg.inv(ESTIMATORS[key](values)) for key in ("denoised", "sample"))
    precision = np.linalg.inv(truth)
    assert np.linalg.norm(cleaned - precision) < 0.2 * np.linalg.norm(raw - precision)


@pytest.mark.parametrize("key", ESTIMATORS)
def test_any_gaps_give_a_valid_matrix_with_each_assets_own_variance(key):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        dates, assets = rng.choice([6, 30, 300]), rng.choice([1, 2, 3, 40])
        values = rng.normal(size=(dates, assets)) * (seed % 5 > 0) + rng.normal(size=(dates, 1))
        rows_since_listing = np.arange(dates)[:, None] - rng.integers(0, dates - 4, assets)
        missing = (rows_since_listing < 0) | (
            rng.random(values.shape) < rng.choice([0, 0.1, 1])
        ) & (rows_since_listing > 4)
        values[missing] = np.nan
        values *= 10.0 ** rng.integers(-5, 6, assets)
        matrix = ESTIMATORS[key](values, **({"half_life": 2} if key == "ewma" else {}))
        scale = np.sqrt(np.diag(matrix))
        assert np.linalg.eigvalsh(matrix / np.outer(scale, scale))[0] > -1e-9
        if key != "ewma":
            np.testing.assert_allclose(scale, np.nanstd(values, axis=0, ddof=1))


@pytest.mark.parametrize("rows", [slice(5), slice(-5, None), slice(250), slice(-250, None)])
@pytest.mark.parametrize("gap_share", [0, 0.01])
def test_a_short_history_does_not_change_other_covariances(panel, rows, gap_share):
    others = np.where(gap_share > UNIFORM, np.nan, panel)[:, 1:]
    short = np.full(len(panel), np.nan)
    short[rows] = panel[rows, 0]
    before, after = (
        estimate_sample_covariance(others),
        estimate_sample_covariance(np.column_stack([others, short])),
    )
    np.testing.assert_allclose(after[:-1, :-1], before, rtol=1e-9)
    first = [np.linalg.eigvalsh(matrix)[-1] / np.trace(matrix) for matrix in (before, after)]
    assert first[1] == pytest.approx(first[0], abs=0.015)
