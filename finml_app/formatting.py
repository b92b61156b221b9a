"""Format numbers, dates and users' text for pages and exported files."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from finml_core.data.quality import FAULTS
from finml_core.formatting import format_count, format_list

MIN_P_VALUE = 0.001  # a smaller one is shown as "< 0.001"
_WORD_JOINER = "\u2060"
_ICONS = {True: ":green[:material/verified:]", False: ":orange[:material/blur_on:]"}


def escape_markdown(text: object) -> str:
    """Escape text so that Markdown shows it as written."""
    escaped = re.sub(r"([\\`*_\[\]<>$~|&#])", r"\\\1", " ".join(str(text).split()))
    # Autolinks and :shortcodes: are parsed after unescaping, so interrupt them with a word joiner.
    return re.sub(r"(?i)(:|@|www)(?=[a-z/.+-])", rf"\1{_WORD_JOINER}", escaped)


def to_plain_text(markdown: str) -> str:
    """Remove the bold markers and the escapes of ``escape_markdown``."""
    return re.sub(rf"\\(.)|\*\*|{_WORD_JOINER}", r"\1", markdown)


def format_names(items: Iterable[object], *, max_count: int = 5) -> str:
    """List up to ``max_count`` of ``items`` as escaped Markdown."""
    return escape_markdown(format_list(items, max_count=max_count))


def format_percent(share: float, digits: int = 0) -> str:
    return f"{share:z,.{digits}%}".replace("-", "−") if math.isfinite(share) else "n/a"


def format_fixed(value: float, decimals: int = 2, *, signed: bool = False) -> str:
    """Format with fixed decimals. A value that rounds to zero has no minus sign."""
    return f"{value:{'+' if signed else ''}z,.{decimals}f}".replace("-", "−")


def format_number(value: float, digits: int = 3) -> str:
    """Round to ``digits`` significant digits, with an exponent only outside [1e-6, 1e12)."""
    if not math.isfinite(value):
        return "n/a"
    if value and not 1e-6 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value) or 1)))
    return f"{value:,.{decimals}f}".replace("-", "−")


def format_p_value(p: float) -> str:
    if p < MIN_P_VALUE:
        return f"p < {MIN_P_VALUE}"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def format_duration(seconds: float) -> str:
    for unit, size in (("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * size:
            return format_count(round(seconds / size), unit)
    return format_count(math.ceil(seconds), "second")


def format_date(date: pd.Timestamp) -> str:
    return f"{date.day} {date:%b %Y}"


def format_label(label: object) -> str:
    """Format a row's or column's label as plain text. A date at midnight shows no time."""
    if isinstance(label, tuple):
        return " ".join(filter(None, map(format_label, label)))
    return "" if label is None else str(label).removesuffix(" 00:00:00")


class SignificanceSummary(NamedTuple):
    """The outcome of a significance test, as Markdown for the "Is it noise?" panel."""

    is_significant: bool
    headline: str
    detail: str

    def to_markdown(self) -> str:
        icon = _ICONS[self.is_significant]
        return f"{icon} **{self.headline}** {self.detail}"


def remove_icons(markdown: str) -> str:
    """Remove a ``SignificanceSummary``'s icon, which only Streamlit can draw."""
    return markdown.replace(_ICONS[True], "").replace(_ICONS[False], "").strip()


def format_fault_counts(faults: pd.Series) -> str:
    counts = faults.value_counts()
    keys = [key for key in FAULTS if key in counts]
    phrases = [FAULTS[key].format_count(counts[key]) for key in keys]
    if len(keys) > 3:
        phrases[2:] = [format_count(counts[keys[2:]].sum(), "other fault")]
    return format_list(phrases)
