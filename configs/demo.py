"""The compact recipe, cut short, on the synthetic clips that `thct demo` prepares.

thct demo
"""

from ml_collections import ConfigDict

from thct_jax.configs import custom


def get_config() -> ConfigDict:
    config = custom.get_config()
    config.epochs = 30
    config.data.name = "thct_demo"
    return config
