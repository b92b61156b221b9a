"""Hidden Markov models of the index and the dispersion, fitted by expectation–maximisation.

With Gaussian emissions and no dispersion, the model is statsmodels' ``MarkovRegression`` with a
switching mean and variance. It is implemented here because real-time refits, cross-validation and
the permutation test fit it hundreds of times.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finml_core.regimes.filtering import (
    Posterior,
    compute_posterior,
    compute_stationary_distribution,
)
from finml_core.regimes.observations import Observations

_TRIAL_ITERATIONS = 2  # of each starting point, before the best one continues
_RANGE_QUANTILES = (0.02, 0.98)
_MIN_RELATIVE_SCALE = 0.1  # stops a regime from collapsing onto repeated values
_MIN_DISPERSION_SCALE = 1e-3
_MIN_DISPERSION_ROWS = 20
_PRIOR_DURATION_DAYS, _MIN_PRIOR_DURATION_ROWS = 126, 12
_MIN_DURATION_DAYS, _MIN_DURATION_ROWS = 10, 3
_MIN_TRANSITION = 1e-8
_MIN_LIKELIHOOD_GAIN = 8.0  # over one regime; independent dates rarely reach it
_TINY = 1e-12


@dataclass(frozen=True)
class HmmOptions:
    """The variant of the model, and the stopping rule of its fit.

    Attributes
    ----------
    degrees_of_freedom
        Of the Student t emissions. None is Gaussian.
    uses_dispersion
        Whether log dispersion is a second observation. It requires t emissions.
    is_sticky
        Whether transitions have a prior, and a minimum expected duration. Without them, regimes
        that last one period would model fat tails and not persistence.
    tolerance, max_iterations
        The fit stops when the log-likelihood gains less than ``tolerance`` in an iteration.
    """

    degrees_of_freedom: float | None
    uses_dispersion: bool
    is_sticky: bool
    tolerance: float
    max_iterations: int


PANEL_OPTIONS = HmmOptions(10.0, True, True, tolerance=0.05, max_iterations=60)
INDEX_OPTIONS = HmmOptions(None, False, False, tolerance=1e-7, max_iterations=300)


@dataclass(frozen=True, eq=False)
class DispersionModel:
    """A regression of log dispersion on the size of the index's move, with an intercept by regime.

    Without the slope, one large move would count twice as evidence of turbulence.
    """

    intercepts: np.ndarray
    slope: float
    scale: float


@dataclass(frozen=True, eq=False)
class HiddenMarkovModel:
    """A fitted model. ``means`` and ``scales`` are those of the index's return, by regime."""

    transition: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    dispersion: DispersionModel | None
    return_unit: float
    options: HmmOptions

    @property
    def variances(self) -> np.ndarray:
        """The variance of the index's return, by regime."""
        freedom = self.options.degrees_of_freedom
        return self.scales**2 * (freedom / (freedom - 2) if freedom else 1)

    def compute_posterior(self, observations: Observations) -> Posterior:
        """Compute the regime probabilities and the log-likelihood of ``observations``."""
        return _run_expectation(
            self, _Design(observations, self.options, self.return_unit)
        ).posterior

    def filter_probabilities(self, observations: Observations) -> np.ndarray:
        """Compute dates × regimes probabilities, each from the observations up to its date."""
        return self.compute_posterior(observations).filtered.T

    def smooth_probabilities(self, observations: Observations) -> np.ndarray:
        """Compute dates × regimes probabilities from all observations."""
        return self.compute_posterior(observations).smoothed.T


class _Design:
    """The arrays that all iterations of a fit share. ``return_unit`` is estimated if it is None."""

    def __init__(
        self, observations: Observations, options: HmmOptions, return_unit: float | None = None
    ) -> None:
        self.observations, self.options, returns = observations, options, observations.returns
        self.return_unit = return_unit or max(float(np.abs(returns - returns.mean()).mean()), _TINY)
        self.prior_duration = observations.get_window(
            _PRIOR_DURATION_DAYS, _MIN_PRIOR_DURATION_ROWS
        )
        self.is_present = ~np.isnan(observations.log_dispersion)
        self.has_dispersion = options.uses_dispersion and (
            np.count_nonzero(self.is_present) >= _MIN_DISPERSION_ROWS
        )

    @cached_property
    def regression_terms(self) -> np.ndarray:
        """3 × dates: 1, the size of the index's move, and log dispersion. 0 without dispersion."""
        move_sizes = np.log1p(np.abs(self.observations.returns) / self.return_unit)
        terms = np.array([np.ones(len(move_sizes)), move_sizes, self.observations.log_dispersion])
        terms[:, ~self.is_present] = 0
        return terms


@dataclass(frozen=True, eq=False)
class _Expectation:
    """The E step of ``model``.

    The weight of each observation in the M step is the inverse of its ratio, so the t
    distribution discounts outliers. Gaussian emissions have ratios of 1.
    """

    model: HiddenMarkovModel
    posterior: Posterior
    return_ratios: np.ndarray | float
    dispersion_ratios: np.ndarray | float

    @property
    def log_likelihood(self) -> float:
        return self.posterior.log_likelihood


def fit_hmm(observations: Observations, n_regimes: int, options: HmmOptions) -> HiddenMarkovModel:
    """Fit ``n_regimes`` regimes, and number them from calm to turbulent."""
    return _sort_regimes(_maximize_likelihood(_Design(observations, options), n_regimes).model)


def estimate_log_likelihood(
    observations: Observations, n_regimes: int, options: HmmOptions
) -> float:
    """Return the log-likelihood after one EM iteration: a cheap lower bound on its maximum."""
    return _try_starting_models(_Design(observations, options), n_regimes, 1).log_likelihood


def fit_hmm_if_supported(
    observations: Observations, n_regimes: int, options: HmmOptions
) -> HiddenMarkovModel:
    """Like ``fit_hmm``, but do not divide a history that shows only one regime.

    Such a history is regime 0, and each further regime has twice the volatility of the last.
    """
    design = _Design(observations, options)
    best, single = (_maximize_likelihood(design, count) for count in (n_regimes, 1))
    if best.log_likelihood - single.log_likelihood >= _MIN_LIKELIHOOD_GAIN:
        return _sort_regimes(best.model)
    transition = _make_prior_transition(design.prior_duration, n_regimes)
    # Regime 0 has outlasted the history, so it is left less than once in that time.
    transition[0, 1:] = 1 / (2 * len(observations) * (n_regimes - 1))
    transition[0, 0] = 1 - transition[0, 1:].sum()
    return replace(
        single.model,
        transition=transition,
        means=single.model.means.repeat(n_regimes),
        scales=single.model.scales * 2.0 ** np.arange(n_regimes),
        dispersion=None,
    )


def _maximize_likelihood(design: _Design, n_regimes: int) -> _Expectation:
    best = _try_starting_models(design, n_regimes, _TRIAL_ITERATIONS)
    return _iterate_em(best, design, design.options.max_iterations)


def _try_starting_models(design: _Design, n_regimes: int, iteration_count: int) -> _Expectation:
    """Run ``iteration_count`` iterations from each starting model, and return the best state."""
    transition, trials = _make_prior_transition(design.prior_duration, n_regimes), []
    for labels in _partition_dates(design, n_regimes):
        membership = ((labels == np.arange(n_regimes)[:, None]) + 1e-3) / (1 + 1e-3 * n_regimes)
        model = _fit_emissions(design, transition, membership, membership)
        trials.append(_iterate_em(_run_expectation(model, design), design, iteration_count))
    return max(trials, key=lambda trial: trial.log_likelihood)


def _partition_dates(design: _Design, n_regimes: int) -> list[np.ndarray]:
    """Return starting labels, from the moving average of each observed series."""
    observations = design.observations
    returns, log_dispersion = observations.returns, observations.log_dispersion
    if n_regimes == 1:
        return [np.zeros(len(returns), dtype=int)]
    series = [np.sqrt(np.abs(returns - _compute_quantiles(returns, np.array(0.5))))]
    if design.has_dispersion:
        is_present = design.is_present
        series.append(np.where(is_present, log_dispersion, log_dispersion[is_present].mean()))
    kernel = np.ones(min(observations.get_window(21, 5), len(returns) // 4))
    levels = 1 - (1 - np.arange(1, n_regimes) / n_regimes) ** 1.5
    averages = [np.convolve(values - values.mean(), kernel, "same") for values in series]
    partitions = [_compute_quantiles(values, levels).searchsorted(values) for values in averages]
    if n_regimes > 2:
        # Quantiles would divide a dominant calm regime, and merge two rare ones.
        low, high = _compute_quantiles(averages[-1], np.array(_RANGE_QUANTILES))
        edges = np.linspace(low, high, n_regimes + 1)
        partitions.append(edges[1:-1].searchsorted(averages[-1]))
    return partitions


def _compute_quantiles(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Equals ``np.quantile``, whose overhead is several times the cost of this sort."""
    return np.interp(levels * (len(values) - 1), np.arange(len(values)), np.sort(values))


def _make_prior_transition(duration: int, n_regimes: int) -> np.ndarray:
    transition = np.full((n_regimes, n_regimes), 1 / (duration * max(n_regimes - 1, 1)))
    transition.flat[:: n_regimes + 1] = 1 - (n_regimes > 1) / duration
    return transition


def _iterate_em(state: _Expectation, design: _Design, max_iterations: int) -> _Expectation:
    for _ in range(max_iterations):
        smoothed = state.posterior.smoothed
        model = _fit_emissions(
            design,
            _fit_transition(state.posterior, design),
            smoothed / state.return_ratios,
            smoothed / state.dispersion_ratios,
        )
        previous, state = state, _run_expectation(model, design)
        if state.log_likelihood - previous.log_likelihood < design.options.tolerance:
            break
    return state


def _run_expectation(model: HiddenMarkovModel, design: _Design) -> _Expectation:
    freedom, scales = model.options.degrees_of_freedom, model.scales[:, None]
    squares = np.square((design.observations.returns - model.means[:, None]) / scales)
    if freedom is None:
        log_densities = -0.5 * squares - np.log(scales * math.sqrt(2 * math.pi))
        return _Expectation(model, compute_posterior(log_densities, model.transition), 1.0, 1.0)
    log_constant = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)
    log_constant -= math.log(freedom * math.pi) / 2
    return_ratios, log_constants = 1 + squares / freedom, log_constant - np.log(scales)
    dispersion_ratios: np.ndarray | float = 1.0
    if (dispersion := model.dispersion) is not None:
        is_present, move_sizes, log_dispersion = design.regression_terms
        residuals = log_dispersion - dispersion.slope * move_sizes - dispersion.intercepts[:, None]
        dispersion_ratios = 1 + np.square(residuals) * (
            is_present / (freedom * dispersion.scale**2)
        )
        log_constants = log_constants + is_present * (log_constant - math.log(dispersion.scale))
    log_densities = log_constants - (freedom + 1) / 2 * np.log(return_ratios * dispersion_ratios)
    posterior = compute_posterior(log_densities, model.transition)
    return _Expectation(model, posterior, return_ratios, dispersion_ratios)


def _fit_transition(posterior: Posterior, design: _Design) -> np.ndarray:
    counts, current = posterior.transition_counts, posterior.transition
    size = len(counts)
    if design.options.is_sticky:
        # The prior is worth one spell in each regime.
        counts += design.prior_duration * _make_prior_transition(design.prior_duration, size)
        stays = counts.diagonal()
        min_duration = design.observations.get_window(_MIN_DURATION_DAYS, _MIN_DURATION_ROWS)
        counts.flat[:: size + 1] = np.maximum(stays, (counts.sum(1) - stays) * (min_duration - 1))
    else:
        # The first regime is drawn from the stationary distribution, which depends on the
        # transitions. Adding that term's gradient makes the fixed point the exact maximum.
        shares = compute_stationary_distribution(current)
        first_ratios = posterior.smoothed[:, 0] / shares
        gradient = np.linalg.solve(np.eye(size) - current + shares, first_ratios)
        correction = current * shares[:, None] * (gradient - (current @ gradient)[:, None])
        counts = np.maximum(counts + correction, counts / 2) + _TINY
    transition = np.maximum(counts / counts.sum(1, keepdims=True), _MIN_TRANSITION)
    return transition / transition.sum(1, keepdims=True)


def _fit_emissions(
    design: _Design,
    transition: np.ndarray,
    return_weights: np.ndarray,
    dispersion_weights: np.ndarray,
) -> HiddenMarkovModel:
    """Run the M step of the emissions, with regimes × dates weights for each series."""
    returns = design.observations.returns
    totals = return_weights.sum(1) + _TINY
    means = return_weights @ returns / totals
    # Dividing by the weights has the same fixed point as dividing by the probabilities, and
    # converges faster.
    variances = np.vecdot(return_weights, np.square(returns - means[:, None])) / totals
    scales = np.maximum(np.sqrt(variances), _MIN_RELATIVE_SCALE * design.return_unit)
    dispersion = _fit_dispersion(design, dispersion_weights) if design.has_dispersion else None
    return HiddenMarkovModel(
        transition, means, scales, dispersion, design.return_unit, design.options
    )


def _fit_dispersion(design: _Design, weights: np.ndarray) -> DispersionModel:
    """Fit the weighted least squares regression with one intercept per regime."""
    terms, weights = design.regression_terms, weights + _TINY
    sums = terms @ weights.T
    totals, means = sums[0], sums[1:] / sums[0]
    within = (terms[1:] * weights.sum(0)) @ terms[1:].T - sums[1:] @ means.T
    slope = float(within[0, 1] / max(within[0, 0], _TINY))
    variance = max(within[1, 1] - slope * within[0, 1], 0.0) / totals.sum()
    scale = max(math.sqrt(variance), _MIN_DISPERSION_SCALE)
    return DispersionModel(means[1] - slope * means[0], slope, scale)


def _sort_regimes(model: HiddenMarkovModel) -> HiddenMarkovModel:
    """Order the regimes by the product of the index's volatility and the dispersion."""
    dispersion = model.dispersion
    order = np.argsort(np.log(model.scales) + (dispersion.intercepts if dispersion else 0))
    return replace(
        model,
        transition=model.transition[np.ix_(order, order)],
        means=model.means[order],
        scales=model.scales[order],
        dispersion=dispersion and replace(dispersion, intercepts=dispersion.intercepts[order]),
    )
