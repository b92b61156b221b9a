"""The Portfolio tab: total and active risk, and the editor of the weights."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter

import streamlit as st

import finml_core as fm
from finml_app.analyses.risk.columns import get_portfolio_columns
from finml_app.analyses.risk.portfolio import charts, text
from finml_app.formatting import escape_markdown, format_fixed
from finml_app.state.annotations import AssetAnnotations
from finml_app.state.query_params import get_query_state
from finml_app.state.session import get_session_data
from finml_app.ui.annotations import (
    render_benchmark_controls,
    render_labels_uploader,
    render_weights_editor,
)
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page
from finml_app.ui.portfolio import USER_WEIGHTS, describe_excluded_holdings, partition_holdings
from finml_core.methods import ChoiceParameter
from finml_core.risk.weights import WEIGHTING

_BENCHMARK_KEY = "against"
_MEASURE = ChoiceParameter(
    "measure",
    "Risk",
    "total",
    {"total": "Total", "active": "Active"},
    "Active risk is that of the portfolio less the benchmark.",
)
_SPLIT = ChoiceParameter(
    "split",
    "Split by",
    "component",
    {"component": "Component", "sector": "Sector", "name": "Asset"},
)


# Label, attribute of ``PortfolioSplit``, whether it is in units of return, and help text.
_METRICS = (
    (
        "Annual volatility",
        "total.annual_volatility",
        True,
        "The standard deviation of the portfolio's gains.",
    ),
    (
        "Effective number of bets",
        "total.effective_bets",
        False,
        "The number of equal, uncorrelated risks that would be as well spread as the total.",
    ),
    (
        "Tracking error",
        "tracking_error",
        True,
        "The annual volatility of the portfolio less the benchmark.",
    ),
    ("Beta", "beta", False, "The portfolio's move when the benchmark moves by 1."),
)


def render_portfolio(page: Page, portfolio_risk: fm.RiskDecomposition) -> None:
    annotations, rule = page.dataset.annotations, _get_weighting_rule(page)
    if annotations.weights and not rule:
        measurable, excluded = partition_holdings(page, annotations.weights)
        if excluded:
            st.warning(
                describe_excluded_holdings(annotations.weights, excluded),
                icon=":material/warning:",
            )
        if not measurable:
            st.warning("None of your weights applies here, so equal weights are shown.")
    # Render the editor first, so that it remains if the results raise an error.
    results, editor = st.container(), st.container()
    with editor:
        _render_editor(page, portfolio_risk, rule)
    with results:
        _render_results(page, portfolio_risk, rule)


def _render_results(page: Page, portfolio_risk: fm.RiskDecomposition, rule: str | None) -> None:
    # Calls on the decomposition without weights stay cached across edits.
    risk = page.call_log.variables.get("risk", portfolio_risk)
    row = page.make_control_row()
    with row:
        benchmark = _choose_benchmark(page, risk)
    current_split = page.run("split", fm.split_portfolio, portfolio_risk, benchmark=benchmark)
    previous_split = None
    snapshot = page.dataset.annotations.weights_snapshot
    if snapshot and not rule and (weights := partition_holdings(page, snapshot.weights)[0]):
        previous_risk = page.run("before", risk.with_weights, weights)
        previous_split = page.run(
            "split_before", fm.split_portfolio, previous_risk, benchmark=benchmark
        )
    with row:
        measure = render_control(_MEASURE) if current_split.active else "total"
        by = render_control(_make_split_parameter(risk))

    part = page.call_log.get_attribute(current_split, measure)
    previous = page.call_log.get_attribute(previous_split, measure) if previous_split else None
    page.render_text(text.describe_split(portfolio_risk, part, by, active=measure == "active"))
    left, right = st.columns(2)
    with left:
        page.render_chart(charts.plot_split, portfolio_risk, part, previous, by)
    with right:
        page.render_chart(charts.plot_stress, portfolio_risk, part, previous)
    if page.report_builder:
        contributions = page.run("contributions", part.rank_contributions, by)
        page.add_report_table(
            _format_title(measure, by), contributions, columns=get_portfolio_columns(portfolio_risk)
        )
    for note in current_split.notes if measure == "active" or not current_split.active else ():
        st.caption(escape_markdown(note))
    # Just above the grid, so that an edit and its effect are on screen together.
    with st.container(horizontal=True):
        _render_metrics(portfolio_risk, current_split, previous_split)


def add_downloads(page: Page, portfolio_risk: fm.RiskDecomposition) -> None:
    """Add the tab's tables, with the stored values of its controls."""
    benchmark = get_control_value(_make_benchmark_parameter(portfolio_risk))
    measure, by = map(get_control_value, (_MEASURE, _make_split_parameter(portfolio_risk)))
    if benchmark == "market" and portfolio_risk.market.benchmark is None:
        measure = "total"

    def compute_part() -> fm.RiskSplit:
        split = fm.split_portfolio(
            portfolio_risk, benchmark=None if benchmark == "market" else benchmark
        )
        return split.active if split.active and measure == "active" else split.total

    tables = {
        _format_title(measure, by): lambda: compute_part().rank_contributions(by),
        "Stress": lambda: compute_part().stress.rename_axis("component").to_frame("gain"),
        "Weights": lambda: portfolio_risk.weights.rename_axis("asset").to_frame("weight"),
    }
    for name, make_table in tables.items():
        page.add_download(name, make_table, get_portfolio_columns(portfolio_risk))


def _format_title(measure: str, by: str) -> str:
    return f"{measure.title()} risk by {_SPLIT.options[by].lower()}"


def _make_split_parameter(risk: fm.RiskDecomposition) -> ChoiceParameter:
    has_sectors = risk.market.sectors is not None
    options = {k: v for k, v in _SPLIT.options.items() if k != "sector" or has_sectors}
    return replace(_SPLIT, options=options, default=list(options)[1])


def _make_benchmark_parameter(risk: fm.RiskDecomposition) -> ChoiceParameter:
    series = risk.market.benchmark
    options = {"market": "None" if series is None else str(series.name), **WEIGHTING.options}
    return ChoiceParameter(_BENCHMARK_KEY, "Benchmark", "market", options)


def _choose_benchmark(page: Page, risk: fm.RiskDecomposition) -> fm.Benchmark | str | None:
    param = _make_benchmark_parameter(risk)
    choice = select_option(param.key, param.label, param.options)
    if choice != "market":
        return choice
    if risk.market.benchmark is not None:
        # ``split_portfolio`` then says why this benchmark cannot be used.
        with suppress(fm.InputError):
            return page.run("replica", fm.replicate_benchmark, risk)
    return None


def _render_metrics(
    risk: fm.RiskDecomposition,
    current_split: fm.PortfolioSplit,
    previous_split: fm.PortfolioSplit | None,
) -> None:
    format_amount = partial(text.format_amount, risk)
    for label, attribute, is_return, help_text in _METRICS:
        format_value = format_amount if is_return else format_fixed
        if (value := attrgetter(attribute)(current_split)) is None:
            continue
        old_value = None if previous_split is None else attrgetter(attribute)(previous_split)
        delta = None if old_value is None else f"{format_value(old_value)} before"
        st.metric(
            label, format_value(value), delta, "off", delta_arrow="off", help=help_text, border=True
        )


def _render_editor(page: Page, portfolio_risk: fm.RiskDecomposition, rule: str | None) -> None:
    annotations = page.dataset.annotations
    full_market = page.dataset.unrepaired or portfolio_risk.market
    weights = {str(asset): weight for asset, weight in portfolio_risk.weights.items()}
    if annotations.weights and not rule:
        weights = annotations.weights
    # Holdings come first, in an order that does not change while they are being edited.
    leading_weights = (
        annotations.weights_snapshot.weights
        if annotations.weights_snapshot and not rule
        else weights
    )
    assets = list(
        dict.fromkeys(
            [*filter(leading_weights.get, leading_weights), *portfolio_risk.weights.index, *weights]
        )
    )
    left, right = st.columns([3, 2], gap="medium")
    with left:
        st.markdown("**Change a weight** to see the risk before and after.")
        render_weights_editor(full_market, annotations, assets, weights, rule=rule)
        st.caption(text.describe_positions(portfolio_risk))
    with right:
        with st.container(horizontal=True):
            for label, icon, callback in (
                ("Keep as the new “before”", ":material/check:", _accept_edits),
                ("Undo edits", ":material/undo:", _undo_edits),
            ):
                is_disabled = bool(rule) or annotations.weights_snapshot is None
                st.button(
                    label, icon=icon, on_click=callback, args=(annotations,), disabled=is_disabled
                )
        render_labels_uploader(full_market, annotations)
        compare_with_benchmark = partial(get_query_state().set_value, _BENCHMARK_KEY, ["market"])
        render_benchmark_controls(full_market, annotations, compare_with_benchmark)


def _get_weighting_rule(page: Page) -> str | None:
    """Return the selected weighting rule, or None for the user's weights."""
    choice = st.session_state.get(
        get_query_state().get_scoped_key(WEIGHTING.key), WEIGHTING.default
    )
    return None if choice == USER_WEIGHTS and page.dataset.annotations.weights else choice


def _set_weighting(choice: str) -> None:
    get_query_state().set_value(WEIGHTING.key, [choice])


def _accept_edits(annotations: AssetAnnotations) -> None:
    annotations.weights_snapshot = None
    get_session_data().widget_version += 1


def _undo_edits(annotations: AssetAnnotations) -> None:
    if annotations.weights_snapshot:
        annotations.weights = annotations.weights_snapshot.custom_weights
        _set_weighting(annotations.weights_snapshot.rule or USER_WEIGHTS)
    _accept_edits(annotations)
