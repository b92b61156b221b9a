"""Method registries: each method and each of its parameters is declared once, as data.

Validation, the dashboard's controls and links, the docs and the tests all read them.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from finml_core.errors import InputError
from finml_core.formatting import format_list


@dataclass(frozen=True)
class NumberParameter:
    """A numeric parameter with inclusive bounds. It is an integer if ``step`` is an int.

    A default of None means that the value is chosen from the data.
    """

    key: str
    label: str
    default: float | None
    low: float
    high: float
    step: float = 1
    help: str = ""

    def check(self, value: Any) -> Any:
        if value is None:
            return self.default
        is_integer = isinstance(self.step, int)
        is_in_range = isinstance(value, Real) and self.low <= float(value) <= self.high
        if not is_in_range or (is_integer and value != int(value)):
            raise InputError(
                f"{self.key} is {value!r}. Give a {'whole ' if is_integer else ''}number "
                f"from {self.low:g} to {self.high:g}."
            )
        return int(value) if is_integer else float(value)


@dataclass(frozen=True)
class ChoiceParameter:
    """One of several named options; ``options`` maps each key to its label."""

    key: str
    label: str
    default: Any
    options: Mapping[Any, str]
    help: str = ""

    def check(self, value: Any) -> Any:
        if value is None:
            return self.default
        if value not in list(self.options):
            choices = format_list(map(repr, self.options), max_count=40)
            raise InputError(f"{self.key} is {value!r}. The choices are {choices}.")
        return value


@dataclass(frozen=True)
class BooleanParameter:
    """A parameter that is on or off."""

    key: str
    label: str
    default: bool
    help: str = ""

    def check(self, value: Any) -> bool:
        return self.default if value is None else bool(value)


Parameter = NumberParameter | ChoiceParameter | BooleanParameter


@dataclass(frozen=True)
class MethodSpec:
    """A method: its key, label, function, one-sentence summary and parameters."""

    key: str
    label: str
    function: Callable[..., Any]
    summary: str
    params: tuple[Parameter, ...] = ()

    def resolve_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Validate ``options`` against ``params``, and add the defaults of those omitted."""
        valid_keys = [param.key for param in self.params]
        if unknown_keys := sorted(set(options) - set(valid_keys)):
            accepted = format_list(valid_keys, max_count=20) or "no options"
            raise InputError(
                f"{self.label} was given {format_list(unknown_keys)}, but takes {accepted}."
            )
        return {param.key: param.check(options.get(param.key)) for param in self.params}

    def __call__(self, *data: Any, **options: Any) -> Any:
        return self.function(*data, **self.resolve_options(options))


class MethodRegistry[Spec: MethodSpec](Mapping[str, Spec]):
    """A family of methods by key. The first is the default."""

    def __init__(self, key: str, label: str, *specs: Spec) -> None:
        self._specs = {spec.key: spec for spec in specs}
        self.choice = ChoiceParameter(
            key, label, specs[0].key, {spec.key: spec.label for spec in specs}
        )

    def get_method(self, key: str | None) -> Spec:
        """Return the method ``key``, or the default for None. Raise ``InputError`` if unknown."""
        return self._specs[self.choice.check(key)]

    def __getitem__(self, key: str) -> Spec:
        return self._specs[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)
