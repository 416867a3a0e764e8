"""Tiny encoders with random weights, so that few tests need the hub."""

from scripts.gpu_check.encoders import save_encoder

__all__ = ["save_encoder"]
