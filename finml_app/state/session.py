"""A session's workspace: its data sets and what was added to them. No other session reaches it."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import streamlit as st

import finml_core as fm
from finml_app.state.annotations import AssetAnnotations
from finml_app.state.query_params import is_upload_key
from finml_app.state.uploads import BookFiles, Upload
from finml_app.state.yahoo import YahooFormState
from finml_core.data.limits import get_limits

MAX_UPLOADED_DATA_SETS = 50


@dataclass(frozen=True, eq=False)
class Submission:
    """Files from an uploader, and the function that reads and stores them."""

    upload: Upload
    on_upload: Callable[[Upload], None]
    uploader_key: str | None = None  # set if that uploader shows the error, not the page's top


class UploadFailure(NamedTuple):
    upload: Upload
    error: fm.InputError
    submission: Submission | None = None  # None for the pending data set


@dataclass(eq=False)
class UploadNotice:
    """What was done with the last upload. It shows while ``data_key`` is in use."""

    data_key: str
    upload: Upload
    summary: str  # Markdown
    notes: tuple[str, ...] = ()  # of the reading, if the upload is the data set
    actions: dict[str, Callable[[], None]] = field(default_factory=dict)  # by button label
    page: str | None = None  # where it was first shown. It shows on no other page.


@dataclass(eq=False)
class SessionData:
    """A session's data. An upload is ``pending`` until read, so a bad one changes nothing."""

    annotations: dict[str, AssetAnnotations] = field(default_factory=dict)  # by data set
    value_counts: dict[str, int] = field(default_factory=dict)  # by uploaded data set
    pending: Upload | None = None
    submission: Submission | None = None  # stays until it is read, so an interrupted run resumes
    failure: UploadFailure | None = None
    current_market: tuple[str, fm.Market] | None = None  # with its key; label files apply to it
    started_fit_keys: set[str] = field(default_factory=set)  # slow fits that the user has started
    widget_version: int = 0  # in the keys of uploaders and grids: incrementing it resets them
    grid_version: int = 0  # resets only the grid, which is safe after uploaders are rendered
    yahoo: YahooFormState = field(default_factory=YahooFormState)
    book: BookFiles = field(default_factory=BookFiles)
    saved_digests: dict[str, str] = field(default_factory=dict)  # by data set, until compared
    notices: list[str] = field(default_factory=list)
    upload_notice: UploadNotice | None = None
    opened_tabs: set[tuple[str, str, str]] = field(default_factory=set)  # (data set, page, tab)
    fragment_callback: Callable[[], None] | None = None  # reruns the last page's tabs

    def get_annotations(self, data_key: str) -> AssetAnnotations:
        return self.annotations.setdefault(data_key, AssetAnnotations())

    def get_files(self, data_key: str) -> dict[str, Upload]:
        """Return the uploads that data set ``data_key`` uses, by role."""
        book = {"book": self.book.upload} if self.book.upload else {}
        return self.get_annotations(data_key).files | book

    def list_uploads(self) -> list[Upload]:
        """Return every upload that the session holds, whichever data set is in use."""
        candidates = [self.pending, self.book.upload, self.book.pending, self.book.incomplete]
        for annotations in list(self.annotations.values()):
            candidates += list(annotations.files.values())
        return [upload for upload in candidates if upload]

    def get_uploaded_data(self) -> dict[str, Upload]:
        """Return the files of each uploaded data set, by its key."""
        return {key: a.files["data"] for key, a in self.annotations.items() if "data" in a.files}

    def get_upload_labels(self) -> dict[str, str]:
        """Return a distinct label for each uploaded data set, even one that awaits its files."""
        labels, counts = {}, Counter[str]()
        for key, annotations in self.annotations.items():
            if upload := annotations.files.get("data") or annotations.missing_files.get("data"):
                counts[upload.label] += 1
                number = counts[upload.label]
                labels[key] = upload.label if number == 1 else f"{upload.label} ({number})"
        return labels

    def allocate_data_key(self, current_key: str) -> str:
        """Return a new data set's key: ``current_key`` if that awaits files, or an unused one."""
        if is_upload_key(current_key) and current_key not in self.get_uploaded_data():
            return current_key
        if len(self.get_upload_labels()) >= MAX_UPLOADED_DATA_SETS:
            raise fm.InputError(
                f"You have {MAX_UPLOADED_DATA_SETS} data sets open, which is the limit. Remove one."
            )
        keys = itertools.chain(["upload"], (f"upload-{n}" for n in itertools.count(2)))
        return next(key for key in keys if key not in self.get_upload_labels())

    def check_capacity(self, uploads: Iterable[Upload], value_counts: dict[str, int]) -> None:
        """Raise ``InputError`` if the workspace would pass the size limits with these additions."""
        limits = get_limits()
        sizes = {
            digest: len(file.data)
            for upload in (*self.list_uploads(), *uploads)
            for file, digest in zip(upload.files, upload.digests, strict=True)
        }
        value_count = sum((self.value_counts | value_counts).values())
        if sum(sizes.values()) > limits.bytes or value_count > limits.values:
            raise fm.InputError(
                f"Your files together would pass the limit of {limits.megabytes:,} MB or "
                f"{limits.values:,} values. Remove a data set in the sidebar first."
            )

    def remove_data(self, data_key: str) -> None:
        """Forget an uploaded data set, and all that was added to it."""
        self.annotations.pop(data_key, None)
        self.value_counts.pop(data_key, None)
        self.opened_tabs = {tab for tab in self.opened_tabs if tab[0] != data_key}
        self.current_market = self.upload_notice = None
        self.widget_version += 1

    def clear(self) -> None:
        vars(self).update(vars(SessionData()))

    def restore_file(self, role: str, data_key: str, upload: Upload) -> None:
        """Store an upload of a saved analysis."""
        if role == "book":
            self.book = BookFiles(upload.to_restored(role))
        else:
            self.get_annotations(data_key).files[role] = upload.to_restored(role)

    def match_missing_files(self, data_key: str, files: Iterable[fm.File]) -> list[fm.File]:
        """Store the files that a restored data set lacks, and return the other files."""
        missing_files = self.get_annotations(data_key).missing_files
        if not missing_files:
            return list(files)
        digest_file_pairs = [(hashlib.sha256(file.data).hexdigest(), file) for file in files]
        expected_digests = {d for missing in missing_files.values() for _, d in missing.files}
        for role, missing in list(missing_files.items()):
            digests = {digest for _, digest in missing.files}
            missing.received.update(
                {digest: f.data for digest, f in digest_file_pairs if digest in digests}
            )
            if digests == set(missing.received):
                # Under the saved names, since an asset can be named after its file.
                upload = Upload.from_files(
                    fm.File(name, missing.received[d]) for name, d in missing.files
                )
                self.restore_file(role, data_key, upload.with_options(**missing.options))
                del missing_files[role]
        return [file for digest, file in digest_file_pairs if digest not in expected_digests]

    def submit_upload(self, upload: Upload) -> None:
        """Queue ``upload`` as a data set, or as the new reading of the one that has its files."""
        self.pending, self.failure = upload, None
        self.widget_version += 1


def get_session_data() -> SessionData:
    return st.session_state.setdefault("session_data", SessionData())
