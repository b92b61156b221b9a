import numpy as np
import pytest

import finml_core as fm
from finml_core.risk import significance
from finml_core.risk.significance import MarchenkoPastur, check_components
from tests.factor_markets import (
    NOISES,
    count_factors,
    make_betas,
    make_market,
    simulate_factor_market,
)


def test_marchenko_pastur_edge_and_moments():
    distribution = MarchenkoPastur(406, 1309)
    density = distribution.compute_density(2000)
    assert distribution.edges[1] == pytest.approx(2.4240, abs=5e-5)
    moments = [np.trapezoid(density * density.index**k, density.index) for k in range(3)]
    assert moments == pytest.approx([1, 1, 1 + 406 / 1309], abs=1e-3)


def test_eigenvalues_are_those_of_the_correlation_matrix():
    market = simulate_factor_market(
        "t3", 300, make_betas(12, 1, np.random.default_rng(0)), np.random.default_rng(1)
    )
    check, expected = check_components(market), np.linalg.eigvalsh(market.frame.corr())[::-1]
    assert check.eigenvalues.to_numpy() == pytest.approx(expected, abs=1e-5)
    assert check.null_spectrum.n_periods == pytest.approx(300)
    assert check.residual_null_spectrum.variance == pytest.approx(expected[1:].mean(), abs=1e-5)


@pytest.mark.parametrize("kind", NOISES)
def test_independent_series_have_few_false_positives(kind):
    counts = np.r_[count_factors(kind, 10, 200, 0, 12), count_factors(kind, 50, 30, 0, 8)]
    assert np.sum(counts > 0) <= 4


@pytest.mark.parametrize("kind", ["gaussian", "t3", "late_listings"])
@pytest.mark.parametrize(("width", "rank"), [(8, 1), (24, 3), (100, 10)])
def test_weak_factors_are_counted_beside_a_strong_market(kind, width, rank):
    assert np.median(count_factors(kind, width, 1000, rank, 3)) == rank


def test_a_yield_curve_has_level_slope_and_curvature():
    assert check_components(fm.load_sample("treasury_yields")).n_signal == 3


@pytest.mark.parametrize("width", [2, 3, 30])
def test_copies_of_one_series_are_one_factor(width):
    series = np.random.default_rng(0).standard_normal((200, 1))
    assert check_components(make_market(series.repeat(width, axis=1))).n_signal == 1


def test_a_large_market_is_subsampled_with_a_note(monkeypatch):
    monkeypatch.setattr(significance, "_MAX_ASSETS", 30)
    monkeypatch.setattr(significance, "_MAX_VALUES", 9000)
    rng = np.random.default_rng(0)
    check = check_components(simulate_factor_market("gaussian", 400, make_betas(60, 1, rng), rng))
    assert check.n_signal == 1
    assert "30 of the 60 assets" in check.notes[0]
    assert "300 of the 400 dates" in check.notes[0]


@pytest.mark.parametrize("rank", [0, 3])
def test_the_screen_of_a_large_panel_keeps_the_count(monkeypatch, rank):
    monkeypatch.setattr("finml_core.risk.sign_flips._MIN_LARGE_VALUES", 1000)
    assert np.median(count_factors("late_listings", 40, 1000, rank, 3)) == rank
