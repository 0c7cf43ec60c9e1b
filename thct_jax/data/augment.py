"""The augmentations that run on the device, inside the training step."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from thct_jax.skeletons import Layout


@dataclasses.dataclass(frozen=True)
class Augmentation:
    layout: Layout
    rotation: float  # The largest angle about each axis, in radians.
    shuffle_entities: bool

    def __call__(self, key: Array, poses: Array) -> Array:
        """Draws anew for each clip of [N, T, M, V, C]. Absent joints stay at zero."""
        return jax.vmap(self._augment_clip)(jax.random.split(key, len(poses)), poses)

    def _augment_clip(self, key: Array, clip: Array) -> Array:
        angle_key, order_key = jax.random.split(key)
        if self.rotation:
            angles = self.rotation * jax.random.uniform(angle_key, (3,), minval=-1)
            clip = rotate(clip, angles, self.layout.coordinates)
        if self.shuffle_entities:  # Equations 1 and 2.
            clip = jax.random.permutation(order_key, clip, axis=1)
        return clip


def rotate(poses: Array, angles: Array, coordinates: int) -> Array:
    """Turns [..., C] about x, then y, then z; in 2D about z alone. A confidence is kept."""
    channels = list(jnp.unstack(poses, axis=-1))
    for angle, (a, b) in zip(angles, [(1, 2), (2, 0), (0, 1)], strict=True):
        if max(a, b) < coordinates:
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            channels[a], channels[b] = (
                cos * channels[a] + sin * channels[b],
                cos * channels[b] - sin * channels[a],
            )
    return jnp.stack(channels, axis=-1)
