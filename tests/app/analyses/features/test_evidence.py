import re

import pytest

import finml_core as fm
from finml_app.analyses.features.evidence import charts, text
from finml_core.features.evidence.correlation import check_features
from finml_core.features.evidence.profile import profile_feature


@pytest.mark.parametrize(
    ("query", "expected_phrases"),
    [
        ({}, ["No feature predicts the return over the next 21 days", "is within chance"]),
        (
            {"target": "volatility", "examined": "volatility_21", "comparison": "assets"},
            ["predict the volatility", "Across assets, “Volatility, 21-day” stands above chance"],
        ),
        ({"tab": "selection"}, ["singles out no feature", "Neither LASSO keeps"]),
        ({"tab": "selection", "target": "volatility"}, ["The adaptive LASSO keeps"]),
        ({"tab": "overlap"}, ["distinct features come down to"]),
        ({"data": "treasury_yields"}, ["the change over the next"]),
    ],
)
def test_tabs_summarize_their_results(visit, query, expected_phrases):
    app = visit("features", **query)
    page_text = " ".join(element.value for element in app.markdown)
    evidence = app.script.variables["evidence"]
    assert bool(evidence.predictive) == (query.get("target") == "volatility")
    correlation = re.search(r"has a rank correlation of (\S+)", page_text)[1].replace("−", "-")
    assert float(correlation) == pytest.approx(evidence.table["correlation"].iloc[0], abs=0.005)
    assert f"for {len(evidence.tests)} tests" in page_text
    for phrase in expected_phrases:
        assert phrase in page_text


def test_too_long_a_horizon_for_information_leaves_the_lasso(visit):
    app = visit("features", tab="selection", horizon="200")
    assert "Try a shorter horizon" in app.info[0].value
    assert any("LASSO keeps" in element.value for element in app.markdown)


def test_only_significant_correlations_have_filled_markers():
    market = fm.simulate_market(1, 3000, predictability=0.3, signal_window=1, ohlcv=False)
    features = fm.compute_features(market, names=["return_1", "volatility_63"])
    evidence = check_features(features, "return", 1)
    symbols = {
        trace.text: trace.marker.symbol
        for trace in charts.plot_correlation_intervals(evidence).data
    }
    assert symbols == {("Return, 1-day",): "circle", ("Volatility, 63-day",): "circle-open"}
    assert text.summarize_evidence(evidence).headline.startswith(
        "1 of 2 distinct features predicts"
    )
    assert "largest **1 day** ahead" in text.format_profile_summary(
        profile_feature(evidence, "return_1")
    )


def test_verdict_tells_evidence_against_from_too_little_evidence():
    def get_detail(period_count):
        market = fm.simulate_market(1, period_count, ohlcv=False)
        evidence = check_features(fm.compute_features(market, names=["return_1"]), "return", 1)
        return text.summarize_evidence(evidence).detail

    assert "too little evidence" in get_detail(200)
    assert "evidence against" in get_detail(20_000)


def test_verdict_covers_the_charted_features(visit):
    query = {"features": ["return_5", "fracdiff"], "window": "37", "target": "volatility"}
    app = visit("features", **query)
    assert "Return, 37-day" in app.selectbox(key="features.examined").options
    assert any("Charted but not tested: “Fraction" in element.value for element in app.markdown)
