"""The fast recipe, widened for H2O. Its accuracy is unmeasured.

thct train --config=h2o_fast
"""

from ml_collections import ConfigDict

from thct_jax.configs import custom


def get_config() -> ConfigDict:
    config = custom.get_config()
    config.epochs = 200
    config.precision = "auto"
    config.data.name = "h2o"
    config.data.frames = 64
    config.augment.shuffle_entities = False
    config.model.facing = False  # Hands have no steady up.
    config.model.transformer.embedding_width = 128
    config.model.transformer.widths = (128, 128, 128)
    config.model.cnn.width = 64
    return config
