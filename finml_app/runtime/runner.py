"""Run a page's calls through the cache and the job queue, and record them in its call log."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from finml_app.runtime.cache import CACHE
from finml_app.runtime.call_log import Call, CallLog
from finml_app.runtime.isolation import WORKERS
from finml_app.runtime.jobs import LONG_JOB_SECONDS, QUEUE, Job, Priority
from finml_core.formatting import format_count

_POLL_SECONDS = 0.2
_LONG_WAIT_SECONDS = 2.0
_SESSION_IDS = itertools.count()


@dataclass(frozen=True)
class ReadCall(Call):
    """A call that parses ``byte_count`` bytes of a user's files, and so runs in a child process."""

    file_label: str
    byte_count: int

    def __call__(self) -> Any:
        call = partial(self.function, *self.args, **self.kwargs)
        return WORKERS.run_call(call, file_label=self.file_label, byte_count=self.byte_count)


class Runner:
    """Runs calls for one run of a page. ``status`` is the placeholder for its spinner."""

    def __init__(self, status: DeltaGenerator) -> None:
        self.call_log = CallLog()
        self.status = status
        self.priority = Priority.CHART  # of the jobs that ``run_queued`` submits
        self.on_long_wait: Callable[[], None] | None = None
        self._session_id = st.session_state.setdefault("session_id", next(_SESSION_IDS))
        self._prefetched_jobs: list[Job] = []

    def run[**P, T](
        self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call the core, and log the call as the statement ``name = function(...)``."""
        value = self.compute_cached(function, *args, **kwargs)
        self.call_log.record_call(name, Call(function, args, kwargs), value)
        return value

    def run_queued[**P, T](
        self, label: str, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like ``run``, but in the job queue, with a progress bar that shows ``label``."""
        return self._run_in_queue(
            label, name, Call(function, args, kwargs), st.empty(), self.priority
        )

    def run_fit[**P, T](
        self,
        label: str,
        expected_seconds: float,
        name: str,
        function: Callable[P, T],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Like ``run_queued``, in the pool for long jobs if ``expected_seconds`` calls for it."""
        priority = Priority.FIT if expected_seconds > LONG_JOB_SECONDS else self.priority
        return self._run_in_queue(label, name, Call(function, args, kwargs), st.empty(), priority)

    def run_read(self, name: str, call: ReadCall) -> Any:
        """Like ``run_queued``, with the progress bar in ``status``."""
        return self._run_in_queue("Reading", name, call, self.status, Priority.CHART)

    def prefetch[**P](
        self, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Queue a call that ``run_queued`` will soon request, so that it overlaps other work."""
        key, get_value = self._bind_cache(Call(function, args, kwargs))
        if key not in CACHE:
            self._prefetched_jobs.append(QUEUE.submit_job(key, get_value, Priority.DETAIL))

    def make_key[**P](
        self, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs
    ) -> str:
        """Return the digest of a call and of everything from which its arguments derive."""
        return self.call_log.make_key(Call(function, args, kwargs))

    def is_cached[**P](
        self, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs
    ) -> bool:
        return self.make_key(function, *args, **kwargs) in CACHE

    def compute_cached[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like ``run``, but not logged: for figures and whatever else only presents a result."""
        key, get_value = self._bind_cache(Call(function, args, kwargs))
        with nullcontext() if key in CACHE else self.status.spinner("Working…"):
            return get_value()

    def _prepare_to_wait(self, label: str, call: Call) -> None:
        """A hook that is called before this thread waits for ``call``."""

    def _run_in_queue(
        self, label: str, name: str, call: Call, slot: DeltaGenerator, priority: Priority
    ) -> Any:
        # Callers allocate ``slot`` on a cache hit too, so that later elements keep their index.
        key, get_value = self._bind_cache(call)
        if key in CACHE:
            value = get_value()
        else:
            self._prepare_to_wait(label, call)
            submit_job = partial(QUEUE.submit_job, key, get_value, priority)
            value = self._wait_for_result(submit_job, label, slot)
        self.call_log.record_call(name, call, value)
        return value

    def _bind_cache(self, call: Call) -> tuple[str, Callable[[], Any]]:
        """Return the key of ``call`` and its cache lookup, which needs no session to run."""
        key = self.call_log.make_key(call)
        return key, partial(
            CACHE.get_or_compute,
            key,
            call,
            session_id=self._session_id,
            input_ids=self.call_log.get_value_ids(),
            upload_keys=self.call_log.get_upload_keys(key),
        )

    def _wait_for_result(
        self, submit_job: Callable[[], Job], label: str, slot: DeltaGenerator
    ) -> Any:
        """Show a job's progress until it ends. Submit it again if it missed a heartbeat."""
        deadline = time.monotonic() + _LONG_WAIT_SECONDS
        try:
            while True:
                job = submit_job()
                while not (job.future.cancelled() or wait([job.future], _POLL_SECONDS).done):
                    for pending_job in (job, *self._prefetched_jobs):
                        pending_job.record_heartbeat()
                    if self.on_long_wait and time.monotonic() > deadline:
                        self.on_long_wait()
                    # Each update also lets Streamlit interrupt this run when a widget changes.
                    slot.progress(job.progress, _format_status(job, label))
                with suppress(CancelledError):
                    return job.future.result()
        finally:
            slot.empty()


def _format_status(job: Job, label: str) -> str:
    if job.future.running():
        return f"{label}…"
    return f"{label}: in the queue, behind {format_count(QUEUE.count_jobs_ahead(job), 'other job')}"
