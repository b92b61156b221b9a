"""The list of alarms, and the explanation of one cell."""
