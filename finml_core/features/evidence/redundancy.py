"""Redundancy among features: duplicates, correlations and principal components."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.features.compute import FeatureSet
from finml_core.features.evidence.ranks import rank_last_axis
from finml_core.features.evidence.sample import get_feature_market, stack_features
from finml_core.formatting import format_count, format_list
from finml_core.stats.correlation import compute_pairwise_correlation, compute_valid_correlation
from finml_core.stats.inference import sample_row_indices
from finml_core.stats.linalg import compute_top_eigenpairs

VARIANCE_THRESHOLD = 0.9
_DUPLICATE_CORRELATION = 0.9995
_MAX_ASSETS, _MAX_CELLS = 100, 25_000
_MIN_VALUES = 10


@dataclass(frozen=True, eq=False)
class FeatureCorrelation:
    """Correlations between features over the whole period, without duplicates.

    Attributes
    ----------
    features
        The features that were compared.
    correlation
        Features × features rank correlations, ordered by hierarchical clustering.
    variance_share
        Fraction of variance explained by each principal component.
    loadings
        Features × components, as correlations.
    duplicates
        Feature → the earlier feature with the same or reversed ranks.
    notes
        Omitted features, and subsampling.
    """

    features: FeatureSet
    correlation: pd.DataFrame
    variance_share: pd.Series
    loadings: pd.DataFrame
    duplicates: dict[str, str]
    notes: tuple[str, ...]

    @property
    def n_components(self) -> int:
        """The number of components that explain 90% of the variance."""
        return int((self.variance_share.cumsum() < VARIANCE_THRESHOLD).sum()) + 1

    @property
    def closest_pair(self) -> tuple[str, str]:
        """The two features with the largest absolute correlation."""
        sizes = np.triu(self.correlation.abs().to_numpy(), 1)
        first, second = divmod(int(sizes.argmax()), len(sizes))
        return self.correlation.index[first], self.correlation.index[second]


def relate_features(features: FeatureSet) -> FeatureCorrelation:
    """Compute rank correlations between features, and their principal components.

    Parameters
    ----------
    features
        The result of ``compute_features``. Each feature is ranked within each asset.

    Returns
    -------
    FeatureCorrelation
        A description of the whole period, which is not point in time.
    """
    from scipy.cluster import hierarchy

    market = get_feature_market(features, "Relating features")
    assets = tuple(market.assets[sample_row_indices(len(market.assets), _MAX_ASSETS, seed=0)])
    date_count = len(market.dates)
    stride = math.ceil(date_count * len(assets) / _MAX_CELLS)
    values = stack_features(
        replace(features, assets=assets), np.arange((date_count - 1) % stride, date_count, stride)
    )
    ranks = rank_last_axis(values.transpose(1, 2, 0))
    table = pd.DataFrame(ranks.reshape(len(features), -1).T, columns=list(features), dtype=float)

    is_usable = (table.count() >= _MIN_VALUES) & (table.abs().max() > 1e-9)
    duplicates = find_duplicates(table.loc[:, is_usable])
    table = table.loc[:, is_usable].drop(columns=list(duplicates))
    if table.shape[1] < 2:
        raise InputError(
            f"Relating features needs two that differ and have {_MIN_VALUES} values each. "
            f"This data gives {table.shape[1] or 'none'} ({market.describe()})."
        )
    matrix = compute_valid_correlation(table.to_numpy())
    distances = (1 - np.abs(matrix[np.triu_indices(len(matrix), 1)])).clip(min=0)
    order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    matrix, names = matrix[np.ix_(order, order)], table.columns[order]

    variances, vectors = compute_top_eigenpairs(matrix)
    variances = variances.clip(min=0)
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(0), np.arange(len(names))])
    components = [f"PC{i + 1}" for i in range(len(names))]
    notes = describe_duplicates(features, duplicates)
    if not is_usable.all():
        omitted = format_list(map(features.label, is_usable.index[~is_usable]))
        notes.append(f"Too short or too flat to correlate: {omitted}.")
    if len(assets) < len(market.assets):
        notes.append(
            f"The correlations between features use {len(assets)} assets, drawn at random."
        )
    if stride > 1:
        notes.append(f"The correlations between features use one date in {stride}, for speed.")
    return FeatureCorrelation(
        features=features,
        correlation=pd.DataFrame(matrix, names, names),
        variance_share=pd.Series(variances / variances.sum(), components),
        loadings=pd.DataFrame(vectors * np.sqrt(variances), names, components),
        duplicates=duplicates,
        notes=tuple(notes),
    )


def find_duplicates(ranks: pd.DataFrame) -> dict[str, str]:
    """Map each column to the first earlier one with which its correlation is near 1 or −1."""
    values = ranks.to_numpy(dtype=float)
    is_duplicate = (
        np.abs(compute_pairwise_correlation(values, min_overlap=_MIN_VALUES))
        > _DUPLICATE_CORRELATION
    )
    duplicates: dict[str, str] = {}
    for index, name in enumerate(ranks.columns):
        earlier = ranks.columns[:index][is_duplicate[index, :index]]
        if originals := [other for other in earlier if other not in duplicates]:
            duplicates[name] = originals[0]
    return duplicates


def describe_duplicates(features: FeatureSet, duplicates: dict[str, str]) -> list[str]:
    if not duplicates:
        return []
    duplicate, original = next(iter(duplicates.items()))
    count_text = format_count(len(duplicates), "copy", "copies")
    return [
        f"Features that rank alike count as one, which sets aside {count_text}: "
        f"“{features.label(duplicate)}” repeats “{features.label(original)}”, for example."
    ]
