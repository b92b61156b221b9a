import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import minmax_scale, robust_scale, scale

import finml_core as fm
from finml_core.data.encode import encode_table


@pytest.fixture
def customers():
    rng = np.random.default_rng(0)
    rich = np.arange(300) % 3 == 0
    table = pd.DataFrame(
        {
            "CustomerID": rng.permutation(300) * 977,
            "row": np.arange(300),
            "name": [f"Customer {i}" for i in range(300)],
            "joined": pd.date_range("2020", periods=300)[::-1],
            "currency": "USD",
            "spend": np.exp(rng.normal(4 * rich, 0.4)),
            "visits": rng.normal(10 + 8 * rich),
            "Region": rng.integers(1, 4, 300),
            "card": np.where(rich, "gold", "basic"),
        }
    )
    table.loc[5, ["visits", "card"]] = np.nan
    return table.set_axis(np.arange(300) // 2), rich


def test_rows_are_segmented_in_the_tables_own_order(customers):
    table, rich = customers
    result = fm.cluster_rows(table, 2)
    assert list(result.table) == ["spend", "visits", "Region", "card"]
    assert all(name in " ".join(result.notes) for name in table.columns[:5])
    assert result.labels.index.equals(table.index)
    assert ((result.labels == 2) == rich).all()
    segments = fm.profile_segments(result)
    assert set(segments.get_distinctive_traits(2).index) == {"spend", "visits", "card: gold"}
    assert segments.means.loc["spend", 2] == pytest.approx(table["spend"][rich].mean())
    assert segments.traits.loc["card: gold", "explained"] == pytest.approx(1)


def test_coordinates_record_their_source_column_and_ignore_units(customers):
    table = customers[0]
    encoded = encode_table(table)
    widths = {"spend": 1, "visits": 1, "Region": 3, "card": 3}
    assert encoded.source.value_counts().to_dict() == widths
    cents = encode_table(table.assign(spend=table["spend"] * 100))
    np.testing.assert_allclose(cents.points, encoded.points, atol=1e-9)


@pytest.mark.parametrize(
    ("scaling", "peer"), [("zscore", scale), ("robust", robust_scale), ("range", minmax_scale)]
)
def test_scalings_match_scikit_learn(customers, scaling, peer):
    points = encode_table(customers[0], columns=["spend"], scaling=scaling).points
    np.testing.assert_allclose(points, peer(customers[0][["spend"]]), atol=1e-12)


def test_tables_without_usable_columns_raise(customers):
    with pytest.raises(fm.InputError, match="currency: no variation"):
        fm.cluster_rows(customers[0][["name", "currency"]])
    with pytest.raises(fm.InputError, match="no age"):
        fm.cluster_rows(customers[0], columns=["age"])


def test_wholesale_spending_recovers_the_sales_channel(real_data):
    table = pd.read_csv(real_data("wholesale_customers.csv"))
    assert "Channel and Region" in encode_table(table).notes[0]
    labels = fm.cluster_rows(table.drop(columns=["Channel", "Region"]), 2).labels
    assert adjusted_rand_score(table["Channel"], labels) > 0.4
