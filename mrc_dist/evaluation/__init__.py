"""Scores answers, analyses them, and compares two systems."""
