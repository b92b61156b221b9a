"""The Anomalies page: unusual cells of a market, or rows of a table."""
