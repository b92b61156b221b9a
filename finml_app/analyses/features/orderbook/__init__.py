"""The Order book tab."""
