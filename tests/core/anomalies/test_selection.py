import pandas as pd
import pytest

import finml_core as fm


@pytest.fixture(scope="module")
def alarms():
    return fm.detect_anomalies(fm.load_sample("us_stocks").select(start="2017-01-01"))


def test_selected_tables_are_the_rows_of_the_full_tables(alarms):
    selected = alarms.select(assets=["XOM", "AAPL"], start="2020", end="2020")
    alerts = [fm.find_alerts(alarms.market, size=8)]
    marks = [("2020-06-01", "XOM", "confirmed"), ("2021-06-01", "XOM", "dismissed")]
    for tabulate in (fm.Alarms.table, lambda result: fm.review_alarms(result, alerts, marks)):
        full = tabulate(alarms)
        expected = full[(full["date"].dt.year == 2020) & full["asset"].isin(["XOM", "AAPL"])]
        assert len(expected)
        pd.testing.assert_frame_equal(tabulate(selected), expected.reset_index(drop=True))


def test_explanation_of_a_selection_has_the_same_score(alarms):
    explanation = fm.explain_alarm(alarms.select(start="2020"), "2020-03-09", "XOM")
    assert explanation.score == alarms.scores.loc["2020-03-09", "XOM"]


def test_significance_is_corrected_for_the_selected_cells_only(alarms):
    evidence = fm.check_alarms(alarms.select(start="2020", end="2020"))
    assert (evidence.n_dates, evidence.n_cells) == (253, 253 * 20)


def test_significance_ignores_the_dates_after_a_selection(alarms):
    selected = fm.check_alarms(alarms.select(end="2020-03-18"))
    expected = fm.check_alarms(fm.detect_anomalies(alarms.market.select(end="2020-03-18")))
    pd.testing.assert_frame_equal(selected.table(), expected.table())
    assert selected.tail_index == pytest.approx(expected.tail_index)


def test_findings_are_tabulated_with_their_test(alarms):
    prices = alarms.market.frame.copy()
    prices.loc["2021-06-01":, "KO"] /= 100
    findings = fm.check_alarms(fm.detect_anomalies(fm.Market(prices))).table()
    expected = ["Extreme moves", pd.Timestamp("2021-06-01"), "KO"]
    assert findings.loc[0, ["test", "date", "asset"]].tolist() == expected


def test_events_are_limited_to_the_range(alarms):
    check = fm.check_events([alarms], start="2020-01-01", end="2020-12-31")
    assert check.table["event"].tolist() == ["Covid"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"assets": ["ENRON"]}, "no ENRON"), ({"start": "2050"}, "no dates"), ({"end": "x"}, "range")],
)
def test_invalid_selections_raise_errors(alarms, options, message):
    with pytest.raises(fm.InputError, match=message):
        alarms.select(**options)
