"""The Rules page's filters, tabs and downloads."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.rules import charts, text
from finml_app.analyses.rules.columns import BASKET_COLUMNS, LIFT_COLUMNS, RULE_COLUMNS
from finml_app.analyses.rules.selection import RuleSelection
from finml_app.formatting import format_label
from finml_app.ui.controls import get_control_value, render_control, select_options
from finml_app.ui.page import Page, display_errors
from finml_core.methods import NumberParameter
from finml_core.rules.holdout import can_hold_out
from finml_core.rules.inspection import PAIR_ITEM_COUNT, has_item_pairs, tabulate_baskets
from finml_core.rules.mine import SIZE_TEST
from finml_core.rules.stratified import is_stratifiable

_MAX_ITEM_OPTIONS = 2000
_MAX_TABLE_ROWS = 1000
_MAX_BASKETS = 300
_MAX_ITEMS_PER_BASKET = 30
_ITEMS_WIDTH = 1400  # pixels; the grid scrolls sideways
_NETWORK_RULE_COUNT = NumberParameter("network_rules", "Rules drawn", 15, 5, 60, 5)
_PAIR_ITEM_COUNT = replace(PAIR_ITEM_COUNT, high=60)


def select_item_filter(baskets: fm.Baskets, side: str) -> dict[str, Any]:
    """Render the filter of ``side``, "antecedent" or "consequent", and return its argument."""
    counts = baskets.count_items()
    if baskets.outcomes is not None:
        counts = counts[baskets.outcomes == (side == "consequent")]
    items = sorted(counts.nlargest(_MAX_ITEM_OPTIONS).index.tolist(), key=str)
    label = f"{side.capitalize()} includes one of"
    selected = select_options(side, label, items, placeholder="Any item")
    if len(items) < len(counts):
        st.caption(f"The {len(items):,} most frequent of {len(counts):,} items are listed.")
    return {side: selected} if selected else {}


def render_size_test_control(baskets: fm.Baskets) -> str:
    """Choose rules by their result in the screen's last stage, if the baskets have that stage."""
    if not is_stratifiable(baskets):
        return str(SIZE_TEST.default)
    confounder, within = text.describe_strata(baskets)
    label = f"Test at equal {confounder}"
    help_text = f"The last stage tests each rule {within}. Failed shows the rules that it removed."
    return str(render_control(replace(SIZE_TEST, label=label, help=help_text)))


def render_tabs(
    page: Page,
    result: fm.Rules,
    baskets: fm.Baskets,
    status: str,
    unit: str,
    selection: RuleSelection,
) -> None:
    """Render the tabs that ``result`` can serve, and offer all their tables as downloads."""
    tabs: dict[str, Any] = {}
    if not result.rules.empty:
        conditions, consequent = _get_rule_items(result, selection.row)
        tabs["rules"] = ("Rules", partial(_render_rules, page, result, status, unit, selection))
        tabs["network"] = ("Network", partial(_render_network, page, result, status))
        page.add_download("Rules", lambda: result.rules.assign(status=status), RULE_COLUMNS)
        page.add_download(
            f"{unit.capitalize()} behind the selected rule",
            lambda: tabulate_baskets(baskets, fm.baskets_behind(baskets, conditions, consequent)),
            BASKET_COLUMNS,
        )
        if can_hold_out(baskets):
            tabs["held_out"] = ("Held-out data", partial(_render_holdout, page, result))
            page.add_download(
                "Rules on held-out data",
                lambda: fm.hold_out_rules(result).rediscovered,
                RULE_COLUMNS,
            )
    if has_item_pairs(baskets):
        item_count = get_control_value(_PAIR_ITEM_COUNT)
        tabs["pairs"] = ("Pairs", partial(_render_pairs, page, baskets))
        page.add_download(
            "Pair lifts",
            lambda: fm.pair_lifts(baskets, item_count).rename_axis("item"),
            LIFT_COLUMNS,
        )
    if tabs:
        page.render_tabs(tabs)


def _render_rules(
    page: Page, result: fm.Rules, status: str, unit: str, selection: RuleSelection
) -> None:
    """Render the rules, and the baskets that match the rule selected here or in the chart."""
    rules = result.rules.head(_MAX_TABLE_ROWS)
    shown = rules[["lift", "confidence", "support", "count", "leverage", "conviction"]]
    if result.screened and can_hold_out(result.baskets):
        with display_errors():
            shown.insert(2, "held_confidence", _run_holdout(page, result).table["held_confidence"])
    if status != "Significant":
        shown.insert(1, "status", status)
    shown.insert(0, "consequent", rules["consequent"].map(str))
    shown.insert(0, "antecedent", rules["antecedent"].map(text.format_antecedent))
    page.render_table(
        shown,
        RULE_COLUMNS,
        hide_index=True,
        key=selection.table_key,
        on_select=selection.apply_tick,
        selection_mode="single-row",
        selection_default={"selection": {"rows": [selection.row] * (selection.row < len(rules))}},
    )
    truncation_note = (
        f"The first {len(rules):,} of {len(result.rules):,} rules by lift. Downloads has them all. "
    ) * (len(rules) < len(result.rules))
    st.caption(
        f"{truncation_note}Tick a rule, or click its point above, to see the {unit} behind it."
    )
    _render_matching_baskets(page, result, selection.row, unit)


def _render_matching_baskets(page: Page, result: fm.Rules, row: int, unit: str) -> None:
    baskets = page.call_log.get_attribute(result, "baskets")
    came_true = page.run("came_true", fm.baskets_behind, baskets, *_get_rule_items(result, row))
    st.container(key="selected_rule").markdown(text.describe_rule(result.rules.iloc[row], unit))
    if isinstance(baskets.labels, pd.DatetimeIndex):
        page.render_chart(charts.plot_occurrences, baskets, came_true)
    page.render_table(
        page.compute_cached(_tabulate_last_baskets, baskets, came_true),
        BASKET_COLUMNS,
        column_config={
            "came_true": st.column_config.Column("Came true", width=90),
            "items": st.column_config.ListColumn("Items", width=_ITEMS_WIDTH),
        },
        height=280,
    )
    if len(came_true) > _MAX_BASKETS:
        st.caption(f"The last {_MAX_BASKETS} of {len(came_true):,} {unit}. Downloads has them all.")


def _tabulate_last_baskets(baskets: fm.Baskets, came_true: pd.Series) -> pd.DataFrame:
    last = came_true.iloc[::-1].head(_MAX_BASKETS)
    table = tabulate_baskets(baskets, last, max_items=_MAX_ITEMS_PER_BASKET)
    return table.rename(index=format_label)


def _get_rule_items(result: fm.Rules, row: int) -> tuple[list[Any], Any]:
    """Return a rule's antecedent and consequent as Python literals, which the call log needs."""
    rule = result.rules.iloc[row]
    *conditions, consequent = (
        item.item() if hasattr(item, "item") else item
        for item in (*rule["antecedent"], rule["consequent"])
    )
    return conditions, consequent


def _render_holdout(page: Page, result: fm.Rules) -> None:
    holdout = _run_holdout(page, result)
    page.render_text(text.format_holdout_summary(holdout, result.baskets))
    if holdout.rediscovered["held_confidence"].count():
        page.render_chart(charts.plot_holdout, holdout)
    page.add_notes(holdout.notes)


def _render_network(page: Page, result: fm.Rules, status: str) -> None:
    page.render_chart(charts.plot_network, result, render_control(_NETWORK_RULE_COUNT), status)
    st.caption("Each dot is a rule, with an arrow to its consequent.")


def _render_pairs(page: Page, baskets: fm.Baskets) -> None:
    lifts = page.run("lifts", fm.pair_lifts, baskets, render_control(_PAIR_ITEM_COUNT))
    page.render_chart(charts.plot_pair_lifts, lifts, len(baskets.items))
    st.caption("Blue pairs have a lift above 1, orange pairs below. They are not tested.")


def _run_holdout(page: Page, result: fm.Rules) -> fm.HeldOutRules:
    return page.run_queued("Trying held-out data", "held_out", fm.hold_out_rules, result)
