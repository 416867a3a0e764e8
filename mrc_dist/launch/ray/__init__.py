"""The launcher for Ray. No other package imports Ray."""
