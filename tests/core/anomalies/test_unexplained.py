import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.anomalies import expectation
from finml_core.anomalies.explanation import explain_alarm
from finml_core.anomalies.unexplained import compute_z_scores, score_unexplained_returns

ROW = 700
DATES = pd.bdate_range("2010-01-01", periods=800)


def make_returns(n=20, seed=0):
    """Simulate one factor and noise, each with a volatility of 1%. Returns on ROW are small."""
    rng = np.random.default_rng(seed)
    values = 0.01 * (rng.normal(size=(800, 1)) + rng.normal(size=(800, n)))
    values[ROW] *= 0.3
    return pd.DataFrame(values, DATES, [f"A{i}" for i in range(n)])


def make_market(frame, **options):
    return fm.Market(100 * np.exp(frame.cumsum()), **options)


def explain_first_asset(market, row=ROW):
    return explain_alarm(fm.detect_anomalies(market), DATES[row], "A0")


def test_planted_shocks_in_real_stocks(real_data):
    frame = pd.read_parquet(real_data("sp500_prices.parquet")).loc["2003":"2020"].iloc[:, ::5]
    clean, rng = fm.Market(frame).returns(), np.random.default_rng(0)
    shocks = 3 * clean.rolling(63).std().shift() * rng.choice([-1, 1], clean.shape)
    planted = (shocks.notna() & (rng.random(clean.shape) < 0.001)).loc["2005":]
    market = fm.Market(clean + shocks.where(planted, 0), "returns")

    def compute_recall(scores):
        scores = scores.loc["2005":].to_numpy()
        return (scores[planted.to_numpy()] > np.nanquantile(scores, 0.99)).mean()

    assert compute_recall(fm.detect_anomalies(market).scores) >= 0.78
    assert compute_recall(compute_z_scores(market).abs()) < 0.3


@pytest.mark.parametrize(("n", "twin"), [(1, False), (2, False), (2, True), (20, True)])
def test_a_score_increases_with_the_shock_and_flags_no_other_asset(n, twin):
    frame, scores = make_returns(n), []
    if twin:
        frame["twin"] = frame["A0"] + 1e-5 * make_returns(1, seed=1)["A0"]
    for size in (0.04, 0.07, 0.14, 0.5):
        frame.iloc[ROW, 0] = size
        row_scores = fm.detect_anomalies(make_market(frame)).scores.iloc[ROW]
        scores.append(row_scores.iloc[0])
        assert (row_scores.iloc[1:] < 2).all()
    assert np.all(np.diff(scores) > 0) and scores[1] > 2


def test_a_crash_is_attributed_to_the_market():
    frame = make_returns(50)
    frame.iloc[ROW] = -0.1 + 2 * frame.iloc[ROW - 1] - 2 * frame.iloc[ROW - 1].mean()
    frame.iloc[ROW, 0] = -0.1
    assert fm.detect_anomalies(make_market(frame)).flags.iloc[ROW].mean() <= 0.1
    assert explain_first_asset(make_market(frame)).cause == "market"


def test_scores_are_point_in_time_with_groups_gaps_and_constant_prices(monkeypatch):
    monkeypatch.setattr(expectation, "_GROUP_SIZE", 8)
    monkeypatch.setattr(expectation, "_ANCHOR_COUNT", 3)
    frame = make_market(make_returns()).frame.copy()
    frame.iloc[:600, 0] = frame.iloc[300:400, 1] = frame.iloc[450:, 2] = np.nan
    frame.iloc[200:420, 3], frame["A4"] = frame.iloc[199, 3], 5.0
    full_scores = score_unexplained_returns(fm.Market(frame))
    early = score_unexplained_returns(fm.Market(frame.iloc[:555, 1:]))
    np.testing.assert_allclose(early, full_scores[:555, 1:], atol=1e-4)  # single precision
    assert np.isfinite(full_scores[126:, 5:]).all() and np.isfinite(full_scores[650:, 0]).all()
    assert full_scores[400, 1] < 3  # the return across the gap is not one day's


def test_a_reused_regression_is_the_same_when_earlier_rows_are_skipped():
    market = make_market(make_returns(8))
    returns = market.compute_log_returns().to_numpy() / 0.014
    full, late = (
        list(expectation.iter_peer_regressions(market, returns, can_reuse=True, first_row=row))
        for row in (0, 700)
    )
    assert full[-2][1] is full[-3][1]  # rows 630 to 755
    np.testing.assert_array_equal(late[0][1].slopes, full[-2][1].slopes)


def test_a_quarterly_jump_scores_lower():
    frame = make_returns()
    frame.iloc[ROW % 65 :: 65, 0] = 0.06
    frame.iloc[(ROW + 30) % 65 :: 65, 1] = frame.iloc[ROW, 1] = 0.06
    scores = score_unexplained_returns(make_market(frame))[ROW]
    assert scores[0] < 0.85 * scores[1]


def test_volume_alone_can_raise_an_alarm():
    frame = make_returns()
    volume = 1000 * np.exp(20 * make_returns(seed=1))
    volume.iloc[ROW, 0] = 50_000
    explanation = explain_first_asset(make_market(frame, fields={"volume": volume}))
    assert explanation.flagged and explanation.cause == "ordinary"
    assert explanation.activity["volume"] == pytest.approx(50, rel=0.25)


def test_the_explanation_recovers_the_model_from_the_past():
    frame = make_returns()
    frame["A0"] = frame["A1"] + 0.3 * make_returns(1, seed=1)["A0"]
    frame.iloc[ROW] = 0.01
    frame.iloc[ROW, :2] = 0.12, 0.02
    explanation, early = (
        explain_first_asset(make_market(frame)),
        explain_first_asset(make_market(frame.iloc[: ROW + 1])),
    )
    assert (explanation.cause, explanation.drivers.index[0]) == ("asset", "A1")
    assert explanation.move == pytest.approx(np.expm1(0.12))
    assert explanation.expected == pytest.approx(0.02, abs=0.006)
    assert explanation.high - explanation.low == pytest.approx(4 * 0.3 * 0.01414, rel=0.35)
    assert explanation.drivers["contribution"].sum() == pytest.approx(explanation.expected)
    assert explanation.data_issues.empty
    pd.testing.assert_frame_equal(explanation.history, early.history)


@pytest.mark.parametrize(
    ("rows", "moves", "fault", "later"),
    [
        ([ROW], [np.log(0.5)], "splits", True),
        ([ROW, ROW + 1], [0.4, -0.4], "spikes", True),
        ([ROW - 1, ROW], [0.4, -0.4], "spikes", False),
        (range(ROW - 20, ROW), 0, "stale", False),
    ],
)
def test_data_errors_are_named(rows, moves, fault, later):
    frame = make_returns()
    frame.iloc[rows, 0] = moves
    issues = explain_first_asset(make_market(frame)).data_issues
    assert issues[["fault", "uses_later_dates"]].to_numpy().tolist() == [[fault, later]]


@pytest.mark.parametrize(
    ("date", "asset"),
    [("soon", "A0"), ("2012-01-01", "A0"), (DATES[ROW], "B"), (DATES[0], "A0"), (DATES[9], "A0")],
)
def test_cells_that_cannot_be_explained_raise_errors(date, asset):
    with pytest.raises(fm.InputError):
        explain_alarm(fm.detect_anomalies(make_market(make_returns(2))), date, asset)
