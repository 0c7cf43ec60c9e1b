"""The augmentations that run on the device, inside the training step."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from thct_jax.model.inputs import present

_STRAY_DISTANCE = 0.5  # The deviation along each axis, in body sizes.


@dataclasses.dataclass(frozen=True)
class Augmentation:
    coordinates: int  # A further channel is a confidence.
    rotation: float  # The largest angle about each axis, in radians.
    distortion: float  # The largest stretch or shear.
    stray_joints: float  # The share of joints that are misplaced for a whole clip, as trackers do.
    shuffle_entities: bool

    def __call__(self, key: Array, poses: Array) -> Array:
        """Draws anew for each clip of [N, T, M, V, C]. Absent joints and confidences are kept."""
        keys = jax.random.split(key, len(poses))
        draws = jax.vmap(lambda key: self._draw(key, poses.shape[2:4]))(keys)
        # Or XLA would draw the same numbers again for every frame.
        matrices, offsets, orders = jax.lax.optimization_barrier(draws)
        points, score = jnp.split(poses, [self.coordinates], axis=-1)
        if self.rotation or self.distortion:
            points = jnp.einsum("ntmvc,ncd->ntmvd", points, matrices, precision="highest")
        if self.stray_joints:
            points += present(points) * offsets[:, None]
        poses = jnp.concatenate([points, score], axis=-1)
        if self.shuffle_entities and poses.shape[2] > 1:  # Equations 1 and 2.
            poses = jax.vmap(lambda clip, order: clip.take(order, 1, mode="clip"))(poses, orders)
        return poses

    def _draw(self, key: Array, bodies: tuple[int, ...]) -> tuple[Array, Array, Array]:
        """One clip's matrix [C, C], its joints' offsets [M, V, C] and its order of entities."""
        keys, axes = jax.random.split(key, 5), self.coordinates
        matrix = rotate(jnp.eye(axes), self.rotation * jax.random.uniform(keys[0], (3,), minval=-1))
        if self.distortion:
            change = self.distortion * jax.random.uniform(keys[1], (axes, axes), minval=-1)
            matrix += jnp.matmul(matrix, change, precision="highest")
        offsets = jnp.zeros((*bodies, axes))
        if self.stray_joints:
            strays = jax.random.bernoulli(keys[2], self.stray_joints, (*bodies, 1))
            offsets = strays * _STRAY_DISTANCE * jax.random.normal(keys[3], offsets.shape)
        return matrix, offsets, jax.random.permutation(keys[4], bodies[0])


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
