import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from tests.anomaly_data import make_alarms, make_random_walk


@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        ({"alert": "move", "size": 25}, [2, 7, 8]),
        ({"alert": "above", "level": 105}, [1, 7]),
        ({"alert": "below", "level": 85}, [2, 6, 8]),
        ({"alert": "drawdown", "depth": 20}, [2, 8]),
        ({"alert": "volume", "times": 3}, [8]),
    ],
)
def test_alerts_fire_on_crossing_and_not_again_after_a_gap(rule, rows):
    dates = pd.date_range("2020-01-31", periods=9, freq="ME")
    prices = pd.DataFrame({"A": [100, 110, 80, np.nan, 81, 95, 82, 120, 60]}, dates)
    volume = pd.DataFrame({"A": [10] * 8 + [31]}, dates)
    alerts = fm.find_alerts(fm.Market(prices, fields={"volume": volume}), **rule)
    assert list(alerts["date"]) == list(dates[rows])


def test_the_review_joins_alarms_alerts_and_marks():
    market = make_random_walk()
    scores = market.frame * 0
    scores.loc["2020-03-16", "XOM"] = 5
    alerts = [fm.find_alerts(market, "above", "AAPL", level=level) for level in (1, 2, 1e6)]
    marks = [("2020-03-17", "AAPL", "dismissed"), ("1999-01-04", "AAPL", "confirmed")]
    table = fm.review_alarms(make_alarms(market, scores), alerts, marks)
    assert table[["asset", "alarm", "alert", "mark"]].to_numpy().tolist() == [
        ["XOM", True, "", ""],
        ["AAPL", False, "Above 1 in AAPL; Above 2 in AAPL", ""],
        ["AAPL", False, "", "dismissed"],
    ]
    assert fm.label_marks(market, marks).stack().dropna().tolist() == [0]
