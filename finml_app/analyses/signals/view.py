"""The Signals page's verdict, downloads, and tabs on one signal."""

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.signals import charts, text
from finml_app.analyses.signals.columns import (
    CHECK_COLUMNS,
    COLUMNS,
    COUNT_COLUMNS,
    COUNT_LABELS,
    QUANTILE_COLUMNS,
    SECTOR_COLUMNS,
    WEIGHT_COLUMNS,
    make_quantile_columns,
)
from finml_app.analyses.signals.selection import Selection, has_sectors
from finml_app.formatting import SignificanceSummary
from finml_app.ui.factors import render_factor_regression
from finml_app.ui.page import Page

_SAMPLES_WITHOUT_DELISTINGS = ("industries", "simulated")  # portfolios, and assets that cannot fail
_STATISTICS = ["mean_return", "annual_return", "annual_volatility", "sharpe_ratio", "max_drawdown"]


def assess_signal(page: Page, selection: Selection, check: fm.SignalCheck) -> SignificanceSummary:
    if selection.n_trials < selection.counted_trials:
        page.add_notes(
            [
                f"The verdict uses your count of variants, {selection.n_trials:,}. "
                f"{selection.counted_trials:,} have been opened on this data set."
            ]
        )
    can_have_delistings = page.dataset.key not in _SAMPLES_WITHOUT_DELISTINGS
    return text.summarize_check(check, can_have_delistings=can_have_delistings)


def add_exports(page: Page, selection: Selection, check: fm.SignalCheck) -> None:
    """Register the report tables and downloads that do not depend on a tab's controls."""
    evaluation = selection.evaluation
    page.add_report_table("Long-short performance", evaluation, "statistics", COLUMNS)
    page.add_report_table("Sharpe ratio before costs, and its tests", check, "table", CHECK_COLUMNS)
    if page.report_builder:
        quantiles = page.run("quantiles", fm.summarize_quantiles, evaluation)
        page.add_report_table("Mean return by quantile", quantiles, columns=QUANTILE_COLUMNS)
    page.add_download(
        "Mean return by quantile", lambda: fm.summarize_quantiles(evaluation), QUANTILE_COLUMNS
    )
    page.add_download("Latest ranking", lambda: fm.rank_latest_signal(evaluation), COLUMNS)
    page.add_download(
        "Long-short returns",
        lambda: pd.concat(
            [evaluation.returns, evaluation.leg_returns, evaluation.turnover], axis=1
        ),
        COLUMNS,
    )
    page.add_download("Performance", lambda: evaluation.statistics, COLUMNS)
    page.add_download("Significance", lambda: check.table, CHECK_COLUMNS)
    page.add_download(
        "Quantile returns by date",
        evaluation.quantile_returns_by_date.copy,
        make_quantile_columns(evaluation.n_quantiles),
    )
    page.add_download("Weights", lambda: evaluation.weights, WEIGHT_COLUMNS)
    page.add_download("Rank IC", evaluation.rank_ic.to_frame, COLUMNS)
    page.add_download("IC decay", lambda: fm.compute_ic_decay(evaluation), COLUMNS)
    page.add_download("Returns by cost", lambda: fm.compare_signal_costs(evaluation), COLUMNS)
    page.add_download("Results by year", lambda: fm.split_signal_by_year(evaluation), COLUMNS)
    if has_sectors(selection.market):
        page.add_download(
            "Results by sector", lambda: fm.split_signal_by_sector(evaluation), SECTOR_COLUMNS
        )


def render_rank_ic(page: Page, evaluation: fm.SignalEvaluation) -> None:
    page.render_text(text.describe_rank_ic(evaluation))
    page.render_chart(charts.plot_rank_ic, evaluation)
    decay = page.run_queued("Measuring the decay", "decay", fm.compute_ic_decay, evaluation)
    for column, measure in zip(st.columns(2, gap="medium"), ("horizon", "delay"), strict=True):
        with column:
            page.render_chart(charts.plot_ic_decay, decay, measure, evaluation.sample.market.period)
    page.add_report_table("Rank IC by horizon and delay", decay, columns=COLUMNS)


def render_quantiles(page: Page, evaluation: fm.SignalEvaluation) -> None:
    quantiles = page.run("quantiles", fm.summarize_quantiles, evaluation)
    page.render_text(text.describe_quantiles(quantiles, evaluation))
    page.render_table(quantiles, QUANTILE_COLUMNS, height="content")


def render_costs(page: Page, evaluation: fm.SignalEvaluation) -> None:
    page.render_text(text.describe_costs(evaluation))
    page.render_table(evaluation.statistics[_STATISTICS], COLUMNS)
    left, right = st.columns(2, gap="medium")
    with left:
        page.render_chart(charts.plot_costs, page.run("costs", fm.compare_signal_costs, evaluation))
    with right:
        page.render_chart(charts.plot_turnover, evaluation)


def render_years(page: Page, evaluation: fm.SignalEvaluation) -> None:
    years = page.run("years", fm.split_signal_by_year, evaluation)
    page.render_text(text.describe_years(years))
    page.render_chart(charts.plot_years, years)
    page.render_table(years.rename(index=str), COLUMNS)
    page.add_report_table("Results by year", years, columns=COLUMNS)


def render_sectors(page: Page, evaluation: fm.SignalEvaluation) -> None:
    sectors = page.run_queued("Testing sectors", "sectors", fm.split_signal_by_sector, evaluation)
    page.render_text(text.describe_sectors(sectors))
    page.render_chart(charts.plot_sectors, sectors)
    page.render_table(sectors, SECTOR_COLUMNS)
    page.add_report_table("Results by sector", sectors, columns=SECTOR_COLUMNS)


def render_alpha(page: Page, returns: pd.Series) -> None:
    render_factor_regression(page, returns, is_excess=True)
    st.caption("The regression is of the long-short return before costs.")


def render_ranking(page: Page, evaluation: fm.SignalEvaluation) -> None:
    ranking = page.run("ranking", fm.rank_latest_signal, evaluation)
    page.render_text(text.describe_ranking(ranking))
    page.render_table(ranking.drop(columns="date"), COLUMNS)
    page.add_report_table("Latest ranking", ranking, columns=COLUMNS)


def render_coverage(page: Page, evaluation: fm.SignalEvaluation) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        page.render_chart(charts.plot_coverage, evaluation)
    with right:
        page.render_table(evaluation.counts.rename(index=COUNT_LABELS).to_frame(), COUNT_COLUMNS)
