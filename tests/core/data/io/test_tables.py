import io

import numpy as np
import pandas as pd
import pytest

import finml_core as fm


def make_stream(text):
    return io.StringIO(text)


@pytest.mark.parametrize("name", ["credit_default", "german_credit", "households"])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_a_table_reads_as_pandas_reads_its_clean_copy(name, style):
    table = fm.load_table(name).head(400)
    messy = f"Our customers\n\n{table.to_csv(index=False, **style)}\nExported by us\n"
    expected = pd.read_csv(make_stream(table.to_csv(index=False)))
    pd.testing.assert_frame_equal(
        fm.read_data(make_stream(messy)).data, expected, check_dtype=False
    )


def test_a_table_keeps_codes_parses_dates_and_drops_its_total():
    text = (
        "Account,Booked,Merchant,Amount,Fee,Fraud\n"
        '007,13/01/2024,Cafe,"(1,200.50)",2%,true\n008,13/01/2024,cafe,$3.20,n/a,FALSE\n'
        "009,14/01/2024,Cafe,4,1.5%,false\nTotal,,,-1193.3,,\n"
    )
    assert fm.read_data(make_stream(text)).data.fillna({"Fee": -1}).to_dict("list") == {
        "Account": ["007", "008", "009"],
        "Booked": list(pd.to_datetime(["2024-01-13", "2024-01-13", "2024-01-14"])),
        "Merchant": ["Cafe"] * 3,
        "Amount": [-1200.5, 3.2, 4],
        "Fee": [0.02, -1, 0.015],
        "Fraud": [True, False, False],
    }


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("Country,2019,2020\nChile,1.5,2.5\nPeru,3.5,4.5\n", ["Country", "2019", "2020"], 2),
        ("yes,1.5\nno,2.5\nno,3.5\n", ["Column 1", "Column 2"], 3),
        ("Weather\noutlook,play\nsunny,no\nrain,yes\nrain,no\n", ["outlook", "play"], 3),
        ('a,note\n1.5,"two\nlines"\n2.5,x\n', ["a", "note"], 2),
        ("name,age\nAda,36\nBob\nCy,41\n", ["name", "age"], 3),
    ],
)
def test_the_header_is_found(text, columns, rows):
    table = fm.read_table(make_stream(text))
    assert (list(table.columns), len(table)) == (columns, rows)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("AAPL,Tech\nXOM,Energy\n", {"sector": {"AAPL": "Tech", "XOM": "Energy"}}),
        ("Name,Symbol,Sector\nApple,AAPL,Tech\n", {"sector": {"AAPL": "Tech"}}),
        ("AAPL,130\nXOM,-30\n", {"weight": {"AAPL": 1.3, "XOM": -0.3}}),
        (
            "ticker;weight\n000001;0,25\nXOM;0,5\nTotal;0,75",
            {"weight": {"000001": 0.25, "XOM": 0.5}},
        ),
    ],
)
def test_sectors_and_weights(text, expected):
    assert fm.read_labels(make_stream(text)).to_dict() == expected


@pytest.mark.parametrize("extra", ["", ",", "basket,item", "Source: the tills,", "Source: tills"])
@pytest.mark.parametrize("index", [400, 600])
def test_a_long_file_of_words_loses_its_footnotes_and_repeated_headers(extra, index):
    rows = [f"{i // 3 + 1},{('milk', 'tea', 'rye bread', 'jam')[i % 4]}" for i in range(600)]
    table = fm.read_table("\n".join(["basket,item", *rows[:index], extra, *rows[index:]]).encode())
    assert [f"{basket},{item}" for basket, item in table.to_numpy()] == rows


def test_long_columns_are_typed_by_all_of_their_cells():
    """Past 10,000 distinct words a column is not dictionary-encoded."""
    numbers = np.arange(-15_000, 15_000)
    table = pd.DataFrame(
        {"name": [f" k{n}" for n in numbers], "signed": numbers, "code": (numbers % 7).astype(str)}
    )
    table.loc[29_000, ["name", "code"]] = "N/A", "007"
    actual = fm.read_table(table.to_csv(index=False).encode())
    expected = table.assign(name=table["name"].str.strip().replace("N/A", np.nan))
    pd.testing.assert_frame_equal(actual, expected)
