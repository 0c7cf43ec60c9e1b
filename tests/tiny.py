"""A data set and a model that train in seconds."""

import json

import jax
import numpy as np

from tests.pose_files import write_npy
from thct_jax.config import load_config, override
from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.synthetic import CLASSES, generate_clip
from thct_jax.runs.checkpoints import read_checkpoint

TINY = {
    "epochs": 12,
    "batch_size": 8,
    "precision": "float32",
    "calibrate": False,
    "eval_every_epochs": 4,
    "data.name": "tiny",
    "data.frames": 8,
    "augment.rotation": 0.3,
    "augment.turn": 0.0,
    "augment.turn_axis": (0, 1, 0),
    "augment.mirror": 0.0,
    "augment.mirror_axis": 0,
    "augment.shuffle_entities": True,
    "model.transformer.window": (2, 1, 1),
    "model.transformer.embedding_width": 8,
    "model.transformer.widths": (8,),
    "model.cnn.width": 8,
    "schedule.warmup_epochs": 1,
}
TINY_CLASSES = sorted(list(CLASSES)[:3])


def write_tiny_clips(folder, seed=0, train=12, test=5, classes=TINY_CLASSES):
    rng = np.random.default_rng(seed)
    for split, count in [("train", train), ("test", test)]:
        for name in classes:
            for index in range(count):
                write_npy(folder / split / name / f"{index}.npy", generate_clip(name, rng))
    return folder


def still_clips(layout, frames=40, count=64):
    """A data set that has only a shape, for configs that choose their sizes from the data."""
    clips = np.ones((count, frames, *layout.shape), np.float32)
    return Dataset.from_splits([Split.from_arrays(clips, np.arange(count) % 2)], "ab", layout)


def tiny_config(**changes):
    config = load_config("custom")
    override(config, TINY | changes)
    return config


def tiny_flags(workdir, **changes):
    keys = [f"--config.{key}={value}" for key, value in (TINY | changes).items()]
    return ["train", "--config=custom", f"--workdir={workdir}", *keys]


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def assert_same_training(run, other):
    ours, theirs = (read_checkpoint(folder, with_optimizer=True) for folder in (run, other))
    assert (ours.step, ours.history) == (theirs.step, theirs.history)
    jax.tree.map(np.testing.assert_array_equal, ours.variables, theirs.variables)
    jax.tree.map(np.testing.assert_array_equal, ours.optimizer, theirs.optimizer)
