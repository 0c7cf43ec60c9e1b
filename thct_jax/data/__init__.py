"""Prepared records to augmented, sharded batches."""
