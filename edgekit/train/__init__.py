"""The one training loop, its optimiser and its resume state. `data` makes its batches."""
