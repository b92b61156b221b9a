"""Run numbered jobs on the local cores through joblib, or on a Dask cluster."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from typing import Any

from finml_core.errors import InputError
from finml_core.formatting import quote_text
from finml_core.progress import track_progress

type JobFunction[T] = Callable[[int, Callable[[], None]], T]

SCHEDULER_VARIABLE = "FINML_DASK_SCHEDULER"
_CONNECT_TIMEOUT_SECONDS = 3.0
_POLL_INTERVAL_SECONDS = 0.25


def map_parallel[T](function: JobFunction[T], count: int, *, is_serial: bool = False) -> list[T]:
    """Return ``function(index, check_cancelled)`` for each index below ``count``.

    ``check_cancelled()`` raises ``CancelledError`` once the caller has stopped waiting. Jobs go to
    the Dask scheduler named by ``FINML_DASK_SCHEDULER``, if it is set. Otherwise they run in
    threads, one at a time if ``is_serial``.
    """
    if count and (scheduler_url := os.environ.get(SCHEDULER_VARIABLE, "").strip()):
        return _map_on_cluster(scheduler_url, function, count)
    return _map_with_joblib(function, count, n_jobs=1 if is_serial else -1)


class _CancellationToken(threading.Event):
    """Cancels jobs in this process. A copy sent to a joblib worker process is never set."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _CancellationToken, ()

    def check_cancelled(self) -> None:
        if self.is_set():
            raise CancelledError


def _map_with_joblib[T](function: JobFunction[T], count: int, n_jobs: int) -> list[T]:
    from joblib import Parallel, delayed

    token = _CancellationToken()
    generator = Parallel(n_jobs, prefer="threads", batch_size=1, return_as="generator")(
        delayed(function)(index, token.check_cancelled) for index in range(count)
    )
    try:
        results = [next(generator) for _ in track_progress(range(count))]
        next(generator, None)
    except BaseException as error:
        generator.throw(error)  # drops the pending jobs without a warning, and re-raises
    finally:
        token.set()
    return results


def _map_on_cluster[T](scheduler_url: str, function: JobFunction[T], count: int) -> list[T]:
    """Use Dask's futures, because joblib's Dask backend hangs when a worker dies."""
    # Closing the client cancels its pending jobs and frees its data on the cluster.
    with closing(_connect_to_scheduler(scheduler_url)) as client:
        import cloudpickle
        from distributed import Event

        # Dask cannot interrupt a running job, so jobs poll this event. It is set while they may
        # continue, because the scheduler deletes only cleared events.
        is_active = Event(client=client)
        try:
            with _translate_cluster_errors():
                if not any(client.nthreads().values()):
                    raise InputError(
                        f"The Dask scheduler at {quote_text(scheduler_url)} has no workers. "
                        f"Start one with `dask worker`, or unset {SCHEDULER_VARIABLE}."
                    )
                is_active.set()
                # `function` holds the data, so send it once. Unpickling it in a task turns a
                # missing package on a worker into an ordinary error.
                payload = client.scatter(cloudpickle.dumps(function), hash=False)
                shared = client.submit(pickle.loads, payload, key=f"finml-data-{payload.key}")
                # Results are read in order, so earlier jobs get a higher priority.
                futures = [
                    client.submit(run_finml_job, shared, index, is_active.name, priority=-index)
                    for index in range(count)
                ]
            results = []
            for future in track_progress(futures):
                with _translate_cluster_errors():
                    results.append(future.result())
            return results
        finally:
            if client.status == "running":
                with suppress(OSError):
                    is_active.clear()


def run_finml_job[T](function: JobFunction[T], index: int, event_name: str) -> T:
    """Run one job on a Dask worker. Dask's dashboard lists the tasks under this name."""
    from distributed import Event

    next_poll = time.monotonic() + _POLL_INTERVAL_SECONDS

    def check_cancelled() -> None:
        nonlocal next_poll
        if time.monotonic() >= next_poll:
            if not Event(event_name).is_set():
                raise CancelledError
            next_poll = time.monotonic() + _POLL_INTERVAL_SECONDS

    return function(index, check_cancelled)


def _connect_to_scheduler(scheduler_url: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            f"{SCHEDULER_VARIABLE} is set, but Dask is not installed. "
            'Unset it, or add Dask with: pip install "dask[distributed]"'
        ) from error
    try:
        return Client(scheduler_url, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answered at {quote_text(scheduler_url)}. Set {SCHEDULER_VARIABLE} "
            "to a running one's address, as tcp://host:port, or unset it to fit on this machine."
        ) from error


@contextmanager
def _translate_cluster_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The Dask cluster could not finish: {quote_text(repr(error), max_length=200)}. Its "
            "scheduler and workers must stay up, and have the same version of this package as "
            "this machine."
        ) from error
