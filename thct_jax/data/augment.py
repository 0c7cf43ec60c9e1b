"""The augmentations that run on the device, inside the training step."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from thct_jax.skeletons import Layout

_STRAY_DISTANCE = 0.5  # The deviation along each axis, in body sizes.


@dataclasses.dataclass(frozen=True)
class Augmentation:
    layout: Layout
    rotation: float  # The largest angle about each axis, in radians.
    distortion: float  # The largest stretch or shear.
    stray_joints: float  # The share of joints that are misplaced for a whole clip, as trackers do.
    shuffle_entities: bool

    def __call__(self, key: Array, poses: Array) -> Array:
        """Draws anew for each clip of [N, T, M, V, C]. Absent joints and confidences are kept."""
        return jax.vmap(self._augment_clip)(jax.random.split(key, len(poses)), poses)

    def _augment_clip(self, key: Array, clip: Array) -> Array:
        keys, axes = jax.random.split(key, 5), self.layout.coordinates
        points, score = jnp.split(clip, [axes], axis=-1)
        if self.rotation:
            points = rotate(points, self.rotation * jax.random.uniform(keys[0], (3,), minval=-1))
        if self.distortion:
            change = self.distortion * jax.random.uniform(keys[1], (axes, axes), minval=-1)
            points += jnp.matmul(points, change, precision="highest")
        if self.stray_joints:
            seen = (points != 0).any(axis=-1, keepdims=True)
            strays = seen & jax.random.bernoulli(keys[2], self.stray_joints, seen.shape[1:])
            offsets = _STRAY_DISTANCE * jax.random.normal(keys[3], points.shape[1:])
            points += strays * offsets
        clip = jnp.concatenate([points, score], axis=-1)
        if self.shuffle_entities:  # Equations 1 and 2.
            clip = jax.random.permutation(keys[4], clip, axis=1)
        return clip


def rotate(points: Array, angles: Array) -> Array:
    """Turns [..., C] about x, then y, then z; in 2D about z alone."""
    channels = list(jnp.unstack(points, axis=-1))
    for angle, (a, b) in zip(angles, [(1, 2), (2, 0), (0, 1)], strict=True):
        if max(a, b) < len(channels):
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            channels[a], channels[b] = (
                cos * channels[a] + sin * channels[b],
                cos * channels[b] - sin * channels[a],
            )
    return jnp.stack(channels, axis=-1)
