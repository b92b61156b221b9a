"""A Python script that repeats a report's calls and prints its tables."""

from collections.abc import Sequence
from itertools import takewhile
from textwrap import fill

from finml_app.export.report import (
    MAX_WHOLE_ROWS,
    ReportSection,
    ReportTable,
    format_library_versions,
)

TITLE = "An analysis from FinML Explorer"
USAGE = "Run it with finml-explorer installed, in the directory that holds any files that it reads."
_SHOW_FUNCTION = f'''def show(title, table):
    """Print the first rows. Each result holds the whole table."""
    print(f"\\n{{title}}")
    print(table.head({MAX_WHOLE_ROWS}).to_string(float_format="{{:.6g}}".format))'''


def to_script(sections: Sequence[ReportSection]) -> str:
    """Return the source of a script with one block for each section that has code."""
    setup, blocks = build_code_blocks(sections)
    parts = [f'"""{TITLE}.\n\n{USAGE}\n{fill(format_library_versions(), 88)}\n"""', setup]
    parts += [f"# {section.info.name}: {section.info.question}\n{code}" for section, code in blocks]
    return "\n\n".join(parts) + "\n"


def build_code_blocks(
    sections: Sequence[ReportSection],
) -> tuple[str, list[tuple[ReportSection, str]]]:
    """Return the setup code, with the statements common to all sections, and each one's rest."""
    sections = [section for section in sections if section.statements]
    imports = dict.fromkeys(line for section in sections for line in section.imports)
    aligned = zip(*(section.statements for section in sections), strict=False)
    common_prefix = [lines[0] for lines in takewhile(lambda lines: len(set(lines)) == 1, aligned)]
    if len(sections) == 1:
        common_prefix = common_prefix[:1]  # the statement that loads the data
    blocks = []
    for section in sections:
        tables = section.list_blocks(ReportTable)
        show_calls = [f"show({table.title!r}, {table.source})" for table in tables]
        statements = section.statements[len(common_prefix) :]
        blocks.append((section, "\n".join([*statements, *show_calls])))
    return "\n\n\n".join(["\n".join(imports), _SHOW_FUNCTION, "\n".join(common_prefix)]), blocks
