import re

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_app.analyses.clusters import charts
from finml_app.analyses.clusters.profiles.text import describe_characteristics
from finml_app.plotting.label_layout import layout_point_labels
from finml_app.ui.page import Page
from tests.app.helpers import FRAME, upload_file


@pytest.fixture
def downloads(monkeypatch):
    """The function that makes each download of the pages that were run, by name."""
    offered = {}
    monkeypatch.setattr(
        Page, "add_download", lambda _, name, make, *a: offered.update({name: make})
    )
    return offered


@pytest.mark.slow
def test_segments_keep_the_users_identifier(visit, downloads):
    spending = np.random.default_rng(0).normal(np.repeat([10, 50], [40, 20])[:, None], 1, (60, 2))
    table = pd.DataFrame(spending, [f"C{n * 7:04}" for n in range(60)], ["food", "travel"])
    app = visit("clusters", data="upload", projection="pca")
    upload_file(app, "customers.csv", table.rename_axis("customer_id").to_csv())
    expected = dict(zip(table.index, np.repeat([1, 2], [40, 20]), strict=True))
    for name in ("Clusters", "Map", "Member stability"):
        result = downloads[name]()
        assert result.index.name == "customer_id"
        assert result["cluster"].to_dict() == expected


def test_rows_without_an_identifier_count_from_one():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
    assert fm.cluster_rows(table, 2).members.index.tolist() == list(range(1, 21))


@pytest.mark.slow
def test_downloads_follow_the_settings_of_closed_tabs(visit, downloads):
    visit("clusters", start="2020-01-01", periods="3", find="KO", **{"similar.n": "4"})
    tables = {name: make_table() for name, make_table in downloads.items()}
    assert tables["Clusters by period"].shape == (20, 3)
    assert tables["Nearest to KO"].index[0] in {"PEP", "PG"}
    assert len(tables["Nearest to KO"]) == 4
    assert len(tables["Spanning tree"]) == 19


def test_tabs_that_the_data_cannot_serve_are_hidden(visit):
    app = upload_file(visit("clusters", data="upload"), "prices.csv", FRAME[:30].to_csv())
    labels = {tab.label for tab in app.tabs}
    assert "Members" in labels
    assert not labels & {"Sectors", "Distances", "Through time", "Diversification"}
    assert app.selectbox(key="clusters.method").options[:2] == ["Consensus", "Ward linkage"]


def test_a_large_dendrogram_has_no_fixed_ticks():
    clusters = fm.cluster_assets(fm.simulate_market(80, 120, ohlcv=False), 5)
    axis = charts.plot_dendrogram(clusters, "cluster", "SIM040").layout.xaxis
    assert axis.tickvals is None
    assert axis.dtick is None
    visible = [axis.labelalias[str(x)] for x in range(80) if axis.range[0] < x < axis.range[1]]
    assert len(visible) == 30
    assert "SIM040" in visible


def test_labels_without_room_are_omitted():
    points = pd.DataFrame({"x": [0.0] * 12 + [1.0], "y": [0.0] * 12 + [1.0]})
    labels = layout_point_labels(points.set_axis([f"NAME{n}" for n in range(13)]), 300, 300)
    crowded = labels[:12].query("text != ''")
    assert 2 <= len(crowded) <= 8
    assert crowded["textposition"].is_unique
    assert labels["text"][12] == "NAME12"


def test_profiles_describe_characteristics():
    market = fm.simulate_market(12, 400, n_sectors=2, sector_volatility=0.4, ohlcv=False)
    sizes = pd.DataFrame([np.arange(1.0, 13)] * 400, market.dates, market.assets)
    profiles = fm.profile_clusters(
        fm.cluster_assets(market.add_characteristics({"size": sizes}), 2)
    )
    assert profiles.characteristics["size"].tolist() == [3.5, 9.5]
    assert profiles.characteristic_ranks["size"].tolist() == pytest.approx([0.25, 0.75])
    # The two clusters are equally far from the average.
    summary = re.match(r"\*\*(.+)\*\* stands .*size.* (\d+)%", describe_characteristics(profiles))
    assert summary.groups() in {("Sector 1", "25"), ("Sector 2", "75")}
