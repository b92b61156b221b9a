import pytest

import finml_core as fm
from tests.core.models.helpers import make_table


@pytest.fixture
def task():
    return fm.table_task(make_table(), "y")


@pytest.fixture(scope="module")
def market_task():
    return fm.forecast_task(fm.simulate_market(3, 700), "direction", 5)
