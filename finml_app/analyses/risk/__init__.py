"""The Risk page: principal components, and a portfolio's exposure to them."""
