"""What the commands that train have in common: their data, their clock, and one resumable stage."""
