"""The Data page's exploration tabs."""
