"""Release the results of an upload once no connected session holds that upload.

The server's one maintenance thread does this, and also trims the cache and the read workers.
"""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from weakref import WeakKeyDictionary

import streamlit as st
from streamlit.runtime import Runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from finml_app.runtime.cache import CACHE
from finml_app.runtime.call_log import UploadKey
from finml_app.runtime.isolation import WORKERS
from finml_app.state.session import SessionData

GRACE_SECONDS = 60.0  # outlasts a page reload or a dropped connection
_INTERVAL_SECONDS = 5.0
_SPARE_WORKER_SECONDS, _MAX_SESSIONS_WITH_SPARE_WORKER = 300.0, 8


@dataclass
class _Session:
    is_connected: Callable[[], bool]
    has_browser: bool
    last_run_at: float = field(default_factory=time.monotonic)
    last_connected_at: float = field(default_factory=time.monotonic)


_sessions: WeakKeyDictionary[SessionData, _Session] = WeakKeyDictionary()
_last_referenced_at: dict[UploadKey, float] = {}
_lock = threading.Lock()


def track_session(session_data: SessionData) -> None:
    """Record that the current session, which owns ``session_data``, has run a page."""
    context = get_script_run_ctx()
    if context is None or not Runtime.exists():
        return
    # Streamlit's public hook, a session-scoped ``on_release``, does not report a reconnection.
    is_connected = partial(Runtime.instance().is_active_session, context.session_id)
    with _lock:
        _sessions[session_data] = _Session(is_connected, has_browser=bool(st.context.url))
        _start_maintenance_thread()


def release_unused_uploads() -> None:
    """Discard the results of uploads that no session has held for ``GRACE_SECONDS``."""
    now = time.monotonic()
    with _lock:
        for session_data, session in list(_sessions.items()):
            if session.is_connected():
                session.last_connected_at = now
                _last_referenced_at.update(
                    (upload.digests, now) for upload in session_data.list_uploads()
                )
            elif now - session.last_connected_at > _get_reconnect_timeout():
                # Streamlit frees an expired session only when another one disconnects.
                session_data.clear()
                del _sessions[session_data]
        for key in CACHE.list_upload_keys():
            _last_referenced_at.setdefault(key, now)
        cutoff = now - GRACE_SECONDS
        expired = {key for key, used_at in _last_referenced_at.items() if used_at < cutoff}
        for key in expired:
            del _last_referenced_at[key]
    if expired:
        CACHE.discard_uploads(expired)
        gc.collect()


def _get_reconnect_timeout() -> float:
    return st.get_option("server.disconnectedSessionTTL") + 2 * _INTERVAL_SECONDS


def _needs_spare_worker() -> bool:
    """A spare worker saves an upload a second, but is not worth its memory on a busy server."""
    cutoff = time.monotonic() - _SPARE_WORKER_SECONDS
    with _lock:
        sessions = [session for session in _sessions.values() if session.is_connected()]
    is_in_use = any(session.has_browser and session.last_run_at > cutoff for session in sessions)
    return is_in_use and len(sessions) <= _MAX_SESSIONS_WITH_SPARE_WORKER


@cache
def _start_maintenance_thread() -> None:
    def run_maintenance() -> None:
        while True:
            time.sleep(_INTERVAL_SECONDS)
            release_unused_uploads()
            CACHE.update_sizes()
            with suppress(OSError):  # the next read reports that no process can start
                WORKERS.trim_workers(keep_spare=_needs_spare_worker())

    threading.Thread(target=run_maintenance, name="finml-retention", daemon=True).start()
