"""The server-wide cache of results, bounded in bytes and in time.

``st.cache_data`` hashes only a sample of a large input, so it can return a stale result. The keys
here are digests of every input (see ``call_log``), so a session receives only results of data
that it holds itself.
"""

import gc
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from types import FunctionType, MethodType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from cachetools import TTLCache
from plotly.basedatatypes import BaseFigure

from finml_app.runtime.call_log import UploadKey

_TTL_SECONDS = 3600
_BASE_BUDGET_BYTES = 80 * 2**20
_SHARED_BUDGET_BYTES = 80 * 2**20
_BUDGET_PER_LARGEST_VALUE = 8
_LARGE_VALUE_TTL_SECONDS = 600
_OBJECT_ELEMENT_BYTES = 64


@dataclass(frozen=True, eq=False)
class _Entry:
    value: Any
    byte_count: int
    input_ids: frozenset[int]
    session_id: int | None  # None once a second session has used the value


class ResultCache:
    """A thread-safe LRU cache whose values expire an hour after their last use.

    The budget is 80 MB, or eight times the largest recently used value, up to ``max_bytes``.
    A page on a large data set then keeps all its results, and a server on small data stays small.
    An evicted value that several sessions have used moves to a second LRU cache of 80 MB, so that
    a few users with their own data do not evict the views that a whole class opens.
    """

    def __init__(self, max_bytes: int, *, timer: Callable[[], float] = time.monotonic) -> None:
        # A value larger than ``max_bytes`` stays until the next insertion, since its page needs it.
        self._entries: TTLCache[str, _Entry] = TTLCache(
            max_bytes, _TTL_SECONDS, timer, lambda entry: min(entry.byte_count, max_bytes)
        )
        self._shared_entries: TTLCache[str, _Entry] = TTLCache(
            min(max_bytes, _SHARED_BUDGET_BYTES), _TTL_SECONDS, timer, attrgetter("byte_count")
        )
        self._large_sizes: TTLCache[str, int] = TTLCache(
            sys.maxsize, _LARGE_VALUE_TTL_SECONDS, timer
        )
        self._keys_by_upload: defaultdict[UploadKey, set[str]] = defaultdict(set)
        self._keys_to_measure: set[str] = set()
        self._key_locks: WeakValueDictionary[str, Any] = WeakValueDictionary()
        self._lock = threading.Lock()

    def __contains__(self, key: str) -> bool:
        with self._lock:
            return key in self._entries or key in self._shared_entries

    @property
    def byte_count(self) -> int:
        with self._lock:
            return int(self._entries.currsize + self._shared_entries.currsize)

    def get_or_compute[T](
        self,
        key: str,
        compute: Callable[[], T],
        *,
        session_id: int = 0,
        input_ids: frozenset[int] = frozenset(),
        upload_keys: Iterable[UploadKey] = (),
    ) -> T:
        """Return the value under ``key``. Threads that miss at the same time compute it once.

        Parameters
        ----------
        session_id
            Identifies the session that requests the value.
        input_ids
            The ``id`` of each object that the value may refer to, but that has its own entry.
        upload_keys
            The uploads from which the value is derived, for ``discard_uploads``.
        """
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.RLock())
        with key_lock:
            with self._lock:
                entry = self._entries.get(key) or self._shared_entries.get(key)
            if entry is None:
                value = compute()
                byte_count = estimate_size(value, excluded_ids=input_ids)
                entry = _Entry(value, byte_count, input_ids, session_id)
            elif entry.session_id not in {session_id, None}:
                entry = replace(entry, session_id=None)
            with self._lock:
                self._store_entry(key, entry)  # on a hit, this restarts the time to live
                for upload_key in upload_keys:
                    self._keys_by_upload[upload_key].add(key)
                if not isinstance(entry.value, BaseFigure):
                    self._keys_to_measure.add(key)
        return entry.value

    def update_sizes(self) -> None:
        """Drop expired values, and measure recently used ones, whose lazy attributes add bytes."""
        with self._lock:
            self._entries.expire()
            self._shared_entries.expire()
            entries = {key: self._entries.get(key) for key in self._keys_to_measure}
            self._keys_to_measure.clear()
        for key, entry in entries.items():
            if entry is not None:
                byte_count = estimate_size(entry.value, excluded_ids=entry.input_ids)
                with self._lock:
                    if self._entries.get(key) is entry:
                        self._store_entry(key, replace(entry, byte_count=byte_count))

    def list_upload_keys(self) -> set[UploadKey]:
        with self._lock:
            return set(self._keys_by_upload)

    def discard_uploads(self, upload_keys: Iterable[UploadKey]) -> None:
        """Remove every value that is derived from one of ``upload_keys``."""
        with self._lock:
            for upload_key in upload_keys:
                for key in self._keys_by_upload.pop(upload_key, ()):
                    for cache in (self._entries, self._shared_entries, self._large_sizes):
                        cache.pop(key, None)

    def _store_entry(self, key: str, entry: _Entry) -> None:
        self._entries[key] = entry
        self._shared_entries.pop(key, None)
        if _BUDGET_PER_LARGEST_VALUE * entry.byte_count > _BASE_BUDGET_BYTES:
            self._large_sizes[key] = entry.byte_count
        largest_size = max((self._large_sizes.get(key, 0) for key in self._large_sizes), default=0)
        budget = max(_BASE_BUDGET_BYTES, _BUDGET_PER_LARGEST_VALUE * largest_size)
        while self._entries.currsize > budget:
            key, entry = self._entries.popitem()
            if entry.session_id is None and entry.byte_count <= self._shared_entries.maxsize:
                self._shared_entries[key] = entry


def estimate_size(value: Any, *, excluded_ids: Iterable[int] = ()) -> int:
    """Estimate the bytes that ``value`` keeps alive, without the objects in ``excluded_ids``."""
    visited: dict[int, Any] = dict.fromkeys(excluded_ids)  # holds temporaries, so ids stay unique
    byte_count, stack = 0, [value]
    while stack:
        item = stack.pop()
        if id(item) in visited or isinstance(item, type | ModuleType):
            continue
        visited[id(item)] = item
        if isinstance(item, pd.DataFrame | pd.Series | pd.Index):
            byte_count += _measure_pandas(item)
        elif isinstance(item, np.ndarray) and not isinstance(item.base, np.ndarray):
            byte_count += item.size * _OBJECT_ELEMENT_BYTES if item.dtype == object else item.nbytes
        else:
            byte_count += sys.getsizeof(item)
            stack += _list_referents(item)
    return byte_count


def _list_referents(value: Any) -> list[Any]:
    match value:
        case dict():
            return list(value.values())
        case list() | tuple():
            return list(value)
        case np.ndarray():
            return [value.base]
        case partial():
            return [value.func, value.args, value.keywords]
        case FunctionType():
            return gc.get_referents(*value.__closure__ or ())
        case MethodType():
            return [value.__self__]
        case BaseFigure():
            return [value.to_dict()]
    if hasattr(value, "__dict__"):
        return [vars(value)]
    # A compiled scikit-learn tree exposes its nodes only through its pickled state.
    return [value.__getstate__()] if hasattr(value, "node_count") else []


def _measure_pandas(value: pd.DataFrame | pd.Series | pd.Index) -> int:
    # ``memory_usage`` visits each column, which on a wide frame takes longer than most analyses.
    if isinstance(value, pd.DataFrame) and all(dtype.kind in "fiub" for dtype in set(value.dtypes)):
        return len(value) * sum(dtype.itemsize for dtype in value.dtypes) + value.index.nbytes
    return int(np.sum(value.memory_usage(deep=True)))


CACHE = ResultCache(int(os.environ.get("FINML_CACHE_MB", "1700")) * 2**20)
