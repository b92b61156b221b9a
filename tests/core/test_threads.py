import subprocess
import sys
import threading
import warnings
from pathlib import Path

import pytest

from finml_core.threads import suppress_warnings

# Threads enter the libraries by different subpackages, at staggered times. Without
# ``serialize_library_imports``, most runs fail with ``_DeadlockError``.
COLD_START_PROGRAM = """
import random, sys, time
from concurrent.futures import ThreadPoolExecutor

import finml_core as fm
from finml_core.threads import serialize_library_imports

market = fm.simulate_market(6, 300)
assert not {"sklearn", "statsmodels", "scipy.stats"} & set(sys.modules)
statements = [
    "from scipy.cluster.hierarchy import linkage",
    "from scipy.linalg import eigh",
    "from scipy.optimize import brentq",
    "from scipy.signal import lfilter",
    "from scipy.sparse.linalg import eigsh",
    "from scipy.stats import norm",
    "from sklearn.cluster import KMeans",
    "from sklearn.covariance import ledoit_wolf",
    "from sklearn.ensemble import IsolationForest",
    "from sklearn.linear_model import Ridge",
    "from sklearn.metrics import roc_auc_score",
    "from statsmodels.tsa.stattools import adfuller",
    "fm.cluster_assets(market, 2, method='kmeans')",
    "fm.decompose_risk(market, estimator='ledoit_wolf')",
    "fm.kpss_test(market.frame.iloc[:, 0].to_numpy())",
    "fm.score_rows(market.returns().dropna().reset_index(drop=True), detector='lof')",
]
random.seed(int(sys.argv[1]))
delays = [0.2 * random.random() for _ in statements]

def run_statement(statement, delay):
    time.sleep(delay)
    exec(statement)

serialize_library_imports()
with ThreadPoolExecutor(len(statements)) as pool:
    list(pool.map(run_statement, statements, delays))
"""


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))])
def test_concurrent_cold_starts_succeed(seed):
    command = [sys.executable, "-c", COLD_START_PROGRAM, str(seed)]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)


def test_warnings_stay_suppressed_until_the_last_thread_leaves():
    has_entered, may_warn = threading.Event(), threading.Event()

    def warn_later():
        with suppress_warnings():
            has_entered.set()
            may_warn.wait(30)
            warnings.warn("suppressed", stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as records:
        thread = threading.Thread(target=warn_later)
        with suppress_warnings():
            thread.start()
            has_entered.wait(30)
        may_warn.set()
        thread.join()
        warnings.warn("shown", stacklevel=1)
    assert [str(record.message) for record in records] == ["shown"]


def test_warnings_stay_suppressed_when_a_library_resets_the_filters():
    with warnings.catch_warnings(record=True, action="always") as records, suppress_warnings():
        warnings.resetwarnings()
        warnings.warn("suppressed", stacklevel=1)
    assert not records
