"""The compact recipe, widened for NTU mutual-26 across set-ups. Its accuracy is unmeasured.

thct train --config=ntu_xset_fast
"""

from ml_collections import ConfigDict

from thct_jax.configs import ntu_xsub_fast


def get_config() -> ConfigDict:
    config = ntu_xsub_fast.get_config()
    config.data.protocol = "mutual26_xset"
    return config
