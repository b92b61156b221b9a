import numpy as np
import pytest

import finml_core as fm
from finml_app.analyses.data.charts import plot_finding
from finml_app.analyses.data.text import describe_finding, summarize_findings
from finml_core.data.quality import FAULTS, check_health


@pytest.fixture(scope="module")
def health():
    """One of each fault, and a second split, in assets whose names are markup."""
    tech = fm.load_sample("tech_ohlcv").select(start="2016-01-01", end="2019-12-31")
    frames = {"close": tech.frame, **tech.fields}
    frames = {name: frame.add_prefix("*<b>") for name, frame in frames.items() if name != "volume"}
    for frame in frames.values():
        frame.iloc[:360, :2] *= 4
        frame.iloc[200:220, 2] = frame.iloc[200, 2]
        frame.iloc[500, 3] *= 10
        frame.iloc[600, 4] = 0
        frame.iloc[700:730, 5] = np.nan
        frame.iloc[:100, 5] *= 100
    frames["high"].iloc[800, 0] /= 2
    return check_health(fm.Market(frames.pop("close"), fields=frames))


def get_remedies(app):
    return app.session_state["query_state"].values.get("repair", [])


def test_summary_counts_unrepaired_and_repaired_findings(health, stocks):
    assert summarize_findings(check_health(stocks), []) == "The health checks find **no faults**."
    assert summarize_findings(health, ["spikes", "bars", "non_positive", "gaps", "units"]) == (
        "**2 likely unadjusted splits and 1 stale stretch** need a look; 5 more are repaired."
    )
    one_split = f"splits:{health.market.assets[0]}"
    assert summarize_findings(health, [*list(FAULTS)[1:], one_split]).startswith(
        "**1 likely unadjusted split** needs a look"
    )
    assert summarize_findings(health, list(FAULTS)).endswith("and 5 other faults** are repaired.")


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_has_a_sentence_and_a_chart_that_shows_a_change(health, fault):
    finding_index = health.findings.index[health.findings["fault"] == fault][0]
    assert describe_finding(health.findings.loc[finding_index], "prices").startswith(r"**\*\<b\>")
    lines = {trace.name: trace.y for trace in plot_finding(health, finding_index).data}
    if fault == "bars":
        low, high, _ = lines["Bars left out"]
        assert high < low
    else:
        assert not np.array_equal(lines["As loaded"], lines["Repaired"])


def test_a_remedy_is_applied_and_undone_in_one_click_each(visit):
    app = visit("data", tab="health", start="1990-01-01")
    assert [button.key for button in app.button if button.label == "Apply"] == ["apply_stale"]
    app.button("apply_stale").click().run()
    assert get_remedies(app) == ["stale"]
    assert "Apply" not in [button.label for button in app.button]
    app.button("undo_stale").click().run()
    assert get_remedies(app) == []


def test_one_asset_can_be_repaired_or_excluded(visit):
    app = visit("data", tab="health", start="1990-01-01")
    assert get_remedies(app.button("repair_asset").click().run()) == ["stale:RRC"]
    app = visit("data", tab="health", start="1990-01-01", repair="stale")
    assert get_remedies(app.button("undo_asset").click().run()) == ["stale:JPM"]


def test_faults_outside_the_selection_are_counted_but_not_listed(visit):
    app = visit("data", tab="health")
    assert "Apply" not in [button.label for button in app.button]
    assert any("outside the chosen dates" in caption.value for caption in app.caption)


def test_other_pages_warn_of_a_spike_in_an_upload_until_it_is_repaired(visit, stocks):
    prices = stocks.frame.iloc[-600:, :5].copy()
    prices.iloc[300, 0] *= 100
    app = visit("risk")
    assert not app.warning
    app.sidebar.file_uploader[0].set_value([("p.csv", prices.to_csv().encode(), "text/csv")]).run()
    assert f"1 spike that reverses in {prices.columns[0]} may distort" in app.warning[0].value
    next(button for button in app.button if button.label == "Review and repair").click().run()
    app.switch_page("pages/data.py").button("apply_spikes").click().run()
    assert not app.switch_page("pages/risk.py").run().warning


def test_cards_distinguish_checks_without_findings_from_checks_that_do_not_apply(visit):
    cards = [element.value for element in visit("data", tab="health").markdown]
    assert sum(card.endswith(":green-badge[None]") for card in cards) == 5
    assert sum(card.endswith(":gray-badge[No bars]") for card in cards) == 1
