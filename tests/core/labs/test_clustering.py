from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import cut_tree
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import finml_core as fm
from finml_core.labs.clustering import SHAPE, cluster_by_hand, trace_kmeans, worked_similarities


@cache
def cluster_five_seeds(shape):
    return [cluster_by_hand(shape=shape, seed=seed) for seed in range(15, 20)]  # the lab shows 15


def test_worked_similarity():
    by_hand = (4 / 8 + 4 / 8 + 8 / 10) / 3, (2 / 6 + 4 / 8 + 8 / 10) / 3
    assert worked_similarities() == pytest.approx(by_hand)
    assert worked_similarities() == pytest.approx((0.600, 0.5444), abs=5e-5)


def test_kmeans_with_an_empty_cluster():
    points = np.array([[0, 0], [2, 0], [10, 0]])
    run = trace_kmeans(points, np.array([[0, 0], [2, 0], [99, 0]]))
    assert run.sum_of_squares[1:].tolist() == [64, 32, 20, 2, 2]
    assert run.centers[-1, :, 0].tolist() == [1, 10, 99]
    assert [run.find_reassigned(step).sum() for step in range(6)] == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize("shape", SHAPE.options)
@pytest.mark.parametrize("start", ["kmeans", "crowded"])
def test_kmeans_only_descends_and_ends_where_scikit_learn_does(shape, start):
    result = cluster_five_seeds(shape)[0]
    run = result.runs[start]
    model = KMeans(len(run.centers[0]), init=run.centers[0], n_init=1, tol=0).fit(result.points)
    assert run.centers[-1] == pytest.approx(model.cluster_centers_)
    assert run.sum_of_squares[-1] == pytest.approx(model.inertia_)
    assert (np.diff(run.sum_of_squares[1:]) <= 0).all()


def test_only_the_crowded_initialization_ends_in_a_local_minimum():
    for result in cluster_five_seeds("blobs"):
        assert result.compute_similarity("kmeans") == 1
        assert result.runs["crowded"].sum_of_squares[-1] > 2 * result.min_sum_of_squares


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "centroid", "ward"])
def test_segment_lengths_equal_merge_heights(linkage):
    run = cluster_five_seeds("bridge")[0].runs[linkage]
    for step in range(1, len(run.labels)):
        length = np.linalg.norm(np.diff(run.segments[step], axis=1), axis=2).mean()
        before, after = run.labels[step - 1 : step + 1]
        assert len(set(after)) == 60 - step
        if linkage == "ward":
            smaller, both = (before != after).sum(), run.tree[step - 1, 3]
            length *= np.sqrt(2 * smaller * (both - smaller) / both)
        assert length == pytest.approx(run.tree[step - 1, 2])


def test_labels_match_scipys_cuts():
    run = cluster_five_seeds("blobs")[0].runs["average"]
    cuts = cut_tree(run.tree)
    for step in (5, 30, 57):
        assert adjusted_rand_score(cuts[:, step], run.labels[step]) == 1


@pytest.mark.parametrize(
    ("shape", "winner", "loser"),
    [("bands", "single", "ward"), ("bridge", "ward", "single"), ("unequal", "average", "ward")],
)
def test_the_shapes_tell_the_linkages_apart(shape, winner, loser):
    gaps = pd.Series(
        [
            result.compute_similarity(winner) - result.compute_similarity(loser)
            for result in cluster_five_seeds(shape)
        ]
    )
    assert gaps[0] > 0.2
    assert gaps.median() > 0.2


def test_unknown_shape_raises():
    with pytest.raises(fm.InputError, match="bands"):
        cluster_by_hand(shape="moons")
