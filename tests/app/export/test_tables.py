import io
import os
import shutil
import subprocess
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

from finml_app.export import tables

EDGE_CASE_TABLE = pd.DataFrame(
    {
        "gain": [0.012345, -np.inf, np.nan],
        "when": pd.date_range("2024-01-02 09:30", periods=3, tz="America/New_York"),
        "kind": pd.Categorical(["=1+1", "<b>[x](y)", None]),
        "items": [("=a", "b"), ("σ ≥ 2",), (r"\x_{5%}&$#~^",)],
        "count": pd.array([1, None, 3], dtype="Int64"),
    },
    pd.MultiIndex.from_tuples([("[a]", 1), ("*b", 2), ("{=A1}", 3)], names=["gain", None]),
)
WORDY_TABLE = pd.DataFrame({f"Annual return in {year}": [-0.125] for year in range(2001, 2009)})


def read_sheets(table, **options):
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(tables.to_excel(table, **options)))
    return {
        name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
        for name in workbook.sheet_names
    }


def test_excel_preserves_cell_types():
    header, first, second, third = read_sheets(EDGE_CASE_TABLE)["Table"]
    assert header == ["gain", "", "gain", "when (America/New_York)", "kind", "items", "count"]
    assert first == ["[a]", 1, 0.012345, datetime(2024, 1, 2, 9, 30), "=1+1", "=a & b", 1]
    assert (second[2], second[4], second[6]) == ("-inf", "<b>[x](y)", "")
    assert third[0] == "{=A1}"


def test_csv_flattens_headings_and_escapes_formulas_on_a_copy():
    table = pd.DataFrame([["=1", 2]], columns=pd.MultiIndex.from_product([["=A"], ["x", "y"]]))
    assert tables.to_csv(table).decode("utf-8-sig").splitlines() == ["'=A x,'=A y", "'=1,2"]
    assert table.iloc[0, 0] == "=1"
    assert b"'=a & b" in tables.to_csv(EDGE_CASE_TABLE)


def test_latex_aligns_decimals_and_keeps_small_values():
    table = pd.DataFrame({"p_1": [0.51234, -0.25, 3e-9], "n": [1200.0, 3, np.nan]})
    assert tables.to_latex(table).decode().splitlines()[3:8] == [
        r"p\_1 & n \\",
        r"\midrule",
        r"0.512 & 1,200 \\",
        r"$-$0.250 & 3 \\",
        r"3.0e-09 &  \\",
    ]


def test_latex_escapes_headings_and_cells():
    text = r"[a]\input{b} 5% <σ> --"
    lines = tables.to_latex(pd.DataFrame({text: [text]})).decode().splitlines()
    expected = r"{[}a{]}\textbackslash input\{b\} 5\% $<$$\sigma$$>$ -{}- \\"
    assert lines[3] == lines[5] == expected


def test_latex_wraps_headings_before_it_splits_a_table():
    latex = tables.to_latex(WORDY_TABLE).decode()
    assert latex.count(r"\toprule") == 1
    assert r"{@{}r@{}}Annual\\return\\in\\2001\end{tabular}" in latex


def test_latex_transposes_a_wide_table_of_few_rows():
    table = pd.DataFrame([[0.5] * 20, [0.25] * 20], pd.Index(["gross", "net"], name="costs"))
    lines = tables.to_latex(table.add_prefix("statistic ")).decode().splitlines()
    assert lines[3] == r"costs & gross & net \\"
    assert lines[5:25] == [rf"statistic {index} & 0.500 & 0.250 \\" for index in range(20)]


def test_excel_and_latex_keep_the_description_out_of_the_table():
    table, description = pd.DataFrame({"a": [1]}), ["Data: =x\n\\y.csv", "Cost: 20"]
    sheets = read_sheets(table, description=description)
    assert sheets == {"Table": [["a"], [1]], "About": [[line] for line in description]}
    lines = tables.to_latex(table, description=description).decode().splitlines()
    assert lines[1:3] == [r"% Data: =x \y.csv", "% Cost: 20"]


def test_truncated_file_starts_with_a_notice(monkeypatch):
    table = pd.DataFrame({"a": range(1500)})
    assert "first 1,000 of its 1,500 rows" in tables.to_latex(table).decode().splitlines()[1]
    monkeypatch.setattr(tables, "EXCEL_LIMITS", tables.TableLimits(10, 10, 100))
    notice, rows = read_sheets(table).values()
    assert "first 10 of its 1,500 rows" in notice[0][0]
    assert len(rows) == 11


@pytest.mark.skipif(not (shutil.which("pdflatex") or os.getenv("CI")), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 70))).rename_axis("row")
    (tmp_path / "paper.tex").write_bytes(
        rb"\documentclass{article}\usepackage{booktabs,longtable}\usepackage[margin=1in]{geometry}"
        + b"\\begin{document}\n"
        + b"".join(
            map(
                tables.to_latex,
                (EDGE_CASE_TABLE, WORDY_TABLE, wide, EDGE_CASE_TABLE.head(0), pd.DataFrame()),
            )
        )
        + rb"\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert "Overfull" not in process.stdout
