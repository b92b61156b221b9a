"""What the reader infers from values: shapes, fields, kinds, units, dates and cell types."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import finml_core as fm

CASE_DIRECTORY = Path(__file__).parent / "case_files"
EXPECTED = json.loads((CASE_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
DATES = pd.bdate_range("2023-01-02", periods=120, name="Date")
MONTH_ENDS = pd.date_range("2015-01-31", periods=96, freq="ME", name="Date")


def read(frame, name="file.csv", **options):
    text = frame if isinstance(frame, str) else frame.to_csv()
    return fm.read_data(fm.File(name, text.encode()), **options)


def read_column(cells, name="x", **options):
    table = pd.DataFrame({"row": [f"r{i}" for i in range(len(cells))], name: cells})
    return fm.read_table(io.StringIO(table.to_csv(index=False)), **options)[name]


def make_prices(start=50.0, seed=0, dates=DATES, volatility=0.015):
    steps = np.random.default_rng(seed).normal(0, volatility, len(dates))
    return pd.Series(start * np.exp(steps.cumsum()), dates).round(2)


def make_bars(seed=0):
    rng, close = np.random.default_rng(seed), make_prices(seed=seed)
    opening = close.shift(fill_value=50) * np.exp(rng.normal(0, 0.004, len(close)))
    high = np.maximum(opening, close) * (1 + rng.exponential(0.005, len(close)))
    low = np.minimum(opening, close) * (1 - rng.exponential(0.005, len(close)))
    volume = rng.lognormal(13, 0.5, len(close)).astype(int)
    bars = {"open": opening, "high": high, "low": low, "close": close, "volume": volume}
    return pd.DataFrame(bars).round(2)


@pytest.mark.parametrize("name", EXPECTED)
def test_market_file_needs_no_options(name):
    expected, market = EXPECTED[name], fm.read_market(CASE_DIRECTORY / name)
    assert market.kind == expected["kind"]
    assert expected["assets"] in ([None] * len(market.assets), list(market.assets))
    assert [f"{market.dates[i]:%Y-%m-%d}" for i in (0, -1)] == [expected["first"], expected["last"]]
    assert market.frame.count().tolist() == [expected["rows"]] * len(market.assets)
    assert market.frame.iloc[[0, -1], 0].tolist() == pytest.approx(
        [expected["first_value"], expected["last_value"]], rel=expected.get("tolerance", 1e-9)
    )


@pytest.mark.parametrize(
    ("name", "assets"),
    [
        ("tickers_c_o.csv", ["AAPL", "C", "MSFT", "O"]),
        ("fund_whole_numbers.csv", ["Fund", "Index"]),
        ("isin_missing.csv", ["BM", "RY", "TD"]),
        ("utf8_accents.csv", ["Vaë Gâré-Raçbégä", "XOM"]),
    ],
)
def test_every_asset_is_read(name, assets):
    assert set(fm.read_data(CASE_DIRECTORY / name).data.assets) >= set(assets)


@pytest.mark.parametrize("seed", range(8))
def test_bars_under_unknown_names_in_any_order_are_one_asset(seed):
    bars = make_bars(seed)
    order = np.random.default_rng(seed).permutation(bars.columns)
    names = ["Avaus", "Ylin", "Alin", "Päätös", "Vaihto"]
    market = read(bars[order].set_axis(names, axis=1)[:: (-1) ** seed], "NOKIA.csv").data
    assert list(market.assets) == ["NOKIA"]
    for name, frame in {"close": market.frame, **market.fields}.items():
        np.testing.assert_allclose(frame["NOKIA"], bars[name])
    assert set(market.fields) == {"open", "high", "low", "volume"}


def test_close_is_asked_for_if_nothing_tells_it_from_the_open():
    bars = make_bars()
    rng = np.random.default_rng(1)
    bars["open"] = (bars["close"] + rng.normal(0, 0.1, len(bars))).round(2)
    bars["high"], bars["low"] = bars["close"] + 0.9, bars["close"] - 0.9
    bars["high"] += rng.uniform(0, 0.5, len(bars))
    unknown = bars[["close", "open", "high", "low"]].set_axis(["ka", "kb", "kc", "kd"], axis=1)
    with pytest.raises(fm.AmbiguousError, match="Which column is the close") as question:
        read(unknown)
    market = read(unknown, **question.value.answers["ka"]).data
    np.testing.assert_allclose(market.frame["file"], bars["close"])


def test_ordered_yields_are_not_bars(real_data):
    yields = fm.read_market(real_data("treasury_par_1990_2021.csv")).frame
    for year in (1993, 2000, 2006, 2019):
        curve = yields.loc[str(year), ["3 Yr", "5 Yr", "7 Yr", "10 Yr"]]
        market = read(curve.set_axis(["ka", "kb", "kc", "kd"], axis=1), kind="levels").data
        assert len(market.assets) == 4


def test_price_beside_a_benchmark_is_two_assets_and_beside_its_change_is_one():
    prices = pd.DataFrame({"Price": make_prices(), "Vertailu": make_prices(3000, 1)})
    assert list(read(prices).data.assets) == ["Price", "Vertailu"]
    prices = pd.DataFrame({"Arvo": make_prices(), "Muutos": make_prices().diff().round(2)})
    reading = read(prices)
    assert (list(reading.data.assets), reading.data.kind) == (["Arvo"], "prices")
    assert ("Column Muutos", "The changes of Arvo") in reading.dropped


def test_unknown_numbers_beside_bars_are_noted():
    reading = read(make_bars().assign(Sentiment=np.linspace(-1, 1, len(DATES))))
    assert "column Sentiment" in " ".join(reading.notes)


def test_bid_and_ask_give_the_midpoint_unless_a_role_names_one():
    quotes = pd.DataFrame({"Bid": make_prices(), "Ask": make_prices() + 0.1})
    np.testing.assert_allclose(read(quotes).data.frame["file"], make_prices() + 0.05)
    np.testing.assert_allclose(read(quotes, roles={"Bid": "close"}).data.frame["file"], quotes.Bid)


def test_nse_file_is_named_after_its_symbol_and_drops_block_deals():
    bars = make_bars()
    rows = pd.concat([bars.assign(series="EQ"), (bars[:1] * 2).assign(series="BL")])
    market = read(
        rows[["series", *bars]], "Quote-Equity-QUVERA-EQ-01-01-2023-to-29-09-2023.csv"
    ).data
    np.testing.assert_allclose(market.frame["QUVERA"], bars["close"])
    assert ("1 row", "Not in the equity series") in market.dropped


def test_files_with_one_generic_column_name_stay_separate_assets():
    halves = {"KRWP": make_prices()[:60], "TOLV": make_prices(300)[60:]}
    for label in ("Adj Close", "Unit value"):
        files = [fm.File(f"{k}.csv", v.rename(label).to_csv().encode()) for k, v in halves.items()]
        assert list(fm.read_market(files).assets) == ["KRWP", "TOLV"]


@pytest.mark.parametrize(
    "extra",
    [
        {"Remarks": np.where(np.arange(len(DATES)) % 40, "", "dividend paid")},
        {"Viikonpäivä": np.array(["ma", "ti", "ke", "to", "pe"])[DATES.day_of_week]},
        {"wd": DATES.day_of_week + 1},
    ],
)
def test_remarks_and_weekdays_leave_a_market(extra):
    prices = pd.DataFrame({"Gold": make_prices(), "Oil": make_prices(seed=1)})
    market = read(prices.assign(**extra)).data
    np.testing.assert_allclose(market.frame, prices)


def test_placeholder_in_most_cells_leaves_an_asset():
    late = make_prices(seed=1).astype(object).mask(np.arange(len(DATES)) < 110, "not listed")
    reading = read(pd.DataFrame({"Gold": make_prices(), "Oil": late}))
    assert reading.data.frame.count().tolist() == [120, 10]
    assert "not listed" in " ".join(reading.notes)


def test_trade_logs_screeners_and_dated_loans_are_tables():
    rng = np.random.default_rng(0)
    symbols = rng.choice(["KRWP", "TOLV", "MZQD", "AB"], len(DATES))
    trades = pd.DataFrame({"Symbol": symbols, "Price": make_prices()}, DATES)
    screener = make_bars().assign(Symbol=[f"S{i}" for i in range(len(DATES))])
    loans = pd.DataFrame(rng.lognormal(8, 1, (len(DATES), 2)).round(2), DATES, ["loan", "income"])
    for table in (trades, screener, screener.set_index("Symbol"), loans):
        assert read(table).shape == "table"


@pytest.mark.parametrize("transpose", [False, True])
def test_year_by_month_grid(transpose):
    returns = pd.Series(np.random.default_rng(0).normal(0.5, 4, 96).round(2), MONTH_ENDS)
    months = MONTH_ENDS[:12].strftime("%b")
    grid = pd.DataFrame(returns.to_numpy().reshape(8, 12), range(2015, 2023), months)
    grid = grid.assign(YTD=1.0).rename_axis("Year")
    market = read(grid.T if transpose else grid, "Fund.csv").data
    assert list(market.dates) == list(MONTH_ENDS)
    np.testing.assert_allclose(market.frame["Fund"], returns / 100)


RATE = (3 + np.random.default_rng(0).normal(0, 0.04, len(DATES)).cumsum()).round(2)


@pytest.mark.parametrize(
    ("name", "title", "label", "kind"),
    [
        ("file.csv", "Percent per year\n", "X1Y_B", "levels"),
        ("file.csv", "Three-month bill rate\n", "series", "levels"),
        ("policy_rate.csv", "", "value", "levels"),
        ("exchange_rate.csv", "", "rate", "prices"),
        ("high_yield_etf.csv", "", "value", "prices"),
        ("file.csv", "", "SIRI", "prices"),
        ("file.csv", "", "Close", "prices"),
    ],
)
def test_rate_is_recognised_by_titles_and_names(name, title, label, kind):
    assert read(title + pd.Series(RATE, DATES, name=label).to_csv(), name).data.kind == kind


def test_rate_is_recognised_by_its_steps_and_otherwise_asked_about():
    steps = pd.Series(np.repeat([4.25, 4.5, 4.75, 5.25], 30), DATES, name="ohjaus")
    assert read(steps).data.kind == "levels"
    with pytest.raises(fm.AmbiguousError, match="a price, or a rate") as question:
        read(pd.Series(RATE, DATES, name="arvo"))
    assert list(question.value.answers.values()) == [{"kind": "prices"}, {"kind": "levels"}]


def test_percent_is_asked_about_only_between_a_calm_fund_and_a_wild_coin():
    shocks = pd.Series(np.random.default_rng(0).normal(size=120), DATES, name="Fund")
    assert not read((0.02 * shocks).round(5)).percent
    assert read((2 * shocks).round(3)).percent
    assert read((0.08 * shocks).round(3).rename("Fund (%)")).percent
    with pytest.raises(fm.AmbiguousError, match="decimal") as question:
        read((0.08 * shocks).round(3))
    assert list(question.value.answers.values()) == [{"percent": False}, {"percent": True}]


def test_gross_and_log_returns_become_simple_returns():
    prices = make_prices().rename("Fund")
    expected = prices.pct_change()[1:]
    np.testing.assert_allclose(read(1 + expected).data.frame["Fund"], expected, atol=1e-12)
    logs = read(np.log1p(expected), "log_returns.csv").data
    np.testing.assert_allclose(logs.frame["Fund"], expected, atol=1e-12)


def test_prices_among_returns_are_left_out_with_a_note():
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (120, 3)), DATES, [*"ABD"])
    reading = read(returns.assign(VIX=make_prices(20)))
    assert list(reading.data.assets) == [*"ABD"]
    assert "column VIX" in " ".join(reading.notes)


QUARTER_ENDS = pd.date_range("1995-03-31", periods=40, freq="QE")
YEAR_ENDS = pd.date_range("1980-12-31", periods=40, freq="YE")
MONTH_STARTS = pd.date_range("2015-01-01", periods=30, freq="MS")
CENTURY = pd.date_range("1896-01-31", "2024-12-31", freq="ME")
TWENTIES = pd.bdate_range("1928-11-01", periods=90)


@pytest.mark.parametrize("header", ["Date", "Aika"])
@pytest.mark.parametrize(
    ("dates", "texts"),
    [
        (MONTH_ENDS, MONTH_ENDS.strftime("%Y.%m").astype(float)),
        (MONTH_ENDS, np.round(2015 + np.arange(96) / 12, 3)),
        (QUARTER_ENDS, QUARTER_ENDS.year * 10 + QUARTER_ENDS.quarter),
        (YEAR_ENDS, YEAR_ENDS.year),
        (DATES, DATES.strftime("%y%m%d")),
        (
            DATES - pd.DateOffset(weeks=52 * 18),
            (DATES - pd.DateOffset(weeks=52 * 18)).strftime("%y%m%d"),
        ),
        (DATES[:20], DATES[:20].strftime("%y-%m-%d")),
        (MONTH_STARTS, MONTH_STARTS.strftime("%d/%m/%Y")),
        (MONTH_STARTS, MONTH_STARTS.strftime("%m/%d/%y")),
        (CENTURY, CENTURY.strftime("%m/%d/%y")),
        (TWENTIES, TWENTIES.strftime("%d-%b-%y")),
    ],
)
def test_dates_written_as_numbers_or_with_short_years(header, dates, texts):
    prices = make_prices(dates=dates).set_axis(pd.Index(texts, name=header)).rename("Fund")
    assert list(read(prices).data.dates) == list(dates)


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("matures", [2027, 2031, 2045]),
        ("maturity", [2029, 2051, 2071]),
        ("x", [2019, 2026, 2029, 2034]),
        ("birth", [1931, 1945, 1999, 2004]),
        ("x", [1950, 1990, 2020]),
    ],
)
def test_two_digit_years_follow_their_column(name, years):
    assert read_column([f"06/15/{year % 100:02}" for year in years], name).dt.year.tolist() == years


def test_one_column_settles_the_date_order_of_another():
    text = "id,start,end\nA,01/02/2024,25/03/2024\nB,03/02/2024,26/04/2024\n"
    assert fm.read_table(text.encode())["start"][0] == pd.Timestamp("2024-02-01")


@pytest.mark.parametrize("repeats", [1, 20])
@pytest.mark.parametrize(
    "cells",
    [
        ["p1125", "p7", "p12"],
        ["36m", "60m", "12m"],
        ["3M", "6M", "12M"],
        [*map(str, range(70000, 70040)), "C70012"],
        ["4000123412341234567", "4000123412341234568", "4000123412341234569"],
        ["NC", "ND", "CA"],
        ["NA", "EU", "APAC"],
        ["NA", "Europe", "Asia"],
        ["none", "none", "none"],
        ["13:02:01", "09:11:12", "10:10:10"],
        ["20-45-77", "12-08-34", "40-11-62"],
        ["1", "2", "3", "4 or more"],
        ["+", "-", "+"],
    ],
    ids=lambda cells: cells[-1],
)
def test_codes_and_categories_stay_as_written(cells, repeats):
    assert read_column(cells * repeats).tolist() == cells * repeats


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["4%", "0.05", "6.5%"], [0.04, 0.05, 0.065]),
        (["4%", "5", "6.5%"], [0.04, 0.05, 0.065]),
        (["1.5M", "36M", "800K"], [1.5e6, 36e6, 8e5]),
        (["$36m", "$12m", "$5m"], [36e6, 12e6, 5e6]),
        (["112.5p", "98p", "NC"], [112.5, 98, np.nan]),
    ],
)
def test_units_that_the_whole_column_supports(cells, expected):
    np.testing.assert_allclose(read_column(cells), expected)


def test_na_among_ordinary_words_is_missing():
    assert read_column(["yes", "NA", "no"]).isna().tolist() == [False, True, False]


def test_last_row_named_average_or_total_is_data_unless_it_aggregates():
    text = "name,value,country\nShell,10.5,UK\nEni,20.5,IT\nTotal,{},{}\n"
    assert len(fm.read_table(text.format(17.5, "FR").encode())) == 3
    assert len(fm.read_table(text.format(31, "").encode())) == 2


def test_first_rows_with_blank_cells_are_data():
    table = fm.read_table(CASE_DIRECTORY / "blank_first_dates_header_lost.csv")
    assert (list(table), len(table)) == (["loan_id", "closed", "amount", "default"], 24)
    table = fm.read_table(b"name,age\nAda,unknown\nBob,\nCy,41\nDi,unknown\nEd,7\nFay,30\n")
    assert table["name"].tolist() == ["Ada", "Bob", "Cy", "Di", "Ed", "Fay"]


def test_stray_period_after_a_ticker_makes_no_new_asset():
    prices = pd.DataFrame({"AAPL": make_prices(), "BP": make_prices(seed=1)})
    text = prices.assign(**{"BP.": make_prices(seed=2)}).stack().rename("close").to_csv()
    market = read(text.replace("AAPL", "AAPL.", 1)).data
    assert market.frame.count().to_dict() == {"AAPL": 120, "BP": 120, "BP.": 120}


def test_serial_numbers_are_dates_only_under_a_date_name():
    assert read_column([45292, 45323], "issue_date")[0] == pd.Timestamp("2024-01-01")
    assert read_column([45292, 45323], "paid_to_date")[0] == 45292
