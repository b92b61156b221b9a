"""One known market, written in many ways, must always read as itself."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import finml_core as fm

DATES = pd.bdate_range("2023-12-20", periods=70, name="date")
WALK = np.exp(np.random.default_rng(0).normal(0, 0.02, (70, 3)).cumsum(0))
WIDE = pd.DataFrame((WALK * [40, 1500, 990]).round(2), DATES, ["AAPL", "LOW", "000001"])
WIDE.iloc[:9, 2] = np.nan
BARS = {
    "Open": WIDE * 0.99,
    "High": WIDE * 1.02,
    "Low": WIDE * 0.98,
    "Close": WIDE,
    "Volume": WIDE * 0 + 5e5,
}
STACKED = pd.concat(BARS, axis=1, names=["Price", "Ticker"])
LONG = STACKED.stack("Ticker").dropna().reset_index()


def read(text, name="file.csv", **options):
    return fm.read_data(
        fm.File(name, text.encode() if isinstance(text, str) else text), **options
    ).data


def write_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def assert_is_wide(market, assets=WIDE.columns):
    assert market.kind == "prices"
    assert sorted(market.assets) == sorted(assets)
    expected = WIDE[list(assets)].dropna(how="all")
    assert list(market.dates) == list(expected.index)
    np.testing.assert_allclose(market.frame[list(assets)], expected)


def write_side_by_side():
    blocks = [
        WIDE[name].dropna().rename_axis("Date").rename("PX_LAST").reset_index().assign(**{"": ""})
        for name in WIDE
    ]
    return "AAPL,,,LOW,,,000001,,\n" + pd.concat(blocks, axis=1).to_csv(index=False)


def write_workbook(sheets):
    def write(buffer):
        with pd.ExcelWriter(buffer, engine="xlsxwriter") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name)

    return write_bytes(write)


def write_zip(files):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)

    return write_bytes(write)


LAYOUTS = {
    "wide": lambda: WIDE.to_csv(),
    "newest first": lambda: WIDE[::-1].to_csv(),
    "shuffled": lambda: WIDE.sample(frac=1, random_state=0).to_csv(),
    "no name for the dates": lambda: WIDE.rename_axis(None).to_csv(),
    "row numbers": lambda: WIDE.reset_index().to_csv(),
    "dates last": lambda: WIDE.assign(Date=DATES).to_csv(index=False),
    "R": lambda: WIDE.to_csv(index_label=False),
    "spaces": lambda: WIDE.to_csv(sep=" ", na_rep="NA"),
    "UTF-16 tabs": lambda: WIDE.to_csv(sep="\t").encode("utf-16"),
    "titles and footnotes": lambda: (
        'Report\nRows,70\n\n"Made on, 2024-05-01"\n' + WIDE.to_csv() + "\n,,,\nSource: us"
    ),
    "pasted together": lambda: WIDE[:40].to_csv() + WIDE[39:].to_csv(),
    "a row of averages": lambda: WIDE.to_csv() + "Average,41.5,1500.5,990.5\n",
    "dates across": lambda: WIDE.T.rename_axis("Ticker").to_csv(),
    "year, month, day": lambda: WIDE.assign(
        Year=DATES.year, Month=DATES.month, Day=DATES.day
    ).to_csv(index=False),
    "a date column each": write_side_by_side,
    "long": lambda: LONG.to_csv(index=False),
    "long by ticker": lambda: LONG.sort_values("Ticker").to_csv(index=False, sep="|"),
    "long, unknown names": lambda: LONG[["Ticker", "date", "Close"]].to_csv(
        index=False, header=["what", "when", "how much"]
    ),
    "long, mixed case": lambda: LONG.to_csv(index=False).replace("AAPL", "aapl", 9),
    "fields over tickers": lambda: STACKED.to_csv(),
    "tickers over fields": lambda: STACKED.swaplevel(axis=1).sort_index(axis=1).to_csv(),
    "AAPL.Close": lambda: STACKED.set_axis([f"{t}.{f}" for f, t in STACKED], axis=1).to_csv(),
    "Close_AAPL": lambda: STACKED.set_axis([f"{f}_{t}" for f, t in STACKED], axis=1).to_csv(),
    "gzip": lambda: gzip.compress(WIDE.to_csv().encode()),
    "zip of one file each": lambda: write_zip(
        {f"x/{t}.csv": STACKED.xs(t, axis=1, level=1).dropna().to_csv() for t in WIDE}
    ),
    "Parquet": lambda: write_bytes(WIDE.to_parquet),
    "Parquet, long": lambda: write_bytes(LONG.to_parquet),
    "Parquet, fields over tickers": lambda: write_bytes(STACKED.to_parquet),
    "Excel": lambda: write_workbook(
        {"Read me": pd.DataFrame({"Prices from us": []}), "Data": WIDE}
    ),
    "Excel, merged cells": lambda: write_workbook({"Data": STACKED}),
    "Excel, long with merged dates": lambda: write_workbook(
        {"Data": LONG.set_index(["date", "Ticker"])}
    ),
    "Excel, a sheet per asset": lambda: write_workbook(
        {t: STACKED.xs(t, axis=1, level=1) for t in WIDE}
    ),
    "Excel, a sheet per field": lambda: write_workbook(BARS),
    "Excel, prices and returns": lambda: write_workbook(
        {"Prices": WIDE, "Returns": WIDE.pct_change()}
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_as_the_same_market(layout):
    market = read(LAYOUTS[layout]())
    assert_is_wide(market)
    if "high" in market.fields:
        np.testing.assert_allclose(market.fields["high"][WIDE.columns], BARS["High"])


DATE_FORMATS = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%y",
    "%y-%m-%d", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%A, %d %B %Y", "%Y年%m月%d日",
    "%m/%d/%Y 4:00:00 PM",
    "%Y-%m-%dT00:00:00.000Z", "%Y-%m-%d 00:00:00+09:00", "%Y-%m-%d 23:00:00-05:00",
]  # fmt: skip
NUMBER_FORMATS = {
    "plain": "{:.2f}".format,
    "grouped": "{:,.2f}".format,
    "dollars": "$ {:,.2f} ".format,
    "scientific": "{:.8E}".format,
    "German": lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", ".,")),
    "French": lambda x: f"{x:,.2f}".translate(str.maketrans(",.", "\u202f,")),
    "Swiss": lambda x: f"CHF {x:,.2f}".replace(",", "'"),
}


@pytest.mark.parametrize("dates", DATE_FORMATS)
@given(
    st.sampled_from(list(NUMBER_FORMATS)),
    st.sampled_from(",;\t"),
    st.sampled_from(["", "n/a", "#N/A", "-"]),
)
def test_dates_numbers_and_separators_in_any_spelling(dates, numbers, separator, missing):
    text = WIDE.map(NUMBER_FORMATS[numbers], na_action="ignore").set_axis(DATES.strftime(dates))
    assert_is_wide(read(text.to_csv(sep=separator, na_rep=missing)))


@pytest.mark.parametrize(
    "numbers",
    [
        DATES.as_unit("s").asi8 + 14 * 3600,
        DATES.as_unit("ms").asi8,
        DATES.as_unit("s").asi8 - 3600,  # midnight in Frankfurt
        (DATES - pd.Timestamp("1899-12-30")).days,
    ],
)
def test_dates_as_unix_time_and_spreadsheet_serials(numbers):
    assert_is_wide(read(WIDE.set_axis(pd.Index(numbers, name="Date")).to_csv()))


@pytest.mark.parametrize(
    ("texts", "frequency", "last"),
    [
        (["2023-11", "2023-12", "2024-01", "2024-02"], "monthly", "2024-02-29"),
        (["Nov-23", "Dez-23", "Jan-24", "Feb-24"], "monthly", "2024-02-29"),
        (["2023Q3", "2023Q4", "Q1 2024", "2024-Q2"], "quarterly", "2024-06-30"),
        (["2020", "2021", "2022", "2023"], "yearly", "2023-12-31"),
        (["2024-W01", "2024-W02", "2024-W03", "2024-W04"], "weekly", "2024-01-26"),
        ([f"2024-03-01 09:3{i}:00-05:00" for i in range(4)], "intraday", "2024-03-01 09:33"),
    ],
)
def test_periods_end_on_their_last_day(texts, frequency, last):
    market = read("Date,A\n" + "".join(f"{text},1{i}.5\n" for i, text in enumerate(texts)))
    assert (market.frequency, market.dates[-1]) == (frequency, pd.Timestamp(last))


def test_a_column_of_times_without_a_header():
    rows = [f"2024.03.01,09:3{i},10.1,10.4,10.0,10.{i},500" for i in range(4)]
    market = read("\n".join(rows), "EURUSD.csv")
    assert market.frame["EURUSD"].to_dict()[pd.Timestamp("2024-03-01 09:33")] == 10.3


def test_day_and_month_are_asked_for_when_no_date_settles_them():
    text = "Date,A\n01/02/2024,10.5\n02/02/2024,11.5\n05/02/2024,12.5\n"
    with pytest.raises(fm.AmbiguousError, match="1 February 2024 or 2 January 2024") as question:
        read(text)
    lasts = [read(text, **options).dates[-1] for options in question.value.answers.values()]
    assert lasts == [pd.Timestamp("2024-02-05"), pd.Timestamp("2024-05-02")]


def test_the_decimal_mark_is_asked_for_when_no_number_settles_it():
    text = "Date;A\n2024-01-02;1,234\n2024-01-03;1,236\n"
    with pytest.raises(fm.AmbiguousError, match="decimal mark"):
        read(text)
    assert [read(text, decimal=mark).frame.iloc[0, 0] for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Date,A\n13/01/2024,1.5\n01/14/2024,1.6\n", "mix day-first"),
        ("Date,Close\n2024-01-02,999.50\n2024-01-03,1,001.50\n", "more cells than the header"),
        ("Date,A,A\n2024-01-02,1.5,2.5\n", "two different columns named A"),
        ("Date,Note\n2024-01-02,fine\n", "no column of prices"),
        ("", "empty"),
        ('{"chart": []}', "JSON"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "not text"),
        (gzip.compress(WIDE.to_csv().encode())[:200], "cut short"),
        (b"PAR1 and no more", "damaged Parquet"),
        (write_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "not an Excel workbook"),
    ],
)
def test_bad_files_get_their_cause(text, cause):
    with pytest.raises(fm.InputError, match=cause):
        read(text, shape="market")


@given(
    st.lists(
        st.tuples(st.integers(0, 400), st.sampled_from([*',;\n"x0/.-:% ', "", "\n\n", "\x00"])),
        max_size=12,
    ),
    st.sampled_from(["wide", "long", "fields over tickers"]),
)
def test_a_mangled_file_reads_or_is_refused_but_never_crashes(edits, layout):
    text = list(LAYOUTS[layout]())
    for position, character in edits:
        text[position] = character
    try:
        assert isinstance(read("".join(text)), fm.Market | pd.DataFrame | fm.Baskets)
    except fm.InputError as error:
        assert len(str(error)) > 20


def test_whatever_is_left_out_is_listed():
    text = (
        WIDE.assign(Note="ok")
        .to_csv()
        .replace("2023-12-20", "2023-13-20")
        .replace(f",{WIDE.iloc[20, 0]},", ",4O.1,")
    )
    market = read(text)
    assert {why for _, why in market.dropped} == {"No valid date", "Not a number", "Not needed"}
    assert "4O.1" in " ".join(market.notes)
    assert market.frame["AAPL"].count() == len(WIDE) - 2


@pytest.mark.parametrize(("scale", "pattern"), [(1, "{:.6f}"), (100, "{:.4f}"), (100, "{:.4f}%")])
def test_returns_in_decimals_and_in_percent(scale, pattern):
    returns = WIDE.pct_change()[1:]
    market = read((returns * scale).map(pattern.format, na_action="ignore").to_csv())
    assert market.kind == "returns"
    np.testing.assert_allclose(market.frame, returns, atol=1e-6)


@pytest.mark.parametrize(
    "sample", ["us_stocks", "etfs", "industries", "treasury_yields", "us_macro"]
)
def test_the_kind_of_each_sample_is_recognised(sample):
    market = fm.load_sample(sample)
    again = read(market.frame.to_csv())
    assert (again.kind, again.periods_per_year) == (market.kind, market.periods_per_year)
    np.testing.assert_allclose(again.frame, market.frame)


def test_the_user_can_overrule_the_kind_and_any_role():
    text = STACKED.xs("AAPL", axis=1, level=1).to_csv()
    market = read(text, kind="levels", roles={"Open": "close"})
    assert market.kind == "levels"
    np.testing.assert_allclose(market.frame["file"], BARS["Open"]["AAPL"])
    assert_is_wide(read(WIDE.to_csv(), roles={"LOW": "ignore"}), ["AAPL", "000001"])


def split_bars(*, close_is_raw, volume_is_raw):
    bars = STACKED.xs("AAPL", axis=1, level=1).copy()
    before = np.where(np.arange(len(bars)) < 30, 4.0, 1.0)
    bars["Adj Close"] = bars["Close"]
    bars["Stock Splits"] = np.where(np.arange(len(bars)) == 30, 4.0, 0.0)
    if close_is_raw:
        bars[["Open", "High", "Low", "Close"]] *= before[:, None]
    if volume_is_raw:
        bars["Volume"] /= before
    return bars


@pytest.mark.parametrize("without", [[], ["Adj Close"], ["Stock Splits"]])
@pytest.mark.parametrize("raw", [(True, True), (True, False), (False, False)])
def test_a_split_is_allowed_for_exactly_once(raw, without):
    bars = split_bars(close_is_raw=raw[0], volume_is_raw=raw[1])
    market = read(bars.drop(columns=without).to_csv(), "AAPL.csv")
    assert_is_wide(market, ["AAPL"])
    for name in ("Open", "High", "Low", "Volume"):
        np.testing.assert_allclose(market.fields[name.lower()]["AAPL"], BARS[name]["AAPL"])


def test_crsp_follows_a_renamed_stock_through_its_split():
    rows = {"PERMNO": 7, "TICKER": ["OLD"] * 10 + ["AAPL"] * 60, "RET": WIDE["AAPL"].pct_change()}
    bars = split_bars(close_is_raw=True, volume_is_raw=True)
    assert_is_wide(read(pd.DataFrame(rows | {"PRC": -bars["Close"]}).to_csv()), ["AAPL"])


def make_files(**texts):
    return [fm.File(f"{name}.csv", text.encode()) for name, text in texts.items()]


def test_files_are_joined_by_date_with_their_labels():
    close = WIDE["AAPL"].rename("Close")
    reading = fm.read_data(
        make_files(
            AAPL_2023=close[:"2023"].to_csv(),
            AAPL_2024=close["2024":].to_csv(),
            rest=WIDE[["LOW", "000001"]].to_csv(),
            labels="Symbol;Sector;Weight\naapl;Tech;60%\n000001;Banks;40%\n",
        )
    )
    assert_is_wide(reading.data)
    assert reading.data.sectors.tolist() == ["Tech", "Unlabelled", "Banks"]
    assert reading.weights.to_dict() == {"AAPL": 0.6, "000001": 0.4}


def test_a_coin_beside_a_stock_keeps_mondays_return_and_invents_no_flat_day():
    coin = pd.Series(
        np.arange(100.5, 198), pd.date_range(DATES[0], periods=98, name="Date"), name="Close"
    )
    market = fm.read_market(make_files(BTC=coin.to_csv(), stocks=WIDE.to_csv()))
    np.testing.assert_allclose(market.returns()["AAPL"].dropna(), WIDE["AAPL"].pct_change()[1:])
    assert market.asset_periods_per_year[["BTC", "AAPL"]].tolist() == [365, 252]


def test_a_monthly_file_beside_a_daily_one_makes_both_monthly():
    months = "Date,Gold\n2023-12,1.5\n2024-01,1.6\n2024-02,1.7\n2024-03,1.8\n"
    market = fm.read_market(make_files(gold=months, stocks=WIDE.to_csv()))
    assert market.frequency == "monthly"
    np.testing.assert_allclose(market.frame["AAPL"], WIDE["AAPL"].resample("ME").last())


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(b"0" * 3 * 2**20),
        write_zip({"a.csv": "0" * 3 * 2**20}),
        write_bytes(pd.DataFrame({"a": np.zeros(10**6)}).to_parquet),
        pd.DataFrame(1.5, DATES[:3], [f"A{i}" for i in range(400)]).to_csv(),
        pd.DataFrame(
            {
                "date": pd.date_range("2000", periods=900),
                "ticker": [f"A{i % 300}" for i in range(900)],
                "close": 1.5,
            }
        ).to_csv(),
    ],
    ids=["gzip", "zip", "parquet", "assets", "pivot"],
)
def test_one_setting_lowers_the_limits(monkeypatch, data):
    monkeypatch.setenv("FINML_MAX_MB", "2")
    with pytest.raises(fm.InputError, match="limit"):
        read(data, shape="market")


def test_a_stray_far_cell_is_refused_before_the_sheet_is_loaded():
    def write(buffer):
        with pd.ExcelWriter(buffer, engine="xlsxwriter") as book:
            WIDE.to_excel(book)
            book.sheets["Sheet1"].write("XFD1048576", 1)

    with pytest.raises(fm.InputError, match="farthest cell"):
        read(write_bytes(write))


@pytest.mark.parametrize("tickers", ["C JPM", "C V", "C O V", "AAPL C L LOW O V MSFT"])
def test_tickers_that_spell_a_bars_fields_stay_assets(tickers):
    prices = fm.simulate_market(len(tickers.split()), 300, ohlcv=False).frame
    prices.columns = tickers.split()
    assert list(fm.read_market(prices.to_csv().encode()).assets) == tickers.split()


def test_one_letter_names_of_real_bars_are_fields():
    market = fm.simulate_market(1, 300)
    bars = pd.concat([*market.fields.values(), market.frame], axis=1).set_axis([*"OHLVC"], axis=1)
    assert set(fm.read_market(bars.to_csv().encode()).fields) == set(market.fields)


def test_the_whole_index_opens_as_its_members(real_data):
    assert len(fm.read_market(real_data("sp500_prices.parquet")).assets) == 504
