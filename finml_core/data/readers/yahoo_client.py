"""A cached, rate-limited client for Yahoo's bars. ``docs/yahoo.md`` describes the service."""

import atexit
import shutil
import tempfile
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from time import monotonic, sleep
from typing import Any

import pandas as pd
from cachetools import TLRUCache, cached

from finml_core.data.limits import get_limits
from finml_core.progress import track_progress

FIELDS = ("close", "open", "high", "low", "volume")
_MAX_CONNECTIONS = 4
_TIMEOUT_SECONDS = 10
_RETRY_DELAYS_SECONDS = (0.5, 2.0)
_RATE_LIMIT_PAUSE_SECONDS = 60
_DAILY_TTL_SECONDS, _INTRADAY_TTL_SECONDS, _FAILURE_TTL_SECONDS = 3600, 300, 60


class Failure(StrEnum):
    """Why a ticker has no prices, as the end of the sentence "Left out X: ..."."""

    MALFORMED = "not a ticker. Write tickers as AAPL, BRK-B, VOD.L, ^GSPC or EURUSD=X"
    UNKNOWN = (
        "unknown to Yahoo, or delisted. Check the spelling, and the exchange's suffix, as in VOD.L"
    )
    NO_PRICES = "Yahoo has no prices for these dates at this interval. Try others"
    RATE_LIMIT = (
        "Yahoo's rate limit was reached. Fetch again in a few minutes. "
        "Shared cloud hosts meet this most often"
    )
    NO_NETWORK = "no network connection to Yahoo. Check the connection, or use a file or a sample"
    BAD_RESPONSE = "Yahoo answered with an error. Fetch again later"


# The failures that are retried, and the number of consecutive tickers at which a batch aborts.
_MAX_CONSECUTIVE_FAILURES = {Failure.NO_NETWORK: 2, Failure.BAD_RESPONSE: 8}


@dataclass(frozen=True, eq=False)
class TickerHistory:
    bars: pd.DataFrame  # complete bars × FIELDS, in the exchange's time zone
    currency: str | None
    incomplete_bar_start: pd.Timestamp | None  # of a bar that was excluded as still trading

    @property
    def times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.bars.index)


class _TransientError(Exception):
    """A failure that is independent of the ticker. It is raised so that it is not cached."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _RateLimiter:
    """Connection limit and pause, shared by all sessions because Yahoo limits by IP address."""

    def __init__(self) -> None:
        self.connections = threading.Semaphore(_MAX_CONNECTIONS)
        self.paused_until = -float("inf")


_RATE_LIMITER = _RateLimiter()


def fetch_histories(
    symbols: Sequence[str], interval: str, since: pd.Timestamp
) -> Generator[TickerHistory | Failure]:
    """Yield each symbol's bars from ``since`` until now, in order. ``close()`` cancels."""
    _configure_yfinance()
    batch = _Batch(interval, since)
    pool = ThreadPoolExecutor(_MAX_CONNECTIONS, thread_name_prefix="finml-yahoo")
    try:
        for future in track_progress(
            [pool.submit(batch.fetch_history, symbol) for symbol in symbols]
        ):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _compute_expiry(
    key: tuple[str, str, Any], result: TickerHistory | Failure, now: float
) -> float:
    if isinstance(result, Failure):
        return now + _FAILURE_TTL_SECONDS
    return now + (_DAILY_TTL_SECONDS if key[1] == "1d" else _INTRADAY_TTL_SECONDS)


def _estimate_bytes(result: TickerHistory | Failure) -> int:
    return 4096 + (0 if isinstance(result, Failure) else int(result.bars.memory_usage().sum()))


_CACHE: TLRUCache[Any, Any] = TLRUCache(
    get_limits().megabytes * 2**20 // 5, _compute_expiry, getsizeof=_estimate_bytes
)


class _Batch:
    """The requests of one call. Once ``abort_reason`` is set, it returns only cached results."""

    def __init__(self, interval: str, since: pd.Timestamp) -> None:
        self.interval, self.since = interval, since
        self.abort_reason: Failure | None = None
        self.consecutive_failures: list[Failure] = []

    def fetch_history(self, symbol: str) -> TickerHistory | Failure:
        try:
            return self._fetch_with_retries(symbol)
        except _TransientError as error:
            failure = error.failure
        self.consecutive_failures.append(failure)
        if self.consecutive_failures.count(failure) >= _MAX_CONSECUTIVE_FAILURES.get(failure, 1):
            self.abort_reason = self.abort_reason or failure
        return failure

    # The condition makes concurrent cache misses for one key share a request.
    @cached(
        _CACHE,
        key=lambda self, symbol: (symbol, self.interval, self.since),
        condition=threading.Condition(),
    )
    def _fetch_with_retries(self, symbol: str) -> TickerHistory | Failure:
        retry_delays, deadline = list(_RETRY_DELAYS_SECONDS), monotonic() + 2 * _TIMEOUT_SECONDS
        while True:
            result = self._fetch_once(symbol)
            if result is Failure.RATE_LIMIT:
                raise _TransientError(result)
            if isinstance(result, TickerHistory) or result not in _MAX_CONSECUTIVE_FAILURES:
                self.consecutive_failures.clear()
                return result
            if not retry_delays or self.abort_reason or monotonic() > deadline:
                raise _TransientError(result)
            sleep(retry_delays.pop(0))

    def _fetch_once(self, symbol: str) -> TickerHistory | Failure:
        with _RATE_LIMITER.connections:
            if monotonic() < _RATE_LIMITER.paused_until:
                return Failure.RATE_LIMIT
            if self.abort_reason:
                return self.abort_reason
            result = _request_history(symbol, self.interval, self.since)
            if result is Failure.RATE_LIMIT:
                _RATE_LIMITER.paused_until = monotonic() + _RATE_LIMIT_PAUSE_SECONDS
            return result


@cache
def _configure_yfinance() -> None:
    import yfinance

    # By default, yfinance returns an empty frame for every kind of failure.
    yfinance.config.debug.hide_exceptions = False
    # By default, its SQLite files are in the home directory, where processes lock each other out.
    cache_directory = tempfile.mkdtemp(prefix="finml-yahoo-")
    atexit.register(shutil.rmtree, cache_directory, ignore_errors=True)
    yfinance.set_tz_cache_location(cache_directory)


def _request_history(symbol: str, interval: str, since: pd.Timestamp) -> TickerHistory | Failure:
    import yfinance
    from curl_cffi.requests import exceptions as http

    # `Ticker.history` wraps this class, but first requests the exchange's time zone and caches the
    # response even if it is an error. The zone given here is only used to parse `start`.
    source = yfinance.scrapers.history.PriceHistory(yfinance.data.YfData(), symbol, "UTC")
    try:
        # Omit `end`: yfinance caches the response, errors included, if `end` is in the past.
        bars = source.history(
            start=since,
            interval=interval,
            auto_adjust=True,
            actions=False,
            timeout=_TIMEOUT_SECONDS,
        )
        return _parse_bars(bars, source.get_history_metadata(), interval)
    except yfinance.exceptions.YFRateLimitError:
        return Failure.RATE_LIMIT
    except yfinance.exceptions.YFPricesMissingError as error:
        reason = error.yahoo_reason or ""
        if "No data found" in reason:
            return Failure.UNKNOWN
        is_out_of_range = "doesn't exist" in reason or "not available for" in reason
        has_metadata = "exchangeTimezoneName" in source.get_history_metadata()
        return Failure.NO_PRICES if is_out_of_range or has_metadata else Failure.BAD_RESPONSE
    except http.ConnectionError, http.ProxyError, http.Timeout:
        return Failure.NO_NETWORK
    except Exception:
        # yfinance does not validate Yahoo's JSON, so a malformed response can raise any exception.
        # It must not abort the other tickers.
        return Failure.BAD_RESPONSE


def _parse_bars(bars: pd.DataFrame, metadata: Any, interval: str) -> TickerHistory:
    """Keep the complete bars that have a close. An incomplete bar has only part of its volume."""
    bars = bars.rename(columns=str.lower)[list(FIELDS)].astype(float).dropna(subset="close")
    # Yahoo writes 0 for a price that it lacks, and for the volume of currencies and some indices.
    zero_coded_fields = ["open", "high", "low", *([] if bars["volume"].any() else ["volume"])]
    bars[zero_coded_fields] = bars[zero_coded_fields].mask(bars[zero_coded_fields] == 0)

    times, now = pd.DatetimeIndex(bars.index), pd.Timestamp.now("UTC")
    closes_at = metadata.get("currentTradingPeriod", {}).get("regular", {}).get("end", now)
    if interval == "1d":
        # A session that ends at midnight belongs to the day before.
        today = (closes_at - pd.Timedelta(seconds=1)).tz_convert(times.tz).date()
        is_trading = (now < closes_at) & (times.tz_localize(None) >= pd.Timestamp(today))
    else:
        is_trading = (now < closes_at) & (times + pd.Timedelta(interval) > now)
        is_trading |= times.second > 0  # the latest trade, sent as if it were a bar
    incomplete_bar_start = times[is_trading][0] if is_trading.any() else None
    return TickerHistory(bars[~is_trading], metadata.get("currency"), incomplete_bar_start)
