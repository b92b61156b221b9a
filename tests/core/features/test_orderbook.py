import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import finml_core as fm
from finml_core.features.orderbook.book import OrderBook
from finml_core.features.orderbook.measures import BOOK_FEATURES, book_features, compute_kyle_lambda
from finml_core.features.orderbook.read import read_book
from finml_core.features.orderbook.significance import check_book
from finml_core.features.orderbook.simulate import simulate_book

OPEN = pd.Timestamp("2024-03-15 09:30")


def make_times(*seconds):
    return OPEN + pd.to_timedelta(list(seconds), unit="s")


def make_file(name, *lines):
    return fm.File(name, "\n".join(lines).encode())


QUOTES = make_file(
    "quotes.csv", "time,bid,ask", "2024-03-15 09:30:00,9.9,10.1", "2024-03-15 09:30:09,10.0,10.2"
)


@pytest.fixture(scope="module")
def book():
    return simulate_book(3000, levels=3)


def test_spread_and_imbalance_by_hand():
    row = {"bid_1": 99, "ask_1": 101, "bid_size_1": 300, "ask_size_1": 100}
    book = OrderBook(pd.DataFrame(row | {"bid_size_2": 100, "ask_size_2": 500}, make_times(0)))
    assert book_features(book).iloc[0].tolist() == [100, 0.02, 0.5]
    assert book_features(book, levels=2)["imbalance"].iloc[0] == -0.2
    with pytest.raises(fm.InputError, match="has 2 levels"):
        book_features(book, levels=3)
    with pytest.raises(fm.InputError, match="needs trades"):
        book_features(book, names=["kyle_lambda"])


def test_bars_include_their_end_and_changes_skip_closures():
    bids = np.array([10, 11, 12, 13, np.nan, 20, 21, 30])
    times = make_times(1, 10, 10.5, 45, 51, 52, 61, 86_400)
    bars = OrderBook(pd.DataFrame({"bid_1": bids, "ask_1": bids + 2}, times)).bars(10)
    assert list(bars.mid.index) == list(make_times(10, 20, 50, 60, 70, 86_400))
    np.testing.assert_array_equal(bars.mid, [12, 13, 14, 21, 22, 31])
    np.testing.assert_array_equal(bars.mid_change, [np.nan, 1, 1, np.nan, 1, np.nan])


def test_lee_ready_takes_the_earlier_quote_and_then_the_last_price_change():
    quotes = pd.DataFrame({"bid_1": [10.0, 10.2], "ask_1": [10.2, 10.4]}, make_times(0, 5))
    trades = pd.DataFrame(
        {"price": [10.1, 10.0, 10.1, 10.1, 10.2, 10.2], "size": 1}, make_times(*range(1, 7))
    )
    assert OrderBook(quotes, trades).trades["side"].tolist() == [0, -1, 1, 1, 1, -1]


def test_sides_of_the_resting_order_are_reversed(book):
    reversed_book = OrderBook(book.quotes, book.trades.assign(side=-book.trades["side"]))
    pd.testing.assert_frame_equal(reversed_book.trades, book.trades)
    assert "resting order" in reversed_book.notes[0]


def test_rolling_lambda_is_least_squares_after_a_block_trade_and_blank_without_flow(book):
    bars = book.bars(10)
    flow = bars.flow.copy()
    flow.iloc[40], flow.iloc[200:240] = 1e12, 0
    actual = compute_kyle_lambda(bars.mid_change, flow, 30)
    for end in (31, 100, 215, 290):
        rows = slice(end - 29, end + 1)
        expected = np.polyfit(flow.iloc[rows], bars.mid_change.iloc[rows], 1)[0]
        assert actual.iloc[end] == pytest.approx(expected, rel=1e-9)
    assert actual.iloc[np.r_[:29, 229:240]].isna().all()


@pytest.mark.parametrize("name", BOOK_FEATURES)
def test_every_feature_is_point_in_time(book, name):
    cut, trades = book.quotes.index[1500], book.trades.drop(columns="side")
    full, past = (
        book_features(OrderBook(book.quotes[:end], trades[:end]), names=[name], levels=3)
        for end in (None, cut)
    )
    assert past[name].count() > 40
    pd.testing.assert_frame_equal(full[:cut], past, check_freq=False, rtol=1e-12, atol=0)


def test_the_simulated_truth_is_recovered():
    check = check_book(simulate_book(100_000, levels=1, spread=1e-3, impact=3e-5, signal=0.04))
    assert check.spread == pytest.approx(1e-3, rel=0.02)
    assert check.impact.slope == pytest.approx(3e-5, rel=0.04)
    assert check.signal.slope == pytest.approx(0.04 * (1 - 0.9**10), rel=0.1)
    assert check.signal.significant


def test_standard_error_is_near_hc3_for_independent_bars():
    book = simulate_book(40_000, levels=1, signal=0)
    bars = book.bars(10)
    fit = sm.OLS(bars.mid_change, sm.add_constant(bars.flow), missing="drop").fit(cov_type="HC3")
    actual = check_book(book).impact
    assert actual.slope == pytest.approx(fit.params["flow"])
    assert actual.margin == pytest.approx(1.96 * fit.bse["flow"], rel=0.25)


def test_false_positive_rate_without_impact_or_signal():
    books = (simulate_book(600, levels=1, impact=0, signal=0, seed=seed) for seed in range(50))
    checks = [check_book(book, bar=2) for book in books]
    assert sum(check.impact.significant or check.signal.significant for check in checks) <= 6


def test_untestable_regressions_have_notes():
    check = check_book(simulate_book(100))
    assert check.impact is check.signal is None
    assert "50 bars" in check.notes[0]
    assert "needs trades" in check_book(read_book(QUOTES)).notes[0]


def test_a_book_becomes_an_intraday_market(book):
    market = book.to_market(60)
    quote = book.quotes.loc[market.dates[5]]
    assert market.frequency == "intraday"
    assert market.frame.iloc[5, 0] == (quote["bid_1"] + quote["ask_1"]) / 2
    assert market.fields["volume"].sum().item() == book.trades["size"].sum()


def test_lobster_conventions():
    book_row = "1001000,50,999000,70,9999999999,0,998000,10"
    events = {
        "34200.000000001,1,1,70,999000,1": book_row,
        "34201.5,4,2,10,1001000,-1": book_row,
        "34202.5,5,0,20,1000500,1": book_row,
        "34203.5,6,0,9000,1000000,-1": book_row,
        "34204.5,7,0,0,-1,-1": book_row,
        "34205.5,7,0,0,0,-1": book_row,
        "34206.5,7,0,0,1,-1": book_row,
        "34207.5,3,1,70,999000,1": "1001000,50,-9999999999,0,9999999999,0,-9999999999,0",
    }
    name = "XYZ_2024-03-15_34200000_57600000_{}_2.csv"
    pair = [
        make_file(name.format("orderbook"), *events.values()),
        make_file(name.format("message"), *events),
    ]
    book = read_book(pair)
    assert (book.name, book.levels) == ("XYZ", 2)
    assert book.quotes.index[0] == OPEN + pd.Timedelta(1)
    np.testing.assert_array_equal(book.quotes.iloc[0], [100.1, 50, 99.9, 70, np.nan, 0, 99.8, 10])
    assert book.quotes["ask_1"].isna().tolist() == [0, 0, 0, 0, 1, 1, 0, 1]
    assert book.trades.to_numpy().tolist() == [[100.1, 10, 1], [100.05, 20, -1]]

    with pytest.raises(fm.InputError, match="Add its message file"):
        read_book(pair[0])
    with pytest.raises(fm.InputError, match="one row in each"):
        read_book([make_file("book.csv", book_row, book_row), pair[1]])
    days = pair + [fm.File(file.name.replace("03-15", "03-14"), file.data) for file in pair]
    assert read_book(days).quotes.index.day.tolist() == [14] * 8 + [15] * 8


def test_a_real_lobster_day(real_data):
    paths = [real_data(f"lobster_AMZN_{kind}_1.csv") for kind in ("message", "orderbook")]
    events, quotes = (pd.read_csv(path, header=None) for path in paths)
    book = read_book(paths)
    executed = events[events[1].isin([4, 5])]
    assert book.bars(60).flow.sum() == -(executed[3] * executed[5]).sum()
    ask, bid = quotes[events[0] <= 12 * 3600].iloc[-1][[0, 2]]
    noon = book_features(book, bar=60).at_time("12:00").iloc[0]
    assert noon["relative_spread"] == pytest.approx(2 * (ask - bid) / (ask + bid))
    assert check_book(book).impact.interval[0] > 0
    assert not book.notes
    inferred = OrderBook(book.quotes, book.trades.drop(columns="side")).trades["side"]
    assert (inferred == book.trades["side"]).mean() > 0.95


def test_real_imbalance_to_ten_levels(real_data):
    paths = [real_data(f"lobster_AAPL_{kind}_10_head.csv") for kind in ("orderbook", "message")]
    last = np.loadtxt(paths[0], delimiter=",")[-1]
    ask, bid = last[1::4].sum(), last[3::4].sum()
    actual = book_features(read_book(paths), bar=1, levels=10)["imbalance"]
    assert actual.iloc[-1] == pytest.approx((bid - ask) / (bid + ask))


@pytest.mark.parametrize("form", ["csv", "german", "parquet", "newest first", "one file"])
def test_a_saved_book_reads_back(book, form):
    frames = [book.quotes[:400], book.trades[: book.quotes.index[399]]]

    def serialize_frame(frame):
        if form == "parquet":
            return frame.to_parquet()
        options = {"sep": ";", "decimal": ","} if form == "german" else {}
        return io.StringIO((frame[::-1] if form == "newest first" else frame).to_csv(**options))

    saved = [pd.concat(frames).sort_index()] if form == "one file" else frames
    actual = read_book([serialize_frame(frame) for frame in saved])
    pd.testing.assert_frame_equal(actual.quotes, frames[0], check_freq=False)
    pd.testing.assert_frame_equal(actual.trades, frames[1], check_freq=False)
    assert not actual.notes


@pytest.mark.parametrize(
    "names",
    [
        "Bid Price 1,Ask Price 1,Bid Size 1,Ask Size 1,Bid Size 2,Ask Size 2",
        "bid_px_00,ask_px_00,bid_sz_00,ask_sz_00,bid_sz_01,ask_sz_01",
        "bids[0].price,asks[0].price,bids[0].amount,asks[0].amount,bids[1].amount,asks[1].amount",
        "BID,OFR,BIDSIZ,OFRSIZ,bid2_volume,ask2_volume",
        "bp1,ap1,bv1,av1,bv2,av2",
    ],
)
def test_names_of_levels(names):
    book = read_book(make_file("a.csv", f"time,{names}", "09:30:00,9.5,10.5,1,2,3,4"))
    first = book.quotes.iloc[0]
    assert first[["bid_1", "ask_1", "bid_size_1", "ask_size_2"]].tolist() == [9.5, 10.5, 1, 4]
    assert book.levels == 2


@pytest.mark.parametrize(
    ("names", "cells", "expected"),
    [
        ("timestamp", "2024-03-15T09:30:00.250000000Z", "2024-03-15 09:30:00.25"),
        ("ts", "1710495000250", "2024-03-15 09:30:00.25"),
        ("time", "1710495000.25", "2024-03-15 09:30:00.25"),
        ("DATE,TIME_M", "20240315,9:30:00.25", "2024-03-15 09:30:00.25"),
        ("date,time", "15/03/2024,34200.25", "2024-03-15 09:30:00.25"),
        ("date,time", "2024-03-15,93000", "2024-03-15 09:30"),
        ("DateTime", "45366.5", "2024-03-15 12:00"),
        ("time", "09:30:00.25", "1970-01-01 09:30:00.25"),
        ("time", "34200.25", "1970-01-01 09:30:00.25"),
    ],
)
def test_time_formats(names, cells, expected):
    book = read_book(make_file("a.csv", f"{names},bid,ask", f"{cells},9.5,10.5"))
    assert book.quotes.index[0] == pd.Timestamp(expected)


@pytest.mark.parametrize(
    ("name", "words"), [("Side", ("SELL", "Buy")), ("isBuyerMaker", ("True", "False"))]
)
def test_a_given_side_overrules_the_quote(name, words):
    rows = [f"2024-03-15 09:30:0{i + 1},10.05,5,{word}" for i, word in enumerate(words)]
    book = read_book([make_file("t.csv", f"time,price,qty,{name}", *rows), QUOTES])
    assert book.trades["side"].tolist() == [-1, 1]


def test_several_symbols_raise_ambiguous_error():
    mixed = make_file("a.csv", "time,symbol,bid,ask", "09:30:00,A,1.5,2.5", "09:30:01,B,3.5,4.5")
    with pytest.raises(fm.AmbiguousError) as error:
        read_book(mixed)
    assert read_book(mixed, **error.value.answers["B"]).quotes["bid_1"].tolist() == [3.5]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([make_file("a.csv", "Date,Close", "2024-03-15,1.5")], "Quotes need time, bid and ask"),
        ([make_file("a.csv", "1.5,2.5", "1.6,2.6")], "not a LOBSTER file"),
        ([make_file("a.csv", "bid,ask", "1.5,2.5")], "no column of times"),
        ([make_file("a.csv", "time,bid,ask", "34200250,1.5,2.5")], "has times such as"),
        ([make_file("a.csv", "time,bid,ask", "09:30:00,2.5,1.5")], "swapped"),
        ([make_file("a.csv", "time,bid,ask", "09:30:00,0,1.5")], "both a bid and an ask"),
        ([make_file("t.csv", "time,price,size", "09:30:00,2.5,1")], "only trades"),
        ([QUOTES, make_file("t.csv", "time,price,size", "2024-03-15 13:30:01,2.5,1")], "time zone"),
        ([QUOTES, QUOTES], "same times"),
    ],
)
def test_invalid_files_raise(files, message):
    with pytest.raises(fm.InputError, match=message):
        read_book(files)
