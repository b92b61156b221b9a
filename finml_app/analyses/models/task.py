"""Controls that define the prediction task: target, predictors, folds and preprocessing."""

from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.models.side_files import render_side_file
from finml_app.ui.controls import render_control, select_date, select_option, select_options
from finml_app.ui.model_signal import MACRO_FILE, MACRO_SAMPLE, run_forecast_task
from finml_app.ui.page import Page
from finml_app.ui.portfolio import choose_weights
from finml_core.data.table_index import find_date_columns, flatten_index
from finml_core.features.names import list_default_names, parse_name
from finml_core.features.targets import HORIZON, TARGET, resolve_horizon
from finml_core.methods import ChoiceParameter, Parameter
from finml_core.models.preprocessing.preprocessor import list_preprocessing_parameters
from finml_core.models.tasks import exogenous
from finml_core.models.tasks.dated_table import TABLE_HORIZON, TABLE_LAG
from finml_core.models.tasks.feature_panels import list_default_features
from finml_core.models.tasks.forecast import FORECAST_TARGET
from finml_core.models.tasks.table import PROBLEM
from finml_core.models.tasks.table_columns import suggest_target
from finml_core.stats import splits

_PORTFOLIO = "(portfolio)"
_MACRO = ChoiceParameter(
    "macro",
    "Macro predictors",
    "none",
    {"none": "None", MACRO_SAMPLE: "US economy", MACRO_FILE: "A file"},
)
_TIMING = ChoiceParameter(
    "timing",
    "When are a row's predictors known?",
    "auto",
    {"auto": "Automatic", "before": "Before its outcome", "same": "With its outcome"},
    "Predictors that are known only with the outcome cannot forecast it, so earlier rows are used. "
    "Automatic assumes this for a time series or panel, but not for records such as loans.",
)
_WALK_FORWARD_PARAMETERS = (splits.WINDOW, splits.TRAIN_PERIODS, splits.REFIT_EVERY, splits.FINAL)


def select_task(
    page: Page, main_container: Any, options_container: Any
) -> tuple[fm.Task, dict[str, Any]]:
    """Return the task and, for a market, the options from which Signals can rebuild it."""
    data = page.dataset.data
    if isinstance(data, fm.Market):
        return _select_forecast_task(page, data, main_container, options_container)
    if isinstance(data, fm.Baskets):
        raise page.make_data_error("a market, or a table with a column to predict")
    return _select_table_task(page, data, main_container, options_container), {}


def _render_task_options(page: Page, *params: Parameter) -> dict[str, Any]:
    """Render a row of controls, and return the values that differ from their defaults."""
    with page.make_control_row():
        values = [(param, render_control(param, prefix="task.")) for param in params]
    return {param.key: value for param, value in values if value != param.default}


def _select_forecast_task(
    page: Page, market: fm.Market, main_container: Any, options_container: Any
) -> tuple[fm.Task, dict[str, Any]]:
    options: dict[str, Any] = {}
    with options_container:
        asset, weights = _select_subject(page, market)
    is_pooled = len(market.assets) > 1 and not asset
    with main_container:
        targets = FORECAST_TARGET if is_pooled else TARGET
        options["target"] = select_option(
            TARGET.key,
            TARGET.label,
            targets.options,
            "volatility",
            help=targets.help or None,
            width=170,
        )
        default_horizon = min(resolve_horizon(market, None), HORIZON.high)
        options["horizon"] = render_control(replace(HORIZON, default=default_horizon), width=120)
    if weights is not None:
        portfolio = page.compute_cached(fm.evaluate_portfolio, market, weights)
        market = portfolio.market
    elif asset:
        options["assets"] = [asset]
    with options_container:
        st.markdown("**Predictors**")
        options |= _select_features(page, market) | _select_macro(page)
        st.markdown("**Validation**")
        options |= _render_task_options(page, *_WALK_FORWARD_PARAMETERS)
    return run_forecast_task(page, options, weights), options


def _select_subject(page: Page, market: fm.Market) -> tuple[str, str | dict[str, float] | None]:
    """Return the asset to forecast, which is "" for all, and the weights if it is the portfolio."""
    if len(market.assets) == 1:
        return "", None
    labels = {"": "All, pooled"} | (
        {} if market.kind == "levels" else {_PORTFOLIO: "The portfolio"}
    )
    with page.make_control_row():
        asset = select_option(
            "task.asset", "Asset to forecast", labels | {a: a for a in market.assets}
        )
        return asset, choose_weights(page) if asset == _PORTFOLIO else None


def _select_features(page: Page, market: fm.Market) -> dict[str, Any]:
    defaults, has_multiple_assets = list_default_features(market), len(market.assets) > 1
    names = [*defaults, *list_default_names(market, include_slow=True)]
    if has_multiple_assets:
        names += [f"rank:{name}" for name in defaults if not parse_name(name, market).transform]
        if market.sectors is not None:
            names += [f"industry:{name}" for name in market.characteristics]
    labels = {name: parse_name(name, market).format_label(market) for name in names}
    features = select_options("task.features", "Features", labels, defaults)
    cross_sectional = (exogenous.CLUSTERS, exogenous.FACTORS) if has_multiple_assets else ()
    options = _render_task_options(page, *cross_sectional, exogenous.REGIMES)
    return options if features == defaults else {"features": features, **options}


def _select_macro(page: Page) -> dict[str, Any]:
    source = render_control(_MACRO, prefix="task.")
    if source == _MACRO.default:
        return {}
    label = "Dates, and a column for each series"
    is_available = source == MACRO_SAMPLE or render_side_file(page, "macro", label) is not None
    timing = _render_task_options(page, exogenous.MACRO_LAG, exogenous.MACRO_AS)
    if not is_available:
        page.add_notes(["No macro predictors are used until a file is given under More options."])
    return {"macro": source, **timing} if is_available else {}


def _select_table_task(
    page: Page, table: pd.DataFrame, main_container: Any, options_container: Any
) -> fm.Task:
    flat = flatten_index(table)
    structure = page.structure
    assert structure is not None
    excluded = {*find_date_columns(flat), structure.date}
    names = [name for name in flat.columns if name not in excluded]
    if not names:
        raise page.make_data_error("a table with a column of numbers or classes to predict")
    default_target = page.dataset.target
    if default_target not in names:
        default_target = suggest_target(flat, names)
    with main_container:
        target = select_option("column", "Predict", names, default_target)
        timing = _TIMING.default
        if structure.date:
            timing = select_option(
                "task.timing", _TIMING.label, _TIMING.options, help=_TIMING.help, width=240
            )
    with options_container:
        st.markdown("**Predictors**")
        options = _render_task_options(page, PROBLEM)
        predictors = [name for name in names if name != target]
        placeholder = "All but identifiers and copies of the target"
        if columns := select_options(
            "task.columns", "Columns", predictors, placeholder=placeholder
        ):
            options["columns"] = columns
        strings = [name for name in predictors if flat[name].dtype.kind == "O"]
        if strings and (
            text_columns := select_options(
                "task.text_columns", "Free-text columns", strings, placeholder="Automatic"
            )
        ):
            options["text_columns"] = text_columns
        st.markdown("**Validation**")
        if structure.date:
            options |= _render_task_options(
                page, TABLE_HORIZON, TABLE_LAG, *_WALK_FORWARD_PARAMETERS
            )
            if timing != _TIMING.default:
                options.setdefault("publication_lag", int(timing == "same"))
        else:
            options |= _render_task_options(page, splits.SPLIT)
            parameters_by_split = {
                "kfold": (splits.N_FOLDS,),
                "repeated": (splits.N_FOLDS, splits.REPEATS),
                "holdout": (splits.TEST_SHARE,),
            }
            options |= _render_task_options(
                page, *parameters_by_split[options.get("split", "kfold")]
            )
    options |= page.structure_options
    task = page.run("task", fm.table_task, table, target=target, **options)
    with options_container:
        return _select_test_period(page, task)


def _select_test_period(page: Page, task: fm.Task) -> fm.Task:
    """Render the limits of a dated table's test period. A market has them in the sidebar."""
    if task.dates is None:
        return task
    first, last = task.dates[task.test_indices[[0, -1]]].date
    with page.make_control_row():
        start = select_date("task.test_start", "First test date", first, first, last)
        end = select_date("task.test_end", "Last test date", last, first, last)
    if (start, end) == (first, last):
        return task
    return page.run("tested", task.select_test_period, start=str(start), end=str(end))


def select_preparation(page: Page, task: fm.Task) -> fm.Task:
    st.caption("Every step is learnt from each fold's training rows alone.")
    with page.make_control_row(width=680):
        values = {
            param.key: (render_control(param, prefix="prepare."), param.default)
            for param in list_preprocessing_parameters(task)
        }
    options = {key: value for key, (value, default) in values.items() if value != default}
    return page.run("prepared", task.prepared, **options) if options else task
