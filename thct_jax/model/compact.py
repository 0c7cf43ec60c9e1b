"""A compact THCT-Net, whose tokens are whole bodies at a few steps of a clip: [N, M, U, C].

The CNN stream sees the bodies as the camera does. The Transformer stream sees them in their own
axes, so that a new view misleads it less.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from thct_jax.model.body_axes import BodyAxes
from thct_jax.model.body_features import (
    Bodies,
    dot,
    path_features,
    scalar_features,
    vector_features,
)
from thct_jax.model.layers import MOMENTUM, ConvNorm, classify
from thct_jax.model.network import fuse
from thct_jax.model.operations import Operations
from thct_jax.model.own_stream import OwnStream

_DILATIONS = 1, 2, 4
_FEATURE_LIMIT = 5  # In deviations. A tracker's slip can be hundreds.


class Embedding(nn.Module):
    """Features [N, M, U, F] of unlike sizes to tokens."""

    width: int
    dropout: float  # Hides features for a whole clip.
    ops: Operations

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        x = nn.BatchNorm(not train, -1, MOMENTUM, use_bias=False, use_scale=False, name="norm")(x)
        x = jnp.clip(x, -_FEATURE_LIMIT, _FEATURE_LIMIT)
        x = x / (1 + jnp.abs(x) / _FEATURE_LIMIT)
        x = nn.Dropout(self.dropout, (1, 2), not train, name="dropout")(x).astype(self.ops.dtype)
        linear = ConvNorm((x.shape[-1], self.width), self.ops, train, name="linear")
        return self.ops.leaky_relu(linear.pointwise(x))


class TemporalConvolution(nn.Module):
    """Three steps of a body, and optionally its partner's present one, with a shortcut."""

    dilation: int
    with_partner: bool
    ops: Operations

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        # By `split`, since the gradient of a slice is slow on a CPU.
        _, entities, steps, _ = x.shape
        reach = min(self.dilation, steps)
        start, later = jnp.split(x, [reach], axis=2)
        earlier, _ = jnp.split(x, [steps - reach], axis=2)
        ends = jnp.zeros_like(start)
        taps = [jnp.concatenate([ends, earlier], axis=2), x, jnp.concatenate([later, ends], axis=2)]
        if self.with_partner and entities > 1:
            taps.append((x.sum(axis=1, keepdims=True) - x) / (entities - 1))
        layer = ConvNorm((len(taps) * x.shape[-1], x.shape[-1]), self.ops, train, name="linear")
        return self.ops.leaky_relu(layer.pointwise(jnp.concatenate(taps, axis=-1)) + x)


class AttentionBlock(nn.Module):
    """Equation 6 and the feed-forward layer. A depends on the time apart, and on whose body."""

    width: int
    heads: int
    ops: Operations

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        ops, (clips, entities, steps, channels) = self.ops, x.shape

        def layer(name: str, x: Array) -> Array:
            return ConvNorm((x.shape[-1], self.width), ops, train, name=name).pointwise(x)

        tokens, depth = (
            x.reshape(clips, entities * steps, channels),
            max(self.width // self.heads, 1),
        )
        kernel = self.param(
            "kernel", nn.initializers.lecun_normal(), (channels, 3 * self.heads * depth)
        )
        heads = ops.pointwise(tokens, kernel).reshape(clips, -1, 3, self.heads, depth)
        queries, keys, values = jnp.unstack(heads.transpose(2, 0, 3, 1, 4))
        scores = ops.einsum("nhvc,nhuc->nhvu", queries, keys) / np.sqrt(depth, dtype=np.float32)
        alpha = self.param("alpha", nn.initializers.constant(1 / steps), (self.heads, 1, 1))
        maps = alpha * jnp.tanh(scores) + self._prior(entities, steps)
        y = ops.einsum("nhvu,nhuc->nvhc", maps.astype(x.dtype), values)

        shortcut = x if channels == self.width else layer("shortcut", x)
        y = ops.leaky_relu(layer("projection", y.reshape(clips, entities, steps, -1)) + shortcut)
        return ops.leaky_relu(layer("feed_forward", y) + y)

    def _prior(self, entities: int, steps: int) -> Array:
        entity, step = np.divmod(np.arange(entities * steps), steps)
        relation = step - step[:, None] + steps - 1 + (entity != entity[:, None]) * (2 * steps - 1)
        shape = self.heads, relation.max() + 1
        return self.param("prior", nn.initializers.normal(1 / steps), shape)[:, relation]


def pool(x: Array, roles: bool, train: bool) -> Array:
    """Tokens to [N, D]: their means and maxima, for each entity where entities have `roles`."""
    x = x.astype(jnp.float32)
    x = x if roles else x.reshape(x.shape[0], 1, -1, x.shape[-1])
    if train:  # The gradient of `max` tests floats for equality, so XLA must compute them once.
        x = jax.lax.optimization_barrier(x)
    return jnp.concatenate([x.mean(axis=2), x.max(axis=2)], axis=-1).reshape(x.shape[0], -1)


class CompactCNNStream(nn.Module):
    """Features [N, M, U, F] to logits [N, classes]."""

    width: int
    feature_dropout: float
    dropout: float
    roles: bool

    @nn.compact
    def __call__(self, x: Array, classes: int, ops: Operations, *, train: bool) -> Array:
        x = Embedding(self.width, self.feature_dropout, ops, name="embedding")(x, train=train)
        for index, dilation in enumerate(_DILATIONS):
            x = TemporalConvolution(dilation, index > 0, ops, name=f"temporal_{index}")(
                x, train=train
            )
        x = nn.Dropout(self.dropout, deterministic=not train, name="dropout")(
            pool(x, self.roles, train)
        )
        return classify(self, x, classes)


class CompactTransformerStream(nn.Module):
    """Features [N, M, U, F] to logits [N, classes]."""

    embedding_width: int
    widths: Sequence[int]
    heads: int
    feature_dropout: float
    dropout: float
    roles: bool

    @nn.compact
    def __call__(self, x: Array, classes: int, ops: Operations, *, train: bool) -> Array:
        x = Embedding(self.embedding_width, self.feature_dropout, ops, name="embedding")(
            x, train=train
        )
        x = TemporalConvolution(1, False, ops, name="temporal")(x, train=train)
        for index, width in enumerate(self.widths):
            x = AttentionBlock(width, self.heads, ops, name=f"block_{index}")(x, train=train)
        x = nn.Dropout(self.dropout, deterministic=not train, name="dropout")(
            pool(x, self.roles, train)
        )
        return classify(self, x, classes)


class CompactNet(nn.Module):
    """[N, T, M, V, C] to logits [N, classes], named as THCTNet's are."""

    num_classes: int
    transformer: nn.Module | None
    cnn: nn.Module | None
    fusion_weight: float
    window: int  # The frames in a step.
    facing: bool  # The Transformer stream sees each body in its own axes.
    inputs: Sequence[str]
    transformer_inputs: Sequence[str]
    has_score: bool
    dtype: DTypeLike = jnp.float32
    operations: type[Operations] = Operations

    @nn.compact
    def __call__(self, x: Array, *, train: bool = False) -> dict[str, Array]:
        bodies = Bodies.of(x.astype(jnp.float32), self.window, self.has_score)
        # A variable, since bones that are inferred from the data differ from fold to fold.
        shape = x.shape[2], x.shape[3], x.shape[3]
        parents = self.variable("batch_stats", "bones", lambda: {"parents": jnp.zeros(shape)})
        ops, logits = self.operations(self.dtype), {}
        for name, stream in (("transformer", self.transformer), ("cnn", self.cnn)):
            if stream is not None:
                seen = (
                    x
                    if isinstance(stream, OwnStream)
                    else self._features(bodies, parents.value["parents"], name, train)
                )
                logits[name] = stream(seen, self.num_classes, ops, train=train)
        return fuse(logits, self.fusion_weight)

    def _features(self, bodies: Bodies, parents: Array, stream: str, train: bool) -> Array:
        inputs = (
            (*self.inputs, *self.transformer_inputs) if stream == "transformer" else self.inputs
        )
        paths = path_features(bodies, inputs)
        scalars, vectors = scalar_features(bodies, inputs), vector_features(bodies, inputs, parents)
        vectors += paths
        if self.facing and stream == "transformer" and vectors:
            axes = BodyAxes(name="axes")(bodies, train=train)
            scalars += [dot(jnp.concatenate(vectors, axis=-1), axis) for axis in axes]
            # These stay as the camera saw them, for classes that differ only in direction.
            vectors = [*paths, *(jnp.broadcast_to(axis, bodies.centres.shape) for axis in axes[:2])]
        channels = list(jnp.concatenate(vectors, axis=-1)) if vectors else []
        return jnp.concatenate([*scalars, *channels], axis=-1)
