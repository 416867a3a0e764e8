"""Repeats the tables of docs/results.md from the public data sets."""
