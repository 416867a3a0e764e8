"""Reads YAML files, recipes and overrides, and expands a sweep into cells."""
