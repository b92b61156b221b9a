"""The results of a model comparison: the main charts, the leaderboard, and the tabs on errors."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.models import charts, columns, controls, text
from finml_app.formatting import SignificanceSummary, escape_markdown, format_number
from finml_app.ui.controls import select_option
from finml_app.ui.model_signal import open_model_signal
from finml_app.ui.page import Page
from finml_core.methods import ChoiceParameter


def render_main_charts(page: Page, comparison: fm.ModelComparison) -> None:
    if comparison.best_model is None:
        return
    left, right = st.columns(2)
    with left:
        page.render_chart(charts.plot_skill, comparison)
    with right:
        if comparison.task.dates is not None:
            page.render_chart(charts.plot_cumulative_gain, comparison)
        elif comparison.task.classes:
            page.render_chart(
                charts.plot_main_roc, comparison, _compute_class_curves(page, comparison)
            )
        else:
            result = page.run("residuals", fm.model_residuals, comparison, comparison.best_model)
            page.render_chart(
                charts.plot_outcomes,
                result,
                text.get_model_label(comparison, comparison.best_model),
            )


def assess_significance(page: Page, comparison: fm.ModelComparison) -> SignificanceSummary:
    if comparison.best_model is None:
        return text.summarize_significance(comparison)
    confidence_set, final = page.run("tied", fm.confidence_set, comparison), None
    if comparison.task.final is not None and comparison.fits[comparison.best_model].model:
        final = page.run_queued("Scoring the hold-out period", "final", fm.score_final, comparison)
    return text.summarize_significance(comparison, confidence_set, final)


def render_signal_button(comparison: fm.ModelComparison, task_options: Mapping[str, Any]) -> None:
    """Render a link to Signals for the reported model, and a menu of the other models."""
    sharpe_ratios = comparison.leaderboard.get("long_short_sharpe", pd.Series(dtype=float)).dropna()
    reported = comparison.winner or comparison.signal_model
    keys = [key for key in comparison.ranked_models if key in sharpe_ratios]
    fits = [comparison.fits[key] for key in sorted(keys, key=lambda key: key != reported)]
    if not (fits := [fit for fit in fits if fit.model]):
        return

    def render_button(fit: fm.ModelFit, label: str) -> None:
        st.button(
            escape_markdown(label),
            key=f"signal_of_{fit.key}",
            type="tertiary",
            icon=":material/arrow_forward:",
            on_click=open_model_signal,
            args=(task_options, comparison.task, fit),
        )

    render_button(fits[0], f"Backtest {fits[0].label} on Signals")
    if fits[1:]:
        with st.popover("Other models", type="tertiary"):
            for fit in fits[1:]:
                render_button(fit, fit.label)


def render_leaderboard(page: Page, comparison: fm.ModelComparison) -> None:
    """Render the leaderboard. It has no keyed widget, so it can be rendered twice in one run."""
    table = comparison.leaderboard
    metrics = [key for key in columns.METRICS if key in table and table[key].notna().any()]
    failed = table["failure"].notna()
    role = pd.Series("", table.index).mask(table["baseline"], " (baseline)")
    role = role.mask(failed, " (failed)").mask(table.index == comparison.winner, " (winner)")
    table = table.assign(model=table["model"] + role, failure=table["failure"].fillna(""))
    page.render_table(
        table[["model", *(["failure"] if failed.any() else []), *metrics]],
        columns.get_leaderboard_columns(comparison.task),
        column_config={"model": st.column_config.Column("Model", pinned=True)},
        hide_index=True,
        height="content",
    )


def _render_leaderboard_tab(page: Page, comparison: fm.ModelComparison) -> None:
    # A mounted grid sizes new columns by key, which clips their headings. A new key remounts it.
    metrics = comparison.leaderboard.dropna(axis=1, how="all").columns
    with st.container(key="_".join(["leaderboard", *metrics])):
        render_leaderboard(page, comparison)


def make_tabs(
    page: Page, comparison: fm.ModelComparison
) -> dict[str, tuple[str, Callable[[], None]]]:
    """Make the tabs that apply to ``comparison``."""
    views = {"leaderboard": ("Leaderboard", _render_leaderboard_tab)}
    if comparison.best_model and comparison.task.classes:
        views["curves"] = ("Curves", _render_curves)
        views["confusion"] = ("Confusion matrix", _render_confusion)
    elif comparison.best_model:
        views["residuals"] = ("Residuals", _render_residuals)
    if comparison.leaderboard["train_loss"].notna().any():
        views["overfit"] = ("Overfitting", _render_train_test_loss)
    return {key: (label, partial(view, page, comparison)) for key, (label, view) in views.items()}


def _render_curves(page: Page, comparison: fm.ModelComparison) -> None:
    options = {}
    if len(comparison.task.classes or ()) > 2:
        options["event"] = _select_choice(controls.make_event_choice(comparison))
    curves = _compute_class_curves(page, comparison, **options)
    plot_functions = (charts.plot_roc, charts.plot_precision_recall, charts.plot_calibration)
    for column, plot in zip(st.columns(3), plot_functions, strict=True):
        with column:
            page.render_chart(plot, comparison, curves)
    if len(curves.roc) < len(comparison.ranked_models):
        st.caption(f"The best {len(curves.roc)} of {len(comparison.ranked_models)} models.")


def _render_confusion(page: Page, comparison: fm.ModelComparison) -> None:
    with page.make_control_row():
        model = _select_choice(controls.make_model_choice(comparison))
        options = controls.select_costs(comparison)
    result = page.run("confusion", fm.confusion_matrix, comparison, model, **options)
    page.render_text(text.summarize_confusion(result))
    left, right = st.columns(2)
    with left:
        page.render_chart(charts.plot_confusion_matrix, result)
    with right:
        if result.costs:
            page.render_chart(charts.plot_cost_curve, result)
        else:
            page.render_table(result.rates, columns.METRICS)


def _render_residuals(page: Page, comparison: fm.ModelComparison) -> None:
    model = _select_choice(controls.make_model_choice(comparison))
    result = page.run("residuals", fm.model_residuals, comparison, model)
    left, right = st.columns(2)
    with left:
        page.render_chart(charts.plot_residuals, result)
    with right:
        page.render_chart(charts.plot_residual_histogram, result)
    st.caption(
        f"Out of sample, the residuals average {format_number(result.mean)}, with a standard "
        f"deviation of {format_number(result.standard_deviation)}."
    )


def _render_train_test_loss(page: Page, comparison: fm.ModelComparison) -> None:
    page.render_chart(charts.plot_train_test_loss, comparison)
    caption = "A model that does far better on its training rows has memorised noise."
    if comparison.task.dates is not None:
        caption += " The two sets cover different dates, so part of any gap is a change of regime."
    st.caption(caption)


def _compute_class_curves(
    page: Page, comparison: fm.ModelComparison, **options: str
) -> fm.ClassCurves:
    return page.run(
        "curves", fm.class_curves, comparison, charts.select_top_models(comparison), **options
    )


def _select_choice(choice: ChoiceParameter) -> str:
    return str(select_option(choice.key, choice.label, choice.options, choice.default, width=260))
