"""The layout that every page shares: question, answer, chart, significance, tabs and footer."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

import finml_core as fm
from finml_app.columns import NO_COLUMNS, Columns
from finml_app.export.report import (
    ReportBuilder,
    ReportSection,
    ReportTab,
    build_report_table,
    get_report_builder,
)
from finml_app.formatting import SignificanceSummary, escape_markdown
from finml_app.page_registry import LOGO, PAGES, PAGES_BY_SHAPE, PageInfo
from finml_app.runtime.call_log import Call
from finml_app.runtime.jobs import Priority, QueueFullError
from finml_app.runtime.runner import ReadCall, Runner
from finml_app.state.query_params import get_query_state
from finml_app.state.session import get_session_data
from finml_app.state.uploads import FILE_ROLES
from finml_app.ui import (
    controls,
    downloads,
    fragment,
    grid,
    interruption,
    report,
    share,
    uploads,
    workspace,
)
from finml_app.ui.dataset import Dataset, describe_data, select_history
from finml_app.ui.navigation import ensure_navigation
from finml_app.ui.sidebar import format_quality_warning, render_sidebar

_current_section: ContextVar[ReportSection] = ContextVar("current_section")
_log = logging.getLogger(__name__)
_STYLE = """
.st-key-answer p {font-size: 1.2rem; line-height: 1.45}
[data-testid=stSidebarUserContent] > div > [data-testid=stVerticalBlock] {gap: 0.7rem}
[data-testid=stMainBlockContainer] {padding-inline: clamp(1rem, 3vw, 3rem)}
[data-testid=stElementContainer]:has([data-testid=stHtml] > script) {display: none}
.st-key-upload_notice > :has([data-testid=stAlert]) {flex: 1 1 18rem}
/* Streamlit measures a fractional width twice, to other decimals, and so draws the chart again. */
[data-testid=stFullScreenFrame]:has(> .stPlotlyChart) {max-width: round(down, 100%, 1px)}
/* A grid's own download writes a name such as =1+1 as it stands, which a spreadsheet would run. */
[data-testid=stElementToolbarButton]:has([aria-label^="Download as CSV"]) {display: none}
/* Without a mouse, the toolbar would always cover the chart's title. */
@media (hover: none) {.js-plotly-plot .modebar-group:not(:first-child) {display: none}}
"""


class Page(Runner):
    """One run of a page. ``report_builder`` is given if the run is part of a report."""

    def __init__(self, info: PageInfo, report_builder: ReportBuilder | None = None) -> None:
        with st.container(horizontal=True, vertical_alignment="center"):
            self._title_slot = st.empty()
            if info.question:
                self._title_slot.title(info.question, anchor=False, width="content")
            super().__init__(st.empty())
            self.header_actions = st.container(horizontal=True, horizontal_alignment="right")
        self.notice_container = st.container()
        self.resume_slot, self._has_waited = st.empty(), False
        self._answer_container = st.container(key="answer")
        self._warning_container = st.container()
        self._chart_count = 0
        self.info = info
        self.report_builder = report_builder
        self.section = ReportSection(info)
        _current_section.set(self.section)
        self._blocks = self.section.blocks  # or those of the tab that is being rendered
        self._downloads: dict[str, downloads.Download] = {}
        self._deferred: list[tuple[DeltaGenerator, Callable[[], object]]] = []
        self._method_text: str | None = None
        self._code_key = f"{info.key}_Python code"

    @cached_property
    def dataset(self) -> Dataset:
        """The selected data. The first access renders the sidebar."""
        dataset = render_sidebar(self, self.notice_container)
        self.section.data = {"Data": dataset.label, "Holds": describe_data(dataset.data)}
        if isinstance(dataset.data, pd.DataFrame):
            self.add_notes(fm.get_lineage(dataset.data).notes)
        for role, upload in dataset.annotations.files.items():
            if role != "data":
                self.section.data[FILE_ROLES[role].capitalize()] = upload.label
        if dataset.sample:
            self.section.data["Caveat"] = dataset.sample.caveat
        elif isinstance(dataset.data, fm.Market) and self.info.key != "data":
            self._deferred.append((self._warning_container, self._render_quality_warning))
        return dataset

    @property
    def structure_options(self) -> dict[str, Any]:
        """The ``entity`` and ``date`` arguments that the user has set in the sidebar."""
        return self.dataset.structure_options

    @property
    def structure(self) -> fm.TableStructure | None:
        """The current table's structure, recorded in the call log. None for other data."""
        data = self.dataset.data
        if not isinstance(data, pd.DataFrame):
            return None
        structure = self.run("structure", fm.infer_structure, data, **self.structure_options)
        self.add_notes(structure.notes)
        return structure

    def _render_quality_warning(self) -> None:
        """Warn of suspect prices, which distort every page, even if the user never opens Data."""
        full_market = self.dataset.unrepaired or self.require_market()
        # This shares the Data page's cached result, but is left out of this page's Python code.
        quality = self.compute_cached(fm.check_health, full_market)
        self.call_log.register_value(quality, "health", self.make_key(fm.check_health, full_market))
        if warning := self.compute_cached(
            format_quality_warning, quality, self.require_market(), self.dataset.repairs
        ):
            self.section.data["Caveat"] = warning
            with st.container(horizontal=True, vertical_alignment="center"):
                st.warning(escape_markdown(warning), icon=":material/warning:")
                st.button(
                    "Review and repair",
                    on_click=get_query_state().open_page,
                    args=("data", {"tab": ["health"]}),
                )

    def _prepare_to_wait(self, label: str, call: Call) -> None:
        if not self._has_waited:
            self._has_waited = True
            interruption.render_resume_notice(self.resume_slot)
        # A file is read before the sidebar's controls exist, so their settings would be dropped.
        if isinstance(call, ReadCall):
            return
        get_query_state().write_url()
        if self.report_builder:
            self.report_builder.on_progress(f"{self.report_builder.format_progress()}: {label}")

    def require_market(self) -> fm.Market:
        """Return the current data, or raise ``InputError`` if it is not a market."""
        if not isinstance(self.dataset.data, fm.Market):
            raise self.make_data_error("dated prices, returns or levels")
        return self.dataset.data

    def get_history(self, period_count: int) -> tuple[fm.Market, str | None]:
        """Extend the selected market backwards by up to ``period_count`` rows, for a warm-up.

        Return it with the first selected date, or return the selection and None if it already
        starts at the data's first date.
        """
        return select_history(self, self.dataset, self.require_market(), period_count)

    def make_data_error(self, required_data: str) -> fm.InputError:
        data = self.dataset
        return fm.InputError(
            f"This page needs {required_data}. “{data.label}” has {describe_data(data.data)}."
        )

    def set_title(self, question: str, method_text: str) -> None:
        """Set the title and the “How it works” text, for a page where they depend on a choice."""
        self._title_slot.title(question, anchor=False, width="content")
        self._method_text = method_text

    def render_answer(self, sentence: str) -> None:
        self.section.answer = sentence
        self._answer_container.markdown(sentence)

    def render_text(self, markdown: str) -> None:
        """Render a finding, and add it to the report."""
        self._blocks.append(markdown)
        st.markdown(markdown)

    def make_control_row(self, width: Any = "stretch") -> DeltaGenerator:
        return st.container(horizontal=True, vertical_alignment="bottom", gap="small", width=width)

    def make_options_popover(self) -> DeltaGenerator:
        return st.popover("More options", icon=":material/tune:")

    def render_chart[**P](
        self, plot: Callable[P, go.Figure], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Render the cached figure ``plot(*args, **kwargs)``, and add it to the report."""
        self._chart_count += 1
        self._blocks.append(figure := self.compute_cached(plot, *args, **kwargs))
        st.plotly_chart(
            figure, config=downloads.get_chart_config(), key=f"chart_{self._chart_count}"
        )

    def render_selectable_chart[**P](
        self, key: str, plot: Callable[P, go.Figure], /, *args: P.args, **kwargs: P.kwargs
    ) -> list[dict[str, Any]]:
        """Like ``render_chart``, but return the points that the user has selected."""
        self._blocks.append(figure := self.compute_cached(plot, *args, **kwargs))
        event = st.plotly_chart(
            figure, config=downloads.get_chart_config(), key=f"select_{key}", on_select="rerun"
        )
        return list(event["selection"]["points"])

    def render_preview_chart[**P](
        self, plot: Callable[P, go.Figure], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Render a chart that a complete one will replace. It is left out of the report."""
        figure = self.compute_cached(plot, *args, **kwargs)
        st.plotly_chart(figure, config=downloads.get_chart_config(), key="sketch")

    render_table = staticmethod(grid.render_table)

    def defer_render(self, render: Callable[[], object]) -> None:
        """Reserve a container here, and call ``render`` in it after the rest of the page."""
        self._deferred.append((st.container(), render))

    def render_significance(self, summarize: Callable[[], SignificanceSummary]) -> DeltaGenerator:
        """Defer the “Is it noise?” panel, and return a container for controls by its heading."""

        def render_summary() -> None:
            self.section.significance = summarize()
            st.markdown(self.section.significance.to_markdown())

        with st.container(border=True, key="noise", gap="xsmall"):
            heading = st.container(horizontal=True, vertical_alignment="center", gap="medium")
            heading.subheader("Is it noise?", anchor=False)
            self.defer_render(render_summary)
        return heading

    def render_tabs(self, views: Mapping[str, tuple[str, Callable[[], None]]]) -> None:
        """Render the open tab. ``views`` maps each tab's key to its label and render function."""
        self.defer_render(lambda: self._render_tabs(views))

    def _render_tabs(self, views: Mapping[str, tuple[str, Callable[[], None]]]) -> None:
        chart_count, restore_call_log = self._chart_count, self.call_log.make_checkpoint()
        section, deferred, notes = self.section, self._deferred, self.section.notes

        def render_open_tab(is_fragment: bool) -> None:
            _current_section.set(section)  # a fragment reruns in another thread
            restore_call_log()
            self._chart_count, self._deferred, section.notes, section.tabs = chart_count, [], [], {}
            key, container = controls.render_tabs({key: view[0] for key, view in views.items()})
            get_session_data().opened_tabs.add((get_query_state().data_key, self.info.key, key))
            report_tabs = self.report_builder.tabs if self.report_builder else ()
            keys = [tab for tab in views if tab == key or (self.info.key, tab) in report_tabs]
            with container:
                self.status = st.empty()  # a fragment writes only to its own containers
                self._has_waited |= is_fragment
                self.on_long_wait = fragment.rerun_without_fragment if is_fragment else None
                for tab in keys:
                    label, render = views[tab]
                    self._blocks = []
                    get_query_state().widget_key_suffix = "" if tab == key else f"@{tab}"
                    section.tabs[tab] = ReportTab(label, self._blocks)
                    self.defer_render(render)
                    self._render_deferred()
                _render_notes(note for note in section.notes if note not in notes)
            self._deferred, self._blocks, self.on_long_wait = deferred, section.blocks, None
            section.notes = notes + section.notes if self.report_builder else notes

        # These panels depend on the open tab and its controls.
        has_open_panel = any(map(st.session_state.get, (self._code_key, downloads.PANEL_KEY)))
        is_enabled = not (has_open_panel or self.report_builder)
        fragment.render_fragment(render_open_tab, is_enabled=is_enabled)

    def _render_deferred(self) -> None:
        while self._deferred:
            container, render = self._deferred.pop(0)
            with container, display_errors():
                render()

    def add_notes(self, notes: Iterable[str]) -> None:
        self.section.notes += notes

    def add_report_table(
        self, title: str, result: Any, attribute: str = "", columns: Columns = NO_COLUMNS
    ) -> None:
        """Add the logged ``result``, or its field or method, to the report and to its script."""
        if self.report_builder:
            table = build_report_table(title, result, attribute, columns, self.call_log)
            if table.row_count:
                self._blocks.append(table)

    def add_download(
        self, name: str, make_table: Callable[[], pd.DataFrame], columns: Columns = NO_COLUMNS
    ) -> None:
        """Add a download button to the footer. ``make_table`` is called only on a click."""
        self._downloads[name] = downloads.Download(make_table, columns, self.section)

    def render_sample_buttons(self) -> None:
        """Render buttons that switch to the other samples that suit this page."""
        for key in self.info.samples:
            if key != get_query_state().data_key:
                st.button(
                    f"Try: {fm.SAMPLES[key].label}",
                    icon=":material/swap_horiz:",
                    on_click=get_query_state().switch_data,
                    args=(key,),
                )

    def render_alternatives(self) -> None:
        """Offer the pages that suit a table or baskets, if this one does not, and then samples."""
        data = self.dataset.data if "dataset" in vars(self) else None
        shape = {pd.DataFrame: "table", fm.Baskets: "baskets"}.get(type(data), "")
        if self.info.key not in (keys := PAGES_BY_SHAPE.get(shape, ())):
            for info in map(PAGES.__getitem__, keys):
                st.button(
                    f"Open in {info.name}",
                    icon=info.icon,
                    help=info.question,
                    type="primary" if info.key == keys[0] else "secondary",
                    on_click=get_query_state().open_page,
                    args=(info.key,),
                )
        self.render_sample_buttons()

    def finish(self) -> None:
        """Render the deferred content and the footer."""
        footer = st.container(gap="xsmall")
        with footer:
            method_panel, code_panel = [
                st.expander(label, icon=icon, key=key, on_change="rerun")
                for label, icon, key in (
                    ("How it works", ":material/school:", f"{self.info.key}_How it works"),
                    ("Python code", ":material/code:", self._code_key),
                )
            ]
        if method_panel.open:
            method_panel.markdown(self._method_text or self.info.read_method_text())
        self.priority = Priority.DETAIL
        self._render_deferred()
        if code_panel.open:  # the browser's highlighter is 1.5 MB, and would delay the chart
            code_panel.code(self.call_log.to_source(), language="python")
        with footer:
            downloads.render_downloads(self._downloads)
            _render_notes(self.section.notes)

    def close(self) -> None:
        """Drop the callbacks, which refer back to the page.

        In a reference cycle, its results would outlive the cache until a full garbage collection.
        """
        self._downloads, self._deferred = {}, []


def _render_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        st.caption(f":material/info: {escape_markdown(note)}")


@contextmanager
def display_errors(render_actions: Callable[[], None] | None = None) -> Iterator[None]:
    """Show an exception in the block as a message, and let the rest of the page render.

    ``render_actions`` is called below the message of an ``InputError``.
    """
    section = _current_section.get()
    try:
        yield
    except fm.InputError as error:
        section.errors.append(str(error))
        st.info(escape_markdown(error), icon=":material/info:")
        if render_actions:
            with st.container(horizontal=True):
                render_actions()
    except QueueFullError:
        section.errors.append("The server's queue was full, so something here is missing.")
        st.warning("The server's queue is full. Try again in a minute.", icon=":material/schedule:")
    except Exception:
        _log.exception("A page failed")
        section.errors.append("Something here could not be computed, through a fault of ours.")
        section.has_internal_error = True
        st.error(
            "This could not be computed, through a fault of ours. Your data is still loaded, "
            "and the server's log has the details.",
            icon=":material/error:",
        )


@contextmanager
def open_page(key: str) -> Iterator[Page]:
    """Render the frame of the page ``key`` around the block that renders its content."""
    info = PAGES[key]
    st.set_page_config(f"{info.name} · FinML Explorer", str(LOGO), layout="wide")
    ensure_navigation()
    st.html(f"<style>{_STYLE}{interruption.STYLE}</style>")
    get_session_data().fragment_callback = None
    uploads.process_submission()
    next_page, get_query_state().next_page = get_query_state().next_page, None
    if next_page and next_page != key:
        st.switch_page(PAGES[next_page].script)
    get_query_state().read_url(key)
    if report_builder := get_report_builder():
        report_builder.switch_to_next_page(key)
    page = Page(info, report_builder if report_builder and report_builder.next_page else None)
    with closing(page), display_errors(render_actions=page.render_alternatives):
        workspace.read_pending_upload(page)
        with page.notice_container:
            if page.report_builder:
                page.report_builder.on_progress(page.report_builder.format_progress())
                report.render_report_progress(page.report_builder)
            elif report_builder and report_builder.sections:
                report.render_report_downloads(report_builder)
        yield page
        page.finish()
    page.resume_slot.empty()
    if page.report_builder:
        get_query_state().write_url()
        page.report_builder.add_section(page.section, page.call_log)
        if (page.report_builder.next_page or page.report_builder.origin) == key:
            st.rerun()
        page.report_builder.switch_to_next_page(key)
    else:
        with page.header_actions, display_errors():
            share.render_share_menu()
        get_query_state().write_url()
