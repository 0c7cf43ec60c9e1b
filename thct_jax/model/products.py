"""Matrix products that are fast in bfloat16, forward and backward, on every device."""

import functools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier
from jax.typing import ArrayLike, DTypeLike

# For `jax.jit` round the model, which without them is as right but slower on a CPU: some
# releases drop the barriers below before they choose what to fuse.
COMPILER_OPTIONS = {"xla_disable_hlo_passes": "cse_barrier_expander"}

_plain = jax.make_user_context(False)


def plain_operations() -> AbstractContextManager:
    """Within this, the model traces to plain convolutions and products, on any device."""
    return _plain(True)


def tuned_for_cpu() -> bool:
    return jax.default_backend() == "cpu" and not _plain.value


def product(spec: str, a: ArrayLike, b: ArrayLike, dtype: DTypeLike) -> Array:
    """`jnp.einsum` of two arrays, read and returned as `dtype` and summed in float32.

    Each letter of `spec` must stand in at least two of its three terms.
    """
    return _product(spec, jnp.asarray(a, dtype), jnp.asarray(b, dtype))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _product(spec: str, a: Array, b: Array) -> Array:
    return _contract(spec, a, b)


def _forward(spec: str, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    return _contract(spec, a, b), (a, b)


def _backward(spec: str, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    # JAX's own rule would multiply a float32 gradient, at float32's speed.
    a, b = saved
    left, right, out = _terms(spec)
    grad_a = _contract(f"{out},{right}->{left}", grad, b)
    grad_b = _contract(f"{left},{out}->{right}", a, grad)
    # Or XLA leaves all weights' gradients for last, and keeps their operands until then.
    return optimization_barrier((grad_a, grad_b)) if tuned_for_cpu() else (grad_a, grad_b)


_product.defvjp(_forward, _backward)


def _terms(spec: str) -> list[str]:
    return spec.replace("->", ",").split(",")


def _contract(spec: str, a: Array, b: Array) -> Array:
    if not tuned_for_cpu():
        return jnp.einsum(spec, a, b)
    # XLA's fast CPU kernels take only [batch, rows, summed] on the left, and write float32.
    left, right, out = _terms(spec)
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))

    def size(axes: Sequence[str]) -> int:
        return math.prod(sizes[axis] for axis in axes)

    def strided_copying(first: str) -> int:
        """Values whose last axis must change for `first` to go left, which is the slow move."""
        return size(first) * (first[-1] in out) + size(out) * (out[-1] in first)

    if strided_copying(right) < strided_copying(left):
        a, b, left, right = b, a, right, left
    batch = [axis for axis in out if axis in left and axis in right]
    rows = [axis for axis in left if axis not in right]
    columns = [axis for axis in right if axis not in left]
    summed = [axis for axis in max(left, right, key=size) if axis not in out]

    def matrices(x: Array, axes: str, *groups: list[str]) -> Array:
        order = [axes.index(axis) for group in groups for axis in group]
        if order != sorted(order):
            # The barriers keep arithmetic out of the copy, where it would not be vectorised.
            x = optimization_barrier(optimization_barrier(x).transpose(order))
        return x.reshape([size(group) for group in groups])

    a = matrices(a, left, batch, rows, summed)
    if right[-1] in summed:
        b, plain = matrices(b, right, batch, columns, summed), "bmk,bnk->bmn"
    else:
        b, plain = matrices(b, right, batch, summed, columns), "bmk,bkn->bmn"
    result = optimization_barrier(jnp.einsum(plain, a, b, preferred_element_type=jnp.float32))
    axes = batch + rows + columns
    result = result.reshape([sizes[axis] for axis in axes]).astype(a.dtype)
    return optimization_barrier(result.transpose([axes.index(axis) for axis in out]))
