"""Reads raw files as clips, with a module for each format. Nothing here imports JAX."""
