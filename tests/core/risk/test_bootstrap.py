import numpy as np
import pytest

import finml_core as fm
from finml_core.risk.bootstrap import bootstrap_risk
from finml_core.risk.covariance import ESTIMATORS
from tests.factor_markets import (
    make_market,
)


def test_bands_match_the_asymptotic_errors_of_anderson():
    variances, length = np.array([9.0, 4.0, 1.0]), 4000
    values = np.random.default_rng(0).standard_normal((length, 3)) * np.sqrt(variances)
    bands = bootstrap_risk(fm.decompose_risk(make_market(values)))
    share_error = np.sqrt(2 / length * 9**2 * (5**2 + 4**2 + 1**2)) / 14**2
    loading_error = np.sqrt(9 * 4 / length) / (9 - 4)
    first = bands.shares.loc["PC1"]
    assert first["high"] - first["share"] == pytest.approx(1.96 * share_error, rel=0.2)
    assert bands.margins.iloc[1, 0] == pytest.approx(1.96 * loading_error, rel=0.2)


@pytest.mark.parametrize("estimator", list(ESTIMATORS))
def test_bands_are_finite_and_widest_for_a_short_history(estimator):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((120, 5)) + 2 * rng.standard_normal((120, 1))
    values[:-6, 0] = np.nan
    risk = fm.decompose_risk(make_market(values), matrix="correlation", estimator=estimator)
    margins = bootstrap_risk(risk).margins["PC1"]
    assert margins.notna().all()
    assert margins.idxmax() == "0"


def test_too_few_dates_raise_an_error():
    risk = fm.decompose_risk(make_market(np.random.default_rng(0).standard_normal((10, 3))))
    with pytest.raises(fm.InputError, match="at least 20 returns"):
        bootstrap_risk(risk)
