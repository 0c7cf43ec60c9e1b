"""The run folder: its description, checkpoints and imported weights."""
