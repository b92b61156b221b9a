"""Split the text of one date into its parts, leaving open what the spelling leaves open."""

import calendar
import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from finml_core.data.io.cells import normalize_header

# Any prefix of three letters or more serves, unless two months share it.
_MONTH_NAMES = (
    "january januar janvier enero gennaio janeiro januari janner ocak styczen январь января",
    "february februar fevrier febrero febbraio fevereiro februari subat luty февраль февраля",
    "march marz maerz mrz mars marzo marco maart mrt maret mart marzec март марта",
    "april avril abril aprile nisan kwiecien апрель апреля",
    "may mai mayo maggio maio mei maj mayıs май мая",
    "june juni juin junio giugno junho haziran czerwiec июнь июня",
    "july juli juillet julio luglio julho temmuz lipiec июль июля",
    "august aout agosto augustus augusti agustus agt ağustos sierpien август августа",
    "september septembre septiembre settembre setembro eylul wrzesien сентябрь сентября",
    "october oktober octobre octubre ottobre outubro ekim pazdziernik октябрь октября",
    "november novembre noviembre novembro kasım listopad ноябрь ноября",
    "december dezember decembre diciembre dicembre dezembro desember aralık grudzien "
    "декабрь декабря",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in map(normalize_header, names.split())
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_FILLER = re.compile(
    r"st|nd|rd|th|er|de|of|г|[年月日火水木金土]|"
    + "|".join(map(normalize_header, "년월일"))
    + r"|(mon|tue|tues|wed|wednes|thu|thur|thurs|fri|sat|satur|sun)(day)?"
    r"|(mon|diens|donners|frei|sams|sonn)tag|mittwoch"
)
CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>\d\d(?:\.\d+)?))?\s*"
    r"(?P<half>[AaPp]\.?[Mm]\.?)?\s*(?P<zone>(?:[A-Za-z]|[-+]\d\d).*)?"
)
TIMESTAMP = rf"^'?(?P<day>.*?)(?:[ T_,]+{CLOCK})?$"
COMPACT_TIMESTAMP = r"^((?:19|20)\d\d[01]\d[0-3]\d)[ T]?([0-2]\d)([0-5]\d)([0-5]\d)?(?:000)?$"
_MAX_LENGTH = 60
_DIGIT = re.compile("[0-9]")
END_OF_MONTH = 0
_JAPANESE_ERAS = {"S": 1925, "H": 1988, "R": 2018}  # the year before each began


class DateParts(NamedTuple):
    """Year, month and day if ``is_ordered``, and otherwise the three numbers as written.

    A year below 100 still lacks its century.
    """

    first: int
    second: int
    third: int
    is_ordered: bool = True


def is_date(text: str) -> bool:
    """Whether ``text`` is a valid date in some order of its parts. A bare number is not."""
    if text.isdigit() or len(text) >= _MAX_LENGTH or not _DIGIT.search(text):
        return False
    match = re.match(TIMESTAMP, text)
    return bool(re.match(COMPACT_TIMESTAMP, text) or (match and split_date(match["day"])))


def is_clock(text: str) -> bool:
    return len(text) < _MAX_LENGTH and bool(re.fullmatch(CLOCK, text))


def make_date(year: int, month: int, day: int) -> date | None:
    with suppress(ValueError):
        return date(year, month, day or calendar.monthrange(year, month)[1])
    return None


def split_date(text: str) -> DateParts | None:
    """Return the parts of a date without a time of day, or None if ``text`` is not one."""
    if len(text) >= _MAX_LENGTH:
        return None
    if re.fullmatch(r"(1[6-9]|2[01])\d\d(\d\d){0,2}", text, re.ASCII):
        month, day = int(text[4:6] or 12), int(text[6:] or END_OF_MONTH)
        return DateParts(int(text[:4]), month, day) if 1 <= month <= 12 and day <= 31 else None
    if match := re.fullmatch(r"(1[0-2]\d)/(0[1-9]|1[0-2])/([0-3]\d)", text, re.ASCII):
        return DateParts(1911 + int(match[1]), int(match[2]), int(match[3]))  # Taiwan's calendar
    if match := re.fullmatch(r"([SHR])(\d\d?)\.(1[0-2]|0?[1-9])\.([0-3]?\d)", text, re.ASCII):
        return DateParts(_JAPANESE_ERAS[match[1]] + int(match[2]), int(match[3]), int(match[4]))
    digits = re.findall(r"[0-9]+", text)
    words = [normalize_header(word) for word in re.findall(r"[^\W\d_]+", text)]
    words = [word for word in words if not _FILLER.fullmatch(word)]
    if not 0 < len(digits) <= 3 or len(words) > 1 or not {*map(len, digits)} <= {1, 2, 4}:
        return None
    years = [int(part) for part in digits if len(part) == 4]
    others = [int(part) for part in digits if len(part) < 4]
    if len(years) > 1 or (years and not 1600 <= years[0] < 2200):
        return None
    if words and words[0] in MONTHS:
        if not years and (len(others) == 2 or re.search(r"[a-z][-/'’]\d\d$", text.lower())):
            years = [others.pop()]
        is_valid = years and len(others) < 2 and sum(others) <= 31
        return DateParts(years[0], MONTHS[words[0]], sum(others)) if is_valid else None
    if len(years) == len(others) == 1:
        return _split_period(text, words, years[0], others[0])
    if words or len(digits) != 3 or len(digits[1]) == 4 or re.search(r"[:+%$]", text):
        return None
    first, second, third = map(int, digits)
    if len(digits[0]) == 4:
        return DateParts(first, second, third) if 1 <= second <= 12 and 1 <= third <= 31 else None
    is_valid = (1 <= min(first, second) <= 12 and max(first, second) <= 31) or (
        not years and 1 <= second <= 12 and 1 <= third <= 31
    )
    return DateParts(first, second, third, False) if is_valid and len(digits[2]) > 1 else None


def _split_period(text: str, words: list[str], year: int, period: int) -> DateParts | None:
    """Date a week, month, quarter or half-year by its last day."""
    if words == ["w"]:
        with suppress(ValueError):
            return DateParts(*date.fromisocalendar(year, period, 5).timetuple()[:3])
    months_per_period = {"q": 3, "t": 3, "h": 6, "s": 6, "m": 1}.get("".join(words), 0)
    if not words and re.search("[-/:年년]", text[1:]) and not re.fullmatch(r"[-+]?[\d.,]+", text):
        months_per_period = 1
    month = months_per_period * period
    return DateParts(year, month, END_OF_MONTH) if 1 <= month <= 12 else None
