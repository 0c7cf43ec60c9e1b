"""Which clips a run's weights were trained on, so that a result on them can say so."""

import base64
import dataclasses
import hashlib
from typing import Any

import numpy as np

from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.records import BENCHMARKS


@dataclasses.dataclass(frozen=True, eq=False)
class SeenClips:
    keys: np.ndarray  # Sorted uint64 digests.
    complete: bool  # False if some of the training was on clips that are not known.

    @classmethod
    def of(cls, dataset: Dataset) -> "SeenClips":
        """Its training clips."""
        return cls(np.unique(_keys(dataset, dataset.splits["train"])), complete=True)

    @classmethod
    def unknown(cls) -> "SeenClips":
        return cls(np.empty(0, "<u8"), complete=False)

    def __or__(self, other: "SeenClips") -> "SeenClips":
        return SeenClips(np.union1d(self.keys, other.keys), self.complete and other.complete)

    def count_in(self, dataset: Dataset, split: Split) -> int:
        return int(np.isin(_keys(dataset, split), self.keys).any(axis=1).sum())

    def to_json(self) -> dict[str, Any]:
        return {"complete": self.complete, "keys": base64.b64encode(self.keys.tobytes()).decode()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SeenClips":
        return cls(np.frombuffer(base64.b64decode(stored["keys"]), "<u8"), stored["complete"])


def _keys(dataset: Dataset, split: Split) -> np.ndarray:
    """[N, 1 or 2]. A clip is known by its poses, whatever it is called.

    A benchmark's is also known by its id, which SBU's clean and noisy takes share.
    """
    columns = [split.digests()]
    if dataset.builder in BENCHMARKS:
        names = (f"{dataset.builder}/{clip_id}".encode() for clip_id in split.ids)
        columns.append([hashlib.sha256(name).hexdigest() for name in names])
    return np.array([[int(digest[:16], 16) for digest in column] for column in columns], "<u8").T
