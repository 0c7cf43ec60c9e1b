"""Scores to metrics, ensembles, submissions and the report."""
