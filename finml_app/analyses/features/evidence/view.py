"""The Features page's significance test, and its Evidence, Selection and correlation tabs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import streamlit as st

from finml_app.analyses.features import columns
from finml_app.analyses.features.controls import FeatureSets
from finml_app.analyses.features.evidence import charts, text
from finml_app.formatting import SignificanceSummary
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page, display_errors
from finml_core.errors import InputError
from finml_core.features.compute import FeatureSet, compute_features
from finml_core.features.evidence.correlation import FeatureEvidence, check_features
from finml_core.features.evidence.information import measure_information
from finml_core.features.evidence.lasso import select_features
from finml_core.features.evidence.profile import profile_feature
from finml_core.features.evidence.redundancy import relate_features
from finml_core.features.evidence.sample import COMPARISON, compute_min_periods
from finml_core.methods import ChoiceParameter


def render_answer(
    page: Page, feature_sets: FeatureSets, target: str, horizon: int
) -> SignificanceSummary:
    """Test the features, render the page's answer, and return the text of "Is it noise?"."""
    try:
        evidence = _run_feature_tests(page, feature_sets.tested, target, horizon)
    except InputError:
        page.render_answer(
            "**This data cannot tell**: there is too little of it to test a feature."
        )
        raise
    persistence = None
    if target != "volatility":
        with suppress(InputError):
            persistence = _test_volatility_persistence(page, feature_sets, horizon)
    page.render_answer(text.format_answer(evidence, persistence))
    page.add_report_table("Evidence for each feature", evidence, "table", columns.EVIDENCE_COLUMNS)
    page.add_notes(evidence.notes)
    _add_downloads(page, evidence)
    return text.summarize_evidence(evidence, list(feature_sets.charted))


def make_tabs(
    page: Page, features: FeatureSet, target: str, horizon: int
) -> dict[str, tuple[str, Callable[[], None]]]:
    """Return entries for ``page.render_tabs``, or none if no horizon could be tested."""
    if len(features.market.dates) <= compute_min_periods(1):
        return {}
    get_evidence = partial(_run_feature_tests, page, features, target, horizon)
    return {
        "evidence": ("Evidence", lambda: _render_evidence(page, get_evidence())),
        "selection": ("Feature selection", lambda: _render_selection(page, get_evidence())),
        "overlap": ("Feature correlation", lambda: _render_correlation(page, features)),
    }


def _test_volatility_persistence(
    page: Page, feature_sets: FeatureSets, horizon: int
) -> FeatureEvidence:
    past = page.run(
        "past_volatility",
        compute_features,
        feature_sets.history,
        names=["ewma_volatility"],
        **feature_sets.start_option,
    )
    return page.run_queued(
        "Testing the features", "persistence", check_features, past, "volatility", horizon
    )


def _add_downloads(page: Page, evidence: FeatureEvidence) -> None:
    """Offer the tables of ``make_tabs``, whichever tab is open."""
    comparison = get_control_value(_declare_comparison(evidence, evidence.table.index[0]))
    page.add_download("Evidence", lambda: evidence.tests, columns.EVIDENCE_COLUMNS)
    page.add_download(
        "Mutual information",
        lambda: measure_information(evidence, comparison=comparison).table,
        columns.INFORMATION_COLUMNS,
    )
    page.add_download(
        "LASSO weights",
        lambda: select_features(evidence, comparison=comparison).weights,
        columns.LASSO_COLUMNS,
    )
    page.add_download(
        "Feature correlations",
        lambda: relate_features(evidence.features).correlation.rename_axis("feature"),
        columns.make_correlation_columns(evidence.features),
    )


def _run_feature_tests(
    page: Page, features: FeatureSet, target: str, horizon: int
) -> FeatureEvidence:
    return page.run_queued(
        "Testing the features", "evidence", check_features, features, target, horizon
    )


def _declare_comparison(evidence: FeatureEvidence, name: str) -> ChoiceParameter:
    """Offer the comparisons that the data supports. The default is feature ``name``'s."""
    options = {key: COMPARISON.options[key] for key in evidence.sample.comparisons}
    return replace(COMPARISON, default=str(evidence.table.loc[name, "comparison"]), options=options)


def _select_comparison(evidence: FeatureEvidence, name: str) -> str:
    choice = _declare_comparison(evidence, name)
    return choice.default if len(choice.options) == 1 else render_control(choice, width=240)


def _render_evidence(page: Page, evidence: FeatureEvidence) -> None:
    left, right = st.columns([5, 4], gap="medium")
    with left:
        page.render_chart(charts.plot_correlation_intervals, evidence)
    with right:
        with page.make_control_row():
            labels = {name: evidence.features.label(name) for name in evidence.table.index}
            name = select_option("examined", "Feature to examine", labels, width=320)
            comparison = _select_comparison(evidence, name)
        profile = page.run_queued(
            "Trying other horizons",
            "profile",
            profile_feature,
            evidence,
            name,
            comparison=comparison,
        )
        page.render_text(text.format_profile_summary(profile))
        page.render_chart(charts.plot_decay, profile)
        page.render_chart(charts.plot_quintiles, profile)


def _render_selection(page: Page, evidence: FeatureEvidence) -> None:
    comparison = _select_comparison(evidence, evidence.table.index[0])
    left, right = st.columns(2, gap="medium")
    with left, display_errors():
        information = page.run_queued(
            "Measuring information",
            "information",
            measure_information,
            evidence,
            comparison=comparison,
        )
        page.render_text(text.format_information_summary(information))
        page.render_chart(charts.plot_information, information)
    with right:
        selection = page.run_queued(
            "Fitting the LASSO", "selection", select_features, evidence, comparison=comparison
        )
        page.render_text(text.format_selection_summary(selection))
        if any(selection.selected.values()):
            page.render_chart(charts.plot_weights, selection)
        page.render_chart(charts.plot_validation, selection)


def _render_correlation(page: Page, features: FeatureSet) -> None:
    correlation = page.run_queued("Correlating the features", "overlap", relate_features, features)
    page.render_text(text.format_correlation_summary(correlation))
    page.render_chart(charts.plot_feature_correlation, correlation)
    for container, plot in zip(
        st.columns(2), (charts.plot_scree, charts.plot_loadings), strict=True
    ):
        with container:
            page.render_chart(plot, correlation)
    page.add_notes(correlation.notes)
