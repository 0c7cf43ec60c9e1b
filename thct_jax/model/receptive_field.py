"""The frames that a per-frame model's answer depends on. Importing this does not import JAX."""

# The frames that each convolution reads. The last looks only back, to keep a live delay short.
TAPS = ((-1, 0, 1), (-2, 0, 2), (-4, 0, 4), (-16, -8, 0))
PAST = 1 - sum(taps[0] for taps in TAPS)  # Motion needs one more.
FUTURE = sum(taps[-1] for taps in TAPS)
