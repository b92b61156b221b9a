"""Random tables and markets, written in random spellings, must read back cell by cell."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import finml_core as fm

SEEDS = [*range(30), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(30, 150))]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%b %d, %Y", "%Y/%m/%d"]
TICKERS = ["AAPL", "C", "O", "V", "L", "LOW", "NA", "OPEN", "DAY", "BRK-B", "SAP.DE", "Gâré SA"]
WORDS = [
    ["NC", "ND", "NA", "CA"],
    ["none", "bank", "co-applicant"],
    ["36m", "60m", "12m"],
    ["p1", "p1125", "p70"],
    ["007", "120", "033"],
    ["4000123412341234567", "4000123412341234568"],
    ["09:30:00", "13:02:01", "11:12:13"],
    ["Müller, Anna", 'the "best" one', "two\nlines", "a;b"],
]


class Spelling:
    """One random way of saving a file."""

    def __init__(self, rng):
        self.rng = rng
        self.separator = rng.choice([*",;\t|"])
        self.has_decimal_comma = self.separator != "," and rng.random() < 0.5
        self.number_format = rng.choice(["{:.2f}", "{:,.2f}", "€{:.2f}"])
        self.date_format = rng.choice(DATE_FORMATS)
        self.missing = rng.choice(["", "n/a", "#N/A", "NULL"])
        self.titles = [["Quarterly export"], ["Prepared for the board"]][: rng.integers(3)]
        self.footnotes = [["Source: our own books"]][: rng.integers(2)]

    def format_cell(self, value):
        if pd.isna(value):
            return self.missing
        if isinstance(value, pd.Timestamp):
            return value.strftime(self.date_format)
        if not isinstance(value, float):
            return str(value)
        text = self.number_format.format(value)
        return text.translate(str.maketrans(",.", ".,")) if self.has_decimal_comma else text

    def write(self, table):
        rng = self.rng
        rows = [list(map(self.format_cell, row)) for row in table.astype(object).to_numpy()]
        rows.insert(rng.integers(len(rows)), [])
        rows = [*self.titles, list(table), *rows, *self.footnotes]
        if rng.random() < 0.5:  # as a spreadsheet pads them
            rows = [row + [""] * (table.shape[1] - len(row)) for row in rows]
        buffer = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item()
        csv.writer(buffer, delimiter=self.separator, quoting=quoting).writerows(rows)
        return buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))

    def assert_titles_are_listed(self, reading):
        listed = " ".join(what for what, _ in reading.dropped)
        assert [text for (text,) in [*self.titles, *self.footnotes] if text not in listed] == []


def make_column(rng, row_count):
    kind = rng.choice(["amount", "count", "date", "word", "word"])
    if kind == "word":
        words = WORDS[rng.integers(len(WORDS))]
        return pd.Series(rng.permutation(np.resize(words, row_count)))
    if kind == "count":
        return pd.Series(rng.integers(-5, 3000, row_count))
    if kind == "amount":
        values = pd.Series(rng.normal(500, 3000, row_count).round(2))
    else:
        values = pd.Series(
            pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 3000, row_count), "D")
        )
        values.iloc[-1] = pd.Timestamp("2020-05-25")  # settles the order of day and month
    is_missing = rng.random(row_count) < rng.choice([0, 0.2])
    is_missing[: rng.integers(4)], is_missing[-1] = True, False
    return values.mask(is_missing)


@pytest.mark.parametrize("seed", SEEDS)
def test_table_reads_back_cell_by_cell(seed):
    rng = np.random.default_rng(seed)
    row_count, spelling = rng.choice([12, 45, 400]), Spelling(rng)
    columns = {f"field {j}": make_column(rng, row_count) for j in range(rng.integers(2, 7))}
    columns["balance"] = pd.Series(rng.lognormal(6, 1, row_count).round(2))
    expected = pd.DataFrame(columns)[rng.permutation(list(columns))]
    reading = fm.read_data(spelling.write(expected), shape="table")
    pd.testing.assert_frame_equal(reading.data, expected, check_dtype=False, rtol=1e-12)
    spelling.assert_titles_are_listed(reading)


@pytest.mark.parametrize("seed", SEEDS)
def test_market_reads_back_cell_by_cell_and_accounts_for_the_rest(seed):
    rng = np.random.default_rng(seed)
    dates = pd.bdate_range("2022-12-20", periods=rng.choice([25, 70, 320]), name="Date")
    assets = rng.choice(TICKERS, rng.integers(2, 7), replace=False).tolist()
    walks = np.exp(rng.normal(0, 0.02, (len(dates), len(assets))).cumsum(0))
    expected = pd.DataFrame((walks * rng.uniform(20, 2000, len(assets))).round(2), dates, assets)
    expected.iloc[: rng.integers(len(dates) // 2), -1] = np.nan
    table = expected.reset_index()
    if rng.random() < 0.5:
        table = table.melt("Date", var_name=rng.choice(["ticker", "Osake"]), value_name="Close")
    table = table.iloc[:: rng.choice([1, -1])].reset_index(drop=True)
    table["Remarks"] = np.where(table.index % 20 == 7, "checked", "")
    undated = table.iloc[[10]].assign(Date="pending").fillna(1.5)
    spelling = Spelling(rng)
    reading = fm.read_data(spelling.write(pd.concat([table[:10], undated, table[10:]])))

    assert (reading.data.kind, sorted(reading.data.assets)) == ("prices", sorted(assets))
    assert list(reading.data.dates) == list(dates)
    np.testing.assert_allclose(reading.data.frame[assets], expected, rtol=1e-12)
    spelling.assert_titles_are_listed(reading)
    assert "Column Remarks" in dict(reading.dropped)
    assert "pending" in " ".join(reading.notes)
