"""What the streams see of a clip: its joints, and vectors derived from them."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array


def motion(x: Array) -> Array:
    """Equation 7 on [N, T, ...]: the next frame minus this one. The last frame is zero."""
    return _next_frames(x) - x


def derive_inputs(
    x: Array, inputs: Sequence[str], parents: Sequence[Sequence[int]], has_score: bool
) -> Array:
    """[N, T, M, V, C] to the same with the channels of each of `inputs`, then the confidence.

    A vector to or from an absent joint is zero.
    """
    points, score = jnp.split(x, [x.shape[-1] - has_score], axis=-1)

    def vector(start: Array, end: Array) -> Array:
        return (end - start) * _present(start) * _present(end)

    derive = {
        "joint": lambda: points,
        "bone": lambda: vector(_parent_joints(points, parents), points),
        "motion": lambda: vector(points, _next_frames(points)),
    }
    return jnp.concatenate([derive[name]() for name in inputs] + [score], axis=-1)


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


def _present(points: Array) -> Array:
    return jnp.sign(jnp.abs(points).max(axis=-1, keepdims=True))
