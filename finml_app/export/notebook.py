"""A Jupyter notebook with the script's code under each page's summary."""

from collections.abc import Sequence

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from finml_app.export.report import ReportSection, format_library_versions
from finml_app.export.script import TITLE, USAGE, build_code_blocks
from finml_app.formatting import escape_markdown

_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}


def to_notebook(sections: Sequence[ReportSection]) -> str:
    """Return the JSON of a notebook with a Markdown cell and a code cell for each section."""
    setup, blocks = build_code_blocks(sections)
    cells = [new_markdown_cell(_format_introduction(sections[0])), new_code_cell(setup)]
    for section, code in blocks:
        cells += [new_markdown_cell(_format_summary(section)), new_code_cell(code)]
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"  # nbformat's random ids would make every export differ
    return nbformat.writes(new_notebook(cells=cells, metadata=_METADATA), ensure_ascii=True) + "\n"


def _format_introduction(section: ReportSection) -> str:
    items = [f"- **{heading}:** {escape_markdown(text)}" for heading, text in section.data.items()]
    return "\n\n".join([f"# {TITLE}", "\n".join(items), f"{USAGE} {format_library_versions()}"])


def _format_summary(section: ReportSection) -> str:
    paragraphs = [f"## {section.info.name}: {section.info.question}", section.answer]
    if significance := section.significance:
        paragraphs.append(f"Is it noise? **{significance.headline}** {significance.detail}")
    return "\n\n".join([*paragraphs, *map(escape_markdown, section.errors)])
