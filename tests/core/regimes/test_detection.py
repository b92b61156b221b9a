import warnings

import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import finml_core as fm
from finml_core.regimes.methods import REGIME_METHODS
from tests.regime_data import compute_balanced_error, simulate_constant_market, simulate_regimes

THREE_REGIMES = {
    "market_volatility": (0.006, 0.012, 0.024),
    "specific_volatility": (0.01, 0.014, 0.02),
    "exit_rates": (0.006, 0.01, 0.015),
}


def assert_same_online_values(first, second, end):
    for name in ("labels", "n_regimes", "names", "probability", "volatility"):
        expected = getattr(first, name).loc[:end]
        assert len(expected)
        pd.testing.assert_series_equal(getattr(second, name).loc[:end], expected, rtol=1e-9)


def test_markov_switching_reproduces_statsmodels():
    market = fm.load_sample("industries").select(assets=["MktRF"])
    regimes = fm.detect_regimes(market, 2, method="markov_switching")
    # statsmodels 0.15 on 100 × MktRF gives variances of 9.70 and 33.47, and −2299.77.
    np.testing.assert_allclose(1e4 * regimes.parameters["variance"], [9.70, 33.47], atol=0.006)
    log_likelihood = regimes.log_likelihood - len(market.dates) * np.log(100)
    assert log_likelihood == pytest.approx(-2299.77, abs=0.005)

    model = MarkovRegression(market.frame["MktRF"].to_numpy(), 2, switching_variance=True)
    parameters = [*regimes.transition_matrix[0], *regimes.parameters.to_numpy().T.ravel()]
    expected = model.smooth(np.array(parameters))
    np.testing.assert_allclose(regimes.probabilities, expected.smoothed_marginal_probabilities)
    np.testing.assert_allclose(regimes.expected_durations, expected.expected_durations)


def test_planted_regimes_and_their_parameters_are_recovered():
    market, states = simulate_regimes(100)
    regimes = fm.detect_regimes(market)
    assert regimes.names == ("Calm", "Turbulent")
    assert compute_balanced_error(regimes.labels, states) < 0.03
    assert compute_balanced_error(regimes.online_labels, states) < 0.08
    assert regimes.online_labels.index[0] == market.dates[504]
    observed = pd.crosstab(states.to_numpy()[:-1], states.to_numpy()[1:], normalize="index")
    np.testing.assert_allclose(regimes.transition_matrix, observed, atol=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "max_ratio"), [({}, 0.5), ({"specific_volatility": (0.012, 0.012)}, 1.1)]
)
def test_real_time_labels_compare_well_with_statsmodels(options, max_ratio):
    errors = []
    for seed in range(100, 105):
        market, states = simulate_regimes(seed, **options)
        labels = fm.detect_regimes(market).online_labels
        index = 100 * market.frame.mean(axis=1).to_numpy()
        with warnings.catch_warnings(action="ignore"):
            peer = MarkovRegression(index, 2, switching_variance=True).fit()
        turbulent = peer.filtered_marginal_probabilities[:, np.argmax(peer.params[-2:])]
        peer_labels = pd.Series(turbulent > 0.5, market.dates, dtype=int)[labels.index]
        errors.append([compute_balanced_error(x, states) for x in (labels, peer_labels)])
    error, peer_error = np.mean(errors, axis=0)
    assert error <= max_ratio * peer_error


def test_three_planted_regimes_are_counted_and_ordered():
    market, states = simulate_regimes(100, **THREE_REGIMES)
    regimes = fm.detect_regimes(market)
    assert regimes.names == ("Calm", "Normal", "Turbulent")
    assert compute_balanced_error(regimes.labels, states) < 0.05


def test_a_history_with_one_regime_is_calm_in_real_time():
    labels = fm.track_regimes(simulate_constant_market(100, day_count=1000)).labels
    assert labels.mean() < 0.02


@pytest.mark.parametrize("method", REGIME_METHODS)
def test_real_time_values_ignore_later_rows(method):
    frame = simulate_regimes(101, day_count=900, asset_count=6, exit_rates=(0.02, 0.02))[0].frame
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    frame.iloc[:650, 0] = frame.iloc[690:760, 1] = np.nan
    altered = frame.copy()
    altered.iloc[700:] *= 3
    full, *others = (
        fm.detect_regimes(fm.Market(values, "returns"), method=method).online
        for values in (frame, frame.iloc[:700], altered)
    )
    for other in others:
        assert_same_online_values(full, other, frame.index[699])


def test_real_time_number_of_regimes_ignores_a_later_regime():
    frame = simulate_regimes(102, day_count=1500, exit_rates=(0.02, 0.02))[0].frame.copy()
    frame.iloc[800:] *= 2
    full, early = (fm.detect_regimes(fm.Market(x, "returns")) for x in (frame, frame.iloc[:800]))
    assert full.online.n_regimes.iloc[-1] > early.n_regimes == 2
    assert_same_online_values(early.online, full.online, frame.index[799])


def test_real_time_values_of_levels_ignore_later_rows():
    market = fm.load_sample("us_macro")
    early, full = (fm.track_regimes(data, None) for data in (market.select(end="1985"), market))
    assert_same_online_values(early, full, "1985")


@pytest.mark.slow
@pytest.mark.parametrize("n_regimes", [None, 2])
@pytest.mark.parametrize("source", ["us_stocks", "sp500_prices.parquet"])
def test_crises_are_turbulent_in_real_time(real_data, source, n_regimes):
    if source == "us_stocks":
        market = fm.load_sample(source).select(start="2005")
    else:
        market = fm.read_market(real_data(source))
    is_turbulent = fm.track_regimes(market, n_regimes).names == "Turbulent"
    assert is_turbulent["2008-10":"2008-11"].all()
    assert is_turbulent["2020-03-15":"2020-04-15"].all()
    assert is_turbulent["2017"].mean() < 0.02


@pytest.mark.slow
def test_macro_table_is_turbulent_in_deep_recessions(real_data):
    names = fm.track_regimes(fm.read_market(real_data("fred_md.csv.gz"))).names
    assert names[["1974-12-01", "2008-12-01", "2020-04-01"]].tolist() == ["Turbulent"] * 3
    assert (names["1995":"1997"] == "Calm").mean() > 0.8


def test_bull_and_bear_markets_run_from_peak_to_trough():
    prices = [100] + [101, 100] * 260 + [110, 100, 89, 87, 80, 90, 95, 97, 120]
    market = fm.Market(pd.Series(prices, pd.bdate_range("2020", periods=len(prices))))
    regimes = fm.detect_regimes(market, method="bull_bear")
    # 87 is the first price 20% below the peak of 110, and 97 the first 20% above the trough of 80.
    assert regimes.labels.iloc[-9:].tolist() == [0, 1, 1, 1, 1, 0, 0, 0, 0]
    assert regimes.online_labels.iloc[-9:].tolist() == [0, 0, 0, 1, 1, 1, 1, 0, 0]
    changes = fm.measure_regime_delays(regimes).changes
    assert changes["to"].tolist() == ["Bear", "Bull"]
    assert changes["delay"].tolist() == [2, 2]
    assert changes["seen"].tolist() == market.dates[[-6, -2]].tolist()


def test_rows_before_start_warm_up_the_real_time_labels():
    market = simulate_regimes(100, day_count=700)[0]
    full, late = (fm.detect_regimes(market, 2, start=start) for start in (None, market.dates[600]))
    assert late.labels.index.equals(market.dates[600:])
    pd.testing.assert_series_equal(late.online_labels, full.online_labels.iloc[-100:])


def test_short_data_has_whole_period_labels_only():
    regimes = fm.detect_regimes(simulate_constant_market(0, day_count=100))
    assert (len(regimes.labels), len(regimes.online_labels)) == (100, 0)
    assert "Real-time labels need more than 504 days of returns." in regimes.notes
    with pytest.raises(fm.InputError, match="start after 504 days"):
        fm.measure_regime_delays(regimes)


@pytest.mark.parametrize(
    ("make_data", "options", "message"),
    [
        (lambda frame: frame, {}, "needs a Market"),
        (lambda frame: fm.Market(frame.iloc[:10], "returns"), {}, "at least 30 days"),
        (lambda frame: fm.Market(frame * 0 + 5), {}, "returns that vary"),
        (lambda frame: fm.Market(frame, "returns"), {"n_regimes": 9}, "from 2 to 5"),
        (lambda frame: fm.Market(frame, "returns"), {"start": "soon"}, "Give a date"),
        (lambda frame: fm.Market(frame, "returns"), {"window": 5}, "takes no options"),
        (lambda frame: fm.Market(frame, "levels"), {"method": "bull_bear"}, "holds levels"),
    ],
)
def test_invalid_input_names_its_cause(make_data, options, message):
    frame = simulate_constant_market(0, day_count=100).frame
    with pytest.raises(fm.InputError, match=message):
        fm.detect_regimes(make_data(frame), **options)


def test_sampling_a_long_history_keeps_the_fit_and_stays_point_in_time(monkeypatch):
    market, states = simulate_regimes(100)
    expected = fm.detect_regimes(market, 2)
    monkeypatch.setattr("finml_core.regimes.detection._MAX_SELECTION_ROWS", 1500)
    monkeypatch.setattr("finml_core.regimes.online._MAX_TRAINING_ROWS", 1000)
    regimes = fm.detect_regimes(market)
    assert any("chosen on 1,500 of 2,500 dates" in note for note in regimes.notes)
    np.testing.assert_allclose(regimes.expected_durations, expected.expected_durations)
    np.testing.assert_allclose(regimes.parameters, expected.parameters)
    assert compute_balanced_error(regimes.labels, states) < 0.03
    end = market.dates[1700]
    assert_same_online_values(fm.track_regimes(market.select(end=end)), regimes.online, end)
