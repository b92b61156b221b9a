"""Build a ``Task``, with features, a target and folds, from a market or a table."""
