"""Drives an experiment: prepare, train, average, score and report."""
