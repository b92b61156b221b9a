"""Significance tests, selection and redundancy of features."""
