"""Lets `thct predict` run a small model without importing JAX, which takes most of its time.

The first command converts the forward pass to ONNX, as an export does, and keeps the file in the
user's cache. Later commands only load that file into onnxruntime.
"""

import contextlib
import hashlib
import importlib.util
import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.config import flatten
from thct_jax.files import atomic_write
from thct_jax.inference.forward import Forward, Outputs, select_outputs
from thct_jax.inference.predictor import Predictor
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.video.cache import cache_folder

_MOST_WEIGHTS = 2_000_000  # A larger model gains more from XLA, or from a GPU, than it waits.
_KEPT_FILES = 16
_PACKAGE = Path(__file__).parents[1]


def load_for_command(folder: Path) -> Predictor:
    """As `load`, but for a process of our own, whose settings this may change."""
    run = Run.open(folder)
    variables = read_checkpoint(folder).variables
    if _suits_onnxruntime(run, variables):
        # This only saves time, so an old onnxruntime or an operation without a rule is no error.
        with contextlib.suppress(Exception):
            return Predictor(run, variables=variables, forward=_onnx_forward(run, variables))
    from thct_jax.runtime import start

    start()
    return Predictor(run, variables=variables)


def _suits_onnxruntime(run: Run, variables: dict[str, Any]) -> bool:
    # The code of a user's own stream could change without our noticing.
    own_code = any(key.endswith("_module") and value for key, value in run.config.model.items())
    installed = all(map(importlib.util.find_spec, ("onnx", "onnxruntime")))
    return installed and not own_code and _count_weights(variables["params"]) <= _MOST_WEIGHTS


def _count_weights(tree: Any) -> int:
    return sum(map(_count_weights, tree.values())) if isinstance(tree, dict) else tree.size


def _onnx_forward(run: Run, variables: dict[str, Any]) -> Forward:
    path = cache_folder("forward") / f"{_fingerprint(run, variables)}.onnx"
    try:
        session = _open_session(path.read_bytes())
    except Exception:  # The file is missing or damaged; onnxruntime's errors share no other base.
        content = _convert(run, variables)
        session = _open_session(content)
        with contextlib.suppress(OSError):  # The cache only saves time.
            _store(path, content)

    def forward(batch: np.ndarray) -> Outputs:
        return Outputs(*session.run(None, {"poses": batch.astype(np.float32, copy=False)}))

    return forward


def _fingerprint(run: Run, variables: dict[str, Any]) -> str:
    """A digest of everything that the forward pass depends on, our source code included."""
    sources = [*_PACKAGE.glob("model/**/*.py"), *_PACKAGE.glob("inference/**/*.py")]
    code = [path.read_bytes() for path in sorted(sources)]
    settings = repr((flatten(run.config), run.layout.to_json()))
    return hashlib.sha256(pickle.dumps((code, settings, variables))).hexdigest()


def _open_session(content: bytes) -> Any:
    # onnxruntime reports its use to Microsoft, unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Optimising the graph takes a tenth of a second, and makes so small a model no faster.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # By default it would start a thread for each of the host's cores, even those denied to us.
    if hasattr(os, "sched_getaffinity"):
        options.intra_op_num_threads = min(len(os.sched_getaffinity(0)), 4)
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _convert(run: Run, variables: dict[str, Any]) -> bytes:
    import jax

    from thct_jax.inference.onnx_writer.convert import to_onnx
    from thct_jax.model.backends import ANY_PLATFORM, compile_forward

    apply = compile_forward(run.model("float32"), ANY_PLATFORM)
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("N"), *run.input_shape), np.float32)
    return to_onnx(
        lambda poses: select_outputs(apply(variables, poses)), batch, "poses", Outputs._fields, {}
    )


def _store(path: Path, content: bytes) -> None:
    """Also removes the oldest files, so that the cache stays small."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)
    ours = path.parent.glob("[0-9a-f]" * len(path.stem) + ".onnx")
    for old in sorted(ours, key=os.path.getmtime)[:-_KEPT_FILES]:
        old.unlink()
