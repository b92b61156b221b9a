"""Quotes and trades: readers, a simulator, order-book features and their significance."""
