"""Compute features from their names."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.market import Market, require_market
from finml_core.data.returns import scale_long_gaps
from finml_core.errors import InputError
from finml_core.features.cross_section import CROSS_SECTIONAL_TRANSFORMS
from finml_core.features.inputs import INPUTS, broadcast_to_assets
from finml_core.features.names import FeatureRequest, list_default_names, parse_name
from finml_core.features.own_calendar import OwnCalendar
from finml_core.features.returns import compute_log_return
from finml_core.formatting import format_list
from finml_core.methods import NumberParameter
from finml_core.progress import track_progress

RISK_FREE = NumberParameter(
    "risk_free", "Risk-free rate", None, -0.05, 1, 0.005, "A year: 0.03 is 3%."
)
_RECENT_ROWS = 5


class _FeatureInputCache:
    """A market's inputs, packed on each asset's calendar and shared by its features."""

    def __init__(self, market: Market, dates: pd.Index, assets: tuple[str, ...] | None) -> None:
        self._market, self._assets = market, slice(None) if assets is None else list(assets)
        # Negative, so that they also index a frame without its first rows.
        rows = market.dates.get_indexer(dates) - len(market.dates)
        self._first_row = int(rows[0])
        self._rows = slice(self._first_row, None) if len(rows) == -rows[0] else rows
        path = market.compute_log_prices().loc[:, self._assets]
        self._is_present = path.notna().to_numpy()
        self._calendar = OwnCalendar(self._is_present)
        self._annualization = np.sqrt(market.asset_periods_per_year[self._assets].to_numpy())
        self._packed = {"log_prices": self._calendar.pack(path)}
        # In a market of returns, differencing the prices would lose the first return.
        if market.kind != "returns":
            self._packed["log_returns"] = compute_log_return(self._packed["log_prices"], 1)

    def compute_feature(self, request: FeatureRequest) -> pd.DataFrame:
        feature = request.feature
        if request.is_characteristic:
            values = self._market.characteristics[feature.key].loc[:, self._assets]
            return values.iloc[self._rows].where(self._is_present[self._rows])
        is_volatility = feature.unit == "volatility"
        first_row = None if request.lookback is None else self._first_row - request.lookback
        inputs = [
            self._scaled_returns if is_volatility and name == "log_returns" else self._pack(name)
            for name in feature.inputs
        ]
        values = feature.function(*(frame.iloc[first_row:] for frame in inputs), **request.settings)
        values = self._calendar.unpack(values, self._rows)
        return values * self._annualization if is_volatility else values

    def _pack(self, name: str) -> pd.DataFrame:
        if name not in self._packed:
            frame = INPUTS[name].get_frame(self._market).loc[:, self._assets]
            self._packed[name] = self._calendar.pack(frame)
        return self._packed[name]

    @cached_property
    def _scaled_returns(self) -> pd.DataFrame:
        returns = self._pack("log_returns")
        if not self._market.calendars.gap_days.any():
            return returns
        return self._calendar.pack(scale_long_gaps(self._calendar.unpack(returns), self._market))


class _FeatureItems(ItemsView[str, pd.DataFrame]):
    _mapping: FeatureSet

    def __iter__(self) -> Iterator[tuple[str, pd.DataFrame]]:
        return zip(self._mapping.names, self._mapping.iter_frames(), strict=True)


class _FeatureValues(ValuesView[pd.DataFrame]):
    _mapping: FeatureSet

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return self._mapping.iter_frames()


@dataclass(frozen=True, eq=False)
class FeatureSet(Mapping[str, pd.DataFrame]):
    """A lazy mapping from feature name to a dates × assets frame.

    It stores no values: each lookup computes its frame. ``items``, ``values`` and the methods that
    cover all features share their intermediate inputs, so they are faster than repeated lookups.

    Attributes
    ----------
    market
        The dates and assets that the features cover.
    names
        The feature names, in order.
    assets
        The columns of each frame. None is all of the market's assets.
    history
        The same market from an earlier date, whose rows fill the first windows. None if the
        features are computed from ``market`` alone.
    """

    market: Market
    names: tuple[str, ...]
    assets: tuple[str, ...] | None = None
    history: Market | None = None

    __hash__ = object.__hash__

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self.names:
            raise KeyError(name)
        return next(replace(self, names=(name,)).iter_frames())

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def items(self) -> ItemsView[str, pd.DataFrame]:
        return _FeatureItems(self)

    def values(self) -> ValuesView[pd.DataFrame]:
        return _FeatureValues(self)

    def iter_frames(self, rows: np.ndarray | slice = slice(None)) -> Iterator[pd.DataFrame]:
        """Compute each feature in turn, at the ascending ``rows`` of the market's dates.

        Shared inputs are released when the iteration ends.
        """
        market = self.market
        get_inputs = cache(partial(_FeatureInputCache, self.history or market, market.dates[rows]))
        for name in track_progress(self.names):
            request = parse_name(name, market)
            if request.transform:
                sectors = [market.sectors] if request.transform == "industry" else []
                values = get_inputs(None).compute_feature(request).reindex(columns=market.assets)
                frame = CROSS_SECTIONAL_TRANSFORMS[request.transform](values, *sectors)
            else:
                frame = get_inputs(self.assets).compute_feature(request)
            yield frame.reindex(columns=self.assets or market.assets)

    def label(self, name: str) -> str:
        """Return the display label of a feature, such as "Return, 21-day"."""
        return parse_name(name, self.market).format_label(self.market)

    def get_family(self, name: str) -> str:
        return parse_name(name, self.market).feature.family

    def is_percentage(self, name: str) -> bool:
        """Return whether the feature's values should be displayed as percentages."""
        return self.market.kind != "levels" and parse_name(name, self.market).unit != "ratio"

    def frames(self) -> dict[str, pd.DataFrame]:
        """Compute every feature now."""
        return dict(self.items())

    def compute_for_asset(self, asset: str) -> pd.DataFrame:
        """Return dates × features for one asset."""
        subset = replace(self, assets=_validate_assets([asset], self.market))
        return pd.DataFrame({name: frame[asset] for name, frame in subset.items()})

    def latest(self) -> pd.DataFrame:
        """Return assets × features on the last date, without assets whose data ends earlier."""
        frames = zip(self.names, self.iter_frames(slice(-_RECENT_ROWS, None)), strict=True)
        last = {name: frame.ffill().iloc[-1] for name, frame in frames}
        return pd.DataFrame(last).dropna(how="all").rename_axis("asset")

    def matrix(self) -> pd.DataFrame:
        """Return (date, asset) × features, with a row for every observed price."""
        prices = self.market.frame[list(self.assets or self.market.assets)]
        rows, columns = np.nonzero(prices.notna().to_numpy())
        index = pd.MultiIndex(
            [prices.index, prices.columns],  # type: ignore[list-item]
            [rows, columns],
            names=["date", "asset"],
        )
        values = {name: frame.to_numpy()[rows, columns] for name, frame in self.items()}
        return pd.DataFrame(values, index, copy=False)


def compute_features(
    market: Market,
    *,
    names: Iterable[str] | None = None,
    assets: Iterable[str] | None = None,
    risk_free: float | pd.Series | None = None,
    start: Any = None,
) -> FeatureSet:
    """Define features of every asset, each value known at the close of its date.

    Parameters
    ----------
    market
        Prices, returns or levels.
    names
        A catalogue key followed by its settings, such as "return_21" or "momentum_252_21", or the
        name of one of ``market.characteristics``. The prefix "rank:", "z:" or "industry:" applies a
        cross-sectional transform. None is the default set, whose windows follow the data's
        frequency and which grows with its fields and characteristics.
    assets
        Compute only these. Ranks, sectors and the benchmark still use the whole market.
    risk_free
        An annual rate as a decimal, or a dated series of them, for "cash_excess_return".
    start
        The first date to report. Earlier rows only fill the first windows.

    Returns
    -------
    FeatureSet
        Name → dates × assets frame, computed on access. Returns are decimals, and volatilities are
        annualised.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("us_stocks").select(assets=["AAPL", "KO"], start="2020")
    >>> features = fm.compute_features(market, names=["return_21", "volatility_21"])
    >>> list(features["return_21"].columns), features.latest().shape
    (['AAPL', 'KO'], (2, 2))
    """
    require_market(market, "Computing features")
    if risk_free is not None:
        if isinstance(risk_free, pd.Series):
            known_rates = Market(risk_free, "levels").frame.iloc[:, 0].dropna()
            for extreme in (known_rates.min(), known_rates.max()):
                RISK_FREE.check(extreme)
            rates = known_rates.reindex(market.dates, method="ffill")
        else:
            rates = pd.Series(RISK_FREE.check(risk_free), market.dates)
        market = market.replace(
            fields={**market.fields, "risk_free": broadcast_to_assets(rates, market)}
        )
    history, market = (None, market) if start is None else (market, market.select(start=start))
    if names is None:
        names = list_default_names(market)
    names = tuple(dict.fromkeys([names] if isinstance(names, str) else names))
    for name in names:
        parse_name(name, market)
    assets = None if assets is None else _validate_assets(assets, market)
    return FeatureSet(market, names, assets, history)


def _validate_assets(assets: Iterable[str], market: Market) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([assets] if isinstance(assets, str) else assets))
    if unknown := [name for name in names if name not in market.assets]:
        raise InputError(f"There is no {format_list(unknown)} among {format_list(market.assets)}.")
    return names
