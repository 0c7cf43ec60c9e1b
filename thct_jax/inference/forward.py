"""A trained run's forward pass, on NumPy arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thct_jax.runs.run import Run


class Outputs(NamedTuple):
    logits: np.ndarray  # Fused: [N, classes], or [N, steps, classes] of a per-frame model.
    embeddings: np.ndarray  # [N, D]. A per-frame model has none, so its D is 0.


Forward = Callable[[np.ndarray], Outputs]  # It takes a model-ready float32 [N, T, M, V, C].


def compiled_forward(run: Run, variables: dict[str, Any], precision: str) -> Forward:
    """The forward pass on JAX's default device."""
    import jax  # Imported here, because `thct predict` can often do without it.

    from thct_jax.model.backends import compile_forward

    on_device = jax.device_put(variables)
    apply = compile_forward(run.model(precision), jax.default_backend())

    def forward(batch: np.ndarray) -> Outputs:
        logits, embeddings = select_outputs(apply(on_device, batch))
        return Outputs(np.asarray(logits), np.asarray(embeddings, np.float32))

    return forward


def select_outputs(outputs: dict[str, Any]) -> Outputs:
    """The part of `compile_forward`'s result that prediction uses."""
    from thct_jax.model.network import EMBEDDING, FUSED

    logits = outputs[FUSED]
    return Outputs(logits, outputs[EMBEDDING] if EMBEDDING in outputs else logits[:, 0, :0])


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over the last axis. Equal logits give exactly equal shares of 1."""
    xp = logits.__array_namespace__()
    weights = xp.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
