"""Files dropped on the sidebar: each becomes a data set, or is added to the one in use."""

from collections.abc import Callable
from functools import partial

import pandas as pd

import finml_core as fm
from finml_app.formatting import escape_markdown
from finml_app.runtime.isolation import ReadAbortedError
from finml_app.runtime.runner import Runner
from finml_app.state.annotations import AssetAnnotations, WrittenWeights
from finml_app.state.query_params import DEFAULT_DATA, get_query_state
from finml_app.state.session import UploadFailure, UploadNotice, get_session_data
from finml_app.state.uploads import Upload
from finml_app.ui.characteristic_files import is_characteristics_upload, store_characteristics
from finml_app.ui.label_files import describe_labels, read_label_file, store_labels
from finml_core.data.asset_names import is_cash_name
from finml_core.formatting import format_list

_MAX_LABEL_FILE_BYTES = 2**20
_MIN_BENCHMARK_DATES = 3
_USE_OPTION = "use"  # in an answer: "data" or "labels". It is not an option of any reader.

type _Actions = dict[str, Callable[[], None]]


def open_files(upload: Upload) -> None:
    """Submit ``upload`` as a data set, unless it is open or belongs to the current market."""
    session, use = get_session_data(), upload.options.get(_USE_OPTION)
    for data_key, existing in session.get_uploaded_data().items():
        if existing.digests == upload.digests:
            get_query_state().switch_data(data_key)
            return
    upload = upload.with_options(**{_USE_OPTION: None})
    if use != "data" and session.current_market:
        data_key, market = session.current_market
        annotations = session.get_annotations(data_key)
        if use == "labels" or _is_label_file(upload, market, is_sample=data_key in fm.SAMPLES):
            try:
                summary = store_labels(upload, market, annotations)
            except fm.AmbiguousError as error:
                answers = {k: {**v, _USE_OPTION: "labels"} for k, v in error.answers.items()}
                raise fm.AmbiguousError(error.question, answers) from None
            _announce_side_file(data_key, upload, summary)
            return
        if is_characteristics_upload(upload, market):
            summary = store_characteristics(upload, market, annotations)
            _announce_side_file(data_key, upload, summary)
            return
    session.submit_upload(upload)


def _announce_side_file(data_key: str, upload: Upload, summary: str) -> None:
    session = get_session_data()
    as_data = upload.with_options(weight_unit=None, allow_unknown=None)
    actions: _Actions = {"Open as a data set": partial(session.submit_upload, as_data)}
    session.upload_notice = UploadNotice(data_key, upload, summary, actions=actions)


def _is_label_file(upload: Upload, market: fm.Market, *, is_sample: bool) -> bool:
    """Whether ``upload`` is a file of labels that names most of its rows or of the assets.

    If it names fewer, and ``market`` is the user's own, ``AmbiguousError`` lists the others.
    """
    if len(upload.files) > 1 or len(upload.files[0].data) >= _MAX_LABEL_FILE_BYTES:
        return False
    try:
        table = read_label_file(upload.to_restored("labels"), market)  # whatever the answers are
    except ReadAbortedError:
        raise
    except fm.InputError:
        return False
    unmatched = [name for name in table.index.difference(market.assets) if not is_cash_name(name)]
    match_count = int(market.assets.isin(table.index).sum())
    if 2 * match_count > min(match_count + len(unmatched), len(market.assets)):
        return True
    if is_sample:
        return False
    answers = {"Label the assets that match": {_USE_OPTION: "labels"}} if match_count else {}
    raise fm.AmbiguousError(
        f"It gives a {' and '.join(table.columns)} for {match_count:,} of the assets "
        f"({format_list(market.assets)}). Not in the data: {format_list(unmatched, max_count=12)}.",
        answers | {"Open it as a data set": {_USE_OPTION: "data"}},
    )


def read_pending_upload(runner: Runner) -> None:
    """Read the pending upload. If that succeeds, add it to the workspace and select it."""
    session, query_state = get_session_data(), get_query_state()
    if (upload := session.pending) is None:
        return
    previous = session.get_annotations(query_state.data_key).files.get("data")
    # The Data page submits the files in use again, with other options or with further files.
    is_revision = previous is not None and (
        upload.digests[: len(previous.digests)] == previous.digests
    )
    try:
        data_key = query_state.data_key
        if not is_revision:
            data_key = session.allocate_data_key(data_key)
        reading = upload.read(Runner(runner.status), "reading", fm.read_data)
        session.check_capacity([], value_counts := {data_key: _count_values(reading.data)})
    except fm.InputError as error:
        # The traceback would keep the half-read file in memory.
        session.pending, session.failure = None, UploadFailure(upload, error.with_traceback(None))
        return
    annotations = session.get_annotations(data_key)
    annotations.files["data"], session.pending = upload, None
    session.value_counts |= value_counts
    is_reread = previous is not None and previous.digests == upload.digests
    session.upload_notice = UploadNotice(
        data_key,
        upload,
        escape_markdown(f"{reading.describe_format()}.")
        + _store_bundled_weights(reading, annotations, is_reread=is_reread),
        reading.notes,
        {} if is_revision else _list_side_uses(upload, reading),
    )
    query_state.switch_data(data_key)


def _count_values(data: fm.Market | fm.Baskets | pd.DataFrame) -> int:
    if isinstance(data, fm.Market):
        reported = data.characteristics.reported.values()
        return data.frame.size * (1 + len(data.fields)) + sum(len(c.observations) for c in reported)
    return len(data.item_of) if isinstance(data, fm.Baskets) else data.size


def _store_bundled_weights(
    reading: fm.Reading, annotations: AssetAnnotations, *, is_reread: bool
) -> str:
    """Store the weights that came with the price files, unless custom weights should stay.

    ``is_reread`` says that the same files were read before, with other options. The result is a
    Markdown sentence on what was stored.
    """
    if reading.weights is None:
        return ""
    current = get_session_data().current_market
    # Exposures to levels are not rescaled, so a change to or from levels changes the weights.
    was_levels = current is not None and current[1].kind == "levels"
    is_unchanged = is_reread and was_levels == (reading.data.kind == "levels")
    if annotations.weights and (is_unchanged or "data" in annotations.missing_files):
        return ""
    attributes = reading.weights.attrs
    annotations.set_written_weights(
        WrittenWeights(attributes["written_weights"], attributes["weight_unit"])
    )
    return f" {describe_labels(reading.weights.to_frame('weight'), reading.data.assets)}"


def _list_side_uses(upload: Upload, reading: fm.Reading) -> _Actions:
    """Return the actions that add ``upload`` to the market in use, where ``reading`` suits one."""
    if (current := get_session_data().current_market) is None or reading.shape != "market":
        return {}
    data_key, market = current
    if reading.data.factors:
        return {"Use as factors": partial(_use_as_side_file, upload, "factors", data_key)}
    try:
        check_benchmark(reading.data, market)
    except fm.InputError:
        return {}
    return {"Use as the benchmark": partial(_use_as_side_file, upload, "benchmark", data_key)}


def check_benchmark(benchmark: fm.Market, market: fm.Market) -> None:
    """Raise ``InputError`` unless ``benchmark`` is one series that overlaps ``market``."""
    aligned = market.replace(benchmark=benchmark).benchmark
    if aligned is None or aligned.count() < _MIN_BENCHMARK_DATES:
        raise fm.InputError(
            f"The benchmark shares fewer than {_MIN_BENCHMARK_DATES} dates with the assets."
        )


def _use_as_side_file(upload: Upload, role: str, data_key: str) -> None:
    """Turn ``upload``, the data set in use, into the benchmark or factors of ``data_key``."""
    session, upload = get_session_data(), upload.with_options(shape=None)
    remove_current_data(next_key=data_key)
    if role == "benchmark":
        session.get_annotations(data_key).set_benchmark(upload)
        summary = "It is now the benchmark."
    else:
        session.get_annotations(data_key).files[role] = upload
        summary = "Portfolio and Signals now regress on these factors."
    _announce_side_file(data_key, upload, summary)


def remove_current_data(next_key: str | None = None) -> None:
    """Remove the uploaded data set in use. Select ``next_key``, or else the latest other upload."""
    session, query_state = get_session_data(), get_query_state()
    removed_key = query_state.data_key
    session.remove_data(removed_key)
    query_state.switch_data(next_key or next(reversed(session.get_uploaded_data()), DEFAULT_DATA))
    query_state.other_values.pop(removed_key, None)
