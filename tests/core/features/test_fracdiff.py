import numpy as np
import pandas as pd
import pytest
from scipy.special import binom
from statsmodels.tsa.stattools import adfuller

import finml_core as fm
from finml_core.features.fracdiff import (
    fractional_difference,
    fractional_weights,
    scan_differencing,
)
from tests.helpers import make_prices


def make_walks(rows=400, columns=3, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(0, 0.01, (rows, columns)).cumsum(0))


def test_weights_match_the_binomial_series():
    np.testing.assert_allclose(fractional_weights(0.4, 4), [1, -0.4, -0.12, -0.064])


@pytest.mark.parametrize("window", [1, 5, 64, 252])
def test_it_is_the_binomial_sum_measured_from_the_windows_first_price(window):
    logs = make_walks()
    logs.iloc[:30, 1] = logs.iloc[-20:, 2] = np.nan
    weights = binom(0.4, np.arange(window + 1)) * (-1) ** np.arange(window + 1)
    expected = logs.rolling(window + 1).apply(lambda p: weights @ (p[::-1] - p[0]), raw=True)
    pd.testing.assert_frame_equal(fractional_difference(logs, 0.4, window), expected, atol=1e-13)


def test_orders_zero_and_one_are_returns():
    logs = make_walks()
    pd.testing.assert_frame_equal(fractional_difference(logs, 0, 20), logs.diff(20))
    pd.testing.assert_frame_equal(fractional_difference(logs, 1, 20)[20:], logs.diff()[20:])


def test_result_is_invariant_to_the_currency_unit():
    logs = make_walks()
    in_pence = fractional_difference(logs + np.log(100))
    pd.testing.assert_frame_equal(in_pence, fractional_difference(logs), atol=1e-13)


@pytest.mark.parametrize("outlier", [1e200, np.inf])
def test_an_outlier_touches_no_earlier_date_and_none_after_its_window(outlier):
    logs = make_walks()
    with_outlier = logs.copy()
    with_outlier.iloc[200] = outlier
    expected, actual = (
        fractional_difference(frame, 0.3, 50).drop(range(200, 251))
        for frame in (logs, with_outlier)
    )
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_a_history_shorter_than_the_window_has_no_value():
    assert fractional_difference(make_walks(10)).isna().all(axis=None)


@pytest.fixture(scope="module")
def walk():
    return fm.Market(make_prices(A=50 * np.exp(make_walks(1500)[0])))


@pytest.fixture(scope="module")
def scan(walk):
    return scan_differencing(walk)


def test_adf_alone_passes_a_random_walk_too_early(scan):
    # Differenced by d, a random walk is stationary only if d is above one half.
    assert 0 < scan.smallest_adf < 0.5 < scan.recommended
    assert scan.table.loc[0.0, "memory"] == pytest.approx(1)
    assert scan.table.loc[1.0, "memory"] < 0.15


def test_the_scan_tests_the_uncut_series_on_training_dates(walk, scan):
    logs = np.log(walk.frame["A"].to_numpy())
    weights = binom(0.4, np.arange(1500)) * (-1) ** np.arange(1500)
    expected = np.convolve(logs - logs[0], weights)[1:1500]
    np.testing.assert_allclose(scan.differenced(0.4), expected, atol=1e-12)
    assert scan.training_end == walk.dates[1049]
    reference = adfuller(expected[:1049], result_object=True).statistic
    assert scan.table.loc[0.4, "adf"] == pytest.approx(reference)


def test_holdout_dates_validate_d_but_do_not_affect_its_choice(walk, scan):
    frame = walk.frame.copy()
    frame.iloc[1050:, 0] *= np.exp(1e-4 * np.arange(450) ** 2)
    other = scan_differencing(fm.Market(frame))
    pd.testing.assert_frame_equal(other.table, scan.table, check_exact=True)
    assert not other.holdout["passes_kpss"]


def test_stationary_levels_need_no_differencing_and_twice_summed_ones_more_than_one():
    noise = np.random.default_rng(1).normal(size=400)
    market = fm.Market(make_prices(stationary=noise, integrated=noise.cumsum().cumsum()), "levels")
    assert scan_differencing(market, "stationary").recommended == 0
    integrated = scan_differencing(market, "integrated")
    assert integrated.recommended is None
    assert integrated.differenced().name == 1


@pytest.mark.parametrize(
    ("values", "asset", "message"),
    [(range(1, 11), "A", "at least 50"), ([5] * 99, "A", "never moves"), ([1, 2], "B", "no B")],
)
def test_invalid_input_raises(values, asset, message):
    with pytest.raises(fm.InputError, match=message):
        scan_differencing(fm.Market(make_prices(A=list(values))), asset)
