"""Missing-value markers, name normalization, and dictionary encoding of columns."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_MARKERS = "NA N/A N.A. NaN NaT <NA> null n/d k.A. . .. ... - -- --- – — ?"
# Among numbers and dates these mean no value. Among words they are words: NC is a state.
WORD_MARKERS = frozenset({"none", "nil", "nd", "nc", "missing"})
_LOWERCASE_MARKERS = frozenset({"", *_MARKERS.lower().split()})
MISSING_SPELLINGS = frozenset(
    {*_LOWERCASE_MARKERS, *_MARKERS.split(), *_MARKERS.upper().split(), "#N/A", "#N/A N/A", "#NV"}
)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV$|[A-Z/0]{3,}[!?]$)")


def is_missing_marker(text: str) -> bool:
    """Whether ``text`` is blank, a marker such as N/A, or a spreadsheet error such as #DIV/0!."""
    text = text.strip()
    return text.lower() in _LOWERCASE_MARKERS or bool(_SPREADSHEET_ERROR.match(text))


def is_missing(text: str) -> bool:
    """Whether ``text`` means no value in a column of numbers or dates."""
    return is_missing_marker(text) or text.strip().lower() in WORD_MARKERS


def normalize_header(label: str) -> str:
    """Return ``label`` in lower case, without accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", label.casefold())))


def casefold_name(name: str) -> str:
    """Return a key shared by names that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def make_unique_labels(names: list[str]) -> list[str]:
    """Name an empty header by its position, and number repeats: "Close", "Close (2)"."""
    unique: dict[str, None] = {}
    use_counts: Counter[str] = Counter()
    for j, written in enumerate(names):
        name = base = written or f"Column {j + 1}"
        while name in unique:
            use_counts[base] += 1
            name = f"{base} ({use_counts[base] + 1})"
        unique[name] = None
    return list(unique)


def map_to_commonest_spelling(use_counts: pd.Series) -> dict[str, str]:
    """Map each name in the index of ``use_counts`` to its most used spelling."""
    names = use_counts.sort_values(ascending=False, kind="stable").index.dropna()
    best = {casefold_name(name): name for name in names[::-1]}
    return {name: best[casefold_name(name)] for name in names}


def factorize_column(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Return each row's index into the column's distinct texts, and those texts, trimmed.

    Dates and names repeat down a long file, so each is parsed once.
    """
    if not pa.types.is_dictionary(column.type):
        column = (
            column.cast(pa.string()) if column.type == pa.null() else column
        ).dictionary_encode()
    encoded = column.combine_chunks()
    texts = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()).fill_null(""))
    codes = encoded.indices.cast(pa.int32())
    if codes.null_count:
        codes, texts = codes.fill_null(len(texts)), pa.concat_arrays([texts, pa.array([""])])
    return codes.to_numpy(), texts


def may_contain(column: pa.ChunkedArray, characters: bytes) -> bool:
    """Return False if no cell of a text column has any of ``characters``, from its raw bytes."""
    is_encoded = pa.types.is_dictionary(column.type)
    buffers = ((chunk.dictionary if is_encoded else chunk).buffers()[2] for chunk in column.chunks)
    return any(byte in data for data in map(bytes, filter(None, buffers)) for byte in characters)


def match_regex(texts: pa.Array, pattern: str) -> np.ndarray:
    is_match = pc.match_substring_regex(texts, pattern).fill_null(False)
    return is_match.to_numpy(zero_copy_only=False)


def parse_floats(texts: pa.Array) -> np.ndarray:
    """Parse texts that are known to be plain numbers or blank."""
    if pc.any(is_blank := pc.equal(pc.binary_length(texts), 0)).as_py():
        texts = pc.if_else(is_blank, None, texts)
    return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)


def find_blanks(column: pa.ChunkedArray) -> np.ndarray:
    """Return a mask of the cells that are null or empty."""
    if not is_text(column):
        return column.is_null().to_numpy()
    if not pa.types.is_dictionary(column.type):
        return pc.equal(column, "").fill_null(True).to_numpy()
    if not column.null_count and not any(
        match_regex(chunk.dictionary, r"^\s*$").any() for chunk in column.chunks
    ):
        return np.zeros(len(column), bool)
    codes, texts = factorize_column(column)
    return pc.equal(texts, "").to_numpy(zero_copy_only=False)[codes]


def is_text(column: pa.ChunkedArray) -> bool:
    data_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return data_type in {pa.string(), pa.large_string()}


def is_numeric(column: pa.ChunkedArray) -> bool:
    checks = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null)
    return any(check(column.type) for check in checks)
