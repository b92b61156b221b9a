"""The Portfolio page's controls, and its Performance, Rolling and Attribution tabs."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.portfolio import charts, text
from finml_app.analyses.portfolio.columns import COLUMNS, PERCENT_MATRIX
from finml_app.formatting import SignificanceSummary
from finml_app.ui.controls import get_control_value, render_control
from finml_app.ui.page import Page
from finml_app.ui.portfolio import choose_risk_free, choose_weights
from finml_core.explore.performance import has_only_survivors
from finml_core.portfolio.backtest import COST_BPS, require_investable
from finml_core.portfolio.history import ROLLING_WINDOW, choose_window
from finml_core.portfolio.targets import REBALANCE

_COST_BPS = replace(COST_BPS, default=0.0)
_MAX_DRAWDOWNS = 5
_ALL_ROWS = 10**9
_METRICS = (
    (
        "annual_return",
        "annual_volatility",
        "max_drawdown",
        "sharpe_ratio",
        "sortino_ratio",
        "calmar_ratio",
    ),
    (
        "value_at_risk_99",
        "expected_shortfall_975",
        "annual_turnover",
        "beta",
        "tracking_error",
        "information_ratio",
    ),
)


@dataclass(frozen=True)
class Portfolio:
    """The page's logged inputs and result.

    Attributes
    ----------
    report
        Of the selected dates.
    weights
        A rule or the user's holdings.
    options
        The other arguments of ``evaluate_portfolio``.
    current_weights
        ``report.weights``.
    history, start
        The selection with all earlier rows, and its first selected date if there are any.
    """

    report: fm.PortfolioReport
    weights: str | dict[str, float]
    options: dict[str, Any]
    current_weights: pd.Series
    history: fm.Market
    start: str | None


def choose_portfolio(page: Page) -> Portfolio:
    """Render the page's controls, and evaluate the portfolio that they describe."""
    market = require_investable(page.require_market(), "This page")
    with page.make_control_row():
        weights = choose_weights(page) if len(market.assets) > 1 else "equal"
        options = {"rebalance": render_control(REBALANCE), "cost_bps": render_control(_COST_BPS)}
        with page.make_options_popover():
            options["risk_free"] = choose_risk_free(page)
    report = page.run("report", fm.evaluate_portfolio, market, weights, **options)
    current_weights = page.call_log.get_attribute(report, "weights")
    return Portfolio(report, weights, options, current_weights, *page.get_history(_ALL_ROWS))


def assess_performance(page: Page, report: fm.PortfolioReport) -> SignificanceSummary:
    """Return the page's verdict, with the same check for survivors as on Overview."""
    market = page.require_market()
    is_biased = len(market.assets) > 1 and page.compute_cached(has_only_survivors, market)
    return text.summarize_performance_tests(report, has_only_survivors=is_biased)


def _get_default_window(report: fm.PortfolioReport) -> int:
    """Return the default rolling window, or half of a shorter history."""
    return max(min(choose_window(report.market), len(report.returns) // 2), int(ROLLING_WINDOW.low))


def add_performance_exports(page: Page, report: fm.PortfolioReport) -> None:
    """Register the report tables and downloads of the three performance tabs."""
    window = get_control_value(ROLLING_WINDOW, prefix="rolling.") or _get_default_window(report)
    page.add_report_table("Performance", report, "summary", COLUMNS)
    page.add_report_table("The deepest drawdowns", report, "worst_drawdowns", COLUMNS)
    page.add_report_table("Contributions to the total return", report, "contributions", COLUMNS)
    page.add_download("Statistics", lambda: report.summary, COLUMNS)
    page.add_download("Returns and growth", lambda: report.table, COLUMNS)
    page.add_download("Drawdowns", lambda: report.worst_drawdowns, COLUMNS)
    page.add_download("Monthly returns", lambda: report.monthly_returns, PERCENT_MATRIX)
    page.add_download("Contributions", lambda: report.contributions, COLUMNS)
    if window <= len(report.excess_returns):
        page.add_download(
            "Rolling statistics", lambda: report.compute_rolling_statistics(window), COLUMNS
        )
    page.add_notes(report.notes)


def render_performance(page: Page, report: fm.PortfolioReport) -> None:
    summary = report.summary
    for keys in _METRICS:
        shown = [key for key in keys if key in summary]
        for container, key in zip(st.columns(len(keys)), shown, strict=False):
            column = COLUMNS[key]
            value, *benchmark = column.format_cells(summary[key])
            container.metric(
                column.label,
                value or "n/a",
                f"Benchmark {benchmark[0]}" if any(benchmark) else None,
                delta_color="off",
                delta_arrow="off",
                help=column.help or None,
            )
    page.render_text(text.describe_worst_drawdown(report))
    if len(report.worst_drawdowns):
        page.render_table(report.worst_drawdowns, COLUMNS, max_rows=_MAX_DRAWDOWNS)
    page.render_chart(charts.plot_monthly_returns, report)


def render_rolling(page: Page, report: fm.PortfolioReport) -> None:
    window = render_control(ROLLING_WINDOW, prefix="rolling.") or _get_default_window(report)
    statistics = page.run("rolling", report.compute_rolling_statistics, window)
    label = f"{window:,}-{report.market.period}"
    page.render_chart(charts.plot_rolling_statistics, statistics, label)


def render_attribution(page: Page, report: fm.PortfolioReport) -> None:
    page.render_text(text.describe_contributions(report))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        page.render_chart(charts.plot_contributions, report)
    with right:
        page.render_table(report.contributions, COLUMNS)
