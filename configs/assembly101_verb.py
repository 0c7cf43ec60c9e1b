"""The paper's recipe for Assembly101, on its 24 verbs.

thct train --config=assembly101_verb
"""

from ml_collections import ConfigDict

from thct_jax.configs import assembly101


def get_config() -> ConfigDict:
    config = assembly101.get_config()
    config.data.protocol = "verb"
    return config
