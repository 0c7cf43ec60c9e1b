"""The fast recipe, for your own poses. Shapes and classes come from the data.

thct train --config=custom
"""

from ml_collections import ConfigDict

from thct_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.epochs = 50
    config.batch_size = 16
    config.data.frames = 16
    config.data.normalise = True
    config.augment.min_crop = 0.7
    config.augment.min_crop_frames = 8
    config.model.transformer.window = (8, 1, 2)
    config.model.transformer.embedding_width = 16
    config.model.transformer.widths = (16, 32, 32)
    config.model.cnn.width = 32
    config.schedule.decay = "cosine"
    return config
