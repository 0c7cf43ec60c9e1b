"""The paper's recipe for Assembly101's 1,380 actions.

thct train --config=assembly101
"""

from ml_collections import ConfigDict

from thct_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.epochs = 60
    config.batch_size = 52
    config.data.name = "assembly101"
    config.data.protocol = "action"
    config.augment.rotation = 0.0
    config.augment.shuffle_entities = False
    config.model.transformer.widths = (64, 64, 64, 128, 128, 256, 256, 256, 256)
    config.loss.temperature = 1.1
    config.schedule.learning_rate = 0.05
    config.schedule.decay_epochs = (25, 35, 50)
    return config
