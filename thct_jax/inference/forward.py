"""A trained run's forward pass."""

from typing import Any, NamedTuple

import jax
import numpy as np

from thct_jax.model.backends import compile_forward
from thct_jax.model.network import EMBEDDING, FUSED
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run


class Outputs(NamedTuple):
    logits: np.ndarray  # Fused: [N, classes], or [N, steps, classes] of a per-frame model.
    embeddings: np.ndarray  # [N, D]. A per-frame model has none, so its D is 0.


class Forward:
    """Model-ready float32 [N, T, M, V, C] to `Outputs`, with the run's newest weights."""

    def __init__(self, run: Run, precision: str, variables: dict[str, Any] | None = None):
        self._variables = jax.device_put(variables or read_checkpoint(run.folder).variables)
        self._forward = compile_forward(run.model(precision), jax.default_backend())

    def __call__(self, batch: np.ndarray) -> Outputs:
        outputs = self._forward(self._variables, batch)
        embeddings = outputs.get(EMBEDDING, batch[:, :0, 0, 0, 0])
        return Outputs(np.asarray(outputs[FUSED]), np.asarray(embeddings, np.float32))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis. Equal logits give exactly equal shares of 1."""
    xp = logits.__array_namespace__()
    weights = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
