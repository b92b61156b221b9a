"""Parse a column of dates in any common spelling. A timestamp keeps its local date and time."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from finml_core.data.io.cells import factorize_column, match_regex, parse_floats
from finml_core.data.io.date_order import resolve_dates, unwrap_centuries
from finml_core.data.io.date_text import CLOCK, COMPACT_TIMESTAMP, TIMESTAMP, split_date

NOT_A_TIME = np.datetime64("NaT", "us")
_UTC = r"^(Z|UTC|GMT|(UTC|GMT)?\+00(:?00)?)$"
_YEAR = r"(1[6-9]\d\d|2[01]\d\d)"
_MONTH, _DAY = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_COUNT = r"^\d{5}(\.\d+)?$|^\d{9,19}(\.\d+)?$|^\d\.\d+e\+\d\d?$"
_MIN_MATCHING_SHARE = 0.98


class Dates(NamedTuple):
    codes: np.ndarray  # each row's index into `stamps`
    stamps: np.ndarray  # datetime64[us], NaT where the text is no date
    utc: bool = False  # written in UTC, which need not be the market's time zone
    day_first: bool | None = None  # None if no date depends on it
    has_short_years: bool = False
    is_count: bool = False  # Unix time or spreadsheet serials, which any large number resembles

    @property
    def by_row(self) -> np.ndarray:
        return self.stamps[self.codes]


def parse_dates(column: pa.ChunkedArray, *, day_first: bool | None = None, name: str = "") -> Dates:
    """Parse a column. Its ``name`` can show the century of two-digit years."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _convert_typed_dates(column)
    codes, texts = factorize_column(column)
    with suppress(pa.ArrowInvalid):
        stamps = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.timestamp("us"))
        return Dates(codes, stamps.to_numpy(zero_copy_only=False))
    texts = _expand_numeric_dates(texts, name)
    if (is_count := match_regex(texts, _COUNT)).mean() > 0.5:
        return _convert_counts(codes, parse_floats(pc.if_else(is_count, texts, "")))

    groups = pc.extract_regex(pc.replace_substring(texts, "\n", " "), TIMESTAMP)
    day_codes, distinct_days = factorize_column(pa.chunked_array([groups.field("day")]))
    day_texts = distinct_days.to_pylist()
    parts = {text: part for text in day_texts if (part := split_date(text))}
    days, day_first, has_short_years = resolve_dates(parts, day_texts, day_first, name)
    stamps = days[day_codes] + _parse_time_of_day(groups)
    zones = groups.field("zone")
    if len(groups.field("hour").unique()) > 20 and pd.Index(stamps).dropna().has_duplicates:
        # Local time repeats an hour when the clocks go back, so only UTC orders these stamps.
        offsets = pc.extract_regex(zones, r"(?P<hours>-?\d\d):?(?P<minutes>\d\d)")
        hours, minutes = (np.nan_to_num(parse_floats(part)) for part in offsets.flatten())
        stamps = stamps - (hours * 60 + np.sign(hours) * minutes).astype("timedelta64[m]")
    if has_short_years and (years := unwrap_centuries(stamps[codes])) is not None:
        codes, stamps = pd.factorize(_add_years(stamps[codes], years))
    return Dates(codes, stamps, match_regex(zones, _UTC).mean() > 0.9, day_first, has_short_years)


def add_clock(dates: Dates, column: pa.ChunkedArray) -> Dates:
    """Add a separate column of times, written as 09:30, 930 or 093000, or as hours from 0."""
    codes, texts = factorize_column(column)
    is_digits = match_regex(texts, r"^\d{1,6}$")
    if is_digits.any():
        width = 6 if match_regex(texts, r"^\d{5,6}$").any() else 4
        if not match_regex(texts, r"^(\d{3,}|2[5-9]|[3-9]\d)$").any():
            texts = pc.if_else(is_digits, pc.binary_join_element_wise(texts, "00", ""), texts)
        padded = pc.if_else(is_digits, pc.utf8_lpad(texts, width, "0"), texts)
        texts = pc.replace_substring_regex(padded, r"^(\d\d)(\d\d)(\d\d)?$", r"\1:\2:\3")
    # A spreadsheet may put its own date, such as 1899-12-30, before a time.
    groups = pc.extract_regex(pc.utf8_rtrim(texts, ":"), rf"^(?:\S+[ T])??(?:{CLOCK})$|")
    days = dates.stamps.astype("datetime64[D]")[dates.codes]
    codes, stamps = pd.factorize(days + _parse_time_of_day(groups)[codes], use_na_sentinel=False)
    return dates._replace(codes=codes, stamps=stamps, utc=False)


def _convert_typed_dates(column: pa.ChunkedArray) -> Dates:
    is_zoned = getattr(column.type, "tz", None) is not None
    local = (pc.local_timestamp(column) if is_zoned else column).to_numpy().astype("datetime64[us]")
    is_valid = (local >= np.datetime64("1000")) & (local < np.datetime64("3000"))
    codes, stamps = pd.factorize(np.where(is_valid, local, NOT_A_TIME), use_na_sentinel=False)
    return Dates(codes, stamps, is_zoned and column.type.tz == "UTC")


def _expand_numeric_dates(texts: pa.Array, name: str) -> pa.Array:
    """Rewrite dates that are written as numbers, in the one form that fits the whole column."""
    texts = pc.utf8_rtrim(pc.replace_substring_regex(texts, COMPACT_TIMESTAMP, r"\1 \2:\3:\4"), ":")
    texts = pc.replace_substring_regex(texts, r"^(\d+)\.0+$", r"\1")
    numbers = texts.filter(pa.array(match_regex(texts, r"^\d[\d.,]*$")))

    def is_form(pattern: str, min_count: int = 1) -> bool:
        is_enough = len(numbers) >= max(min_count, len(texts) / 2)
        return is_enough and match_regex(numbers, f"^(?:{pattern})$").mean() >= _MIN_MATCHING_SHARE

    def replace_pattern(source: pa.Array, pattern: str, replacement: str) -> pa.Array:
        return pc.replace_substring_regex(source, f"^{pattern}$", replacement)

    is_named_yymmdd = "yymmdd" in name.lower() and "yyyy" not in name.lower()
    # 190102 is 2 January 2019 if the "months" 1901-02, ... would lie scattered over the years.
    is_months = is_form(f"{_YEAR}{_MONTH}") and not is_named_yymmdd
    if is_months and len(numbers) > 12 and is_form(rf"\d\d{_MONTH}01"):
        is_months = not is_form(rf"(19|2\d){_MONTH}01")
    if is_months or is_form(f"{_YEAR}({_MONTH}{_DAY})?") or not len(numbers):
        return texts
    if is_form(f"{_YEAR}[1-4]", 1 if "q" in name.lower() else 5):
        return replace_pattern(texts, f"{_YEAR}([1-4])", r"\1Q\2")
    if is_form(f"{_YEAR}[.,][1-4]", 4):
        return replace_pattern(texts, f"{_YEAR}[.,]([1-4])", r"\1Q\2")
    if is_form(f"{_YEAR}[.,]({_MONTH}|[1-9])"):
        # A spreadsheet writes 1871.10, October, as 1871.1.
        if match_regex(numbers, r"[.,]0").any() or not match_regex(numbers, r"[.,][2-9]$").any():
            texts = replace_pattern(texts, f"{_YEAR}[.,]1", r"\1.10")
        return replace_pattern(texts, rf"{_YEAR}[.,](\d\d?)", r"\1-\2")
    if is_form(rf"{_YEAR}(\.\d+)?", 4):
        return _expand_decimal_years(texts)
    if is_form(rf"\d{{1,2}}{_DAY}{_YEAR}"):
        return replace_pattern(texts, rf"(\d\d?)(\d\d){_YEAR}", r"\1/\2/\3")
    is_implausible_serial = match_regex(numbers, r"^[5-9]\d{4}$").all()  # after 2036
    min_count = 1 if is_named_yymmdd or is_implausible_serial else 20
    # A spreadsheet drops the leading zeros of 050103, which then resembles a day count.
    if is_form(r"\d{6}") or is_form(rf"\d{{0,2}}{_MONTH}{_DAY}|[1-9]{_DAY}", min_count):
        padded = pc.if_else(match_regex(texts, r"^\d+$"), pc.utf8_lpad(texts, 6, "0"), texts)
        return replace_pattern(padded, r"(\d\d)(\d\d)(\d\d)", r"\1-\2-\3")
    return texts


def _expand_decimal_years(texts: pa.Array) -> pa.Array:
    """Rewrite 1995.0, 1995.083, ... as months or quarters. Other fractions are not dates."""
    values = parse_floats(pc.if_else(match_regex(texts, rf"^{_YEAR}(\.\d+)?$"), texts, ""))
    is_valid = ~np.isnan(values)
    months = np.floor(np.nan_to_num(values) * 12 + 0.1).astype(int)
    steps = set(np.diff(np.sort(months[is_valid])).tolist())
    if steps not in ({1}, {3}):
        return texts
    months = months // 3 * 3 + 2 if steps == {3} else months
    return pc.if_else(is_valid, pa.array([f"{m // 12}-{m % 12 + 1}" for m in months]), texts)


def _parse_time_of_day(groups: pa.StructArray) -> np.ndarray:
    hour, minute, second = (
        np.nan_to_num(parse_floats(groups.field(part))) for part in ("hour", "minute", "second")
    )
    half = groups.field("half")
    hour = np.where(match_regex(half, "."), hour % 12 + 12 * match_regex(half, "[Pp]"), hour)
    return np.round((hour * 3600 + minute * 60 + second) * 1e6).astype("timedelta64[us]")


def _convert_counts(codes: np.ndarray, counts: np.ndarray) -> Dates:
    """Convert Unix time in any unit, or a spreadsheet's days since 1900."""
    seconds = np.round((counts - 25569) * 86400)
    # One unit serves the column: 5e10 milliseconds is 1971, and not 5e10 seconds.
    typical = np.nanmedian(counts)
    for per_second in (1, 1e3, 1e6, 1e9):
        if typical >= 1e8 * per_second:
            is_other_unit = (counts > 100 * typical) | (counts < typical / 200)
            exponent = np.round(np.log10(np.fmax(counts, 1) / typical) / 3) * is_other_unit
            seconds = counts / per_second / 1e3**exponent
    is_valid = np.abs(seconds) < 4.1e9  # until the year 2100
    stamps = np.round(np.where(is_valid, seconds, np.nan) * 1e6).astype("datetime64[us]")
    return Dates(codes, stamps, bool(typical >= 1e8), is_count=True)


def _add_years(stamps: np.ndarray, years: np.ndarray) -> np.ndarray:
    months = stamps.astype("datetime64[M]")
    return months + (12 * years).astype("timedelta64[M]") + (stamps - months)
