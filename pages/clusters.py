from functools import partial

import streamlit as st

import finml_core as fm
from finml_app.analyses.clusters import columns, controls, view
from finml_app.analyses.clusters.validation.view import summarize_significance
from finml_app.ui.page import open_page

with open_page("clusters") as page:
    data = page.dataset.data
    if isinstance(data, fm.Baskets):
        raise page.make_data_error("a market, or a table with a row for each customer or loan")
    with page.make_control_row():
        toolbar, popover = page.make_control_row(width="content"), page.make_options_popover()
    fitted = controls.fit_selected_method(page, data, toolbar, popover)
    with toolbar:
        n_clusters = controls.select_cluster_count(fitted)
    display = controls.select_display_options(fitted, toolbar, popover)
    clusters = fitted
    if n_clusters != fitted.n_clusters:
        clusters = page.run_queued("Clustering", "clusters", fitted.cut, n_clusters)

    left, right = st.columns([2, 1] if clusters.market is None else [3, 2], gap="medium")
    with left:
        view.render_summary(page, clusters, display)
    page.add_report_table("Members", clusters, "members", columns.ITEM_COLUMNS)
    page.render_significance(partial(summarize_significance, page, clusters))
    with right:  # After the verdict, which takes less time than the map of many items.
        page.defer_render(partial(view.render_map, page, fitted, clusters, display))
    view.render_tabs(page, fitted, clusters)

    page.add_notes(clusters.notes)
    if clusters.market is not None:
        page.add_notes(["The clusters describe the whole period."])
