"""Peak resident memory of a process and its children, in MB.

It is sampled, because the peak that the operating system records cannot be reset.
"""

import ctypes
import gc
from contextlib import suppress
from threading import Event, Thread
from typing import Self

import psutil

_SAMPLES_PER_PROCESS_SCAN = 50  # listing processes is slow enough to affect a timing


def release_memory() -> None:
    """Return freed memory to the system, so that reusing it shows as an increase."""
    gc.collect()
    with suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


def find_server_process(url: str) -> psutil.Process:
    """Return the child process that serves ``url``."""
    port = url.rsplit(":", 1)[1]
    return next(child for child in psutil.Process().children() if port in child.cmdline())


class PeakMemory:
    """A context manager that samples memory. Shared pages count once for each process."""

    def __init__(self, process: psutil.Process, *, interval_seconds: float = 0.01) -> None:
        self.process, self._interval_seconds = process, interval_seconds
        self.start_mb = self.current_mb = self.peak_mb = 0.0
        self._children: list[psutil.Process] = []
        self._sample_count = 0
        self._stop_event, self._thread = Event(), Thread(target=self._sample_until_stopped)

    def __enter__(self) -> Self:
        self._record_sample()
        self.start_mb = self.current_mb
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._record_sample()

    def reset_peak(self) -> float:
        """Return the peak since the last reset."""
        peak_mb, self.peak_mb = self.peak_mb, self.current_mb
        return peak_mb

    def list_processes(self) -> list[psutil.Process]:
        """Return the processes whose memory counts in the next sample."""
        if self._sample_count % _SAMPLES_PER_PROCESS_SCAN == 0:
            self._children = self.process.children(recursive=True)
        return [self.process, *self._children]

    def _sample_until_stopped(self) -> None:
        while not self._stop_event.wait(self._interval_seconds):
            self._record_sample()

    def _record_sample(self) -> None:
        with suppress(psutil.Error):
            self.current_mb = sum(map(get_resident_mb, self.list_processes()))
        self.peak_mb = max(self.peak_mb, self.current_mb)
        self._sample_count += 1


def get_resident_mb(process: psutil.Process) -> float:
    """Return the resident memory of ``process``, or zero if it has exited."""
    try:
        return process.memory_info().rss / 1e6
    except psutil.Error:
        return 0.0
