"""The Rules page's controls for making baskets from a market or a table."""

from dataclasses import replace
from typing import Any

import pandas as pd

import finml_core as fm
from finml_app.ui.controls import WIDTH, render_control, select_option, select_options
from finml_app.ui.page import Page
from finml_core.data.columns import infer_layout
from finml_core.methods import ChoiceParameter, Parameter
from finml_core.rules.market_baskets import (
    BY,
    DIRECTIONS,
    EVENTS,
    MOVE_SIZE,
    OUTCOME,
    REMOVE_MARKET,
    TIMING,
    get_warm_up_length,
)
from finml_core.rules.table_baskets import BINS, CHANGES, HISTORY_ROWS

_MAX_UNGROUPED_ASSETS = 60
_ITEM_KIND = ChoiceParameter(
    "items",
    "Items",
    "events",
    {"events": "Rises and falls", "bins": "High and low"},
    "High and low compare each value with the series' own past.",
)


def select_baskets(page: Page, main_controls: Any, more_options: Any) -> tuple[fm.Baskets, str]:
    """Render at most two controls in ``main_controls``, and the rest in ``more_options``.

    Returns the baskets, and the plural noun for them.
    """
    data = page.dataset.data
    if isinstance(data, fm.Baskets):
        return data, "baskets"
    if not isinstance(data, fm.Market):
        return _select_table_baskets(page, data, main_controls, more_options), "rows"
    is_binned = False
    if data.kind == "levels":
        default = "bins" if data.periods_per_year <= 12 else "events"
        with more_options:
            is_binned = render_control(replace(_ITEM_KIND, default=default)) == "bins"
    select = _select_table_baskets if is_binned else _select_market_baskets
    return select(page, data, main_controls, more_options), f"{data.period}s"


def _render_options(*params: Parameter) -> dict[str, Any]:
    """Render a control for each of ``params``, and return the non-default values."""
    values = [(param, render_control(param)) for param in params]
    return {param.key: value for param, value in values if value != param.default}


def _select_market_baskets(
    page: Page, market: fm.Market, main_controls: Any, more_options: Any
) -> fm.Baskets:
    n_assets = len(market.assets)
    unavailable = set() if "volume" in market.fields else {"unusual_volume"}
    timings = {key: f"{key.capitalize()} {market.period}" for key in TIMING.options}
    with main_controls:
        timing = render_control(
            replace(TIMING, options=timings, default="same" if n_assets > 1 else "next")
        )
        options: dict[str, Any] = {"timing": timing}
        if market.sectors is not None and market.sectors.nunique() > 1:
            options["by"] = render_control(
                replace(BY, default="sector") if n_assets > _MAX_UNGROUPED_ASSETS else BY
            )
    with more_options:
        rows = [row for key, row in EVENTS.items() if key not in unavailable]
        options["events"] = select_options(
            "events",
            EVENTS.choice.label,
            {row.key: row.label for row in rows},
            DIRECTIONS,
            help="\n\n".join(f"**{row.label}.** {row.summary}" for row in rows),
        )
        if timing == "next":
            outcomes = {
                key: label for key, label in OUTCOME.options.items() if key not in unavailable
            }
            options |= _render_options(replace(OUTCOME, options=outcomes))
        if set(DIRECTIONS) & set(options["events"]):
            options |= _render_options(MOVE_SIZE)
        if market.benchmark is not None or n_assets > 2:
            options |= _render_options(REMOVE_MARKET)
    history, start = page.get_history(get_warm_up_length(market, options["events"]))
    return page.run("baskets", fm.market_baskets, history, **options, **_omit_none(start=start))


def _omit_none(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _select_table_baskets(
    page: Page, table: pd.DataFrame | fm.Market, main_controls: Any, more_options: Any
) -> fm.Baskets:
    layout = page.compute_cached(infer_layout, table)
    names = [str(name) for name, role in layout.roles.items() if role != "date"]
    with main_controls:
        # The key of "Any column" must differ from every column name.
        any_key = "*" if "*" not in names else "*" + max(names, key=len)
        targets = {any_key: "Any column"} | {name: name for name in names}
        target = select_option(
            "target", "Rules about", targets, page.dataset.target, width=WIDTH + 30
        )
    with more_options:
        options = _render_options(BINS, *[CHANGES] * layout.dated)
        if columns := select_options(
            "columns", "Columns", names, placeholder="All that describe a row"
        ):
            options["columns"] = columns
    if target != any_key:
        options["target"] = target
    if isinstance(table, pd.DataFrame):
        options |= page.structure_options
    else:
        table, start = page.get_history(HISTORY_ROWS)
        options |= _omit_none(start=start)
    return page.run("baskets", fm.table_baskets, table, **options)
