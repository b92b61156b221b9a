import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yfinance
from curl_cffi.requests.exceptions import Timeout

import finml_core as fm
from finml_core.data.readers import yahoo_client
from finml_core.data.readers.ticker_lists import SECTORS, TICKER_LISTS, parse_tickers
from finml_core.data.readers.yahoo import fetch_yahoo
from finml_core.data.readers.yahoo_client import Failure
from tests.fake_yahoo import (
    SERVER_ERRORS,
    Listing,
    make_bars,
    make_chart_error,
    make_crypto_listing,
    make_london_listing,
    make_tokyo_listing,
    patch_yahoo,
)

DOW = list(TICKER_LISTS["dow30"].symbols)
WEEK = [f"2024-06-{day:02} 09:30" for day in range(3, 8)]
JUNE = {"start": "2024-06-01", "end": "2024-06-30"}


@pytest.fixture(autouse=True)
def yahoo():
    with patch_yahoo() as fake:
        yield fake


def find_notes(market, message_part):
    return [note for note in market.notes if message_part in note]


def list_days(market):
    return list(market.dates.day)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("aapl, msft\n nvda;AAPL\t$tsla.", "AAPL MSFT NVDA TSLA"),
        ("brk.b BRK/B BF.A bt.a.l RCI.B.TO", "BRK-B BF-A BT-A.L RCI-B.TO"),
        ("vod.l 7203.T SAP.F ABC.V BHP.AX ABI.BR", "VOD.L 7203.T SAP.F ABC.V BHP.AX ABI.BR"),
        ("['^gspc', \"eurusd=x\", 'M&M.NS']", "^GSPC EURUSD=X M&M.NS"),
        (pd.Index(["dow", " 000001.sz"]), "DOW 000001.SZ"),
        ("Dow30, aapl tsla", " ".join([*DOW, "TSLA"])),
    ],
)
def test_tickers_are_read_as_people_type_them(typed, expected):
    assert parse_tickers(typed) == expected.split()


def test_ticker_lists_match_their_labels():
    for ticker_list in TICKER_LISTS.values():
        assert str(len(set(ticker_list.symbols))) in ticker_list.label.split()
    by_sector = pd.Series([SECTORS[symbol] for symbol in TICKER_LISTS["large_stocks"].symbols])
    assert list(by_sector.value_counts()) == [10] * 11
    assert {SECTORS[symbol] for symbol in TICKER_LISTS["sector_funds"].symbols} == set(by_sector)
    assert set(DOW) <= set(SECTORS)
    sample = fm.load_sample("us_stocks").sectors
    shared = sample.index.intersection(list(SECTORS))
    assert len(shared) > 15
    assert list(sample[shared]) == [SECTORS[symbol] for symbol in shared]


def test_sectors_agree_with_an_older_published_table(real_data):
    published = pd.read_csv(real_data("sp500_sectors.csv"), index_col="Symbol")["Sector"]
    shared = published.index.intersection(TICKER_LISTS["large_stocks"].symbols)
    assert len(shared) > 100
    mismatches = {
        symbol for symbol in shared if SECTORS[symbol].lower() not in published[symbol].lower()
    }
    assert mismatches == {"V", "MA"}  # payment networks moved to Financials in 2023


def test_prices_are_adjusted_once(yahoo):
    # Yahoo's close and volume already allow for the split; only its adjclose has the dividend.
    stamp = int(pd.Timestamp(WEEK[2], tz="America/New_York").timestamp())
    events = {
        "splits": {"1": {"date": stamp, "numerator": 4, "denominator": 1}},
        "dividends": {"1": {"date": stamp, "amount": 2.0}},
    }
    table = make_bars(
        WEEK, [100, 100, 98, 99, 99], adjclose=[98, 98, 98, 99, 99], open=100.0, high=150.0
    )
    yahoo.listings["X"] = Listing(bars=table, events=events)
    market = fetch_yahoo("x", **JUNE)
    assert list(market.assets) == ["X"]
    assert list(market.frame["X"]) == [98, 98, 98, 99, 99]
    assert list(market.fields["open"]["X"]) == pytest.approx([98, 98, 100, 100, 100])
    assert list(market.fields["high"]["X"]) == pytest.approx([147, 147, 150, 150, 150])
    assert list(market.fields["volume"]["X"]) == [1000] * 5
    assert set(market.fields) == {"open", "high", "low", "volume"}


def test_the_default_is_ten_years_in_the_order_typed_at_one_request_each(yahoo):
    yahoo.listings["MSFT"].days = 5000
    market = fetch_yahoo(["MSFT", "AAPL"])
    assert list(market.assets) == ["MSFT", "AAPL"]
    assert (market.dates[-1] - market.dates[0]).days == pytest.approx(3652, abs=7)
    assert market.periods_per_year == 252
    assert yahoo.request_counts == {"MSFT": 1, "AAPL": 1}
    assert all("chart" in url or "crumb" in url or "fc.yahoo" in url for url in yahoo.urls)


def test_start_and_end_are_inclusive_in_each_exchanges_local_date(yahoo):
    # Auckland's session opens on the previous day in UTC, and Los Angeles' closes on the next.
    yahoo.listings["NZ"] = Listing("Pacific/Auckland", bars=make_bars(WEEK, [3, 4, 5, 6, 7]))
    yahoo.listings["LA"] = Listing("America/Los_Angeles", bars=make_bars(WEEK, [3, 4, 5, 6, 7]))
    market = fetch_yahoo("NZ LA", start=date(2024, 6, 4), end="2024-06-06")
    assert list(market.dates) == list(pd.date_range("2024-06-04", "2024-06-06"))
    assert market.frame.to_dict("list") == {"NZ": [4, 5, 6], "LA": [4, 5, 6]}
    assert find_notes(market, "different time zones")
    assert list_days(fetch_yahoo("NZ", end="2024-06")) == [3, 4, 5, 6, 7]


def test_a_return_spans_a_missing_day(yahoo):
    yahoo.listings["A"] = Listing(bars=make_bars(WEEK, [10, 10, np.nan, 11, 11]))
    yahoo.listings["B"] = Listing(bars=make_bars(WEEK, [1, 2, 3, 4, 5]))
    returns = fetch_yahoo("A B", **JUNE).returns()["A"]
    assert list(returns) == pytest.approx([np.nan, 0, np.nan, 0.1, 0], nan_ok=True)


def test_a_cryptocurrency_and_a_stock_keep_their_calendars(yahoo):
    yahoo.listings["BTC-USD"] = make_crypto_listing()
    market = fetch_yahoo("AAPL BTC-USD")
    assert market.asset_periods_per_year.to_dict() == {"AAPL": 252, "BTC-USD": 365}
    assert market.sectors.to_dict() == {"AAPL": "Technology", "BTC-USD": "Unlabelled"}
    assert fetch_yahoo("BTC-USD").sectors is None


def test_a_latest_row_without_a_close_is_left_out(yahoo):
    yahoo.listings["A"] = Listing(bars=make_bars(WEEK, [1, 2, 3, 4, np.nan]))
    assert list_days(fetch_yahoo("A", **JUNE)) == [3, 4, 5, 6]


def test_a_repeated_last_day_counts_once(yahoo):
    yahoo.listings["A"] = Listing(bars=make_bars([*WEEK, "2024-06-07 16:00"], [1, 2, 3, 4, 5, 5.5]))
    assert list(fetch_yahoo("A", **JUNE).frame["A"]) == [1, 2, 3, 4, 5.5]


@pytest.mark.parametrize("interval", ["1d", "1h"])
def test_a_bar_that_is_still_trading_is_left_out(yahoo, interval):
    now = pd.Timestamp.now("UTC")
    latest = now.floor("D") if interval == "1d" else now.floor("min") - pd.Timedelta("10min")
    starts = pd.date_range(end=latest, periods=3, freq="D")
    table = make_bars([*starts, latest + pd.Timedelta("1s")], [1, 2, 3, 3.5])
    yahoo.listings |= {
        "OPEN": make_crypto_listing(bars=table, trading=True),
        "SHUT": make_crypto_listing(bars=table),
    }
    market = fetch_yahoo("OPEN SHUT", interval=interval)
    assert list(market.frame["OPEN"].dropna()) == [1, 2]
    assert list(market.frame["SHUT"]) == [1, 2, 3.5]
    assert find_notes(market, "bar of OPEN was still trading")
    assert not find_notes(fetch_yahoo("OPEN", end=starts[1], interval=interval), "still trading")


def test_placeholder_zeros_become_missing_values(yahoo):
    yahoo.listings["EURUSD=X"] = Listing(
        bars=make_bars(WEEK, [1] * 5, volume=0, low=[1, 0, 1, 1, 1])
    )
    market = fetch_yahoo("EURUSD=X", **JUNE)
    assert "volume" not in market.fields
    assert list(market.fields["low"]["EURUSD=X"].isna()) == [False, True, False, False, False]


def test_currencies_are_named_and_pence_stay_pence(yahoo):
    yahoo.listings |= {
        "VOD.L": make_london_listing(bars=make_bars(WEEK, [70] * 5)),
        "7203.T": make_tokyo_listing(),
    }
    market = fetch_yahoo("AAPL VOD.L MSFT 7203.T", start="2024-01-01")
    assert find_notes(market, "AAPL and MSFT in USD; VOD.L in pence (GBp); 7203.T in JPY")
    assert market.frame["VOD.L"].max() == 70
    assert find_notes(fetch_yahoo("VOD.L", **JUNE), "pence")
    assert not find_notes(fetch_yahoo("AAPL MSFT"), "USD")


@pytest.mark.parametrize(
    ("interval", "retention_days", "bars_a_day"), [("1m", 8, 390), ("30m", 60, 13), ("1h", 730, 7)]
)
def test_intraday_bars_go_back_as_far_as_yahoo_allows(yahoo, interval, retention_days, bars_a_day):
    yahoo.listings["AAPL"].days = retention_days + 5
    market = fetch_yahoo("AAPL", interval=interval)
    assert (
        retention_days - 1.1
        < (time.time() - yahoo.charts[0][1]["period1"]) / 86400
        < retention_days
    )
    assert market.periods_per_year == 252 * bars_a_day
    assert min(market.dates.time).isoformat() == "09:30:00"
    assert find_notes(market, "America/New_York")
    earlier = fetch_yahoo("AAPL", start="2001-01-01", interval=interval)
    assert earlier.frame.equals(market.frame)
    assert find_notes(earlier, f"for {retention_days} days")


def test_intraday_bars_of_two_exchanges_are_aligned_in_utc(yahoo):
    yahoo.listings |= {"VOD.L": make_london_listing(), "AAPL": Listing(days=20)}
    market = fetch_yahoo("AAPL VOD.L", interval="15m")
    assert find_notes(market, "in UTC")
    both = market.frame.dropna().index.tz_localize("UTC")
    assert min(both.tz_convert("America/New_York").time).isoformat() == "09:30:00"
    assert max(both.tz_convert("Europe/London").time).isoformat() == "16:15:00"
    assert not find_notes(market, "cannot be compared")
    assert find_notes(fetch_yahoo("AAPL VOD.L", interval="1h"), "cannot be compared")


def test_the_hour_that_repeats_in_autumn_is_kept(yahoo):
    yahoo.listings["EURUSD=X"] = make_crypto_listing(zone="Europe/London")
    market = fetch_yahoo("EURUSD=X", interval="1h")
    assert find_notes(market, "in UTC")
    assert len(market.dates) >= 400 * 24 - 2


def test_each_failure_has_its_reason_and_the_good_tickers_stay(yahoo):
    yahoo.listings |= {"OLD": Listing(bars=make_bars(["1999-01-04"], [1])), "NEW": Listing(days=5)}
    yahoo.queued["EARLY"] = [make_chart_error(400, "Data doesn't exist for startDate = 1")] * 2
    yahoo.queued["MSFT"] = [SERVER_ERRORS["html"]] * 99
    end = pd.Timestamp.now() - pd.Timedelta(days=30)
    market = fetch_yahoo("NOPE AAPL OLD NEW EARLY MSFT a/b?c KO", end=end)
    assert list(market.assets) == list(market.fields["volume"]) == ["AAPL", "KO"]
    assert dict(market.dropped) == {
        "NOPE": Failure.UNKNOWN,
        **dict.fromkeys(["OLD", "NEW", "EARLY"], Failure.NO_PRICES),
        "MSFT": Failure.BAD_RESPONSE,
        "A/B?C": Failure.MALFORMED,
    }
    assert find_notes(market, "Left out OLD, NEW and EARLY: Yahoo has no prices")
    assert not any("?" in url for url in yahoo.urls)
    assert yahoo.sleep_durations == [0.5, 2]  # only the server's error was worth retrying


def test_a_fetch_without_prices_raises_an_error():
    with pytest.raises(fm.InputError, match=r"No prices arrived.*NOPE: unknown to Yahoo"):
        fetch_yahoo("nope")


@pytest.mark.parametrize("error", [*SERVER_ERRORS.values(), Timeout("")], ids=[*SERVER_ERRORS, ""])
def test_a_transient_error_is_retried_even_with_a_past_end(yahoo, error):
    yahoo.queued["AAPL"] = [error] * 2
    end = pd.Timestamp.now() - pd.Timedelta(days=30)
    assert not fetch_yahoo("AAPL", end=end).dropped
    assert yahoo.sleep_durations


def test_a_rate_limit_pauses_all_requests_and_a_later_fetch_resumes(yahoo, monkeypatch):
    yahoo.allowance = 10
    first = fetch_yahoo("dow30")
    assert len(first.assets) == 10
    assert {reason for _, reason in first.dropped} == {Failure.RATE_LIMIT}
    # Four may be in flight, and yfinance sends each twice.
    assert len(yahoo.charts) <= 10 + 2 * 4

    yahoo.allowance, yahoo.charts = np.inf, []
    with pytest.raises(fm.InputError, match="rate limit"):
        fetch_yahoo("TSLA")
    assert list(fetch_yahoo("dow30").assets) == list(first.assets)
    assert not yahoo.charts

    monkeypatch.setattr(yahoo_client, "monotonic", lambda: time.monotonic() + 61)
    market = fetch_yahoo("dow30")
    assert list(market.assets) == DOW
    assert set(yahoo.request_counts) == set(dict(first.dropped))
    assert find_notes(market, "survivors")


def test_a_network_failure_aborts_early_and_returns_cached_tickers(yahoo):
    fetch_yahoo("WMT")
    yahoo.simulate_outage()
    market = fetch_yahoo("dow30")
    assert list(market.assets) == ["WMT"]
    assert find_notes(market, "25 more: no network")
    assert len(yahoo.request_counts) <= 7
    assert max(yahoo.request_counts.values()) == 3
    yahoo.always = None
    assert not fetch_yahoo("AAPL").dropped


def test_an_outage_aborts_the_batch_but_a_few_failing_tickers_do_not(yahoo):
    yahoo.always = SERVER_ERRORS["chart"]
    with pytest.raises(fm.InputError, match="answered with an error"):
        fetch_yahoo("large_stocks")
    assert len(yahoo.request_counts) <= 12
    yahoo.always = None
    yahoo.queued |= {symbol: [SERVER_ERRORS["chart"]] * 99 for symbol in DOW[:5]}
    assert list(fetch_yahoo(DOW[:8]).assets) == DOW[5:8]


def test_the_cache_is_by_symbol_and_expires(yahoo):
    fetch_yahoo("AAPL MSFT")
    fetch_yahoo("MSFT KO")
    assert yahoo.request_counts == {"AAPL": 1, "MSFT": 1, "KO": 1}
    fetch_yahoo("KO", interval="1h")
    for seconds, requests in ((290, 2), (310, 3), (3610, 5)):
        yahoo_client._CACHE.expire(time.monotonic() + seconds)
        fetch_yahoo("KO")
        fetch_yahoo("KO", interval="1h")
        assert yahoo.request_counts["KO"] == requests


def test_the_cache_is_bounded_in_bytes(yahoo, monkeypatch):
    monkeypatch.setattr(yahoo_client._CACHE, "_Cache__maxsize", 40_000)  # two tickers
    assert len(fetch_yahoo(DOW[:5]).assets) == 5
    assert len(yahoo_client._CACHE) == 2


def test_concurrent_fetches_share_requests_and_keep_their_ticker_order(yahoo):
    symbols = [f"S{number}" for number in range(1, 13)]
    yahoo.listings |= {
        symbol: Listing(bars=make_bars(WEEK, [int(symbol[1:])] * 5)) for symbol in symbols
    }
    yahoo.latency = 0.01
    ticker_orders = [symbols[start:] + symbols[:start] for start in range(0, 12, 2)]
    with ThreadPoolExecutor(6) as pool:
        markets = list(
            pool.map(lambda ticker_order: fetch_yahoo(ticker_order, **JUNE), ticker_orders)
        )
    for ticker_order, market in zip(ticker_orders, markets, strict=True):
        assert [f"S{price:.0f}" for price in market.frame.iloc[0]] == ticker_order
    assert yahoo.request_counts == dict.fromkeys(symbols, 1)
    assert 1 < yahoo.max_concurrent_requests <= 4


def test_progress_is_reported_and_can_stop_the_fetch(yahoo):
    shares = []

    def cancel_after_two(share):
        shares.append(share)
        if len(shares) == 3:
            raise CancelledError

    yahoo.latency = 0.01
    with pytest.raises(CancelledError), fm.watch(cancel_after_two):
        fetch_yahoo("large_stocks")
    assert shares == [0, 1 / 110, 2 / 110]
    assert len(yahoo.request_counts) < 55


def test_yfinance_caches_in_a_temporary_directory():
    fetch_yahoo("AAPL")
    cache_directory = Path(yfinance.cache._CookieDBManager.get_location())
    assert cache_directory.name.startswith("finml-yahoo-")


@pytest.mark.parametrize(
    ("tickers", "options", "message_part"),
    [
        (" , ", {}, "No tickers"),
        (None, {}, "Give a list"),
        ("../x", {}, "not a ticker"),
        ([f"S{number}" for number in range(1001)], {}, "1,001 tickers, and the limit is 1,000"),
        ("AAPL", {"interval": "7m"}, "The choices are"),
        ("AAPL", {"start": "03/04/2020"}, "written as 2020-01-31"),
        ("AAPL", {"start": 2020}, "written as 2020-01-31"),
        ("AAPL", {"start": "2150-01-01"}, "in the future"),
        ("AAPL", {"start": "2021-01-01", "end": "2020-01-01"}, "Swap"),
        ("AAPL", {"end": "2020-01-01", "interval": "5m"}, "keeps 5m bars for 60 days"),
    ],
)
def test_invalid_arguments_raise_before_any_request_is_sent(yahoo, tickers, options, message_part):
    with pytest.raises(fm.InputError, match=message_part):
        fetch_yahoo(tickers, **options)
    assert not yahoo.urls


def test_the_size_limit_stops_a_fetch_early(yahoo, monkeypatch):
    monkeypatch.setenv("FINML_MAX_MB", "1")  # 60,000 values: five tickers' worth here
    for listing in yahoo.listings.values():
        listing.days = 3300
    with pytest.raises(fm.InputError, match="after 6 tickers, comes to"):
        fetch_yahoo("large_stocks")
    assert len(yahoo.request_counts) < 55
