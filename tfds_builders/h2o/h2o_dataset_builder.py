"""The H2O data set of two hands and an object."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thct_jax import skeletons
from thct_jax.data.dataset import UNLABELLED
from thct_jax.data.protocols import Members, Protocol
from thct_jax.data.writing import RecordWriter
from thct_jax.errors import UserError
from thct_jax.formats.archives import by_key, walk
from thct_jax.formats.benchmarks import h2o
from thct_jax.progress import Progress
from thct_jax.tfds_builders.base import PoseBuilder

_OBJECTS_OF_VERB = {
    "grab": "book espresso lotion spray milk cocoa chips cappuccino",
    "place": "book espresso lotion spray milk cocoa chips cappuccino",
    "open": "lotion milk chips",
    "close": "lotion milk chips",
    "pour": "milk",
    "take out": "espresso cocoa chips cappuccino",
    "put in": "espresso cocoa cappuccino",
    "apply": "lotion spray",
    "read": "book espresso",
    "spray": "spray",
    "squeeze": "lotion",
}
CLASSES = [f"{verb} {noun}" for verb, nouns in _OBJECTS_OF_VERB.items() for noun in nouns.split()]
OFFICIAL_COUNTS = {"train": 569, "validation": 122, "test": 242}
LAYOUT = skeletons.Layout((skeletons.H2O_HAND, skeletons.H2O_HAND, skeletons.H2O_OBJECT))

_SPLIT_FILE = r"action_(train|val|test)\.txt"
# Only the head-mounted camera is used.
_FRAME_FILE = r"(subject\d)[^/]*/(\w+/\d+)/cam4/(hand_pose|obj_pose|action_label)/(\d+)\.txt"
_POSE_KINDS = ("hand_pose", "obj_pose")

Take = dict[tuple[str, int], np.ndarray]  # The numbers of each kind of file and frame.
Ends = dict[tuple[str, str], int]  # One past the last frame of each take and kind of file.


class Builder(PoseBuilder):
    """H2O (Kwon et al., 2021): 36 actions of two hands on an object, seen from the head."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "H2O needs label_split.zip and subject1_pose_v1_1.tar.gz to subject4_pose_v1_1.tar.gz, "
        "or a folder with what they hold."
    )

    def _read(
        self, raw: Sequence[Path], records: RecordWriter
    ) -> tuple[skeletons.Layout, dict[str, Protocol]]:
        segments = {
            "validation" if split == "val" else split: h2o.parse_segments(file.read(), file.source)
            for (split,), file in by_key(walk(raw, _SPLIT_FILE)).items()
        }
        if not segments:
            raise UserError(f"Found no action_train.txt. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        takes, ends = _read_takes(raw, [row for rows in segments.values() for row in rows])
        overrunning = []
        fold = {split: Members({}, official) for split, official in OFFICIAL_COUNTS.items()}
        for split, members in fold.items():
            for segment in segments.get(split, []):
                if not (take := takes.get(segment.take)):
                    continue  # Its archive was not given, which the counts will show.
                # A submission is keyed by the test ids as they stand.
                clip_id = str(segment.id) if split == "test" else f"{split}/{segment.id}"
                if clip_id in members.labels:
                    raise UserError(f"{segment.where}: repeats an id. Get the file again.")
                label = UNLABELLED if split == "test" else _label(take, segment)
                frames = segment.frames
                # Five official rows end one frame after their take's poses do.
                end = min(ends[segment.take, kind] for kind in _POSE_KINDS)
                if frames[0] < frames[-1] == end:
                    frames = frames[:-1]
                    overrunning.append(f"{split} {segment.id}")
                poses = h2o.assemble(*(_stack(take, segment, kind, frames) for kind in _POSE_KINDS))
                records.add(clip_id, poses, "" if label == UNLABELLED else CLASSES[label])
                members.labels[clip_id] = label
        caveat = (
            f"Frames left out because they lie one past their take's last pose: "
            f"{len(overrunning)}, at the end of {', '.join(overrunning)}."
        )
        return LAYOUT, {"action": Protocol(CLASSES, [fold], [caveat] if overrunning else [])}


def _read_takes(raw: Sequence[Path], segments: list[h2o.Segment]) -> tuple[dict[str, Take], Ends]:
    """Keeps the frames that a segment covers. A .tar.gz gives them in no useful order."""
    wanted = collections.defaultdict(list)
    for segment in segments:
        for kind in _POSE_KINDS:
            wanted[segment.take, kind].append(segment.frames)
        if segment.action is None:
            wanted[segment.take, "action_label"].append(segment.frames[:1])
    takes: dict[str, Take] = collections.defaultdict(dict)
    ends: Ends = collections.defaultdict(int)
    total = sum(len(frames) for spans in wanted.values() for frames in spans)
    with Progress("Reading", total, "files") as progress:
        for file in walk(raw, _FRAME_FILE, tar=True):
            subject, scene, kind, number = map(str.lower, file.key)
            name, frame = f"{subject}/{scene}", int(number)
            ends[name, kind] = max(ends[name, kind], frame + 1)
            if not any(frame in frames for frames in wanted.get((name, kind), [])):
                continue
            numbers = h2o.parse_frame(file.read(), file.source, kind)
            kept = takes[name].setdefault((kind, frame), numbers)
            if kept is numbers:
                progress.advance()
            elif not np.array_equal(kept, numbers):
                raise UserError(f"{file.source} differs from another copy. Name only one of them.")
    return takes, ends


def _stack(take: Take, segment: h2o.Segment, kind: str, frames: range) -> np.ndarray:
    try:
        return np.stack([take[kind, frame] for frame in frames])
    except KeyError as error:
        missing = f"{segment.take}/cam4/{kind}/{error.args[0][1]:06}.txt"
        raise UserError(
            f"{missing} is missing, and {segment.where} needs it. Get that archive again."
        ) from None


def _label(take: Take, segment: h2o.Segment) -> int:
    action = segment.action
    if action is None:
        action = _stack(take, segment, "action_label", segment.frames[:1]).item()
    if action not in range(1, len(CLASSES) + 1):
        raise UserError(
            f"{segment.where}: the action is {action:g}, and must be from 1 to {len(CLASSES)} "
            "(0 is the background). Mend or remove the row."
        )
    return int(action) - 1
