"""The CNN stream (paper III-B)."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from thct_jax.model.convolutions import over_plane
from thct_jax.model.inputs import motion
from thct_jax.model.layers import NormedConv, activate


def pool(x: Array) -> Array:
    """The maximum of each 2x2 cell of [N, height, width, C]. An odd edge is kept."""
    clips, height, width, channels = x.shape
    x = jnp.pad(x, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)], constant_values=-jnp.inf)
    return x.reshape(clips, x.shape[1] // 2, 2, x.shape[2] // 2, 2, channels).max((2, 4))


class Branch(nn.Module):
    """[N, T, M V, C] to [N, T / 4, width / 8, width]: features of each joint, then of all."""

    width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        def conv(x: Array, name: str, features: int, *taps: int) -> Array:
            y = NormedConv(features, taps, name=name)(x, over_plane, train=train)
            return activate(y, self.dtype)

        x = activate(NormedConv(self.width, name="point")(x, train=train), self.dtype)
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
    def __call__(self, x: Array, classes: int, dtype: DTypeLike, *, train: bool) -> Array:
        clips, frames, _, _, channels = x.shape
        x = x.reshape(clips, frames, -1, channels)
        branches = [
            Branch(self.width, dtype, name="positions")(x, train=train),
            Branch(self.width, dtype, name="motion")(motion(x), train=train),
        ]
        x = jnp.concatenate(branches, axis=-1)

        y = NormedConv(2 * self.width, (1, 7), name="residual_1x7")(x, over_plane, train=train)
        y = activate(y, dtype)
        y = NormedConv(2 * self.width, (7, 1), name="residual_7x1")(y, over_plane, train=train)
        x = pool(activate(y + x, dtype)).reshape(clips, -1).astype(jnp.float32)

        x = nn.Dropout(self.dropout, deterministic=not train, name="dropout")(x)
        if self.hidden_norm:
            x = NormedConv(4 * self.width, name="hidden")(x, train=train)
        else:
            x = nn.Dense(4 * self.width, name="hidden")(x)
        return nn.Dense(classes, name="classifier")(activate(x, jnp.float32))
