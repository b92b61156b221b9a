import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.explore.correlation import correlate_columns, relate_columns
from finml_core.explore.counts import count_values, cross_tabulate
from finml_core.explore.distribution import describe_distribution
from finml_core.explore.stationarity import adf_test, kpss_test
from finml_core.explore.summary import describe_columns
from finml_core.explore.time_series import measure_memory
from tests.core.explore.generators import (
    draw_ar1,
    draw_random_walks,
    draw_rare_classes,
    draw_stochastic_volatility,
    to_dated_table,
    to_table,
)


def get_correlation_p_value(frame):
    return relate_columns(frame, "x", "y").correlation.p_value


P_VALUES = {
    "normality": (
        draw_ar1,
        lambda v: describe_distribution(to_dated_table(v), "x").statistics["p_normal"],
    ),
    "autocorrelation": (
        draw_stochastic_volatility,
        lambda v: measure_memory(to_dated_table(v), "x", lags=10).values.p_value,
    ),
    "persistent correlation": (draw_ar1, lambda v: get_correlation_p_value(to_dated_table(v))),
    "clustered correlation": (
        draw_stochastic_volatility,
        lambda v: get_correlation_p_value(to_table(v)),
    ),
    "walks": (draw_random_walks, lambda v: get_correlation_p_value(to_dated_table(v))),
    "sparse cross-tab": (
        draw_rare_classes,
        lambda v: cross_tabulate(to_table(v), "x", "y").p_value,
    ),
    "dated cross-tab": (
        draw_ar1,
        lambda v: cross_tabulate(to_dated_table(v[:120]), "x", "y").p_value,
    ),
}


@pytest.mark.parametrize("case", P_VALUES)
def test_false_positive_rate_holds_under_dependence(rng, case):
    draw, p_value = P_VALUES[case]
    assert sum(p_value(draw(rng, 1000)) <= 0.05 for _ in range(80)) <= 8


def test_weak_patterns_are_found(rng):
    x, y = draw_stochastic_volatility(rng, 3000).T
    assert measure_memory(to_dated_table(np.c_[x + 0.2 * np.roll(x, 1)]), "x").values.p_value < 0.01
    assert get_correlation_p_value(to_dated_table(np.c_[x, y + 0.15 * x])) < 0.01


SMALL_TABLE = pd.DataFrame(
    {"x": np.arange(10.0), "same": 1, "text": list("ababababab"), "none": np.nan}
)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: describe_columns([1, 2]), "is a list"),
        (lambda: describe_columns(SMALL_TABLE[["x", "x"]]), "repeats the column x"),
        (lambda: describe_columns(SMALL_TABLE, of="returns"), "offers 'values'"),
        (lambda: describe_distribution(SMALL_TABLE, "z"), "no z among"),
        (lambda: describe_distribution(SMALL_TABLE, "same"), "are all 1"),
        (lambda: describe_distribution(SMALL_TABLE, "text"), "needs numbers"),
        (lambda: count_values(SMALL_TABLE, "none"), "has none"),
        (lambda: measure_memory(SMALL_TABLE, "x"), "needs a time series"),
        (lambda: measure_memory(to_dated_table(np.eye(10)), "x"), "at least 21 rows"),
        (lambda: relate_columns(SMALL_TABLE, "x", "x"), "two different"),
        (lambda: correlate_columns(SMALL_TABLE), "two columns of numbers"),
        (lambda: cross_tabulate(SMALL_TABLE, "text", "same"), "always 1"),
        (lambda: adf_test(np.arange(100)), "exact rule"),
        (lambda: kpss_test(np.ones(100)), "values that vary"),
    ],
)
def test_invalid_input_raises_with_a_remedy(call, message):
    with pytest.raises(fm.InputError, match=message):
        call()
