"""The Value at risk and Stress tests tabs."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.portfolio.columns import COLUMNS, CRISIS_COLUMNS, PERCENT_MATRIX
from finml_app.analyses.portfolio.tail_risk import charts, text
from finml_app.analyses.portfolio.text import format_confidence
from finml_app.analyses.portfolio.view import Portfolio
from finml_app.state.query_params import get_query_state
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page, display_errors
from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.portfolio.stress import SHOCK_BY, find_crisis_rows, list_shock_targets
from finml_core.portfolio.value_at_risk import VAR_METHODS, choose_window, get_min_window
from finml_core.risk.decomposition import MAX_NAMED_COMPONENTS

_CONFIDENCE = ChoiceParameter(
    "confidence",
    "Confidence level",
    0.99,
    {level: format_confidence(level) for level in (0.95, 0.975, 0.99)},
)
_METHOD = replace(
    VAR_METHODS.choice, help=" ".join(f"{m.label}: {m.summary}" for m in VAR_METHODS.values())
)
_SHOCK_PERCENT = NumberParameter("percent", "Return (%)", -10, -90, 90, 1)
_SHOCK_DEVIATIONS = NumberParameter("deviations", "Standard deviations", -3.0, -10.0, 10.0, 0.5)


def _choose_options(portfolio: Portfolio, get_value: Callable[..., Any]) -> dict[str, Any]:
    """Return the method and confidence level, which is 95% by default in a short history."""
    window = choose_window(portfolio.report.periods_per_year, _CONFIDENCE.default)
    is_short = len(portfolio.history.dates) < 2 * window
    confidence = replace(_CONFIDENCE, default=0.95) if is_short else _CONFIDENCE
    return {"confidence": get_value(confidence), "method": get_value(_METHOD)}


def find_tail_risk(page: Page, portfolio: Portfolio) -> fm.TailRisk | None:
    """Return the forecast for the page's answer, or None if the data cannot give one."""
    try:
        return _forecast_tail_risk(page, portfolio)
    except fm.InputError:
        return None


def _forecast_tail_risk(page: Page, portfolio: Portfolio) -> fm.TailRisk:
    options = _choose_options(portfolio, get_control_value)
    return page.run(
        "tail", fm.forecast_tail_risk, portfolio.history, portfolio.current_weights, **options
    )


def _bind_backtest(page: Page, portfolio: Portfolio) -> tuple[pd.Series, dict[str, Any]]:
    """Return the logged returns to backtest, with earlier rows as a warm-up, and the options."""
    report, options = portfolio.report, _choose_options(portfolio, get_control_value)
    # Buying earlier and holding, or losing all capital earlier, would be another portfolio.
    if portfolio.start and portfolio.options["rebalance"] != "never":
        with suppress(fm.InputError):
            longer = page.run(
                "longer",
                fm.evaluate_portfolio,
                portfolio.history,
                portfolio.weights,
                **portfolio.options,
            )
            if longer.returns.index[-1] == report.returns.index[-1]:
                report, options["start"] = longer, portfolio.start
    count, confidence = len(report.returns), options["confidence"]
    if count < 1.5 * choose_window(report.periods_per_year, confidence):
        options["window"] = max(count // 2, get_min_window(confidence))
    return page.call_log.get_attribute(report, "returns"), options


def has_crises(portfolio: Portfolio) -> bool:
    """Return whether the data is real, and its dates include a known crisis."""
    return portfolio.history.truth is None and bool(find_crisis_rows(portfolio.history))


def add_tail_risk_exports(page: Page, portfolio: Portfolio, tail: fm.TailRisk | None) -> None:
    """Register the report tables and downloads of both tabs."""
    if tail is not None:
        title = f"{format_confidence(tail.confidence)} value at risk, next period"
        page.add_report_table(title, tail, "forecasts", COLUMNS)
        page.add_report_table("Tail risk by holding", tail, "contributions", COLUMNS)
        page.add_download("Tail risk by holding", lambda: tail.contributions, COLUMNS)
        page.add_notes(tail.notes)
        returns, options = _bind_backtest(page, portfolio)
        if len(returns) > options.get("window", 0):
            backtest = partial(fm.backtest_value_at_risk, returns, **options)
            page.add_download("Value at risk by date", lambda: backtest().table, COLUMNS)
            page.add_download(
                "Value at risk backtest",
                lambda: _compare_methods(tail, [backtest(method=key) for key in VAR_METHODS]),
                COLUMNS,
            )
    if not portfolio.current_weights.any():
        return
    if len(portfolio.report.source.assets) > 1:
        _add_shock_download(page, portfolio)
    if not has_crises(portfolio):
        return
    replay = partial(fm.replay_crises, portfolio.history, portfolio.current_weights)
    page.add_download("Crises", lambda: replay().table, CRISIS_COLUMNS)
    page.add_download("Crises by holding", lambda: replay().asset_returns, PERCENT_MATRIX)
    if page.report_builder:
        with suppress(fm.InputError):
            crises = _replay_crises(page, portfolio)
            page.add_report_table("Today's weights in past crises", crises, "table", CRISIS_COLUMNS)
            page.add_notes(crises.notes)


def _compare_methods(
    tail: fm.TailRisk, backtests: Iterable[fm.ValueAtRiskBacktest]
) -> pd.DataFrame:
    """Return each method's forecast, breach rate and p-values."""
    rows = [
        {"breach_rate": backtest.breach_rate, **backtest.tests["exact_p_value"].to_dict()}
        for backtest in backtests
    ]
    return tail.forecasts.join(pd.DataFrame(rows, tail.forecasts.index))


def _replay_crises(page: Page, portfolio: Portfolio) -> fm.CrisisReplay:
    return page.run("crises", fm.replay_crises, portfolio.history, portfolio.current_weights)


def render_value_at_risk(page: Page, portfolio: Portfolio) -> None:
    with page.make_control_row():
        _choose_options(portfolio, render_control)
        asset = {"task.asset": ["(portfolio)"]} if len(portfolio.report.source.assets) > 1 else {}
        st.button(
            "Forecast its volatility on Models",
            icon=":material/arrow_forward:",
            on_click=get_query_state().open_page,
            args=("models", {"target": ["volatility"], **asset}),
        )
    tail, period = _forecast_tail_risk(page, portfolio), portfolio.report.market.period
    page.render_text(text.describe_tail_risk(tail, period))
    table = tail.forecasts
    with display_errors():
        returns, options = _bind_backtest(page, portfolio)
        del options["method"]
        backtests = {
            key: page.run(key, fm.backtest_value_at_risk, returns, method=key, **options)
            for key in VAR_METHODS
        }
        backtest = backtests[tail.method]
        page.render_chart(charts.plot_breaches, backtest)
        page.render_text(text.summarize_backtest(backtest, period).to_markdown())
        page.add_report_table("Backtest of the value at risk", backtest, "tests", COLUMNS)
        table = _compare_methods(tail, backtests.values())
    page.render_table(table, COLUMNS)
    if len(tail.contributions) > 1:
        left, right = st.columns([2, 3], gap="medium")
        with left:
            page.render_chart(charts.plot_shortfall_contributions, tail)
        with right:
            page.render_table(tail.contributions, COLUMNS)


def render_stress_tests(page: Page, portfolio: Portfolio) -> None:
    period = portfolio.report.market.period
    if has_crises(portfolio):
        with display_errors():
            replay = _replay_crises(page, portfolio)
            page.render_text(text.describe_crises(replay, period))
            page.render_chart(charts.plot_crises, replay)
            page.render_table(replay.table, CRISIS_COLUMNS, height="content")
            page.add_notes(replay.notes)
    if len(portfolio.report.source.assets) > 1:
        _render_shock(page, portfolio)


def _choose_shock_kind(market: fm.Market, get_value: Callable[..., Any]) -> str:
    has_sectors = market.sectors is not None
    kinds = {key: name for key, name in SHOCK_BY.options.items() if key != "sector" or has_sectors}
    return str(get_value(replace(SHOCK_BY, options=kinds), prefix="shock."))


def _choose_shock_size(by: str, get_value: Callable[..., Any]) -> float:
    if by == "component":
        return float(get_value(_SHOCK_DEVIATIONS, prefix="shock."))
    return float(get_value(_SHOCK_PERCENT, prefix="shock.") / 100)


def _label_shock_targets(risk: fm.RiskDecomposition, by: str) -> dict[str, str]:
    """Label each target, with the default first: the largest holding, or the first of a kind."""
    names = list_shock_targets(risk, by)
    if by == "component":
        return {name: risk.label(name) for name in names[:MAX_NAMED_COMPONENTS]}
    largest = [str(risk.weights.abs().idxmax())] if by == "asset" else []
    return {name: name for name in [*largest, *names]}


def _add_shock_download(page: Page, portfolio: Portfolio) -> None:
    market, state = page.require_market(), get_query_state()
    by = _choose_shock_kind(market, get_control_value)
    size = _choose_shock_size(by, get_control_value)
    stored = state.values.get(state.get_scoped_key(f"shock.{by}"), [])

    def make_table() -> pd.DataFrame:
        risk = fm.decompose_risk(market, portfolio.current_weights)
        labels = _label_shock_targets(risk, by)
        target = next(name for name in [*stored, *labels] if name in labels)
        return fm.shock_portfolio(risk, target, size, by=by).table

    page.add_download("Shock", make_table, COLUMNS)


def _render_shock(page: Page, portfolio: Portfolio) -> None:
    st.subheader("Hypothetical shock", anchor=False)
    market, weights = page.require_market(), portfolio.current_weights
    # The Risk page's default call, so that the two pages share its result.
    options: dict[str, Any] = {"matrix": "covariance", "estimator": "sample"}
    components = page.run_queued("Decomposing", "components", fm.decompose_risk, market, **options)
    risk = page.run("risk", components.with_weights, weights)
    with page.make_control_row():
        by = _choose_shock_kind(market, render_control)
        labels = _label_shock_targets(risk, by)
        target = select_option(f"shock.{by}", SHOCK_BY.options[by], labels, width=300)
        size = _choose_shock_size(by, render_control)
    shock = page.run("shock", fm.shock_portfolio, risk, target, size, by=by)
    page.render_text(text.describe_shock(shock, market.period))
    page.render_chart(charts.plot_shock, shock)
    page.add_report_table("Hypothetical shock", shock, "table", COLUMNS)
