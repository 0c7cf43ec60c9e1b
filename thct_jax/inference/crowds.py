"""Who is with whom, where a recording holds more people than a model takes."""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.joints import body_sizes, seen_joints
from thct_jax.data.matching import conform
from thct_jax.data.measures import pace
from thct_jax.errors import UserError
from thct_jax.inference.prediction import CrowdWarning
from thct_jax.runs.run import Run
from thct_jax.timeline.voting import stillness_threshold

_NEAR = 8  # In body sizes: about four metres for people.
_STRIDE = 4  # Partners are found in every fourth frame.
_CHUNK = 1024  # This many of those frames are compared at once.
_TOGETHER = 1 / 3  # Two people must be partners for this share of a segment.


def main_people(run: Run, clip: Clip) -> np.ndarray:
    """The poses that the run takes. Warns if anybody who is left out was active."""
    poses, used = conform(clip, run.layout)
    points = clip.poses[..., : run.layout.coordinates]
    others = [
        other
        for other in np.setdiff1d(np.arange(points.shape[1]), used).tolist()
        if pace(points[:, other, None], run.typical.lag) > stillness_threshold(run)
    ]
    if others:
        names = names_of(clip, used[used >= 0].tolist()), names_of(clip, others)
        warnings.warn(CrowdWarning(*names), stacklevel=3)
    return poses


def everyone(run: Run, clip: Clip) -> np.ndarray:
    """All the clip's entities, with the joints and channels of a run on pairs."""
    if run.layout.shape[0] != 2:
        raise UserError(f"{run.folder} is no model of two entities. Leave out --pairs.")
    skeletons = run.layout.skeletons[:1] * max(clip.poses.shape[1], 2)
    layout = dataclasses.replace(run.layout, skeletons=skeletons, entity_names=None)
    return conform(clip, layout).poses


def names_of(clip: Clip, entities: Sequence[int]) -> tuple[str | int, ...]:
    return tuple(clip.entity_names[entity] if clip.entity_names else entity for entity in entities)


class Partners:
    """Two people are partners in a frame if they are near, and each is the other's nearest."""

    def __init__(self, points: np.ndarray):
        """`points` are coordinates [T, M, V, C]."""
        sample = points[::_STRIDE]
        parts = [_partners(sample[at : at + _CHUNK]) for at in range(0, len(sample), _CHUNK)]
        self._partners = np.concatenate(parts)

    def pairs(self) -> list[tuple[int, int]]:
        """Every two people who are partners in some frame."""
        return [
            (first, second)
            for first, column in enumerate(self._partners.T)
            for second in np.unique(column[column > first]).tolist()
        ]

    def are_together(self, pair: tuple[int, int], start: int, end: int) -> bool:
        """Are the two partners for a good part of these frames?"""
        partners = self._partners[start // _STRIDE : -(-end // _STRIDE), pair[0]]
        return bool(np.mean(partners == pair[1]) >= _TOGETHER)


def _partners(points: np.ndarray) -> np.ndarray:
    """[T, M]: each one's partner, or -1."""
    counts = seen_joints(points).sum(axis=2)
    centres = points.sum(axis=2) / np.maximum(counts, 1)[..., None]
    distances = np.linalg.norm(centres[:, :, None] - centres[:, None], axis=-1)
    sizes = body_sizes(points.reshape(-1, 1, 1, *points.shape[2:])).reshape(counts.shape)
    reach = _NEAR * np.maximum(sizes[:, :, None], sizes[:, None])
    people, present = np.arange(points.shape[1]), counts > 0
    possible = present[:, :, None] & present[:, None] & (people != people[:, None])
    possible &= distances <= reach
    nearest = np.where(possible, distances, np.inf).argmin(axis=2)
    mutual = np.take_along_axis(nearest, nearest, axis=1) == people
    return np.where(mutual & possible.any(axis=2), nearest, -1)
