"""The result columns of the Portfolio page."""

from finml_app.columns import OTHER_COLUMNS, Column
from finml_core.portfolio.allocators import ALLOCATIONS
from finml_core.portfolio.comparison import OWN
from finml_core.portfolio.covariance import COVARIANCE_FORECASTS
from finml_core.portfolio.value_at_risk import VAR_METHODS

METHOD_LABELS = {
    **ALLOCATIONS.choice.options,
    **COVARIANCE_FORECASTS.choice.options,
    OWN: "Your weights",
}
_ADJUSTED = "Two-sided, and Holm-adjusted for all the tests in this table."
COLUMNS = {
    "date": Column("Date"),
    "asset": Column("Asset"),
    "method": Column("Method", value_labels={**METHOD_LABELS, **VAR_METHODS.choice.options}),
    "return": Column("Return", "percent", 2),
    "gross_return": Column("Return before costs", "percent", 2),
    "turnover": Column("Turnover", "percent", help="Purchases plus sales, over capital."),
    "growth": Column("Growth of 1", "fixed", 3),
    "drawdown": Column("Drawdown", "percent"),
    "benchmark_growth": Column("Benchmark's growth of 1", "fixed", 3),
    "benchmark_drawdown": Column("Benchmark's drawdown", "percent"),
    "annual_return": Column("Annual return", "percent", help="Compound, after costs."),
    "annual_volatility": Column("Annual volatility", "percent"),
    "sharpe_ratio": Column("Sharpe ratio", "fixed", help="Mean excess return over volatility."),
    "sortino_ratio": Column(
        "Sortino ratio", "fixed", help="Mean excess return over downside deviation."
    ),
    "calmar_ratio": Column("Calmar ratio", "fixed", help="Annual return over max drawdown."),
    "max_drawdown": Column("Max drawdown", "percent"),
    "total_return": Column("Total return", "percent"),
    "beta": Column("Beta", "fixed"),
    "alpha": Column("Annual alpha", "percent"),
    "tracking_error": Column("Tracking error", "percent"),
    "information_ratio": Column(
        "Information ratio", "fixed", help="Mean active return over tracking error."
    ),
    "annual_turnover": Column(
        "Annual turnover", "percent", 0, help="Purchases plus sales in a year, over capital."
    ),
    "value_at_risk_99": Column(
        "99% VaR, all dates",
        "percent",
        help="The historical value at risk of one period, over all the selected dates. The Value "
        "at risk tab forecasts the next period instead.",
    ),
    "expected_shortfall_975": Column(
        "97.5% ES, all dates",
        "percent",
        help="Expected shortfall of one period, from all the selected dates.",
    ),
    "rank": Column("Rank", "integer"),
    "depth": Column("Depth", "percent"),
    "peak": Column("Peak"),
    "trough": Column("Trough"),
    "recovery": Column("Recovery", help="Empty if the peak has not been regained."),
    "length": Column("Length", "integer", unit="periods", help="From peak to recovery."),
    "weight": Column("Weight", "percent"),
    "mean_weight": Column("Mean weight", "percent"),
    "contribution": Column("Contribution", "percent", 2),
    "value_at_risk": Column("Value at risk", "percent", 2),
    "expected_shortfall": Column("Expected shortfall", "percent", 2),
    "share": Column("Share of expected shortfall", "percent"),
    "breach": Column("Breach"),
    "breach_rate": Column("Breach rate", "percent", 2),
    "kupiec": Column("Kupiec p", "p_value", help="Exact test of the breach rate."),
    "christoffersen": Column(
        "Christoffersen p", "p_value", help="Exact test of whether breaches are independent."
    ),
    "test": Column(
        "Test",
        value_labels={"kupiec": "Kupiec (rate)", "christoffersen": "Christoffersen (independence)"},
    ),
    "likelihood_ratio": Column("Likelihood ratio", "fixed"),
    "p_value": Column("Chi-squared p-value", "p_value"),
    "exact_p_value": Column("Exact p-value", "p_value"),
    "crisis": Column("Crisis"),
    "start": Column("Start"),
    "end": Column("End"),
    "worst_period": Column("Worst period", "percent"),
    "benchmark": Column("Benchmark", "percent"),
    "estimated_share": Column(
        "Estimated share",
        "percent",
        0,
        help="The share of the gross position that was not listed, and follows its factors.",
    ),
    "sharpe_difference": Column("Sharpe difference", "fixed"),
    "sharpe_p_value": Column("Sharpe p", "p_value", help=_ADJUSTED),
    "volatility_change": Column("Relative volatility difference", "percent"),
    "volatility_p_value": Column("Volatility p", "p_value", help=_ADJUSTED),
    "alpha_p_value": Column("Alpha p", "p_value", help=_ADJUSTED),
}
CRISIS_COLUMNS = COLUMNS | {"return": Column("Portfolio", "percent")}
PERCENT_MATRIX = {
    "date": COLUMNS["date"],
    "asset": COLUMNS["asset"],
    "method": COLUMNS["method"],
    "year": Column("Calendar year"),
    OTHER_COLUMNS: Column("", "percent", 2),
}
METHOD_MATRIX = PERCENT_MATRIX | {
    key: Column(label, "percent", 2) for key, label in METHOD_LABELS.items()
}
