"""The Risk page's "Rolling PCA" tab."""

from dataclasses import replace
from functools import partial

import streamlit as st

import finml_core as fm
from finml_app.analyses.risk.columns import LOADING_COLUMNS, get_portfolio_columns
from finml_app.analyses.risk.history import charts, text
from finml_app.ui.controls import get_control_value, render_control
from finml_app.ui.page import Page
from finml_core.formatting import format_count
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.risk.rolling import (
    N_COMPONENTS,
    WINDOW,
    choose_interactive_step,
    get_default_window,
)


def can_roll(risk: fm.RiskDecomposition) -> bool:
    return len(risk.returns) > WINDOW.low and len(risk.eigenvalues) > 1


def render_history(page: Page, risk: fm.RiskDecomposition) -> None:
    history = _get_history(page)
    with page.make_control_row():
        window = render_control(_make_window_parameter(risk, history))
    step = choose_interactive_step(risk, window)
    rolling = page.run_queued(
        "Rolling the window", "rolling", fm.roll_risk, risk, window, step, history=history
    )
    page.add_notes(rolling.notes)
    page.render_text(text.describe_absorption(rolling))
    if len(rolling.absorption) < 2:
        return

    plots = [charts.plot_variance_shares, charts.plot_absorption_shift][
        : 1 + int(rolling.absorption_shift.count() > 1)
    ]
    for container, plot in zip(st.columns(len(plots), gap="medium"), plots, strict=True):
        with container:
            page.render_chart(plot, rolling)
    if not risk.has_mixed_units and rolling.annual_volatility.max() > 0:
        page.render_text(text.describe_volatility(rolling))
        left, right = st.columns(2, gap="medium")
        with left:
            page.render_chart(charts.plot_volatility, rolling)
        with right:
            page.render_chart(charts.plot_risk_shares, rolling)

    component = render_control(_make_component_parameter(risk))
    page.render_chart(charts.plot_loadings, rolling, component)
    st.caption(
        f"A window ends every {format_count(step, risk.market.period).removeprefix('1 ')}. "
        "Components are ranked within each, so two of similar size can swap. Each has the sign of "
        "its whole-period component."
    )


def add_downloads(page: Page, risk: fm.RiskDecomposition) -> None:
    """Add the tab's tables, with the stored values of its controls."""
    history = _get_history(page)
    window = get_control_value(_make_window_parameter(risk, history))
    component = get_control_value(_make_component_parameter(risk))
    step = choose_interactive_step(risk, window)
    roll_risk = partial(fm.roll_risk, risk, window, step, history=history)
    page.add_download("Rolling risk", lambda: roll_risk().table, get_portfolio_columns(risk))
    page.add_download(
        f"Rolling {component} loadings", lambda: roll_risk().loadings[component], LOADING_COLUMNS
    )


def _get_history(page: Page) -> fm.Market | None:
    """Return the market with the dates before the selection, or None if there are none."""
    history, start = page.get_history(int(WINDOW.high))
    return history if start else None


def _make_window_parameter(
    risk: fm.RiskDecomposition, history: fm.Market | None
) -> NumberParameter:
    period_count = len(risk.returns)
    if history is not None:
        period_count += len(history.dates) - len(risk.market.dates)
    # Cap the default at half the history, so that there are several windows.
    default = max(WINDOW.low, min(get_default_window(risk), period_count // 2))
    label = f"Window, in {risk.market.period}s"
    return replace(WINDOW, label=label, default=default, high=min(WINDOW.high, period_count))


def _make_component_parameter(risk: fm.RiskDecomposition) -> ChoiceParameter:
    keys = risk.eigenvalues.index[: N_COMPONENTS.check(N_COMPONENTS.default)]
    return ChoiceParameter("rolled", "Loadings of", keys[0], {key: key for key in keys})
