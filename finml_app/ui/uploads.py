"""File uploaders, and the messages about files that could not be read."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

import finml_core as fm
from finml_app.formatting import escape_markdown
from finml_app.runtime.jobs import QueueFullError
from finml_app.runtime.runner import Runner
from finml_app.state.query_params import get_query_state
from finml_app.state.retention import track_session
from finml_app.state.session import Submission, UploadFailure, get_session_data
from finml_app.state.uploads import SUFFIX, Upload
from finml_app.ui.navigation import scroll_to_top
from finml_core.errors import NotAMarketError

_log = logging.getLogger(__name__)


def render_uploader(
    key: str,
    label: str,
    on_upload: Callable[[Upload], None],
    *,
    reader: Callable[..., object] | None = None,
    inline_errors: bool = True,
    **widget: Any,
) -> None:
    """Render an uploader that passes its files to ``on_upload``, and then resets.

    ``on_upload`` gets only files that ``reader``, if given, can read. An ``InputError`` of either
    is shown below the uploader, or at the top of the page unless ``inline_errors``. An
    ``AmbiguousError`` is asked there, and the files are submitted again with the answer.
    """
    widget_key = f"{key}_{get_session_data().widget_version}"

    def validate_and_store(upload: Upload) -> None:
        if reader:
            upload.read(Runner(st.empty()), "data", reader)
        on_upload(upload)

    def submit_files() -> None:
        if not (files := st.session_state[widget_key]):
            return
        upload = Upload.from_files(fm.File(file.name, file.getvalue()) for file in files)
        # Private API: Streamlit keeps every file until the session ends, even after its uploader
        # resets, and no public call releases one. Removed data sets would stay in memory.
        if context := get_script_run_ctx():
            for file in files:
                context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
        _store_submission(Submission(upload, validate_and_store, key if inline_errors else None))

    st.file_uploader(
        label, accept_multiple_files=True, key=widget_key, on_change=submit_files, **widget
    )
    if inline_errors:
        render_upload_failure(key)


def _store_submission(submission: Submission) -> None:
    session = get_session_data()
    session.submission, session.failure = submission, None
    session.widget_version += 1


def process_submission() -> None:
    """Read the files that were last submitted. Call it before the page reads any setting.

    A widget callback cannot wait for the job queue: a click would end it, and lose the files.
    """
    session = get_session_data()
    track_session(session)
    if (submission := session.submission) is None:
        return
    error: fm.InputError | None = None
    try:
        session.check_capacity([submission.upload], {})
        submission = session.submission = _extract_analysis_files(submission)
        if submission.upload.files:
            submission.on_upload(submission.upload)
    except fm.InputError as input_error:
        # The traceback would keep the half-read file in memory.
        error = input_error.with_traceback(None)
    except QueueFullError:
        error = fm.InputError("The server's queue is full. Upload the file again in a minute.")
    except Exception:
        _log.exception("An upload failed")
        error = fm.InputError(f"{submission.upload.label} failed, through a fault of ours.")
    if session.submission is submission:
        session.submission = None
        session.failure = UploadFailure(submission.upload, error, submission) if error else None


def _extract_analysis_files(submission: Submission) -> Submission:
    """Consume a saved analysis, and files that a restored one lacks. Return the other files."""
    upload = submission.upload
    analysis_files = [file for file in upload.files if file.name.lower().endswith(SUFFIX)]
    if analysis_files:
        restore_analysis(Upload.from_files(analysis_files))
    session = get_session_data()
    other_files = [file for file in upload.files if file not in analysis_files]
    for data_key, annotations in list(session.annotations.items()):
        was_data_missing = "data" in annotations.missing_files
        other_files = session.match_missing_files(data_key, other_files)
        if was_data_missing and "data" not in annotations.missing_files:
            get_query_state().switch_data(data_key)
    if len(other_files) == len(upload.files):
        return submission
    return replace(submission, upload=Upload.from_files(other_files))


def restore_analysis(upload: Upload) -> None:
    """Validate a saved analysis, and then select its data set and settings."""
    from finml_app.state.saved_analysis import read_analysis_file
    from finml_core.features.orderbook.read import read_book

    if len(upload.files) > 1:
        raise fm.InputError(f"That is {len(upload.files)} files. Open one analysis at a time.")
    runner = Runner(st.empty())
    analysis = upload.read(runner, "analysis", read_analysis_file)
    # Pages fail if these are unreadable, and this server's limits may be lower than the original's.
    readers: dict[str, Any] = {
        "data": fm.read_data,
        "benchmark": fm.read_market,
        "book": read_book,
        "factors": fm.read_factors,
        "characteristics": fm.read_characteristics,
    }
    for role, reader in readers.items():
        if isinstance(stored := analysis.uploads.get(role), Upload):
            stored.to_restored(role).read(runner, role, reader)
    stored_uploads = [u for u in analysis.uploads.values() if isinstance(u, Upload)]
    get_session_data().check_capacity(stored_uploads, {})
    analysis.restore_session(get_query_state(), get_session_data())
    get_query_state().open_page(analysis.page)
    st.session_state["share"] = False


def render_upload_failure(uploader_key: str | None = None) -> None:
    """Show the last error or question, if it belongs to ``uploader_key`` (None: the page's top)."""
    session = get_session_data()
    if session.failure is None:
        return
    upload, error, submission = session.failure
    if uploader_key != (submission and submission.uploader_key):
        return

    if uploader_key is None:
        scroll_to_top(id(session.failure))

    def resubmit_upload(changed: Upload) -> None:
        if submission:
            _store_submission(replace(submission, upload=changed))
        else:
            session.submit_upload(changed)

    def dismiss_failure() -> None:
        session.failure = None

    question = error if isinstance(error, fm.AmbiguousError) else None
    if question:
        text = question.question.removeprefix(f"{upload.label}: ")
        st.warning(
            f"**{escape_markdown(upload.label)}:** {escape_markdown(text)}",
            icon=":material/help:",
        )
    else:
        st.warning(
            f"{escape_markdown(error)} What was loaded before is unchanged.",
            icon=":material/report:",
        )
    with st.container(horizontal=True):
        for label, answer in question.answers.items() if question else ():
            answered = upload.with_answer(answer)
            st.button(
                escape_markdown(label), type="primary", on_click=resubmit_upload, args=(answered,)
            )
        if isinstance(error, NotAMarketError) and not submission:
            as_table = upload.with_options(shape="table", roles=None, kind=None)
            st.button("Open it as a plain table", on_click=resubmit_upload, args=(as_table,))
        st.button("Dismiss", key="dismiss_failure", on_click=dismiss_failure)
