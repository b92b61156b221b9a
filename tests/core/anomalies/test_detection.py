import numpy as np
import pandas as pd
import pytest
from scipy import stats

import finml_core as fm
from finml_core.anomalies.detectors import DETECTORS
from finml_core.anomalies.point_in_time import compute_tail_score
from tests.helpers import make_alternative_futures, make_ragged_market


@pytest.mark.parametrize("detector", DETECTORS)
def test_scores_are_point_in_time_and_start_within_two_years(detector):
    market = make_ragged_market(6, 640)
    full_scores = fm.detect_anomalies(market, detector=detector).scores
    assert full_scores.iloc[503].notna().any()
    for other in make_alternative_futures(market, 530):
        early = fm.detect_anomalies(other, detector=detector).scores.iloc[:530]
        pd.testing.assert_frame_equal(early, full_scores.iloc[:530], atol=1e-4)


@pytest.mark.parametrize("detector", DETECTORS)
def test_the_realised_rate_is_near_the_alarm_rate(detector, stocks):
    alarms = fm.detect_anomalies(stocks.select(start="2015-01-01"), detector=detector)
    # At the lowest rate, a few crash days dominate detectors that keep the market return.
    for rate in (0.001, 0.01, 0.05) if detector == "unexplained" else (0.01, 0.05):
        assert 0.5 < alarms.at_rate(rate).realised_rate / rate < 2


def test_tail_scores_match_the_normal_tail_and_increase_beyond_the_reference():
    reference = np.random.default_rng(0).standard_normal(200_000)
    values = np.array([0.0, 1.5, 3.0, 6.0, 60.0, np.nan])
    scores = compute_tail_score(values, reference)
    np.testing.assert_allclose(scores[:3], -np.log10(stats.norm.sf(values[:3])), atol=0.06)
    assert scores[2] < scores[3] < scores[4]
    assert np.isnan(scores[5])


@pytest.mark.parametrize("price", [-37.0, 0.0])
def test_invalid_price_is_the_first_alarm(stocks, price):
    frame = stocks.frame.loc["2018":, ["XOM", "CVX", "KO"]].copy()
    frame.loc["2020-04-20", "XOM"] = price
    alarms = fm.detect_anomalies(fm.Market(frame), 0.0001)
    first = alarms.table().iloc[0]
    assert (first.asset, first.date) == ("XOM", pd.Timestamp("2020-04-20"))
    assert first.move == pytest.approx(price / frame.XOM["2020-04-17"] - 1)
    explanation = fm.explain_alarm(alarms, first.date, "XOM")
    assert (explanation.cause, explanation.data_issues["fault"].tolist()) == (
        "invalid",
        ["non_positive"],
    )


@pytest.mark.parametrize("remedy", ["units", "splits"])
def test_pence_to_pounds_is_a_change_of_unit(remedy):
    market = fm.load_sample("tech_ohlcv").select(assets=["AAPL"], start="2021")
    factor = np.where(market.dates < "2022-03-01", 100.0, 1.0)[:, None]
    fields = {k: v if k == "volume" else v * factor for k, v in market.fields.items()}
    faulty = market.replace(frame=market.frame * factor, fields=fields)
    (finding,) = fm.check_health(faulty).findings.itertuples()
    assert finding.fault == "units"
    assert "pence to pounds" in finding.detail
    repaired = fm.repair_market(faulty, remedy)
    np.testing.assert_allclose(repaired.frame, market.frame)
    np.testing.assert_allclose(repaired.fields["volume"], market.fields["volume"])

    split = faulty.replace(fields=fields | {"volume": fields["volume"] / factor})
    assert fm.check_health(split).findings["fault"].tolist() == ["splits"]


@pytest.mark.parametrize("detector", list(DETECTORS)[1:])
def test_a_shock_has_the_top_score_regardless_of_later_listings(detector):
    returns = pd.DataFrame(
        np.random.default_rng(3).normal(0, 0.01, (520, 7)), pd.bdate_range("2020", periods=520)
    )
    returns.iloc[450, 2], returns.iloc[:480, 6], returns[5] = 0.2, np.nan, 0.0
    full_scores, subset_scores = (
        fm.detect_anomalies(fm.Market(frame, "returns"), detector=detector).scores.to_numpy()
        for frame in (returns, returns.iloc[:, :6])
    )
    assert np.nanmax(full_scores) == full_scores[450, 2]
    np.testing.assert_allclose(full_scores[:480, :6], subset_scores[:480], atol=1e-9)


def test_a_volume_spike_has_the_top_score():
    market = fm.simulate_market(5, 420)
    volume = market.fields["volume"].copy()
    volume.iloc[400, 1] *= 1e4
    scores = DETECTORS["knn"](market.replace(fields={"volume": volume}), 0)
    assert np.nanmax(scores) == scores[400, 1]
