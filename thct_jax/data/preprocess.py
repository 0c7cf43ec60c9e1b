"""Clips of any length to the model's input, for training, evaluation and prediction alike."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from thct_jax.data.matching import conform
from thct_jax.data.measures import body_sizes, drop_empty_frames, seen_joints
from thct_jax.formats.arrays import clip_from_array
from thct_jax.skeletons import Layout, Skeleton
from thct_jax.tracking.gaps import fill_gaps


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    frames: int
    coordinates: int  # A further channel is a confidence, which is neither moved nor scaled.
    normalise: bool  # Centre each clip, and measure it in body sizes.
    margin: float = 0.025  # Of a whole clip, left out at each end.
    # The model's. Where one is None, each clip keeps its own.
    entities: int | None = None
    has_score: bool | None = None
    fill_gaps: bool = False  # Interpolate the bodies that a detector missed.
    average_frames: bool = False  # Of a long clip, so that resampling skips none.

    def __call__(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Raw clips [any T, any M, V, C] to [N, frames, M, V, C], as `predict` treats arrays."""
        return self.of_conformed([self._conform(clip) for clip in clips])

    def of_conformed(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """The same, for whole clips with the model's M and C, whose unseen joints are zero."""
        clips = [self.without_gaps(clip) for clip in clips]
        margins = [int(self.margin * len(clip)) for clip in clips]
        return self.of_crops([c[m : len(c) - m] for c, m in zip(clips, margins, strict=True)])

    def without_gaps(self, poses: np.ndarray) -> np.ndarray:
        """A whole clip as it is before any crop."""
        poses = drop_empty_frames(poses)
        poses = fill_gaps(poses) if self.fill_gaps else poses
        # Resampling reads two frames for each that it makes.
        return average_frames(poses, 2 * self.frames) if self.average_frames else poses

    def of_crops(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """The same, keeping every frame."""
        return self.normalised(resample(crops, self.frames))

    def normalised(self, batch: np.ndarray) -> np.ndarray:
        """[N, T, M, V, C], changed in place."""
        if self.normalise:
            seen, points = seen_joints(batch), batch[..., : self.coordinates]
            count, sizes = np.maximum(seen.sum((1, 2, 3)), 1), body_sizes(points)
            weights = seen / np.where(sizes > 0, sizes, 1)[:, None, None, None]
            for values in np.moveaxis(points, -1, 0):  # NumPy is slow over so short an axis.
                centres = values.sum((1, 2, 3), dtype=np.float64) / count
                values[:] = (values - centres[:, None, None, None].astype(np.float32)) * weights
        return batch

    def _conform(self, poses: np.ndarray) -> np.ndarray:
        clip = clip_from_array(np.asarray(poses), "The array")
        _, entities, joints, channels = clip.poses.shape
        has_score = channels > self.coordinates if self.has_score is None else self.has_score
        skeletons = (Skeleton("", tuple(range(joints))),) * (self.entities or entities)
        return conform(clip, Layout(skeletons, self.coordinates, has_score)).poses


def average_frames(poses: np.ndarray, most: int) -> np.ndarray:
    """Shortens [T, M, V, C] to at most `most` frames, each the mean of a run of seen joints."""
    group = -(-len(poses) // most)
    if group == 1:
        return poses
    starts = np.arange(0, len(poses), group)
    counts = np.add.reduceat(seen_joints(poses).astype(np.float32), starts)
    return np.add.reduceat(poses, starts) / np.maximum(counts, 1)[..., None]


def resample(clips: Sequence[np.ndarray], frames: int) -> np.ndarray:
    """Stretches each clip to `frames`, with half-frame centres."""
    lengths = np.array([[len(clip)] for clip in clips])
    return interpolate(clips, np.maximum((np.arange(frames) + 0.5) * lengths / frames - 0.5, 0))


def interpolate(clips: Sequence[np.ndarray], positions: np.ndarray) -> np.ndarray:
    """Linear, at positions [N, T]. A joint absent on one side follows the nearer frame."""
    earlier = positions.astype(int)
    sides = np.stack([earlier, earlier + 1], axis=1)
    pairs = np.array([c.take(rows, 0, mode="clip") for c, rows in zip(clips, sides, strict=True)])
    weights = (positions - earlier).astype(np.float32)[..., None, None, None]
    if (pairs == 0).any():
        seen = seen_joints(pairs)[..., None]
        weights = np.where(seen[:, 0] & seen[:, 1], weights, weights >= 0.5)
    blend = np.subtract(pairs[:, 1], pairs[:, 0], dtype=np.float32)
    blend *= weights
    blend += pairs[:, 0]
    return blend
