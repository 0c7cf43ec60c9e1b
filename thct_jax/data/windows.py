"""Training batches from long recordings. Each is a function of the seed and the step alone."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from thct_jax.data.preprocess import Preprocessing
from thct_jax.data.resampling import interpolate
from thct_jax.data.segments import label_frames
from thct_jax.model.receptive_field import FUTURE, PAST

_AT_SEGMENTS = 0.5  # The share of windows that go to the classes alike, however rare some are.


@dataclasses.dataclass(frozen=True)
class Windows:
    """Draws windows at random places and speeds."""

    recordings: Sequence[np.ndarray]
    segments: Sequence[np.ndarray]  # Each recording's rows of start, end and class.
    preprocessing: Preprocessing
    batch_size: int  # Over all hosts.
    steps_per_epoch: int
    seed: int
    stride: float
    speed_change: float  # The largest factor by which a window is sped up or slowed down.

    def at(self, step: int, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Poses [N, T, M, V, C] and labels [N, T - PAST - FUTURE] of `rows` of the batch."""
        rng, frames = np.random.default_rng([self.seed, step]), self.preprocessing.frames
        spans, chances = self._spans
        chosen, starts, ends = spans[rng.choice(len(spans), self.batch_size, p=chances)].T
        offsets = np.arange(frames) - rng.uniform(PAST, frames - FUTURE, (self.batch_size, 1))
        speeds = self.speed_change ** rng.uniform(-1, 1, (self.batch_size, 1))
        positions = rng.uniform(starts[:, None], ends[:, None]) + offsets * speeds * self.stride

        recordings = [self.recordings[index] for index in chosen[rows]]
        positions = positions[rows].clip(0, [[len(poses) - 1] for poses in recordings])
        labelled = positions[:, PAST:-FUTURE].round().astype(int)
        labels = [self._labels[i][own] for i, own in zip(chosen[rows], labelled, strict=True)]
        return self.preprocessing.normalised(interpolate(recordings, positions)), np.array(labels)

    @functools.cached_property
    def _labels(self) -> list[np.ndarray]:
        return list(map(label_frames, self.segments, map(len, self.recordings)))

    @functools.cached_property
    def _spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of recording, start and end, and the chance that a window is placed in each."""
        whole = np.array([(i, 0, len(poses)) for i, poses in enumerate(self.recordings)])
        annotated = np.array([(i, *row) for i, rows in enumerate(self.segments) for row in rows])
        by_length = whole[:, 2] / whole[:, 2].sum()
        by_class = 1 / np.bincount(annotated[:, 3])[annotated[:, 3]]
        chances = [(1 - _AT_SEGMENTS) * by_length, _AT_SEGMENTS * by_class / by_class.sum()]
        return np.concatenate([whole, annotated[:, :3]]), np.concatenate(chances)
