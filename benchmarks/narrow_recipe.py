"""The paper's network, narrowed and tuned on SBU: the baseline that `custom` is timed against."""

from ml_collections import ConfigDict

from thct_jax.config import config_from_keys


def get_config() -> ConfigDict:
    return config_from_keys(
        {
            "epochs": 600,
            "batch_size": 16,
            "precision": "float32",
            "eval_every_epochs": 50,
            "data.frames": 16,
            "data.normalise": True,
            "augment.min_crop": 0.7,
            "augment.min_crop_frames": 8,
            "augment.distortion": 0.15,
            "augment.stray_joints": 0.1,
            "model.facing": True,
            "model.transformer_inputs": ("bone", "motion"),
            "model.initial_gain": 0.3,
            "model.fusion_weight": 0.6,
            "model.cnn.width": 16,
            "model.cnn.hidden_norm": False,
            "model.transformer.input_norm": True,
            "model.transformer.whole_bodies": True,
            "model.transformer.joint_dropout": 0.3,
            "model.transformer.window": (16, 1, 1),
            "model.transformer.strided_windows": False,
            "model.transformer.sqrt_scale": True,
            "model.transformer.widths": (64, 64),
            "model.transformer.heads": 2,
            "model.transformer.token_kernel": 3,
            "optimizer.name": "adamw",
            "optimizer.weight_decay": 0.05,
            "schedule.learning_rate": 3e-3,
            "schedule.decay": "cosine",
        }
    )
