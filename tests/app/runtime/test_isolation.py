"""A read that hangs, aborts or exhausts memory fails alone."""

import os
import re
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import psutil
import pytest

import finml_core as fm
from finml_app.runtime import isolation
from finml_app.runtime.isolation import ReadAbortedError, WorkerPool


@pytest.fixture(scope="module")
def pool():
    pool = WorkerPool()
    yield pool
    pool.stop_workers()


def run_call(pool, function, *args):
    return pool.run_call(partial(function, *args), file_label="a.csv", byte_count=0)


def test_an_ambiguous_error_keeps_its_answers_and_the_worker(pool):
    content = b"Date,A\n01/02/2024,1.5\n02/02/2024,1.6\n05/02/2024,1.7\n"
    process_id = run_call(pool, os.getpid)
    with pytest.raises(fm.AmbiguousError) as expected:
        fm.read_data(content)
    with pytest.raises(fm.AmbiguousError) as actual:
        run_call(pool, fm.read_data, content)
    assert (str(actual.value), vars(actual.value)) == (str(expected.value), vars(expected.value))
    assert run_call(pool, os.getpid) == process_id != os.getpid()


def test_output_of_a_reader_does_not_corrupt_its_result(pool):
    assert run_call(pool, os.write, 1, b"text") == 4


def test_simultaneous_quick_reads_share_one_worker(pool):
    run_call(pool, os.getpid)
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: run_call(pool, os.getpid), range(12)))) == 1


def test_a_running_worker_follows_the_size_limit(pool, monkeypatch):
    run_call(pool, os.getpid)
    monkeypatch.setenv("FINML_MAX_MB", "1")
    with pytest.raises(fm.InputError, match="more than 1 MB"):
        run_call(pool, fm.read_data, bytes(2**21))


def test_a_hang_that_holds_the_gil_times_out(pool, monkeypatch):
    process_id = run_call(pool, os.getpid)
    monkeypatch.setattr(isolation, "_BASE_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(ReadAbortedError, match=r"a\.csv took more than"):
        run_call(pool, re.match, "(a+)+$", "a" * 60 + "b")
    assert not psutil.pid_exists(process_id)


@pytest.mark.slow
def test_a_worker_that_dies_is_replaced(pool):
    with pytest.raises(ReadAbortedError, match="crashed"):
        run_call(pool, os._exit, 134)
    assert run_call(pool, abs, -1) == 1


@pytest.mark.slow
def test_a_worker_past_its_memory_limit_is_killed(pool, monkeypatch):
    resident_bytes = psutil.Process(run_call(pool, os.getpid)).memory_info().rss
    monkeypatch.setattr(isolation, "compute_memory_limit", lambda: resident_bytes + 2**25)
    with pytest.raises(ReadAbortedError, match="MB of memory"):
        run_call(pool, sorted, range(30_000_000))


@pytest.mark.slow
def test_cancelling_the_job_kills_the_worker(pool):
    def cancel_job(share_done):
        raise CancelledError

    process_id = run_call(pool, os.getpid)
    with pytest.raises(CancelledError), fm.watch(cancel_job):
        run_call(pool, time.sleep, 60)
    assert not psutil.pid_exists(process_id)


@pytest.mark.slow
def test_an_idle_worker_exits(pool, monkeypatch):
    process_id = run_call(pool, os.getpid)
    pool.trim_workers(keep_spare=False)
    assert psutil.pid_exists(process_id)
    monkeypatch.setattr(isolation, "_IDLE_TIMEOUT_SECONDS", -1)
    pool.trim_workers(keep_spare=False)
    assert not psutil.pid_exists(process_id)
