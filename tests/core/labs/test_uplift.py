import numpy as np
import pandas as pd
import pytest

from finml_core.errors import InputError
from finml_core.labs.uplift import LEARNERS, estimate_offer_effects, simulate_offer, study_offer

# The mean of 400 / (1 + exp((s - 650) / 40)) over 500 to 850, by integration.
AVERAGE_EFFECT = 400 * 40 / 350 * (np.log1p(np.exp(3.75)) - np.log1p(np.exp(-5)))


def test_learners_recover_a_known_effect_under_selection():
    rng = np.random.default_rng(0)
    score = rng.uniform(500, 850, 20_000)
    offer = rng.random(len(score)) < (score - 400) / 600
    spending = 3 * score + offer * (score - 600)
    effects = estimate_offer_effects(
        pd.DataFrame({"score": score, "offer": offer, "spending": spending})
    )
    for name in LEARNERS:
        assert (effects[name] - (effects.index - 600)).abs().mean() < 5


def test_the_share_offered_is_exact():
    assert simulate_offer(offered=4, selectivity=3)["offer"].sum() == 80
    with pytest.raises(InputError, match="offered"):
        study_offer(offered=0)


def test_a_random_trial_makes_the_naive_gap_unbiased():
    trials = [simulate_offer(selectivity=0, offered=50, seed=seed) for seed in range(25)]
    gaps = [estimate_offer_effects(trial)["Naive"].iloc[0] for trial in trials]
    assert np.mean(gaps) == pytest.approx(AVERAGE_EFFECT, abs=15)


@pytest.mark.parametrize("seed", range(3))
def test_conclusions_hold_across_seeds(seed):
    study, learners = study_offer(seed=seed), list(LEARNERS)
    assert study.effects["Truth"].mean() == pytest.approx(AVERAGE_EFFECT, abs=1)
    assert study.effects["Naive"].iloc[0] > 2 * AVERAGE_EFFECT
    assert (study.gains["Predicted spending"] < study.gains["Random"]).all()
    assert (study.gains[learners].mean() > 0.9 * study.gains["Truth"].mean()).all()
    selective = study_offer(selectivity=3, seed=seed).errors.mean()
    assert selective["T-learner"] > selective["X-learner"] > 1.5 * study.errors["X-learner"].mean()
    confounded = study_offer(hidden=True, seed=seed).effects[learners].mean()
    assert (confounded > AVERAGE_EFFECT + 100).all()
