import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.risk.covariance import ESTIMATORS
from finml_core.risk.portfolio import BENCHMARK_RESIDUAL

RNG = np.random.default_rng(0)
NAMES = ["A", "B", "C", "D", "7203", "F"]
DATES = pd.bdate_range("2015-01-01", periods=1500)
RETURNS = pd.DataFrame(
    0.01 * (RNG.normal(size=(1500, 1)) + RNG.normal(size=(1500, 6)) * np.linspace(0.6, 1.5, 6)),
    DATES,
    NAMES,
)
INDEX = (RETURNS.mean(axis=1) + 0.003 * RNG.normal(size=1500)).rename("Index")
SECTORS = dict(zip(NAMES, "xxyyzz", strict=True))
NEUTRAL = [0.5, -0.2, 0.3, -0.4, 0.1, -0.3]


def decompose_returns(weights=None, frame=RETURNS, benchmark=INDEX, **options):
    market = fm.Market(frame, "returns", sectors=SECTORS, benchmark=benchmark)
    return fm.decompose_risk(market, weights, **options)


@pytest.mark.parametrize(
    ("parts", "bets"), [([2, 2, 2, 0], 3), ([5, 0], 1), ([2, 1, 1], 2**1.5), ([0, 0], 0)]
)
def test_effective_bets(parts, bets):
    assert fm.effective_bets(pd.Series(parts)) == pytest.approx(bets)


@pytest.mark.parametrize("matrix", ["covariance", "correlation"])
@pytest.mark.parametrize("benchmark", [INDEX, "B"], ids=["outside", "asset"])
def test_risk_is_that_of_the_portfolios_own_returns(matrix, benchmark):
    risk = decompose_returns(NEUTRAL, benchmark=benchmark, matrix=matrix)
    split, portfolio_returns, index = (
        fm.split_portfolio(risk),
        RETURNS @ NEUTRAL,
        risk.market.benchmark,
    )
    periods_per_year = risk.market.periods_per_year
    assert split.total.variance == pytest.approx(portfolio_returns.var())
    assert split.tracking_error == pytest.approx(
        (portfolio_returns - index).std() * periods_per_year**0.5
    )
    assert split.beta == pytest.approx(portfolio_returns.cov(index) / index.var())
    assert split.total.by_name["B"] == pytest.approx(-0.2 * RETURNS["B"].cov(portfolio_returns))
    factor = RETURNS / risk.scale @ risk.loadings["PC2"]
    assert split.total.stress["PC2"] == pytest.approx(
        3 * portfolio_returns.cov(factor) / factor.std()
    )


@pytest.mark.parametrize("estimator", list(ESTIMATORS))
def test_every_split_sums_to_the_total_with_gaps(estimator):
    frame = RETURNS.mask(np.random.default_rng(1).random(RETURNS.shape) < 0.05)
    frame.iloc[:1250, 2] = np.nan
    split = fm.split_portfolio(
        decompose_returns(NEUTRAL, frame, INDEX.iloc[700:], estimator=estimator)
    )
    for part in (split.total, split.active):
        assert part.by_component.min() >= 0
        for by in ("component", "sector", "name"):
            assert part.table(by)["variance"].sum() == pytest.approx(part.variance, rel=1e-9)
            assert part.table(by)["volatility"].sum() == pytest.approx(part.annual_volatility)
    assert split.active.by_name[BENCHMARK_RESIDUAL] > 0


@pytest.mark.parametrize("estimator", list(ESTIMATORS))
def test_an_exact_tracker_has_no_error(estimator):
    split = fm.split_portfolio(
        decompose_returns(benchmark=RETURNS.mean(axis=1), estimator=estimator)
    )
    assert split.tracking_error < 0.01 * split.total.annual_volatility
    assert split.beta == pytest.approx(1, abs=1e-3)


def test_gaps_in_a_benchmarks_prices_add_no_risk():
    prices = (1 + INDEX).cumprod().mask(np.random.default_rng(2).random(1500) < 0.2)
    market = fm.Market((1 + RETURNS).cumprod(), benchmark=prices)
    replica = fm.replicate_benchmark(fm.decompose_risk(market))
    assert replica.residual_variance**0.5 == pytest.approx(0.003, rel=0.1)
    np.testing.assert_allclose(replica.weights, 1 / 6, atol=0.04)


def test_benchmark_weights_and_unusable_benchmarks():
    split = fm.split_portfolio(decompose_returns({"A": 1}), benchmark={"B": 1})
    assert split.active.variance == pytest.approx((RETURNS["A"] - RETURNS["B"]).var())
    assert (
        not fm.split_portfolio(decompose_returns(), benchmark="equal").active.table().any(axis=None)
    )
    short = fm.split_portfolio(decompose_returns(benchmark=INDEX.iloc[:6]))
    assert short.active is None
    assert "shares 6 returns" in short.notes[0]


def test_weight_labels_are_matched_to_asset_names():
    assert list(decompose_returns({" a": 2, 7203: -1}).weights) == [2, 0, 0, 0, -1, 0]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"A": np.nan}, r"A \(nan\)"),
        ({"A": np.inf}, r"A \(inf\)"),
        ({"A": "5%"}, "5%"),
        ({"A": 1, "a": 1}, "repeat A"),
        ({"A": 0}, "Every weight is zero"),
        ({}, "Every weight is zero"),
        ({"Z": 1}, "name Z"),
        ([1, 2], "2 weights for 6 assets"),
        (np.ones((6, 1)), "flat list"),
        ({"F": 1}, "holds F"),
    ],
)
def test_invalid_weights_raise_errors(weights, message):
    with pytest.raises(fm.InputError, match=message):
        decompose_returns(weights, RETURNS.assign(F=RETURNS["F"].iloc[-2:]))


def test_ranked_contributions_list_only_the_holdings(stocks):
    market, weights = stocks.select(start="2020-01-01"), pd.Series({"KO": 0.4, "AAPL": 0.6})
    split = fm.split_portfolio(fm.decompose_risk(market, weights.to_dict())).total
    variances = weights * (market.returns()[weights.index].cov() @ weights)
    table = split.rank_contributions()
    assert table["weight"].to_dict() == {"AAPL": 0.6, "KO": 0.4}
    assert table["share"].tolist() == pytest.approx((variances / variances.sum())[::-1].tolist())
