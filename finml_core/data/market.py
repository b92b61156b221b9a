"""``Market``: a panel of prices, returns or levels, and the input of every market analysis."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from finml_core.data import calendar
from finml_core.data.asset_calendars import AssetCalendars, infer_asset_calendars
from finml_core.data.asset_names import find_factor_columns, is_bill_rate_name
from finml_core.data.characteristics import (
    Characteristics,
    Days,
    define_characteristics,
    set_timing,
)
from finml_core.data.panel_arithmetic import (
    aggregate_field,
    compute_price_returns,
    find_session_starts,
    lag_last_valid,
)
from finml_core.data.spans import compute_spans, select_spans
from finml_core.data.truth import SimulationTruth
from finml_core.data.validation import (
    align_benchmark,
    describe_invalid_values,
    mask_non_positive,
    validate_panel,
    validate_sectors,
)
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import ChoiceParameter

KIND = ChoiceParameter(
    "kind",
    "The values are",
    "prices",
    {"prices": "Prices", "returns": "Returns", "levels": "Levels"},
)
FREQUENCY = ChoiceParameter(
    "frequency", "Frequency", "monthly", {k: k.title() for k in calendar.RESAMPLING}
)
_MIN_ROWS_TO_INFER = 15


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Market:
    """Prices, returns or levels of one or more assets, indexed by date.

    A market is immutable: ``select``, ``resample`` and ``replace`` return a new one, and its frames
    must be treated as read-only. Missing values are never filled. Each parameter is available,
    validated, as the attribute of the same name.

    Parameters
    ----------
    frame
        Dates × assets, NaN where an asset has no value. It is sorted by date and converted to
        floats, with string column names and no time zone. A Series is one asset.
    kind
        "prices", "returns" (simple, as decimals) or "levels" (yields, macroeconomic series).
    fields
        Further dates × assets frames by name: "open", "high", "low", "volume", ...
    sectors
        A sector label by asset. Assets without one are "Unlabelled".
    benchmark
        A column name, a dated series of the same ``kind``, or a one-asset market. It is stored as a
        series on the dates of ``frame``.
    periods_per_year
        The annualisation factor, such as 252 for daily stock prices. None infers it from the dates.
        In a panel of mixed calendars, a given value applies to the assets whose inferred frequency
        is nearest to it.
    factors
        Columns that are factor returns or the risk-free rate, and so are excluded from default
        portfolios. None recognises the Fama–French names if ``kind`` is "returns".
    characteristics
        Name → dates × assets frame of values such as book-to-market, as known on each date.
        ``add_characteristics`` also reads files, and sets the publication lag.
    source_spans
        The ``spans`` of the data before resampling. ``resample`` sets it.
    notes
        Messages on what was dropped or assumed while the data was loaded.
    dropped
        A (name, reason) pair for each row, column or asset that was dropped while loading.
    truth
        The generating parameters, if the data comes from ``simulate_market``.

    Raises
    ------
    InputError
        If ``frame`` is empty, is not indexed by date, repeats a label or has non-numeric columns.

    See Also
    --------
    read_market, fetch_yahoo, load_sample, simulate_market : Other ways to get a market.

    Examples
    --------
    >>> prices = pd.DataFrame(
    ...     {"A": [100, 110, None, 121], "B": [50, 50, 55, 44]},
    ...     index=pd.bdate_range("2024-01-01", periods=4),
    ... )
    >>> market = Market(prices)
    >>> market
    <Market: 2 assets, daily prices, 2024-01-01 to 2024-01-04>
    >>> market.returns()["A"].round(2).tolist()
    [nan, 0.1, nan, 0.1]
    >>> market.select(assets=["B"], start="2024-01-03")
    <Market: 1 asset, daily prices, 2024-01-03 to 2024-01-04>
    """

    frame: pd.DataFrame
    kind: str
    fields: Mapping[str, pd.DataFrame]
    sectors: pd.Series | None
    benchmark: pd.Series | None
    periods_per_year: float
    factors: tuple[str, ...]
    characteristics: Characteristics
    source_spans: pd.DataFrame | None
    notes: tuple[str, ...]
    dropped: tuple[tuple[str, str], ...]
    truth: SimulationTruth | None

    def __init__(
        self,
        frame: pd.DataFrame | pd.Series,
        kind: str = "prices",
        fields: Mapping[str, pd.DataFrame] | None = None,
        sectors: Mapping[str, str] | pd.Series | None = None,
        benchmark: pd.Series | Market | str | None = None,
        periods_per_year: float | None = None,
        *,
        factors: Iterable[str] | None = None,
        characteristics: Mapping[str, pd.DataFrame] | None = None,
        source_spans: pd.DataFrame | None = None,
        notes: Iterable[str] = (),
        dropped: Iterable[tuple[str, str]] = (),
        truth: SimulationTruth | None = None,
    ) -> None:
        kind = KIND.check(kind)
        frame = validate_panel(frame, "The data")
        if periods_per_year is not None and not 0 < periods_per_year < np.inf:
            raise InputError(f"periods_per_year is {periods_per_year}. Give a positive number.")
        if factors is None:
            factors = find_factor_columns(frame.columns) if kind == "returns" else ()
        if isinstance(benchmark, Market):
            benchmark = _convert_benchmark(benchmark, kind)
        dates = pd.DatetimeIndex(frame.index)
        reported, match_notes = (
            define_characteristics(characteristics, dates, frame.columns)
            if characteristics
            else ({}, [])
        )
        vars(self).update(
            frame=frame,
            kind=kind,
            fields={
                name: validate_panel(field, f"The field {name}").reindex_like(frame)
                for name, field in (fields or {}).items()
            },
            sectors=validate_sectors(sectors, frame.columns),
            benchmark=align_benchmark(benchmark, frame, kind),
            periods_per_year=periods_per_year or calendar.infer_periods_per_year(dates),
            factors=tuple(name for name in factors if name in frame.columns),
            characteristics=Characteristics(reported, dates, frame.columns),
            source_spans=source_spans,
            notes=tuple(
                dict.fromkeys([*notes, *match_notes, *describe_invalid_values(frame, kind)])
            ),
            dropped=tuple(dropped),
            truth=truth,
        )

    def __repr__(self) -> str:
        return f"<Market: {self.describe()}>"

    def describe(self) -> str:
        """Return one line such as "20 assets, daily prices, 2005-01-03 to 2022-12-28"."""
        return (
            f"{format_count(len(self.assets), 'asset')}, {self.frequency} {self.kind}, "
            f"{self.dates[0]:%Y-%m-%d} to {self.dates[-1]:%Y-%m-%d}"
        )

    @property
    def assets(self) -> pd.Index:
        """The asset names: the columns of ``frame``."""
        return self.frame.columns

    @property
    def dates(self) -> pd.DatetimeIndex:
        """The sorted dates: the index of ``frame``."""
        return cast("pd.DatetimeIndex", self.frame.index)

    @property
    def frequency(self) -> str:
        """The frequency as an adjective: "intraday", "daily", "monthly", ..."""
        return calendar.get_frequency_name(self.periods_per_year)

    @property
    def period(self) -> str:
        """The duration of one row as a noun: "bar", "day", "month", ..."""
        return calendar.get_period_name(self.periods_per_year)

    @property
    def investable_assets(self) -> pd.Index:
        """A default portfolio's holdings: all assets but ``factors``, unless no others exist."""
        if len(self.factors) < len(self.assets):
            return self.assets.drop(list(self.factors))
        long_short = [name for name in self.factors if not is_bill_rate_name(name)]
        return pd.Index(long_short or self.assets)

    @cached_property
    def calendars(self) -> AssetCalendars:
        """Each asset's frequency, first and last row, and long gaps, inferred from its dates."""
        present = ~np.isnan(self.frame.to_numpy())
        return infer_asset_calendars(self.dates, present, self.periods_per_year)

    @cached_property
    def asset_periods_per_year(self) -> pd.Series:
        """Periods per year by asset: 252 for a stock, even beside a cryptocurrency with 365."""
        return pd.Series(self.calendars.periods_per_year, self.assets)

    @cached_property
    def spans(self) -> pd.DataFrame:
        """By asset, the holding period, which resampling does not change.

        ``start`` and ``end`` are in days since 1970. ``first_value`` is the price or level at
        ``start``. A first return starts one period before its date. ``missing_days`` is the time
        in long gaps of a returns file, over which nothing compounds.
        """
        spans = compute_spans(self.frame, self.kind, self.calendars)
        if self.source_spans is None:
            return spans
        return self.source_spans.reindex(self.assets).fillna(spans)

    @property
    def benchmark_label(self) -> str:
        """The benchmark's row in ``source_spans`` and in summaries."""
        return f"{getattr(self.benchmark, 'name', '')} (benchmark)"

    def get_asset_window(self, trading_days: int, *, min_periods: int = 1) -> int:
        """Like ``window``, but count the observations of the asset with the median frequency."""
        periods = float(np.sort(self.calendars.periods_per_year)[(len(self.assets) - 1) // 2])
        return calendar.scale_window(trading_days, periods, min_periods=min_periods)

    def window(self, trading_days: int, *, least: int = 1) -> int:
        """Convert a window in trading days to a number of rows at this market's frequency.

        Parameters
        ----------
        trading_days
            The window's length: 21 is a month, and 252 a year. Intraday data uses it as a row
            count.
        least
            The minimum number of rows to return.

        Returns
        -------
        int
            For example, 12 for ``trading_days=252`` on monthly data.
        """
        return calendar.scale_window(trading_days, self.periods_per_year, min_periods=least)

    def returns(self) -> pd.DataFrame:
        """Compute simple returns, or first differences if ``kind`` is "levels".

        Returns
        -------
        pandas.DataFrame
            Dates × assets, as decimals. The return dated *t* runs from the asset's previous value
            to its value at *t*, so it is NaN inside a gap and the next return spans the gap. The
            first row of prices or levels is NaN. A price that falls to zero and stays there has a
            final return of −1; any other price of zero or less counts as missing.
        """
        return self._returns.copy(deep=False)

    def compute_log_returns(self) -> pd.DataFrame:
        """Compute log returns, or first differences if ``kind`` is "levels".

        Returns
        -------
        pandas.DataFrame
            Dates × assets, timed like ``returns``. A total loss has no log return, and is NaN.
        """
        if self.kind == "levels":
            return self.returns()
        if self.kind == "returns":
            return self._wrap_values(np.log1p(self._returns.where(self._returns > -1).to_numpy()))
        path = self.compute_log_prices().to_numpy()
        return self._wrap_values(path - lag_last_valid(path))

    def compute_log_prices(self) -> pd.DataFrame:
        """Compute the series whose first differences are the log returns.

        Returns
        -------
        pandas.DataFrame
            Dates × assets: log prices, cumulative log returns, or the levels unchanged.
        """
        if self.kind == "prices":
            return self._wrap_values(np.log(mask_non_positive(self.frame.to_numpy())))
        return self.frame if self.kind == "levels" else self.compute_log_returns().cumsum()

    @cached_property
    def _returns(self) -> pd.DataFrame:
        if self.kind == "returns":
            return self.frame.where(self.frame >= -1)
        values = self.frame.to_numpy()
        if self.kind == "levels":
            return self._wrap_values(values - lag_last_valid(values))
        return self._wrap_values(compute_price_returns(values))

    def _wrap_values(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self.dates, self.assets, copy=False)

    def compute_realized_variance(self) -> pd.DataFrame:
        """Compute the realized variance of intraday data, excluding overnight returns.

        Returns
        -------
        pandas.DataFrame
            Dates × assets, not annualised: each bar's squared log return, or their sum over each
            row after ``resample``.
        """
        if "realized_variance" in self.fields:
            return self.fields["realized_variance"]
        open_prices = self.fields.get("open", self.frame)
        bar_growth = self.frame.where(self.frame > 0) / open_prices.where(open_prices > 0)
        open_to_close = np.log(bar_growth.to_numpy()) if self.kind == "prices" else 0
        is_session_start = find_session_starts(self.frame)
        returns = np.where(is_session_start, open_to_close, self.compute_log_returns())
        return self._wrap_values(returns**2)

    def get_benchmark_market(self) -> Market | None:
        """Return the benchmark as a one-asset market on the same dates, or None."""
        if self.benchmark is None:
            return None
        spans = self.source_spans
        if spans is not None:
            spans = spans.reindex([self.benchmark_label]).set_axis([self.benchmark.name])
        return Market(
            self.benchmark, self.kind, periods_per_year=self.periods_per_year, source_spans=spans
        )

    def add_characteristics(
        self,
        source: Any,
        *,
        publication_lag: Days | Mapping[str, Days] = None,
        carry_forward: Days | Mapping[str, Days] = None,
    ) -> Market:
        """Return a copy with more characteristics, such as book-to-market or size.

        A value is known from its date plus ``publication_lag``, until a newer one is known or
        ``carry_forward`` has passed. It is never carried backward.

        Parameters
        ----------
        source
            A file or a frame with a row per date and ticker and a column per characteristic; a
            file or a named mapping of dates × assets frames; or ``market.characteristics``, to
            change their timing. Tickers match whatever their case and exchange suffix. A name that
            the market already has is replaced.
        publication_lag
            Calendar days, for all or by name. None is 120 for quarterly values, 180 for less
            frequent ones and otherwise 0, plus the period if each is dated by its first day.
        carry_forward
            Calendar days, for all or by name. None is about two periods, or 18 months for yearly
            values.

        Returns
        -------
        Market
            The copy, whose ``notes`` list the tickers that match no asset.

        Examples
        --------
        >>> prices = pd.DataFrame({"A": 100.0}, pd.date_range("2024-01-31", periods=5, freq="ME"))
        >>> book = pd.DataFrame({"A": [0.8]}, pd.to_datetime(["2023-12-31"]))
        >>> market = Market(prices).add_characteristics({"value": book}, publication_lag=90)
        >>> market.characteristics["value"]["A"].tolist()
        [nan, nan, 0.8, 0.8, 0.8]
        """
        added, notes = define_characteristics(source, self.dates, self.assets)
        reported = {
            **self.characteristics.reported,
            **set_timing(added, publication_lag, carry_forward),
        }
        return self.replace(
            characteristics=Characteristics(reported, self.dates, self.assets),
            notes=[*self.notes, *notes],
        )

    def resample(self, frequency: str) -> Market:
        """Aggregate the rows to a lower frequency.

        Prices and levels take the period's last value, returns are compounded, and volume is
        summed. "open", "high" and "low" take the first, highest and lowest value.

        Parameters
        ----------
        frequency
            "daily", "weekly", "monthly", "quarterly" or "yearly"; no higher than the market's.

        Returns
        -------
        Market
            One row per period, dated by its last observation, so that no value is dated before it
            was known.
        """
        rule = calendar.RESAMPLING[FREQUENCY.check(frequency)]
        if frequency not in {
            self.frequency,
            *calendar.list_coarser_frequencies(self.periods_per_year),
        }:
            raise InputError(f"The data is {self.frequency}, and cannot be made {frequency}.")
        periods = self.dates.to_period(rule)
        dates = pd.DatetimeIndex(self.dates.to_series().groupby(periods).last()).normalize()
        return self.merge_rows(periods, dates, calendar.PERIODS_PER_YEAR.get(frequency))

    def merge_rows(
        self, periods: pd.Index, dates: pd.DatetimeIndex, periods_per_year: float | None
    ) -> Market:
        """Merge the rows that share a label in ``periods``. ``dates`` labels the new rows."""

        def merge_field(values: Any, field: str) -> Any:
            return aggregate_field(values, field, self.kind, periods).set_axis(dates)

        fields = dict(self.fields)
        if self.frequency == "intraday":
            fields["realized_variance"] = self.compute_realized_variance()
        spans = self.spans
        if (benchmark := self.get_benchmark_market()) is not None:
            benchmark_span = benchmark.spans.set_axis([self.benchmark_label])
            spans = benchmark_span.combine_first(spans)
        return self.replace(
            source_spans=spans,
            frame=merge_field(self.frame, "close"),
            fields={name: merge_field(values, name) for name, values in fields.items()},
            benchmark=None if self.benchmark is None else merge_field(self.benchmark, "close"),
            periods_per_year=periods_per_year,
            truth=None,
        )

    def replace(self, **changes: Any) -> Market:
        """Return a copy with some constructor arguments changed.

        Parameters
        ----------
        **changes
            Any parameters of ``Market``, such as ``benchmark="SPY"``. They are validated again.

        Returns
        -------
        Market
            The copy. A new ``frame`` keeps the current ``periods_per_year`` unless that is given
            too.
        """
        if "frame" in changes or "kind" in changes:
            changes = {"source_spans": None} | changes
        if (
            "benchmark" in changes
            and "source_spans" not in changes
            and self.source_spans is not None
        ):
            changes["source_spans"] = self.source_spans.reindex(self.assets)
        if "kind" in changes:
            changes = {"factors": None} | changes
        return Market(**{name: getattr(self, name) for name in self.__dataclass_fields__} | changes)

    def select(
        self, *, assets: Iterable[str] | None = None, start: Any = None, end: Any = None
    ) -> Market:
        """Select assets and a date range.

        Parameters
        ----------
        assets
            Column names, in the order to return. None selects all.
        start, end
            Dates, both inclusive. A string can name a whole year or month, such as "2020-03".
            None leaves that end open.

        Returns
        -------
        Market
            The selection, without empty rows. Assets with no value in the range are removed, and
            listed in ``dropped`` and ``notes``.
        """
        names = self.assets if assets is None else pd.Index(list(dict.fromkeys(assets)))
        if len(unknown := names.difference(self.assets)):
            raise InputError(
                f"There is no {format_list(unknown)} among {format_list(self.assets)}."
            )
        try:
            frame = self.frame.loc[start:end, names].dropna(how="all")
        except TypeError, ValueError, KeyError:
            raise InputError(
                f"The range {start!r} to {end!r} is not two dates. Write them as 2020-01-31."
            ) from None
        if frame.empty:
            raise InputError(f"That selection leaves no values. The data has {self.describe()}.")
        empty_assets = frame.columns[frame.isna().all()]
        notes = (
            [f"{format_list(empty_assets)}: no values in these dates, so left out."]
            if len(empty_assets)
            else []
        )
        frame = frame.drop(columns=empty_assets)
        return self.replace(
            frame=frame,
            periods_per_year=self.get_subset_periods(frame),
            source_spans=self._select_source_spans(frame),
            notes=[*self.notes, *notes],
            dropped=[
                *self.dropped,
                *((name, "No values in the chosen dates") for name in empty_assets),
            ],
        )

    def get_subset_periods(self, subset: pd.DataFrame) -> float | None:
        """Return ``periods_per_year`` for part of ``frame``, or None to infer it again."""
        columns = self.assets.get_indexer(subset.columns)
        if self.calendars.is_declared[columns].any():
            return self.periods_per_year
        if len(subset) < _MIN_ROWS_TO_INFER:
            return float(self.calendars.periods_per_year[columns].max())
        return None

    def _select_source_spans(self, subset: pd.DataFrame) -> pd.DataFrame | None:
        """Keep each start and end whose row is in ``subset``."""
        if self.source_spans is None:
            return None
        present = self.frame.notna()
        if self.benchmark is not None:
            present[self.benchmark_label] = self.benchmark.notna()
        return select_spans(self.source_spans, present, subset.index)


def require_market(market: Any, analysis: str) -> Market:
    """Return ``market``, or raise an ``InputError`` that names ``analysis`` if it is not one."""
    if not isinstance(market, Market):
        raise InputError(
            f"{analysis} needs a Market, and got a {type(market).__name__}. "
            "Wrap a dates × assets frame in Market(frame)."
        )
    return market


def _convert_benchmark(benchmark: Market, kind: str) -> pd.Series:
    """Convert a one-asset market to a series of ``kind``."""
    if len(benchmark.assets) > 1 or (benchmark.kind == "levels") != (kind == "levels"):
        raise InputError(f"The benchmark has {benchmark.describe()}. Give one series of {kind}.")
    if kind == benchmark.kind:
        return benchmark.frame.iloc[:, 0]
    returns = benchmark.returns().iloc[:, 0]
    return returns if kind == "returns" else (1 + returns).cumprod()
