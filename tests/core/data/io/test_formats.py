"""Formats and containers: what they hold, what they cost, and what damage does to them."""

import contextlib
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import feather, parquet

import finml_core as fm

DATES = pd.bdate_range("2023-12-20", periods=45, name="date")
STEPS = np.random.default_rng(0).normal(0, 0.02, (45, 2))
PRICES = pd.DataFrame((np.exp(STEPS.cumsum(0)) * [40, 1500]).round(2), DATES, ["KRWP", "TOLV"])
RECORDS = PRICES.reset_index().astype({"date": str})
PROSE = (
    "Notes from the meeting on Monday.\nWe agreed, after a while, to meet again next week.\n"
    "Bring the slides with you.\n"
)


def write_bytes(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_zip(members):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)

    return write_bytes(write)


def write_workbook(sheets, hidden=()):
    def write(buffer):
        with pd.ExcelWriter(buffer, engine="xlsxwriter") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name)
            for name in hidden:
                book.sheets[name].hide()

    return write_bytes(write)


FORMATS = {
    "csv": lambda: ("Prices\n" + PRICES.to_csv()).encode(),
    "german csv": lambda: PRICES.to_csv(sep=";", decimal=",", date_format="%d.%m.%y").encode(),
    "quoted lines": lambda: "".join(f'"{line}"\n' for line in PRICES.to_csv().split()).encode(),
    "json": lambda: RECORDS.to_json(orient="records", indent=1).encode(),
    "json lines": lambda: RECORDS.to_json(orient="records", lines=True).encode(),
    "wrapped json": lambda: json.dumps({"ok": 1, "data": RECORDS.to_dict("records")}).encode(),
    "stata": lambda: write_bytes(PRICES.to_stata),
    "stata 118": lambda: write_bytes(lambda buffer: PRICES.to_stata(buffer, version=118)),
    "feather": lambda: write_bytes(PRICES.to_feather),
    "parquet": lambda: write_bytes(PRICES.to_parquet),
    "excel": lambda: write_workbook({"Prices": PRICES}),
    "gzip in zip": lambda: write_zip({"a.csv.gz": gzip.compress(PRICES.to_csv().encode())}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_market(name):
    market = fm.read_data(FORMATS[name]()).data
    assert (list(market.dates), list(market.assets)) == (list(DATES), list(PRICES))
    np.testing.assert_allclose(market.frame, PRICES)


def corrupt_bytes(data, rng):
    data = bytearray(data)
    for position in rng.integers(0, len(data), rng.integers(1, 6)):
        data[position] = rng.choice([*b'0199,;"\n -./:%e', 0, 255, rng.integers(256)])
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.15 else data)


@pytest.mark.parametrize("trial_count", [8, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FORMATS)
def test_damaged_file_is_read_or_refused(name, trial_count):
    original, rng = FORMATS[name](), np.random.default_rng(trial_count)
    for _ in range(trial_count):
        with contextlib.suppress(fm.InputError):
            assert fm.read_data(corrupt_bytes(original, rng)).shape in {
                "market",
                "table",
                "baskets",
            }


@pytest.mark.parametrize("read", [fm.read_data, fm.read_table, fm.read_baskets])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PROSE, "prose"),
        ("import pandas as pd\n\n# Load it.\nframe = pd.read_csv('a.csv')\n", "source code"),
        ("library(zoo)\nx <- read.csv('a.csv')\nplot(x)\n", "source code"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab12\nsize 1234\n", "Git LFS"),
        ('{"Note": "The limit is 25 requests a day."}', "JSON, but not a list of records"),
    ],
)
def test_text_that_is_not_data_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(fm.InputError, match=cause):
        read(text.encode())


def test_column_of_sentences_is_a_table():
    assert len(fm.read_table(f"text\n{PROSE.replace(',', '')}".encode())) == 3


@pytest.mark.parametrize("row_count", [12, 400])
@pytest.mark.parametrize("closing", ["pen", 'pen 5"'])
def test_stray_quotation_mark_is_refused_with_its_line(row_count, closing):
    rows = [f"{i},{i}.5,pen" for i in range(row_count)]
    rows[-6], rows[-3] = '0,0.5,"pen', f"1,1.5,{closing}"
    with pytest.raises(fm.InputError, match=f"line {row_count - 4},.*never closed"):
        fm.read_table("\n".join(["id,price,item", *rows]).encode())


def test_late_accent_is_decoded():
    text = "name,value\n" + "plain,1.5\n" * 30_000 + "Société,2.5\n"
    for encoding in ("utf-8", "cp1252"):
        assert fm.read_table(text.encode(encoding))["name"].iloc[-1] == "Société"


def test_zip_lists_the_members_that_it_skips():
    members = {f"{name}/prices.csv": PRICES[name].rename("Close").to_csv() for name in PRICES}
    members |= {"README.txt": "Prices", "notes.txt": PROSE, "codes.csv": "code,rank\nx,1\ny,2\n"}
    market = fm.read_data(write_zip(members)).data
    np.testing.assert_allclose(market.frame[list(PRICES)], PRICES)
    assert {what for what, _ in market.dropped} == {"README.txt", "notes.txt", "codes.csv"}


def test_side_sheets_are_listed_and_never_change_the_frequency():
    yearly = pd.Series([201.4, 204.9, 213.2], pd.Index([2022, 2023, 2024], name="Year"), name="CPI")
    sheets = {"Summary": yearly, "Prices": PRICES, "Old": PRICES * 2}
    reading = fm.read_data(write_workbook(sheets, hidden=["Old"]))
    np.testing.assert_allclose(reading.data.frame, PRICES)
    assert dict(reading.dropped) == {"Sheet Summary": "Another table", "Sheet Old": "Hidden"}


def test_typed_file_keeps_long_integers_and_lists_nested_columns():
    accounts = [4000123412341234567, 4000123412341234568]
    table = pa.table({"account": accounts, "amount": [1.5, 2.5], "tags": [["a"], ["b"]]})
    reading = fm.read_data(write_bytes(lambda b: parquet.write_table(table, b)), shape="table")
    assert reading.data["account"].tolist() == accounts
    assert [what for what, _ in reading.dropped] == ["Column tags"]


def write_repeated_text_workbook(buffer):
    with xlsxwriter.Workbook(buffer) as book:
        book.add_worksheet().write_column(0, 0, ["terms", *["word " * 6000] * 100])


REPEATED_TEXT = pa.DictionaryArray.from_arrays(np.zeros(100, np.int32), ["word " * 6000])
TOO_LARGE = {
    "shared strings": lambda: write_bytes(write_repeated_text_workbook),
    "parquet dictionary": lambda: write_bytes(
        lambda b: parquet.write_table(pa.table({"terms": REPEATED_TEXT}), b)
    ),
    "parquet lists": lambda: write_bytes(
        lambda b: parquet.write_table(pa.table({"terms": [["word " * 6000] * 100]}), b)
    ),
    "feather": lambda: write_bytes(
        lambda b: feather.write_feather(pa.table({"a": ["x" * 2**22]}), b)
    ),
    "nested zip": lambda: write_zip({f"{i}.zip": write_zip({"a": "0" * 2**20}) for i in range(3)}),
    "sparse json": lambda: json.dumps([{f"key{i}": 1} for i in range(400)]).encode(),
    "long row": lambda: b"a,b\n" + b"1,2\n" * 400 + b"," * 100_000 + b"1\n",
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_decoded_size_counts_against_the_limit(monkeypatch, name):
    data = TOO_LARGE[name]()
    assert len(data) < 2**18
    monkeypatch.setenv("FINML_MAX_MB", "2")
    with pytest.raises(fm.InputError, match="limit"):
        fm.read_data(data)
