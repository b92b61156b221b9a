from functools import partial

import streamlit as st

import finml_core as fm
from finml_app.analyses.signals import charts, comparison, text, view
from finml_app.analyses.signals.joint import view as joint
from finml_app.analyses.signals.selection import has_sectors, select_signal
from finml_app.ui.factors import add_factor_downloads
from finml_app.ui.page import open_page
from finml_app.ui.regime_split import (
    add_regime_split_download,
    has_regime_history,
    render_regime_split,
)

with open_page("signals") as page:
    selection = select_signal(page)
    result = selection.evaluation
    check = page.run("check", fm.check_signal, result, n_trials=selection.n_trials)
    page.render_answer(text.format_signal_summary(result, check))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        page.render_chart(charts.plot_growth, result)
    with right:
        page.render_chart(charts.plot_quantile_returns, result)
    page.render_significance(lambda: view.assess_signal(page, selection, check))

    returns = page.call_log.get_attribute(result, "long_short_returns")
    tabs = {
        "ic": ("Rank IC", partial(view.render_rank_ic, page, result)),
        "quantiles": ("Quantiles", partial(view.render_quantiles, page, result)),
        "costs": ("Costs", partial(view.render_costs, page, result)),
        "years": ("By year", partial(view.render_years, page, result)),
        "sectors": ("By sector", partial(view.render_sectors, page, result)),
        "regimes": ("By regime", partial(render_regime_split, page, returns)),
        "factors": ("Alpha", partial(view.render_alpha, page, returns)),
        "compare": ("Compare", partial(comparison.render_comparison, page, selection)),
        "double": ("Double sort", partial(joint.render_double_sort, page, selection)),
        "fama_macbeth": ("Fama–MacBeth", partial(joint.render_fama_macbeth, page, selection)),
        "ranking": ("Latest ranking", partial(view.render_ranking, page, result)),
        "coverage": ("Coverage", partial(view.render_coverage, page, result)),
    }
    view.add_exports(page, selection, check)
    comparison.add_comparison_download(page, selection)
    joint.add_downloads(page, selection)
    add_factor_downloads(page, returns, is_excess=True)
    if not has_sectors(selection.market):
        del tabs["sectors"]
    if has_regime_history(page):
        add_regime_split_download(page, returns)
    else:
        del tabs["regimes"]
    page.render_tabs(tabs)
    page.add_notes([*result.notes, *selection.market.characteristics.describe_timing()])
