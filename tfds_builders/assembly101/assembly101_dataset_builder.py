"""The Assembly101 data set of two hands that assemble toys."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path

from thct_jax import skeletons
from thct_jax.data.dataset import UNLABELLED
from thct_jax.data.parallel import parse_all
from thct_jax.data.protocols import Members, Protocol
from thct_jax.data.writing import RecordWriter
from thct_jax.errors import UserError
from thct_jax.formats.archives import RawFile, by_key, walk
from thct_jax.formats.benchmarks.assembly101_annotations import (
    CLASS_COUNTS,
    Segment,
    parse_class_names,
    parse_segments,
)
from thct_jax.formats.benchmarks.assembly101_poses import parse_recording
from thct_jax.tfds_builders.base import PoseBuilder

CONTEXT_FRAMES = 25  # On each side of a segment, as in the data set's own baseline.
OFFICIAL_COUNTS = {"validation": 15_699, "challenge": 21_900}
OFFICIAL_RECORDINGS = {"original": 354, "cleaned": 337}

_TABLE = r"(actions|train|validation|test|test_challenge)\.csv"
_RECORDING = r"([^/]+)\.json"
# These hold other things under the same file names.
_ELSEWHERE = re.compile(r"/coarse-annotations/|_camera_and_hand_poses/(?!landmarks3D/)", re.I)

Splits = dict[str, dict[str, Segment]]  # Each split's segments by clip id.
Files = dict[tuple[str, ...], RawFile]


class Builder(PoseBuilder):
    """Assembly101 (Sener et al., 2022): 1,380 actions, made of 24 verbs and 90 objects."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Assembly101 needs AssemblyPoses.zip or the folder poses@60fps, and the fine-grained "
        "annotations actions.csv, train.csv, validation.csv and test.csv."
    )

    def _read(
        self, raw: Sequence[Path], records: RecordWriter
    ) -> tuple[skeletons.Layout, dict[str, Protocol]]:
        tables, recordings = _find(raw, _TABLE), _find(raw, _RECORDING)
        if not (actions := tables.pop(("actions",), None)):
            raise UserError(f"Found no actions.csv. {self.MANUAL_DOWNLOAD_INSTRUCTIONS}")
        names = parse_class_names(actions.read(), actions.source)
        classes = {
            task: [names[task].get(label, f"{task} {label}") for label in range(count)]
            for task, count in CLASS_COUNTS.items()
        }
        splits = _read_splits(tables)
        stored, releases = _store_segments(splits, recordings, classes["action"], records)

        shortfalls = [] if splits["train"] else ["train.csv is missing or empty"]
        if (named := len(names["action"])) < CLASS_COUNTS["action"]:
            shortfalls.append(f"actions.csv names {named:,} of {CLASS_COUNTS['action']:,} actions")
        for release in releases:
            if len(recordings) < (official := OFFICIAL_RECORDINGS[release]):
                shortfalls.append(f"{len(recordings)} of {official} {release} pose files are here")
        missing = {
            split: [clip for clip in segments if clip not in stored]
            for split, segments in splits.items()
        }
        counts = ", ".join(
            f"{split} {len(missing[split]):,} of {len(splits[split]):,}" for split in splits
        )
        caveats = [
            f"Poses are from the {' and '.join(releases)} release. Segments without poses are left "
            f"out of training and of every accuracy: {counts}."
        ]
        protocols = {}
        for task in CLASS_COUNTS:
            fold = {
                split: Members(
                    _labels(segments, task, stored), OFFICIAL_COUNTS.get(split), missing[split]
                )
                for split, segments in splits.items()
            }
            protocols[task] = Protocol(classes[task], [fold], caveats, shortfalls)
        return skeletons.Layout((skeletons.ASSEMBLY101_HAND,) * 2), protocols


def _find(raw: Sequence[Path], pattern: str) -> Files:
    return by_key(file for file in walk(raw, pattern) if not _ELSEWHERE.search(file.source))


def _read_splits(tables: Files) -> Splits:
    splits: Splits = {"train": {}, "validation": {}}
    for (split,), file in tables.items():
        segments = parse_segments(file.read(), file.source, labelled=not split.startswith("test"))
        if split != "test_challenge" and all(segment.labels for segment in segments):
            splits[split] = {f"{split}/{segment.id}": segment for segment in segments}
        else:  # A submission is keyed by the ids as they stand.
            splits["challenge"] = {str(segment.id): segment for segment in segments}
    return splits


def _store_segments(
    splits: Splits, recordings: Files, actions: list[str], records: RecordWriter
) -> tuple[set[str], list[str]]:
    """Parses each recording once. Returns the ids that have poses, and the releases seen."""
    by_recording = collections.defaultdict(list)
    for segments in splits.values():
        for clip_id, segment in segments.items():
            by_recording[segment.recording.lower()].append((clip_id, segment))
    files = [file for (name,), file in recordings.items() if name in by_recording]
    stored, releases = set(), set()
    for file, recording in zip(files, parse_all(parse_recording, files), strict=True):
        releases.add(recording.release)
        for clip_id, segment in by_recording[file.key[0].lower()]:
            first = max(segment.start - CONTEXT_FRAMES, 0)
            poses = recording.poses[first : segment.end + CONTEXT_FRAMES + 1]
            if poses.any():
                name = actions[segment.labels["action"]] if segment.labels else ""
                records.add(clip_id, poses, name)
                stored.add(clip_id)
    return stored, sorted(releases)


def _labels(segments: dict[str, Segment], task: str, stored: set[str]) -> dict[str, int]:
    return {
        clip_id: segment.labels.get(task, UNLABELLED)
        for clip_id, segment in segments.items()
        if clip_id in stored
    }
