"""Clips of any length to the model's input, for training, evaluation, prediction and export.

An export traces this code with JAX, for any number of frames. So it computes with the arrays' own
namespace, and no shape depends on a value: frames are moved to the end and counted, not dropped.
A test such as `x.all() is np.True_` is a shortcut that only NumPy takes.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from thct_jax.data.gaps import fill_gaps, occupied_first
from thct_jax.data.joints import body_sizes, channels_first
from thct_jax.data.matching import conform
from thct_jax.data.resampling import Count, average_frames, resample
from thct_jax.formats.arrays import clip_from_array
from thct_jax.skeletons import Layout, Skeleton


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    frames: int
    coordinates: int  # A further channel is a confidence, which is neither moved nor scaled.
    normalise: bool  # Centre each clip, and measure it in body sizes.
    margin: float = 0.025  # The share of a whole clip that is left out at each end.
    # These two describe the model's input. Where one is None, each clip keeps its own.
    entities: int | None = None
    has_score: bool | None = None
    fill_gaps: bool = False  # Interpolate the bodies that a detector missed.
    average_frames: bool = False  # Average a long clip's frames, so that resampling skips none.

    def __call__(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Raw clips [any T, any M, V, C] to [N, frames, M, V, C], as `predict` treats arrays."""
        return self.of_conformed([self._conform(clip) for clip in clips])

    def of_conformed(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Preprocesses clips that have the model's M and C, and zeros for unseen joints."""
        xp = clips[0].__array_namespace__()
        clips, counts = zip(*map(self._close_gaps, clips), strict=True)
        lengths = xp.array(counts)[:, None]
        margins = (self.margin * lengths).astype(int)
        return self.normalised(resample(clips, self.frames, margins, lengths - 2 * margins))

    def without_gaps(self, poses: np.ndarray) -> np.ndarray:
        """A whole clip as it is before any crop."""
        poses, length = self._close_gaps(poses)
        return poses[:length]

    def of_crops(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Parts of such clips to [N, frames, M, V, C], with no margin."""
        return self.normalised(resample(crops, self.frames))

    def normalised(self, batch: np.ndarray) -> np.ndarray:
        """Centres each clip of [N, T, M, V, C], and divides it by its body size."""
        if not self.normalise:
            return batch
        xp, channels = batch.__array_namespace__(), channels_first(batch)
        points, seen = channels[: self.coordinates], (channels != 0).any(axis=0).astype(np.float32)
        sizes = body_sizes(xp.moveaxis(points, 0, -1))
        # Each frame is summed first, because one long sum in float32 would lose digits.
        sums = xp.einsum("cntmv->cnt", points).sum(axis=2)
        points -= (sums / xp.maximum(seen.sum((1, 2, 3)), 1))[..., None, None, None]
        points *= seen / xp.where(sizes > 0, sizes, 1)[:, None, None, None]
        return xp.stack([*points, *channels[self.coordinates :]], axis=-1)

    def _close_gaps(self, poses: np.ndarray) -> tuple[np.ndarray, Count]:
        """A clip without its gaps, and its length. Any frames past that are empty."""
        poses, length = occupied_first(poses)
        if self.fill_gaps:
            poses = fill_gaps(poses, length)
        if self.average_frames:  # Resampling reads two frames for each that it makes.
            poses, length = average_frames(poses, length, 2 * self.frames)
        return poses, length

    def _conform(self, poses: np.ndarray) -> np.ndarray:
        clip = clip_from_array(np.asarray(poses), "The array")
        _, entities, joints, channels = clip.poses.shape
        has_score = channels > self.coordinates if self.has_score is None else self.has_score
        skeletons = (Skeleton("", tuple(range(joints))),) * (self.entities or entities)
        return conform(clip, Layout(skeletons, self.coordinates, has_score)).poses
