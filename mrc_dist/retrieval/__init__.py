"""Finds the passages for a question: the index, and the `Retriever` that all callers use."""
