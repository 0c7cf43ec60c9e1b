"""Labelled clips in their splits, whether they are prepared on disk or live in memory."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from thct_jax.data.ties import COPIES, SUBJECTS, Ties, strictest_groups
from thct_jax.skeletons import Layout

UNLABELLED = -1
DIGEST_DIGITS = 16
IN_MEMORY = "memory"  # In place of a builder's name.


def digest_of(poses: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(poses).data).hexdigest()[:DIGEST_DIGITS]


class Store(Protocol):
    """Holds the poses of all the splits of a data set, by row."""

    def poses(self, row: int) -> np.ndarray: ...

    def digest(self, row: int) -> str: ...


@dataclasses.dataclass(frozen=True)
class _Arrays:
    clips: list[np.ndarray]

    def poses(self, row: int) -> np.ndarray:
        return self.clips[row]

    def digest(self, row: int) -> str:
        return digest_of(self.clips[row])


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The clips of one split. Everything but their poses is in memory."""

    name: str
    ids: list[str]
    labels: np.ndarray  # int32 [N]; UNLABELLED where the labels are withheld.
    lengths: np.ndarray  # int [N], in frames.
    missing_ids: list[str]  # Annotated segments that have no poses.
    segments: list[np.ndarray]  # Each recording's rows of start, end and class; empty for clips.
    _ties: Ties = dataclasses.field(repr=False)
    _store: Store = dataclasses.field(repr=False)
    _rows: np.ndarray = dataclasses.field(repr=False)

    @classmethod
    def from_arrays(
        cls,
        clips: Sequence[np.ndarray],
        labels: ArrayLike,
        *,
        name: str = "train",
        ids: Sequence[str] | None = None,
        groups: ArrayLike | None = None,
        segments: Sequence[np.ndarray] = (),
    ) -> "Split":
        """`clips` are [T, M, V, C], all of one layout. `groups` may be names or numbers."""
        views = [np.asarray(poses, np.float32).view() for poses in clips]
        for view in views:
            view.flags.writeable = False  # The arrays are the caller's.
        return cls(
            name=name,
            ids=list(ids or map(str, range(len(views)))),
            labels=np.asarray(labels, np.int32),
            lengths=np.array([len(view) for view in views], int),
            missing_ids=[],
            segments=list(segments),
            _ties={} if groups is None else {SUBJECTS: np.unique(groups, return_inverse=True)[1]},
            _store=_Arrays(views),
            _rows=np.arange(len(views)),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Split"], name: str) -> "Split":
        """Joins splits of one data set, such as the test splits of its folds."""
        first = parts[0]
        return cls(
            name=name,
            ids=[clip_id for part in parts for clip_id in part.ids],
            labels=np.concatenate([part.labels for part in parts]),
            lengths=np.concatenate([part.lengths for part in parts]),
            missing_ids=[clip_id for part in parts for clip_id in part.missing_ids],
            segments=[rows for part in parts for rows in part.segments],
            _ties={kind: np.concatenate([p._ties[kind] for p in parts]) for kind in first._ties},
            _store=first._store,
            _rows=np.concatenate([part._rows for part in parts]),
        )

    def poses(self, indices: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """Streams all clips, or those at `indices`: read-only float32 [T, M, V, C]."""
        for index in range(len(self.ids)) if indices is None else indices:
            yield self._store.poses(int(self._rows[index]))

    def digests(self) -> list[str]:
        """Of each clip's poses."""
        return [self._store.digest(row) for row in self._rows.tolist()]

    @functools.cached_property
    def ties(self) -> Ties:
        return {**self._ties, COPIES: np.unique(self.digests(), return_inverse=True)[1]}

    @functools.cached_property
    def groups(self) -> np.ndarray:
        """int [N]: the same for the clips of a subject or a recording, and for identical clips."""
        return strictest_groups(self.ties, *self.occurrences())

    def occurrences(self) -> tuple[np.ndarray, np.ndarray]:
        """The index and the class of each clip, or of each recording once for every segment."""
        if not self.segments:
            return np.arange(len(self.ids)), self.labels
        counts = [len(rows) for rows in self.segments]
        return np.repeat(np.arange(len(counts)), counts), np.concatenate(self.segments)[:, 2]

    def subset(self, indices: ArrayLike, name: str | None = None) -> "Split":
        """The clips at `indices`, or those of a mask. It copies no poses."""
        chosen = np.arange(len(self.ids))[np.asarray(indices) if np.size(indices) else slice(0)]
        return dataclasses.replace(
            self,
            name=name or self.name,
            ids=[self.ids[index] for index in chosen],
            labels=self.labels[chosen],
            lengths=self.lengths[chosen],
            missing_ids=[],
            segments=[self.segments[index] for index in chosen if self.segments],
            _ties={kind: keys[chosen] for kind, keys in self._ties.items()},
            _rows=self._rows[chosen],
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """One fold of one protocol."""

    name: str
    builder: str  # A benchmark's name, "poses", "recordings" or IN_MEMORY.
    classes: list[str]
    layout: Layout
    splits: dict[str, Split]  # A split without clips is left out.
    folds: int
    fingerprint: str  # Of the ids, labels and poses, and of the split that each clip is in.
    caveats: list[str]  # Sentences to show beside every result.
    complete: bool  # Are the counts the official ones?

    @classmethod
    def from_splits(
        cls, splits: Sequence[Split], classes: Sequence[str], layout: Layout, name: str = IN_MEMORY
    ) -> "Dataset":
        """For splits that no protocol stores. Training needs one that is called "train"."""
        contents = [
            [s.name, s.ids, s.labels.tolist(), [rows.tolist() for rows in s.segments], s.digests()]
            for s in splits
        ]
        identity = json.dumps([layout.shape, list(classes), contents]).encode()
        return cls(
            name=name,
            builder=IN_MEMORY,
            classes=list(classes),
            layout=layout,
            splits={split.name: split for split in splits if split.ids},
            folds=1,
            fingerprint=hashlib.sha256(identity).hexdigest()[:DIGEST_DIGITS],
            caveats=[],
            complete=True,
        )

    def with_classes(self, classes: list[str]) -> "Dataset":
        """Numbers the classes as in `classes`, which has them all."""
        numbers = np.array([*map(classes.index, self.classes), UNLABELLED], np.int32)
        splits = {
            name: dataclasses.replace(
                split,
                labels=numbers[split.labels],
                segments=[np.c_[rows[:, :2], numbers[rows[:, 2]]] for rows in split.segments],
            )
            for name, split in self.splits.items()
        }
        return dataclasses.replace(self, classes=classes, splits=splits)

    @property
    def holds_recordings(self) -> bool:
        return any(split.segments for split in self.splits.values())
