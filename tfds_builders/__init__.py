"""TFDS builders over `thct_jax.formats`, all writing one record schema."""
