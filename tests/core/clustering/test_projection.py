from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.cluster.hierarchy import leaves_list
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import entropy
from sklearn.manifold import TSNE

import finml_core as fm
from finml_core.clustering.projection import PROJECTIONS
from finml_core.clustering.tsne import compute_affinities, run_tsne


def fit_simulated_sectors(n_assets, n_sectors):
    market = fm.simulate_market(
        n_assets, 1000, n_sectors=n_sectors, sector_volatility=0.3, ohlcv=False
    )
    return fm.cluster_assets(market)


@pytest.mark.parametrize(
    "projection",
    [pytest.param(key, marks=[pytest.mark.slow] * (key == "umap")) for key in PROJECTIONS],
)
@pytest.mark.parametrize(("n_assets", "n_sectors"), [(5, 2), (120, 3)])
def test_nearest_neighbours_on_a_map_share_a_sector(projection, n_assets, n_sectors):
    clusters = fit_simulated_sectors(n_assets, n_sectors)
    result = fm.map_clusters(clusters, projection)
    nearest = cdist(result.positions, result.positions).argsort(1)[:, 1]
    assert np.mean(clusters.sectors.to_numpy()[nearest] == clusters.sectors.to_numpy()) >= 0.8
    assert 0.7 < result.trustworthiness <= 1


@pytest.mark.slow
def test_concurrent_umap_fits_give_the_same_map():
    clusters = fit_simulated_sectors(60, 3)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(fm.map_clusters, [clusters] * 2, ["umap"] * 2)
    np.testing.assert_array_equal(first.positions, second.positions)


def test_tsne_affinities_have_the_requested_perplexity():
    # Every point of a ring has the same neighbourhood, so symmetrising changes nothing.
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    ring = 1e6 * np.c_[np.cos(angles), np.sin(angles)]
    affinities = compute_affinities(cdist(ring, ring), 10).toarray()
    np.testing.assert_allclose(np.exp(entropy(affinities, axis=1)), 10, rtol=1e-3)
    assert affinities.sum() == pytest.approx(1, abs=1e-5)
    assert not affinities.diagonal().any()


def test_tsne_diverges_as_little_as_scikit_learns():
    clusters = fit_simulated_sectors(60, 6)
    distances = clusters.space.distances
    reference = TSNE(perplexity=15, metric="precomputed", init="random", random_state=0)
    affinities = squareform(compute_affinities(distances, 15).toarray(), checks=False)
    divergence, expected = (
        entropy(affinities, 1 / (1 + pdist(positions) ** 2))
        for positions in (
            fm.map_clusters(clusters, perplexity=15).positions,
            reference.fit_transform(distances.copy()),
        )
    )
    assert divergence < 1.1 * expected


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("distinct_count", [1, 2, 7])
def test_tsne_accepts_coincident_points(distinct_count):
    points = (np.arange(300) % distinct_count)[:, None] * 1.0
    initial_positions = np.random.default_rng(0).normal(0, 1e-4, (300, 2))
    assert np.isfinite(run_tsne(cdist(points, points), initial_positions, 30)).all()


def test_the_heatmap_follows_the_dendrogram(stocks):
    clusters = fm.cluster_assets(stocks)
    ordered = fm.ordered_correlation(clusters)
    assert ordered.index.equals(clusters.labels.index[leaves_list(clusters.tree)])
    np.testing.assert_allclose(ordered, stocks.compute_log_returns()[ordered.index].corr())


def test_residual_correlation_is_near_zero_without_sectors():
    clusters = fm.cluster_assets(fm.simulate_market(60, 2000, n_sectors=0, ohlcv=False))
    residual_correlation = fm.ordered_correlation(clusters, beyond_market=True).to_numpy()
    assert np.abs(residual_correlation[np.triu_indices(60, 1)]).mean() < 0.04
