"""The Data page's "What was read" and "Health" tabs."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.analyses.data import charts, text
from finml_app.analyses.data.columns import (
    DROPPED_COLUMNS,
    ROW_COLUMNS,
    make_finding_columns,
)
from finml_app.formatting import escape_markdown
from finml_app.state.query_params import get_query_state
from finml_app.state.session import get_session_data
from finml_app.state.uploads import Upload
from finml_app.ui.controls import WIDTH
from finml_app.ui.grid import render_table
from finml_app.ui.page import Page
from finml_app.ui.table_steps import SHAPE_KEY
from finml_app.ui.uploads import render_uploader
from finml_core.data.io.baskets import BASKET_ROLES
from finml_core.data.io.names import ROLES
from finml_core.data.io.options import SHAPE
from finml_core.data.io.tables import TYPES
from finml_core.data.limits import get_limits
from finml_core.data.market import KIND
from finml_core.data.quality import FAULTS, DataQualityReport, FaultSpec
from finml_core.data.quality.repair import get_remedy_key
from finml_core.data.steps.preview import MAX_PREVIEW_ROWS, sample_rows
from finml_core.formatting import format_count

_MAX_FINDINGS_PER_FAULT = 500  # so that one frequent fault does not hide the others


def _render_reader_options(page: Page, upload: Upload, reading: fm.Reading) -> None:
    """Render the options that the reader inferred. Changing one reads the upload again."""
    with page.make_control_row():
        _render_reader_option(
            upload, "shape", SHAPE.label, SHAPE.options, reading.shape, roles=None, kind=None
        )
        if reading.shape == "market":
            _render_reader_option(upload, "kind", KIND.label, KIND.options, reading.data.kind)
            if reading.data.kind == "returns":
                units = {False: "Decimals: 0.01 is 1%", True: "Percent: 1 is 1%"}
                _render_reader_option(upload, "percent", "Written in", units, reading.percent)
        if reading.sheets:
            sheets = {"": "All that fit together"} | {name: name for name in reading.sheets}
            _render_reader_option(
                upload, "sheet", "Sheet", sheets, upload.options.get("sheet", ""), roles=None
            )
        if (day_first := upload.options.get("day_first", reading.day_first)) is not None:
            _render_reader_option(
                upload, "day_first", "Dates", {True: "Day first", False: "Month first"}, day_first
            )
        if decimal_mark := upload.options.get("decimal", reading.decimal):
            _render_reader_option(
                upload, "decimal", "Decimal mark", {".": "Point", ",": "Comma"}, decimal_mark
            )


def _render_reader_option(
    upload: Upload, name: str, label: str, options: Mapping[Any, str], current: Any, **reset: None
) -> None:
    key = f"read_{name}_{get_session_data().widget_version}"

    def on_change() -> None:
        value = st.session_state[key]
        if name == "shape":  # the sidebar's “Use as” would override it
            get_query_state().set_value(SHAPE_KEY, [])
        get_session_data().submit_upload(
            upload.with_options(**reset, **{name: None if value == "" else value})
        )

    st.selectbox(
        label,
        list(options),
        list(options).index(current),
        options.__getitem__,
        key=key,
        on_change=on_change,
        width=WIDTH,
    )


def render_reading_tab(page: Page) -> None:
    data, reading, upload = page.dataset.data, page.dataset.reading, page.dataset.upload
    dropped = data.dropped if isinstance(data, fm.Market) else reading.dropped if reading else ()
    if reading and upload:
        _render_reader_options(page, upload, reading)
    if reading and reading.notes:
        st.markdown("\n".join(f"- {escape_markdown(note)}" for note in reading.notes))
    left, right = st.columns(2)
    if reading and upload and reading.roles:
        with left:
            st.markdown(f"**Read as {reading.layout}.** Change a column's role if it is wrong.")
            _render_role_editor(upload, reading)
    with right if reading and reading.roles else st.container():
        if dropped:
            st.markdown("**Left out**")
            render_table(
                pd.DataFrame(dropped, columns=["what", "why"]),
                DROPPED_COLUMNS,
                hide_index=True,
                height=_compute_table_height(len(dropped)),
            )
        elif not (reading and reading.notes):
            st.markdown(":green[:material/check_circle:] Nothing was left out.")
    _render_first_rows(data)
    if reading and upload and reading.shape == "market":
        render_uploader(
            "more_files",
            "Add files, joined by date",
            lambda files: get_session_data().submit_upload(upload.with_files(files)),
        )
    limits = get_limits()
    st.caption(
        f"Files may have up to {limits.assets:,} assets, {limits.values:,} values "
        f"and {limits.megabytes:,} MB unpacked."
    )


def _render_role_editor(upload: Upload, reading: fm.Reading) -> None:
    role_labels = {"market": ROLES, "table": TYPES, "baskets": BASKET_ROLES}[reading.shape]
    columns, key = list(reading.roles), f"roles_{get_session_data().widget_version}"

    def on_change() -> None:
        role_by_label = {label: role for role, label in role_labels.items()}
        edits = st.session_state[key]["edited_rows"]
        roles = {columns[int(row)]: role_by_label[cells["Role"]] for row, cells in edits.items()}
        get_session_data().submit_upload(
            upload.with_options(roles={**upload.options.get("roles", {}), **roles})
        )

    st.data_editor(
        pd.DataFrame(
            {"Column": columns, "Role": [role_labels[role] for role in reading.roles.values()]}
        ),
        column_config={
            "Role": st.column_config.SelectboxColumn(
                options=list(role_labels.values()), required=True
            )
        },
        disabled=["Column"],
        hide_index=True,
        height=_compute_table_height(len(columns)),
        key=key,
        on_change=on_change,
    )


def _compute_table_height(row_count: int) -> int:
    return 38 + 35 * min(row_count, 7)


def _render_first_rows(data: fm.Market | fm.Baskets | pd.DataFrame) -> None:
    if isinstance(data, fm.Baskets):
        items = [list(map(str, basket)) for basket in data[:MAX_PREVIEW_ROWS]]
        rows, shape = pd.DataFrame({"Items": items}, data.labels[:MAX_PREVIEW_ROWS]), (len(data), 1)
    elif isinstance(data, fm.Market):
        rows, shape = sample_rows(data.frame, []), data.frame.shape
        rows = rows.set_axis(rows.index.astype(str))
    else:
        rows, shape = sample_rows(data, []), data.shape
    title = f"**The first {len(rows):,} of {format_count(shape[0], 'row')}**"
    if rows.shape[1] < shape[1]:
        title += f", and {rows.shape[1]:,} of {shape[1]:,} columns"
    st.markdown(title)
    height = _compute_table_height(len(rows))
    render_table(rows, ROW_COLUMNS, height=height)


def add_findings_download(page: Page, report: DataQualityReport) -> None:
    if len(report.findings):
        table = report.findings.assign(repaired=report.flag_repaired(page.dataset.repairs))
        columns = make_finding_columns(report.market.kind)
        page.add_download("Health findings", lambda: table.set_index("fault"), columns)


def render_health_tab(
    page: Page, full_report: DataQualityReport, report: DataQualityReport
) -> None:
    """Render ``report``, the part of ``full_report`` within the selected dates and assets."""
    repairs = page.dataset.repairs
    table = report.findings.assign(repaired=report.flag_repaired(repairs))
    with st.grid(3, border=True, gap="xsmall"):
        for fault in FAULTS.values():
            if fault.included_in and fault.key not in set(table["fault"]):
                continue
            with st.container(gap="xsmall"):
                _render_fault_card(fault, report, table[table["fault"] == fault.key], repairs)
    if hidden_count := len(full_report.findings) - len(table):
        st.caption(
            f"Not shown: {format_count(hidden_count, 'finding')} outside the chosen dates and "
            "assets. A remedy applies to the whole history."
        )
    if table.empty:
        return

    table_column, detail_column = st.columns([6, 5])
    with table_column:
        finding_index = _select_finding(table, report.market.kind)
    with detail_column:
        finding = table.loc[[finding_index]].iloc[0]
        page.render_text(text.describe_finding(finding, report.market.kind))
        page.render_chart(charts.plot_finding, report, finding_index)
        _render_asset_button(finding, full_report, repairs)


def _render_fault_card(
    fault: FaultSpec, report: DataQualityReport, findings: pd.DataFrame, repairs: tuple[str, ...]
) -> None:
    other_remedies = [remedy for remedy in repairs if remedy.partition(":")[0] != fault.key]
    unrepaired_count = int((~findings["repaired"]).sum())
    kind = report.market.kind
    if fault.key not in report.found:
        reason = "No bars" if kind in fault.remedy else f"Not for {kind}"
        icon, badge = ":gray[:material/remove:]", f":gray-badge[{reason}]"
    elif findings.empty:
        icon, badge = ":green[:material/check_circle:]", ":green-badge[None]"
    elif unrepaired_count:
        icon, badge = ":orange[:material/warning:]", f":orange-badge[{unrepaired_count:,}]"
    else:
        icon, badge = ":blue[:material/build:]", ""
    if repaired_count := len(findings) - unrepaired_count:
        badge += f" :blue-badge[{repaired_count:,} repaired]"
    st.markdown(f"{icon} **{fault.label}** {badge}", help=fault.summary)

    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        if len(findings):
            st.caption(fault.remedy[kind], width="stretch")
        if unrepaired_count:
            _render_remedy_button(
                "Apply", f"apply_{fault.key}", [*other_remedies, fault.key], type="primary"
            )
        if len(other_remedies) < len(repairs):
            _render_remedy_button("Undo", f"undo_{fault.key}", other_remedies)


def _select_finding(table: pd.DataFrame, kind: str) -> int:
    """Render the findings, and return the index label of the selected one."""
    displayed = table.groupby("fault").head(_MAX_FINDINGS_PER_FAULT)
    # A boolean column is drawn as checkboxes, which look editable.
    displayed = displayed.assign(repaired=displayed["repaired"].map({True: "✓", False: ""}))
    selected = render_table(
        displayed,
        make_finding_columns(kind),
        # The key resets the selection when the rows change.
        key=f"findings_{hash(tuple(displayed.index))}",
        on_select="rerun",
        selection_mode="single-row-required",
        hide_index=True,
        height="auto" if len(displayed) <= 10 else 410,
        column_order=["asset", "date", "detail", "size", "repaired"],
    )
    if len(displayed) < len(table):
        st.caption(
            f"The worst {_MAX_FINDINGS_PER_FAULT} of each fault. "
            f"The download has all {len(table):,}."
        )
    return int(displayed.index[selected.selection.rows[0]])


def _render_asset_button(
    finding: pd.Series, full_report: DataQualityReport, repairs: tuple[str, ...]
) -> None:
    fault, asset = finding["fault"], finding["asset"]
    asset_remedy = get_remedy_key(fault, asset)
    if not finding["repaired"]:
        _render_remedy_button(
            "Repair this asset only",
            "repair_asset",
            [*repairs, asset_remedy],
            icon=":material/build:",
        )
        return
    remedies = list(repairs)
    if fault in repairs:
        # To exclude one asset, replace the market-wide remedy with one per asset.
        assets = full_report.findings.loc[full_report.findings["fault"] == fault, "asset"]
        remedies += [get_remedy_key(fault, other_asset) for other_asset in assets]
    remaining = [remedy for remedy in remedies if remedy not in {fault, asset_remedy}]
    _render_remedy_button("Undo for this asset", "undo_asset", remaining, icon=":material/undo:")


def _render_remedy_button(
    label: str, key: str, remedies: Iterable[str], **button_options: Any
) -> None:
    """Render a button that sets the ``repair`` query parameter to ``remedies``."""
    unique_remedies = list(dict.fromkeys(remedies))
    st.button(
        label,
        key=key,
        on_click=get_query_state().set_value,
        args=("repair", unique_remedies),
        **button_options,
    )
