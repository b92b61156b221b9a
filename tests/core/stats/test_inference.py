import numpy as np
import pandas as pd
from scipy import signal
from statsmodels.stats.multitest import multipletests

from finml_core.stats.inference import adjust_pvalues_holm, estimate_mean_har


def test_mean_test_holds_its_level_on_overlapping_sums():
    noise = np.random.default_rng(0).standard_normal((600, 1020))
    sums = signal.lfilter(np.ones(21), 1, noise)[:, 20:]
    rejected = np.mean([estimate_mean_har(row, overlap=21).p_value <= 0.05 for row in sums])
    assert 0.025 < rejected < 0.08


def test_holm_equals_statsmodels():
    p = pd.Series([0.04, 0.001, 0.3, 0.012, 0.9])
    np.testing.assert_allclose(adjust_pvalues_holm(p), multipletests(p, method="holm")[1])
