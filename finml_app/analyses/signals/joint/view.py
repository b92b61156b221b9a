"""The Double sort and Fama–MacBeth tabs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.signals.columns import JOINT_COLUMNS, make_quantile_columns
from finml_app.analyses.signals.joint import charts, text
from finml_app.analyses.signals.selection import Selection
from finml_app.analyses.signals.text import format_horizon
from finml_app.ui.controls import (
    get_control_value,
    get_stored_options,
    render_control,
    select_option,
    select_options,
)
from finml_app.ui.page import Page
from finml_core.methods import ChoiceParameter
from finml_core.signals.double_sort import GRID_SIZE, SORT_METHOD
from finml_core.signals.fama_macbeth import MAX_SIGNALS, SCALING

# Slopes in a signal's own units cannot share an axis or a number format.
_SCALING = replace(SCALING, options={key: SCALING.options[key] for key in ("rank", "z")})
_CONTROL_KEY, _REGRESSORS_KEY, _SORT_PREFIX = "control", "regressors", "double."


def _make_control_parameter(selection: Selection) -> ChoiceParameter:
    default = selection.list_default_others()[0]
    return ChoiceParameter(_CONTROL_KEY, "Control", default, selection.other_labels)


def _get_sort_options(get_value: Callable[..., Any]) -> dict[str, Any]:
    return {param.key: get_value(param, prefix=_SORT_PREFIX) for param in (SORT_METHOD, GRID_SIZE)}


def _get_regression_options(selection: Selection, scaling: str) -> dict[str, Any]:
    evaluation = selection.evaluation
    options = {"horizon": evaluation.horizon, "delay": evaluation.delay, "start": selection.start}
    return {key: value for key, value in options.items() if value} | {"scaling": scaling}


def render_double_sort(page: Page, selection: Selection) -> None:
    choice = _make_control_parameter(selection)
    with page.make_control_row():
        control = select_option(choice.key, choice.label, choice.options, choice.default, width=310)
        options = _get_sort_options(render_control)
    sort = page.run_queued(
        "Sorting", "double_sort", fm.double_sort_signal, selection.evaluation, control, **options
    )
    page.render_text(text.describe_double_sort(sort, format_horizon(selection.evaluation)))
    page.render_chart(charts.plot_double_sort, sort)
    page.render_table(sort.spreads, JOINT_COLUMNS)
    page.add_report_table("Double sort: high less low", sort, "spreads", JOINT_COLUMNS)
    page.add_notes(sort.notes)


def render_fama_macbeth(page: Page, selection: Selection) -> None:
    with page.make_control_row():
        names = select_options(
            _REGRESSORS_KEY,
            "Other signals",
            selection.other_labels,
            selection.list_default_others(),
            max_selections=MAX_SIGNALS - 1,
            width=620,
        )
        options = _get_regression_options(selection, render_control(_SCALING))
    signals = [selection.signal, *names]
    fit = page.run_queued(
        "Regressing", "fama_macbeth", fm.regress_fama_macbeth, selection.market, signals, **options
    )
    page.render_text(text.describe_fama_macbeth(fit))
    page.render_chart(charts.plot_slopes, fit)
    page.render_table(fit.table.drop(columns=["low", "high", "p_value"]), JOINT_COLUMNS)
    st.caption("Every asset has the same weight here, and each signal its original sign.")
    page.add_report_table("Fama–MacBeth regression", fit, "table", JOINT_COLUMNS)
    page.add_notes(fit.notes)


def add_downloads(page: Page, selection: Selection) -> None:
    """Offer both tabs' results for their stored controls, whichever tab is open."""
    sort_assets = partial(
        fm.double_sort_signal,
        selection.evaluation,
        get_control_value(_make_control_parameter(selection)),
        **_get_sort_options(get_control_value),
    )
    names = get_stored_options(_REGRESSORS_KEY, selection.other_labels)
    regress = partial(
        fm.regress_fama_macbeth,
        selection.market,
        [selection.signal, *(names or selection.list_default_others())],
        **_get_regression_options(selection, get_control_value(_SCALING)),
    )

    def make_sort_table() -> pd.DataFrame:
        sort = sort_assets()
        return sort.returns.rename(index=str).join(sort.spreads, how="right")

    page.add_download("Double sort", make_sort_table, make_quantile_columns(int(GRID_SIZE.high)))
    page.add_download("Fama–MacBeth regression", lambda: regress().table, JOINT_COLUMNS)
