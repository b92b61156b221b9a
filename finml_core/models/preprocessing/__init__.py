"""Turn the features of a task into a design matrix, fitted on training rows only."""
