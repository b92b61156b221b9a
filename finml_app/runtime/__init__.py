"""The server-wide cache, job queue and read workers, and each page's call log."""
