"""The Overview page's portfolio, its table of assets and its links to the other pages."""

import numpy as np
import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.overview import charts, text
from finml_app.analyses.overview.columns import get_asset_columns
from finml_app.formatting import SignificanceSummary
from finml_app.page_registry import PAGES
from finml_app.ui.page import Page
from finml_app.ui.portfolio import choose_risk_free, choose_weights
from finml_core.risk.weights import WEIGHTING

_SPARKLINE_POINTS = 60


def render_levels(page: Page, market: fm.Market, performance: fm.Performance) -> None:
    page.render_answer(text.format_levels_summary(performance))
    page.render_chart(charts.plot_levels, performance)
    page.render_significance(
        lambda: text.summarize_growth_check(page.run("check", fm.check_growth, market))
    )


def render_portfolio(page: Page, market: fm.Market, performance: fm.Performance) -> None:
    with page.header_actions:
        warnings, popover = st.container(width="content"), page.make_options_popover()
    with popover:
        weights, risk_free = choose_weights(page, warnings), choose_risk_free(page)
    label = WEIGHTING.options[weights] if isinstance(weights, str) else text.USER_PORTFOLIO
    portfolio = page.run("portfolio", fm.evaluate_portfolio, market, weights, risk_free)
    page.render_answer(text.format_portfolio_summary(performance, portfolio, label))
    page.render_chart(charts.plot_growth, performance, portfolio, label)
    page.add_notes(portfolio.notes)

    def assess_growth() -> SignificanceSummary:
        own_market = page.call_log.get_attribute(portfolio, "market")
        check = page.run("check", fm.check_growth, market, portfolio=own_market)
        return text.summarize_growth_check(check)

    page.render_significance(assess_growth)


def render_assets_tab(page: Page, performance: fm.Performance) -> None:
    page.render_table(
        page.compute_cached(_build_asset_table, performance),
        get_asset_columns(performance),
        column_config={
            "path": st.column_config.LineChartColumn("Path", width="medium", color="blue")
        },
    )


def add_asset_report_table(page: Page, performance: fm.Performance) -> None:
    """Add the assets to the report, best first as in the grid."""
    if page.report_builder:
        table = page.call_log.get_attribute(performance, "table")
        ranked = page.run("ranked", table.sort_values, "annual_return", ascending=False)
        page.add_report_table("Return and risk", ranked, columns=get_asset_columns(performance))


def render_page_links() -> None:
    st.subheader("Go deeper", anchor=False)
    with st.grid(3, border=True, gap="xsmall"):
        for info in list(PAGES.values())[1:]:
            with st.container(gap=None):
                st.page_link(info.script, label=f"**{info.name}**", icon=info.icon)
                st.caption(info.question or "The methods, live, for a classroom.")


def _build_asset_table(performance: fm.Performance) -> pd.DataFrame:
    """Return the annual figures, best first, with each asset's sector and a sparkline."""
    rows = np.linspace(0, len(performance.growth) - 1, _SPARKLINE_POINTS).astype(int)
    paths = performance.growth.ffill().to_numpy()[rows].T
    table = performance.table.drop(columns=["final_value", "first_date"])
    table.insert(0, "path", [path[~np.isnan(path)].tolist() for path in paths])
    if performance.sectors is not None:
        table.insert(0, "sector", performance.sectors.astype(str))
    return table.sort_values("annual_return", ascending=False).rename_axis("asset")
