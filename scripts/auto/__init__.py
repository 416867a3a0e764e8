"""Fits the numbers that `auto` ships with, and measures it."""
