"""A model reads either words or a pretrained encoder's tokens.

`settings` has their config keys, `words` and `tokens` their assets and ids, and `layers` turns the
ids into vectors.
"""
