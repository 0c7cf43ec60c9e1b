"""`thct export`: the model as one file that runs without this package."""

import dataclasses
import importlib.util
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from thct_jax.clip import unseen_joints
from thct_jax.errors import UserError
from thct_jax.files import MARK, atomic_write, check_replaceable, json_keys, write_json
from thct_jax.inference.forward import softmax
from thct_jax.inference.input_warnings import may_get_label
from thct_jax.model.backends import ANY_PLATFORM, compile_forward
from thct_jax.model.network import FUSED
from thct_jax.model.receptive_field import FUTURE, PAST
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run

# An ONNX file's second field names its producer. Comparing the bytes needs no `onnx` package.
_ONNX_PRODUCER = bytes([0x12, len(MARK)]) + MARK.encode()
_OUTPUTS = {"poses": "logits", "keypoints": "probabilities"}


def export(folder: Path, form: str, out: Path, inputs: str = "poses") -> Path:
    """Writes the model as "onnx" or "stablehlo". Returns the file of its settings.

    It maps model-ready "poses" to logits, or one raw clip's "keypoints" to probabilities.
    """
    if form == "onnx" and not importlib.util.find_spec("onnx"):
        raise UserError('ONNX needs an extra. In the project\'s folder: pip install ".[onnx]"')
    beside = _settings_path(out)
    check_replaceable(out, _is_exported_model)
    check_replaceable(beside, _is_settings_file)
    run = Run.open(folder)
    if inputs == "keypoints" and run.config.model.per_frame:
        raise UserError(f"{folder} labels frames, not whole clips. Leave out --inputs=keypoints.")
    shape = ["T", *run.layout.shape] if inputs == "keypoints" else ["N", *run.input_shape]
    settings = _settings(run, shape)

    function = _exported_function(run, inputs)
    example = jax.ShapeDtypeStruct(jax.export.symbolic_shape(",".join(map(str, shape))), np.float32)
    if form == "onnx":
        from thct_jax.inference.onnx_writer.convert import to_onnx

        metadata = {key: json.dumps(value) for key, value in settings.items()}
        content = to_onnx(function, example, inputs, [_OUTPUTS[inputs]], metadata)
    else:
        exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda"))(example)
        content = bytes(exported.serialize())
    with atomic_write(out) as temporary:
        temporary.write_bytes(content)
    write_json(beside, settings)
    return beside


def _exported_function(run: Run, inputs: str) -> Callable:
    """StableHLO keeps the function's name, which marks the file as ours."""
    forward = compile_forward(run.model("float32"), ANY_PLATFORM)
    variables = read_checkpoint(run.folder).variables

    def thct_jax_logits(poses: Any) -> Any:
        return forward(variables, poses)[FUSED]

    def thct_jax_probabilities(keypoints: Any) -> Any:
        """The steps of `Predictor.predict`. Where that refuses a clip, this gives NaN."""
        # As in any array, x and y alone show that a joint of three channels was not seen.
        has_score = run.layout.has_score or (None if run.layout.coordinates == 3 else False)
        channels: Any = jnp.moveaxis(keypoints, -1, 0)
        poses: Any = jnp.where(unseen_joints(channels, has_score)[..., None], 0, keypoints)
        batch = run.preprocessing.of_conformed([poses])
        logits: Any = jnp.where(may_get_label(run, poses), thct_jax_logits(batch)[0], 0)
        return jnp.where(jnp.isfinite(poses).all(), softmax(logits), np.nan)

    return thct_jax_probabilities if inputs == "keypoints" else thct_jax_logits


def _settings(run: Run, input_shape: list) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "classes": run.classes,
        "input_shape": input_shape,
        "preprocessing": dataclasses.asdict(run.preprocessing),
        "layout": run.layout.to_json(),
    }
    if run.layout.estimator:  # The file is passed on, so it must not show the trainer's folders.
        settings["layout"]["estimator"]["path"] = Path(run.layout.estimator.path).name
    if run.config.model.per_frame:
        names = ("stride", "switch_cost", "background_cost")
        own = {name: run.config.timeline[name] for name in names}
        settings["timeline"] = own | {"past": PAST, "future": FUTURE}
    return settings


def _is_exported_model(path: Path) -> bool:
    content = path.read_bytes()
    if content[2:].startswith(_ONNX_PRODUCER):
        return True
    exported = jax.export.deserialize(bytearray(content))
    if exported.fun_name == "<lambda>":  # As release 0.1 wrote it.
        ours = b"THCTNet.fused" in exported.mlir_module_serialized
        return ours and _is_settings_file(_settings_path(path))
    return exported.fun_name in ("thct_jax_logits", "thct_jax_probabilities")


def _settings_path(model: Path) -> Path:
    return Path(f"{model}.json")


def _is_settings_file(path: Path) -> bool:
    return json_keys(path) - {"timeline"} == {"classes", "input_shape", "preprocessing", "layout"}
