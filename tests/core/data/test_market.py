import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from tests.helpers import make_prices


def test_a_return_spans_a_gap_and_missing_dates_have_no_return():
    returns = fm.Market(make_prices(A=[100, np.nan, 110, 121])).returns()["A"]
    np.testing.assert_allclose(returns, [np.nan, np.nan, 0.1, 0.1])


def test_levels_are_differenced_and_may_be_negative():
    changes = fm.Market(make_prices(A=[0.5, -0.25, 0.0]), "levels").returns()["A"]
    np.testing.assert_allclose(changes, [np.nan, -0.75, 0.25])


def test_a_price_of_zero_counts_as_missing_and_is_named():
    market = fm.Market(make_prices(A=[100, 0, 110]))
    assert market.returns()["A"].iloc[-1] == pytest.approx(0.1)
    assert "A" in market.notes[0]


def test_mutating_the_callers_frames_does_not_change_the_market():
    frame = make_prices(A=[1, 2, 4])
    market = fm.Market(frame)
    returns = market.returns()
    frame.iloc[1, 0] = returns.iloc[1, 0] = 99
    assert market.frame.iloc[1, 0] == 2
    assert market.returns().iloc[1, 0] == 1


@pytest.mark.parametrize(
    ("frequency", "periods"),
    [("B", 252), ("D", 365), ("W", 52), ("ME", 12), ("QE", 4), ("h", 8760)],
)
def test_frequency_is_read_from_the_dates(frequency, periods):
    dates = pd.date_range("2020-01-01", periods=200, freq=frequency)
    assert fm.Market(pd.DataFrame({"A": 1.0}, dates)).periods_per_year == periods


def test_periods_per_year_are_inferred_per_asset():
    dates = pd.date_range("2020-01-01", periods=100)
    market = fm.Market(
        pd.DataFrame({"coin": 1.0, "stock": np.where(dates.day_of_week < 5, 1, np.nan)}, dates)
    )
    assert market.asset_periods_per_year.to_dict() == {"coin": 365, "stock": 252}
    assert market.select(assets=["stock"]).periods_per_year == 252


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (pd.DataFrame({"A": [1.0, 2.0]}), "Index it by date"),
        (make_prices(A=[1, 2]).assign(B=["x", "y"]), "not numbers: B"),
        (make_prices(A=[1, 2]).iloc[[0, 0]], "repeats the date 2024-01-01"),
        (pd.DataFrame(), "empty"),
        ([1, 2], "is a list"),
    ],
)
def test_invalid_frames_raise_an_error_with_the_cause(frame, cause):
    with pytest.raises(fm.InputError, match=cause):
        fm.Market(frame)


def test_resampling_agrees_with_pandas_and_dates_each_row_when_it_was_known():
    bars = fm.load_sample("tech_ohlcv")
    monthly = bars.resample("monthly")
    for name, aggregation in {
        "open": "first",
        "high": "max",
        "low": "min",
        "volume": "sum",
    }.items():
        np.testing.assert_allclose(
            monthly.fields[name], bars.fields[name].resample("ME").agg(aggregation)
        )
    pd.testing.assert_frame_equal(monthly.frame, bars.frame.loc[monthly.dates])
    compounded = fm.Market(bars.returns(), "returns").resample("monthly")
    np.testing.assert_allclose(compounded.frame[1:], monthly.returns()[1:], atol=1e-12)
    assert monthly.periods_per_year == 12
    with pytest.raises(fm.InputError, match="cannot be made weekly"):
        monthly.resample("weekly")
