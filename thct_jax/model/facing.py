"""Each body in axes of its own, in which it faces its partner wherever the camera stands."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from thct_jax.model.inputs import present, sum_channels
from thct_jax.model.layers import MOMENTUM

_TINY = 1e-20
_NUDGE = 1e-3  # Gives a body without a partner some heading.


class Facing(nn.Module):
    """Turns coordinates [N, T, M, V, 2 or 3] about their middle, to (forward, up, sideways).

    The axes hold for a whole clip. In 3D they only turn, so a right hand stays a right hand.
    Also returns, at each seen joint, its body's heading: the forward axis as the camera saw it.
    """

    @nn.compact
    def __call__(self, points: Array, *, train: bool) -> tuple[Array, Array]:
        joints, coordinates = points.shape[3:]
        seen = present(points)

        def middle(*axes: int) -> Array:
            return points.sum(axes, keepdims=True) / jnp.maximum(seen.sum(axes, keepdims=True), 1)

        # No skeleton says which joints are on top. But bodies are longest from head to foot, so
        # each training step refines the joints' heights by one round of power iteration.
        heights = self.variable("batch_stats", "heights", _unit, jnp.linspace(1, -1, joints))
        offsets = (points - middle(3)) * seen
        spines = (offsets * heights.value[:, None]).sum(3, keepdims=True)
        if train and not self.is_initializing():
            refined = _unit((offsets * spines).sum((0, 1, 2, 4)))
            heights.value += (1 - MOMENTUM) * (refined - heights.value)
        spine = spines.mean((1, 2), keepdims=True)

        bodies, there = middle(1, 3), seen.max((1, 3), keepdims=True)
        to_others = ((bodies.swapaxes(2, 3) - bodies) * there.swapaxes(2, 3)).sum(3, keepdims=True)
        to_others += _NUDGE * _length(spine)
        up = _unit(spine)
        forward = _unit(to_others - _dot(to_others, up) * up)
        axes = [forward, up, jnp.cross(forward, up)] if coordinates == 3 else [forward, up]
        points = (points - middle(1, 2, 3)) * seen
        return jnp.concatenate([_dot(points, axis) for axis in axes], axis=-1), forward * seen


def _dot(a: Array, b: Array) -> Array:
    return sum_channels(a * b)


def _length(x: Array) -> Array:
    return jnp.sqrt((x * x).sum(-1, keepdims=True))


def _unit(x: Array) -> Array:
    return x / (_length(x) + _TINY)
