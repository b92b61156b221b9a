"""Save a session's analysis as a ``.finml`` file, and restore it.

``analysis_schema`` defines the JSON document, and ``analysis_archive`` the zip file around it.
"""

import platform
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from typing import Any

import finml_core as fm
from finml_app.page_registry import PAGES
from finml_app.state.analysis_archive import (
    DOCUMENT_NAME,
    ArchiveReader,
    compute_content_digest,
    pack_archive,
    read_prices,
    read_upload,
    write_prices,
    write_upload,
)
from finml_app.state.analysis_schema import (
    FORMAT,
    VERSION,
    Document,
    Header,
    migrate_document,
    validate_value,
)
from finml_app.state.annotation_json import deserialize_annotations, serialize_annotations
from finml_app.state.annotations import AssetAnnotations
from finml_app.state.query_params import SHARED_KEYS, QueryState, get_data_key, is_upload_key
from finml_app.state.session import SessionData
from finml_app.state.uploads import FILE_ROLES, MissingUpload, Upload
from finml_app.state.yahoo import YahooFormState, YahooRequest, YahooResult
from finml_core.data.samples import SAMPLE_LOADERS

_LIBRARIES = (
    "finml-explorer", "numpy", "pandas", "scipy", "scikit-learn", "statsmodels", "bidask",
    "imbalanced-learn", "umap-learn", "networkx", "lightgbm", "xgboost", "xgboost-cpu", "catboost",
    "stochtree",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class SavedAnalysis:
    """Every page's settings, with the annotations and uploads of one data set."""

    page: str
    settings: Mapping[str, list[str]]  # as in QueryState.values
    annotations: Mapping[str, Any] = field(default_factory=dict)  # from serialize_annotations
    uploads: Mapping[str, Upload | MissingUpload] = field(default_factory=dict)  # by role
    prices: fm.Market | None = None  # from Yahoo
    digest: str | None = None  # of a sample, or of Yahoo prices that are not stored
    versions: Mapping[str, str] = field(default_factory=dict)  # by library

    @property
    def data_key(self) -> str:
        """A sample's key, "upload" or "yahoo"."""
        return get_data_key(self.settings)

    @classmethod
    def from_session(
        cls, query_state: QueryState, session_data: SessionData, *, with_data: bool = True
    ) -> SavedAnalysis:
        """Copy the session's state. Unless ``with_data``, data is represented by its digest."""
        data_key = query_state.data_key
        uploads: dict[str, Upload | MissingUpload] = {
            **session_data.get_annotations(data_key).missing_files
        }
        for role, upload in session_data.get_files(data_key).items():
            uploads[role] = upload if with_data else upload.without_data()
        prices = digest = None
        if data_key in fm.SAMPLES:
            digest = compute_content_digest(SAMPLE_LOADERS[fm.SAMPLES[data_key].shape](data_key))
        elif data_key == "yahoo" and (download := session_data.yahoo.result):
            prices = download.market if with_data else None
            digest = None if with_data else compute_content_digest(download.market)
        settings = deepcopy(query_state.values)
        settings["data"] = ["upload" if is_upload_key(data_key) else data_key]
        annotations = deepcopy(serialize_annotations(session_data.get_annotations(data_key)))
        versions = get_library_versions()
        return cls(query_state.page, settings, annotations, uploads, prices, digest, versions)

    def to_bytes(self) -> bytes:
        """Return the content of the ``.finml`` file."""
        selection = {key: values for key, values in self.settings.items() if key in SHARED_KEYS}
        settings_by_page: dict[str, dict[str, list[str]]] = {}
        for scoped_key, values in self.settings.items():
            if scoped_key not in SHARED_KEYS:
                page, _, key = scoped_key.partition(".")
                settings_by_page.setdefault(page, {})[key] = values
        members: dict[str, bytes] = {}
        uploads = {role: write_upload(upload, members) for role, upload in self.uploads.items()}
        document = {
            "format": FORMAT,
            "version": VERSION,
            "libraries": dict(self.versions),
            "page": self.page,
            "selection": selection,
            "settings": settings_by_page,
            "labels": dict(self.annotations),
            "digest": self.digest,
            "uploads": uploads,
            "prices": self.prices and write_prices(self.prices, members),
        }
        return pack_archive(document, members)

    def restore_session(self, query_state: QueryState, session_data: SessionData) -> None:
        """Select the analysis's data set, with its settings. Other data sets are unchanged.

        Uploaded data becomes a new data set. Each control validates its setting when it renders.
        """
        data_key = self.data_key
        if is_upload_key(data_key):
            data_key = session_data.allocate_data_key(query_state.data_key)
        # Files that the session already has may be those that the analysis was saved without.
        available_files = [file for upload in session_data.list_uploads() for file in upload.files]

        query_state.switch_data(data_key)
        query_state.values = deepcopy(dict(self.settings)) | {"data": [data_key]}
        query_state.changed_widget_key = None
        annotations = AssetAnnotations(**deserialize_annotations(self.annotations))
        session_data.annotations[data_key] = annotations
        session_data.pending = session_data.failure = session_data.current_market = None
        session_data.upload_notice = None
        session_data.saved_digests = {data_key: self.digest} if self.digest else {}
        session_data.notices = _describe_version_changes(self.versions)
        session_data.widget_version += 1
        if data_key == "yahoo":
            request = YahooRequest.from_values(self.settings)
            session_data.yahoo = YahooFormState(
                YahooResult(request, self.prices) if request and self.prices else None
            )
        for role, upload in self.uploads.items():
            if isinstance(upload, Upload):
                session_data.restore_file(role, data_key, upload)
            else:
                annotations.missing_files[role] = MissingUpload(upload.files, upload.options)
        session_data.match_missing_files(data_key, available_files)


def read_analysis(data: bytes) -> SavedAnalysis:
    """Read a ``.finml`` file. Raise ``InputError`` if any part of it is invalid."""
    try:
        return _read_archive(ArchiveReader(data))
    except fm.InputError as error:
        raise fm.InputError(f"This analysis cannot be opened. {error}") from None


def read_analysis_file(file: fm.File) -> SavedAnalysis:
    """Call ``read_analysis`` with the signature that ``Upload`` expects of a reader."""
    return read_analysis(file.data)


def _read_archive(archive: ArchiveReader) -> SavedAnalysis:
    content = archive.read_document()
    header = validate_value(content, Header, DOCUMENT_NAME)
    if header.get("format") != FORMAT or "version" not in header:
        raise fm.InputError("It was not saved by FinML Explorer.")
    if not 1 <= header["version"] <= VERSION:
        raise fm.InputError(
            f"Its format is version {header['version']}, and this release reads up to version "
            f"{VERSION}. Update FinML Explorer."
        )
    document = validate_value(content, Document, DOCUMENT_NAME)
    migrate_document(document)

    selection = document.get("selection", {})
    settings = {key: values for key, values in selection.items() if key in SHARED_KEYS}
    for page in PAGES:
        page_settings = document.get("settings", {}).get(page, {})
        settings |= {f"{page}.{key}": values for key, values in page_settings.items()}
    data_key = get_data_key(settings)
    if settings.get("data", [data_key]) != [data_key]:
        raise fm.InputError("It names a data set that this release does not have.")
    if document["page"] not in PAGES:
        raise fm.InputError("It names a page that this release does not have.")

    annotations = AssetAnnotations(**deserialize_annotations(document.get("labels", {})))
    entries, prices = document.get("uploads", {}), document.get("prices")
    return SavedAnalysis(
        page=document["page"],
        settings=settings,
        annotations=serialize_annotations(annotations),
        uploads={
            role: read_upload(entries[role], role, archive)
            for role in FILE_ROLES
            if role in entries and (role != "data" or is_upload_key(data_key))
        },
        prices=None if prices is None else read_prices(prices, archive),
        digest=document.get("digest"),
        versions=document.get("libraries", {}),
    )


@cache
def get_library_versions() -> Mapping[str, str]:
    """Return the versions of Python and of the installed libraries that affect results."""
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _describe_version_changes(saved_versions: Mapping[str, str]) -> list[str]:
    installed_versions = get_library_versions()
    changes = [
        f"{name} {saved_versions[name][:20]} (now {installed_versions.get(name, 'not installed')})"
        for name in ("python", *_LIBRARIES)
        if name in saved_versions and saved_versions[name] != installed_versions.get(name)
    ]
    if not changes:
        return []
    return [f"This analysis was saved with {', '.join(changes)}. Its numbers may differ a little."]
