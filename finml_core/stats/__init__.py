"""Statistics and linear algebra on arrays, with no knowledge of markets or tables."""
