"""Decide, for a whole column, the order of day and month and the century of two-digit years."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np

from finml_core.data.io.date_text import END_OF_MONTH, DateParts, make_date
from finml_core.errors import AmbiguousError, InputError
from finml_core.formatting import quote_text

_FUTURE_NAME = (
    r"(?i)matur|expir|due|deadline|redemp|payment|forecast|next|\bend|end_|f[äa]llig|until"
)
_PAST_NAME = r"(?i)birth|\bdob\b|_dob|born|geburt|naissance|nacimiento|founded|earliest"
# Indices of year, month and day among the parts as written.
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = (2, 1, 0), (2, 0, 1), (0, 1, 2)
_PERIOD_LENGTHS = ((26, 36), (87, 96), (178, 187))  # in days: month, quarter, half-year

type _Reading = dict[str, date | None]


class CalendarDays(NamedTuple):
    days: np.ndarray  # datetime64[us], NaT where the text is no date
    day_first: bool | None  # None if no text depends on it
    has_short_years: bool


def resolve_dates(
    parts: dict[str, DateParts], texts: list[str], day_first: bool | None, name: str
) -> CalendarDays:
    """Return the date of each of ``texts``, the distinct texts of the column ``name`` in order.

    ``parts`` has those that are dates. ``day_first`` applies where no date is decisive.
    """
    ordered = {text: part for text, part in parts.items() if part.is_ordered}
    dates = _make_dates(ordered, _YEAR_FIRST, name)
    has_short_years = any(part.first < 100 for part in ordered.values())
    if unordered := {text: part for text, part in parts.items() if not part.is_ordered}:
        reading, day_first = _resolve_order(unordered, day_first, name)
        dates |= reading
        has_short_years |= any(part.third < 100 for part in unordered.values())
    else:
        day_first = None
    days = np.array([dates.get(text) for text in texts], "datetime64[us]")
    return CalendarDays(days, day_first, has_short_years)


def _make_dates(parts: dict[str, DateParts], order: tuple[int, int, int], name: str) -> _Reading:
    year, month, day = order
    short_years = [part[year] for part in parts.values() if part[year] < 100]
    full_years = infer_centuries(short_years, name) if short_years else {}
    return {
        text: make_date(full_years.get(part[year], part[year]), part[month], part[day])
        if part.is_ordered or part[day] != END_OF_MONTH
        else None
        for text, part in parts.items()
    }


def infer_centuries(short_years: list[int], name: str) -> dict[int, int]:
    """Map two-digit years, given in column order, to full ones.

    Years end at the present, unless they run on across it or ``name`` speaks of the future.
    """
    this_year = date.today().year
    distinct = np.unique(short_years)
    years = np.sort(this_year - (this_year - distinct) % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)  # the first is the gap across the present
    is_future = bool(re.search(_FUTURE_NAME, name))
    if not re.search(_PAST_NAME, name):
        if gaps.max() > (1 if is_future else 3) * gaps[0] and (is_future or gaps[0] <= 5):
            years[: gaps.argmax()] += 100
        if is_future and years.max() < this_year - 45:
            years += 100
        # A time series that would lie mostly in the future is the previous century's.
        steps = np.diff(short_years) % 100
        is_series = len(short_years) >= 20 and (set(steps) <= {0, 1} or set(steps) <= {0, 99})
        is_ahead = years.mean() > this_year + 1
        if is_ahead and is_series and not is_future:
            years -= 100
        elif years.max() <= this_year - 97 and not is_series:
            years += 100
    return {int(year) % 100: int(year) for year in years}


def unwrap_centuries(stamps: np.ndarray) -> np.ndarray | None:
    """Return the years to add to each row of an ordered series that spans over a century.

    ``stamps`` are the dates by row. None means that no row needs a change.
    """
    steps = np.diff(stamps.astype("datetime64[D]").view("int64").astype(float))
    wraps = np.round(steps / 36524.25)
    residual = steps - wraps * 36524.25
    is_ordered = (residual > -2).all() or (residual < 2).all()
    if np.isnat(stamps).any() or not wraps.any() or not is_ordered or np.abs(residual).max() > 370:
        return None
    centuries = np.concatenate([[0], -np.cumsum(wraps)]).astype(int)
    return 100 * (centuries - centuries.max()) if np.ptp(centuries) <= 3 else None


def _resolve_order(
    parts: dict[str, DateParts], day_first: bool | None, name: str
) -> tuple[_Reading, bool | None]:
    by_day, by_month = (_make_dates(parts, order, name) for order in (_DAY_FIRST, _MONTH_FIRST))
    if all(part.third <= 31 for part in parts.values()):
        by_year = _make_dates(parts, _YEAR_FIRST, name)
        if _is_year_first(by_year, [by_day, by_month], day_first):
            return by_year, None
    only_by_day = [text for text in parts if by_day[text] and not by_month[text]]
    only_by_month = [text for text in parts if by_month[text] and not by_day[text]]
    if only_by_day and only_by_month:
        raise InputError(
            f"The dates mix day-first ({quote_text(only_by_day[0])}) with month-first "
            f"({quote_text(only_by_month[0])}). Write them all one way, such as 2024-01-31."
        )
    example = next((text for text in parts if by_day[text] != by_month[text]), None)
    if example is None:
        return by_day, None
    if only_by_day or only_by_month:
        day_first = bool(only_by_day)
    elif day_first is None and _is_periodic(by_day, by_month) != _is_periodic(by_month, by_day):
        day_first = _is_periodic(by_day, by_month)
    if day_first is not None:
        return (by_day if day_first else by_month), day_first
    one, other = (f"{d.day} {d:%B %Y}" for d in (by_day[example], by_month[example]) if d)
    raise AmbiguousError(
        f"Is {quote_text(example)} {one} or {other}? No date in the file shows whether the day or "
        "the month comes first.",
        {one: {"day_first": True}, other: {"day_first": False}},
    )


def _is_year_first(by_year: _Reading, alternatives: list[_Reading], day_first: bool | None) -> bool:
    days = [day for day in by_year.values() if day]
    if len(days) < len(by_year):
        return False
    valid = [[day for day in reading.values() if day] for reading in alternatives]
    valid = [other for other in valid if len(other) == len(days)]
    if not valid or (_is_sorted(days) and not any(map(_is_sorted, valid))):
        return True
    if day_first is not None or _is_sorted(days) < any(map(_is_sorted, valid)):
        return False
    # 24-03-04 to 24-03-28 is a month of trading, and not 24 March of each year since 2004.
    is_compact = all(5 * (max(days) - min(days)) < max(other) - min(other) for other in valid)
    is_weekdays = all(day.weekday() < 5 for day in days) and (max(days) - min(days)).days > 7
    has_many_days = len({day.day for day in days}) > 27 and len({day.month for day in days}) > 1
    return is_compact and max(days) <= date.today() and (is_weekdays or has_many_days)


def _is_sorted(days: list[date]) -> bool:
    return sorted(days) in (days, days[::-1])


def _is_periodic(reading: _Reading, alternative: _Reading) -> bool:
    """Whether ``reading`` gives monthly or quarterly dates that ``alternative`` cannot explain."""
    days, other_days = (sorted({day for day in r.values() if day}) for r in (reading, alternative))
    if len(days) < 4:
        return False
    is_on_first = all(day.day == 1 for day in days)
    if days[0].year == days[-1].year and len(days) < 12:
        # Within one year, a few months also read as a few consecutive days.
        is_quarterly = is_on_first and [day.month for day in days] == [1, 4, 7, 10]
        return is_quarterly and len(other_days) == 4
    gaps = np.diff(np.array(days, "datetime64[D]")).astype(int)
    is_regular = any(((gaps >= low) & (gaps <= high)).mean() > 0.9 for low, high in _PERIOD_LENGTHS)
    return is_on_first or (is_regular and days[0].year < days[-1].year)
