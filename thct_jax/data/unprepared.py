"""Labelled raw files, read into memory for a model that is already trained."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from thct_jax.clip import Clip
from thct_jax.data.annotated import annotated_rows, at_rate
from thct_jax.data.dataset import Dataset, Split
from thct_jax.data.matching import conform, with_skeleton
from thct_jax.data.ties import RECORDINGS, SUBJECTS, connected_groups
from thct_jax.errors import UserError
from thct_jax.formats.bones import choose_skeleton
from thct_jax.formats.labels.example import SPLIT_NAMES, Example, without_cut
from thct_jax.formats.labels.reading import read_cuts, read_recordings
from thct_jax.formats.labels.sources import list_examples
from thct_jax.formats.labels.spelling import as_unicode, some_of, tidy
from thct_jax.formats.labels.times import parse_rate
from thct_jax.skeletons import Layout
from thct_jax.video.estimator import PoseEstimator

ALL = "all"  # The name of the split, unless one is chosen.


@dataclasses.dataclass(frozen=True)
class RawFiles:
    """Folders or manifests, and the options of `thct prepare` that say how to read them."""

    paths: Sequence[Path]
    skeleton: str | None = None
    label_map: Path | None = None
    fps: float | None = None
    time_unit: str | None = None
    model: Path | None = None  # The pose estimator for videos; by default the run's own.


def read_unprepared(
    raw: RawFiles, classes: list[str], layout: Layout, split: str = "", whole: bool = False
) -> Dataset:
    """One split with a model's `classes` and `layout`: of cut clips, or of `whole` recordings."""
    for path in raw.paths:
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a folder of class folders or a manifest.")
    name = as_unicode(", ".join(path.resolve().name for path in raw.paths))
    skeleton = choose_skeleton(raw.skeleton) if raw.skeleton else None
    estimator = PoseEstimator(raw.model or layout.estimator)
    listed = list_examples(
        raw.paths, layout.shape[0], raw.label_map, raw.time_unit or "", estimator
    )
    listed = _with_classes(_in_split(listed, split, name), classes, name)

    poses, segments, origins, estimators = {}, [], [], set()
    for clip_id, examples, clip in _read(listed, raw, whole):
        if not clip.poses.any():
            continue
        if whole:
            clip, rows = at_rate(clip, annotated_rows(examples, clip, classes), layout.fps)
            segments.append(rows)
        if clip_id in poses:
            raise UserError(f"Two clips have the id '{clip_id}'. Remove or rename one.")
        poses[clip_id] = conform(with_skeleton(clip, skeleton) if skeleton else clip, layout).poses
        origins.append(examples[0])
        estimators.add(clip.estimator)
    if not poses:
        raise UserError(f"There is nobody in any clip of {name}. Check the recordings.")

    clips = Split.from_arrays(
        list(poses.values()),
        [0 if whole else classes.index(example.label) for example in origins],
        name=split or ALL,
        ids=list(poses),
        groups=_groups(origins),
        segments=segments,
    )
    empty = {without_cut(e.id) if whole else e.id for e in listed} - poses.keys()
    caveats = [f"Left out, because nobody is in them: {some_of(empty)}."] if empty else []
    if layout.estimator and (others := estimators - {None, layout.estimator}):
        caveats.append(
            f"These poses come from {some_of(map(str, others))}, but the run was trained on poses "
            f"from {layout.estimator}, so it may be less accurate."
        )
    return dataclasses.replace(Dataset.from_splits([clips], classes, layout, name), caveats=caveats)


def _in_split(listed: list[Example], split: str, name: str) -> list[Example]:
    if not split:
        return listed
    protocol = min((protocol for example in listed for protocol in example.splits), default="")
    wanted = SPLIT_NAMES.get(split.lower(), split)
    if chosen := [example for example in listed if example.splits.get(protocol) == wanted]:
        return chosen
    raise UserError(f"{name} has no split '{split}'. Leave out --split to score all its clips.")


def _with_classes(listed: list[Example], classes: list[str], name: str) -> list[Example]:
    """Spells each label as the model does, whatever its letter case."""
    spellings = {tidy(known).casefold(): known for known in classes}
    if unknown := [example for example in listed if example.label.casefold() not in spellings]:
        labels = {example.label for example in unknown}
        numbered = all(label.isdecimal() for label in labels)
        raise UserError(
            f"{name} has classes that the run was not trained on: {some_of(labels)} "
            f"({len(unknown):,} of its {len(listed):,} clips). The run has {some_of(classes, 20)}. "
            + ("Name the numbers with --label_map." if numbered else "Rename or remove the others.")
        )
    return [dataclasses.replace(e, label=spellings[e.label.casefold()]) for e in listed]


def _read(
    listed: list[Example], raw: RawFiles, whole: bool
) -> Iterator[tuple[str, list[Example], Clip]]:
    """The id, the rows and the poses of each cut, or of each whole recording."""
    fps = None if raw.fps is None else parse_rate(str(raw.fps), "--fps")
    if whole:
        for examples, recording in read_recordings(listed, fps, raw.time_unit or ""):
            yield without_cut(examples[0].id), examples, recording
    else:
        for example, clip in read_cuts(listed, fps, raw.time_unit or ""):
            yield example.id, [example], clip


def _groups(examples: list[Example]) -> np.ndarray:
    links = [(index, (RECORDINGS, e.recording)) for index, e in enumerate(examples)]
    links += [(index, (SUBJECTS, e.subject)) for index, e in enumerate(examples) if e.subject]
    return connected_groups(len(examples), links)
