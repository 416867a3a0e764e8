"""Cuts the user's documents into passages, and finds those that fit a question."""
