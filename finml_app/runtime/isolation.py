"""Run a reader in a child process, so that a hang, an abort or a memory spike fails alone.

``multiprocessing`` is unsuitable: ``fork`` is unsafe in a threaded server, and its other start
methods import ``__main__``, which Streamlit replaces with the page's script.
"""

import atexit
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from finml_core.data.limits import get_limits
from finml_core.errors import InputError
from finml_core.progress import track_progress

_MEGABYTE = 2**20
_POLL_SECONDS = 0.02
_START_TIMEOUT_SECONDS = 120.0
_BASE_TIMEOUT_SECONDS, _TIMEOUT_SECONDS_PER_MEGABYTE, _MAX_TIMEOUT_SECONDS = 30.0, 4.0, 600.0
_BASE_MEMORY_MEGABYTES, _MEMORY_PER_ALLOWED_MEGABYTE = 400, 10
_MAX_REUSABLE_BYTES = 250 * _MEGABYTE  # a larger worker exits, which returns its memory
_IDLE_TIMEOUT_SECONDS, _READ_LOCK_TIMEOUT_SECONDS = 60.0, 5.0
_log = logging.getLogger(__name__)


class ReadAbortedError(InputError):
    """A read timed out, exceeded its memory limit or crashed."""


class _Worker:
    """One child process, which runs one call at a time."""

    def __init__(self) -> None:
        directories = [*sys.path, str(Path(__file__).parents[2])]
        import_path = os.pathsep.join(str(Path(directory).absolute()) for directory in directories)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "finml_app.runtime.read_worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": import_path, "OPENBLAS_NUM_THREADS": "1"},
        )
        # Known once it has started. In a Windows venv, ``_process`` is only a launcher.
        self._interpreter: psutil.Process | None = None
        self.last_used_at: float | None = None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def get_resident_bytes(self) -> int:
        with suppress(psutil.Error):
            return self._interpreter.memory_info().rss if self._interpreter else 0
        return 0

    def stop_process(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def run_call(
        self, call: Callable[[], Any], timeout_seconds: float, max_bytes: int
    ) -> tuple[str, Any]:
        """Return the worker's (status, value), or the status "timeout", "memory" or "crash"."""
        if self._interpreter is None:
            status, process_id = self._send_request(None, _START_TIMEOUT_SECONDS, max_bytes)
            if status != "received":
                return status, process_id
            self._interpreter = psutil.Process(process_id)
        request = call, get_limits().megabytes, timeout_seconds
        status, response = self._send_request(request, timeout_seconds, max_bytes)
        self.last_used_at = time.monotonic()
        return response if status == "received" else (status, response)

    def _send_request(
        self, request: Any, timeout_seconds: float, max_bytes: int
    ) -> tuple[str, Any]:
        outcomes: list[tuple[str, Any]] = []
        requests, responses = self._process.stdin, self._process.stdout
        assert requests and responses

        def send_and_receive() -> None:
            # Protocol 5 streams each array between the pipe and its own buffer, with no copy.
            try:
                if request is not None:
                    pickle.dump(request, requests, pickle.HIGHEST_PROTOCOL)
                    requests.flush()
                outcomes.append(("received", pickle.load(responses)))
            except MemoryError:
                outcomes.append(("memory", None))
            except Exception as error:
                outcomes.append(("crash", repr(error)))

        thread = threading.Thread(target=send_and_receive, name="finml-read", daemon=True)
        thread.start()
        deadline = time.monotonic() + timeout_seconds
        # ``track_progress`` raises ``CancelledError`` once no session waits for the job.
        for _ in track_progress(range(sys.maxsize)):
            thread.join(_POLL_SECONDS)
            if outcomes:
                return outcomes.pop()
            if self.get_resident_bytes() > max_bytes:
                return "memory", None
            if time.monotonic() > deadline:
                break
        return "timeout", None


class WorkerPool:
    """Workers start on demand, and are reused while they stay small. Jobs bound their number.

    A worker takes a second and 130 MB to start, and most reads take less. So a read first waits
    for the one before it, and starts another worker only if that one is slow.
    """

    def __init__(self) -> None:
        self._idle_workers: list[_Worker] = []
        self._lock, self._read_lock = threading.Lock(), threading.Lock()

    def run_call[T](self, call: Callable[[], T], *, file_label: str, byte_count: int) -> T:
        """Run the picklable ``call``, which reads ``byte_count`` bytes, in a worker.

        Raises
        ------
        InputError
            As ``call`` raised it.
        ReadAbortedError
            For any other failure. The message names ``file_label``.
        """
        timeout_seconds, max_bytes = compute_timeout(byte_count), compute_memory_limit()
        has_lock = self._read_lock.acquire(timeout=_READ_LOCK_TIMEOUT_SECONDS)
        try:
            status, value = self._run_in_worker(call, timeout_seconds, max_bytes)
        except OSError as error:
            message = f"The server cannot start a process to read {file_label}: {error.strerror}."
            raise ReadAbortedError(message) from None
        finally:
            if has_lock:
                self._read_lock.release()
        if status == "result":
            return value
        if status == "error":
            raise value
        _log.warning("A read failed (%s): %s", status, value)
        cause = {
            "timeout": f"took more than {timeout_seconds:,.0f} seconds",
            "memory": f"needed more than {max_bytes // _MEGABYTE:,} MB of memory",
        }.get(status, "crashed the reader")
        raise ReadAbortedError(
            f"{file_label} {cause}, so reading was stopped. "
            "Save it again as CSV, with fewer rows or columns if it is large."
        )

    def trim_workers(self, *, keep_spare: bool) -> None:
        """Stop workers that are idle, and keep or start one unused worker if ``keep_spare``.

        A used worker is replaced too, since its memory may hold parts of a user's file.
        """
        cutoff = time.monotonic() - _IDLE_TIMEOUT_SECONDS
        with self._lock:
            for worker in list(self._idle_workers):
                used_at = worker.last_used_at
                if not keep_spare if used_at is None else used_at < cutoff:
                    self._idle_workers.remove(worker)
                    worker.stop_process()
            if keep_spare and not self._idle_workers:
                self._idle_workers.append(_Worker())

    def stop_workers(self) -> None:
        with self._lock:
            while self._idle_workers:
                self._idle_workers.pop().stop_process()

    def _run_in_worker(
        self, call: Callable[[], Any], timeout_seconds: float, max_bytes: int
    ) -> tuple[str, Any]:
        worker, status = self._acquire_worker(), "cancelled"
        try:
            status, value = worker.run_call(call, timeout_seconds, max_bytes)
        finally:
            if status in {"result", "error"} and worker.get_resident_bytes() < _MAX_REUSABLE_BYTES:
                with self._lock:
                    self._idle_workers.append(worker)
            else:
                worker.stop_process()
        return status, value

    def _acquire_worker(self) -> _Worker:
        with self._lock:
            while self._idle_workers:
                if (worker := self._idle_workers.pop()).is_alive():
                    return worker
                worker.stop_process()
        return _Worker()


def compute_timeout(byte_count: int) -> float:
    """Return the seconds that a read of ``byte_count`` bytes, possibly compressed, may take."""
    extra_seconds = _TIMEOUT_SECONDS_PER_MEGABYTE * byte_count / _MEGABYTE
    return min(_BASE_TIMEOUT_SECONDS + extra_seconds, _MAX_TIMEOUT_SECONDS)


def compute_memory_limit() -> int:
    """Return the resident bytes that a worker may reach, by ``FINML_MAX_MB`` and free memory."""
    base_bytes = _BASE_MEMORY_MEGABYTES * _MEGABYTE
    allowed_bytes = base_bytes + _MEMORY_PER_ALLOWED_MEGABYTE * get_limits().megabytes * _MEGABYTE
    return min(allowed_bytes, max(base_bytes, int(0.8 * psutil.virtual_memory().available)))


WORKERS = WorkerPool()
atexit.register(WORKERS.stop_workers)
