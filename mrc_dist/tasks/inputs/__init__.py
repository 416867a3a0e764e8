"""A model reads either words or a pretrained encoder's tokens. Only this package tells which.

`settings` has their config keys, `words` and `tokens` their assets and ids, `choice` picks one for
a config, and `layers` turns the ids into vectors.
"""
