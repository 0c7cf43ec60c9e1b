"""Running exported files."""

import json

import jax
import numpy as np
import onnx
import onnxruntime

import thct_jax
from thct_jax.inference.export import export


def onnx_session(content):
    model = onnx.load_from_string(content)
    onnx.checker.check_model(model, full_check=True)
    names = [node.name for node in model.graph.node]
    assert all(names) and len(set(names)) == len(names)  # Or onnxruntime 1.19 to 1.21 refuses it.
    return onnxruntime.InferenceSession(content)


def exported(run, form, folder, inputs="poses"):
    """The file `folder`/model.`form` as a function, and its settings."""
    out = folder / f"model.{form}"
    settings = json.loads(export(run, form, out, inputs).read_text())
    if form == "stablehlo":
        return jax.export.deserialize(bytearray(out.read_bytes())).call, settings
    session = onnx_session(out.read_bytes())
    return lambda x: session.run(None, {inputs: x})[0], settings


def assert_exports_match(run, folder, poses=None):
    """On model-ready clips, by default 7 of noise, and on one. Returns them and the logits."""
    model = thct_jax.load(run)
    if poses is None:
        poses = np.random.default_rng(0).normal(size=(7, *model.run.input_shape)).astype(np.float32)
        poses[1, :, 1] = 0
    expected = np.concatenate([model.logits(clip[None]) for clip in poses])
    for form in ("onnx", "stablehlo"):
        logits, settings = exported(run, form, folder)
        assert settings["classes"] == model.classes
        assert settings["preprocessing"]["frames"] == poses.shape[1]
        for size in (1, len(poses)):
            np.testing.assert_allclose(logits(poses[:size]), expected[:size], rtol=1e-4, atol=1e-4)
    return poses, expected
