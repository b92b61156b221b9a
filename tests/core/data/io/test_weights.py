import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import finml_core as fm

DATES = pd.bdate_range("2024-01-15", periods=40)
PRICES = pd.DataFrame(
    100 + np.random.default_rng(0).normal(size=(40, 3)).cumsum(0), DATES, ["AAPL", "KO", "BRK-B"]
)


def read_weights(text, **options):
    labels = fm.read_labels(text.encode(), **options)
    return labels["weight"].dropna().to_dict(), labels.attrs["weight_unit"]


@pytest.mark.parametrize(
    ("header", "cells", "expected", "unit"),
    [
        ("weight", "60 35", [0.6, 0.35], "percent"),
        ("weight", "130 -30", [1.3, -0.3], "percent"),
        ("weight", "50 -50", [0.5, -0.5], "percent"),
        ("weight", "5 3", [0.05, 0.03], "percent"),
        ("weight", "200 100", [2, 1], "percent"),
        ("weight", "0.6 0.35", [0.6, 0.35], "decimal"),
        ("weight", "2 1.5", [2, 1.5], "decimal"),
        ("weight", "5 -4", [5, -4], "decimal"),
        ("weight", "1 -1", [1, -1], "decimal"),
        ("weight", "0.6% 0.4%", [0.006, 0.004], "percent"),
        ("weight", "4% 0.05", [0.04, 0.05], "percent"),
        ("weight", "60% 35", [0.6, 0.35], "percent"),
        ("weight", "(30%) 130%", [-0.3, 1.3], "percent"),
        ("Weight (%)", "1.5 0.5", [0.015, 0.005], "percent"),
        ("Weight (%)", "0.6 0.4", [0.6, 0.4], "decimal"),
        ("% of net assets", "7 2", [0.07, 0.02], "percent"),
        ("Weight (bps)", "150 50", [0.015, 0.005], "basis_points"),
        ("weight", "60000 20000", [0.75, 0.25], "market_value"),
        ("weight", "$60 $20", [0.75, 0.25], "market_value"),
        ("Market value", "60 20", [0.75, 0.25], "market_value"),
        ("Market Value ($)", '"6,000" "2,000"', [0.75, 0.25], "market_value"),
        ("Market value", "13000 -3000", [1.3, -0.3], "market_value"),
        ("Market value", "10000 -9900", [1, -0.99], "market_value"),
        ("Market value", "-3000 -1000", [-0.75, -0.25], "market_value"),
        ("Value", "0.6 0.35", [0.6, 0.35], "decimal"),
        ("My plan", "60 35", [0.6, 0.35], "percent"),
    ],
)
def test_unit_is_inferred(header, cells, expected, unit):
    first, second = cells.split()
    weights, actual_unit = read_weights(f"ticker,{header}\nAAPL,{first}\nKO,{second}\n")
    assert weights == pytest.approx(dict(zip(["AAPL", "KO"], expected, strict=True)))
    assert actual_unit == unit


@given(st.integers(2, 300), st.sampled_from([(0.8, 0), (1, 0), (1.3, 0.3), (1, 1), (2, 0)]))
def test_decimal_and_percent_files_give_the_same_weights(asset_count, exposures):
    rng = np.random.default_rng(asset_count)
    long, short = rng.dirichlet(np.ones(asset_count), 2) * np.array(exposures)[:, None]
    expected = pd.Series([*long, *-short]).rename(lambda index: f"T{index}X").round(8)
    for scale in (1, 100):
        text = (scale * expected).rename_axis("ticker").to_csv(header=["weight"])
        assert read_weights(text)[0] == pytest.approx(expected.to_dict())


@pytest.mark.parametrize(
    ("unit", "expected"),
    [("decimal", 60), ("percent", 0.6), ("basis_points", 0.006), ("market_value", 0.75)],
)
def test_weight_unit_overrides_the_inference(unit, expected):
    weights, actual_unit = read_weights("AAPL,60\nKO,20\n", weight_unit=unit)
    assert (weights["AAPL"], actual_unit) == (pytest.approx(expected), unit)


EXPORTS = {
    "lots, cash and a total": (
        '"Positions for account ...123 as of 04:00 PM ET, 01/05/2024"\n\n'
        "Symbol,Description,Qty (Quantity),Price,Mkt Val (Market Value),Cost Basis\n"
        'AAPL,APPLE INC,10,$200.00,"$2,000.00",$900.00\n'
        'KO,COCA-COLA,50,$60.00,"$3,000.00",$800.00\n'
        'AAPL,APPLE INC,20,$200.00,"$4,000.00",$700.00\n'
        'Cash,--,--,--,"$1,000.00",--\n'
        'Account Total,--,--,--,"$10,000.00",--\n'
    ),
    "a fund with a preamble and a disclaimer": (
        'Example Core Fund\nFund Holdings as of,"Jan 05, 2024"\nShares Outstanding,"1,000.00"\n'
        "Stock,-\n\xa0\nTicker,Name,Asset Class,Market Value,Weight (%),Shares,Price\n"
        'AAPL,APPLE,Equity,"6,000.00",60.00,30.00,200.00\n'
        'KO,COCA-COLA,Equity,"3,000.00",30.00,50.00,60.00\n'
        '-,Cash,Cash,"1,000.00",10.00,"1,000.00",1.00\n\xa0\n'
        '"Holdings are subject to change, and are not advice."\n'
    ),
    "two accounts": (
        "Account Name,Symbol,Quantity,Current Value,Percent Of Account\n"
        "IRA,AAPL,10,$2000.00,40%,\nIRA,KO,50,$3000.00,60%,\n"
        "Joint,AAPL,20,$4000.00,80%,\nJoint,Cash,,$1000.00,20%,\n"
    ),
    "subtotals": (
        "Ticker,Market value\nEquities\nAAPL,6000\nKO,3000\nTotal equities,9000\n"
        "Cash,1000\n,10000\n"
    ),
    "shares and prices": "symbol,shares,price\nAAPL,30,200\nKO,50,60\nCash,1000,\n",
    "an as-of date": (
        "date,fund,ticker,shares,weight (%)\n01/05/2024,XYZ,AAPL,30,60.00%\n"
        "01/05/2024,XYZ,KO,50,30.00%\n01/05/2024,XYZ,Cash,1000,10.00%\n"
    ),
    "transactions below": (
        "Symbol,Shares,Total Value\nAAPL,30,6000\nKO,50,3000\nCash,1000,1000\n\n"
        "Trade Date,Symbol,Shares,Amount\n2024-01-05,KO,5,300\n"
    ),
    "German": (
        "Depot 123\nWertpapier;Stück;Kurswert\nAAPL;30;6.000,00 €\nKO;50;3.000,00 €\n"
        "Cash;;1.000,00 €\nSumme;;10.000,00 €\n"
    ),
}


@pytest.mark.parametrize("case", EXPORTS)
def test_holdings_exports(case):
    expected = {"AAPL": 0.6, "KO": 0.3, "Cash": 0.1}
    assert fm.read_labels(EXPORTS[case].encode())["weight"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ticker,shares\nAAPL,60\nKO,40\n", "share counts"),
        ("Symbol,Qty\nAAPL,60\nKO,40\n", "share counts"),
        ("ticker,price\nAAPL,60\nKO,40\n", "named sector, weight"),
        ("ticker,Antal\nAAPL,6000\nKO,4000\n", "amount of money"),
        ("ticker,weight\nAAPL,60\nKO,40\nAAPL,60\n", "AAPL twice"),
        ("ticker,value\nAAPL,6,000\nKO,400\n", "more cells"),
        ("date,ticker,value\n2024-01-31,AAPL,6000\n2024-02-29,AAPL,6100\n", "row per date"),
        ("ticker,weight\nAAPL,half\nKO,40\n", "half"),
        ("symbol,side,qty,price\nAAPL,Buy,5,200\nAAPL,Sell,5,210\n", "lists trades"),
        ("sector,weight\nEnergy,60\nBanks,40\n", "no tickers"),
        ("ticker,weight\nTotal,100\n", "no assets"),
    ],
)
def test_other_numbers_are_not_read_as_weights(text, message):
    with pytest.raises(fm.InputError, match=message):
        fm.read_labels(text.encode())


def test_share_counts_beside_sectors_are_ignored_with_a_note():
    labels = fm.read_labels(b"ticker,sector,shares\nAAPL,Tech,60\nKO,Staples,40\n")
    assert list(labels) == ["sector"]
    assert "Share counts" in labels.attrs["notes"][0]


def test_a_side_column_gives_the_sign():
    weights, _ = read_weights("ticker,position,weight\nAAPL,Long,130\nKO,Short,30\n")
    assert weights == {"AAPL": 1.3, "KO": -0.3}


def test_market_values_in_several_currencies_get_a_note():
    labels = fm.read_labels(b"ticker,market value,currency\nAAPL,600,USD\nSONY,40000,JPY\n")
    assert "JPY and USD" in labels.attrs["notes"][0]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("C,Banks\nCOST,Retail\n", "sector"),
        ("C,n/a\nCOST,0.5\n", "weight"),
        ("C,\nCOST,5\n", "weight"),
    ],
)
def test_the_first_row_of_a_file_without_a_header_is_kept(text, column):
    assert list(fm.read_labels(text.encode())[column].index) == ["C", "COST"]


def test_a_lot_without_a_value_gets_a_note():
    labels = fm.read_labels(b"ticker,market value\nAAPL,600\naapl,#N/A\nKO,400\n")
    assert labels["weight"].to_dict() == {"AAPL": 0.6, "KO": 0.4}
    assert "AAPL has no number" in labels.attrs["notes"][0]


def test_tickers_that_resemble_totals_are_kept():
    weights, _ = read_weights("ticker,weight\nAAPL,20\nKO,30\nSUM,15\nTotal SA,35\nTotal,100\n")
    assert list(weights) == ["AAPL", "KO", "SUM", "Total SA"]


def test_two_spellings_of_a_ticker_are_lots_of_one_asset():
    text = "Name,Code,Market value\nBerkshire,brk.b,100\nBerkshire,BRK/B,200\nCoke,KO,100\n"
    assert read_weights(text, market=fm.Market(PRICES))[0] == {"BRK-B": 0.75, "KO": 0.25}


@pytest.mark.parametrize("header", ["weight", "exposure", "market value"])
@pytest.mark.parametrize("exposures", [(60, 40), (-4500, 1200)])
def test_exposures_to_levels_are_not_rescaled(header, exposures):
    text = "ticker,{}\nAAPL,{}\nKO,{}\n".format(header, *exposures)
    weights, _ = read_weights(text, market=fm.Market(PRICES, "levels"))
    assert tuple(weights.values()) == exposures


def test_percent_cells_of_a_workbook_after_a_cover_sheet():
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer, engine="xlsxwriter") as writer:
        pd.DataFrame({"Read me": ["Quarterly holdings"]}).to_excel(writer, index=False)
        holdings = pd.DataFrame({"Ticker": ["AAPL", "KO"], "Weight %": [0.6, 0.35]})
        holdings.to_excel(writer, sheet_name="Holdings", index=False)
    assert fm.read_labels(buffer.getvalue())["weight"].tolist() == [0.6, 0.35]


def test_weights_beside_price_files_report_their_unit():
    prices = fm.File("prices.csv", PRICES.to_csv().encode())
    holdings = fm.File("holdings.csv", b"ticker,market value\nAAPL,750\nKO,250\n")
    weights = fm.read_data([prices, holdings]).weights
    assert weights.to_dict() == {"AAPL": 0.75, "KO": 0.25}
    assert weights.attrs["weight_unit"] == "market_value"
