"""The Clusters page: groups of assets, or segments of a table's rows."""
