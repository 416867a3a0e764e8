"""Trains one run on the ranks that it is given. It knows no task by name."""
