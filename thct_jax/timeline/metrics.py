"""How well found segments agree with annotated ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from thct_jax.data.segments import label_frames
from thct_jax.timeline.segment import Segment

# A recording's length, and its true and found segments as rows of start, end and class.
Timeline = tuple[int, np.ndarray, np.ndarray]


def as_rows(segments: Sequence[Segment], classes: Sequence[str]) -> np.ndarray:
    rows = [(segment.start, segment.end, classes.index(segment.label)) for segment in segments]
    return np.array(rows, int).reshape(-1, 3)


def count_matches(true: np.ndarray, found: np.ndarray, least_iou: float) -> Counter[int]:
    """By class. The pairs that overlap most go first, and no segment is matched twice."""
    pairs = []
    for index, (start, end, label) in enumerate(true):
        shared = np.minimum(found[:, 1], end) - np.maximum(found[:, 0], start)
        ious = shared / (np.maximum(found[:, 1], end) - np.minimum(found[:, 0], start))
        others = np.flatnonzero((ious >= least_iou) & (found[:, 2] == label))
        pairs += [(ious[other], index, other) for other in others]
    taken: dict[int, int] = {}
    used = set()
    for _, index, other in sorted(pairs, reverse=True):
        if index not in taken and other not in used:
            taken[index] = int(true[index, 2])
            used.add(other)
    return Counter(taken.values())


def measure_timelines(timelines: Sequence[Timeline], classes: Sequence[str]) -> dict[str, Any]:
    """Segment F1 at an IoU of 0.5 and of 0.25, and frame accuracy, over all the recordings."""
    true: Counter[int] = Counter()
    found: Counter[int] = Counter()
    half: Counter[int] = Counter()
    quarter: Counter[int] = Counter()
    right_frames = 0
    for length, its_true, its_found in timelines:
        true.update(its_true[:, 2].tolist())
        found.update(its_found[:, 2].tolist())
        half += count_matches(its_true, its_found, 0.5)
        quarter += count_matches(its_true, its_found, 0.25)
        right_frames += (label_frames(its_true, length) == label_frames(its_found, length)).sum()

    def figures(labels: Sequence[int]) -> dict[str, float]:
        wanted, given, hits, near = (
            sum(c[k] for k in labels) for c in (true, found, half, quarter)
        )
        return {
            "f1_50": 2 * hits / max(wanted + given, 1),
            "f1_25": 2 * near / max(wanted + given, 1),
            "precision_50": hits / max(given, 1),
            "recall_50": hits / max(wanted, 1),
            "num_segments": wanted,
            "num_found": given,
        }

    labels = sorted(true | found)
    return figures(labels) | {
        "frame_accuracy": int(right_frames) / sum(length for length, _, _ in timelines),
        "per_class": {classes[label]: figures([label]) for label in labels},
    }
