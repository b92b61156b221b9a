"""A mock of Yahoo's chart service at the HTTP layer, so that the real yfinance code runs."""

import json
import threading
import time
import zlib
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit

import curl_cffi
import numpy as np
import pandas as pd
import pytest
import yfinance
from curl_cffi.requests import Response, Session, exceptions

from finml_core.data.readers import yahoo_client
from finml_core.data.readers.ticker_lists import SECTORS

RETENTION_DAYS = {"1m": 8, "2m": 60, "5m": 60, "15m": 60, "1h": 730}


def make_chart_error(status, description):
    error = {"code": "Error", "description": description}
    return status, json.dumps({"chart": {"result": None, "error": error}})


NOT_FOUND = make_chart_error(404, "No data found, symbol may be delisted")
RATE_LIMIT = 429, "Too Many Requests"
SERVER_ERRORS = {
    "html": (500, "<html>Internal Server Error</html>"),
    "chart": make_chart_error(500, "Internal Server Error"),
    "unauthorized": (401, '{"finance": {"result": null, "error": {"code": "Unauthorized"}}}'),
    "down": (200, "<html>Will be right back</html>"),
    "truncated": (200, '{"chart": {"result": [{"meta": {}}], "error": null}}'),
}


@dataclass
class Listing:
    """A ticker. ``make_bars`` replaces the simulated ones: local times × Yahoo's columns."""

    zone: str = "America/New_York"
    currency: str = "USD"
    opens: str = "09:30"
    hours: float = 6.5
    all_week: bool = False
    days: int = 400  # how long ago it was listed
    trading: bool = False  # whether its session is open now
    bars: pd.DataFrame | None = None
    events: dict | None = None


def make_london_listing(**changes):
    return Listing("Europe/London", "GBp", "08:00", 8.5, **changes)


def make_tokyo_listing(**changes):
    return Listing("Asia/Tokyo", "JPY", "09:00", 6.5, **changes)


def make_crypto_listing(**changes):
    return Listing(**{"zone": "UTC", "opens": "00:00", "hours": 24, "all_week": True} | changes)


def make_bars(times, close, **columns):
    close = np.asarray(close, dtype=float)
    default_columns = {"open": close, "high": close * 1.01, "low": close * 0.99, "volume": 1000}
    return pd.DataFrame(
        default_columns | {"close": close, "adjclose": close} | columns, pd.to_datetime(times)
    )


@cache
def simulate_market_returns(periods):
    return np.random.default_rng(0).normal(0.0003, 0.008, periods)


class FakeYahoo:
    """Serves the predefined lists' tickers, and any that are added to ``listings``."""

    def __init__(self):
        self.listings = {symbol: Listing() for symbol in SECTORS}
        self.queued = defaultdict(list)  # symbol → responses or exceptions to serve first
        self.always = None  # a response or exception for every request
        self.allowance = float("inf")  # chart requests before the rate limit
        self.latency = 0.0
        self.urls, self.charts, self.sleep_durations = [], [], []
        self.max_concurrent_requests = self._active_requests = 0
        self._lock = threading.Lock()

    @property
    def request_counts(self):
        return Counter(symbol for symbol, _ in self.charts)

    def simulate_outage(self):
        self.always = exceptions.DNSError("Could not resolve host")

    def handle_request(self, url, params):
        path = urlsplit(url).path
        symbol = path.partition("/v8/finance/chart/")[2]
        with self._lock:
            self.urls.append(url)
            reply = self.always
            if symbol:
                self.charts.append((symbol, params))
                if len(self.charts) > self.allowance:
                    reply = RATE_LIMIT
                elif self.queued[symbol]:
                    reply = self.queued[symbol].pop(0)
            self._active_requests += 1
            self.max_concurrent_requests = max(self.max_concurrent_requests, self._active_requests)
        time.sleep(self.latency)
        with self._lock:
            self._active_requests -= 1
        if isinstance(reply, Exception):
            raise reply
        if reply is None:
            other = 200, "crumb" if path.endswith("getcrumb") else "<html></html>"
            reply = self._build_chart_response(symbol, params) if symbol else other
        response = Response()
        response.url, response.status_code, response.content = url, reply[0], reply[1].encode()
        return response

    def _build_chart_response(self, symbol, params):
        if symbol not in self.listings:
            return NOT_FOUND
        listing, interval = self.listings[symbol], params["interval"]
        now = pd.Timestamp.now(listing.zone)
        since = params.get("period1", now.timestamp() - 86400)
        if now.timestamp() - since > RETENTION_DAYS.get(interval, np.inf) * 86400:
            return make_chart_error(422, f"{interval} data not available for startTime={since}")
        table = simulate_bars(symbol, listing, interval) if listing.bars is None else listing.bars
        times = table.index if table.index.tz else table.index.tz_localize(listing.zone)
        timestamps = times.as_unit("s").asi8
        table, timestamps = table[timestamps >= since], timestamps[timestamps >= since]

        closes_at = now.normalize() + pd.DateOffset(days=int(listing.trading))
        session = make_trading_period(closes_at - pd.Timedelta(days=1), closes_at)
        meta = {
            "currency": listing.currency,
            "instrumentType": "EQUITY",
            "exchangeTimezoneName": listing.zone,
            "validRanges": ["1d", "5d", "1mo", "max"],
            "currentTradingPeriod": {"regular": session},
        }
        result = {"meta": meta, "indicators": {"quote": [{}]}}
        if len(table):
            columns = table.astype(object).where(table.notna(), None).to_dict("list")
            adjusted = {"adjclose": [{"adjclose": columns.pop("adjclose")}]}
            result["indicators"] = {"quote": [columns], **(adjusted if interval == "1d" else {})}
            result |= {"timestamp": timestamps.tolist(), "events": listing.events or {}}
        return 200, json.dumps({"chart": {"result": [result], "error": None}})


def make_trading_period(start, end):
    seconds = {"start": int(start.timestamp()), "end": int(end.timestamp())}
    return seconds | {"timezone": start.tzname(), "gmtoffset": start.utcoffset().total_seconds()}


def simulate_bars(symbol, listing, interval):
    """Simulate a random walk up to yesterday. As at Yahoo, a daily bar is timed at the open."""
    today = pd.Timestamp.now(listing.zone).tz_localize(None).normalize()
    days = pd.date_range(end=today - pd.Timedelta(days=1), periods=listing.days)
    days = days if listing.all_week else days[days.day_of_week < 5]
    times = (days + pd.Timedelta(f"{listing.opens}:00")).tz_localize(listing.zone)
    if interval != "1d":
        step = pd.Timedelta(interval)
        offsets = np.arange(np.ceil(pd.Timedelta(hours=listing.hours) / step)).astype(int)
        times = (times.repeat(len(offsets)) + np.tile(offsets, len(times)) * step).unique()
    specific_returns = np.random.default_rng(zlib.crc32(symbol.encode())).normal(
        0, 0.01, len(times)
    )
    return make_bars(
        times, 100 * np.exp(np.cumsum(simulate_market_returns(len(times)) + specific_returns))
    )


@contextmanager
def patch_yahoo():
    """Serve every request from a new FakeYahoo, with empty caches and no waiting."""
    fake, network_calls = FakeYahoo(), []

    def send_request(session, method, url, params=None, **options):
        return fake.handle_request(url, dict(params or {}))

    def reject_network_call(curl, *args, **kwargs):
        network_calls.append(curl)
        raise AssertionError("A request was about to leave this machine.")

    with pytest.MonkeyPatch.context() as patch:
        # libcurl opens its own sockets, so blocking Python's would not stop it.
        patch.setattr(curl_cffi.Curl, "perform", reject_network_call)
        patch.setattr(Session, "request", send_request)
        patch.setattr(yahoo_client, "sleep", fake.sleep_durations.append)
        patch.setattr(yahoo_client, "_RATE_LIMITER", yahoo_client._RateLimiter())
        patch.setattr(yfinance.data.SingletonMeta, "_instances", {})
        yfinance.data.YfData.cache_get.cache_clear()
        yahoo_client._CACHE.clear()
        yield fake
    assert not network_calls
