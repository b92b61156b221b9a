import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import finml_core as fm
from finml_core.anomalies.validation import EVENTS, list_events
from tests.anomaly_data import make_alarms, make_random_walk


def test_each_events_peak_is_among_the_worst_days_of_us_stocks():
    market = fm.load_sample("us_stocks")
    returns = market.returns().mean(axis=1)
    assert list_events(market) == EVENTS
    for event in EVENTS:
        assert event.start < event.peak < event.end
        assert returns[event.peak] < returns.quantile(0.01)
    assert not list_events(fm.load_sample("simulated"))


def test_an_event_is_caught_when_its_alarms_pass_the_whole_windows_budget():
    market = make_random_walk(assets="ABCDEFGHIJ")
    scores = market.frame * 0
    scores.loc[["2020-02-24", "2020-03-09"], "A"] = 3  # 23 days × 10 assets allow 2.3
    assert not fm.check_events([make_alarms(market, scores)]).table["caught"].item()
    scores.loc["2020-03-12", "B"] = 3
    row = fm.check_events([make_alarms(market, scores)]).table.iloc[0]
    assert (row["event"], row["caught"], row["lead"]) == ("Covid", True, 2)
    assert row["budget"] == pytest.approx(2.3)


def test_pass_rates_of_ordinary_windows_match_the_binomial_distribution():
    market = make_random_walk(pd.bdate_range("1960", "2023"), "ABCDEFGHIJ")
    noise = -np.log10(np.random.default_rng(1).random(market.frame.shape))
    table = fm.check_events([make_alarms(market, noise)]).table
    expected = stats.binom.sf(table["budget"] // 1, (table["budget"] * 100).round(), 0.01)
    assert table["ordinary_pass"].to_numpy() == pytest.approx(expected, abs=0.07)


def test_agreement_matches_jaccard_and_spearman():
    market, rng = make_random_walk(), np.random.default_rng(2)
    first = rng.exponential(size=market.frame.shape)
    second = first + rng.normal(size=first.shape)
    second[:50] = np.nan
    agreement = fm.compare_detectors(
        [make_alarms(market, first), make_alarms(market, second, "zscore")]
    )
    a, b = first[50:].ravel(), second[50:].ravel()
    assert agreement.overlap.iloc[0, 1] == pytest.approx(metrics.jaccard_score(a > 2, b > 2))
    assert agreement.rank_correlation.iloc[0, 1] == pytest.approx(stats.spearmanr(a, b).statistic)
    assert agreement.votes[2] == ((a > 2) & (b > 2)).sum()
