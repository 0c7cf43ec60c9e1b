"""A recording's frames as the steps that a model takes, whatever the recording's rate."""

import math

import numpy as np

from thct_jax.data.resampling import interpolate
from thct_jax.data.survey import SAME_RATE

CHUNK_FRAMES = 4096  # Whole recordings go through in parts, so that memory stays flat.
_HELD_STEPS = 5  # For so long, somebody who was missed stays where they were last seen.
_ROUNDING = 1e-6


class Sampler:
    """Step k lies at frame k x `stride`. Any way of dividing the frames gives the same steps."""

    def __init__(self, stride: float, patience: float | None = None):
        """A body is held through up to `patience` frames without it."""
        self._stride = stride
        self._patience = _HELD_STEPS * stride if patience is None else patience
        self._frames = self._steps = 0
        self._last: np.ndarray | None = None  # [1, M, V, C]
        self._missed: np.ndarray | int = 0  # [M]: for how many frames.

    def feed(self, poses: np.ndarray) -> np.ndarray:
        """The steps [S, M, V, C] that these next frames [T, M, V, C] complete."""
        last = np.zeros_like(poses[:1]) if self._last is None else self._last
        joined, offset = self._hold(np.concatenate([last, poses])), self._frames - 1
        self._last, self._frames = joined[-1:].copy(), self._frames + len(poses)
        first, self._steps = self._steps, count_steps(self._frames, self._stride)
        if first == self._steps:
            return joined[:0]
        return interpolate([joined], np.arange(first, self._steps)[None] * self._stride - offset)[0]

    def _hold(self, poses: np.ndarray) -> np.ndarray:
        present = np.any(poses, axis=(2, 3))
        if present[1:].all():
            self._missed = 0
            return poses
        frames = np.arange(len(poses))[:, None]
        latest = np.maximum.accumulate(frames * present)
        missed = frames - latest + self._missed * (latest == 0)
        self._missed = missed[-1]
        held = poses[latest, np.arange(poses.shape[1])]
        held[missed > self._patience] = 0
        return held


def with_gaps_held(poses: np.ndarray, stride: float) -> np.ndarray:
    """Every frame, as a `Sampler` of that stride sees it."""
    return at_stride(poses, 1, patience=_HELD_STEPS * stride)


def at_stride(poses: np.ndarray, stride: float, patience: float = 0) -> np.ndarray:
    """A whole recording at another rate."""
    sampler = Sampler(stride, patience)
    starts = range(0, len(poses), CHUNK_FRAMES)
    return np.concatenate([sampler.feed(poses[start : start + CHUNK_FRAMES]) for start in starts])


def stride_between(fps: float | None, wanted: float | None) -> float:
    """Frames at `fps` for each one at the `wanted` rate; 1 unless both are known and differ."""
    return fps / wanted if fps and wanted and abs(fps / wanted - 1) > SAME_RATE else 1


def count_steps(frames: int, stride: float) -> int:
    """How many steps lie within so many frames."""
    return int((frames - 1) / stride + _ROUNDING) + 1


def first_frame_of(step: float, stride: float) -> int:
    """The first of the frames that are nearer to `step` than to any other."""
    return max(math.ceil((step - 0.5) * stride - _ROUNDING), 0)
