"""The result columns of the Signals page."""

from dataclasses import replace

from finml_app.columns import OTHER_COLUMNS, Column, Columns
from finml_app.ui.factors import TEST_COLUMNS

COLUMNS: Columns = {
    "date": Column("Date"),
    "asset": Column("Asset"),
    "sector": Column("Sector"),
    "year": Column("Year"),
    "costs": Column("Costs", value_labels={"gross": "Gross", "net": "Net"}),
    "gross": Column("Gross return", "percent", 2),
    "net": Column("Net return", "percent", 2),
    "long": Column("Long leg return", "percent", 2),
    "short": Column("Short leg return", "percent", 2),
    "turnover": Column(
        "Turnover", "percent", help="Purchases plus sales in both legs, over one leg's value."
    ),
    "rank_ic": Column(
        "Rank IC", "fixed", 3, help="Spearman's correlation with the forward return, by date."
    ),
    "measure": Column("Varied"),
    "periods": Column("Periods", "integer"),
    "quantile": Column("Quantile"),
    "forward_return": Column("Mean forward return", "percent", 2),
    "mean_return": Column("Mean annual return", "percent", help="Arithmetic."),
    "annual_return": Column("Compound annual return", "percent"),
    "annual_volatility": Column("Annual volatility", "percent"),
    "sharpe_ratio": Column("Sharpe ratio", "fixed"),
    "sortino_ratio": Column("Sortino ratio", "fixed"),
    "max_drawdown": Column("Max drawdown", "percent"),
    "calmar_ratio": Column("Calmar ratio", "fixed"),
    "total_return": Column("Total return", "percent"),
    "cost_bps": Column("Trading cost", unit="bps"),
    "n_trials": Column("Variants tried", "integer"),
    "expected_max_sharpe_ratio": Column("Expected maximum Sharpe ratio", "fixed"),
    "deflated_sharpe_ratio": Column("Deflated Sharpe ratio", "percent"),
    "assets": Column("Assets", "integer"),
    "net_weight": Column("Mean net weight", "percent", help="Long less short."),
    "contribution": Column("Contribution", "percent", 2, help="To the mean annual gross return."),
    "signal": Column("Signal"),
    "rank": Column("Rank", "integer"),
    "weight": Column("Weight", "percent", 2, help="In the overlapping long-short portfolio."),
    **TEST_COLUMNS,
}
SECTOR_COLUMNS: Columns = {**COLUMNS, "p_value": Column("p-value of IC", "p_value", unit="Holm")}
WEIGHT_COLUMNS: Columns = {"date": COLUMNS["date"], OTHER_COLUMNS: COLUMNS["weight"]}
COUNT_COLUMNS: Columns = {"item": Column("Item"), "count": Column("Count", "integer")}
COUNT_LABELS = {
    "assets": "Assets",
    "late_listings": "Late listings",
    "delistings": "Delistings",
    "ranked": "Asset-dates ranked",
    "ties": "Asset-dates tied",
    "missing_signals": "Asset-dates with a price, but not ranked",
    "missing_prices": "Asset-dates in a price gap",
    "unsorted_dates": "Dates without a sort",
}
JOINT_COLUMNS: Columns = {
    **COLUMNS,
    "control_quantile": Column("Control quantile"),
    "spread": Column("High less low", "percent", 2),
    "slope": Column("Slope", "percent", 3),
    "adjusted_p_value": Column("p-value", "p_value", unit="Holm"),
    "univariate_slope": Column("Univariate slope", "percent", 3),
    "univariate_t": Column("Univariate t", "fixed"),
    **{
        key: replace(TEST_COLUMNS[key], format="percent", decimals=3)
        for key in ("standard_error", "low", "high")
    },
}
QUANTILE_COLUMNS: Columns = {
    **COLUMNS,
    **{key: replace(JOINT_COLUMNS[key], decimals=2) for key in ("standard_error", "low", "high")},
}
CHECK_COLUMNS: Columns = {
    **COLUMNS,
    **{key: replace(TEST_COLUMNS[key], format="fixed") for key in ("low", "high")},
}
COMPARISON_COLUMNS: Columns = {
    **COLUMNS,
    "first_date": Column("From"),
    "gross_return": Column("Gross return", "percent", help="The annual long-short mean."),
    "t": Column("t", "fixed", help="Of the gross return."),
    "net_return": Column("Net return", "percent", help="The annual mean after costs."),
    "annual_alpha": Column("Alpha", "percent", help="Annual, on the factors of the Alpha tab."),
    "alpha_t": Column("t of alpha", "fixed"),
    "annual_turnover": Column("Turnover", "fixed", 1, help="Multiples of one leg's value a year."),
    "break_even_cost_bps": Column("Break-even", "integer", unit="bps"),
    "sharpe_ratio": Column("Sharpe", "fixed", help="The annual Sharpe ratio before costs."),
    "deflated_sharpe_ratio": Column("DSR", "percent", help="The deflated Sharpe ratio."),
    "significant": Column("Significant"),
}


def make_quantile_columns(n_quantiles: int) -> Columns:
    """Declare a table that has a column of returns for each quantile."""
    returns = {q: Column(f"Quantile {q}", "percent", 2) for q in range(1, n_quantiles + 1)}
    return {**JOINT_COLUMNS, **returns}
