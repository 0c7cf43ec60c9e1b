"""Training batches. Each is a function of the seed and the step alone."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from thct_jax.data.preprocess import Preprocessing

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = 2
_AHEAD = 4


@dataclasses.dataclass(frozen=True)
class Batches:
    """Shuffles and crops clips that stay in the host's memory, so the device's sets no limit."""

    clips: Sequence[np.ndarray]
    labels: np.ndarray
    preprocessing: Preprocessing
    batch_size: int  # Over all hosts.
    seed: int
    min_crop: float  # A share of the clip.
    min_crop_frames: int

    @property
    def steps_per_epoch(self) -> int:
        """An epoch leaves out the clips that do not fill a batch."""
        return len(self.clips) // self.batch_size

    def at(self, step: int, rows: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Poses [N, T, M, V, C] and labels [N] of `rows` of the batch."""
        epoch, place = divmod(step, self.steps_per_epoch)
        chosen = _order(self.seed, epoch, len(self.clips))[place * self.batch_size :]
        chosen = chosen[: self.batch_size]
        clips = [self.clips[index] for index in chosen]

        rng = np.random.default_rng([self.seed, epoch, place + 1])
        whole = np.array([len(clip) for clip in clips])
        kept = (rng.uniform(self.min_crop, 1, len(clips)) * whole).astype(int)
        kept = np.minimum(np.maximum(kept, max(self.min_crop_frames, 1)), whole)
        starts = rng.integers(whole - kept, endpoint=True)
        crops = [clip[a:b] for clip, a, b in zip(clips, starts, starts + kept, strict=True)]
        return self.preprocessing.of_crops(crops[rows]), self.labels[chosen[rows]]


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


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
