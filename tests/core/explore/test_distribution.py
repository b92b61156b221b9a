import numpy as np
import pandas as pd
import pytest

from finml_core.explore.distribution import compare_groups, describe_distribution


@pytest.mark.parametrize(("fence", "outliers", "whisker"), [(1.5, [18, 40], 9), (3, [40], 18)])
def test_the_iqr_rule(fence, outliers, whisker):
    # The quartiles are 3.5 and 8.5, so the upper fences are 16 and 23.5.
    result = describe_distribution(pd.DataFrame({"x": [*range(1, 10), 18, 40]}), "x", fence=fence)
    assert result.boxes.outliers["x"].tolist() == outliers
    assert result.boxes.table.loc["x", "high_whisker"] == whisker


def test_a_large_column_is_summarised_and_keeps_its_extremes(rng):
    values = np.r_[rng.normal(5, 2, 200_000), 60]
    result = describe_distribution(pd.DataFrame({"x": values}), "x")
    bins, quantiles = result.histogram, result.quantiles
    assert (result.out_of_range_count, bins["count"].sum()) == (1, 200_000)
    assert len(bins) + len(quantiles) + len(result.boxes.outliers["x"]) < 700
    assert quantiles["observed"].iloc[[0, -1]].tolist() == [values.min(), 60]
    assert result.boxes.outliers["x"].max() == 60
    middle = quantiles[quantiles["score"].abs() < 2]
    np.testing.assert_allclose(middle["observed"], 5 + 2 * middle["score"], atol=0.05)
    np.testing.assert_allclose(bins["count"], bins["normal"], rtol=0.05, atol=150)
    assert result.normal_outlier_share == pytest.approx(0.00698, abs=1e-5)


def test_integers_get_bins_of_integer_width():
    bins = describe_distribution(pd.DataFrame({"x": [*range(1, 7)] * 50}), "x").histogram
    assert bins["count"].tolist() == [50] * 6


def test_the_logarithm_reports_dropped_values():
    result = describe_distribution(pd.DataFrame({"x": [0, 1, 10, 100]}), "x", log=True)
    assert result.statistics["mean"] == 1
    assert "1 value of zero or less" in result.notes[0]


def test_groups_have_their_own_quartiles(credit):
    result = compare_groups(credit, "duration_in_month", "creditability")
    medians = credit.groupby("creditability")["duration_in_month"].median()
    assert result.boxes.table["median"].to_dict() == medians.to_dict()
    assert result.test.p_value < 0.001
