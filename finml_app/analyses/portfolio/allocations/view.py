"""The Allocations and Estimators tabs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.portfolio.allocations import charts, text
from finml_app.analyses.portfolio.columns import (
    COLUMNS,
    METHOD_LABELS,
    METHOD_MATRIX,
    PERCENT_MATRIX,
)
from finml_app.analyses.portfolio.view import Portfolio
from finml_app.state.annotations import AssetAnnotations, WeightsSnapshot
from finml_app.state.query_params import get_query_state
from finml_app.state.session import get_session_data
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.label_files import select_user_weights
from finml_app.ui.page import Page
from finml_core.portfolio.allocators import ALLOCATIONS
from finml_core.portfolio.backtest import COST_BPS
from finml_core.portfolio.comparison import LONG_ONLY, MAX_WEIGHT
from finml_core.portfolio.covariance import COVARIANCE_FORECASTS
from finml_core.portfolio.walk import (
    MAX_ASSETS,
    REBALANCE_EVERY,
    WINDOW,
    choose_window,
)
from finml_core.risk.weights import WEIGHTING

_PREFIX = "walk."
_MAIN_PARAMETERS = (COVARIANCE_FORECASTS.choice, LONG_ONLY, MAX_WEIGHT)
_OTHER_PARAMETERS = (WINDOW, REBALANCE_EVERY, COST_BPS)
_ESTIMATORS_LONG_ONLY = replace(LONG_ONLY, key="estimators_long_only", default=False, help="")
_STATISTICS = [
    "annual_return",
    "annual_volatility",
    "sharpe_ratio",
    "max_drawdown",
    "annual_turnover",
]
_MIN_ROWS, _MAX_MONTHLY_ASSETS = 30, 250
_SECONDS_PER_CELL = 1e-8  # per date and pair of assets


def has_allocations(portfolio: Portfolio) -> bool:
    history = portfolio.history
    return len(history.investable_assets) > 1 and len(history.dates) >= _MIN_ROWS


def _get_walk_options(portfolio: Portfolio) -> dict[str, Any]:
    """Return the options of both walks. A short history gets a window of half its length.

    Each rebalance decomposes a covariance matrix, so a broad market rebalances quarterly.
    """
    history = portfolio.history
    options = {p.key: get_control_value(p, prefix=_PREFIX) for p in (WINDOW, REBALANCE_EVERY)}
    if not options["window"] and len(history.dates) < 1.5 * choose_window(history.periods_per_year):
        options["window"] = len(history.dates) // 2
    is_broad = len(history.assets) > _MAX_MONTHLY_ASSETS and history.frequency != "intraday"
    if is_broad and not options["rebalance_every"]:
        options["rebalance_every"] = max(round(history.periods_per_year / 4), 1)
    return {key: value for key, value in (options | {"start": portfolio.start}).items() if value}


def _get_allocation_options(portfolio: Portfolio) -> dict[str, Any]:
    options = {p.key: get_control_value(p, prefix=_PREFIX) for p in (*_MAIN_PARAMETERS, COST_BPS)}
    if isinstance(portfolio.weights, dict):
        options["weights"] = portfolio.weights
    return options | _get_walk_options(portfolio) | {"risk_free": portfolio.options["risk_free"]}


def _get_estimator_options(portfolio: Portfolio) -> dict[str, Any]:
    long_only = get_control_value(_ESTIMATORS_LONG_ONLY, prefix=_PREFIX)
    return {"long_only": long_only, **_get_walk_options(portfolio)}


def add_allocation_downloads(page: Page, portfolio: Portfolio) -> None:
    """Register downloads that run a walk on a click. An open tab replaces them with its result."""
    history = portfolio.history
    if len(history.assets) <= MAX_ASSETS:
        options = _get_allocation_options(portfolio)
        _add_comparison_downloads(page, cache(partial(fm.compare_allocations, history, **options)))
        options = _get_estimator_options(portfolio)
        _add_estimator_download(page, partial(fm.compare_estimators, history, **options))


def _add_comparison_downloads(page: Page, compare: Callable[[], fm.AllocationComparison]) -> None:
    def make_weight_history() -> pd.DataFrame:
        weights = {METHOD_LABELS[key]: frame for key, frame in compare().weights.items()}
        return pd.concat(weights, names=["method"])

    page.add_download("Allocation statistics", lambda: _join_tests(compare()), COLUMNS)
    page.add_download("Allocation returns", lambda: compare().returns, METHOD_MATRIX)
    page.add_download("Latest allocations", lambda: compare().current_weights, METHOD_MATRIX)
    page.add_download("Allocations by date", make_weight_history, PERCENT_MATRIX)


def _add_estimator_download(page: Page, compare: Callable[[], fm.AllocationComparison]) -> None:
    page.add_download("Estimators", lambda: _tabulate_estimators(compare()), COLUMNS)


def _join_tests(comparison: fm.AllocationComparison) -> pd.DataFrame:
    return comparison.statistics[_STATISTICS].join(comparison.tests).rename(index=METHOD_LABELS)


def _tabulate_estimators(comparison: fm.AllocationComparison) -> pd.DataFrame:
    keys = ["annual_volatility", "volatility_change", "volatility_p_value", "annual_turnover"]
    return _join_tests(comparison)[keys].sort_values("annual_volatility")


def _run_walk(
    page: Page, name: str, compare: Any, portfolio: Portfolio, options: dict[str, Any]
) -> fm.AllocationComparison:
    history = portfolio.history
    seconds = _SECONDS_PER_CELL * len(history.dates) * len(history.assets) ** 2
    comparison = page.run_fit("Walking forward", seconds, name, compare, history, **options)
    page.add_notes(comparison.notes)
    return comparison


def render_allocations(page: Page, portfolio: Portfolio) -> None:
    with page.make_control_row():
        for parameter in _MAIN_PARAMETERS:
            render_control(parameter, prefix=_PREFIX)
        with page.make_options_popover():
            for parameter in _OTHER_PARAMETERS:
                render_control(parameter, prefix=_PREFIX)
    options = _get_allocation_options(portfolio)
    comparison = _run_walk(page, "allocations", fm.compare_allocations, portfolio, options)
    page.render_text(text.describe_allocations(comparison))
    page.render_chart(charts.plot_allocation_growth, comparison)
    page.render_table(comparison.statistics[_STATISTICS], COLUMNS)
    st.caption(text.describe_walk(comparison, portfolio.history.period, options["cost_bps"]))
    page.render_text(text.summarize_allocation_tests(comparison).to_markdown())
    page.render_table(comparison.tests, COLUMNS)
    _render_adoption(page, portfolio, comparison)
    page.add_report_table("Allocations, out of sample", comparison, "statistics", COLUMNS)
    page.add_report_table("Differences from equal weights", comparison, "tests", COLUMNS)
    _add_comparison_downloads(page, lambda: comparison)


def _render_adoption(page: Page, portfolio: Portfolio, comparison: fm.AllocationComparison) -> None:
    annotations = page.dataset.annotations
    allocations = {
        key: {asset: float(w) for asset, w in comparison.current_weights[key].items() if w}
        for key in ALLOCATIONS
    }
    rule = portfolio.weights if isinstance(portfolio.weights, str) else None
    is_adopted = not rule and annotations.weights in allocations.values()
    # A second adoption keeps the first one's snapshot, so that Undo returns to the user's own.
    snapshot = (is_adopted and annotations.weights_snapshot) or WeightsSnapshot(
        {str(asset): float(w) for asset, w in portfolio.current_weights.items()},
        rule,
        annotations.weights,
    )
    with page.make_control_row():
        method = select_option(
            f"{_PREFIX}adopt",
            "Allocation",
            ALLOCATIONS.choice.options,
            "minimum_variance",
            width=240,
        )
        st.button(
            "Use these weights",
            type="primary",
            help="Overview, Risk and this page will show them as your weights.",
            disabled=not allocations[method]
            or (not rule and annotations.weights == allocations[method]),
            on_click=_adopt_weights,
            args=(annotations, allocations[method], snapshot),
        )
        if is_adopted and annotations.weights_snapshot:
            st.button(
                "Undo",
                icon=":material/undo:",
                on_click=_restore_weights,
                args=(annotations, snapshot),
            )
    if is_adopted:
        st.caption(
            "These are now your weights. They were fitted on the latest dates, so their own "
            "history has hindsight. The method's row above does not."
        )
        page.add_notes(["Your weights are an adopted allocation, so their history has hindsight."])
    page.render_chart(charts.plot_current_weights, comparison, method)


def _adopt_weights(
    annotations: AssetAnnotations, weights: dict[str, float], snapshot: WeightsSnapshot
) -> None:
    annotations.weights, annotations.weights_snapshot = weights, snapshot
    get_session_data().grid_version += 1
    select_user_weights()


def _restore_weights(annotations: AssetAnnotations, snapshot: WeightsSnapshot) -> None:
    annotations.weights, annotations.weights_snapshot = snapshot.custom_weights, None
    get_session_data().grid_version += 1
    if snapshot.rule:
        get_query_state().set_value(WEIGHTING.key, [snapshot.rule])


def render_estimators(page: Page, portfolio: Portfolio) -> None:
    with page.make_control_row():
        for parameter in (WINDOW, REBALANCE_EVERY, _ESTIMATORS_LONG_ONLY):
            render_control(parameter, prefix=_PREFIX)
    options = _get_estimator_options(portfolio)
    comparison = _run_walk(page, "estimators", fm.compare_estimators, portfolio, options)
    page.render_text(text.describe_estimators(comparison))
    page.render_chart(charts.plot_estimator_volatility, comparison)
    page.render_table(_tabulate_estimators(comparison), COLUMNS)
    st.caption(text.describe_walk(comparison, portfolio.history.period, 0))
    page.add_report_table("Minimum variance by estimator", comparison, "statistics", COLUMNS)
    _add_estimator_download(page, lambda: comparison)
