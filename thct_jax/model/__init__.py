"""Arrays to scores. JAX and Flax only: no config object, no I/O."""
