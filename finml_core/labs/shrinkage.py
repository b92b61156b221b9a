"""Penalties and components against least squares, on simulated rows with known slopes.

The truth is known, so out-of-sample R² is exact: it is scored on the population's moments.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from finml_core.methods import ChoiceParameter, NumberParameter
from finml_core.models.dataset import Dataset
from finml_core.models.solvers import shrinkage
from finml_core.models.solvers.least_squares import Solver, solve_path
from finml_core.models.solvers.moments import Moments, compute_moments
from finml_core.progress import track_progress

ROW_COUNT = 50
TRUE_R2 = 0.75
_DIRECTION_COUNT = 16
TRUTH = ChoiceParameter(
    "truth",
    "Truth",
    "sparse",
    {"sparse": "Sparse", "dense": "Dense", "direction": "One direction"},
    "Three features matter, or all do, or one principal component does.",
)
FEATURES = NumberParameter("features", f"Features, for {ROW_COUNT} rows", 80, 10, 100, 10)
METHOD = ChoiceParameter(
    "method",
    "Slopes of",
    "lasso",
    {"ols": "Least squares", "ridge": "Ridge", "lasso": "LASSO", "elastic_net": "Elastic net"},
)
DIRECTION = NumberParameter(
    "direction", "Direction with the signal", 12, 1, _DIRECTION_COUNT, 1, "1 has the most variance."
)
_PATHS: dict[str, tuple[Solver, np.ndarray]] = {
    "ols": (shrinkage.solve_ridge, np.zeros(1)),
    "ridge": (shrinkage.solve_ridge, np.geomspace(30, 0.01, 12)),
    "lasso": (shrinkage.solve_elastic_net, np.geomspace(0.5, 0.025, 7)),
    "elastic_net": (partial(shrinkage.solve_elastic_net, l1_ratio=0.5), np.geomspace(1, 0.05, 7)),
}
_REDUCERS = {"pcr": shrinkage.solve_pcr, "pls": shrinkage.solve_pls}
_SPARSE_INDICES = [1, 4, 7]
_ADJACENT_CORRELATION = 0.3
_VARIANCE_RATIO = 0.8  # of each direction to the previous one
_COMPONENT_ROW_COUNT = 200


@dataclass(frozen=True, eq=False)
class PenaltyComparison:
    """The result of :func:`race_penalties`.

    Attributes
    ----------
    scores
        Out-of-sample R², (features, sample) × methods.
    slopes
        By feature count, for the first sample: features × ``truth`` and each method.
    """

    scores: pd.DataFrame
    slopes: dict[int, pd.DataFrame]

    @property
    def median_scores(self) -> pd.DataFrame:
        """Medians, because the mean error of least squares is infinite if features ≈ rows."""
        return self.scores.groupby(level="features").median()

    def nearest(self, features: int) -> int:
        """Return the fitted feature count closest to ``features``, which a URL may set freely."""
        return min(self.slopes, key=lambda feature_count: abs(feature_count - features))

    def count_wins(self, features: int, method: str, baseline: str) -> tuple[int, int]:
        """Count the samples in which ``method`` outscores ``baseline``, and all samples."""
        scores = self.scores.loc[[features]]
        return int((scores[method] > scores[baseline]).sum()), len(scores)


@dataclass(frozen=True, eq=False)
class ComponentComparison:
    """The result of :func:`race_components`.

    Attributes
    ----------
    scores
        Mean out-of-sample R², component count × ``pcr`` and ``pls``.
    variance_share
        Each principal direction's share of the features' variance.
    direction
        The direction on which the target depends, from 1.
    """

    scores: pd.DataFrame
    variance_share: pd.Series
    direction: int

    @property
    def required_components(self) -> pd.Series:
        """The minimum number of components that reaches 90% of the R² of least squares."""
        return (self.scores >= 0.9 * self.scores.iloc[-1]).idxmax()


def race_penalties(*, dense: bool = False, samples: int = 9, seed: int = 0) -> PenaltyComparison:
    """Score least squares, ridge, LASSO and the elastic net with 10 to 100 features.

    Each sample has 50 training rows, and 50 validation rows on which the penalty is chosen.

    Parameters
    ----------
    dense
        Whether all true slopes are nonzero, instead of three.
    samples
        Number of simulated samples, from 1 to 200.
    seed
        Seed of the random draws.

    Returns
    -------
    PenaltyComparison
        Out-of-sample R² and the estimated slopes.
    """
    samples = NumberParameter("samples", "Samples", 9, 1, 200).check(samples)
    rng = np.random.default_rng(seed)
    max_features = int(FEATURES.high)
    indices = np.arange(max_features)
    covariance = _ADJACENT_CORRELATION ** np.abs(indices - indices[:, None])
    pattern = (
        rng.choice([-1.0, 1.0], max_features) if dense else 1.0 * np.isin(indices, _SPARSE_INDICES)
    )
    # Reuse the draws for every feature count, to reduce the variance of the differences.
    x = (
        rng.standard_normal((samples, 2, ROW_COUNT, max_features))
        @ np.linalg.cholesky(covariance).T
    )
    noise = rng.normal(0, np.sqrt(1 - TRUE_R2), (samples, 2, ROW_COUNT))
    scores, slopes = {}, {}
    for feature_count in track_progress(
        range(int(FEATURES.low), max_features + 1, int(FEATURES.step))
    ):
        truth, population = _compute_population_moments(
            covariance[:feature_count, :feature_count], pattern[:feature_count]
        )
        for i in range(samples):
            training, validation = map(
                partial(_compute_sample_moments, truth),
                x[i, :, :, :feature_count],
                noise[i],
                strict=True,
            )
            estimates, score = {"truth": truth}, {}
            for method, (solver, levels) in _PATHS.items():
                path = solve_path(training, solver, levels)
                best = validation.compute_squared_error(*path).argmin()
                estimates[method] = path[0][:, best]
                score[method] = 1 - population.compute_squared_error(*path)[best]
            scores[feature_count, i] = score
            if i == 0:
                slopes[feature_count] = pd.DataFrame(estimates, indices[:feature_count] + 1)
    table = pd.DataFrame.from_dict(scores, orient="index").rename_axis(["features", "sample"])
    return PenaltyComparison(table, slopes)


def race_components(direction: int | None = None, *, seed: int = 0) -> ComponentComparison:
    """Score PCR and PLS when the target depends on one principal direction alone.

    Parameters
    ----------
    direction
        That direction's rank by variance, from 1 to 16. None selects 12.
    seed
        Seed of the random draws.

    Returns
    -------
    ComponentComparison
        Out-of-sample R², averaged over 30 samples of 200 rows.
    """
    from scipy.linalg import hadamard

    direction = DIRECTION.check(direction)
    rng = np.random.default_rng(seed)
    counts = np.arange(1, _DIRECTION_COUNT + 1)
    # These axes give every feature the same variance, so standardizing does not rotate them.
    axes = hadamard(_DIRECTION_COUNT) / np.sqrt(_DIRECTION_COUNT)
    variances = _VARIANCE_RATIO**counts
    root = axes * np.sqrt(variances)
    truth, population = _compute_population_moments(root @ root.T, axes[:, direction - 1])
    x = rng.standard_normal((30, _COMPONENT_ROW_COUNT, _DIRECTION_COUNT)) @ root.T
    noise = rng.normal(0, np.sqrt(1 - TRUE_R2), x.shape[:2])
    samples = list(map(partial(_compute_sample_moments, truth), x, noise, strict=True))
    errors = {
        key: np.mean(
            [population.compute_squared_error(*solve_path(s, solver, counts)) for s in samples], 0
        )
        for key, solver in _REDUCERS.items()
    }
    shares = pd.Series(variances / variances.sum(), counts)
    return ComponentComparison(1 - pd.DataFrame(errors, counts), shares, direction)


def _compute_population_moments(
    covariance: np.ndarray, pattern: np.ndarray
) -> tuple[np.ndarray, Moments]:
    """Scale ``pattern`` to slopes that explain ``TRUE_R2`` of a unit-variance target."""
    truth = pattern * np.sqrt(TRUE_R2 / (pattern @ covariance @ pattern))
    target_covariance = covariance @ truth
    joint = np.vstack(
        [np.column_stack([covariance, target_covariance]), np.append(target_covariance, 1)]
    )
    return truth, Moments(1.0, np.zeros(len(joint)), joint)


def _compute_sample_moments(truth: np.ndarray, x: np.ndarray, noise: np.ndarray) -> Moments:
    names = tuple(map(str, range(len(truth))))
    return compute_moments(Dataset(x, x @ truth + noise, names, names))
