"""One asset's quotes and trades, and their aggregation into bars."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.formatting import format_count, format_list
from finml_core.methods import NumberParameter

BAR = NumberParameter("bar", "Bar length", 10, 0.001, 1800, 0.001, "In seconds.")
BAR_LENGTHS = (0.1, 1, 5, 10, 30, 60, 300)
MAX_QUOTE_AGE = np.timedelta64(30, "m")
"""A longer gap is a market closure: quotes expire, and no price change is measured across it."""
UNDATED = np.datetime64("1970-01-01", "ns")
"""The date assigned to files that contain only times of day."""
_TARGET_BAR_COUNT = 1500


@dataclass(frozen=True)
class BookTruth:
    """The parameters of a simulated book.

    Attributes
    ----------
    spread
        Mean bid–ask spread, as a fraction of the mid-price.
    impact
        Kyle's lambda, in price per share.
    signal
        The cumulative price change that follows an imbalance of 1 at the best quotes.
    persistence
        The imbalance's autocorrelation at a lag of one second.
    """

    spread: float
    impact: float
    signal: float
    persistence: float

    def compute_bar_signal(self, bar: float) -> float:
        """Return the part of ``signal`` that is realised within the next ``bar`` seconds."""
        return self.signal * (1 - self.persistence ** max(bar, 1))


@dataclass(frozen=True, eq=False)
class Bars:
    """The book at the end of each bar that contains an event, indexed by that end.

    Attributes
    ----------
    seconds
        The length of a bar.
    bid, ask
        The best quotes.
    bid_sizes, ask_sizes
        Bars × levels. None if the book has no sizes.
    mid_change
        The change in the mid-price since the previous bar. NaN across a closure or a halt.
    flow
        Buyer-initiated minus seller-initiated volume. None if the book has no trades.
    """

    seconds: float
    bid: pd.Series
    ask: pd.Series
    bid_sizes: pd.DataFrame | None
    ask_sizes: pd.DataFrame | None
    mid_change: pd.Series
    flow: pd.Series | None

    @property
    def mid(self) -> pd.Series:
        return ((self.bid + self.ask) / 2).rename("mid")


@dataclass(frozen=True, eq=False, init=False, repr=False)
class OrderBook:
    """Quotes to any depth, with or without trades. Treat its frames as read-only.

    Parameters
    ----------
    quotes
        Indexed by time, with bid_1 and ask_1, and optionally bid_size_1, ask_size_1, bid_2, ...
        Each row is the book from that time on. A row without a bid or an ask marks a time with
        no market, such as a halt.
    trades
        Indexed by time, with price, size and optionally side: 1 if the buyer started the trade,
        -1 if the seller did. A missing side is inferred by the Lee–Ready rule.
    name, notes, truth
        See Attributes.

    Attributes
    ----------
    quotes, trades
        The valid rows of the arguments, sorted by time. Every trade has a ``side``.
    name
        The asset's symbol, or the file's name.
    notes
        Rows that were dropped, and sides that were inferred or reversed.
    truth
        The parameters of a simulated book; otherwise None.
    """

    quotes: pd.DataFrame
    trades: pd.DataFrame | None
    name: str
    notes: tuple[str, ...]
    truth: BookTruth | None

    def __init__(
        self,
        quotes: pd.DataFrame,
        trades: pd.DataFrame | None = None,
        *,
        name: str = "Book",
        notes: Iterable[str] = (),
        truth: BookTruth | None = None,
    ) -> None:
        notes = list(notes)
        quotes = _clean_quotes(_validate_events(quotes, "quotes", ["bid_1", "ask_1"]), notes)
        if trades is not None:
            trades = _clean_trades(
                _validate_events(trades, "trades", ["price", "size"]), quotes, notes
            )
        vars(self).update(
            quotes=quotes, trades=trades, name=name, notes=tuple(dict.fromkeys(notes)), truth=truth
        )

    def __repr__(self) -> str:
        return f"<OrderBook {self.name}: {self.describe()}>"

    def describe(self) -> str:
        """One line: "23,400 quotes to 5 levels, 11,700 trades"."""
        depth = f"to {format_count(self.levels, 'level')}" if self.levels else "without sizes"
        trades = "no trades" if self.trades is None else format_count(len(self.trades), "trade")
        return f"{format_count(len(self.quotes), 'quote')} {depth}, {trades}"

    @property
    def levels(self) -> int:
        """The number of levels that have sizes on both sides."""
        depth = 0
        while {f"bid_size_{depth + 1}", f"ask_size_{depth + 1}"} <= set(self.quotes):
            depth += 1
        return depth

    @property
    def has_dates(self) -> bool:
        """False if the files gave only times of day."""
        return bool(self.quotes.index[0].normalize() != UNDATED)

    def suggest_bar_length(self) -> float:
        """Return 10 seconds, the usual decay time of the signal, or less if that gives few bars."""
        for bar in (10, 5, 1):
            if _compute_bar_ends(self.quotes, bar).nunique() >= _TARGET_BAR_COUNT:
                return bar
        return BAR_LENGTHS[0]

    def bars(self, bar: float = 10) -> Bars:
        """Cut the book into bars of ``bar`` seconds. A bar includes its end, and nothing later."""
        bar = BAR.check(bar)
        ends, flow = _compute_bar_ends(self.quotes, bar).unique(), None
        if self.trades is not None:
            signed = self.trades["side"] * self.trades["size"]
            flow = signed.groupby(_compute_bar_ends(self.trades, bar)).sum()
            ends = ends.union(pd.DatetimeIndex(flow.index))
            flow = flow.reindex(ends, fill_value=0.0).rename("flow")
        rows, is_prevailing = _find_prevailing_quotes(self.quotes, ends, "right")
        book = self.quotes.iloc[rows].set_axis(ends)
        book.loc[~is_prevailing] = np.nan

        closures = self.quotes["bid_1"].isna().to_numpy().cumsum()[rows]
        is_gap = (
            np.diff(ends.to_numpy()) > MAX_QUOTE_AGE + pd.Timedelta(seconds=bar).to_timedelta64()
        )
        is_discontinuous = np.r_[True, is_gap | (np.diff(closures) > 0)]
        mid = _compute_mid(book)
        # Different quotes with the same mid-price can differ by a rounding error.
        mid_change = (
            mid.diff().mask(lambda change: change.abs() < 1e-12 * mid, 0.0).mask(is_discontinuous)
        )

        def get_sizes(side: str) -> pd.DataFrame | None:
            levels = range(1, self.levels + 1)
            names = [f"{side}_size_{level}" for level in levels]
            return book[names].set_axis(levels, axis=1) if names else None

        bid, ask = book["bid_1"], book["ask_1"]
        return Bars(
            bar, bid, ask, get_sizes("bid"), get_sizes("ask"), mid_change.rename("move"), flow
        )

    def to_market(self, bar: float = 10) -> Market:
        """An intraday market of the mid-price at each bar's end, with the traded volume."""
        mid, fields = self.bars(bar).mid.dropna().to_frame(self.name), {}
        if len(mid) < 2:
            raise InputError(f"The book fills fewer than 2 bars of {bar:g} s. Use shorter bars.")
        if self.trades is not None:
            volume = (
                self.trades["size"].groupby(_compute_bar_ends(self.trades, BAR.check(bar))).sum()
            )
            fields["volume"] = volume.reindex(mid.index, fill_value=0.0).to_frame(self.name)
        return Market(mid, "prices", fields, notes=self.notes)


def classify_trades(prices: pd.Series, mid: pd.Series) -> pd.Series:
    """Sign trades by the Lee–Ready rule: 1 above the mid-price, -1 below, else by the tick test.

    The quote must be strictly earlier, because one with the same timestamp may result from the
    trade. A trade that neither test can sign gets 0.
    """
    rows, is_prevailing = _find_prevailing_quotes(mid, prices.index, "left")
    deviation = prices - np.where(is_prevailing, mid.to_numpy()[rows], np.nan)
    by_quote = np.sign(deviation).where(deviation.abs() > 1e-12 * prices)
    by_tick = np.sign(prices.diff()).replace(0.0, np.nan).ffill().fillna(0.0)
    return by_quote.where(by_quote.notna(), by_tick.to_numpy()).rename("side")


def require_book(book: Any, analysis: str) -> OrderBook:
    if not isinstance(book, OrderBook):
        raise InputError(
            f"{analysis} needs an OrderBook, and got a {type(book).__name__}. "
            "Make one with read_book or simulate_book."
        )
    return book


def _compute_mid(quotes: pd.DataFrame) -> pd.Series:
    return (quotes["bid_1"] + quotes["ask_1"]) / 2


def _compute_bar_ends(events: pd.DataFrame, bar: float) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(events.index).ceil(pd.Timedelta(microseconds=round(bar * 1e6)))


def _find_prevailing_quotes(
    quotes: Any, times: pd.Index, side: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of the last quote before each time, and whether it exists and is unexpired."""
    rows = quotes.index.searchsorted(times, side) - 1
    age = times.to_numpy() - quotes.index.to_numpy()[rows]
    return rows.clip(min=0), (rows >= 0) & (age <= MAX_QUOTE_AGE)


def _validate_events(events: Any, kind: str, required_columns: list[str]) -> pd.DataFrame:
    if not isinstance(events, pd.DataFrame) or not isinstance(events.index, pd.DatetimeIndex):
        raise InputError(f"The {kind} are not a DataFrame indexed by time. Give one that is.")
    if not set(required_columns) <= set(events):
        raise InputError(
            f"The {kind} have the columns {format_list(events.columns)}. Give "
            f"{format_list(required_columns)}."
        )
    if non_numeric := [name for name, dtype in events.dtypes.items() if dtype.kind not in "fiu"]:
        raise InputError(
            f"The {kind} have columns that are not numbers: {format_list(non_numeric)}."
        )
    if events.index.hasnans:
        raise InputError(f"The {kind} have rows without a time. Drop them or time them.")
    events = events.astype(float).replace([np.inf, -np.inf], np.nan)
    events = events.set_axis(events.index.tz_localize(None).as_unit("ns").rename("time"))
    # Reverse a newest-first file, so that events with equal timestamps keep their true order.
    if events.index.is_monotonic_decreasing and not events.index.is_monotonic_increasing:
        events = events.iloc[::-1]
    return events.sort_index(kind="stable")


def _clean_quotes(quotes: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    two_sided = (quotes["bid_1"] > 0) & (quotes["ask_1"] > 0)
    crossed = two_sided & (quotes["bid_1"] > quotes["ask_1"])
    if 2 * crossed.sum() > two_sided.sum():
        raise InputError("The bid is above the ask in most quotes. Are the two columns swapped?")
    if not two_sided.any():
        raise InputError("No quote has both a bid and an ask above zero. Give some that do.")
    if crossed.any():
        notes.append(f"Left out {format_count(crossed.sum(), 'quote')} with the bid above the ask.")
    if one_sided_count := (~two_sided).sum():
        notes.append(
            f"{format_count(one_sided_count, 'quote')} with an empty side or in a halt: "
            "no price move is measured across those."
        )
    return quotes.where(quotes >= 0).where(two_sided, axis=0)[~crossed.to_numpy()]


def _clean_trades(
    trades: pd.DataFrame, quotes: pd.DataFrame, notes: list[str]
) -> pd.DataFrame | None:
    is_valid = ((trades["price"] > 0) & (trades["size"] > 0)).to_numpy()
    if not is_valid.all():
        notes.append(
            f"Left out {format_count(int((~is_valid).sum()), 'trade')} without a price and a size."
        )
    if not is_valid.any():
        return None
    trades = trades[is_valid].reindex(columns=["price", "size", "side"])
    sides, inferred = (
        trades["side"].to_numpy(),
        classify_trades(trades["price"], _compute_mid(quotes)).to_numpy(),
    )
    has_side = np.abs(sides) == 1
    agreement = (sides * inferred)[has_side]
    if len(agreement) >= 30 and agreement.mean() < -0.4:
        notes.append(
            "The trades' sides put most buys at the bid, so they describe the resting order. "
            "They are reversed."
        )
        sides = -sides
    if unsigned_count := (~has_side).sum():
        notes.append(f"Signed {format_count(unsigned_count, 'trade')} by Lee and Ready's rule.")
    return trades.assign(side=np.where(has_side, sides, inferred))


class IncompleteBookError(InputError):
    """The files are valid, but another file is needed to make a book."""


@dataclass(frozen=True, eq=False)
class BookPart:
    """The events parsed from one file, or from one LOBSTER pair."""

    source: str
    symbol: str | None  # None if the file does not name its asset
    quotes: pd.DataFrame | None
    trades: pd.DataFrame | None
    notes: list[str]


def to_timedelta(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e9).astype("timedelta64[ns]")
