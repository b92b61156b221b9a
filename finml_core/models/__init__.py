"""Supervised learning: tasks, estimators, out-of-sample comparison and inspection."""
