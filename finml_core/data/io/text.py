"""Open delimited text, and refuse text that is not data."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice

from finml_core.data.io.grid import FORMATS, File, Grid, NotDataError, Row, get_stem
from finml_core.data.io.json_records import open_json
from finml_core.data.limits import get_limits
from finml_core.errors import InputError
from finml_core.formatting import quote_text

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "gb18030", "cp932"]
_HEAD_LINES, _MAX_JUDGED_LENGTH, _MAX_LINE_LENGTH = 200, 4000, 2_000_000
_SEPARATORS = "\t;|,"  # On a tie the comma loses, since it may be a decimal mark.
_SIGNATURES = {
    r"(?i)<(!doctype html|html|head|body|table|meta)\b": "an HTML (web) page, not a data file. "
    "The site may have sent an error page in its place: download it again",
    r"<\?xml|%PDF|\{\\rtf": f"a document, not a table. Save the data as {FORMATS}",
    r"version https://git-lfs|/annex/objects/|(\.\./)*\.git/annex/": "a Git LFS or git-annex "
    "pointer, not the data that it points to. Run `git lfs pull`, or download the raw file",
    r"(?i)(40[34]:? )(not found|forbidden)": "a web server's error message. Download it again",
}
_QUOTED_CELL = re.compile(r'(?<![^\t;|, \n])"(?:[^"]|"")*+"')
_JSON_START = r'\{\s*"[^"]*"\s*:|\[\s*[\[{]'
_CODE_LINE = re.compile(
    r"\s*(#!|#include\b|(import|package|using) [\w.]+|from [\w.]+ import\b|(def|class|func|fn) \w+"
    r"|(var|let|const) \w+ ?=|(function|library|print|require)\b ?\w*\(|return\b|(for|if|while) ?\("
    r"|(for|if|elif|with|while) .*:$|[\w.$\[\]'\"]+ (<-|:?=) |[{}]$|.*\) ?\{$"
    r"|(?!(frozenset|set|array|c)\()[\w.]+\(.*\);?$"
    r"|(SELECT|FROM|WHERE|INSERT INTO|CREATE TABLE) )"
)
_PHRASE = re.compile(
    r"\b[^\W\d_]+(?:,? [a-zà-ÿа-я'’]+){3}|(?:\b[A-Z]+,? ){8}|[^\x00-\x7f]{8}[，。]"
)
_SENTENCE_END = re.compile(r"[^\W\d_]{2}[.!?](\s|$)|。")


def open_text(file: File) -> Grid:
    import chardet

    encoding = chardet.detect(
        file.data,
        max_bytes=_MAX_JUDGED_LENGTH if file.data.isascii() else len(file.data),
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise NotDataError(f"{file.name} is not text in a known encoding. Save it as {FORMATS}.")

    def open_stream() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(file.data), encoding, "replace", newline="")

    def iter_lines() -> Iterator[str]:
        for index, line in enumerate(iter(partial(open_stream().readline, _MAX_LINE_LENGTH), "")):
            if len(line) == _MAX_LINE_LENGTH:
                raise InputError(
                    f"{file.name} has a line over the limit of {len(line):,} characters."
                )
            yield line if index else line.lstrip("\ufeff")

    if re.match(_JSON_START, open_stream().read(_MAX_JUDGED_LENGTH).lstrip("\ufeff \t\r\n")):
        return open_json(file, open_stream().read().lstrip("\ufeff"))
    # Counting is worthwhile only for a large file of very short lines.
    if len(file.data) > get_limits().values and file.data[-1000:].count(b"\n") > 100:
        get_limits().check_values(file.data.count(b"\n"), f"{file.name}, at one value a line,")
    head = [
        line[:_MAX_JUDGED_LENGTH].strip("\r\n")
        for line in islice(filter(str.strip, iter_lines()), _HEAD_LINES)
    ]
    if not head:
        raise NotDataError(f"{file.name} is empty.")
    if cause := _find_non_data_cause(head):
        raise NotDataError(f"{file.name} is {cause}.")
    is_wrapped = _is_wrapped_in_quotes(head)
    separator = _infer_separator(list(map(_unwrap_line, head)) if is_wrapped else head)

    def iter_rows() -> Iterator[Row]:
        lines = map(_unwrap_line, iter_lines()) if is_wrapped else iter_lines()
        return _split_lines(lines, separator, file.name)

    # Arrow parses UTF-8, with or without a byte order mark, without transcoding it.
    arrow_encoding = "utf8" if encoding.lower() in {"ascii", "utf-8-sig"} else encoding
    text = None if is_wrapped else (file.data, arrow_encoding)
    return Grid(file.name, get_stem(file), iter_rows, separator, text)


def _find_non_data_cause(head: list[str]) -> str | None:
    for signature, cause in _SIGNATURES.items():
        if re.match(signature, "".join(head[:2]).lstrip()):
            return cause
    lines = [line[:300] for line in head]
    statements = [line for line in lines if not re.match(r"\s*(#(?![!i])|//|\*|--)", line)]
    code_count = sum(bool(_CODE_LINE.match(line)) for line in statements[:60])
    if code_count >= max(2, 0.3 * len(statements[:60])):
        return f"source code, not data. Run it, and save its result as {FORMATS}"
    has_one_name = re.fullmatch(r'"?\w+"?\s*', lines[0]) and not lines[0].isupper()
    is_prose = (
        2 * sum(bool(_PHRASE.search(line)) for line in lines) > len(lines)
        and 10 * sum(bool(_SENTENCE_END.search(line)) for line in head) >= len(lines)
        and not (has_one_name or _has_records(head))
    )
    return (
        f"prose, not a table: it has sentences and no columns. Give {FORMATS}" if is_prose else None
    )


def _has_records(head: list[str]) -> bool:
    """Whether consecutive lines split into equally many cells, with a column of short ones."""
    lines = list(map(_remove_quoted_text, head))
    for separator in _SEPARATORS:
        for width, group in groupby((line.split(separator) for line in lines), len):
            rows = list(group)
            if (
                width > 1
                and len(rows) >= min(3, max(len(head), 2))
                and any(max(len(c.split()) for c in cells) < 3 for cells in zip(*rows, strict=True))
            ):
                return True
    # Quoted text that spans lines breaks the runs, but not the header.
    return any(re.fullmatch(rf'"?\w+"?(?:[{s}] ?"?\w+"?)+', head[0][:300]) for s in _SEPARATORS)


def _remove_quoted_text(line: str) -> str:
    return re.sub(r'"[^"]*"', "", line)


def _is_wrapped_in_quotes(head: list[str]) -> bool:
    """Whether a spreadsheet held each line in one cell, and quoted it on saving."""
    if not all(re.fullmatch(r'"(?:[^"]|"")*+"', line) for line in head):
        return False
    lines = [_remove_quoted_text(_unwrap_line(line)) for line in head]
    counts = ({line.count(separator) for line in lines} for separator in _SEPARATORS)
    return len(head) > 1 and any(len(distinct) == 1 and distinct != {0} for distinct in counts)


def _unwrap_line(line: str) -> str:
    return line.strip().removeprefix('"').removesuffix('"').replace('""', '"')


def _infer_separator(head: list[str]) -> str:
    """Return the character that splits most lines into the same number of cells."""
    # A quoted cell may span lines, so remove the quoted text from all of them together.
    lines = _QUOTED_CELL.sub("", "\n".join(head)).split("\n")
    lines = lines if 4 * len(lines) > len(head) else list(map(_remove_quoted_text, head))

    def score_separator(separator: str) -> tuple[int, int]:
        counts = [line.count(separator) for line in lines]
        agreeing = max(Counter(filter(None, counts)).values(), default=0)
        return (agreeing if 2 * agreeing >= len(lines) else 0, sum(map(bool, counts)))

    scores = {separator: score_separator(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    if 2 * scores[best][1] < len(lines):
        last_words = (line.rsplit(None, 1)[1:] for line in lines)
        numeric = sum(bool(re.fullmatch(r"[-+]?\d[\d.]*", "".join(word))) for word in last_words)
        if 2 * numeric > len(lines):
            return " "
    return best if scores[best][1] else ","


def _split_lines(lines: Iterable[str], separator: str, source: str) -> Iterator[Row]:
    pending: deque[str] = deque()  # the lines of the record that is being parsed
    is_exhausted = False

    def track_lines() -> Iterator[str]:
        nonlocal is_exhausted
        for line in lines:
            pending.append(line)
            yield line.strip() if separator == " " else line
        is_exhausted = True

    reader = csv.reader(track_lines(), delimiter=separator, skipinitialspace=True)

    def make_error(problem: str) -> InputError:
        line_number = reader.line_num - len(pending) + 1
        return InputError(
            f"{source}: line {line_number:,}, {quote_text(pending[0][:200])}, has {problem}. "
            "Remove the quotation mark, or close it."
        )

    previous_width = 0
    try:
        for row in reader:
            if len(pending) > 1 and (
                (is_exhausted and any(map(str.strip, islice(pending, 1, None))))
                or {line.count(separator) + 1 for line in pending} == {previous_width} != {1}
            ):
                raise make_error("a quotation mark that is never closed on that line")
            previous_width = len(row)
            pending.clear()
            yield row
    except csv.Error:
        limit = f"{csv.field_size_limit():,}"
        raise make_error(
            f"a quotation mark that is never closed, or a cell of over {limit} characters"
        ) from None
