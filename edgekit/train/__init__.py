"""The one training loop, and the crops that feed it."""
