"""The compact recipe, for your own poses. What is None here is chosen from the data.

thct train RAW
"""

from ml_collections import ConfigDict

from thct_jax.config import CHOOSABLE, default_config, override


def get_config() -> ConfigDict:
    config = default_config()
    override(config, dict.fromkeys(CHOOSABLE))
    config.precision = "float32"  # At these widths bfloat16 is no faster.
    config.calibrate = True
    config.data.normalise = True
    config.data.average_frames = True
    config.data.balance = 0.5

    config.augment.min_crop = 0.75
    config.augment.min_crop_frames = 8
    config.augment.time_warp = 0.5
    config.augment.distortion = 0.2
    config.augment.stray_joints = 0.1

    config.model.compact = True
    config.model.facing = True
    config.model.inputs = ("joint", "bone", "motion", "distance")
    config.model.initial_gain = 0.5
    config.model.cnn.width = 96
    config.model.cnn.dropout = 0.2
    transformer = config.model.transformer
    transformer.embedding_width = 96
    transformer.widths = (96, 96)
    transformer.heads = 4
    transformer.joint_dropout = 0.15
    transformer.dropout = 0.2

    config.optimizer.name = "adamw"
    config.optimizer.weight_decay = 0.05
    config.schedule.learning_rate = 4e-3
    config.schedule.decay = "cosine"
    return config
