"""`thct ensemble`: fusing the scores of several runs."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from thct_jax.errors import UserError
from thct_jax.evaluation.metrics import compute_metrics
from thct_jax.evaluation.results import METRICS, SCORES
from thct_jax.evaluation.scores import Scores
from thct_jax.runs.run import DESCRIPTION, Run


def ensemble(folders: Sequence[Path]) -> dict[str, Any]:
    """The metrics of the runs' saved scores, fused."""
    for folder in folders:
        if (folder / DESCRIPTION).exists() and Run.open(folder).config.model.per_frame:
            raise UserError(f"{folder} labels frames, and keeps no scores. Give runs on clips.")
    scores = fuse([(str(folder), Scores.load(folder / SCORES)) for folder in folders])
    caveats = {
        c for folder in folders for c in json.loads((folder / METRICS).read_bytes())["caveats"]
    }
    return compute_metrics(scores) | {"caveats": sorted(caveats)}


def fuse(named_scores: Sequence[tuple[str, Scores]]) -> Scores:
    """The mean of the runs' logits, sorted by clip id. No order of runs or rows changes a bit.

    A stream is kept if every run has it.
    """
    runs = [(name, _sort_by_id(name, scores)) for name, scores in named_scores]
    first_name, first = runs[0]
    for name, scores in runs[1:]:
        if difference := _difference(first_name, first, name, scores):
            raise UserError(
                f"{first_name} and {name} cannot be fused: {difference}. "
                "Give runs that were evaluated on the same split of the same data."
            )
    members = [scores for _, scores in runs]
    shared = sorted(set(first.streams).intersection(*(scores.streams for scores in members)))
    streams = {name: _mean([scores.streams[name] for scores in members]) for name in shared}
    logits = _mean([scores.logits for scores in members])
    return Scores(first.ids, first.labels, first.classes, logits, streams)


def _sort_by_id(name: str, scores: Scores) -> Scores:
    for clip, count in Counter(scores.ids).most_common(1):
        if count > 1:
            raise UserError(f"{name} scores clip {clip} {count} times. Give each clip its own id.")
    rows = sorted(range(len(scores.ids)), key=scores.ids.__getitem__)
    streams = {stream: logits[rows] for stream, logits in scores.streams.items()}
    ids = [scores.ids[row] for row in rows]
    return Scores(ids, scores.labels[rows], scores.classes, scores.logits[rows], streams)


def _difference(name: str, scores: Scores, other_name: str, other: Scores) -> str:
    """What keeps two runs' sorted scores apart, or nothing."""
    if len(scores.classes) != len(other.classes):
        return f"they have {len(scores.classes)} and {len(other.classes)} classes"
    for index, (ours, theirs) in enumerate(zip(scores.classes, other.classes, strict=True)):
        if ours != theirs:
            return f"class {index} is {ours!r} in one and {theirs!r} in the other"
    if unshared := set(scores.ids) ^ set(other.ids):
        clip = min(unshared)
        return (
            f"of their {len(scores.ids)} and {len(other.ids)} clips, {len(unshared)} are not in "
            f"both, such as {clip} (only in {name if clip in scores.ids else other_name})"
        )
    if (unequal := scores.labels != other.labels).any():
        row = unequal.argmax()
        names = [*scores.classes, "unlabelled"]
        return (
            f"the label of clip {scores.ids[row]} is {names[scores.labels[row]]!r} in one "
            f"and {names[other.labels[row]]!r} in the other"
        )
    return ""


def _mean(logits: list[np.ndarray]) -> np.ndarray:
    # Rounding depends on the order of a sum, so the terms are sorted first.
    return np.sort(logits, axis=0).mean(axis=0, dtype=np.float64).astype(np.float32)
