import numpy as np
import pytest

import finml_core as fm
from finml_core.data.asset_names import is_cash_name


@pytest.fixture(scope="module")
def frame(stocks):
    return stocks.frame.loc["2020":, ["AAPL", "KO"]]


def test_cash_labels():
    assert all(map(is_cash_name, ["cash", "$CASH", "Cash & Equivalents", "CASH_USD", "Liquidités"]))
    assert not any(map(is_cash_name, ["Bitcoin Cash", "Cash America", "USD", "", 3]))


@pytest.mark.parametrize(
    ("name", "has_column"), [("Deposit", True), ("CASH", True), ("Cash", False)]
)
def test_cash_scales_risk_and_beta(frame, name, has_column):
    market = fm.Market(frame.assign(**{name: 1.0}) if has_column else frame, benchmark="AAPL")
    risk = fm.decompose_risk(market).with_weights({"AAPL": 0.6, name: 0.4})
    volatility = frame.AAPL.pct_change().std() * 252**0.5
    split = fm.split_portfolio(risk)
    assert risk.cash_weight == 0.4
    np.testing.assert_allclose(
        [risk.annual_volatility, split.beta, split.tracking_error],
        [0.6 * volatility, 0.6, 0.4 * volatility],
    )
    assert fm.split_portfolio(risk, benchmark={name: 1}).tracking_error == pytest.approx(
        0.6 * volatility
    )


def test_one_stock_and_cash(frame):
    risk = fm.decompose_risk(fm.Market(frame[["KO"]].assign(CASH=1.0)), [0.5, 0.5])
    assert risk.contributions.sum() == pytest.approx(0.25 * frame.KO.pct_change().var())
    assert risk.n_signal == 0


def test_all_cash_has_no_risk(frame):
    risk = fm.decompose_risk(fm.Market(frame), {"cash": 1})
    assert (risk.annual_volatility, fm.split_portfolio(risk).total.effective_bets) == (0, 0)
    assert (fm.roll_risk(risk).annual_volatility == 0).all()


def test_a_non_constant_column_named_cash_is_a_stock(frame):
    risk = fm.decompose_risk(fm.Market(frame.rename(columns={"KO": "CASH"})), {"cash": 1})
    assert risk.contributions.sum() == pytest.approx(frame.KO.pct_change().var())


def test_every_partly_estimated_asset_is_named():
    market = fm.simulate_market(40, 300, late_listings=0.5, ohlcv=False)
    risk, late = fm.decompose_risk(market), market.assets[market.frame.iloc[0].isna()]
    note = next(note for note in risk.notes if "partly estimated" in note)
    assert set(risk.partly_estimated.index) == set(late) == {a for a in market.assets if a in note}
