"""The paper's recipe for NTU RGB+D 120's 26 mutual actions, across set-ups.

thct train --config=ntu_xset
"""

from ml_collections import ConfigDict

from thct_jax.configs import ntu_xsub


def get_config() -> ConfigDict:
    config = ntu_xsub.get_config()
    config.data.protocol = "mutual26_xset"
    return config
