"""What the streams see of a clip: its joints, and vectors derived from them."""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array


def motion(x: Array) -> Array:
    """Equation 7 on [N, T, ...]: the next frame minus this one. The last frame is zero."""
    return _next_frames(x) - x


def derive_inputs(points: Array, inputs: Sequence[str], parents: Sequence[Sequence[int]]) -> Array:
    """Coordinates [N, T, M, V, C] to the same with C channels for each of `inputs`.

    A vector to or from an absent joint is zero.
    """

    def vector(start: Array, end: Array) -> Array:
        return (end - start) * present(start) * present(end)

    derive = {
        "joint": lambda: points,
        "bone": lambda: vector(_parent_joints(points, parents), points),
        "motion": lambda: vector(points, _next_frames(points)),
    }
    return jnp.concatenate([derive[name]() for name in inputs], axis=-1)


def present(points: Array) -> Array:
    """[..., C] to [..., 1]: 1 for a joint that was seen, else 0."""
    return jnp.sign(sum_channels(jnp.abs(points)))


def sum_channels(x: Array) -> Array:
    """[..., C] to [..., 1]. On a CPU, many times faster than `sum` over so short an axis."""
    return functools.reduce(jnp.add, jnp.split(x, x.shape[-1], axis=-1))


def _next_frames(x: Array) -> Array:
    _, rest = jnp.split(x, [1], axis=1)
    _, last = jnp.split(x, [x.shape[1] - 1], axis=1)
    return jnp.concatenate([rest, last], axis=1)


def _parent_joints(x: Array, parents: Sequence[Sequence[int]]) -> Array:
    clips, frames, entities, joints, channels = x.shape
    if np.shape(parents) != (entities, joints):
        raise ValueError(f"Bones need the parents of {entities} x {joints} joints.")
    stacked = (np.array(parents) + joints * np.arange(entities)[:, None]).ravel()
    return x.reshape(clips, frames, -1, channels).take(stacked, 2, mode="clip").reshape(x.shape)
