import numpy as np

from finml_core.stats.splits import make_inner_folds


def test_inner_folds_are_forward_and_handle_small_samples():
    period = np.arange(100).repeat(2)
    folds = make_inner_folds(200, period, period + 5, None, 3, 0)
    assert [period[fold.test].min() - period[fold.train].max() for fold in folds] == [6, 6, 6]
    assert make_inner_folds(8, None, None, None, 3, 0) == ()
    assert len(make_inner_folds(30, None, None, np.r_[1, np.zeros(29, int)], 3, 0)) == 2
