"""The user's documents: a file of any kind to its text, and that text to passages."""
