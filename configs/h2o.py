"""The paper's recipe for H2O: two hands and an object.

thct train --config=h2o
"""

from ml_collections import ConfigDict

from thct_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.epochs = 150
    config.batch_size = 16
    config.data.name = "h2o"
    config.augment.shuffle_entities = False
    config.model.transformer.window = (20, 1, 3)
    config.loss.smoothing = 0.15
    config.optimizer.name = "adamw"
    config.schedule.learning_rate = 1e-3
    config.schedule.decay_factor = 0.2
    config.schedule.decay_epochs = (35, 60, 80, 95, 120)
    return config
