"""The tabs on one selected model: its interpretation, and its forecast of a market."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import finml_core as fm
from finml_app.analyses.models.inspection import charts, columns, text
from finml_app.analyses.models.text import get_model_label
from finml_app.analyses.models.trained import (
    PREFIX,
    defer_training,
    get_selected_fit,
    list_trainable_fits,
    render_skill_warning,
    select_fit,
    train_on_all_rows,
)
from finml_app.formatting import escape_markdown
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.page import Page
from finml_core.methods import ChoiceParameter
from finml_core.models.coefficients import LINEAR_MODELS
from finml_core.models.estimators.linear import PATH_MODELS
from finml_core.models.inspection import LEVELS, MAX_IMPORTANCE_INPUTS, list_inputs


@dataclass(frozen=True, eq=False)
class _Selection:
    """One model of a comparison."""

    comparison: fm.ModelComparison
    fit: fm.ModelFit

    @property
    def task(self) -> fm.Task:
        task, names = self.comparison.task, self.fit.options.get("columns")
        return task.select_columns(names) if names else task

    def list_features(self) -> list[str]:
        """List the inputs that have a partial dependence."""
        assert self.fit.spec is not None
        task = self.task
        return [name for name in list_inputs(task, self.fit.spec) if name not in task.text_columns]

    def list_views(self) -> list[str]:
        """List the keys of ``_VIEWS`` that apply."""
        fit, spec, task = self.fit, self.fit.spec, self.task
        assert spec is not None
        is_dense = not (task.text_columns and spec.text_function)
        applies = {
            "coefficients": is_dense and spec.key in LINEAR_MODELS,
            "path": is_dense and spec.key in PATH_MODELS,
            "tree": spec.key == "tree",
            "importance": len(list_inputs(task, spec)) <= MAX_IMPORTANCE_INPUTS,
            "dependence": bool(self.list_features()),
            "tuning": bool(spec.grid) or any(fit.fitted_params),
        }
        return [key for key, is_applicable in applies.items() if is_applicable]


def make_tabs(
    page: Page, comparison: fm.ModelComparison
) -> dict[str, tuple[str, Callable[[], None]]]:
    """Make the tabs that apply to ``comparison``, and add their downloads."""
    if not (fits := list_trainable_fits(comparison)):
        return {}
    _add_downloads(page, _Selection(comparison, get_selected_fit(fits)))
    tabs = {"inside": ("Interpretation", partial(_render_interpretation, page, comparison))}
    if comparison.task.kind != "table":
        tabs["predict"] = ("Forecast", partial(_render_forecast, page, comparison))
    return {**tabs}


def _add_downloads(page: Page, selection: _Selection) -> None:
    comparison, fit, views = selection.comparison, selection.fit, selection.list_views()
    task, train = comparison.task, defer_training(comparison, fit)
    if "coefficients" in views:
        page.add_download(
            "Coefficients", lambda: fm.coefficients(train()).table, columns.COEFFICIENTS
        )
    if "path" in views:
        page.add_download(
            "Regularisation path", lambda: fm.penalty_path(train()).coefficients, columns.PATH
        )
    if "tree" in views:
        levels = get_control_value(LEVELS, prefix=PREFIX)
        page.add_download(
            "Tree",
            lambda: fm.tree_nodes(train(), levels=levels).nodes.rename_axis("node"),
            columns.TREE,
        )
    if "importance" in views:
        page.add_download(
            "Permutation importance",
            lambda: fm.permutation_importance(task, fit.model, **fit.options).table,
            columns.IMPORTANCE,
        )
    if "dependence" in views:
        names = {name: name for name in selection.list_features()}
        choice = ChoiceParameter("feature", "Feature", next(iter(names)), names)
        feature = get_control_value(choice, prefix=PREFIX)
        page.add_download(
            "Partial dependence",
            lambda: fm.partial_dependence(train(), feature).curves,
            columns.get_dependence_columns(task),
        )
    if fit.trials is not None:
        page.add_download(
            "Tuning surface",
            lambda: pd.DataFrame(fm.tuning_results(comparison, fit.key).surface),
            columns.TUNING,
        )
    if task.latest_features is not None and not task.latest_features.empty:
        page.add_download(
            "Forecast",
            lambda: fm.forecast_latest(train(), baseline=comparison.best_baseline),
            columns.get_forecast_columns(task),
        )


def _render_interpretation(page: Page, comparison: fm.ModelComparison) -> None:
    control_row = page.make_control_row()
    with control_row:
        selection = _Selection(comparison, select_fit(list_trainable_fits(comparison)))
        labels = {key: _VIEWS[key][0] for key in selection.list_views()}
        view = select_option(f"{PREFIX}view", "Show", labels, width=240)
    _VIEWS[view][1](page, selection, control_row)


def _render_coefficients(page: Page, selection: _Selection, control_row: DeltaGenerator) -> None:
    trained = train_on_all_rows(page, selection.comparison, selection.fit)
    result = page.run_queued("Estimating", "coefficients", fm.coefficients, trained)
    page.render_text(text.summarize_coefficients(result))
    st.caption(escape_markdown(" ".join(result.notes)))
    table = result.table.drop(columns="per_sd_margin").dropna(axis=1, how="all")
    declarations = {name: column for name, column in columns.COEFFICIENTS.items() if name in table}
    # Coefficients differ by orders of magnitude, so fixed decimals would show some as zero.
    formats = {
        name: st.column_config.NumberColumn(column.label, help=column.help or None, format="%.5g")
        for name, column in declarations.items()
        if column.decimals
    }
    page.render_table(table[list(declarations)], columns.COEFFICIENTS, column_config=formats)
    page.render_chart(charts.plot_coefficients, result)


def _render_penalty_path(page: Page, selection: _Selection, control_row: DeltaGenerator) -> None:
    trained = train_on_all_rows(page, selection.comparison, selection.fit)
    result = page.run_queued("Computing the path", "path", fm.penalty_path, trained)
    page.render_text(text.summarize_penalty_path(result))
    page.render_chart(charts.plot_penalty_path, result)
    page.add_notes(result.notes)


def _render_tree(page: Page, selection: _Selection, control_row: DeltaGenerator) -> None:
    with control_row:
        levels = render_control(LEVELS, prefix=PREFIX)
    trained = train_on_all_rows(page, selection.comparison, selection.fit)
    result = page.run("nodes", fm.tree_nodes, trained, levels=levels)
    page.render_text(text.summarize_tree(result))
    page.render_chart(charts.plot_tree, result)


def _render_importance(page: Page, selection: _Selection, control_row: DeltaGenerator) -> None:
    task, fit = page.call_log.get_attribute(selection.comparison, "task"), selection.fit
    result = page.run_queued(
        "Shuffling each feature",
        "importance",
        fm.permutation_importance,
        task,
        fit.model,
        **fit.options,
    )
    page.render_text(text.summarize_importance(result))
    page.render_chart(charts.plot_importance, result)
    page.add_notes(result.notes)


def _render_dependence(page: Page, selection: _Selection, control_row: DeltaGenerator) -> None:
    with control_row:
        feature = select_option(f"{PREFIX}feature", "Feature", selection.list_features())
    trained = train_on_all_rows(page, selection.comparison, selection.fit)
    result = page.run_queued("Predicting", "dependence", fm.partial_dependence, trained, feature)
    page.render_text(text.summarize_partial_dependence(result))
    page.render_chart(charts.plot_partial_dependence, result)


def _render_tuning(page: Page, selection: _Selection, control_row: DeltaGenerator) -> None:
    result = page.run("tuning", fm.tuning_results, selection.comparison, selection.fit.key)
    page.render_text(text.summarize_tuning(result))
    if result.surface is not None:
        page.render_chart(charts.plot_tuning_surface, result)
    if not result.fitted_params.empty:
        st.caption("Hyperparameters that the model selected from each fold's training rows")
        page.render_table(result.fitted_params.map(text.format_hyperparameter))


def _render_forecast(page: Page, comparison: fm.ModelComparison) -> None:
    fit = select_fit(list_trainable_fits(comparison))
    render_skill_warning(comparison, fit.key)
    trained = train_on_all_rows(page, comparison, fit)
    task, baseline = page.call_log.get_attribute(comparison, "task"), comparison.best_baseline
    table = page.run("forecast", fm.forecast_latest, trained, baseline=baseline)
    page.render_text(text.summarize_forecast(table, task))
    page.render_chart(charts.plot_forecasts, table, task, get_model_label(comparison, baseline))


_VIEWS = {
    "coefficients": ("Coefficients", _render_coefficients),
    "path": ("Regularisation path", _render_penalty_path),
    "tree": ("Tree", _render_tree),
    "importance": ("Permutation importance", _render_importance),
    "dependence": ("Partial dependence", _render_dependence),
    "tuning": ("Tuning", _render_tuning),
}
