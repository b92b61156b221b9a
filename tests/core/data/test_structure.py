import numpy as np
import pandas as pd
import pytest

import finml_core as fm


def make_customers(seed=0, customer_count=200):
    rng = np.random.default_rng(seed)
    customers = pd.DataFrame(rng.standard_normal((customer_count, 3)), columns=list("abc"))
    customers["default"] = rng.integers(2, size=customer_count)
    customers["age"] = rng.integers(20, 70, customer_count)
    customers["region"] = rng.choice(list("NESW"), customer_count)
    owners = rng.permutation(np.arange(customer_count).repeat(rng.integers(1, 6, customer_count)))
    rows = customers.iloc[owners].reset_index(drop=True)
    return rows.assign(amount=rng.lognormal(size=len(rows))), owners


def assert_same_partition(groups, expected):
    np.testing.assert_array_equal(pd.factorize(groups)[0], pd.factorize(expected)[0])


@pytest.mark.parametrize("name", ["customer_id", "Kunde", "顧客"])
@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("in_index", [False, True])
def test_entity_is_found_under_any_name_and_type(name, as_text, in_index):
    table, owners = make_customers()
    table[name] = [f"K{owner}" for owner in owners] if as_text else 7 * owners + 1000
    structure = fm.infer_structure(table.set_index(name) if in_index else table)
    assert structure.entity == name
    assert_same_partition(structure.groups, owners)


def test_shared_continuous_values_define_entities():
    table, owners = make_customers()
    structure = fm.infer_structure(table)
    assert structure.entity is None
    assert {"a", "b", "c"} <= set(structure.shared_columns)
    assert_same_partition(structure.groups, owners)
    assert not fm.infer_structure(table, entity=False).has_groups


@pytest.mark.parametrize("name", ["credit_default", "german_credit", "households", "us_macro"])
def test_samples_have_independent_rows(name):
    assert not fm.infer_structure(fm.load_table(name)).has_groups


def test_rows_that_differ_only_in_a_row_id_are_duplicates():
    loans = fm.load_table("german_credit").head(300)
    table = pd.concat([loans, loans.head(100)]).assign(row=np.arange(400))
    structure = fm.infer_structure(table)
    assert (structure.entity, structure.duplicate_count) == (None, 100)
    assert_same_partition(structure.groups, np.r_[0:300, 0:100])


@pytest.mark.parametrize("column_count", [2, 5, 12, 20])
def test_rows_identical_by_chance_stay_independent(column_count):
    rng = np.random.default_rng(0)
    answers = rng.standard_normal((1000, column_count)) + rng.standard_normal((1000, 1)) > 0
    assert not fm.infer_structure(pd.DataFrame(answers)).has_groups


def test_functions_of_a_rounded_column_are_not_an_entity():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 500)
    table = pd.DataFrame({"age": age, "square": (age - 50.5) ** 2, "log": np.log(age)})
    table = table.assign(band=age // 10, income=age + rng.normal(0, 5, 500))
    assert not fm.infer_structure(table).has_groups


@pytest.mark.parametrize("firm_count", [3, 40])
@pytest.mark.parametrize("time", [np.arange(2000, 2020), pd.date_range("2020", periods=20)])
def test_panel_has_entities_and_periods(firm_count, time):
    index = pd.MultiIndex.from_product([time, range(firm_count)], names=["t", "nr"])
    table = pd.DataFrame({"x": np.random.default_rng(0).random(len(index))}, index)
    for form in (table, table.reset_index()):
        structure = fm.infer_structure(form)
        assert (structure.entity, structure.date) == ("nr", "t")
        np.testing.assert_array_equal(structure.periods, np.arange(20).repeat(firm_count))
    assert fm.infer_structure(table, date=False).periods is None


def test_year_and_quarter_columns_form_one_date():
    quarters = pd.date_range("2000", periods=40, freq="QE")
    table = pd.DataFrame({"year": quarters.year, "quarter": quarters.quarter})
    structure = fm.infer_structure(table.assign(x=np.random.default_rng(0).random(40)))
    assert structure.entity is None
    assert list(structure.dates) == list(quarters)


def test_duplicates_are_found_beside_a_point_mass():
    table = fm.load_table("credit_default")
    assert fm.infer_structure(pd.concat([table, table.head(500)])).duplicate_count == 500


def test_one_continuous_attribute_that_fixes_the_label_defines_entities():
    table, owners = make_customers()
    structure = fm.infer_structure(table[["a", "default", "amount"]])
    assert_same_partition(structure.groups, owners)


@pytest.mark.parametrize("name", ["Firma", "empresa", "Société", "Kundennummer", "公司"])
def test_few_firms_under_a_non_english_name_are_entities(name):
    firms = np.arange(6).repeat(40)
    table = pd.DataFrame({"x": np.random.default_rng(0).random(240), name: firms})
    assert_same_partition(fm.infer_structure(table).groups, firms)


def test_unknown_column_is_an_input_error():
    with pytest.raises(fm.InputError, match="no column 'firm'"):
        fm.infer_structure(make_customers()[0], entity="firm")
