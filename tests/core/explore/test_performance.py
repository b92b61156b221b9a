import numpy as np
import pytest

import finml_core as fm
from finml_core.explore.performance import compute_equal_weight_returns
from tests.helpers import make_prices


def test_growth_drawdown_and_annual_figures_by_hand():
    market = fm.Market(make_prices(A=[100, 120, 60, 121]), periods_per_year=1.5)
    performance = fm.summarize_market(market)
    np.testing.assert_allclose(performance.growth["A"], [1, 1.2, 0.6, 1.21])
    row = performance.table.loc["A"]
    assert row["max_drawdown"] == pytest.approx(-0.5)
    assert row["annual_return"] == pytest.approx(0.1)
    assert row["annual_volatility"] == pytest.approx(
        np.std([0.2, -0.5, 61 / 60], ddof=1) * 1.5**0.5
    )


def test_a_first_return_that_is_a_loss_is_a_drawdown():
    table = fm.summarize_market(fm.Market(make_prices(A=[-0.2, 0.1, 0.1]), "returns")).table
    assert table.loc["A", "max_drawdown"] == pytest.approx(-0.2)


def test_the_portfolio_holds_closed_assets_but_not_unlisted_ones():
    market = fm.Market(
        make_prices(A=[1, 1.1, 1.21], closed=[1, np.nan, 1], late=[np.nan, np.nan, 5])
    )
    np.testing.assert_allclose(compute_equal_weight_returns(market), [np.nan, 0.05, 0.05])


def check_simulated_market(seed, drift):
    return fm.check_growth(fm.simulate_market(5, 1500, drift=drift, ohlcv=False, seed=seed))


def test_growth_check_detects_drift():
    assert check_simulated_market(0, 0.5).growth.p_value < 0.001


@pytest.mark.slow
def test_growth_check_has_nominal_size():
    null_checks = [check_simulated_market(seed, 0) for seed in range(150)]
    assert sum(result.growth.p_value <= 0.05 for result in null_checks) <= 14
    assert sum(bool(result.significant_assets) for result in null_checks) <= 14


def test_growth_check_tests_the_given_portfolio():
    market = fm.load_sample("us_stocks").select(start="2015", end="2019")
    report = fm.evaluate_portfolio(market, {"KO": 1.0})
    check, alone = (
        fm.check_growth(market, portfolio=report.market),
        fm.check_growth(market.select(assets=["KO"])),
    )
    assert check.growth.mean == pytest.approx(alone.growth.mean)
    assert check.growth.p_value == pytest.approx(alone.growth.p_value)
    assert check.p_values.equals(fm.check_growth(market).p_values)
