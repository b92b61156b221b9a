"""Mutual information between features and the target, which detects non-monotone dependence."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.errors import InputError
from finml_core.features.evidence.correlation import (
    SECONDARY_ALPHA,
    FeatureEvidence,
    validate_comparison,
)
from finml_core.features.evidence.sample import QUINTILE_COUNT, assign_quintiles, demean_outcomes
from finml_core.progress import track_progress
from finml_core.stats.inference import MonteCarloTest

_DRAW_COUNT = 1999
_HORIZONS_PER_BLOCK = 4
_MIN_BLOCKS, _MAX_BLOCKS = 10, 60


@dataclass(frozen=True, eq=False)
class MutualInformation:
    """Mutual information with the target: significant features first, then by size.

    Attributes
    ----------
    evidence, comparison
        The features and the comparison that were tested.
    table
        By feature, in bits: ``information``, its null mean ``by_chance`` and critical value
        ``threshold``; ``p_value`` (corrected for the number of features) and ``significant`` (at
        0.25%). For returns, information about magnitude alone is reported in ``about_size``.
    """

    evidence: FeatureEvidence
    comparison: str
    table: pd.DataFrame

    @property
    def informative(self) -> tuple[str, ...]:
        return tuple(self.table.index[self.table["significant"]])


def measure_information(
    evidence: FeatureEvidence, *, comparison: str | None = None, seed: int = 0
) -> MutualInformation:
    """Test the information between each feature's quintile and the target's quartile or sign.

    The null distribution flips the sign of the dependence in random blocks of dates, for all assets
    and features at once. That preserves overlap, persistence, volatility clustering and
    cross-correlation. scikit-learn's estimators would need a full pass per draw.

    Parameters
    ----------
    evidence
        The result of ``check_features``.
    comparison
        "time", "assets" or "within". None is that of the top feature. Across assets, the quintiles'
        mean simple returns must also differ significantly.
    seed
        Seed of the sign flips.

    Returns
    -------
    MutualInformation
        Information in bits, with max-statistic p-values.
    """
    comparison = validate_comparison(evidence, comparison, "Measuring information")
    sample = evidence.sample
    n_dates = len(sample.rows)
    n_blocks = min(n_dates // (_HORIZONS_PER_BLOCK * sample.overlap), _MAX_BLOCKS)
    if n_blocks < _MIN_BLOCKS:
        raise InputError(
            f"Testing mutual information needs a history of {_MIN_BLOCKS * _HORIZONS_PER_BLOCK} "
            f"horizons, and this one has {n_dates // sample.overlap}. Try a shorter horizon."
        )
    blocks = np.broadcast_to(
        (np.arange(n_dates) * n_blocks // n_dates)[:, None], sample.outcomes.shape
    )
    method, excess_returns = (
        sample.resolve_comparison(comparison),
        sample.get_excess_returns(comparison),
    )
    classes = [
        demean_outcomes(x, method)
        for x in _encode_classes(sample.get_outcomes(comparison), sample.target)
    ]
    flips = np.random.default_rng(seed).choice([-1.0, 1.0], (_DRAW_COUNT + 1, n_blocks))
    flips[0] = 1

    draws, about_size, dispersions = {}, {}, {}
    for name in track_progress(evidence.distinct):
        scores = sample.get_scores(name, comparison)
        is_paired = np.isfinite(scores) & np.isfinite(classes[0])
        if not is_paired.any():
            continue
        cells = blocks[is_paired] * QUINTILE_COUNT + assign_quintiles(scores[is_paired], method)
        if excess_returns is not None:
            return_sums = np.bincount(cells, excess_returns[is_paired], n_blocks * QUINTILE_COUNT)
            dispersions[name] = (flips @ return_sums.reshape(n_blocks, QUINTILE_COUNT)).var(axis=1)
        sums = [
            np.bincount(cells, indicator[is_paired], n_blocks * QUINTILE_COUNT)
            for indicator in classes
        ]
        # Blocks × quintiles × classes: each cell's share minus its share under independence.
        excess = np.stack(sums, axis=-1).reshape(n_blocks, QUINTILE_COUNT, -1) / is_paired.sum()
        excess -= excess.mean(1, keepdims=True)
        # The symmetric part predicts the magnitude of a return but not its sign, so it is excluded.
        symmetric = (excess + excess[..., ::-1]) / 2 * (sample.target != "volatility")
        about_size[name] = float(_compute_information_bits(symmetric.sum(0)))
        draws[name] = _compute_information_bits(np.tensordot(flips, excess - symmetric, 1))
    bits = pd.DataFrame(draws)
    bits = bits.loc[:, bits.mean() > 1e-12]
    if bits.empty:
        raise InputError("No feature differs between assets. Compare over time.")

    null_means = bits.iloc[1:].mean()
    p_values, null_maxima = _test_maximum(bits)
    if dispersions:
        p_values = p_values.clip(lower=_test_maximum(pd.DataFrame(dispersions)[bits.columns])[0])
    table = pd.DataFrame(
        {
            "information": bits.iloc[0],
            "about_size": pd.Series(about_size),
            "by_chance": null_means,
            "threshold": null_means
            * np.sort(null_maxima)[-round(SECONDARY_ALPHA * (_DRAW_COUNT + 1))],
            "p_value": p_values,
            "significant": p_values <= SECONDARY_ALPHA,
        },
        index=bits.columns.rename("feature"),
    )
    order = np.lexsort([-table["information"], ~table["significant"]])
    return MutualInformation(evidence, comparison, table.iloc[order])


def _test_maximum(statistics: pd.DataFrame) -> tuple[pd.Series, np.ndarray]:
    """Max-statistic p-values of the first row against the other rows, and those rows' maxima.

    Persistent features have larger null statistics, so each column is divided by its null mean.
    """
    ratios = statistics / statistics.iloc[1:].mean().clip(lower=1e-30)
    maxima = ratios.iloc[1:].max(axis=1).to_numpy()
    return ratios.iloc[0].map(lambda ratio: MonteCarloTest(ratio, maxima).p_value), maxima


def _encode_classes(outcomes: np.ndarray, target: str) -> list[np.ndarray]:
    """Membership of each class, lowest first. An outcome on a boundary is half in each."""
    cuts = [-2, 0, 2] if target == "direction" else [-2, -0.5, 0, 0.5, 2]
    return list(np.diff([np.heaviside(cut - outcomes, 0.5) for cut in cuts], axis=0))


def _compute_information_bits(excess: np.ndarray) -> np.ndarray:
    """Compute the mutual information of tables with uniform margins from their ``excess``."""
    from scipy.special import kl_div

    uniform = 1 / (excess.shape[-2] * excess.shape[-1])
    terms = kl_div((uniform + excess).clip(min=0), uniform)
    return terms.sum((-2, -1)) / np.log(2)
