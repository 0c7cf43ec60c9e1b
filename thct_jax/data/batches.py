"""Training batches. Each is a function of the seed and the step alone."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from thct_jax.data.preprocess import Preprocessing
from thct_jax.data.resampling import interpolate
from thct_jax.data.views import Views

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = 2
_AHEAD = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Batches:
    """Shuffles and crops clips that stay in the host's memory, so the device's sets no limit."""

    clips: Sequence[np.ndarray]
    labels: np.ndarray
    preprocessing: Preprocessing
    batch_size: int  # Over all hosts.
    seed: int
    min_crop: float  # A share of the clip.
    min_crop_frames: int
    time_warp: float = 0.0  # The largest change of speed within a clip, as a share.
    balance: float = 0.0  # 0 draws every clip equally often, and 1 every class.
    views: Views | None = None

    @property
    def steps_per_epoch(self) -> int:
        """An epoch leaves out the clips that do not fill a batch."""
        return len(self.clips) // self.batch_size

    def at(self, step: int, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Poses [N, T, M, V, C] and labels [N] of `rows` of the batch."""
        epoch, place = divmod(step, self.steps_per_epoch)
        chosen = self._order(epoch)[place * self.batch_size :][: self.batch_size]
        clips = [self.clips[index] for index in chosen]

        rng = np.random.default_rng([self.seed, epoch, place + 1])
        whole = np.array([len(clip) for clip in clips])
        kept = (rng.uniform(self.min_crop, 1, len(clips)) * whole).astype(int)
        kept = np.minimum(np.maximum(kept, max(self.min_crop_frames, 1)), whole)
        starts = rng.integers(whole - kept, endpoint=True)
        crops = [clip[a:b] for clip, a, b in zip(clips, starts, starts + kept, strict=True)]
        if self.time_warp:
            positions = np.clip(self._warped_times(rng) * kept[:, None] - 0.5, 0, kept[:, None] - 1)
            poses = self.preprocessing.normalised(interpolate(crops[rows], positions[rows]))
        else:
            poses = self.preprocessing.of_crops(crops[rows])
        if self.views:
            poses = self.views(poses, rng.random((len(clips), 2))[rows])
        return poses, self.labels[chosen[rows]]

    def _warped_times(self, rng: np.random.Generator) -> np.ndarray:
        """[N, T], from 0 to 1. The speed changes smoothly, and time never runs backwards."""
        times = (np.arange(self.preprocessing.frames) + 0.5) / self.preprocessing.frames
        waves = np.pi * np.array([[1], [2]])
        sizes = rng.uniform(-0.5, 0.5, (self.batch_size, len(waves))) * self.time_warp
        return times + sizes @ (np.sin(waves * times) / waves)

    @functools.cached_property
    def _order(self) -> Callable[[int], np.ndarray]:
        """The clips of an epoch."""
        seed, count = self.seed, len(self.clips)
        weights = np.bincount(self.labels)[self.labels] ** -float(self.balance)
        ends = np.cumsum(weights / weights.sum() * count)[:-1]

        @functools.lru_cache(maxsize=2)
        def order(epoch: int) -> np.ndarray:
            # Evenly spaced draws take each clip once where the weights are equal.
            rng = np.random.default_rng([seed, epoch])
            return np.searchsorted(ends, rng.permutation(count) + rng.uniform(0.001, 0.999))

        return order


def prefetch(make: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map(make, items)`, a few items ahead in the background."""
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: collections.deque = collections.deque()
        for item in items:
            pending.append(pool.submit(make, item))
            if len(pending) > _AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
