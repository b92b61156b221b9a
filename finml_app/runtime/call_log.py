"""The log of a page's calls, which gives both its Python code and its cache keys.

The "Python code" panel prints the logged statements, so it always matches what the page ran.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import finml_core as fm

type UploadKey = tuple[str, ...]  # the digests of an upload's files

_LINE_LENGTH = 88


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)


@dataclass(frozen=True, eq=False)
class Step:
    """A value that later calls can take as an argument."""

    value: Any
    source: str  # the expression by which later statements refer to it
    key: str


class CallLog:
    """Arguments are literals or the results of earlier steps, so a key covers all content."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self.imports = {"import finml_core as fm": None}
        self.statements: list[str] = []
        self._steps: dict[int, Step] = {}
        self._names: dict[str, str] = {}
        self._upload_keys: dict[str, frozenset[UploadKey]] = {}  # by the key of a step or call

    def make_key(self, call: Call) -> str:
        upload_keys: set[UploadKey] = set()

        def visit_step(step: Step) -> str:
            upload_keys.update(self.get_upload_keys(step.key))
            return step.key

        function, arguments = self._format_call(call, visit_step)
        signature = f"{call.function.__module__}:{function}({','.join(arguments)})"
        key = hashlib.blake2b(signature.encode(errors="replace"), digest_size=20).hexdigest()
        self._upload_keys[key] = frozenset(upload_keys)
        return key

    def get_upload_keys(self, key: str) -> frozenset[UploadKey]:
        """Return the uploads from which the step or call ``key`` is derived."""
        return self._upload_keys.get(key, frozenset())

    def register_upload(self, files: Sequence[fm.File], digests: UploadKey) -> None:
        """Let later calls take each of ``files``, and mark their results as derived from them."""
        for file, digest in zip(files, digests, strict=True):
            self.register_value(file, repr(file.name), digest)
            self._upload_keys[digest] = frozenset([digests])

    def record_call(self, name: str, call: Call, value: Any) -> None:
        """Append the statement ``name = call``, unless the same call is already logged."""
        self.record_external_call(name, call, value, self.make_key(call))

    def record_external_call(self, name: str, call: Call, value: Any, key: str) -> None:
        """Record a call that reads external data. ``key`` must be a digest of that data."""
        if key not in self._names:
            base_name, suffix = name, 1
            while name in self.variables:
                suffix += 1
                name = f"{base_name}_{suffix}"
            function, arguments = self._format_call(call, lambda step: step.source)
            line = f"{name} = {function}({', '.join(arguments)})"
            if len(line) > _LINE_LENGTH:
                body = "".join(f"    {argument},\n" for argument in arguments)
                line = f"{name} = {function}(\n{body})"
            self.statements.append(line)
            if function.isidentifier():  # neither exported nor a method
                self.imports[f"from {call.function.__module__} import {function}"] = None
            self._names[key], self.variables[name] = name, value
        self.register_value(value, self._names[key], key)

    def register_value(self, value: Any, source: str, key: str) -> None:
        """Let later calls take ``value``, written as ``source`` and digested as ``key``."""
        self._steps[id(value)] = Step(value, source, key)

    def get_attribute(self, result: Any, name: str) -> Any:
        """Return an attribute of a logged ``result``, and let later calls take it."""
        step, value = self._steps[id(result)], getattr(result, name)
        self.register_value(value, f"{step.source}.{name}", f"{step.key}.{name}")
        self._upload_keys[f"{step.key}.{name}"] = self.get_upload_keys(step.key)
        return value

    def get_source(self, value: Any) -> str:
        """Return the expression by which the generated code refers to a recorded ``value``."""
        return self._steps[id(value)].source

    def get_value_ids(self) -> frozenset[int]:
        """Return the ``id`` of every value that later calls can take."""
        return frozenset(self._steps)

    def make_checkpoint(self) -> Callable[[], None]:
        """Return a function that discards everything that is recorded from now on."""
        saved = {name: value.copy() for name, value in vars(self).items()}
        return lambda: vars(self).update({name: value.copy() for name, value in saved.items()})

    def to_source(self) -> str:
        return "\n".join([*self.imports, "", *self.statements, ""])

    def _format_call(self, call: Call, format_step: Callable[[Step], str]) -> tuple[str, list[str]]:
        """Return the source of the function, and of each argument."""

        def format_value(value: Any) -> str:
            if id(value) in self._steps:
                return format_step(self._steps[id(value)])
            if isinstance(value, list | tuple):
                return f"[{', '.join(map(format_value, value))}]"
            if isinstance(value, dict):
                items = (f"{format_value(key)}: {format_value(value[key])}" for key in value)
                return "{" + ", ".join(items) + "}"
            if value is None or type(value) in {str, int, float, bool}:
                return repr(value)
            raise TypeError(f"A {type(value).__name__} is neither a literal nor a logged result.")

        name, owner = call.function.__name__, getattr(call.function, "__self__", None)
        function = f"{format_value(owner)}.{name}" if owner is not None else name
        if getattr(fm, name, None) is call.function:
            function = f"fm.{name}"
        keywords = [f"{key}={format_value(value)}" for key, value in call.kwargs.items()]
        return function, [*map(format_value, call.args), *keywords]
