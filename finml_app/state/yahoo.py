"""A session's Yahoo request and its result."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

import finml_core as fm
from finml_app.runtime.call_log import Call
from finml_core.data.readers.yahoo import INTERVAL, fetch_yahoo


@dataclass(frozen=True)
class YahooRequest:
    tickers: str  # as in the URL: "AAPL,MSFT", or a key of ``TICKER_LISTS``
    interval: str

    @classmethod
    def from_values(cls, values: Mapping[str, list[str]]) -> YahooRequest | None:
        """Build the request from query values. Return None if they have no tickers."""
        tickers = ",".join(values.get("tickers", []))
        intervals = (value for value in values.get("interval", []) if value in INTERVAL.options)
        return cls(tickers, next(intervals, INTERVAL.default)) if tickers else None

    def to_call(self) -> Call:
        options = {} if self.interval == INTERVAL.default else {"interval": self.interval}
        return Call(fetch_yahoo, (self.tickers,), options)


@dataclass(frozen=True, eq=False)
class YahooResult:
    request: YahooRequest
    market: fm.Market

    @cached_property
    def digest(self) -> str:
        """A digest of the prices, for cache keys: the same request returns other data tomorrow."""
        market = self.market
        sectors = None if market.sectors is None else list(market.sectors)
        labels = (list(market.assets), list(market.fields), sectors, market.notes, market.dropped)
        digest = hashlib.blake2b(repr(labels).encode(), digest_size=20)
        for frame in (market.frame, *market.fields.values()):
            digest.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
        return digest.hexdigest()


@dataclass
class YahooFormState:
    """The state of the Yahoo form. It holds the market itself, since the cache may evict it."""

    result: YahooResult | None = None
    url_request: YahooRequest | None = None  # last written to the URL; any other came from a link
    pending_request: YahooRequest | None = None  # set until the fetch ends, so a rerun resumes it
    error_message: str | None = None
