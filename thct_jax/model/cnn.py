"""The CNN stream (paper III-B)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from thct_jax.model.inputs import motion
from thct_jax.model.layers import ConvNorm, Dense, classify
from thct_jax.model.operations import Operations, leaky_relu


def pool(x: Array) -> Array:
    """The maximum of each 2x2 cell of [N, height, width, C]. An odd edge is kept."""
    for axis in (1, 2):
        if x.shape[axis] % 2:
            x = jnp.concatenate([x, jax.lax.slice_in_dim(x, -1, None, axis=axis)], axis)
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        first, second = jnp.split(pairs, 2, axis + 1)
        # Not `max`, whose gradient has the same fault as that of `maximum`: see `leaky_relu`.
        x = jnp.where(first >= second, first, second).squeeze(axis + 1)
    return x


class Branch(nn.Module):
    """[N, T, M V, C] to [N, T / 4, width / 8, width]: features of each joint, then of all."""

    width: int
    ops: Operations

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        ops = self.ops

        def conv(x: Array, name: str, features: int, *taps: int) -> Array:
            layer = ConvNorm((*taps, x.shape[-1], features), ops, train, name=name)
            return ops.leaky_relu(layer.over_plane(x) if taps else layer.pointwise(x))

        x = conv(x, "point", self.width)
        x = conv(x, "temporal", self.width // 2, 3, 1)
        x = x.swapaxes(2, 3)  # Joints become channels, so that every kernel sees them all.
        x = pool(conv(x, "joint_0", self.width // 2, 3, 3))
        return pool(conv(x, "joint_1", self.width, 3, 3))


class CNNStream(nn.Module):
    """[N, T, M, V, C] to logits [N, classes]."""

    width: int = 64  # Of each branch's output. The other widths follow from it.
    hidden_norm: bool = True  # Without it, SGD diverges at the paper's rate.
    dropout: float = 0.5

    @nn.compact
    def __call__(self, x: Array, classes: int, ops: Operations, *, train: bool) -> Array:
        clips, frames, _, _, channels = x.shape
        x = x.reshape(clips, frames, -1, channels)
        branches = [
            Branch(self.width, ops, name="positions")(x, train=train),
            Branch(self.width, ops, name="motion")(motion(x), train=train),
        ]
        x = jnp.concatenate(branches, axis=-1)

        width = x.shape[-1]
        y = ConvNorm((1, 7, width, width), ops, train, name="residual_1x7").over_plane(x)
        y = ops.leaky_relu(y)
        y = ConvNorm((7, 1, width, width), ops, train, name="residual_7x1").over_plane(y)
        x = pool(ops.leaky_relu(y + x)).reshape(clips, -1).astype(jnp.float32)

        x = nn.Dropout(self.dropout, deterministic=not train, name="dropout")(x)
        if self.hidden_norm:
            x = ConvNorm((x.shape[-1], 2 * width), ops, train, name="hidden").pointwise(x)
        else:
            x = Dense(2 * width, name="hidden")(x)
        return classify(self, leaky_relu(x, jnp.float32), classes)
