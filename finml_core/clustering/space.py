"""Points with a distance, and the registry of distances."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter
from finml_core.stats.linalg import compute_gram_matrix, compute_top_eigenpairs

ORDER = NumberParameter(
    "order", "Order k", 3.0, 1.0, 10.0, 0.5, "1 is Manhattan and 2 is Euclidean."
)
_MAX_ITEMS = 5_000
_MAX_OPERATIONS = 1.5e10  # coordinate differences; takes several seconds
_MAX_PDIST_COORDINATES = 40  # up to this, pdist is as fast as a Gram matrix, and more precise
_MAX_EXACT_PCA_SIZE = 1_000


def normalize_rows(points: np.ndarray, *, centre: bool = False) -> np.ndarray:
    """Scale the last axis to unit length, after optional centring. Constant rows give 0."""
    values = points - points.mean(-1, keepdims=True) if centre else points
    squares = np.einsum("...j,...j->...", values, values)
    # Centring a constant leaves rounding error, which must not be scaled up.
    is_nonzero = squares > 1e-26 * np.einsum("...j,...j->...", points, points)
    return (
        values * np.divide(1, np.sqrt(squares), np.zeros_like(squares), where=is_nonzero)[..., None]
    )


def compute_principal_scores(points: np.ndarray, max_components: int | None = None) -> np.ndarray:
    """Return each row's scores on the principal components with nonzero variance.

    Decomposing the smaller Gram matrix is faster on long histories than scikit-learn's SVD.
    """
    centred = points - points.mean(0)
    if max_components and _MAX_EXACT_PCA_SIZE < min(points.shape) > 10 * max_components:
        from sklearn.utils.extmath import randomized_svd

        eigenvectors, singular_values, _ = randomized_svd(centred, max_components, random_state=0)
        return eigenvectors * singular_values
    eigenvalues, eigenvectors = compute_top_eigenpairs(compute_gram_matrix(centred), max_components)
    rank = max(1, int(np.sum(eigenvalues > 1e-13 * eigenvalues[0])))
    eigenvalues, eigenvectors = eigenvalues[:rank], eigenvectors[:, :rank]
    is_wide = points.shape[1] > len(points)
    return eigenvectors * np.sqrt(eigenvalues.clip(min=0)) if is_wide else centred @ eigenvectors


def _whiten_points(points: np.ndarray) -> np.ndarray:
    """Whiten ``points``, with shrinkage if there are under two items per coordinate.

    With as many coordinates as items, full whitening makes all distances equal. The shrinkage
    averages each component's variance with the mean variance.
    """
    is_exact = len(points) >= 2 * points.shape[1]
    # The exact distance is scale-invariant, so standardise columns to limit rounding error.
    scores = compute_principal_scores(
        normalize_rows(points.T, centre=True).T if is_exact else points
    )
    variances = np.einsum("ij,ij->j", scores, scores) / max(1, len(points) - 1)
    variances = variances if is_exact else (variances + variances.mean()) / 2
    return scores / np.sqrt(variances.clip(min=1e-300))


def compute_euclidean_pairs(points: np.ndarray) -> np.ndarray:
    """Return what SciPy's ``pdist`` does, through a Gram matrix if there are many coordinates."""
    from scipy.spatial.distance import pdist, squareform

    if points.shape[1] <= _MAX_PDIST_COORDINATES:
        return pdist(np.ascontiguousarray(points))
    return squareform(_compute_euclidean(points), checks=False)


def _compute_euclidean(points: np.ndarray) -> np.ndarray:
    if points.shape[1] <= _MAX_PDIST_COORDINATES:
        return _compute_minkowski(points, 2)
    centred = points - points.mean(0)
    squares = centred @ centred.T
    norm_sums = np.add.outer(squares.diagonal(), squares.diagonal())
    squares *= -2
    squares += norm_sums
    norm_sums *= 1e-14
    squares[squares <= norm_sums] = 0
    return np.sqrt(squares, out=squares)


def _compute_minkowski(points: np.ndarray, order: float) -> np.ndarray:
    from scipy.spatial.distance import pdist, squareform

    # Scaling by a power of two is exact, and prevents overflow at a high ``order``.
    scale = 2.0 ** np.frexp(np.abs(points).max())[1]
    pairs = pdist(np.ascontiguousarray(points / scale), "minkowski", p=order)
    return squareform(pairs * scale)


@dataclass(frozen=True, kw_only=True)
class DistanceSpec(MethodSpec):
    """A distance whose function takes ``embed(points)``, or the points if ``embed`` is None."""

    embed: Callable[[np.ndarray], np.ndarray] | None = None
    cost: int = 0  # per pair and coordinate, relative to Manhattan; 0 for a matrix product


DISTANCES = MethodRegistry(
    "distance",
    "Distance",
    DistanceSpec(
        "euclidean", "Euclidean", _compute_euclidean, "The straight line.", embed=np.asarray
    ),
    DistanceSpec(
        "manhattan",
        "Manhattan",
        lambda points: _compute_minkowski(points, 1),
        "The sum of absolute differences, which one extreme value sways less.",
        cost=1,
    ),
    DistanceSpec(
        "maximum",
        "Maximum",
        lambda points: _compute_minkowski(points, np.inf),
        "The largest difference in any one coordinate.",
        cost=1,
    ),
    DistanceSpec(
        "minkowski",
        "L-k",
        _compute_minkowski,
        "The k-th root of the summed k-th powers: the higher k, the more large differences count.",
        (ORDER,),
        cost=20,
    ),
    DistanceSpec(
        "cosine",
        "Cosine",
        _compute_euclidean,
        "Direction whatever the size: √(2 − 2 cos θ).",
        embed=normalize_rows,
    ),
    DistanceSpec(
        "mahalanobis",
        "Mahalanobis",
        _compute_euclidean,
        "Euclidean, after correlated coordinates are made to count once.",
        embed=_whiten_points,
    ),
    DistanceSpec(
        "correlation",
        "Correlation",
        _compute_euclidean,
        "Shape whatever the level and size: √(2 − 2ρ), which unlike 1 − ρ is a metric.",
        embed=lambda points: normalize_rows(points, centre=True),
    ),
)


@dataclass(frozen=True, eq=False)
class MetricSpace:
    """Points with a distance. Derived arrays are computed on first use."""

    points: pd.DataFrame  # items × coordinates, with no gaps
    distance: str = "euclidean"  # a key of DISTANCES
    order: float = 3.0  # the k of the L-k distance
    notes: tuple[str, ...] = ()
    independent_rows: np.ndarray | None = None  # one row index per entity, in panel data

    def __post_init__(self) -> None:
        vars(self).update(
            distance=DISTANCES.get_method(self.distance).key, order=ORDER.check(self.order)
        )

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def euclidean_points(self) -> np.ndarray | None:
        """Coordinates whose Euclidean distances equal ``distances``, or None if there are none.

        Methods that compute centroids (k-means, Ward, centroid linkage) require them.
        """
        embed = DISTANCES[self.distance].embed
        return None if embed is None else embed(self.points.to_numpy(dtype=float))

    @cached_property
    def distances(self) -> np.ndarray:
        """Pairwise distances, items × items. Raises ``InputError`` above 5,000 items."""
        if len(self) > _MAX_ITEMS:
            raise InputError(
                f"Distances between all pairs are limited to {_MAX_ITEMS:,} items, and there are "
                f"{len(self):,}. Choose fewer, or use k-means."
            )
        validate_distance_cost(self.distance, *self.points.shape)
        spec = DISTANCES[self.distance]
        points = (
            self.points.to_numpy(dtype=float)
            if self.euclidean_points is None
            else self.euclidean_points
        )
        return spec(points, **({"order": self.order} if spec.params else {}))

    def take_items(self, rows: np.ndarray) -> MetricSpace:
        """Select items by index, preserving their distances."""
        subspace = MetricSpace(self.points.iloc[rows], self.distance, self.order)
        if self.euclidean_points is not None:
            # Whitening the subset again would change its Mahalanobis distances.
            vars(subspace)["euclidean_points"] = self.euclidean_points[rows]
        return subspace


def is_euclidean(distance: str) -> bool:
    """Return whether a space with ``distance`` has ``euclidean_points``."""
    return DISTANCES.get_method(distance).embed is not None


def get_max_coordinates(distance: str, item_count: int) -> int:
    """Return the most coordinates for which all pairwise distances take only seconds."""
    return int(
        _MAX_OPERATIONS / max(1, DISTANCES[distance].cost * item_count * (item_count - 1) / 2)
    )


def validate_distance_cost(distance: str, item_count: int, coordinate_count: int) -> None:
    if coordinate_count > (max_coordinates := get_max_coordinates(distance, item_count)):
        raise InputError(
            f"The {DISTANCES[distance].label} distance between {item_count:,} items with "
            f"{coordinate_count:,} coordinates each would take too long. Reduce them to "
            f"{max_coordinates:,} or fewer (for assets, reduction='pca' with "
            f"dimensions={min(max_coordinates, 20)}), or use the Euclidean distance."
        )
