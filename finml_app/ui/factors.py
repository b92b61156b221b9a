"""The choice of factors, and the factor regression tab that Portfolio and Signals share."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

import finml_core as fm
from finml_app.columns import OTHER_COLUMNS, Column
from finml_app.formatting import (
    escape_markdown,
    format_date,
    format_fixed,
    format_p_value,
    format_percent,
)
from finml_app.plotting import theme
from finml_app.plotting.theme import make_axis, make_date_axis, make_figure
from finml_app.plotting.traces import make_line
from finml_app.runtime.runner import Runner
from finml_app.ui.controls import (
    get_control_value,
    get_stored_options,
    render_control,
    select_options,
)
from finml_app.ui.page import Page
from finml_app.ui.uploads import render_uploader
from finml_core.data.calendar import get_period_name
from finml_core.formatting import format_count, format_list
from finml_core.methods import ChoiceParameter
from finml_core.portfolio.factors import MAX_FACTORS, ROLLING_WINDOW, list_factor_names
from finml_core.stats.inference import ALPHA

TEST_COLUMNS = {
    "standard_error": Column("Standard error", help="Allows for autocorrelation (HAC)."),
    "t": Column("t-statistic", "fixed"),
    "p_value": Column("p-value", "p_value"),
    "low": Column("95% interval, low"),
    "high": Column("95% interval, high"),
}
_COLUMNS = {
    "term": Column("Term", value_labels={"annual_alpha": "Annual alpha"}),
    "coefficient": Column("Coefficient", "significant", help="Alpha is a decimal: 0.01 is 1%."),
    "r_squared": Column("R²", "percent"),
    "n_periods": Column("Observations", "integer"),
    **TEST_COLUMNS,
    **{
        key: replace(TEST_COLUMNS[key], format="significant")
        for key in ("standard_error", "low", "high")
    },
}
_ROLLING_COLUMNS = {
    "date": Column("Date"),
    "alpha": Column("Alpha per period", "percent", 3),
    OTHER_COLUMNS: Column("", "fixed"),
}
_SOURCE = ChoiceParameter(
    "factors",
    "Factors",
    "market",
    {"market": "The market", "industries": "Fama–French (US, monthly)", "file": "My file"},
    "The market is the benchmark, or without one the average asset. The bundled Fama–French and "
    "momentum factors end in March 2017.",
)
FACTORS_ROLE, _PREFIX, _NAMES_KEY = "factors", "factors.", "factors.names"
_MAX_DESCRIBED_BETAS = 3
_REPORT_TITLE = "Alpha and factor exposures"


def render_factor_regression(
    page: Page, returns: pd.Series, *, is_excess: bool = False, risk_free: Any = 0.0
) -> None:
    """Render the choice of factors, and the regression of the logged ``returns`` on them.

    ``is_excess`` marks long-short returns, from which no risk-free rate is subtracted.
    ``risk_free`` is subtracted from the market; other factors bring their own RF column.
    """
    row = page.make_control_row()
    with row:
        source = render_control(_make_source_parameter(page), width=240)
    options: dict[str, Any] = {"subtract_risk_free": False} if is_excess else {}
    factors: Any
    if source == "market":
        market = page.require_market()
        page.add_notes([f"The market factor is {_describe_market_factor(market)}."])
        factors = page.run("factors", fm.compute_market_factor, market, risk_free=risk_free)
    else:
        is_file = source == "file"
        factors = _render_file(page) if is_file else page.run("factors", fm.load_sample, source)
        names = list_factor_names(factors)
        with row:
            options["names"] = select_options(
                _NAMES_KEY,
                "Regressors",
                names,
                names[:MAX_FACTORS],
                max_selections=MAX_FACTORS,
                width=420,
            )
    with row:
        if window := render_control(ROLLING_WINDOW, prefix=_PREFIX, width=150):
            options["window"] = window
    fit = page.run("exposures", fm.regress_on_factors, returns, factors, **options)
    page.render_text(describe_regression(fit))
    page.render_table(fit.summary[fit.table.columns], _COLUMNS)
    if len(fit.rolling) > 1:
        page.render_chart(plot_rolling_coefficients, fit)
    if source == "market":  # add_factor_downloads reports the other sources
        page.add_report_table(_REPORT_TITLE, fit, "summary", _COLUMNS)
    page.add_notes(fit.notes)


def add_factor_downloads(
    page: Page, returns: pd.Series, *, is_excess: bool = False, risk_free: Any = 0.0
) -> None:
    """Offer the results of ``render_factor_regression`` as downloads, whichever tab is open.

    A regression on named factors also enters the report.
    """
    try:
        # Another runner keeps this out of the page's Python code, unless it is reported.
        runner = page if page.report_builder else Runner(page.status)
        factors, names = load_factors(page, runner, risk_free)
    except fm.InputError:
        return  # the tab shows the error
    options: dict[str, Any] = {"subtract_risk_free": False} if is_excess else {}
    options["names"] = names
    if window := get_control_value(ROLLING_WINDOW, prefix=_PREFIX):
        options["window"] = window
    if page.report_builder and names:
        with suppress(fm.InputError):
            fit = page.run("exposures", fm.regress_on_factors, returns, factors, **options)
            page.add_report_table(_REPORT_TITLE, fit, "summary", _COLUMNS)
            page.add_notes(fit.notes)
    regress = partial(fm.regress_on_factors, returns, factors, **options)
    page.add_download("Factor regression", lambda: regress().summary, _COLUMNS)
    page.add_download("Rolling exposures", lambda: regress().rolling, _ROLLING_COLUMNS)


def load_factors(page: Page, runner: Runner, risk_free: Any = 0.0) -> tuple[Any, list[str] | None]:
    """Return the stored choice of factors, and its regressors (None for the market factor).

    Named factors are logged by ``runner``.
    """
    source = get_control_value(_make_source_parameter(page))
    if source == "market":
        market = page.require_market()
        if runner is page:
            return page.run("factors", fm.compute_market_factor, market, risk_free=risk_free), None
        return page.compute_cached(fm.compute_market_factor, market, risk_free=risk_free), None
    is_file = source == "file"
    factors = _read_file(page, runner) if is_file else runner.run("factors", fm.load_sample, source)
    names = list_factor_names(factors)
    return factors, (get_stored_options(_NAMES_KEY, names) or names)[:MAX_FACTORS]


def _make_source_parameter(page: Page) -> ChoiceParameter:
    if FACTORS_ROLE in page.dataset.annotations.files:
        return replace(_SOURCE, default="file")
    return replace(_SOURCE, default="industries") if page.dataset.key == "industries" else _SOURCE


def _describe_market_factor(market: fm.Market) -> str:
    if market.benchmark is None:
        return "the equal-weighted average of the assets"
    return f"the benchmark, {market.benchmark.name}"


def _read_file(page: Page, runner: Runner) -> fm.Market:
    if (upload := page.dataset.annotations.files.get(FACTORS_ROLE)) is None:
        raise fm.InputError("Give a file of factor returns, or choose other factors.")
    return upload.read(runner, "factors", fm.read_factors)


def _render_file(page: Page) -> fm.Market:
    """Render the uploader of factors, and return the file's logged returns."""
    files = page.dataset.annotations.files

    def remove_file() -> None:
        files.pop(FACTORS_ROLE, None)

    render_uploader(
        "factors_file",
        "Dates and a column of returns for each factor, in percent or decimals, with or without RF",
        partial(files.__setitem__, FACTORS_ROLE),
        reader=fm.read_factors,
    )
    factors = _read_file(page, page)
    span = (
        f"{factors.frequency}, {format_date(factors.dates[0])} to {format_date(factors.dates[-1])}"
    )
    description = " ".join([f"{files[FACTORS_ROLE].label}: {span}.", *factors.notes])
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(escape_markdown(description))
        st.button("Remove", key="remove_factors", on_click=remove_file)
    return factors


def describe_regression(fit: fm.FactorRegression) -> str:
    """State alpha with its interval, whether it is significant, and the largest exposures."""
    low, high = fit.summary.iloc[0][["low", "high"]]
    verdict = "more than noise" if fit.significant else "not distinguishable from zero"
    exposures = fit.table.iloc[1:]
    significant = exposures[exposures["p_value"] <= ALPHA]["coefficient"]
    largest = significant[significant.abs().nlargest(_MAX_DESCRIBED_BETAS).index]
    phrases = [f"{format_fixed(beta)} to {escape_markdown(name)}" for name, beta in largest.items()]
    if not phrases:
        exposure_text = "No exposure is significant."
    elif len(phrases) == 1:
        exposure_text = f"The significant exposure is {phrases[0]}."
    else:
        qualifier = "largest " if len(significant) > len(phrases) else ""
        exposure_text = f"The {qualifier}significant exposures are {format_list(phrases)}."
    dates, is_positive = fit.residuals.index, fit.significant and fit.annual_alpha > 0
    caveat = " If the assets are survivors, that inflates alpha." if is_positive else ""
    return (
        f"Alpha is **{format_percent(fit.annual_alpha, 1)}** a year (95% interval "
        f"{format_percent(low, 1)} to {format_percent(high, 1)}), which is **{verdict}** "
        f"({format_p_value(fit.p_value)}). {exposure_text} R² is "
        f"{format_percent(fit.r_squared)}, over "
        f"{format_count(len(dates), get_period_name(fit.periods_per_year))} from "
        f"{format_date(dates[0])} to {format_date(dates[-1])}.{caveat}"
    )


def plot_rolling_coefficients(fit: fm.FactorRegression) -> go.Figure:
    """Plot the rolling betas above the rolling annual alpha."""
    traces = [
        make_line(betas, name, theme.get_color(index))
        for index, (name, betas) in enumerate(fit.rolling.iloc[:, 1:].items())
    ]
    annual_alpha = fit.rolling.iloc[:, 0] * fit.periods_per_year
    traces.append(make_line(annual_alpha, "Alpha", theme.GREY, yaxis="y2", showlegend=False))
    return make_figure(
        traces,
        f"Rolling betas and alpha, {fit.window:,}-{get_period_name(fit.periods_per_year)} window",
        x=make_date_axis(anchor="y2"),
        y=make_axis("Beta", domain=[0.42, 1], hoverformat=".2f"),
        yaxis2=make_axis("Annual alpha", ".0%", domain=[0, 0.34]),
        legend=theme.LEGEND_BELOW,
        showlegend=True,
        hovermode="x unified",
    )
