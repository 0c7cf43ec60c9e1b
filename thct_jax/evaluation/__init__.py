"""Scores to metrics, ensembles and submissions."""
