"""`thct import-ista`: a run made from an ISTA-Net checkpoint."""

import importlib
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import yaml
from flax.traverse_util import flatten_dict, unflatten_dict

from thct_jax import skeletons
from thct_jax.config import check_config, config_from_keys
from thct_jax.data.measures import TrainingStatistics
from thct_jax.errors import UserError
from thct_jax.formats.text import damage_named, read_bytes
from thct_jax.formats.torch_weights import read_torch_weights
from thct_jax.runs.checkpoints import Checkpoint, CheckpointWriter
from thct_jax.runs.run import Run
from thct_jax.runs.workdir import check_holds_no_results, exclusive
from thct_jax.skeletons import Layout, Skeleton

_LAYERS = {
    "embedding": "embed",
    "projection": "proj",
    "feed_forward": "FFN",
    "temporal": "TA",
    "shortcut": "residual",
    "temporal_shortcut": "residual_TA",
}
_IN_LAYER = {
    "kernel": "0.weight",
    "bias": "0.bias",
    "scale": "1.weight",
    "offset": "1.bias",
    "mean": "1.running_mean",
    "variance": "1.running_var",
}
_IN_ATTENTION = {"kernel": "to_qkvs.weight", "bias": "to_qkvs.bias", "alpha": "alpha", "prior": "M"}
_NOT_LEARNED = ("pes.pe", "num_batches_tracked")

# By entities and joints.
_BENCHMARKS = {
    (2, 25): ("ntu", (skeletons.NTU,) * 2),
    (2, 15): ("sbu", (skeletons.SBU,) * 2),
    (2, 21): ("assembly101", (skeletons.ASSEMBLY101_HAND,) * 2),
    (3, 21): ("h2o", (skeletons.H2O_HAND, skeletons.H2O_HAND, skeletons.H2O_OBJECT)),
}


def import_ista(weights_path: Path, ista_config: Path, workdir: Path) -> Run:
    with damage_named(str(ista_config), "an ISTA-Net config with complete model_args"):
        settings = yaml.safe_load(read_bytes(ista_config))
        keys, classes, layout = _describe(settings)
        config = config_from_keys(keys)
    check_config(config)
    weights = _read_weights(weights_path)
    typical = TrainingStatistics(config.data.frames, body_size=0, least_movement=0)
    run = Run(workdir, config, classes, layout, typical, fingerprint="")
    variables = convert_weights(weights, run)

    # The first norm remembers how widely the training coordinates were spread.
    first = {name: tree["transformer"]["embedding"] for name, tree in variables.items()}
    gains = np.square(first["params"]["kernel"]).sum(axis=0)
    spread = float(np.sqrt(first["batch_stats"]["variance"].sum() / gains.sum()))
    run = Run(
        workdir,
        config,
        classes,
        layout,
        TrainingStatistics(typical.frames, spread, 0),
        fingerprint="",
    )
    with exclusive(workdir):
        check_holds_no_results(workdir)
        with CheckpointWriter(workdir, step=0) as checkpoints:
            checkpoints.save(Checkpoint(0, variables, optimizer={}, history={}))
        run.save()
    return run


def convert_weights(weights: dict[str, np.ndarray], run: Run) -> dict[str, Any]:
    """A PyTorch state dict as the variables of `run`'s model."""
    poses = np.zeros((1, *run.input_shape), np.float32)
    wanted = jax.eval_shape(run.model("float32").init, jax.random.key(0), poses)
    remedy = "Give the --ista_config that these weights were trained with."
    left, variables = dict(weights), {}
    for path, target in flatten_dict(wanted).items():
        name = _torch_name(*path[2:])
        if name not in left or left[name].size != target.size:
            found = f"has shape {left[name].shape}" if name in left else "is missing"
            raise UserError(
                f"The weight {name} {found}, and the config wants {target.shape}. {remedy}"
            )
        array = left.pop(name).astype(np.float32)
        if path[-1] == "kernel":  # [out, in, taps] to [taps, in, out].
            array = array.reshape(*array.shape[:2], -1).T
        variables[path] = np.ascontiguousarray(array.reshape(target.shape))
    if unused := [name for name in left if not name.endswith(_NOT_LEARNED)]:
        raise UserError(f"The config has no place for the weight {unused[0]}. {remedy}")
    return unflatten_dict(variables)


def _torch_name(*path: str) -> str:
    *blocks, layer, leaf = path
    prefix = "".join(f"blocks.{block.removeprefix('block_')}." for block in blocks)
    if layer == "classifier":
        return "fc.weight" if leaf == "kernel" else "fc.bias"
    if layer == "attention":
        return prefix + _IN_ATTENTION[leaf]
    return f"{prefix}{_LAYERS[layer]}.{_IN_LAYER[leaf]}"


def _read_weights(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() != ".npz":
        return read_torch_weights(path)
    with damage_named(str(path), "an .npz file"), path.open("rb") as file, np.load(file) as arrays:
        # The weights may stand beside other arrays, under "weights/".
        names = [name for name in arrays if name.startswith("weights/")] or list(arrays)
        return {
            name.removeprefix("weights/").removeprefix("module."): arrays[name] for name in names
        }


def _describe(settings: dict[str, Any]) -> tuple[dict[str, Any], list[str], Layout]:
    """Their YAML as config keys, class names and a layout."""
    model, feeder = settings["model_args"], settings.get("test_feeder_args") or {}
    entities, joints, channels = (model[f"num_{n}"] for n in ("persons", "joints", "channels"))
    unknown = ("", (Skeleton("unknown", tuple(range(joints))),) * entities)
    data, bodies = _BENCHMARKS.get((entities, joints), unknown)
    # Only their NTU feeder obeys these two.
    inputs = [ours for theirs, ours in [("bone", "bone"), ("vel", "motion")] if feeder.get(theirs)]
    inputs = inputs if data == "ntu" else []
    if not model.get("use_pes", True) or len(inputs) > 1 or "wrapper" in settings:
        raise UserError("Weights with use_pes off, a wrapper, or bone and vel cannot be imported.")

    protocol, names = _protocol_and_classes(data, model["num_classes"], str(feeder))
    # Their YAML sets the fold twice. The one for training says which clips are unseen.
    trained_on = feeder | (settings.get("train_feeder_args") or {})
    # Without the protocol or fold, an evaluation might score training clips.
    name = data if protocol and (data != "sbu" or "fold" in trained_on) else ""
    if name == "sbu" and "noisy" in str(trained_on.get("data_path")).lower():
        name = "sbu_noisy"
    stream = {
        "window": model["window_size"],
        "embedding_width": model["config"][0][0],
        "widths": [row[1] for row in model["config"]],
        "qkv_widths": [row[2] for row in model["config"]],
        "heads": model["num_heads"],
        "temporal_kernel": model["kernel_size"][0],
        "token_kernel": model["kernel_size"][1],
        "strided_windows": True,
        "sqrt_scale": False,
    }
    keys = {
        "precision": "float32",
        "data.name": name,
        "data.protocol": protocol,
        "data.fold": trained_on.get("fold", 0),
        "data.frames": model["num_frames"],
        "model.streams": ("transformer",),
        "model.inputs": inputs or ("joint",),
        **{f"model.transformer.{key}": value for key, value in stream.items()},
    }
    classes = names or [str(index) for index in range(model["num_classes"])]
    return keys, classes, Layout(bodies, min(channels, 3), has_score=channels > 3)


def _protocol_and_classes(data: str, count: int, feeder: str) -> tuple[str, list[str]]:
    """Each is empty where it cannot be told."""
    if data == "assembly101":  # Its names come with its annotations.
        return {1380: "action", 24: "verb", 90: "object"}.get(count, ""), []
    if not data:
        return "", []
    builder = importlib.import_module(f"thct_jax.tfds_builders.{data}.{data}_dataset_builder")
    if data != "ntu":
        protocol = "folds" if data == "sbu" else "action"
        return (protocol, builder.CLASSES) if count == len(builder.CLASSES) else ("", [])
    division = re.search(r"[cx](sub|set|view)", feeder, re.IGNORECASE)
    for subset, actions in builder.SUBSETS.items():
        if count == len(actions):
            protocol = f"{subset}_x{division[1].lower()}" if division else ""
            return protocol, [builder.ACTION_NAMES[action] for action in actions]
    return "", []
