"""Blocks, heads and losses that the models share."""
