"""Make imports, native thread pools and warning filters safe to use from several threads."""

import builtins
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_PACKAGES_WITH_IMPORT_CYCLES = frozenset({"scipy", "sklearn", "statsmodels"})
_IMPORT_LOCK = threading.RLock()


@cache
def serialize_library_imports() -> None:
    """Let one thread at a time import from SciPy, scikit-learn and statsmodels.

    Call it before starting threads that may import them. Their subpackages import each other, so
    two threads that start from different ones take Python's per-module locks in opposite orders,
    and one fails with ``_DeadlockError``. Importing them all at start-up would also prevent that,
    but would delay the first page by seconds.
    """
    builtin_import = builtins.__import__

    def import_with_lock(name: str, *args: Any, **kwargs: Any) -> Any:
        if name.partition(".")[0] not in _PACKAGES_WITH_IMPORT_CYCLES:
            return builtin_import(name, *args, **kwargs)
        with _IMPORT_LOCK:
            return builtin_import(name, *args, **kwargs)

    builtins.__import__ = import_with_lock


class _SharedContext:
    """A reference-counted context: the first thread enters it, and the last one exits it."""

    def __init__(self, make_context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._make_context, self._stack = make_context, ExitStack()
        self._lock, self._reference_count = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._reference_count:
                self._stack.enter_context(self._make_context())
            self._reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._stack.close()


@cache  # scanning the loaded libraries takes far longer than limiting them
def _find_blas_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # loads SciPy's BLAS

    return ThreadpoolController().select(user_api="blas")


@cache
def _find_openmp_pools() -> ThreadpoolController:
    import sklearn  # noqa: F401  # loads its OpenMP runtime

    return ThreadpoolController().select(user_api="openmp")


def _ignore_warnings() -> AbstractContextManager[Any]:
    # ``record`` also captures a warning that is raised while another thread resets the filters.
    return warnings.catch_warnings(record=True, action="ignore")


_BLAS_LIMIT = _SharedContext(lambda: _find_blas_pools().limit(limits=1))
_WARNING_FILTER = _SharedContext(_ignore_warnings)


def limit_blas_threads() -> AbstractContextManager[None]:
    """Limit BLAS to one thread, in the whole process, for the duration of the block.

    NumPy and SciPy each load a BLAS whose idle threads spin, so a loop that alternates between
    them, or several threads that call them, run many times slower without the limit.
    """
    return _BLAS_LIMIT


def limit_openmp_threads() -> AbstractContextManager[Any]:
    """Limit scikit-learn's OpenMP loops to one thread, in the calling thread only."""
    return _find_openmp_pools().limit(limits=1)


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignore warnings and floating-point errors, for a caller that validates the results itself.

    Unless Python runs with ``-X context_aware_warnings``, the filters belong to the process. They
    are then restored when the last thread leaves, and other threads' warnings are ignored too.
    """
    is_context_aware = getattr(sys.flags, "context_aware_warnings", False)
    with _ignore_warnings() if is_context_aware else _WARNING_FILTER, np.errstate(all="ignore"):
        yield
