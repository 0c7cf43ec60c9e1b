"""The default config, and how configs are loaded, overridden, checked and compared."""

import ast
import difflib
import json
import math
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from thct_jax.errors import UserError

PACKAGED = Path(__file__).parent / "configs"
DESCRIPTION = "run.json"  # Where a run keeps its config.

# These may be None, or "auto" on the command line. Training then chooses them from the data.
CHOOSABLE = (
    "epochs",
    "batch_size",
    "eval_every_epochs",
    "data.frames",
    "augment.rotation",
    "augment.turn",
    "augment.turn_axis",
    "augment.mirror",
    "augment.mirror_axis",
    "augment.shuffle_entities",
    "model.transformer.window",
    "schedule.warmup_epochs",
)


def default_config() -> ConfigDict:
    """The paper's recipe for NTU. docs/config.md explains each key."""
    config = ConfigDict(
        {
            "seed": 0,
            "epochs": 110,
            "batch_size": 32,
            "precision": "auto",
            "init_from": "",
            "calibrate": False,
            "eval_every_epochs": 10,
            "checkpoint_every_seconds": 30.0,
            "data": {
                "name": "",
                "protocol": "",
                "fold": 0,
                "frames": 120,
                "average_frames": False,
                "normalise": False,
                "balance": 0.0,
            },
            "augment": {
                "min_crop": 0.5,
                "min_crop_frames": 64,
                "time_warp": 0.0,
                "rotation": 0.3,
                "turn": 0.0,
                "turn_axis": (0.0, 1.0, 0.0),
                "mirror": 0.0,
                "mirror_axis": 0,
                "distortion": 0.0,
                "stray_joints": 0.0,
                "shuffle_entities": True,
            },
            "timeline": {
                "stride": 0.0,
                "windows_per_epoch": 512,
                "speed_change": 1.4,
                "switch_cost": 4.0,
                "background_cost": 1.0,
            },
            "model": {
                "per_frame": False,
                "compact": False,
                "streams": ("transformer", "cnn"),
                "transformer_module": "",
                "cnn_module": "",
                "facing": False,
                "inputs": ("joint",),
                "transformer_inputs": (),
                "fusion_weight": 0.5,
                "initial_gain": 1.0,
                "transformer": {
                    "window": (20, 1, 2),
                    "embedding_width": 64,
                    "widths": (64, 64, 128, 128, 256, 256, 256, 256),
                    "qkv_widths": (),
                    "heads": 3,
                    "token_kernel": 5,
                    "temporal_kernel": 5,
                    "strided_windows": True,
                    "sqrt_scale": False,
                    "input_norm": False,
                    "whole_bodies": False,
                    "joint_dropout": 0.0,
                    "attention_dropout": 0.0,
                    "dropout": 0.0,
                },
                "cnn": {"width": 64, "hidden_norm": True, "dropout": 0.5},
            },
            "loss": {
                "function": "optax:softmax_cross_entropy",
                "smoothing": 0.1,
                "temperature": 1.0,
            },
            "optimizer": {"name": "sgd", "weight_decay": 4e-4},
            "schedule": {
                "learning_rate": 0.1,
                "warmup_epochs": 5,
                "decay": "step",
                "decay_factor": 0.1,
                "decay_epochs": (35, 60, 80, 95),
            },
        }
    )
    return config.lock()


def load_config(name: str) -> ConfigDict:
    """Runs `get_config` of the file `name`, or of the packaged config of that name.

    A run's folder gives the config that it was trained with.
    """
    path = Path(name) if Path(name).is_file() else PACKAGED / f"{name}.py"
    if not path.is_file() and (stored := Path(name, DESCRIPTION)).is_file():
        try:
            return config_from_keys(json.loads(stored.read_bytes())["config"])
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{stored} is damaged ({error}). Copy the run again.") from error
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in PACKAGED.glob("[!_]*.py")))
        raise UserError(
            f"There is no config '{name}'. Give a Python file, a run, or one of: {names}."
        )
    try:
        return config_from_keys(flatten(runpy.run_path(str(path))["get_config"]()))
    except Exception as error:  # The file is the user's, and so is whatever it raises.
        raise UserError(
            f"{path}: {type(error).__name__}: {error}\nMend the file: its get_config() must "
            "return the default config with some keys changed."
        ) from error


def config_from_keys(values: Mapping[str, Any]) -> ConfigDict:
    """The default config with `values`, whose keys are dotted."""
    config = default_config()
    override(config, values)
    return config


def override(config: ConfigDict, values: Mapping[str, Any]) -> None:
    """Sets dotted keys. Text, as from the command line, is read as the key's type."""
    defaults = flatten(default_config())
    for key, value in values.items():
        if key not in defaults:
            close = difflib.get_close_matches(key, defaults, n=1, cutoff=0.4)
            remedy = f"Did you mean '{close[0]}'?" if close else "docs/config.md lists them."
            raise UserError(f"The config has no key '{key}'. {remedy}")
        try:
            left_open = key in CHOOSABLE and (value is None or str(value).lower() == "auto")
            converted = None if left_open else _convert(value, type(defaults[key]))
            # The default first, as a ConfigDict checks no type where it holds None.
            config.update_from_flattened_dict({key: defaults[key]})
            config.update_from_flattened_dict({key: converted})
        except (ValueError, TypeError, SyntaxError) as error:
            raise UserError(
                f"config.{key} cannot be {value!r}. Give a value like {defaults[key]!r}."
            ) from error


def _convert(value: Any, kind: type) -> Any:
    if isinstance(value, str) and kind is tuple:
        items = [item.strip(" '\"") for item in value.strip("()[]").split(",")]
        value = [item if item[0].isalpha() else ast.literal_eval(item) for item in items if item]
    elif isinstance(value, str) and kind is not str:
        value = ast.literal_eval(value.capitalize())
    if value is None:  # A ConfigDict would take it for any type.
        raise TypeError
    return tuple(value) if kind is tuple else value


def keys_to_choose(config: ConfigDict) -> tuple[str, ...]:
    return tuple(key for key in CHOOSABLE if flatten(config)[key] is None)


def imported(path: str) -> Any:
    """What a config names as "module:name"."""
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:  # The module is the user's, and so is whatever it raises.
        raise UserError(
            f"The config names '{path}', which cannot be imported ({type(error).__name__}: "
            f"{error}). Write it as module:name, and put the module's folder in PYTHONPATH."
        ) from error


def flatten(config: ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Every value, under its dotted key."""
    values: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict):
            values |= flatten(value, f"{prefix}{key}.")
        else:
            values[prefix + key] = value
    return values


Rule = tuple[str, Callable[[Any], bool]]


def _one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


def _some_of(*choices: str) -> Rule:
    return f"some of {', '.join(choices)}", lambda values: {*values} <= {*choices}


def _counts(values: tuple) -> bool:
    return all(isinstance(value, int) and value > 0 for value in values)


def _is_direction(values: tuple) -> bool:
    numbers = len(values) == 3 and all(isinstance(value, int | float) for value in values)
    return numbers and 0 < math.hypot(*values) < math.inf


_POSITIVE: Rule = "above 0", lambda value: 0 < value < math.inf
_NOT_NEGATIVE: Rule = "0 or more", lambda value: 0 <= value < math.inf
_SHARE: Rule = "from 0 to 1", lambda value: 0 <= value <= 1
_ODD: Rule = "odd and above 0", lambda value: value > 0 and value % 2 == 1
_COUNTS: Rule = "whole numbers above 0", _counts
_INPUTS = _some_of("joint", "bone", "motion", "distance")

# By the last part of the key. Any other number must not be negative.
_RULES: dict[str, Rule] = {
    **dict.fromkeys(("epochs", "batch_size", "eval_every_epochs", "frames", "heads"), _POSITIVE),
    **dict.fromkeys(("embedding_width", "temperature", "learning_rate", "initial_gain"), _POSITIVE),
    **dict.fromkeys(("min_crop", "fusion_weight", "smoothing", "decay_factor"), _SHARE),
    **dict.fromkeys(("dropout", "attention_dropout", "joint_dropout", "stray_joints"), _SHARE),
    **dict.fromkeys(("token_kernel", "temporal_kernel"), _ODD),
    **dict.fromkeys(("widths", "qkv_widths", "decay_epochs"), _COUNTS),
    **dict.fromkeys(("balance", "time_warp", "mirror"), _SHARE),
    "turn_axis": ("a direction: x, y, z", _is_direction),
    "mirror_axis": ("0, 1 or 2", lambda value: value in range(3)),
    "windows_per_epoch": _POSITIVE,
    "speed_change": ("1 or more", lambda value: 1 <= value < math.inf),
    "seed": ("from 0 to 2147483647", lambda value: 0 <= value < 2**31),
    "width": ("2 or more", lambda value: value >= 2),
    "window": ("three counts: frames, joints, entities", lambda v: len(v) == 3 and _counts(v)),
    "precision": _one_of("auto", "float32", "bfloat16"),
    "streams": _some_of("transformer", "cnn"),
    **dict.fromkeys(("inputs", "transformer_inputs"), _INPUTS),
    "decay": _one_of("step", "cosine"),
    "optimizer.name": _one_of("sgd", "adamw"),
}


def check_config(config: ConfigDict) -> None:
    for key, value in flatten(config).items():
        rule = _RULES.get(key) or _RULES.get(key.rpartition(".")[2])
        if value is not None and (rule or isinstance(value, int | float)):
            wanted, holds = rule or _NOT_NEGATIVE
            if not holds(value):
                raise UserError(f"config.{key} is {value!r}. It must be {wanted}.")
    if config.augment.stray_joints and not config.data.normalise:
        raise UserError(
            "config.augment.stray_joints works in body sizes. Set it to 0, or set data.normalise."
        )
    if not (config.model.streams and config.model.inputs):
        raise UserError("config.model.streams and config.model.inputs each need one name or more.")
    model, transformer = config.model, config.model.transformer
    if "distance" in model.inputs + model.transformer_inputs and not model.compact:
        raise UserError(
            "Only model.compact has the input 'distance'. Set config.model.inputs anew."
        )
    if model.per_frame and (model.compact or model.transformer_module or model.cnn_module):
        raise UserError(
            "config.model.per_frame is a network of its own, which is not compact and takes no "
            "other modules. Start from the timeline config."
        )
    if len(transformer.qkv_widths) not in (0, len(transformer.widths)):
        raise UserError("config.model.transformer.qkv_widths needs one value for each width.")
