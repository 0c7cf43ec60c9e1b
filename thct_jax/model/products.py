"""Matrix products that are fast in bfloat16, forward and backward, on every device."""

import functools
import math
from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike


_plain = jax.make_user_context(False)


def plain_operations() -> AbstractContextManager:
    """Within this, the model traces to plain convolutions and products, on any device."""
    return _plain(True)


def tuned_for_cpu() -> bool:
    return jax.default_backend() == "cpu" and not _plain.value


def product(spec: str, a: Array, b: Array, dtype: DTypeLike) -> Array:
    """`jnp.einsum` of two arrays, read and returned as `dtype` and summed in float32.

    Each letter of `spec` must stand in at least two of its three terms.
    """
    return _product(spec, (a.dtype, b.dtype), a.astype(dtype), b.astype(dtype))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _product(spec: str, _: tuple, a: Array, b: Array) -> Array:
    return _contract(spec, a, b)


def _forward(spec: str, _: tuple, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    return _contract(spec, a, b), (a, b)


def _backward(spec: str, _: tuple, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # JAX's own rule would multiply a float32 gradient, at float32's speed.
    a, b = saved
    left, right, out = _terms(spec)
    return (
        _contract(f"{out},{right}->{left}", grad, b),
        _contract(f"{left},{out}->{right}", a, grad),
    )


_product.defvjp(_forward, _backward)


def _terms(spec: str) -> list[str]:
    return spec.replace("->", ",").split(",")


def _contract(spec: str, a: Array, b: Array) -> Array:
    if not tuned_for_cpu():
        return jnp.einsum(spec, a, b)
    left, right, out = _terms(spec)
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    batch = [axis for axis in out if axis in left and axis in right]
    rows = [axis for axis in out if axis not in right]
    columns = [axis for axis in out if axis not in left]
    if out[-1] in rows:
        a, b, left, right, rows, columns = b, a, right, left, columns, rows
    larger = left if a.size >= b.size else right
    summed = [axis for axis in larger if axis not in out]

    def group(x: Array, axes: str, *groups: list[str]) -> Array:
        x = x.transpose([axes.index(axis) for group in groups for axis in group])
        return x.reshape([math.prod(sizes[axis] for axis in group) for group in groups])

    a = group(a, left, batch, rows, summed)
    if right[-1] in summed:
        b, plain = group(b, right, batch, columns, summed), "bmk,bnk->bmn"
    else:
        b, plain = group(b, right, batch, summed, columns), "bmk,bkn->bmn"
    a, b = jax.lax.optimization_barrier((a, b))
    result = jnp.einsum(plain, a, b, preferred_element_type=jnp.float32)
    result = jax.lax.optimization_barrier(result)
    axes = batch + rows + columns
    result = result.reshape([sizes[axis] for axis in axes]).astype(a.dtype)
    return result.transpose([axes.index(axis) for axis in out])
