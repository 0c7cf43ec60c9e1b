"""Interpolating and averaging a clip's frames, in NumPy or under JAX's tracing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thct_jax.data.joints import seen_joints

Count = Any  # A whole number, which may be traced.


def resample(
    clips: Sequence[np.ndarray], frames: int, starts: Count = 0, lengths: Count = None
) -> np.ndarray:
    """Stretches each clip to `frames`, with half-frame centres.

    `starts` and `lengths` [N, 1] choose a part of each.
    """
    xp = clips[0].__array_namespace__()
    lengths = np.array([[len(clip)] for clip in clips]) if lengths is None else lengths
    # Positions are integers, so that rounding never decides which of two frames is nearer.
    parts = xp.maximum((2 * np.arange(frames) + 1) * lengths - frames, 0)
    earlier, rest = xp.divmod(parts, 2 * frames)
    later = xp.minimum(earlier + 1, lengths - 1)
    return _between(clips, starts + earlier, starts + later, rest / (2 * frames))


def interpolate(clips: Sequence[np.ndarray], positions: np.ndarray) -> np.ndarray:
    """Interpolates each clip linearly, at the fractional frame numbers `positions` [N, T]."""
    earlier = positions.astype(int)
    return _between(clips, earlier, earlier + 1, positions - earlier)


def _between(
    clips: Sequence[np.ndarray], earlier: np.ndarray, later: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    xp = clips[0].__array_namespace__()
    sides = xp.stack([earlier, later], axis=1)
    pairs = xp.array([c.take(rows, 0, mode="clip") for c, rows in zip(clips, sides, strict=True)])
    return blend(pairs[:, 0], pairs[:, 1], shares[..., None, None])


def blend(earlier: np.ndarray, later: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Joints [..., C], moved `shares` [...] of the way from `earlier` to `later`.

    A joint that is absent from either frame takes its value from the nearer one.
    """
    xp, shares = earlier.__array_namespace__(), shares.astype(np.float32)[..., None]
    if any((side == 0).any() is not np.False_ for side in (earlier, later)):
        on_both_sides = seen_joints(earlier) & seen_joints(later)
        nearer = (shares >= 0.5).astype(np.float32)
        shares = xp.where(on_both_sides, shares[..., 0], nearer[..., 0])
        shares = xp.stack([shares] * earlier.shape[-1], axis=-1)  # Faster than broadcasting.
    mixed = (later - earlier).astype(np.float32, copy=False)
    mixed *= shares
    mixed += earlier
    return mixed


def average_frames(poses: np.ndarray, length: Count, most: int) -> tuple[np.ndarray, Count]:
    """Shortens `length` frames to at most `most`, each the mean of a run of seen joints.

    Also returns the new length. Any frames past it are empty.
    """
    xp, group = poses.__array_namespace__(), -(-length // most)
    if (group == 1) is np.True_:
        return poses, length
    places = xp.arange(-(-poses.shape[0] // most))[:, None]  # At least `group` of them.
    rows = np.arange(most) * group + places
    within = (places < group) & (rows < length)
    groups = poses.take(rows, 0, mode="clip") * within[..., None, None, None]
    counts = seen_joints(groups).sum(axis=0, dtype=np.float32)
    return groups.sum(axis=0) / xp.maximum(counts, 1)[..., None], -(-length // group)
