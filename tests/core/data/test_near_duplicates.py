import numpy as np
import pandas as pd
import pytest

import finml_core as fm


def compute_linked_share(groups, owners):
    """Return the share of the pairs of rows with one owner that also share a group."""
    is_pair = np.triu(owners[:, None] == owners, 1)
    return (groups[:, None] == groups)[is_pair].mean()


@pytest.mark.parametrize("column_count", [4, 20])
def test_jittered_copies_share_a_group(column_count):
    rng, owners = np.random.default_rng(0), np.tile(np.arange(200), 2)
    jitter = 0.01 * rng.normal(size=(400, column_count))
    table = pd.DataFrame(rng.normal(size=(200, column_count))[owners] + jitter)
    table.iloc[0, 0] = np.nan
    structure = fm.infer_structure(table)
    assert compute_linked_share(structure.groups, owners) > 0.95
    assert structure.group_count > 160
    assert not fm.infer_structure(table, entity=False).has_groups


def test_customers_without_an_identifier_share_a_group():
    rng = np.random.default_rng(0)
    owners = np.arange(120).repeat(rng.integers(1, 8, 120))
    values = rng.normal(size=(120, 4))[owners] + 0.1 * rng.normal(size=(len(owners), 4))
    structure = fm.infer_structure(pd.DataFrame(values).assign(row=np.arange(len(owners))))
    assert structure.date is None
    assert compute_linked_share(structure.groups, owners) > 0.85
    assert structure.group_count > 90


@pytest.mark.parametrize("seed", range(3))
def test_independent_rows_have_no_near_duplicates(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.lognormal(size=(2, 500))
    tables = {
        "derived": np.c_[a, b, a + b, a / b],
        "partly_derived": np.c_[a, np.where(np.arange(500) < 200, a, b)],
        "heavy_tails": rng.standard_t(2, size=(500, 8)),
        "clusters": rng.normal(size=(5, 4)).repeat(60, axis=0) + 0.02 * rng.normal(size=(300, 4)),
    }
    for name, values in tables.items():
        assert not fm.infer_structure(pd.DataFrame(values)).has_groups, name
