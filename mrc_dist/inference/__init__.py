"""Predicting with trained models and scoring predictions, without Ray or DeepSpeed."""
