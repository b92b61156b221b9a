"""The HTML report, the script and the notebook, built from an upload with markup in its names."""

import ast
import re
import subprocess
import sys
from html.parser import HTMLParser

import nbclient
import nbformat
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from markdown_it import MarkdownIt

import finml_core as fm
from finml_app.columns import Column
from finml_app.export import command
from finml_app.export.notebook import to_notebook
from finml_app.export.report import (
    BUILDER_STATE_KEY,
    REPORT_PAGES,
    ReportBuilder,
    ReportSection,
    ReportTab,
    ReportTable,
    build_report_table,
    render_method,
    to_html,
)
from finml_app.export.script import to_script
from finml_app.formatting import SignificanceSummary
from finml_app.page_registry import PAGES, PageInfo
from finml_app.runtime.call_log import CallLog
from finml_app.state.query_params import QueryState
from finml_app.state.session import SessionData
from finml_app.state.uploads import Upload
from tests import browser

ASSETS = ["=1+1", "<b>[x](y)", "</script>", "<!--<script>", "$a$ *b*"]
FILE_NAME = "<b>[x](y) '''=1+1\n.csv" if sys.platform != "win32" else "[x](y) =1+1.csv"


@pytest.fixture(scope="module")
def prices():
    rng = np.random.default_rng(0)
    returns = rng.normal(0, 0.01, (800, len(ASSETS))) + rng.normal(0, 0.01, (800, 1))
    dates = pd.bdate_range("2020-01-01", periods=800, name="Date")
    return pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), dates, ASSETS)


@pytest.fixture(scope="module")
def collect_sections(prices):
    session_data = SessionData()
    session_data.submit_upload(Upload.from_files([fm.File(FILE_NAME, prices.to_csv().encode())]))
    query_state = QueryState(
        {"data": ["upload"], "risk.matrix": ["correlation"], "models.models": ["ridge"]}
    )
    return lambda pages: command.collect_sections(pages, query_state, session_data, lambda _: None)


@pytest.fixture(scope="module")
def sections(collect_sections):
    """The pages without slow imports, which each subprocess would repeat."""
    return collect_sections(["overview", "data", "rules", "risk"])


class ParsedHTML(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_every_page_has_an_answer_charts_and_tables(collect_sections):
    sections = collect_sections(REPORT_PAGES)
    assert [section.info.key for section in sections] == list(REPORT_PAGES)
    for section in sections:
        assert section.answer and section.list_blocks(go.Figure) and not section.errors
        assert section.info.key == "data" or (
            section.significance and section.list_blocks(ReportTable)
        )


def run_script(sections, directory):
    (directory / "a.py").write_text(to_script(sections), encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "a.py"]
    return subprocess.check_output(command, cwd=directory, encoding="utf-8")


def run_notebook(sections, directory):
    notebook = nbformat.reads(to_notebook(sections), as_version=4)
    nbclient.execute(notebook, cwd=str(directory))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "".join(output.text for output in outputs)


@pytest.mark.parametrize("run", [run_script, pytest.param(run_notebook, marks=pytest.mark.slow)])
def test_script_and_notebook_print_the_tables_in_a_new_process(sections, prices, tmp_path, run):
    prices.to_csv(tmp_path / FILE_NAME)
    assert sections[3].settings == [("Matrix", "Correlation")]
    eigenvalues = np.linalg.eigvalsh(prices.pct_change().corr())
    output = run(sections, tmp_path)
    for table in (table for section in sections for table in section.list_blocks(ReportTable)):
        head = table.head.iloc[:, 0] if table.head.shape[1] == 1 else table.head
        assert f"{table.title}\n{head.to_string(float_format='{:.6g}'.format)}" in output
    assert f"{prices.iloc[-1, 0] / prices.iloc[0, 0]:.6g}" in output
    first_component = [float(cell) for cell in re.search(r"PC1\s+(\S+)\s+(\S+)", output).groups()]
    assert first_component == pytest.approx(eigenvalues[-1] / [1, eigenvalues.sum()], rel=1e-5)


def test_script_has_the_file_name_as_one_literal(sections):
    nodes = ast.walk(ast.parse(to_script(sections)))
    assert [node.value for node in nodes if isinstance(node, ast.Constant)].count(FILE_NAME) == 1


def test_notebook_is_valid_and_escapes_names(sections):
    notebook = nbformat.reads(to_notebook(sections), as_version=4)
    nbformat.validate(notebook)
    assert to_notebook(sections) == to_notebook(sections)
    markdown = "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    rendered = ParsedHTML(MarkdownIt().render(markdown))
    assert set(rendered.tags) <= {"h1", "h2", "p", "ul", "li", "strong"}
    assert "<b>[x](y)" in rendered.text


def test_html_escapes_every_field_of_a_section():
    text = "<blink>{{ 6 * 7 }}"
    head = pd.DataFrame({text: [text], "support": [0.125]}, index=[text])
    section = ReportSection(
        PAGES["overview"],
        data={"Data": text, "Holds": text},
        settings=[(text, text)],
        answer=text,
        significance=SignificanceSummary(True, text, text),
        notes=[text],
        tabs={text: ReportTab(text, [text])},
        blocks=[ReportTable(text, "result.table", head, 1500, {"support": Column("", "percent")})],
        statements=[text],
        errors=[text],
    )
    document = ParsedHTML(to_html([section]))
    assert "blink" not in document.tags
    assert document.text.count(text) == 19
    assert "first 1 of 1,500" in document.text
    assert "12.5%" in document.text


@pytest.mark.slow
@pytest.mark.browser
@pytest.mark.skipif(not browser.find_chromium(), reason="needs Chromium")
def test_html_opens_offline_on_a_phone_with_names_as_text(sections, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(to_html(sections), encoding="utf-8")
    with browser.launch_chromium() as chromium:
        tab, urls, errors = browser.open_tab(chromium, width=390, offline=True), [], []
        tab.on("request", lambda request: urls.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.goto(path.as_uri())
        tab.wait_for_selector("body[data-drawn]")
        chart_count = sum(len(section.list_blocks(go.Figure)) for section in sections)
        assert tab.locator(".js-plotly-plot").count() == chart_count
        assert not errors
        assert all(url.startswith(("file:", "blob:")) for url in urls)
        assert tab.inner_text("h1").startswith(FILE_NAME.split()[0])
        assert set(ASSETS) <= set(tab.locator("#overview td").all_text_contents())
        assert set(ASSETS) <= set(tab.locator("#data svg text").all_text_contents())
        assert not tab.locator("main a[href], main img, main b").count()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("page", REPORT_PAGES)
def test_method_has_no_latex_or_links(page):
    method = ParsedHTML(render_method(PAGES[page]))
    assert "When it misleads" in method.text
    assert not re.search(r"[\\${}]", method.text)
    assert "a" not in method.tags


def test_formula_becomes_mathml(monkeypatch):
    monkeypatch.setattr(PageInfo, "read_method_text", lambda _: r"$a_{t-1}^\top$")
    method = ParsedHTML(render_method(PAGES["risk"]))
    assert {"math", "msubsup"} <= set(method.tags)
    assert method.text.strip() == "at−1⊤"


def test_builder_visits_the_pages_and_restores_the_url(visit):
    app = visit("risk", data="etfs", start="2015-01-01", matrix="correlation", tab="loadings")
    query_params = dict(app.query_params)
    builder = ReportBuilder(["overview", "risk", "data"], origin="risk")
    app.session_state[BUILDER_STATE_KEY] = builder
    app.run()
    labels = [section.data["Data"] for section in builder.sections]
    assert labels == [fm.SAMPLES["etfs"].label] * 3
    assert [tab.label for tab in builder.sections[1].tabs.values()] == ["Loadings"]
    assert app.title[0].value == PAGES["risk"].question
    assert app.query_params == query_params
    downloads = {button.label for button in app.get("download_button")}
    assert {"Report", "Script", "Notebook"} <= downloads
    assert not [text for text in visit("overview").markdown if "report is ready" in text.value]


def test_report_includes_the_sentences_of_every_opened_tab(visit):
    app = visit("portfolio", start="2020-01-01", tab="var", confidence="0.95")
    sentence = next(text.value for text in app.markdown if "breaches in" in text.value)
    app.session_state["query_state"].set_value("tab", ["factors"])
    app.session_state["share"] = True
    next(button for button in app.run().button if button.label == "Build report").click().run()
    (section,) = app.session_state[BUILDER_STATE_KEY].sections
    assert list(section.tabs) == ["factors", "var"]
    assert dict(section.settings) == {"From": "2020-01-01", "Confidence level": "95%"}
    document = ParsedHTML(to_html([section])).text
    assert re.search(r"\d+ breaches in [\d,]+ days", sentence).group() in document
    assert ":material/" not in document


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "page"),
    [("us_stocks", page) for page in REPORT_PAGES]
    + [("german_credit", page) for page in ("data", "clusters", "anomalies", "models", "risk")],
)
def test_all_tabs_of_a_page_can_run_together(data, page):
    class AllTabs(frozenset):
        def __contains__(self, _):
            return True

    query_state = QueryState({"data": [data], "start": ["2019-01-01"], "models.models": ["ridge"]})
    (section,) = command.collect_sections(
        [page], query_state, SessionData(), lambda _: None, AllTabs()
    )
    assert len(section.tabs) > 1
    assert not section.has_internal_error


@pytest.mark.parametrize(("row_count", "expected_count"), [(40, 40), (500, 12)])
def test_a_logged_frame_is_reported_whole_unless_it_is_long(row_count, expected_count):
    frame, call_log = pd.DataFrame({"weight": np.arange(row_count)}), CallLog()
    call_log.register_value(frame, "holdings", "key")
    table = build_report_table("Holdings", frame, "", {}, call_log)
    assert (table.source, len(table.head), table.row_count) == (
        "holdings",
        expected_count,
        row_count,
    )


def test_cancelled_builder_returns_without_a_report(visit):
    app = visit("overview", data="etfs")
    builder = ReportBuilder(["data", "risk"], origin="overview")
    builder.on_progress = lambda message: message.startswith("Risk") and builder.cancel()
    app.session_state[BUILDER_STATE_KEY] = builder
    app.run()
    assert not app.exception
    assert app.title[0].value == PAGES["overview"].question
    assert "Report" not in {button.label for button in app.get("download_button")}
