"""Measurements and checks that the manual names. The tests may import them, never the reverse."""
