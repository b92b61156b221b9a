import numpy as np
import pytest

import finml_core as fm


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def credit():
    return fm.load_table("german_credit")
