import os
import socket
import sys
import time
from collections import Counter
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.models.fit import fit_models
from finml_core.models.parallel import SCHEDULER_VARIABLE, map_parallel

pytestmark = pytest.mark.skipif(
    not find_spec("distributed") and not os.environ.get("CI"), reason="Dask is not installed"
)


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    # Even with no dashboard, the scheduler serves health pages, by default on every interface.
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": loopback}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as local_cluster,
        Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.setenv(SCHEDULER_VARIABLE, cluster.scheduler.address)
    return cluster


@pytest.fixture(scope="module")
def task():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("aby"))
    return fm.table_task(frame.assign(y=frame.y + frame.a), "y")


def count_jobs_by_worker(stream):
    return Counter(record["worker"] for record in stream.data if "finml_job" in record["key"])


@pytest.mark.slow
@pytest.mark.parametrize("search", ["none", "random"])
def test_a_cluster_gives_the_local_results(client, task, search, monkeypatch):
    from distributed import get_task_stream

    keys = ["ridge", "tree"]
    with get_task_stream(client) as stream:
        remote_fits = fit_models(task, keys, search=search)
    job_counts = count_jobs_by_worker(stream)
    assert job_counts.total() >= len(keys) * len(task.folds)
    assert search == "random" or len(job_counts) == 2
    monkeypatch.delenv(SCHEDULER_VARIABLE)
    for remote, local in zip(remote_fits, fit_models(task, keys, search=search), strict=True):
        assert remote.failure is None
        np.testing.assert_array_equal(remote.predictions, local.predictions)
        assert remote.fitted_params == local.fitted_params
    if search != "none":
        pd.testing.assert_frame_equal(remote.trials, local.trials)


def test_each_worker_holds_one_copy_of_the_data(client):
    seen = []

    def run_job(index, check_cancelled):
        seen.append(index)
        return os.getpid(), len(seen)

    results = pd.DataFrame(map_parallel(run_job, 12), columns=["process", "seen"])
    assert not seen
    assert results.groupby("process")["seen"].diff().dropna().size >= 10
    assert not results.duplicated().any()


def test_stopping_frees_the_workers(client):
    def run_job(index, check_cancelled):
        for _ in range(600 * bool(index)):
            check_cancelled()
            time.sleep(0.05)

    def raise_interrupt(share):
        if share:
            raise KeyboardInterrupt

    with fm.watch(raise_interrupt), pytest.raises(KeyboardInterrupt):
        map_parallel(run_job, 6)
    for worker in client.nthreads():
        assert client.submit(abs, -1, workers=[worker], pure=False).result(timeout=15) == 1


def test_a_worker_that_lacks_a_package_is_explained(client):
    class Unimportable:
        def __reduce__(self):
            return import_module, ("a_package_that_is_missing",)

    with pytest.raises(fm.InputError, match=r"a_package_that_is_missing.*same version"):
        map_parallel(Unimportable(), 2)


def test_no_scheduler_and_no_dask_are_explained(task, monkeypatch):
    monkeypatch.setattr("finml_core.models.parallel._CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(SCHEDULER_VARIABLE, f"tcp://127.0.0.1:{unused_socket.getsockname()[1]}")
        with pytest.raises(fm.InputError, match="No Dask scheduler answered"):
            fm.fit_model(task, "ridge")
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(fm.InputError, match="Dask is not installed"):
            fm.fit_model(task, "ridge")
