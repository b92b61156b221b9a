"""The exceptions that the core raises for invalid input."""

from collections.abc import Mapping
from typing import Any


class InputError(ValueError):
    """Invalid data or arguments. The message names the value received and the values accepted."""


class NotAMarketError(InputError):
    """A file holds a table, but not one value per asset and date."""


class AmbiguousError(InputError):
    """A file can be read in several ways. ``answers`` has the options that select each."""

    def __init__(self, question: str, answers: Mapping[str, Mapping[str, Any]]) -> None:
        alternatives = [
            ", ".join(f"{key}={value!r}" for key, value in options.items())
            for options in answers.values()
        ]
        super().__init__(f"{question} Pass {' or '.join(alternatives[:3])}.")
        self.question = question
        self.answers = answers

    def __reduce__(self) -> tuple[Any, ...]:
        # The default passes ``args``, which holds only the formatted message.
        return type(self), (self.question, dict(self.answers)), vars(self)
