"""The compact recipe, widened for H2O. Its accuracy is unmeasured.

thct train --config=h2o_fast
"""

from ml_collections import ConfigDict

from thct_jax.configs import custom


def get_config() -> ConfigDict:
    config = custom.get_config()
    config.epochs = 200
    config.precision = "auto"
    config.calibrate = False  # A benchmark needs only labels.
    config.data.name = "h2o"
    config.model.transformer.embedding_width = 128
    config.model.transformer.widths = (128, 128, 128)
    config.model.cnn.width = 128
    return config
