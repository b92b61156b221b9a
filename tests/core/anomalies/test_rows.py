import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.anomalies.estimators import ESTIMATORS


def make_loans(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["age", "rate", "term"])
    return table.assign(income=rng.lognormal(10, 1, rows), home=rng.choice(["own", "rent"], rows))


@pytest.mark.parametrize("detector", ESTIMATORS)
def test_a_corrupted_row_ranks_first_with_its_reason(detector):
    table = make_loans()
    table.loc[77, "rate"] = 15
    scored = fm.score_rows(table, 0.02, detector=detector)
    assert scored.table().index[0] == 77
    assert scored.table()["reasons"].iloc[0].startswith("rate = 15")
    assert 9 <= scored.flags.sum() <= 14


def test_a_dated_table_is_scored_from_its_past():
    table = make_loans().assign(when=pd.date_range("2020", periods=300).repeat(2))
    table["price"] = table["age"].cumsum()
    altered = table.copy()
    altered.loc[400:, ["income", "price"]] *= 50
    altered.loc[400:, "home"] = "boat"
    full = fm.score_rows(table, 0.05)
    assert "price (change)" in full.values
    assert 0.025 < full.flags.mean() < 0.1
    for other in (altered, table[:400]):
        np.testing.assert_allclose(fm.score_rows(other).scores[:400], full.scores[:400])
    newest_first = table.sort_values("when", ascending=False, kind="stable")
    np.testing.assert_allclose(fm.score_rows(newest_first).scores.sort_index(), full.scores)


def test_the_label_is_excluded_and_invalid_tables_raise_errors():
    table = make_loans()
    assert fm.score_rows(table, label="home").scores.equals(
        fm.score_rows(table.drop(columns="home")).scores
    )
    with pytest.raises(fm.InputError, match="no fraud"):
        fm.score_rows(table, label="fraud")
    with pytest.raises(fm.InputError, match="5 rows"):
        fm.score_rows(table[:5])


def test_the_check_passes_clean_tails_and_finds_a_group_of_errors():
    false_positives = 0
    for seed in range(30):
        table = make_loans(300, seed).assign(
            term=np.random.default_rng(seed + 99).standard_t(3, 300)
        )
        false_positives += (
            len(fm.check_rows(fm.score_rows(table, 0.001, detector="zscore")).outliers) > 0
        )
    assert false_positives <= 4
    table.loc[[5, 6, 7], "age"] = 999
    outliers = fm.check_rows(fm.score_rows(table)).outliers
    assert set(outliers.index[outliers["column"] == "age"]) == {5, 6, 7}


def test_round_loan_terms_are_not_outliers():
    check = fm.check_rows(fm.score_rows(fm.load_table("german_credit")))
    assert "credit_amount" in check.columns
    assert "duration_in_month" not in set(check.outliers["column"])
