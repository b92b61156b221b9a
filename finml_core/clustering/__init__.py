"""Clustering of assets and of table rows, with its validation and interpretation."""
