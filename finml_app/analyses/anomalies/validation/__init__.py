"""The tabs that evaluate detectors."""
