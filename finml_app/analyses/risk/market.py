"""The Risk page for a market."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

import finml_core as fm
from finml_app.analyses.risk import charts, columns, text, view
from finml_app.analyses.risk.history import view as history
from finml_app.analyses.risk.portfolio import view as portfolio
from finml_app.formatting import SignificanceSummary
from finml_app.ui.controls import (
    get_control_value,
    render_control,
    render_method_options,
    select_method,
    select_option,
)
from finml_app.ui.page import Page
from finml_app.ui.portfolio import choose_weights
from finml_core.methods import NumberParameter
from finml_core.risk.bootstrap import can_bootstrap
from finml_core.risk.covariance import ESTIMATORS
from finml_core.risk.decomposition import MATRIX, N_FACTORS, choose_default_matrix


def render_market_risk(page: Page, market: fm.Market) -> None:
    with page.make_control_row():
        matrix = render_control(
            replace(MATRIX, default=page.compute_cached(choose_default_matrix, market))
        )
        estimator = select_method(ESTIMATORS)
        options = {"matrix": matrix, "estimator": estimator.key, **render_method_options(estimator)}
        weights_container = page.make_control_row(width="content")

    page.prefetch(fm.check_components, market)
    risk = page.run_queued("Decomposing", "risk", fm.decompose_risk, market, **options)
    with weights_container:
        weights = "equal" if risk.has_mixed_units else choose_weights(page)
    portfolio_risk = page.run("held", risk.with_weights, weights)
    page.render_answer(text.format_risk_summary(portfolio_risk))
    left, right = st.columns(2, gap="medium")
    with left:
        page.render_chart(charts.plot_scree, risk)
    with right:
        if risk.maturities is not None:
            page.render_chart(charts.plot_curve_loadings, risk)
        elif market.kind == "levels":
            page.render_chart(charts.plot_top_loadings, risk)
        else:
            page.render_chart(charts.plot_risk_shares, portfolio_risk)
    page.render_significance(lambda: _assess_components(page, risk))
    page.render_tabs(_list_tabs(page, risk, portfolio_risk))

    page.add_report_table("Explained variance", risk, "variance_table", columns.VARIANCE_COLUMNS)
    _add_downloads(page, risk)
    if not risk.has_mixed_units:
        title = "Each component's share of the portfolio's variance"
        page.add_report_table(title, portfolio_risk, "risk_share", columns.VARIANCE_COLUMNS)
        portfolio.add_downloads(page, portfolio_risk)
    if history.can_roll(risk):
        history.add_downloads(page, portfolio_risk)
    page.add_notes([*risk.notes, "The components describe the whole period. They are no forecast."])


def _list_tabs(
    page: Page, risk: fm.RiskDecomposition, portfolio_risk: fm.RiskDecomposition
) -> dict[str, tuple[str, Callable[[], None]]]:
    """List the tabs that the data can serve. For levels, the portfolio comes last."""
    tabs: dict[str, tuple[str, Callable[[], None]]] = {
        "portfolio": ("Portfolio", lambda: portfolio.render_portfolio(page, portfolio_risk)),
        "loadings": ("Loadings", lambda: _render_loadings(page, risk)),
        "biplot": ("Biplot", lambda: _render_biplot(page, risk)),
        "factors": ("Systematic and specific", lambda: _render_factors(page, risk)),
        "noise": ("Significance", lambda: _render_significance(page, risk)),
        "history": ("Rolling PCA", lambda: history.render_history(page, portfolio_risk)),
    }
    if risk.market.kind == "levels":
        tabs["portfolio"] = tabs.pop("portfolio")
    is_hidden = {
        "portfolio": risk.has_mixed_units,
        "history": not history.can_roll(risk),
        **dict.fromkeys(["biplot", "factors"], len(risk.eigenvalues) < 2),
    }
    return {key: tab for key, tab in tabs.items() if not is_hidden.get(key)}


def _add_downloads(page: Page, risk: fm.RiskDecomposition) -> None:
    factor_count = get_control_value(_make_factor_parameter(risk))
    view.add_component_downloads(page, risk, "asset")
    page.add_download(
        "Covariance", lambda: risk.covariance.rename_axis("asset"), columns.MATRIX_COLUMNS
    )
    page.add_download(
        "Factor returns",
        lambda: fm.extract_factors(risk, factor_count).returns,
        columns.MATRIX_COLUMNS,
    )
    page.add_download(
        "Systematic shares",
        lambda: fm.extract_factors(risk, factor_count).shares.rename_axis("asset"),
        columns.SYSTEMATIC_COLUMNS,
    )
    if can_bootstrap(risk):
        page.add_download(
            "Variance share bands",
            lambda: fm.bootstrap_risk(risk).shares.rename_axis("component"),
            columns.VARIANCE_COLUMNS,
        )


def _render_loadings(page: Page, risk: fm.RiskDecomposition) -> None:
    view.render_loadings(page, risk)
    if risk.market.sectors is not None:
        factors = _extract_factors(page, risk, charts.HEATMAP_COMPONENT_COUNT)
        page.render_chart(charts.plot_sector_loadings, factors)


def _render_biplot(page: Page, risk: fm.RiskDecomposition) -> None:
    factors = _extract_factors(page, risk, len(risk.descriptions))
    view.render_biplot(page, risk, page.call_log.get_attribute(factors, "returns"))


def _make_factor_parameter(risk: fm.RiskDecomposition) -> NumberParameter:
    max_factors = len(risk.descriptions)
    return replace(N_FACTORS, default=max(1, min(3, max_factors - 1)), high=max_factors)


def _render_factors(page: Page, risk: fm.RiskDecomposition) -> None:
    factors = _extract_factors(page, risk, render_control(_make_factor_parameter(risk)))
    page.render_text(text.describe_systematic_share(factors))
    page.render_chart(charts.plot_systematic_shares, risk, factors)
    page.render_chart(charts.plot_factor_paths, risk, factors)


def _extract_factors(page: Page, risk: fm.RiskDecomposition, factor_count: int) -> fm.RiskFactors:
    return page.run("factors", fm.extract_factors, risk, factor_count)


def _check_components(page: Page, risk: fm.RiskDecomposition) -> fm.ComponentCheck:
    return page.run_queued("Comparing with chance", "check", fm.check_components, risk.market)


def _assess_components(page: Page, risk: fm.RiskDecomposition) -> SignificanceSummary:
    check = _check_components(page, risk)
    page.add_notes(check.notes)
    return text.summarize_component_check(check, risk)


def _render_significance(page: Page, risk: fm.RiskDecomposition) -> None:
    view.render_component_tests(page, _check_components(page, risk))
    bands = page.run_queued("Resampling the dates", "bands", fm.bootstrap_risk, risk)
    labels = {key: risk.label(key) for key in bands.shares.index}
    component = select_option("banded", "Component", labels, width=380)
    left, right = st.columns([3, 2], gap="medium")
    with left:
        page.render_chart(
            charts.plot_loading_bands, bands, component, in_order=risk.maturities is not None
        )
        page.render_text(text.describe_loading_bands(bands, component))
    with right:
        page.render_chart(charts.plot_share_bands, bands)
        page.render_text(text.describe_share_bands(bands, risk))
