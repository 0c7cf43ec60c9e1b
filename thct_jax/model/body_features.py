"""What each body shows at each of a clip's few steps: its pose, its motion and its company.

Here a vector is [C, N, M, U, V], for U steps. A CPU is slow over so short a last axis as C.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from thct_jax.model.inputs import present

_MOST_DISTANCES = 160
_COPIES = 3  # Of the few numbers that say where a body is, which dropout would often hide.
_LEAST_PATH = 0.1  # In body sizes. The tremor of a body that stays put is not magnified.
_TINY = 1e-12


class Bodies(NamedTuple):
    shapes: Array  # [C, N, M, U, V]: the joints about their body's centre.
    centres: Array  # [C, N, M, U, 1]
    seen: Array  # [N, M, 1, V]: 1 for a joint that was seen at any time.
    speeds: Array  # [N, M, U, V]: how far a joint went within a step, tremor included.
    scores: Array | None  # [N, M, U, V]

    @classmethod
    def of(cls, x: Array, window: int, has_score: bool) -> "Bodies":
        """Each step is the mean of `window` frames of [N, T, M, V, C]."""
        x = jnp.pad(x, [(0, 0), (0, -x.shape[1] % window), (0, 0), (0, 0), (0, 0)])
        seen = present(x[..., : x.shape[-1] - has_score])[..., 0].swapaxes(1, 2)
        channels = x.transpose(4, 0, 2, 1, 3)
        points = channels[: len(channels) - has_score]

        def by_step(values: Array) -> Array:
            return functools.reduce(jnp.add, (values[..., i::window, :] for i in range(window)))

        strides = length(change(points)) * seen * _next(seen)
        counts = by_step(seen)
        points = _fill_in(by_step(points), counts)
        seen = jnp.sign(counts.sum(-2, keepdims=True))
        centres = points.sum(-1, keepdims=True) / jnp.maximum(seen.sum(-1, keepdims=True), 1)
        scores = by_step(channels[-1]) / window if has_score else None
        return cls((points - centres) * seen, centres, seen, by_step(strides), scores)

    @property
    def there(self) -> Array:
        """[N, M, 1, 1]: 1 for a body that was seen."""
        return self.seen.max(-1, keepdims=True)

    @property
    def to_partner(self) -> Array:
        """[C, N, M, U, 1]: from each body to the middle of the others. It is zero without any."""
        middle, company = of_others(self.centres, self.there)
        return (middle - self.centres) * company * self.there


def parent_matrices(parents: Sequence[Sequence[int]]) -> np.ndarray:
    """[M][V] to the form that the features take: [M, V, V], with a 1 at [m, parent, joint]."""
    return np.eye(len(parents[0]), dtype=np.float32)[np.array(parents)].swapaxes(1, 2).copy()


def vector_features(bodies: Bodies, inputs: Sequence[str], parents: Array) -> list[Array]:
    """Vectors [C, N, M, U, any], which depend on the axes that they are measured in."""
    vectors = []
    if "joint" in inputs:
        vectors += [bodies.shapes, *[bodies.to_partner] * _COPIES * (len(parents) > 1)]
    if "motion" in inputs:
        vectors.append(change(bodies.shapes))
    if "bone" in inputs:
        vectors.append(_bone_directions(bodies, parents))
    return vectors


def path_features(bodies: Bodies, inputs: Sequence[str]) -> list[Array]:
    """Vectors of where each body goes: as measured, and scaled so that only the shape is left."""
    path = bodies.centres - bodies.centres.mean(-2, keepdims=True)
    path /= jnp.sqrt(dot(path, path).mean(-2, keepdims=True)) + _LEAST_PATH
    vectors = []
    if "joint" in inputs:
        vectors += [bodies.centres, path, path - path[..., :1, :]]
    if "motion" in inputs:
        vectors += [change(bodies.centres), change(path)]
    return vectors * _COPIES


def scalar_features(bodies: Bodies, inputs: Sequence[str]) -> list[Array]:
    """Numbers [N, M, U, any], which are the same from every side."""
    times = np.linspace(-1, 1, bodies.speeds.shape[-2], dtype=np.float32)[:, None]
    scalars = [jnp.broadcast_to(times, (*bodies.speeds.shape[:-1], _COPIES))]
    scalars += [] if bodies.scores is None else [bodies.scores]
    if "motion" in inputs:
        scalars.append(jnp.sqrt(bodies.speeds))
    if "distance" in inputs:
        scalars.append(_distances(bodies))
    return scalars


def dot(a: Array, b: Array) -> Array:
    return functools.reduce(jnp.add, a * b)


def length(vectors: Array) -> Array:
    return jnp.sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    return vectors / (length(vectors) + _TINY)


def change(x: Array) -> Array:
    """The next step minus this one, and zero at the last."""
    return _next(x) - x


def of_others(x: Array, weights: Array) -> tuple[Array, Array]:
    """For each body of [..., M, U, V], the others' weighted mean, and 1 where there is any."""
    shifts = range(1, x.shape[-3])
    total = sum((jnp.roll(weights, shift, -3) for shift in shifts), jnp.zeros_like(weights))
    sums = sum((jnp.roll(x * weights, shift, -3) for shift in shifts), jnp.zeros_like(x))
    return sums / jnp.maximum(total, 1), jnp.sign(total)


def _next(x: Array) -> Array:
    return jnp.concatenate([x[..., 1:, :], x[..., -1:, :]], axis=-2)


def _fill_in(sums: Array, counts: Array) -> Array:
    """Each step's mean joints. One that was not seen is taken from the steps around it."""
    steps = np.arange(counts.shape[-2])
    nearness = np.float32(1 / (0.01 + np.abs(steps - steps[:, None])) ** 3)
    around = functools.partial(jnp.einsum, "us,...sv->...uv", nearness, precision="highest")
    return around(sums) / (around(counts) + _TINY)


def _bone_directions(bodies: Bodies, parents: Array) -> Array:
    joints, bones = np.eye(parents.shape[-1], dtype=np.float32), []
    for entity, ends in enumerate(parents):
        seen, shapes = bodies.seen[:, entity], bodies.shapes[:, :, entity]
        bones.append(
            jnp.dot(shapes, joints - ends, precision="highest") * seen * jnp.dot(seen, ends)
        )
    return unit(jnp.stack(bones, axis=2))


def _distances(bodies: Bodies) -> Array:
    """Between an even sample of a body's joints, and from them to its partner's."""
    points, seen = bodies.shapes + bodies.centres, bodies.seen
    entities, joints = points.shape[2], points.shape[-1]
    if entities > 1:
        others, known = of_others(points, seen)
        points, seen = jnp.concatenate([points, others], -1), jnp.concatenate([seen, known], -1)
    pairs = np.transpose(np.triu_indices(joints, 1, points.shape[-1]))
    pairs = pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), _MOST_DISTANCES)).astype(int)]
    first, second = (np.eye(points.shape[-1], dtype=np.float32)[:, ends] for ends in pairs.T)
    known = jnp.maximum(jnp.dot(seen, first + second) - 1, 0)
    return length(jnp.dot(points, first - second, precision="highest")) * known
