"""What a model said of each labelled clip, and the table that lists it."""

import csv
import dataclasses
from pathlib import Path

import numpy as np

from thct_jax.files import atomic_write
from thct_jax.reports.spreadsheets import as_text

_COLUMNS = ("clip", "label", "prediction", "confidence", "label_probability", "correct")


@dataclasses.dataclass(frozen=True, eq=False)
class Predictions:
    """Each array is [N]."""

    ids: list[str]
    classes: list[str]
    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray  # The probability of the predicted class.
    label_probability: np.ndarray
    by_stream: dict[str, np.ndarray]  # What each stream alone predicts.
    folds: np.ndarray | None = None  # In a cross-validation, the fold that scored each clip.

    @property
    def correct(self) -> np.ndarray:
        return self.predicted == self.labels


def is_predictions_file(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return tuple(next(csv.reader(file))) in (_COLUMNS, (*_COLUMNS, "fold"))


def write_predictions(path: Path, clips: Predictions) -> None:
    """The mistakes come first, and among them the labels that the model believes least."""
    columns = [
        clips.ids,
        [clips.classes[label] for label in clips.labels],
        [clips.classes[label] for label in clips.predicted],
        [f"{probability:.4f}" for probability in clips.confidence],
        [f"{probability:.4f}" for probability in clips.label_probability],
        clips.correct.astype(int).tolist(),
    ]
    table = dict(zip(_COLUMNS, columns, strict=True))
    if clips.folds is not None:
        table["fold"] = clips.folds.tolist()
    # Excel takes a file for UTF-8 only with a byte order mark, which trips some scripts.
    encoding = "utf-8" if "".join(clips.ids + clips.classes).isascii() else "utf-8-sig"
    with (
        atomic_write(path) as temporary,
        temporary.open("w", encoding=encoding, newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(table)
        for row in np.lexsort([clips.label_probability, clips.correct]):
            writer.writerow(as_text(column[row]) for column in table.values())
