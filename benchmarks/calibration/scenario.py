"""One row of the calibration table."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scenario:
    """A significance test, and a generator of data on which to run it.

    Attributes
    ----------
    check
        The test, as the manual names it.
    data
        The null or the planted effect, in a few words.
    run_trial
        Draws one data set, runs the test with its defaults, and returns whether it rejects.
    has_effect
        False if the rejection rate is the test's size, True if it is its power.
    """

    check: str
    data: str
    run_trial: Callable[[np.random.Generator], bool]
    has_effect: bool = False
