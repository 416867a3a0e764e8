"""Loads models and answers with them, without Ray or DeepSpeed."""
