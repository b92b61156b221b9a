import numpy as np
import pandas as pd
import pytest
from scipy import stats

import finml_core as fm
from finml_core.models.single_predictors import AVERAGE

GOYAL_WELCH_STEPS = [
    {"step": "log1p", "column": "CRSP_SPvw", "name": "market"},
    {"step": "log1p", "column": "Rfree", "name": "bills"},
    {"step": "difference", "column": "market", "other": "bills", "name": "premium"},
    {"step": "ratio", "column": "D12", "other": "Index", "name": "dividend yield"},
    {"step": "log", "column": "dividend yield", "name": "dp"},
    {"step": "difference", "column": "lty", "other": "tbl", "name": "tms"},
    {"step": "filter", "column": "yyyymm", "operator": ">=", "values": ["1926-12"]},
]


def make_series(size=150):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(size, 2)), columns=["a", "b"])
    table["next_y"] = table["a"] + rng.normal(size=size)
    table.loc[60:69, "b"] = np.nan
    return table.set_index(pd.date_range("2000-01-31", periods=size, freq="ME", name="date"))


def test_goyal_and_welch_table_from_the_raw_file(real_data):
    table = fm.transform_table(
        fm.read_table(real_data("goyal_welch_monthly.csv")), GOYAL_WELCH_STEPS
    )
    task = fm.table_task(table, "premium", columns=["dp", "b/m", "lty", "tms"])
    result = fm.compare_predictors(task.select_test_period("1965", "2005")).table
    expected = [0.0007, -0.0222, -0.0096, 0.0032]
    assert result["r2_oos"].iloc[:4].tolist() == pytest.approx(expected, abs=5e-5)
    assert result.loc["dp", "p_clark_west"] == pytest.approx(0.115, abs=5e-4)


@pytest.mark.parametrize(("window", "horizon"), [("expanding", 1), ("rolling", 3)])
def test_forecasts_equal_a_fresh_regression_on_every_date(window, horizon):
    table = make_series()
    task = fm.table_task(table, "next_y", window=window, horizon=horizon, train_periods=40)
    forecasts = fm.compare_predictors(task).forecasts
    for date in forecasts.index[::7]:
        stop = table.index.get_loc(date) - horizon + 1
        past = table.iloc[stop - 40 if window == "rolling" else 0 : stop]
        known = past.dropna()
        line = stats.linregress(known["b"], known["next_y"])
        expected = [past["next_y"].mean(), line.intercept + line.slope * table.loc[date, "b"]]
        np.testing.assert_allclose(forecasts.loc[date, ["running_mean", "b"]], expected)
    np.testing.assert_allclose(forecasts[AVERAGE], forecasts[["a", "b"]].mean(axis=1))


def test_scores_follow_their_formulas():
    result = fm.compare_predictors(fm.table_task(make_series(), "next_y"))
    actual, mean, forecast = (result.forecasts[name] for name in ("actual", "running_mean", "a"))
    gain = (actual - mean) ** 2 - (actual - forecast) ** 2
    test = stats.ttest_1samp(gain + (mean - forecast) ** 2, 0)
    expected = [
        gain.sum() / ((actual - mean) ** 2).sum(),
        test.statistic,
        stats.norm.sf(test.statistic),
    ]
    assert result.table.loc[
        "a", ["r2_oos", "clark_west", "p_clark_west"]
    ].tolist() == pytest.approx(expected)
    np.testing.assert_allclose(result.cumulative_gain["a"], gain.cumsum())
    assert result.table["date_count"].tolist() == [110, 100, 110]
    assert result.significant_predictors == ["a", AVERAGE]


def test_in_sample_r2_covers_the_rows_up_to_the_last_test_date():
    table = make_series()
    task = fm.table_task(table, "next_y").select_test_period(end=str(table.index[99].date()))
    known = table.iloc[:100].dropna()
    expected = stats.linregress(known["b"], known["next_y"]).rvalue ** 2
    assert fm.compare_predictors(task).table.loc["b", "r2_in_sample"] == pytest.approx(expected)


def test_truncation_and_later_rows():
    table = make_series()
    full = fm.compare_predictors(fm.table_task(table, "next_y")).forecasts
    early = fm.compare_predictors(fm.table_task(table.iloc[:90], "next_y"), nonnegative=True)
    columns = ["running_mean", "a", "b"]
    pd.testing.assert_frame_equal(early.forecasts[columns], full[columns].iloc[:50].clip(lower=0))


def test_undated_rows_are_rejected(task):
    with pytest.raises(fm.InputError, match="dated rows"):
        fm.compare_predictors(task)
