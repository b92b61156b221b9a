"""Cluster consecutive periods, and track the changes of membership."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from finml_core.clustering.fit import Clusters
from finml_core.clustering.representation import embed_assets
from finml_core.clustering.resampling import (
    count_label_pairs,
    get_refit_options,
    label_space,
    slice_market,
)
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.methods import NumberParameter
from finml_core.progress import track_progress
from finml_core.stats.inference import MonteCarloTest

PERIODS = NumberParameter(
    "periods", "Periods", None, 2, 12, help="Equal spans, each clustered on its own."
)
ABSENT = -1
_MAX_CLUSTERS = 60
MIN_PERIOD_ROWS = 20
_DEFAULT_PERIODS = 5
_PERMUTATION_COUNT = 199


@dataclass(frozen=True, eq=False)
class ClusterHistory:
    """Membership by period. Labels are aligned with those of the whole-period clustering.

    Attributes
    ----------
    members
        Assets × periods. Label 0 is noise, and -1 an asset with too few returns.
    spans
        ``start`` and ``end`` dates by period.
    retention_test
        Share of assets that keep their cluster between periods, against permuted labels.
    notes
        Counts the assets that join after the first period.
    """

    members: pd.DataFrame
    spans: pd.DataFrame
    retention_test: MonteCarloTest
    notes: tuple[str, ...]

    @property
    def flows(self) -> pd.DataFrame:
        """Count of ``assets`` that move ``from`` one label ``to`` another after each ``period``."""
        values = self.members.to_numpy()
        transitions = {
            "period": np.tile(self.members.columns[:-1], len(values)),
            "from": values[:, :-1].ravel(),
            "to": values[:, 1:].ravel(),
        }
        return (
            pd.DataFrame(transitions).groupby(list(transitions)).size().reset_index(name="assets")
        )

    @property
    def transitions(self) -> pd.DataFrame:
        """Transition matrix between the labels of consecutive periods. Rows sum to 1."""
        flows = self.flows
        flows = flows[(flows[["from", "to"]] != ABSENT).all(axis=1)]
        counts = flows.groupby(["from", "to"])["assets"].sum().unstack(fill_value=0)
        return counts.div(counts.sum(axis=1), axis=0)


def track_clusters(
    clusters: Clusters, *, periods: int | None = None, seed: int = 0
) -> ClusterHistory:
    """Cluster disjoint consecutive periods, and match each period's labels to the previous one's.

    An asset is included in a period if it has at least half the median number of returns there.

    Parameters
    ----------
    clusters
        From ``cluster_assets``, with 2 to 60 clusters.
    periods
        Number of equal periods, from 2 to 12. None is five, or fewer if they would be shorter than
        a year.
    seed
        Seed of the permutation test.

    Returns
    -------
    ClusterHistory
        Labels (assets × periods), each fitted on its own period only.
    """
    market, representation = clusters.market, clusters.representation
    if market is None or representation is None:
        raise InputError("Membership through time needs dated prices. This is a table of rows.")
    if not 2 <= clusters.n_clusters <= _MAX_CLUSTERS:
        raise InputError(
            f"Membership through time follows 2 to {_MAX_CLUSTERS} clusters. "
            f"This grouping has {clusters.n_clusters:,}. Choose another number."
        )
    assets, options = clusters.labels.index, get_refit_options(clusters)
    present = market.returns()[assets].notna()
    # Use only the dates with enough assets to cluster.
    rows = np.flatnonzero(present.sum(axis=1) >= min(len(assets), max(3, clusters.n_clusters + 1)))
    years = len(rows) // market.window(252, least=MIN_PERIOD_ROWS)
    periods = PERIODS.check(periods) or int(np.clip(years, 2, _DEFAULT_PERIODS))
    if len(rows) < periods * MIN_PERIOD_ROWS:
        raise InputError(
            f"{periods} periods need {format_count(periods * MIN_PERIOD_ROWS, market.period)} of "
            f"returns. This data has {len(rows):,}. Choose fewer periods or more dates."
        )

    splits = np.array_split(rows, periods)
    members = np.full((periods, len(assets)), ABSENT)
    for period, period_rows in enumerate(track_progress(splits)):
        counts = present.iloc[period_rows].sum()
        trading = assets[counts >= counts[counts > 0].median() / 2]
        # A first return needs the price before it.
        span = slice(period_rows[0] - (market.kind != "returns"), period_rows[-1] + 1)
        try:
            space = embed_assets(slice_market(market, trading, span), representation)
            period_labels = label_space(space, options)
        except InputError as error:
            raise InputError(f"Period {period + 1} of {periods} is too thin. {error}") from None
        members[period] = period_labels.reindex(assets, fill_value=ABSENT)
        if period:
            members[period] = _align_labels(
                members[period], members[period - 1], members[:period].max()
            )
    full_period_labels = np.tile(clusters.labels.to_numpy(dtype=int), periods)
    members = _align_labels(members.ravel(), full_period_labels, clusters.n_clusters).reshape(
        members.shape
    )

    index = pd.RangeIndex(1, periods + 1, name="period")
    date_ranges = [market.dates[period_rows[[0, -1]]].to_list() for period_rows in splits]
    late_count = int(((members[0] == ABSENT) & (members[1:] != ABSENT).any(0)).sum())
    note = f"Through time: {format_count(late_count, 'asset')} joined after the first period."
    return ClusterHistory(
        members=pd.DataFrame(members.T, assets, index),
        spans=pd.DataFrame(date_ranges, index, ["start", "end"]),
        retention_test=_test_retention(members, np.random.default_rng(seed)),
        notes=(note,) if late_count else (),
    )


def _align_labels(labels: np.ndarray, reference: np.ndarray, max_used_label: int) -> np.ndarray:
    """Give each cluster its match's label in ``reference``, or one above ``max_used_label``."""
    from scipy.optimize import linear_sum_assignment

    source_labels, reference_labels = (
        np.unique(np.r_[0, side.clip(min=0)]) for side in (labels, reference)
    )
    contingency = count_label_pairs(
        np.searchsorted(source_labels, labels), np.searchsorted(reference_labels, reference)
    )[1:, 1:]
    rows, columns = linear_sum_assignment(contingency, maximize=True)
    source_labels, reference_labels = source_labels[1:][rows], reference_labels[1:][columns]
    mapping = np.zeros(labels.max(initial=0) + 1, dtype=int)
    mapping[source_labels] = reference_labels
    unmatched = np.setdiff1d(labels[labels > 0], source_labels)
    mapping[unmatched] = max(max_used_label, 0) + 1 + np.arange(len(unmatched))
    return np.where(labels > 0, mapping[labels.clip(min=0)], labels)


def _test_retention(members: np.ndarray, rng: np.random.Generator) -> MonteCarloTest:
    """Rematch the labels after each permutation, because matching alone retains some assets."""
    pairs = []
    for before, after in pairwise(members):
        is_tracked = (before > 0) & (after >= 0)
        pairs.append((before[is_tracked], after[is_tracked]))
    total = sum(len(before) for before, _ in pairs)
    if not total:
        raise InputError("No clustered asset trades in two periods running. Try fewer periods.")
    null_counts = sum(_permute_overlap(before, after, rng) for before, after in pairs)
    retained_count = sum(int((before == after).sum()) for before, after in pairs)
    return MonteCarloTest(retained_count / total, np.asarray(null_counts) / total)


def _permute_overlap(before: np.ndarray, after: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the overlap of the best match of ``before`` with each permutation of ``after``."""
    from scipy.optimize import linear_sum_assignment

    overlaps = []
    for _ in track_progress(range(_PERMUTATION_COUNT)):
        contingency = count_label_pairs(rng.permutation(after), before)[1:, 1:]
        overlaps.append(contingency[linear_sum_assignment(contingency, maximize=True)].sum())
    return np.array(overlaps)
