"""The footer's download buttons, and the chart toolbar's image format."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
import streamlit as st

import finml_core as fm
from finml_app.columns import Columns
from finml_app.export.report import ReportSection, describe_settings
from finml_app.export.tables import to_csv, to_excel, to_latex
from finml_app.formatting import escape_markdown, to_plain_text

_XLSX_MIME_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
TABLE_FORMATS: dict[str, tuple[Callable[..., bytes], str, str]] = {
    "CSV": (lambda table, columns, description=(): to_csv(table, columns), "csv", "text/csv"),
    "Excel": (to_excel, "xlsx", _XLSX_MIME_TYPE),
    "LaTeX": (to_latex, "tex", "application/x-tex"),
}
PANEL_KEY, _FORMATS_KEY = "downloads", "download_formats"


class Download(NamedTuple):
    make_table: Callable[[], pd.DataFrame]  # called on a click, in a thread that has no session
    columns: Columns
    section: ReportSection | None = None  # of the page, which describes the table's origin

    def build_table(self) -> pd.DataFrame:
        """Return the table. If the data cannot give it, return the reason: no page can show it."""
        try:
            return self.make_table()
        except fm.InputError as error:
            return pd.DataFrame({"Not available": [str(error)]})


def get_chart_config() -> dict[str, Any]:
    is_svg = st.session_state.get(_FORMATS_KEY, {}).get("chart_format") == "SVG"
    image = {"format": "svg", "scale": 1} if is_svg else {"format": "png", "scale": 2}
    return {
        "displaylogo": False,
        "showSendToCloud": False,
        # Dragging zooms, and a longer toolbar would cover the title.
        "modeBarButtonsToRemove": ["zoomIn2d", "zoomOut2d", "autoScale2d"],
        "toImageButtonOptions": {**image, "filename": "chart"},
    }


def render_downloads(tables: Mapping[str, Download]) -> None:
    panel = st.expander("Downloads", icon=":material/download:", key=PANEL_KEY, on_change="rerun")
    if not panel.open:
        return
    with panel.container(horizontal=True, gap="medium"):
        if tables:
            selection = _select_format("table_format", "Tables download as", TABLE_FORMATS)
        _select_format("chart_format", "A chart's camera saves", ("PNG", "SVG"))
    if not tables:
        return
    settings = describe_settings()
    with panel.container(horizontal=True, gap="xsmall"):
        write, suffix, mime = TABLE_FORMATS[selection]
        for name, download in tables.items():
            stem = "_".join(re.findall(r"\w+", name.lower()))
            st.download_button(
                f"{escape_markdown(name)} ({selection})",
                partial(_serialize_table, write, download, settings),
                f"{stem}.{suffix}",
                mime,
                icon=":material/download:",
                on_click="ignore",
            )


def _serialize_table(
    write: Callable[..., bytes], download: Download, settings: list[tuple[str, str]]
) -> bytes:
    description = []
    if section := download.section:
        finding = section.info.name, to_plain_text(section.answer)
        pairs = [*section.data.items(), finding, *settings]
        description = [f"{heading}: {text}" for heading, text in pairs]
    return write(download.build_table(), download.columns, description)


def _select_format(key: str, label: str, formats: Iterable[str]) -> str:
    """Render a format choice. It is stored separately, since a page switch resets the widget."""
    selection, options = st.session_state.setdefault(_FORMATS_KEY, {}), list(formats)
    st.session_state[key] = selection.setdefault(key, options[0])
    st.segmented_control(
        label,
        options,
        required=True,
        key=key,
        on_change=lambda: selection.update({key: st.session_state[key]}),
    )
    return selection[key]
