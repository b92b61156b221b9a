"""The sidebar, which selects the data set, dates and assets for every page."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import finml_core as fm
from finml_app.formatting import (
    escape_markdown,
    format_fault_counts,
)
from finml_app.runtime.runner import Runner
from finml_app.state.annotation_json import read_url_annotations, write_url_annotations
from finml_app.state.annotations import NO_BENCHMARK, AssetAnnotations
from finml_app.state.query_params import DEFAULT_DATA, get_query_state, is_upload_key
from finml_app.state.session import get_session_data
from finml_app.ui.characteristic_files import apply_characteristics
from finml_app.ui.controls import get_stored_options, select_date, select_option, select_options
from finml_app.ui.dataset import Dataset, describe_data, select_market
from finml_app.ui.notices import render_notices
from finml_app.ui.structure import render_structure_controls
from finml_app.ui.table_steps import prepare_data
from finml_app.ui.uploads import render_upload_failure, render_uploader
from finml_app.ui.workspace import open_files, remove_current_data
from finml_app.ui.yahoo import render_yahoo_form
from finml_core.data.calendar import list_coarser_frequencies
from finml_core.data.io.grid import FORMATS
from finml_core.data.quality import FAULTS, DataQualityReport
from finml_core.data.samples import SAMPLE_LOADERS
from finml_core.formatting import format_list

_PRICE_JUMP_FAULTS = ("splits", "units", "spikes")


def render_sidebar(runner: Runner, notice_container: DeltaGenerator) -> Dataset:
    """Render the sidebar, and any upload errors and notices in ``notice_container``."""
    with notice_container:
        render_upload_failure()
    get_session_data().current_market = None
    with st.sidebar:
        st.header("FinML Explorer", anchor=False)
        try:
            dataset = _select_source(runner)
            _check_saved_digest(dataset)
        finally:
            with notice_container:
                render_notices()
        data, reading = prepare_data(runner, dataset.data, dataset.reading, dataset.upload)
        dataset = replace(dataset, data=data, reading=reading)
        if isinstance(dataset.data, fm.Market):
            dataset = _prepare_market(runner, dataset, dataset.data)
        st.caption(describe_data(dataset.data))
        if isinstance(dataset.data, pd.DataFrame):
            options = render_structure_controls(runner, dataset.data)
            dataset = replace(dataset, structure_options=options)
        if dataset.sample:
            st.caption(escape_markdown(dataset.sample.caveat))
    return dataset


def _check_saved_digest(dataset: Dataset) -> None:
    session = get_session_data()
    if (saved_digest := session.saved_digests.pop(dataset.key, None)) is None:
        return
    from finml_app.state.analysis_archive import compute_content_digest

    if compute_content_digest(dataset.data) != saved_digest:
        session.notices.append(
            f"The data of “{dataset.label}” has changed since this analysis was saved, "
            "so results may differ."
        )


def _select_source(runner: Runner) -> Dataset:
    session, current_key = get_session_data(), get_query_state().data_key
    upload_labels = session.get_upload_labels()
    if not upload_labels or is_upload_key(current_key):  # a link may name files that are not here
        upload_labels.setdefault(
            current_key if is_upload_key(current_key) else "upload", "Your own files"
        )
    labels = {
        **upload_labels,
        "yahoo": "Yahoo Finance",
        **{key: sample.label for key, sample in fm.SAMPLES.items()},
    }
    key = select_option("data", "Data set", labels, DEFAULT_DATA, width="stretch")
    with st.container():
        yahoo_market = render_yahoo_form(runner) if key == "yahoo" else None
        if key in session.get_upload_labels():
            with st.popover("Remove", icon=":material/delete:", type="tertiary"):
                st.button("Remove these files and their settings", on_click=remove_current_data)
    render_uploader(
        "files",
        "Open your own files",
        open_files,
        inline_errors=False,
        help=f"{FORMATS}, as they are.",
    )
    if key == "yahoo":
        if yahoo_market is None:
            raise fm.InputError("Choose a list or type some tickers in the sidebar, then Fetch.")
        return Dataset(key, labels[key], yahoo_market)
    if is_upload_key(key):
        if (upload := session.get_uploaded_data().get(key)) is None:
            raise fm.InputError(
                "Drop your files on the sidebar. Any settings in this link will apply to them."
            )
        reading = upload.read(runner, "reading", fm.read_data)
        return Dataset(
            key, labels[key], runner.call_log.get_attribute(reading, "data"), reading=reading
        )
    sample = fm.SAMPLES[key]
    name = "sample" if sample.shape == "market" else sample.shape
    return Dataset(key, labels[key], runner.run(name, SAMPLE_LOADERS[sample.shape], key), sample)


def _prepare_market(runner: Runner, dataset: Dataset, market: fm.Market) -> Dataset:
    get_session_data().current_market = dataset.key, market
    if dataset.upload is None:  # annotations of private data stay out of the URL
        read_url_annotations(get_query_state(), dataset.annotations)
        write_url_annotations(get_query_state(), dataset.annotations)
    market = _apply_annotations(runner, market, dataset.annotations)
    full_market = market = apply_characteristics(runner, market, dataset.annotations)
    repairs = []
    if get_query_state().values.get("repair"):
        asset_repairs = (f"{fault}:{asset}" for fault in FAULTS for asset in market.assets)
        repairs = get_stored_options("repair", [*FAULTS, *asset_repairs])
    if repairs:
        market = runner.run("repaired", fm.repair_market, market, repairs)
    selection = _render_selection_controls(market, dataset.sample and dataset.sample.opens_on)
    return replace(
        dataset,
        data=select_market(runner, "market", market, **selection),
        unrepaired=full_market,
        repairs=tuple(repairs),
        repaired=market,
        selection=selection,
    )


def _apply_annotations(
    runner: Runner, market: fm.Market, annotations: AssetAnnotations
) -> fm.Market:
    changes: dict[str, Any] = {}
    if annotations.sectors is not None:
        changes["sectors"] = {
            k: v for k, v in annotations.sectors.items() if k in market.assets
        } or None
    if upload := annotations.files.get("benchmark"):
        benchmark = upload.read(runner, "benchmark", fm.read_market)
        # Skip a benchmark that no longer matches the market's kind, instead of raising.
        if len(benchmark.assets) == 1 and (benchmark.kind == "levels") == (market.kind == "levels"):
            changes["benchmark"] = benchmark
    elif annotations.benchmark in market.assets:
        changes["benchmark"] = annotations.benchmark
    elif annotations.benchmark == NO_BENCHMARK:
        changes["benchmark"] = None
    return runner.run("labelled", market.replace, **changes) if changes else market


def _render_selection_controls(market: fm.Market, default_start_date: str | None) -> dict[str, Any]:
    first, last = market.dates[0].date(), market.dates[-1].date()
    start_index = int(market.dates.searchsorted(default_start_date or market.dates[0]))
    default_start = market.dates[min(start_index, len(market.dates) - 1)]
    start = select_date("start", "From", default_start.date(), first, last)
    end = select_date("end", "To", last, first, last)
    assets = select_options(
        "assets", "Assets", market.assets, placeholder=f"All {len(market.assets):,}"
    )
    names = [market.frequency, *list_coarser_frequencies(market.periods_per_year)]
    frequency = select_option(
        "frequency", "Frequency", {name: name.title() for name in names}, width="stretch"
    )
    selection: dict[str, Any] = {
        "assets": assets,
        "start": str(start) if start > first else None,
        "end": str(end) if end < last else None,
        "frequency": frequency if frequency != market.frequency else None,
    }
    return {key: value for key, value in selection.items() if value}


def format_quality_warning(
    quality: DataQualityReport, market: fm.Market, repairs: Iterable[str]
) -> str:
    """Return a warning if ``market`` still contains a spurious price jump, or else ""."""
    quality = quality.within(market)
    issues = quality.findings
    issues = issues[issues["fault"].isin(_PRICE_JUMP_FAULTS) & ~quality.flag_repaired(repairs)]
    if issues.empty:
        return ""
    assets = format_list(issues["asset"].unique(), max_count=3)
    return f"{format_fault_counts(issues['fault'])} in {assets} may distort the results."
