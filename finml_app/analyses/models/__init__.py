"""The Models page: define a task, compare models on it, and inspect one of them."""
