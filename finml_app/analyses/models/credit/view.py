"""The gains and lift tab, and the scorecard tab."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

import finml_core as fm
from finml_app.analyses.models import controls
from finml_app.analyses.models.credit import charts, columns, text
from finml_app.analyses.models.scoring.columns import get_score_columns
from finml_app.analyses.models.trained import find_rows_to_score, render_skill_warning
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page
from finml_core.models.credit.scorecard import BASE_ODDS, BASE_POINTS, DOUBLING_POINTS
from finml_core.models.predict import index_by_identifier

_PREFIX = "points."
_SCALE_PARAMETERS = (BASE_POINTS, BASE_ODDS, DOUBLING_POINTS)


def make_tabs(
    page: Page, comparison: fm.ModelComparison
) -> dict[str, tuple[str, Callable[[], None]]]:
    """Make the tabs that apply to a table with classes, and add their downloads."""
    task = comparison.task
    if task.kind != "table" or not task.classes or comparison.best_model is None:
        return {}
    model = get_control_value(controls.make_model_choice(comparison))
    event = get_control_value(controls.make_event_choice(comparison))
    page.add_download(
        "Gains and lift",
        lambda: fm.tabulate_gains(comparison, model, event=event).table,
        columns.GAINS,
    )
    tabs: dict[str, tuple[str, Callable[[], None]]] = {
        "gains": ("Gains and lift", partial(_render_gains, page, comparison))
    }
    if len(task.classes) == 2 and len(task.text_columns) < task.features.shape[1]:
        _add_scorecard_downloads(page, comparison)
        tabs["scorecard"] = ("Scorecard", partial(_render_scorecard, page, comparison))
    return tabs


def _render_gains(page: Page, comparison: fm.ModelComparison) -> None:
    options = {}
    with page.make_control_row():
        choice = controls.make_model_choice(comparison)
        model = select_option(choice.key, choice.label, choice.options, choice.default, width=240)
        if len(comparison.task.classes or ()) > 2:
            choice = controls.make_event_choice(comparison)
            options["event"] = select_option(
                choice.key, choice.label, choice.options, choice.default
            )
    gains = page.run("gains", fm.tabulate_gains, comparison, model, **options)
    render_skill_warning(comparison, model)
    page.render_text(text.summarize_gains(gains))
    for column, plot in zip(st.columns(2), (charts.plot_gains, charts.plot_lift), strict=True):
        with column:
            page.render_chart(plot, gains)
    page.render_table(gains.table, columns.GAINS)


def _find_scorecard_fit(comparison: fm.ModelComparison) -> fm.ModelFit | None:
    fits = (comparison.fits[key] for key in comparison.ranked_models)
    return next((fit for fit in fits if fit.model == "scorecard"), None)


def _get_model_options(comparison: fm.ModelComparison) -> dict[str, Any]:
    """Return the columns and the binning options of the comparison's scorecard, if it has one."""
    fit = _find_scorecard_fit(comparison)
    return {key: value for key, value in (fit.options if fit else {}).items() if key != "search"}


def _add_scorecard_downloads(page: Page, comparison: fm.ModelComparison) -> None:
    task, costs = comparison.task, controls.get_costs(comparison)
    scale = {param.key: get_control_value(param, prefix=_PREFIX) for param in _SCALE_PARAMETERS}
    build = partial(fm.build_scorecard, task, **scale, **_get_model_options(comparison))
    page.add_download("Scorecard", lambda: build().table, columns.SCORECARD)
    page.add_download("Information value", lambda: build().features, columns.SCORECARD)
    if (rows := find_rows_to_score(page, comparison)) is not None:
        page.add_download(
            "Points of the new rows",
            lambda: index_by_identifier(task, build().score_rows(rows, **costs)),
            get_score_columns(task),
        )


def _render_scorecard(page: Page, comparison: fm.ModelComparison) -> None:
    task, control_row = page.call_log.get_attribute(comparison, "task"), page.make_control_row()
    with control_row:
        scale = {p.key: render_control(p, prefix=_PREFIX, width=180) for p in _SCALE_PARAMETERS}
    options = _get_model_options(comparison)
    scorecard = page.run_queued(
        "Binning", "scorecard", fm.build_scorecard, task, **scale, **options
    )
    with control_row:
        feature = select_option(f"{_PREFIX}feature", "Feature", scorecard.features.index, width=260)
    if (fit := _find_scorecard_fit(comparison)) is None:
        models = ["scorecard", "logistic"]
        comparison = page.run_queued("Validating", "validation", fm.compare_models, task, models)
        page.add_notes(["To change the scorecard's bins or columns, add it under Models."])
    summary, key = text.summarize_scorecard(scorecard), fit.key if fit else "scorecard"
    render_skill_warning(comparison, key)
    page.render_text(f"{summary} {text.summarize_validation(comparison, key)}")
    left, right = st.columns(2)
    with left:
        page.render_chart(charts.plot_information_values, scorecard)
    with right:
        page.render_chart(charts.plot_woe, scorecard, feature)
    order = ["points", "woe", "information_value", "event_rate", "rows", "share", "events"]
    page.render_table(scorecard.table[order], columns.SCORECARD)
    page.add_notes(scorecard.notes)
