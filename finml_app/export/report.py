"""A report of several pages, and its rendering as one self-contained HTML file.

``ReportBuilder`` runs the dashboard's own pages in turn, and each run fills a ``ReportSection``.
Every page imports this module, so the rendering libraries are imported on first use.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from finml_app.columns import Columns, flatten_table, label_values
from finml_app.formatting import SignificanceSummary, format_date, remove_icons
from finml_app.page_registry import MENU, PAGES, PageInfo
from finml_app.plotting.theme import HEIGHT, PALETTE
from finml_app.runtime.call_log import CallLog
from finml_app.state.query_params import get_query_state

BUILDER_STATE_KEY = "report_builder"
REPORT_PAGES = tuple(key for keys in MENU.values() for key in keys if PAGES[key].question)
MAX_WHOLE_ROWS, HEAD_ROWS = 50, 12  # a longer table shows only its head

# Shared URL keys that have no control.
_SETTING_LABELS = {
    "prepare": "Table steps",
    "repair": "Repairs",
    "lag": "Publication lag (days)",
    "carry": "Carry forward (days)",
}
_AXIS_STYLE = {"gridcolor": "#e6eaf1", "zerolinecolor": "#c5cdda", "automargin": True}
# Replaces Streamlit's template, whose placeholder colours only its front end resolves.
_PLOTLY_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "color": "#16202e"},
        "colorway": PALETTE,
        "xaxis": _AXIS_STYLE | {"showgrid": False, "zeroline": False},
        "yaxis": _AXIS_STYLE,
    }
}


class FormattedColumn(NamedTuple):
    heading: str
    cells: list[str]
    css_class: str


@dataclass(frozen=True, eq=False)
class ReportTable:
    """A result table that the report shows and the script prints."""

    title: str
    source: str  # the expression for the whole table in the page's script
    head: pd.DataFrame  # the rows that are shown
    row_count: int  # of the whole table
    columns: Columns

    def format_columns(self) -> list[FormattedColumn]:
        """Format the non-empty columns, and the index unless it holds only positions."""
        table = self.head.dropna(axis="columns", how="all")
        if not any(table.index.names) and pd.api.types.is_integer_dtype(table.index):
            table = table.reset_index(drop=True)
        flat, declarations = flatten_table(label_values(table, self.columns), self.columns)
        return [
            FormattedColumn(
                column.label,
                column.format_cells(values),
                "number" if values.dtype.kind in "iuf" else "text",
            )
            for column, (_, values) in zip(declarations, flat.items(), strict=True)
        ]


def build_report_table(
    title: str, result: Any, attribute: str, columns: Columns, call_log: CallLog
) -> ReportTable:
    """Return the first rows of the logged ``result``, or of its field or method ``attribute``."""
    value, source = result, call_log.get_source(result)
    if attribute:
        value, source = getattr(result, attribute), f"{source}.{attribute}"
    if callable(value):
        value, source = value(), f"{source}()"
    if attribute and isinstance(value, pd.Series) and value.name not in columns:
        value = value.rename(attribute)
    head = pd.DataFrame(value if len(value) <= MAX_WHOLE_ROWS else value.head(HEAD_ROWS)).copy()
    return ReportTable(title, source, head, len(value), columns)


type Block = str | go.Figure | ReportTable
"""A paragraph of Markdown, a chart or a table."""


class ReportTab(NamedTuple):
    label: str
    blocks: list[Block]


@dataclass(eq=False)
class ReportSection:
    """What one page showed. ``answer`` and ``significance`` are Markdown; other text is plain."""

    info: PageInfo
    data: dict[str, str] = field(default_factory=dict)  # the data set's description, by heading
    settings: list[tuple[str, str]] = field(default_factory=list)  # (label, value) of controls
    answer: str = ""  # empty if the page cannot analyse the data
    significance: SignificanceSummary | None = None
    blocks: list[Block] = field(default_factory=list)  # outside the tabs
    tabs: dict[str, ReportTab] = field(default_factory=dict)  # by URL key
    notes: list[str] = field(default_factory=list)
    # Source text, not the CallLog, which would keep evicted results in memory.
    imports: list[str] = field(default_factory=list)
    statements: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    has_internal_error: bool = False

    def list_blocks[T](self, kind: type[T]) -> list[T]:
        """Return the blocks of one type, those of the tabs included."""
        groups = [self.blocks, *(tab.blocks for tab in self.tabs.values())]
        return [block for blocks in groups for block in blocks if isinstance(block, kind)]


@dataclass(eq=False)
class ReportBuilder:
    """Switches the session through ``pages``, and collects one section from each."""

    pages: list[str]
    tabs: Collection[tuple[str, str]] = ()  # (page, tab), to include besides each page's open tab
    origin: str | None = None  # the page to return to
    on_progress: Callable[[str], None] = lambda message: None
    sections: list[ReportSection] = field(default_factory=list)
    is_cancelled: bool = False
    input_state: object = None  # the data and settings behind the finished report

    @property
    def next_page(self) -> str | None:
        """The first page without a section, or None once finished or cancelled."""
        return None if self.is_cancelled else next(iter(self.pages[len(self.sections) :]), None)

    def format_progress(self) -> str:
        name = PAGES[self.next_page].name if self.next_page else "Done"
        return f"{name} ({len(self.sections) + 1} of {len(self.pages)})"

    def cancel(self) -> None:
        self.is_cancelled, self.sections = True, []

    def add_section(self, section: ReportSection, call_log: CallLog) -> None:
        section.settings = describe_settings()
        if section.answer:
            section.imports, section.statements = list(call_log.imports), list(call_log.statements)
        # An interrupted run can finish after its successor, or after `cancel`.
        if section.info.key == self.next_page:
            self.sections.append(section)

    def switch_to_next_page(self, current_page: str) -> None:
        """Switch to ``next_page``, or back to ``origin``, unless that is ``current_page``."""
        target = self.next_page or self.origin
        if target and target != current_page:
            st.switch_page(PAGES[target].script)
        if self.next_page is None:
            self.origin = None


def describe_settings() -> list[tuple[str, str]]:
    """Return the label and the shown value of each changed control that this run has read."""
    state = get_query_state()
    stored = {
        label: ", ".join(texts)
        for key, label in _SETTING_LABELS.items()
        if (texts := state.values.get(key))
    }
    controls = (
        pair for key, pair in state.control_descriptions.items() if key not in {"data", "tab"}
    )
    return [*controls, *stored.items()]


def get_report_builder() -> ReportBuilder | None:
    """Return this session's builder, whether in progress or finished."""
    return st.session_state.get(BUILDER_STATE_KEY)


def to_html(sections: Sequence[ReportSection]) -> str:
    """Render ``sections`` as an HTML document that makes no network request."""
    import jinja2
    from markdown_it import MarkdownIt
    from markupsafe import Markup
    from plotly.io.json import to_json_plotly
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("finml_app.export"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    # Summaries quote users' column names, so they may produce neither HTML nor links.
    markdown = MarkdownIt("commonmark", {"html": False}).disable(["link", "image", "autolink"])
    environment.filters["markdown"] = lambda text: Markup(markdown.renderInline(remove_icons(text)))
    environment.filters["figure_spec"] = _build_figure_spec
    environment.tests["table"] = lambda block: isinstance(block, ReportTable)
    environment.policies |= {"json.dumps_function": to_json_plotly, "json.dumps_kwargs": {}}

    data_description = dict(sections[0].data)
    return environment.get_template("report.html").render(
        title=data_description.pop("Data", "No data"),
        date=format_date(pd.Timestamp.today()),
        data_description=data_description,
        sections=sections,
        render_method=render_method,
        library_versions=format_library_versions(),
        plotly_js=get_plotlyjs(),
    )


def render_method(info: PageInfo) -> str:
    """Render the introduction, significance test and caveats of a page's chapter as HTML.

    Formulas become MathML, which needs no script or web font.
    """
    from latex2mathml.converter import convert
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    introduction, *parts = info.read_method_text().split("\n#### ")
    paragraphs = [paragraph for part in parts for paragraph in part.split("\n\n")]
    significance = [text for text in paragraphs if text.startswith("**Is it noise?**")]
    caveats = [f"#### {part}" for part in parts if part.startswith("When it misleads")]

    markdown = (
        MarkdownIt()
        .enable("table")
        .use(dollarmath_plugin, renderer=lambda latex, _: convert(latex))
    )
    for rule in ("link_open", "link_close"):  # the linked chapters are not in the report
        markdown.add_render_rule(rule, lambda *_: "")
    return markdown.render("\n\n".join([introduction, *significance, *caveats]))


def format_library_versions() -> str:
    from finml_app.state.saved_analysis import get_library_versions

    versions = (f"{name} {version}" for name, version in get_library_versions().items())
    return f"Made with {', '.join(versions)}."


def _build_figure_spec(figure: go.Figure) -> dict[str, Any]:
    spec = figure.to_dict()
    spec["layout"] |= {"template": _PLOTLY_TEMPLATE, "height": figure.layout.height or HEIGHT}
    return spec
