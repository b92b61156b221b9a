"""Tabs that test detectors: against known events, against each other, and against labels."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.anomalies.columns import EVENT_COLUMNS, METRIC_COLUMNS, OVERLAP_COLUMNS
from finml_app.analyses.anomalies.selection import Selection, select_result
from finml_app.analyses.anomalies.validation import charts, text
from finml_app.formatting import escape_markdown
from finml_app.state.uploads import Upload
from finml_app.ui.controls import (
    get_control_value,
    get_stored_options,
    render_control,
    select_option,
    select_options,
)
from finml_app.ui.page import Page, display_errors
from finml_app.ui.uploads import render_uploader
from finml_core.anomalies.detection import Alarms
from finml_core.anomalies.detectors import DETECTORS
from finml_core.anomalies.labels import SHOCK_SIZE, LabelMetrics
from finml_core.anomalies.marks import CONFIRMED, DISMISSED, KnownAnomalies
from finml_core.anomalies.validation import list_events
from finml_core.methods import ChoiceParameter

_DEFAULT_DETECTORS = ("unexplained", "zscore", "robust_zscore")  # none needs scikit-learn
_METRIC_FIELDS = ["recall", "precision", "auc", "average_precision"]
_OTHER_DETECTORS_KEY, _SHOCK_PREFIX = "rivals", "planted_"
_LABEL_SOURCES = {"planted": "Planted shocks", "file": "A file of labels", "marks": "Your marks"}


def has_events(page: Page, selection: Selection) -> bool:
    """Return whether a known event peaks on a scored date of the selection."""
    # Resampling drops ``truth``, so look for it on the original market.
    if (page.dataset.unrepaired or page.require_market()).truth:
        return False
    scores = selection.alarms.scores
    events = list_events(selection.scored.market, scores.index[0], scores.index[-1])
    return any(scores.loc[event.start : event.end].notna().any(axis=None) for event in events)


def render_events(page: Page, selection: Selection) -> None:
    market, assets = selection.scored.market, selection.assets
    results = _run_detectors(page, selection, market, _select_other_detectors(selection))
    # Ordinary windows come from all dates up to the sidebar's end, whatever the zoom.
    options = {**selection.history_end, **({"assets": assets} if assets else {})}
    check = page.run(
        "events",
        fm.check_events,
        [select_result(page, "members", result, **options) for result in results],
        select_result(page, "turbulence", selection.turbulence, **selection.history_end),
        alarm_rate=selection.alarms.alarm_rate,
        **selection.dates,
    )
    page.render_text(text.summarize_event_check(check).to_markdown())
    page.render_chart(charts.plot_events, check)
    lead = replace(EVENT_COLUMNS["median_lead"], unit=f"{check.period}s")
    page.render_table(check.summary, {**EVENT_COLUMNS, "median_lead": lead})
    st.caption(
        "An event is detected once its window has more alarms than the alarm rate implies for the "
        "whole window. The windows were drawn with hindsight, so a lead is no forecast. A detector "
        "that removes the market's move is meant to stay quiet in a crash."
    )
    page.add_notes(check.notes)


def render_agreement(page: Page, selection: Selection) -> None:
    other_keys = _select_other_detectors(selection)
    results = [
        select_result(page, "selected", result, **selection.options)
        for result in _run_detectors(page, selection, selection.scored.market, other_keys)
    ]
    rate = selection.alarms.alarm_rate
    agreement = page.run("agreement", fm.compare_detectors, results, alarm_rate=rate)
    page.render_text(text.describe_agreement(agreement))
    containers = st.columns(2) if len(results) <= 5 else [st.container(), st.container()]
    for container, plot in zip(
        containers, (charts.plot_overlap, charts.plot_rank_correlation), strict=True
    ):
        with container:
            page.render_chart(plot, agreement)
    page.add_notes(agreement.notes)


def render_labels(page: Page, selection: Selection) -> None:
    market, sources = selection.scored.market, _make_source_parameter(selection.scored.market)
    with page.make_control_row():
        source = select_option(sources.key, sources.label, sources.options, width=230)
        size = render_control(SHOCK_SIZE, prefix=_SHOCK_PREFIX) if source == "planted" else None
        other_keys = _select_other_detectors(selection)
    if size is not None:
        planted = page.run("planted", fm.plant_shocks, market, size=size)
        market, labels = (
            page.call_log.get_attribute(planted, name) for name in ("market", "shocks")
        )
        st.caption(
            f"Jumps of {size:g} standard deviations are added to 1 cell in 1,000 of a copy of the "
            "data. Its real shocks count as false alarms, so precision is understated."
        )
    elif source == "simulated":
        labels = page.call_log.get_attribute(page.call_log.get_attribute(market, "truth"), "shocks")
    elif (
        labels := _get_uploaded_labels(page) if source == "file" else _get_marked_labels(page)
    ) is None:
        return
    results = {}
    for alarms in _run_detectors(page, selection, market, other_keys):
        selected = select_result(page, "selected", alarms, **selection.options)
        scores = page.call_log.get_attribute(selected, "scores")
        results[DETECTORS[alarms.detector].label] = page.run(
            "validation", fm.score_against_labels, scores, labels, selection.alarms.threshold
        )
    render_label_metrics(page, results)


def render_label_metrics(page: Page, result: LabelMetrics | Mapping[str, LabelMetrics]) -> None:
    """Render ROC and precision-recall curves for each result, and a summary of the first."""
    results = dict(result) if isinstance(result, Mapping) else {"Detector": result}
    first = next(iter(results.values()))
    page.render_text(text.summarize_label_metrics(first).to_markdown())
    for container, plot in zip(
        st.columns(2), (charts.plot_roc, charts.plot_precision_recall), strict=True
    ):
        with container:
            page.render_chart(plot, results)
    page.render_table(tabulate_label_metrics(results), METRIC_COLUMNS)
    page.add_notes(first.notes)


def tabulate_label_metrics(results: Mapping[str, LabelMetrics]) -> pd.DataFrame:
    """Tabulate ``METRIC_COLUMNS`` by detector, with a last row for random scores."""
    rows = {
        name: [getattr(metrics, field) for field in _METRIC_FIELDS]
        for name, metrics in results.items()
    }
    first = next(iter(results.values()))
    rows["Random"] = [first.flagged_share, first.base_rate, 0.5, first.base_rate]
    return pd.DataFrame(rows, index=_METRIC_FIELDS).T.rename_axis("detector")


def add_downloads(page: Page, selection: Selection) -> None:
    """Add the three tabs' tables, with the stored values of their controls."""
    scored, alarms = selection.scored, selection.alarms
    labels, default_keys = _list_other_detectors(selection)
    other_keys = get_stored_options(_OTHER_DETECTORS_KEY, labels) or default_keys
    shock_size = get_control_value(SHOCK_SIZE, prefix=_SHOCK_PREFIX)
    source = get_control_value(_make_source_parameter(scored.market))
    known_labels = _load_labels(page, source)

    def detect_all(market: fm.Market) -> list[Alarms]:
        results = [scored]
        if market is not scored.market:
            results = [fm.detect_anomalies(market, detector=scored.detector, **scored.options)]
        for key in other_keys:
            with suppress(fm.InputError):  # the tabs show it
                results.append(fm.detect_anomalies(market, detector=key))
        return results

    def tabulate_events() -> pd.DataFrame:
        end = selection.history_end
        results = [a.select(assets=selection.assets, **end) for a in detect_all(scored.market)]
        return fm.check_events(
            results,
            selection.turbulence.select(**end),
            alarm_rate=alarms.alarm_rate,
            **selection.dates,
        ).table

    def tabulate_overlap() -> pd.DataFrame:
        results = [result.select(**selection.options) for result in detect_all(scored.market)]
        agreement = fm.compare_detectors(results, alarm_rate=alarms.alarm_rate)
        return agreement.overlap.rename_axis("detector")

    def tabulate_validation() -> pd.DataFrame:
        market, truth = scored.market, known_labels
        if truth is None:
            planted = fm.plant_shocks(market, size=shock_size)
            market, truth = planted.market, planted.shocks
        return tabulate_label_metrics(
            {
                DETECTORS[result.detector].label: fm.score_against_labels(
                    result.select(**selection.options).scores, truth, alarms.threshold
                )
                for result in detect_all(market)
            }
        )

    if has_events(page, selection):
        page.add_download("Events", tabulate_events, EVENT_COLUMNS)
    page.add_download("Overlap", tabulate_overlap, OVERLAP_COLUMNS)
    if source == "planted" or known_labels is not None:
        page.add_download("Validation", tabulate_validation, METRIC_COLUMNS)


def _make_source_parameter(market: fm.Market) -> ChoiceParameter:
    sources = _LABEL_SOURCES
    if market.truth is not None and market.truth.shocks.any(axis=None):
        sources = {"simulated": "The simulation's shocks", **sources}
    return ChoiceParameter("labels_from", "Labels", next(iter(sources)), sources)


def _list_other_detectors(selection: Selection) -> tuple[dict[str, str], list[str]]:
    """Return the other detectors' labels by key, and the keys to compare with by default."""
    labels = {key: row.label for key, row in DETECTORS.items() if key != selection.scored.detector}
    return labels, [key for key in _DEFAULT_DETECTORS if key in labels]


def _select_other_detectors(selection: Selection) -> list[str]:
    label = f"Compare {DETECTORS[selection.scored.detector].label} with"
    return select_options(_OTHER_DETECTORS_KEY, label, *_list_other_detectors(selection))


def _run_detectors(
    page: Page, selection: Selection, market: fm.Market, other_keys: list[str]
) -> list[Alarms]:
    """Return the alarms of the page's detector, then those of ``other_keys`` that succeed."""

    def run_detector(key: str, **options: object) -> Alarms:
        detect: Callable[..., Alarms] = fm.detect_anomalies
        progress_label = f"Running {DETECTORS[key].label}"
        return page.run_queued(progress_label, key, detect, market, detector=key, **options)

    scored = selection.scored
    results = [
        scored if market is scored.market else run_detector(scored.detector, **scored.options)
    ]
    for key in other_keys:
        with display_errors():
            results.append(run_detector(key))
    return results


def _load_labels(page: Page, source: str) -> pd.DataFrame | None:
    """Return the labels of ``source`` without rendering, or None if there are none yet."""
    market, annotations = page.require_market(), page.dataset.annotations
    if source == "simulated" and market.truth is not None:
        return market.truth.shocks
    if source == "marks" and set(annotations.marks.values()) == {CONFIRMED, DISMISSED}:
        return page.run("marked", fm.label_marks, market, annotations.list_marks())
    if source == "file" and (upload := annotations.files.get("anomalies")):
        with suppress(fm.InputError):  # the Validation tab shows it
            return page.call_log.get_attribute(_read_labels(page, upload), "labels")
    return None


def _read_labels(page: Page, upload: Upload) -> KnownAnomalies:
    for_market = replace(upload, options={**upload.options, "market": page.require_market()})
    return for_market.read(page, "known", fm.read_anomalies)


def _get_uploaded_labels(page: Page) -> pd.DataFrame | None:
    annotations = page.dataset.annotations

    def on_upload(upload: Upload) -> None:
        annotations.files["anomalies"] = upload

    render_uploader(
        "anomalies_file", "Known anomalies: rows of date and asset, or dates alone", on_upload
    )
    if (upload := annotations.files.get("anomalies")) is None:
        st.caption("For example `2020-03-16,AAPL`. A date alone labels every asset on that day.")
        return None
    try:
        labels = _read_labels(page, upload)
    except fm.AmbiguousError as error:
        st.warning(escape_markdown(error.question), icon=":material/help:")
        with st.container(horizontal=True):
            for answer, options in error.answers.items():
                st.button(
                    escape_markdown(answer),
                    on_click=on_upload,
                    args=(upload.with_options(**options),),
                )
        return None
    st.caption(
        escape_markdown(
            " ".join([f"Cells not in {upload.label} count as ordinary.", *labels.notes])
        )
    )
    return page.call_log.get_attribute(labels, "labels")


def _get_marked_labels(page: Page) -> pd.DataFrame | None:
    if (labels := _load_labels(page, "marks")) is None:
        st.markdown("Confirm at least one alarm and dismiss another, then come back.")
        return None
    st.caption(
        "Only marked cells count. If you marked only alarms, their recall is 100% by "
        "construction: read the precision."
    )
    return labels
