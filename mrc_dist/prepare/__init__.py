"""Turns the user's files into shards and assets, and says what it kept and dropped."""
