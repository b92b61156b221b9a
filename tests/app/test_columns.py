import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

import finml_core as fm
from finml_app.columns import OTHER_COLUMNS, Column
from finml_app.export import tables
from finml_app.formatting import escape_markdown, to_plain_text
from finml_app.ui.downloads import Download

COLUMNS = {"asset": Column("Asset"), "annual_return": Column("Annual return", "percent")}
TABLE = pd.DataFrame(
    {"annual_return": [0.31157, -0.52299], "own_name": [1.5, 2.5]},
    pd.Index(["AAPL", "GE"], name="asset"),
)


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        (Column("", "percent"), [0.31157, 0.52299, -1e-9, np.nan], ["31.2%", "52.3%", "0.0%", ""]),
        (Column("", "percent", 2), [1], ["100.00%"]),
        (Column("", "integer"), [12345, 2.0], ["12,345", "2"]),
        (Column("", "p_value"), [0.04996, 3e-9, 1.0], ["0.050", "< 0.001", "1.000"]),
        (Column("", "significant"), [0.00002114, 1.085], ["0.0000211", "1.08"]),
        (Column(""), [2020, True, ("a", "b")], ["2020", "yes", "a & b"]),
    ],
)
def test_cells_are_rounded(column, values, expected):
    assert column.format_cells(values) == expected


def test_csv_keeps_keys_and_digits_and_the_other_formats_are_readable():
    assert tables.to_csv(TABLE, COLUMNS).decode("utf-8-sig").splitlines()[:2] == [
        "asset,annual_return,own_name",
        "AAPL,0.31157,1.5",
    ]
    latex = tables.to_latex(TABLE, COLUMNS).decode()
    assert r"Asset & Annual return & own\_name" in latex
    assert r"AAPL & 31.2\% & 1.50" in latex
    with zipfile.ZipFile(io.BytesIO(tables.to_excel(TABLE, COLUMNS))) as workbook:
        assert b'formatCode="#,##0.0%"' in workbook.read("xl/styles.xml")
        sheet = workbook.read("xl/worksheets/sheet1.xml")
    assert b"Annual return" in sheet
    assert b"<v>0.31157</v>" in sheet


def test_keys_in_cells_are_labelled_except_in_csv():
    table = TABLE.assign(method=["hrp", "other"])
    columns = {
        "asset": Column("Asset", value_labels={"AAPL": "Apple"}),
        "method": Column("Method", value_labels={"hrp": "Hierarchical"}),
    }
    assert r"Apple & 0.312 & 1.50 & Hierarchical" in tables.to_latex(table, columns).decode()
    assert b"AAPL,0.31157,1.5,hrp" in tables.to_csv(table, columns)


def test_a_download_that_the_data_cannot_give_holds_the_reason():
    download = Download(lambda: fm.load_sample("no_such_sample").frame, COLUMNS)
    assert "no_such_sample" in download.build_table()["Not available"].item()


def test_a_matrix_takes_one_format_and_keeps_its_names():
    latex = tables.to_latex(TABLE, {OTHER_COLUMNS: Column("Weight", "percent", 0)}).decode()
    assert r"asset & annual\_return & own\_name" in latex
    assert r"AAPL & 31\% & 150\%" in latex


def render_grid(table, columns, **options):
    def run_script(table, columns, options):
        from finml_app.ui.grid import render_table

        render_table(table, columns, **options)

    app = AppTest.from_function(run_script, args=(table, columns, options), default_timeout=60)
    return app.run()


def test_a_grid_shows_no_negative_zero_and_no_p_value_of_zero():
    table = pd.DataFrame({"t": [-0.004, -0.006], "share": [-0.0004, 0.5], "p": [3e-7, 0.25]})
    columns = {"t": Column("", "fixed"), "share": Column("", "percent"), "p": Column("", "p_value")}
    shown = render_grid(table, columns).dataframe[0].value
    assert [f"{value:.2f}" for value in shown["t"]] == ["0.00", "-0.01"]
    assert [f"{value:.1f}" for value in shown["share"]] == ["0.0", "50.0"]
    assert shown["p"].tolist() == ["< 0.001", "0.250"]


def test_a_grid_hides_the_time_only_if_every_timestamp_is_at_midnight():
    dates = pd.to_datetime(["2020-01-01", None])
    table = pd.DataFrame({"date": dates, "time": dates + pd.Timedelta(hours=9)}, dates)
    config = json.loads(render_grid(table, {}).dataframe[0].proto.columns)
    types = {key: column["type_config"]["type"] for key, column in config.items()}
    assert types == {"date": "date", "_index": "date"}


def test_a_grid_widens_its_index_for_a_long_label_in_a_late_row():
    table = pd.DataFrame({"x": 1.0}, [*"abcdefghijkl", "Average forecast"])
    config = json.loads(render_grid(table, {}).dataframe[0].proto.columns)
    assert config["_index"]["width"] > 100


def test_plain_text_restores_escaped_names():
    name = r"**a_b** \ www.x:y"
    assert to_plain_text(f"**{escape_markdown(name)}** paid") == f"{name} paid"


def test_a_grid_rounds_percentages_and_says_that_it_is_shortened():
    app = render_grid(TABLE, COLUMNS, max_rows=1)
    config = json.loads(app.dataframe[0].proto.columns)["annual_return"]
    shown = app.dataframe[0].value["annual_return"].item()
    assert config["type_config"]["format"].replace(",", "") % shown == "31.2%"
    assert "first 1 of 2 rows" in app.caption[0].value
    assert TABLE.iloc[0, 0] == 0.31157
