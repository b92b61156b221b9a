"""The summary tables of a cross-sectional study: returns by quantile, and signals side by side."""

from collections.abc import Sequence

import pandas as pd

from finml_core.data.market import Market
from finml_core.errors import InputError
from finml_core.portfolio.factors import regress_on_factors
from finml_core.signals.result import SignalEvaluation, require_evaluation
from finml_core.signals.significance import N_TRIALS, check_signal
from finml_core.stats.inference import estimate_mean_har
from finml_core.stats.regression import tabulate_tests


def summarize_quantiles(evaluation: SignalEvaluation) -> pd.DataFrame:
    """Test each quantile's mean forward return, and the highest quantile's less the lowest's.

    Parameters
    ----------
    evaluation
        The result of ``evaluate_signal``.

    Returns
    -------
    pandas.DataFrame
        By quantile, and then "High less low": the ``forward_return`` over the horizon as a decimal,
        with its ``standard_error``, ``t``, ``p_value`` and 95% interval, which allow for overlap.
    """
    returns = require_evaluation(evaluation, "summarize_quantiles").quantile_returns_by_date
    returns = returns.rename(columns=str)
    returns["High less low"] = returns.iloc[:, -1] - returns.iloc[:, 0]
    tests = {
        name: estimate_mean_har(series, overlap=evaluation.horizon)
        for name, series in returns.items()
    }
    return tabulate_tests(tests, "forward_return").rename_axis("quantile")


def compare_signals(
    evaluations: Sequence[SignalEvaluation],
    *,
    factors: Market | pd.DataFrame | None = None,
    names: Sequence[str] | None = None,
    n_trials: int = 1,
) -> pd.DataFrame:
    """Tabulate the long-short results of several signals, each over its own dates.

    Parameters
    ----------
    evaluations
        Results of ``evaluate_signal``.
    factors, names
        As in ``regress_on_factors``. Without ``factors``, the table has no alpha.
    n_trials
        How many variants were tried on this data. It is at least the number of ``evaluations``.

    Returns
    -------
    pandas.DataFrame
        By signal: its ``first_date``; the annual mean ``gross_return``, its ``t``, and the
        ``net_return``; ``annual_alpha`` and ``alpha_t``; ``rank_ic``, ``annual_turnover`` and
        ``break_even_cost_bps``; and the ``sharpe_ratio``, ``n_trials``, ``deflated_sharpe_ratio``
        and ``significant`` of ``check_signal``. Only ``net_return`` is after costs.

    Examples
    --------
    >>> import finml_core as fm
    >>> market = fm.load_sample("industries")
    >>> results = [fm.evaluate_signal(market, name) for name in ("momentum_12_1", "volatility_12")]
    >>> fm.compare_signals(results, factors=market)["significant"].tolist()
    [True, False]
    """
    if not isinstance(evaluations, Sequence) or not evaluations:
        raise InputError("compare_signals needs a list of results of evaluate_signal.")
    n_trials = max(N_TRIALS.check(n_trials) or 1, len(evaluations))
    rows, labels = [], []
    for evaluation in evaluations:
        check = check_signal(evaluation, n_trials=n_trials)
        returns, alpha = evaluation.long_short_returns, {}
        if factors is not None:
            fit = regress_on_factors(returns, factors, names=names)
            alpha = {"annual_alpha": fit.annual_alpha, "alpha_t": fit.table["t"].iloc[0]}
        labels.append(evaluation.label + " (reversed)" * evaluation.reverse)
        rows.append(
            {
                "first_date": returns.index[0],
                "gross_return": returns.mean() * evaluation.periods_per_year,
                "t": evaluation.mean_test.t,
                "net_return": evaluation.net_returns.mean() * evaluation.periods_per_year,
                **alpha,
                "rank_ic": evaluation.mean_rank_ic,
                "annual_turnover": evaluation.annual_turnover,
                "break_even_cost_bps": evaluation.break_even_cost_bps,
                "sharpe_ratio": check.sharpe_test.mean,
                "n_trials": n_trials,
                "deflated_sharpe_ratio": check.deflated_sharpe_ratio,
                "significant": check.significant,
            }
        )
    return pd.DataFrame(rows, pd.Index(labels, name="signal"))
