"""The optimiser, the step, the loop and cross-validation."""
