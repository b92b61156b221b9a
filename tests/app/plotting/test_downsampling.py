import numpy as np
import pandas as pd

from finml_app.plotting.downsampling import downsample_min_max, downsample_table


def test_downsampling_keeps_the_extremes_and_the_ends():
    series = pd.Series(np.random.default_rng(0).standard_normal(10_007))
    downsampled = downsample_min_max(series, 200)
    assert len(downsampled) <= 202
    assert {0, 10_006, series.idxmax(), series.idxmin()} <= set(downsampled.index)


def test_downsampled_table_keeps_the_extremes_of_each_column():
    table = pd.DataFrame(np.random.default_rng(0).standard_normal((50_003, 4)))
    downsampled = downsample_table(table)
    assert len(downsampled) <= 1202
    pd.testing.assert_frame_equal(downsampled.agg(["min", "max"]), table.agg(["min", "max"]))
