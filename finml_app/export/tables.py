"""Tables as CSV, Excel and LaTeX files, in which a user's text is never a formula or markup."""

import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from textwrap import wrap
from typing import Any, NamedTuple

import pandas as pd

from finml_app.columns import NO_COLUMNS, Column, Columns, flatten_table, label_values, to_scalar
from finml_app.formatting import format_label


class TableLimits(NamedTuple):
    rows: int
    columns: int
    cells: int


EXCEL_LIMITS = TableLimits(rows=1_048_575, columns=16_384, cells=2**34)
LATEX_LIMITS = TableLimits(rows=1_000, columns=60, cells=20_000)
_EXCEL_MAX_CELL_CHARS, _EXCEL_MAX_COLUMN_CHARS, _EXCEL_MEASURED_ROWS = 32_767, 70, 200
_LATEX_PAGE_ROWS, _LATEX_PAGE_CHARS, _LATEX_COLUMN_CHARS = 40, 80, 30
# Characters that pandas' LaTeX escaping leaves unchanged.
_LATEX_REPLACEMENTS = {
    # At the start of a row, [ or * would be parsed as an option of the preceding \\.
    **{char: f"{{{char}}}" for char in "[]*"},
    **{char: f"\\texttt{{\\char{ord(char)}}}" for char in '"`'},
    **{char: f"${char}$" for char in "<>|"},
    "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "≠": r"$\neq$", "≈": r"$\approx$",
    "∞": r"$\infty$", "√": r"$\surd$", "⇒": r"$\Rightarrow$", "Δ": r"$\Delta$",
    **{
        unicodedata.lookup(f"greek small letter {name}".replace("lambda", "lamda")): f"$\\{name}$"
        for name in ("alpha", "beta", "gamma", "delta", "lambda", "mu", "rho", "sigma", "chi")
    },
}  # fmt: skip


def to_csv(table: pd.DataFrame, columns: Columns = NO_COLUMNS) -> bytes:
    """Return CSV with the columns' keys and every digit. Formula-like text gets an apostrophe."""
    flat, _ = flatten_table(table, columns)
    for index, dtype in enumerate(flat.dtypes):
        if dtype.kind not in "fiubM":
            flat.isetitem(index, flat.iloc[:, index].astype(object).map(_escape_formula).array)
    # Excel needs the byte-order mark to detect UTF-8.
    return flat.rename(columns=_escape_formula).to_csv(index=False).encode("utf-8-sig")


def to_excel(
    table: pd.DataFrame, columns: Columns = NO_COLUMNS, description: Sequence[str] = ()
) -> bytes:
    """Return a workbook of typed cells, with the lines of ``description`` on a last sheet.

    If the table is truncated, the first sheet says so.
    ``DataFrame.to_excel`` is not used because it writes ``{=A1}`` as a formula whatever the
    options, and cannot stream rows in constant memory.
    """
    import xlsxwriter

    flat, declarations = flatten_table(label_values(table, columns), columns)
    flat, truncation_notice = _truncate_table(flat, EXCEL_LIMITS)
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"constant_memory": True, "use_zip64": True}) as workbook:
        if truncation_notice:
            workbook.add_worksheet("Incomplete").write_string(0, 0, truncation_notice)
        sheet = workbook.add_worksheet("Table")
        sheet.freeze_panes(1, 0)
        if flat.size:
            sheet.autofilter(0, 0, len(flat), flat.shape[1] - 1)
        header_format = workbook.add_format({"bold": True})
        get_format = cache(lambda pattern: workbook.add_format({"num_format": pattern}))
        cell_formats = []
        for index, ((_, values), column) in enumerate(
            zip(flat.items(), declarations, strict=False)
        ):
            timezone = getattr(values.dtype, "tz", None)  # Excel's dates have none
            heading = f"{column.label} ({timezone})" if timezone else column.label
            has_time = values.dtype.kind == "M" and (values > values.dt.normalize()).any()
            time_pattern = " hh:mm:ss" if has_time or values.dtype == object else ""
            patterns = _choose_number_pattern(column), f"yyyy-mm-dd{time_pattern}"
            cell_formats.append([get_format(pattern) for pattern in patterns])
            sheet.set_column(index, index, _choose_excel_width(heading, values))
            sheet.write_string(0, index, _sanitize_excel_text(heading), header_format)
        for row, cells in enumerate(flat.itertuples(index=False, name=None), start=1):
            for index, value in enumerate(cells):
                _write_cell(sheet, row, index, value, *cell_formats[index])
        if description:
            sheet = workbook.add_worksheet("About")
            for row, line in enumerate(description):
                sheet.write_string(row, 0, _sanitize_excel_text(line))
    return buffer.getvalue()


def to_latex(
    table: pd.DataFrame, columns: Columns = NO_COLUMNS, description: Sequence[str] = ()
) -> bytes:
    """Return booktabs tables to ``\\input``, after the lines of ``description`` as comments.

    A table that is wider than the page wraps its headings. If it is still too wide, it is
    transposed where that fits, and otherwise continues in further tables.
    """
    flat, declarations = flatten_table(label_values(table, columns), columns)
    index_column_count = flat.shape[1] - table.shape[1]
    flat, truncation_notice = _truncate_table(flat, LATEX_LIMITS)
    pairs = list(zip(declarations, (values for _, values in flat.items()), strict=False))
    headings = [" ".join(column.label.split()) for column, _ in pairs]
    texts = [column.format_cells(values) for column, values in pairs]
    is_numeric = [dtype.kind in "fiu" for dtype in flat.dtypes]
    if not _fits_page(headings, texts):
        headings = list(map(_wrap_heading, headings, texts, strict=True))
    if not _fits_page(headings, texts) and index_column_count == 1:
        transposed = _transpose_cells(headings, texts)
        if len(headings) <= _LATEX_PAGE_ROWS and _fits_page(*transposed):
            (headings, texts), is_numeric = transposed, [False] + [True] * len(flat)
    widths = _measure_columns(headings, texts)
    alignments = list(map(_choose_alignment, is_numeric, widths, strict=True))
    cells = pd.DataFrame(dict(enumerate(texts))).set_axis(headings, axis=1)
    is_long = len(cells) > _LATEX_PAGE_ROWS

    body = f"\\noindent\\textbf{{{truncation_notice}}}\n\n" if truncation_notice else ""
    for indices in _split_columns(widths, index_column_count):
        styler = cells.iloc[:, indices].style.hide(axis="index")
        styler.format(_replace_latex_symbols, escape="latex")
        styler.format_index(_stack_heading_lines, axis="columns", escape="latex")
        tabular = styler.to_latex(
            column_format="".join(alignments[index] for index in indices),
            hrules=True,
            environment="longtable" if is_long else None,
        )
        body += f"\\noindent{tabular}\\par\\bigskip\n\n"
    packages = "booktabs,longtable" if is_long else "booktabs"
    header = f"% Needs \\usepackage[T1]{{fontenc}} and \\usepackage{{{packages}}}\n"
    if re.search(r"[^\x00-\u017f–—‘’“”…€→]", body):
        header += "% Some letters need XeLaTeX or LuaLaTeX, and a font that has them.\n"
    header += "".join(f"% {' '.join(line.split())}\n" for line in description)
    return (header + body).encode(errors="replace")


def _truncate_table(table: pd.DataFrame, limits: TableLimits) -> tuple[pd.DataFrame, str]:
    """Return the part of ``table`` within ``limits``, and a notice if that is not all of it."""
    column_count = min(table.shape[1], limits.columns)
    row_count = min(len(table), limits.rows, limits.cells // max(column_count, 1))
    if (row_count, column_count) == table.shape:
        return table, ""
    return table.iloc[:row_count, :column_count], (
        f"The table is too large for this format, so this file has only the first {row_count:,} "
        f"of its {len(table):,} rows and {column_count:,} of its {table.shape[1]:,} columns. "
        "Download it as CSV to get all of it."
    )


def _escape_formula(value: Any) -> Any:
    value = to_scalar(value)
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _choose_number_pattern(column: Column) -> str:
    """Return Excel's number format. It changes what a cell shows, and not its value."""
    if column.format in {"auto", "significant"}:
        return "General"
    pattern = f"#,##0.{'0' * (column.choose_decimals(()) or 0)}".removesuffix(".")
    return f"{pattern}%" if column.format == "percent" else pattern


def _choose_excel_width(heading: str, values: pd.Series) -> int:
    """Return a column's width in characters, with room for the heading's filter button."""
    texts = () if values.dtype.kind in "fiub" else values.head(_EXCEL_MEASURED_ROWS)
    widths = [12, len(heading) + 4, *(len(format_label(text)) + 1 for text in texts)]
    return min(max(widths), _EXCEL_MAX_COLUMN_CHARS)


def _write_cell(
    sheet: Any, row: int, column: int, value: Any, number_format: Any, date_format: Any
) -> None:
    value = value if type(value) is float else to_scalar(value)
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif isinstance(value, int | float) and not math.isinf(value):
        if not math.isnan(value):
            sheet.write_number(row, column, value, number_format)
    elif isinstance(value, date) and value.year > 1900:  # Excel has no earlier dates
        sheet.write_datetime(row, column, pd.Timestamp(value).tz_localize(None), date_format)
    elif value is not None:
        sheet.write_string(row, column, _sanitize_excel_text(format_label(value)))


def _sanitize_excel_text(text: str) -> str:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would write it as raw XML
        text += " "
    return text if len(text) <= _EXCEL_MAX_CELL_CHARS else text[: _EXCEL_MAX_CELL_CHARS - 1] + "…"


def _measure_columns(headings: list[str], texts: list[list[str]]) -> list[int]:
    return [
        max(map(len, [*heading.split("\n"), *cells]))
        for heading, cells in zip(headings, texts, strict=True)
    ]


def _fits_page(headings: list[str], texts: list[list[str]]) -> bool:
    return len(list(_split_columns(_measure_columns(headings, texts), 0))) <= 1


def _transpose_cells(
    headings: list[str], texts: list[list[str]]
) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the columns of cells, with the first column as the headings."""
    labels = [heading.replace("\n", " ") for heading in headings]
    columns = [labels[1:], *map(list, zip(*texts[1:], strict=True))]
    return list(map(_wrap_heading, [labels[0], *texts[0]], columns, strict=True)), columns


def _wrap_heading(heading: str, cells: list[str]) -> str:
    """Break ``heading`` into lines as wide as the cells, or as its longest word."""
    width = max(map(len, ["-", *heading.split(), *cells]))
    return "\n".join(wrap(heading, width, break_on_hyphens=False))


def _stack_heading_lines(heading: object) -> str:
    lines = [_replace_latex_symbols(line) for line in str(heading).split("\n")]
    if len(lines) == 1:
        return lines[0]
    return r"\begin{tabular}[b]{@{}r@{}}" + r"\\".join(lines) + r"\end{tabular}"


def _split_columns(widths: list[int], index_column_count: int) -> Iterator[list[int]]:
    """Yield groups of column indices that fit the page width. Each repeats the index columns."""
    padded_widths = [min(width, _LATEX_COLUMN_CHARS) + 2 for width in widths]
    group = list(range(index_column_count))
    for index in range(index_column_count, len(widths)):
        total_width = sum(padded_widths[member] for member in (*group, index))
        if len(group) > index_column_count and total_width > _LATEX_PAGE_CHARS:
            yield group
            group = list(range(index_column_count))
        group.append(index)
    if group:
        yield group


def _choose_alignment(is_numeric: bool, width: int) -> str:
    if width > _LATEX_COLUMN_CHARS:
        return f"p{{{_LATEX_COLUMN_CHARS // 2}em}}"
    return "r" if is_numeric else "l"


def _replace_latex_symbols(cell: object) -> str:
    chars = (char if char.isprintable() else " " for char in str(cell))
    text = "".join(_LATEX_REPLACEMENTS.get(char, char) for char in chars)
    return re.sub("-(?=-)", "-{}", text)  # prevents the ligature of two hyphens
