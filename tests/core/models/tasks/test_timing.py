"""The default publication lag and horizon of dated tables whose timing is known."""

import numpy as np
import pandas as pd
import pytest

import finml_core as fm
from finml_core.models.tasks.column_names import is_forward_name, parse_horizon

MONTHS = pd.date_range("1970", periods=300, freq="ME")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_series(rng):
    market = rng.normal(0, 0.04, 300)
    return pd.DataFrame({"date": MONTHS, "x": market, "y": market + rng.normal(0, 0.03, 300)})


def make_panel(rng, *, is_staggered=False):
    firms, surprise = np.tile(np.arange(20), 40), rng.normal(size=800)
    months = np.arange(40).repeat(20) * 3 + firms % 3 * is_staggered
    table = pd.DataFrame({"date": MONTHS[months], "ticker": [f"T{firm}" for firm in firms]})
    return table.assign(x=surprise, y=surprise + rng.normal(size=800))


def make_loans(rng, dates):
    table = pd.DataFrame({"date": dates, "fico": rng.integers(600, 850, len(dates))})
    risk = (725 - table["fico"]) / 70 + rng.normal(size=len(dates))
    return table.assign(amount=rng.integers(1, 40, len(dates)) * 1000, y=(risk > 0.5) * 1)


def make_random_dates(rng, day_count, size):
    return pd.Timestamp("2000") + pd.to_timedelta(rng.integers(day_count, size=size), "D")


def make_overlapping_classes(rng, name):
    sums = np.convolve(rng.normal(size=311), np.ones(12), "valid")
    table = pd.DataFrame({"date": MONTHS, "x": rng.normal(size=300)})
    return table.assign(**{name: np.where(sums > 0, "up", "down")})


SAME_DATE_TABLES = {
    "text_columns": lambda rng: make_series(rng).assign(month=MONTHS.month_name(), unit="USD"),
    "gross_returns": lambda rng: make_series(rng).eval("x = x + 1\ny = y + 1"),
    "daily_gross_returns": lambda rng: (
        make_series(rng).eval("x = x + 1\ny = y + 1").assign(date=pd.bdate_range("2000", None, 300))
    ),
    "missing_months": lambda rng: make_series(rng).sample(frac=0.6, random_state=rng),
    "staggered_panel": lambda rng: make_panel(rng, is_staggered=True),
    "sparse_panel": lambda rng: make_panel(rng).sample(frac=0.45, random_state=rng),
}
LOAN_TABLES = {
    "monthly_by_branch": lambda rng: make_loans(rng, MONTHS[rng.integers(36, size=2000)]).assign(
        branch_id=rng.integers(20, size=2000)
    ),
    "loss_by_branch": lambda rng: make_loans(rng, make_random_dates(rng, 1500, 2000)).assign(
        branch_id=rng.integers(20, size=2000), y=rng.lognormal(size=2000)
    ),
    "repeat_customers": lambda rng: make_loans(rng, make_random_dates(rng, 3000, 600)).assign(
        customer_id=rng.integers(150, size=600)
    ),
    "persistent_rate": lambda rng: make_loans(rng, pd.bdate_range("2015", periods=600)).assign(
        rate=5 + rng.normal(0, 0.05, 600).cumsum()
    ),
    "numeric_loss": lambda rng: make_loans(rng, make_random_dates(rng, 5000, 300)).assign(
        y=rng.lognormal(size=300)
    ),
}


@pytest.mark.parametrize("form", SAME_DATE_TABLES)
def test_predictors_come_from_the_previous_row_of_the_entity(rng, form):
    table = SAME_DATE_TABLES[form](rng).sort_values("date")
    previous = (table.groupby("ticker") if "ticker" in table else table)["x"].shift()
    task = fm.table_task(table, "y")
    assert np.array_equal(task.features["x"], previous.set_axis(table["y"]).loc[task.target])


@pytest.mark.parametrize("form", LOAN_TABLES)
def test_loans_have_no_lag_and_a_timing_note(rng, form):
    task = fm.table_task(LOAN_TABLES[form](rng), "y")
    assert task.publication_lag == 0
    assert any("a forecast only if" in note for note in task.notes)


def test_duplicate_rows_do_not_disable_the_lag_of_a_panel(rng):
    assert fm.table_task(pd.concat([make_panel(rng)] * 2), "y").publication_lag == 1


def test_only_unambiguous_names_are_forward():
    forward = ["next_return", "future_return", "fwd_12m", "ret_t+1", "up_next_12m", "ret_lead1"]
    ambiguous = ["oil_future_return", "lead", "lead_return", "lead_3m", "NEXT_plc", "NEXT_return"]
    ambiguous += ["future", "future_price", "forward_rate", "fwd_12m_eps"]
    assert list(filter(is_forward_name, forward + ambiguous)) == forward


@pytest.mark.parametrize(
    ("name", "frequency", "expected"),
    [
        ("up_next_12m", "ME", 12),
        ("up_1y", "QE", 4),
        ("up_next_year", "YE", 1),
        ("up_next_month", "MS", 1),
        ("fwd21d", "B", 21),
        ("up_next_5m", "min", 5),
        ("up_t+3", "W", 3),
        ("up", "ME", None),
    ],
)
def test_horizon_is_parsed_in_dates(name, frequency, expected):
    assert parse_horizon(name, pd.date_range("1970", periods=60, freq=frequency)) == expected


@pytest.mark.parametrize(("name", "expected_lag"), [("up_next_12m", 0), ("up_1y", 12)])
def test_class_horizon_is_read_from_the_name(rng, name, expected_lag):
    task = fm.table_task(make_overlapping_classes(rng, name), name)
    assert (task.horizon, task.publication_lag) == (12, expected_lag)
    assert any("span 12 dates" in note for note in task.notes)


def test_class_horizon_is_estimated_from_the_autocorrelation(rng):
    name = "future_direction"
    horizons = [fm.table_task(make_overlapping_classes(rng, name), name).horizon for _ in range(9)]
    assert np.median(horizons) == pytest.approx(12, abs=3)


@pytest.mark.parametrize("name", ["future_direction", "up_10y"])
def test_independent_classes_have_a_horizon_of_one(rng, name):
    table = make_series(rng).assign(y=rng.integers(2, size=300)).rename(columns={"y": name})
    assert fm.table_task(table, name).horizon == 1


def test_overlap_in_a_staggered_panel_is_counted_in_dates(rng):
    table = make_panel(rng, is_staggered=True)
    table["y"] = table.groupby("ticker")["y"].transform(lambda y: y.rolling(4).sum())
    assert fm.table_task(table, "y").horizon == 12
