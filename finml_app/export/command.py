"""``finml report``: run the dashboard's pages without a browser or a server."""

import argparse
import ast
import inspect
import logging
import os
import shlex
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from streamlit.testing.v1 import AppTest

import finml_core as fm
from finml_app.export.notebook import to_notebook
from finml_app.export.report import (
    BUILDER_STATE_KEY,
    REPORT_PAGES,
    ReportBuilder,
    ReportSection,
    to_html,
)
from finml_app.export.script import to_script
from finml_app.page_registry import ROOT
from finml_app.runtime.isolation import WORKERS
from finml_app.state.query_params import QueryState
from finml_app.state.saved_analysis import read_analysis
from finml_app.state.session import SessionData
from finml_app.state.uploads import Upload
from finml_core.formatting import format_list

_TIMEOUT_SECONDS = 7 * 24 * 3600  # AppTest requires a finite timeout


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise fm.InputError(f"{message}. See finml report --help.")


def main(arguments: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    try:
        _write_report(_build_parser().parse_intermixed_args(arguments))
    except fm.InputError as error:
        _print_message(f"finml report: {error}")
    except OSError as error:
        _print_message(f"finml report: {error.filename or 'Cannot write'}: {error.strerror}.")
    except KeyboardInterrupt:
        _print_message("finml report: Interrupted.")
        os._exit(130)  # sys.exit would wait for the page's thread to finish its computation
    else:
        return 0
    return 1


def collect_sections(
    pages: Sequence[str],
    query_state: QueryState,
    session_data: SessionData,
    on_progress: Callable[[str], None],
    tabs: Collection[tuple[str, str]] = (),
) -> list[ReportSection]:
    """Run ``pages`` in a headless session with the given state, and return their sections."""
    builder = ReportBuilder(list(pages), tabs, on_progress=on_progress)
    logging.disable(logging.WARNING)  # Streamlit warns repeatedly that it has no server
    try:
        app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=_TIMEOUT_SECONDS)
        app.session_state["query_state"] = query_state
        app.session_state["session_data"] = session_data
        app.session_state[BUILDER_STATE_KEY] = builder
        app.run()
    finally:
        logging.disable(logging.NOTSET)
    if builder.next_page:
        raise fm.InputError(f"{builder.format_progress()} stopped with an internal error.")
    return builder.sections


def _build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        "finml report", description="Write one HTML report that opens offline."
    )
    add = parser.add_argument
    add(
        "data",
        nargs="+",
        metavar="DATA",
        help=f"one or more files, a saved .finml analysis, or a sample: {', '.join(fm.SAMPLES)}",
    )
    add("-o", "--output", type=Path, default=Path("report.html"), help="default: report.html")
    add(
        "--pages",
        default=",".join(REPORT_PAGES),
        metavar="A,B.TAB",
        help="default: %(default)s. portfolio.var adds the tab with that key in the URL",
    )
    add("--script", type=Path, metavar="FILE.py", help="also write a script that reproduces it")
    add("--notebook", type=Path, metavar="FILE.ipynb", help="also write that as a notebook")
    add(
        "--read",
        action="append",
        default=[],
        metavar="OPTION=VALUE",
        help="how to read the files, as in fm.read_data: day_first=True, kind=returns",
    )
    return parser


def _write_report(args: argparse.Namespace) -> None:
    selectors = [name.strip().lower().partition(".") for name in args.pages.split(",")]
    pages = list(dict.fromkeys(page for page, _, _ in selectors))
    tabs = [(page, tab) for page, _, tab in selectors if tab]
    if unknown_pages := [page for page in pages if page not in REPORT_PAGES]:
        raise fm.InputError(
            f"There is no page {unknown_pages[0]!r}. Choose from {', '.join(REPORT_PAGES)}."
        )
    formats = (args.output, to_html), (args.script, to_script), (args.notebook, to_notebook)
    outputs = [(path, serialize) for path, serialize in formats if path]
    _check_output_paths([path for path, _ in outputs], args.data)
    query_state, session_data = _load_session(args.data, _parse_read_options(args.read))

    sections = collect_sections(pages, query_state, session_data, _print_message, tabs)
    if session_data.failure:
        raise _add_read_options_hint(session_data.failure.error)
    if not any(section.answer for section in sections):
        raise fm.InputError(f"Nothing to report. {sections[0].errors[0]}")
    upload_notes = session_data.upload_notice.notes if session_data.upload_notice else ()
    for notice in (*session_data.notices, *upload_notes):
        _print_message(notice)
    for section in sections:
        for error in section.errors:
            _print_message(f"{section.info.name}: {error}")
        for page, tab in tabs:
            if page == section.info.key and tab not in section.tabs:
                _print_message(f"{section.info.name}: There is no tab {tab!r} for this data.")
    for path, serialize in outputs:
        path.write_text(serialize(sections), encoding="utf-8", errors="replace")
        _print_message(f"Wrote {path}")
    if any(section.has_internal_error for section in sections):
        raise fm.InputError("The report is incomplete because of an internal error.")


def _check_output_paths(output_paths: list[Path], sources: list[str]) -> None:
    """Reject unwritable or duplicate paths before the pages run, which can take minutes."""
    used_paths = {Path(source).resolve() for source in sources}
    for path in output_paths:
        if path.is_dir() or not path.parent.is_dir():
            raise fm.InputError(f"Cannot write {path}: name a file in an existing directory.")
        if path.resolve() in used_paths:
            raise fm.InputError(f"{path} is named twice, and would be overwritten.")
        used_paths.add(path.resolve())


def _load_session(
    sources: list[str], read_options: dict[str, Any]
) -> tuple[QueryState, SessionData]:
    """Return the state of a session that has opened a sample, data files or a saved analysis."""
    query_state, session_data = QueryState(), SessionData()
    if len(sources) == 1 and sources[0] in fm.SAMPLES:
        query_state.switch_data(sources[0])
        return query_state, session_data
    paths = [Path(source) for source in sources]
    if missing_paths := [path for path in paths if not path.is_file()]:
        raise fm.InputError(
            f"{missing_paths[0]} is not a file. The samples are {', '.join(fm.SAMPLES)}."
        )
    analysis_paths = [path for path in paths if path.suffix.lower() == ".finml"]
    if len(analysis_paths) > 1:
        raise fm.InputError("A report is of one saved analysis. Name only one .finml file.")
    for path in analysis_paths:
        content = path.read_bytes()
        read = partial(read_analysis, content)
        analysis = WORKERS.run_call(read, file_label=path.name, byte_count=len(content))
        analysis.restore_session(query_state, session_data)
    new_files = session_data.match_missing_files(
        query_state.data_key,
        (fm.File(path.name, path.read_bytes()) for path in paths if path not in analysis_paths),
    )
    if new_files:
        session_data.submit_upload(Upload.from_files(new_files).with_options(**read_options))
    # As in the dashboard, other files may replace the analysis's main data set.
    if missing_names := [
        upload.label
        for role, upload in session_data.get_annotations(query_state.data_key).missing_files.items()
        if role != "data" or not new_files
    ]:
        names = format_list(missing_names)
        raise fm.InputError(f"{analysis_paths[0]} was saved without {names}. Name each file too.")
    return query_state, session_data


def _parse_read_options(assignments: list[str]) -> dict[str, Any]:
    valid_keys = list(inspect.signature(fm.read_data).parameters)[1:]
    options: dict[str, Any] = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        if key not in valid_keys or not text:
            raise fm.InputError(f"--read takes OPTION=VALUE, with one of {', '.join(valid_keys)}.")
        options[key] = text
        if text in {"True", "False"} or text.startswith("{"):
            with suppress(ValueError, SyntaxError):
                options[key] = ast.literal_eval(text)
    return options


def _add_read_options_hint(error: fm.InputError) -> fm.InputError:
    """Restate the answers of an ``AmbiguousError`` as ``--read`` options."""
    if not isinstance(error, fm.AmbiguousError):
        return error
    alternatives = (
        " ".join(f"--read {shlex.quote(f'{key}={value}')}" for key, value in options.items())
        for options in error.answers.values()
    )
    return fm.InputError(f"{error.question} Add {' or '.join(alternatives)}")


def _print_message(text: str) -> None:
    sys.stderr.write(" ".join(text.split()) + "\n")
