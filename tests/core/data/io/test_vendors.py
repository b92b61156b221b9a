"""Files in the layouts that vendors write, against the readings in ``expected.json``."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import finml_core as fm

PRICE_DIRECTORY = Path(__file__).parent / "price_files"
EXPECTED = json.loads((PRICE_DIRECTORY / "expected.json").read_text(encoding="utf-8"))
CAUSES = {
    "portfolio_long.csv": "duplicate date for WXLD, with conflicting values.*2024-09-16",
    "closing_prices.csv": "no date column",
    "ZNTQ.csv": re.escape("HTML (web) page"),
    "AQWM.csv": "only a header, and no data rows",
}


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in CAUSES])
def test_a_vendors_file_needs_no_options(name):
    expected, reading = EXPECTED[name], fm.read_data(PRICE_DIRECTORY / name)
    market = reading.data
    assert market.kind == expected["kind"]
    assert expected["assets"] in ([None] * len(market.assets), list(market.assets))
    empty = sum(why == "No values" for _, why in market.dropped)
    assert len(market.dates) + empty == expected["rows"]
    assert market.frame.isna().sum(axis=None) + empty * len(market.assets) == expected["missing"]
    assert list(market.dates[[0, -1]]) == [pd.Timestamp(expected[k]) for k in ("first", "last")]
    values = market.frame.iloc[:, 0].dropna().iloc[[0, -1]].tolist()
    assert values == pytest.approx([expected["first_value"], expected["last_value"]], rel=1e-12)
    if "high" in market.fields:
        assert not (market.frame > market.fields["high"] * 1.000001).any(axis=None)
        assert not (market.frame < market.fields["low"] * 0.999999).any(axis=None)


@pytest.mark.parametrize("read", [fm.read_data, fm.read_market])
@pytest.mark.parametrize("name", CAUSES)
def test_an_error_names_its_cause(name, read):
    with pytest.raises(fm.InputError, match=CAUSES[name]):
        read(PRICE_DIRECTORY / name)


@pytest.mark.parametrize(
    ("name", "volume"),
    [
        ("Halvard 100 Historical Data.csv", 1.51e6),
        ("Isarwert 40 Historische Daten.csv", 65.82e6),
        ("Quote-Equity-QUVERA-EQ-01-08-2023-to-29-09-2023.csv", 3224526),
        ("KRVUSDT-1d-2025-03.csv", 112595.28571429),
    ],
)
def test_volume_as_vendors_abbreviate_and_group_it(name, volume):
    assert fm.read_market(PRICE_DIRECTORY / name).fields["volume"].iloc[-1, 0] == pytest.approx(
        volume
    )


def test_real_raw_bars_come_out_adjusted_once(real_data):
    raw = pd.read_parquet(real_data("sp500_ohlcv_long.parquet"))
    market = fm.read_market(real_data("sp500_ohlcv_long.parquet"))
    wide = raw.pivot(index="date", columns="ticker")
    later_splits = wide["split_coefficient"].fillna(1)[::-1].cumprod()[::-1].shift(-1).fillna(1)
    scale = wide["adjusted_close"] / wide["close"]
    np.testing.assert_allclose(market.fields["high"], (wide["high"] * scale)[market.assets])
    ratio = market.fields["volume"] / (wide["volume"] * later_splits)
    assert ((ratio - 1).abs() < 1e-9).sum(axis=None) > 0.97 * ratio.count().sum()


def test_real_curves_macro_tables_and_baskets(real_data):
    curve = fm.read_data(real_data("treasury_par_1990_2021.csv")).data
    assert (curve.kind, len(curve.assets), curve.frame["10 Yr"].iloc[-1]) == ("levels", 12, 1.52)
    assert ("4 Mo", "No values") in curve.dropped
    macro = fm.read_data(real_data("fred_md.csv.gz")).data
    assert (macro.kind, macro.frequency, len(macro.assets)) == ("levels", "monthly", 118)
    baskets = fm.read_data(real_data("groceries.basket")).data
    assert (len(baskets), len(baskets.items)) == (9835, 169)
    path = real_data("wholesale_customers.csv")
    pd.testing.assert_frame_equal(fm.read_data(path).data, pd.read_csv(path))
