"""The Regimes page's controls, main chart, tabs and downloads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.regimes import charts, text
from finml_app.analyses.regimes.columns import (
    LIKELIHOOD_COLUMNS,
    LOSS_COLUMNS,
    TRANSITION_COLUMNS,
    get_regime_columns,
)
from finml_app.formatting import SignificanceSummary
from finml_app.ui.controls import render_control, render_method_options, select_method
from finml_app.ui.page import Page
from finml_app.ui.portfolio import choose_weights
from finml_app.ui.regime_split import SPLIT_COLUMNS, render_split
from finml_core.methods import ChoiceParameter
from finml_core.regimes.methods import N_REGIMES, REGIME_METHODS
from finml_core.regimes.significance import MIN_FORECASTS, compare_volatility_forecasts

type Tabs = dict[str, tuple[str, Callable[[], None]]]

_MAX_TABLE_ROWS = 1000
_FIGURE = ChoiceParameter(
    "figure",
    "Show",
    "annual_volatility",
    {"annual_volatility": "Volatility", "annual_return": "Mean"},
)
_BY = ChoiceParameter("by", "Of", "asset", {"asset": "Assets", "sector": "Sectors"})


def select_method_options(market: fm.Market) -> dict[str, Any]:
    """Render the method's controls, and return the non-default arguments of ``detect_regimes``."""
    keys = [
        key
        for key, spec in REGIME_METHODS.items()
        if not (spec.is_trend_rule and market.kind == "levels")
    ]
    method = select_method(REGIME_METHODS, keys)
    options = {} if method.key == REGIME_METHODS.choice.default else {"method": method.key}
    if not method.is_trend_rule and (n_regimes := render_control(N_REGIMES)):
        options["n_regimes"] = n_regimes
    return options | render_method_options(method)


def render_overview(
    page: Page, regimes: fm.Regimes, profile: fm.RegimeProfile
) -> fm.RegimeDelays | None:
    """Render the answer and the main chart. Return the delays, if there are real-time labels."""
    chart_slot, delays = st.empty(), None
    if regimes.has_online_labels:
        if not page.is_cached(fm.measure_regime_delays, regimes):
            with chart_slot:
                page.render_preview_chart(charts.plot_regimes, regimes, profile, has_online=False)
        delays = page.run_queued(
            "Refitting on the past", "delays", fm.measure_regime_delays, regimes
        )
    page.render_answer(text.format_current_regime(regimes, delays))
    with chart_slot:
        page.render_chart(charts.plot_regimes, regimes, profile, has_online=delays is not None)
    if regimes.market.kind == "levels" and len(regimes.market.assets) > 1:
        page.add_notes([text.describe_level_line(profile)])
    return delays


def assess_regimes(page: Page, regimes: fm.Regimes) -> SignificanceSummary:
    check = page.run_queued("Reordering the dates", "check", fm.check_regimes, regimes)
    page.add_notes(check.notes)
    return text.summarize_check(check)


def build_tabs(
    page: Page, regimes: fm.Regimes, profile: fm.RegimeProfile, delays: fm.RegimeDelays | None
) -> Tabs:
    """Return the tabs that the data can serve, but for the portfolio's."""
    tabs: Tabs = {
        "differences": ("What differs", partial(_render_differences, page, regimes, profile))
    }
    if delays is not None:
        tabs["real_time"] = ("Real time", partial(_render_delays, page, regimes, delays))
    tabs["transitions"] = ("Transitions", partial(_render_transitions, page, regimes, profile))
    tabs["map"] = (
        "Map of dates",
        lambda: page.render_chart(charts.plot_date_map, regimes, profile),
    )
    if _has_forecasts(regimes):
        tabs["forecast"] = ("Volatility forecast", partial(_render_forecast, page, regimes))
    if regimes.held_out_log_likelihood is not None:
        tabs["selection"] = ("Number of regimes", partial(_render_selection, page, regimes))
    return tabs


def add_tables(
    page: Page, regimes: fm.Regimes, profile: fm.RegimeProfile, delays: fm.RegimeDelays | None
) -> None:
    """Register the report's tables and the downloads, whichever tab is open."""
    columns = get_regime_columns(regimes)
    page.add_download(
        "Regimes by date", lambda: regimes.history.assign(growth=profile.growth), columns
    )
    tables = [
        ("Summary by regime", profile, "summary", columns),
        ("Transition matrix", profile, "transitions", TRANSITION_COLUMNS),
        ("Spells", regimes, "spells", columns),
        ("Assets by regime", profile, "assets", columns),
        ("Sectors by regime", profile, "sectors", columns),
        ("Detection delays", delays, "changes", columns),
        ("False alarms", delays, "false_alarms", columns),
        ("Held-out likelihood", regimes, "held_out_log_likelihood", LIKELIHOOD_COLUMNS),
    ]
    for title, result, attribute, table_columns in tables:
        if (table := getattr(result, attribute, None)) is not None:
            page.add_report_table(title, result, attribute, table_columns)
            page.add_download(title, partial(pd.DataFrame, table), table_columns)
    page.add_download("Map of dates", lambda: profile.features, columns)
    if _has_forecasts(regimes):
        page.add_download("Volatility forecast losses", partial(_get_losses, regimes), LOSS_COLUMNS)


def build_portfolio_tab(page: Page, regimes: fm.Regimes, options_container: Any) -> Tabs:
    """Render the weights' control and register their downloads. Levels have no portfolio."""
    market = page.require_market()
    if market.kind == "levels":
        return {}
    weights: Any = None
    if len(market.assets) > 1:
        with options_container, page.make_options_popover():
            weights = choose_weights(page)

    def get_returns() -> pd.Series:
        return fm.evaluate_portfolio(market, weights).returns

    page.add_download(
        "Portfolio by regime in hindsight",
        lambda: fm.describe_returns_by_regime(get_returns(), regimes),
        SPLIT_COLUMNS,
    )
    if _has_forecasts(regimes):
        page.add_download(
            "Portfolio returns by real-time regime",
            lambda: fm.split_by_regime(get_returns(), regimes).returns,
            SPLIT_COLUMNS,
        )
    return {"portfolio": ("Portfolio", partial(_render_portfolio, page, regimes, weights))}


def _has_forecasts(regimes: fm.Regimes) -> bool:
    return regimes.has_online_labels and regimes.online.volatility.gt(0).sum() > MIN_FORECASTS


def _get_losses(regimes: fm.Regimes) -> pd.DataFrame:
    test = compare_volatility_forecasts(regimes)
    return pd.DataFrame() if test is None else test.losses


def _render_differences(page: Page, regimes: fm.Regimes, profile: fm.RegimeProfile) -> None:
    page.render_text(text.describe_differences(regimes, profile))
    summary = profile.summary.drop(columns=["spells", "expected_duration"])
    page.render_table(summary.dropna(axis=1, how="all"), get_regime_columns(regimes))
    if len(regimes.market.assets) > 1:
        with page.make_control_row():
            figure = render_control(_FIGURE)
            by = "asset" if profile.sectors is None else render_control(_BY)
        page.render_chart(charts.plot_figures_by_regime, regimes, profile, by, figure)


def _render_delays(page: Page, regimes: fm.Regimes, delays: fm.RegimeDelays) -> None:
    page.render_text(text.describe_delays(regimes, delays))
    page.render_chart(charts.plot_probabilities, regimes)
    if len(delays.changes):
        _render_latest_first(page, regimes, delays.changes)
    if len(delays.false_alarms):
        st.markdown("**False alarms**")
        _render_latest_first(page, regimes, delays.false_alarms)


def _render_transitions(page: Page, regimes: fm.Regimes, profile: fm.RegimeProfile) -> None:
    page.render_text(text.describe_durations(regimes))
    left, right = st.columns(2, gap="medium", vertical_alignment="center")
    with left:
        page.render_chart(charts.plot_transitions, profile)
    with right:
        durations = profile.summary[["spells", "expected_duration"]]
        page.render_table(durations, get_regime_columns(regimes))
    _render_latest_first(page, regimes, regimes.spells)


def _render_latest_first(page: Page, regimes: fm.Regimes, table: pd.DataFrame) -> None:
    columns, flat = get_regime_columns(regimes), table.iloc[::-1].reset_index()
    page.render_table(flat, columns, max_rows=_MAX_TABLE_ROWS, hide_index=True)


def _render_forecast(page: Page, regimes: fm.Regimes) -> None:
    check = page.run_queued("Reordering the dates", "check", fm.check_regimes, regimes)
    st.markdown(
        f"The real-time regimes forecast the variance of the index's next {regimes.market.period} "
        f"from what followed them before. {text.format_volatility_verdict(check)}"
    )
    if check.volatility is not None:
        test = page.call_log.get_attribute(check, "volatility")
        page.render_chart(charts.plot_forecast_gains, test)


def _render_selection(page: Page, regimes: fm.Regimes) -> None:
    page.render_text(text.describe_selection(regimes))
    log_likelihood = page.call_log.get_attribute(regimes, "held_out_log_likelihood")
    page.render_chart(charts.plot_held_out_likelihood, regimes, log_likelihood)


def _render_portfolio(page: Page, regimes: fm.Regimes, weights: Any) -> None:
    report = page.run("report", fm.evaluate_portfolio, page.require_market(), weights)
    returns = page.call_log.get_attribute(report, "returns")
    if _has_forecasts(regimes):
        render_split(page, page.run("split", fm.split_by_regime, returns, regimes))
    st.markdown("**In hindsight**, within each regime. Nobody could have timed these.")
    page.render_table(
        page.run("hindsight", fm.describe_returns_by_regime, returns, regimes), SPLIT_COLUMNS
    )
    if weights is not None:
        st.caption("The portfolio is rebalanced every period. More options sets its weights.")
    page.add_notes(report.notes)
