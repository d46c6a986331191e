"""Generated boards and painted defects."""
