"""A model's scores for each clip of a split, and the file that keeps them."""

import dataclasses
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

from thct_jax.errors import UserError
from thct_jax.files import atomic_write
from thct_jax.reports.predictions import Predictions


def is_scores_file(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        names = {name.removesuffix(".npy") for name in archive.namelist()}
    return names == {"ids", "labels", "classes", "logits", "stream_names", "stream_logits"}


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    """Scores before softmax, for N clips and K classes."""

    ids: list[str]
    labels: np.ndarray  # int [N]; -1 where the split is unlabelled
    classes: list[str]
    logits: np.ndarray  # float32 [N, K], fused
    streams: dict[str, np.ndarray]  # float32 [N, K] for each stream of the model

    def __post_init__(self) -> None:
        shape = len(self.ids), len(self.classes)
        for logits in (self.logits, *self.streams.values()):
            if logits.shape != shape or self.labels.shape != shape[:1]:
                raise ValueError(f"scores {logits.shape} for {shape[0]} clips, {shape[1]} classes")
            finite = np.isfinite(logits).all(axis=1)
            if not finite.all():
                raise UserError(
                    f"The scores of clip {self.ids[finite.argmin()]} are not finite. If training "
                    "diverged, train again with a lower learning rate."
                )

    @classmethod
    def concatenate(cls, parts: Sequence["Scores"]) -> "Scores":
        first = parts[0]
        return cls(
            ids=[clip_id for part in parts for clip_id in part.ids],
            labels=np.concatenate([part.labels for part in parts]),
            classes=first.classes,
            logits=np.concatenate([part.logits for part in parts]),
            streams={n: np.concatenate([part.streams[n] for part in parts]) for n in first.streams},
        )

    def predictions(self, folds: np.ndarray | None = None) -> Predictions:
        probabilities = softmax(self.logits.astype(np.float64), axis=1)
        return Predictions(
            ids=self.ids,
            classes=self.classes,
            labels=self.labels,
            predicted=self.logits.argmax(axis=1),
            confidence=probabilities.max(axis=1),
            label_probability=probabilities[np.arange(len(self.ids)), self.labels],
            by_stream={name: logits.argmax(axis=1) for name, logits in self.streams.items()},
            folds=folds,
        )

    def save(self, path: Path) -> None:
        with atomic_write(path) as temporary:
            np.savez(
                temporary,
                ids=np.array(self.ids, dtype=str),
                labels=self.labels,
                classes=np.array(self.classes, dtype=str),
                logits=self.logits,
                stream_names=np.array(list(self.streams), dtype=str),
                stream_logits=np.array(list(self.streams.values())),
            )

    @classmethod
    def load(cls, path: Path) -> "Scores":
        if not path.is_file():
            raise UserError(f"{path}: no such scores. Run `thct eval` on the run to write them.")
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                streams = zip(arrays["stream_names"].tolist(), arrays["stream_logits"], strict=True)
                return cls(
                    ids=arrays["ids"].tolist(),
                    labels=arrays["labels"],
                    classes=arrays["classes"].tolist(),
                    logits=arrays["logits"],
                    streams=dict(streams),
                )
        except Exception as error:  # Damage raises a dozen kinds, from zipfile and from NumPy.
            raise UserError(
                f"{path}: the scores are damaged. Delete the file, and run `thct eval` on the run."
            ) from error
