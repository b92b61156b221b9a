import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import finml_core as fm
from finml_core.data.io.baskets import is_basket_file, parse_baskets
from finml_core.data.io.grid import Grid
from finml_core.data.io.sources import open_grids

WORDS = ["rye bread", "milk", "eggs", "jam", "green tea", "rice", "cola", "crème", "figs", "oil"]
VOCABULARIES = {
    "words": WORDS,
    "title case": [word.title() for word in WORDS],
    "chinese": ["面包", "牛奶", "鸡蛋", "果酱", "绿茶", "大米", "可乐", "奶油", "苹果", "黄油"],
    "punctuation": [*WORDS[:7], "baker's yeast", "7up", "rolls/buns"],
}


def make_baskets(seed, items=WORDS, basket_count=40):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, basket_count)
    return [rng.choice(items, size, replace=False).tolist() for size in sizes]


def format_csv(rows, separator=",", **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator, **options).writerows(rows)
    return stream.getvalue()


def read_text(text, **options):
    return fm.read_data(text.encode(), **({"shape": "baskets"} | options))


def sort_items(baskets):
    return [sorted(basket) for basket in baskets]


def format_date(index):
    return f"2024-03-{1 + index // 4 % 28:02}"


def pad_row(basket, padding=""):
    return [*basket, *[padding] * (5 - len(basket))]


def make_lines(header, make_row):
    return lambda baskets: [*header, *(make_row(i, basket) for i, basket in enumerate(baskets))]


def make_pairs(header, make_row):
    return lambda baskets: [
        *header,
        *(make_row(i, item) for i, basket in enumerate(baskets) for item in basket),
    ]


def make_matrix(identifier, present, absent):
    def make_rows(baskets):
        items = sorted({item for basket in baskets for item in basket})
        rows = [
            [
                i,
                *(
                    present(i + j, item) if item in basket else absent
                    for j, item in enumerate(items)
                ),
            ]
            for i, basket in enumerate(baskets)
        ]
        return [row[identifier is None :] for row in [[identifier, *items], *rows]]

    return make_rows


NUMBERED = [f"Item {i}" for i in range(1, 6)]
PLAIN_LAYOUTS = {
    "ragged": make_lines([], lambda i, b: b),
    "padded": make_lines([], lambda i, b: pad_row(b)),
    "padded with NA": make_lines([], lambda i, b: pad_row(b, "NA")),
    "padded with None": make_lines([NUMBERED], lambda i, b: pad_row(b, "None")),
    "pandas header": make_lines([["", *range(5)]], lambda i, b: [i, *pad_row(b)]),
    "code first": make_lines([], lambda i, b: [f"T{i}", *b]),
    "number first": make_lines([], lambda i, b: [i + 1, *b]),
    "date first": make_lines([], lambda i, b: [format_date(i), *b]),
    "size first": make_lines([], lambda i, b: [len(b), *b]),
    "lettered header": make_lines([[f"Product {x}" for x in "ABCDE"]], lambda i, b: pad_row(b)),
    "size header": make_lines([["Item(s)", *NUMBERED]], lambda i, b: [len(b), *pad_row(b)]),
    "short header": make_lines([["TID", "Items"]], lambda i, b: [i + 1, *b]),
    "finnish columns": make_lines(
        [["Kuitti", *(f"Tuote {i}" for i in range(1, 6))]], lambda i, b: [900 + i, *pad_row(b)]
    ),
    "item columns": make_lines(
        [["Order", "Date", *NUMBERED, "City"]],
        lambda i, b: [i, format_date(i), *pad_row(b), ["Oslo", "Bern"][i % 2]],
    ),
    "python list": make_lines([["Transaction_ID", "Product", "City"]], lambda i, b: [i, b, "Bern"]),
    "json list": make_lines([["id", "items"]], lambda i, b: [i, json.dumps(b)]),
    "python set": make_lines([["basket"]], lambda i, b: [f"frozenset({set(b)})"]),
    "arules": make_lines([["items", "transactionID"]], lambda i, b: ["{" + ",".join(b) + "}", i]),
    "delimited": make_lines([["TID", "Items"]], lambda i, b: [i, ", ".join(b)]),
    "delimited without header": make_lines([], lambda i, b: [i + 1, "|".join(b)]),
    "quoted lines": make_lines([], lambda i, b: [",".join(b)]),
    "flags": make_matrix(None, lambda *_: 1, 0),
    "flags with index": make_matrix("", lambda *_: 1.0, 0.0),
    "booleans": make_matrix("TID", lambda *_: True, False),
    "weka flags": make_matrix(None, lambda *_: "t", "?"),
    "crosses": make_matrix("Bon", lambda *_: "x", ""),
    "own names": make_matrix(None, lambda _, item: item, ""),
    "quantities": make_matrix("Invoice", lambda i, _: 1 + i % 3, 0),
    "pairs": make_pairs([["basket", "item"]], lambda i, item: [i, item]),
    "pairs without header": make_pairs([], lambda i, item: [i + 1, item]),
    "item first": make_pairs([], lambda i, item: [item, f"T{i}"]),
    "bakery": make_pairs(
        [["Date", "Time", "Transaction", "Item"]], lambda i, x: [format_date(i), "09:30:00", i, x]
    ),
    "visits": make_pairs(
        [["Member_number", "Date", "itemDescription"]],
        lambda i, x: [1000 + i % 4, format_date(i), x],
    ),
    "visits without header": make_pairs([], lambda i, x: [1000 + i % 4, format_date(i), x]),
    "date first visits": make_pairs([], lambda i, x: [format_date(i), f"C{i % 4}", x]),
}
LAYOUTS = PLAIN_LAYOUTS | {
    "finnish pairs": make_pairs(
        [["Kuitti", "Tuote", "Määrä"]], lambda i, x: [i, x, 1 + len(x) % 3]
    ),
    "quantity after each item": make_lines([], lambda i, b: [x for item in b for x in (item, 2)]),
    "quantity suffixes": make_lines([], lambda i, b: [f"{x}:{1 + i % 3}" for x in b]),
    "json object": make_lines(
        [["order", "items"]], lambda i, b: [i, json.dumps(dict.fromkeys(b, 2), ensure_ascii=False)]
    ),
    "amount last": make_lines([], lambda i, b: [*b, f"{i}.50"]),
    "dates only": make_pairs([["Date", "Item"]], lambda i, x: [f"{1980 + i}-01-31", x]),
    "retail": make_pairs(
        [["InvoiceNo", "StockCode", "Description", "Quantity", "InvoiceDate", "Price", "Country"]],
        lambda i, x: [5000 + i, ord(x[0]), x, 2, f"{format_date(i)} 8:26", 2.55, "Peru"],
    ),
    "finnish retail": make_pairs(
        [["Pvm", "Kuitti", "Tuote", "Ryhmä", "Hinta", "Kaupunki"]],
        lambda i, x: [
            format_date(i),
            70 + i,
            x,
            "AB"[ord(x[0]) % 2],
            1.25,
            ["Oulu", "Pori"][i % 2],
        ],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_baskets_round_trip(layout):
    for seed in range(2, 6):
        rng = np.random.default_rng(seed)
        items = list(VOCABULARIES.values())[seed % 4]
        expected = make_baskets(seed, items, rng.choice([20, 40, 100]))
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item()
        text = format_csv(LAYOUTS[layout](expected), ",;\t"[seed % 3], quoting=quoting)
        if seed >= 4:
            text = f"Weekly shop report\n\n{text}\nSource: the tills\n"
        reading = read_text(text)
        assert sort_items(reading.data) == sort_items(expected), seed
        dropped = " ".join(what for what, _ in reading.dropped)
        assert all(name in dropped for name, role in reading.roles.items() if role == "ignore")
        assert ("Weekly shop" in dropped and "the tills" in dropped) == (seed >= 4)
        assert sort_items(read_text(text, roles=reading.roles).data) == sort_items(expected), seed
        if layout in PLAIN_LAYOUTS:
            assert read_text(text, shape=None).shape == "baskets", seed


INTEGER_LAYOUTS = {
    "ragged": (" ", PLAIN_LAYOUTS["ragged"]),
    "commas": (",", PLAIN_LAYOUTS["ragged"]),
    "zero padding": (",", make_lines([NUMBERED], lambda i, b: pad_row(b, 0))),
    "counter first": (" ", PLAIN_LAYOUTS["number first"]),
    "size first": (" ", PLAIN_LAYOUTS["size first"]),
    "spaces in a cell": (
        ",",
        make_lines([["order_id", "products"]], lambda i, b: [i, " ".join(b)]),
    ),
    "pairs": (" ", PLAIN_LAYOUTS["pairs without header"]),
    "instacart": (
        ",",
        make_pairs(
            [["order_id", "product_id", "add_to_cart_order", "reordered"]],
            lambda i, x: [i, x, 1 + int(x) % 5, int(x) % 2],
        ),
    ),
}


@pytest.mark.parametrize("layout", INTEGER_LAYOUTS)
def test_integer_items_round_trip(layout):
    separator, make_rows = INTEGER_LAYOUTS[layout]
    for seed in range(4):
        expected = make_baskets(seed, [str(i) for i in range(1, 30)])
        text = format_csv(make_rows(expected), separator)
        assert sort_items(read_text(text).data) == sort_items(expected), seed


BASKETS = make_baskets(0)


@pytest.mark.parametrize(
    "format_line",
    [
        lambda i, b: str(b),
        lambda i, b: f"{i},{b}",
        lambda i, b: f"T{i}: {b}",
        lambda i, b: f"T{i}: {', '.join(b)}",
        lambda i, b: "{" + ",".join(b) + "}",
        lambda i, b: f'"{i},{np.array(b)}"'.replace(",", '","', 1),
        lambda i, b: '"' + ",".join([f"T{i}", *b]) + '"',
    ],
)
def test_lists_on_lines(format_line):
    text = "\n".join(format_line(i, basket) for i, basket in enumerate(BASKETS))
    assert sort_items(read_text(text).data) == sort_items(BASKETS)


def test_quoted_list_among_unquoted_lists():
    expected = [*BASKETS, ["baker's yeast", "milk"], *BASKETS]
    text = format_csv([["id", "items"], *enumerate(expected)], ";")
    assert sort_items(read_text(text).data) == sort_items(expected)


def test_words_separated_by_spaces():
    expected = make_baskets(1, [word.replace(" ", "_") for word in WORDS])
    reading = read_text("\n".join(map(" ".join, expected)), shape=None)
    assert sort_items(reading.data) == sort_items(expected)


@pytest.mark.parametrize("make_item", [str, lambda item: {"name": item, "price": 1.5}])
def test_parquet_list_column(make_item):
    frame = pd.DataFrame({"order": range(40), "items": [list(map(make_item, b)) for b in BASKETS]})
    grid = Grid("orders.parquet", "orders", table=pa.table(frame))
    assert is_basket_file(grid)
    assert sort_items(parse_baskets(grid).baskets) == sort_items(BASKETS)


def test_lists_are_parsed_and_not_evaluated():
    text = format_csv([["id", "items"], [1, "[1 + 1, 'a, b']"], [2, "[]"], [3, """["it's"]"""]])
    assert list(read_text(text).data) == [["1 + 1", "a, b"], [], ["it's"]]


@pytest.mark.parametrize(
    ("header", "purchase", "cancellation"),
    [
        ("InvoiceNo,Description,Quantity", "2", "-1"),
        ("InvoiceNo,Description,Quantity", "1.5", "0"),
        ("InvoiceNo,Description,Quantity", "2", "(2)"),
        ("Kuitti,Tuote,Määrä", "2", "-1"),
        ("InvoiceNo,Description,Amount", "2.50", "-2.50"),
        ("Order,Product,State", "Delivered", "Cancelled"),
    ],
)
def test_cancellations_are_left_out_and_noted(header, purchase, cancellation):
    rows = [
        f"{700 + i},{item},{cancellation if i % 8 == 7 else purchase}"
        for i, basket in enumerate(BASKETS)
        for item in basket
    ]
    reading = read_text("\n".join([header, *rows, "Total,,99"]))
    assert sort_items(reading.data) == sort_items(b for i, b in enumerate(BASKETS) if i % 8 != 7)
    row_count = f"{sum(map(len, BASKETS[7::8]))} rows"
    assert row_count in dict(reading.dropped)
    assert any(row_count in note for note in reading.data.notes)


@pytest.mark.parametrize(
    ("items", "marker", "is_item"),
    [
        (["EU", "APAC", "LATAM"], "NA", True),
        (["ham", "olives", "onion"], "none", True),
        (["ham", "olives", "onion"], "NA", False),
        (["ham", "olives", "onion"], "None", False),
        (["Bread", "Coffee", "Scone"], "NONE", False),
        (["ham", "olives", "onion"], "nan", False),
    ],
)
def test_missing_markers_follow_their_column(items, marker, is_item):
    rows = [[i, item] for i in range(12) for item in (items[i % 3], marker)]
    baskets = read_text(format_csv([["basket", "item"], *rows])).data
    assert set(baskets.items) == set(items) | ({marker} if is_item else set())
    assert marker in baskets.notes[0]


def test_spellings_of_an_item_are_merged():
    baskets = read_text("milk,tea\nMilk,jam,tea\nmilk.\njam,milk\n").data
    assert baskets.count_items().to_dict() == {"milk": 4, "tea": 2, "jam": 2}


@pytest.mark.parametrize("rare_basket", [["caviar"], ["caviar", "saffron"], ["extra virgin oil"]])
def test_rare_items_at_either_end_are_baskets(rare_basket):
    for expected in ([rare_basket, *BASKETS], [*BASKETS, rare_basket]):
        assert sort_items(read_text(format_csv(expected)).data) == sort_items(expected)


def test_first_basket_in_upper_case_is_not_a_header():
    rows = [[item.upper() for item in BASKETS[0]], *BASKETS[1:]]
    assert sort_items(read_text(format_csv(rows)).data) == sort_items(BASKETS)


def test_row_without_an_id_is_still_a_basket():
    rows = PLAIN_LAYOUTS["item columns"](BASKETS)
    rows[7][0] = rows[9][0] = "NA"
    assert sort_items(read_text(format_csv(rows)).data) == sort_items(BASKETS)


def test_matrix_totals_are_left_out():
    header, *rows = PLAIN_LAYOUTS["quantities"](BASKETS)
    rows = [[*row, sum(row[1:])] for row in rows]
    totals = ["Yhteensä", *np.sum(rows, axis=0)[1:]]
    reading = read_text(format_csv([[*header, "Kaikki"], *rows, totals]))
    assert sort_items(reading.data) == sort_items(BASKETS)
    assert {"The last row", "Column Kaikki"} <= dict(reading.dropped).keys()


def test_keys_written_once_subtotals_and_repeated_headers():
    rows = [["Receipt", "Item"]]
    for i, basket in enumerate(BASKETS):
        rows += [["" if j else i, item] for j, item in enumerate(basket)] + rows[: i == 20]
    assert sort_items(read_text(format_csv(rows)).data) == sort_items(BASKETS)
    rows = PLAIN_LAYOUTS["pairs"]([[*basket, "Total"] for basket in BASKETS])
    assert sort_items(read_text(format_csv(rows)).data) == sort_items(BASKETS)


def test_categorical_variables_become_items():
    rows = [[["sunny", "rain"][i % 2], ["hot", "mild", "cool"][i % 3], "yes"] for i in range(12)]
    baskets = read_text(format_csv([["outlook", "heat", "play"], *rows])).data
    assert sorted(baskets[1]) == ["heat=mild", "outlook=rain", "play=yes"]


@pytest.mark.parametrize(
    "make_rows",
    [
        make_pairs([["Receipt", "Date", "Item"]], lambda i, x: [i % 4, format_date(i), x]),
        make_pairs([["Store", "Receipt", "Item"]], lambda i, x: [i // 10, i % 10, x]),
        make_pairs([], lambda i, x: [i, x, ["red", "blue", "pink"][(i + len(x)) % 3]]),
        make_lines([], lambda i, b: [["Oslo", "Bern"][i % 2], *b]),
        make_pairs([], lambda i, x: [1000 + i % 4, 45352 + i // 4, x]),
    ],
)
def test_ambiguous_files_raise_with_answers_that_work(make_rows):
    text = format_csv(make_rows(BASKETS))
    with pytest.raises(fm.AmbiguousError) as error:
        read_text(text)
    results = [
        sort_items(read_text(text, **options).data) for options in error.value.answers.values()
    ]
    assert results.count(sort_items(BASKETS)) == 1


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"price": "item"}, "no column price"),
        ({"item": "close"}, "Give one of"),
        ({"item": "ignore"}, "no column of items"),
    ],
)
def test_invalid_roles_are_refused(roles, message):
    with pytest.raises(fm.InputError, match=message):
        read_text(format_csv(PLAIN_LAYOUTS["pairs"](BASKETS)), roles=roles)


CITIES = ["Oslo", "Bern", "Lima", "Rome", "Kyiv"]


@pytest.mark.parametrize(
    "make_rows",
    [
        make_lines([["Home", "Away"]], lambda i, b: [CITIES[i % 5], CITIES[(i + 2) % 5]]),
        make_lines([["id", "name"]], lambda i, b: [i, f"{CITIES[i % 5]}, {b[0]}"]),
        make_lines(
            [["Q1", "Q2", "Q3"]], lambda i, b: [["agree", "disagree"][i % n > 0] for n in (2, 3, 5)]
        ),
        make_lines(
            [["Date", "A", "B", "C"]],
            lambda i, b: [format_date(4 * i), *[100 + i, 7 + i, 50 + i][: 1 + i % 3]],
        ),
        make_lines(
            [["age", "a", "b", "c"]],
            lambda i, b: [20 + i % 9, i % 2, int(i % 3 > 0), int(i % 5 > 0)],
        ),
        make_lines(
            [["title", "year", "genres"]], lambda i, b: [f"Film {i}", 1990 + i % 7, "|".join(b)]
        ),
        make_lines([["user", "item", "rating"]], lambda i, b: [i // 3, b[0], 1 + i % 5]),
        make_lines(
            [["name", "city", "remark"]],
            lambda i, b: [f"Ann {i}", CITIES[i % 5], *["late"][: i % 2]],
        ),
        make_lines([], lambda i, b: [f"    result = call({', '.join(b)})"]),
        make_lines([], lambda i, b: f"We bought {', '.join(b)}, and then we went home.".split(",")),
        LAYOUTS["retail"],
    ],
)
def test_other_files_are_not_detected_as_baskets(make_rows):
    rows = make_rows(BASKETS)
    grid = Grid("Data", "Data", lambda: ([str(cell) for cell in row] for row in rows), ",")
    assert not is_basket_file(grid)


def test_damaged_files_raise_only_input_errors():
    rng = np.random.default_rng(0)
    basket_counts = []
    for make_rows in [*LAYOUTS.values()] * 4:
        characters = list(format_csv(make_rows(BASKETS))[: rng.choice([12, 60, 600])])
        for index in rng.integers(len(characters), size=4):
            characters[index] = rng.choice(list("\",;\n[]{}'\\0- "))
        try:
            (grid,) = open_grids("".join(characters).encode())
            is_basket_file(grid)
            basket_counts.append(len(parse_baskets(grid).baskets))
        except fm.InputError:
            continue
    assert len(basket_counts) > 50
    assert min(basket_counts) > 0
