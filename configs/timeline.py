"""A label for every frame of long recordings. Shapes, classes and pace come from the data.

thct train --config=timeline --config.data.name=NAME
"""

from ml_collections import ConfigDict

from thct_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.epochs = 90
    config.batch_size = 16
    config.precision = "float32"  # At these widths bfloat16 is no faster.
    config.data.frames = 64
    config.data.normalise = True
    # Annotated recordings are few, so the poses are changed more than clips are.
    config.augment.rotation = 0.5
    config.augment.distortion = 0.3
    config.augment.stray_joints = 0.05

    config.model.per_frame = True
    config.model.initial_gain = 0.3
    config.model.cnn.dropout = 0.2
    config.model.transformer.heads = 4
    config.model.transformer.joint_dropout = 0.5
    config.model.transformer.dropout = 0.2

    config.optimizer.name = "adamw"
    config.optimizer.weight_decay = 0.05
    config.schedule.learning_rate = 3e-3
    config.schedule.warmup_epochs = 3
    config.schedule.decay = "cosine"
    return config
