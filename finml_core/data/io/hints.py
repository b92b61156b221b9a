"""What a file's headers, titles and name say about its values."""

import re
from dataclasses import dataclass

RATE_WORD = re.compile(
    r"(?<!high )yields?\b|\brates?\b|ilrate|\bspreads?\b|zins|\btaux\b|\btasas?\b|\btaxas?\b|ibor"
    r"|\btass[oi]\b|利率|金利|利回り|금리|到期收益率|\binflation\b|\bunemployment\b|\bt ?bills?\b"
    r"|ставка|\bint rt\b|\birt\b"
)
RETURN_WORD = re.compile(r"\breturns?\b|\brets?\b|\brenditen?\b")
LOG_RETURN_WORD = re.compile(r"\b(log|ln) ?ret|continuously compounded")
PERCENT_WORD = re.compile(r"(?<!\d)%|\bper ?cent(age)?\b|prozent|pour ?cent|\bpc pa\b")
_CURRENCY = "usd|eur|gbp|jpy|chf|cad|aud|nzd|cny|sek|nok"
EXCHANGE_WORD = re.compile(
    r"exchange|\bfx\b|forex|wechselkurs|devisen|de change|c[aá]mbio|汇率|為替|\bdex[a-z]{4}\b"
    rf"|\bper ({_CURRENCY})\b|\b({_CURRENCY})[ /]?(?!ois|irs|cpi)[a-z]{{3}}\b"
    rf"|^({_CURRENCY})( \| [a-z]{{3}})*( \||$)"
)
PRICE_WORD = re.compile(r"price|\bnav\b|kurs|\bcours\b|preci|prez|\bclose\b|\busd\b|[$€£]|净值|价")
ASSET_WORD = re.compile(
    r"\betfs?\b|(?<!fed )\bfund\b|\bnav\b|stock|\bshares?\b|equit|portfolio|coin|asset"
)
# The codes of statistical series, and of countries, resemble tickers.
STATISTICS_WORD = re.compile(
    r"observation date|time period|obs value|location|country|\bgeo\b|\bgov|treasur|sovereign"
)
_RATE_CODE = re.compile(
    r"(d?gs|dfii|dtb|tb|sveny|t\d+y)\d+[a-z]{0,2}\d*|t\d+y[a-z]+|dff|e?ffr|fedfunds|sofr|sonia|estr"
    r"|eonia|selic|unrate|dbaa|daaa|[dm]prime|mortgage\d+us|baml\w+|rifs\w+ \w+|irlt\w+"
    r"|\^(tnx|tyx|irx|fvx)"
)


@dataclass(frozen=True)
class Hints:
    """What a file says about its values."""

    source: str
    role: str  # what the header called them: "close", "return", "series", ...
    has_percent_sign: bool  # in the cells
    labels: str  # the names of the columns of values
    titles: str  # the header's other rows
    stem: str  # the file's name
    has_volume: bool = False

    def has_match(self, pattern: re.Pattern[str] | str, *parts: str) -> bool:
        """Whether ``pattern`` occurs in the named attributes, or by default in any text."""
        text = " | ".join(getattr(self, part) for part in parts or ("labels", "titles", "stem"))
        return bool(re.search(pattern, split_words(text)))


def split_words(text: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", text[:5000]).lower()


def is_rate_name(name: str) -> bool:
    """Whether the name of a column or a file is that of an interest rate, a spread or the like."""
    words = split_words(name)
    if EXCHANGE_WORD.search(words) or ASSET_WORD.search(words):
        return False
    return bool(RATE_WORD.search(words) or _RATE_CODE.fullmatch(words) or has_rate_unit(name))


def has_rate_unit(name: str) -> bool:
    return bool(re.search(r"(?<!\d)%|\bbps\b|\(bp\)|basis points", name.lower()))
