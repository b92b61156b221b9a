"""Select the models to compare, and fit them: fast ones automatically, slow ones on request."""

from dataclasses import dataclass
from itertools import starmap
from typing import Any

import plotly.graph_objects as go
import streamlit as st

import finml_core as fm
from finml_app.analyses.models.charts import plot_skill
from finml_app.analyses.models.view import render_leaderboard
from finml_app.formatting import format_duration
from finml_app.state.session import get_session_data
from finml_app.ui.controls import render_control, render_method_options, select_options
from finml_app.ui.page import Page
from finml_core.formatting import format_count, format_list
from finml_core.models.estimators import (
    MODELS,
    add_companion_models,
    list_compatible_models,
    list_default_models,
)
from finml_core.models.estimators.spec import INSTALL_EXTRAS, ModelSpec
from finml_core.models.search import SEARCH

POPOVER_WIDTH = 560
_BUDGET_SECONDS = 6  # total estimated time of the fits that start automatically
_DEFAULT_MODELS_BUDGET_SECONDS = 30
_SLOW_SECONDS = 60
_CHART_PREVIEW_SECONDS = 0.3  # if the fits take longer in all, the first one is plotted alone
_TABLE_PREVIEW_SECONDS = 3  # before a longer fit, the leaderboard so far is shown


@dataclass(frozen=True, eq=False)
class ModelChoice:
    """A catalogue key, and the keyword arguments of ``fit_model``."""

    key: str
    options: dict[str, Any]


def select_models(page: Page, task: fm.Task) -> list[ModelChoice]:
    """Render the models to compare, with the default ones first, and each one's options."""
    defaults = list_default_models(task)
    applicable = [MODELS[key] for key in dict.fromkeys([*defaults, *list_compatible_models(task)])]
    labels = {spec.key: spec.label for spec in applicable if spec.is_installed}
    keys = select_options("models", "Compare", labels, defaults, width=POPOVER_WIDTH)
    if uninstalled := [spec.label for spec in applicable if not spec.is_installed]:
        st.caption(f"{format_list(uninstalled)} can be added. {INSTALL_EXTRAS}")
    with page.make_control_row(width=POPOVER_WIDTH):
        search = render_control(SEARCH)
        variant_keys = select_options(
            "variants",
            "Fit twice",
            {key: labels[key] for key in keys},
            placeholder="No model",
            help="A variant has its own settings and predictors. It is fitted once they differ.",
            width=280,
        )
    options_by_model, variants = {}, []
    for key in keys:
        st.markdown(f"**{labels[key]}.** {MODELS[key].summary}", width=POPOVER_WIDTH)
        options_by_model[key] = _render_options(page, task, MODELS[key], search, f"{key}.")
        if key in variant_keys:
            st.markdown(f"**{labels[key]}, variant.**")
            options = _render_options(page, task, MODELS[key], search, f"{key}_2.")
            if options != options_by_model[key]:
                variants.append(ModelChoice(key, options))
    return [*starmap(ModelChoice, add_companion_models(options_by_model).items()), *variants]


def _render_options(
    page: Page, task: fm.Task, spec: ModelSpec, search: str, prefix: str
) -> dict[str, Any]:
    with page.make_control_row(width=POPOVER_WIDTH):
        options = render_method_options(spec, prefix=prefix)
        names = list(task.features.columns)
        if len(names) > 1 and not spec.ignores_features:
            key = f"{prefix}columns"
            if columns := select_options(key, "Predictors", names, placeholder="All", width=320):
                options["columns"] = columns
    if spec.grid and search != SEARCH.default:
        options["search"] = search
    return options


def fit_selected_models(page: Page, task: fm.Task, choices: list[ModelChoice]) -> list[fm.ModelFit]:
    """Return the completed fits. Each is cached separately, so adding a model refits no other."""
    started_keys = get_session_data().started_fit_keys
    seconds = {c: fm.estimate_seconds(task, c.key, **c.options) for c in choices}
    cache_keys = {c: page.make_key(fm.fit_model, task, c.key, **c.options) for c in choices}
    uncached = [c for c in choices if not page.is_cached(fm.fit_model, task, c.key, **c.options)]
    automatic = _select_automatic_fits(seconds, list_default_models(task))
    slow = [choice for choice in uncached if choice not in automatic]
    # A report fits every selected model, and has its own Cancel button.
    deferred = [c for c in slow if not page.report_builder and cache_keys[c] not in started_keys]

    button_slot = st.empty()
    if deferred:
        with button_slot.container(horizontal=True, vertical_alignment="center"):
            _render_fit_button({c: seconds[c] for c in deferred}, [cache_keys[c] for c in deferred])
    elif slow and not page.report_builder:
        button_slot.button("Stop", icon=":material/stop_circle:", on_click=started_keys.clear)

    started = [choice for choice in choices if choice not in deferred]
    try:
        fits = _fit_with_previews(page, task, {c: seconds[c] * (c in uncached) for c in started})
    finally:
        # The task stays in the app's cache, whose size limit does not count its folds.
        if uncached:
            task.fold_cache.clear()
    if not deferred:
        button_slot.empty()
        started_keys.clear()
    return [fits[choice] for choice in started]


def _fit_with_previews(
    page: Page, task: fm.Task, seconds: dict[ModelChoice, float]
) -> dict[ModelChoice, fm.ModelFit]:
    """Fit in ascending order of ``seconds``, and show the finished fits while the rest run."""
    fits: dict[ModelChoice, fm.ModelFit] = {}
    progress, chart_slot, table_slot = st.container(gap=None), st.empty(), st.empty()
    is_chart_due = sum(seconds.values()) > _CHART_PREVIEW_SECONDS
    for choice in sorted(seconds, key=lambda choice: (seconds[choice], choice.key)):
        is_due = seconds[choice] and any(fit.failure is None for fit in fits.values())
        if is_due and is_chart_due:
            with chart_slot:
                page.render_preview_chart(_plot_preview, task, list(fits.values()))
            is_chart_due = False
        if is_due and seconds[choice] > _TABLE_PREVIEW_SECONDS:
            preview = page.compute_cached(fm.compare_models, task, models=list(fits.values()))
            with table_slot:
                render_leaderboard(page, preview)
        key, options = choice.key, choice.options
        with progress:
            label = f"Fitting {MODELS[key].label}"
            fits[choice] = page.run_fit(
                label, seconds[choice], key, fm.fit_model, task, key, **options
            )
    chart_slot.empty()
    table_slot.empty()
    return fits


def _plot_preview(task: fm.Task, fits: list[fm.ModelFit]) -> go.Figure:
    title = "Out-of-sample skill so far: the other models are being fitted"
    return plot_skill(fm.compare_models(task, fits)).update_layout(title_text=title)


def _select_automatic_fits(
    seconds: dict[ModelChoice, float], defaults: list[str]
) -> set[ModelChoice]:
    """Select the fastest models within a time budget, which is larger for ``defaults``."""
    automatic, total_seconds = set(), 0.0
    for choice in sorted(seconds, key=lambda choice: (choice.key not in defaults, seconds[choice])):
        is_default = choice.key in defaults
        budget_seconds = _DEFAULT_MODELS_BUDGET_SECONDS if is_default else _BUDGET_SECONDS
        if total_seconds + seconds[choice] <= budget_seconds:
            automatic.add(choice)
            total_seconds += seconds[choice]
    return automatic


def _render_fit_button(seconds: dict[ModelChoice, float], cache_keys: list[str]) -> None:
    st.button(
        f"Fit {format_count(len(seconds), 'model')}",
        type="primary",
        icon=":material/play_arrow:",
        on_click=get_session_data().started_fit_keys.update,
        args=(cache_keys,),
    )
    names = format_list(MODELS[choice.key].label for choice in seconds)
    message = f"Not yet fitted: {names}. That takes about {format_duration(sum(seconds.values()))}."
    if slowest := [MODELS[c.key].label for c in seconds if seconds[c] > _SLOW_SECONDS]:
        message += (
            f" :orange[Slow at this size: {format_list(slowest)}.] Fewer rows or folds would help."
        )
    st.markdown(message)
