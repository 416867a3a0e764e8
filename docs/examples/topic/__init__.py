"""A toy task: which of four topics a question is about."""
