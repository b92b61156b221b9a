import pytest

import finml_core as fm
from tests.anomaly_data import make_random_walk


@pytest.mark.parametrize(
    "text",
    [
        "date,ticker\n2020-03-16,AAPL\n2020-04-20,BRK-B\n",
        "2020-03-16,AAPL\n2020-04-20,brk.b\n",
        "AAPL,3/16/2020\nBRK-B,4/20/2020\n",
        "Symbol;Datum;Note\naapl;16.03.2020;crash\nBRK.B;18.04.2020;a Saturday\n",
        "date,asset,label\n20200316,AAPL,1\n20200420,BRK-B,1\n20200421,XOM,0\n",
        "date,AAPL,BRK-B,XOM\n2020-03-16,1,0,0\n2020-04-20,0,1,0\n",
        "date,asset,alarm,mark\n2020-03-16,AAPL,True,confirmed\n2020-04-20,BRK-B,False,confirmed\n"
        "2020-04-21,XOM,True,dismissed\n2020-04-22,XOM,True,\n",
    ],
)
def test_common_label_file_layouts_are_read(text):
    cells = fm.read_anomalies(text.encode(), market=make_random_walk()).labels.stack()
    assert [(str(date.date()), asset) for date, asset in cells.index[cells]] == [
        ("2020-03-16", "AAPL"),
        ("2020-04-20", "BRK-B"),
    ]


@pytest.mark.parametrize(
    "text", ["2020-03-16", "Date\n16 Mar 2020\n", "date,name\n2020-03-16,Covid crash\n"]
)
@pytest.mark.parametrize("frequency", ["daily", "monthly"])
def test_dates_alone_label_whole_periods(text, frequency):
    labels = fm.read_anomalies(text.encode(), market=make_random_walk().resample(frequency)).labels
    assert labels.sum(axis=None) == labels.loc["2020-03"].sum(axis=1).max() == 3


@pytest.mark.parametrize(("text", "cells"), [("2020-03-16,XOM", 1), ("3/2/2020\n3/16/2020", 6)])
def test_no_row_of_a_bare_list_is_taken_for_a_header(text, cells):
    assert (
        fm.read_anomalies(text.encode(), market=make_random_walk()).labels.sum(axis=None) == cells
    )


def test_unknown_names_and_dates_are_reported():
    text = b"date,ticker\n2020-03-16,AAPL\n2020-03-17,ENRON\n1999-01-04,XOM\n2031-01-06,XOM\n"
    known = fm.read_anomalies(text, market=make_random_walk())
    assert known.labels.sum(axis=None) == 1
    assert "ENRON" in known.notes[0]
    assert "2 labels" in known.notes[1]
    for bad, word in ((b"date,ticker\n2020-03-17,ENRON\n", "ENRON"), (b"a,b\nx,1\ny,2\n", "dates")):
        with pytest.raises(fm.InputError, match=word):
            fm.read_anomalies(bad, market=make_random_walk())
