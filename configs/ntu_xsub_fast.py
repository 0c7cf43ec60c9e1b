"""The compact recipe, widened for NTU mutual-26 across subjects. Its accuracy is unmeasured.

thct train --config=ntu_xsub_fast
"""

from ml_collections import ConfigDict

from thct_jax.configs import custom


def get_config() -> ConfigDict:
    config = custom.get_config()
    config.epochs = 110
    config.batch_size = 64
    config.precision = "auto"
    config.calibrate = False  # A benchmark needs only labels.
    config.data.name = "ntu"
    config.data.protocol = "mutual26_xsub"
    config.data.frames = 64
    config.model.transformer.window = (2, 1, 1)
    config.model.transformer.embedding_width = 256
    config.model.transformer.widths = (256, 256, 256, 256)
    config.model.cnn.width = 256
    config.schedule.learning_rate = 2e-3
    return config
