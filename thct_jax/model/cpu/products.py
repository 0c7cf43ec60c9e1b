"""Matrix products that are fast in bfloat16, forward and backward."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.lax import optimization_barrier
from jax.typing import ArrayLike, DTypeLike


def einsum(spec: str, a: ArrayLike, b: ArrayLike, dtype: DTypeLike) -> Array:
    """`jnp.einsum` of two arrays, read and returned as `dtype` and summed in float32.

    Each letter of `spec` must stand in at least two of its three terms.
    """
    return _product(spec, jnp.asarray(a, dtype), jnp.asarray(b, dtype))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _product(spec: str, a: Array, b: Array) -> Array:
    left, right, out = _terms(spec)
    return _narrow(*_contract(a, left, b, right, out), out, a.dtype)


def _forward(spec: str, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    return _product(spec, a, b), (a, b)


def _backward(spec: str, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # JAX's own rule would multiply a float32 gradient, at float32's speed.
    a, b = saved
    left, right, out = _terms(spec)
    grad_a, axes_a = _contract(grad, out, b, right, left)
    grad_b, axes_b = _contract(a, left, grad, out, right)
    # The barrier stops XLA from leaving the weights' gradients, and their operands, for last.
    grad_a, grad_b = optimization_barrier((grad_a, grad_b))
    return _narrow(grad_a, axes_a, left, a.dtype), _narrow(grad_b, axes_b, right, b.dtype)


_product.defvjp(_forward, _backward)


def _terms(spec: str) -> list[str]:
    return spec.replace("->", ",").split(",")


def _contract(a: Array, left: str, b: Array, right: str, out: str) -> tuple[Array, str]:
    """The float32 product, and its axes: those of `out`, in the order that is cheapest."""
    # XLA's fast CPU kernels take only [batch, rows, summed] on the left, and write float32.
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))

    def size(axes: str) -> int:
        return math.prod(sizes[axis] for axis in axes)

    def strided_copying(first: str) -> int:
        """How many values need a slow change of last axis, if `first` is the left operand."""
        return size(first) * (first[-1] in out) + size(out) * (out[-1] in first)

    if strided_copying(right) < strided_copying(left):
        a, b, left, right = b, a, right, left
    batch = "".join(axis for axis in out if axis in left and axis in right)
    rows = "".join(axis for axis in left if axis not in right)
    columns = "".join(axis for axis in right if axis not in left)
    summed = "".join(axis for axis in max(left, right, key=size) if axis not in out)

    def matrices(x: Array, axes: str, *groups: str) -> Array:
        return _rearrange(x, axes, "".join(groups)).reshape([size(group) for group in groups])

    a = matrices(a, left, batch, rows, summed)
    if right[-1] in summed:
        b, plain = matrices(b, right, batch, columns, summed), "bmk,bnk->bmn"
    else:
        b, plain = matrices(b, right, batch, summed, columns), "bmk,bkn->bmn"
    result = optimization_barrier(jnp.einsum(plain, a, b, preferred_element_type=jnp.float32))
    axes = batch + rows + columns
    return result.reshape([sizes[axis] for axis in axes]), axes


def _narrow(x: Array, axes: str, out: str, dtype: DTypeLike) -> Array:
    return _rearrange(x.astype(dtype), axes, out)


def _rearrange(x: Array, axes: str, wanted: str) -> Array:
    """Transposes in one pass over memory, or in none where no value has to move."""
    sizes = dict(zip(axes, x.shape, strict=True))
    before, after = ("".join(a for a in order if sizes[a] > 1) for order in (axes, wanted))
    if before != after:
        x = x.reshape([sizes[axis] for axis in before])
        if before[-1] != after[-1]:  # Arithmetic within a strided copy would not be vectorised.
            x = _materialise(x)
        x = _materialise(x.transpose([before.index(axis) for axis in after]))
    return x.reshape([sizes[axis] for axis in wanted])


def _materialise(x: Array) -> Array:
    # Without a layout constraint, XLA would delay the copy and make it a second pass over memory.
    # On several devices there is none, because some releases gather the whole array to apply it.
    if jax.device_count() == 1:
        x = with_layout_constraint(x, Layout(tuple(range(x.ndim))))
    return optimization_barrier(x)
