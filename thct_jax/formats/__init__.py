"""Raw files to clips, one file a format. No JAX."""
