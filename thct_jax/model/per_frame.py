"""THCT-Net's two streams with an answer for each frame, where the paper has one for a clip.

Nothing is padded or pooled along time. So an answer depends only on the PAST frames before its own
and the FUTURE frames after it, and is the same whether they come live or from a file.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from thct_jax.model.frame_features import frame_features
from thct_jax.model.layers import MOMENTUM, ConvNorm, Dense
from thct_jax.model.network import fuse
from thct_jax.model.operations import Operations
from thct_jax.model.receptive_field import FUTURE, PAST, TAPS

_FEATURE_LIMIT = 5  # In deviations. A tracker's slip can be hundreds.


def convolve(layer: ConvNorm, x: Array, taps: Sequence[int]) -> Array:
    """[N, T, C] along time, with a shortcut. Frames that lack a neighbour are dropped."""
    length = x.shape[1] - (taps[-1] - taps[0])
    shifted = {tap: x[:, tap - taps[0] : tap - taps[0] + length] for tap in taps}
    y = layer.pointwise(jnp.concatenate(list(shifted.values()), axis=-1))
    return layer.ops.leaky_relu(y + shifted[0])


class FrameCNNStream(nn.Module):
    """Features [N, T, F] to logits. Dilation gives it the reach that pooling gives to a clip's."""

    width: int
    dropout: float

    @nn.compact
    def __call__(self, x: Array, classes: int, ops: Operations, *, train: bool) -> Array:
        embedding = ConvNorm((x.shape[-1], self.width), ops, train, name="embedding")
        x = ops.leaky_relu(embedding.pointwise(x))
        for index, taps in enumerate(TAPS):
            shape = len(taps) * self.width, self.width
            x = convolve(ConvNorm(shape, ops, train, name=f"temporal_{index}"), x, taps)
        x = nn.Dropout(self.dropout, (1,), not train, name="dropout")(x.astype(jnp.float32))
        return Dense(classes, name="classifier")(x)


class FrameTransformerStream(nn.Module):
    """Features [N, T, F] to logits. Its tokens are frames, and each attends to those near it."""

    width: int
    heads: int
    dropout: float

    @nn.compact
    def __call__(self, x: Array, classes: int, ops: Operations, *, train: bool) -> Array:
        def layer(name: str, inputs: int) -> ConvNorm:
            return ConvNorm((inputs, self.width), ops, train, name=name)

        x = ops.leaky_relu(layer("embedding", x.shape[-1]).pointwise(x))
        x = convolve(layer("temporal", 3 * self.width), x, TAPS[0])
        before, after = PAST - 2, FUTURE - 1  # What motion and that convolution leave.
        shortcut = x[:, before:-after]

        maps = self._attention_maps(shortcut, x, before + 1 + after, ops)
        heads = ops.einsum("nhvu,nuc->nvhc", maps.astype(x.dtype), x)
        heads = heads.reshape(*shortcut.shape[:2], -1)
        y = ops.leaky_relu(layer("projection", heads.shape[-1]).pointwise(heads) + shortcut)
        y = ops.leaky_relu(layer("feed_forward", self.width).pointwise(y) + y)
        y = nn.Dropout(self.dropout, (1,), not train, name="dropout")(y.astype(jnp.float32))
        return Dense(classes, name="classifier")(y)

    def _attention_maps(self, targets: Array, sources: Array, reach: int, ops: Operations) -> Array:
        """[N, H, target, source]: the paper's alpha tanh(Q K / scale) + A, with A by time apart."""
        queries, keys = (
            Dense(self.heads * (self.width // 4), name=name)(x).reshape(
                *x.shape[:2], self.heads, -1
            )
            for name, x in (("queries", targets), ("keys", sources))
        )
        scores = ops.einsum("nvhc,nuhc->nhvu", queries, keys) / queries.shape[-1]
        alpha = self.param("alpha", nn.initializers.constant(1 / reach), (self.heads, 1, 1))
        prior = self.param("prior", nn.initializers.normal(1 / reach), (self.heads, reach))
        apart = np.arange(sources.shape[1]) - np.arange(targets.shape[1])[:, None]
        in_reach = np.float32((apart >= 0) & (apart < reach))
        return (alpha * jnp.tanh(scores) + prior[:, apart.clip(0, reach - 1)]) * in_reach


class PerFrameNet(nn.Module):
    """[N, T, M, V, C] to logits [N, T - PAST - FUTURE, classes], named as THCTNet's are."""

    num_classes: int
    transformer: FrameTransformerStream | None
    cnn: FrameCNNStream | None
    fusion_weight: float
    parents: Sequence[Sequence[int]]  # [M][V]
    has_score: bool
    feature_dropout: float  # Hides features for a whole window.
    dtype: DTypeLike = jnp.float32
    operations: type[Operations] = Operations

    @nn.compact
    def __call__(self, x: Array, *, train: bool = False) -> dict[str, Array]:
        x = frame_features(x.astype(jnp.float32), self.parents, self.has_score)
        norm = nn.BatchNorm(not train, -1, MOMENTUM, use_bias=False, use_scale=False, name="norm")
        x = jnp.clip(norm(x), -_FEATURE_LIMIT, _FEATURE_LIMIT)
        x = nn.Dropout(self.feature_dropout, (1,), not train, name="dropout")(x)
        logits = {
            name: stream(x, self.num_classes, self.operations(self.dtype), train=train)
            for name, stream in (("transformer", self.transformer), ("cnn", self.cnn))
            if stream is not None
        }
        return fuse(logits, self.fusion_weight)
