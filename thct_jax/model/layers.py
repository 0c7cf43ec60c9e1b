"""The layers that both streams are built from."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from thct_jax.model.operations import EPSILON, Operations

MOMENTUM = 0.9

conv_init = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
Dense = functools.partial(nn.Dense, precision="highest")


def classify(stream: nn.Module, embedding: Array, classes: int) -> Array:
    """A stream's last layer, whose input [N, D] is kept for `apply_with_embedding`."""
    stream.sow("intermediates", "features", embedding)
    return Dense(classes, name="classifier")(embedding)


class ConvNorm(nn.Module):
    """A convolution's `kernel`, and the bias and batch `norm` that follow it.

    The statistics are those of the global batch, on any number of devices.
    """

    shape: tuple[int, ...]  # Of the kernel: any taps, then input and output channels.
    ops: Operations
    train: bool

    def setup(self) -> None:
        features = self.shape[-1:]
        self.kernel = self.param("kernel", conv_init, self.shape)
        self.bias = self.param("bias", nn.initializers.zeros, features)
        self.scale = self.param("scale", nn.initializers.ones, features)
        self.offset = self.param("offset", nn.initializers.zeros, features)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, features)
        self.variance = self.variable("batch_stats", "variance", jnp.ones, features)

    def pointwise(self, x: Array) -> Array:
        return self.norm(self.ops.pointwise(x, self.kernel))

    def over_plane(self, x: Array) -> Array:
        return self.norm(self.ops.convolve_plane(x, self.kernel))

    def over_frames(self, x: Array) -> Array:
        return self.norm(self.ops.convolve_frames(x, self.kernel))

    def norm(self, y: Array) -> Array:
        """Returns float32, so that the shortcut and the activation round only once."""
        # The bias only moves the mean, so it never has to be added to the large array.
        if not self.train:
            gain = self.scale * jax.lax.rsqrt(self.variance.value + EPSILON)
            return y * gain + (self.offset + (self.bias - self.mean.value) * gain)
        normed, mean, variance = self.ops.batch_norm(y, self.scale, self.offset)
        if not self.is_initializing():
            count = math.prod(y.shape[:-1])
            unbiased = variance * (count / max(count - 1, 1))
            # The first batch replaces the initial values, which are wrong by orders of magnitude.
            untrained = (self.mean.value == 0) & (self.variance.value == 1)
            share = jnp.where(untrained, 1, 1 - MOMENTUM)
            self.mean.value += share * (mean + self.bias - self.mean.value)
            self.variance.value += share * (unbiased - self.variance.value)
        return normed
