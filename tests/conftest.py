import os
from pathlib import Path

# The suite runs in two processes, and thread pools inside each would compete for the same cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

import finml_core as fm

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """Look up a large real data file. These cannot be redistributed, so most checkouts skip."""
    directory = Path(
        os.environ.get("FINML_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
    )

    def get_path(name):
        if not (directory / name).exists():
            pytest.skip(f"{name} is not in FINML_TEST_DATA")
        return directory / name

    return get_path


@pytest.fixture(scope="session")
def stocks():
    return fm.load_sample("us_stocks").select(start="2010-01-01")
