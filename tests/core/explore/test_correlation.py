import numpy as np
import pandas as pd
import pytest
from scipy import stats

from finml_core.explore.correlation import MAX_SCATTER_POINTS, correlate_columns, relate_columns
from tests.core.explore.generators import (
    to_dated_table,
)


@pytest.mark.parametrize("measure", ["pearson", "spearman"])
def test_correlations_agree_with_pandas(credit, measure):
    expected = credit.corr(measure, numeric_only=True)
    result = correlate_columns(credit.assign(same=1), measure=measure)
    pd.testing.assert_frame_equal(result.matrix, expected)
    assert {result.strongest.x, result.strongest.y} == {"duration_in_month", "credit_amount"}
    assert result.strongest.value == pytest.approx(expected.iloc[0, 1])
    assert result.p_value == 21 * result.strongest.p_value
    assert "same" in result.notes[0]


def test_the_interval_of_normal_rows_is_fishers_and_the_scatter_keeps_extremes(rng):
    x, y = (rng.normal(size=(20_000, 2)) @ [[1, 0.6], [0, 0.8]]).T
    x[7], y[7] = 2.5, -2.5  # ordinary in each column, and far from the cloud
    result = relate_columns(pd.DataFrame({"x": x, "y": y}), "x", "y")
    interval = result.correlation.low, result.correlation.high
    assert interval == pytest.approx(stats.pearsonr(x, y).confidence_interval(), abs=5e-4)
    assert (result.slope, result.intercept) == pytest.approx(np.polyfit(x, y, 1))
    assert len(result.points) == MAX_SCATTER_POINTS
    assert {7, x.argmax(), y.argmin()} <= set(result.points.index[result.points["extreme"]])


def test_trends_under_noise_get_no_p_value_but_their_changes_do(rng):
    trending = to_dated_table(rng.normal(size=(1000, 2)) + np.linspace(0, 4, 1000)[:, None])
    result = relate_columns(trending, "x", "y").correlation
    assert result.value > 0.5
    assert np.isnan(result.p_value)
    assert result.of_changes == pytest.approx(trending.diff().corr().iloc[0, 1])
    assert relate_columns(trending, "x", "y", of="returns").correlation.p_value > 0.05
