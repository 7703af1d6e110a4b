"""A run: its folder, checkpoints, metrics and progress. Knows no algorithm."""
