"""Short, synthetic and oddly named files, on which a rule of the reader could misfire."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from tests.core.data.io.helpers import (
    assert_market,
    assert_table,
    make_bars,
    make_dates,
    make_file,
    make_long,
    make_noise,
    make_prices,
    make_volume,
    make_wide,
    make_workbook,
)


def test_unknown_bar_names_with_constant_offsets():
    close = make_prices(200)
    assert_market(
        make_wide(
            {
                "Avaus": close - 0.2,
                "Ylin": close + 1,
                "Alin": close - 1,
                "Päätös": close,
                "Vaihto": make_volume(200),
            }
        ),
        assets=1,
        values=close,
        may_ask=True,
    )


def test_unknown_bar_names_with_proportional_offsets():
    close = make_prices(200)
    assert_market(
        make_wide(
            {"Nyitó": close * 0.998, "Max": close * 1.01, "Min": close * 0.99, "Záró": close}
        ),
        assets=1,
        values=close,
        may_ask=True,
    )


def test_unknown_bar_names_in_ten_rows():
    bars = make_bars(10)
    assert_market(
        make_wide(dict(zip(["Avaus", "Ylin", "Alin", "Päätös"], bars, strict=False))),
        assets=1,
        values=bars[3],
        may_ask=True,
    )


def test_unknown_bar_names_with_linear_trend():
    close = 100 + 0.5 * np.arange(60)
    rng = np.random.default_rng(0)
    assert_market(
        make_wide(
            {
                "Avaus": close - rng.uniform(0, 0.5, 60),
                "Ylin": close + rng.uniform(0.5, 2, 60),
                "Alin": close - rng.uniform(0.5, 2, 60),
                "Päätös": close,
            }
        ),
        assets=1,
        values=close,
        may_ask=True,
    )


def test_tickers_open_low_beside_others():
    names = ["OPEN", "LOW", "AAPL", "NAV", "MSFT"]
    assert_market(
        make_wide({n: make_prices(200, 20 + 40 * i, i) for i, n in enumerate(names)}), assets=names
    )


@pytest.mark.parametrize(
    "names",
    [
        ["NAV", "DIV"],
        ["PRICE", "MA"],
        ["NAV", "MA"],
        ["LTP", "OI"],
        ["DAY", "AAPL"],
        ["TIME", "F"],
        ["C", "V"],
        ["DATA", "IBM"],
        ["ID", "MY", "TH"],
    ],
)
def test_whole_number_prices_under_reserved_names(names):
    assert_market(
        make_wide(
            {
                n: make_prices(100, 2000 + 900 * i, i, decimals=0).astype(int)
                for i, n in enumerate(names)
            }
        ),
        assets=names,
    )


def test_price_columns_with_asset_in_parentheses():
    assert_market(
        make_wide(
            {"Price (Gold)": make_prices(100, 30), "Price (Silver)": make_prices(100, 28, 1)}
        ),
        "prices",
        2,
    )


def test_three_negative_prices_stay_prices():
    price = make_prices(250)
    price[100:103] *= -1
    assert_market(make_wide({"AAPL": price, "MSFT": make_prices(250, 200, 1)}), "prices")


def test_one_negative_price_in_twenty_rows():
    price = make_prices(20)
    price[10] *= -1
    assert_market(make_wide({"Close": price}), "prices")


def test_one_negative_price_in_april_2020_oil():
    price = [
        20.31,
        25.18,
        28.36,
        26.21,
        23.54,
        24.97,
        22.9,
        22.36,
        20.15,
        19.96,
        19.82,
        18.31,
        -36.98,
        8.91,
        13.64,
        15.06,
        15.99,
        12.17,
        12.4,
        15.04,
        19.23,
    ]
    assert_market(
        make_wide({"Price": price}, "wti-daily.csv", start="2020-04-01"), "prices", values=price
    )


def test_positive_returns_in_short_file():
    assert_market(
        make_wide(
            {"A": [0.01, 0.02, 0.015, 0.03, 0.025], "B": [0.02, 0.01, 0.03, 0.02, 0.04]},
            "returns.csv",
            freq="ME",
        ),
        "returns",
        may_ask=True,
    )


def test_short_returns_with_linear_trend():
    assert_market(
        make_wide(
            {"A": [-0.02, -0.01, 0, 0.01, 0.02, 0.03], "B": [0.03, 0.02, 0.01, 0, -0.01, -0.02]},
            "returns.csv",
            freq="ME",
        ),
        "returns",
        may_ask=True,
    )


def test_autocorrelated_hedge_fund_returns():
    noise = make_noise(150, 0.002, 0.01)
    returns = pd.Series(noise).ewm(alpha=0.35).mean().mul(2).round(4).to_numpy()
    assert_market(
        make_wide({"Convertible Arbitrage": returns}, "hedge_fund_returns.csv", freq="ME"),
        "returns",
        may_ask=True,
    )


def test_bill_returns_in_file_named_returns():
    returns = (0.003 + make_noise(120, 0, 0.0001, decimals=6).cumsum()).round(5)
    assert_market(
        make_wide(
            {"Stocks": make_noise(120, 0.01, 0.04), "Bills": returns},
            "monthly_returns.csv",
            freq="ME",
        ),
        "returns",
    )


def test_annual_returns_in_percent_short():
    values = [21.8, 4.4, 31.5, 18.4, 28.7, 12.0, 26.3, 25.0]
    assert_market(
        make_file(pd.DataFrame({"Year": range(2017, 2025), "Annual Return (%)": values})),
        "returns",
        values=np.array(values) / 100,
        may_ask=True,
        shape="market",
    )


def test_stablecoin_price_is_not_gross_return():
    price = 1 + make_noise(200, 0, 0.0005, decimals=5)
    assert_market(
        make_wide(
            {"USDT-USD": price, "USDC-USD": 1 + make_noise(200, 0, 0.0004, 1, 5)},
            "prices.csv",
            freq="D",
        ),
        "prices",
        values=price,
        may_ask=True,
    )


def test_fx_uniform_noise_is_not_gross_return():
    price = np.random.default_rng(0).uniform(0.95, 1.05, 100).round(4)
    assert_market(
        make_wide({"USDCHF": price}, "fx_rates.csv"), "prices", values=price, may_ask=True
    )


def test_uniform_noise_prices_are_market():
    rng = np.random.default_rng(0)
    assert_market(
        make_wide(
            {
                "AAPL": rng.uniform(100, 200, 50).round(2),
                "MSFT": rng.uniform(200, 400, 50).round(2),
            },
            "prices.csv",
        ),
        "prices",
        2,
    )


def test_uniform_noise_close_is_market():
    assert_market(
        make_wide({"Close": np.random.default_rng(0).uniform(100, 200, 50).round(2)}), "prices", 1
    )


def test_short_rates_without_hints():
    assert_market(
        make_wide(
            {
                "Germany": [2.1, 2.15, 2.2, 2.18, 2.25, 2.3, 2.28, 2.35, 2.4, 2.38, 2.45, 2.5],
                "Italy": np.linspace(3.8, 4.2, 12).round(2),
            },
            freq="ME",
        ),
        "levels",
        may_ask=True,
    )


def test_nyfed_sofr_with_volume_is_levels():
    rate = make_prices(200, 4.3, sigma=0.003)
    frame = pd.DataFrame(
        {
            "Effective Date": make_dates(200).strftime("%m/%d/%Y"),
            "Rate Type": "SOFR",
            "Rate (%)": rate,
            "1st Percentile (%)": rate - 0.03,
            "99th Percentile (%)": rate + 0.09,
            "Volume ($Billions)": make_prices(200, 2000, 3, 0.03, 0),
            "Revision Indicator (Y/N)": "",
        }
    )
    assert_market(make_file(frame[::-1], "SOFR.csv"), "levels")


def test_nyfed_sofr_rate_and_volume_only():
    assert_market(
        make_wide(
            {
                "Rate (%)": make_prices(200, 4.3, sigma=0.003),
                "Volume ($Billions)": make_prices(200, 2000, 3, 0.03, 0),
            },
            "SOFR.csv",
        ),
        "levels",
    )


def test_yields_in_basis_points_are_levels():
    assert_market(
        make_wide(
            {"IG spread (bp)": make_prices(200, 120), "HY spread (bp)": make_prices(200, 400, 1)},
            "credit_spreads.csv",
        ),
        "levels",
        may_ask=True,
    )


def test_high_policy_rate_is_levels():
    assert_market(
        make_wide(
            {"Policy rate (%)": np.repeat([30, 35, 40, 42.5, 45, 50], 5)},
            "turkey_interest_rate.csv",
            freq="ME",
        ),
        "levels",
        may_ask=True,
    )


def test_yields_with_full_precision_ask():
    assert_market(
        make_wide({"Value": make_prices(200, 3.2, decimals=4)}, "data.csv"), "levels", may_ask=True
    )


def test_country_code_yields():
    assert_market(
        make_wide(
            {c: make_prices(200, 2 + i, i) for i, c in enumerate(["US", "DE", "IT"])},
            "govt_10y.csv",
        ),
        "levels",
        may_ask=True,
    )


def test_fed_funds_rate_singular_is_levels():
    assert_market(make_wide({"Fed Fund Rate": make_prices(200, 3.2)}), "levels", may_ask=True)


def test_currency_rates_are_prices():
    assert_market(
        make_wide(
            {
                "USD": make_prices(200, 1.1, 0, 0.005, 4),
                "GBP": make_prices(200, 0.85, 1, 0.005, 4),
                "CHF": make_prices(200, 0.95, 2, 0.005, 4),
            },
            "rates.csv",
        ),
        "prices",
        may_ask=True,
    )


@pytest.mark.parametrize("ticker", ["GS", "BAA", "TB", "AAA"])
def test_ticker_that_matches_rate_code(ticker):
    assert_market(
        make_wide(
            dict(zip(["Open", "High", "Low", "Close"], make_bars(100, start=20), strict=False)),
            f"{ticker}.csv",
        ),
        "prices",
    )


def test_synthetic_ticker_aaa():
    assert_market(make_wide({"AAA": make_prices(100, 20)}, "prices.csv"), "prices")


def test_title_with_percent_does_not_make_prices_levels():
    text = (
        "Fund prices net of 1% management fee\n"
        + make_wide({"Growth": make_prices(100, 12), "Income": make_prices(100, 45, 1)})
        .getvalue()
        .decode()
    )
    assert_market(make_file(text), "prices", may_ask=True)


def test_quandl_futures_with_sparse_last():
    opening, high, low, close = make_bars(300)
    last = close.copy()
    last[:200] = np.nan
    assert_market(
        make_wide(
            {
                "Open": opening,
                "High": high,
                "Low": low,
                "Last": last,
                "Change": np.nan,
                "Settle": close,
                "Volume": make_volume(300),
                "Prev. Day Open Interest": make_volume(300, 1),
            },
            "CME_C1.csv",
        ),
        values=close,
    )


def test_bcb_selic_is_not_prices():
    frame = pd.DataFrame(
        {
            "data": make_dates(300).strftime("%d/%m/%Y"),
            "valor": np.repeat([0.050788, 0.052531, 0.054266], 100),
        }
    )
    assert_market(
        make_file(frame, "bcdata.sgs.11.csv", sep=";", decimal=","), "levels", may_ask=True
    )


def test_two_digit_year_column_with_month():
    dates = make_dates(120, "ME", "1985-01-01")
    assert_market(
        make_file(
            pd.DataFrame(
                {"year": dates.year % 100, "month": dates.month, "price": make_prices(120)}
            )
        ),
        first_date="1985-01",
        shape="market",
    )


def test_long_file_with_quantity_column():
    assert_market(
        make_long(
            {
                t: {"Close": make_prices(100, seed=i), "Quantity": make_volume(100)}
                for i, t in enumerate(["TCS", "INFY"])
            }
        ),
        "prices",
        2,
    )


def test_wide_file_with_ticker_pl():
    names = ["AAPL", "PL", "MSFT"]
    assert_market(
        make_wide({n: make_prices(100, seed=i) for i, n in enumerate(names)}), "prices", names
    )


def test_long_file_with_blank_ticker_majority():
    frame = pd.concat(
        [
            pd.DataFrame({"Date": make_dates(50), "Ticker": "AAPL", "Close": make_prices(50)}),
            pd.DataFrame(
                {
                    "Date": make_dates(50, start="2022-01-03"),
                    "Ticker": "",
                    "Close": make_prices(50, 20),
                }
            ),
        ]
    )
    try:
        reading = fm.read_data(make_file(frame))
    except fm.InputError:
        return
    assert reading.notes or reading.shape == "table" or reading.data.frame["AAPL"].count() == 50


def test_wide_bid_ask_of_two_pairs():
    a, b = (make_prices(50, 1.1, 0, 0.005, 4), make_prices(50, 1.3, 1, 0.005, 4))
    assert_market(
        make_wide(
            {"EURUSD Bid": a, "EURUSD Ask": a + 0.0002, "GBPUSD Bid": b, "GBPUSD Ask": b + 0.0002}
        ),
        "prices",
        2,
    )


def test_short_yyyyq_dates():
    assert_market(
        make_file("Date,Index\n20191,101\n20192,102\n20193,104\n20194,103\n20201,105\n"),
        first_date="2019-03",
    )


def test_yymmdd_short_without_leading_zero():
    frame = pd.DataFrame(
        {
            "Date": make_dates(15, start="2005-01-03").strftime("%y%m%d").astype(int),
            "Close": make_prices(15),
        }
    )
    assert_market(make_file(frame), first_date="2005-01-03", may_ask=True)


def test_yymmdd_in_2001_to_2009_excel():
    frame = pd.DataFrame(
        {
            "yymmdd": make_dates(12, "ME", start="2004-01-03").strftime("%y%m%d").astype(int),
            "Close": make_prices(12),
        }
    )
    assert_market(make_workbook({"Sheet1": frame}), first_date="2004-01-31", may_ask=True)


def test_yymmdd_in_2019_is_not_yyyymm():
    frame = pd.DataFrame(
        {"yymmdd": make_dates(8, start="2019-01-02").strftime("%y%m%d"), "Close": make_prices(8)}
    )
    assert_market(make_file(frame), first_date="2019-01-02", may_ask=True)


def test_yymmdd_monthly_on_first_in_2019_2021():
    frame = pd.DataFrame(
        {
            "yymmdd": make_dates(36, "MS", start="2019-01-01").strftime("%y%m%d"),
            "Close": make_prices(36),
        }
    )
    assert_market(make_file(frame), first_date="2019-01-01", may_ask=True)


def test_missing_code_minus_99_in_wide_returns():
    returns = make_noise(120, 1, 4, decimals=2)
    returns[:10] = -99
    reading = assert_market(
        make_wide({"A": returns, "B": make_noise(120, 1, 4, 1, 2)}, freq="ME"), "returns"
    )
    assert reading.data.frame.min(axis=None) > -0.9, reading.notes


def test_log_returns_in_one_column_only():
    simple = make_noise(200, 0, 0.03)
    assert_market(
        make_wide({"Fund A simple": simple, "Fund B log returns": make_noise(200, 0, 0.03, 1)}),
        "returns",
        values=simple,
    )


def test_mixed_units_in_return_columns():
    reading = assert_market(
        make_wide(
            {
                "Fund": make_noise(120, 0.01, 0.04),
                "Mkt-RF": make_noise(120, 1, 4, 1, 2),
                "SMB": make_noise(120, 0, 3, 2, 2),
            },
            freq="ME",
        ),
        may_ask=True,
    )
    assert (
        reading is None or reading.data.frame["Fund"].std() > 0.01 or "Fund" in str(reading.notes)
    ), reading.notes


def test_quoted_thousands_in_us_csv_do_not_ask():
    assert_market(
        make_file('Date,Close\n01/15/2024,"$4,783"\n01/16/2024,"$4,765"\n01/17/2024,"$4,739"\n'),
        values=[4783, 4765, 4739],
    )


def test_table_codes_with_letter_e():
    frame = pd.DataFrame(
        {
            "id": [f"p{i}" for i in range(1125, 1131)],
            "term": ["36m", "60m"] * 3,
            "grade": ["1k", "2k"] * 3,
            "at": ["09:30", "10:15"] * 3,
            "sku": ["1E5", "2E3", "3E4", "1E2", "4E1", "7E7"],
            "phone": ["+4930123", "+4930124"] * 3,
        }
    )
    table = fm.read_table(make_file(frame))
    assert table["sku"].tolist() == frame["sku"].tolist(), table["sku"].tolist()


def test_table_currency_prefixed_codes():
    codes = ["CAD001", "CAD002", "USD001", "USD002", "EUR001"]
    table = fm.read_table(make_file(pd.DataFrame({"account": codes, "x": range(5)})))
    assert table["account"].tolist() == codes, table["account"].tolist()


def test_table_inr_prefixed_codes():
    codes = ["INR1001", "INR1002", "INR1003", "INR1004"]
    table = fm.read_table(make_file(pd.DataFrame({"invoice_id": codes, "x": range(4)})))
    assert table["invoice_id"].tolist() == codes


def test_table_form_types():
    codes = ["10K", "8K", "10K", "8K", "6K"]
    table = fm.read_table(make_file(pd.DataFrame({"firm": list("abcde"), "form": codes})))
    assert table["form"].tolist() == codes, table["form"].tolist()


def test_table_version_codes_are_not_dates():
    codes = ["1.2.10", "1.2.11", "1.3.10", "2.1.14", "2.1.15"]
    table = fm.read_table(make_file(pd.DataFrame({"app": list("abcde"), "version": codes})))
    assert table["version"].tolist() == codes


def test_table_fiscal_year_is_not_month():
    codes = [f"{y}-{(y + 1) % 100:02}" for y in range(2001, 2012)]
    table = fm.read_table(make_file(pd.DataFrame({"Fiscal year": codes, "GDP": make_prices(11)})))
    assert table["Fiscal year"].tolist() == codes, table["Fiscal year"].tolist()[:3]


def test_table_integers_named_data_are_not_dates():
    table = fm.read_table(
        make_file(pd.DataFrame({"customer": list("abcd"), "data": [10240, 20480, 51200, 40960]}))
    )
    assert table["data"].tolist() == [10240, 20480, 51200, 40960], table["data"].tolist()


def test_table_first_row_with_text_in_numeric_columns():
    assert_table(
        make_file("name,income,age\nAnn,unknown,unknown\nBob,100,30\nCy,200,40\nDi,300,50\n"),
        4,
        ["name", "income", "age"],
        shape="table",
    )


def test_table_row_with_only_first_cell():
    assert_table(
        make_file("name,income,age\nAnn,50,20\nBob,100,30\nCy,200,40\nDi,,\n"), 4, shape="table"
    )


def test_table_first_row_with_unknown_date():
    assert_table(
        make_file(
            "date,name,amount\nunknown,Ann,50\n2024-01-15,Bob,100\n2024-01-16,Cy,200\n2024-01-17,Di,300\n"
        ),
        4,
        ["date", "name", "amount"],
        shape="table",
    )


def test_table_with_numeric_header_names():
    assert_table(
        make_file("name,1,2,3\nAnn,5.5,6.1,7.2\nBob,1.5,2.5,3.5\nCy,4.4,5.5,6.6\n"),
        3,
        ["name", "1", "2", "3"],
        shape="table",
    )


def test_table_with_tenor_header():
    assert_table(
        make_file("Fund,1M,3M,6M\nAlpha,5.5,6.1,7.2\nBeta,1.5,2.5,3.5\nGamma,4.4,5.5,6.6\n"),
        3,
        ["Fund", "1M", "3M", "6M"],
        shape="table",
    )


def test_table_unnamed_first_column_of_values():
    frame = assert_table(make_file(",rate\n10,1.5\n25,2.5\n500,3.5\n"), 3, shape="table")
    assert frame.shape[1] == 2


def test_table_total_energies_last_row():
    assert_table(
        make_file("Company,Price,PE\nShell,30,8\nBP,5,7\nEni,14,9\nTotal,60,\n"), 4, shape="table"
    )


def test_table_average_category_last_row():
    assert_table(
        make_file("Rating,Count,Score\nGood,30,3\nPoor,10,1\nAverage,25,2\n"), 3, shape="table"
    )


def test_table_decimal_beside_percent():
    table = fm.read_table(make_file("name,rate\na,4%\nb,0.05\nc,45%\nd,0.9\ne,0.8\nf,2%\n"))
    assert np.allclose(table["rate"], [0.04, 0.05, 0.45, 0.9, 0.8, 0.02]), table["rate"].tolist()


def test_workbook_monthly_with_larger_yearly_side_sheet():
    monthly = pd.DataFrame(
        {"Date": make_dates(36, "ME"), "A": make_prices(36), "B": make_prices(36, seed=1)}
    )
    yearly = pd.DataFrame(
        {
            "Date": make_dates(30, "YE", "1990-01-01"),
            **{f"M{i}": make_prices(30, seed=i) for i in range(6)},
        }
    )
    assert_market(make_workbook({"Prices": monthly, "Annual macro": yearly}), assets=["A", "B"])


def test_workbook_dividend_sheet_is_not_asset():
    prices = pd.DataFrame({"Date": make_dates(60, "ME"), "Close": make_prices(60)})
    dividends = pd.DataFrame(
        {"Date": make_dates(60, "ME"), "Dividend": np.repeat([0.2, 0.22, 0.25], 20)}
    )
    assert_market(make_workbook({"Prices": prices, "Dividends": dividends}), assets=1)


def test_workbook_sheet_per_ticker_with_short_history():
    sheets = {
        t: pd.DataFrame({"Date": make_dates(n), "Close": make_prices(n, s)})
        for t, n, s in [("AAPL", 200, 100), ("GS", 200, 20), ("NEW", 10, 5)]
    }
    assert_market(make_workbook(sheets), "prices", ["AAPL", "GS", "NEW"])


def test_zip_of_yearly_directories():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for year in (2021, 2022):
            for i, t in enumerate(["AAPL", "MSFT"]):
                archive.writestr(
                    f"{year}/{t}.csv",
                    make_wide(
                        {"Close": make_prices(50, seed=i + year)}, start=f"{year}-01-04"
                    ).getvalue(),
                )
    assert_market(make_file(stream.getvalue(), "p.zip"), assets=["AAPL", "MSFT"])


def test_numbered_files_are_distinct_assets():
    assert_market(
        [
            make_wide({"Close": make_prices(50)}, "fund_1.csv"),
            make_wide({"Close": make_prices(50, 20, 1)}, "fund_2.csv", start="2022-01-04"),
        ],
        assets=2,
        may_ask=True,
    )


def test_weekday_column_in_five_rows():
    assert_market(
        make_wide(
            {
                "Weekday": make_dates(5).day_name(),
                "Gold": make_prices(5),
                "Silver": make_prices(5, 20, 1),
            }
        ),
        assets=2,
    )


def test_not_listed_in_short_file():
    assert_market(make_wide({"AAPL": make_prices(4), "NEW": ["not listed"] * 3 + [10.5]}), assets=2)


def test_trade_log_of_one_symbol():
    frame = pd.DataFrame(
        {
            "Date": make_dates(12, "5B"),
            "Symbol": "AAPL",
            "Type": ["Buy", "Buy", "Sell"] * 4,
            "Shares": [10, 20, 5] * 4,
            "Price": make_prices(12),
        }
    )
    assert_table(make_file(frame), 12)


def test_daily_profit_in_currency_is_not_percent_returns():
    profit = make_noise(200, 50, 1500, decimals=2)
    try:
        reading = fm.read_data(make_wide({"Profit": profit}))
    except fm.AmbiguousError:
        return
    assert reading.shape == "table" or reading.data.kind == "levels", reading.notes


def test_net_flows_are_not_percent_returns():
    assert_market(
        make_wide({"Net flows ($m)": make_noise(100, 50, 400, decimals=1)}, freq="ME"),
        "levels",
        may_ask=True,
        shape="market",
    )


def test_linear_prices_from_one():
    assert_market(make_wide({"A": np.arange(1, 11), "B": np.arange(10, 20)}), assets=["A", "B"])


def test_linear_prices_that_match_day_of_month():
    assert_market(
        make_wide({"A": np.arange(2, 22), "B": np.arange(100, 120)}, freq="D", start="2024-01-01"),
        assets=["A", "B"],
    )


def test_lobster_messages_are_table(real_data):
    assert_table(real_data("lobster_AAPL_message_10_head.csv"))


def test_goyal_welch_keeps_crsp_returns(real_data):
    reading = assert_market(real_data("goyal_welch_monthly.csv"))
    assert "CRSP_SPvw" in reading.data.assets, reading.notes


def test_treasury_yields_with_four_decimals_and_neutral_names():
    frame = fm.load_sample("treasury_yields").frame.dropna().iloc[:2000].round(4)
    assert_market(
        make_file(
            frame.set_axis([f"Series {j}" for j in range(frame.shape[1])], axis=1)
            .rename_axis("Date")
            .to_csv()
        ),
        "levels",
        may_ask=True,
    )


def test_real_bill_and_portfolio_returns():
    frame = (100 * fm.load_sample("industries").frame.loc["1990":"1999", ["RF", "S3V5"]]).round(2)
    assert_market(make_file(frame.rename_axis("Date").to_csv(), "returns.csv"), "returns")


def test_real_market_factor_and_bill(real_data):
    frame = pd.read_csv(real_data("french_factors_daily.csv")).iloc[15000:17000]
    assert_market(make_file(frame[[frame.columns[0], "mktrf", "rf"]]), "returns")


def test_tbilrate_beside_macro_levels_is_noted():
    frame = fm.load_sample("us_macro").frame[["realcons", "tbilrate"]].round(3)
    reading = assert_market(make_file(frame.rename_axis("Date").to_csv()), may_ask=True)
    assert reading is None or reading.data.kind == "levels" or reading.notes


def test_zillow_assets_are_named_by_region():
    frame = pd.DataFrame(
        {
            "RegionID": [102001, 394913, 753899],
            "SizeRank": range(3),
            "RegionName": ["United States", "New York, NY", "Los Angeles, CA"],
            "RegionType": ["country", "msa", "msa"],
            "StateName": ["", "NY", "CA"],
            **{
                str(d.date()): make_prices(3, 300000.0, i, 0.002)
                for i, d in enumerate(make_dates(60, "ME"))
            },
        }
    )
    assert_market(make_file(frame, "Metro_zhvi.csv"), "prices", frame["RegionName"])


def test_statcan_single_series():
    values = make_prices(60, 130, sigma=0.003, decimals=1)
    frame = pd.DataFrame(
        {
            "REF_DATE": make_dates(60, "MS").strftime("%Y-%m"),
            "GEO": "Canada",
            "DGUID": "2016A000011124",
            "Products and product groups": "All-items",
            "UOM": "2002=100",
            "UOM_ID": 17,
            "SCALAR_FACTOR": "units",
            "SCALAR_ID": 0,
            "VECTOR": "v41690973",
            "COORDINATE": "2.2",
            "VALUE": values,
            "STATUS": "",
            "SYMBOL": "",
            "TERMINATED": "",
            "DECIMALS": 1,
        }
    )
    assert_market(make_file(frame, "18100004.csv"), assets=1, values=values)


def test_owid_long_with_blank_code_for_aggregates():
    frame = pd.concat(
        (
            pd.DataFrame(
                {
                    "Entity": e,
                    "Code": c,
                    "Year": range(1960, 2020),
                    "GDP per capita": make_prices(60, 9000, i),
                }
            )
            for i, (e, c) in enumerate([("Europe", ""), ("France", "FRA"), ("Spain", "ESP")])
        )
    )
    assert_market(make_file(frame), assets=3, shape="market")


def test_japan_mof_era_dates():
    lines = ["国債金利情報,,(単位 : %)", "基準日,1年,2年"] + [
        f"R{d.year - 2018}.{d.month}.{d.day},{1 + i / 500:.3f},{1.2 + i / 400:.3f}"
        for i, d in enumerate(make_dates(200))
    ]
    assert_market(
        make_file("\n".join(lines).encode("cp932"), "jgbcm.csv"), "levels", first_date="2021-01-04"
    )


def test_japan_mof_heisei_dates():
    lines = ["国債金利情報,,(単位 : %)", "基準日,1年,2年"] + [
        f"H{d.year - 1988}.{d.month}.{d.day},{1 + i / 500:.3f},{1.2 + i / 400:.3f}"
        for i, d in enumerate(make_dates(200, start="2008-01-04"))
    ]
    assert_market(
        make_file("\n".join(lines).encode("cp932"), "jgbcm.csv"), "levels", first_date="2008-01-04"
    )


def test_negative_price_with_bars_and_volume():
    opening, high, low, close = make_bars(22, start=20)
    close[12] = -37.63
    low[12] = -40.32
    assert_market(
        make_wide(
            {"Open": opening, "High": high, "Low": low, "Close": close, "Volume": make_volume(22)},
            "CL=F.csv",
        ),
        "prices",
    )


def test_negative_yields_near_zero_are_levels():
    assert_market(
        make_wide(
            {
                "10Y yield (%)": [
                    0.02,
                    -0.01,
                    0.01,
                    -0.03,
                    0,
                    0.02,
                    -0.02,
                    0.01,
                    -0.01,
                    0.03,
                    -0.02,
                    0,
                ]
            },
            "jgb_yields.csv",
        ),
        "levels",
        may_ask=True,
    )


def test_minus_one_before_listing_stays_prices():
    price = make_prices(250, 20, 1)
    price[:10] = -1
    assert_market(make_wide({"AAPL": make_prices(250), "NEW": price}), "prices", may_ask=True)


def test_sub_cent_coin_with_noise_is_prices():
    assert_market(
        make_wide(
            {
                "Close": np.random.default_rng(0).uniform(0.01, 0.1, 60).round(4),
                "Volume": make_volume(60),
            }
        ),
        "prices",
        may_ask=True,
    )


def test_stop_loss_column_is_not_adjusted_close():
    bars = make_bars(100)
    assert_market(
        make_wide(
            {
                **dict(zip(["Open", "High", "Low", "Close"], bars, strict=False)),
                "Stop loss": (0.9 * bars[3]).round(2),
            }
        ),
        values=bars[3],
    )


def test_truncated_utf16_baskets_keep_their_complete_lines():
    data = ("milk,bread\nbeer,eggs\n" * 40).encode("utf-16")[:-1]
    assert sorted(fm.read_baskets(data)[0]) == ["bread", "milk"]
