import numpy as np
import pytest
from scipy.stats import norm

from finml_core.labs.spurious import search_predictors, surviving_funds, unrelated_walks


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_rejection_rate_on_prices_grows_with_length(seed):
    short, long = (unrelated_walks(days=days, seed=seed) for days in (50, 1000))
    # Yule's nonsense correlation has a standard deviation of about 0.49 at any length.
    for walks, days in ((short, 50), (long, 1000)):
        assert walks.correlations["prices"].std() == pytest.approx(0.49, abs=0.04)
        assert walks.correlations["returns"].std() == pytest.approx(days**-0.5, rel=0.12)
        assert walks.rejection_rate["returns"] == pytest.approx(0.05, abs=0.03)
    assert 0.6 < short.rejection_rate["prices"] < long.rejection_rate["prices"]
    plotted_correlation = np.log(long.top_pair_prices).corr().loc["A", "B"]
    assert plotted_correlation == pytest.approx(long.correlations["prices"].max(), abs=1e-4)


def test_the_best_predictor_is_the_maximum_of_noise():
    searches = [search_predictors(seed=seed) for seed in range(1, 13)]
    in_sample, out_of_sample = np.mean(
        [search.sharpe.loc[search.best] for search in searches], axis=0
    )
    # The largest of 1,000 standard normals averages 3.24, and two years divide it by √2.
    assert in_sample == pytest.approx(3.24 / np.sqrt(2), abs=0.2)
    assert abs(out_of_sample) < 0.5
    assert max(search.p_value for search in searches) < 0.01
    assert np.mean([search.adjusted_p_value for search in searches]) == pytest.approx(0.5, abs=0.22)


@pytest.mark.parametrize(("loss", "seed"), [(20, 1), (20, 2), (50, 3)])
def test_survivors_gain_while_all_funds_do_not(loss, seed):
    funds = surviving_funds(loss=loss, seed=seed)
    # First passage of Brownian motion, with the barrier moved for monthly checks.
    barrier = np.log(1 - loss / 100) - 0.5826 * 0.2 / np.sqrt(12)
    drift, volatility = -0.2, 0.2 * np.sqrt(10)
    crossed = np.exp(-barrier) * norm.cdf((barrier + drift) / volatility)
    share = norm.cdf((drift - barrier) / volatility) - crossed
    assert funds.survived.mean() == pytest.approx(share, abs=0.03)
    assert funds.gain["survivors"].t > 5
    # Optional stopping leaves a martingale's expected gain at zero.
    assert abs(funds.gain["all"].t) < 3
