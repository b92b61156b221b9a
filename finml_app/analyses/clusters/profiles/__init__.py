"""The tabs that describe and use the clusters: members, sectors, neighbours and portfolios."""
