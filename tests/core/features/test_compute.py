import weakref

import bidask
import numpy as np
import pandas as pd
import pytest
from arch import arch_model
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats

import finml_core as fm
from finml_core.features.catalogue import FEATURES
from finml_core.features.cross_section import CROSS_SECTIONAL_TRANSFORMS
from finml_core.features.names import find_missing_requirement
from finml_core.features.own_calendar import OwnCalendar
from finml_core.features.windows import compute_rolling_mean
from tests.helpers import make_prices, make_ragged_market


def compute_feature(market, name, **options):
    return fm.compute_features(market, names=[name], **options)[name]


def make_intraday_market(n_assets=3, days=12, bars=40):
    market = fm.simulate_market(
        n_assets, days * bars, volatility_clustering=False, tail_freedom=None
    )
    minutes = pd.to_timedelta(np.tile(570 + 5 * np.arange(bars), days), "min")
    stamps = pd.bdate_range("2024-01-01", periods=days).repeat(bars) + minutes
    return fm.Market(market.frame.set_axis(stamps))


def test_the_worked_example():
    market = fm.Market(make_prices(A=[100, 102, 99, 101]))
    np.testing.assert_allclose(
        compute_feature(market, "log_return_1")["A"][1:], [0.01980, -0.02985, 0.02000], atol=5e-6
    )
    assert compute_feature(market, "momentum_3_1")["A"].iloc[-1] == pytest.approx(
        -0.01005, abs=5e-6
    )
    assert compute_feature(market, "return_3")["A"].iloc[-1] == pytest.approx(0.01)
    assert compute_feature(market, "reversal_1")["A"].iloc[2] == pytest.approx(0.02985, abs=5e-6)
    assert compute_feature(market, "drawdown")["A"].tolist() == pytest.approx(
        [0, 0, -3 / 102, -1 / 102]
    )


@pytest.mark.parametrize(
    "name", [*FEATURES, *(f"{transform}:volatility" for transform in CROSS_SECTIONAL_TRANSFORMS)]
)
def test_every_feature_is_point_in_time(name):
    market = fm.compute_features(make_ragged_market(4, 560), risk_free=0.02).market
    if find_missing_requirement(FEATURES[name.split(":")[-1]], market):
        market = make_intraday_market()
    audit = fm.audit_feature(lambda data: compute_feature(data, name), market, cuts=2)
    assert audit.passed, str(audit)


def test_without_a_benchmark_the_average_asset_is_point_in_time():
    market = make_ragged_market().replace(benchmark=None)
    assert fm.audit_feature(lambda data: compute_feature(data, "beta_21"), market).passed


@pytest.mark.parametrize(
    "leaky",
    [
        lambda frame: (frame - frame.mean()) / frame.std(),
        lambda frame: frame.rolling(5, center=True).mean(),
        lambda frame: frame.interpolate(),
        lambda frame: frame.rank(pct=True),
        lambda frame: frame.iloc[:, 0].shift(-1),
    ],
)
def test_the_audit_catches_look_ahead(leaky):
    assert "Look-ahead in" in str(fm.audit_feature(leaky))
    assert fm.audit_feature(
        lambda frame: (frame - frame.expanding().mean()) / frame.expanding().std()
    ).passed


@pytest.mark.parametrize("sample", ["us_stocks", "industries", "treasury_yields"])
def test_closes_alone_give_twenty_features_and_bars_give_more(sample):
    market = fm.Market(fm.load_sample(sample).frame.iloc[-500:, :3], fm.SAMPLES[sample].kind)
    features = fm.compute_features(market)
    assert len(features) >= 20
    assert all(frame.notna().any(axis=None) for frame in features.values())
    assert "yang_zhang_21" in fm.compute_features(fm.load_sample("tech_ohlcv"))


def test_iteration_packs_each_input_once_and_retains_nothing(monkeypatch):
    market = fm.simulate_market(3, 300, ohlcv=False)
    features = fm.compute_features(market, names=["return_5", "volatility_21", "rank:skew"])
    expected = {name: features[name] for name in features}
    calendars, pack = [], OwnCalendar.pack

    def record_pack(calendar, frame):
        calendars.append(weakref.ref(calendar))
        return pack(calendar, frame)

    monkeypatch.setattr(OwnCalendar, "pack", record_pack)
    for name, frame in features.items():
        pd.testing.assert_frame_equal(frame, expected[name])
    assert [reference() for reference in calendars] == [None]


def test_default_windows_follow_the_frequency():
    assert {"momentum_12_1", "return_12"} <= set(fm.compute_features(fm.load_sample("industries")))


REFERENCE_FORMULAS = {
    "volatility_21": lambda r, p, b: r[-21:].std(ddof=1) * np.sqrt(252),
    "volatility_ratio_5_21": lambda r, p, b: r[-5:].std(ddof=1) / r[-21:].std(ddof=1),
    "mean_21": lambda r, p, b: r[-21:].mean(),
    "skew_21": lambda r, p, b: stats.skew(r[-21:], bias=False),
    "kurtosis_21": lambda r, p, b: stats.kurtosis(r[-21:], bias=False),
    "autocorrelation_21": lambda r, p, b: np.corrcoef(r[1:], r[:-1])[0, 1],
    "zscore_21": lambda r, p, b: stats.zscore(p[-21:] - p[-1], ddof=1)[-1],
    "beta_21": lambda r, p, b: np.polyfit(b[-21:], r[-21:], 1)[0],
    "excess_return_21": lambda r, p, b: (r - b)[-21:].sum(),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", REFERENCE_FORMULAS)
def test_windows_match_reference_formulas_with_outliers_and_constant_prices(name):
    market = make_ragged_market(2, 260)
    frame = market.frame.copy()
    frame.iloc[60, 0] *= 1e12
    frame.iloc[120:170, 0] = frame.iloc[120, 0]
    frame.iloc[150, 0] *= 1.000001
    frame.iloc[[30, 31, 200], 0] = np.nan
    market = market.replace(frame=frame)
    log_prices = np.log(frame.iloc[:, 0].dropna())
    series = [log_prices.diff(), log_prices, np.log(market.benchmark)[log_prices.index].diff()]
    windows = zip(*(sliding_window_view(values, 22)[1:] for values in series), strict=True)
    expected = [REFERENCE_FORMULAS[name](*window) for window in windows]
    np.testing.assert_allclose(
        compute_feature(market, name).iloc[:, 0][log_prices.index[22:]],
        expected,
        rtol=1e-8,
        atol=1e-9,
    )


@given(st.integers(1, 70), st.integers(1, 60), st.integers(1, 4))
def test_any_window_on_any_shape_agrees_with_pandas(window, rows, columns):
    frame = pd.DataFrame(np.random.default_rng(window).normal(size=(rows, columns)))
    frame = frame.mask(frame > 2.2)
    np.testing.assert_allclose(
        compute_rolling_mean(frame, window), frame.rolling(window).mean(), atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "expected_share"),
    [
        ("volatility", 1),
        ("ewma_volatility", 1),
        ("yang_zhang", 1),
        ("parkinson", 0.8),
        ("garman_klass", 0.8),
        ("rogers_satchell", 0.8),
    ],
)
def test_estimators_recover_the_simulated_variance_of_their_session(name, expected_share):
    market = fm.simulate_market(
        20, 1500, market_volatility=0, n_sectors=0, volatility_clustering=False
    )
    ratio = (compute_feature(market, name) ** 2 / market.truth.volatility**2).mean(axis=None)
    assert ratio == pytest.approx(expected_share, rel=0.03)


@pytest.mark.parametrize("asset", ["AAPL", "JPM", "XOM"])
def test_garch_matches_the_out_of_sample_forecasts_of_arch(asset):
    market = fm.load_sample("us_stocks").select(assets=[asset], start="2005", end="2015")
    percent = 100 * market.compute_log_returns()[asset].dropna()
    actual = compute_feature(market, "garch_volatility_1000")[asset].dropna()
    for end in (1000, 2000):
        fit = arch_model(percent, mean="Zero").fit(last_obs=end, disp="off")
        expected = np.sqrt(fit.forecast(start=end - 1).variance["h.1"][:1000] * 252) / 100
        np.testing.assert_allclose(actual[expected.index], expected, rtol=0.01)


@pytest.mark.parametrize("name", ["momentum_63_5", "volatility_ratio_5_21", "rank:relative_volume"])
def test_selected_rows_equal_those_of_the_whole_frame(name):
    market = fm.simulate_market(5, 400, late_listings=0.4)
    is_gap = np.random.default_rng(0).random(market.frame.shape) < [0, 0, 0.1, 0.3, 0.3]
    features = fm.compute_features(market.replace(frame=market.frame.mask(is_gap)), names=[name])
    for rows in (slice(-3, None), np.arange(200, 390, 7)):
        actual = next(features.iter_frames(rows))
        pd.testing.assert_frame_equal(actual, features[name].iloc[rows], check_freq=False)


def test_on_simulated_data_the_truth_ranks_the_estimators():
    comparison = fm.compare_volatility(
        fm.simulate_market(1, 2000, market_volatility=0, n_sectors=0), "SIM001"
    )
    assert set(comparison.table.index[:2]) == {"GARCH", "EWMA"}
    assert comparison.table.loc["Parkinson", "behind_best"]


def test_realized_volatility_excludes_overnight_returns():
    market = make_intraday_market()
    logs = np.log(market.frame)
    expected = np.sqrt(
        (logs.groupby(logs.index.date).diff() ** 2).groupby(logs.index.date).sum() * 252
    )
    np.testing.assert_allclose(
        compute_feature(market.resample("daily"), "realized_volatility_1"), expected
    )
    np.testing.assert_allclose(
        compute_feature(market, "realized_volatility_40")[79::40], expected[1:]
    )


def test_volume_features_by_hand():
    market = fm.Market(
        make_prices(A=[10, 10, 11, 11]), fields={"volume": make_prices(A=[1e5, 3e5, 4e5, 0])}
    )
    assert compute_feature(market, "relative_volume_2")["A"].iloc[2] == 2
    assert compute_feature(market, "volume_weighted_return_2")["A"].iloc[2] == pytest.approx(
        2 * np.log(1.1)
    )
    assert compute_feature(market, "amihud_2")["A"][2:].tolist() == pytest.approx(
        [0.1 / 4.4 / 2, 0.1 / 4.4]
    )


def test_edge_spread_matches_bidask():
    market = fm.load_sample("tech_ohlcv").select(start="2022-01-01")
    bars = [
        frame.iloc[-63:, 0]
        for frame in (*map(market.fields.get, ("open", "high", "low")), market.frame)
    ]
    assert compute_feature(market, "edge_spread_63").iloc[-1, 0] == pytest.approx(
        bidask.edge(*bars), rel=0.02
    )


def test_comparisons_across_assets_by_hand():
    frame = make_prices(A=[1, 1.1], B=[1, 1.3], C=[1, 1.3], D=[1, 1.7], E=[np.nan, 1])
    market = fm.Market(frame, sectors=dict(zip("ABCDE", "xxyyy", strict=True)))

    def get_last_values(name, **options):
        return compute_feature(market, name, **options).iloc[-1].dropna().tolist()

    assert get_last_values("rank:return_1") == [0.25, 0.625, 0.625, 1]
    assert get_last_values("rank:return_1", assets=["D"]) == [1]
    assert get_last_values("z:return_1") == pytest.approx(stats.zscore([1, 3, 3, 7], ddof=1))
    assert get_last_values("industry:return_1") == pytest.approx([-0.1, 0.1, -0.2, 0.2])
    assert get_last_values("sector_excess_return_1")[0] == pytest.approx(np.log(1.1 / 1.2))
    rates = pd.Series([0.05, 0.5], frame.index)
    assert get_last_values("cash_excess_return_1", risk_free=rates)[0] == pytest.approx(
        np.log(1.1) - np.log(1.05) / 252
    )


def test_latest_omits_delisted_assets_and_matrix_has_every_price():
    market = make_ragged_market(4, 100)
    frame = market.frame.copy()
    frame.iloc[50:, 0] = np.nan
    features = fm.compute_features(market.replace(frame=frame), names=["return_5"])
    assert list(features.latest().index) == list(market.assets[1:])
    assert len(features.matrix()) == frame.count().sum()
    pd.testing.assert_series_equal(
        features.matrix()["return_5"].dropna(),
        features["return_5"].stack().dropna(),
        check_names=False,
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("parkinson", "high and low"),
        ("momentum_5_5", "less than"),
        ("rank:return", "more than one"),
        ("magic", "no feature"),
    ],
)
def test_invalid_name_error_states_the_requirement(name, message):
    with pytest.raises(fm.InputError, match=message):
        fm.compute_features(fm.Market(make_prices(A=[1, 2, 3])), names=[name])


def test_start_warms_up_on_earlier_rows():
    market = fm.simulate_market(5, 400, n_sectors=2, late_listings=0.4, characteristic_premium=0)
    delisted = market.frame.copy()
    delisted.iloc[300:, 0] = np.nan
    market, names = (
        market.replace(frame=delisted),
        ["return_63", "industry:beta_63", "rank:planted"],
    )
    whole = fm.compute_features(market, names=names)
    features = fm.compute_features(market, names=names, start=market.dates[320])
    assert features.market.frame.shape == (80, 4)
    for name, frame in features.items():
        pd.testing.assert_frame_equal(frame, whole[name].iloc[320:, 1:], check_freq=False)
