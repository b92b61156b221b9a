"""The registry of regime methods, and the settings that a fit and its refits share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from finml_core.data.market import Market, require_market
from finml_core.errors import InputError
from finml_core.formatting import format_count
from finml_core.methods import MethodRegistry, MethodSpec, NumberParameter
from finml_core.regimes.bull_bear import BullBearRule
from finml_core.regimes.hmm import INDEX_OPTIONS, PANEL_OPTIONS, HmmOptions, fit_hmm
from finml_core.regimes.kmeans import fit_kmeans
from finml_core.regimes.observations import Observations, compute_observations, remove_time_of_day

MAX_ROWS = 500_000
REGIME_NAMES = ("Calm", "Quiet", "Normal", "Elevated", "Turbulent")
"""Every name that a volatility regime can have, in order."""
_NAME_INDICES = {2: (0, 4), 3: (0, 2, 4), 4: (0, 2, 3, 4), 5: (0, 1, 2, 3, 4)}
_TREND_NAMES = ("Bull", "Bear")

N_REGIMES = NumberParameter(
    "n_regimes",
    "Number of regimes",
    None,
    2,
    len(REGIME_NAMES),
    help="By default, the number from 2 to 4 is chosen by held-out likelihood.",
)


class RegimeModel(Protocol):
    """A fitted method. Both calls return dates × regimes probabilities."""

    def filter_probabilities(self, observations: Observations) -> np.ndarray: ...

    def smooth_probabilities(self, observations: Observations) -> np.ndarray: ...


@dataclass(frozen=True)
class RegimeSpec(MethodSpec):
    """A method whose ``function(observations, n_regimes, seed, **params)`` fits a ``RegimeModel``.

    Attributes
    ----------
    likelihood
        The hidden Markov model whose held-out likelihood chooses the number of regimes. None for
        a trend rule, which always has two.
    is_probabilistic
        Whether the method is that model. The others give each date one regime with certainty.
    """

    likelihood: HmmOptions | None = None
    is_probabilistic: bool = False

    @property
    def is_trend_rule(self) -> bool:
        return self.likelihood is None


REGIME_METHODS = MethodRegistry(
    "method",
    "Method",
    RegimeSpec(
        "hmm",
        "Hidden Markov model",
        lambda observations, n_regimes, _seed: fit_hmm(observations, n_regimes, PANEL_OPTIONS),
        "Persistent states of the index's return and of the dispersion between assets, with fat "
        "tails.",
        likelihood=PANEL_OPTIONS,
        is_probabilistic=True,
    ),
    RegimeSpec(
        "markov_switching",
        "Markov switching on the index",
        lambda observations, n_regimes, _seed: fit_hmm(observations, n_regimes, INDEX_OPTIONS),
        "Hamilton's model: the index's return is normal, with a mean and a variance by regime.",
        likelihood=INDEX_OPTIONS,
        is_probabilistic=True,
    ),
    RegimeSpec(
        "kmeans",
        "k-means on rolling features",
        lambda observations, n_regimes, seed, window: fit_kmeans(
            observations, n_regimes, window=window, seed=seed
        ),
        "Clusters the dates by their recent volatility, dispersion and return.",
        (NumberParameter("window", "Window (trading days)", 21, 5, 252),),
        likelihood=PANEL_OPTIONS,
    ),
    RegimeSpec(
        "bull_bear",
        "Bull and bear markets",
        lambda _observations, _n_regimes, _seed, threshold: BullBearRule(threshold),
        "A fall of 20% from a peak is a bear market, and a rise of 20% from a trough ends it.",
        (NumberParameter("threshold", "Size of the move", 0.2, 0.01, 0.5, 0.01),),
    ),
)


@dataclass(frozen=True)
class RegimeSettings:
    """A validated method, with its options. ``n_regimes`` is None if it is to be chosen."""

    spec: RegimeSpec
    n_regimes: int | None
    options: Mapping[str, Any]
    seed: int

    def fit_model(self, observations: Observations, n_regimes: int) -> RegimeModel:
        """Fit the method with ``n_regimes`` regimes."""
        return self.spec.function(observations, n_regimes, self.seed, **self.options)

    def get_names(self, n_regimes: int | None = None) -> tuple[str, ...]:
        """Return the names of ``n_regimes`` regimes, or with None, every possible name in order."""
        if self.spec.is_trend_rule:
            return _TREND_NAMES
        if n_regimes is None:
            return REGIME_NAMES
        return tuple(REGIME_NAMES[index] for index in _NAME_INDICES[n_regimes])


def prepare_inputs(
    market: Market, method: str, n_regimes: int | None, seed: int, options: Mapping[str, Any]
) -> tuple[Observations, RegimeSettings]:
    """Validate the arguments of ``detect_regimes``, and compute the market's observations."""
    require_market(market, "Regime detection")
    spec, n_regimes = REGIME_METHODS.get_method(method), N_REGIMES.check(n_regimes)
    if len(market.dates) > MAX_ROWS:
        raise InputError(
            f"Regime detection takes up to {MAX_ROWS:,} rows, and the data has "
            f"{format_count(len(market.dates), 'row')}. Resample it, or select fewer dates."
        )
    if spec.is_trend_rule and market.kind == "levels":
        raise InputError(
            "Bull and bear markets are defined on prices or returns, and the data holds levels. "
            "Choose another method."
        )
    if spec.is_trend_rule and n_regimes not in {None, 2}:
        raise InputError(f"n_regimes is {n_regimes}, but the bull and bear rule has 2 regimes.")
    settings = RegimeSettings(
        spec, 2 if spec.is_trend_rule else n_regimes, spec.resolve_options(options), seed
    )
    observations = compute_observations(market)
    return observations if spec.is_trend_rule else remove_time_of_day(observations), settings
