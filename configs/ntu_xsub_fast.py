"""The fast recipe, widened for NTU mutual-26 across subjects. Its accuracy is unmeasured.

thct train --config=ntu_xsub_fast
"""

from ml_collections import ConfigDict

from thct_jax.configs import custom


def get_config() -> ConfigDict:
    config = custom.get_config()
    config.epochs = 110
    config.batch_size = 64
    config.eval_every_epochs = 10
    config.precision = "auto"
    config.data.name = "ntu"
    config.data.protocol = "mutual26_xsub"
    config.data.frames = 64
    config.model.transformer.embedding_width = 256
    config.model.transformer.widths = (256, 256, 256, 256)
    config.model.cnn.width = 128
    config.schedule.learning_rate = 1e-3
    return config
