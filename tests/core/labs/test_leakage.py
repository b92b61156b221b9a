import numpy as np
import pandas as pd
import pytest

from finml_core import InputError, Market
from finml_core.labs.leakage import leakage_ladder, random_walk_ladder


def simulate_prices(size, freq="B", seed=0):
    steps = np.random.default_rng(seed).normal(0, 0.01, size)
    dates = pd.date_range("1990-01-01", periods=size, freq=freq)
    return pd.Series(100 * np.exp(steps.cumsum()), dates, name="A")


def test_every_leak_adds_skill_and_none_is_left_without_them():
    ladders = [random_walk_ladder(walk=number) for number in range(1, 9)]
    skill = np.mean([ladder.scores["skill"] for ladder in ladders], axis=0)
    assert skill[0] > 0.8
    assert (np.diff(skill) < -0.05).all()
    # Three standard errors: one walk's leak-free skill varies by about 0.15.
    assert abs(skill[-1]) < 0.16
    assert all(ladder.is_significant(0) for ladder in ladders)
    assert sum(ladder.is_significant(4) for ladder in ladders) <= 1
    for scores in (ladder.scores for ladder in ladders):
        assert ((scores["skill"] > scores["luck"]) == (scores["p_value"] < 0.05)).all()


def test_only_the_last_rung_ignores_the_future():
    prices = simulate_prices(400)
    altered = prices.copy()
    altered.iloc[250:] *= simulate_prices(150, seed=1).to_numpy() / 80
    before, after = (
        leakage_ladder(Market(series), "A").forecasts.loc[: prices.index[249]]
        for series in (prices, altered)
    )
    assert (before == after).all().tolist() == [False, False, False, False, True]


def test_real_skill_is_significant_without_leaks():
    cycle = np.sin(np.arange(600) * 2 * np.pi / 24)
    assert leakage_ladder(Market(simulate_prices(600) * np.exp(cycle)), "A").is_significant(4)


def test_monthly_levels_with_gaps():
    levels = simulate_prices(150, "ME") - 100
    levels.iloc[[40, 90]] = np.nan
    ladder = leakage_ladder(Market(levels, "levels"), "A")
    assert (ladder.horizon, ladder.period) == (3, "month")
    expected = -levels.dropna().diff(-3)
    np.testing.assert_allclose(ladder.outcome, expected[ladder.outcome.index])
    assert "2 dates" in ladder.notes[0]


def test_a_flat_start_is_scored():
    prices = simulate_prices(120)
    prices.iloc[:70] = 100
    assert np.isfinite(leakage_ladder(Market(prices), "A").scores).all(axis=None)


@pytest.mark.parametrize(
    ("prices", "asset", "message"),
    [
        (simulate_prices(119), "A", "needs 120 values"),
        (simulate_prices(200) * 0 + 5, "A", "stands still"),
        (simulate_prices(200), "B", "no B"),
    ],
)
def test_invalid_input_raises(prices, asset, message):
    with pytest.raises(InputError, match=message):
        leakage_ladder(Market(prices), asset)
