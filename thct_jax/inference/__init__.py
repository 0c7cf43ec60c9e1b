"""Using a trained run: labels, timelines, exports and animations."""
