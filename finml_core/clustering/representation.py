"""Turn a market's assets into points: representation, normalisation and reduction."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from finml_core.clustering.alignment import build_aligned_paths
from finml_core.clustering.residual_embedding import compute_residuals, embed_residuals
from finml_core.clustering.space import (
    DISTANCES,
    ORDER,
    MetricSpace,
    compute_principal_scores,
    normalize_rows,
    validate_distance_cost,
)
from finml_core.data.market import Market
from finml_core.data.returns import compute_years_held, select_usable_returns
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.methods import BooleanParameter, ChoiceParameter, NumberParameter

_WINDOW_LENGTH = 15  # periods in a window of piecewise normalisation, as in Gavrilov et al. (2000)
SERIES_REPRESENTATIONS = ("prices", "differences", "returns")
MIN_ASSETS, MIN_PERIODS = 3, 10
_PERIODS_PER_DIMENSION = 10
_MAX_LOG_PRICE = 100  # prevents overflow when a compounded path is squared

REPRESENTATION = ChoiceParameter(
    "representation",
    "Representation",
    "comovement",
    {
        "comovement": "Co-movement",
        "prices": "Prices",
        "differences": "Differences",
        "returns": "Returns",
        "profile": "Return, volatility, beta",
    },
    "Co-movement is what assets share beyond the market. Prices, differences and log returns are "
    "compared date by date.",
)
NORMALISATION = ChoiceParameter(
    "normalisation",
    "Normalisation",
    "global",
    {"none": "None", "global": "Global", "piecewise": "Piecewise"},
    "Global gives each series mean 0 and length 1. Piecewise does so in every window of "
    f"{_WINDOW_LENGTH} periods, so that a crisis counts no more than a calm stretch.",
)
REMOVE_MARKET = BooleanParameter(
    "remove_market",
    "Remove the market",
    False,
    "Take out of each asset its beta times the average move of all the assets.",
)
REDUCTION = ChoiceParameter(
    "reduction",
    "Reduction",
    "none",
    {"none": "None", "blocks": "Block means", "fourier": "Fourier", "pca": "PCA"},
    "Keep the means of runs of dates, the lowest frequencies, or the leading components.",
)
DIMENSIONS = NumberParameter(
    "dimensions",
    "Dimensions",
    None,
    2,
    5_000,
    help=f"Automatic is one per {_PERIODS_PER_DIMENSION} periods, or up to 20 components.",
)


@dataclass(frozen=True)
class RepresentationOptions:
    """Keyword options of ``cluster_assets``. An inapplicable option raises ``InputError``."""

    representation: str = "comovement"
    normalisation: str | None = None  # "global" for a series
    remove_market: bool = False
    reduction: str = "none"
    dimensions: int | None = None
    distance: str = "euclidean"
    order: float = 3.0

    def __post_init__(self) -> None:
        parameters = (REPRESENTATION, REMOVE_MARKET, REDUCTION, DIMENSIONS, DISTANCES.choice, ORDER)
        for parameter in parameters:
            vars(self)[parameter.key] = parameter.check(getattr(self, parameter.key))
        is_set = {
            "normalisation": self.normalisation is not None,
            "remove_market": self.remove_market,
            "reduction": self.reduction != "none",
            "dimensions": self.dimensions is not None,
        }
        if self.representation in SERIES_REPRESENTATIONS:
            vars(self)["normalisation"] = NORMALISATION.check(self.normalisation)
        elif any(is_set.values()):
            raise InputError(
                f"The representation {self.representation!r} has no use for "
                f"{format_list(key for key in is_set if is_set[key])}. Leave that out, or set "
                "representation to 'prices', 'differences' or 'returns'."
            )
        if is_set["dimensions"] and not is_set["reduction"]:
            raise InputError("dimensions needs a reduction: 'blocks', 'fourier' or 'pca'.")
        if self.order != ORDER.default and not DISTANCES[self.distance].params:
            raise InputError(f"order is for distance='minkowski', not for {self.distance!r}.")


def get_representation_labels(kind: str) -> dict[str, str]:
    """Return labels by key for the representations that are distinct for a market's ``kind``."""
    labels = dict(REPRESENTATION.options)
    if kind == "levels":
        del labels["returns"]
        labels |= {"prices": "Levels", "profile": "Drift, volatility, beta"}
    return labels


def embed_assets(market: Market, options: RepresentationOptions, *, seed: int = 0) -> MetricSpace:
    """Compute a point from the whole period for each non-constant asset with 10 returns."""
    returns, notes = select_usable_returns(
        market, "Clustering", min_assets=MIN_ASSETS, min_periods=MIN_PERIODS
    )
    assets = returns.columns
    if options.representation in SERIES_REPRESENTATIONS:
        date_count = len(returns) + (options.representation == "prices")
        dimension_count = _count_dimensions(options, len(assets), date_count)
        validate_distance_cost(options.distance, len(assets), dimension_count)
        if dimension_count < (options.dimensions or 0):
            notes.append(
                f"The data has room for {dimension_count:,} dimensions, not {options.dimensions:,}."
            )
        paths, imputation_notes = build_aligned_paths(market, assets, seed=seed)
        notes += imputation_notes
        series = transform_paths(paths, market.kind, options)
        reduced = reduce_dimensions(normalize_series(series, options), options)
        points = pd.DataFrame(reduced, assets, copy=False)
    elif options.representation == "profile":
        log_returns = market.compute_log_returns().loc[returns.index, assets]
        points = _compute_risk_profiles(log_returns, compute_years_held(market)[assets])
    else:
        residuals = compute_residuals(to_log_returns(returns, market.kind))
        points = pd.DataFrame(embed_residuals(residuals), assets)
    return MetricSpace(points, options.distance, options.order, tuple(notes))


def to_log_returns(returns: pd.DataFrame, kind: str) -> np.ndarray:
    """Convert part of ``Market.returns()`` to log returns. A total loss gives −inf."""
    with np.errstate(divide="ignore"):
        return returns.to_numpy() if kind == "levels" else np.log1p(returns.to_numpy(np.float32))


def transform_paths(paths: np.ndarray, kind: str, options: RepresentationOptions) -> np.ndarray:
    """Convert log prices or levels (assets × dates) to ``options.representation``."""
    if options.remove_market:
        returns = np.diff(paths)
        average = returns.mean(0)
        direction = normalize_rows(average, centre=True)
        betas = returns @ direction / (average @ direction or 1)
        residuals = returns - np.outer(betas, average)
        # The residuals of an asset that equals the market are rounding error.
        residuals[residuals.std(1) < 1e-9 * returns.std(1)] = 0
        paths = np.hstack([paths[:, :1], residuals]).cumsum(1)
    if options.representation != "returns" and kind != "levels":
        paths = np.exp(paths.clip(-_MAX_LOG_PRICE, _MAX_LOG_PRICE))
    return paths if options.representation == "prices" else np.diff(paths)


def normalize_series(series: np.ndarray, options: RepresentationOptions) -> np.ndarray:
    if options.normalisation == "none":
        return series
    window_count = (
        max(1, series.shape[1] // _WINDOW_LENGTH) if options.normalisation == "piecewise" else 1
    )
    # The last window includes the remainder, which alone could be too short to normalise.
    last_start = (window_count - 1) * _WINDOW_LENGTH
    windows = normalize_rows(
        series[:, :last_start].reshape(len(series), window_count - 1, _WINDOW_LENGTH), centre=True
    )
    parts = [
        windows.reshape(len(series), last_start),
        normalize_rows(series[:, last_start:], centre=True),
    ]
    return np.hstack(parts) / np.sqrt(window_count)


def _count_dimensions(options: RepresentationOptions, asset_count: int, date_count: int) -> int:
    if options.reduction == "none":
        return date_count
    if options.reduction == "pca":
        return min(
            options.dimensions or min(20, max(2, asset_count // 3)), asset_count - 1, date_count
        )
    return min(options.dimensions or max(4, date_count // _PERIODS_PER_DIMENSION), date_count)


def reduce_dimensions(series: np.ndarray, options: RepresentationOptions) -> np.ndarray:
    dimension_count, date_count = _count_dimensions(options, *series.shape), series.shape[1]
    if options.reduction == "pca":
        return compute_principal_scores(series, dimension_count)
    if options.reduction == "blocks":
        edges = np.arange(dimension_count + 1) * date_count // dimension_count
        return np.add.reduceat(series, edges[:-1], axis=1) / np.diff(edges)
    if options.reduction == "fourier":
        spectrum = np.fft.rfft(series, norm="ortho")[:, : dimension_count // 2 + 1]
        # Account for the conjugate frequencies, so that the full spectrum preserves distances.
        spectrum[:, 1 : (date_count + 1) // 2] *= np.sqrt(2)
        parts = np.stack([spectrum.real, spectrum.imag], axis=-1).reshape(len(series), -1)
        return np.delete(parts, 1, axis=1)[:, :dimension_count]  # the mean has no imaginary part
    return series


def compute_betas(returns: pd.DataFrame, benchmark_returns: pd.Series) -> pd.Series:
    """Regress each column on ``benchmark_returns``, over the dates that both have."""
    aligned = (returns * 0).add(benchmark_returns, axis=0)
    aligned -= aligned.mean()
    sum_of_squares = (aligned**2).sum()
    return (aligned * returns).sum() / sum_of_squares.where(sum_of_squares > 1e-24)


def _compute_risk_profiles(returns: pd.DataFrame, years: pd.Series) -> pd.DataFrame:
    """Return z-scores of annual return, volatility and beta, each over the asset's own dates."""
    beta = compute_betas(returns, returns.mean(axis=1)).fillna(0)
    mean, periods_per_year = returns.sum() / years, returns.count() / years
    # Shrink each mean so that its standard error equals that of the longest history.
    mean = (mean - mean.median()) * np.sqrt(years / years.max())
    volatility = returns.std() * np.sqrt(periods_per_year)
    profile = pd.DataFrame({"return": mean, "volatility": volatility, "beta": beta})
    scores = normalize_rows(profile.to_numpy().T, centre=True).T * np.sqrt(len(profile))
    return pd.DataFrame(scores, profile.index, profile.columns)
