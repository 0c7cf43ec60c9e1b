"""The paper's recipe for NTU RGB+D 120's 26 mutual actions, across subjects.

thct train --config=ntu_xsub
"""

from ml_collections import ConfigDict

from thct_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "ntu"
    config.data.protocol = "mutual26_xsub"
    return config
