import numpy as np
import pytest
from arch.bootstrap import MCS

from finml_core.models.significance import compute_mcs_p_values


@pytest.mark.parametrize("block_length", [1, 7])
def test_the_model_confidence_set_matches_arch(block_length):
    losses = np.random.default_rng(1).normal([1, 1.2, 1.05, 1.4, 1.1], size=(200, 5))
    reference = MCS(losses, 0.05, block_size=block_length, bootstrap="circular", seed=3)
    reference.compute()
    expected = reference.pvalues["Pvalue"].sort_index()
    np.testing.assert_allclose(compute_mcs_p_values(losses, block_length, 3), expected)
