"""Numerical solvers for the linear models."""
