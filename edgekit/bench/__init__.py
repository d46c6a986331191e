"""Size, latency, memory and power."""
