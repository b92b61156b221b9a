"""Test any feature for look-ahead."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.simulate import simulate_market
from finml_core.errors import InputError


@dataclass(frozen=True, eq=False)
class LookAheadAudit:
    """The result of ``audit_feature``. It is truthy if the feature passed.

    Attributes
    ----------
    leaks
        One row per trial in which an earlier value changed: ``future`` ("removed" or "altered"),
        ``known_to`` (the last unchanged date), ``first_changed`` and ``values_changed``.
    trials
        Number of trials: two per cut.
    """

    leaks: pd.DataFrame
    trials: int

    @property
    def passed(self) -> bool:
        return self.leaks.empty

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.passed:
            return f"No look-ahead in {self.trials} trials."
        leak = self.leaks.iloc[0]
        return (
            f"Look-ahead in {len(self.leaks)} of {self.trials} trials. With the rows after "
            f"{leak['known_to']} {leak['future']}, {leak['values_changed']:,} earlier values "
            f"changed, from {leak['first_changed']} on."
        )


def audit_feature(
    feature: Callable[[Any], pd.DataFrame | pd.Series],
    data: Market | pd.DataFrame | pd.Series | None = None,
    *,
    cuts: int = 5,
    seed: int = 0,
) -> LookAheadAudit:
    """Check that no value of ``feature(data)`` changes when later rows are removed or altered.

    Parameters
    ----------
    feature
        Takes ``data``, and returns a frame or series on its dates.
    data
        A Market or a dated frame. None uses simulated prices with late listings and gaps.
    cuts
        Number of dates at which to truncate. Up to half fall in gaps, to detect backward filling.
    seed
        Seed of the simulated prices, the cut dates and the perturbations.

    Returns
    -------
    LookAheadAudit
        The trials in which a value up to the cut date changed.

    Examples
    --------
    >>> import finml_core as fm
    >>> fm.audit_feature(lambda prices: prices.rolling(5).mean()).passed
    True
    >>> fm.audit_feature(lambda prices: prices.rolling(5, center=True).mean()).passed
    False
    """
    rng = np.random.default_rng(seed)
    if data is None:
        prices = simulate_market(6, 700, late_listings=0.3, ohlcv=False, seed=seed).frame
        data = prices.mask(rng.random(prices.shape) < 0.01)
    frame = data.frame if isinstance(data, Market) else pd.DataFrame(data)
    if len(frame) < 4 or not frame.index.is_monotonic_increasing or cuts < 1:
        raise InputError(
            f"audit_feature needs cuts >= 1 and at least 4 rows sorted by date; got cuts={cuts} "
            f"and {len(frame)} rows."
        )
    baseline = _to_float_frame(feature(data))
    if not baseline.notna().any(axis=None) or not baseline.index.isin(frame.index).all():
        raise InputError("The feature must return some values, on the dates of the data.")

    rows = np.arange(len(frame) // 4 + 1, len(frame))
    gap_rows = rows[(frame.isna() & frame.notna().cummax()).any(axis=1).to_numpy()[rows - 1]]
    cut_rows = [*rng.permutation(gap_rows)[: cuts // 2], *rng.permutation(rows)][:cuts]
    leaks = []
    for row_count in sorted(cut_rows):
        known_to = frame.index[row_count - 1]
        expected = baseline.loc[:known_to]
        for future, alternative in zip(
            ("removed", "altered"), make_alternative_futures(data, row_count, rng), strict=True
        ):
            actual = _to_float_frame(feature(alternative)).reindex_like(expected)
            is_changed = ~np.isclose(actual, expected, rtol=1e-9, atol=1e-12, equal_nan=True)
            if is_changed.any():
                leaks.append(
                    (future, known_to, expected.index[is_changed.any(axis=1)][0], is_changed.sum())
                )
    columns = ["future", "known_to", "first_changed", "values_changed"]
    return LookAheadAudit(pd.DataFrame(leaks, columns=columns), 2 * len(cut_rows))


def make_alternative_futures(
    data: Any, row_count: int, rng: np.random.Generator
) -> tuple[Any, Any]:
    """Return ``data`` truncated to ``row_count`` rows, and with all later values perturbed."""
    shape = (data.frame if isinstance(data, Market) else data).shape
    noise = rng.lognormal(0, 0.3, shape)
    noise[:row_count] = 1
    if not isinstance(data, Market):
        return data.iloc[:row_count], data * noise
    altered = data.replace(
        frame=data.frame * noise,
        fields={name: values * noise for name, values in data.fields.items()},
        benchmark=None if data.benchmark is None else data.benchmark * noise[:, 0],
    )
    return data.replace(frame=data.frame.iloc[:row_count]), altered


def _to_float_frame(result: Any) -> pd.DataFrame:
    if not isinstance(result, pd.DataFrame | pd.Series):
        raise InputError(f"The feature returned a {type(result).__name__}. Return a dated frame.")
    return pd.DataFrame(result).astype(float)
