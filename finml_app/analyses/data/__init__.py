"""The Data page: what was read, missing values, data quality and exploration."""
