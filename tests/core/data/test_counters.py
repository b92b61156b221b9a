import numpy as np
import pandas as pd
import pytest

import finml_core as fm

INDEX = np.arange(20)
QUARTERS = pd.date_range("2010", periods=20, freq="QE")
PERIOD_LABELS = {
    "counter": (INDEX + 1, pd.date_range("1970-01-01", periods=20)),
    "fiscal_year": ([f"FY{2000 + k}" for k in INDEX], pd.date_range("2000", periods=20, freq="YE")),
    "fiscal_quarter": ([f"FY{date:%y} Q{date.quarter}" for date in QUARTERS], QUARTERS),
    "yyyyq": (QUARTERS.year * 10 + QUARTERS.quarter, QUARTERS),
    "decimal_year": (2010 + INDEX / 4, pd.date_range("2010", periods=20, freq="3ME")),
}


def make_panel(labels, firms):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 2)), columns=["x", "y"])
    return table.assign(firm=np.tile(firms, 20), period=np.repeat(labels, 40))


def add_row_id(table):
    return table.assign(row=np.arange(len(table)))


@pytest.mark.parametrize("form", PERIOD_LABELS)
def test_period_labels_give_dates_and_forward_folds(form):
    labels, expected = PERIOD_LABELS[form]
    table = make_panel(labels, np.arange(1, 41)).sample(frac=1, random_state=0)
    structure = fm.infer_structure(table)
    assert (structure.entity, structure.date) == ("firm", "period")
    assert list(structure.dates) == list(expected[table.index // 40])
    folds = fm.fold_table(fm.table_task(table, "y"))
    assert (folds.train_to < folds.test_from).all()


def test_panel_counter_needs_no_period_name():
    table = make_panel(INDEX, [f"F{k}" for k in range(40)]).rename(columns={"period": "k"})
    assert fm.infer_structure(table).date == "k"


def test_firm_number_is_not_a_period():
    table = make_panel([f"P{k}" for k in INDEX], np.arange(40)).rename(columns={"firm": "nr"})
    assert fm.infer_structure(table).date is None


def test_rating_that_repeats_within_a_firm_is_not_a_period():
    ratings = np.random.default_rng(0).integers(1, 21, 800)
    assert fm.infer_structure(make_panel(INDEX, np.arange(40)).assign(period=ratings)).date is None


@pytest.mark.parametrize("name", ["t", "row"])
def test_counter_of_random_walks_is_a_date(name):
    walks = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)).cumsum(0))
    table = walks.assign(**{name: np.arange(1, 301)}).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(fm.infer_structure(table).periods, table.index)
    assert fm.infer_structure(table, date=False).periods is None


@pytest.mark.parametrize("noise", [0.03, 0.3])
def test_row_id_of_a_table_sorted_by_one_column_is_not_a_date(noise):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 1)) + noise * rng.normal(size=(300, 4)))
    assert fm.infer_structure(add_row_id(table.sort_values(0))).date is None


def test_row_id_of_a_table_sorted_by_class_is_not_a_date():
    rng, classes = np.random.default_rng(0), np.arange(3).repeat(50)
    table = pd.DataFrame(rng.normal(size=(3, 4))[classes] + 0.1 * rng.normal(size=(150, 4)))
    assert fm.infer_structure(add_row_id(table)).date is None
    assert fm.infer_structure(add_row_id(table.assign(label=classes))).date is None
