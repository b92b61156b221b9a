"""The Anomalies page for a table."""
