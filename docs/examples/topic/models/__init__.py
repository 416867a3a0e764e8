"""A module for each `model.type`. A model scores the topics."""
