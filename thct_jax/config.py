"""The default config, and how configs are loaded, overridden, checked and compared."""

import ast
import difflib
import math
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from thct_jax.errors import UserError

PACKAGED = Path(__file__).parent / "configs"


def default_config() -> ConfigDict:
    """The paper's recipe for NTU. docs/config.md explains each key."""
    config = ConfigDict(
        {
            "seed": 0,
            "epochs": 110,
            "batch_size": 32,
            "precision": "auto",
            "init_from": "",
            "eval_every_epochs": 10,
            "checkpoint_every_seconds": 30.0,
            "data": {
                "name": "",
                "protocol": "",
                "fold": 0,
                "frames": 120,
                "average_frames": False,
                "normalise": False,
            },
            "augment": {
                "min_crop": 0.5,
                "min_crop_frames": 64,
                "rotation": 0.3,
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
                "streams": ("transformer", "cnn"),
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
            "loss": {"smoothing": 0.1, "temperature": 1.0},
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
    """Runs `get_config` of the file `name`, or of the packaged config of that name."""
    path = Path(name) if Path(name).is_file() else PACKAGED / f"{name}.py"
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in PACKAGED.glob("[!_]*.py")))
        raise UserError(f"There is no config '{name}'. Give a Python file, or one of: {names}.")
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
            config.update_from_flattened_dict({key: _convert(value, type(defaults[key]))})
        except (ValueError, TypeError, SyntaxError) as error:
            raise UserError(
                f"config.{key} cannot be {value!r}. Give a value like {defaults[key]!r}."
            ) from error


def _convert(value: Any, kind: type) -> Any:
    if isinstance(value, str) and kind is tuple:
        items = [item.strip(" '\"") for item in value.strip("()[]").split(",")]
        value = [int(item) if item.isdecimal() else item for item in items if item]
    elif isinstance(value, str) and kind is not str:
        value = ast.literal_eval(value.capitalize())
    if value is None:  # A ConfigDict would take it for any type.
        raise TypeError
    return tuple(value) if kind is tuple else value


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


_POSITIVE: Rule = "above 0", lambda value: 0 < value < math.inf
_NOT_NEGATIVE: Rule = "0 or more", lambda value: 0 <= value < math.inf
_SHARE: Rule = "from 0 to 1", lambda value: 0 <= value <= 1
_ODD: Rule = "odd and above 0", lambda value: value > 0 and value % 2 == 1
_COUNTS: Rule = "whole numbers above 0", _counts

# By the last part of the key. Any other number must not be negative.
_RULES: dict[str, Rule] = {
    **dict.fromkeys(("epochs", "batch_size", "eval_every_epochs", "frames", "heads"), _POSITIVE),
    **dict.fromkeys(("embedding_width", "temperature", "learning_rate", "initial_gain"), _POSITIVE),
    **dict.fromkeys(("min_crop", "fusion_weight", "smoothing", "decay_factor"), _SHARE),
    **dict.fromkeys(("dropout", "attention_dropout", "joint_dropout", "stray_joints"), _SHARE),
    **dict.fromkeys(("token_kernel", "temporal_kernel"), _ODD),
    **dict.fromkeys(("widths", "qkv_widths", "decay_epochs"), _COUNTS),
    "windows_per_epoch": _POSITIVE,
    "speed_change": ("1 or more", lambda value: 1 <= value < math.inf),
    "seed": ("from 0 to 2147483647", lambda value: 0 <= value < 2**31),
    "width": ("2 or more", lambda value: value >= 2),
    "window": ("three counts: frames, joints, entities", lambda v: len(v) == 3 and _counts(v)),
    "precision": _one_of("auto", "float32", "bfloat16"),
    "streams": _some_of("transformer", "cnn"),
    **dict.fromkeys(("inputs", "transformer_inputs"), _some_of("joint", "bone", "motion")),
    "decay": _one_of("step", "cosine"),
    "optimizer.name": _one_of("sgd", "adamw"),
}


def check_config(config: ConfigDict) -> None:
    for key, value in flatten(config).items():
        rule = _RULES.get(key) or _RULES.get(key.rpartition(".")[2])
        if rule or isinstance(value, int | float):
            wanted, holds = rule or _NOT_NEGATIVE
            if not holds(value):
                raise UserError(f"config.{key} is {value!r}. It must be {wanted}.")
    if config.augment.stray_joints and not config.data.normalise:
        raise UserError(
            "config.augment.stray_joints works in body sizes. Set it to 0, or set data.normalise."
        )
    if not (config.model.streams and config.model.inputs):
        raise UserError("config.model.streams and config.model.inputs each need one name or more.")
    transformer = config.model.transformer
    if len(transformer.qkv_widths) not in (0, len(transformer.widths)):
        raise UserError("config.model.transformer.qkv_widths needs one value for each width.")
