"""Pruning and quantization, as changes to a model."""
