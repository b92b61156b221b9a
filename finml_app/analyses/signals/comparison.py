"""The Compare tab: several signals side by side, each sorted with the page's options."""

from functools import partial

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.signals.columns import COMPARISON_COLUMNS
from finml_app.analyses.signals.selection import Selection, count_trial
from finml_app.analyses.signals.text import describe_comparison
from finml_app.runtime.runner import Runner
from finml_app.state.query_params import get_query_state
from finml_app.ui.controls import get_stored_options, select_options
from finml_app.ui.factors import load_factors
from finml_app.ui.page import Page

_KEY = "compared"
_MAX_SIGNALS = 12
_MAX_TOTAL_CELLS = 80_000_000  # each signal's result holds two dates × assets arrays


def _get_max_count(selection: Selection) -> int:
    """Return how many other signals can be compared with the selected one."""
    return max(min(_MAX_TOTAL_CELLS // selection.market.frame.size, _MAX_SIGNALS) - 1, 1)


def render_comparison(page: Page, selection: Selection) -> None:
    max_count = _get_max_count(selection)
    names = select_options(
        _KEY,
        "Other signals",
        selection.other_labels,
        selection.list_default_others()[:max_count],
        max_selections=max_count,
    )
    evaluations, trial_count = [selection.evaluation], selection.counted_trials
    options = selection.sort_options
    is_in_link = selection.is_from_link and get_query_state().changed_widget_key is None
    for name in names:
        evaluation = page.run_queued(
            "Sorting the assets", "other", fm.evaluate_signal, selection.market, name, **options
        )
        evaluations.append(evaluation)
        trial_count = count_trial(page, name, evaluation, options, is_in_link=is_in_link)
    if trial_count > selection.counted_trials:
        st.rerun()  # the verdict above must allow for these variants too
    factors, factor_names = load_factors(page, page)
    table = page.run(
        "comparison",
        fm.compare_signals,
        evaluations,
        factors=factors,
        names=factor_names,
        n_trials=selection.n_trials,
    )
    page.render_text(describe_comparison(table, factor_names))
    shown = table.drop(columns=["first_date", "n_trials", "significant"])
    page.render_table(shown, COMPARISON_COLUMNS, height="content")
    page.add_report_table("Signals compared", table, columns=COMPARISON_COLUMNS)


def add_comparison_download(page: Page, selection: Selection) -> None:
    """Offer the tab's table for its stored controls, whichever tab is open."""
    names = get_stored_options(_KEY, selection.other_labels) or selection.list_default_others()
    evaluate = partial(fm.evaluate_signal, selection.market, **selection.sort_options)
    try:
        factors, factor_names = load_factors(page, Runner(page.status))
    except fm.InputError:
        return  # the tab shows the error

    def make_table() -> pd.DataFrame:
        evaluations = [selection.evaluation, *map(evaluate, names[: _get_max_count(selection)])]
        return fm.compare_signals(
            evaluations, factors=factors, names=factor_names, n_trials=selection.n_trials
        )

    page.add_download("Signals compared", make_table, COMPARISON_COLUMNS)
