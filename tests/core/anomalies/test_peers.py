import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import finml_core as fm
from finml_core.anomalies.label_columns import find_partial_label_column

PLANTED = [100, 400, 700, 900, 1100]


def make_sales(seed=0):
    """Make 1,200 sales of 30 products. The ``PLANTED`` ones are at 6 times the usual price."""
    rng = np.random.default_rng(seed)
    products = rng.integers(30, size=1200)
    quantity = rng.lognormal(5, 1, 1200)
    value = quantity * rng.lognormal(2, 1.5, 30)[products] * rng.lognormal(0, 0.1, 1200)
    value[PLANTED] *= 6
    return pd.DataFrame(
        {
            "product": [f"p{index}" for index in products],
            "office": rng.choice(list("abcde"), 1200),
            "quantity": quantity,
            "value": value,
        }
    )


def list_top_rows(scored, count=5):
    return sorted(scored.scores.nlargest(count).index)


def test_a_price_that_is_odd_only_for_its_product_is_found_and_explained():
    sales = make_sales()
    scored = fm.score_rows(sales, peer_group="product")
    assert list_top_rows(scored) == PLANTED
    assert len(set(list_top_rows(fm.score_rows(sales))) & set(PLANTED)) <= 2
    expected = sales.groupby("product")["value"].transform(lambda x: np.exp(np.log(x).median()))
    np.testing.assert_allclose(scored.peer_medians["value"], expected)
    assert "peer median" in scored.table()["reasons"].iloc[0]
    assert sorted(fm.check_rows(scored).outliers.index) == PLANTED


def test_a_ratio_of_two_columns_is_left_out_unless_a_row_breaks_it():
    sales = make_sales()
    extended = sales.assign(unit_price=sales["value"] / sales["quantity"])
    scored = fm.score_rows(extended, peer_group="product")
    pd.testing.assert_series_equal(scored.scores, fm.score_rows(sales, peer_group="product").scores)
    assert any("unit_price: follows exactly" in note for note in scored.notes)
    extended.loc[5, "unit_price"] *= 2
    assert "unit_price" in fm.score_rows(extended, peer_group="product").values


def test_one_extreme_row_does_not_make_a_column_look_derived():
    sales = make_sales()
    sales.loc[5, ["quantity", "value"]] = 1e12
    scored = fm.score_rows(sales, peer_group="product")
    assert "value" in scored.values
    assert set(PLANTED) <= set(list_top_rows(scored, 6))


def test_reasons_lead_with_the_value_furthest_from_its_peer_median():
    sales = make_sales()
    peers = sales[sales["product"] == sales.loc[0, "product"]]
    sales.loc[0, ["quantity", "value"]] = peers[["quantity", "value"]].median() * [300, 1]
    assert fm.score_rows(sales, peer_group="product").table()["reasons"][0].startswith("quantity")


def test_gaps_duplicates_small_groups_and_a_refund_do_not_hide_it():
    sales = make_sales()
    sales.loc[1::20, "quantity"] = np.nan
    sales.loc[2::40, "value"] = np.nan
    sales.loc[3, "value"] = -50
    sales.loc[4:8, "product"] = [None, "rare", "rare", "single", None]
    sales = pd.concat([sales, sales.loc[[10] * 60]], ignore_index=True)
    scored = fm.score_rows(sales, peer_group="product")
    assert list_top_rows(scored, 6) == [3, *PLANTED]
    assert scored.scores.notna().all()
    assert any(note.startswith("5 rows with no product") for note in scored.notes)


def test_groups_of_very_different_spreads_are_each_given_their_own():
    rng, spreads = np.random.default_rng(0), np.repeat([0.01, 1, 1, 100], 200)
    table = pd.DataFrame({"desk": np.repeat(list("abcd"), 200), "pnl": rng.normal(0, spreads)})
    table.loc[[5, 205, 605], "pnl"] = 8 * spreads[[5, 205, 605]]
    assert list_top_rows(fm.score_rows(table, peer_group="desk"), 3) == [5, 205, 605]


def test_a_dated_score_does_not_change_with_later_rows():
    sales = make_sales().assign(date=pd.date_range("2020", periods=1200))
    scores = fm.score_rows(sales, peer_group="product").scores
    early = fm.score_rows(sales.iloc[:800], peer_group="product").scores
    pd.testing.assert_series_equal(scores.iloc[:800], early)
    assert (scores[PLANTED[1:]] > 2).all()


def test_a_column_that_starts_late_is_not_scored_before_it_has_a_history():
    sales = make_sales().assign(date=pd.date_range("2020", periods=1200))
    sales["weight"] = np.where(
        sales.index >= 300, np.random.default_rng(1).normal(500, 9, 1200), np.nan
    )
    assert fm.score_rows(sales, peer_group="product").flags[300:380].sum() <= 3


def test_the_group_that_sets_the_price_is_ranked_first():
    shares = fm.rank_peer_groups(make_sales())
    assert shares.index.tolist() == ["product", "office"]
    assert shares["product"] > 0.6
    assert shares["office"] < 0.01


@pytest.mark.parametrize(
    ("peer_group", "message"), [("brand", "no peer_group brand"), ("value", "no row has peers")]
)
def test_an_unusable_peer_group_is_refused(peer_group, message):
    with pytest.raises(fm.InputError, match=message):
        fm.score_rows(make_sales(), peer_group=peer_group)


def test_unlabelled_rows_are_scored_but_are_not_negatives():
    sales = make_sales().assign(inspection="unkn")
    sales.loc[:49, "inspection"], sales.loc[PLANTED, "inspection"] = "ok", "fraud"
    labels = fm.row_labels(sales, "inspection")
    assert labels.value_counts().to_dict() == {0: 50, 1: 5}
    assert find_partial_label_column(sales) == "inspection"
    steps = [
        {"step": "unlabelled", "column": "inspection", "values": ["unkn"]},
        {"step": "lead", "columns": ["value"], "entity": False, "date": False},
    ]
    scored = fm.score_rows(fm.transform_table(sales, steps))
    assert scored.scores.notna().all()
    assert not {"inspection", "value (t+1)"} & set(scored.values)


def test_results_carry_the_identifier_or_count_from_one():
    sales = make_sales().drop(columns="office")
    structure = fm.infer_structure(sales, entity=False)
    scored = fm.score_rows(sales, peer_group="product", structure=structure)
    assert sorted(scored.describe_rows().index[:5]) == [row + 1 for row in PLANTED]
    sales["invoice"] = [f"INV-{row}" for row in sales.index]
    scores = fm.score_rows(sales, peer_group="product", structure=structure).to_frame()["score"]
    assert set(scores.nlargest(5).index) == {f"INV-{row}" for row in PLANTED}


@pytest.mark.slow
def test_inspected_frauds_are_ranked_without_their_labels(real_data):
    sales = pd.read_csv(real_data("sales_fraud.csv.gz"))
    outcomes = sales.pop("Insp")
    scores, is_inspected = fm.score_rows(sales, peer_group="Prod").scores, outcomes != "unkn"
    assert average_precision_score(outcomes[is_inspected] == "fraud", scores[is_inspected]) >= 0.62


def test_a_quantity_that_is_not_skewed_still_explains_the_value():
    sales = make_sales()
    quantity = np.random.default_rng(1).integers(1, 200, len(sales))
    sales = sales.assign(value=sales["value"] / sales["quantity"] * quantity, quantity=quantity)
    assert list_top_rows(fm.score_rows(sales, peer_group="product")) == PLANTED
