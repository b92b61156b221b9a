"""Files of sectors and weights: read them, store them, and show the unit of the weights."""

from dataclasses import replace

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.formatting import escape_markdown, format_names, format_percent
from finml_app.runtime.runner import Runner
from finml_app.state.annotations import AssetAnnotations
from finml_app.state.query_params import get_query_state
from finml_app.state.session import get_session_data
from finml_app.state.uploads import Upload
from finml_core.data.asset_names import is_cash_name
from finml_core.data.io.weight_units import WEIGHT_UNIT
from finml_core.formatting import format_count
from finml_core.risk.weights import WEIGHTING


def read_label_file(upload: Upload, market: fm.Market) -> pd.DataFrame:
    """Return ``fm.read_labels`` of the one file of ``upload``."""
    runner = Runner(st.empty())
    # The reader needs only the assets and the kind, and its arguments are copied to a process.
    stub = fm.Market(pd.DataFrame(1.0, market.dates[:3], market.assets), market.kind)
    runner.call_log.register_value(stub, "market", repr([market.kind, *market.assets]))
    options = {**upload.options, "market": stub}
    options.pop("allow_unknown", None)
    return replace(upload, options=options).read(runner, "labels", fm.read_labels)


def store_labels(upload: Upload, market: fm.Market, annotations: AssetAnnotations) -> str:
    """Read ``upload``'s one file into ``annotations``, and return Markdown on what it supplied."""
    table = read_label_file(upload, market)
    annotations.apply_labels(table, market, allow_unknown="allow_unknown" in upload.options)
    if "weight" in table:
        select_user_weights()
    notes = map(escape_markdown, table.attrs["notes"])
    return " ".join([describe_labels(table, market.assets), *notes])


def select_user_weights() -> None:
    """Return the weighting rule to its default, which is the user's weights if there are any."""
    get_query_state().values.pop(WEIGHTING.key, None)


def describe_labels(table: pd.DataFrame, assets: pd.Index) -> str:
    """Say, in Markdown, which labels a file supplied, and which of its names match no asset."""
    is_matched = table.index.isin(assets)
    text = (
        f"Took the {' and '.join(table.columns)} of {is_matched.sum():,} of the "
        f"{format_count(len(assets), 'asset')}."
    )
    if unmatched := [name for name in table.index[~is_matched] if not is_cash_name(name)]:
        text += f" Not in the data: {format_names(unmatched, max_count=12)}."
    if unit := table.attrs.get("weight_unit"):
        text += (
            f" Unit: **{WEIGHT_UNIT.options[unit].lower()}** "
            "(change it under Data, Sectors and weights)."
        )
    return text


def render_weight_unit(annotations: AssetAnnotations, *, is_levels: bool) -> None:
    """Show the unit of the file's weights as a control, until the user edits those weights."""
    written = annotations.written_weights
    if written is None or not annotations.weights or annotations.weights != written.to_decimals():
        return
    key = f"weight_unit_{get_session_data().widget_version}"

    def set_unit() -> None:
        annotations.set_written_weights(replace(written, unit=st.session_state[key]))
        get_session_data().widget_version += 1
        select_user_weights()

    st.selectbox(
        WEIGHT_UNIT.label,
        list(WEIGHT_UNIT.options),
        list(WEIGHT_UNIT.options).index(written.unit),
        format_func=WEIGHT_UNIT.options.__getitem__,
        help=WEIGHT_UNIT.help,
        key=key,
        on_change=set_unit,
    )
    if not is_levels:
        weights = annotations.weights.values()
        net, gross = round(sum(weights), 12) + 0.0, sum(map(abs, weights))
        st.caption(
            f"Net exposure {format_percent(net, 1)}, gross exposure {format_percent(gross, 1)}."
        )
