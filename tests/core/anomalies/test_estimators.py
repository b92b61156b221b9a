import numpy as np
import pytest
from scipy import stats
from sklearn.cluster import DBSCAN
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from finml_core.anomalies.estimators import ESTIMATORS, average_scores, fit_pca_residuals

TRAIN, NEW = np.random.default_rng(0).normal(size=(2, 400, 3))


@pytest.mark.parametrize("width", [3, 12])
def test_lof_matches_scikit_learn(width):
    train, new = np.random.default_rng(1).normal(size=(2, 300, width))
    reference, score = LocalOutlierFactor(10, novelty=True).fit(train), ESTIMATORS["lof"](train, 0)
    assert score(new) == pytest.approx(-reference.score_samples(new))
    assert score(train) == pytest.approx(-reference.negative_outlier_factor_)


def test_dbscan_scores_above_one_are_its_noise():
    radius = np.sort(np.linalg.norm(TRAIN - TRAIN[:, None], axis=2))[:, 10]
    noise = DBSCAN(np.quantile(radius, 0.9), min_samples=11).fit(TRAIN).labels_ < 0
    assert noise.any()
    assert ((ESTIMATORS["dbscan"](TRAIN, 0)(TRAIN) > 1) == noise).all()


def test_forest_and_svm_match_scikit_learn():
    forest = -IsolationForest(n_estimators=200, random_state=0).fit(TRAIN).score_samples(NEW)
    assert abs(ESTIMATORS["isolation_forest"](TRAIN, 0, trees=300)(NEW) - forest).mean() < 0.012
    svm = OneClassSVM(gamma=0.25 / TRAIN.var(0).sum(), nu=0.1).fit(TRAIN)
    assert ESTIMATORS["one_class_svm"](TRAIN, 0)(NEW) == pytest.approx(
        -np.log(svm.score_samples(NEW))
    )


def test_one_column_rules_match_their_formulas():
    column = TRAIN[:, :1]
    fence = np.quantile(column, 0.75) + 1.5 * stats.iqr(column)
    assert ESTIMATORS["iqr"](column, 0)(np.array([[fence]])) == pytest.approx(2 * 1.349)
    robust = abs(column - np.median(column)) / stats.median_abs_deviation(column, scale="normal")
    assert ESTIMATORS["robust_zscore"](column, 0)(column) == pytest.approx(robust[:, 0], rel=1e-4)


def test_pca_matches_scikit_learn_and_a_gap_is_no_shock():
    train = TRAIN[:, :1] * [1, 2, 3, 4] + 0.01 * np.random.default_rng(2).normal(size=(400, 4))
    reference, residuals = PCA(1).fit(train), fit_pca_residuals(train, 0, 1)
    assert residuals(train) == pytest.approx(
        train - reference.inverse_transform(reference.transform(train))
    )
    assert np.nanmax(abs(residuals(np.array([[2, 4, 6, np.nan]])))) < 0.05


@pytest.mark.parametrize("detector", ESTIMATORS)
def test_scores_keep_growing_outside_the_range(detector):
    distant_rows = np.array([10.0, 100, 1e4])[:, None] * [1, 0.5, -1]
    assert (np.diff(ESTIMATORS[detector](TRAIN, 0)(distant_rows)) > 0).all()


def test_consensus_averages_the_members_that_have_a_score():
    members = np.array([[1, np.nan, np.nan], [3, 4, np.nan]])
    np.testing.assert_array_equal(average_scores(members), [2, 4, np.nan])
