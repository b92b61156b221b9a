"""Format lists, counts and users' text for messages."""

from collections.abc import Iterable


def format_list(names: Iterable[object], *, max_count: int = 5) -> str:
    """Join up to ``max_count`` names as a phrase: "A, B and C", or "A, B and 7 more"."""
    words = [str(name) for name in names]
    if len(words) > max_count:
        words = [*words[: max_count - 1], f"{len(words) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def describe_exclusions(exclusions: Iterable[tuple[str, str]]) -> list[str]:
    """Return one sentence per distinct reason among (name, reason) pairs."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in exclusions:
        names_by_reason.setdefault(reason, []).append(name)
    return [
        f"Left out {format_list(names)}: {reason}." for reason, names in names_by_reason.items()
    ]


def format_count(number: int, noun: str, plural: str | None = None) -> str:
    """Put a number before its noun: "1 asset", "1,200 assets"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def quote_text(text: object, *, max_length: int = 60) -> str:
    """Put ``text`` in quotation marks, on one line, truncated to ``max_length`` characters."""
    line = " ".join(str(text).split())
    return f"“{line if len(line) <= max_length else line[: max_length - 1] + '…'}”"
