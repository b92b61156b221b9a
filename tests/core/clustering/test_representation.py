import numpy as np
import pandas as pd
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import finml_core as fm
from finml_core.clustering.alignment import build_aligned_paths
from finml_core.clustering.distance_comparison import compare_distances, gavrilov_similarity
from finml_core.clustering.representation import RepresentationOptions, embed_assets
from finml_core.clustering.space import DISTANCES, MetricSpace, is_euclidean

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def market():
    return fm.simulate_market(40, 601, n_sectors=4, sector_volatility=0.2, ohlcv=False)


def compute_points(market, *args, **options):
    return embed_assets(market, RepresentationOptions(*args, **options)).points.to_numpy()


@pytest.mark.parametrize("width", [5, 40])
@pytest.mark.parametrize("distance", DISTANCES)
def test_distances_match_scipy_and_survive_taking_a_part(distance, width):
    x = np.random.default_rng(0).normal(3, np.arange(1, width + 1), (90, width))
    name = {"manhattan": "cityblock", "maximum": "chebyshev"}.get(distance, distance)
    extra = {"minkowski": {"p": 3}, "mahalanobis": {"VI": np.linalg.inv(np.cov(x.T))}}
    expected = cdist(x, x, name, **extra.get(name, {}))
    if distance in {"cosine", "correlation"}:
        expected = np.sqrt(2 * expected)
    space = MetricSpace(pd.DataFrame(x), distance)
    np.testing.assert_allclose(space.distances, expected, atol=1e-7)
    np.testing.assert_allclose(
        space.take_items(np.arange(9)).distances, expected[:9, :9], atol=1e-7
    )
    assert (space.distances == space.distances.T).all()
    assert not space.distances.diagonal().any()
    assert is_euclidean(distance) == (space.euclidean_points is not None)


def test_mahalanobis_keeps_groups_with_more_coordinates_than_items(market):
    space = embed_assets(market, RepresentationOptions("returns", distance="mahalanobis"))
    labels = fcluster(linkage(space.euclidean_points, "ward"), 4, "maxclust")
    assert adjusted_rand_score(market.sectors, labels) > 0.9


def test_representations_and_normalisations_follow_their_formulas(market):
    prices = market.frame.to_numpy().T
    returns = np.diff(np.log(prices))
    for name, expected in {"prices": prices, "differences": np.diff(prices)}.items():
        np.testing.assert_allclose(compute_points(market, name, "none"), expected, atol=1e-9)
    scaled = compute_points(market, "returns")
    np.testing.assert_allclose(scaled @ scaled.T, np.corrcoef(returns), atol=1e-12)
    pieces = compute_points(market, "returns", "piecewise")
    by_window = [np.corrcoef(window) for window in np.split(returns, 40, axis=1)]
    np.testing.assert_allclose(pieces @ pieces.T, np.mean(by_window, axis=0), atol=1e-12)
    betas = np.polyfit(returns.mean(0), returns.T, 1)[0]
    residuals = returns - np.outer(betas, returns.mean(0))
    np.testing.assert_allclose(
        compute_points(market, "returns", "none", True), residuals, atol=1e-12
    )
    profile = np.column_stack([returns.mean(1), returns.std(1), betas])
    np.testing.assert_allclose(
        compute_points(market, "profile"), (profile - profile.mean(0)) / profile.std(0), atol=1e-9
    )


@pytest.mark.parametrize("name", ["prices", "returns"])
def test_reductions_follow_their_formulas(market, name):
    unreduced = compute_points(market, name, "none")
    spectrum = compute_points(market, name, "none", reduction="fourier", dimensions=5000)
    np.testing.assert_allclose(cdist(spectrum, spectrum), cdist(unreduced, unreduced))
    components = compute_points(market, name, "none", reduction="pca", dimensions=3)
    expected = PCA(3, svd_solver="full").fit_transform(unreduced)
    np.testing.assert_allclose(abs(components), abs(expected), atol=1e-7)
    blocks = compute_points(market, name, "none", reduction="blocks", dimensions=6)
    np.testing.assert_allclose(blocks[:, 0], unreduced[:, :100].mean(1))


def test_returns_and_levels_give_the_points_of_their_prices(market):
    expected = compute_points(market, "returns")
    for frame, kind in ((market.returns(), "returns"), (market.compute_log_prices(), "levels")):
        np.testing.assert_allclose(
            compute_points(fm.Market(frame, kind), "returns"), expected, atol=1e-9
        )


@pytest.mark.parametrize("normalisation", ["global", "piecewise"])
def test_late_listings_join_their_sectors_and_not_each_other(market, normalisation):
    frame = market.frame.copy()
    late = np.arange(40) % 3 == 0
    frame.iloc[:450, late] = np.nan
    frame.iloc[100:110, 1] = np.nan
    incomplete = fm.Market(frame)
    paths, _ = build_aligned_paths(incomplete, incomplete.assets)
    np.testing.assert_allclose(np.where(frame.isna(), np.nan, np.exp(paths.T)), frame)
    space = embed_assets(incomplete, RepresentationOptions("returns", normalisation))
    labels = fcluster(linkage(space.euclidean_points, "complete"), 4, "maxclust")
    assert adjusted_rand_score(market.sectors, labels) > 0.9
    is_other_sector = np.not_equal.outer(*[market.sectors.cat.codes.to_numpy()] * 2)
    short, long = (
        space.distances[is_other_sector & np.outer(mask, mask)] for mask in (late, ~late)
    )
    assert short.mean() == pytest.approx(long.mean(), rel=0.05)


@pytest.mark.parametrize("name", ["prices", "differences", "returns", "profile"])
def test_degenerate_panels_give_finite_distances(market, name):
    apart = market.frame.iloc[:36, :3].where(np.equal.outer(np.arange(36) // 12, np.arange(3)))
    copies = market.frame.iloc[:12, [0, 0, 0]].set_axis(list("abc"), axis=1)
    extras = [{}, {"normalisation": "piecewise", "remove_market": True, "reduction": "pca"}]
    for frame in (apart, copies):
        for distance in DISTANCES:
            for extra in extras[: 1 if name == "profile" else 2]:
                space = embed_assets(
                    fm.Market(frame), RepresentationOptions(name, distance=distance, **extra)
                )
                assert np.isfinite(space.distances).all()
                assert frame is apart or space.distances.max() < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalisation": "global"}, "no use for normalisation"),
        ({"representation": "profile", "remove_market": True}, "no use for remove_market"),
        ({"representation": "returns", "dimensions": 5}, "needs a reduction"),
        ({"order": 4}, "minkowski"),
        ({"distance": "cityblock"}, "manhattan"),
    ],
)
def test_inapplicable_options_raise(options, message):
    with pytest.raises(fm.InputError, match=message):
        RepresentationOptions(**options)


def test_a_slow_distance_raises_and_suggests_a_reduction():
    wide = fm.simulate_market(3000, 200, ohlcv=False)
    with pytest.raises(fm.InputError, match="reduction='pca' with dimensions=20"):
        embed_assets(wide, RepresentationOptions("returns", distance="minkowski"))
    assert compute_points(wide, "returns", reduction="pca", distance="minkowski").shape == (
        3000,
        20,
    )


def test_gavrilov_similarity_matches_the_worked_example():
    truth, labels = [1] * 4 + [2] * 4 + [3] * 4, [2, 1, 2, 3, 3, 2, 2, 1, 3, 3, 3, 3]
    assert gavrilov_similarity(truth, labels) == pytest.approx(0.6)
    assert gavrilov_similarity(labels, truth) == pytest.approx(0.5444, abs=5e-5)
    assert gavrilov_similarity(pd.Series(truth), pd.Series(labels)[::-1]) == pytest.approx(0.6)
    with pytest.raises(fm.InputError, match="12 true labels and 11"):
        gavrilov_similarity(truth, labels[1:])


def test_comparison_scores_match_scipy_and_scikit_learn(market):
    comparison = compare_distances(market)
    labels = fcluster(linkage(market.frame.T, "complete"), 4, "maxclust")
    raw = comparison.scores.loc["prices", "none", "none"]
    assert raw["adjusted_rand"] == pytest.approx(adjusted_rand_score(market.sectors, labels))
    assert raw["gavrilov"] == pytest.approx(gavrilov_similarity(market.sectors, labels))
    assert len(comparison.scores) == 36
    assert comparison.scores.loc[("returns", "global", "none"), "adjusted_rand"] > 0.9
    assert comparison.permutation_tests["adjusted_rand"].significant
    assert comparison.default["adjusted_rand"] > 0.9


def test_comparison_is_not_significant_on_permuted_sectors_and_requires_sectors(market):
    arbitrary = np.random.default_rng(1).permutation(market.sectors.to_numpy())
    comparison = compare_distances(market.replace(sectors=pd.Series(arbitrary, market.assets)))
    assert comparison.scores["p_value"].min() > 0.05
    with pytest.raises(fm.InputError, match="has none"):
        compare_distances(market.replace(sectors=None))
