"""The HTTP service. Only this package needs the `serve` extra."""
