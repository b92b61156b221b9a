import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import finml_core as fm
from tests.anomaly_data import make_random_walk


@pytest.mark.parametrize("digits", [0, 6])
def test_label_scores_match_scikit_learn_with_ties_and_gaps(digits):
    rng = np.random.default_rng(3)
    labels = pd.Series(rng.random(900) < 0.1)
    scores = (labels + rng.normal(size=900)).round(digits)
    result = fm.score_against_labels(scores.mask(scores.index < 50), labels[:800][::-1], 1)
    y, s = labels[50:800], scores[50:800]
    assert result.auc == pytest.approx(metrics.roc_auc_score(y, s))
    assert np.trapezoid(*result.roc.to_numpy().T[::-1]) == pytest.approx(result.auc)
    assert result.average_precision == pytest.approx(metrics.average_precision_score(y, s))
    assert result.precision == pytest.approx(metrics.precision_score(y, s > 1))
    assert result.recall == pytest.approx(metrics.recall_score(y, s > 1))
    if digits:
        test = stats.mannwhitneyu(s[y], s[~y], alternative="greater", use_continuity=False)
        assert np.log(result.p_value) == pytest.approx(np.log(test.pvalue))


@pytest.mark.parametrize("labels", [[1, 1], [0, 2], ["a", "b"]])
def test_invalid_labels_raise_errors(labels):
    with pytest.raises(fm.InputError):
        fm.score_against_labels(pd.Series([1.0, 2.0]), pd.Series(labels), 1)


@pytest.mark.parametrize("kind", ["prices", "returns", "levels"])
def test_planted_shocks_change_only_their_own_moves_by_the_stated_size(kind):
    market = fm.Market(
        make_random_walk().returns() if kind == "returns" else make_random_walk().frame, kind
    )
    planted = fm.plant_shocks(market, size=4, rate=0.01)
    change = (planted.market.compute_log_returns() - market.compute_log_returns()).abs().fillna(0)
    expected = (4 * market.compute_log_returns().rolling(63).std().shift()).where(planted.shocks, 0)
    assert planted.shocks.sum(axis=None) == 14
    np.testing.assert_allclose(change, expected, atol=1e-9)
