from dataclasses import replace

import streamlit as st

import finml_core as fm
from finml_app.analyses.rules import charts, text, view
from finml_app.analyses.rules.baskets import select_baskets
from finml_app.analyses.rules.columns import FUNNEL_COLUMNS, RULE_COLUMNS
from finml_app.analyses.rules.selection import get_rule_selection
from finml_app.ui.controls import render_control
from finml_app.ui.page import open_page
from finml_core.rules.mine import MAX_ITEMS, MIN_CONFIDENCE, MIN_SUPPORT, SCREEN
from finml_core.rules.stratified import is_stratifiable

with open_page("rules") as page:
    with page.make_control_row():
        main_controls, more_options = (
            page.make_control_row(width="content"),
            page.make_options_popover(),
        )
    baskets, unit = select_baskets(page, main_controls, more_options)
    with main_controls:
        mining_options = {
            p.key: render_control(p, width=170) for p in (MIN_SUPPORT, MIN_CONFIDENCE)
        }
    with more_options:
        mining_options |= view.select_item_filter(baskets, "antecedent")
        mining_options |= view.select_item_filter(baskets, "consequent")
        mining_options["max_items"] = render_control(replace(MAX_ITEMS, high=6))
        screen = render_control(SCREEN)

    candidates = page.run_queued(
        "Mining", "candidates", fm.mine_rules, baskets, **mining_options, screen=False
    )
    screened = page.run_queued("Testing rules", "screened", candidates.screen)
    page.add_report_table("Rules that pass the screen", screened, "rules", RULE_COLUMNS)
    page.add_report_table("The screen", screened, "funnel", FUNNEL_COLUMNS)
    left, right = st.columns(2, gap="medium")
    with right:
        funnel_container = st.container()
        size_test = view.render_size_test_control(baskets) if screen else "passed"
    shown = screened
    if size_test != "passed":
        shown = page.run_queued("Testing rules", "shown", candidates.screen, size_test=size_test)
    if not screen or (shown.rules.empty and size_test != "failed"):
        shown = candidates
    status = text.get_status(shown, screened)
    page.render_answer(text.format_rules_summary(shown, screened, unit))

    selection = get_rule_selection(page.make_key(charts.plot_rules, shown, candidates, status))
    with left:
        points = page.render_selectable_chart(
            selection.chart_key, charts.plot_rules, shown, candidates, status
        )
    selection.apply_click(points, len(shown.rules))
    with funnel_container:
        has_control = screen and is_stratifiable(baskets)
        page.render_chart(charts.plot_funnel, screened, has_control=has_control)
    is_market = isinstance(page.dataset.data, fm.Market)
    page.render_significance(
        lambda: text.summarize_screen(shown, screened, candidates, is_market=is_market)
    )
    view.render_tabs(page, shown, baskets, status, unit, selection)
    page.add_download(
        "Rules left after each stage",
        lambda: screened.funnel.rename_axis("stage").to_frame(),
        FUNNEL_COLUMNS,
    )
    page.add_notes(screened.notes)
