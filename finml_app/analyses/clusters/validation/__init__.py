"""The checks of a clustering: significance, number of clusters, stability and distances."""
