"""Clips of any length to the model's input, for training, evaluation and prediction alike."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from thct_jax.data.measures import body_sizes, drop_empty_frames, seen_joints


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    frames: int
    coordinates: int  # A further channel is a confidence, which is neither moved nor scaled.
    normalise: bool  # Centre each clip, and measure it in body sizes.
    margin: float = 0.025  # Of a whole clip, left out at each end.

    def __call__(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Whole clips [any T, M, V, C] to [N, frames, M, V, C]."""
        clips = [drop_empty_frames(clip) for clip in clips]
        margins = [int(self.margin * len(clip)) for clip in clips]
        return self.of_crops([c[m : len(c) - m] for c, m in zip(clips, margins, strict=True)])

    def of_crops(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """The same, keeping every frame."""
        batch = np.stack([resample(crop, self.frames) for crop in crops])
        if self.normalise:
            seen = seen_joints(batch)[..., None]
            points = batch[..., : self.coordinates]
            count = np.maximum(seen.sum((1, 2, 3)), 1)
            centres = np.einsum("ntmvc->nc", points, dtype=np.float64) / count
            sizes = body_sizes(points)
            points -= centres[:, None, None, None].astype(np.float32)
            points *= seen / np.where(sizes > 0, sizes, 1)[:, None, None, None, None]
        return batch


def resample(poses: np.ndarray, frames: int) -> np.ndarray:
    """Linear, with half-frame centres. A joint absent on one side follows the nearer frame."""
    length = len(poses)
    position = np.maximum((np.arange(frames) + 0.5) * length / frames - 0.5, 0)
    index = position.astype(int)
    before, after = poses[index], poses[np.minimum(index + 1, length - 1)]
    weight = (position - index).astype(np.float32)[:, None, None, None]
    if not (before.all() and after.all()):
        both = seen_joints(before) & seen_joints(after)
        weight = np.where(both[..., None], weight, weight >= 0.5)
    return before + weight * (after - before)
