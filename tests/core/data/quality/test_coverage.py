import numpy as np
import pandas as pd

import finml_core as fm


def test_coverage_counts_gaps_but_not_late_listings():
    frame = pd.DataFrame(1.0, pd.bdate_range("2024-01-01", periods=100), ["late", "gappy"])
    frame.iloc[:40, 0] = frame.iloc[50:58, 1] = np.nan
    coverage = fm.map_coverage(fm.Market(frame), stretches=10)
    assert (coverage.missing, coverage.late_assets) == (8 / 160, ("late",))
    assert coverage.shares["gappy"].iloc[4:7].tolist() == [1, 0.2, 1]
