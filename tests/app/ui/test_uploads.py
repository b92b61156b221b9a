from pathlib import Path

import pandas as pd
import pytest

import finml_core as fm
from finml_app.page_registry import PAGES
from tests.app.helpers import FRAME, get_market, upload_file
from tests.helpers import make_independent_market

PRICE_FILE_DIRECTORY = Path(__file__).parents[2] / "core" / "data" / "io" / "price_files"


def test_an_upload_applies_to_every_page_and_its_code_reproduces_it(visit, tmp_path, monkeypatch):
    name = 'it\'s "ours".csv'
    app = upload_file(visit("overview", start="2020-01-01"), name, FRAME.to_csv())
    app.switch_page("pages/risk.py").run()
    assert list(app.script.variables["risk"].weights.index) == list(FRAME.columns)
    (tmp_path / name).write_text(FRAME.to_csv())
    monkeypatch.chdir(tmp_path)
    variables = {}
    exec(app.script.to_source(), variables)
    pd.testing.assert_frame_equal(
        variables["market"].frame, FRAME, check_freq=False, check_index_type=False
    )


def test_a_bad_file_shows_an_error_and_keeps_the_previous_data(visit):
    app = upload_file(visit("data"), "good.csv", FRAME.to_csv())
    upload_file(app, "[x](y).csv", (PRICE_FILE_DIRECTORY / "ZNTQ.csv").read_bytes())
    assert r"\[x\](y).csv is an HTML (web) page" in app.warning[0].value
    assert list(get_market(app).assets) == list(FRAME.columns)


def test_the_order_of_day_and_month_is_one_click(visit):
    app = upload_file(
        visit("data"), "a.csv", "Date,A\n01/02/2024,1.5\n02/02/2024,1.6\n05/02/2024,1.7\n"
    )
    assert len(get_market(app).assets) == 20
    next(button for button in app.button if button.label == "1 February 2024").click().run()
    assert get_market(app).dates[-1] == pd.Timestamp("2024-02-05")


def test_the_reading_can_be_overridden(visit):
    app = upload_file(visit("data"), "a.csv", FRAME.to_csv())
    next(box for box in app.selectbox if box.label == "The values are").select("levels").run()
    assert get_market(app).kind == "levels"
    next(box for box in app.selectbox if box.label == "Read as").select("table").run()
    assert app.script.variables["reading"].data.shape == (300, 5)


def test_files_of_one_name_are_separate_between_sessions(visit):
    first = upload_file(visit("overview"), "a.csv", FRAME.to_csv())
    assert list(get_market(first).assets) == list(FRAME.columns)
    second = visit("overview", data="upload")
    assert "Drop your files" in second.info[0].value
    assert (
        get_market(upload_file(second, "a.csv", FRAME.add_prefix("x").to_csv())).assets[0][0] == "x"
    )


def test_a_second_small_file_labels_the_assets_on_screen(visit):
    app = upload_file(visit("data"), "a.csv", FRAME.to_csv())
    rows = "".join(f"{name.lower()},Group {i // 2},{10 * i + 10}\n" for i, name in enumerate(FRAME))
    upload_file(app, "labels.csv", "Ticker,Sector,Weight\n" + rows)
    assert get_market(app).sectors.tolist() == ["Group 0", "Group 0", "Group 1", "Group 1"]
    weights = app.session_state["session_data"].annotations["upload"].weights
    assert list(weights.values()) == pytest.approx([0.1, 0.2, 0.3, 0.4])
    upload_file(app, "labels.csv", "Ticker,Sector,Weight\n" + rows + "NOPE,x,5\n")
    assert "NOPE" in app.warning[0].value


def test_a_benchmark_file_of_prices_serves_monthly_returns(visit):
    index = fm.load_sample("us_stocks").benchmark
    app = visit("data", data="industries", tab="labels")
    upload_file(app, "index.csv", index.to_csv(), uploader=app.main.file_uploader[-1])
    expected = index.resample("ME").last().pct_change()["2000":"2010"]
    assert get_market(app).benchmark["2000":"2010"].tolist() == pytest.approx(expected.tolist())


def test_a_remedy_and_a_frequency_are_in_the_python_code(visit):
    app = visit("overview", repair=["splits", "stale:RRC", "stale:nobody"], frequency="monthly")
    assert "['splits', 'stale:RRC']" in app.script.to_source()
    assert get_market(app).periods_per_year == 12


EDGE_CASES = {
    "one asset": FRAME.iloc[:, :1],
    "a constant column": FRAME.assign(flat=5.0),
    "only a constant": FRAME[[]].assign(flat=5.5),
    "ten rows": FRAME.head(10),
    "one row": FRAME.head(1),
    "more assets than dates": make_independent_market(60, 40, seed=1).frame,
}


@pytest.mark.slow
@pytest.mark.parametrize("case", EDGE_CASES)
def test_every_page_works_or_says_what_it_needs(visit, case):
    app = upload_file(visit("data"), "a.csv", EDGE_CASES[case].to_csv())
    for page in PAGES.values():
        app.switch_page(page.script).run()
        assert not app.exception
        assert not app.error, page.name
        assert app.get("plotly_chart") or app.info or app.markdown[0].value, page.name


def test_charts_of_files_with_one_name_stay_in_their_sessions(visit):
    apps = {owner: visit("overview") for owner in ("ANNE_", "BORIS_")}
    for owner, app in apps.items():
        text = make_independent_market(3, 300, seed=0).frame.add_prefix(owner).to_csv()
        app.sidebar.file_uploader[0].set_value([("prices.csv", text.encode(), "text/csv")]).run()
    for owner, app in apps.items():
        chart = app.run().get("plotly_chart")[0].proto.spec
        assert [name for name in apps if name in chart] == [owner]
    third_app = visit("overview", data="upload")
    assert "Drop your files" in third_app.info[0].value
    assert not third_app.get("plotly_chart")
