"""Closing the gaps that a detector left, in NumPy or under JAX's tracing."""

import numpy as np

from thct_jax.data.resampling import Count, blend
from thct_jax.tracking.matching import MAX_GAP


def occupied_first(poses: np.ndarray) -> tuple[np.ndarray, Count]:
    """[T, M, V, C] with its empty frames moved to the end, and how many frames come before them.

    Padding and missed frames say nothing of the action. A wholly empty clip keeps its length.
    """
    xp, occupied = poses.__array_namespace__(), (poses != 0).any(axis=(1, 2, 3))
    kept = occupied | ~occupied.any()
    if kept.all() is not np.True_:
        poses = poses.take(xp.argsort(~kept, stable=True), 0, mode="clip")
    return poses, kept.sum()


def drop_empty_frames(poses: np.ndarray) -> np.ndarray:
    poses, length = occupied_first(poses)
    return poses[:length]


def fill_gaps(poses: np.ndarray, length: Count = None) -> np.ndarray:
    """[T, M, V, C], where an entity that is absent for at most MAX_GAP frames is interpolated.

    At an end of the clip, which may have only `length` frames, it holds its pose.
    """
    xp, (frames, entities, *body) = poses.__array_namespace__(), poses.shape
    length = frames if length is None else length
    times, present = xp.arange(frames)[:, None], (poses != 0).any(axis=(2, 3))
    if (present | (times >= length)).all() is np.True_:
        return poses

    def of_each_entity(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return values.take(rows * entities + np.arange(entities), 0, mode="clip")

    sightings = xp.argsort(~present, axis=0, stable=True).ravel()  # Each entity's frames, in order.
    so_far, total = present.cumsum(axis=0), present.sum(axis=0)
    before = of_each_entity(sightings, xp.maximum(so_far - 1, 0))
    after = of_each_entity(sightings, xp.minimum(so_far, total - 1))
    gap = xp.where(so_far < total, after, length) - xp.where(so_far > 0, before, -1) - 1
    missed = ~present & (total > 0) & (gap <= MAX_GAP) & (times < length)
    earlier, later = (of_each_entity(poses.reshape(-1, *body), rows) for rows in (before, after))
    shares = (times - before) / xp.maximum(after - before, 1)
    return xp.where(missed[..., None, None], blend(earlier, later, shares[..., None]), poses)
