"""Starting a run from another's weights."""

from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from thct_jax.config import flatten
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import DESCRIPTION, Run


def inherited_keys(config: ConfigDict, workdir: Path) -> dict[str, Any]:
    """The keys that give the weights of `config.init_from` their shape and meaning."""
    # A run that has begun no longer needs its source.
    begun = (workdir / DESCRIPTION).exists()
    source = Run.open(workdir if begun else Path(config.init_from)).config
    streams = (f"model.{stream}" for stream in source.model.streams)
    prefixes = ("data.frames", "model.facing", "model.inputs", *streams)
    return {
        key: value
        for key, value in flatten(source).items()
        if key.startswith(prefixes) and not key.endswith("dropout")
    }


def transfer(run: Run, variables: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """`variables` with every array that fits taken from `init_from`, and the rest's names."""
    source = Run.open(Path(run.config.init_from))
    offered = flatten_dict(read_checkpoint(source.folder).variables)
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
