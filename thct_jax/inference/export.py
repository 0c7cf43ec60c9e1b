"""`thct export`: the model as one file that runs without this package."""

import dataclasses
import importlib.util
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from thct_jax.errors import UserError
from thct_jax.files import MARK, atomic_write, check_replaceable, json_keys, write_json
from thct_jax.model.backends import ANY_PLATFORM, compile_forward
from thct_jax.model.network import FUSED
from thct_jax.model.per_frame import FUTURE, PAST
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run

# An ONNX file's second field, after the version. Reading it so needs no `onnx` package.
_ONNX_PRODUCER = bytes([0x12, len(MARK)]) + MARK.encode()


def export(folder: Path, form: str, out: Path) -> Path:
    """Writes [N, T, M, V, C] to logits as "onnx" or "stablehlo". Returns the settings' file."""
    if form == "onnx" and not importlib.util.find_spec("onnx"):
        raise UserError('ONNX needs an extra. In the project\'s folder: pip install ".[onnx]"')
    beside = _settings_path(out)
    check_replaceable(out, _is_exported_model)
    check_replaceable(beside, _is_settings_file)
    run = Run.open(folder)
    forward = compile_forward(run.model("float32"), ANY_PLATFORM)
    variables = read_checkpoint(folder).variables
    settings = {
        "classes": run.classes,
        "input_shape": ["N", *run.input_shape],
        "preprocessing": dataclasses.asdict(run.preprocessing),
        "layout": run.layout.to_json(),
    }
    if run.config.model.per_frame:
        names = ("stride", "switch_cost", "background_cost")
        own = {name: run.config.timeline[name] for name in names}
        settings["timeline"] = own | {"past": PAST, "future": FUTURE}

    def thct_jax_logits(poses: jax.Array) -> Any:  # StableHLO keeps the name, which marks the file.
        return forward(variables, poses)[FUSED]

    logits = jax.jit(thct_jax_logits)
    poses = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("N"), *run.input_shape), np.float32)
    if form == "onnx":
        from thct_jax.inference.onnx_graph import to_onnx

        metadata = {key: json.dumps(value) for key, value in settings.items()}
        content = to_onnx(logits.trace(poses).jaxpr, metadata)
    else:
        content = bytes(jax.export.export(logits, platforms=("cpu", "cuda"))(poses).serialize())
    with atomic_write(out) as temporary:
        temporary.write_bytes(content)
    write_json(beside, settings)
    return beside


def _is_exported_model(path: Path) -> bool:
    content = path.read_bytes()
    if content[2:].startswith(_ONNX_PRODUCER):
        return True
    exported = jax.export.deserialize(bytearray(content))
    if exported.fun_name == "<lambda>":  # As release 0.1 wrote it.
        ours = b"THCTNet.fused" in exported.mlir_module_serialized
        return ours and _is_settings_file(_settings_path(path))
    return exported.fun_name == "thct_jax_logits"


def _settings_path(model: Path) -> Path:
    return Path(f"{model}.json")


def _is_settings_file(path: Path) -> bool:
    return json_keys(path) - {"timeline"} == {"classes", "input_shape", "preprocessing", "layout"}
