"""A session's query parameters, data sets and saved analyses."""
