"""The training pipeline: one orchestrator, a module for each stage, and the data that the stages learn from."""
