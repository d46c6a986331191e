"""Inspection on a production line: where pictures come from, what is recorded, and what an operator sees."""
