"""The layer that both streams are built from: a convolution and its batch norm."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from thct_jax.model.convolutions import pointwise

SLOPE = 0.1
_MOMENTUM = 0.9
_EPSILON = 1e-5

conv_init = nn.initializers.variance_scaling(2.0, "fan_out", "normal")


def activate(x: Array, dtype: DTypeLike) -> Array:
    """Leaky ReLU, stored as `dtype`."""
    return _leaky_relu(x.astype(dtype))


@jax.custom_jvp
def _leaky_relu(x: Array) -> Array:
    return jnp.maximum(x, SLOPE * x)


@_leaky_relu.defjvp
def _leaky_relu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The output has the input's sign, and the next layer keeps it anyway.
    y = _leaky_relu(*primals)
    return y, jnp.where(y > 0, tangents[0], SLOPE * tangents[0])


class NormedConv(nn.Module):
    """`convolve(x, kernel)`, a bias and batch norm. Returns float32.

    The statistics are those of the global batch, on any number of devices.
    """

    features: int
    taps: tuple[int, ...] = ()  # The kernel's axes in front of [C, features].

    @nn.compact
    def __call__(
        self, x: Array, convolve: Callable[[Array, Array], Array] = pointwise, *, train: bool
    ) -> Array:
        shape = (self.features,)
        kernel = self.param("kernel", conv_init, (*self.taps, x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, shape)
        scale = self.param("scale", nn.initializers.ones, shape)
        offset = self.param("offset", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "variance", jnp.ones, shape)

        # The bias only moves the mean, so it never has to touch the large array.
        y = convolve(x, kernel)
        if not train:
            gain = scale * jax.lax.rsqrt(running_variance.value + _EPSILON)
            return y * gain + (offset + (bias - running_mean.value) * gain)
        normed, mean, variance = _normalise(y, scale, offset)
        if not self.is_initializing():
            count = math.prod(y.shape[:-1])
            unbiased = variance * (count / max(count - 1, 1))
            running_mean.value += (1 - _MOMENTUM) * (mean + bias - running_mean.value)
            running_variance.value += (1 - _MOMENTUM) * (unbiased - running_variance.value)
        return normed


def _channel_means(a: Array, b: Array) -> tuple[Array, Array]:
    axes = tuple(range(a.ndim - 1))
    return a.mean(axes), b.mean(axes)


@jax.custom_vjp
def _normalise(y: Array, scale: Array, offset: Array) -> tuple[Array, Array, Array]:
    """Batch norm, and its mean and variance, which carry no gradient."""
    return _normalise_forward(y, scale, offset)[0]


def _normalise_forward(y: Array, scale: Array, offset: Array) -> tuple[tuple, tuple]:
    wide = y.astype(jnp.float32)
    mean, mean_square = _channel_means(wide, wide * wide)
    variance = jnp.maximum(mean_square - mean * mean, 0)
    inverse_deviation = jax.lax.rsqrt(variance + _EPSILON)
    gain = scale * inverse_deviation
    normed = wide * gain + (offset - mean * gain)
    return (normed, mean, variance), (y, mean, inverse_deviation, gain)


def _normalise_backward(saved: tuple, grads: tuple) -> tuple[Array, Array, Array]:
    # Written out, it keeps only `y`, in its narrow type, and reads it twice.
    y, mean, inverse_deviation, gain = saved
    grad, count = grads[0], math.prod(y.shape[:-1])
    standard = (y - mean) * inverse_deviation
    along_offset, along_scale = _channel_means(grad, grad * standard)
    grad_y = gain * (grad - along_offset - standard * along_scale)
    return grad_y.astype(y.dtype), along_scale * count, along_offset * count


_normalise.defvjp(_normalise_forward, _normalise_backward)
