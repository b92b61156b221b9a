import subprocess

import pytest

from finml_app.export import command
from finml_app.page_registry import ROOT
from tests.browser import FINML

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.mark.slow
def test_command_runs_in_any_directory_and_reports_unsupported_pages(tmp_path):
    arguments = ["report", "german_credit", "--pages", "data,portfolio", "--script", "a.py"]
    process = subprocess.run([*FINML, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (0, "")
    assert process.stderr.startswith("Data (1 of 2)\n")
    assert all(
        line.startswith(("Data", "Portfolio", "Wrote")) for line in process.stderr.splitlines()
    )
    assert "This page needs dated prices" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "german_credit" in (tmp_path / "a.py").read_text(encoding="utf-8")


def test_command_reports_on_a_saved_analysis(tmp_path):
    analysis_path, output_path = FIXTURES / "version_1_yahoo.finml", tmp_path / "report.html"
    assert command.main([str(analysis_path), "--pages", "overview", "-o", str(output_path)]) == 0
    assert '<td class="text">ALDA</td>' in output_path.read_text(encoding="utf-8")


def test_command_adds_the_named_tabs_and_reports_an_unknown_one(tmp_path, capsys):
    path = tmp_path / "report.html"
    assert (
        command.main(["etfs", "--pages", "overview.correlation,overview.x", "-o", str(path)]) == 0
    )
    assert '<h3 class="tab">Correlation</h3>' in path.read_text(encoding="utf-8")
    assert "There is no tab 'x'" in capsys.readouterr().err


def test_command_names_the_files_that_an_analysis_lacks(tmp_path, capsys):
    assert command.main([str(FIXTURES / "version_1.finml"), "-o", str(tmp_path / "a.html")]) == 1
    assert "saved without applicants.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("", "required: DATA"),
        ("nothing", "is not a file"),
        ("etfs --pages labs", "no page 'labs'"),
        ("etfs -o no/r.html", "existing directory"),
        ("empty.csv -o empty.csv", "overwritten"),
        ("empty.csv --pages data", "empty.csv"),
        ("empty.csv --read colour=red", "day_first"),
        ("empty.finml", "analysis"),
        ("german_credit --pages portfolio", "needs dated prices"),
    ],
)
def test_error_is_one_line_and_writes_no_file(
    arguments, expected_message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for name in ("empty.csv", "empty.finml"):
        (tmp_path / name).touch()
    assert command.main(arguments.split()) == 1
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert last_line.startswith("finml report: ") and expected_message in last_line
    assert len(list(tmp_path.iterdir())) == 2
