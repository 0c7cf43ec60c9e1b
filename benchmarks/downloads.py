"""Public sets of long recordings, rewritten as the files and manifest that a user would have."""

import collections
import csv
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thct_jax.data.constructed import join_smoothly
from thct_jax.data.dataset import Dataset


class Recording(NamedTuple):
    name: str
    poses: np.ndarray
    events: list[tuple[str, int, int]]  # Label, start and end.
    split: str


def write_recordings(folder: Path, recordings: Iterable[Recording], fps: float) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    manifest = folder / "manifest.csv"
    with manifest.open("w", newline="") as out:
        table = csv.writer(out)
        table.writerow(["path", "label", "start", "end", "split", "fps"])
        for recording in recordings:
            name = f"{recording.name}.npy"
            np.save(folder / name, recording.poses)
            table.writerows([name, *event, recording.split, fps] for event in recording.events)
    return manifest


def sfinge3d(archive: Path) -> Iterator[Recording]:
    """Recordings whose number 3 divides are for testing, and a third of the rest for validation."""
    with zipfile.ZipFile(archive) as files:
        for line in files.read("Sequences/sequencesGT.csv").decode().split():
            number, _, *fields = (int(field) for field in line.split(",") if field)
            rows = np.loadtxt(files.open(f"Sequences/{number}.txt"), np.float32, delimiter=",")
            poses = rows.reshape(-1, 1, 20, 7)[..., :3]
            gestures = np.reshape(fields, (-1, 3)).tolist()
            events = [
                (str(label), first, min(last + 1, len(poses))) for label, first, last in gestures
            ]
            split = "test" if number % 3 == 0 else "val" if number // 3 % 3 == 0 else "train"
            yield Recording(str(number), poses, events, split)


def utkinect(archive: Path) -> Iterator[Recording]:
    """Even subjects are for testing, and subjects 3 and 7 for validation. A row is a frame."""
    with zipfile.ZipFile(archive) as files:
        text = files.read("joints/actionLabel.txt").decode()
        for name, subject, actions in re.findall(r"(s(\d\d)_e\d\d)((?:\s+\w+:.*)+)", text):
            rows = np.loadtxt(files.open(f"joints/joints_{name}.txt"))
            numbers, firsts = np.unique(rows[:, 0], return_index=True)
            events = [
                (
                    label,
                    int(np.searchsorted(numbers, int(a))),
                    int(np.searchsorted(numbers, int(b) + 1)),
                )
                for label, a, b in re.findall(r"(\w+):\s+(\d+)\s+(\d+)", actions)
            ]
            poses = rows[firsts, 1:].reshape(-1, 1, 20, 3).astype(np.float32)
            split = (
                "test" if int(subject) % 2 == 0 else "val" if int(subject) in (3, 7) else "train"
            )
            yield Recording(name, poses, events, split)


def constructed_sbu(dataset: Dataset, validation_ids: Collection[str]) -> Iterator[Recording]:
    """One fold's clips, joined ten at a time. A training clip is used in three recordings."""
    rng = np.random.default_rng(0)
    by_split = collections.defaultdict(list)
    for split in dataset.splits.values():
        for clip_id, poses, label in zip(split.ids, split.poses(), split.labels, strict=True):
            own = "val" if clip_id in validation_ids else split.name
            by_split[own].append((dataset.classes[label], poses))
    for name, clips in by_split.items():
        order = np.concatenate(
            [rng.permutation(len(clips)) for _ in range(1 if name == "test" else 3)]
        )
        for take, chosen in enumerate(np.array_split(order, len(order) // 10)):
            poses, spans = join_smoothly([clips[index][1] for index in chosen], rng, gaps=(20, 60))
            events = [(clips[index][0], *span) for index, span in zip(chosen, spans, strict=True)]
            yield Recording(f"{name}{take}", poses, events, name)
