"""The compact recipe, as wide as for NTU, on Assembly101's actions. Its accuracy is unmeasured.

thct train --config=assembly101_fast
"""

from ml_collections import ConfigDict

from thct_jax.configs import ntu_xsub_fast


def get_config() -> ConfigDict:
    config = ntu_xsub_fast.get_config()
    config.epochs = 60
    config.data.name = "assembly101"
    config.data.protocol = "action"
    return config
