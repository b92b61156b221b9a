"""Questions, failures, limits and retention, for each kind of uploader."""

import gc
import inspect
import time
import weakref

import pytest
from streamlit import config

import finml_core as fm
from finml_app.export.command import main as run_report
from finml_app.runtime.cache import CACHE
from finml_app.runtime.isolation import WORKERS, ReadAbortedError
from finml_app.state import analysis_archive, retention
from finml_app.state.annotations import WrittenWeights
from finml_app.state.saved_analysis import SavedAnalysis
from finml_app.state.uploads import Upload
from tests.app.helpers import FRAME, get_market, restore_analysis, save_analysis, upload_file

AMBIGUOUS_DATES = "Date,A\n" + "".join(
    f"{day:02}/{month:02}/2020,{100 + day + 2 * month}.5\n" for month in (2, 6) for day in (2, 3, 6)
)


def click_button(app, label):
    next(button for button in app.button if button.label == label).click().run()
    assert not app.exception
    assert not app.error


def find_uploader(app, key):
    return next(box for box in app.file_uploader if box.key.startswith(f"{key}_"))


def get_annotations(app, key="us_stocks"):
    return app.session_state["session_data"].get_annotations(key)


def get_unit_control(app):
    return next(box for box in app.selectbox if box.key.startswith("weight_unit"))


def get_answers(text):
    with pytest.raises(fm.AmbiguousError) as caught:
        fm.read_data(text.encode())
    return list(caught.value.answers.items())


def test_a_benchmark_file_asks_about_ambiguous_dates(visit):
    app = visit("data", tab="labels")
    upload_file(app, "index.csv", AMBIGUOUS_DATES, uploader=find_uploader(app, "benchmark_file"))
    assert "benchmark" not in get_annotations(app).files
    label, answer = get_answers(AMBIGUOUS_DATES)[1]
    click_button(app, label)
    assert get_annotations(app).files["benchmark"].options == answer
    assert get_market(app).benchmark.name == "A"


@pytest.mark.slow
def test_a_macro_file_asks_about_ambiguous_dates(visit):
    app = visit("models", assets=["AAPL"], **{"task.macro": "file"})
    upload_file(app, "macro.csv", AMBIGUOUS_DATES, uploader=find_uploader(app, "macro_file"))
    label, answer = get_answers(AMBIGUOUS_DATES)[1]
    click_button(app, label)
    assert (
        app.session_state["session_data"].annotations["us_stocks"].files["macro"].options == answer
    )


def test_weights_ask_each_question_in_turn_and_the_unit_is_one_click(visit):
    app = visit("data", tab="labels")
    text = "ticker;weight\nAAPL;60,125\nNOPE;20,125\nCash;10,125\n"
    upload_file(app, "weights.csv", text, uploader=find_uploader(app, "labels"))
    click_button(app, "It is 60.125")
    assert "NOPE" in app.warning[0].value
    click_button(app, "Measure the other holdings")
    assert get_annotations(app).weights["AAPL"] == pytest.approx(0.60125)
    assert get_unit_control(app).value == "percent"
    get_unit_control(app).set_value("market_value").run()
    assert get_annotations(app).weights["AAPL"] == pytest.approx(60.125 / 90.375)
    expected = WrittenWeights({"AAPL": 60.125, "NOPE": 20.125, "Cash": 10.125}, "market_value")
    assert (
        restore_analysis(save_analysis(app))[1].annotations["us_stocks"].written_weights == expected
    )


def test_cash_in_a_file_is_a_holding_without_risk(visit):
    app = upload_file(
        visit("risk", tab="portfolio"), "weights.csv", "ticker,weight\nAAPL,60\nCash,40\n"
    )
    variance = get_market(app).returns()["AAPL"].var()
    assert app.script.variables["held"].cash_weight == 0.4
    assert app.script.variables["split"].total.variance == pytest.approx(0.36 * variance)
    assert not app.warning


def test_the_unit_of_weights_beside_prices_survives_a_reread(visit):
    app = visit("data", data="upload", tab="labels")
    weights = f"ticker,weight\n{FRAME.columns[0]},6\n{FRAME.columns[1]},2\n"
    files = [
        ("a.csv", FRAME.to_csv().encode(), "text/csv"),
        ("w.csv", weights.encode(), "text/csv"),
    ]
    app.sidebar.file_uploader[0].set_value(files).run()
    assert get_unit_control(app).value == "percent"
    get_unit_control(app).set_value("market_value").run()
    session = app.session_state["session_data"]
    session.submit_upload(session.get_uploaded_data()["upload"].with_options(decimal="."))
    app.run()
    assert list(get_annotations(app, "upload").weights.values()) == [0.75, 0.25]


def build_analysis(*, with_data):
    upload = Upload.from_files([fm.File("a.csv", AMBIGUOUS_DATES.encode())])
    uploads = {"data": upload if with_data else upload.without_data()}
    return SavedAnalysis("data", {"data": ["upload"]}, uploads=uploads).to_bytes()


@pytest.mark.parametrize("with_data", [True, False])
def test_a_saved_analysis_takes_and_stores_the_first_answer(visit, with_data):
    app = upload_file(visit("data"), "a.finml", build_analysis(with_data=with_data))
    if not with_data:
        upload_file(app, "a.csv", AMBIGUOUS_DATES)
    answer = get_answers(AMBIGUOUS_DATES)[0][1]
    expected = fm.read_market(AMBIGUOUS_DATES.encode(), **answer)
    assert list(get_market(app).dates) == list(expected.dates)
    assert restore_analysis(save_analysis(app))[1].get_uploaded_data()["upload"].options == answer


@pytest.mark.slow
def test_a_report_of_a_saved_analysis_asks_no_question(tmp_path):
    (tmp_path / "a.finml").write_bytes(build_analysis(with_data=True))
    arguments = [str(tmp_path / "a.finml"), "--pages", "data", "-o", str(tmp_path / "a.html")]
    assert run_report(arguments) == 0


def test_a_saved_analysis_can_store_every_option_of_the_reader():
    assert set(list(inspect.signature(fm.read_data).parameters)[1:]) <= set(
        analysis_archive.READ_OPTION_TYPES
    )


def test_an_aborted_read_keeps_the_previous_data_and_is_not_repeated(visit, monkeypatch):
    app, labels = upload_file(visit("data"), "good.csv", FRAME.to_csv()), []

    def abort_read(call, *, file_label, byte_count):
        labels.append(file_label)
        raise ReadAbortedError(f"{file_label} crashed the reader.")

    monkeypatch.setattr(WORKERS, "run_call", abort_read)
    upload_file(app, "bad.csv", "a,b\n1,2\n").run()
    assert "crashed the reader" in app.warning[0].value
    assert list(get_market(app).assets) == list(FRAME.columns)
    get_annotations(app, "upload").files["benchmark"] = Upload.from_files(
        [fm.File("stored.csv", b"a,b\n3,4\n")]
    )
    app.run().run()
    assert labels == ["bad.csv", "stored.csv"]


def test_data_labels_and_analyses_are_read_by_a_worker(visit, monkeypatch):
    app = visit("data", tab="labels")
    reader_names, run_call = [], WORKERS.run_call

    def record_call(call, **options):
        reader_names.append(call.func.__name__)
        return run_call(call, **options)

    monkeypatch.setattr(WORKERS, "run_call", record_call)
    upload_file(app, "x.csv", FRAME.add_prefix("isolated").to_csv())
    upload_file(app, "x.finml", save_analysis(app))
    assert reader_names == [
        "read_labels",
        "is_characteristics_file",
        "read_data",
        "read_analysis_file",
    ]


@pytest.mark.parametrize(("configured", "expected"), [(None, 300), (400, 300), (20, 20)])
def test_the_server_upload_limit_follows_the_size_limit(visit, monkeypatch, configured, expected):
    option = config.get_config_options()["server.maxUploadSize"]
    monkeypatch.setattr(option, "__dict__", dict(vars(option)))
    if configured:
        config.set_option("server.maxUploadSize", configured)
    monkeypatch.setenv("FINML_MAX_MB", "300")
    visit("data")
    assert config.get_option("server.maxUploadSize") == expected


@pytest.mark.slow
def test_results_leave_the_cache_after_the_last_session_that_holds_the_upload(visit, monkeypatch):
    monkeypatch.setattr(retention, "GRACE_SECONDS", 0)
    monkeypatch.setattr(retention, "_get_reconnect_timeout", lambda: -1)
    text = FRAME.add_prefix("private").to_csv()
    first, second = (upload_file(visit("features"), "private.csv", text) for _ in range(2))
    reference = weakref.ref(get_market(first))
    key = first.session_state["session_data"].get_uploaded_data()["upload"].digests

    click_button(first, "Remove these files and their settings")
    upload_file(first, "other.csv", FRAME.to_csv())
    retention.release_unused_uploads()
    assert key in CACHE.list_upload_keys()

    retention._sessions[second.session_state["session_data"]].is_connected = bool
    retention.release_unused_uploads()
    assert key not in CACHE.list_upload_keys()
    assert (
        first.session_state["session_data"].get_uploaded_data()["upload"].digests
        in CACHE.list_upload_keys()
    )
    first.script = second.script = None
    # The maintenance thread holds the values that it is measuring.
    deadline = time.monotonic() + 10
    while reference() is not None and time.monotonic() < deadline:
        gc.collect()
    assert reference() is None
