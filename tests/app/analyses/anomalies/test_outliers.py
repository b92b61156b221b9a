import pandas as pd
import pytest

from finml_app.ui import downloads
from tests.app.helpers import upload_file
from tests.core.anomalies.test_peers import PLANTED, make_sales


@pytest.mark.slow
def test_a_suggested_peer_group_finds_the_frauds_among_the_inspected_rows(visit, monkeypatch):
    registered = {}
    monkeypatch.setattr(downloads, "render_downloads", registered.update)
    sales = make_sales().assign(inspection="unkn")
    sales.loc[:49, "inspection"], sales.loc[PLANTED, "inspection"] = "ok", "fraud"
    app = upload_file(visit("anomalies", data="households"), "sales.csv", sales.to_csv(index=False))
    next(button for button in app.button if button.label == "Compare within product").click().run()
    assert registered["Validation"].make_table()["average_precision"].tolist() == [1, 5 / 55]
    expected = "average precision 1.00 against a base rate of 0.09"
    assert any(expected in text.value for text in app.markdown)
    rows = registered["Unusual rows"].make_table().index.get_level_values("row")
    assert sorted(rows[:5]) == [row + 1 for row in PLANTED]
    assert registered["Unusual rows"].make_table()["inspection"][:5].tolist() == ["fraud"] * 5
    assert any("**On the labelled rows the ranking beats" in text.value for text in app.markdown)
    all_scores = registered["All scores"].make_table().reset_index()
    pd.testing.assert_frame_equal(all_scores[sales.columns], sales, check_dtype=False)
    flagged = registered["Unusual rows"].make_table()
    app.toggle("anomalies.unlabelled").set_value(True).run()
    expected_rows = flagged.index[flagged["inspection"] == "unkn"].tolist()
    assert expected_rows and app.dataframe[0].value.index.tolist() == expected_rows
    app.session_state["query_state"].set_value("tab", ["labels"])
    assert any("leave out 1,145 unlabelled rows" in text.value for text in app.run().markdown)


def test_the_validation_tab_is_hidden_without_a_label(visit):
    app = visit("anomalies", data="households")
    assert [tab.label for tab in app.tabs] == ["Unusual rows", "Agreement"]
