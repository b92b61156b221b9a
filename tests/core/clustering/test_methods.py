from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from sklearn.cluster import DBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_samples, silhouette_score

from finml_core.clustering.fit import (
    ClusteringOptions,
    count_clusters,
    fit_clusters,
    partition_space,
)
from finml_core.clustering.graph import approximate_max_cut, find_min_cut
from finml_core.clustering.methods import CLUSTERERS, list_valid_methods
from finml_core.clustering.metrics import compute_silhouette, find_elbow
from finml_core.clustering.partitional import run_batched_kmeans
from finml_core.clustering.space import MetricSpace
from finml_core.clustering.spanning_tree import spanning_tree
from finml_core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def make_space(points, distance="euclidean"):
    return MetricSpace(pd.DataFrame(np.asarray(points, dtype=float)), distance)


def make_blob(n, dimensions=3, seed=0):
    return make_space(np.random.default_rng(seed).normal(size=(n, dimensions)))


def make_separated_groups(sizes=(20, 16, 13, 10), dimensions=6):
    rng = np.random.default_rng(1)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return make_space(
        np.eye(dimensions)[truth] + 0.05 * rng.normal(size=(len(truth), dimensions))
    ), truth


def is_same_partition(first, second):
    return (pd.factorize(np.asarray(first))[0] == pd.factorize(np.asarray(second))[0]).all()


@pytest.mark.parametrize("method", CLUSTERERS)
def test_every_method_finds_planted_groups_and_their_number(method):
    points, truth = make_separated_groups()
    result = partition_space(points, ClusteringOptions(method))
    is_clustered = result.labels > 0
    assert is_clustered.mean() > 0.85
    assert (result.labels[is_clustered] == truth[is_clustered] + 1).all()
    assert (result.tree is not None) == CLUSTERERS[method].hierarchical
    if result.tree is not None:
        assert hierarchy.is_valid_linkage(result.tree)
        assert sorted(hierarchy.leaves_list(result.tree)) == list(range(len(points)))


@pytest.mark.parametrize("method", CLUSTERERS)
@pytest.mark.parametrize("values", [[1] * 6, [0, 0, 0, 0, 5, 5, 5, 5], [0, 1, 9]])
def test_identical_items_and_tiny_sets(method, values):
    labels = partition_space(make_space(np.c_[values, values]), ClusteringOptions(method)).labels
    assert len(labels) == len(values)
    assert labels[0] != labels[-1] or labels[0] == 0 or len(set(values)) != 2


@pytest.mark.parametrize("method", ["single", "complete", "average", "centroid", "ward"])
def test_linkages_match_scipy(method):
    points = make_blob(40)
    expected = hierarchy.linkage(points.points, method)
    result = partition_space(points, ClusteringOptions(method, 5))
    np.testing.assert_allclose(result.tree, expected)
    if method != "centroid":
        assert is_same_partition(result.labels, hierarchy.fcluster(expected, 5, "maxclust"))


@pytest.mark.parametrize("method", ["single", "centroid", "divisive", "min_cut", "spanning_tree"])
def test_a_cut_is_exact_despite_ties_and_inversions(method):
    for points in (make_space(list(product(range(4), repeat=2))), make_blob(16, 12)):
        tree = partition_space(points, ClusteringOptions(method, 1)).tree
        for k in range(1, 17):
            assert len(set(partition_space(points, ClusteringOptions(method, k), tree).labels)) == k


def test_divisive_by_hand():
    # On the line 0, 1, 4, 10, 12: 12 leaves and 10 follows; then 4 leaves 0 and 1.
    tree = partition_space(
        make_space(np.c_[[0, 1, 4, 10, 12]]), ClusteringOptions("divisive", 2)
    ).tree
    assert tree[:, 2:].tolist() == [[1, 2], [2, 2], [4, 3], [12, 5]]


def test_pruning_the_spanning_tree_is_single_linkage_unless_outliers_are_protected():
    points = make_blob(50)
    pruned = partition_space(
        points, ClusteringOptions("spanning_tree", 7, parameters={"min_size": 1})
    )
    assert is_same_partition(
        pruned.labels, partition_space(points, ClusteringOptions("single", 7)).labels
    )
    assert (
        np.bincount(partition_space(points, ClusteringOptions("spanning_tree", 4)).labels)[1:].min()
        >= 4
    )


def test_radius_methods_match_their_definitions():
    points = make_blob(80, 2)
    graph = nx.Graph(np.argwhere(np.triu(points.distances <= 0.45, 1)).tolist())

    def fit_labels(method, **options):
        return partition_space(
            points, ClusteringOptions(method, parameters={"radius": 0.45, **options})
        ).labels

    def to_member_sets(labels):
        return {frozenset(np.flatnonzero(labels == k)) for k in range(1, labels.max() + 1)}

    assert is_same_partition(
        fit_labels("dbscan", min_size=4), DBSCAN(0.45, min_samples=4).fit_predict(points.points)
    )
    assert to_member_sets(fit_labels("components")) == set(
        map(frozenset, nx.connected_components(graph))
    )
    cores = nx.connected_components(nx.k_core(graph, 4))
    assert to_member_sets(fit_labels("k_core", degree=4)) == set(map(frozenset, cores))


def test_nearest_neighbour_joins_only_earlier_items():
    result = partition_space(
        make_space(np.c_[[0, 3, 1.4, 9]]), ClusteringOptions("nearest", parameters={"radius": 2})
    )
    assert result.labels.tolist() == [1, 2, 1, 3]


def test_cliques_match_brute_force_and_report_their_budget():
    points = make_blob(12)
    near = points.distances <= 2
    subsets = (subset for k in range(2, 13) for subset in combinations(range(12), k))
    largest = max(len(subset) for subset in subsets if near[np.ix_(subset, subset)].all())
    result = partition_space(points, ClusteringOptions("cliques", parameters={"radius": 2}))
    assert (result.labels == 1).sum() == largest
    assert not result.notes
    truncated = partition_space(
        points, ClusteringOptions("cliques", parameters={"radius": 2, "budget": 1})
    )
    assert "ran out" in truncated.notes[0]
    assert near[np.ix_(truncated.labels == 1, truncated.labels == 1)].all()


def test_the_maximum_cut_is_near_brute_force():
    sides = np.array(list(product([0, 1], repeat=10)))
    shares = []
    for seed in range(10):
        distances = make_blob(10, seed=seed).distances
        weights = (distances - distances.sum() / 90) * (1 - np.eye(10))
        side = approximate_max_cut(distances, np.random.default_rng(0))
        best = np.einsum("si,ij,sj->s", sides, weights, 1 - sides).max()
        shares.append(weights[np.ix_(side, ~side)].sum() / best)
    assert np.mean(shares) > 0.95


def test_the_minimum_cut_finds_a_bridge():
    ends = np.random.default_rng(0).normal(size=(60, 2)) * 0.5 + np.repeat([[0, 0], [6, 0]], 30, 0)
    side = find_min_cut(make_space([*ends, [2, 0], [3, 0], [4, 0]]).distances, 8)
    assert is_same_partition(side[:60], np.repeat([0, 1], 30))


def test_the_fringe_takes_outliers_that_kmeans_would_spend_a_cluster_on():
    points, truth = make_separated_groups()
    labels = partition_space(
        make_space([*points.euclidean_points, [30] * 6]), ClusteringOptions("fringe", 4)
    ).labels
    assert labels.tolist() == [*(truth + 1), 0]


def test_batched_kmeans_equals_scikit_learn_from_the_same_centres():
    points = np.random.default_rng(0).standard_normal((200, 3))
    centres, counts = points[:12].reshape(4, 3, 3), [2, 4, 3]
    members = run_batched_kmeans(points, centres, np.arange(4)[:, None] < counts, 100)
    assert (members.sum(0) == 1).all()
    for run, count in enumerate(counts):
        expected = KMeans(count, init=centres[:count, run], tol=0).fit(points).labels_
        np.testing.assert_array_equal(members[:, run].argmax(0), expected)


def test_kmeans_chooses_on_a_sample_and_labels_every_row():
    points, truth = make_separated_groups((15_000, 9_000, 6_000), 3)
    result = partition_space(points, ClusteringOptions("kmeans"))
    assert adjusted_rand_score(truth, result.labels) == 1
    assert "random 2,000" in result.notes[0]


@pytest.mark.parametrize("dimensions", [6, 100])
def test_curves_match_scikit_learn(dimensions):
    points, truth = make_separated_groups(dimensions=dimensions)
    counts = count_clusters(fit_clusters(points, ClusteringOptions("kmeans", 2)))
    inertia = [
        KMeans(k, n_init=3, random_state=0).fit(points.euclidean_points).inertia_ for k in (1, 4)
    ]
    assert counts.curves["spread"][4] == pytest.approx(inertia[1] / inertia[0])
    assert counts.curves["silhouette"][4] == pytest.approx(
        silhouette_score(points.euclidean_points, truth)
    )
    heights = hierarchy.linkage(points.euclidean_points, "ward")[:, 2]
    assert counts.curves["gap"][4] == pytest.approx(heights[-3] - heights[-4])
    assert counts.picks == {"elbow": 4, "silhouette": 4, "gap": 4}


def test_noise_scores_no_silhouette_and_the_elbow_is_farthest_from_the_chord():
    points, labels = make_blob(30), np.r_[np.arange(29) % 4, 9]
    expected_scores = silhouette_samples(points.euclidean_points[labels > 0], labels[labels > 0])
    assert compute_silhouette(points.distances, labels) == pytest.approx(expected_scores.sum() / 30)
    assert find_elbow(1 / np.arange(1, 26)) == 4  # the slope of 1/k equals the chord's at k = √25


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (make_space(np.eye(5), "manhattan"), ClusteringOptions("ward"), "takes means.*average"),
        (make_blob(5001), ClusteringOptions("ward"), "at most 5,000.*kmeans and minibatch"),
        (make_blob(5), ClusteringOptions("ward", 6), "1 to 5"),
        (make_blob(5), ClusteringOptions("ward", 0), "n_clusters is 0"),
        (make_blob(5), ClusteringOptions("ward", rule="luck"), "silhouette"),
        (make_blob(5), ClusteringOptions("dbscan", 2), "its own number"),
        (
            make_blob(9),
            ClusteringOptions("fringe", 2, parameters={"radius": 0.001}),
            "every item is fringe",
        ),
    ],
)
def test_invalid_options_raise(points, options, message):
    with pytest.raises(InputError, match=message):
        partition_space(points, options)


def test_valid_methods_depend_on_distance_and_size():
    assert list_valid_methods("euclidean", 500) == list(CLUSTERERS)
    assert list_valid_methods("euclidean", 1_000_000) == ["kmeans", "minibatch"]
    left_out = set(CLUSTERERS) - set(list_valid_methods("manhattan", 500))
    assert left_out == {"consensus", "kmeans", "minibatch", "centroid", "ward", "fringe"}


@pytest.mark.parametrize(("n", "dimensions"), [(3, 2), (20, 1), (20, 5), (150, 2), (150, 40)])
def test_the_spanning_tree_is_minimal_and_has_no_crossings(n, dimensions):
    points = make_blob(n, dimensions)
    result = spanning_tree(fit_clusters(points, ClusteringOptions("average", 2)))
    expected = nx.minimum_spanning_tree(nx.from_numpy_array(points.distances))
    assert set(map(frozenset, result.ends)) == set(map(frozenset, expected.edges))
    start, end = (result.nodes["x"] + 1j * result.nodes["y"]).to_numpy()[result.ends].T
    sides = [
        ((endpoints - start[:, None]) / (end - start)[:, None]).imag for endpoints in (start, end)
    ]
    straddles = sides[0] * sides[1] < -1e-12
    assert not (straddles & straddles.T).any()


def test_share_of_edges_within_groups_against_all_pairs():
    clusters = fit_clusters(make_separated_groups((6, 4))[0], ClusteringOptions("average", 2))
    assert spanning_tree(clusters).measure_agreement(clusters.labels) == pytest.approx(
        (8 / 9, 21 / 45)
    )
