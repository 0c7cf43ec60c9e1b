"""Axes that belong to each body, so that it looks the same wherever the camera stands."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from thct_jax.model.body_features import Bodies, dot, length, unit
from thct_jax.model.layers import MOMENTUM

_NUDGE = 0.05  # So that a body without a partner follows its own breadth.


class BodyAxes(nn.Module):
    """Unit vectors [C, N, M, 1, 1] that hold for a whole clip: along a body, and to its partner.

    In 3D a third completes them, so that they only turn and a right hand stays a right hand.
    """

    @nn.compact
    def __call__(self, bodies: Bodies, *, train: bool) -> list[Array]:
        shapes = bodies.shapes.mean(-2, keepdims=True)
        along, across = (
            (shapes * weights).sum(-1, keepdims=True) for weights in self._weights(shapes, train)
        )
        partner = bodies.to_partner.mean(-2, keepdims=True)
        up = unit(along)
        if len(up) == 2:
            side = jnp.stack([-up[1], up[0]])
            return [up, side * jnp.where(dot(side, partner) < 0, -1, 1)]
        forward = partner + _NUDGE * unit(across) * length(along) / np.sqrt(shapes.shape[-1])
        forward = unit(forward - dot(forward, up) * up)
        return [up, forward, jnp.cross(up, forward, axis=0)]

    def _weights(self, shapes: Array, train: bool) -> Array:
        """[2, V]: how far along and how far across its body each joint lies.

        No skeleton says so. But these are the two main components of the bodies' shapes, so each
        training step refines them by a round of power iteration.
        """
        joints = shapes.shape[-1]
        start = np.stack([np.linspace(1, -1, joints), np.cos(np.arange(joints) ** 2)])
        weights = self.variable("batch_stats", "weights", jnp.float32, start)
        if train and not self.is_initializing():
            refined = jnp.einsum("cnmuv,cnmuk->kv", shapes, shapes @ weights.value.T)
            weights.value = _orthonormal(
                weights.value + (1 - MOMENTUM) * (_orthonormal(refined) - weights.value)
            )
        return weights.value


def _orthonormal(rows: Array) -> Array:
    def scaled(row: Array) -> Array:
        return row / (jnp.linalg.norm(row) + 1e-12)

    first = scaled(rows[0])
    return jnp.stack([first, scaled(rows[1] - (rows[1] @ first) * first)])
