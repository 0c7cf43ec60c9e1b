"""Starting a run from another's weights."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from thct_jax.config import flatten, override
from thct_jax.data.dataset import Dataset
from thct_jax.data.matching import same_axes
from thct_jax.errors import UserError
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.runs.seen import SeenClips
from thct_jax.runs.workdir import runs_in
from thct_jax.skeletons import Layout, Skeleton


def inherit(config: ConfigDict, workdir: Path, overrides: Mapping[str, Any]) -> None:
    """Sets the inherited keys of `config`, except those that the user gave in `overrides`."""
    override(config, {**inherited_keys(config, workdir), **overrides})
    if not config.data.normalise and "augment.stray_joints" not in overrides:
        config.augment.stray_joints = 0.0  # It works in body sizes.


def inherited_keys(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """The keys that give the weights of `config.init_from` their shape and meaning."""
    # A run that has begun no longer needs its source.
    source = (next(runs_in(workdir), None) or Run.open(Path(config.init_from))).config
    if source.model.per_frame != config.model.per_frame:
        raise UserError(
            f"{config.init_from} and this config differ in model.per_frame: one labels clips and "
            "the other frames, so they share no weights. Start from a run of the same kind."
        )
    streams = (f"model.{stream}" for stream in source.model.streams)
    data = "data.frames", "data.average_frames", "data.normalise"
    prefixes = (*data, "model.compact", "model.facing", "model.inputs", *streams)
    if source.model.compact:  # Both its streams go by the window.
        prefixes += ("model.transformer.window",)
    return {
        key: value
        for key, value in flatten(source).items()
        if key.startswith(prefixes) and not key.endswith("dropout")
    }


def with_seen_clips(run: Run, dataset: Dataset, data_dir: str | None) -> Run:
    """A new run with the record of its clips, and of those that `init_from` was trained on."""
    seen = SeenClips.of(dataset)
    if run.config.init_from:
        source = Run.open(Path(run.config.init_from))
        earlier = source.seen_clips(data_dir)
        other_skeleton = source.layout.shape[1] != run.layout.shape[1]  # So, other clips.
        seen |= dataclasses.replace(earlier, complete=earlier.complete or other_skeleton)
    return dataclasses.replace(run, seen=seen)


def transfer(run: Run, variables: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """`variables` with every array that fits taken from `init_from`, and the rest's names."""
    source = Run.open(Path(run.config.init_from))
    offered = flatten_dict(read_checkpoint(source.folder).variables)
    # As many joints in another order, or other joints, would fit by shape alone.
    if source.layout.shape == run.layout.shape and not same_axes(run.layout, source.layout):
        for path in _sized_by_joints(run, variables):
            offered.pop(path, None)
    arrays, reset = flatten_dict(variables), {}
    new_streams = {*run.config.model.streams} - {*source.config.model.streams}
    for path, fresh in arrays.items():
        _, stream, *layer, leaf = path
        other_classes = "classifier" in layer and source.classes != run.classes
        if stream in new_streams:
            reset[stream] = True
        elif other_classes or path not in offered or offered[path].shape != fresh.shape:
            reset["/".join([stream, *layer, leaf])] = True
        else:
            arrays[path] = offered[path]
    return unflatten_dict(arrays), list(reset)


def _sized_by_joints(run: Run, variables: dict[str, Any]) -> list[tuple[str, ...]]:
    """The arrays whose shape would change with the number of joints."""
    entities, joints, _ = run.layout.shape
    skeletons = (Skeleton("", tuple(range(2 * joints))),) * entities
    layout = Layout(skeletons, run.layout.coordinates, run.layout.has_score)
    larger = dataclasses.replace(run, layout=layout)
    poses = np.zeros((1, *larger.input_shape), np.float32)
    shapes = flatten_dict(jax.eval_shape(larger.model("float32").init, jax.random.key(0), poses))
    return [path for path, a in flatten_dict(variables).items() if a.shape != shapes[path].shape]
