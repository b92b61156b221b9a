import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from sklearn.tree import DecisionTreeRegressor

from finml_app.runtime.cache import ResultCache, estimate_size

MEGABYTE = 2**20


def store_array(cache, key, megabytes=1, **options):
    # ``np.empty`` reserves addresses without touching the memory.
    return cache.get_or_compute(key, partial(np.empty, megabytes * MEGABYTE, np.uint8), **options)


@pytest.fixture
def clock():
    return SimpleNamespace(seconds=0)


@pytest.fixture
def cache(clock):
    return ResultCache(3000 * MEGABYTE, timer=lambda: clock.seconds)


def test_least_recently_used_value_is_evicted_at_max_bytes():
    cache = ResultCache(int(2.5 * MEGABYTE))
    for key in "abac":
        cache.get_or_compute(key, lambda: pd.DataFrame(np.zeros((MEGABYTE // 8, 1))))
    assert [key in cache for key in "abc"] == [True, False, True]
    assert 2 * MEGABYTE <= cache.byte_count <= 2.5 * MEGABYTE


def test_value_above_max_bytes_stays_until_the_next_insertion():
    cache = ResultCache(MEGABYTE)
    assert store_array(cache, "large", 2) is store_array(cache, "large", 2)
    cache.get_or_compute("small", list)
    assert "large" not in cache


def test_small_values_stay_within_the_base_budget(cache):
    for index in range(100):
        store_array(cache, str(index))
    assert cache.byte_count == 80 * MEGABYTE


def test_a_value_that_two_sessions_use_outlives_values_that_one_uses(cache):
    shared = store_array(cache, "shared", session_id=1, upload_keys=[("digest",)])
    for key, session_id in (("shared", 2), ("private", 1), ("private", 1)):
        store_array(cache, key, session_id=session_id)
    for index in range(200):
        store_array(cache, str(index), session_id=3)
    assert "private" not in cache
    assert cache.byte_count == 81 * MEGABYTE
    assert store_array(cache, "shared", session_id=4) is shared
    for index in range(200):
        store_array(cache, str(index), session_id=3)
    assert "shared" in cache
    cache.discard_uploads([("digest",)])
    assert "shared" not in cache


def test_budget_grows_only_while_large_values_are_in_use(cache, clock):
    for key in "abc":
        store_array(cache, key, 100)
    assert cache.byte_count == 300 * MEGABYTE
    clock.seconds = 601
    cache.get_or_compute("small", list)
    assert cache.byte_count < MEGABYTE


def test_value_expires_an_hour_after_its_last_use(cache, clock):
    value = store_array(cache, "a")
    for clock.seconds in (3000, 6000):
        assert store_array(cache, "a") is value
    clock.seconds += 3601
    assert "a" not in cache
    assert cache.byte_count == 0


def test_concurrent_misses_compute_once(cache):
    calls = []
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(cache.get_or_compute, "key", lambda: calls.append(time.sleep(0.05)))
    assert len(calls) == 1


def test_input_that_results_share_is_counted_once(cache):
    array = store_array(cache, "input")
    for key in "abc":
        cache.get_or_compute(key, lambda: {"input": array}, input_ids=frozenset([id(array)]))
    assert cache.byte_count == pytest.approx(MEGABYTE, rel=0.01)


def test_discarding_an_upload_removes_only_its_results(cache):
    store_array(cache, "a", upload_keys=[("first",)])
    store_array(cache, "b", upload_keys=[("first",), ("second",)])
    store_array(cache, "c", upload_keys=[("second",)])
    cache.discard_uploads([("first",)])
    assert [key in cache for key in "abc"] == [False, False, True]
    assert cache.list_upload_keys() == {("second",)}


def test_update_sizes_counts_lazy_attributes():
    cache = ResultCache(10**6)
    cache.get_or_compute("old", lambda: np.zeros(75_000))
    cache.update_sizes()
    cache.get_or_compute("lazy", SimpleNamespace).distances = np.zeros(75_000)
    cache.update_sizes()
    assert "old" not in cache
    assert cache.byte_count == pytest.approx(600_000, rel=0.01)


def test_size_counts_the_base_of_several_views_once():
    array = np.zeros(100_000)
    assert estimate_size([array[:10], array[10:]]) == pytest.approx(array.nbytes, rel=0.01)


def test_size_counts_the_variables_of_a_closure():
    array = np.zeros(100_000)
    assert estimate_size(lambda: array) == pytest.approx(array.nbytes, rel=0.01)


def test_size_counts_the_data_of_a_figure():
    values = np.random.default_rng(0).normal(size=100_000)
    assert 1 <= estimate_size(go.Figure(go.Scatter(y=values))) / values.nbytes < 1.5


def test_size_counts_a_fitted_tree_behind_a_callable():
    x = np.arange(5000.0)
    tree = DecisionTreeRegressor().fit(x[:, None], x)
    node_bytes = 64  # of scikit-learn's Node struct
    assert estimate_size(partial(tree.predict)) > node_bytes * tree.tree_.node_count
