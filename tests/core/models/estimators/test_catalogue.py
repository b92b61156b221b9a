"""Properties that hold for every model in the catalogue."""

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.models.estimators import MODELS
from tests.helpers import make_alternative_futures, make_ragged_market

CUTOFF_ROW = 480


@pytest.fixture(scope="module")
def tasks_by_target():
    """For each target, a task on the full market and tasks with the later rows altered."""
    market = make_ragged_market(2, 560)
    markets = [market, *make_alternative_futures(market, CUTOFF_ROW)]
    targets = ("return", "direction", "volatility")
    return market.dates[CUTOFF_ROW - 1], {
        target: [fm.forecast_task(variant, target, 3) for variant in markets] for target in targets
    }


def list_cases():
    for key, spec in MODELS.items():
        marks = pytest.mark.skipif(not spec.is_installed, reason=f"{spec.package} is not installed")
        if spec.supports_regression:
            yield pytest.param(key, "volatility" if spec.required_inputs else "return", marks=marks)
        if spec.supports_classification:
            yield pytest.param(key, "direction", marks=marks)


@pytest.mark.parametrize(("model", "target"), list(list_cases()))
def test_later_rows_leave_earlier_predictions_unchanged(tasks_by_target, model, target):
    last_date, tasks = tasks_by_target
    expected, *others = (predict_out_of_sample(task, model) for task in tasks[target])
    for other in others:
        actual = other.loc[:last_date]
        assert len(actual) > 50
        pd.testing.assert_series_equal(actual, expected.loc[actual.index])


def predict_out_of_sample(task, model):
    fit = fm.fit_model(task, model)
    assert fit.failure is None
    values = fit.predictions if fit.predictions.ndim == 1 else fit.predictions[:, 1]
    return pd.Series(values, task.target.index[task.test_indices])


def test_no_winner_on_random_walks_but_one_on_planted_momentum():
    def find_winner(seed, **truth):
        market = fm.simulate_market(8, 1500, ohlcv=False, seed=seed, **truth)
        return fm.compare_models(fm.forecast_task(market), ["ridge"]).winner

    assert sum(find_winner(seed, drift=0.1) is not None for seed in range(10)) <= 1
    assert find_winner(0, predictability=0.4) == "ridge"


def test_rounding_is_not_tested_for_skill_when_a_model_is_the_baseline():
    noise = pd.DataFrame(np.random.default_rng(6).normal(size=(300, 3)), columns=list("aby"))
    spec = fm.compare_models(fm.table_task(noise, "y"), ["tree"]).leaderboard.loc["tree"]
    assert spec["skill"] == pytest.approx(0, abs=1e-12)  # it found no split
    assert (spec["skill_margin"], spec["p_value"]) == (0, 1)
