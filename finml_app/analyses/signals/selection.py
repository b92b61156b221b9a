"""The Signals page's controls, and the count of variants that they have selected."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import streamlit as st

import finml_core as fm
from finml_app.state.query_params import get_query_state
from finml_app.ui.controls import get_control_value, render_control, select_option
from finml_app.ui.model_signal import MODEL_SIGNAL, has_model_signal, run_model_signal
from finml_app.ui.page import Page
from finml_core.features.catalogue import WINDOW
from finml_core.features.names import parse_name
from finml_core.features.targets import HORIZON, resolve_horizon
from finml_core.methods import NumberParameter
from finml_core.portfolio.backtest import COST_BPS
from finml_core.signals.inputs import (
    Signal,
    get_lookback,
    list_signal_names,
    list_usable_signal_names,
)
from finml_core.signals.sample import DELAY, REVERSE, SECTOR_NEUTRAL, require_cross_section
from finml_core.signals.significance import N_TRIALS
from finml_core.signals.sorting import N_QUANTILES

_WINDOW = replace(WINDOW, default=None, help="Replaces the window in the signal's name.")
_LINKED_COUNT = NumberParameter("tried", "Variants opened", 1, 1, 5000)
_SIGNAL_HELP = (
    "Features computed from the prices, and your own variables, which you can add under More "
    "options. The Models page can send its forecasts here."
)
_EQUAL_WEIGHTS = ""
_DEFAULT_OTHER_COUNT = 2
_WARM_UP_TRADING_DAYS = 504  # covers the windows of every listed feature, also on monthly data


@dataclass(frozen=True, eq=False)
class Selection:
    """The logged arguments and result of ``evaluate_signal``, and the signals on offer."""

    market: fm.Market  # with the rows that warm up a feature
    start: str | None
    key: str  # the feature's name, or MODEL_SIGNAL
    signal: Signal
    labels: dict[str, str]  # of the features and characteristics, by name
    usable_names: list[str]  # those that suit a default
    sort_options: dict[str, Any]  # of ``evaluate_signal``, without ``reverse``
    evaluation: fm.SignalEvaluation
    counted_trials: int
    n_trials: int  # ``counted_trials``, unless the user has edited it
    is_from_link: bool  # whether this run took ``counted_trials`` from the URL

    @property
    def other_labels(self) -> dict[str, str]:
        return {name: label for name, label in self.labels.items() if name != self.key}

    def list_default_others(self) -> list[str]:
        """Return the first listed features besides the selected one, each with a long window."""
        names_by_feature: dict[str, list[str]] = {}
        for name in self.usable_names:
            names_by_feature.setdefault(parse_name(name, self.market).feature.key, []).append(name)
        if isinstance(self.signal, str):
            names_by_feature.pop(parse_name(self.signal, self.market).feature.key, None)
        return [
            max(names, key=partial(get_lookback, market=self.market))
            for names in list(names_by_feature.values())[:_DEFAULT_OTHER_COUNT]
        ]


def select_signal(page: Page) -> Selection:
    """Render the controls, and evaluate the signal that they select."""
    market = page.require_market()
    require_cross_section(market, "This page")
    warm_up = market.window(_WARM_UP_TRADING_DAYS)
    history, start = page.get_history(warm_up)
    row = page.make_control_row()
    main, trials_slot = row.container(horizontal=True, width="content"), row.empty()
    with row:
        popover = page.make_options_popover()
    labels = {
        name: parse_name(name, market).format_label(market) for name in list_signal_names(market)
    }
    usable_names = page.compute_cached(list_usable_signal_names, history)
    usable_names = [name for name in usable_names if name in labels] or list(labels)
    choices = {MODEL_SIGNAL: "Model forecasts", **labels} if has_model_signal() else labels
    with main:
        key = select_option(
            "signal", "Signal", choices, usable_names[0], width=310, help=_SIGNAL_HELP
        )
    signal: Signal
    if key == MODEL_SIGNAL and has_model_signal():
        model = run_model_signal(page)
        signal, signal_key, horizon, lookback = model.frame, model.trial_key, model.horizon, 0
    else:
        with popover:
            key = signal = signal_key = _select_window(key, market)
        horizon, lookback = resolve_horizon(market, None), get_lookback(key, market)
    with main:
        horizon_label = f"{HORIZON.label} ({market.period}s)"
        horizon = render_control(replace(HORIZON, label=horizon_label, default=horizon), width=130)
        cost_bps = render_control(replace(COST_BPS, label="Cost (bps)"), width=120)
    with popover:
        options = _render_sort_options(market, labels)
        st.button(
            "Add my own variables",
            icon=":material/upload_file:",
            on_click=get_query_state().open_page,
            args=("data", {"tab": ["characteristics"]}),
        )

    if (required_count := lookback + options.get("delay", 0)) > warm_up:
        history, start = page.get_history(required_count)
    if start:
        options["start"] = start
    options = {"horizon": horizon, "cost_bps": cost_bps, **options}
    evaluation = page.run_queued(
        "Sorting the assets", "result", fm.evaluate_signal, history, signal, **options
    )
    options.pop("reverse", None)
    is_from_link = get_control_value(_LINKED_COUNT) > len(page.dataset.annotations.trial_keys)
    counted_trials = count_trial(page, signal_key, evaluation, options)
    with trials_slot:
        n_trials = render_control(replace(N_TRIALS, default=counted_trials), width=120)
    return Selection(
        history,
        start,
        key,
        signal,
        labels,
        usable_names,
        options,
        evaluation,
        counted_trials,
        n_trials,
        is_from_link,
    )


def _select_window(name: str, market: fm.Market) -> str:
    """Return the feature ``name`` with the user's window, if it has a window."""
    if not get_lookback(name, market):
        return name
    request = parse_name(name, market)
    # A window belongs to its feature, and must not replace the one in another's name.
    window = render_control(_WINDOW, prefix=f"{name}.")
    return request.with_window(window).name if window else name


def _render_sort_options(market: fm.Market, labels: dict[str, str]) -> dict[str, Any]:
    """Return the options of ``evaluate_signal`` that differ from their defaults."""
    options = {param.key: render_control(param) for param in (N_QUANTILES, DELAY)}
    if market.characteristics:
        sizes = {_EQUAL_WEIGHTS: "Equal", **{name: labels[name] for name in market.characteristics}}
        options["weight_by"] = select_option("weight_by", "Weights", sizes)
    if has_sectors(market):
        options["sector_neutral"] = render_control(SECTOR_NEUTRAL)
    options["reverse"] = render_control(REVERSE)
    return {key: value for key, value in options.items() if value}


def has_sectors(market: fm.Market) -> bool:
    """Return whether there are several sectors, and fewer than assets."""
    assets = market.investable_assets
    return market.sectors is not None and 1 < market.sectors[assets].nunique() < len(assets)


def count_trial(
    page: Page,
    signal_key: str,
    evaluation: fm.SignalEvaluation,
    options: dict[str, Any],
    *,
    is_in_link: bool = False,
) -> int:
    """Record this variant, and return the number tried on the data set.

    The test is two-sided and before costs, so neither the sign nor the cost makes a new variant.
    ``is_in_link`` says that the URL's count already includes this variant.
    """
    market = page.require_market()
    variant = (
        signal_key,
        (evaluation.horizon, evaluation.n_quantiles, evaluation.delay),
        (options.get("weight_by"), options.get("sector_neutral")),
        (market.describe(), sorted(market.assets)),
    )
    trial_keys = page.dataset.annotations.trial_keys
    trial_key = hashlib.blake2b(repr(variant).encode(), digest_size=8).hexdigest()
    if is_in_link and trial_key not in trial_keys:
        trial_keys.discard(next((key for key in trial_keys if key.startswith("link-")), ""))
    trial_keys.add(trial_key)
    # The count is in the URL, so that a link or a reload gives the same verdict.
    linked_count = get_control_value(_LINKED_COUNT)
    trial_keys.update(f"link-{index}" for index in range(len(trial_keys), linked_count))
    count = min(len(trial_keys), int(_LINKED_COUNT.high))
    get_query_state().add_to_url(_LINKED_COUNT.key, [str(count)] if count > 1 else None)
    return count
