"""The training stages, their callbacks and their recipes."""
