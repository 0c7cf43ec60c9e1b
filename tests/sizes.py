"""The size of each public data set's problem."""

from thct_jax import skeletons
from thct_jax.skeletons import Layout

# The config, its classes and its layout.
SIZES = {
    "ntu": ("ntu_xsub", 26, Layout((skeletons.NTU,) * 2)),
    "h2o": ("h2o", 36, Layout((skeletons.H2O_HAND,) * 3)),
    "assembly101": ("assembly101", 1380, Layout((skeletons.ASSEMBLY101_HAND,) * 2)),
    "sbu": ("sbu", 8, Layout((skeletons.SBU,) * 2)),
}
