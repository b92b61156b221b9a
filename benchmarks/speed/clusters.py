"""Cluster labels, a dendrogram and a map, against pandas, SciPy, Plotly and scikit-learn."""

from collections.abc import Iterator

import pandas as pd
from plotly.figure_factory import create_dendrogram
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.manifold import TSNE, trustworthiness

import finml_core as fm
from benchmarks.datasets import load_broad_market
from benchmarks.speed import Comparison
from finml_app.analyses.clusters.charts import plot_dendrogram


def cluster_with_scipy(prices: pd.DataFrame) -> None:
    distances = ((1 - prices.pct_change().corr().fillna(0).clip(upper=1)) / 2) ** 0.5
    condensed = squareform(distances.to_numpy(), checks=False)
    tree = linkage(condensed, "ward")
    fcluster(tree, 11, "maxclust")
    create_dendrogram(distances.to_numpy(), distfun=lambda _: condensed, linkagefun=lambda _: tree)


def map_with_scikit_learn(clusters: fm.Clusters) -> float:
    """Return the trustworthiness of a t-SNE map, with half of the default iterations."""
    points = clusters.space.points.to_numpy()
    positions = TSNE(max_iter=500, random_state=0).fit_transform(points)
    return float(trustworthiness(points, positions, n_neighbors=10))


def iter_comparisons() -> Iterator[Comparison]:
    prices = load_broad_market().frame
    yield Comparison(
        "Cluster labels and dendrogram, 504 × 5,401 with gaps",
        "pandas, SciPy and Plotly's factory",
        lambda: plot_dendrogram(fm.cluster_assets(fm.Market(prices)), "cluster"),
        lambda: cluster_with_scipy(prices),
    )
    clusters = fm.cluster_assets(fm.Market(prices))
    yield Comparison(
        "t-SNE map of 504 stocks",
        "scikit-learn",
        lambda: fm.map_clusters(clusters).trustworthiness,
        lambda: map_with_scikit_learn(clusters),
        lambda score, peer_score: f"trustworthiness {score:.3f} against {peer_score:.3f}",
    )
