"""Report the progress of a long computation, and let its caller cancel it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_watcher: ContextVar[Callable[[float], None] | None] = ContextVar("watcher", default=None)


@contextmanager
def watch(watcher: Callable[[float], None] | None) -> Iterator[None]:
    """Report the progress of every long computation that this thread runs inside the block.

    Parameters
    ----------
    watcher
        Called before each step with the completed fraction of the current loop, from 0 to 1.
        An exception that it raises cancels the computation. None disables an enclosing watcher.

    Yields
    ------
    None

    Examples
    --------
    >>> fractions = []
    >>> with watch(fractions.append):
    ...     letters = list(track_progress("abcd"))
    >>> fractions
    [0.0, 0.25, 0.5, 0.75]
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def track_progress[T](items: Collection[T]) -> Iterator[T]:
    """Yield ``items``, and report the completed fraction to the current watcher before each."""
    watcher = _watcher.get()
    for index, item in enumerate(items):
        if watcher:
            watcher(index / len(items))
        yield item
