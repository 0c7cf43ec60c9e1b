"""The report on a run that labels clips."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thct_jax.reports.charts import film_of, learning_curves
from thct_jax.reports.page import write_page
from thct_jax.reports.predictions import Predictions
from thct_jax.skeletons import Layout

FEW_CLASSES = 10  # Among so few, a guess has a top-5 of a half or more, so top-5 is not shown.
MAX_MATRIX_CLASSES = 40
MAX_PAIRS = 25
MAX_MISTAKES = 12


class _Cell(NamedTuple):
    """Of the confusion matrix."""

    label: str
    prediction: str
    clips: int
    share: float  # Of the label's clips.


def write_clip_report(
    path: Path,
    *,
    title: str,
    clips: Predictions,
    metrics: dict[str, Any],
    history: list[dict[str, Any]],
    layout: Layout,
    read_poses: Callable[[int], np.ndarray],
) -> None:
    """`history` has a row for each epoch. `read_poses` gives the poses of a row of `clips`."""
    cells = _confusions(clips)
    pairs = [cell for cell in cells if cell.label != cell.prediction]
    wrong = np.flatnonzero(~clips.correct)
    worst = wrong[np.argsort(-clips.confidence[wrong], kind="stable")[:MAX_MISTAKES]]
    write_page(
        path,
        "clips.html",
        title=title,
        metrics=metrics,
        few_classes=FEW_CLASSES,
        classes=sorted(metrics["per_class"].items(), key=lambda item: item[1]["f1"]),
        taken_for={pair.label: f"{pair.prediction} ({pair.clips:,})" for pair in pairs[::-1]},
        matrix=_matrix(cells, clips.classes) if len(clips.classes) <= MAX_MATRIX_CLASSES else None,
        pairs=pairs,
        max_pairs=MAX_PAIRS,
        mistakes=[_mistake(clips, row, read_poses(row), layout) for row in worst.tolist()],
        num_mistakes=len(wrong),
        fusion_changes={name: _fusion_changes(clips, name) for name in clips.by_stream},
        charts=learning_curves(history),
    )


def _confusions(clips: Predictions) -> list[_Cell]:
    """The cells that are not empty, the fullest first."""
    counts = Counter(zip(clips.labels.tolist(), clips.predicted.tolist(), strict=True))
    totals = np.bincount(clips.labels).tolist()
    cells = [
        _Cell(clips.classes[label], clips.classes[predicted], count, count / totals[label])
        for (label, predicted), count in counts.items()
    ]
    return sorted(cells, key=lambda cell: (-cell.clips, -cell.share))


def _matrix(cells: list[_Cell], classes: list[str]) -> dict[str, list[_Cell | None]]:
    filled = {(cell.label, cell.prediction): cell for cell in cells}
    return {label: [filled.get((label, other)) for other in classes] for label in classes}


def _mistake(clips: Predictions, row: int, poses: np.ndarray, layout: Layout) -> dict[str, Any]:
    verdicts = [
        ("Predicted", clips.classes[clips.predicted[row]], clips.confidence[row]),
        ("True", clips.classes[clips.labels[row]], clips.label_probability[row]),
    ]
    return {"id": clips.ids[row], "verdicts": verdicts, "film": film_of(poses, layout)}


def _fusion_changes(clips: Predictions, stream: str) -> tuple[int, int]:
    """How many of the stream's clips the fusion fixes, and how many it breaks."""
    alone = clips.by_stream[stream] == clips.labels
    return (clips.correct & ~alone).sum(), (alone & ~clips.correct).sum()
