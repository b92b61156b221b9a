"""Sectors, portfolio weights and the benchmark: from a small file, or typed into a grid."""

from collections.abc import Callable, Sequence

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.runtime.runner import Runner
from finml_app.state.annotations import NO_BENCHMARK, AssetAnnotations, get_sectors
from finml_app.state.query_params import get_query_state
from finml_app.state.session import get_session_data
from finml_app.state.uploads import Upload
from finml_app.ui.label_files import render_weight_unit, select_user_weights, store_labels
from finml_app.ui.page import Page
from finml_app.ui.uploads import render_uploader
from finml_app.ui.workspace import check_benchmark
from finml_core.data.asset_names import is_cash_name

_CASH = "Cash"


def render_annotations_tab(page: Page) -> None:
    market, annotations = page.dataset.unrepaired, page.dataset.annotations
    if market is None:
        raise page.make_data_error("a market")
    left, right = st.columns([3, 2], gap="medium")
    with left:
        weights = annotations.weights or dict.fromkeys(market.assets, 1 / len(market.assets))
        assets = list(dict.fromkeys([*market.assets, *weights]))
        render_weights_editor(
            market, annotations, assets, weights, rule=None if annotations.weights else "equal"
        )
    with right:
        render_labels_uploader(market, annotations)
        render_benchmark_controls(market, annotations)
        st.button(
            "Forget these labels",
            icon=":material/undo:",
            on_click=_clear_labels,
            args=(annotations,),
        )


def render_labels_uploader(market: fm.Market, annotations: AssetAnnotations) -> None:
    def store_label_files(upload: Upload) -> None:
        for file in upload.files:
            one_file = Upload.from_files([file]).with_options(**upload.options)
            # The page's top may be out of view.
            st.toast(store_labels(one_file, market, annotations), duration="infinite")

    label = "A file of tickers, with sectors, weights or market values"
    render_uploader("labels", label, store_label_files)
    render_weight_unit(annotations, is_levels=market.kind == "levels")


def render_weights_editor(
    market: fm.Market,
    annotations: AssetAnnotations,
    assets: Sequence[str],
    weights: dict[str, float],
    *,
    rule: str | None,
) -> None:
    """Render a grid that stores each edit. ``rule`` gave ``weights``, or is None if custom."""
    if market.kind != "levels" and not any(map(is_cash_name, assets)):
        assets = [*assets, next(filter(is_cash_name, market.assets), _CASH)]
    sectors = get_sectors(market)
    heading, scale, number_format = (
        ("Exposure", 1, "%.3f") if market.kind == "levels" else ("Weight, %", 100, "%.2f")
    )

    def get_grid_key() -> str:
        return f"labels_grid_{get_session_data().widget_version}_{get_session_data().grid_version}"

    def find_unsaved_edits() -> tuple[dict[str, str], dict[str, float]]:
        """Return the edited sectors and weights that differ from the stored ones."""
        rows = st.session_state.get(get_grid_key(), {}).get("edited_rows", {})
        cells = {assets[int(row)]: cell for row, cell in rows.items() if int(row) < len(assets)}
        sector_edits = {a: (c["Sector"] or "").strip() for a, c in cells.items() if "Sector" in c}
        weight_edits = {
            a: float(c["Weight"] or 0) / scale for a, c in cells.items() if "Weight" in c
        }
        return (
            {a: sector for a, sector in sector_edits.items() if sector != sectors.get(a, "")},
            {a: weight for a, weight in weight_edits.items() if weight != weights.get(a, 0)},
        )

    def store_edits() -> None:
        sector_edits, weight_edits = find_unsaved_edits()
        if sector_edits:
            annotations.sectors = {
                a: sector for a, sector in (sectors | sector_edits).items() if sector
            }
        if weight_edits:
            annotations.edit_weights(weights, weight_edits, rule)
            select_user_weights()

    # Streamlit keeps edits by row number, and would apply them to another portfolio or selection.
    if any(find_unsaved_edits()):
        get_session_data().grid_version += 1
    table = pd.DataFrame(
        {
            "Sector": pd.Series(sectors, dtype="str").reindex(list(assets)),
            "Weight": scale * pd.Series(weights).reindex(list(assets), fill_value=0.0),
        }
    )
    st.data_editor(
        table.rename_axis("Asset").reset_index(),
        column_config={
            "Sector": st.column_config.TextColumn(max_chars=60),
            "Weight": st.column_config.NumberColumn(
                heading,
                format=number_format,
                help="Negative is short.",
                min_value=-1e15,
                max_value=1e15,
            ),
        },
        disabled=["Asset"],
        hide_index=True,
        placeholder="",
        key=get_grid_key(),
        on_change=store_edits,
    )


def render_benchmark_controls(
    market: fm.Market, annotations: AssetAnnotations, on_change: Callable[[], object] | None = None
) -> None:
    current = None if market.benchmark is None else str(market.benchmark.name)
    options = list(dict.fromkeys([*filter(None, [current]), *market.assets]))
    key = f"benchmark_{get_query_state().data_key}_{get_session_data().widget_version}_{current}"

    def store_benchmark(benchmark: str | Upload) -> None:
        annotations.set_benchmark(benchmark)
        get_session_data().widget_version += 1
        if on_change:
            on_change()

    def store_benchmark_asset() -> None:
        store_benchmark(st.session_state[key] or NO_BENCHMARK)

    def store_benchmark_file(upload: Upload) -> None:
        check_benchmark(upload.read(Runner(st.empty()), "benchmark", fm.read_market), market)
        store_benchmark(upload)

    # With no default index, the box has a button that clears it.
    st.session_state.setdefault(key, current)
    st.selectbox(
        "Benchmark", options, None, key=key, on_change=store_benchmark_asset, placeholder="None"
    )
    render_uploader("benchmark_file", "Or a file of the benchmark's prices", store_benchmark_file)


def _clear_labels(annotations: AssetAnnotations) -> None:
    annotations.clear_labels()
    get_session_data().widget_version += 1
