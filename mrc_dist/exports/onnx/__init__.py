"""Turns a model's torch modules into ONNX graphs."""
