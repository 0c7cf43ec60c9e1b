"""Batch norm, with a gradient that keeps and reads less than JAX's own."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from thct_jax.model.operations import EPSILON


@jax.custom_vjp
def batch_norm(y: Array, scale: Array, offset: Array) -> tuple[Array, Array, Array]:
    """Normalises [N, ..., C]. Also returns the mean and the variance, which carry no gradient."""
    return _forward(y, scale, offset)[0]


def _forward(y: Array, scale: Array, offset: Array) -> tuple[tuple, tuple]:
    mean, mean_square = _moments(y, y) / _count(y)
    variance = jnp.maximum(mean_square - mean * mean, 0)
    inverse_deviation = jax.lax.rsqrt(variance + EPSILON)
    gain = scale * inverse_deviation
    normed = y * gain + (offset - mean * gain)
    return (normed, mean, variance), (y, mean, inverse_deviation, gain)


def _backward(saved: tuple, grads: tuple) -> tuple[Array, Array, Array]:
    # Unlike JAX's own gradient, this keeps only `y`, in its narrow type, and reads it twice.
    y, mean, inverse_deviation, gain = saved
    grad_offset, along_y = _moments(grads[0], y)
    grad_scale = (along_y - mean * grad_offset) * inverse_deviation
    correction = (grad_offset + (y - mean) * (inverse_deviation * grad_scale)) / _count(y)
    return (gain * (grads[0] - correction)).astype(y.dtype), grad_scale, grad_offset


batch_norm.defvjp(_forward, _backward)


def _count(y: Array) -> int:
    return math.prod(y.shape[:-1])


def _moments(a: Array, b: Array) -> Array:
    """[2, C]: each channel's sums of a and of a b, in float32."""
    a, b = (x.reshape(-1, x.shape[-1]).astype(jnp.float32) for x in (a, b))
    # XLA's fast sums take only matrices, and the barrier stops it from undoing the reshape.
    a, b = jax.lax.optimization_barrier((a, b))
    return jnp.stack([a.sum(0), (a * b).sum(0)])
