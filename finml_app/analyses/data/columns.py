"""The Data page's result columns."""

from finml_app.columns import OTHER_COLUMNS, Column, Columns

ROW_COLUMNS: Columns = {"row": Column("Row")}
DROPPED_COLUMNS: Columns = {"what": Column("What"), "why": Column("Why")}
COUNT_COLUMNS: Columns = {OTHER_COLUMNS: Column("", "integer")}
CORRELATION_COLUMNS: Columns = {"column": Column("Column"), OTHER_COLUMNS: Column("", "fixed")}
FREQUENCY_COLUMNS: Columns = {
    "count": Column("Frequency", "integer"),
    "share": Column("Relative frequency", "percent"),
}
ITEM_COLUMNS: Columns = {
    "item": Column("Item"),
    "count": Column("Baskets", "integer"),
    "share": Column("Support", "percent"),
}
BASKET_SIZE_COLUMNS: Columns = {"size": Column("Items"), "baskets": Column("Baskets", "integer")}
AUTOCORRELATION_COLUMNS: Columns = {
    "lag": Column("Lag"),
    "correlation": Column("Autocorrelation", "fixed", 3),
    "low": Column("Lower 95% bound", "fixed", 3),
    "high": Column("Upper 95% bound", "fixed", 3),
    "squares_correlation": Column("Autocorrelation of squares", "fixed", 3),
    "squares_low": Column("Lower 95% bound of squares", "fixed", 3),
    "squares_high": Column("Upper 95% bound of squares", "fixed", 3),
}
UNIT_ROOT_COLUMNS: Columns = {
    "series": Column("Series"),
    "test": Column("Test"),
    "statistic": Column("Statistic", "fixed"),
    "critical": Column("5% critical value", "fixed"),
    "p_value": Column("p-value", "p_value"),
    "textbook_p_value": Column("Textbook p-value", "p_value"),
    "lags": Column("Lags", "integer"),
    "stationary": Column("Stationary"),
}
_STATISTICS_WITH_UNIT = {
    "mean": "Mean",
    "std": "Std. dev.",
    "min": "Minimum",
    "q1": "Q1",
    "median": "Median",
    "q3": "Q3",
    "max": "Maximum",
}
_SUMMARY_COLUMNS = {
    "column": Column("Column"),
    "count": Column("Count", "integer"),
    "missing": Column("Missing", "integer"),
    "skewness": Column("Skewness", "fixed"),
    "kurtosis": Column("Excess kurtosis", "fixed"),
    "outliers": Column("Outliers", "integer", help="Over 1.5 IQRs beyond a quartile."),
    "p_normal": Column("Jarque–Bera p", "p_value", help="A small value rejects normality."),
    "distinct": Column("Distinct values", "integer"),
    "commonest": Column("Mode"),
    "share": Column("Share of mode", "percent"),
    "first": Column("First"),
    "last": Column("Last"),
}


def make_summary_columns(unit: str) -> Columns:
    """Declare the tables of a ``ColumnSummary`` whose numbers are in ``unit``."""
    return _SUMMARY_COLUMNS | {
        key: Column(heading, "percent", 3 if key == "mean" else 2)
        if unit == "returns"
        else Column(heading)
        for key, heading in _STATISTICS_WITH_UNIT.items()
    }


def make_finding_columns(kind: str) -> Columns:
    """Declare ``DataQualityReport.findings`` for a market of ``kind``."""
    return {
        "fault": Column("Fault"),
        "asset": Column("Asset"),
        "date": Column("Date"),
        "end": Column("Last date"),
        "periods": Column("Periods", "integer"),
        "size": Column("Move", "auto" if kind == "levels" else "percent"),
        "detail": Column("Finding"),
        "repaired": Column("Repaired"),
    }
