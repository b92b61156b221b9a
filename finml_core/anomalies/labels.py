"""Evaluate scores against known labels, and inject shocks to create labels."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from finml_core.data.market import Market, require_market
from finml_core.errors import InputError
from finml_core.features.volatility import compute_rolling_volatility
from finml_core.methods import NumberParameter
from finml_core.stats.metrics import compute_roc_curve

SHOCK_SIZE = NumberParameter(
    "size", "Shock size", 3.0, 1.0, 10.0, 0.5, "In standard deviations of the last three months."
)
SHOCK_RATE = NumberParameter("rate", "Share of cells", 0.001, 0.00001, 0.1, 0.001)
_MAX_CURVE_POINTS = 400


@dataclass(frozen=True, eq=False)
class LabelMetrics:
    """Classification metrics of anomaly scores against labels.

    Random scores have an AUC of 0.5, a precision of ``base_rate`` and a recall of
    ``flagged_share``.

    Attributes
    ----------
    n_cases, n_anomalies
        The number of cases with a score and a label, and of anomalies among them.
    precision, recall, false_positive_rate
        At the threshold. ``precision`` is NaN if nothing is flagged.
    flagged_share
        The share of cases above the threshold.
    auc, average_precision
        Over all thresholds.
    p_value
        One-sided, for an AUC of 0.5, counting each date or row once.
    roc, pr
        Curves of at most 400 points: "false_positive_rate" and "recall"; "recall" and "precision".
    notes
        The number of anomalies without a score.
    """

    n_cases: int
    n_anomalies: int
    precision: float
    recall: float
    false_positive_rate: float
    flagged_share: float
    auc: float
    average_precision: float
    p_value: float
    roc: pd.DataFrame
    pr: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def base_rate(self) -> float:
        return self.n_anomalies / self.n_cases


@dataclass(frozen=True, eq=False)
class InjectedShocks:
    """A market with injected shocks.

    Attributes
    ----------
    market
        A copy of the input that includes the shocks.
    shocks
        Dates × assets, True where there is a shock.
    """

    market: Market
    shocks: pd.DataFrame


def score_against_labels(
    scores: pd.Series | pd.DataFrame, labels: pd.Series | pd.DataFrame, threshold: float
) -> LabelMetrics:
    """Evaluate anomaly scores at a threshold, and over all thresholds.

    Parameters
    ----------
    scores
        By row, or dates × assets. Larger is more unusual, and NaN is ignored.
    labels
        Of the same type, and aligned by index and column: True or 1 for an anomaly, False or 0 for
        an ordinary case, and NaN if unknown.
    threshold
        A case with a higher score is flagged.

    Returns
    -------
    LabelMetrics
        Precision, recall, AUC and the curves, over all cases with a score and a label.
    """
    truth, values = _align_labels(labels, scores), scores.to_numpy(dtype=float)
    scored = ~np.isnan(values)
    anomalous, normal = (truth == 1) & scored, (truth == 0) & scored
    positives, negatives = values[anomalous], values[normal]
    if not (len(positives) and len(negatives)):
        raise InputError(
            f"Of the cases with a score, {len(positives):,} are labelled anomalies and "
            f"{len(negatives):,} ordinary. Give at least one of each."
        )
    curve = compute_roc_curve(positives, negatives)
    roc = dict(zip(("false_positive_rate", "recall"), curve.points, strict=True))
    # Cells of one date are correlated, so the Mann–Whitney variance counts dates.
    date_counts = [mask.reshape(len(mask), -1).any(1).sum() for mask in (anomalous, normal)]
    standard_error = math.sqrt((sum(date_counts) + 1) / (12 * date_counts[0] * date_counts[1]))
    true_positives = int((positives > threshold).sum())
    false_positives = int((negatives > threshold).sum())
    unscored = int((truth == 1).sum()) - len(positives)
    return LabelMetrics(
        n_cases=len(positives) + len(negatives),
        n_anomalies=len(positives),
        precision=true_positives / (true_positives + false_positives)
        if true_positives + false_positives
        else np.nan,
        recall=true_positives / len(positives),
        false_positive_rate=false_positives / len(negatives),
        flagged_share=(true_positives + false_positives) / (len(positives) + len(negatives)),
        auc=curve.auc,
        average_precision=curve.average_precision,
        p_value=math.erfc((curve.auc - 0.5) / standard_error / math.sqrt(2)) / 2,
        roc=_downsample_curve(pd.DataFrame(roc)),
        pr=_downsample_curve(pd.DataFrame({"recall": curve.recall, "precision": curve.precision})),
        notes=(f"Labelled anomalies left out for lack of a score: {unscored:,}.",) * bool(unscored),
    )


def plant_shocks(
    market: Market, *, size: float = 3, rate: float = 0.001, seed: int = 0
) -> InjectedShocks:
    """Inject permanent single-asset jumps, up or down, at random cells.

    They are overnight jumps that leave range and volume unchanged.

    Parameters
    ----------
    market
        Prices, returns or levels.
    size
        In standard deviations of the log returns of the preceding 63 trading days.
    rate
        The share of cells to shock.
    seed
        For the cells and the signs.

    Returns
    -------
    InjectedShocks
        The changed market and its labels, which include a simulated market's existing shocks.
    """
    size, rate = SHOCK_SIZE.check(size), SHOCK_RATE.check(rate)
    log_returns = require_market(market, "Planting shocks").compute_log_returns()
    volatility = (
        compute_rolling_volatility(log_returns, market.window(63, least=12))
        .ffill()
        .shift()
        .to_numpy()
    )
    cells = np.flatnonzero((volatility > 0) & log_returns.notna().to_numpy())
    if not len(cells):
        raise InputError(f"Planting shocks needs a longer history than {market.describe()}.")
    rng, jumps = np.random.default_rng(seed), np.zeros(log_returns.shape)
    shocked_cells = rng.choice(cells, math.ceil(rate * len(cells)), replace=False)
    jumps.flat[shocked_cells] = (
        size * volatility.flat[shocked_cells] * rng.choice([-1, 1], len(shocked_cells))
    )

    def apply_jumps(values: pd.DataFrame) -> pd.DataFrame:
        if market.kind == "returns":
            return values + (1 + values) * np.expm1(jumps)
        path = jumps.cumsum(0)
        return values + path if market.kind == "levels" else values * np.exp(path)

    shocks, truth = pd.DataFrame(jumps != 0, market.dates, market.assets), market.truth
    if truth is not None:
        shocks |= truth.shocks.reindex(index=market.dates, columns=market.assets, fill_value=False)
        truth = replace(truth, shocks=shocks)
    bars = {k: apply_jumps(v) for k, v in market.fields.items() if k in {"open", "high", "low"}}
    changed = market.replace(
        frame=apply_jumps(market.frame), fields={**market.fields, **bars}, truth=truth
    )
    return InjectedShocks(changed, shocks)


def _align_labels(labels: pd.Series | pd.DataFrame, scores: pd.Series | pd.DataFrame) -> np.ndarray:
    if not all(isinstance(x, pd.Series | pd.DataFrame) for x in (labels, scores)) or (
        labels.ndim != scores.ndim
    ):
        raise InputError("Give scores and labels as two Series, or as two DataFrames.")
    try:
        aligned = labels.astype(np.float32).reindex(scores.index)
        if isinstance(aligned, pd.DataFrame):
            aligned = aligned.reindex(columns=scores.axes[1])
        truth = aligned.to_numpy()
    except TypeError, ValueError:
        truth = np.array([-1])
    if not ((truth == 0) | (truth == 1) | np.isnan(truth)).all():
        raise InputError("Give each case one label: 1 or True for an anomaly, 0 or False if not.")
    return truth


def _downsample_curve(curve: pd.DataFrame) -> pd.DataFrame:
    indices = np.unique(np.linspace(0, len(curve) - 1, _MAX_CURVE_POINTS).round().astype(int))
    return curve.iloc[indices].reset_index(drop=True)
