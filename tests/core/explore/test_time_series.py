import numpy as np
import pytest
from statsmodels.tsa import stattools

import finml_core as fm
from finml_core.explore.stationarity import adf_test, kpss_test
from finml_core.explore.time_series import check_unit_roots, measure_memory
from tests.core.explore.generators import (
    draw_ar1,
    to_dated_table,
)


def test_a_table_with_a_date_for_each_row_is_put_in_date_order(rng):
    ordered = to_dated_table(draw_ar1(rng, 300))
    shuffled = ordered.reset_index(names="when").sample(frac=1, random_state=0)
    first = measure_memory(shuffled, "x", of="returns").values.table.loc[1, "correlation"]
    assert first == pytest.approx(stattools.acf(ordered["x"].diff().dropna())[1])


def test_autocorrelation_agrees_with_statsmodels_and_finds_clustering(stocks):
    result, returns = measure_memory(stocks, "JPM"), stocks.returns()["JPM"].dropna()
    for part, series in (
        (result.values, returns),
        (result.squares, (returns - returns.mean()) ** 2),
    ):
        np.testing.assert_allclose(part.table["correlation"], stattools.acf(series, nlags=20)[1:])
    assert result.squares.p_value < 1e-6
    assert result.values.table.loc[1, "high"] > 2 * 1.96 / np.sqrt(len(returns))


def test_bands_of_white_noise_equal_bartletts(rng):
    result = measure_memory(to_dated_table(rng.normal(size=(10_000, 2))), "x")
    for part in (result.values, result.squares):
        np.testing.assert_allclose(part.table[["low", "high"]].abs(), 0.0196, rtol=0.1)


@pytest.mark.parametrize(("trend", "terms"), [(False, "c"), (True, "ct")])
@pytest.mark.filterwarnings("ignore:The test statistic is outside")
def test_unit_root_tests_agree_with_statsmodels_own_choice_of_lags(stocks, trend, terms):
    for name in ("KO", "GE", "AMD"):
        level = np.log(stocks.frame[name]).iloc[-1200:]
        actual = adf_test(level, trend=trend)
        expected = stattools.adfuller(level, regression=terms, result_object=True)
        assert (actual.statistic, actual.textbook_p_value, actual.lags) == pytest.approx(
            (expected.statistic, expected.pvalue, expected.lags)
        )
    expected = stattools.kpss(level, terms, result_object=True)
    assert kpss_test(level, trend=trend).statistic == pytest.approx(expected.statistic)


def test_adf_holds_its_size_after_a_volatility_break(rng):
    scale = np.where(np.arange(200) < 30, 6, 1)
    result = [adf_test(np.cumsum(scale * rng.normal(size=200))) for _ in range(150)]
    assert np.mean([test.textbook_p_value <= 0.05 for test in result]) > 0.25
    assert np.mean([test.stationary for test in result]) < 0.12


def test_subsampling_a_million_points_preserves_the_decision(rng):
    noise = rng.normal(size=1_000_000)
    assert (adf_test(noise).stationary, adf_test(noise).step) == (True, 50)
    assert not adf_test(noise.cumsum()).stationary
    assert not kpss_test(noise.cumsum()).stationary


def test_prices_and_their_returns_have_the_same_unit_root(stocks):
    tests = check_unit_roots(stocks, "MSFT").tests
    assert tests["stationary"].tolist() == [False, False, True, True]
    from_returns = check_unit_roots(fm.Market(stocks.returns(), "returns"), "MSFT").tests
    np.testing.assert_allclose(from_returns["statistic"], tests["statistic"], atol=0.1)
