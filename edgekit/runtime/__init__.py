"""Prediction without PyTorch: one path before and after the network, one runner per back end."""
