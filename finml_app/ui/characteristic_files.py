"""Store a data set's files of characteristics, and apply them with the timing in the URL."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import streamlit as st

import finml_core as fm
from finml_app.formatting import escape_markdown
from finml_app.runtime.runner import Runner
from finml_app.state.annotations import AssetAnnotations
from finml_app.state.query_params import get_query_state
from finml_app.state.uploads import Upload
from finml_core.data.characteristics import CARRY_FORWARD, PUBLICATION_LAG
from finml_core.methods import NumberParameter

ROLE = "characteristics"
ALL_CHARACTERISTICS = ""
TIMING_PARAMETERS = {"publication_lag": PUBLICATION_LAG, "carry_forward": CARRY_FORWARD}


def apply_characteristics(
    runner: Runner, market: fm.Market, annotations: AssetAnnotations
) -> fm.Market:
    """Add the stored files to the whole ``market``, and set the lags that the user has chosen."""
    if upload := annotations.files.get(ROLE):
        try:
            reading = upload.read(runner, "characteristics", fm.read_characteristics)
            market = runner.run("with_characteristics", market.add_characteristics, reading)
        except fm.InputError as error:
            # The prices may since have been read with other tickers. Every page must still work.
            st.warning(escape_markdown(f"{upload.label} is not in use. {error}"))
    options = {}
    for argument, parameter in TIMING_PARAMETERS.items():
        settings = read_timing(parameter)
        days = {
            name: settings.get(name, settings.get(ALL_CHARACTERISTICS))
            for name in market.characteristics
        }
        if days := {name: value for name, value in days.items() if value is not None}:
            options[argument] = days
    if not options:
        return market
    characteristics = runner.call_log.get_attribute(market, "characteristics")
    return runner.run("lagged", market.add_characteristics, characteristics, **options)


def read_timing(parameter: NumberParameter) -> dict[str, int]:
    """Parse the URL's values, such as "90" for all characteristics and "size:0" for one."""
    settings = {}
    for text in get_query_state().values.get(parameter.key, []):
        name, _, days = text.rpartition(":")
        with suppress(ValueError):
            settings[name] = parameter.check(float(days))
    return settings


def write_timing(parameter: NumberParameter, settings: Mapping[str, int | None]) -> None:
    texts = [
        str(days) if name == ALL_CHARACTERISTICS else f"{name}:{days}"
        for name, days in settings.items()
        if days is not None
    ]
    values = get_query_state().values
    if texts:
        values[parameter.key] = texts
    else:
        values.pop(parameter.key, None)


def is_characteristics_upload(upload: Upload, market: fm.Market) -> bool:
    """Whether files that were dropped on the sidebar give characteristics of ``market``."""
    query = replace(upload, options={"assets": list(market.assets)})
    return query.read(Runner(st.empty()), "is_characteristics", fm.is_characteristics_file)


def store_characteristics(upload: Upload, market: fm.Market, annotations: AssetAnnotations) -> str:
    """Add ``upload`` to the stored files, in place of any with the same name.

    Returns Markdown on what was added, with the reader's notes. Nothing is stored if the files
    raise ``InputError`` or name none of the assets.
    """
    runner = Runner(st.empty())
    reading = upload.read(runner, "characteristics", fm.read_characteristics)
    added = market.replace(characteristics=None, notes=()).add_characteristics(reading)
    if stored := annotations.files.get(ROLE):
        new_names = {file.name for file in upload.files}
        kept = Upload.from_files(file for file in stored.files if file.name not in new_names)
        upload = kept.with_files(upload).with_options(**{**stored.options, **upload.options})
        upload.read(runner, "characteristics", fm.read_characteristics)
    annotations.files[ROLE] = upload
    notes = [note for note in added.notes if note not in market.notes]
    sentences = ["Added as characteristics.", *added.characteristics.describe_timing(), *notes]
    return escape_markdown(" ".join(sentences))
