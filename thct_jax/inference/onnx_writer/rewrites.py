"""The JAX operations that ONNX lacks, each written in others that it has.

A function takes an operation's inputs, and its parameters by name.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_SMALL = 1e-3  # Below this, 1 + x loses too many of x's digits.


def _integer_pow(x: Array, y: int) -> Array:
    power = functools.reduce(jnp.multiply, [x] * abs(y)) if y else jnp.ones_like(x)
    return 1 / power if y < 0 else power


def _atan2(y: Array, x: Array) -> Array:
    angle = jnp.where(x == 0, jnp.sign(y) * (np.pi / 2), jnp.arctan(y / x))
    return angle + jnp.where(x < 0, jnp.where(y < 0, -np.pi, np.pi), 0)


def _tile(x: Array, reps: Sequence[int]) -> Array:
    for axis, count in enumerate(reps):
        x = jnp.concatenate([x] * count, axis)
    return x


def _unstack(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, index, axis, keepdims=False) for index in range(x.shape[axis])]


def _dynamic_slice(x: Array, *starts: Array, slice_sizes: Sequence[int]) -> Array:
    axes = tuple(range(x.ndim))
    numbers = lax.GatherDimensionNumbers(axes, (), axes)
    return lax.gather(x, jnp.stack(starts[: x.ndim]), numbers, slice_sizes, mode="clip")


def _dynamic_update_slice(x: Array, update: Array, *starts: Array) -> Array:
    axes = tuple(range(x.ndim))
    numbers = lax.ScatterDimensionNumbers(axes, (), axes)
    return lax.scatter(x, jnp.stack(starts), update, numbers, mode="clip")


def _pool(combine: Callable, neutral: float, x: Array, **window: Any) -> Array:
    """Combines one strided slice for each place in the window."""
    gaps = [
        (*ends, d - 1) for ends, d in zip(window["padding"], window["base_dilation"], strict=True)
    ]
    x = lax.pad(x, np.array(neutral, x.dtype), gaps)
    sizes = zip(window["window_dimensions"], window["window_dilation"], strict=True)
    places = [range(0, size * step, step) for size, step in sizes]
    parts = []
    for starts in itertools.product(*places):
        ends = [n - own[-1] + at for n, own, at in zip(x.shape, places, starts, strict=True)]
        parts.append(lax.slice(x, starts, ends, window["window_strides"]))
    return functools.reduce(combine, parts)


REWRITES: dict[str, Callable] = {
    "atan2": _atan2,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "erfc": lambda x: 1 - lax.erf(x),
    "exp2": lambda x, **_: jnp.exp(x * np.float32(np.log(2))),
    "expm1": lambda x, **_: jnp.where(abs(x) < _SMALL, x + x * x / 2, jnp.exp(x) - 1),
    "integer_pow": _integer_pow,
    "is_finite": lambda x: abs(x) < np.inf,
    "log1p": lambda x, **_: jnp.where(abs(x) < _SMALL, x - x * x / 2, jnp.log(1 + x)),
    "ne": lambda a, b: ~(a == b),
    "reduce_and": lambda x, axes, **_: ~(~x).any(axes),
    "reduce_or": lambda x, axes, **_: x.astype(np.int32).max(axes) > 0,
    "reduce_window_max": functools.partial(_pool, jnp.maximum, -np.inf),
    "reduce_window_min": functools.partial(_pool, jnp.minimum, np.inf),
    "reduce_window_sum": functools.partial(_pool, jnp.add, 0),
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "square": lambda x: x * x,
    "stack": lambda *parts, axis: jnp.concatenate([jnp.expand_dims(x, axis) for x in parts], axis),
    "tile": _tile,
    "unstack": _unstack,
}
