"""Two-dimensional projections of clustered points, with their trustworthiness."""

import subprocess
import sys
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from finml_core.clustering.fit import Clusters
from finml_core.clustering.space import MetricSpace
from finml_core.clustering.tsne import run_tsne
from finml_core.errors import InputError
from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter
from finml_core.progress import track_progress
from finml_core.stats.inference import sample_row_indices
from finml_core.threads import suppress_warnings

MIN_MANIFOLD_ITEMS = 5
_MAX_ROWS = 1500
# Two fits at once abort the process on Numba's fallback threading layer.
_UMAP_LOCK = threading.Lock()
COMPILE_UMAP = (
    "import numpy as np, umap; x = np.arange(40.0) ** 1.5\n"
    "umap.UMAP(metric='precomputed', init=np.c_[x, x], random_state=0).fit(abs(x - x[:, None]))"
)


@dataclass(frozen=True, eq=False)
class ClusterMap:
    """A two-dimensional projection of the clustered items.

    Attributes
    ----------
    positions
        ``x`` and ``y`` by item.
    rows
        Indices of those items in ``Clusters.labels``.
    projection
        Key of the projection.
    trustworthiness
        1 if every neighbour in the projection is a true neighbour, and about 0.5 at random.
    neighbours
        Number of neighbours that ``trustworthiness`` considers.
    notes
        Says if the rows were sampled.
    """

    positions: pd.DataFrame
    rows: np.ndarray
    projection: str
    trustworthiness: float
    neighbours: int
    notes: tuple[str, ...]


def _project_pca(space: MetricSpace, seed: int) -> np.ndarray:
    from sklearn.decomposition import PCA

    points = space.points.to_numpy() if space.euclidean_points is None else space.euclidean_points
    padded = np.pad(points, ((0, 0), (0, max(0, 2 - points.shape[1]))))
    with np.errstate(invalid="ignore"):  # if all the points coincide
        return PCA(2, random_state=seed).fit_transform(padded)


def _initialize_positions(space: MetricSpace, seed: int, scale: float) -> np.ndarray:
    """Return the jittered PCA projection, which preserves global structure across reruns."""
    positions = _project_pca(space, seed)
    positions = positions / (positions[:, 0].std() or 1) + np.random.default_rng(seed).normal(
        0, 0.01, positions.shape
    )
    return scale * positions


def _project_tsne(space: MetricSpace, seed: int, *, perplexity: int) -> np.ndarray:
    max_perplexity = max(1.5, (len(space) - 1) / 3)
    initial_positions = _initialize_positions(space, seed, 1e-4)
    return run_tsne(space.distances, initial_positions, min(perplexity, max_perplexity))


def _project_umap(space: MetricSpace, seed: int, *, neighbours: int, min_dist: float) -> np.ndarray:
    with _UMAP_LOCK, suppress_warnings():
        stages = track_progress(range(3))
        next(stages)
        _compile_umap()
        next(stages)
        from umap import UMAP

        model = UMAP(
            n_neighbors=min(neighbours, max(2, len(space) // 3)),
            min_dist=min_dist,
            metric="precomputed",
            init=_initialize_positions(space, seed, 3),
            random_state=seed,
            n_jobs=1,
        )
        next(stages)
        return model.fit_transform(space.distances.copy())


def _compile_umap() -> None:
    """Fill Numba's cache in a subprocess, so that the compiler's memory is released."""
    spec = None if "umap" in sys.modules else find_spec("umap")
    if spec and spec.origin and not any(Path(spec.origin).parent.rglob("*.nbi")):
        subprocess.run([sys.executable, "-c", COMPILE_UMAP], capture_output=True, check=False)


PROJECTIONS = MethodRegistry(
    "projection",
    "Map",
    MethodSpec(
        "tsne",
        "t-SNE",
        _project_tsne,
        "Keeps near neighbours together. Sizes of groups and gaps between them mean nothing.",
        (
            NumberParameter(
                "perplexity", "Perplexity", 30, 2, 100, help="About how many neighbours count."
            ),
        ),
    ),
    MethodSpec(
        "pca", "PCA", _project_pca, "The flat view with the most spread. Long distances are fair."
    ),
    MethodSpec(
        "umap",
        "UMAP",
        _project_umap,
        "Like t-SNE, with tighter groups. Its first use loads a compiler, which takes a while.",
        (
            NumberParameter("neighbours", "Neighbours", 15, 2, 100),
            NumberParameter("min_dist", "Least spacing", 0.2, 0.0, 0.95, 0.05),
        ),
    ),
)


def map_clusters(
    clusters: Clusters, projection: str = "tsne", *, seed: int = 0, **options: float
) -> ClusterMap:
    """Project the clustered items onto a plane.

    Parameters
    ----------
    clusters
        Supplies the points and distances. A table is sampled to 1,500 rows.
    projection
        "tsne", "pca" or "umap".
    seed
        Seed of the sample and the projection.
    **options
        ``perplexity`` for t-SNE; ``neighbours`` and ``min_dist`` for UMAP.

    Returns
    -------
    ClusterMap
        Unitless ``positions`` (items × 2), and their trustworthiness.
    """
    from sklearn.manifold import trustworthiness

    method, space, notes = PROJECTIONS.get_method(projection), clusters.space, []
    if len(space) < MIN_MANIFOLD_ITEMS and method.key != "pca":
        raise InputError(
            f"{method.label} needs {MIN_MANIFOLD_ITEMS} items, and has {len(space)}. Use PCA."
        )
    rows = np.arange(len(space))
    if clusters.market is None and len(space) > _MAX_ROWS:
        rows = sample_row_indices(len(space), _MAX_ROWS, seed)
        space = space.take_items(rows)
        notes.append(f"The map shows {_MAX_ROWS:,} rows, drawn at random.")
    positions = np.asarray(method(space, seed, **options), dtype=float)
    neighbours = min(10, max(1, (len(space) - 1) // 4))
    score = trustworthiness(
        space.distances.copy(), positions, n_neighbors=neighbours, metric="precomputed"
    )
    frame = pd.DataFrame(positions, clusters.members.index[rows], ["x", "y"])
    return ClusterMap(frame, rows, method.key, float(score), neighbours, tuple(notes))
