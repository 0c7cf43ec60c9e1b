"""THCT-Net: the two streams and their fusion."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from thct_jax.model.cnn import CNNStream
from thct_jax.model.facing import Facing
from thct_jax.model.inputs import derive_inputs
from thct_jax.model.novelty import CALIBRATION
from thct_jax.model.operations import Operations
from thct_jax.model.transformer import TransformerStream

FUSED = "fused"
EMBEDDING = "embedding"


def fuse(logits: dict[str, Array], share: float) -> dict[str, Array]:
    """Adds the late fusion of the streams' logits, in which the Transformer stream has `share`."""
    if len(logits) == 1:
        (fused,) = logits.values()
    else:
        fused = share * logits["transformer"] + (1 - share) * logits["cnn"]
    return {FUSED: fused, **logits}


class THCTNet(nn.Module):
    """[N, T, M, V, C] to logits [N, classes], under "fused" and under each stream's name.

    The defaults are the paper's, for NTU. A stream set to None is left out. `dtype` is that of
    the products and activations; weights, norm statistics and logits are always float32.
    """

    num_classes: int
    transformer: nn.Module | None = TransformerStream()
    cnn: nn.Module | None = CNNStream()
    fusion_weight: float = 0.5  # The Transformer stream's share.
    inputs: Sequence[str] = ("joint",)  # Or "bone" or "motion".
    transformer_inputs: Sequence[str] = ()  # Further ones, for that stream alone.
    parents: Sequence[Sequence[int]] = ()  # [M][V], for bones.
    has_score: bool = False  # The last channel is a confidence.
    dtype: DTypeLike = jnp.float32
    facing: bool = False  # Turns each body to face its partner.
    operations: type[Operations] = Operations  # `backends.fastest_form` chooses others.

    @nn.compact
    def __call__(self, x: Array, *, train: bool = False) -> dict[str, Array]:
        points, score = jnp.split(x.astype(jnp.float32), [x.shape[-1] - self.has_score], axis=-1)
        headings: list[Array] = []
        if self.facing and x.shape[2] > 1:
            # One stream learns where each body faced, for classes that differ only in that.
            points, *headings = Facing(name="axes")(points, train=train)
        streams = {
            "transformer": (self.transformer, (*self.inputs, *self.transformer_inputs), headings),
            "cnn": (self.cnn, self.inputs, []),
        }
        ops, logits = self.operations(self.dtype), {}
        for name, (stream, inputs, more) in streams.items():
            if stream is not None:
                derived = derive_inputs(points, inputs, self.parents)
                features = jnp.concatenate([derived, *more, score], axis=-1)
                logits[name] = stream(features, self.num_classes, ops, train=train)
        return fuse(logits, self.fusion_weight)

    def fused(self, x: Array) -> Array:
        return self(x)[FUSED]


def with_temperature_alone(variables: dict[str, Any]) -> dict[str, Any]:
    """Variables of one form, calibrated or not, so that they share a compiled forward pass."""
    temperature = variables.get(CALIBRATION, {}).get("temperature", np.float32(1))
    return {**variables, CALIBRATION: {"temperature": np.asarray(temperature)}}


def apply_with_embedding(model: nn.Module, variables: dict[str, Any], x: Array) -> dict[str, Any]:
    """The model's logits, and under EMBEDDING its streams' last features side by side, [N, D].

    A per-frame model has no embedding. Calibration scales the fused logits.
    """
    logits, sown = model.apply(variables, x, mutable="intermediates")
    if CALIBRATION in variables:
        logits = {**logits, FUSED: logits[FUSED] / variables[CALIBRATION]["temperature"]}
    features = jax.tree.leaves(sown)
    return {**logits, EMBEDDING: jnp.concatenate(features, axis=-1)} if features else dict(logits)
