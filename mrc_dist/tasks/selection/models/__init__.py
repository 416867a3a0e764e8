"""A module for each `model.type`. A model scores each candidate answer."""
