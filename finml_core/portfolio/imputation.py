"""Estimate the returns of holdings on dates when they were not listed, for scenarios."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.data.returns import mask_long_gaps
from finml_core.errors import InputError
from finml_core.formatting import format_list
from finml_core.portfolio.backtest import find_listed_assets
from finml_core.stats.linalg import approximate_top_eigenpairs

_MAX_FACTORS = 5
_RETURNS_PER_FACTOR = 10
_ESTIMATION_DAYS = 1260
_MIN_ESTIMATION_ROWS = 60


@dataclass(frozen=True, eq=False)
class ScenarioHistory:
    """A market's returns, and then its benchmark's, with the cells in which they are unknown."""

    market: Market
    returns: np.ndarray
    is_unknown: np.ndarray

    @classmethod
    def from_market(cls, market: Market) -> ScenarioHistory:
        parts = [part for part in (market, market.get_benchmark_market()) if part is not None]
        returns = np.hstack([mask_long_gaps(part.returns(), part) for part in parts])
        return cls(market, returns, np.hstack([_find_unknown_returns(part) for part in parts]))

    @property
    def recent_rows(self) -> slice:
        """The rows on which exposures are estimated."""
        return slice(-self.market.window(_ESTIMATION_DAYS, least=_MIN_ESTIMATION_ROWS), None)

    @cached_property
    def regressors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The series that can explain others: their columns, recent scaled returns and scales."""
        history = np.nan_to_num(self.returns[self.recent_rows])
        scales = history.std(0)
        is_usable = (self.is_unknown[self.recent_rows].mean(0) < 0.05) & (scales > 1e-12)
        columns = np.flatnonzero(is_usable)
        return columns, history[:, columns] / scales[columns], scales[columns]


def complete_returns(
    source: ScenarioHistory, assets: pd.Index, rows: slice
) -> tuple[np.ndarray, np.ndarray]:
    """Return the simple returns of ``assets`` on ``rows``, and which assets were estimated.

    A closed exchange has a return of 0. Where an asset was not listed, its return is fitted by a
    regression, on its latest five years, on the principal components of the series that were.

    Raises
    ------
    InputError
        If an asset shares too few returns with those series.
    """
    market, returns, is_unknown = source.market, source.returns, source.is_unknown
    columns = market.assets.get_indexer(assets)
    completed, is_missing = np.nan_to_num(returns[rows, columns]), is_unknown[rows, columns]
    is_estimated = is_missing.any(0)
    if not is_estimated.any():
        return completed, is_estimated

    recent, (candidates, scores, scales) = source.recent_rows, source.regressors
    is_reference = ~is_unknown[rows].any(0)[candidates]
    if not is_reference.any():
        names = format_list(assets[is_estimated])
        raise InputError(f"No series has prices both then and now, from which to estimate {names}.")
    scores = scores[:, is_reference]
    _, loadings = approximate_top_eigenpairs(scores - scores.mean(0), _MAX_FACTORS)
    factor_paths = (scores @ loadings).cumsum(0)
    scenario_returns = np.nan_to_num(returns[rows, candidates[is_reference]])
    scenario_factors = scenario_returns / scales[is_reference] @ loadings

    # Assets with the same dates share one regression.
    groups = defaultdict(list)
    for index in np.flatnonzero(is_estimated).tolist():
        cells = recent, columns[index]
        groups[np.isnan(returns[cells]).tobytes(), is_unknown[cells].tobytes()].append(index)
    for indices in groups.values():
        targets = returns[recent, columns[indices]]
        observed = np.flatnonzero(~np.isnan(targets[:, 0]))
        if not (count := min((len(observed) - 1) // _RETURNS_PER_FACTOR, _MAX_FACTORS)) > 0:
            raise InputError(f"{assets[indices[0]]} has too few returns to estimate its exposures.")
        # Sum the factors over the assets' own periods, which may span rows but not a long gap.
        is_regular = np.diff(is_unknown[recent, columns[indices[0]]].cumsum()[observed]) == 0
        factors = np.diff(factor_paths[observed, :count], axis=0)[is_regular]
        betas = np.linalg.lstsq(factors - factors.mean(0), targets[observed[1:][is_regular]])[0]
        fitted = (scenario_factors[:, :count] @ betas).clip(min=-1)
        completed[:, indices] = np.where(is_missing[:, indices], fitted, completed[:, indices])
    return completed, is_estimated


def _find_unknown_returns(market: Market) -> np.ndarray:
    """Return dates × assets: True before the first return, after the last, and in long gaps."""
    calendars, rows = market.calendars, np.arange(len(market.dates))[:, None]
    is_price = market.kind == "prices"
    is_unknown = rows < calendars.first_row + is_price
    for column, gap_rows in enumerate(calendars.gap_rows):
        if len(gap_rows):
            observed = np.flatnonzero(market.frame.iloc[:, column].notna())
            for start, stop in zip(
                observed[observed.searchsorted(gap_rows) - 1], gap_rows, strict=True
            ):
                is_unknown[start + 1 : stop + is_price, column] = True
    return is_unknown | ((rows > calendars.last_row) & ~find_listed_assets(market)[-1])
