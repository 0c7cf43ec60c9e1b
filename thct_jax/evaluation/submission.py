"""`thct submit`: the archives that the H2O and Assembly101 challenges score."""

import contextlib
import json
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
from scipy.special import softmax

from thct_jax.errors import UserError
from thct_jax.evaluation.ensemble import fuse
from thct_jax.evaluation.evaluate import converter_for, dataset_for, named_split, score_split
from thct_jax.evaluation.scores import Scores
from thct_jax.files import atomic_write, check_replaceable
from thct_jax.progress import Progress
from thct_jax.runs.checkpoints import read_checkpoint
from thct_jax.runs.run import Run
from thct_jax.skeletons import ASSEMBLY101_HAND, H2O_HAND

H2O_CLASSES = 36
ASSEMBLY101_CLASSES = {"action": 1380, "verb": 24, "object": 90}
# How the one file in each challenge's archive begins.
_OPENINGS = {
    "action_labels.json": b'{"modality": "hand+obj", ',
    "preds.json": b'{"task":"recognition","results":{',
}


def submit(folders: Sequence[Path], out: Path, data_dir: str | None = None) -> list[str]:
    """Scores the challenge's clips, fuses the runs of each task, and writes the archive.

    Returns the data's caveats.
    """
    check_replaceable(out, is_submission)
    runs = [Run.open(folder) for folder in folders]
    hands = {run.layout.skeletons[0] for run in runs}
    if hands not in ({H2O_HAND}, {ASSEMBLY101_HAND}):
        raise UserError("Only H2O and Assembly101 have a challenge. Give runs of one of them.")
    is_h2o = hands == {H2O_HAND}
    by_task = defaultdict(list)
    for run in runs:
        dataset = dataset_for(run, "", "", data_dir)
        split = named_split(dataset, "test" if is_h2o else "challenge")
        variables = read_checkpoint(run.folder).variables
        scores = score_split(run, variables, split, converter_for(run, dataset))
        by_task[run.config.data.protocol or "action"].append((str(run.folder), scores))
    fused = {task: fuse(scores) for task, scores in by_task.items()}
    if is_h2o:
        write_h2o_submission(out, fused["action"])
    else:
        write_assembly101_submission(out, fused, split.missing_ids)
    return dataset.caveats


def is_submission(path: Path) -> bool:
    """Ours have no date, unlike a file that somebody zipped."""
    with zipfile.ZipFile(path) as archive:
        (member,) = archive.infolist()
        with archive.open(member) as file:
            opens_right = file.read(100).startswith(_OPENINGS[member.filename])
    return opens_right and member.date_time == zipfile.ZipInfo().date_time


def write_h2o_submission(out: Path, scores: Scores) -> None:
    """Zips `action_labels.json`, which gives each test id a label from 1 to 36."""
    _check_classes(scores, H2O_CLASSES, "H2O")
    labels = scores.logits.argmax(axis=1) + 1
    answers = {str(clip): int(labels[row]) for clip, row in _rows_by_id(scores.ids).items()}
    with _zipped(out, "action_labels.json") as file:
        file.write(json.dumps({"modality": "hand+obj", **answers}).encode())


def write_assembly101_submission(
    out: Path, scores_by_task: dict[str, Scores], missing_ids: list[str]
) -> None:
    """Zips `preds.json`, which gives each segment its probabilities for each task.

    The segments without poses, `missing_ids`, get the same probability for every class.
    """
    if "action" not in scores_by_task:
        raise UserError("An Assembly101 submission needs actions. Add a run trained on them.")
    rows = {}
    for task, scores in scores_by_task.items():
        _check_classes(scores, ASSEMBLY101_CLASSES[task], f"Assembly101's {task} task")
        if sorted(scores.ids) != sorted(scores_by_task["action"].ids):
            raise UserError(
                f"The action and {task} runs scored different segments. "
                "Evaluate both on the same prepared data."
            )
        rows[task] = _rows_by_id([*scores.ids, *missing_ids])

    def probabilities(task: str, segment: int) -> str:
        logits, row = scores_by_task[task].logits, rows[task][segment]
        values = softmax(logits[row] if row < len(logits) else np.zeros(logits.shape[1]))
        # Nine digits keep every float32 apart, so the ranking is the model's.
        return ",".join(["%.9g"] * len(values)) % tuple(values.tolist())

    # The whole text takes hundreds of megabytes, so it is written a segment at a time.
    progress = Progress("Writing the submission", len(rows["action"]), "segments")
    with progress, _zipped(out, "preds.json") as file:
        file.write(_OPENINGS["preds.json"])
        for index, segment in enumerate(rows["action"]):
            tasks = ",".join(f'"{task}":[{probabilities(task, segment)}]' for task in rows)
            file.write(f'{"," if index else ""}"{segment}":{{{tasks}}}'.encode())
            progress.advance()
        file.write(b"}}")


def _check_classes(scores: Scores, count: int, challenge: str) -> None:
    if len(scores.classes) != count:
        raise UserError(
            f"{challenge} has {count} classes, but the run has {len(scores.classes)}. "
            "Submit a run that was trained on it."
        )


def _rows_by_id(ids: list[str]) -> dict[int, int]:
    """The row of each official id, in the order of the ids."""
    remedy = "Prepare the data again from the official split files."
    for clip in ids:
        if not clip.isdecimal():
            raise UserError(f"The clip id {clip!r} is not one of the challenge's numbers. {remedy}")
    numbers = [int(clip) for clip in ids]
    for number, count in Counter(numbers).most_common(1):
        if count > 1:
            raise UserError(f"The clip id {number} occurs {count} times. {remedy}")
    return dict(sorted((number, row) for row, number in enumerate(numbers)))


@contextlib.contextmanager
def _zipped(out: Path, name: str) -> Iterator[IO[bytes]]:
    # Digits barely compress further at the slower levels.
    with (
        atomic_write(out) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(name, "w") as file,
    ):
        yield file
