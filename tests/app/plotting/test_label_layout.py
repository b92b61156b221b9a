import numpy as np
import pytest

from finml_app.plotting.label_layout import layout_leader_labels, separate_positions


@pytest.mark.parametrize("seed", range(5))
def test_separated_positions_respect_the_gap_and_the_bounds(seed):
    positions = separate_positions(
        np.sort(np.random.default_rng(seed).uniform(0, 40, 11)), 2, 0, 40
    )
    assert np.diff(positions).min() >= 2 - 1e-9
    assert positions[0] >= 0 and positions[-1] <= 40 + 1e-9
    assert separate_positions(positions, 2, 0, 40) == pytest.approx(positions)


@pytest.mark.parametrize("spread", [0, 15, 80])
def test_labels_of_crowded_points_do_not_overlap(spread):
    points = np.random.default_rng(0).normal([450, 220], spread, (30, 2))
    centers = layout_leader_labels(points, ["AAPL"] * 30, np.array([600, 450]))
    overlaps = (np.abs(centers[:, None] - centers) < (32, 15)).all(2)
    assert (overlaps == np.eye(30)).all()
