"""Exploratory statistics: performance, distributions, autocorrelation, correlation and counts."""
