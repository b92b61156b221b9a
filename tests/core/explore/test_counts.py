import numpy as np
import pandas as pd
import pytest
from scipy import stats

import finml_core as fm
from finml_core.explore.counts import count_values, cross_tabulate, describe_baskets
from tests.helpers import make_prices


def test_a_cross_tab_agrees_with_pandas_and_scipy(credit):
    result = cross_tabulate(credit, "housing", "creditability")
    expected = pd.crosstab(credit["housing"], credit["creditability"])
    np.testing.assert_array_equal(result.counts.loc[expected.index, expected.columns], expected)
    test = stats.chi2_contingency(expected)
    assert (result.chi_square, result.p_value) == pytest.approx((test.statistic, test.pvalue))
    assert result.cramers_v == pytest.approx(stats.contingency.association(expected))


def test_a_sparse_table_gets_the_exact_p_value():
    # Fisher's tea taster: 3 of 4 cups right has a two-sided p of 34/70. Chi-square gives 0.16.
    cups = pd.DataFrame({"poured": list("mmmmtttt"), "guess": list("mmmtmttt")})
    assert cross_tabulate(cups, "poured", "guess").p_value == pytest.approx(34 / 70, abs=0.04)


def test_returns_are_counted_as_down_flat_and_up(stocks):
    result = count_values(fm.Market(make_prices(A=[1, 2, 2, 1, 3, 4])), "A")
    assert result.table["count"].to_dict() == {"Down": 1, "Flat": 1, "Up": 3}
    assert cross_tabulate(stocks, "CVX", "XOM").p_value < 0.001


def test_many_names_are_pooled_and_order_and_ties_are_kept():
    frame = pd.DataFrame(
        {
            "name": ["Other"] * 60 + ["b"] * 40 + [f"n{i}" for i in range(900)],
            "grade": pd.Categorical(["low"] * 100 + ["high"] * 900, ["low", "mid", "high"], True),
            "capped": np.minimum(np.arange(1000), 100),
            "day": pd.date_range("2020-01-01", periods=500).repeat(2),
        }
    )
    names = count_values(frame[["name"]], "name")
    assert names.table["count"].iloc[[0, -1]].to_dict() == {"Other": 60, "Other (878 values)": 878}
    assert names.p_value == pytest.approx(stats.binomtest(60, 100).pvalue, abs=0.002)
    assert count_values(frame, "grade").table.index.tolist() == ["low", "high"]
    assert count_values(frame, "capped").table["count"].to_dict() == {"0 to 99": 100, "100": 900}
    assert count_values(frame, "day").table["count"].to_dict() == {"2020": 732, "2021": 268}


def test_baskets_are_counted():
    result = describe_baskets([["a", "b"]] * 90 + [["a"]] * 10 + [[]] * 100)
    assert result.items["share"].to_dict() == {"a": 0.5, "b": 0.45}
    assert result.sizes.to_dict() == {0: 100, 1: 10, 2: 90}
    assert result.independent_std == pytest.approx(np.sqrt(0.25 + 0.45 * 0.55))
    assert result.lead_p_value < 0.01  # b never comes without a; unpaired, this would be 0.5
    assert result.dispersion_p_value < 0.001
