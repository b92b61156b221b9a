"""Widgets that are built from declared parameters, and bound to the URL."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

from finml_app.state.query_params import get_query_state
from finml_core.data.encode import SCALING
from finml_core.methods import (
    BooleanParameter,
    ChoiceParameter,
    MethodRegistry,
    MethodSpec,
    NumberParameter,
    Parameter,
)

WIDTH = 200
_MAX_SLIDER_STEPS = 300
_MAX_SEGMENT_CHARACTERS = 34


def render_control(param: Parameter, *, prefix: str = "", width: Any = WIDTH) -> Any:
    """Render the widget that suits a parameter, and return its value."""
    key = prefix + param.key
    widget_options: dict[str, Any] = {"label": param.label, "help": param.help or None}
    if isinstance(param, BooleanParameter):
        return st.toggle(**widget_options, **_bind_parameter(param, key, param.default))
    if isinstance(param, NumberParameter):
        return _render_number_control(param, key, width, widget_options)
    labels = list(param.options.values())
    if len(labels) <= 3 and len("".join(labels)) <= _MAX_SEGMENT_CHARACTERS:
        return st.segmented_control(
            required=True, size="large", **widget_options, **_bind_choice(param, key)
        )
    return st.selectbox(width=width, **widget_options, **_bind_choice(param, key))


def get_control_value(param: Parameter, *, prefix: str = "") -> Any:
    """Return what ``render_control`` would, without rendering it: for a closed tab's download."""
    key = prefix + param.key
    value = _load_value(key, param.default, partial(_parse_texts, param))
    _describe_control(key, param.label, value, param.default, partial(_format_value, param))
    return value


def select_option(
    key: str, label: str, options: Iterable[Any], default: Any = None, **widget: Any
) -> Any:
    """Render a select box, which shows users' names without interpreting Markdown."""
    labels = options if isinstance(options, Mapping) else {item: str(item) for item in options}
    choice = ChoiceParameter(
        key, label, default if default in labels else next(iter(labels)), labels
    )
    return st.selectbox(label, **{"width": WIDTH, **widget}, **_bind_choice(choice, key))


def select_from_list(key: str, label: str, labels: Mapping[str, str]) -> str:
    """Render radio buttons, and return the selected key. ``labels`` are Markdown."""
    choice = ChoiceParameter(key, label, next(iter(labels)), labels)
    return str(st.radio(label, label_visibility="collapsed", **_bind_choice(choice, key)))


def select_options(
    key: str, label: str, options: Iterable[Any], default: Sequence[Any] = (), **widget: Any
) -> list[Any]:
    """Render a multiselect. An empty selection returns ``default``."""
    labels = options if isinstance(options, Mapping) else {item: str(item) for item in options}
    by_text = {str(option): option for option in labels}

    def parse_texts(texts: list[str]) -> list[Any]:
        valid = [by_text[text] for text in dict.fromkeys(texts) if text in by_text]
        return valid[: widget.get("max_selections")] if valid or not texts else list(default)

    selection = st.multiselect(
        label,
        list(labels),
        format_func=labels.__getitem__,
        **widget,
        **_bind_widget(key, label, list(default), parse_texts, labels.__getitem__),
    )
    return selection or list(default)


def select_date(key: str, label: str, default: date, first: date, last: date) -> date:
    def parse_texts(texts: list[str]) -> date:
        return min(max(date.fromisoformat(texts[0]), first), last)

    binding = _bind_widget(key, label, default, parse_texts)
    selection = st.date_input(label, None, first, last, format="YYYY-MM-DD", **binding)
    return selection if isinstance(selection, date) else default


def select_date_range(key: str, label: str, first: date, last: date, **widget: Any) -> list[str]:
    """Render a date slider, and return its two ends as ISO dates."""
    if first >= last:
        return [str(first), str(last)]

    def parse_texts(texts: list[str]) -> tuple[date, ...]:
        start, end = (min(max(date.fromisoformat(text), first), last) for text in texts)
        return min(start, end), max(start, end)

    binding = _bind_widget(key, label, (first, last), parse_texts)
    selection: Any = st.slider(label, first, last, format="YYYY-MM-DD", **widget, **binding)
    return [str(end) for end in selection]


def get_stored_options(key: str, options: Iterable[str]) -> list[str]:
    """Return the ``options`` that ``QueryState.set_value`` stored under ``key``, with no widget."""
    state = get_query_state()
    stored = set(state.values.get(state.get_scoped_key(key), []))
    selection = [option for option in options if option in stored]
    state.add_to_url(key, selection)
    return selection


def select_method(registry: MethodRegistry[Any], keys: Iterable[str] | None = None) -> Any:
    """Render a select box of ``registry``, limited to ``keys``, and return the selected method."""
    labels = {key: registry[key].label for key in keys or registry}
    return registry[
        select_option(registry.choice.key, registry.choice.label, labels, width=WIDTH + 30)
    ]


def render_method_options(method: MethodSpec, *, prefix: str = "") -> dict[str, Any]:
    """Render a method's parameters, and return those that differ from their defaults."""
    values = [(param, render_control(param, prefix=prefix)) for param in method.params]
    return {param.key: value for param, value in values if value != param.default}


def select_columns_and_scaling(table: object) -> dict[str, Any]:
    """Return the ``columns`` and ``scaling`` arguments for a table, omitting defaults."""
    names = map(str, table.columns) if isinstance(table, pd.DataFrame) else ()
    columns = select_options(
        "columns", "Columns", list(names), placeholder="All that describe a row"
    )
    scaling = render_control(SCALING)
    options = {"columns": columns, "scaling": scaling != SCALING.default and scaling}
    return {key: value for key, value in options.items() if value}


def render_tabs(labels: Mapping[str, str], *, key: str = "tab") -> tuple[str, Any]:
    """Render tabs, and return the open one's key and container. Only that one need be filled."""
    key_by_label = {label: tab for tab, label in labels.items()}
    binding = _bind_widget(
        key,
        "Tab",
        next(iter(key_by_label)),
        lambda texts: labels[texts[0]],
        serialize=lambda label: key_by_label[label],
    )
    label = st.session_state[binding["key"]]
    # Passing ``default`` would change the widget's ID on each click, and redraw the old charts.
    containers = st.tabs(list(key_by_label), **binding)
    return key_by_label[label], containers[list(key_by_label).index(label)]


def _render_number_control(
    param: NumberParameter, key: str, width: Any, widget_options: dict[str, Any]
) -> Any:
    number_type: Callable[[Any], Any] = int if isinstance(param.step, int) else float
    default = None if param.default is None else number_type(param.default)
    widget_options |= _bind_parameter(param, key, default)
    widget_options |= {
        "min_value": number_type(param.low),
        "max_value": number_type(param.high),
        "step": param.step,
    }
    if default is not None and 0 < (param.high - param.low) / param.step <= _MAX_SLIDER_STEPS:
        return st.slider(width=width, format="%g", **widget_options)
    number_format = "%d" if number_type is int else "%g"
    value = st.number_input(
        value=None, placeholder="Automatic", format=number_format, width=width, **widget_options
    )
    return default if value is None else value


def _bind_choice(param: ChoiceParameter, key: str) -> dict[str, Any]:
    binding = _bind_parameter(param, key, param.default)
    return {"options": list(param.options), "format_func": param.options.__getitem__, **binding}


def _bind_parameter(param: Parameter, key: str, default: Any) -> dict[str, Any]:
    return _bind_widget(
        key, param.label, default, partial(_parse_texts, param), partial(_format_value, param)
    )


def _format_value(param: Parameter, value: Any) -> str:
    if isinstance(param, BooleanParameter):
        return "On" if value else "Off"
    return param.options[value] if isinstance(param, ChoiceParameter) else f"{value:g}"


def _describe_control(
    key: str, label: str, value: Any, default: Any, format_value: Callable[[Any], str]
) -> None:
    """Record a changed control's label and shown value, for the report's settings."""
    if value != default:
        text = ", ".join(map(format_value, _to_list(value)))
        get_query_state().control_descriptions[key] = label, text


def _to_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _parse_texts(param: Parameter, texts: list[str]) -> Any:
    if isinstance(param, NumberParameter):
        return param.check(float(texts[0]))
    options = (True, False) if isinstance(param, BooleanParameter) else param.options
    return {str(option): option for option in options}[texts[0]]


def _load_value(key: str, default: Any, parse: Callable[[list[str]], Any]) -> Any:
    """Return the stored value, or ``default`` if it is missing or, as a link's may be, invalid."""
    state = get_query_state()
    try:
        return parse(state.values[state.get_scoped_key(key)])
    except LookupError, ValueError:
        return default


def _bind_widget(
    key: str,
    label: str,
    default: Any,
    parse: Callable[[list[str]], Any],
    format_value: Callable[[Any], str] = str,
    *,
    serialize: Callable[[Any], str] = str,
) -> dict[str, Any]:
    """Load a widget's value from the query state, and return the arguments that store changes."""
    state = get_query_state()
    name = state.get_scoped_key(key)
    widget_key = name + state.widget_key_suffix

    def format_texts(value: Any) -> list[str]:
        return [serialize(item) for item in _to_list(value)]

    def store_value() -> None:
        value = st.session_state[widget_key]
        # If another widget changed too, it may alter this one's range and so its ID.
        state.changed_widget_key = name if state.changed_widget_key in (None, name) else ""
        if key == "data":
            state.switch_data(value)
        elif value is None or value == default:
            state.values.pop(name, None)
        else:
            state.values[name] = format_texts(value)

    value = _load_value(key, default, parse)
    _describe_control(key, label, value, default, format_value)
    state.add_to_url(key, None if value == default else format_texts(value))
    # A widget loses its value on another page or with other options, so it is set on every run.
    # The exception is the widget that caused this run, which the user may have moved again.
    if (
        name != state.changed_widget_key
        or widget_key not in st.session_state
        or st.session_state[widget_key] != value
    ):
        st.session_state[widget_key] = value
    return {"key": widget_key, "on_change": store_value}
