"""The Transformer stream (paper III-A)."""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thct_jax.model.layers import MOMENTUM, ConvNorm, classify, conv_init
from thct_jax.model.operations import Operations


def tokenise(x: Array, window: Sequence[int], strided: bool) -> Array:
    """[N, T, M, V, C] to tokens [N, U, F, P, C], by a window of (frames, joints, entities)."""
    x = x.swapaxes(2, 3)
    shape = []
    for axis, size in enumerate(window, start=1):
        length = x.shape[axis]
        if length % size:
            edge = jax.lax.slice_in_dim(x, length - 1, length, axis=axis)
            x = jnp.concatenate([x] + [edge] * (-length % size), axis)
        count = x.shape[axis] // size
        shape += [size, count] if strided else [count, size]
    between, within = ((2, 4, 6), (1, 3, 5)) if strided else ((1, 3, 5), (2, 4, 6))
    clips, channels = x.shape[0], x.shape[-1]
    x = x.reshape(clips, *shape, channels).transpose(0, *between, *within, 7)
    return x.reshape(clips, -1, window[0], window[1] * window[2], channels)


def position_code(tokens: int, channels: int) -> np.ndarray:
    """[U, C]: the sinusoid of each token's index."""
    channel = np.arange(channels)
    angle = np.arange(tokens)[:, None] / 10000 ** (channel // 2 * 2 / channels)
    return np.where(channel % 2, np.cos(angle), np.sin(angle)).astype(np.float32)


class AttentionMaps(nn.Module):
    """Equations 3, 4 and the bracket of 6: tokens to maps [N, H, source, target]."""

    heads: int
    qkv_width: int
    sqrt_scale: bool
    ops: Operations

    @nn.compact
    def __call__(self, x: Array) -> Array:
        clips, tokens, frames, positions, channels = x.shape
        features = 2 * self.heads * self.qkv_width
        kernel = self.param("kernel", conv_init, (channels, features))
        bias = self.param("bias", nn.initializers.zeros, (features,))
        alpha = self.param("alpha", nn.initializers.ones, (self.heads, 1, 1))
        prior_init = nn.initializers.constant(1 / tokens)
        prior = self.param("prior", prior_init, (self.heads, tokens, tokens))

        coded = (x + position_code(tokens, channels)[:, None, None]).astype(x.dtype)
        both = (self.ops.pointwise(coded, kernel) + bias).astype(x.dtype)
        both = both.reshape(clips, tokens, -1, 2, self.heads, self.qkv_width)
        scores = self.ops.compare_tokens(both)
        length = frames * positions * self.qkv_width
        return alpha * jnp.tanh(scores / (math.sqrt(length) if self.sqrt_scale else length)) + prior


class Block(nn.Module):
    """Attention, the feed-forward layer and temporal aggregation, on tokens."""

    width: int
    qkv_width: int
    heads: int
    token_kernel: int
    temporal_kernel: int
    sqrt_scale: bool
    dropout: float
    ops: Operations

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        ops, channels, width = self.ops, x.shape[-1], self.width
        widens = channels != width

        def layer(name: str, *inputs: int) -> ConvNorm:
            return ConvNorm((*inputs, width), ops, train, name=name)

        maps = AttentionMaps(self.heads, self.qkv_width, self.sqrt_scale, ops, name="attention")(x)
        maps = nn.Dropout(self.dropout, deterministic=not train, name="dropout")(maps)
        shortcut = layer("shortcut", channels).pointwise(x).astype(x.dtype) if widens else x

        # Equation 6, then the convolution along the tokens.
        projection = layer("projection", self.token_kernel, self.heads, channels)
        y = ops.attend_and_project(maps, x, projection.kernel)
        y = ops.leaky_relu(projection.norm(y) + shortcut)
        y = ops.leaky_relu(layer("feed_forward", width).pointwise(y) + shortcut)

        shortcut = layer("temporal_shortcut", width).pointwise(y) if widens else y
        y = layer("temporal", self.temporal_kernel, width).over_frames(y)
        return ops.leaky_relu(y + shortcut)


class TransformerStream(nn.Module):
    """[N, T, M, V, C] to logits [N, classes]. The defaults are the paper's, for NTU."""

    window: Sequence[int] = (20, 1, 2)  # Frames, joints, entities.
    embedding_width: int = 64
    widths: Sequence[int] = (64, 64, 128, 128, 256, 256, 256, 256)
    qkv_widths: Sequence[int] = ()  # By default a quarter of each width.
    heads: int = 3
    token_kernel: int = 5
    temporal_kernel: int = 5
    strided_windows: bool = True  # As in ISTA-Net's code. The paper's text has False,
    sqrt_scale: bool = False  # and True here.
    input_norm: bool = False  # Evens out inputs of unlike size, such as joints and motion.
    whole_bodies: bool = False  # Embeds all joints of an entity together, as one joint.
    joint_dropout: float = 0.0  # Hides joints for a whole clip.
    attention_dropout: float = 0.0
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: Array, classes: int, ops: Operations, *, train: bool) -> Array:
        if self.input_norm:
            x = nn.BatchNorm(not train, momentum=MOMENTUM, name="input_norm")(x)
        x = nn.Dropout(self.joint_dropout, (1, 4), not train, name="joint_dropout")(x)
        if self.whole_bodies:
            x = x.reshape(*x.shape[:3], 1, -1)
        x = tokenise(x, self.window, self.strided_windows)
        embedding = ConvNorm((x.shape[-1], self.embedding_width), ops, train, name="embedding")
        x = ops.leaky_relu(embedding.pointwise(x))
        qkv_widths = self.qkv_widths or [max(width // 4, 1) for width in self.widths]
        for index, (width, qkv_width) in enumerate(zip(self.widths, qkv_widths, strict=True)):
            x = Block(
                width=width,
                qkv_width=qkv_width,
                heads=self.heads,
                token_kernel=self.token_kernel,
                temporal_kernel=self.temporal_kernel,
                sqrt_scale=self.sqrt_scale,
                dropout=self.attention_dropout,
                ops=ops,
                name=f"block_{index}",
            )(x, train=train)
        x = x.mean((1, 2, 3), dtype=jnp.float32)
        x = nn.Dropout(self.dropout, deterministic=not train, name="dropout")(x)
        return classify(self, x, classes)
