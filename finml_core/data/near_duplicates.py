"""Find rows that are copies of one another apart from a small jitter."""

import numpy as np

from finml_core.data.duplicates import EncodedColumn

_MIN_ROWS, _MIN_GROUPS = 100, 25
_MIN_LEVELS, _MAX_COLLISION_PROBABILITY = 20, 0.03  # of a continuous column
_MAX_COLUMNS = 8  # a k-d tree is slow in more dimensions
_SAMPLE_SIZE, _REFERENCE_SIZE = 400, 10_000
_KNOT_COUNT = 9
_MAX_COPIES, _NEIGHBOR_COUNT = 16, 48
_MIN_GAP_SCORE = 7.5  # an Exp(1) variable exceeds this with probability 0.00055
_MIN_SHARE, _MIN_COUNT = 0.08, 20  # of the sampled rows that must have near copies


def find_near_duplicates(columns: list[EncodedColumn]) -> tuple[np.ndarray, list[str]] | None:
    """Group rows that are far closer in their continuous columns than independent rows would be.

    Returns
    -------
    tuple or None
        A group code per row and the names of the columns, or None without near duplicates.
    """
    continuous = [column for column in columns if _is_continuous(column)][:_MAX_COLUMNS]
    if len(continuous) < 2:
        return None
    rows = np.flatnonzero(np.all([column.codes >= 0 for column in continuous], axis=0))
    if len(rows) < _MIN_ROWS:
        return None
    points = np.column_stack([_compute_normal_scores(column)[rows] for column in continuous])
    labels = _group_close_points(points)
    if labels is None:
        return None
    codes = len(rows) + np.arange(len(continuous[0].codes))
    codes[rows] = labels
    return np.unique(codes, return_inverse=True)[1], [column.name for column in continuous]


def _is_continuous(column: EncodedColumn) -> bool:
    levels = column.levels
    if levels is None or len(levels) < _MIN_LEVELS:
        return False
    is_row_id = column.is_integer and column.counts.max() == 1 and np.median(np.diff(levels)) == 1
    return not is_row_id and column.collision_probability <= _MAX_COLLISION_PROBABILITY


def _compute_normal_scores(column: EncodedColumn) -> np.ndarray:
    """Standardise to a normal margin, so that skewness and outliers do not decide the distances.

    The map is piecewise linear, because exact ranks would separate close values in the tails.
    """
    from scipy.special import ndtri

    counts = column.counts
    quantiles = (np.cumsum(counts) - counts / 2) / counts.sum()
    assert column.levels is not None
    scores, levels = ndtri(quantiles), column.levels[: len(counts)]
    scores, present = scores[counts > 0], levels[counts > 0]
    knots = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOT_COUNT)))
    return np.interp(levels, present[knots], scores[knots])[column.codes]


def _group_close_points(points: np.ndarray) -> np.ndarray | None:
    """Test a sample for near copies and, if it has them, label the connected components."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    rng, row_count = np.random.default_rng(0), len(points)
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    sample = points[rng.choice(row_count, min(row_count, _SAMPLE_SIZE), replace=False)]
    distances, neighbors = (np.asarray(x)[:, 1:] for x in tree.query(sample, _NEIGHBOR_COUNT + 1))
    copy_counts = _count_copies(distances, min(_MAX_COPIES, row_count // _MIN_GROUPS))
    # Rounded columns form a lattice, whose ties and gaps are not evidence of copying.
    has_copies = (copy_counts > 0) & ((sample == points[neighbors[:, 0]]).mean(axis=1) <= 0.5)
    min_count = max(_MIN_COUNT, _MIN_SHARE * len(sample))
    if has_copies.sum() < min_count:
        return None
    # Copies are also closer than the nearest row of a normal table with the same correlations.
    size = min(row_count, _REFERENCE_SIZE)
    reference = rng.multivariate_normal(np.zeros(points.shape[1]), np.cov(points.T), size)
    has_copies &= distances[:, 0] < KDTree(reference).query(sample)[0]
    if has_copies.sum() < min_count:
        return None

    copy_counts = copy_counts[has_copies]
    radius = 1.5 * float(np.quantile(distances[has_copies, copy_counts - 1], 0.9))
    # Querying in the tree's order keeps memory access local.
    order, max_size = tree.indices, int(copy_counts.max()) + 1
    distances, neighbors = map(
        np.asarray, tree.query(points[order], max_size, distance_upper_bound=radius)
    )
    is_linked = (distances < radius) & (neighbors != order[:, None])
    first, second = order[np.nonzero(is_linked)[0]], neighbors[is_linked]
    lengths = distances[is_linked]
    # Chains of unrelated rows form oversized components, which a smaller radius splits.
    for scale in 0.85 ** np.arange(1, 10):
        graph = coo_array((np.ones(len(first), bool), (first, second)), (row_count, row_count))
        labels = connected_components(graph, directed=False)[1]
        sizes = np.bincount(labels)
        if sizes.max() <= max_size:
            break
        is_retained = (sizes[labels[first]] <= max_size) | (lengths < scale * radius)
        first, second, lengths = first[is_retained], second[is_retained], lengths[is_retained]
    return labels if sizes.max() <= 0.1 * row_count else None


def _count_copies(distances: np.ndarray, max_copies: int) -> np.ndarray:
    """Count, by row, the neighbours that precede a significant gap in its sorted ``distances``.

    For independent rows of intrinsic dimension m, m·k·log(d[k + 1] / d[k]) is Exp(1) at every k,
    whatever the local density (Levina and Bickel 2004). Estimating m from the distant neighbours
    allows for derived columns and for real clusters, which a normal reference alone does not.
    """
    gaps = np.diff(np.log(np.maximum(distances, 1e-9))) * np.arange(1, distances.shape[1])
    # A column may be derived in some rows only, so use the lower of the row's and the table's m.
    inverse_dimensions = gaps[:, _MAX_COPIES:].mean(axis=1, keepdims=True)
    scores = gaps[:, :max_copies] / inverse_dimensions.clip(max(inverse_dimensions.mean(), 1e-9))
    return np.where(scores.max(axis=1) > _MIN_GAP_SCORE, scores.argmax(axis=1) + 1, 0)
