import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.anomalies import point_in_time
from finml_core.anomalies.time_of_day import estimate_time_of_day_factors

DAYS = pd.bdate_range("2024-01-02", periods=70)
TIMES = pd.DatetimeIndex([d + pd.Timedelta(minutes=570 + 15 * k) for d in DAYS for k in range(26)])
PROFILE = np.r_[5, 2.5, np.ones(23), 2.5]


@pytest.fixture(scope="module")
def intraday():
    returns = np.random.default_rng(0).normal(0, 0.002, (len(TIMES), 6))
    returns *= np.tile(PROFILE, len(DAYS))[:, None]
    returns[50 * 26 + 12, 2] = 0.014  # 7σ at midday, but 1.4σ at the open
    return fm.Market(pd.DataFrame(np.exp(returns.cumsum(0)), TIMES, list("ABCDEF")))


def test_time_of_day_factors_recover_the_profile_from_earlier_days(intraday):
    factors = estimate_time_of_day_factors(intraday, intraday.compute_log_returns().to_numpy())
    np.testing.assert_allclose(factors[-26:].mean(1), PROFILE / PROFILE.mean(), rtol=0.2)
    shorter = intraday.select(end=TIMES[1000])
    earlier = estimate_time_of_day_factors(shorter, shorter.compute_log_returns().to_numpy())
    np.testing.assert_array_equal(earlier, factors[:1001])


@pytest.mark.parametrize("detector", ["unexplained", "zscore", "robust_zscore", "pca", "knn"])
def test_alarms_do_not_cluster_at_the_open_and_close(intraday, detector):
    flags = fm.detect_anomalies(intraday, detector=detector).flags
    by_slot = flags.sum(axis=1).groupby(TIMES.time).sum().to_numpy()
    assert by_slot[PROFILE > 1].sum() < 0.3 * by_slot.sum()  # 3 of 26 bars
    assert flags.iloc[50 * 26 + 12, 2]


def test_turbulence_is_not_higher_at_the_open(intraday):
    turbulence = fm.measure_turbulence(intraday).table["turbulence"]
    assert turbulence.at_time("09:30").median() < 1.5 * turbulence.median()


@pytest.mark.parametrize("detector", ["unexplained", "robust_zscore"])
def test_scores_stay_point_in_time_when_refits_become_rarer(detector, monkeypatch):
    monkeypatch.setattr(point_in_time, "_INTRADAY_REFIT_GROWTH", 0.25)
    times = pd.date_range("2024-01-02", periods=2000, freq="15min")
    returns = pd.DataFrame(np.random.default_rng(0).normal(0, 0.001, (2000, 3)), times)
    full, early = (
        fm.detect_anomalies(fm.Market(frame, "returns"), detector=detector).scores
        for frame in (returns, returns.iloc[:1500])
    )
    assert full.iloc[252:].notna().all(axis=None)
    pd.testing.assert_frame_equal(full.iloc[:1500], early)
