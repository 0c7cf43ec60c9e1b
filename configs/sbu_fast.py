"""The compact recipe on SBU Kinect Interaction. For a CPU.

thct crossval --config=sbu_fast
"""

from ml_collections import ConfigDict

from thct_jax.configs import custom


def get_config() -> ConfigDict:
    config = custom.get_config()
    config.data.name = "sbu"
    return config
