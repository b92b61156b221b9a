"""Anomaly detection for markets, point in time, and for the rows of tables."""
