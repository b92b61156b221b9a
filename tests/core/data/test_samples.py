import pytest

import finml_core as fm


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("us_stocks", (8313, 20)),
        ("etfs", (2141, 23)),
        ("tech_ohlcv", (2699, 6)),
        ("treasury_yields", (6816, 11)),
        ("us_macro", (203, 12)),
        ("simulated", (2520, 200)),
    ],
)
def test_samples_have_the_expected_shape(name, shape):
    assert fm.load_sample(name).frame.shape == shape


def test_credit_samples_have_their_published_counts():
    assert (fm.load_table("credit_default")["default"] == "Yes").sum() == 333
    assert (fm.load_table("german_credit")["creditability"] == "bad").sum() == 300


def test_the_wrong_loader_names_the_right_one():
    with pytest.raises(fm.InputError, match="load_baskets"):
        fm.load_sample("grocery_baskets")
